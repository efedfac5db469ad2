"""Figures of simulation studies."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.charts.marks import BLUE, GREY, INK, ORANGE, PALETTE, RED
from kstbayes.errors import counted
from kstbayes.plots.style import legend_below, literal, panels

_MOST_ROWS = 30
_WIDTH = "mean width of the default interval"


def plot_ranks(ranks: pd.DataFrame, table: pd.DataFrame) -> Any:
    """For each kind of quantity, how far the distribution of ranks departs from the uniform one."""
    kinds = table.groupby("kind", sort=False)
    figure, axes = panels(len(kinds), sharey=True)
    grid, entries = np.linspace(0, 1, 101), {}
    for ax, (kind, rows) in zip(axes, kinds, strict=True):
        limit = rows["limit"].iloc[0]
        entries["within chance, for all quantities together"] = ax.axhspan(-limit, limit, color=GREY, alpha=0.2, lw=0)
        for label, passed in rows["passed"].items():
            excess = np.searchsorted(np.sort(ranks[label]), grid) / len(ranks) - grid
            entries["one quantity" if passed else "miscalibrated"] = ax.plot(
                grid, excess, color=BLUE if passed else RED, lw=0.8, alpha=0.7
            )[0]
        ax.set_title(kind, fontsize=10)
        ax.set_xlabel("rank of the true value", fontsize=9)
    figure.supylabel("distribution function minus uniform", fontsize=9)
    legend_below(figure, entries)
    return figure


def _paired_bars(ax: Any, bars: dict[str, pd.Series], names: Iterable[str]) -> dict[str, Any]:
    """Two bars in each row, the first in orange; an infinite value is named instead."""
    entries, labels = {}, [literal(name, 40) for name in names]
    y = -np.arange(len(labels))
    for (meaning, values), offset, colour in zip(bars.items(), (0.19, -0.19), (ORANGE, GREY), strict=True):
        entries[meaning] = ax.barh(y + offset, values.replace(np.inf, 0), 0.36, color=colour)
        for level in y[np.isinf(values)]:
            ax.text(0, level + offset, " infinite", color=colour, fontsize=7, va="center")
    ax.set_yticks(y, labels)
    ax.set_ylim(y[-1] - 0.6, 0.6)
    return entries


def plot_coverage(table: pd.DataFrame, prob: float) -> Any:
    """Coverage and width of the default and the ordinary intervals."""
    figure, axes = panels(2, size=(4.2, 0.8 + 0.36 * len(table)), sharey=True)
    for ax, measure, title in zip(
        axes, ("coverage", "width"), ("share of true values covered", "mean width"), strict=True
    ):
        bars = {"default interval": table[measure], "ordinary interval": table[f"ordinary_{measure}"]}
        entries = _paired_bars(ax, bars, map(", ".join, table.index))
        ax.set_title(title, fontsize=10)
    entries[f"nominal {prob:.0%}"] = axes[0].axvline(prob, color=INK, ls="--", lw=1)
    legend_below(figure, entries)
    return figure


def plot_gain(widths: pd.DataFrame) -> Any:
    """Interval widths with and without a constraint, for the quantities that gain the most."""
    gains = (widths["free"] - widths["fixed"]).fillna(0)
    shown = widths.loc[gains.sort_values(ascending=False, kind="stable").index[:_MOST_ROWS]]
    figure, (ax,) = panels(1, size=(6.5, 0.8 + 0.3 * len(shown)))
    bars = {f"{literal(widths.columns.name, 40)} fixed": shown["fixed"], "free": shown["free"]}
    legend_below(figure, _paired_bars(ax, bars, shown.index))
    ax.set_xlabel(_WIDTH, fontsize=9)
    if len(shown) < len(widths):
        ax.set_title(f"The {len(shown)} of {len(widths)} quantities that gain the most", fontsize=10)
    return figure


def plot_widths_by_size(widths: pd.DataFrame, goal: float) -> Any:
    """A line for each quantity's interval width against the number of persons; the widest are named."""
    figure, (ax,) = panels(1, size=(7.5, 3.6))
    sizes, entries = widths.columns.to_numpy(dtype=float), {}
    finite = widths[np.isfinite(widths).all(axis=1)].sort_values(widths.columns[-1], ascending=False)
    for number, (label, row) in enumerate(finite.iterrows()):
        is_named = number < 2 * len(PALETTE)
        named = {"color": PALETTE[number % len(PALETTE)], "ls": "-" if number < len(PALETTE) else "--", "zorder": 3}
        style = named if is_named else {"color": GREY, "alpha": 0.5}
        (line,) = ax.plot(sizes, row, marker="o", ms=3, lw=1.2, **style)
        entries[literal(label, 24) if is_named else "others"] = line
    entries["goal"] = ax.axhline(goal, color=INK, ls=":")
    ax.set(xscale="log", xlim=(sizes[0] / 1.2, sizes[-1] * 1.2), xlabel="persons", ylabel=_WIDTH, ylim=(0, None))
    ax.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
    ax.minorticks_off()
    if len(finite) < len(widths):
        ax.set_title(f"Not drawn: {counted(len(widths) - len(finite), 'infinite interval')}", fontsize=10)
    ax.legend(entries.values(), entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    return figure
