"""What every kind of parameter provides. Optimisers, samplers and tables of results loop over these."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, Backend, Tensors
from kstbayes.parameters.blocks import Block, Support
from kstbayes.priors import ScalarPrior

type Variables = dict[str, tuple[tuple[str, ...], Array]]  # dimensions and values, by name


class Parameter(ABC):
    """One entry of a point. Its *coordinates* are the numbers that are free in it."""

    name: str
    ndim = 1  # of its entry, without batch axes
    blocks: tuple[Block, ...]  # what users give and read
    free_labels: list[str]  # of the coordinates
    support: Support = "probability"  # of each coordinate
    n_simplices = 0  # the equal runs of its coordinates that each sum to one
    n_unseen = 0  # further free numbers, which the likelihood never sees
    hyperpriors: Mapping[str, ScalarPrior] = {}  # for the further entries of a point on which its prior depends
    hyper_coords: Mapping[str, tuple[str, Sequence[str]]] = {}  # the dimension and labels of those that are vectors
    is_conjugate = False  # whether its prior is a Beta or Dirichlet one
    rule = ""  # what its `restrictions` demand, in words

    def free(self, values: Array) -> Array:
        """The coordinates of its entry, or of a tangent to it."""
        return values

    def expand(self, free: Array) -> Array:
        """The inverse of `free`."""
        return free

    def to_variable(self, values: Array) -> Array:
        """Return the values of its `variable`, to which its prior applies. By default they are the coordinates."""
        return self.free(values)

    def from_variable(self, values: Array) -> Array:
        """The inverse of `to_variable`."""
        return self.expand(values)

    def in_group(self, point: Tensors, group: int) -> Tensors:
        """Those of its entries that differ between groups, as they are for one."""
        return {}

    def slack(self, values: Array) -> Array:
        """Affine functions of the coordinates that are all positive exactly where they are admissible."""
        return values

    @property
    def restrictions(self) -> tuple[Array, Array]:
        """Slopes and offsets of the `slack`, if that demands more than each coordinate's support; otherwise none."""
        return np.empty((0, len(self.free_labels))), np.empty(0)

    def interior(self, free: Array) -> Array:
        """Coordinates well inside the `restrictions`; without any, the given ones."""
        return free

    def at_restriction(self, values: Array, near: float) -> dict[str, Array]:
        """Which entries of its blocks lie this near to one of the `restrictions`."""
        return {}

    @property
    def order(self) -> Array:
        """Pairs of its coordinates that are restricted by nothing but which is the larger."""
        return np.empty((0, 2), dtype=int)

    def report(self, point: Tensors, xp: Backend) -> Tensors:
        """The values of its blocks."""
        return {self.name: point[self.name]}

    def assemble(self, values: Tensors, xp: Backend) -> Tensors:
        """The inverse of `report`."""
        return {self.name: values[self.name]}

    def read(self, values: Point) -> Point:
        """Like `assemble` with NumPy, for values that must be checked."""
        return self.assemble(values, NUMPY)

    def constants(self) -> dict[str, Array]:
        """For its blocks with fixed entries, their values, with NaN for the free ones."""
        return {}

    def neutral(self) -> Point:
        """Values for what the likelihood never sees."""
        return {}

    @abstractmethod
    def log_prior(self, point: Point) -> Array:
        """The density of the coordinates given the hyperparameters, up to a constant."""

    @abstractmethod
    def draw_prior(self, rng: np.random.Generator, size: int) -> Point:
        """Its entry and its hyperparameters."""

    def draw_hyperparameters(self, rng: np.random.Generator, size: int) -> Point:
        sizes = {name: len(labels) for name, (_, labels) in self.hyper_coords.items()}
        return {
            name: prior.draw(rng, size * sizes.get(name, 1)).reshape(size, -1)
            for name, prior in self.hyperpriors.items()
        }

    def draw_unseen(self, point: Point, rng: np.random.Generator) -> Point:
        """Its `variables` that the likelihood never sees, drawn given one point."""
        return {}

    def complete(self, point: Point, rng: np.random.Generator) -> Point:
        """Add to a batch of draws what they lack, from its conditional distribution."""
        return point

    def remarks(self) -> list[str]:
        """Sentences on its prior."""
        return []

    @abstractmethod
    def prior_names(self) -> dict[str, str]:
        """The priors in words, by label."""

    @property
    @abstractmethod
    def variable(self) -> tuple[str, tuple[str, ...]]:
        """The name and the dimensions of the random variable in PyMC that holds the coordinates."""

    def variables(self, point: Point) -> Variables:
        """The values of its random variables."""
        (name, dims), free = self.variable, self.to_variable(point[self.name])
        return {name: (dims, free if dims else free[..., 0])} if self.free_labels else {}


def coordinates_of(parameters: Sequence[Parameter], point: Point) -> Array:
    """The coordinates of these parameters, one after the other."""
    return np.concatenate([parameter.free(point[parameter.name]) for parameter in parameters], axis=-1)


def slices_of(parameters: Sequence[Parameter]) -> list[tuple[Parameter, slice]]:
    """Where each parameter lies among the `coordinates_of` all."""
    ends = np.cumsum([0, *(len(parameter.free_labels) for parameter in parameters)]).tolist()
    return [(parameter, slice(start, end)) for parameter, start, end in zip(parameters, ends, ends[1:], strict=False)]
