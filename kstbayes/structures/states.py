"""What binary and polytomous structures share: a set of states and the steps between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, digit_strings, frozen, unique_rows
from kstbayes.data.answers import match_code
from kstbayes.data.names import as_pandas, checked_names, positions, spelled
from kstbayes.data.spreadsheets import write_csv
from kstbayes.data.text_formats import write_digits
from kstbayes.errors import InputError, counted, quoted
from kstbayes.files import FilePath
from kstbayes.limits import MAX_STATES, require_within

_CROSSES = ("x", "X", "\N{MULTIPLICATION SIGN}")


@dataclass(frozen=True, eq=False)
class Step:
    """Changing one item's level in every state that has that level."""

    item: int
    level: int
    new_level: int
    sources: Array  # the states that have `level`
    targets: Array  # what each becomes, or -1 if that is not a state

    @property
    def is_graded(self) -> bool:
        """Whether the change always leads to a state."""
        return len(self.targets) > 0 and bool(self.targets.min() >= 0)


def level_rows(states: Any, items: Sequence[str], levels: Sequence[Sequence[str]], noun: str = "state") -> Array:
    """Turn digit strings, rows of levels or a DataFrame into an array of level numbers."""
    if isinstance(states := as_pandas(states), pd.DataFrame):
        order = positions(items, checked_names(states.columns), "item", f"the table of {noun}s")
        states = states.iloc[:, order].to_numpy()
    if not isinstance(states, np.ndarray) or states.ndim != 2:
        states = list(states)
        for number, row in enumerate(states, 1):
            if not isinstance(row, str | Sequence | np.ndarray) or len(row) != len(items):
                raise InputError(
                    f"The {noun} {row!r} (number {number}) needs one digit for each of the {len(items)} "
                    f"names {quoted(items)}."
                )
        states = np.array([list(row) for row in states], dtype=object).reshape(len(states), len(items))
    if len(states) == 0 or states.shape[1] != len(items):
        raise InputError(f"Expected {noun}s with {len(items)} columns, but got shape {states.shape}.")
    require_within(len(states), MAX_STATES, f"Number of {noun}s", "Use fewer items or more prerequisites.")
    rows = np.empty(states.shape, dtype=np.int8)
    for q, (item, allowed) in enumerate(zip(items, levels, strict=True)):
        codes, distinct = pd.factorize(states[:, q], use_na_sentinel=False)
        texts = [match_code(value, allowed) for value in distinct]
        # Where levels are words, a digit gives the level's position, as in a state's label.
        known = list(allowed) if any(a.isdigit() for a in allowed) else [*allowed, *map(str, range(len(allowed)))]
        for code, text in enumerate(texts):
            if text not in known:
                raise InputError(
                    f"The {noun} in row {np.argmax(codes == code) + 1} has the value {text!r} for {item!r}; "
                    f"expected {quoted(allowed, 10)}."
                )
        rows[:, q] = np.array([known.index(text) % len(allowed) for text in texts])[codes]
    return rows


def blanks_as_zeros(cells: Array) -> Array:
    """A table that marks only its ones, also by crosses, with zeros elsewhere. Beside a 0, a blank stays an error."""
    texts = np.vectorize(spelled, otypes=[object])(cells)
    if set(texts.flat) <= {"", *_CROSSES}:  # beside a 1 or a tick, a cross might mean "no"
        texts = np.where(texts == "", "", "1").astype(object)
    return texts if (texts == "0").any() else np.where(texts == "", "0", texts)


def in_display_order(rows: Array) -> Array:
    """Distinct rows, small states first and, among equals, those with early items first."""
    rows = rows[unique_rows(rows)[0][::-1]]
    return rows[np.argsort(rows.sum(axis=1), kind="stable")]


class StateSet:
    """Distinct states, each giving every item a level."""

    noun = "state"

    def __init__(self, rows: Array, items: tuple[str, ...], level_labels: tuple[tuple[str, ...], ...]) -> None:
        self.items = self.digit_names = items
        self.level_labels = level_labels
        self.kept: dict[str, Any] = {}  # what higher layers have derived from it at some cost
        self.states = frozen(rows)
        first, rank = unique_rows(rows)
        if len(first) < len(rows):
            repeat = int(np.argmax(first[rank] != np.arange(len(rows))))
            raise InputError(
                f"The {self.noun} {self.labels[repeat]} stands in row {first[rank[repeat]] + 1} and again in "
                f"row {repeat + 1}. List each {self.noun} once."
            )

    def __len__(self) -> int:
        return len(self.states)

    def __iter__(self) -> Any:
        return iter(self.labels)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({counted(len(self), self.noun)} on {quoted(self.items)})"

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same states of the same items, in any order."""
        if not isinstance(other, StateSet) or set(self.items) != set(other.items) or len(self) != len(other):
            return False
        order = [other.items.index(item) for item in self.items]
        same_levels = self.level_labels == tuple(other.level_labels[q] for q in order)
        return same_levels and set(digit_strings(self.states)) == set(digit_strings(other.states[:, order]))

    def __hash__(self) -> int:
        return hash((frozenset(self.items), len(self)))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each state as a digit string in item order."""
        return digit_strings(self.states)

    @property
    def n_levels(self) -> tuple[int, ...]:
        """Number of levels of each item."""
        return tuple(map(len, self.level_labels))

    @cached_property
    def shown_levels(self) -> dict[str, tuple[int, int]]:
        """By name, the item and level of each share that is reported: the upper of two levels, or every one of more."""
        return {
            item + (f", {labels[u]}" if len(labels) > 2 else ""): (q, u)
            for q, (item, labels) in enumerate(zip(self.items, self.level_labels, strict=True))
            for u in range(len(labels) == 2, len(labels))
        }

    @cached_property
    def indicators(self) -> Array:
        """Whether each state has each of the `shown_levels`."""
        if max(self.n_levels) == 2:
            return self.states
        item, level = np.array(list(self.shown_levels.values())).T
        return (self.states[:, item] == level).astype(np.int8)

    @property
    def of_mastery(self) -> StateSet:
        """The structure whose levels are the ones that are reported."""
        return self

    def to_frame(self) -> pd.DataFrame:
        """A row of level numbers for each state.

        Returns
        -------
        DataFrame
        """
        return pd.DataFrame(self.states, index=pd.Index(self.labels, name=self.noun), columns=self.items)

    def write(self, path: FilePath, format: str = "csv") -> None:
        """Write the states as ``csv``, or without item names as ``matrix``, ``kst`` or ``srbt``.

        Parameters
        ----------
        path : str or Path
        format : {"csv", "matrix", "kst", "srbt"}
        """
        write_rows(path, self.states, self.items, self._file_kind() if format == "srbt" else "structure", format)

    def _file_kind(self) -> str:
        return "structure"

    def state_index(self, state: str | Iterable[int]) -> int:
        """Position of a state, given as a digit string or a row.

        Parameters
        ----------
        state : str or sequence of int
            A digit string, or a level for each item.

        Returns
        -------
        int
        """
        label = digit_strings(level_rows([state], self.items, self.level_labels, self.noun))[0]
        if label not in self.labels:
            raise InputError(f"{label} is not a {self.noun} of this structure.")
        return self.labels.index(label)

    @cached_property
    def _hashing(self) -> tuple[Array, Array, Array]:
        """A linear hash makes a neighbour's key one addition away, for any number of items."""
        weights = np.random.default_rng(0).integers(2**64, size=len(self.items), dtype=np.uint64)
        keys = np.zeros(len(self), dtype=np.uint64)
        for column, weight in zip(self.states.T, weights, strict=True):
            keys += column.astype(np.uint64) * weight
        return weights, keys, np.argsort(keys)

    def neighbour_keys(self, states: Array, item: int, change: int) -> Array:
        """Hash keys of the given states after adding `change` to an item's level."""
        weights, keys, _ = self._hashing
        return keys[states] + np.uint64(int(weights[item]) * change % 2**64)

    def step(self, item: int, level: int, new_level: int) -> Step:
        """Where each state with `level` of `item` goes when that becomes `new_level`."""
        _, keys, order = self._hashing
        sources = order[self.states[order, item] == level]
        wanted = self.neighbour_keys(sources, item, new_level - level)
        targets = order[np.minimum(np.searchsorted(keys[order], wanted), len(self) - 1)]
        hit = np.flatnonzero(keys[targets] == wanted)
        changed = self.states[sources[hit]]
        changed[:, item] = new_level
        hit = hit[(changed == self.states[targets[hit]]).all(axis=1)]  # the hash only proposes
        confirmed = np.full(len(sources), -1)
        confirmed[hit] = targets[hit]
        return Step(item, level, new_level, sources, confirmed)

    def steps(self) -> Iterable[Step]:
        """Every change of one item from one level to another."""
        for item, size in enumerate(self.n_levels):
            for level in range(size):
                yield from (self.step(item, level, new) for new in range(size) if new != level)

    @cached_property
    def graded_steps(self) -> tuple[Step, ...]:
        """The steps that always lead to a state; each is a trade-off."""
        return tuple(step for step in self.steps() if step.is_graded)

    def _fringe_table(self, upward: bool) -> Array:
        table = np.zeros(self.states.shape, dtype=bool)
        for step in self.steps():
            if self.is_next(step.item, *((step.level, step.new_level)[:: 1 if upward else -1])):
                table[step.sources[step.targets >= 0], step.item] = True
        return frozen(table)

    def is_next(self, item: int, level: int, higher: int) -> bool:
        """Whether `higher` lies directly above `level`."""
        return higher == level + 1

    def level_order(self, item: int) -> Array:
        """Boolean matrix whose entry (u, v) says that level u is at most level v."""
        return np.triu(np.ones((self.n_levels[item],) * 2, dtype=bool))

    def rises(self, before: Array, after: Array) -> Array:
        """For pairs of states, (pair, item): whether more of the item is mastered in the second."""
        levels = enumerate(zip(self.states[before].T, self.states[after].T, strict=True))
        return np.column_stack([self.level_order(q)[low, high] & (low != high) for q, (low, high) in levels])

    @cached_property
    def outer_fringes(self) -> Array:
        """Boolean (state, item) table of what can be learned next."""
        return self._fringe_table(upward=True)

    @cached_property
    def inner_fringes(self) -> Array:
        """Boolean (state, item) table of what may have been learned last."""
        return self._fringe_table(upward=False)

    def outer_fringe(self, state: str | Iterable[int]) -> tuple[str, ...]:
        """The items that a person in `state` can learn next.

        Parameters
        ----------
        state : str or sequence of int
            A digit string, or a level for each item.

        Returns
        -------
        tuple of str
        """
        return self.named(self.outer_fringes[self.state_index(state)])

    def inner_fringe(self, state: str | Iterable[int]) -> tuple[str, ...]:
        """The items that `state` can lose and remain a state.

        Parameters
        ----------
        state : str or sequence of int
            A digit string, or a level for each item.

        Returns
        -------
        tuple of str
        """
        return self.named(self.inner_fringes[self.state_index(state)])

    def named(self, chosen: Array) -> tuple[str, ...]:
        """Names of the items where `chosen` is true."""
        return tuple(self.items[q] for q in np.flatnonzero(chosen))


def write_rows(path: FilePath, rows: Array, items: Sequence[str], kind: str, format: str) -> None:
    """Write rows of digits, with the item names if the format has a place for them."""
    if format == "csv":
        write_csv(pd.DataFrame(rows, columns=items), path, index=False)
    else:
        write_digits(path, rows, kind, format)
