"""The evidence on rows of a Q-matrix and on prerequisites, and what new items would settle."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from kstbayes.charts.marks import BLUE, GREY, INK, ORANGE, RED
from kstbayes.errors import InputError
from kstbayes.plots.style import labelled_grid, labelled_rows, legend_below

_VERDICTS = {"supported": BLUE, "undecided": "#DDDDDD", "refuted": "#F2CFB3"}


def _mark(ax: Any, cells: Any, **style: Any) -> Any:
    rows, columns = np.nonzero(np.asarray(cells))
    return ax.scatter(columns, rows, zorder=3, **style)


def plot_needs(table: pd.DataFrame, needs: pd.DataFrame) -> Any:
    figure, ax, image = labelled_grid(needs, cmap="Blues", vmin=0, vmax=1.25)
    figure.colorbar(image, label="probability that the item needs the skill", values=np.linspace(0, 1, 51), shrink=0.8)
    given, suggested = (np.array([needs.columns.isin(row) for row in table[name]]) for name in ("given", "suggested"))
    entries = {"kept": _mark(ax, given & suggested, s=18, color="white", edgecolor=INK)}
    for words, cells, marker in (("added", suggested & ~given, "P"), ("dropped", given & ~suggested, "X")):
        if cells.any():
            entries[words] = _mark(ax, cells, s=70, color=ORANGE, edgecolor=INK, marker=marker, lw=0.6)
    legend_below(figure, entries)
    return figure


def plot_verdicts(table: pd.DataFrame) -> Any:
    names = pd.unique(np.ravel(list(table.index)))
    codes, assumed = (
        own.astype(float).unstack().reindex(index=names, columns=names)
        for own in (table["verdict"].map(list(_VERDICTS).index), table["in_structure"])
    )
    figure, ax, _ = labelled_grid(codes, cmap=ListedColormap(list(_VERDICTS.values())), vmin=0, vmax=2)
    entries: dict[str, Any] = {verdict: Patch(color=colour) for verdict, colour in _VERDICTS.items()}
    entries["in the model"] = _mark(ax, (assumed == 1) & (codes != 2), s=18, color="white", edgecolor=INK)
    if (is_wrong := (assumed == 1) & (codes == 2)).any(axis=None):
        entries["in the model, refuted"] = _mark(ax, is_wrong, s=60, color=RED, marker="X")
    legend_below(figure, entries)
    return figure


def plot_narrowing(widths: pd.DataFrame, n_persons: int) -> Any:
    if widths.empty:
        raise InputError("No item is added, or no interval is open, so there is nothing to draw.")
    figure, ax, y = labelled_rows(list(widths.index))
    ax.hlines(y, widths["with_items"], widths["now"], GREY, lw=1)
    entries = {
        "now": ax.plot(widths["now"], y, "s", color=ORANGE)[0],
        "with the new items": ax.plot(widths["with_items"], y, "o", color=BLUE)[0],
    }
    ax.set(xlim=(0, None), xlabel=f"width of the 94% interval, with {n_persons:,} simulated persons")
    legend_below(figure, entries)
    return figure
