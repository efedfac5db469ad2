"""The M-step of free probabilities while a sum of them, or a difference of two sums, is held at a value.

The classes fall into *cells* by group and by their factor in the held quantity. Within a cell they keep the ratios
of their counts. The cells' masses are affine in one number x, the sum that is subtracted, which bisection finds.
"""

from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled

_NEAREST_END = 1e-9
_HALVINGS = 45


class HeldSums(NamedTuple):
    cell_of: Array  # (class,)
    offsets: Array  # (cell,)
    slopes: Array
    lowest: float  # of x
    highest: float


def hold_sums(factors: Array, value: float) -> HeldSums:
    """From (group, class) factors of 1, 0 and -1. At most one group has each sign."""
    factors = factors.astype(int)
    is_constant = np.ptp(factors, axis=1) == 0
    value, factors = value - factors[is_constant, 0].sum(), factors * ~is_constant[:, None]
    if (factors != 0).all(axis=1).any():  # then the two sums add up to one
        value, factors = (value + 1) / 2, factors.clip(0)
    adds, subtracts = (factors > 0).any(axis=1), (factors < 0).any(axis=1)
    value = float(np.clip(value, _NEAREST_END - subtracts.any(), adds.any() - _NEAREST_END))
    has_both = float(adds.any() and subtracts.any())
    # Each group's offset and slope for the factors 0, 1 and -1.
    lines = np.zeros((len(factors), 3, 2))
    lines[adds, 1], lines[subtracts, 2] = (value, has_both), (0 if has_both else -value, has_both)
    lines[:, 0] = (1, 0) - lines[:, 1] - lines[:, 2]
    offsets, slopes = lines.reshape(-1, 2).T.copy()
    ends = -offsets / np.where(slopes == 0, 1, slopes)
    cell_of = (3 * np.arange(len(factors))[:, None] + factors % 3).ravel()
    return HeldSums(
        cell_of, offsets, slopes, float(ends[slopes > 0].max(initial=0)), float(ends[slopes < 0].min(initial=1))
    )


@compiled
def held_shares(pi: Array, by_state: Array, held: HeldSums) -> None:
    """Fill `pi` from positive counts."""
    cell_of, offsets, slopes, low, high = held
    persons, is_free = np.zeros(len(offsets)), False
    for c in range(len(pi)):
        persons[cell_of[c]] += by_state[c]
        is_free = is_free or slopes[cell_of[c]] != 0
    for _ in range(_HALVINGS if is_free else 0):
        x, gradient = (low + high) / 2, 0.0
        for cell in range(len(offsets)):
            if slopes[cell] != 0:
                gradient += persons[cell] * slopes[cell] / max(offsets[cell] + slopes[cell] * x, 1e-300)
        low, high = (x, high) if gradient > 0 else (low, x)
    for c in range(len(pi)):
        cell = cell_of[c]
        pi[c] = by_state[c] * (max(offsets[cell] + slopes[cell] * (low + high) / 2, 1e-300) / persons[cell])
