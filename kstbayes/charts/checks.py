"""Observed statistics against those of simulated data."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from kstbayes.charts.marks import INK, RED, SKY, Axis, Chart, Mark, Panel
from kstbayes.data.names import position_of
from kstbayes.evaluation.checks import PredictiveCheck
from kstbayes.evaluation.item_fit import ItemEvidence
from kstbayes.evaluation.statistics import KINDS

TITLES = dict(
    zip(
        KINDS,
        ("Frequent patterns (persons)", "Sum scores (persons)", "Item means", "Log odds ratios of item pairs"),
        strict=True,
    )
)
MOST_NAMED = 600  # misfits
_SCORE_TICKS = 10
_ROWS, _MOST_CURVES, _CROWDED, _MOST_DRAWN = 16, 36, 64, 3000


def _overview(kind: str, rows: pd.DataFrame, simulated: str) -> Panel:
    axis = Axis("the score", ticks={x: str(x) for x in range(0, len(rows), 1 + len(rows) // _SCORE_TICKS)})
    if kind != "sum score":
        axis = Axis(f"{len(rows):,} statistics, by expected value", ticks={})
        rows = rows.sort_values("expected", ascending=False)
    x, misfit = np.arange(len(rows)), rows["misfit"].to_numpy()
    stride, is_crowded = -(-len(rows) // _MOST_DRAWN), len(rows) > _CROWDED
    if stride > 1:
        axis = Axis(f"{axis.label}; of those that fit, one in {stride} is drawn", ticks={})
    low, high, seen = (rows[name].to_numpy() for name in ("lower", "upper", "observed"))
    is_drawn = x % stride == 0
    marks = [
        Mark("bars", x[is_drawn], low[is_drawn], SKY, simulated, high[is_drawn], stride if is_crowded else 0.8, 0.6),
        Mark("dots", x[is_drawn & ~misfit], seen[is_drawn & ~misfit], INK, "observed", size=1.7 if is_crowded else 3.5),
    ]
    if misfit.any():
        marks.append(Mark("diamonds", x[misfit], seen[misfit], RED, "misfit", size=3.5 if is_crowded else 4.5))
    return Panel(TITLES[kind], marks, axis)


def _named(kind: str, rows: pd.DataFrame, simulated: str) -> Panel:
    y = np.arange(len(rows))
    marks = [
        Mark("range", [low, high], [height] * 2, SKY, simulated, size=7, opacity=0.6)
        for height, low, high in zip(y, rows["lower"], rows["upper"], strict=True)
    ]
    marks.append(Mark("diamonds", rows["observed"], y, RED, "misfit", size=4.5))
    return Panel(f"Misfits: {TITLES[kind].lower()}", marks, rows=list(rows.index), is_alarming=True)


def check_chart(check: PredictiveCheck) -> Chart:
    """A panel for each kind of statistic, and then each misfit in a row with its name."""
    simulated = f"94% of data sets simulated from the {check.source}"
    panels = [_overview(kind, check.table.loc[kind], simulated) for kind in KINDS if kind in check.table.index]
    misfits = check.worst(len(check.table)).query("misfit")
    for kind, rows in check.table[check.table.index.isin(misfits.index[:MOST_NAMED])].groupby("kind", sort=False):
        parts = np.array_split(np.arange(len(rows)), -(-len(rows) // _ROWS))
        panels += [_named(kind, rows.loc[kind].iloc[part], simulated) for part in parts]
    note = f"The worst {MOST_NAMED} of {len(misfits):,} misfits are named." * (len(misfits) > MOST_NAMED)
    return Chart(panels, note, (5.2, 3.1), 2)


def item_fit_chart(evidence: ItemEvidence, items: Iterable[str] | None) -> Chart:
    """Where there are too many items, those with the least p are drawn."""
    table, shares = evidence.table, evidence.curves.shares
    worst = np.sort(np.argsort(table[["p_curve", "p_pairs"]].min(axis=1).to_numpy(), kind="stable")[:_MOST_CURVES])
    named = [items] if isinstance(items, str) else items
    chosen = worst if named is None else [position_of(item, evidence.items) for item in named]
    won, possible = evidence.curves.tallies[0].sum(axis=-1)
    x = won / possible.clip(1)
    data_label = "observed and imputed" if evidence.curves.is_completed else "observed"

    def panel(q: int) -> Panel:
        row, is_seen = table.iloc[q], np.isfinite(shares[1:, :, q]).any(axis=0)
        low, high = np.nanquantile(shares[1:, is_seen, q], [0.03, 0.97], axis=0).reshape(2, -1)
        words, colour = (f"{data_label}, misfit", RED) if row["misfit"] else (data_label, INK)
        marks = [
            Mark("band", x[is_seen], low, SKY, "94% of simulated data sets", high, opacity=0.6),
            Mark("line", x, shares[0, :, q], colour, words, size=1),
            Mark("dots", x, shares[0, :, q], colour, size=3),
        ]
        title = evidence.items[q] + f"\nmisfit: {row['shown_by']}" * bool(row["misfit"])
        axes = Axis("share of all points", (0, 1)), Axis("of the item's points", (0, 1))
        return Panel(title, marks, *axes, is_alarming=bool(row["misfit"]))

    return Chart(list(map(panel, chosen)), size=(2.2, 2.0), columns=6 if len(chosen) > 15 else 5)
