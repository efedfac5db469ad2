"""The interface that bounds, diagnosis and plots use for every trade-off."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from kstbayes.arrays import Array, Point, take
from kstbayes.spec.model import Spec


class TradeOff(ABC):
    """A one-parameter group of transformations that keep every response probability.

    Points may have batch axes, and `t` has those axes. Their entry ``"error"`` holds the
    (item, level, response) error matrices.
    """

    name: str
    meaning: str = ""  # what cannot be told apart, as a sentence
    pivot: str  # the label of the parameter that marks the position on the ridge
    item: int | None = None  # the item whose mastery it changes, if there is one
    pinning_is_free = True  # whether the pivot can always be moved to its conventional value
    pinned_at = 0.0  # that value
    unbounded: tuple[str, ...] = ()  # kinds of parameter that it can send to infinity
    # Where quantities take their extremes: at the zero corner, at the ends of the moves, or anywhere.
    bounding: Literal["corner", "ends", "search"] = "search"

    @abstractmethod
    def interval(self, point: Point) -> tuple[Array, Array]:
        """The admissible range of t, which holds 0."""

    @abstractmethod
    def apply(self, point: Point, t: Array) -> Point:
        """The transformed point; t is not checked."""

    @abstractmethod
    def tangent(self, point: Point) -> Point:
        """The derivative of `apply` at t = 0, for the entries that change."""

    @abstractmethod
    def log_det(self, point: Point, t: Array) -> Array:
        """Log determinant of the transformation's Jacobian in the free parameters."""

    def log_prior_along(self, spec: Spec, point: Point, t: Array) -> Array:
        """The log prior after a move by t, up to a term that is free of t. The point's axes broadcast to t's."""
        return spec.log_prior(self.apply(spread_over(point, t), t))

    def reach(self, point: Point, inset: float = 1e-9) -> tuple[Array, Array]:
        """Finite values of t just inside the two ends of the interval."""
        low, high = self.interval(point)
        far = 3.0 if self.unbounded else 20.0
        return np.maximum(low, -far) * (1 - inset), np.minimum(high, far) * (1 - inset)

    def along(self, points: Point, shares: ArrayLike) -> Point:
        """Each point at the given shares of the way through its interval, with axes (point, share)."""
        low, high = self.reach(points)
        t = low[:, None] + (high - low)[:, None] * np.asarray(shares)
        return self.apply(spread_over(take(points, np.s_[:, None]), t), t)


def spread_over(point: Point, t: Array) -> Point:
    """A point whose batch axes of length one are stretched to those of t, without copying."""
    return {name: np.broadcast_to(x, t.shape + x.shape[t.ndim :]) for name, x in point.items()}


def mixed_row(error: Array, item: int, level: int, other: int, t: Array) -> Array:
    """Error matrices in which one row is e^t times as far from another row of its item."""
    error = error.copy()
    error[..., item, level, :] += np.expm1(t)[..., None] * (error[..., item, level, :] - error[..., item, other, :])
    return error


def row_tangent(error: Array, item: int, level: int, other: int) -> Array:
    """The derivative of `mixed_row` at t = 0."""
    tangent = np.zeros_like(error)
    tangent[..., item, level, :] = error[..., item, level, :] - error[..., item, other, :]
    return tangent


def rate_room(error: Array, item: int, level: int) -> Array:
    """The t of `mixed_row` at which a binary item's error rate at `level` reaches 0."""
    rate = error[..., item, level, 1 - level]
    return np.log1p(rate / (error[..., item, 1 - level, 1 - level] - rate))
