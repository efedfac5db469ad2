"""The moves that keep the form of the simple learning model."""

from dataclasses import dataclass

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.structures.knowledge import KnowledgeStructure
from kstbayes.structures.states import Step
from kstbayes.tradeoffs.base import TradeOff, mixed_row, rate_room, row_tangent


@dataclass(frozen=True)
class LearningStep:
    """Which move this is.

    `level` is 0 for a forward and 1 for a backward move of `item`. A forward move may keep the product
    of its g with that of a `partner`: the one item that it unlocks, or a `twin` that unlocks the same
    items together with it and so moves forward too.
    """

    item: int
    level: int
    partner: int | None = None
    is_twin: bool = False


class LearningMove(TradeOff):
    """Trade an error rate against the probability g of learning the item."""

    item: int

    def __init__(self, name: str, pivot: str, step: LearningStep, meaning: str, matrix: int, firsts: Array) -> None:
        """`matrix` is the item's among the error matrices, and `firsts` says where each moving group's g start."""
        self.name, self.pivot, self.item, self.step, self.meaning = name, pivot, matrix, step, meaning
        self.firsts, self._own, self._partner = firsts, firsts + step.item, firsts + (step.partner or 0)

    def _moved_g(self, g: Array, t: Array) -> Array:
        moved, own, t = g.copy(), g[..., self._own], t[..., None]
        moved[..., self._own] = own * np.exp(-t) if self.step.level else own - (1 - own) * np.expm1(-t)
        if self.step.partner is not None:
            moved[..., self._partner] *= own / moved[..., self._own]
        return moved

    def _twin_t(self, g: Array, moved: Array) -> Array:
        return np.log1p(-g[..., self.step.partner]) - np.log1p(-moved[..., self.step.partner])

    def interval(self, point: Point) -> tuple[Array, Array]:
        own, high = point["g"][..., self._own], rate_room(point["error"], self.item, self.step.level)
        if self.step.partner is None:
            return (np.log(own) if self.step.level else np.log1p(-own)).max(axis=-1), high
        partner = point["g"][..., self._partner]
        largest = np.ones_like(own)
        if self.step.is_twin:  # its g can rise only until its guessing rate is 0
            largest = 1 - (1 - partner) * np.exp(-rate_room(point["error"], self.step.partner, 0))[..., None]
        return (np.log1p(-own) - np.log1p(-own * partner / largest)).max(axis=-1), high

    def apply(self, point: Point, t: Array) -> Point:
        g = self._moved_g(point["g"], t)
        error = mixed_row(point["error"], self.item, self.step.level, 1 - self.step.level, t)
        if self.step.partner is not None and self.step.is_twin:
            error = mixed_row(error, self.step.partner, 0, 1, self._twin_t(point["g"], g))
        return point | {"g": g, "error": error}

    def tangent(self, point: Point) -> Point:
        g, own = np.zeros_like(point["g"]), point["g"][..., self._own]
        g[..., self._own] = -own if self.step.level else 1 - own
        error = row_tangent(point["error"], self.item, self.step.level, 1 - self.step.level)
        if (partner := self.step.partner) is not None:
            g[..., self._partner] = -point["g"][..., self._partner] * (1 - own) / own
            if self.step.is_twin:
                speed = g[..., partner] / (1 - point["g"][..., partner])
                error += speed[..., None, None, None] * row_tangent(point["error"], partner, 0, 1)
        return {"g": g, "error": error}

    def log_det(self, point: Point, t: Array) -> Array:
        alone = (1 - len(self.firsts)) * t  # the rate's stretch makes up for that of one group's g
        if self.step.partner is None:
            return alone
        moved = self._moved_g(point["g"], t)
        own = alone + np.log(point["g"][..., self._own] / moved[..., self._own]).sum(axis=-1)
        return own + self._twin_t(point["g"], moved) if self.step.is_twin else own


def learning_steps(space: KnowledgeStructure) -> list[LearningStep]:
    """The one-item moves of the simple learning model on a learning space."""
    steps = []
    for step in space.graded_steps:
        unlocked = np.flatnonzero(_unlocks(space, step).any(axis=0)) if step.level == 0 else np.empty(0, int)
        if len(unlocked) == 0:
            steps.append(LearningStep(step.item, step.level))
        elif len(unlocked) == 1 and space.surmise_relation[step.item, unlocked[0]]:
            steps.append(LearningStep(step.item, 0, int(unlocked[0])))
    return steps


def _unlocks(space: KnowledgeStructure, step: Step) -> Array:
    return space.outer_fringes[step.targets] & ~space.outer_fringes[step.sources]


def twin_groups(space: KnowledgeStructure) -> list[list[int]]:
    """Groups of forward-graded items that matter to other items only when all of them are mastered.

    The states depend on a group through the product of its g alone, so any two members give a compound move.
    """
    needs = {}
    for step in space.graded_steps:
        useful = _unlocks(space, step).any(axis=1)
        if step.level == 0 and useful.any():
            needs[step.item] = space.states[step.sources[useful]].all(axis=0)
    groups: list[list[int]] = []
    for item in needs:
        home = next((g for g in groups if all(needs[item][o] and needs[o][item] for o in g)), None)
        groups.append([item]) if home is None else home.append(item)
    return [group for group in groups if len(group) > 1]
