"""Populations in which the probability of learning an item follows a curve in an ability."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.data.names import checked_names
from kstbayes.errors import InputError, require_choice
from kstbayes.likelihood.links import Link, as_link
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.populations.abilities import (
    Abilities,
    FreeWeights,
    GivenAbilities,
    NormalAbilities,
    Reshaped,
    nodes_for,
)
from kstbayes.populations.fixed_abilities import ENOUGH_PERSONS, FixedAbilities, OwnAbility
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import learning_product, require_learning_space
from kstbayes.populations.regression import AbilityRegression
from kstbayes.priors import LogNormal, Normal
from kstbayes.spec.parts import Described, Population
from kstbayes.structures.knowledge import KnowledgeStructure

# With free slopes too, steep items and a class of pure guessers fit noise in many ways, and one degree
# of freedom refuses a quarter of the true rates. The validation's case `bimodal_abilities` measures this.
_DEGREES_WITH_FREE_WEIGHTS_AND_SLOPES = 3


def _averaged(by_node: Tensor, weights: Tensor) -> Tensor:
    """(..., node, any) averaged with weights (..., node)."""
    return weights @ by_node if weights.ndim == 1 else (weights[..., None, :] @ by_node)[..., 0, :]


class _Curves(Population):
    """An item is learned with probability F(a (theta - b)) once it is accessible."""

    items_are_independent: bool
    abilities: Abilities
    distribution = NormalAbilities  # unless each person has a parameter
    shared = ("a", "b")

    def __init__(self, items: tuple[str, ...], slopes: bool, link: str | Link, ability: str, difficulty: str) -> None:
        require_choice(
            "ability", ability, ("random", "fixed") if self.distribution is NormalAbilities else ("flexible",)
        )
        self.items, self.has_slopes, self.link, self.ability = items, slopes, as_link(link), ability
        if slopes and self.link.name == "G/H":
            raise InputError("A G/H link has no slopes. Use 1PL, 1PL-G, 1PL-S or 1PL-GS.")
        a = Block("a", "item", items, "positive", "the slope", usual=1.0, constant=None if slopes else 1.0)
        self.blocks = (a, Block("b", "item", items, "real", difficulty, usual=0.0))
        self.n_nodes = nodes_for(self.link, len(items))
        if ability == "fixed":
            self.persons, self.prior_keys = range(ENOUGH_PERSONS), ("theta",)
        else:
            self.blocks, self.prior_keys = (*self.blocks, *self.distribution.blocks), ("effect",)

    def declare(self, settings: Settings) -> list[Vector]:
        a, b = self.blocks[:2]
        self._settings, self.a, self.b = (
            settings,
            Vector(a, settings, LogNormal(0, 0.5)),
            Vector(b, settings, Normal(0, 2)),
        )
        if self.persons is None:
            self.abilities = self.distribution(self.n_nodes, settings, a, b)
        else:
            self.abilities = FixedAbilities(self.n_nodes, settings, self.a, self.b, self.persons)
        return [self.a, self.b, *self.abilities.parameters]

    def _with(self, distribution: Abilities, persons: Sequence[Any] | None = None) -> Self:
        population = copy.copy(self)
        population.abilities, population.n_nodes, population.persons = distribution, distribution.n_nodes, persons
        population.parameters = (self.a, self.b, *distribution.parameters)
        return population

    def logits(self, point: Tensors, theta: Tensor) -> Tensor:
        """The argument of each item's curve at abilities (..., node), as (..., item, node)."""
        return point["a"][..., None] * (self.link.person(theta)[..., None, :] - self.link.item(point["b"])[..., None])

    def _through_logits(self, point: Point, theta: Array, z: Array, d_z: Array) -> tuple[Array, Array]:
        """Gradients in the item coordinates and in each node's ability, from those in the `logits`."""
        a = point["a"][..., None, :]
        d_a = (d_z * z[..., None, :, :]).sum(axis=-1) / a
        d_b = -d_z.sum(axis=-1) * a * self.link.item.slope(point["b"])[..., None, :]
        d_theta = (d_z * a[..., None]).sum(axis=-2) * self.link.person.slope(theta)[..., None, :]
        return np.concatenate([self.a.pull_back(d_a), self.b.pull_back(d_b)], axis=-1), d_theta

    def _with_ability_gradients(self, point: Point, d_items: Array, d_theta: Array, d_node_weights: Array) -> Array:
        gradients = zip(
            self.abilities.parameters, self.abilities.pull_back(point, d_theta, d_node_weights), strict=True
        )
        return np.concatenate([d_items, *(vector.pull_back(own) for vector, own in gradients)], axis=-1)

    @property
    def curves(self) -> Self:
        return self

    @property
    def ability_names(self) -> list[str]:
        return [block.name for block in self.distribution.blocks]

    @property
    def ability_form(self) -> str:
        return self.distribution.form

    def nodes(self, point: Point) -> tuple[Array, Array]:
        return self.abilities.nodes(point)

    def log_density(self, point: Point, theta: Array) -> Array:
        return self.abilities.log_density(point, theta)

    def at(self, theta: Array, weights: Array) -> Self:
        return self._with(GivenAbilities(theta, weights))

    @property
    @abstractmethod
    def listed(self) -> KnowledgeStructure: ...

    @abstractmethod
    def mastery_given_ability(self, point: Point, theta: Array) -> Array: ...

    def states_given_ability(self, point: Tensors, theta: Tensor, xp: Backend = NUMPY) -> Tensor:
        z = self.logits(point, theta).swapaxes(-1, -2)
        return learning_product(self.listed, self.link.log_curve(z, xp), self.link.log_curve(-z, xp), xp)

    def with_nodes(self, n_nodes: int) -> Self:
        return self._with(self.abilities.with_nodes(n_nodes), self.persons)

    def with_persons(self, persons: Sequence[Any]) -> Self:
        if self.persons is None:
            return self
        return self._with(FixedAbilities(self.n_nodes, self._settings, self.a, self.b, persons), list(persons))

    def for_data(self, persons: Sequence[Any], most_answers: int) -> Self:
        if self.persons is not None and not (ids := pd.Index(persons)).is_unique:
            raise InputError(
                f"Fixed abilities are labelled by person, but the id {ids[ids.duplicated()][0]} is repeated. "
                "Reset the index."
            )
        return self.with_nodes(nodes_for(self.link, most_answers)).with_persons(persons)

    def persons_in(self, params: Mapping[str, Any]) -> Sequence[Any] | None:
        if self.persons is None:
            return None
        if not isinstance(params, Mapping) or not hasattr(params.get("theta"), "keys"):
            raise InputError("With fixed abilities, params['theta'] must map each person to an ability.")
        return list(params["theta"].keys())

    def each_person(self, point: Tensors, part: slice) -> tuple[Population, Tensors]:
        if self.persons is None:
            return self, {}
        return self.with_own_ability(), {"theta": point["theta"][..., part, None]}

    def with_own_ability(self) -> Self:
        """The population of one person, whose ability a point holds as ``"theta"``."""
        return self._with(OwnAbility())

    def for_groups(self) -> Self:
        assert isinstance(self.abilities, NormalAbilities)
        return self._with(self.abilities.freed(self._settings))

    def with_covariates(self, persons: Described) -> Population:
        if self.persons is not None:
            raise InputError("Fixed abilities have no population that covariates could explain. Use ability='random'.")
        return AbilityRegression(self, persons)

    def marginal(self) -> Self:
        if self.persons is None:
            return self
        return self._with(NormalAbilities(self.n_nodes, self._settings, *self.blocks[:2]))

    def marginal_values(self, points: Point) -> Point:
        if self.persons is None:
            return {}
        theta, (mean, sd) = points["theta"], self.marginal().abilities.parameters
        found = {mean: theta.mean(axis=-1, keepdims=True), sd: theta.std(axis=-1, keepdims=True)}
        return {moment.name: moment.expand(moment.free(values)) for moment, values in found.items()}

    def relaxed(self) -> Self:
        population = self._with(FreeWeights(self.abilities))
        population.profile_degrees = _DEGREES_WITH_FREE_WEIGHTS_AND_SLOPES if self.has_slopes else 1
        return population

    def reshaped(self) -> Self:
        return self._with(Reshaped(self.abilities))

    def neutral(self) -> Point:
        return self.abilities.neutral

    def variant(self) -> str:
        return f", with the {self.link.name} link and {self.ability} abilities"

    @property
    def signature(self) -> object:
        domain = set(self.items) if self.items_are_independent else self.structure
        return domain, self.has_slopes, self.link.to_record(), self.ability


class IndependentItems(_Curves):
    """Items are mastered independently given ability, as in IRT. The classes are the nodes, and no state is listed.

    Parameters
    ----------
    items : sequence of str
    slopes : bool
        Whether each item has its own slope ``a`` beside its difficulty ``b``.
    link, ability
        As for `IRT`.
    """

    structure, items_are_independent = None, True

    def __init__(
        self, items: Iterable[str], slopes: bool = True, link: str | Link = "logit", ability: str = "random"
    ) -> None:
        super().__init__(checked_names(items), slopes, link, ability, "the difficulty")
        self.derived = (Block("mastery", "item", self.items),)

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        return xp.array(self.abilities.nodes(point)[1])

    def level_shares(self, point: Tensors, xp: Backend) -> tuple[Tensor, Tensor]:
        z = self.logits(point, self.abilities.nodes(point)[0])
        return self.link.curve(-z, xp), self.link.curve(z, xp)

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        z = self.logits(point, theta := self.nodes(point)[0])
        d_z = d_mastered * (self.link.curve(z) * self.link.log_slope(z))[..., None, :, :]
        return self._with_ability_gradients(point, *self._through_logits(point, theta, z, d_z), d_weights)

    @property
    def class_levels(self) -> Array:
        return np.broadcast_to(np.arange(self.n_nodes)[:, None], (self.n_nodes, len(self.items)))

    @cached_property
    def listed(self) -> KnowledgeStructure:
        return KnowledgeStructure.power_set(self.items)

    def mastery_given_ability(self, point: Tensors, theta: Tensor, xp: Backend = NUMPY) -> Tensor:
        return self.link.curve(self.logits(point, theta), xp)

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        theta, weights = self.abilities.described(point)
        return {"mastery": _averaged(self.mastery_given_ability(point, theta, xp).swapaxes(-1, -2), weights)}

    def derived_gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        theta, weights = self.nodes(point)
        d_mastered = np.outer(np.arange(len(self.items)) == entry, weights)
        return self.pull_back(point, self.mastery_given_ability(point, theta)[[entry]], d_mastered[None])[0]


class LearningByAbility(_Curves):
    """The states of `Learning` with a ``g`` that follows the curves, as in KST-IRT.

    Parameters
    ----------
    structure : KnowledgeStructure
        A learning space.
    slopes, link, ability
        As for `IndependentItems`.
    """

    def __init__(
        self, structure: KnowledgeStructure, slopes: bool = True, link: str | Link = "logit", ability: str = "random"
    ) -> None:
        require_learning_space(structure, "KST-IRT")
        super().__init__(structure.items, slopes, link, ability, "the difficulty of an item once it is accessible")
        self.structure, self.items_are_independent = structure, len(structure) == 2 ** len(structure.items)

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        theta, weights = self.abilities.nodes(point)
        return _averaged(self.states_given_ability(point, theta, xp), weights)

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        theta, weights = self.nodes(point)
        z, by_node = self.logits(point, theta), self.states_given_ability(point, theta).swapaxes(-1, -2)
        up = self.structure.states[:, :, None] * self.link.log_slope(z)[..., None, :, :]
        down = self.structure.outer_fringes[:, :, None] * self.link.log_slope(-z)[..., None, :, :]
        d_z = (up - down) * (by_node * weights[..., None, :])[..., None, :]  # a row for each state
        by_state = (*self._through_logits(point, theta, z, d_z), by_node)
        return self._with_ability_gradients(point, *(d_weights @ gradients for gradients in by_state))

    @property
    def listed(self) -> KnowledgeStructure:
        return self.structure

    def mastery_given_ability(self, point: Point, theta: Array) -> Array:
        return (self.states_given_ability(point, theta) @ self.structure.states).swapaxes(-1, -2)

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        theta, weights = self.abilities.described(point)
        pi = _averaged(self.states_given_ability(point, theta, xp), weights)
        return {"pi": pi, "mastery": pi @ self.structure.states}

    def freed(self) -> Population | None:
        return None if self.items_are_independent else FreeStates(self.structure).configured(Settings([]))
