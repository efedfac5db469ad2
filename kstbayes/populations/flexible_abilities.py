"""Abilities of any smooth shape: a standard normal variable, stretched by another factor between each two knots.

The scale is set by quantiles. A mean and an SD would depend on tails that no test can see.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import Tensor, Tensors
from kstbayes.errors import InputError
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.populations.abilities import MEAN, SD, NormalAbilities, standard_grid
from kstbayes.populations.curves import IndependentItems, LearningByAbility
from kstbayes.priors import LogNormal
from kstbayes.spec.parts import Described, Population

_PERCENTILES = {"5%": -1.645, "16%": -0.994, "37%": -0.332, "63%": 0.332, "84%": 0.994, "95%": 1.645}
_KNOTS = np.array(list(_PERCENTILES.values()))
_SMOOTHNESS = 0.15  # rounder bends cannot follow two peaks, which biases slopes; sharper ones need a finer grid
_IS_ABOVE = np.tril(np.ones((len(_KNOTS) + 1, len(_KNOTS))), -1)  # (piece, knot)
_FINE = np.linspace(-9, 9, 721)
_BEND_PRIOR = LogNormal(0, 0.6)

MEDIAN = replace(MEAN, name="theta_median", meaning="the abilities' median")
SPREAD = replace(SD, name="theta_spread", meaning="half the range of the middle 68% of abilities")
BEND = Block(
    "theta_bend",
    "percentile",
    list(_PERCENTILES),
    "positive",
    "how much further apart abilities lie above a percentile than below it, against normal ones",
    usual=1.0,
    default=1.0,
)


def _pieces(z: Array) -> Array:
    """(piece, node): increasing curves that are 0 at 0 and sum to z, each of which rises between two knots."""
    ramps = [_SMOOTHNESS * np.logaddexp(0, (own - _KNOTS[:, None]) / _SMOOTHNESS) for own in (z, 0)]
    return -np.diff(np.vstack([z, ramps[0] - ramps[1], np.zeros(len(z))]), axis=0)


_HALF_RANGE = _pieces(np.array([-1.0, 1.0])) @ [-0.5, 0.5]


def _slopes(point: Tensors) -> Tensor:
    """Of each piece, so that z = -1 and 1 lie two units apart."""
    slopes = (point[BEND.name][..., None, :] ** _IS_ABOVE).prod(axis=-1)
    return slopes / (slopes * _HALF_RANGE).sum(axis=-1, keepdims=True)


class FlexibleAbilities(NormalAbilities):
    """With every bend at 1 they are normal."""

    blocks, form = (MEDIAN, SPREAD, BEND), "smoothly distributed"

    def __init__(self, n_nodes: int, settings: Settings, a: Block, b: Block) -> None:
        super().__init__(n_nodes, settings, a, b)
        self.parameters = (*self.parameters, Vector(BEND, settings, _BEND_PRIOR))

    def _at(self, point: Tensors, z: Array) -> Tensor:
        return point[MEDIAN.name] + point[SPREAD.name] * (_slopes(point) @ _pieces(z))

    def nodes(self, point: Tensors) -> tuple[Tensor, Tensor]:
        z, weights = standard_grid(self.n_nodes)
        return self._at(point, z), weights

    def log_density(self, point: Point, theta: Array) -> Array:
        values = self._at(point, _FINE)
        return np.interp(theta, values, -0.5 * _FINE**2 - np.log(np.gradient(values)), -np.inf, -np.inf)

    def pull_back(self, point: Point, d_theta: Array, d_weights: Array) -> list[Array]:
        slopes = _slopes(point)[..., None, :]
        d_logs = d_theta @ _pieces(standard_grid(self.n_nodes)[0]).T * slopes
        d_spread = d_logs.sum(axis=-1, keepdims=True)
        d_bend = (d_logs - d_spread * slopes * _HALF_RANGE) @ _IS_ABOVE
        factor = point[SPREAD.name] / point[BEND.name]
        return [d_theta.sum(axis=-1, keepdims=True), d_spread, d_bend * factor[..., None, :]]


class _Flexible:
    distribution: type[NormalAbilities] = FlexibleAbilities

    def with_covariates(self, persons: Described) -> Population:
        raise InputError("Flexible abilities take groups, but no covariates. Use them as groups, or ability='random'.")

    def reshaped(self) -> Any:
        return None


class FlexibleItems(_Flexible, IndependentItems):
    """`IndependentItems` with flexible abilities."""


class FlexibleLearning(_Flexible, LearningByAbility):
    """`LearningByAbility` with flexible abilities."""
