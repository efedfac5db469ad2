"""Normal abilities at several occasions, each correlated with the one before."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import Backend, Tensor, Tensors
from kstbayes.errors import SizeError
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.copied_block import OCCASION, CopiedBlock
from kstbayes.parameters.grouped_vector import GroupedVector
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.populations.abilities import MEAN, SD, SHAPE, reshape_grid, standard_grid
from kstbayes.populations.occasions import ListedPaths, Occasions, by_transition, chained, change_blocks
from kstbayes.priors import Beta
from kstbayes.spec.parts import ItemCurves

_CORRELATION = Block("theta_correlation", meaning="the correlation of ability with that at the occasion before")
_CORRELATION_PRIOR = Beta(2, 1.5)
_LEAST_VARIANCE = 1e-9
_MIN_RESOLVED_SD = 0.75  # in grid spacings: the narrowest normal density whose moments the grid reproduces
_SMOOTH_MAXIMUM_POWER = 16


def _compute_log_transition_density(correlation: Tensor, before: Array, after: Array) -> Tensor:
    """Return the log density of the standard scores `after` given `before`, up to a constant, as (..., from, to)."""
    residuals = after - correlation * before[:, None]
    return -0.5 * residuals**2 / (1 - correlation**2 + _LEAST_VARIANCE)


def _compute_transition_matrix(correlation: Tensor, nodes: Array, xp: Backend) -> Tensor:
    """Return the probabilities of moving between the `nodes`, as (..., from, to).

    A normal density that is narrower than the grid's spacing collapses onto one node, which would make the likelihood
    constant near a correlation of 1. There the narrowest resolved density is mixed with the identity matrix, in the
    proportion that preserves `correlation`.
    """
    gap = 1 - correlation
    min_gap = (_MIN_RESOLVED_SD * (nodes[1] - nodes[0])) ** 2 / 2
    resolved_gap = min_gap * (1 + (gap / min_gap) ** _SMOOTH_MAXIMUM_POWER) ** (1 / _SMOOTH_MAXIMUM_POWER)
    normal_weight = (1 - 1e-14) * gap / resolved_gap  # rounding must not make the other weight negative
    normal = xp.softmax(_compute_log_transition_density(1 - resolved_gap, nodes, nodes))
    return normal_weight * normal + (1 - normal_weight) * np.eye(len(nodes))


class _AbilityPaths(Occasions):
    """The items keep their curves. The first occasion sets the scale."""

    most_nodes = 100  # the work grows with their square
    _shape: GroupedVector | None = None  # of each occasion's abilities, unless they are normal

    def _name_blocks(self) -> None:
        self.blocks = (*self.base.blocks, by_transition(_CORRELATION, self.occasions))
        self.n_nodes = self.base.n_nodes

    def declare(self, settings: Settings) -> list[Vector]:
        pinned = self.base.configured(settings)
        self.base, self._correlation = pinned.for_groups(), Vector(self.blocks[-1], settings, _CORRELATION_PRIOR)
        scale = {own.name: own.fixed for own in pinned.abilities.parameters}
        later = np.full(len(self.occasions) - 1, np.nan)
        self.reference = {name: np.append(value, later) for name, value in scale.items()}
        return self._parameters(scale)

    def _parameters(self, scale: dict[str, Array]) -> list[Vector]:
        moments = (
            GroupedVector(own, self.occasions, None, scale.get(own.name), OCCASION)
            for own in self.base.abilities.parameters
        )
        return [self.base.a, self.base.b, *moments, self._correlation]

    def for_groups(self) -> Self:
        population = copy.copy(self)
        population.parameters = tuple(self._parameters({}))
        return population

    def reshaped(self) -> Self:
        """Each occasion gets its own shape, and the abilities keep their normal copula."""
        population = copy.copy(self)
        shape = GroupedVector(self.base.reshaped().abilities.parameters[-1], self.occasions, axis=OCCASION)
        shape.blocks = ()  # it is not reported
        population._shape = shape
        population.parameters = (*self.parameters[:-1], shape, self._correlation)
        return population

    def neutral(self) -> Point:
        return {} if self._shape is None else {SHAPE.name: np.zeros(len(self._shape.free_labels))}

    def with_nodes(self, n_nodes: int) -> Self:
        population = copy.copy(self)
        population.base, population.n_nodes = self.base.with_nodes(n_nodes), n_nodes
        return population

    def for_data(self, persons: Sequence[Any], most_answers: int) -> Self:
        return self.with_nodes(self.base.for_data(persons, min(most_answers, len(self.items))).n_nodes)

    @property
    def curves(self) -> ItemCurves:
        return self.base

    def _abilities(self, point: Tensors) -> list[Tensor]:
        """At each occasion, as (..., node)."""
        return [
            point[MEAN.name][..., [index]] + point[SD.name][..., [index]] * self._get_standard_scores(point, index)
            for index in range(len(self.occasions))
        ]

    def _get_standard_scores(self, point: Tensors, occasion_index: int) -> Tensor:
        if self._shape is None:
            return standard_grid(self.n_nodes)[0]
        return reshape_grid(self._shape.in_group(point, occasion_index)[SHAPE.name], self.n_nodes)

    def _get_correlations(self, point: Tensors) -> list[Tensor]:
        """Return that of each transition, as (..., 1, 1)."""
        return [point[_CORRELATION.name][..., index, None, None] for index in range(len(self.occasions) - 1)]

    def _steps(self, point: Tensors, xp: Backend) -> list[Tensor]:
        nodes = standard_grid(self.n_nodes)[0]
        return [_compute_transition_matrix(correlation, nodes, xp) for correlation in self._get_correlations(point)]

    def ability_grid(self, point: Point) -> Array:
        return np.concatenate(self._abilities(point), axis=-1)

    def ability_prior(self, point: Point, theta: Array, covariates: Array | None) -> list[Array]:
        scores = (theta - point[MEAN.name][:, None]) / point[SD.name][:, None]
        transitions = map(
            _compute_log_transition_density, self._get_correlations(point), scores[:-1], scores[1:], strict=True
        )
        return [-0.5 * scores[:1] ** 2, *transitions]


class IndependentItemPaths(_AbilityPaths):
    """As in IRT. The classes are the paths of nodes, whose number allows two occasions."""

    structure = None

    def __init__(self, base: Any, occasions: Sequence[str]) -> None:
        super().__init__(base, occasions)
        self._name_blocks()
        if len(occasions) > 2:
            raise SizeError(
                "An IRT model takes two occasions, since it sums over all paths of abilities. Fit them in pairs."
            )
        self.derived = (CopiedBlock(base.derived[0], OCCASION, occasions), *change_blocks(base.items, (), occasions))

    @property
    def _paths(self) -> Array:
        return np.indices((self.n_nodes,) * 2).reshape(2, -1).T

    @property
    def class_levels(self) -> Array:
        return self._paths.repeat(len(self.items), axis=1)

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        return chained(standard_grid(self.n_nodes)[1], self._steps(point, xp), self._paths)

    def _shares(self, point: Tensors, sign: int, xp: Backend) -> Tensor:
        by_occasion = [self.base.link.curve(sign * self.base.logits(point, own), xp) for own in self._abilities(point)]
        return xp.concatenate([own.swapaxes(-1, -2) for own in by_occasion]).swapaxes(-1, -2)

    def level_shares(self, point: Tensors, xp: Backend) -> tuple[Tensor, Tensor]:
        return self._shares(point, -1, xp), self._shares(point, 1, xp)

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        assert d_mastered is not None
        flat = d_mastered.reshape(*d_mastered.shape[:-2], -1)
        gradient = self._chain_rule(lambda at, xp: self._shares(at, 1, xp), point, flat)
        if self._correlation.free_labels:  # it comes last, and only it changes the weights
            own = copy.copy(self)
            own.parameters = (self._correlation,)
            gradient[..., -1:] = own._chain_rule(self.weights, point, d_weights)
        return gradient

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        before, after = (self.base.mastery_given_ability(point, own, xp) for own in self._abilities(point))
        weights, later = standard_grid(self.n_nodes)[1], after @ self._steps(point, xp)[0].swapaxes(-1, -2)
        return {
            "mastery": xp.concatenate([before @ weights, later @ weights]),
            "gain": ((1 - before) * later) @ weights,
            "loss": (before * (1 - later)) @ weights,
        }

    def derived_gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        return self._chain_rule(lambda at, xp: self.derived_values(at, xp)[name][..., entry], point, np.ones((1, 1)))[0]


class LearningByAbilityPaths(_AbilityPaths, ListedPaths):
    """As in KST-IRT. Given the abilities, the states at different occasions are independent."""

    def __init__(self, base: Any, occasions: Sequence[str]) -> None:
        super().__init__(base, occasions, base.structure, np.arange(len(base.structure)), True)
        self._name_blocks()

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        first, *later = (
            self.base.states_given_ability(point, own, xp).swapaxes(-1, -2) for own in self._abilities(point)
        )
        joint, size = first * standard_grid(self.n_nodes)[1], len(self.latent)  # (..., path so far, node)
        for t, (step, states) in enumerate(zip(self._steps(point, xp), later, strict=True), 2):
            path, state = np.divmod(np.arange(size**t), size)
            joint = (joint @ step)[..., path, :] * states[..., state, :]
        return joint.sum(axis=-1)
