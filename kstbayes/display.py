"""Results that show as sentences and a table, in a terminal and in a notebook."""

import html
import textwrap
from abc import ABC, abstractmethod

import numpy as np
import pandas as pd

SMALLEST_P = 0.001  # that is written out


def format_number(value: float) -> str:
    """Three decimals, or scientific notation where they would hide the number."""
    return f"{value:.3f}" if value == 0 or 1e-3 <= abs(value) < 1e7 else f"{value:.1e}"


def format_plainly(value: float) -> str:
    """Three significant digits, or all of a whole number's, and never an exponent."""
    return f"{value:,.0f}" if abs(value) >= 1000 else np.format_float_positional(value, 3, fractional=False, trim="-")


def format_p(p: float) -> str:
    return f"p < {SMALLEST_P}" if p < SMALLEST_P else f"p = {p:.3f}"


def shortened(text: str, most: int) -> str:
    """A long text keeps both ends, where names differ."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


class Hint(str):
    """A sentence on what to type in Python, which the report's readers are spared."""


def table_html(table: pd.DataFrame) -> str:
    """Render a table with users' text escaped."""
    return str(table.to_html(float_format=format_number, na_rep="", border=0, escape=True))


class Finding(ABC):
    """A result that leads with plain sentences and follows them with a table."""

    @abstractmethod
    def sentences(self) -> list[str]:
        """The finding in words, the verdict first.

        Returns
        -------
        list of str
        """

    @abstractmethod
    def shown_table(self) -> pd.DataFrame:
        """The table printed below the sentences.

        Returns
        -------
        DataFrame
        """

    def __repr__(self) -> str:
        text = "\n".join(textwrap.fill(line, 100, break_on_hyphens=False) for line in self.sentences())
        table = self.shown_table()
        return text if table.empty else f"{text}\n\n{table.to_string(float_format=format_number, na_rep='')}"

    def _repr_html_(self) -> str:
        verdict, *rest = (html.escape(line) for line in self.sentences())
        table = self.shown_table()
        body = f"<p><strong>{verdict}</strong></p>" + "".join(f"<p>{line}</p>" for line in rest)
        # The classes stop notebooks from typesetting a "$" in an item's name.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}{"" if table.empty else table_html(table)}</div>'
