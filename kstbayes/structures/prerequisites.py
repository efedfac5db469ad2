"""The order that a structure puts on its items, or on their levels."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kstbayes.arrays import Array, unique_rows
from kstbayes.structures.states import StateSet


class Rung(NamedTuple):
    """Mastering an item, or reaching one of its levels."""

    name: str
    item: int
    levels: Array  # which of the item's levels reach it
    is_progress: bool = True  # false if no level lies below it


def rungs_of(structure: StateSet) -> list[Rung]:
    """Those that some states reach and others do not."""
    found = []
    for q, (item, labels) in enumerate(zip(structure.items, structure.level_labels, strict=True)):
        below, used = structure.level_order(q), np.unique(structure.states[:, q])
        for u, label in enumerate(labels):
            if below[u, used].any() and not below[u, used].all():
                is_plain = len(labels) == 2 and below[0, 1]
                name = item if is_plain else f"{item} {'≥' if below[u].sum() > 1 else '='} {label}"
                found.append(Rung(name, q, below[u], below[:, u].sum() > 1))
    return found


@dataclass(frozen=True, eq=False)
class Prerequisites:
    """Its elements are the sets of items, or levels, that always go together."""

    names: list[list[str]]
    before: Array  # whether every state with the second element holds the first, other one
    is_complete: bool  # whether all sets that respect the order are states

    def reading(self, noun: str, member: str) -> list[str]:
        """How to read its diagram, whose elements are these `noun` and make up a `member` of the structure."""
        sentences = [
            f"Each of the {noun} needs all that it is joined to below."
            if self.before.any()
            else f"None of the {noun} needs another."
        ]
        if any(len(own) > 1 for own in self.names):
            sentences.append("Those in one orange box always go together.")
        if not self.is_complete:
            sentences.append(f"This order is not the whole structure: some {member}s that respect it are ruled out.")
        return sentences

    @classmethod
    def of(cls, structure: StateSet) -> Self:
        rungs = {own.name: own.levels[structure.states[:, own.item]] for own in rungs_of(structure)}
        first, element = unique_rows(np.array(list(rungs.values()), dtype=np.int8))
        in_order = np.argsort(first)
        names, held = np.array(list(rungs)), np.array(list(rungs.values()))[first[in_order]].T
        before = np.array([held[column].all(axis=0) for column in held.T]).T & ~np.eye(len(first), dtype=bool)
        # Every such set is reached from the empty one by adding elements whose prerequisites it holds.
        weights = np.random.default_rng(0).integers(2**64, size=len(first), dtype=np.uint64)
        keys = held @ weights
        grown = (keys[~held[:, q] & held[:, own].all(axis=1)] + weights[q] for q, own in enumerate(before.T))
        is_complete = 0 in keys and all(np.isin(own, keys).all() for own in grown)
        return cls([names[element == own].tolist() for own in in_order], before, is_complete)
