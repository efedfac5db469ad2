"""A partial order as boxes of text, on a figure that is as large as the text needs."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyBboxPatch

from kstbayes.arrays import Array
from kstbayes.charts.layout import horizontal_positions, with_waypoints
from kstbayes.charts.marks import BLUE, GREY, INK, ORANGE

_HINTING = 1.06  # text is this much wider at some resolutions
# In inches.
_PADDING, _GAP, _WIDEST_GAP, _MARGIN = 0.07, 0.12, 0.7, 0.2
_RISE, _RISE_PER_WIDTH = 0.35, 0.04


def _size(text: Any) -> Array:
    return text.get_window_extent().size / text.figure.dpi if text.get_text() else np.zeros(2)


def _centres(order: Array, layer: Array, widths: Array) -> tuple[Array, float]:
    """Each layer's boxes side by side around 0, and the width of all."""
    layers = [own[np.argsort(order[own])] for own in map(np.flatnonzero, layer == np.unique(layer)[:, None])]
    x, whole = np.zeros(len(layer)), max((widths[own] + 2 * _GAP).sum() for own in layers)
    for own in layers:
        room = widths[own] + min(_WIDEST_GAP, (whole - widths[own].sum()) / len(own))
        x[own] = room.cumsum() - room / 2 - room.sum() / 2
    return x, whole


def draw_boxes(
    covers: Array, layer: Array, heads: Sequence[str], bodies: Sequence[str], is_marked: Array, caption: str
) -> Any:
    """The texts must be `literal` already."""
    figure = plt.figure()
    ax = figure.add_axes((0, 0, 1, 1))
    style: dict[str, Any] = {"ha": "center", "color": INK, "zorder": 3}
    titles = [ax.text(0, 0, own, va="top", fontsize=9, weight="bold", **style) for own in heads]
    lists = [ax.text(0, 0, own, va="bottom", fontsize=8, **style) for own in bodies]
    note = ax.text(0, 0, caption, va="top", fontsize=9, **style)
    joined, layer = with_waypoints(covers, layer)
    widths, heights = np.zeros((2, len(layer)))
    for index, (head, body) in enumerate(zip(map(_size, titles), map(_size, lists), strict=True)):
        widths[index] = _HINTING * max(head[0], body[0]) + 2 * _PADDING
        heights[index] = head[1] + body[1] + (3 if body.any() else 2) * _PADDING

    x, width = _centres(horizontal_positions(joined, layer), layer, widths)
    bands = np.array([heights[layer == level].max() for level in range(layer.max() + 1)])
    steps = bands + _RISE + _RISE_PER_WIDTH * width
    y, reach = (steps.cumsum() - steps + bands / 2)[layer], bands[layer] / 2
    # Edges are upright within a layer, so none passes behind another box.
    lines = [
        [(x[low], y[low]), (x[low], y[low] + reach[low]), (x[high], y[high] - reach[high]), (x[high], y[high])]
        for low, high in np.argwhere(joined)
    ]
    ax.add_collection(LineCollection(lines, colors=GREY, linewidths=0.9, zorder=1))
    for index, (title, members) in enumerate(zip(titles, lists, strict=True)):
        corner, colour = (
            (x[index] - widths[index] / 2, y[index] - heights[index] / 2),
            (BLUE, ORANGE)[int(is_marked[index])],
        )
        shape = "round,pad=0,rounding_size=0.06"
        ax.add_patch(
            FancyBboxPatch(corner, widths[index], heights[index], shape, fc="white", ec=colour, lw=1.2, zorder=2)
        )
        title.set_position((x[index], corner[1] + heights[index] - _PADDING))
        members.set_position((x[index], corner[1] + _PADDING))
    note.set_position((0, -_MARGIN))
    half, bottom = max(width, _size(note)[0]) / 2 + _MARGIN, -_size(note)[1] - 2 * _MARGIN
    top = (y + reach).max() + _MARGIN
    ax.set(xlim=(-half, half), ylim=(bottom, top))
    ax.set_axis_off()
    figure.set_size_inches(2 * half, top - bottom)
    return figure
