"""Structures whose items have several levels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.data.names import checked_names, clean_name, is_whole, spelled
from kstbayes.errors import InputError, quoted
from kstbayes.limits import MAX_LEVELS, require_within
from kstbayes.structures import closure
from kstbayes.structures.states import StateSet, in_display_order, level_rows

type LevelSpec = int | Sequence[object]
type OrderSpec = str | Sequence[Sequence[object]]


def by_item(option: str, value: Any, items: Sequence[str]) -> list[Any]:
    """An option given once for all items, or as a mapping for some of them."""
    if not isinstance(value, Mapping):
        return [value] * len(items)
    given = {clean_name(item): entry for item, entry in value.items()}
    if unknown := [item for item in given if item not in items]:
        raise InputError(f"{option}= names {quoted(unknown)}, not one of {quoted(items)}.")
    return [given.get(item) for item in items]


def level_labels(item: str, levels: LevelSpec) -> tuple[str, ...]:
    """An item's levels, given as their number or their labels."""
    size = len(levels) if hasattr(levels, "__len__") else int(levels)
    require_within(size, MAX_LEVELS, f"Number of levels of {item!r}", "Merge neighbouring levels.")
    labels = tuple(map(spelled, range(size) if np.isscalar(levels) else levels))
    if size < 2 or len(set(labels)) < size or "" in labels:
        raise InputError(f"{item!r} needs two or more different levels, but has {list(labels)}.")
    return labels


def order_matrix(item: str, labels: Sequence[str], order: OrderSpec | None) -> Array:
    """Boolean matrix whose entry (u, v) says that level u is at most level v."""
    if order is None or order == "ordered":
        return np.triu(np.ones((len(labels),) * 2, dtype=bool))
    below = np.eye(len(labels), dtype=bool)
    for pair in () if order == "nominal" else order:
        if isinstance(pair, str) or len(pair) != 2 or any(spelled(level) not in labels for level in pair):
            raise InputError(
                f"The order of {item!r} must be 'ordered', 'nominal' or pairs (lower, higher) of its levels "
                f"{quoted(labels, 10)}, not {order!r}."
            )
        below[labels.index(spelled(pair[0])), labels.index(spelled(pair[1]))] = True
    below = closure.transitive_closure(below)
    if (below & below.T).sum() > len(labels):
        raise InputError(f"The order of the levels of {item!r} runs in a circle.")
    return below


class PolytomousStructure(StateSet):
    """States that give each item one of its levels.

    Parameters
    ----------
    states : sequence
        Digit strings such as ``"102"``, rows of levels, or a DataFrame with a column for each item.
    items : sequence of str
        The items, in the order of the digits.
    levels : int, sequence or mapping by item, optional
        The number of levels, or their labels. By default they run from 0 to the highest in `states`.
        A state's label always gives each level's position, from 0.
    order : str, pairs or mapping by item
        ``"ordered"``, ``"nominal"``, or pairs ``(lower, higher)`` for a partial order.

    Examples
    --------
    >>> PolytomousStructure(["00", "10", "11", "12"], ["sum", "proof"]).levels
    {'sum': ('0', '1'), 'proof': ('0', '1', '2')}
    """

    def __init__(
        self,
        states: Any,
        items: Iterable[str],
        levels: LevelSpec | Mapping[str, LevelSpec] | None = None,
        order: OrderSpec | Mapping[str, OrderSpec] = "ordered",
    ) -> None:
        names = checked_names(items)
        declared = by_item("levels", levels, names)
        widest = [
            level_labels(q, MAX_LEVELS if spec is None else spec) for q, spec in zip(names, declared, strict=True)
        ]
        rows = level_rows(states, names, widest)
        labels = tuple(
            allowed if spec is not None else allowed[: max(2, int(column.max()) + 1)]
            for allowed, spec, column in zip(widest, declared, rows.T, strict=True)
        )
        super().__init__(rows, names, labels)
        self._orders = [
            order_matrix(*entry) for entry in zip(names, labels, by_item("order", order, names), strict=True)
        ]

    @classmethod
    def from_prerequisites(cls, pairs: Iterable[Sequence[Sequence[object]]], levels: Mapping[str, LevelSpec]) -> Self:
        """The states that respect prerequisites between the ordered levels of items.

        Parameters
        ----------
        pairs : sequence
            ``(("p", 1), ("q", 2))`` says that level 2 of q needs at least level 1 of p.
        levels : mapping
            For each item, its number of levels or their labels from lowest to highest.

        Returns
        -------
        PolytomousStructure
        """
        items = checked_names(levels)
        labels = [level_labels(item, spec) for item, spec in zip(items, levels.values(), strict=True)]
        # Reaching a level is a binary item of its own, with the level below as a prerequisite.
        rungs = [(item, label) for item, own in zip(items, labels, strict=True) for label in own[1:]]
        item_of_rung = np.array([items.index(item) for item, _ in rungs])
        before = np.triu(item_of_rung[:, None] == item_of_rung)
        for pair in pairs:
            ends = [(clean_name(end[0]), spelled(end[1])) if len(end) == 2 else None for end in pair]
            if len(ends) != 2 or any(end not in rungs for end in ends):
                raise InputError(
                    f"The prerequisite {pair!r} must be two pairs (item, level), with levels above the lowest."
                )
            before[tuple(rungs.index(end) for end in ends if end)] = True
        reached = closure.unions(closure.transitive_closure(before).T)
        rows = reached @ (item_of_rung[:, None] == np.arange(len(items))).astype(np.int8)
        return cls.from_positions(in_display_order(rows), items, labels, "ordered")

    @classmethod
    def from_positions(cls, rows: Array, items: Sequence[str], labels: Sequence[Sequence[str]], order: Any) -> Self:
        """Build from each level's position, whatever its label."""
        named = np.column_stack(
            [np.array(own, dtype=object)[column] for own, column in zip(labels, rows.T, strict=True)]
        )
        return cls(named, items, dict(zip(items, labels, strict=True)), order)

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The labels of each item's levels."""
        return dict(zip(self.items, self.level_labels, strict=True))

    @property
    def order(self) -> dict[str, list[tuple[str, str]]]:
        """For each item, the pairs ``(lower, higher)`` of its levels."""
        return {
            item: [(labels[u], labels[v]) for u, v in np.argwhere(below) if u != v]
            for item, labels, below in zip(self.items, self.level_labels, self._orders, strict=True)
        }

    def level_order(self, item: int) -> Array:
        return self._orders[item]

    def is_next(self, item: int, level: int, higher: int) -> bool:
        below = self._orders[item]
        return int((below[level] & below[:, higher]).sum()) == 2

    def to_labels(self) -> pd.DataFrame:
        """A row for each state, with the levels' own labels.

        Returns
        -------
        DataFrame
        """
        frame = self.to_frame()
        for item, labels in self.levels.items():
            frame[item] = np.array([int(x) if is_whole(x) else x for x in labels], dtype=object)[frame[item]]
        return frame
