"""The exact trade-offs of IRT models with one free ability for each person."""

from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.likelihood.links import Link
from kstbayes.tradeoffs.base import TradeOff


class AbilityMove(TradeOff):
    """A map of abilities and difficulties on the link's own scale.

    `free` gives, for ``"a"`` and ``"b"``, one item for each free parameter. `anchor` is an item whose
    fixed difficulty the move must keep.
    """

    bounding = "ends"

    def __init__(self, name: str, pivot: str, link: Link, free: dict[str, Array], anchor: int | None) -> None:
        self.name, self.pivot = name, pivot
        self._link, self._free, self._anchor = link, free, anchor

    def _scaled(self, point: Point) -> tuple[Array, Array]:
        return self._link.person(point["theta"]), self._link.item(point["b"])

    def _placed(self, point: Point, theta: Array, b: Array) -> Point:
        return point | {"theta": self._link.person.inverse(theta), "b": self._link.item.inverse(b)}

    def _velocities(self, point: Point, theta: Any, b: Any) -> Point:
        link = self._link
        return {"theta": theta / link.person.slope(point["theta"]), "b": b / link.item.slope(point["b"])}

    def _scale_log_det(self, point: Point, moved: Point) -> Array:
        """What a G/H link's own coordinates add to the determinant."""
        person, item = self._link.person.slope, self._link.item.slope
        persons = np.log(person(point["theta"]) / person(moved["theta"])).sum(axis=-1)
        return persons + np.log(item(point["b"]) / item(moved["b"]))[..., self._free["b"]].sum(axis=-1)


class Translation(AbilityMove):
    """Add t to every ability and difficulty."""

    meaning = "Abler persons look the same as easier items."
    unbounded = ("theta", "b")

    def interval(self, point: Point) -> tuple[Array, Array]:
        pairs = list(zip(self._scaled(point), (self._link.person, self._link.item), strict=True))
        low = np.maximum(*(scale.limits[0] - values.min(axis=-1) for values, scale in pairs))
        return low, np.minimum(*(scale.limits[1] - values.max(axis=-1) for values, scale in pairs))

    def apply(self, point: Point, t: Array) -> Point:
        return self._placed(point, *(values + t[..., None] for values in self._scaled(point)))

    def tangent(self, point: Point) -> Point:
        return self._velocities(point, 1.0, 1.0)

    def log_det(self, point: Point, t: Array) -> Array:
        return self._scale_log_det(point, self.apply(point, t))


class Dilation(AbilityMove):
    """Stretch abilities and difficulties by e^t, and flatten the slopes to match."""

    meaning = "Persons who differ more look the same as steeper items."
    unbounded = ("theta", "b", "a")

    def _offsets(self, point: Point) -> Point:
        centre = 0 if self._anchor is None else point["b"][..., [self._anchor]]
        return {name: point[name] - centre for name in ("theta", "b")}

    def interval(self, point: Point) -> tuple[Array, Array]:
        infinity = np.full(point["b"].shape[:-1], np.inf)
        return -infinity, infinity

    def apply(self, point: Point, t: Array) -> Point:
        moved = {name: point[name] + np.expm1(t)[..., None] * x for name, x in self._offsets(point).items()}
        return point | moved | {"a": point["a"] * np.exp(-t)[..., None]}

    def tangent(self, point: Point) -> Point:
        return self._offsets(point) | {"a": -point["a"]}

    def log_det(self, point: Point, t: Array) -> Array:
        return (point["theta"].shape[-1] + len(self._free["b"]) - len(self._free["a"])) * t


class AsymptoteRidge(AbilityMove):
    """The guessing ridge (`level` 0) or its mirror image, the slipping ridge (`level` 1).

    With x = exp(a theta) and y = exp(a b), signs reversed for slipping, it maps x to x + l and y to
    y - l, and t is the shift l. With an anchor it then rescales both by e^t to restore the anchor's y.
    """

    pinning_is_free = False

    def __init__(self, level: int, *common: Any) -> None:
        super().__init__(*common)
        self.level, self._sign = level, 1 - 2 * level
        self.meaning = (
            "Guessing looks the same as more ability among the weakest persons.",
            "Slipping looks the same as less ability among the strongest persons.",
        )[level]

    def _slope(self, point: Point) -> Array:
        return self._sign * point["a"][..., :1]

    def _exponentials(self, point: Point) -> tuple[Array, Array]:
        theta, b = self._scaled(point)
        return np.exp(self._slope(point) * theta), np.exp(self._slope(point) * b)

    def _stretch_and_shift(self, y: Array, t: Array) -> tuple[Array, Array]:
        t = t[..., None]
        if self._anchor is None:
            return np.ones_like(t), t
        return np.exp(t), np.expm1(t) * y[..., [self._anchor]]

    def interval(self, point: Point) -> tuple[Array, Array]:
        x, y = self._exponentials(point)
        wrong = 1 - self.level
        share = point["error"][..., self.level, wrong] / point["error"][..., wrong, wrong]
        # Each of these must stay positive: x', y' less its guessed share, and the room that G and H leave.
        margins = [(x, 1.0, 0.0), (share * y, -1.0, 0.0)]
        for values, direction, scale in ((x, 1.0, self._link.person), (y, -1.0, self._link.item)):
            with np.errstate(over="ignore"):
                least, most = np.sort(np.exp(self._sign * np.array(scale.limits)))
            margins += [(values, direction, -least), (-values, -direction, most)]
        low, high = np.full(x.shape[:-1], -np.inf), np.full(x.shape[:-1], np.inf)
        for values, direction, constant in margins:
            speed = direction if self._anchor is None else values + direction * y[..., [self._anchor]]
            with np.errstate(divide="ignore", invalid="ignore"):
                limit = -(values + constant) / speed
            low = np.maximum(low, np.where(speed > 0, limit, -np.inf).max(axis=-1))
            high = np.minimum(high, np.where(np.less(speed, 0), limit, np.inf).min(axis=-1))
        with np.errstate(divide="ignore"):
            return (low, high) if self._anchor is None else (np.log1p(low.clip(-1)), np.log1p(high))

    def reach(self, point: Point, inset: float = 1e-9) -> tuple[Array, Array]:
        if self._anchor is not None:
            return super().reach(point, inset)
        low, high = self.interval(point)  # shifts are not logarithms, so no size of one is "far"
        return low * (1 - inset), high * (1 - inset)

    def _gap(self, point: Point) -> Array:
        return point["error"][..., self.level, :] - point["error"][..., 1 - self.level, :]

    def apply(self, point: Point, t: Array) -> Point:
        x, y = self._exponentials(point)
        stretch, shift = self._stretch_and_shift(y, t)
        new_x, new_y = stretch * x + shift, stretch * y - shift
        error = point["error"].copy()
        error[..., self.level, :] += (shift / new_y)[..., None] * self._gap(point)
        slope = self._slope(point)
        return self._placed(point, np.log(new_x) / slope, np.log(new_y) / slope) | {"error": error}

    def tangent(self, point: Point) -> Point:
        x, y = self._exponentials(point)
        stretch, shift = (0.0, 1.0) if self._anchor is None else (1.0, y[..., [self._anchor]])
        error = np.zeros_like(point["error"])
        error[..., self.level, :] = (shift / y)[..., None] * self._gap(point)
        slope = self._slope(point)
        return self._velocities(point, (stretch + shift / x) / slope, (stretch - shift / y) / slope) | {"error": error}

    def log_det(self, point: Point, t: Array) -> Array:
        x, y = self._exponentials(point)
        stretch, shift = self._stretch_and_shift(y, t)
        persons, items = -np.log1p(shift / (stretch * x)), -np.log1p(-shift / (stretch * y))
        own = persons.sum(axis=-1) + items.sum(axis=-1) + items[..., self._free["b"]].sum(axis=-1)
        return own + self._scale_log_det(point, self.apply(point, t))
