"""The MissBLIM's forward and backward moves: level moves on an item's wrong, right and omitted answers."""

from collections.abc import Sequence

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, TINY
from kstbayes.parameters.binary_rates import with_omissions
from kstbayes.tradeoffs.base import TradeOff
from kstbayes.tradeoffs.level_moves import LevelMove


class OmissionMove(TradeOff):
    """`inner` moves points whose one matrix is this item's. `places` has each level's vector and entry of omissions.

    The moved row stays on the line through the other row, so beta + eta < 1 needs no check.
    """

    item: int
    pinning_is_free = False  # the probability of omitting may reach 0 before the pivot does

    def __init__(self, inner: LevelMove, item: int, places: Sequence[tuple[str, int]]) -> None:
        self.name, self.pivot, self.meaning = inner.name, inner.pivot, inner.meaning
        self._inner, self.item, self._places, self._level = inner, item, places, inner.step.level

    def _as_levels(self, point: Point) -> Point:
        omitting = np.stack([point[name][..., [entry]] for name, entry in self._places], axis=-1)
        return {"pi": point["pi"], "error": with_omissions(point["error"][..., [self.item], :, :], omitting, NUMPY)}

    def _row(self, levels: Point) -> Array:
        return levels["error"][..., 0, self._level, :]

    def _with_row(self, point: Point, rates: Array, omitting: Array) -> Point:
        name, entry = self._places[self._level]
        error, vector = point["error"].copy(), point[name].copy()
        error[..., self.item, self._level, :], vector[..., entry] = rates, omitting
        return {"error": error, name: vector}

    def interval(self, point: Point) -> tuple[Array, Array]:
        return self._inner.interval(self._as_levels(point))

    def apply(self, point: Point, t: Array) -> Point:
        moved = self._inner.apply(self._as_levels(point), t)
        row = self._row(moved)
        rates = row[..., :2] / row[..., :2].sum(axis=-1, keepdims=True).clip(TINY)
        return point | {"pi": moved["pi"]} | self._with_row(point, rates, row[..., 2])

    def tangent(self, point: Point) -> Point:
        tangent = self._inner.tangent(levels := self._as_levels(point))
        change, rates = self._row(tangent), point["error"][..., self.item, self._level, :]
        d_rates = (change[..., :2] + rates * change[..., 2:]) / (1 - self._row(levels)[..., 2:])
        still = {name: np.zeros_like(values) for name, values in point.items()}
        return {"pi": tangent["pi"]} | self._with_row(still, d_rates, change[..., 2])

    def log_det(self, point: Point, t: Array) -> Array:
        levels = self._as_levels(point)
        before, after = self._row(levels), self._row({"error": self._inner.moved_error(levels["error"], t)})
        return self._inner.log_det(levels, t) + np.log1p(-before[..., 2]) - np.log1p(-after[..., 2])
