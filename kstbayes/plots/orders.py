"""The order on items or skills, and the profiles grouped by the state that they lead to."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from kstbayes.arrays import Array, covers_of
from kstbayes.charts.layout import depths, state_covers, state_name
from kstbayes.errors import InputError
from kstbayes.limits import require_within
from kstbayes.plots.boxes import draw_boxes
from kstbayes.plots.style import literal
from kstbayes.structures.prerequisites import Prerequisites
from kstbayes.structures.skills import Delineation
from kstbayes.structures.states import StateSet

MAX_BOXES = 200
_MOST_PROFILES = 8  # in one box
_BOX_WIDTH, _CAPTION_WIDTH = 24, 70  # characters


def _lines(texts: Iterable[str], width: int) -> str:
    """Long names are wrapped, since cutting them could make two the same."""
    return "\n".join(literal(line, width) for text in texts for line in textwrap.wrap(text, width))


def plot_order(structure: StateSet | None, noun: str) -> Any:
    if structure is None:
        raise InputError("In an IRT model no item is a prerequisite of another, so there is no order to draw.")
    order = Prerequisites.of(structure)
    require_within(len(order.names), MAX_BOXES, f"Number of {noun} in a diagram", "Draw a part of them.")
    covers, is_joint = covers_of(order.before), np.array([len(own) > 1 for own in order.names])
    caption = order.reading(noun, structure.noun)
    heads = [_lines([", ".join(own)], _BOX_WIDTH) for own in order.names]
    return draw_boxes(covers, depths(covers), heads, [""] * len(heads), is_joint, _lines(caption, _CAPTION_WIDTH))


def _names(structure: StateSet) -> tuple[list[str], bool]:
    """Sets of names if all are short, and otherwise digits; and whether they are digits."""
    names = [state_name(structure, state) for state in range(len(structure))]
    are_digits = not set(names).isdisjoint(structure.labels)
    return list(structure.labels) if are_digits else names, are_digits


def _members(names: list[str], members: Array) -> str:
    shown = members if len(members) <= _MOST_PROFILES else members[: _MOST_PROFILES - 1]
    rest = [f"and {len(members) - len(shown):,} more"] if len(shown) < len(members) else []
    return _lines([*(names[profile] for profile in shown), *rest], _BOX_WIDTH)


def plot_classes(delineation: Delineation) -> Any:
    structure, profiles, state_of = delineation.structure, delineation.competence, delineation.state_of_profile
    require_within(len(structure), MAX_BOXES, "Number of states in a diagram of classes", "See model.classes.")
    (states, in_digits), (names, profiles_in_digits) = _names(structure), _names(profiles)
    by_size, sizes = np.argsort(profiles.states.sum(axis=1), kind="stable"), np.bincount(state_of)
    bodies = [_members(names, by_size[state_of[by_size] == state]) for state in range(len(structure))]
    caption = ["Each box is a state, above the profiles that lead to it."]
    if sizes.max() > 1:
        caption.append("No data can tell apart the profiles of an orange box.")
    for noun, own, is_needed in (("state", structure, in_digits), ("profile", profiles, profiles_in_digits)):
        if is_needed:
            caption.append(f"A {noun}'s digits are {', '.join(own.digit_names)}.")
    heads = [_lines([name], _BOX_WIDTH) for name in states]
    covers = state_covers(structure)[0]
    return draw_boxes(covers, depths(covers), heads, bodies, sizes > 1, _lines(caption, _CAPTION_WIDTH))
