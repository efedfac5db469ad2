"""Parse numbers as spreadsheets format them, and infer a table's decimal mark."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import pandas as pd

from kstbayes.data.names import clean_name

DECIMAL_MARKS = (".", ",")
DECIMAL_ADVICE = "Pass decimal='.' or decimal=',' to name the decimal mark."

_ASCII_SIGNS = {
    **dict.fromkeys(map(ord, "\u2212\u2010\u2011\u2012\u2013"), "-"),  # the minus sign, and dashes
    **dict.fromkeys(map(ord, "\u2019\u2018\u02bc\u00b4\u066c"), "'"),  # apostrophes, and the Arabic thousands separator
    **dict.fromkeys(map(ord, "\u200e\u200f\u061c"), ""),  # direction marks
    **{code + 0xFEE0: chr(code) for code in map(ord, "0123456789+-.,%")},  # full-width forms
    0x066B: ".",  # the Arabic decimal separator
    0x066A: "%",
}
_PLAIN_DECIMAL = re.compile(r"-?\d{1,20}\.(\d{1,2}|\d{4,})")
_DIGIT_SPAN = re.compile(r"(?P<prefix>\D*?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][+-]?\d+)?)(?P<suffix>\D*)")


def _compile_number_pattern(decimal_mark: str) -> re.Pattern[str]:
    separators = ".,' ".replace(decimal_mark, "")
    # Groups of two digits are the Indian format, as in 1,24,000.
    grouped = rf"(?!0)\d{{1,3}}(?P<separator>[{separators}])(?:\d{{2,3}}(?P=separator))*\d{{3}}(?!\d*[eE])"
    return re.compile(rf"(?P<integer>{grouped}|\d*)(?:[{decimal_mark}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?")


_NUMBER_PATTERNS = {mark: _compile_number_pattern(mark) for mark in DECIMAL_MARKS}


class StoredNumber(str):
    """The text of a value that its source stores as a number. Its point is a decimal mark in every locale."""


@dataclass(slots=True)
class ParsedNumber:
    """A number with any text around it, such as ``-1.240 €``."""

    by_mark: dict[str, float]  # the value under each decimal mark that the text allows
    unit: str = ""
    is_grouped: bool = False  # whether it has a thousands separator under every such mark

    def get_value(self, decimal_mark: str) -> float:
        """Return the value under `decimal_mark`, or the only value that the text allows."""
        return self.by_mark[decimal_mark] if decimal_mark in self.by_mark else next(iter(self.by_mark.values()))

    @property
    def is_ambiguous(self) -> bool:
        """Whether the value depends on the decimal mark, as for ``1.240``."""
        return len(set(self.by_mark.values())) > 1

    @property
    def has_numeric_unit(self) -> bool:
        """Whether the unit is absent, a percent sign, or a currency sign with up to three letters, as in ``US$``."""
        if self.unit in ("", "%"):
            return True
        return unicodedata.category(self.unit[-1]) == "Sc" and bool(re.fullmatch(r"[A-Za-z]{0,3}.", self.unit))


def parse_number(value: object) -> ParsedNumber | None:
    """Parse one cell. Return None unless it holds exactly one well-formed, finite number."""
    if isinstance(value, (float, StoredNumber, Real)):
        return ParsedNumber(dict.fromkeys(DECIMAL_MARKS, float(value))) if math.isfinite(float(value)) else None
    text = clean_name(value).translate(_ASCII_SIGNS).removeprefix("'")
    if _PLAIN_DECIMAL.fullmatch(text):  # the usual cell
        return ParsedNumber({".": float(text)})
    span = _DIGIT_SPAN.fullmatch(text)
    if span is None:
        return None
    prefix = span["prefix"].replace(" ", "")
    sign = "-" if "-" in prefix else ""
    unit = re.sub(r"[+-]", "", prefix, count=1) + span["suffix"].strip()
    by_mark = {}
    is_grouped = True
    for mark, pattern in _NUMBER_PATTERNS.items():
        if parts := pattern.fullmatch(span["digits"]):
            integer = re.sub(r"\D", "", parts["integer"])
            by_mark[mark] = float(f"{sign}0{integer}.{parts['fraction'] or 0}{parts['exponent'] or ''}")
            is_grouped &= parts["separator"] is not None
    if not by_mark or not all(map(math.isfinite, by_mark.values())):
        return None
    return ParsedNumber(by_mark, unit, is_grouped)


def get_plain_values(value: object) -> dict[str, float]:
    """Return the value of a number without a unit under each possible decimal mark; nothing for any other cell."""
    number = parse_number(value)
    return {} if number is None or number.unit else number.by_mark


def find_decimal_marks(numbers: Iterable[ParsedNumber | None]) -> set[str]:
    """Return the decimal marks that some number proves, as ``0,35`` and ``1.240.000`` prove the comma."""
    proofs = (number for number in numbers if number and number.has_numeric_unit and len(number.by_mark) == 1)
    return {mark for number in proofs for mark in number.by_mark}


@dataclass(frozen=True, eq=False)
class NumberFormat:
    """The evidence on a table's decimal mark. It is only evaluated if a value is ambiguous."""

    table: pd.DataFrame
    numeric_columns: tuple[str, ...]  # weights, covariates and items; other columns may hold codes such as 3.1
    delimiter: str | None  # of a text file; "," for a table in memory
    declared_mark: str | None

    def _find_marks(self, columns: pd.DataFrame) -> set[str]:
        texts = {value for value in columns.select_dtypes(exclude="number").to_numpy().flat if isinstance(value, str)}
        return find_decimal_marks(map(parse_number, texts))

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that is declared, or that the cells prove without contradiction."""
        if self.declared_mark is not None:
            return self.declared_mark
        marks = self._find_marks(self.table.loc[:, self.table.columns.isin(self.numeric_columns)])
        if not marks:
            marks = self._all_marks
            # Semicolons usually go with decimal commas, and commas with decimal points.
            if (self.delimiter, marks) in ((";", {"."}), (",", {","})):
                return None
        return next(iter(marks)) if len(marks) == 1 else None

    @cached_property
    def _all_marks(self) -> set[str]:
        return self._find_marks(self.table)

    @property
    def defaults_to_point(self) -> bool:
        """Whether nothing suggests decimal commas: the delimiter is a comma, and no cell has a decimal comma."""
        return self.delimiter == "," and "," not in self._all_marks
