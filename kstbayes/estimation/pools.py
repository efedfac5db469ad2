"""Pools of ordered rates: those that a maximum makes equal, because the answers would put them in the wrong order."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kstbayes.arrays import Array, Point
from kstbayes.estimation.climbing import Hold
from kstbayes.spec.model import Spec

_EQUAL = 1e-6


class Pools:
    """Those at the point `top`, among the rates that are ordered with the ones that a held quantity depends on."""

    def __init__(self, spec: Spec, top: Point, hold: Hold) -> None:
        self._spec, self._pairs = spec, np.vstack([parameter.order + own.start for parameter, own in spec.slices])
        if len(self._pairs):
            sets = self._joined(self._pairs)[1]
            inside = spec.coordinates(top) * (1 - _EQUAL) + _EQUAL * spec.interior(spec.coordinates(top))
            involved = sets[
                spec.gradient_of(spec.neutral() | spec.at(inside), hold.block.name, hold.entry, hold.side) != 0
            ]
            self._pairs = self._pairs[np.isin(sets[self._pairs[:, 0]], involved)]
        self._at_top = self._are_equal(top)
        self.matter = len(np.unique(self._pairs)) > 2

    def _joined(self, pairs: Array) -> tuple[int, Array]:
        size = len(self._spec.coordinate_labels)
        return connected_components(sparse.coo_array((np.ones(len(pairs)), pairs.T), (size, size)), directed=False)

    def _are_equal(self, point: Point) -> Array:
        return np.ptp(self._spec.coordinates(point)[self._pairs], axis=1) < _EQUAL

    def absorbed(self, point: Point) -> int:
        """How many fewer pools there are if what is equal at this point is joined too."""
        before, after = (self._pairs[own] for own in (self._at_top, self._at_top | self._are_equal(point)))
        return self._joined(before)[0] - self._joined(after)[0]
