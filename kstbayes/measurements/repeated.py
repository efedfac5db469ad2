"""The same items, or parallel forms of them, at several occasions."""

from collections.abc import Sequence

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import Backend, Tensor, Tensors
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.settings import Settings
from kstbayes.spec.parts import Measurement


class Repeated(Measurement):
    """Its items are the columns of all occasions, one occasion after the other. An item's columns share its rates."""

    def __init__(self, base: Measurement, columns: Sequence[str], optional: Sequence[str]) -> None:
        self._base, self._item = base, np.arange(len(columns)) % len(base.items)
        super().__init__(columns, [base.responses[q] for q in self._item])
        self.blocks, self.prior_keys, self.scores = base.blocks, base.prior_keys, base.scores[self._item]
        self.optional = optional

    def declare(self, settings: Settings) -> Sequence[Parameter]:
        self._base = self._base.configured(settings)
        return self._base.parameters

    def emission(self, point: Tensors, xp: Backend) -> Tensor:
        return self._base.emission(point, xp)[..., self._item, :, :]

    def pull_back(self, point: Point, d_emission: Array) -> Array:
        by_occasion = d_emission.reshape(*d_emission.shape[:-3], -1, len(self._base.items), *d_emission.shape[-2:])
        return self._base.pull_back(point, by_occasion.sum(axis=-4))

    @property
    def core(self) -> Measurement:
        return self._base

    def notes(self) -> list[str]:
        return self._base.notes()
