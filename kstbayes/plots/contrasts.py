"""Differences between groups or occasions, with their bounds."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from kstbayes.charts.marks import GREY, INK, STATUS_COLOURS
from kstbayes.parameters.blocks import is_numerous, kind_of
from kstbayes.plots.bounds import chosen_rows, in_panels
from kstbayes.plots.style import legend_below, literal, panels


def plot_contrast(
    table: pd.DataFrame,
    first: object,
    second: object,
    labels: Iterable[str] | None,
    aliases: Mapping[str, str],
    prob: float,
) -> Any:
    """A panel for each kind of quantity. A difference whose sign is decided is drawn solid."""
    table = table[table["status"] != "fixed"]
    table = table[~table.index.map(is_numerous).astype(bool)] if labels is None else chosen_rows(table, labels, aliases)
    groups = in_panels(table)
    figure, axes = panels(len(groups), 4 if len(groups) == 4 else 3, (3.6, 0.9 + 0.24 * max(map(len, groups))))
    entries: dict[str, Any] = {}
    for ax, rows in zip(axes, groups, strict=True):
        y, is_decided = -np.arange(len(rows)), (rows["sign"] != "undecided").to_numpy()
        ends = rows[["lower", "upper"]].to_numpy()
        reach = 1.05 * max(np.abs(ends[np.isfinite(ends)]).max(initial=0), rows["mean"].abs().max(), 0.01)
        ends = ends.clip(-reach, reach)
        colours = [
            (STATUS_COLOURS[own], 0.9 if sure else 0.3) for own, sure in zip(rows["status"], is_decided, strict=True)
        ]
        ax.barh(y, ends[:, 1] - ends[:, 0], 0.7, ends[:, 0], color=colours, lw=0)
        entries[f"ordinary {prob:.0%} interval"] = ax.hlines(
            y, rows["ordinary_lower"], rows["ordinary_upper"], color=INK, lw=1.2
        )
        ax.scatter(rows["mean"], y, s=9, color=INK, zorder=3)
        ax.axvline(0, color=GREY, lw=0.8, zorder=0)
        ax.set_yticks(y, [literal(label.partition("[")[2][:-1], 30) for label in rows.index])
        ax.set(xlim=(-reach, reach), ylim=(y[-1] - 0.6, 0.6))
        ax.set_title(kind_of(rows.index[0]), fontsize=10)
    for status in [status for status in STATUS_COLOURS if status in set(table["status"])]:
        entries[f"reported interval: {status}"] = Patch(color=STATUS_COLOURS[status], alpha=0.9, lw=0)
    entries["pale: the sign is not decided"] = Patch(color=GREY, alpha=0.3, lw=0)
    figure.suptitle(f"{literal(first, 30)} minus {literal(second, 30)}", fontsize=11)
    legend_below(figure, entries)
    return figure
