"""Item curves: the probability of learning an accessible item, as a function of ability."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from kstbayes.arrays import Array
from kstbayes.backends import NUMPY, Backend, Tensor
from kstbayes.errors import InputError
from kstbayes.likelihood.formulas import Formula

_SEARCH_LIMIT = 40.0


class Scale:
    """The scale on which abilities or difficulties are subtracted; by default their own."""

    limits = (-np.inf, np.inf)

    def __call__(self, x: Any) -> Any:
        return x

    def slope(self, x: Array) -> Array:
        return np.ones_like(x)

    def inverse(self, y: Array) -> Array:
        return y


class LogScale(Scale):
    """The logarithm of a positive, increasing function."""

    def __init__(self, name: str, function: str | Callable[[Any], Any]) -> None:
        self.formula = Formula.of(function)
        with np.errstate(all="ignore"):
            values = self.formula(np.linspace(-8, 8, 161))
            ends = self(np.array([-_SEARCH_LIMIT, _SEARCH_LIMIT]))
        if not (np.ndim(values) and values[0] > 0 and (np.diff(values) > 0).all() and np.isfinite(values[-1])):
            raise InputError(f"{name}(x) = {self.formula.text} must be positive and increasing for every real x.")
        self.limits = (float(ends[0]), float(ends[1]))

    def __call__(self, x: Any) -> Any:
        return np.log(self.formula(x))

    def slope(self, x: Array) -> Array:
        return self(x + 1e-30j).imag * 1e30  # a complex step is exact to rounding

    def inverse(self, y: Array) -> Array:
        x, step = np.zeros_like(y, dtype=float), _SEARCH_LIMIT
        with np.errstate(all="ignore"):
            for _ in range(58):
                step /= 2
                x += np.where(self(x) > y, -step, step)
        return x


@dataclass(frozen=True)
class Link:
    """g = F(a (person(theta) - item(b))), with F logistic or the normal distribution function."""

    name: str
    person: Scale = Scale()  # noqa: RUF009
    item: Scale = Scale()  # noqa: RUF009

    @property
    def is_logistic(self) -> bool:
        return self.name != "probit"

    def log_curve(self, z: Tensor, xp: Backend = NUMPY) -> Tensor:
        """log F(z); by symmetry log(1 - F(z)) is ``log_curve(-z)``."""
        return xp.log_sigmoid(z) if self.is_logistic else xp.log_normal_cdf(z)

    def curve(self, z: Tensor, xp: Backend = NUMPY) -> Tensor:
        """F(z)."""
        return xp.sigmoid(z) if self.is_logistic else xp.normal_cdf(z)

    def log_slope(self, z: Array) -> Array:
        """The derivative of log F(z)."""
        if self.is_logistic:
            return special.expit(-z)
        return np.exp(-0.5 * z**2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)

    def to_record(self) -> Any:
        """The link in JSON types."""
        return self.name


class GH(Link):
    """The G/H family of item curves, g = G(theta) / (G(theta) + H(b)).

    It is the 1PL in the coordinates log G(theta) and log H(b), so it goes with the families that
    have no slopes.

    Parameters
    ----------
    G, H : str or callable
        Positive, increasing functions on the real line: a formula in ``x`` such as
        ``"log1p(exp(x))"``, or a function written with NumPy's arithmetic.

    Examples
    --------
    >>> GH(np.exp, lambda b: 2 * np.exp(b))
    GH('exp(x)', '2.0 * exp(x)')
    """

    def __init__(self, G: str | Callable[[Any], Any], H: str | Callable[[Any], Any]) -> None:
        super().__init__("G/H", LogScale("G", G), LogScale("H", H))

    def __repr__(self) -> str:
        return "GH({!r}, {!r})".format(*self.to_record())

    def to_record(self) -> Any:
        return [scale.formula.text for scale in (self.person, self.item) if isinstance(scale, LogScale)]


def as_link(link: Any) -> Link:
    """A `Link` from its name, its record, or itself."""
    if isinstance(link, Link):
        return link
    if isinstance(link, list | tuple) and len(link) == 2:
        return GH(*link)
    if link not in ("logit", "probit"):
        raise InputError(f"link={link!r} is not known. Choose 'logit', 'probit' or kstbayes.GH(G, H).")
    return Link(link)
