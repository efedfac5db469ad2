"""A table with a row for each person and occasion, as one with a row for each person."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.data.answers import MISSING
from kstbayes.data.layouts import RowNames, WideTable
from kstbayes.errors import InputError


def column_name(occasion: str, item: str) -> str:
    return f"{occasion}, {item}"


@dataclass(frozen=True)
class _RowOfOccasion:
    """Points to the row that a column's answer came from."""

    locate: RowNames
    rows: Array  # (person, occasion)
    columns: dict[str, tuple[int, str]]  # the occasion and the item

    def __call__(self, person: int, item: str) -> str:
        occasion, own = self.columns[item]
        return self.locate(int(self.rows[person, occasion]), own)


def side_by_side(table: WideTable, codes: Array) -> tuple[WideTable, Array, list[str]]:
    """The table and its (row, item) codes by person, and the item of each new column. A dropout's are missing."""
    assert table.occasions is not None
    (person, ids), occasion = pd.factorize(table.persons), table.occasions.cat.codes.to_numpy()
    names = table.occasions.cat.categories
    if (repeated := pd.Series(person * len(names) + occasion).duplicated()).any():
        row = int(repeated.argmax())
        raise InputError(
            f"Person '{ids[person[row]]}' has the occasion {names[occasion[row]]!r} a second time in "
            f"{table.locate(row)}. Keep one row for each person and occasion."
        )
    rows = np.full((len(ids), len(names)), -1)
    rows[person, occasion] = np.arange(len(person))
    columns = {column_name(name, item): (t, item) for t, name in enumerate(names) for item in table.items}
    by_person = replace(
        table,
        cells=pd.DataFrame(columns=list(columns)),
        row_of_person=np.arange(len(ids)),
        persons=ids.rename("person"),
        locate=_RowOfOccasion(table.locate, rows, columns),
        background=table.background.require_same_within(person, ids, table.locate),
    )
    padded = np.pad(codes, ((0, 1), (0, 0)), constant_values=MISSING)
    return by_person, padded[rows].reshape(len(ids), -1), [item for _, item in columns.values()]
