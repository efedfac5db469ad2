"""Read the columns of groups, weights, clusters, covariates and occasions from their raw cells."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.data.answers import ALWAYS_MISSING, CodesByColumn
from kstbayes.data.background import Background, Locate
from kstbayes.data.names import category_name, clean_name, is_whole, respelled, spelled
from kstbayes.data.number_formats import (
    DECIMAL_ADVICE,
    DECIMAL_MARKS,
    NumberFormat,
    ParsedNumber,
    find_decimal_marks,
    get_plain_values,
    parse_number,
)
from kstbayes.data.spreadsheets import unguarded
from kstbayes.data.tables import VariableMetadata
from kstbayes.errors import InputError, counted, listing, quoted, require_choice
from kstbayes.limits import MAX_GROUPS, require_within

_EMPTY_VALUES = (*ALWAYS_MISSING, ".", "N/A", "n/a")
_SPREADSHEET_ERROR = re.compile(r"#(N/?[AV]|ERROR|DIV/0!|[^\W\d]+[!?]|#+)")
_SHORT_CODE = re.compile(r"(\D+ ?)?\d{1,2}[^\d\s]*")  # "Grade 3" and "3a" name categories; "11 years" does not
_DIGITS_AND_SEPARATORS = re.compile(r"[+-]?[\d.,' ]*\d[\d.,' ]*")


@dataclass(frozen=True)
class ColumnOptions:
    """The options of `Responses` that say how to read the cells of these columns."""

    missing: CodesByColumn
    omitted: CodesByColumn
    categorical: Iterable[str]
    numeric: Iterable[str]
    decimal: str | None


class _Column:
    """A column as its distinct values and each row's index into them."""

    def __init__(self, cells: pd.Series, locate: Locate) -> None:
        self.name = str(cells.name)
        self.cells = cells
        self.codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        self.values = distinct.tolist()
        self.is_numeric = pd.api.types.is_numeric_dtype(cells)
        self._locate = locate

    @cached_property
    def texts(self) -> list[str]:
        """The distinct values as names of categories."""
        return [str(unguarded(category_name(value))) for value in self.values]

    def describe_value(self, code: int) -> str:
        """Return the start of an error message that names the column, the value and its first row."""
        location = self._locate(int(np.argmax(self.codes == code)))
        return f"The column {self.name!r} holds {clean_name(self.values[code])!r} in {location}"

    def describe_rows(self, is_selected: Sequence[bool]) -> str:
        """Return the first row that holds a selected value, and the number of such rows."""
        rows = np.flatnonzero(np.array(is_selected)[self.codes])
        return f"{self._locate(int(rows[0]))} ({counted(len(rows), 'row')} in all)"

    @cached_property
    def numbers(self) -> list[ParsedNumber | None]:
        """The distinct values as numbers, with TRUE and FALSE as 1 and 0."""
        return [parse_number(value) or parse_number(spelled(value)) for value in self.values]


class BackgroundReader:
    """Reads the `columns` of each role, and collects `notes` on the decisions that it takes."""

    def __init__(
        self,
        columns: Mapping[str, Any],
        options: ColumnOptions,
        number_format: NumberFormat,
        metadata: Mapping[str, VariableMetadata],
    ) -> None:
        if options.decimal is not None:
            require_choice("decimal", options.decimal, DECIMAL_MARKS)
        self.columns = columns
        self.number_format = number_format
        self.notes: list[str] = []
        self._options = options
        self._metadata = metadata
        self._weights: pd.Series | None = None
        self._categorical = self._resolve_covariates("categorical", options.categorical)
        self._numeric = self._resolve_covariates("numeric", options.numeric)
        if conflicts := self._categorical & self._numeric:
            raise InputError(f"{quoted(sorted(conflicts))} is in both categorical= and numeric=. Choose one.")

    def _resolve_covariates(self, option: str, names: Iterable[str]) -> set[str]:
        covariates = self.columns.get("covariates", [])
        requested = [names] if isinstance(names, str) else names
        resolved = respelled([clean_name(name) for name in requested], covariates)
        if unknown := [name for name in resolved if name not in covariates]:
            raise InputError(f"{option}= names {quoted(unknown)}, which must be in covariates= too.")
        return set(resolved)

    def find_weighted_rows(self, frame: pd.DataFrame, locate: Locate, rows: Array, ids: pd.Index | None) -> Array:
        """Read the weights, and return a mask of the rows whose weight is not 0.

        `rows` lists the row of each person. If a person may have several rows, `ids` holds each row's person.
        """
        if "weight" not in self.columns:
            return np.ones(len(frame), dtype=bool)
        column = self._load_column(frame[self.columns["weight"]], locate, "weight")
        weights = self._read_numbers(column, "")
        if (weights < 0).any():
            row = int((weights < 0).argmax())
            raise InputError(f"The weight in {locate(row)} is {weights[row]:g}, and must be 0 or positive.")
        is_weighted = (weights > 0).to_numpy()
        if not is_weighted[rows].any():
            raise InputError(f"All weights in the column {column.name!r} are 0, so there are no persons.")
        zero_count = int((~is_weighted[rows]).sum())
        if zero_count and ids is not None:
            person_codes, persons = pd.factorize(ids)
            Background(weight=weights).require_same_within(person_codes, persons, locate)
            zero_count = ids[~is_weighted].nunique()
        if zero_count:
            self.notes.append(f"Left out: {counted(zero_count, 'person')} with a weight of 0.")
        self._weights = weights[is_weighted].reset_index(drop=True)
        return is_weighted

    def read_background(self, frame: pd.DataFrame, locate: Locate) -> tuple[Background, pd.Series | None]:
        """Return the background and the occasion of each row. `frame` has the rows that `find_weighted_rows` chose."""
        categories = {}
        for role in ("occasion", "group", "cluster"):
            if role in self.columns:
                categories[role] = _read_categories(self._load_column(frame[self.columns[role]], locate, role))
        for role in categories.keys() - {"cluster"}:
            suggestion = "Merge some, or name the column with cluster= or covariates=."
            group_count = len(categories[role].cat.categories)
            require_within(group_count, MAX_GROUPS, f"Number of groups in {self.columns[role]!r}", suggestion)
        covariates = [
            self._read_covariate(self._load_column(frame[name], locate, "covariates"))
            for name in self.columns.get("covariates", ())
        ]
        background = Background(
            group=categories.get("group"),
            weight=self._weights,
            cluster=categories.get("cluster"),
            covariates=pd.concat(covariates, axis=1) if covariates else None,
        )
        return background, categories.get("occasion")

    def _load_column(self, cells: pd.Series, locate: Locate, role: str) -> _Column:
        """Factorize a column, and reject its empty cells, error cells and missing codes."""
        column = _Column(cells, locate)
        is_empty = list(map(pd.isna if column.is_numeric else _is_empty, column.values))
        if any(is_empty):
            raise InputError(
                f"The column {column.name!r} has no value in {column.describe_rows(is_empty)}. Fill it in, or leave "
                "those persons out."
            )
        if role != "occasion":  # the model names its occasions, and rejects any other
            self._reject_missing_codes(column, role)
        return column

    def _reject_missing_codes(self, column: _Column, role: str) -> None:
        by_name = {name.casefold(): codes for name, codes in self._options.missing.items() if name is not None}
        common_codes = self._options.missing.get(None, set()) | self._options.omitted.get(None, set())
        codes = by_name.get(column.name.casefold(), common_codes)
        if role == "weight":
            codes = codes - {"0"}
        if not codes:
            return
        code_by_number = {number: code for code in codes for number in get_plain_values(code).values()}
        code_by_word = {code.casefold(): code for code in codes}
        texts = []  # the code that each value equals, or ""
        for value, number in zip(column.values, column.numbers, strict=True):
            equal_codes = [code_by_number[x] for x in number.by_mark.values() if x in code_by_number] if number else []
            texts.append(equal_codes[0] if equal_codes else code_by_word.get(clean_name(value).casefold(), ""))
        present_codes = set(texts) - {""}
        if role == "cluster" and codes is common_codes:
            # Clusters are numbered consecutively, so 9 between 8 and 10 is a cluster.
            numbers = {int(text) for text in column.texts if is_whole(text)}
            ordinary = {number for number in numbers if str(number) not in codes}
            cluster_codes = {code for code in present_codes if _continues_sequence(code, numbers, ordinary)}
            if cluster_codes:
                self.notes.append(
                    f"In {column.name!r}, the missing code {listing(sorted(cluster_codes))} was taken as a cluster, "
                    "because the clusters are numbered consecutively around it."
                )
            present_codes -= cluster_codes
        if present_codes:
            rows = column.describe_rows([text in present_codes for text in texts])
            raise InputError(
                f"The column {column.name!r} holds the missing code {listing(sorted(present_codes))} in {rows}. Fill "
                "it in, or leave those persons out. If it is an ordinary value there, give the column its own codes: "
                f"missing={{None: [...], {column.name!r}: []}} (on the command line, --missing '{column.name}=')."
            )

    def _read_covariate(self, column: _Column) -> pd.Series:
        """Read numbers or categories. One number makes a column numeric, so that a stray word is an error."""
        if column.name in self._categorical:
            return _read_categories(column)
        if column.name not in self._numeric:
            has_numbers = any(number and number.has_numeric_unit for number in column.numbers)
            if isinstance(column.cells.dtype, pd.CategoricalDtype):
                return _read_categories(column)
            if has_numbers and self._is_declared_categorical(column):
                return _read_categories(column)
            if not has_numbers and not _looks_numeric(column):
                return _read_categories(column)
        return self._read_numbers(column, " If the column holds categories, name it in categorical=.")

    def _is_declared_categorical(self, column: _Column) -> bool:
        """Whether SPSS calls a variable nominal, or a variable without a declared measure has only labelled values."""
        metadata = self._metadata.get(column.name)
        if metadata is None:
            return False
        labels = {spelled(value): label for value, label in metadata.value_labels.items()}
        used_labels = [f"{text} = {labels[text]}" for text in sorted(column.texts, key=_get_sort_key) if text in labels]
        is_fully_labelled = len(used_labels) == len(column.texts)
        legend = f" ({listing(used_labels)})" if used_labels else ""
        if metadata.measure == "nominal" or (metadata.measure == "unknown" and is_fully_labelled):
            reason = "declares it nominal" if metadata.measure == "nominal" else "labels all its values"
            self.notes.append(
                f"The covariate {column.name!r} was read as categories, because the file {reason}{legend}. For one "
                "linear term, name it in numeric=."
            )
            return True
        if used_labels:
            self.notes.append(
                f"The covariate {column.name!r} was read as numbers, although it has value labels{legend}. For "
                "categories, name it in categorical=."
            )
        return False

    def _read_numbers(self, column: _Column, advice: str) -> pd.Series:
        numbers = []
        for code, number in enumerate(column.numbers):
            if number is None or not number.has_numeric_unit:
                raise InputError(
                    f"{column.describe_value(code)}, {_describe_defect(number, column.texts[code])}{advice}"
                )
            numbers.append(number)
        _require_one_unit(column, numbers)
        decimal_mark = self._choose_decimal_mark(column, numbers)
        values = np.array([number.get_value(decimal_mark) for number in numbers])
        if any(number.unit == "%" for number in numbers):
            values = values / 100
            self.notes.append(f"The percentages in {column.name!r} were read as proportions: 50% is 0.5.")
        return pd.Series(values[column.codes], name=column.name)

    def _choose_decimal_mark(self, column: _Column, numbers: list[ParsedNumber]) -> str:
        """Return the mark for the column's ambiguous values, from the column itself or else from the whole table."""
        declared_mark = self.number_format.declared_mark
        if declared_mark is not None:
            for code, number in enumerate(numbers):
                if declared_mark not in number.by_mark:
                    raise InputError(f"{column.describe_value(code)}, which contradicts decimal={declared_mark!r}.")
            return declared_mark
        ambiguous = {code: number for code, number in enumerate(numbers) if number.is_ambiguous}
        if not ambiguous:
            return "."
        # Read as a decimal mark, a separator gives the smaller value.
        separators = {
            code: min(DECIMAL_MARKS, key=lambda mark: abs(number.by_mark[mark])) for code, number in ambiguous.items()
        }
        column_marks = find_decimal_marks(numbers)
        decimal_mark = None
        if len(column_marks) == 1:
            # 1,250 beside 1.5 may be a typing error, unless other values have thousands separators too.
            if {*separators.values()} == column_marks or any(number.is_grouped for number in numbers):
                decimal_mark = column_marks.pop()
        elif not column_marks:
            decimal_mark = self.number_format.decimal_mark
            # 1.240 beside 985 is how thousands are formatted; a fixed number of decimals would give 985.000.
            has_integers = any(not number.is_ambiguous and number.by_mark["."] != 0 for number in numbers)
            is_point_only = {*separators.values()} == {"."} and not has_integers
            if decimal_mark is None and is_point_only and self.number_format.defaults_to_point:
                decimal_mark = "."
        if decimal_mark is None:
            raise InputError(
                f"{column.describe_value(next(iter(ambiguous)))}, whose separator may mark decimals or thousands. "
                f"{DECIMAL_ADVICE}"
            )
        if grouped_codes := [code for code, separator in separators.items() if separator != decimal_mark]:
            self.notes.append(
                f"In {column.name!r}, {clean_name(column.values[grouped_codes[0]])!r} was read as "
                f"{numbers[grouped_codes[0]].by_mark[decimal_mark]:g}, because the table's decimal mark is "
                f"{decimal_mark!r}."
            )
        return decimal_mark


def _is_empty(value: object) -> bool:
    """Whether a cell is empty, or holds a spreadsheet's error or a usual sign for no value."""
    text = clean_name(value)
    return pd.isna(value) or text in _EMPTY_VALUES or bool(_SPREADSHEET_ERROR.fullmatch(text))


def _continues_sequence(code: str, numbers: set[int], ordinary: set[int]) -> bool:
    """Whether `code` lies in a run of consecutive `numbers` that has `ordinary` values on both sides of it."""
    if not is_whole(code):
        return False
    for step in (-1, 1):
        neighbour = int(code) + step
        while neighbour in numbers and neighbour not in ordinary:
            neighbour += step
        if neighbour not in ordinary:
            return False
    return True


def _looks_numeric(column: _Column) -> bool:
    """Whether text without any valid number is numeric all the same: it is malformed, or has a unit such as "kg"."""
    if len(column.values) < 2:
        return False
    if all(map(_DIGITS_AND_SEPARATORS.fullmatch, column.texts)):
        return True
    numbers = [number for number in column.numbers if number]
    if len(numbers) < len(column.values) or all(map(_SHORT_CODE.fullmatch, column.texts)):
        return False
    has_one_unit = len({number.unit for number in numbers}) == 1
    return has_one_unit or all(number.get_value(".") % 1 for number in numbers)


def _describe_defect(number: ParsedNumber | None, text: str) -> str:
    if number is None and _DIGITS_AND_SEPARATORS.fullmatch(text):
        return "which is no number: its thousands separators or decimal marks are misplaced."
    if number is None:
        return "which is no number."
    if re.search(r"\(.*\)|-$", number.unit):
        return "which is in an accounting format. Write a negative number with a leading minus sign."
    return f"which is a number with the text {number.unit!r}. Remove the unit or the currency code."


def _require_one_unit(column: _Column, numbers: list[ParsedNumber]) -> None:
    """Reject different currencies, and percentages beside plain numbers other than 0."""
    units = [number.unit for number in numbers]
    unit = next(filter(None, units), "")
    for code, number in enumerate(numbers):
        if number.unit != unit and (number.unit or (unit == "%" and any(number.by_mark.values()))):
            raise InputError(f"{column.describe_value(code)}, but other values have the unit {unit!r}. Use one unit.")


def _get_sort_key(text: str) -> tuple[float, str]:
    """Sort numbers by value, and before words."""
    return min(get_plain_values(text).values(), key=abs, default=np.inf), text.casefold()


def _read_categories(column: _Column) -> pd.Series:
    """Order categories as a categorical column does, or else sort them, so that the order of rows is immaterial."""
    texts = column.texts
    if len(set(texts)) < len(texts):
        # Beside the cluster 1, the cluster 1.000 has a thousands separator.
        is_ambiguous = [number and number.is_ambiguous for number in column.numbers]
        texts = [clean_name(column.values[code]) if is_ambiguous[code] else text for code, text in enumerate(texts)]
    spellings: dict[str, str] = {}
    for code, text in enumerate(texts):
        earlier = spellings.setdefault(normalize("NFKC", text).casefold().rstrip("."), text)
        if earlier != text:
            raise InputError(
                f"{column.describe_value(code)}, which may be {earlier!r} in another spelling. Spell them alike, or "
                "clearly differently."
            )
    if isinstance(column.cells.dtype, pd.CategoricalDtype):
        order = np.argsort(column.cells.cat.categories.get_indexer(column.values))
        names = list(dict.fromkeys(texts[code] for code in order))
    else:
        names = sorted(spellings.values(), key=_get_sort_key)
    codes = pd.Index(names).get_indexer(texts)[column.codes]
    return pd.Series(pd.Categorical.from_codes(codes, names), name=column.name)
