"""How groups borrow strength: the prior of each gains some made-up persons from one common, learned distribution.

Their number is fixed. Learning it lets similar groups hold each other in place along the ridges, which made fits
five to fifteen times slower.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kstbayes.arrays import Array
from kstbayes.parameters.rate_draws import SMALLEST
from kstbayes.priors import ScalarPrior

BORROWED = 10.0  # persons


def log_gamma_draws(rng: np.random.Generator, shape: Array) -> Array:
    """Logarithms of Gamma variates, which do not underflow for small shapes."""
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape


@dataclass(frozen=True, repr=False)
class CommonShares(ScalarPrior):
    """The Dirichlet prior of the common distribution. With many states it is sparse, so that a few can stand out."""

    size: int
    limits = (0.0, 1.0)

    @property
    def shape(self) -> float:
        return min(1.0, BORROWED / self.size)

    def __repr__(self) -> str:
        return f"Dirichlet({self.shape:.3g})"

    def log_density(self, x: Array) -> Array:
        return (self.shape - 1) * np.log(x.clip(SMALLEST))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Whole distributions, one after the other."""
        logged = log_gamma_draws(rng, np.full((size // self.size, self.size), self.shape))
        return special.softmax(logged, axis=-1).clip(SMALLEST).ravel()
