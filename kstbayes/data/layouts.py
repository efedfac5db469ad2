"""Bring wide tables, long tables, pattern counts and digit strings into one wide form."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, unique_rows
from kstbayes.data.background import Background
from kstbayes.data.background_columns import BackgroundReader, ColumnOptions
from kstbayes.data.extra_headers import count_extra_headers, reject_repeated_header
from kstbayes.data.names import as_pandas, checked_names, clean_name, is_whole, spelled
from kstbayes.data.number_formats import NumberFormat
from kstbayes.data.spreadsheets import unguarded
from kstbayes.data.stray_rows import count_summary_rows, refuse_footnote, total_columns
from kstbayes.data.tables import FileTable
from kstbayes.errors import InputError, counted, quoted
from kstbayes.limits import MAX_PERSONS, require_within

_ROW_NAME_COLUMNS = ("", "Unnamed: 0")  # R's row names, as a file has them and as pandas reads them


@dataclass(frozen=True)
class RowNames:
    """How to point a user to a row of their own table."""

    labels: pd.Index
    file: str | None
    source_rows: Array  # each row's position in the user's table, from which rows may have been left out
    # For a long table: the row of each wide cell.
    origin: pd.DataFrame | None = None

    def __call__(self, row: int, item: str = "") -> str:
        if self.origin is not None:
            row = int(self.origin[item].iloc[row] if item else self.origin.iloc[row].max())
        row = int(self.source_rows[row])
        if self.file is None:
            return f"row {row + 1} (index {self.labels[row]})"
        return f"row {row + 1} (line {self.labels[row]} of {self.file})"

    def take(self, rows: Array | slice) -> Self:
        """Return the names of a subset of the rows."""
        return replace(self, source_rows=self.source_rows[rows])


@dataclass(frozen=True)
class WideTable:
    """Raw cells with a column for each item, and the persons that each row stands for."""

    cells: pd.DataFrame
    row_of_person: Array
    persons: pd.Index
    locate: Any
    number_format: NumberFormat
    notes: tuple[str, ...] = ()
    background: Background = field(default_factory=Background)  # by row
    occasions: pd.Series | None = None  # if a person has a row for each, and `persons` holds each row's id
    is_given: Array | None = None  # for a long table, which cells had a row

    @property
    def items(self) -> tuple[str, ...]:
        return tuple(self.cells.columns)


class _Columns:
    """Finds the columns that have a role. `items` are the names that are known to be items."""

    def __init__(self, frame: pd.DataFrame, items: tuple[str, ...]) -> None:
        self._frame, self._items = frame, items

    def __call__(self, option: str, given: str | None, default: str | None = None) -> str | None:
        frame, name = self._frame, default if given is None else clean_name(given)
        if name is not None and name not in frame:
            alike = [own for own in frame.columns if own.casefold() == name.casefold()]
            name = alike[0] if len(alike) == 1 else name
        if given is not None and name not in frame:
            raise InputError(f"{option}={given!r} is not a column. The columns are {quoted(frame.columns, 12)}.")
        if (frame.columns == name).sum() > 1:
            raise InputError(f"The column name {name!r} is repeated.")
        return name if name in frame and (given is not None or name not in self._items) else None


def to_wide(
    source: Any,
    person: str | None,
    count: str | None,
    items: Iterable[str] | None,
    item: str | None,
    response: str | None,
    pattern: str | None,
    others: Mapping[str, Any],
    options: ColumnOptions,
    response_codes: Collection[str],
) -> WideTable:
    """Interpret the columns of a table.

    The first arguments are those of `Responses`. `others` names the columns of the other roles, and `response_codes`
    holds all declared keys, levels and missing codes.
    """
    names = None if items is None else checked_names(items)
    file = source if isinstance(source, FileTable) else None
    frame = _as_frame(file.frame if file else as_pandas(source), names)
    locate = RowNames(frame.index, file.name if file else None, np.arange(len(frame)))
    column = _Columns(frame, names or ())
    others = _other_columns(others, column, names or ())
    numeric_columns = (*(names or ()), *others.get("covariates", ()), others.get("weight", ""))
    number_format = NumberFormat(frame, numeric_columns, file.delimiter if file else ",", options.decimal)
    reader = BackgroundReader(others, options, number_format, file.metadata if file else {})
    has_long_names = {"item", "response"} <= set(map(str.casefold, frame)) - set(map(str.casefold, names or ()))
    if "occasion" in others and (column("person", person, "person") is None or count is not None):
        raise InputError("With occasion=, name the column of person ids with person=, and give no count=.")
    if item is not None or response is not None or has_long_names:
        roles = [
            column("person", person, "person"),
            column("item", item, "item"),
            column("response", response, "response"),
        ]
        if None in roles or count is not None:
            raise InputError("A long table needs its three columns named with person=, item= and response=.")
        table = _from_long(frame, roles, names, reader, locate)
    else:
        row_names = frame.columns[0] if frame.columns[0] in (*_ROW_NAME_COLUMNS, file and file.row_names) else None
        person = column("person", person, "person" if "occasion" in others else None)
        table = _from_wide(frame, person, row_names, count, names, pattern, reader, locate, response_codes)
    return replace(table, notes=(file.notes if file else ()) + table.notes + tuple(reader.notes))


def _other_columns(others: Mapping[str, Any], column: _Columns, items: tuple[str, ...]) -> dict[str, Any]:
    """The name of the column, or for the covariates a list of them, in each role that was given one."""
    found = {}
    for role, given in others.items():
        names = [] if given is None else list(given) if role == "covariates" and np.ndim(given) else [given]
        if any(np.ndim(name) for name in names):
            raise InputError(f"{role}= takes the name of a column. Put the values into the table first.")
        if names := list(dict.fromkeys(column(role, name) for name in names)):
            found[role] = names if role == "covariates" else names[0]
        if clash := set(names) & set(items):
            raise InputError(f"The column {quoted(clash)} cannot be both an item and the {role}.")
    return found


def _from_wide(
    frame: pd.DataFrame,
    person: str | None,
    row_names: str | None,
    count: str | None,
    items: tuple[str, ...] | None,
    pattern: str | None,
    reader: BackgroundReader,
    locate: RowNames,
    response_codes: Collection[str],
) -> WideTable:
    taken = [name for names in reader.columns.values() for name in np.atleast_1d(names).tolist()]
    column, is_named = _Columns(frame, (*(items or ()), *taken)), count is not None
    count, digits = column("count", count, "count"), column("pattern", pattern, "pattern")
    if count is not None and not is_named and _may_be_an_item(frame, count, [person, row_names]):
        if items is not None:
            raise InputError(
                f"The column {count!r} may hold frequencies or answers. Name it with count=, or remove it."
            )
        count = None
    if (
        digits is not None
        and pattern is None
        and items is None
        and frame[digits].astype(str).isin([*"0123456789", "", "NA"]).all()
    ):
        digits = None  # an item of that name
    if digits is not None:
        cells = frame[[digits]]
    elif items is None:
        cells = frame.loc[:, ~frame.columns.isin([person, count, row_names, *taken])]
    else:
        cells = frame[[column("items", name) for name in items]]
    checked_names(cells.columns)

    labels = frame.loc[:, ~frame.columns.isin([*cells.columns, count])]
    header_count = count_extra_headers(cells, labels, response_codes, locate) if digits is None else 0
    rows, notes = _find_person_rows(cells, labels, None if count is None else frame[count], locate, header_count)
    frame = frame.iloc[rows]
    cells = cells.iloc[rows]
    locate = locate.take(rows)
    if items is None and (totals := total_columns(cells)):
        cells = cells.drop(columns=totals)
        notes.append(f"Left out as each person's total: {quoted(totals)}.")
    if digits is not None:
        cells = _split_patterns(frame[digits], items, locate)

    if count is not None:
        if person is not None:
            raise InputError("A row is either one person (person=) or a pattern with its count, not both.")
        row_of_person = np.repeat(np.arange(len(frame)), _counts(frame[count], locate))
        ids = pd.RangeIndex(len(row_of_person))
    else:
        require_within(len(frame), MAX_PERSONS, "Number of persons", "Analyse a sample of them.")
        row_of_person = np.arange(len(frame))
        if "occasion" in reader.columns:
            ids = _ids(frame[person], locate)
        else:
            ids = _persons(frame, row_names if person is None else person, locate)

    is_weighted = reader.find_weighted_rows(frame, locate, row_of_person, ids if person else None)
    if not is_weighted.all():
        frame = frame.loc[is_weighted]
        cells = cells.loc[is_weighted]
        locate = locate.take(is_weighted)
        is_kept = is_weighted[row_of_person]
        ids = ids[is_kept]
        row_of_person = (is_weighted.cumsum() - 1)[row_of_person[is_kept]]
    background, occasions = reader.read_background(frame, locate)
    ids = ids.rename("person")
    return WideTable(cells, row_of_person, ids, locate, reader.number_format, tuple(notes), background, occasions)


def _find_person_rows(
    cells: pd.DataFrame, labels: pd.DataFrame, counts: pd.Series | None, locate: RowNames, start: int
) -> tuple[slice, list[str]]:
    """Return the rows between the `start` further header rows and any summary rows, and notes on what is left out."""
    notes = []
    if start:
        notes.append(f"Left out as further headers: {counted(start, 'row')} at the top of the table.")
    cells = cells.iloc[start:]
    labels = labels.iloc[start:]
    counts = None if counts is None else counts.iloc[start:]
    locate = locate.take(slice(start, None))
    reject_repeated_header(cells, labels, locate)
    index = [] if locate.file else [pd.Series(cells.index.to_flat_index(), cells.index)]
    summary_count = count_summary_rows(cells, counts, pd.concat([labels, *index], axis=1), locate)
    if summary_count:
        notes.append(f"Left out as totals or means: {counted(summary_count, 'row')} at the foot of the table.")
    person_count = len(cells) - summary_count
    if locate.file:
        refuse_footnote(cells.iloc[:person_count], labels.iloc[:person_count], locate)
    return slice(start, start + person_count), notes


def _may_be_an_item(frame: pd.DataFrame, count: str, ids: list[str | None]) -> bool:
    """Whether a column named count looks like answers: digits from 0, beside repeated patterns or all below 2."""
    values = {spelled(value) for value in frame[count].unique()} - {"", "NA"}
    if ids[0] is not None and all(len(value) < 2 for value in values):
        return True  # persons have no frequencies
    is_repeated = frame.loc[:, ~frame.columns.isin([count, *ids])].duplicated().any()
    return "0" in values and all(len(value) < 2 for value in values) and (is_repeated or values <= {"0", "1"})


def _persons(frame: pd.DataFrame, column: str | None, locate: RowNames) -> pd.Index:
    if column is None:
        ids = pd.RangeIndex(len(frame)) if locate.file else frame.index
        return ids if ids.nlevels == 1 else pd.Index([" / ".join(map(str, parts)) for parts in ids])
    ids = _ids(frame[column], locate)
    if not ids.is_unique:
        row = int(ids.duplicated().argmax())
        raise InputError(
            f"The person id '{ids[row]}' is repeated in {locate(row)}. Give each person one row or, "
            "if this is a long table, name its columns with item= and response=, or with occasion=."
        )
    return ids


def _as_frame(source: Any, items: tuple[str, ...] | None) -> pd.DataFrame:
    if isinstance(source, pd.Series | Mapping):  # one person's answers, or a column for each item
        is_one = all(np.ndim(value) == 0 for _, value in source.items())
        source = pd.DataFrame([source] if is_one else source)
    if not isinstance(source, pd.DataFrame):
        if not isinstance(source, np.ndarray | list | tuple):
            raise InputError(
                f"Responses must be a DataFrame or an array, not {type(source).__name__}. "
                "For a file, use kstbayes.read_responses(path)."
            )
        rows = source if isinstance(source, np.ndarray) else np.array(source, dtype=object)
        if rows.ndim == 1 and all(isinstance(row, str) for row in rows):
            source = pd.DataFrame({"pattern": rows})
        elif rows.ndim != 2 or items is None or rows.shape[1] != len(items):
            raise InputError(
                f"An array of responses (this one has shape {rows.shape}) needs a row for each person and "
                "a name for each column: use kstbayes.Responses(array, items=[...])."
            )
        else:
            source = pd.DataFrame(rows, columns=items)
    if source.empty:
        raise InputError("The table of responses is empty.")
    return source.rename(columns=lambda name: unguarded(clean_name(name)))


def _ids(column: pd.Series, locate: RowNames) -> pd.Index:
    empty = (column.isna() | (column == "")).to_numpy()
    if empty.any():
        raise InputError(f"The column {column.name!r} is empty in {locate(int(empty.argmax()))}.")
    if pd.api.types.is_float_dtype(column) and (column % 1 == 0).all():
        column = column.astype(int)  # SPSS and R hold every number as a float
    return pd.Index([unguarded(clean_name(value)) if isinstance(value, str) else value for value in column])


def _counts(column: pd.Series, locate: RowNames) -> list[int]:
    counts = []
    for row, value in enumerate(column):
        text = spelled(value)
        # In a file, 1.000 may be one or a thousand.
        if not is_whole(text) or (isinstance(value, str) and value.endswith(".000")):
            raise InputError(f"The count {str(value)!r} in {locate(row)} is not a plain whole number, zero or more.")
        counts.append(int(text))
    if sum(counts) == 0:
        raise InputError("All counts are zero, so there are no persons.")
    require_within(sum(counts), MAX_PERSONS, "Number of persons", "Check the column of counts.")
    return counts


def _split_patterns(column: pd.Series, items: tuple[str, ...] | None, locate: RowNames) -> pd.DataFrame:
    if items is None:
        raise InputError("Digit strings do not say which digit is which item. Name them in order with items=.")
    texts = [str(unguarded(clean_name(value))) for value in column]
    for row, text in enumerate(texts):
        if len(text) != len(items):
            raise InputError(
                f"The pattern {text!r} in {locate(row)} has {len(text)} digits for {len(items)} items. "
                "If leading zeros were dropped, store the column as text."
            )
    return pd.DataFrame([list(text) for text in texts], columns=items)


def _from_long(
    frame: pd.DataFrame,
    columns: list[str | None],
    keep: tuple[str, ...] | None,
    reader: BackgroundReader,
    locate: RowNames,
) -> WideTable:
    """`columns` names the columns of persons, items and responses."""
    ids = _ids(frame[columns[0]], locate)
    is_weighted = reader.find_weighted_rows(frame, locate, np.arange(len(frame)), ids)
    frame = frame.loc[is_weighted]
    locate = locate.take(is_weighted)
    item = frame[columns[1]]
    response = frame[columns[2]]
    person_code, persons = pd.factorize(ids[is_weighted])
    background, occasions = reader.read_background(frame, locate)
    if occasions is not None:  # each person's occasions become rows of their own
        first, visit = unique_rows(np.column_stack([person_code, occasions.cat.codes]))
        person_code, persons, occasions = visit, persons[person_code[first]], occasions.iloc[first]
    background = background.require_same_within(person_code, persons, locate)
    item_code, found = pd.factorize(_ids(item, locate).map(clean_name))
    items = checked_names(found)
    repeated = pd.Series(person_code * len(items) + item_code).duplicated().to_numpy()
    if repeated.any():
        row = int(repeated.argmax())
        raise InputError(
            f"Person '{persons[person_code[row]]}' answers item {items[item_code[row]]!r} a second time in "
            f"{locate(row)}. Keep one answer for each person and item."
        )
    if absent := [name for name in keep or () if name not in items]:
        raise InputError(f"items= names {quoted(absent)}, which the column {item.name!r} never holds.")
    origin = np.full((len(persons), len(items)), -1)
    origin[person_code, item_code] = np.arange(len(response))
    _refuse_misspellings("item", items, origin.T, locate)
    _refuse_misspellings("person", persons, origin, locate)
    cells = pd.DataFrame(np.append(response.to_numpy(dtype=object), "")[origin], columns=items)
    locate = replace(locate, origin=pd.DataFrame(origin, columns=items))
    cells, persons = cells[list(keep or items)], persons.rename("person")
    is_given = origin[:, [items.index(name) for name in cells]] >= 0
    return WideTable(
        cells, np.arange(len(persons)), persons, locate, reader.number_format, (), background, occasions, is_given
    )


def _refuse_misspellings(kind: str, names: Iterable[object], origin: Array, locate: RowNames) -> None:
    """Two names that differ only in case or a full stop, and never share an answer, are likely to be one."""
    seen: dict[str, tuple[int, object]] = {}
    for index, name in enumerate(names):
        first, earlier = seen.setdefault(unicodedata.normalize("NFKC", str(name)).casefold().rstrip("."), (index, name))
        if name != earlier and not (origin[[first, index]] >= 0).all(axis=0).any():
            raise InputError(
                f"The {kind} '{name}' in {locate(int(origin[index].max()))} may be '{earlier}' in another spelling. "
                "Spell them alike or, if they are two, give them clearly different names."
            )
