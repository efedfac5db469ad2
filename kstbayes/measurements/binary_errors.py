"""Binary items with a slip and a guessing rate each."""

from collections.abc import Sequence

from kstbayes.measurements.error_matrices import ErrorMatrices
from kstbayes.parameters.binary_rates import BinaryRates
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.rates import Rates
from kstbayes.parameters.settings import Settings
from kstbayes.structures.knowledge import BINARY


class BinaryErrors(ErrorMatrices):
    """A mastered item is failed with probability ``beta``, and any other is solved with probability ``eta``.

    Parameters
    ----------
    items : sequence of str
    slip, guess : Block, optional
        Other names for the two rates, as IRT has.
    """

    def __init__(self, items: Sequence[str], slip: Block | None = None, guess: Block | None = None) -> None:
        super().__init__(items, [BINARY] * len(items))
        slip = slip or Block("beta", "item", self.items, meaning="the probability of a careless error (slip)")
        guess = guess or Block("eta", "item", self.items, meaning="the probability of a lucky guess")
        self.blocks = (slip, guess)

    def declare(self, settings: Settings) -> list[Rates]:
        self.rates = BinaryRates(self.blocks[0], self.blocks[1], settings)
        return [self.rates]
