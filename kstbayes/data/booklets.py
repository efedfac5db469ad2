"""Booklets: the sets of items that somebody answered together."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kstbayes.arrays import Array, unique_rows

_PRUNING_BOOKLETS = 500  # scattered omissions give a booklet for each person, too many to compare in pairs
_MOST_OVERLAPS = 100_000


def booklets_of(answers: Array) -> Array | None:
    """(booklet, item) indicators, largest first, or None if somebody answered every item.

    A set that lies within one of the largest booklets is left out, because it shows nothing more.
    """
    given = answers >= 0
    if given.all(axis=1).any():
        return None
    given = given[unique_rows(given)[0][::-1]]
    rest = np.packbits(given[np.argsort(-given.sum(axis=1), kind="stable")], axis=1)
    largest: list[Array] = []
    while len(rest) and len(largest) < _PRUNING_BOOKLETS:
        largest.append(rest[0].copy())
        rest = rest[(rest & ~rest[0]).any(axis=1)]
    return np.unpackbits(np.vstack([*largest, rest]), axis=1, count=given.shape[1]).astype(bool)


def free_probabilities(booklets: Array | None, n_levels: Sequence[int]) -> int | None:
    """The dimension of all that the booklets show of a distribution, or None if they overlap in too many ways.

    Each nonempty set of items within a booklet adds one interaction for each choice of their upper levels.
    """
    booklets = np.ones((1, len(n_levels)), dtype=bool) if booklets is None else booklets
    # Sets of the items so far are counted by the booklets that hold them, which are the bits of a number.
    interactions = Counter({2 ** len(booklets) - 1: 1})
    for column, size in zip(booklets.T, n_levels, strict=True):
        with_item = int.from_bytes(np.packbits(column, bitorder="little").tobytes(), "little")
        for holders, count in list(interactions.items()):
            if holders & with_item:
                interactions[holders & with_item] += count * (size - 1)
        if len(interactions) > _MOST_OVERLAPS:
            return None
    return interactions.total() - 1
