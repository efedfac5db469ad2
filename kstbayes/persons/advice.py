"""What each person has, lacks or leaves unclear, and what follows from that for their learning."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kstbayes.arrays import Array, blocks, unique_rows
from kstbayes.structures.prerequisites import Rung, rungs_of
from kstbayes.structures.states import StateSet

HAS, LACKS, UNCLEAR = "has", "lacks", "cannot be told"
CERTAINTY = 0.75  # the odds of a verdict are at least three to one


def reverses(least: Array, most: Array) -> Array:
    """Whether values of the parameters that fit as well put a probability on both sides of one half."""
    return (least < 0.5) & (most > 0.5)


@dataclass(frozen=True, eq=False)
class Advice:
    """On items or skills, or on reaching their levels. The arrays are (pattern, rung)."""

    rungs: list[Rung]
    structure: StateSet | None  # without one, nothing has a prerequisite
    probability: Array
    least: Array  # over the values of the parameters that fit as well
    most: Array

    @classmethod
    def of(cls, structure: StateSet | None, items: tuple[str, ...], mean: Array, least: Array, most: Array) -> Self:
        """From the probabilities of the structure's `shown_levels` or, without one, of these items."""
        least, most = np.fmin(least, mean), np.fmax(most, mean)
        if structure is None:
            rungs = [Rung(name, q, np.array([False, True])) for q, name in enumerate(items)]
            return cls(rungs, None, mean, least, most)
        rungs, (item, level) = rungs_of(structure), np.array(list(structure.shown_levels.values())).T
        found = np.empty((3, len(mean), len(rungs)))
        for column, rung in enumerate(rungs):
            own = np.flatnonzero(item == rung.item)
            inside, outside = own[rung.levels[level[own]]], own[~rung.levels[level[own]]]
            sums = np.array([x[:, inside].sum(axis=1) for x in (mean, least, most)])
            rests = 1 - np.array([x[:, outside].sum(axis=1) for x in (mean, most, least)])
            if len(own) == 1:  # of two levels, only the upper has a column
                found[..., column] = sums if len(inside) else rests
            else:
                found[..., column] = sums[0], np.maximum(sums[1], rests[1]), np.minimum(sums[2], rests[2])
        return cls(rungs, structure, *found.clip(0, 1))

    @property
    def names(self) -> list[str]:
        return [rung.name for rung in self.rungs]

    @cached_property
    def is_reversible(self) -> Array:
        return reverses(self.least, self.most)

    @cached_property
    def is_judged(self) -> dict[str, Array]:
        """Where each of the three verdicts holds."""
        has, lacks = ((own >= CERTAINTY) & ~self.is_reversible for own in (self.probability, 1 - self.probability))
        return {HAS: has, LACKS: lacks, UNCLEAR: ~has & ~lacks}

    @cached_property
    def is_next(self) -> Array:
        """What is lacked, and waits for nothing else that is more likely missing than not."""
        lacks = self.is_judged[LACKS]
        if self.structure is None or not self.rungs:
            return lacks
        reached = np.column_stack([rung.levels[self.structure.states[:, rung.item]] for rung in self.rungs])
        is_missing, has = self.probability < 0.5, self.is_judged[HAS]
        first, which = unique_rows(np.packbits(np.hstack([is_missing, has]), axis=1))
        batches = (first[part] for part in blocks(len(first), len(reached)))
        parts = [_first_steps(reached, is_missing[own], has[own]) for own in batches]
        return lacks & np.concatenate(parts)[which] & [rung.is_progress for rung in self.rungs]


def _first_steps(reached: Array, is_missing: Array, has: Array) -> Array:
    """(person, rung): whether the shortest way to a state with this rung passes none that can be had sooner.

    What is only ever learned together is thus next together. `reached` is (state, rung).
    """
    # Keeping what a person has counts for more than any length.
    lengths = (is_missing - reached.shape[1] * has).astype(np.float32) @ reached.T.astype(np.float32)
    nearest = np.column_stack([own[lengths[:, own].argmin(axis=1)] for own in map(np.flatnonzero, reached.T)])
    shortest = np.take_along_axis(lengths, nearest, axis=1)
    is_sooner = (is_missing & (shortest < own[:, None]) for own in shortest.T)
    return np.column_stack([~(reached[way] & own).any(axis=1) for way, own in zip(nearest.T, is_sooner, strict=True)])
