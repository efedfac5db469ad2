"""What else is drawn against ability: the accounts of one item, and the states."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from kstbayes import irt
from kstbayes.arrays import thinned
from kstbayes.backends import NUMPY
from kstbayes.charts.curves import shown_abilities
from kstbayes.charts.marks import GREY, INK, PALETTE
from kstbayes.data.names import position_of
from kstbayes.errors import InputError
from kstbayes.plots.style import legend_below, literal, panels
from kstbayes.posterior.core import Posterior
from kstbayes.spec.abilities import curves_of
from kstbayes.spec.model import Spec

_MOST_LISTED_ITEMS = 8


def plot_fan(spec: Spec, posterior: Posterior, item: str) -> Any:
    """Move the asymptotes into the learning curve step by step; the answer curve never changes."""
    point, theta, spec = spec.in_group(posterior.mean_point, 0), shown_abilities(spec, posterior), spec.plain
    q = position_of(item, spec.items)
    c, d = spec.measurement.emission(point, NUMPY)[q, [0, 1], [1, 0]]
    if c + d == 0:
        raise InputError(f"In this model {item!r} has neither guessing nor slipping, so there is no fan.")
    figure, (left, right) = panels(2, size=(4.2, 3.2), sharey=True)
    entries = {}
    for step, share in enumerate(np.linspace(0, 1, 5)):
        moved = irt.reshape_curve(curves_of(spec).mastery_given_ability(point, theta)[q], c, d, share * c, share * d)
        colour = plt.get_cmap("viridis")(0.85 * share)
        entries[f"c = {abs(moved.c):.2f}, slip d = {abs(moved.d):.2f}"] = left.plot(theta, moved.g, color=colour)[0]
        right.plot(theta, moved.probabilities, color=colour, lw=8 - 1.7 * step)
    left.set(title=f"P(mastering {literal(item, 24)}): five accounts", xlabel="ability", ylim=(0, 1))
    right.set(title="P(correct): the same for all five", xlabel="ability")
    legend_below(figure, entries)
    return figure


def plot_states_by_ability(spec: Spec, posterior: Posterior, ax: Any) -> Any:
    """Posterior mean state probabilities, stacked from small to large states."""
    theta, points, spec = shown_abilities(spec, posterior), spec.in_group(thinned(posterior.points, 100), 0), spec.plain
    if spec.structure is None and len(spec.items) > _MOST_LISTED_ITEMS:
        raise InputError(f"{len(spec.items)} independent items have too many states to draw. Use plot_curves.")
    space = curves_of(spec).listed
    shares = curves_of(spec).states_given_ability(points, theta).mean(axis=0).T
    order = np.argsort(space.states.sum(axis=1), kind="stable")
    named = sorted(np.argsort(-shares.max(axis=1))[:10], key=list(order).index)
    colours = dict(zip(named, (*PALETTE, INK, "#F0E442"), strict=False))
    if ax is None:
        ax = plt.subplots(figsize=(7.5, 3.8), layout="constrained")[1]
    bands = ax.stackplot(
        theta,
        shares[order],
        colors=[colours.get(state, GREY) for state in order],
        alpha=0.85,
        edgecolor="white",
        lw=0.2,
    )
    entries = {space.labels[state]: bands[list(order).index(state)] for state in named[::-1]}
    if others := [band for state, band in zip(order, bands, strict=True) if state not in colours]:
        entries["other states"] = others[0]
    digit_order = " ".join(space.items)
    ax.legend(
        entries.values(),
        entries,
        title=literal(digit_order) if len(digit_order) <= 28 else "state",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
        title_fontsize=8,
    )
    ax.set(xlabel="ability", ylabel="probability of each state", xlim=theta[[0, -1]], ylim=(0, 1))
    return ax
