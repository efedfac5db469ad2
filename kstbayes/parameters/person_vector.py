"""A number for each person, whose prior may learn its mean and SD."""

from collections.abc import Mapping

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import Tensor, Tensors
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.priors import Normal, ScalarPrior


class PersonVector(Vector):
    """All entries share one prior. If that is normal, `hyperpriors` may learn ``name_loc`` and ``name_scale``."""

    def __init__(self, block: Block, prior: ScalarPrior, hyperpriors: Mapping[str, ScalarPrior]) -> None:
        super().__init__(block, Settings([block]), prior)
        self.prior, self.hyperpriors = prior, hyperpriors
        self._centre, self._spread = f"{block.name}_loc", f"{block.name}_scale"

    def moments(self, point: Tensors) -> tuple[Tensor, Tensor]:
        """The mean and SD of a normal prior."""
        assert isinstance(self.prior, Normal)
        return point.get(self._centre, self.prior.mu), point.get(self._spread, self.prior.sigma)

    def log_prior(self, point: Point) -> Array:
        if not self.hyperpriors:
            return self.prior.log_density(point[self.name]).sum(axis=-1)
        centre, spread = self.moments(point)
        return (self.prior.log_density((point[self.name] - centre) / spread) - np.log(spread)).sum(axis=-1)

    def draw_prior(self, rng: np.random.Generator, size: int) -> Point:
        point = super().draw_prior(rng, size)
        if not isinstance(self.prior, Normal):
            return point
        point |= {name: prior.draw(rng, size)[:, None] for name, prior in self.hyperpriors.items()}
        return point | {self.name: rng.normal(*self.moments(point), size=point[self.name].shape)}

    def complete(self, point: Point, rng: np.random.Generator) -> Point:
        values = point[self.name]
        centre = values.mean(axis=-1, keepdims=True) if self._centre in self.hyperpriors else np.zeros(1)
        moments = {self._centre: centre, self._spread: np.sqrt(((values - centre) ** 2).mean(axis=-1, keepdims=True))}
        return {name: moments[name] for name in self.hyperpriors} | point

    def prior_names(self) -> dict[str, str]:
        if not self.hyperpriors:
            return {self.name: repr(self.prior)}
        centre, spread = self.moments({name: name for name in self.hyperpriors})
        return {self.name: f"Normal({centre}, {spread})"} | {name: repr(own) for name, own in self.hyperpriors.items()}
