"""Partial orders as layers of boxes. The browser sets their text, so names of any length and script fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, covers_of
from kstbayes.charts.layout import depths, horizontal_positions, state_covers, with_waypoints
from kstbayes.charts.names import populations_in, state_in_words
from kstbayes.report.content import span
from kstbayes.spec.model import Spec
from kstbayes.structures.prerequisites import Prerequisites
from kstbayes.structures.states import StateSet

_MOST_STATES, _MOST_BOXES, _MOST_IN_A_ROW, _MOST_POPULATIONS = 24, 120, 14, 4
_WAYPOINT = 0.15  # of a box's width


class Box(NamedTuple):
    head: str
    lines: Sequence[str] = ()
    is_marked: bool = False


class Layer(NamedTuple):
    """Widths and positions are percentages. In place of a box, None is an edge that passes."""

    boxes: list[tuple[Box | None, float]]
    edges: list[tuple[float, float]]  # from here to the layer below


@dataclass(frozen=True)
class Diagram:
    caption: str
    layers: list[Layer]  # from the top
    loose: list[Box]  # those that are joined to none
    width: float  # in boxes
    kind = "diagram"


def _diagram(caption: str, boxes: Sequence[Box], covers: Array) -> list[Diagram]:
    """None if it would be too wide to read."""
    is_joined = (covers | covers.T).any(axis=0)
    loose, kept = ([boxes[i] for i in np.flatnonzero(own).tolist()] for own in (~is_joined, is_joined))
    if not kept:
        return [Diagram(caption, [], loose, 1)]
    covers = covers[np.ix_(is_joined, is_joined)]
    joined, layer = with_waypoints(covers, depths(covers))
    order, sizes = horizontal_positions(joined, layer), np.where(np.arange(len(layer)) < len(kept), 1, _WAYPOINT)
    if (widest := np.bincount(layer, sizes).max()) > _MOST_IN_A_ROW:
        return []
    layers, x, widths = [], np.zeros(len(layer)), 100 * sizes / widest
    for level in range(layer.max() + 1):
        own = np.flatnonzero(layer == level)
        own = own[np.argsort(order[own])]
        x[own] = 50 + widths[own].cumsum() - widths[own] / 2 - widths[own].sum() / 2
        edges = [(x[high], x[low]) for high in own for low in np.flatnonzero(joined[:, high])]
        layers.append(Layer([(kept[i] if i < len(kept) else None, widths[i]) for i in own], edges))
    return [Diagram(caption, layers[::-1], loose, widest)]


def order_diagram(structure: StateSet, noun: str, notes: dict[str, str]) -> list[Diagram]:
    """Of the items or the skills. A box has the note of its first name."""
    order = Prerequisites.of(structure)
    if len(order.names) > _MOST_BOXES:
        return []
    boxes = [Box(", ".join(own), [notes[own[0]]] if own[0] in notes else [], len(own) > 1) for own in order.names]
    caption = " ".join([f"The order of the {noun}.", *order.reading(noun, structure.noun)])
    return _diagram(caption, boxes, covers_of(order.before))


def state_diagram(spec: Spec, summary: pd.DataFrame) -> list[Diagram]:
    """With each state's share in every group at every occasion. None if there are too many states."""
    structure, names = spec.plain.structure, populations_in(spec)
    if len(structure) > _MOST_STATES:
        return []
    ends = summary.loc[spec.mask_of_kinds("pi"), ["lower", "upper"]].to_numpy().reshape(len(names), -1, 2)
    prefixes = [f"{name}: " * bool(name) for name in names[:_MOST_POPULATIONS]]
    boxes = [
        Box(
            state_in_words(spec, state),
            [x + span(own[state, 0], own[state, 1], 2) for x, own in zip(prefixes, ends, strict=False)],
        )
        for state in range(len(structure))
    ]
    held = "the items that are mastered" if spec.plain.population.delineation is None else "the fewest skills behind it"
    caption = (
        f"The states, each named by {held}, with the 94% interval of its share of the persons. Lines lead upwards "
        "to what can be learned next."
    )
    return _diagram(caption, boxes, state_covers(structure)[0])
