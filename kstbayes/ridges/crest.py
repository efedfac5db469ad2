"""The crest of a ridge as the draws show it, and its gap to the analytic curve.

The crest is the regression of what a ridge moves on its pivot, and needs no formula. Sliding every draw
along the analytic curve to the pivot's median subtracts that curve from it, so whatever trend is left
is the gap. Both then pass through the same polynomial, whose own error cancels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import interpolate

from kstbayes.arrays import Array, Point, take, thinned
from kstbayes.identifiability.deficit import Deficit
from kstbayes.parameters.blocks import is_numerous
from kstbayes.ranks.flat import tangent_coordinates
from kstbayes.spec.model import Spec
from kstbayes.tradeoffs.base import TradeOff

CONFIRMED, CONTRADICTED, TOO_DIFFUSE = "confirmed", "contradicted", "too diffuse"
# Gap and rise are in residual SDs. The limits come from the section `crests` of the validation.
CONFIRMING_GAP, CONTRADICTING_GAP = 0.5, 1.0
LEAST_RISE = 10.0  # a curve that is a fifth too steep then has a gap of 2
_BEYOND_NOISE = 4.0  # where a ridge is short, the ordinary correlation of two estimates gives a gap and rise up to 2
_DEGREE, _CENTRAL = 4, (0.05, 0.95)
_FEWEST_DRAWS, _MOST_DRAWS = 50, 800
_NEWTON_STEPS, _ARRIVED, _STILL = 40, 1e-8, 1e-6
_CURVE_POINTS = 80
_MOST_LOST = 0.2  # share of the draws that may slide out of a formula's domain


class Crest(NamedTuple):
    """Root mean squares over the central 90% of the pivot, for the quantity in which each is largest."""

    gap: float  # between the crest and the analytic curve through its middle
    rise: float  # of the crest itself
    ess: float

    @property
    def evidence(self) -> str:
        chance = 3 * np.sqrt(_DEGREE / max(self.ess, 1))  # few draws show a trend where there is none
        if self.gap > CONTRADICTING_GAP + chance and max(self.gap, self.rise) > _BEYOND_NOISE:
            return CONTRADICTED
        return CONFIRMED if self.gap <= CONFIRMING_GAP and self.rise >= LEAST_RISE else TOO_DIFFUSE


def regression(pivot: Array, values: Array) -> tuple[Array, Array]:
    """The draws in the central part of the pivot's range, in its order, and the crest of `values` at each."""
    low, high = np.quantile(pivot, _CENTRAL)
    central = np.argsort(pivot)[(np.sort(pivot) >= low) & (np.sort(pivot) <= high)]
    terms = np.vander((2 * pivot[central] - low - high) / max(high - low, 1e-300), _DEGREE + 1)
    return central, terms @ np.linalg.lstsq(terms, values[central])[0]


def _measure(pivot: Array, values: Array, less_curve: Array, ess: float) -> Crest:
    """From the (draw, quantity) `values` that a ridge moves, and the same less the analytic curve."""
    is_known = np.isfinite(values + less_curve)
    columns = is_known.mean(axis=0) >= 1 - _MOST_LOST
    rows = is_known[:, columns].all(axis=1) & np.isfinite(pivot)
    if rows.sum() < _FEWEST_DRAWS or not columns.any():
        return Crest(np.nan, np.nan, ess)
    values, less_curve = (own[np.ix_(rows, columns)] for own in (values, less_curve))
    central, trend = regression(pivot[rows], less_curve)
    scatter = (less_curve[central] - trend).std(axis=0)
    if not (varies := scatter > _STILL).any():  # the rest are functions of the pivots
        return Crest(np.nan, np.nan, ess)
    crest = regression(pivot[rows], values)[1]
    gap, rise = (float((line.std(axis=0)[varies] / scatter[varies]).max()) for line in (trend, crest))
    return Crest(gap, rise, min(ess, len(central)))


def against_curve(spec: Spec, points: Point, curve: Point, pivot: str, ess: float) -> Crest:
    """The crest of the item parameters that one `curve` moves, over the draws that lie within its range."""
    column, path, values = spec.labels.index(pivot), spec.values(curve), spec.values(points)
    path = path[np.argsort(path[:, column])]
    moved = spec.is_parameter & ~spec.is_personal & (np.ptp(path, axis=0) > _STILL)
    values = values[(values[:, column] >= path[0, column]) & (values[:, column] <= path[-1, column])]
    on_curve = interpolate.PchipInterpolator(path[:, column], path[:, moved])(values[:, column])
    return _measure(values[:, column], values[:, moved], values[:, moved] - on_curve, ess)


def mean_curve(move: TradeOff, points: Point) -> Point:
    """The analytic curve through the mean of the points, from end to end."""
    middle = {name: np.nanmean(values, axis=0, keepdims=True) for name, values in points.items()}
    with np.errstate(all="ignore"):
        return take(move.along(middle, np.linspace(1e-4, 1, _CURVE_POINTS)), 0)


def _slid(spec: Spec, moves: Sequence[TradeOff], points: Point, pivots: Array) -> Point:
    """The points after the moves that give their pivots these values, by Newton's method; NaN where there are none."""
    columns = [spec.coordinate_labels.index(move.pivot) for move in moves]
    for _ in range(_NEWTON_STEPS):
        distance = pivots - spec.coordinates(points)[:, columns]
        if not (np.abs(distance) > _ARRIVED).any():
            break
        speeds = [tangent_coordinates(spec, points, move.tangent(points))[:, columns] for move in moves]
        inverse = np.linalg.pinv(np.nan_to_num(np.stack(speeds, axis=-1), posinf=0, neginf=0))
        steps = (inverse @ distance[..., None])[..., 0]
        for move, t in zip(moves, (steps / np.abs(steps).max(axis=1, keepdims=True).clip(1)).T, strict=True):
            points = move.apply(points, t)
    has_arrived = (np.abs(distance) <= _ARRIVED).all(axis=1)
    return {name: np.where(has_arrived, values.T, np.nan).T for name, values in points.items()}


class Slices:
    """Draws with every ridge at its pivot's median, and with all ridges but one there."""

    def __init__(self, spec: Spec, moves: Sequence[TradeOff], points: Point) -> None:
        self.spec, points = spec, thinned(points, _MOST_DRAWS)
        self._moves, labels = moves, self.spec.coordinate_labels
        self.pivots = self.spec.coordinates(points)[:, [labels.index(move.pivot) for move in moves]]
        with np.errstate(all="ignore"):
            self.middle = _slid(self.spec, moves, points, np.median(self.pivots, axis=0))

    def along(self, index: int) -> Array:
        """(draw, label) values that keep their place on one ridge. What no other ridge moves is as it was drawn."""
        with np.errstate(all="ignore"):
            return self.spec.values(_slid(self.spec, [self._moves[index]], self.middle, self.pivots[:, [index]]))


def crests(spec: Spec, deficit: Deficit, moves: Sequence[TradeOff], points: Point, ess: float) -> list[Crest]:
    """One for each move. States are left out, being too skewed, and so is what a ridge without a formula moves."""
    if spec.has_person_parameters or not moves:
        # One person's extreme ability ends these curves, so most draws cannot slide as far as the median.
        spec, points = spec.reduced(points)
        return [against_curve(spec, points, mean_curve(move, points), move.pivot, ess) for move in moves]
    slices = Slices(spec, moves, points)
    usable = deficit.on_ridge & ~deficit.off_formula & ~spec.mask_of_kinds("skill")
    kept = usable & ~np.vectorize(is_numerous)(spec.labels)
    with np.errstate(all="ignore"):
        middle = spec.values(slices.middle)[:, kept]
    views = np.array([slices.along(index)[:, kept] for index in range(len(moves))])
    is_moved = (np.abs(views - middle) > _STILL).any(axis=1)
    is_own = is_moved | ~is_moved.any(axis=0)  # what no formula moves, one of them has forgotten
    return [
        _measure(pivot, view[:, own], middle[:, own], ess)
        for pivot, view, own in zip(slices.pivots.T, views, is_own, strict=True)
    ]
