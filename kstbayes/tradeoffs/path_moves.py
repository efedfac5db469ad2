"""A level move at several occasions. They share the item's error rates, so one t moves every occasion's states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.likelihood.kernel import compiled
from kstbayes.spec.model import Spec
from kstbayes.structures.states import Step
from kstbayes.tradeoffs.base import TradeOff
from kstbayes.tradeoffs.level_moves import LevelMove

_LOG_RATIOS, _HALVINGS = (-700.0, 30.0), 50


@compiled
def move_paths(moved: Array, pi: Array, pairs: Array, excess: float) -> bool:
    """Fill `moved` with pi after each (source, target) in turn has grown its source by this share, if it can."""
    for c in range(len(pi)):
        moved[c] = pi[c]
    for j in range(len(pairs)):
        flow = excess * moved[pairs[j, 0]]
        moved[pairs[j, 0]] += flow
        moved[pairs[j, 1]] -= flow
        if moved[pairs[j, 1]] < 0:
            return False
    return True


@compiled
def _largest_excesses(pi: Array, pairs: Array) -> Array:
    """By bisection on the logarithm, since a sparse prior leaves some paths next to nothing."""
    found, moved = np.empty(len(pi)), np.empty(pi.shape[1])
    for row in range(len(pi)):
        low, high = _LOG_RATIOS
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if move_paths(moved, pi[row], pairs, np.exp(middle)) else (low, middle)
        found[row] = np.exp(low)
    return found


class PathMove(LevelMove):
    """`steps` has one for each occasion, among the paths; `step` is the same among the states of all occasions."""

    def __init__(self, steps: Sequence[Step], **common: Any) -> None:
        super().__init__(**common)
        self.steps = tuple(steps)
        self.pairs = np.concatenate([np.column_stack([own.sources, own.targets]) for own in steps]).astype(np.int64)

    def smallest_ratio(self, pi: Array) -> Array:
        return _largest_excesses(np.array(pi.reshape(-1, pi.shape[-1]).clip(0), order="C"), self.pairs).reshape(
            pi.shape[:-1]
        )

    def log_prior_along(self, spec: Spec, point: Point, t: Array) -> Array:
        return TradeOff.log_prior_along(self, spec, point, t)
