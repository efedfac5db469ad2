"""Charts as inline SVG, a panel at a time. Users' names stand outside it, as text that the browser wraps."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup, escape

from kstbayes.arrays import Array
from kstbayes.charts.marks import Axis, Mark, Panel, padded
from kstbayes.display import shortened
from kstbayes.report.content import number

# In pixels. No panel is wider than a phone, so its text never shrinks.
_PER_INCH, _PER_POINT, _WIDEST = 75, 1.2, 350
_CHARACTER, _LINE, _GAP, _PER_TICK = 6.4, 14, 5, 55
_LONGEST_TICK, _FEWEST_STEPS = 12, 5
_KEY = (24, 12)


class Scale(NamedTuple):
    """From values to pixels."""

    limits: Sequence[float]
    pixels: tuple[float, float]

    def __call__(self, values: Any) -> Array:
        shares = (np.asarray(values, dtype=float) - self.limits[0]) / (self.limits[1] - self.limits[0])
        return self.pixels[0] + shares.clip(-100, 100) * (self.pixels[1] - self.pixels[0])


def round_ticks(limits: Sequence[float], most: float) -> dict[float, str]:
    """At the multiples of 1, 2 or 5 times a power of ten."""
    least = (limits[1] - limits[0]) / max(most, _FEWEST_STEPS)
    power = int(np.floor(np.log10(least)))
    step = next(own * 10.0**power for own in (1, 2, 5, 10) if own * 10.0**power >= least)
    values = step * np.arange(np.ceil(limits[0] / step - 1e-9), np.floor(limits[1] / step + 1e-9) + 1)
    return {value: number(value, max(0, -int(np.floor(np.log10(step) + 1e-9)))) for value in values}


def _paint(colour: str) -> str:
    """The style sheet may replace a colour, as it does for the dark mode."""
    return f"var(--c{colour[1:]},{colour})"


def _points(template: str, *columns: Array) -> str:
    rows = np.column_stack(columns)
    return "".join(template.format(*row) for row in rows[np.isfinite(rows).all(axis=1)].tolist())


def _outline(mark: Mark, across: Scale, up: Scale) -> str:
    x, y, size = across(mark.x), up(mark.y), mark.size * _PER_POINT
    if mark.shape == "dots":
        return _points("M{:.1f} {:.1f}h0", x, y)
    if mark.shape == "diamonds":
        r = f"{0.7 * size:.1f}"
        return _points(f"M{{:.1f}} {{:.1f}}m-{r} 0l{r} {r} {r}-{r}-{r}-{r}z", x, y)
    if mark.shape == "bars":
        left, right = (across(np.asarray(mark.x) + side * mark.size / 2) for side in (-1, 1))
        return _points("M{:.1f} {:.1f}H{:.1f}V{:.1f}H{:.1f}z", left, y, right, up(mark.top), left)
    if mark.shape == "band":
        x, y = np.append(x, x[::-1]), np.append(y, up(mark.top)[::-1])
    return _points("L{:.1f} {:.1f}", x, y).replace("L", "M", 1)


def path(mark: Mark, across: Scale, up: Scale) -> str:
    if mark.shape in ("band", "bars", "diamonds"):
        style = f"fill:{_paint(mark.colour)}"
    else:
        style = f"fill:none;stroke:{_paint(mark.colour)};stroke-width:{mark.size * _PER_POINT:.1f}"
        style += ";stroke-dasharray:4 4" * (mark.shape == "dashes") + ";stroke-linecap:butt" * (mark.shape == "range")
    return f'<path d="{_outline(mark, across, up)}" style="{style};opacity:{mark.opacity}"/>'


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def picture(width: float, height: float, content: str, description: str = "") -> Markup:
    """Without a description it only repeats the numbers beside it."""
    role = f'role="img" aria-label="{escape(description)}"' if description else 'aria-hidden="true"'
    return Markup(f'<svg viewBox="0 0 {width:.0f} {height:.0f}" {role}>{content}</svg>')


def key(mark: Mark) -> Markup:
    """The mark's sign in a legend."""
    scales = Scale((0, 1), (0, _KEY[0])), Scale((0, 1), (0, _KEY[1]))
    if mark.shape in ("band", "bars", "range"):
        sign = Mark("band", [0, 1], [0, 0], mark.colour, top=[1, 1], opacity=mark.opacity)
    elif mark.shape in ("dots", "diamonds"):
        sign = Mark(mark.shape, [0.5], [0.5], mark.colour, size=5.5)
    else:
        sign = Mark(mark.shape, [0, 1], [0.5, 0.5], mark.colour)
    return picture(*_KEY, path(sign, *scales))


def _limits(axis: Axis, values: Sequence[Any]) -> Sequence[float]:
    return axis.limits or padded(np.concatenate([np.ravel(own) for own in values if own is not None]).astype(float))


def _ticks(axis: Axis, limits: Sequence[float], pixels: float) -> Mapping[float, str]:
    ticks = round_ticks(limits, pixels / _PER_TICK + 1) if axis.ticks is None else axis.ticks
    return {at: shortened(words, _LONGEST_TICK) for at, words in ticks.items()}


def panel_width(size: tuple[float, float]) -> int:
    return min(_WIDEST, round(size[0] * _PER_INCH))


def panel(shown: Panel, size: tuple[float, float]) -> Markup:
    """The marks with their axes. The name of each row stands above it."""
    width, marks = panel_width(size), shown.marks
    bottom = (size[1] - 0.5) * _PER_INCH
    widths = [np.add.outer(own.x, [-own.size / 2, own.size / 2]) for own in marks if own.shape == "bars"]
    x_limits = _limits(shown.x, [*(own.x for own in marks), *widths])
    y_limits = _limits(shown.y, [values for own in marks for values in (own.y, own.top)])
    y_ticks = _ticks(shown.y, y_limits, 1.5 * bottom)
    names = [textwrap.wrap(name, int(width / _CHARACTER / (1 if name.isascii() else 2))) for name in shown.rows]
    if names:
        row = _LINE * (max(map(len, names)) + 1)
        bottom, y_ticks = _GAP + row * len(names), {}
        y_limits = (len(names) - 1 + _LINE / 2 / row, -1 + _LINE / 2 / row)
    left = _GAP + _CHARACTER * max(map(len, y_ticks.values()), default=0) + _GAP * bool(y_ticks)
    across, up = Scale(x_limits, (left, width - _LINE)), Scale(y_limits, (bottom, _GAP))
    area = f"{left:.0f} 0 {width - left:.0f} {bottom + 1:.0f}"
    parts = [
        f'<svg x="{left:.0f}" width="{width - left:.0f}" height="{bottom + 1:.0f}" viewBox="{area}">',
        *(path(mark, across, up) for mark in marks),
        f'</svg><path class="axis" d="M{left:.0f} {_GAP if y_ticks else bottom:.0f}V{bottom:.0f}H{width - _LINE}"/>',
    ]
    for at, words in _ticks(shown.x, x_limits, width - left).items():
        x = float(across(at))
        parts.append(f'<path class="axis" d="M{x:.1f} {bottom:.0f}v3"/>')
        half = _CHARACTER * len(words) / 2
        parts.append(text(np.clip(x, half, width - half), bottom + _LINE + 1, words))
    for at, words in y_ticks.items():
        parts.append(f'<path class="axis" d="M{left:.0f} {up(at):.1f}h-3"/>')
        parts.append(text(left - _GAP, float(up(at)) + 4, words, "end"))
    for height, lines in enumerate(names):
        parts.append(f'<path class="rule" d="M{left:.0f} {up(height) + _LINE / 2:.1f}H{width - _LINE}"/>')
        above = float(up(height)) - _LINE * np.arange(len(lines))[::-1] - 8
        parts += [text(left, y, line, "start") for y, line in zip(above, lines, strict=True)]
    description = ": ".join(filter(None, [shown.title, " against ".join(filter(None, [shown.y.label, shown.x.label]))]))
    return picture(width, bottom + _LINE + _GAP, "".join(parts), description)
