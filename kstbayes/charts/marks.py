"""The description of a figure: panels of marks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from kstbayes.arrays import Array

# From Okabe and Ito's palette, which stays distinct for colour-blind readers.
BLUE, ORANGE, RED, GREEN, PURPLE, SKY = "#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#56B4E9"
INK, GREY, BROWN = "#222222", "#999999", "#8C6D31"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY, BROWN, "#6A3D9A")
STATUS_COLOURS = {
    "identified": BLUE,
    "weak": PURPLE,
    "assumed": BROWN,
    "bounded": ORANGE,
    "unidentified": RED,
    "fixed": GREY,
}
_MARGIN = 0.04


@dataclass(frozen=True, eq=False)
class Mark:
    """Bands and bars run from `y` to `top`, and the `size` of bars is their width. Other sizes are in points."""

    shape: Literal["line", "dashes", "range", "dots", "diamonds", "band", "bars"]
    x: Any
    y: Any
    colour: str
    label: str = ""  # in the legend
    top: Any = None
    size: float = 1.5
    opacity: float = 1.0


@dataclass(frozen=True)
class Axis:
    label: str = ""
    limits: Sequence[float] | None = None
    ticks: Mapping[float, str] | None = None


@dataclass(frozen=True)
class Panel:
    """With `rows`, the height 0 is that of the first of these names, 1 that of the one below it, and so on."""

    title: str
    marks: Sequence[Mark]
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    rows: Sequence[str] = ()
    is_alarming: bool = False


@dataclass(frozen=True)
class Chart:
    panels: Sequence[Panel]
    note: str = ""
    size: tuple[float, float] = (3.0, 2.6)  # of a panel, in inches
    columns: int = 4

    @property
    def legend(self) -> dict[str, Mark]:
        return {mark.label: mark for panel in self.panels for mark in panel.marks if mark.label}


def padded(values: Array) -> tuple[float, float]:
    """Limits with some room around the finite values."""
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    margin = _MARGIN * max(np.ptp(values), 0.01)
    return values.min() - margin, values.max() + margin
