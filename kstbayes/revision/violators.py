"""Likelihood-ratio tests on the share of persons who break one prerequisite."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.climbing import Hold
from kstbayes.estimation.optimisation import maximise
from kstbayes.estimation.table import METHODS
from kstbayes.parameters.blocks import Block
from kstbayes.spec.model import Spec
from kstbayes.spec.starts import typical_point
from kstbayes.spec.views import View
from kstbayes.structures.knowledge import KnowledgeStructure
from kstbayes.structures.states import in_display_order
from kstbayes.tradeoffs.table import trade_offs

# The model with a free probability for each of these states or profiles, and the class that each leads to.
type Freed = Callable[[KnowledgeStructure], tuple[Spec, Array]]

_VIOLATORS = Block("violators")
_WIDTH = 0.02
# Violators are many from the least of: this share; this part of the share that their states would have if all
# were equally likely; and the share that independence of the two items would give.
_MOST, _OF_EVEN = 0.1, 0.5
_STARTS = 10


class _Violators(View):
    """Where profiles share a class, the least share counts the classes in which all of them break it."""

    blocks = (_VIOLATORS,)

    def __init__(self, spec: Spec, class_of: Array, breaks: Array) -> None:
        breaking = np.bincount(class_of, breaks)
        self._counted, self._size = (breaking == np.bincount(class_of), breaking > 0), len(spec.coordinate_labels)

    def values(self, point: Point) -> Point:
        return self.spans(point)[0]

    def spans(self, point: Point) -> tuple[Point, Point]:
        least, most = ({_VIOLATORS.name: point["pi"] @ own[:, None]} for own in self._counted)
        return least, most

    def gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        return np.append(np.zeros(self._size - len(self._counted[side])), self._counted[side])

    def states_counted(self, name: str, entry: int, side: int) -> Array:
        return self._counted[side]

    def is_open(self, spec: Spec) -> bool:
        point = typical_point(spec)
        changes = (move.tangent(point)["pi"] @ self._counted[0] for move in trade_offs(spec))
        return not np.array_equal(*self._counted) or any(abs(change) > 1e-9 for change in changes)


def with_violators(latent: KnowledgeStructure, before: int, after: int) -> KnowledgeStructure:
    """With the states that break a prerequisite, by one item's change, and as few others as can be."""
    rows = latent.states[latent.states[:, before] == latent.states[:, after]].copy()
    rows[:, [before, after]] = 0, 1
    broken = np.vecdot((1 - rows) @ latent.surmise_relation.astype(int), rows)
    return type(latent)(in_display_order(np.vstack([latent.states, rows[broken == broken.min()]])), latent.items)


def _carried_over(spec: Spec, point: Point, larger: Spec) -> Point:
    """A start in which the new states are empty."""
    known, typical = dict(zip(spec.coordinate_labels, spec.coordinates(point), strict=True)), typical_point(larger)
    defaults = larger.coordinates(typical | {"pi": 0 * typical["pi"]})
    start = larger.at(np.array([known.get(*own) for own in zip(larger.coordinate_labels, defaults, strict=True)]))
    # G-DINA's new reduced profiles need not keep the order with the old ones.
    return start if (larger.slack(start) >= 0).all() else typical | {"pi": start["pi"]}


class Losses(NamedTuple):
    """What it costs in log-likelihood if nobody breaks a prerequisite, or if many do."""

    share: float  # at the maximum
    of_none: float
    degrees: int  # the classes that must be emptied; even an empty one fits some noise, where error rates fall to 0
    many: float
    of_many: float
    is_on_ridge: bool  # whether a trade-off, or the split within a class, changes the share


class PairTests:
    """Against the maximum of the model that `freed` makes of the `latent` structure."""

    def __init__(
        self, latent: KnowledgeStructure, freed: Freed, patterns: Patterns, start: Point | None = None
    ) -> None:
        self._latent, self._freed, self._patterns = latent, freed, patterns
        spec, class_of = self._base = freed(latent)
        start = start or maximise(spec, patterns, np.random.default_rng(0), None, _STARTS).finalists[0].point
        self._top = METHODS[spec].climber(spec, patterns).maximise(start)
        self._mastery = (self._top.point["pi"] / np.bincount(class_of))[class_of] @ latent.states

    def without(self, before: int, after: int) -> PairTests:
        """With the states that break this prerequisite."""
        latent = with_violators(self._latent, before, after)
        start = _carried_over(self._base[0], self._top.point, self._freed(latent)[0])
        return PairTests(latent, self._freed, self._patterns, start)

    def losses(self, before: int, after: int, limits: Callable[[int], tuple[float, float]]) -> Losses:
        """Each is found precisely only near its one of the `limits`, and the second only if the first is within it."""
        is_assumed = self._latent.surmise_relation[before, after]
        latent = with_violators(self._latent, before, after) if is_assumed else self._latent
        spec, class_of = self._freed(latent) if is_assumed else self._base
        view = _Violators(spec, class_of, breaks := latent.states[:, after] > latent.states[:, before])
        if_independent = self._mastery[after] * (1 - self._mastery[before])
        many = min(_MOST, _OF_EVEN * breaks.mean(), if_independent)
        climber = METHODS[spec].climber(replace(spec, view=view), self._patterns)
        top = climber.maximise(_carried_over(self._base[0], self._top.point, spec)) if is_assumed else self._top
        least, most = (own[_VIOLATORS.name].item() for own in view.spans(top.point))
        degrees = int(view.states_counted(_VIOLATORS.name, 0, 0).sum())
        limit = limits(max(1, degrees))

        def loss(side: int, value: float) -> float:
            held = climber.hold(top, Hold(_VIOLATORS, 0, side, value, _WIDTH, top.height - limit[side]))
            return max(0.0, top.height - held.height)

        of_none = 0.0 if not degrees else max(0.0, top.height - self._top.height) if is_assumed else loss(0, 0.0)
        of_many = np.nan if of_none > limit[0] else 0.0 if most >= many else loss(1, many)
        return Losses(least, of_none, max(1, degrees), many, of_many, view.is_open(spec))
