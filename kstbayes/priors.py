"""Prior distributions, as plain data that print, compare and save."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from kstbayes.arrays import Array
from kstbayes.errors import InputError, quoted

__all__ = ["Beta", "Dirichlet", "LogNormal", "Normal"]

_TRIALS = 20_000  # draws at a time from a prior that is cut


def _require_positive(prior: object, *values: object) -> None:
    for value in values:
        if not isinstance(value, Real) or not 0 < float(value) < math.inf:
            raise InputError(f"{type(prior).__name__} needs positive, finite numbers, not {value!r}.")


class ScalarPrior(ABC):
    """The prior of one number. Those of PyMC and PreliZ become one too."""

    @property
    @abstractmethod
    def limits(self) -> tuple[float, float]:
        """The ends of its support."""

    @abstractmethod
    def log_density(self, x: Array) -> Array:
        """Log density, up to a constant.

        Parameters
        ----------
        x : ndarray

        Returns
        -------
        ndarray
        """

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Random values.

        Parameters
        ----------
        rng : numpy.random.Generator
        size : int

        Returns
        -------
        ndarray
        """


@dataclass(frozen=True, repr=False)
class Beta(ScalarPrior):
    """Beta prior for an error rate or another probability.

    Parameters
    ----------
    a, b : float
        Shape parameters; the mean is ``a / (a + b)``.
    upper : float
        Truncate the prior here. That of an error rate is always truncated to beta + eta < 1 as well.
    """

    a: float
    b: float
    upper: float = 1.0

    def __post_init__(self) -> None:
        _require_positive(self, self.a, self.b, self.upper)
        if self.upper > 1:
            raise InputError(f"Beta's upper limit cannot exceed 1, but is {self.upper}.")

    def __repr__(self) -> str:
        return f"Beta({self.a:g}, {self.b:g}" + (f", upper={self.upper:g})" if self.upper < 1 else ")")

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, self.upper

    def log_density(self, x: Array) -> Array:
        return np.where(x <= self.upper, special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x), -np.inf)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        if self.upper == 1:
            return rng.beta(self.a, self.b, size)
        return special.betaincinv(self.a, self.b, rng.random(size) * special.betainc(self.a, self.b, self.upper))


@dataclass(frozen=True, repr=False)
class _LocationScale(ScalarPrior):
    mu: float
    sigma: float

    def __post_init__(self) -> None:
        _require_positive(self, self.sigma)
        if not isinstance(self.mu, Real) or not math.isfinite(self.mu):
            raise InputError(f"{type(self).__name__} needs a finite mu, not {self.mu!r}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mu:.3g}, {self.sigma:.3g})"


class Normal(_LocationScale):
    """Normal prior, the default for difficulties and abilities.

    Parameters
    ----------
    mu, sigma : float
        The mean and the standard deviation.
    """

    limits = (-math.inf, math.inf)

    def log_density(self, x: Array) -> Array:
        return -0.5 * ((x - self.mu) / self.sigma) ** 2

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return rng.normal(self.mu, self.sigma, size)


class LogNormal(_LocationScale):
    """Prior whose logarithm is normal, the default for slopes and standard deviations.

    Parameters
    ----------
    mu, sigma : float
        The mean and the standard deviation of the logarithm.
    """

    limits = (0.0, math.inf)

    def log_density(self, x: Array) -> Array:
        return -0.5 * ((np.log(x) - self.mu) / self.sigma) ** 2 - np.log(x)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return rng.lognormal(self.mu, self.sigma, size)


@dataclass(frozen=True, repr=False)
class Restricted(ScalarPrior):
    """A prior cut to the values that its parameter can take."""

    prior: ScalarPrior
    lowest: float
    highest: float

    def __repr__(self) -> str:
        return f"{self.prior!r} within ({self.lowest:g}, {self.highest:g})"

    @property
    def limits(self) -> tuple[float, float]:
        return self.lowest, self.highest

    def log_density(self, x: Array) -> Array:
        return np.where((self.lowest <= x) & (x <= self.highest), self.prior.log_density(x), -np.inf)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        kept = np.empty(0)
        while len(kept) < size:
            drawn = self.prior.draw(rng, _TRIALS)
            inside = drawn[(self.lowest < drawn) & (drawn < self.highest)]
            if len(inside) == 0:
                raise InputError(f"The prior {self!r} has almost no mass there. Choose one on that range.")
            kept = np.append(kept, inside)
        return kept[:size]


LEARNED_CONCENTRATION = LogNormal(math.log(0.5), 1.0)


@dataclass(frozen=True, repr=False)
class Dirichlet:
    """Dirichlet prior for state or profile probabilities, or for the rows of a PoLIM's error matrices.

    Parameters
    ----------
    alpha : float, sequence, mapping or None
        One concentration for all entries, one for each in order, or one for each by label.
        None learns a common concentration, with log alpha ~ Normal(log 0.5, 1).
    diagonal : float, optional
        For error matrices: the concentration of the response that equals the true level.
    """

    alpha: float | Sequence[float] | Mapping[str, float] | None = None
    diagonal: float | None = None

    def __post_init__(self) -> None:
        alpha: Any = self.alpha
        if hasattr(alpha, "items"):
            _require_positive(self, *dict(alpha).values())
            object.__setattr__(self, "alpha", {str(label): float(value) for label, value in alpha.items()})
        elif np.ndim(alpha) == 1:
            _require_positive(self, *alpha)
            object.__setattr__(self, "alpha", tuple(map(float, alpha)))
        elif alpha is not None:
            _require_positive(self, alpha)
        if self.diagonal is not None:
            _require_positive(self, self.diagonal)

    def __repr__(self) -> str:
        if self.alpha is None:
            return "Dirichlet(alpha), log alpha ~ Normal(log 0.5, 1)"
        return f"Dirichlet({self.alpha}" + (f", diagonal={self.diagonal:g})" if self.diagonal else ")")

    @property
    def is_learned(self) -> bool:
        """Whether the concentration is a parameter of the model."""
        return self.alpha is None

    def concentrations(self, labels: Sequence[str]) -> Array:
        """One concentration for each label; ones if it is learned."""
        if isinstance(self.alpha, Mapping):
            if odd := sorted(set(self.alpha) ^ set(labels)):
                raise InputError(f"The Dirichlet prior must name every entry and no other; see {quoted(odd)}.")
            return np.array([self.alpha[label] for label in labels])
        if isinstance(self.alpha, Sequence) and len(self.alpha) != len(labels):
            raise InputError(f"The Dirichlet prior has {len(self.alpha)} numbers for {len(labels)} entries.")
        return np.ones(len(labels)) * np.asarray(1.0 if self.alpha is None else self.alpha)


type Prior = ScalarPrior | Dirichlet
