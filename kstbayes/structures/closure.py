"""Closure under union and transitivity, with sets held as the bits of integers."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.limits import MAX_STATES, require_within

_WAY_OUT = "Add prerequisites, or split the domain. For independent items, kstbayes.IRT never lists states."


def to_sets(rows: Array) -> list[int]:
    """One integer for each 0/1 row."""
    packed = np.packbits(rows.astype(bool), axis=1, bitorder="little")
    return [int.from_bytes(row, "little") for row in packed]


def to_rows(sets: Iterable[int], width: int) -> Array:
    """Undo `to_sets`."""
    size = (width + 7) // 8
    packed = np.frombuffer(b"".join(s.to_bytes(size, "little") for s in sets), np.uint8).reshape(-1, size)
    return _unpacked(packed, width)


def _unpacked(packed: Array, width: int) -> Array:
    """0/1 rows from rows of bytes or words."""
    return np.unpackbits(packed.view(np.uint8), axis=1, count=width, bitorder="little").view(np.int8)


def _to_words(rows: Array) -> Array:
    """Each 0/1 row as 64-bit words."""
    padded = np.pad(rows.astype(bool), ((0, 0), (0, -rows.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u8")


def unions(basis: Array, noun: str = "state") -> Array:
    """All unions of the rows of `basis`, the empty one included."""

    def require_room(size: int) -> None:
        require_within(size, MAX_STATES, f"Number of {noun}s (at least)", _WAY_OUT)

    require_room(_size_lower_bound(basis))
    holds = basis.astype(np.float32)
    needs = holds.T @ (1 - holds) == 0  # (q, p): every row with q holds p
    if basis.any(axis=0).all() and set(to_sets(needs)) <= set(to_sets(basis)):
        _down_sets(needs, require_room, count_only=True)  # so that a refusal has listed no state
        words = _down_sets(needs, require_room, count_only=False)
    else:
        words = _all_unions(basis, require_room)
    return _unpacked(words, basis.shape[1])


def _down_sets(needs: Array, require_room: Callable[[int], None], count_only: bool) -> Array:
    """The sets that hold all that their items need.

    Taking an undecided item, or leaving it, always leads to such a set, so the work is in proportion to their number.
    """
    below, above = _to_words(needs), _to_words(needs.T)
    undecided, gained = _to_words(np.ones((1, len(needs)))), below[:, : 0 if count_only else None]
    taken, found, size = np.zeros_like(gained[:1]), [], 1
    while len(undecided):
        size += len(undecided)
        require_room(size)
        word = (undecided != 0).argmax(axis=1)
        bits = undecided[np.arange(len(word)), word]
        item = 64 * word + np.bitwise_count(~bits & (bits - 1))
        branches = [(undecided & ~below[item], taken | gained[item]), (undecided & ~above[item], taken)]
        is_open = [left.any(axis=1) for left, _ in branches]
        found += [held[~chosen] for (_, held), chosen in zip(branches, is_open, strict=True)]
        undecided, taken = (
            np.concatenate([part[chosen] for part, chosen in zip(parts, is_open, strict=True)])
            for parts in zip(*branches, strict=True)
        )
    return np.concatenate(found)


def _all_unions(basis: Array, require_room: Callable[[int], None]) -> Array:
    found = _to_words(np.zeros_like(basis[:1]))
    # Large sets first: they have few unions, which keeps the family small for most of the loop.
    for addition in _to_words(basis[np.argsort(-basis.sum(axis=1), kind="stable")]):
        grown = found | addition
        is_new = ~pd.DataFrame(grown, copy=False).duplicated().to_numpy()
        found = np.concatenate([found[(grown != found).any(axis=1)], grown[is_new]])
        require_room(len(found))
    return found


def _size_lower_bound(basis: Array) -> int:
    """Sets that share no item combine freely, and so do groups of sets; this finds such groups cheaply."""
    sets = sorted(set(to_sets(basis)) - {0}, key=int.bit_count)
    groups: dict[int, list[int]] = {}
    for member in sets:
        touching = [span for span in groups if span & member]
        span, members = member, [member]
        for other in touching:
            span, members = span | other, members + groups.pop(other)
        groups[span] = members
    size = 1
    for members in groups.values():
        size *= max(len(members) + 1, 2 ** _independent_count(members))
    return size


def _independent_count(sets: list[int]) -> int:
    """The most sets of one size that each have an item of their own among those of that size."""
    best = 0
    for size in {member.bit_count() for member in sets}:
        peers = [member for member in sets if member.bit_count() == size]
        once = twice = 0
        for member in peers:
            once, twice = once | member, twice | (once & member)
        best = max(best, sum(bool(member & ~twice) for member in peers))
    return best


def transitive_closure(relation: Array) -> Array:
    """The smallest reflexive and transitive relation that holds `relation`."""
    closed = relation.astype(bool) | np.eye(len(relation), dtype=bool)
    for middle in range(len(closed)):
        closed |= np.outer(closed[:, middle], closed[middle])
    return closed


def irreducible(rows: Array) -> Array:
    """The nonempty rows that are no union of other rows."""
    kept: list[int] = []
    for candidate in sorted(to_sets(rows), key=int.bit_count):
        covered = 0
        for smaller in kept:
            if smaller | candidate == candidate:
                covered |= smaller
        if covered != candidate:
            kept.append(candidate)
    return to_rows(kept, rows.shape[1])
