"""The MissBLIM's items, which a person omits with a probability that depends on mastery."""

from collections.abc import Sequence

from kstbayes.arrays import Array, Point
from kstbayes.backends import Backend, Tensor, Tensors
from kstbayes.data.answers import OMITTED
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.binary_rates import DEFAULT_RATE_PRIOR, BinaryRates, with_omissions
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.spec.parts import Effect, Measurement
from kstbayes.structures.knowledge import BINARY

_MEANINGS = {
    "omit_unmastered": "that of omitting any other",
    "omit_mastered": "the probability of omitting a mastered item",
}


class OmissionErrors(Measurement):
    """An item is omitted with probability ``omit_mastered`` or ``omit_unmastered``, and else answered as in the BLIM.

    Parameters
    ----------
    items : sequence of str
    """

    models_omissions = True

    def __init__(self, items: Sequence[str]) -> None:
        super().__init__(items, [(*BINARY, OMITTED)] * len(items))
        self.scores[:] = 0, 1, 0
        omitting = (Block(name, "item", self.items, meaning=words) for name, words in _MEANINGS.items())
        self.blocks = (*BinaryErrors(items).blocks, *omitting)

    def declare(self, settings: Settings) -> list[Parameter]:
        self.rates = BinaryRates(self.blocks[0], self.blocks[1], settings)
        self.omitting = [Vector(block, settings, DEFAULT_RATE_PRIOR) for block in self.blocks[2:]]  # by level
        return [self.rates, *self.omitting]

    def emission(self, point: Tensors, xp: Backend) -> Tensor:
        return with_omissions(point["error"], xp.stack([point[name] for name in _MEANINGS], -1), xp)

    def effects(self) -> list[Effect]:
        def excess(point: Tensors, xp: Backend | None = None) -> Tensor:
            return point["omit_unmastered"] - point["omit_mastered"]

        def pull_back(point: Point, d_excess: Array) -> Array:
            return self._chain_rule(excess, point, d_excess)

        block = Block("omit_excess", "item", self.items, "difference")
        return [Effect(block, excess, pull_back, ["identity"] * len(self.items))]

    @property
    def signature(self) -> object:
        return OMITTED
