"""The fit of pairs of items and of persons, and the test's information."""

from typing import Any

import numpy as np
import pandas as pd

from kstbayes.charts.marks import BLUE, GREY, INK, RED
from kstbayes.errors import InputError
from kstbayes.evaluation.information import Information
from kstbayes.plots.style import labelled_grid, legend_below, literal, panels


def plot_residuals(table: pd.DataFrame) -> Any:
    if table["residual"].isna().all():
        raise InputError("No two items with ordered answers vary together, so there are no correlations to draw.")
    names = pd.unique(np.ravel(list(table.index)))
    residuals = table["residual"].unstack().reindex(index=names, columns=names)
    residuals, limit = (
        residuals.fillna(residuals.T).rename_axis(None).rename_axis(columns=None),
        table["residual"].abs().max(),
    )
    figure, _, image = labelled_grid(residuals, cmap="PuOr_r", vmin=-max(limit, 0.1), vmax=max(limit, 0.1))
    figure.colorbar(image, label="observed less expected correlation", shrink=0.8)
    return figure


def plot_person_fit(table: pd.DataFrame) -> Any:
    figure, (ax,) = panels(1, size=(6.5, 3.0))
    table = table[table["answers"] > 0]
    parts = [table["lz"][table["misfit"] == own].clip(-10) for own in (False, True)]
    bars = ax.hist(parts, 40, stacked=True, color=[BLUE, RED])[2]
    ax.set(xlabel="lz: low values are unlikely answers", ylabel="persons")
    legend_below(figure, {"persons who fit": bars[0], "misfits": bars[1]})
    return figure


def plot_information(found: Information) -> Any:
    figure, (left, right) = panels(2, size=(4.2, 3.2), sharex=True)
    table, peaks = found.table, found.items.max().nlargest(3).index
    entries = {
        "the test": left.plot(table["information"], color=BLUE)[0],
        "its interval": left.fill_between(table.index, table["lower"], table["upper"], color=BLUE, alpha=0.25, lw=0),
        "an item": right.plot(found.items, color=GREY, lw=0.8)[0],
    }
    for item in peaks:
        right.plot(curve := found.items[item], color=INK, lw=1)
        right.annotate(literal(item, 24), (curve.idxmax(), curve.max()), ha="center", va="bottom", fontsize=8)
    for ax, title in ((left, "The test"), (right, "Each item alone")):
        ax.set(xlabel="ability", ylabel="information", ylim=(0, 1.05 * ax.get_ylim()[1]), title=title)
    legend_below(figure, entries)
    return figure
