"""Tables of estimates, in which each row draws its own interval."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from markupsafe import Markup

from kstbayes.arrays import Array
from kstbayes.charts.marks import GREEN, GREY, INK, STATUS_COLOURS, Mark, padded
from kstbayes.report import svg
from kstbayes.report.content import Cell, Table, bracketed, choose_decimals, number, span

STATUSES = {
    "identified": "If the model is right, the data decide this number. Report the estimate with its interval.",
    "weak": "These data hardly settle it, or it could not be checked. Report only the interval.",
    "assumed": "Its estimate depends on an assumption. Report the interval, and name the assumption.",
    "bounded": "No amount of data decides it: all values in a range fit equally well. Report only the interval.",
    "unidentified": "As for bounded, but no formula gives the range, so it was searched for. Report only the interval.",
    "fixed": "The model sets it. It is no estimate.",
}
_WIDTH, _HEIGHT, _INSET, _BINS = 240, 20, 14, 20
_UP = svg.Scale((0, 1), (_HEIGHT - 1, 1))


def _drawing(row: pd.Series, across: svg.Scale, draws: Array | None) -> Markup:
    ends = np.array([row["lower"], row["upper"]]).clip(across.limits[0], across.limits[1])
    marks = [Mark("band", ends, [0, 0], STATUS_COLOURS[row["status"]], top=[1, 1], opacity=0.55)]
    if draws is not None and np.ptp(draws) > 1e-12:
        heights, edges = np.histogram(draws, _BINS)
        tops = 0.9 * heights.repeat(2) / heights.max()
        marks.append(Mark("band", edges.repeat(2)[1:-1], 0 * tops, INK, top=tops, opacity=0.35))
    if "sign" in row:
        marks.append(Mark("line", [0, 0], [0, 1], GREY, size=1))
    if row["status"] in ("identified", "fixed"):
        marks.append(Mark("dots", [row["mean"]], [0.5], INK, size=4))
    if "truth" in row:
        marks.append(Mark("line", [row["truth"]] * 2, [0, 1], GREEN, size=2.2))
    return svg.picture(_WIDTH, _HEIGHT, "".join(svg.path(mark, across, _UP) for mark in marks))


def _ruler(across: svg.Scale) -> Markup:
    ticks = svg.round_ticks(across.limits, 5)
    parts = (
        f'{svg.text(float(across(at)), 12, words)}<path class="axis" d="M{across(at):.1f} 15v5"/>'
        for at, words in ticks.items()
    )
    return svg.picture(_WIDTH, _HEIGHT, "".join(parts))


def interval_table(
    caption: str,
    rows: pd.DataFrame,
    is_sound: bool,
    *,
    draws: Array | None = None,
    more: Mapping[str, Sequence[str]] | None = None,
    is_folded: bool = False,
) -> Table:
    """From rows of a summary, with their (draw, row) `draws`. Unless the fit `is_sound`, no number may be published."""
    seen = rows.filter(["lower", "upper", "mean", "truth"]).to_numpy(dtype=float)
    seen = np.append(seen, [0] * ("sign" in rows))
    decimals = list(map(choose_decimals, rows.index, rows["lower"], rows["upper"], strict=True))
    magnification = 10.0 ** (min(decimals, default=3) - 3)  # `padded` has a minimum margin, meant for probabilities
    across = svg.Scale([end / magnification for end in padded(seen * magnification)], (_INSET, _WIDTH - _INSET))
    more = ({"True value": list(map(number, rows["truth"], decimals, strict=True))} if "truth" in rows else {}) | dict(
        more or {}
    )
    has_valid_interval = is_sound & (rows["misfit"] != "item")
    has_valid_estimate = has_valid_interval & (rows["status"] == "identified")
    if rows["misfit"].any():
        more["Misfit"] = list(rows["misfit"])

    def shown(text: str, may_be_published: bool) -> Cell:
        return Cell(text, "number sure") if may_be_published else bracketed(text)

    cells = [
        [
            Cell(str(label)),
            shown(
                number(row["mean"], decimals[index]),
                row["status"] == "fixed" or has_valid_estimate.iloc[index],
            ),
            Cell("")
            if row["status"] == "fixed"
            else shown(span(row["lower"], row["upper"], decimals[index]), has_valid_interval.iloc[index]),
            Cell(row["status"], f"status {row['status']}"),
            *(Cell(own[index]) for own in more.values()),
            Cell("", "drawing", _drawing(row, across, None if draws is None else draws[:, index])),
        ]
        for index, (label, row) in enumerate(rows.iterrows())
    ]
    columns = [Cell("Quantity"), Cell("Estimate", "number"), Cell("94% interval", "number"), Cell("Status")]
    columns += [*map(Cell, more), Cell("", "drawing", _ruler(across))]
    return Table(caption, columns, cells, is_folded=is_folded)
