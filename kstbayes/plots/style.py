"""Helpers that all figures share."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from kstbayes.arrays import Array, evenly_spaced
from kstbayes.display import shortened

_ROW, _CELL, _WIDEST, _MOST_NAMES = 0.22, 0.3, 9.0, 64  # inches, but for the last


def literal(text: object, most: int = 60) -> str:
    """Users' text, which matplotlib will not read as mathematics."""
    return shortened(str(text), most).replace("$", r"\$")


def panels(
    count: int, columns: int = 4, size: tuple[float, float] = (3.0, 2.6), **options: Any
) -> tuple[Any, list[Any]]:
    """A figure with `count` tidy axes in rows."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figsize = max(6.5, size[0] * columns), size[1] * rows + 0.7
    figure, grid = plt.subplots(rows, columns, figsize=figsize, layout="constrained", squeeze=False, **options)
    for ax in grid.flat[count:]:
        ax.remove()
    for ax in grid.flat[:count]:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8)
    return figure, list(grid.flat[:count])


def legend_below(figure: Any, entries: dict[str, Any]) -> None:
    """One legend for the whole figure."""
    columns = min(len(entries), max(2, int(figure.get_figwidth() / 2.2)))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)


def labelled_rows(names: Sequence[object]) -> tuple[Any, Any, Array]:
    """A figure and its axes with a named row for each, from the top, and the rows' heights."""
    figure, (ax,) = panels(1, size=(6.5, 0.7 + _ROW * len(names)))
    ax.set_yticks(y := np.arange(len(names)), [literal(name, 40) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    return figure, ax, y


def labelled_grid(table: pd.DataFrame, **colours: Any) -> tuple[Any, Any, Any]:
    """A figure, its axes and the image of a table's cells. Where there are too many to name, some are."""
    cell = min(_CELL, _WIDEST / max(table.shape))
    figure, (ax,) = panels(1, size=(3 + cell * table.shape[1], max(3.0, 1.4 + cell * len(table))))
    image = ax.imshow(table.to_numpy(dtype=float), interpolation="nearest", **colours)
    for axis, names in ((ax.xaxis, table.columns), (ax.yaxis, table.index)):
        named = evenly_spaced(len(names), _MOST_NAMES)
        axis.set_ticks(named, [literal(name, 24) for name in names[named]])
        axis.set_label_text(names.name or "")
    ax.tick_params(axis="x", rotation=90 * (max(map(len, table.columns)) > 2))
    return figure, ax, image
