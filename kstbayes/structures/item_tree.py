"""Inductive item tree analysis. A *relation* says, as (before, after), which items are prerequisites of which."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from kstbayes.arrays import Array
from kstbayes.backends import TINY

VARIANTS = ("minimized_corrected", "corrected", "original")


class PairCounts(NamedTuple):
    """(first, second) counts among those who answered both, scaled to all persons."""

    counterexamples: Array  # who fail the first and solve the second
    solving: Array  # who solve the second
    n_persons: float

    @classmethod
    def of(cls, answers: Array, mass: Array) -> Self:
        """From (pattern, item) answers, with -1 for a missing one, and how many times each counts."""
        given, solved = ((own.T * mass) for own in (answers >= 0, answers == 1))
        scale = mass.sum() / (given @ (answers >= 0)).clip(TINY)
        return cls(scale * ((given - solved) @ (answers == 1)), scale * (given @ (answers == 1)), float(mass.sum()))


def _transitive_part(relation: Array, is_new: Array, turn: Array) -> Array:
    """Drop the new pairs that break transitivity, one at a time, each in its `turn`."""
    relation = relation.copy()
    while True:
        held, lacking = relation.astype(np.float32), (~relation).astype(np.float32)
        breaks = is_new & relation & (lacking @ held.T + held.T @ lacking > 0)
        if not breaks.any():
            return relation
        relation &= turn != turn[breaks].min()


def candidate_relations(counts: PairCounts, items: Sequence[str]) -> Iterator[Array]:
    """Ever larger ones: each adds the pairs with up to some number of counterexamples that keep it transitive."""
    against = counts.counterexamples.round(9)
    # Easy items come first, so that the order of the columns plays no part.
    place = np.lexsort([np.array(items), -counts.solving.diagonal().round(9)]).argsort()
    turn = place[:, None] * len(items) + place
    relation = same = np.eye(len(against), dtype=bool)
    for most in np.unique(against[~same]):
        larger = _transitive_part(relation | (against <= most), ~relation, turn)
        if (larger != relation).any():
            yield (relation := larger) & ~same


def discrepancies(counts: PairCounts, relations: Array, variant: str) -> tuple[Array, Array]:
    """For each relation, the mean squared gap between observed and expected counterexamples, and its error rate."""
    found, second, first = counts.counterexamples, counts.solving, counts.solving.T
    is_pair, unrelated = ~np.eye(len(found), dtype=bool), (1 - first / counts.n_persons) * second
    # The expected counts are offsets + slopes x the error rate.
    if variant == "original":
        offsets, slopes = np.where(relations, 0, unrelated), np.where(relations, second, -unrelated)
    else:
        cases = [relations, relations.swapaxes(-1, -2)]
        offsets, slopes = np.select(cases, [0, second - first], unrelated), np.select(cases, [second, first], 0)
    gaps, slopes = (found - offsets)[:, is_pair], slopes[:, is_pair]
    if variant == "minimized_corrected":
        rates = np.vecdot(gaps, slopes) / np.vecdot(slopes, slopes).clip(TINY)
    else:
        rates = (relations * (found / second.clip(TINY))).sum(axis=(1, 2)) / relations.sum(axis=(1, 2))
    return ((gaps - rates[:, None] * slopes) ** 2).mean(axis=1), rates
