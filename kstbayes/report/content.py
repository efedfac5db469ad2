"""What a page is made of. All text is plain, and the template escapes it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from kstbayes.charts.marks import Chart
from kstbayes.display import SMALLEST_P, Hint
from kstbayes.parameters.blocks import kind_of

_LARGE = 1000  # from here on, decimals say nothing


class Cell(NamedTuple):
    text: str
    style: str = ""  # its classes
    drawing: Markup | None = None


@dataclass(frozen=True)
class Table:
    """The first cell of a row names it. `terms` explains the words that the table uses."""

    caption: str
    columns: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    terms: Mapping[str, str] = field(default_factory=dict)
    is_folded: bool = False
    is_searchable: bool = False
    kind = "table"

    @classmethod
    def of(cls, caption: str, frame: pd.DataFrame, terms: Mapping[str, str], is_folded: bool = False) -> Table:
        """With the frame's own labels. A column is aligned as its first cell is."""
        cells = [[cell(x) for x in column] for _, column in frame.astype(object).items()]
        rows = [[Cell(str(name)), *own] for name, *own in zip(frame.index, *cells, strict=True)]
        styles = [next((x.style for x in own if x.text), "") for own in cells]
        heads = [Cell(name, "number" * ("number" in own)) for name, own in zip(frame.columns, styles, strict=True)]
        return cls(caption, [Cell(frame.index.name or ""), *heads], rows, terms, is_folded)


@dataclass(frozen=True)
class Figure:
    caption: str
    chart: Chart
    kind = "figure"


@dataclass(frozen=True)
class Facts:
    entries: Mapping[str, str]
    kind = "facts"


@dataclass(frozen=True)
class Link:
    """To a file beside the page."""

    name: str
    kind = "link"


@dataclass(frozen=True)
class Heading:
    text: str
    kind = "heading"


@dataclass(frozen=True)
class Section:
    """Its parts are sentences, or things with a `kind` that the template knows."""

    anchor: str
    title: str
    parts: Sequence[Any]


def for_readers(sentences: Iterable[str]) -> list[str]:
    return [sentence for sentence in sentences if sentence and not isinstance(sentence, Hint)]


def number(value: float, decimals: int = 3) -> str:
    """Never with an exponent, and nothing for NaN."""
    if not np.isfinite(value):
        return "" if np.isnan(value) else "\N{MINUS SIGN}∞" if value < 0 else "∞"
    return f"{value:z,.{0 if abs(value) >= _LARGE else decimals}f}".replace("-", "\N{MINUS SIGN}")


def span(lower: float, upper: float, decimals: int = 3) -> str:
    return "" if np.isnan([lower, upper]).any() else f"{number(lower, decimals)} to {number(upper, decimals)}"


def choose_decimals(label: object, lower: float, upper: float, decimals: int = 3) -> int:
    """Return `decimals`, or for an effect of a covariate enough to show two digits of its interval's width."""
    finite_ends = [abs(end) for end in (lower, upper) if np.isfinite(end)]
    size = upper - lower if len(finite_ends) == 2 else sum(finite_ends)
    if kind_of(str(label)) != "effect" or size <= 0:
        return decimals
    return max(decimals, 1 - int(np.floor(np.log10(size))))


def spans(table: pd.DataFrame, prefix: str = "", decimals: int = 3) -> list[Cell]:
    """The intervals of a table with ``lower`` and ``upper``."""
    rows = zip(table.index, table[f"{prefix}lower"], table[f"{prefix}upper"], strict=True)
    return [
        Cell(span(lower, upper, choose_decimals(label, lower, upper, decimals)), "number")
        for label, lower, upper in rows
    ]


def numbers(values: Iterable[float], decimals: int) -> list[Cell]:
    return [Cell(number(value, decimals), "number") for value in values]


def bracketed(text: str) -> Cell:
    """A number that may not be published."""
    return Cell(f"({text})", "number unsure")


def p_values(values: Iterable[float]) -> list[Cell]:
    return [Cell(f"< {SMALLEST_P}" if p < SMALLEST_P else number(p), "number") for p in values]


def flags(values: Iterable[bool], word: str) -> list[Cell]:
    return [Cell(word, "alarm") if own else Cell("") for own in values]


def cell(value: Any) -> Cell:
    if isinstance(value, Cell):
        return value
    if isinstance(value, Integral):
        return Cell(f"{value:,}", "number")
    if isinstance(value, Real):
        return Cell(number(float(value)), "number")
    return Cell("" if pd.isna(value) else str(value))


def frame(index: pd.Index, name: str, columns: Mapping[str, Any]) -> pd.DataFrame:
    """A table from columns that may hold cells."""
    series = {title: pd.Series(list(own), dtype=object) for title, own in columns.items()}
    return pd.DataFrame(series).set_axis(index.rename(name))
