"""The exact rank of error matrices on listed states, whose probabilities are free or learned."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kstbayes.arrays import Array
from kstbayes.errors import listing
from kstbayes.limits import MAX_FIT_STATES, require_within
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.measurements.error_matrices import ErrorMatrices
from kstbayes.parameters.rates import Rates
from kstbayes.populations.free_paths import FreePaths
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import Learning
from kstbayes.populations.profiles import Profiles
from kstbayes.ranks import modular
from kstbayes.ranks.base import ExactRank, FlatSpace
from kstbayes.ranks.boundary import boundary_of
from kstbayes.ranks.functionals import learning_gradients, learning_tangent, response_weights, state_gradients
from kstbayes.ranks.generic_rates import exact_pull_back, generic_error, moving_cells
from kstbayes.spec.model import Spec
from kstbayes.structures.skills import SkillMap


class _StateRank(ExactRank):
    def __init__(self, spec: Spec, errors: ErrorMatrices) -> None:
        super().__init__(spec)
        rates = spec.parameters[0]
        assert isinstance(rates, Rates)
        self._errors, self._rates, self._rng = errors, rates, np.random.default_rng(2)
        self._error = generic_error(self._rates, self._rng)

    def _changes(self, d_rates: Array, d_pi: Array) -> dict[str, Array]:
        population, core = self.spec.population, self.spec.population.core
        by_group, sides = d_pi.reshape(len(self.spec.members), -1), (core.sums(0), core.sums(1))
        sums = {
            name: np.any([modular.selected_sums(by_group, own[name]) != 0 for own in sides], axis=0).ravel()
            for name in sides[0]
        }
        by_class = population.by_state(d_pi != 0, 1, population.class_block)
        return self._rates.by_block(moving_cells(self._rates, d_rates)) | by_class | sums

    def notes(self) -> list[str]:
        if not isinstance(self._errors, BinaryErrors) or not (swaps := self.spec.plain.structure.label_swaps):
            return []
        return [
            f"Swapping mastery and non-mastery of {listing(('{' + ', '.join(swap) + '}' for swap in swaps), 5)} gives "
            "the same structure, so mirrored solutions fit equally well. The restriction beta + eta < 1 picks one "
            "of them."
        ]


class FreeStateRank(_StateRank):
    """Complete answers use the boundary matrix, whose size does not grow with the states."""

    def __init__(self, spec: Spec, states: FreeStates, errors: ErrorMatrices) -> None:
        super().__init__(spec, errors)
        self.labels, self.n_columns = errors.rates.free_labels, len(errors.rates.first) + len(states.structure)

    @cached_property
    def _pi(self) -> Array:
        return modular.random_residues(self._rng, len(self.spec.structure))

    def rows(self, booklets: Array) -> Array:
        pi, weights = self._pi, response_weights(booklets, self._rates.shape[2], self._rng)
        d_error, d_pi = state_gradients(self.spec.structure.states, self._error, pi, weights)
        return np.hstack([exact_pull_back(self._rates, d_error), d_pi])

    def under(self, booklets: Array, least: int = 0) -> FlatSpace:
        way_out = "Without a design, the verdict on complete answers takes larger structures."
        require_within(len(self.spec.structure), MAX_FIT_STATES, "Number of states in the verdict on a design", way_out)
        return super().under(booklets, least)

    def complete(self) -> FlatSpace:
        boundary, rates = boundary_of(self.spec.structure), self._rates
        tangents = boundary.error_tangents(self._error)
        free = rates.free(tangents)
        # A flat direction survives if it keeps the fixed rates and moves tied ones alike.
        conflict = tangents.reshape(len(free), self._error.size) - modular.selected_sums(free, rates.direction.T)
        return FlatSpace(
            self.labels, modular.matmul(modular.null_space(conflict.T), np.hstack([free, boundary.flat_steps]))
        )

    def moving(self, space: FlatSpace, vector: Array) -> dict[str, Array]:
        d_rates, rest = np.split(vector, [len(self.labels)])
        is_by_step = space.booklets is None
        return self._changes(d_rates, boundary_of(self.spec.structure).state_tangent(rest) if is_by_step else rest)


class ProfileRank(FreeStateRank):
    """The same, with the conditions of Gu and Xu for DINA or its dual DINO with all profiles."""

    def __init__(self, spec: Spec, profiles: Profiles, errors: BinaryErrors) -> None:
        super().__init__(spec, profiles, errors)
        skill_map = profiles.skill_map
        if not isinstance(skill_map, SkillMap) or len(profiles.profiles) < 2 ** len(skill_map.skills):
            return
        if skill_map.is_conjunctive:
            self.gu_xu = skill_map.gu_xu_conditions()
        elif all(len(way) == 1 for ways in skill_map.strategies.values() for way in ways):
            dual = {item: [way[0] for way in ways] for item, ways in skill_map.strategies.items()}
            self.gu_xu = SkillMap(dual, skill_map.skills).gu_xu_conditions()

    def notes(self) -> list[str]:
        if self.gu_xu is None:
            return super().notes()
        failed = [condition for condition, holds in self.gu_xu.items() if not holds]
        note = (
            f"The Gu and Xu (2019) conditions for identifiability at every parameter value fail: it is not "
            f"true that {', nor that '.join(failed)}. The rank above is the one at almost all values."
            if failed
            else "The Gu and Xu (2019) conditions hold, so the model is identified at every parameter value."
        )
        return [note, *super().notes()]


class StackedRank(_StateRank):
    """The rows of all groups, in the rates and all probabilities. It serves groups, paths and G-DINA."""

    def __init__(self, spec: Spec, states: FreeStates | FreePaths, errors: ErrorMatrices) -> None:
        super().__init__(spec, errors)
        n_groups, size = len(spec.members), len(spec.members) * spec.n_classes
        require_within(size, MAX_FIT_STATES, "Number of states or paths in all groups", "Use fewer of either.")
        self.labels, self.n_columns = self._rates.free_labels, len(self._rates.first) + size
        self._pi = modular.random_residues(self._rng, n_groups, spec.n_classes)
        self._matrices = self._rates.matrices(n_groups)[:, np.arange(len(spec.items)) % len(errors.items)]

    def rows(self, booklets: Array) -> Array:
        d_error = np.zeros((len(booklets), *self._rates.shape), dtype=np.int64)
        d_pi = np.zeros((len(booklets), *self._pi.shape), dtype=np.int64)
        for group, (pi, matrices) in enumerate(zip(self._pi, self._matrices, strict=True)):
            is_own, own = self.spec.booklets_of_group(booklets, group)
            if len(own):
                weights = response_weights(own, self._rates.shape[2], self._rng)
                by_column, d_pi[is_own, group] = state_gradients(
                    self.spec.structure.states, self._error[matrices], pi, weights
                )
                np.add.at(d_error, np.ix_(is_own, matrices), by_column)
        return np.hstack([exact_pull_back(self._rates, d_error % modular.PRIME), d_pi.reshape(len(booklets), -1)])

    def under(self, booklets: Array, least: int = 0) -> FlatSpace:
        space = super().under(booklets, least)
        # Each group's probabilities sum to one, which a group without answers does not show.
        sums = np.kron(np.eye(len(self._pi), dtype=np.int64), np.ones(self._pi.shape[1], dtype=np.int64))
        changes = modular.selected_sums(space.basis[:, len(self.labels) :], sums.T)
        return (
            replace(space, basis=modular.matmul(modular.null_space(changes.T), space.basis)) if changes.any() else space
        )

    def moving(self, space: FlatSpace, vector: Array) -> dict[str, Array]:
        return self._changes(*np.split(vector, [len(self.labels)]))


class LearningRank(_StateRank):
    def __init__(self, spec: Spec, learning: Learning, errors: BinaryErrors) -> None:
        super().__init__(spec, errors)
        self.labels, self.n_columns, self._matrix = (
            spec.coordinate_labels,
            len(spec.coordinate_labels),
            learning.g.matrix,
        )
        free = modular.random_residues(self._rng, len(learning.g.first))
        self._g = (modular.residues(learning.g.offset) + modular.selected_sums(free, self._matrix.T)) % modular.PRIME

    def rows(self, booklets: Array) -> Array:
        weights, one_node = response_weights(booklets, 2, self._rng), np.ones(1, dtype=int)
        d_error, d_g = learning_gradients(self.spec.structure, self._error, self._g[:, None], one_node, weights)
        return np.hstack([exact_pull_back(self._rates, d_error), modular.selected_sums(d_g[..., 0], self._matrix)])

    def moving(self, space: FlatSpace, vector: Array) -> dict[str, Array]:
        d_rates, d_free = np.split(vector, [len(self._rates.first)])
        d_g = modular.selected_sums(d_free, self._matrix.T)
        return self._changes(d_rates, learning_tangent(self.spec.structure, self._g, d_g)) | {"g": d_g != 0}
