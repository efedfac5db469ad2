"""The candidates of an item tree analysis."""

from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from kstbayes.charts.marks import GREY, INK, PALETTE
from kstbayes.plots.style import legend_below, panels


def plot_candidates(table: pd.DataFrame, selected: int) -> Any:
    figure, (ax,) = panels(1, size=(6.5, 3.6))
    x, y, wins = table["pairs"], table["diff"], table["wins"]
    entries = {
        "candidates": ax.plot(x, y, ".-", color=GREY, lw=1)[0],
        "area: share of resamples won": ax.scatter(x, y, 400 * wins, PALETTE[0], alpha=0.5, lw=0, zorder=3),
        "selected": ax.plot(x[selected], y[selected], "x", color=INK, zorder=4)[0],
    }
    ax.set_yscale("log" if y.min() > 0 else "linear")
    ax.set(xlabel="prerequisites", ylabel="diff")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_below(figure, entries)
    return figure
