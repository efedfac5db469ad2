"""Knowledge structures: the sets of items that a person can master."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from kstbayes.arrays import Array, blocks
from kstbayes.data.names import checked_names, clean_name
from kstbayes.errors import InputError, quoted
from kstbayes.files import FilePath
from kstbayes.structures import closure
from kstbayes.structures.states import StateSet, in_display_order, level_rows, write_rows

BINARY = ("0", "1")


class KnowledgeStructure(StateSet):
    """A family of knowledge states that holds the empty and the full set.

    Parameters
    ----------
    states : sequence
        Rows of 0 and 1, digit strings such as ``"110"``, or a DataFrame with a column for each item.
    items : sequence of str
        The items, in the order of the digits.

    Examples
    --------
    >>> chain = KnowledgeStructure(["00", "10", "11"], ["add", "multiply"])
    >>> chain.forward_graded, chain.outer_fringe("10")
    (('add',), ('multiply',))
    """

    def __init__(self, states: Any, items: Iterable[str]) -> None:
        names = checked_names(items)
        levels = (BINARY,) * len(names)
        super().__init__(level_rows(states, names, levels, self.noun), names, levels)
        sizes = self.states.sum(axis=1)
        for size, digit, name in ((0, "0", "empty"), (len(names), "1", "full")):
            if size not in sizes:
                raise InputError(
                    f"The {name} {self.noun} {digit * len(names)} is missing. Add it or, if the rows are a "
                    "basis, use read_basis or from_basis."
                )

    @classmethod
    def from_basis(cls, basis: Any, items: Iterable[str]) -> Self:
        """The space of all unions of the given states.

        Parameters
        ----------
        basis : sequence
            Digit strings, or rows of 0 and 1.
        items : sequence of str

        Returns
        -------
        KnowledgeStructure
        """
        names = checked_names(items)
        rows = level_rows(basis, names, (BINARY,) * len(names), f"basis {cls.noun}")
        if uncovered := [name for name, column in zip(names, rows.T, strict=True) if not column.any()]:
            raise InputError(f"No row of the basis holds {quoted(uncovered)}.")
        structure = cls(in_display_order(closure.unions(rows, cls.noun)), names)
        structure.__dict__["is_space"] = True
        return structure

    @classmethod
    def from_prerequisites(cls, pairs: Iterable[Sequence[str]], items: Iterable[str]) -> Self:
        """The states that hold all prerequisites of their members; a pair ``(p, q)`` puts p before q.

        Parameters
        ----------
        pairs : sequence of (str, str)
        items : sequence of str

        Returns
        -------
        KnowledgeStructure
        """
        names = checked_names(items)
        before = np.zeros((len(names), len(names)), dtype=bool)
        for pair in pairs:
            if len(pair) != 2:
                raise InputError(f"A prerequisite is a pair (before, after), not {pair!r}.")
            if unknown := [name for name in pair if clean_name(name) not in names]:
                raise InputError(f"The prerequisite {pair!r} names {quoted(unknown)}, not one of {quoted(names)}.")
            before[names.index(clean_name(pair[0])), names.index(clean_name(pair[1]))] = True
        return cls.from_basis(closure.transitive_closure(before).T, names)

    @classmethod
    def power_set(cls, items: Iterable[str]) -> Self:
        """Every subset of the items.

        Parameters
        ----------
        items : sequence of str

        Returns
        -------
        KnowledgeStructure
        """
        return cls.from_prerequisites([], items)

    def _graded(self, level: int) -> tuple[str, ...]:
        return tuple(self.items[step.item] for step in self.graded_steps if step.level == level)

    @property
    def forward_graded(self) -> tuple[str, ...]:
        """Items that can be added to any state; their guessing rates are not identified."""
        return self._graded(0)

    @property
    def backward_graded(self) -> tuple[str, ...]:
        """Items that can be removed from any state; their slip rates are not identified."""
        return self._graded(1)

    @cached_property
    def basis(self) -> Array:
        """The states that are no union of other states, as 0/1 rows."""
        # A state that can lose either of two items is the union of the results.
        return closure.irreducible(self.states[self.inner_fringes.sum(axis=1) < 2])

    @cached_property
    def is_space(self) -> bool:
        """Whether the union of any two states is a state."""
        states = set(closure.to_sets(self.states))
        return all(state | atom in states for atom in closure.to_sets(self.basis) for state in states)

    @cached_property
    def is_closed_under_intersection(self) -> bool:
        """Whether the intersection of any two states is a state."""
        return KnowledgeStructure(1 - self.states, self.items).is_space

    @property
    def is_quasi_ordinal(self) -> bool:
        """Whether prerequisites between single items describe the structure completely."""
        return self.is_space and self.is_closed_under_intersection

    @property
    def is_ordinal(self) -> bool:
        """Whether it is quasi-ordinal and no two items are prerequisites of each other."""
        return self.is_learning_space and self.is_closed_under_intersection

    @property
    def is_learning_space(self) -> bool:
        """Whether it is a space in which every nonempty state can lose an item."""
        return int((~self.inner_fringes.any(axis=1)).sum()) == 1 and self.is_space

    @cached_property
    def is_well_graded(self) -> bool:
        """Whether any two states are joined by a shortest possible path of one-item steps."""
        if self.is_space:
            return self.is_learning_space
        # From each state, some item of its fringe must lead towards each other state.
        signed = (self.outer_fringes * 1.0 - self.inner_fringes).astype(np.float32)
        for part in blocks(len(self), len(self)):
            towards = signed[part] @ self.states.T + self.inner_fringes[part].sum(axis=1, keepdims=True)
            if ((towards == 0).sum(axis=1) > 1).any():
                return False
        return True

    @cached_property
    def surmise_relation(self) -> Array:
        """Boolean matrix whose entry (p, q) says that every state with q holds p."""
        return np.array([self.states[column == 1].all(axis=0) for column in self.states.T]).T

    @property
    def prerequisites(self) -> list[tuple[str, str]]:
        """The pairs ``(p, q)`` of different items such that every state with q holds p."""
        return [(self.items[p], self.items[q]) for p, q in np.argwhere(self.surmise_relation) if p != q]

    @cached_property
    def label_swaps(self) -> tuple[tuple[str, ...], ...]:
        """Generators of the item sets whose flip in every state gives the same structure.

        Each is a second solution with beta + eta > 1 on those items, which the models rule out.
        """
        balanced = 2 * self.states.sum(axis=0) == len(self)
        # A swap carries the empty state to itself as a set, so it is a state, of balanced items only.
        candidates = closure.to_sets(self.states[~self.states[:, ~balanced].any(axis=1)])
        states = set(closure.to_sets(self.states)) if len(candidates) > 1 else set()
        group, generators = {0}, []
        for swap in sorted(candidates, key=int.bit_count):
            if swap not in group and all(state ^ swap in states for state in states):
                generators.append(swap)
                group |= {member ^ swap for member in group}
        return tuple(self.named(row) for row in closure.to_rows(generators, len(self.items)))

    def _file_kind(self) -> str:
        return "space" if self.is_space else "structure"

    def write_basis(self, path: FilePath, format: str = "csv") -> None:
        """Write the basis of a space. KST and SRBT mark with 2 an item that a smaller state holds too.

        Parameters
        ----------
        path : str or Path
        format : {"csv", "matrix", "kst", "srbt"}
        """
        if not self.is_space:
            raise InputError("Only a space has a basis; this structure is not closed under union. Use write.")
        rows = self.basis.astype(int)
        if format in ("kst", "srbt"):
            inside = (rows @ rows.T == rows.sum(axis=1)) & ~np.eye(len(rows), dtype=bool)
            rows = rows + (inside @ rows > 0)
        write_rows(path, rows, self.items, "basis", format)

    def write_relation(self, path: FilePath, format: str = "csv") -> None:
        """Write the surmise relation: a 1 in row p and column q makes p a prerequisite of q.

        Parameters
        ----------
        path : str or Path
        format : {"csv", "matrix", "kst", "srbt"}
        """
        if not self.is_quasi_ordinal:
            raise InputError("A relation describes only a quasi-ordinal space, and this is not one. Use write.")
        write_rows(path, self.surmise_relation.astype(int), self.items, "relation", format)
