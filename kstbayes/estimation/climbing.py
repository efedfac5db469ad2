"""What a profile of the likelihood asks of an optimiser, and the scales on which it works."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.parameters.blocks import SUPPORT_ENDS, Block, Support
from kstbayes.spec.model import Spec

# Estimates can run off to infinity. A search that reaches one of these limits reports the end of the support.
SLOPE_LIMITS = (0.005, 20.0)
_FARTHEST_LOGIT = 30.0
_SCALES: dict[Support, Any] = {
    "probability": (np.asarray, np.asarray),
    "positive": (np.log, np.exp),
    "real": (np.arcsinh, np.sinh),
    "difference": (np.asarray, np.asarray),
    "unknown": (np.asarray, np.asarray),
}
SHORT_RUN = 150  # iterations from each start of a search for the maximum


def to_working(values: Any, support: Support, unit: Any = 1.0) -> Array:
    """Slopes as logarithms and locations as their arcsinh. A flat item's valley, a b = constant, is then straight.

    The values are first divided by `unit`, which is that of their block.
    """
    with np.errstate(divide="ignore"):
        return _SCALES[support][0](np.divide(values, unit))


def from_working(values: Any, support: Support, unit: Any = 1.0) -> Array:
    """The inverse of `to_working`."""
    return _SCALES[support][1](values) * unit


def working_limits(spec: Spec, support: Support) -> Array:
    """How far a search goes, on the working scale."""
    has_slopes = any(block.dim == "item" and block.support == "positive" for block in spec.given)
    farthest = _FARTHEST_LOGIT / (SLOPE_LIMITS[0] if has_slopes else 1)
    limits = SUPPORT_ENDS | {"positive": SLOPE_LIMITS, "real": (-farthest, farthest)}
    return to_working(limits[support], support)


def normalised(spec: Spec, x: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Coordinates in which each simplex is divided by its sum, and a function from gradients in them to those in x."""
    simplices, values = spec.simplices, x.copy()
    for own in simplices:
        values[own] /= x[own].sum()

    def pull_back(gradient: Array) -> Array:
        for own in simplices:
            gradient[own] = (gradient[own] - gradient[own] @ values[own]) / x[own].sum()
        return gradient

    return values, pull_back


class Optimiser(Protocol):
    """Maximises the likelihood of one model for one data set, from many starts."""

    n_starts: int  # how many short runs it can afford
    long_run: int  # iterations for the best of them

    def run(self, start: Point, iterations: int) -> tuple[Point, bool]:
        """Return a feasible point, and whether the run stopped before `iterations`. That does not imply convergence."""


class Summit(NamedTuple):
    """Where a climb ended."""

    point: Point
    height: float  # the log-likelihood
    curvature: Array | None = None  # what the optimiser has learned, for a climb that starts here


class Hold(NamedTuple):
    """One quantity kept at a value. On side 0 it is the least of the model's `spans`, and on side 1 the greatest."""

    block: Block
    entry: int
    side: int
    value: float  # on the working scale, as is `width`
    width: float  # about that of its interval
    threshold: float  # the height that is asked about; a climb needs the more precision, the nearer it ends

    @property
    def unit(self) -> float:
        return float(self.block.units[self.entry])


class Climber(Protocol):
    """Maximises the likelihood of one model for one data set. Every point that it returns is admissible."""

    n_starts: int  # how many climbs a search for the maximum can afford

    def maximise(self, start: Point) -> Summit:
        """The nearest maximum."""

    def hold(self, start: Summit, hold: Hold) -> Summit:
        """The nearest maximum with the quantity at, or as near as can be to, its value."""
