"""The G-DINA family: binary items whose success depends on which of their skills a person has."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.measurements.error_matrices import ErrorMatrices
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.item_rules import ItemRule, LinkedSums
from kstbayes.parameters.rates import Rates
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.success_rates import SuccessBlock, SuccessRates, as_matrices, by_profile
from kstbayes.spec.parts import Effect
from kstbayes.structures.knowledge import BINARY


class ProfileSuccess(ErrorMatrices):
    """Each level of an item has a success probability of its own."""

    def __init__(self, items: Sequence[str], rules: Sequence[ItemRule]) -> None:
        super().__init__(items, [BINARY] * len(items))
        self.rules, self._block = rules, SuccessBlock(items, rules)
        self.blocks, self.prior_keys = (self._block,), list(map(self._block.label, items))

    def declare(self, settings: Settings) -> list[Rates]:
        self.rates = SuccessRates(self._block, settings)
        return [self.rates]

    def _success(self, point: Tensors) -> Tensor:
        return self.rates.by_block(point["error"])[self._block.name]

    def _through(self, sums: LinkedSums, point: Point, d_sums: Array) -> Array:
        """Gradients in its coordinates from those in the sums."""
        d_error = np.zeros((*d_sums.shape[:-1], *self.rates.shape))
        d_error[..., self._block.exists, 1] = sums.pull_back(self._success(point), d_sums)
        return self.rates.pull_back(d_error)

    def _effect(self, block: Block, sums: LinkedSums, links: Sequence[str]) -> Effect:
        return Effect(block, lambda point: sums(self._success(point), NUMPY), partial(self._through, sums), links)

    def effects(self) -> list[Effect]:
        block, rules = self._block, self.rules
        success = Block(block.name, block.dim, block.all_coords)
        delta = Block("delta", "item_term", by_profile(self.items, [own.terms for own in rules]), "real")
        sums = LinkedSums([(own.link, own.effects) for own in rules], False)
        return [
            self._effect(success, block.everywhere, ["identity"] * len(success.labels)),
            self._effect(delta, sums, [own.link for own in rules for _ in own.terms]),
        ]

    @property
    def signature(self) -> object:
        if all(len(own.rows) == 2 for own in self.rules):
            return super().signature
        forms = ((own.name if own.is_additive else "", own.is_monotone) for own in self.rules)
        return dict(zip(self.items, forms, strict=True))


class AdditiveSuccess(ProfileSuccess):
    """The same if some items add up their skills' effects, so that they have more levels than parameters."""

    def __init__(self, items: Sequence[str], rules: Sequence[ItemRule]) -> None:
        super().__init__(items, rules)
        sizes = np.array([len(own.levels) for own in rules])
        self._has_level = np.arange(sizes.max()) < sizes[:, None]
        self._by_level = LinkedSums([own.success(own.levels) for own in rules], True)

    def emission(self, point: Tensors, xp: Backend) -> Tensor:
        # A sum that should be 0 or 1 can be a rounding error beyond.
        return abs(as_matrices(self._by_level(self._success(point), xp), self._has_level, xp))

    def pull_back(self, point: Point, d_emission: Array) -> Array:
        return self._through(self._by_level, point, (d_emission[..., 1] - d_emission[..., 0])[..., self._has_level])

    signature = ProfileSuccess.signature
