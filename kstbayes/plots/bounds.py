"""Each parameter's posterior against the interval that can be trusted."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from kstbayes.arrays import Array
from kstbayes.charts.marks import GREEN, INK, STATUS_COLOURS
from kstbayes.errors import InputError, quoted
from kstbayes.limits import require_within
from kstbayes.parameters.blocks import kind_of, main_rows, without_alias
from kstbayes.plots.style import legend_below, literal, panels
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.summary import summarise

_ROWS_IN_A_PANEL = 60


def chosen_rows(table: pd.DataFrame, labels: Iterable[str], aliases: Mapping[str, str]) -> pd.DataFrame:
    """The rows with these labels, or of these kinds."""
    wanted = [without_alias(label, aliases) for label in ([labels] if isinstance(labels, str) else labels)]
    kinds = table.index.map(kind_of)
    if not wanted or set(wanted) - {*table.index, *kinds}:
        raise InputError(f"labels must be rows of the summary or the names {quoted(kinds.unique())}, not {wanted}.")
    return table[table.index.isin(wanted) | kinds.isin(wanted)]


def in_panels(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The rows of each panel, which are of one kind."""
    require_within(len(table), 4000, "Number of parameters in one plot", "Choose some with labels=.")
    return [
        rows.iloc[start : start + _ROWS_IN_A_PANEL]
        for _, rows in table.groupby(kind_of, sort=False)
        for start in range(0, len(rows), _ROWS_IN_A_PANEL)
    ]


def plot_bounds(posterior: Posterior, labels: Iterable[str] | None, prob: float, truth: Array | None) -> Any:
    """A panel for each kind of parameter, and a row for each entry."""
    spec, table = posterior.spec, summarise(posterior, prob)
    table = table.assign(column=np.arange(len(table)), kind=table.index.map(kind_of), truth=truth)
    table = main_rows(table) if labels is None else chosen_rows(table, labels, spec.aliases)
    groups = in_panels(table)
    figure, axes = panels(len(groups), 4 if len(groups) == 4 else 3, (3.6, 0.6 + 0.24 * max(map(len, groups))))
    entries: dict[str, Any] = {}
    for ax, rows in zip(axes, groups, strict=True):
        entries |= _panel(ax, posterior, rows, prob)
    for status in [status for status in STATUS_COLOURS if status in set(table["status"])]:
        entries[f"reported interval: {status}"] = Patch(color=STATUS_COLOURS[status], alpha=0.45, lw=0)
    legend_below(figure, entries)
    return figure


def _panel(ax: Any, posterior: Posterior, rows: pd.DataFrame, prob: float) -> dict[str, Any]:
    y, draws = -np.arange(len(rows)), posterior.values[:, rows["column"]]
    ends = rows[["lower", "upper"]].to_numpy()
    seen = np.concatenate(
        [np.quantile(draws, [0.002, 0.998], axis=0).ravel(), ends[np.isfinite(ends)], rows["truth"].dropna()]
    )
    margin = 0.04 * max(np.ptp(seen), 0.01)
    limits = seen.min() - margin, seen.max() + margin
    shown = ends.clip(*limits)
    ax.barh(
        y,
        shown[:, 1] - shown[:, 0],
        0.8,
        shown[:, 0],
        color=[STATUS_COLOURS[s] for s in rows["status"]],
        alpha=0.45,
        lw=0,
    )
    for side, marker in enumerate("<>"):  # an interval without an end
        endless = np.isinf(ends[:, side])
        ax.scatter(shown[endless, side], y[endless], marker=marker, s=25, color=INK, clip_on=False)
    for level, values in zip(y, draws.T, strict=True):
        if np.ptp(values) > 1e-12:
            heights, edges = np.histogram(values, 25, (values.min(), np.quantile(values, 0.998)))
            ax.stairs(
                level - 0.15 + 0.55 * heights / heights.max(),
                edges,
                baseline=level - 0.15,
                fill=True,
                color=INK,
                alpha=0.3,
                lw=0,
            )
    entries = {
        "posterior": Patch(color=INK, alpha=0.3, lw=0),
        f"ordinary {prob:.0%} interval": ax.hlines(
            y - 0.2, rows["ordinary_lower"], rows["ordinary_upper"], color=INK, lw=1.4
        ),
    }
    ax.scatter(rows["mean"], y - 0.2, s=9, color=INK, zorder=3)
    if rows["truth"].notna().any():
        entries["true value"] = ax.scatter(rows["truth"], y, marker="|", s=170, linewidths=2.2, color=GREEN, zorder=4)
    kind = rows["kind"].iloc[0]
    ax.set_yticks(y, [literal(label.partition("[")[2][:-1], 30) for label in rows.index])
    ax.set(xlim=limits, ylim=(y[-1] - 0.6, 0.6))
    meanings = {"beta": "slip", "eta": "guess", "c": "guess", "d": "slip", "a": "slope", "b": "difficulty"}
    ax.set_title(f"{kind} ({meanings[kind]})" if kind in meanings else kind, fontsize=10)
    return entries
