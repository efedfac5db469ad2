"""A vector of numbers whose entries may be fixed or tied."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.blocks import Block, kind_of
from kstbayes.parameters.settings import Settings
from kstbayes.priors import Beta, ScalarPrior


def indices_by_prior(priors: Sequence[ScalarPrior]) -> dict[ScalarPrior, list[int]]:
    """The coordinates that share each prior, so that its density is evaluated once."""
    indices: dict[ScalarPrior, list[int]] = {}
    for index, prior in enumerate(priors):
        indices.setdefault(prior, []).append(index)
    return indices


class Vector(Parameter):
    """A parameter with a prior for each entry, such as the slopes.

    Parameters
    ----------
    block : Block
        Its name, labels and support.
    settings : Settings
        The user's priors, fixed values and ties, as `Part.declare` receives them.
    default : Beta, Normal or LogNormal
        The prior of the entries that the user gave none, or a list with one for each entry.
    """

    def __init__(self, block: Block, settings: Settings, default: ScalarPrior | Sequence[ScalarPrior]) -> None:
        settings = settings.with_constants([block])
        groups = settings.groups(block.labels)
        defaults = default if isinstance(default, Sequence) else [default] * len(block.labels)
        priors = [settings.scalar_prior([block.labels[i] for i in own], block, defaults[own[0]]) for own in groups]
        self._arrange(block, np.array([settings.fixed.get(label, np.nan) for label in block.labels]), groups, priors)
        self.has_default_prior = all(kind_of(label) != block.name for label in settings.priors)

    def _arrange(self, block: Block, fixed: Array, groups: list[list[int]], priors: list[ScalarPrior]) -> None:
        """`groups` holds the entries of each coordinate."""
        self.block, self.blocks, self.name, self.support = block, (block,), block.name, block.support
        self.first = np.array([group[0] for group in groups], dtype=int)
        self.free_labels = [block.labels[index] for index in self.first]
        self.fixed, self.offset, self.priors = fixed, np.nan_to_num(fixed), priors
        self.group = np.full(len(block.labels), -1)
        for index, group in enumerate(groups):
            self.group[group] = index
        self.is_conjugate = all(isinstance(prior, Beta) and prior.upper == 1 for prior in self.priors)

    @cached_property
    def matrix(self) -> Array:
        """(entry, coordinate) indicators."""
        return (self.group[:, None] == np.arange(len(self.first))).astype(float)

    @property
    def is_all_free(self) -> bool:
        return len(self.first) == len(self.group)

    def is_alone(self, entry: int) -> bool:
        """Whether an entry is neither fixed nor tied."""
        return self.group[entry] >= 0 and (self.group == self.group[entry]).sum() == 1

    def free(self, values: Array) -> Array:
        return values[..., self.first]

    def expand(self, free: Array) -> Array:
        if self.is_all_free:
            return free.copy()
        padded = np.concatenate([free, np.zeros((*free.shape[:-1], 1), dtype=free.dtype)], axis=-1)
        return self.offset + padded[..., self.group]

    def pull_back(self, gradient: Array) -> Array:
        """A gradient in the coordinates from one in the entries."""
        return gradient if self.is_all_free else gradient @ self.matrix

    def slack(self, values: Array) -> Array:
        free = self.free(values)
        if self.support == "probability":
            return np.concatenate([free, 1 - free], axis=-1)
        return free if self.support == "positive" else free[..., :0]

    def constants(self) -> dict[str, Array]:
        return {self.name: self.fixed}

    def log_prior(self, point: Point) -> Array:
        free = self.to_variable(point[self.name])
        total = np.zeros(free.shape[:-1])
        for prior, own in indices_by_prior(self.priors).items():
            total += prior.log_density(free[..., own]).sum(axis=-1)
        return total

    def draw_prior(self, rng: np.random.Generator, size: int) -> Point:
        draws = np.array([prior.draw(rng, size) for prior in self.priors]).reshape(-1, size).T
        return {self.name: self.from_variable(draws)}

    def prior_names(self) -> dict[str, str]:
        return {label: repr(prior) for label, prior in zip(self.free_labels, self.priors, strict=True)}

    @property
    def variable(self) -> tuple[str, tuple[str, ...]]:
        is_whole = self.is_all_free and len(self.block.dims) < 2
        return (self.name, self.block.dims) if is_whole else (f"free_{self.name}", (f"free_{self.name}_entry",))
