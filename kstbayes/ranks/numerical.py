"""The rank of any model, from the singular values of its analytic Jacobian at random points."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg

from kstbayes.arrays import Array, Point
from kstbayes.backends import TINY
from kstbayes.limits import MAX_NUMERICAL_RANK, require_within
from kstbayes.ranks.base import FlatSpace, Rank
from kstbayes.ranks.flat import FlatDirections
from kstbayes.spec.model import Spec
from kstbayes.spec.starts import random_starts

_POINTS = 3  # one may lie near a special place, where the rank is lower
_FARTHEST = 0.5
_STEP, _ROUNDING = 1e-5, 1e-6


def generic_points(spec: Spec) -> list[Point]:
    """Interior points that are nothing special."""
    return random_starts(spec, np.random.default_rng(0), _POINTS, _FARTHEST)[::-1]


def changing_along(spec: Spec, point: Point, directions: Array, tolerance: float = _ROUNDING) -> Array:
    """Which of the labels change along some of these rows of coordinates."""
    origin, steps = (
        spec.coordinates(point),
        _STEP * directions / np.abs(directions).max(axis=1, keepdims=True).clip(TINY),
    )
    below, above = (
        np.array([spec.flatten(side) for side in spec.spans(spec.at(origin + own))]) for own in (-steps, steps)
    )
    below = below / spec.units
    above = above / spec.units
    size = np.abs(above).clip(_STEP, 1)  # a small probability changes by little
    return (np.abs(above - below) > tolerance * _STEP * size**0.5).any(axis=(0, 1))


class NumericalRank(Rank):
    """It has a tolerance, and so takes a direction that is nearly flat for a flat one."""

    is_exact = False

    def __init__(self, spec: Spec, *parts: object) -> None:
        super().__init__(spec)

    @cached_property
    def _point(self) -> Point:
        way_out = "Use fewer states, or parts that have an exact rank."
        require_within(len(self.spec.coordinate_labels), MAX_NUMERICAL_RANK, "Parameters in a numerical rank", way_out)
        starts = generic_points(self.spec)
        return min(starts, key=lambda point: len(FlatDirections.at(self.spec, point).basis))

    def under(self, booklets: Array, least: int = 0) -> FlatSpace:
        design = None if self.spec.are_complete(booklets) else booklets
        flat = FlatDirections.at(self.spec, self._point, design)
        return FlatSpace(self.spec.coordinate_labels, np.linalg.qr((flat.basis / flat.scale).T)[0].T, design)

    def left_by(self, booklet: Array, space: FlatSpace, least: int) -> int:
        return len(self.under(np.vstack([space.booklets, self.spec.for_all_groups(booklet)])).basis)  # type: ignore[list-item]

    def keeping(self, basis: Array, columns: list[int]) -> Array:
        return linalg.null_space(basis[:, columns].T, _ROUNDING).T @ basis if columns else basis

    def leading(self, basis: Array, columns: list[int]) -> Sequence[int]:
        chosen: list[int] = []
        for place, column in enumerate(columns):
            if np.abs(basis[:, column]).max(initial=0) > _ROUNDING:
                chosen, basis = [*chosen, place], self.keeping(basis, [column])
        return chosen

    def changing(self, space: FlatSpace, basis: Array) -> dict[str, Array]:
        moves, ends = (
            changing_along(self.spec, self._point, basis),
            np.cumsum([len(b.labels) for b in self.spec.blocks]),
        )
        return {block.name: own for block, own in zip(self.spec.blocks, np.split(moves, ends), strict=False)}

    def notes(self) -> list[str]:
        return ["This rank is numerical, not exact: it counts the singular values of the Jacobian at a random point."]
