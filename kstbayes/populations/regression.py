"""Populations that depend on covariates. Their own parameters describe a person whose covariates are all average."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg

from kstbayes.arrays import Array, Point, evenly_spaced
from kstbayes.backends import NUMPY, TINY, Backend, Tensor, Tensors
from kstbayes.data.covariates import COVARIANCE
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.copied_block import CopiedBlock
from kstbayes.parameters.scaled_vector import ScaledVector
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.simplex import Simplex
from kstbayes.populations.abilities import MEAN, SD, standard_grid
from kstbayes.spec.parts import Described, ItemCurves, Population
from kstbayes.structures.states import StateSet

_SPARE_EXAMPLES = 3  # beyond those that span the covariates; the link's curvature shows only between them
_MIN_RESOLVED_SD = 0.6  # in grid spacings: the narrowest normal density whose mean the grid reproduces
_LINK = "the form of the regression's link"


def _independent(columns: Array) -> list[int]:
    """The first columns that span all, beside a constant."""
    chosen: list[int] = []
    basis = np.ones((len(columns), 1)) / np.sqrt(len(columns))
    for index, column in enumerate(columns.T):
        rest = column - basis @ (column @ basis)
        if np.linalg.norm(rest) > 1e-8 * max(1, np.linalg.norm(column)):
            chosen, basis = [*chosen, index], np.column_stack([basis, rest / np.linalg.norm(rest)])
    return chosen


class _Regression(Population):
    """What it reports are means over the persons, by their weights."""

    def __init__(self, base: Any, persons: Described, effect: Block) -> None:
        self.base, self._persons, self.coding = base, persons, persons.coding
        self.items, self.structure, self.blocks, self.prior_keys = (
            base.items,
            base.structure,
            base.blocks,
            base.prior_keys,
        )
        self.derived, self.n_nodes, self.shared = base.derived, base.n_nodes, (*base.shared, "effect")
        self._effect = CopiedBlock(effect, "covariate", persons.coding.terms, copy_units=1 / persons.coding.scale)
        self._describe(persons.covariates, persons.weights)

    def _describe(self, covariates: Array, weights: Array) -> None:
        self._rows, row = np.unique(covariates, axis=0, return_inverse=True)
        self._shares = np.bincount(row, weights) / weights.sum()

    def _of(self, covariates: Array, weights: Array) -> Self:
        population = copy.copy(self)
        population._describe(covariates, weights)
        return population

    def declare(self, settings: Settings) -> Sequence[Parameter]:
        self.base = self.base.configured(settings)
        # One SD of a covariate is expected to change a logit, or the ability, by about 1.
        self.effect = ScaledVector(self._effect, settings, 1 / self._persons.coding.sd[self._effect.copy])
        return [*self._baseline(settings), self.effect]

    def _baseline(self, settings: Settings) -> Sequence[Parameter]:
        return self.base.parameters

    def _shifts(self, point: Tensors, covariates: Tensor) -> Tensor:
        """What the covariates add, as (..., row, whatever they act on)."""
        return covariates @ point["effect"][..., self._effect.place]

    def _effect_gradient(self, covariates: Array, d_shifts: Array) -> Array:
        gradient = covariates.T @ d_shifts
        return self.effect.pull_back(gradient.reshape(*gradient.shape[:-2], -1))

    @abstractmethod
    def weights_given(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor: ...

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        return self._shares @ self.weights_given(point, self._rows, xp)

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        return self.pull_back_given(point, self._rows, d_weights[..., None, :] * self._shares[:, None], d_mastered)

    @property
    def n_described(self) -> int:
        return len(self._rows)

    def of_group(self, group: int) -> Self:
        is_own = self._persons.groups == group
        return self._of(self._persons.covariates[is_own], self._persons.weights[is_own]) if is_own.any() else self

    def examples(self) -> list[Population]:
        terms = np.column_stack([np.ones(len(self._rows)), self._rows / self._persons.coding.sd])
        spanning = linalg.qr(terms.T, mode="r", pivoting=True)[1][: terms.shape[1]]
        chosen = np.union1d(spanning, evenly_spaced(len(self._rows), _SPARE_EXAMPLES + 1))
        return [self._of(self._rows[[row]], np.ones(1)) for row in chosen]

    @property
    def single(self) -> Population:
        return self.base

    def unassumed(self) -> Population:
        return self.base


class StateRegression(_Regression):
    """Covariates add to the log odds of each item or skill, given the others. The classes are states or profiles."""

    assumption = _LINK

    def __init__(
        self, base: Population, persons: Described, free: Population, latent: StateSet, state_of: Array
    ) -> None:
        levels = [(q, u) for q, size in enumerate(latent.n_levels) for u in range(1, size)]
        features = np.column_stack([latent.states[:, q] == u for q, u in levels]).astype(float)
        kept = _independent(features)  # items that always go together share the first one's effect
        names = [
            latent.items[q] + (f", {latent.level_labels[q][u]}" if latent.n_levels[q] > 2 else "") for q, u in levels
        ]
        meaning = "what one unit of a covariate adds to the log odds of mastery, given all else that a person masters"
        super().__init__(base, persons, Block("effect", "effect_on", [names[i] for i in kept], "real", meaning))
        self._features, self._free, self._latent, self._state_of = features[:, kept], free, latent, state_of
        self.mastery_table = base.mastery_table[state_of]
        skills = latent.indicators * 1.0 if latent is not base.structure else np.zeros((len(latent), 0))
        self.skill_tables = skills, skills

    def _baseline(self, settings: Settings) -> Sequence[Parameter]:
        dim = "state" if self._latent is self.structure else "profile"
        block = Block("pi_baseline", dim, self._latent.labels, meaning="the distribution at average covariates")
        keys = ["pi_profile", "pi"] if dim == "profile" else ["pi"]
        return [Simplex(block, settings, prior_keys=keys)]

    @property
    def class_levels(self) -> Array:
        return self.structure.states[self._state_of]

    @cached_property
    def state_table(self) -> Array:
        return np.eye(len(self.structure))[self._state_of]

    def _tilts(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor:
        """The factor by which covariates multiply each baseline probability."""
        tilts = xp.softmax(self._shifts(point, covariates) @ self._features.T)
        return tilts / (tilts * point["pi_baseline"][..., None, :]).sum(axis=-1, keepdims=True)

    def weights_given(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor:
        return self._tilts(point, covariates, xp) * point["pi_baseline"][..., None, :]

    def pull_back_given(self, point: Point, covariates: Array, d_weights: Array, d_mastered: Array | None) -> Array:
        tilts = self._tilts(point, covariates, NUMPY)[..., None, :, :]
        weights = tilts * point["pi_baseline"][..., None, None, :]
        centred = d_weights - np.vecdot(d_weights, weights)[..., None]
        d_baseline = (centred * tilts).sum(axis=-2)
        # The weights ignore the baseline's sum, which must still count as a direction that changes the likelihood.
        d_baseline += np.vecdot(d_weights, weights).sum(axis=-1, keepdims=True)
        return np.concatenate([d_baseline, self._effect_gradient(covariates, centred * weights @ self._features)], -1)

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        weights, tables = self.weights(point, xp), self.sums(0)
        return {block.name: weights @ tables[block.name] for block in self.derived}

    def as_free(self, point: Point) -> tuple[Population, Array]:
        return self._free, self.weights(point, NUMPY) @ self.state_table


class LearningRegression(_Regression):
    """Covariates add to the log odds of learning each item."""

    assumption = _LINK

    def __init__(self, base: Population, persons: Described, free: Population) -> None:
        meaning = "what one unit of a covariate adds to the log odds of g"
        super().__init__(base, persons, Block("effect", base.blocks[0].dim, base.items, "real", meaning))
        self._free = free

    def _learned(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor:
        return xp.sigmoid((xp.log(point["g"]) - xp.log(1 - point["g"]))[..., None, :] + self._shifts(point, covariates))

    def weights_given(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor:
        return self.base.weights({"g": self._learned(point, covariates, xp)}, xp)

    def pull_back_given(self, point: Point, covariates: Array, d_weights: Array, d_mastered: Array | None) -> Array:
        learned, g = self._learned(point, covariates, NUMPY)[..., None, :, :], point["g"][..., None, :]
        joint = d_weights * self.base.weights({"g": learned}, NUMPY)
        d_logits = joint @ self.structure.states * (1 - learned) - joint @ self.structure.outer_fringes * learned
        d_g = self.base.g.pull_back(d_logits.sum(axis=-2) / (g * (1 - g)).clip(TINY))
        return np.concatenate([d_g, self._effect_gradient(covariates, d_logits)], axis=-1)

    def as_free(self, point: Point) -> tuple[Population, Array]:
        return self._free, self.weights(point, NUMPY)


class AbilityRegression(_Regression):
    """Covariates add to the mean ability. All persons share one grid, which spans the abilities of all."""

    def __init__(self, base: Population, persons: Described) -> None:
        meaning = "what one unit of a covariate adds to the mean ability"
        super().__init__(base, persons, Block("effect", support="real", meaning=meaning))

    def _with(self, base: Any) -> Self:
        population = copy.copy(self)
        population.base, population.n_nodes, population.parameters = base, base.n_nodes, (*base.parameters, self.effect)
        return population

    def for_groups(self) -> Self:
        return self._with(self.base.for_groups())

    def with_nodes(self, n_nodes: int) -> Self:
        return self._with(self.base.with_nodes(n_nodes))

    def reshaped(self) -> Self:
        """The shape is that of all persons' abilities, and the regression is linear in their normal scores."""
        return self._with(self.base.reshaped())

    def neutral(self) -> Point:
        return self.base.neutral()

    @property
    def curves(self) -> ItemCurves:
        return self.base

    @property
    def class_levels(self) -> Array:
        return self.base.class_levels

    def _spread(self, point: Tensors) -> Tensor:
        """The SD of all persons' abilities."""
        covariance = point.get(COVARIANCE, self._persons.coding.covariance)
        explained = (point["effect"] @ covariance * point["effect"]).sum(axis=-1, keepdims=True)
        return (point[SD.name] ** 2 + explained) ** 0.5

    def _pool(self, point: Tensors) -> Tensors:
        """Return the point at which `base` has the abilities of all persons together."""
        return point | {SD.name: self._spread(point)}

    def ability_grid(self, point: Tensors) -> Tensor:
        return self.base.abilities.nodes(self._pool(point))[0]

    def _normal_grid(self, point: Tensors) -> Tensor:
        """The nodes on the scale of the regression. They are the `ability_grid` unless that is `reshaped`."""
        return point[MEAN.name] + self._spread(point) * standard_grid(self.n_nodes)[0]

    def _compute_resolved_sd(self, point: Tensors, xp: Backend) -> tuple[Tensor, Tensor]:
        """Return the residual SD that weights the nodes, and its derivative in the model's residual SD.

        A narrower density than the grid resolves would put each person on the nearest node, and the likelihood would
        be a step function of the effects. So the SD has a smooth, strictly increasing floor, which has vanished at
        two spacings and which a finer grid lowers.
        """
        nodes = standard_grid(self.n_nodes)[0]
        floor = _MIN_RESOLVED_SD * (nodes[1] - nodes[0]) * self._spread(point)
        variance_ratio = (point[SD.name] / floor) ** 2
        added_ratio = xp.exp(-(variance_ratio + variance_ratio**2) / 2)
        resolved_sd = floor * (variance_ratio + added_ratio) ** 0.5
        return resolved_sd, point[SD.name] / resolved_sd * (1 - (0.5 + variance_ratio) * added_ratio)

    def _residuals(self, point: Tensors, theta: Tensor, covariates: Tensor, sd: Tensor) -> Tensor:
        """In units of `sd`, as (..., row, node)."""
        centres = point[MEAN.name][..., None, :] + self._shifts(point, covariates)
        return (theta[..., None, :] - centres) / sd[..., None, :]

    def ability_prior(self, point: Point, theta: Array, covariates: Array | None) -> list[Array]:
        return [-0.5 * self._residuals(point, theta, covariates, point[SD.name]) ** 2]

    def _node_weights(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor:
        resolved_sd = self._compute_resolved_sd(point, xp)[0]
        return xp.softmax(-0.5 * self._residuals(point, self._normal_grid(point), covariates, resolved_sd) ** 2)

    def _overall(self, point: Tensors, xp: Backend) -> Population:
        return self.base.at(self.ability_grid(point), self._shares @ self._node_weights(point, self._rows, xp))

    def weights_given(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor:
        weights = self._node_weights(point, covariates, xp)
        return (
            weights
            if self.structure is None
            else weights @ self.base.states_given_ability(point, self.ability_grid(point), xp)
        )

    def level_shares(self, point: Tensors, xp: Backend) -> tuple[Tensor, Tensor] | None:
        return self.base.at(self.ability_grid(point), standard_grid(self.n_nodes)[1]).level_shares(point, xp)

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        return self._overall(point, xp).derived_values(point, xp)

    def derived_gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        if self.structure is not None:
            return super().derived_gradient(point, name, entry, side)
        d_mastered = np.outer(np.arange(len(self.items)) == entry, self.weights(point, NUMPY))
        return self.pull_back(
            point, self.base.mastery_given_ability(point, self.ability_grid(point))[[entry]], d_mastered[None]
        )[0]

    def _through_curves(
        self, point: Point, weights: Array, d_weights: Array, d_mastered: Array | None
    ) -> tuple[Array, Array]:
        """Gradients in the item coordinates and each ability, (..., row, node, any), and in the nodes' `weights`."""
        theta, each = self.ability_grid(point), self.base.with_own_ability()
        by_node = {name: point[name][..., None, :] for name in "ab"} | {"theta": theta[..., None]}
        if d_mastered is not None:
            d_mastered = np.moveaxis(d_mastered, -1, -3)[..., None]
            return each.pull_back(by_node, d_mastered[..., 0, :], d_mastered).swapaxes(-2, -3), d_weights
        d_states = (weights.swapaxes(-1, -2) @ d_weights).swapaxes(-2, -3)
        states = self.base.states_given_ability(point, theta)[..., None, :, :]
        return each.pull_back(by_node, d_states, None).swapaxes(-2, -3), d_weights @ states.swapaxes(-1, -2)

    def pull_back_given(self, point: Point, covariates: Array, d_weights: Array, d_mastered: Array | None) -> Array:
        weights = self._node_weights(point, covariates, NUMPY)[..., None, :, :]
        d_curves, d_nodes = self._through_curves(point, weights, d_weights, d_mastered)
        resolved_sd, resolved_slope = self._compute_resolved_sd(point, NUMPY)
        residuals = self._residuals(point, self._normal_grid(point), covariates, resolved_sd)[..., None, :, :]
        sd, spread, effect = (own[..., None, :] for own in (point[SD.name], self._spread(point), point["effect"]))
        resolved_sd = resolved_sd[..., None, :]
        resolved_slope = resolved_slope[..., None, :]
        centred = d_nodes - np.vecdot(d_nodes, weights)[..., None]
        d_distances = -residuals * weights * centred / resolved_sd[..., None]
        d_resolved_sd = -(d_distances * residuals).sum(axis=(-1, -2))[..., None]
        abilities = self.base.abilities
        d_mean, d_spread, *d_shape = abilities.pull_back(self._pool(point), d_curves[..., -1], d_nodes)
        d_spread += d_distances.sum(axis=-2) @ standard_grid(self.n_nodes)[0][:, None]
        # The resolved SD is homogeneous of degree 1 in the SD and the spread.
        d_spread += d_resolved_sd * (resolved_sd - sd * resolved_slope) / spread
        d_sd = d_spread * sd / spread + d_resolved_sd * resolved_slope
        d_effect = self._effect_gradient(covariates, -d_distances.sum(axis=-1, keepdims=True))
        d_effect += self.effect.pull_back(d_spread * (effect @ self._persons.coding.covariance) / spread)
        ability_gradients = zip(abilities.parameters, [d_mean, d_sd, *d_shape], strict=True)
        d_abilities = [vector.pull_back(gradient) for vector, gradient in ability_gradients]
        return np.concatenate([d_curves[..., :-1].sum(axis=-2), *d_abilities, d_effect], axis=-1)
