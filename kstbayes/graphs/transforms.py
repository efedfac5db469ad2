"""Unconstrained coordinates for NUTS."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from kstbayes.arrays import Array
from kstbayes.parameters.rates import Rates


class PolytopeTransform(Transform):
    """Stick-breaking for the error rates: each takes a fraction of the room that the earlier ones leave.

    Rates that share no inequality are placed together. An inequality that a later rate can still
    loosen is left to the density, which is zero beyond it; only unusual ties lead to one.
    """

    name = "polytope"
    ndim_supp = 1

    def __init__(self, rates: Rates) -> None:
        slopes, offsets = rates.margin_direction, rates.margin_offset
        self._slopes, self._offsets, size = slopes, offsets, slopes.shape[1]
        single = (slopes != 0).sum(axis=1) == 1
        self._lowest, self._highest = np.zeros(size), np.ones(size)
        stage, bounding = np.zeros(size, dtype=int), []
        for rate, column in enumerate(slopes.T):
            limits = -offsets / np.where(column == 0, 1, column)
            self._lowest[rate] = limits[single & (column > 0)].max(initial=0)
            self._highest[rate] = limits[single & (column < 0)].min(initial=1)
            rows = np.flatnonzero((column < 0) & ~single & (slopes[:, rate + 1 :] <= 0).all(axis=1))
            earlier = slopes[rows, :rate].any(axis=0)
            stage[rate] = stage[:rate][earlier].max(initial=-1) + 1
            bounding.append(rows[slopes[rows, :rate].any(axis=1)])
        self._stages = [
            (members := np.flatnonzero(stage == s), [bounding[r] for r in members]) for s in np.unique(stage)
        ]

    def _room(self, placed: Any, members: Array, rows: list[Array]) -> Any:
        """The length of each member's interval, with all later rates at their least."""
        highest: Any = self._highest[members]
        for k in range(max(map(len, rows))):
            has_row = np.array([k < len(own) for own in rows])
            row = np.array([own[k] if k < len(own) else 0 for own in rows])
            steepness = np.where(has_row, -self._slopes[row, members], 1)
            others = self._slopes[row] * has_row[:, None] / steepness[:, None]
            others[np.arange(len(members)), members] = 0
            # Each inequality holds few rates, so it is a short sum of gathers.
            columns = np.argsort(others == 0, axis=1, kind="stable")[:, : (others != 0).sum(axis=1).max()]
            terms = [placed[column] * others[np.arange(len(members)), column] for column in columns.T]
            limit = np.where(has_row, self._offsets[row] / steepness, 1) + sum(terms)
            highest = limit if k == 0 and (self._highest[members] == 1).all() else pt.minimum(highest, limit)
        return highest - self._lowest[members]

    def _placed(self, value: Any) -> tuple[Any, Any]:
        placed, log_room = pt.as_tensor(self._lowest), 0.0
        for members, rows in self._stages:
            room = self._room(placed, members, rows)
            placed = placed[members].inc(room * pt.sigmoid(value[members]))
            log_room += pt.sum(pt.log(room))
        return placed, log_room

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._placed(value)[0]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._placed(value)[1] - pt.sum(pt.softplus(value) + pt.softplus(-value))

    def forward(self, value: Any, *inputs: Any) -> Any:
        placed, logits = pt.as_tensor(self._lowest), pt.zeros(len(self._lowest))
        for members, rows in self._stages:
            part = value[members] - self._lowest[members]
            logits = logits[members].set(pt.log(part) - pt.log(self._room(placed, members, rows) - part))
            placed = placed[members].inc(part)
        return logits


class SparseSimplexTransform(Transform):
    """Softmax coordinates that are non-centred where the data say little.

    Under a small concentration a, the logarithm of an empty state's probability spreads over a range
    of 1 / a, while a populated state's does not depend on a. So below the probability of one person
    the coordinate is stretched by 1 / a. The softmax's spare dimension gets a narrow normal density,
    which leaves the coordinates nearly uncorrelated.
    """

    name = "sparsesimplex"
    ndim_supp = 1

    def __init__(self, n_persons: int, n_states: int, is_sparse: bool) -> None:
        self._bend, self._spread = -np.log(n_persons + n_states), 2 / np.sqrt(n_persons + n_states + 3)
        self._is_sparse = is_sparse

    def _logs(self, value: Any, concentration: Any) -> tuple[Any, Any]:
        if not self._is_sparse:
            return value, 0.0
        shifted = self._bend - value + pt.log(concentration)
        depth = pt.softplus(shifted) / concentration
        rest = pt.log1mexp(-depth)
        return self._bend - depth - rest, pt.sum(-pt.softplus(-shifted) - pt.log(concentration) - rest, axis=-1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.special.softmax(self._logs(value, inputs[-1])[0], axis=-1)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        logs, log_slopes = self._logs(value, inputs[-1])
        log_total = pt.logsumexp(logs, axis=-1)
        return log_slopes + pt.sum(logs - log_total[..., None], axis=-1) - 0.5 * (log_total / self._spread) ** 2

    def forward(self, value: Any, *inputs: Any) -> Any:
        if not self._is_sparse:
            return pt.log(value)
        scaled = pt.softplus(self._bend - pt.log(value)) * inputs[-1]
        return self._bend + pt.log(inputs[-1]) - scaled - pt.log1mexp(-scaled)


class BoxTransform(Transform):
    """Each entry within its own limits, either of which may be infinite."""

    name = "box"

    def __init__(self, lowest: Array, highest: Array) -> None:
        self.ndim_supp, self._has_low, self._has_high = lowest.ndim, np.isfinite(lowest), np.isfinite(highest)
        self._low, self._high = np.where(self._has_low, lowest, 0.0), np.where(self._has_high, highest, 0.0)
        self._has_both = self._has_low & self._has_high

    def _select(self, both: Any, low: Any, high: Any, neither: Any) -> Any:
        return pt.switch(self._has_both, both, pt.switch(self._has_low, low, pt.switch(self._has_high, high, neither)))

    def backward(self, value: Any, *inputs: Any) -> Any:
        distance = pt.exp(value * (self._has_low != self._has_high))
        between = self._low + (self._high - self._low) * pt.sigmoid(value)
        return self._select(between, self._low + distance, self._high - distance, value)

    def forward(self, value: Any, *inputs: Any) -> Any:
        above, below = pt.log(abs(value - self._low)), pt.log(abs(self._high - value))
        return self._select(above - below, above, below, value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        between = np.log(np.where(self._has_both, self._high - self._low, 1)) - pt.softplus(value) - pt.softplus(-value)
        return self._select(between, value, value, 0.0).sum()
