"""One person's assessment, and the lengths of simulated ones."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from kstbayes.charts.marks import BLUE, GREY, INK, ORANGE
from kstbayes.plots.style import labelled_rows, legend_below, panels


def plot_assessment(table: pd.DataFrame, answers: Mapping[str, str | None]) -> Any:
    names = [
        f"{name} (skill)" if kind == "skill" else f"{name} = {answers[name]}" if answers.get(name) else name
        for kind, name in table.index
    ]
    figure, ax, y = labelled_rows(names)
    entries = {}
    for words, is_open, colour in (("bounds", False, BLUE), ("bounds that reverse the verdict", True, ORANGE)):
        if (own := (table["open"] == is_open).to_numpy()).any():
            entries[words] = ax.hlines(y[own], table["lower"][own], table["upper"][own], colour, lw=5, alpha=0.7)
    entries["probability"] = ax.plot(table["probability"], y, "o", color=INK, ms=4, clip_on=False)[0]
    ax.axvline(0.5, color=GREY, lw=1, ls=":")
    ax.set(xlim=(0, 1), xlabel="probability of mastery")
    legend_below(figure, entries)
    return figure


def plot_lengths(lengths: pd.Series, n_items: float) -> Any:
    figure, (ax,) = panels(1, size=(6.5, 3.0))
    entries = {
        "adaptive tests": ax.bar(lengths.index, lengths, color=BLUE),
        "the full test": ax.axvline(n_items, color=INK, lw=1, ls="--"),
    }
    ax.set(xlabel="items asked", ylabel="simulated persons", xlim=(-0.6, n_items + 0.6))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_below(figure, entries)
    return figure
