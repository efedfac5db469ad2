"""The Hasse diagram of a structure."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from kstbayes.arrays import Array
from kstbayes.charts.layout import horizontal_positions, state_covers, state_name
from kstbayes.charts.marks import GREY, INK, PALETTE, STATUS_COLOURS
from kstbayes.charts.names import populations_in, state_in_words
from kstbayes.data.names import position_of
from kstbayes.errors import InputError
from kstbayes.limits import require_within
from kstbayes.plots.style import literal
from kstbayes.spec.model import Spec
from kstbayes.structures.states import StateSet

_MOST_STATES = 600
_LABELLED_STATES, _NAME_WIDTH = 40, 20


def plot_fitted(spec: Spec, summary: pd.DataFrame, of: str | None, ax: Any) -> Any:
    """With the state probabilities of one group at one occasion."""
    names, is_state = populations_in(spec), spec.mask_of_kinds("pi")
    chosen = 0 if of is None else position_of(of, names)
    rows = np.split(np.flatnonzero(is_state), len(names))[chosen]
    ax = plot_hasse(spec, summary.iloc[rows].set_axis(np.array(spec.origins)[rows]), ax)
    if names[chosen]:
        ax.set_title(f"{literal(names[chosen])}\n{ax.get_title()}", fontsize=9)
    return ax


def plot_hasse(spec: Spec, summary: pd.DataFrame | None, ax: Any) -> Any:
    """States from bottom to top. Edges that a graded item adds or removes are coloured."""
    if (structure := spec.plain.structure) is None:
        raise InputError(
            "An IRT model never lists its states, so it has no Hasse diagram. Use KSTIRT on the power set."
        )
    require_within(len(structure), _MOST_STATES, "Number of states in a Hasse diagram", "Use plot_order().")
    covers, layer = state_covers(structure)
    points = np.column_stack([horizontal_positions(covers, layer), layer])
    is_small = len(structure) <= _LABELLED_STATES
    if ax is None:
        size = (
            np.clip(3.5 + (1.5 if is_small else 0.3) * np.bincount(layer).max(), 7, 13),
            np.clip(1.5 + 0.65 * layer.max(), 4, 10),
        )
        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.add_collection(
        LineCollection(list(points[np.argwhere(covers)]), colors=GREY, linewidths=0.9 if is_small else 0.35, zorder=1)
    )
    entries = _mark_graded(ax, structure, points, is_small)

    if summary is None:
        ax.scatter(*points.T, s=70 if is_small else 14, color=INK, zorder=3)
        notes, labelled = [""] * len(structure), np.arange(len(structure) if is_small else 0)
    else:
        rows = summary.loc[[f"pi[{label}]" for label in structure.labels]]
        unit = (900 if is_small else 450) / rows["upper"].max()
        colours = [STATUS_COLOURS[status] for status in rows["status"]]
        ax.scatter(
            *points.T,
            s=6 + unit * rows["upper"],
            facecolors="white",
            edgecolors=colours,
            linewidths=0.7,
            zorder=3,
        )
        ax.scatter(*points.T, s=unit * rows["mean"], color=colours, linewidths=0, zorder=4)
        notes = [f"\n{low:.2f} to {high:.2f}" for low, high in zip(rows["lower"], rows["upper"], strict=True)]
        labelled = np.argsort(-rows["mean"].to_numpy())[: len(structure) if is_small else 5]
        entries |= {
            f"probability {status}": Line2D([], [], marker="o", ls="", color=colour)
            for status, colour in STATUS_COLOURS.items()
            if status in set(rows["status"])
        }
        ax.set_title("Disc: posterior mean of the state's probability.\nRing: upper end of its interval.", fontsize=9)
    for state in labelled.tolist():
        box = {"facecolor": "white", "alpha": 0.8, "lw": 0, "pad": 1}
        text = _name(spec, state) + notes[state]
        ax.annotate(
            text,
            points[state],
            (17, 0) if is_small else (6, 18),
            textcoords="offset points",
            va="center",
            fontsize=8,
            bbox=box,
            zorder=2.5,
        )
    ax.set(
        xlim=(points[:, 0].min() - 0.5, points[:, 0].max() + 0.9), ylim=(-0.5, layer.max() + (0.5 if is_small else 1))
    )
    ax.set_axis_off()
    if entries:
        ax.legend(entries.values(), entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    return ax


def _name(spec: Spec, state: int) -> str:
    if spec.plain.population.delineation is None:
        return literal(state_name(spec.plain.structure, state))
    return "\n".join(map(literal, textwrap.wrap(state_in_words(spec, state), _NAME_WIDTH)))


def _mark_graded(ax: Any, structure: StateSet, points: Array, is_small: bool) -> dict[str, Any]:
    entries = {}
    for number, q in enumerate(dict.fromkeys(step.item for step in structure.graded_steps)):
        steps = [step for step in structure.graded_steps if step.item == q]
        pairs = np.concatenate([np.column_stack([step.sources, step.targets]) for step in steps])
        ways = sorted({"forward" if step.new_level > step.level else "backward" for step in steps}, reverse=True)
        style: dict[str, Any] = {
            "color": PALETTE[number % len(PALETTE)],
            "linestyle": "-" if "forward" in ways else (0, (3, 1.5)),
        }
        ax.add_collection(
            LineCollection(points[pairs], linewidths=2 if is_small else 0.7, alpha=0.85, zorder=2, **style)
        )
        entries[f"{'- and '.join(ways)}-graded in {literal(structure.items[q], 24)}"] = Line2D([], [], lw=2, **style)
    return entries
