"""Response data, and what is known of the persons."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, frozen
from kstbayes.data.answers import (
    BINARY_MODEL_ADVICE,
    MISSING,
    OMITTED,
    encode,
    for_items,
    match_code,
    not_a_response,
    parse_codes,
)
from kstbayes.data.background_columns import ColumnOptions
from kstbayes.data.layouts import to_wide
from kstbayes.data.names import clean_name, is_whole, positions, respelled, spelled
from kstbayes.data.occasions import side_by_side
from kstbayes.data.patterns import Patterns
from kstbayes.data.spreadsheets import write_csv
from kstbayes.data.text_formats import write_digits
from kstbayes.errors import InputError, counted, quoted
from kstbayes.files import FilePath

type Levels = Sequence[object] | Mapping[Any, Sequence[object]]


class Responses:
    """Persons' answers to items.

    Parameters
    ----------
    frame : DataFrame or array
        A row for each person, or for each pattern if there is a column of counts. Empty cells, NaN
        and ``NA`` are missing answers. An array needs `items`.
    person : str, optional
        The column of person ids. By default the ids are the frame's index.
    count : str, optional
        The column of pattern frequencies. A column named ``count`` is taken as such.
    missing : sequence or mapping by item, optional
        Further codes for a missing answer, such as ``[9, "."]``. In a mapping, the key None stands for all items.
        Those codes are refused in the columns of groups, covariates, weights and clusters, unless the mapping gives
        such a column its own: ``{None: [9], "age": []}``.
    omitted : sequence or mapping by item, optional
        The codes of an item that was given and left unanswered; ``""`` is an empty cell. A `MissBLIM` models these,
        and to all other models they are missing.
    items : sequence of str, optional
        The columns to keep; for an array or digit strings, the names of the positions.
    item, response : str, optional
        For a long table, the columns that hold the item and the answer.
    pattern : str, optional
        The column of digit strings such as ``00101``. A column named ``pattern`` is taken as such.
    levels : sequence or mapping by item, optional
        The allowed answers from lowest to highest, needed where they are words or do not start at 0.
    key : mapping by item, optional
        The right answer, or several, of items whose raw choices are to be scored as 1 and 0.
    group : str, optional
        The column of each person's group. A fit then has a population for each. Groups are sorted by name,
        unless the column is categorical.
    covariates : sequence of str, optional
        Columns of numbers or categories on which mastery or ability depends.
    categorical : sequence of str, optional
        The covariates whose numbers are codes of categories.
    numeric : sequence of str, optional
        The covariates that are numbers, although the frame or the file declares them as categories.
    weight : str, optional
        The column of sampling weights. Persons with the weight 0 are left out, and counted in `notes`.
    cluster : str, optional
        The column of the units that were sampled whole, such as schools.
    occasion : str, optional
        The column of occasions, if a person has rows for each. The items are then named ``"pre, a"``, as
        `Transition` expects.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are text. It is needed only where the table leaves ``1.240`` ambiguous.

    Attributes
    ----------
    items : tuple of str
    persons : Index
    name : str
        That of the file, without its folder, or nothing. A fit keeps it for its report.
    notes : tuple of str
        What was left out or scored while reading. A fit repeats these.

    Examples
    --------
    >>> Responses(pd.DataFrame({"a": [1, 0], "b": [None, 1], "count": [3, 2]})).n_persons
    5
    """

    name = ""
    notes: tuple[str, ...]
    _declared: dict[str, list[str]]

    def __init__(
        self,
        frame: Any,
        *,
        person: str | None = None,
        count: str | None = None,
        missing: Iterable[object] = (),
        omitted: Iterable[object] = (),
        items: Iterable[str] | None = None,
        item: str | None = None,
        response: str | None = None,
        pattern: str | None = None,
        levels: Levels | None = None,
        key: Mapping[str, object] | None = None,
        group: str | None = None,
        covariates: Iterable[str] = (),
        categorical: Iterable[str] = (),
        numeric: Iterable[str] = (),
        weight: str | None = None,
        cluster: str | None = None,
        occasion: str | None = None,
        decimal: str | None = None,
    ) -> None:
        others = {"group": group, "covariates": covariates, "weight": weight, "cluster": cluster, "occasion": occasion}
        missing_codes = parse_codes(missing)
        omitted_codes = parse_codes(omitted)
        key_codes = parse_codes(dict({} if key is None else key))
        options = ColumnOptions(missing_codes, omitted_codes, categorical, numeric, decimal)
        level_codes = parse_codes(levels)
        declarations = (missing_codes, omitted_codes, key_codes, level_codes)
        response_codes = {code for declaration in declarations for codes in declaration.values() for code in codes}
        table = to_wide(frame, person, count, items, item, response, pattern, others, options, response_codes)
        background_names = {name.casefold() for name in table.background.to_frame()} - {*map(str.casefold, table.items)}
        item_codes = {
            name: codes
            for name, codes in missing_codes.items()
            if name is None or name.casefold() not in background_names
        }
        absent = for_items("missing", item_codes, table.items)
        left = for_items("omitted", omitted_codes, table.items)
        right = for_items("key", key_codes, table.items)
        declared = _get_levels_by_item(levels, table.items)
        codes, answers, wrong = zip(
            *(
                encode(
                    table.cells[name],
                    absent.get(name, set()),
                    left.get(name, set()),
                    declared[name],
                    right.get(name),
                    partial(table.locate, item=name),
                    table.number_format,
                )
                for name in table.items
            ),
            strict=True,
        )
        rows, own_item = np.column_stack(codes), list(table.items)
        if table.is_given is not None:
            rows[~table.is_given] = MISSING
        if table.occasions is not None:
            table, rows, own_item = side_by_side(table, rows)
        by_item = dict(zip(declared, answers, strict=True))
        self._hold(table.items, [by_item[name] for name in own_item], rows, table.row_of_person, table.persons)
        self._locate, self.notes = table.locate, table.notes
        self.background = table.background.take(table.row_of_person)
        self._declared = {
            column: own
            for column, name in zip(self.items, own_item, strict=True)
            if (own := declared[name]) and name not in right
        }
        if right:
            self.notes += (f"The key scored these answers as wrong: {quoted(sorted(set().union(*wrong)), 20)}.",)

    def _hold(
        self,
        items: Sequence[str],
        answers: Sequence[Sequence[str]],
        rows: Array,
        row_of_person: Array,
        persons: pd.Index,
    ) -> None:
        self.items = tuple(items)
        self.persons, self.notes, self._declared = persons, (), {}
        self._answers = tuple(tuple(labels) for labels in answers)
        self._rows = frozen(rows)
        self._row_of_person = frozen(row_of_person)

    @classmethod
    def from_patterns(
        cls,
        patterns: Patterns,
        items: Sequence[str],
        levels: Sequence[Sequence[str]],
        persons: Iterable[object] | None = None,
    ) -> Self:
        """Wrap patterns that are already valid; the inverse of `patterns`."""
        data = cls.__new__(cls)
        ids = pd.RangeIndex(len(patterns.of_person)) if persons is None else pd.Index(persons)
        data._hold(items, levels, patterns.values.copy(), patterns.of_person.copy(), ids.rename("person"))
        data._locate, data.background = data._locate_person, patterns.background
        return data

    def _locate_person(self, row: int, item: str) -> str:
        return f"person {self.persons[np.argmax(self._row_of_person == row)]}"

    @property
    def n_persons(self) -> int:
        """Number of persons."""
        return len(self._row_of_person)

    @property
    def groups(self) -> tuple[str, ...]:
        """The names of the groups, in the order in which a fit reports them."""
        return self.background.group_names

    @property
    def marks_omissions(self) -> bool:
        """Whether any answer is marked as omitted, or the answers come from a model that has omissions."""
        return any(OMITTED in own for own in self._answers)

    def __len__(self) -> int:
        return self.n_persons

    def __repr__(self) -> str:
        empty = (self._rows == MISSING).mean(axis=1)[self._row_of_person].mean()
        size = f"{counted(self.n_persons, 'person')}, {counted(len(self.items), 'item')}"
        extras = [counted(len(self.groups), "group")] if self.groups else []
        extras += [f"with {role}" for role in self.background.by_role() if role != "group"]
        return f"Responses({', '.join([size, *extras])}, {empty:.0%} of the answers missing)"

    def to_frame(self) -> pd.DataFrame:
        """A row for each person, indexed by id, with NaN for a missing answer.

        Groups, weights, clusters and covariates come first.

        Returns
        -------
        DataFrame
        """
        columns = {name: column.array for name, column in self.background.to_frame().items()}
        for name, answers, codes in zip(self.items, self._answers, self._rows.T, strict=True):
            numeric = all(map(is_whole, answers))
            is_scored = all(is_whole(answer) or answer == OMITTED for answer in answers)
            values = [int(answer) if is_scored and is_whole(answer) else answer for answer in answers]
            lookup = np.array(values + [np.nan] * int(codes.min() < 0), dtype=None if numeric else object)
            columns[name] = lookup[codes[self._row_of_person]]
        return pd.DataFrame(columns, index=self.persons)

    def write(self, path: FilePath, format: str = "csv") -> None:
        """Write the answers as ``csv``, or without names and ids as ``matrix``, ``kst`` or ``srbt``.

        Parameters
        ----------
        path : str or Path
        format : {"csv", "matrix", "kst", "srbt"}
        """
        frame = self.to_frame()
        if format == "csv":
            write_csv(frame.convert_dtypes().rename_axis(None), path)
        else:
            digits = frame[list(self.items)].apply(pd.to_numeric, errors="coerce").fillna(MISSING).to_numpy(dtype=int)
            write_digits(path, digits, "data", format)

    def with_unanswered(self, items: Sequence[str]) -> Self:
        """The same answers, with those of these items missing that the table does not have."""
        present, data = respelled(self.items, items), copy.copy(self)
        added = tuple(name for name in items if name not in present)
        data.items, data._answers = self.items + added, self._answers + ((),) * len(added)
        data._rows = frozen(np.pad(self._rows, ((0, 0), (0, len(added))), constant_values=MISSING))
        return data

    def patterns(self, items: Sequence[str], levels: Sequence[Sequence[str]]) -> Patterns:
        """Match the data to a model's items and levels, refusing anything else."""
        hint = (
            " Name an id column with person=, a frequency column with count=, other columns with group=, weight= or "
            "covariates=, or the items to keep with items=."
        )
        order = positions(items, self.items, "item", "the responses", hint)
        rows = np.empty((len(self._rows), len(items)), dtype=np.int8)
        for q, (name, allowed, column) in enumerate(zip(items, levels, order, strict=True)):
            answers, codes = self._answers[column], self._rows[:, column]
            declared = self._declared.get(self.items[column], [])
            # Declared levels stand for the model's in their order, unless they are the model's own.
            own = allowed[:-1] if allowed[-1] == OMITTED and OMITTED not in declared else allowed
            is_renamed = len(declared) == len(own) and not set(declared) <= set(allowed)
            known = [*declared, *allowed[len(own) :]] if is_renamed and all(map(is_whole, own)) else allowed
            place = ({} if OMITTED in declared else {OMITTED: MISSING}) | {a: u for u, a in enumerate(known)}
            level = np.array([place.get(match_code(a, place), -2) for a in answers] + [MISSING])
            rows[:, q] = level[codes]
            if rows[:, q].min() < MISSING:
                row = int(rows[:, q].argmin())
                if tuple(own) == ("0", "1") and len(declared) > 2:
                    raise InputError(f"Item {name!r} has the levels {quoted(declared, 10)}. {BINARY_MODEL_ADVICE}")
                location = self._locate(row, self.items[column])
                raise not_a_response(name, location, answers[codes[row]], allowed, set().union(*self._answers))
        return Patterns.of(rows, self._row_of_person, self.background)


def _get_levels_by_item(levels: Levels | None, items: Sequence[str]) -> dict[str, list[str] | None]:
    by_name = dict(levels) if isinstance(levels, Mapping) else {None: levels}
    common = by_name.pop(None, None)
    by_item = dict(zip(respelled(list(map(clean_name, by_name)), items), by_name.values(), strict=True))
    labels = {item: by_item.get(item, common) for item in items}
    return {item: None if values is None else list(map(spelled, values)) for item, values in labels.items()}
