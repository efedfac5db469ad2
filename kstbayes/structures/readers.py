"""Read structures, bases, relations and skill maps from files."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.data.names import checked_names, clean_name, is_whole, positions, spelled
from kstbayes.data.spreadsheets import unguarded
from kstbayes.data.tables import read_table
from kstbayes.data.text_formats import read_digits
from kstbayes.errors import InputError
from kstbayes.files import FilePath
from kstbayes.structures.knowledge import BINARY, KnowledgeStructure
from kstbayes.structures.polytomous import PolytomousStructure
from kstbayes.structures.polytomous_skills import PolytomousSkillMap
from kstbayes.structures.skills import SkillMap
from kstbayes.structures.states import blanks_as_zeros, level_rows

type Names = Iterable[str] | None
_STATE_COLUMNS = ("state", "profile", "id", "name", "label")
_SKILL_COLUMN = re.compile(r"(skill|attribute|competenc[ey])s?", re.IGNORECASE)


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


def _read_rows(
    path: FilePath, kind: str, items: Names, table: str | None, encoding: str | None, words: bool = False
) -> tuple[Array, tuple[str, ...], list[str] | None]:
    """The cells, the item names and, if the table has them, the row names."""
    items = None if items is None else checked_names(items)
    if digits := read_digits(path, kind, items, encoding):
        return digits.rows, digits.items, None
    source, row_names = read_table(path, table, encoding, items), None
    frame = source.frame.rename(columns=unguarded)
    is_named = frame.shape[1] == len(frame) + 1 if kind == "relation" else _names_states(frame.iloc[:, 0], words)
    if frame.columns[0] == source.row_names or (is_named and frame.columns[0] not in (items or ())):
        row_names = [clean_name(unguarded(name)) for name in frame.iloc[:, 0]]
        frame = frame.iloc[:, 1:]
    with _naming(path):
        names = checked_names(frame.columns)
        order = positions(items or names, names, "item", "the file")
    return frame.to_numpy()[:, order], items or names, row_names or (list(names) if kind == "relation" else None)


def _names_states(column: pd.Series, words: bool) -> bool:
    """Whether a column gives each row its own label. With `words` as levels, only its name can say so."""
    texts = column.map(spelled)
    is_titled = str(column.name).casefold() in _STATE_COLUMNS and not set(texts) <= set(BINARY)
    return texts.is_unique and (is_titled or not (words or texts.map(is_whole).any()))


def _refuse_stray_level(structure: PolytomousStructure, is_meant: bool) -> None:
    """A level above 1 may be a slip of the finger."""
    for item, size, column in zip(structure.items, structure.n_levels, structure.states.T, strict=True):
        place = f"item {item!r} has level {size - 1} in row {column.argmax() + 1}"
        if size > 2 and len(set(column)) < size:
            raise InputError(
                f"{place}, but no state has some level below it. Correct the value, number the levels from 0, or "
                "declare them with levels=."
            )
        if size > 2 and not is_meant and (structure.states > 1).sum() == 1:
            raise InputError(
                f"{place}, and all other cells are 0 or 1. Correct the value or, if the item has three levels, pass "
                "polytomous=True (on the command line, --model PoLIM)."
            )


def read_structure(
    path: FilePath,
    *,
    items: Names = None,
    levels: Any = None,
    order: Any = "ordered",
    polytomous: bool = False,
    table: str | None = None,
    encoding: str | None = None,
) -> KnowledgeStructure | PolytomousStructure:
    """Read a file with a row for each state.

    Parameters
    ----------
    path : path
        A table with the item names on top, and perhaps the states' names on the left; or a kstIO format.
    items : sequence of str, optional
        Names for a file that has none. For the kstIO formats, by default a, b, c, ...
    levels, order
        As for `PolytomousStructure`.
    polytomous : bool
        Whether a single cell above 1 is meant, and no slip.
    table, encoding
        As for `read_responses`.

    Returns
    -------
    KnowledgeStructure, or PolytomousStructure if a level exceeds 1 or `levels` is given.
    """
    rows, names, _ = _read_rows(path, "structure", items, table, encoding, levels is not None)
    with _naming(path):
        structure = PolytomousStructure(rows, names, levels, order)
        if levels is not None:
            return structure
        _refuse_stray_level(structure, polytomous)
        return structure if max(structure.n_levels) > 2 else KnowledgeStructure(structure.states, names)


def read_basis(
    path: FilePath, *, items: Names = None, table: str | None = None, encoding: str | None = None
) -> KnowledgeStructure:
    """Read a basis and return the space of all unions of its rows.

    Parameters
    ----------
    path : str or Path
    items, table, encoding
        As for `read_structure`.

    Returns
    -------
    KnowledgeStructure
    """
    rows, names, _ = _read_rows(path, "basis", items, table, encoding)
    with _naming(path):
        # The KST and SRBT formats write membership as 1 or 2.
        marks = level_rows(rows, names, [("0", "1", "2")] * len(names), "basis state")
        return KnowledgeStructure.from_basis(marks > 0, names)


def read_relation(
    path: FilePath, *, items: Names = None, table: str | None = None, encoding: str | None = None
) -> KnowledgeStructure:
    """Read a square matrix in which a 1 in row p and column q makes p a prerequisite of q.

    Returns the space that respects these prerequisites.

    Parameters
    ----------
    path : str or Path
    items, table, encoding
        As for `read_structure`.

    Returns
    -------
    KnowledgeStructure
    """
    rows, names, row_names = _read_rows(path, "relation", items, table, encoding)
    with _naming(path):
        if len(rows) != len(names):
            raise InputError(f"a relation is square, but this has {len(rows)} rows for {len(names)} items.")
        before = level_rows(blanks_as_zeros(rows), names, (BINARY,) * len(names), "relation")
        if row_names is not None:
            before = before[positions(names, row_names, "item", "the rows")]
        return KnowledgeStructure.from_prerequisites([(names[p], names[q]) for p, q in np.argwhere(before)], names)


def _refuse_unless_items(frame: pd.DataFrame) -> None:
    """Refuse a Q-matrix whose first column, which is not named item, seems to hold something else."""
    corner, *skills = frame.columns
    if corner != "" and all(spelled(value) in (*BINARY, "") for value in frame[corner]):
        raise InputError("the Q-matrix does not name its items. Add a first column 'item'.")
    if corner != "" and all(spelled(name) in BINARY for name in skills):
        raise InputError("the first row must be a header that names the skills, but holds only 0 and 1.")
    if _SKILL_COLUMN.fullmatch(corner) or len(skills) > frame[corner].nunique():
        raise InputError(
            "the Q-matrix seems transposed: it needs a row for each item and a column for each skill. If the rows are "
            "items, name their column 'item'."
        )


def read_skill_map(
    path: FilePath, *, polytomous: bool = False, table: str | None = None, encoding: str | None = None
) -> SkillMap | PolytomousSkillMap:
    """Read a Q-matrix: item names in the first column (or one named ``item``), then a 0/1 column per skill.

    A repeated item is another strategy for it.

    Parameters
    ----------
    path : str or Path
    polytomous : bool
        Whether items or skills have several levels, as in `PolytomousSkillMap.from_frame`.
    table, encoding
        As for `read_responses`.

    Returns
    -------
    SkillMap, or PolytomousSkillMap
    """
    frame = read_table(path, table, encoding).frame.rename(columns=unguarded)
    with _naming(path):
        checked_names([name or "row names" for name in frame.columns], "column")
        named = [name for name in frame.columns if name.casefold() in ("item", "items")]
        column = named[0] if named else frame.columns[0]
        if not named:
            _refuse_unless_items(frame)
        index = pd.Index([unguarded(name) for name in frame[column]], dtype=object)
        needs = frame.drop(columns=[column, ""], errors="ignore").set_axis(index)
        return PolytomousSkillMap.from_frame(needs) if polytomous else SkillMap(needs)
