"""Draw a chart with matplotlib."""

import textwrap
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from kstbayes.charts.marks import INK, RED, Chart, Mark, Panel
from kstbayes.plots.style import legend_below, literal, panels

_CHARACTERS_PER_INCH = 12
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "dashes": {"linestyle": (0, (3, 2))},
    "range": {"solid_capstyle": "butt"},
    "dots": {"marker": "o", "linestyle": "", "markeredgewidth": 0},
    "diamonds": {"marker": "D", "linestyle": "", "markeredgewidth": 0},
}


def _wrapped(text: str, inches: float) -> str:
    width = int(_CHARACTERS_PER_INCH * inches)
    return "\n".join(literal(line, width) for part in text.split("\n") for line in textwrap.wrap(part, width))


def _draw_mark(ax: Any, mark: Mark) -> None:
    style = {"color": mark.colour, "alpha": mark.opacity}
    if mark.shape == "band":
        ax.fill_between(mark.x, mark.y, mark.top, lw=0, **style)
    elif mark.shape == "bars":
        ax.bar(mark.x, mark.top - mark.y, mark.size, mark.y, lw=0, **style)
    else:
        ax.plot(mark.x, mark.y, lw=mark.size, markersize=mark.size, **style, **_STYLES[mark.shape])


def _key(mark: Mark) -> Any:
    if mark.shape in _STYLES and mark.shape != "range":
        return Line2D([], [], color=mark.colour, markersize=4.5, **_STYLES[mark.shape])
    return Patch(color=mark.colour, alpha=mark.opacity, lw=0)


def _draw_panel(ax: Any, panel: Panel, size: tuple[float, float]) -> None:
    ax.use_sticky_edges = False
    for mark in panel.marks:
        _draw_mark(ax, mark)
    ax.set_title(_wrapped(panel.title, size[0]), fontsize=9, color=RED if panel.is_alarming else INK)
    sides = (panel.x, ax.xaxis, ax.set_xlim), (panel.y, ax.yaxis, ax.set_ylim)
    for (axis, drawn, set_limits), inches in zip(sides, size, strict=True):
        drawn.set_label_text(_wrapped(axis.label, inches), fontsize=8)
        if axis.ticks is not None:
            drawn.set_ticks(list(axis.ticks), [literal(name, 16) for name in axis.ticks.values()])
        if axis.limits is not None:
            set_limits(axis.limits)
    if panel.rows:
        ax.set_yticks(range(len(panel.rows)), [literal(name, 40) for name in panel.rows])
        ax.set_ylim(len(panel.rows) - 0.4, -0.6)


def draw(chart: Chart) -> Any:
    """A matplotlib figure."""
    figure, axes = panels(max(1, len(chart.panels)), chart.columns, chart.size)
    for ax, panel in zip(axes, chart.panels, strict=False):
        _draw_panel(ax, panel, chart.size)
    if chart.note:
        figure.suptitle(literal(chart.note, 200), fontsize=9)
    if chart.panels:
        legend_below(figure, {literal(label): _key(mark) for label, mark in chart.legend.items()})
    else:
        axes[0].set_axis_off()
    return figure
