"""The slip and guessing rates of binary items."""

from dataclasses import replace

import numpy as np

from kstbayes.backends import Backend, Tensor, Tensors
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.rates import Entry
from kstbayes.parameters.scalar_rates import ScalarRates
from kstbayes.parameters.settings import Settings
from kstbayes.priors import Beta, ScalarPrior

DEFAULT_RATE_PRIOR = Beta(1, 3)
_BELOW_ONE = np.array([[1, 1, 0, 1]])  # beta + eta < 1


def binary_error(slip: Tensor, guess: Tensor, xp: Backend) -> Tensor:
    """Error matrices, (..., item, level, response), from slip and guessing rates."""
    return xp.stack([xp.stack([1 - guess, guess], -1), xp.stack([slip, 1 - slip], -1)], -2)


def with_omissions(error: Tensor, omitting: Tensor, xp: Backend) -> Tensor:
    """Matrices with a third response, which has these (..., item, level) probabilities."""
    return xp.stack([(1 - omitting) * error[..., 0], (1 - omitting) * error[..., 1], omitting], -1)


class BinaryRates(ScalarRates):
    def __init__(self, slip: Block, guess: Block, settings: Settings) -> None:
        slip, guess = (replace(own, constant=None) if own.labels[0] in settings.fixed else own for own in (slip, guess))
        self.slip, self.guess, self.blocks = slip, guess, (slip, guess)
        labels = {(q, 1, 0): label for q, label in enumerate(slip.labels)}
        labels |= {(q, 0, 1): label for q, label in enumerate(guess.labels)}
        n_items, rule = len(slip.labels), f"{slip.name} + {guess.name} < 1"
        rows, own_settings = np.ones((n_items, 2, 2), dtype=bool), settings.with_constants(self.blocks)
        super().__init__(rows, labels, own_settings, [_BELOW_ONE] * n_items, rule)

    def default_prior(self, entry: Entry) -> ScalarPrior:
        return DEFAULT_RATE_PRIOR

    def by_block(self, cells: Tensor) -> Tensors:
        return {self.slip.name: cells[..., 1, 0], self.guess.name: cells[..., 0, 1]}

    def label_of(self, item: int, level: int, other: int) -> str:
        return (self.slip if level else self.guess).labels[item]

    def assemble(self, values: Tensors, xp: Backend) -> Tensors:
        return {self.name: binary_error(values[self.slip.name], values[self.guess.name], xp)}
