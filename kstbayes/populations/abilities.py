"""Distributions of ability, each as weighted nodes."""

import copy
import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache
from typing import Self

import numpy as np

from kstbayes.arrays import Array, Point, frozen
from kstbayes.backends import Tensor, Tensors
from kstbayes.errors import InputError
from kstbayes.likelihood.links import Link
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.priors import Beta, LogNormal, Normal

CENTRE_PRIOR, SPREAD_PRIOR = Normal(0, 2), LogNormal(0, 0.5)
MEAN = Block("theta_mean", support="real", meaning="the abilities' mean", usual=0.0, default=0.0)
SD = Block("theta_sd", support="positive", meaning="the abilities' SD", usual=1.0, default=1.0)
_GRID_LIMIT, _FEWEST_NODES, _STEEP_SLOPE = 6.0, 31, 1.5


def nodes_for(link: Link, n_answers: int) -> int:
    """Space the grid by a person's posterior SD when slopes are steep; the error then is about 1e-8."""
    information = _STEEP_SLOPE**2 * (0.25 if link.is_logistic else 2 / np.pi)
    return max(_FEWEST_NODES, 2 * math.ceil(_GRID_LIMIT * math.sqrt(1 + information * n_answers)) + 1)


@cache
def standard_grid(n_nodes: int) -> tuple[Array, Array]:
    """Equally spaced standard normal nodes and their weights; unlike Gauss-Hermite they suit long tests."""
    nodes = np.linspace(-_GRID_LIMIT, _GRID_LIMIT, n_nodes)
    weights = np.exp(-0.5 * nodes**2)
    return frozen(nodes), frozen(weights / weights.sum())


class Abilities(ABC):
    """How abilities are distributed."""

    n_nodes: int
    parameters: tuple[Vector, ...] = ()
    neutral: Point = {}  # noqa: RUF012

    @abstractmethod
    def nodes(self, point: Tensors) -> tuple[Tensor, Tensor]:
        """A new person's possible abilities and their weights, each as (..., node)."""

    def log_density(self, point: Point, theta: Array) -> Array:
        """Of a new person's ability at one point, up to a constant. By default it is normal, on the standard grid."""
        lowest, highest = self.nodes(point)[0][[0, -1]]
        return -0.5 * (_GRID_LIMIT * (2 * theta - lowest - highest) / (highest - lowest)) ** 2

    def described(self, point: Tensors) -> tuple[Tensor, Tensor]:
        """The abilities over which pi and mastery are averaged, and their weights."""
        return self.nodes(point)

    def pull_back(self, point: Point, d_theta: Array, d_weights: Array) -> list[Array]:
        """Gradients in each of its parameters from those in the `nodes`, which have one more axis of rows."""
        return []

    def with_nodes(self, n_nodes: int) -> Self:
        abilities = copy.copy(self)
        abilities.n_nodes = n_nodes
        return abilities


class GivenAbilities(Abilities):
    """Known values with known weights."""

    def __init__(self, theta: Array, weights: Array) -> None:
        self._nodes, self.n_nodes = (theta, weights), weights.shape[-1]

    def nodes(self, point: Tensors) -> tuple[Tensor, Tensor]:
        return self._nodes


class NormalAbilities(Abilities):
    """The mean and SD are 0 and 1, unless anchor items set the origin or the unit instead, or there are no slopes."""

    blocks: tuple[Block, ...] = (MEAN, SD)  # the origin and the unit come first
    form = "normal"

    def __init__(self, n_nodes: int, settings: Settings, a: Block, b: Block) -> None:
        fixed, (origin, unit) = settings.fixed, self.blocks[:2]
        anchors = {fixed[label] for label in b.labels if label in fixed}
        is_set = {origin: len(anchors) > 0, unit: len(anchors) > 1 or any(label in fixed for label in a.labels)}
        self.n_nodes, moments = n_nodes, []
        for (block, by_items), prior in zip(is_set.items(), (CENTRE_PRIOR, SPREAD_PRIOR), strict=True):
            differs = fixed[block.name] != block.default if block.name in fixed else by_items
            is_estimated = differs or (block is unit and a.constant is not None)
            if not is_estimated and block.name in settings.priors:
                raise InputError(
                    f"{block.name} is {block.default:g} here and takes no prior. It is estimated once an item's "
                    f"{'b' if block is origin else 'a'} is fixed."
                )
            moments.append(Vector(block if is_estimated else replace(block, constant=block.default), settings, prior))
        self.parameters = tuple(moments)

    def freed(self, settings: Settings) -> Self:
        """With the moments that are constant by convention free, as they are in all groups but the first."""
        abilities = copy.copy(self)
        moments = (
            own if block.name in settings.fixed else Vector(block, settings, prior)
            for own, block, prior in zip(self.parameters, self.blocks, (CENTRE_PRIOR, SPREAD_PRIOR), strict=False)
        )
        abilities.parameters = (*moments, *self.parameters[2:])
        return abilities

    def nodes(self, point: Tensors) -> tuple[Tensor, Tensor]:
        nodes, weights = standard_grid(self.n_nodes)
        return point[MEAN.name] + point[SD.name] * nodes, weights

    def pull_back(self, point: Point, d_theta: Array, d_weights: Array) -> list[Array]:
        return [d_theta.sum(axis=-1, keepdims=True), d_theta @ standard_grid(self.n_nodes)[0][:, None]]


class _Varied(Abilities):
    """Normal abilities with one more parameter."""

    def __init__(self, normal: Abilities, added: Block, prior: Beta | Normal, neutral: Array) -> None:
        self._normal, self._name, self.n_nodes = normal, added.name, normal.n_nodes
        self.parameters = (*normal.parameters, Vector(added, Settings([added]), prior))
        self.parameters[-1].blocks = ()  # it is not reported
        self.neutral = {added.name: neutral}


class FreeWeights(_Varied):
    """The nodes are weighted in proportion to ``"node_weight"``."""

    def __init__(self, normal: Abilities) -> None:
        size = normal.n_nodes
        super().__init__(normal, Block("node_weight", "node", range(size)), Beta(1, size), standard_grid(size)[1])

    def nodes(self, point: Tensors) -> tuple[Tensor, Tensor]:
        return self._normal.nodes(point)[0], point[self._name] / point[self._name].sum(axis=-1, keepdims=True)

    def pull_back(self, point: Point, d_theta: Array, d_weights: Array) -> list[Array]:
        total = point[self._name].sum(axis=-1)[..., None, None]
        centred = d_weights - d_weights @ point[self._name][..., None] / total
        return [*self._normal.pull_back(point, d_theta, d_weights), centred / total]


SHAPE = Block("theta_shape", "term", ("skewness", "kurtosis"), "real")
SHAPE_PRIOR = Normal(0, 0.1)  # it only places the starts of a search
_CENTRAL_STEEPNESS = 2.5  # of the step at the median that separates two modes


@cache
def _get_shape_terms(n_nodes: int) -> Array:
    """Return the square and a smooth step of the standard nodes, (term, node), orthonormal to 1 and the nodes.

    The square skews the distribution. The step gives it two modes or, subtracted, a sharp peak and heavy tails. A cube
    in its place fits two modes poorly, and both together let tails that no item measures set the scale.
    """
    nodes, weights = standard_grid(n_nodes)
    functions = np.column_stack([np.ones(n_nodes), nodes, nodes**2, np.tanh(_CENTRAL_STEEPNESS * nodes)])
    triangle = np.linalg.cholesky(functions.T * weights @ functions)
    return frozen(np.linalg.solve(triangle, functions.T)[2:])


def reshape_grid(shape: Tensor, n_nodes: int) -> Tensor:
    """Return the standard normal nodes, (..., node), after adding the shape terms with the coefficients `shape`.

    The mean stays 0 and the variance 1, so slopes and difficulties keep their scale.
    """
    sd = (1 + (shape**2).sum(axis=-1, keepdims=True)) ** 0.5
    return (standard_grid(n_nodes)[0] + shape @ _get_shape_terms(n_nodes)) / sd


def differentiate_reshaped_grid(shape: Array, n_nodes: int) -> Array:
    """Return the Jacobian of `reshape_grid` in `shape`, as (..., node, term)."""
    variance = 1 + (shape**2).sum(axis=-1)[..., None, None]
    through_sd = reshape_grid(shape, n_nodes)[..., None] * shape[..., None, :] / variance
    return _get_shape_terms(n_nodes).T / np.sqrt(variance) - through_sd


class Reshaped(_Varied):
    """Abilities with the mean and SD of normal ones, and the shape that ``"theta_shape"`` sets."""

    def __init__(self, normal: Abilities) -> None:
        super().__init__(normal, SHAPE, SHAPE_PRIOR, np.zeros(len(SHAPE.labels)))

    def nodes(self, point: Tensors) -> tuple[Tensor, Tensor]:
        scores = reshape_grid(point[SHAPE.name], self.n_nodes)
        return point[MEAN.name] + point[SD.name] * scores, standard_grid(self.n_nodes)[1]

    def pull_back(self, point: Point, d_theta: Array, d_weights: Array) -> list[Array]:
        shape = point[SHAPE.name]
        d_sd = d_theta @ reshape_grid(shape, self.n_nodes)[..., None]
        d_shape = point[SD.name][..., None] * (d_theta @ differentiate_reshaped_grid(shape, self.n_nodes))
        return [d_theta.sum(axis=-1, keepdims=True), d_sd, d_shape]
