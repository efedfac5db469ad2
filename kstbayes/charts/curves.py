"""Item curves, and the density of abilities."""

import itertools
from collections.abc import Iterable

import numpy as np

from kstbayes.arrays import Array, batch_size, take, thinned
from kstbayes.backends import TINY
from kstbayes.charts.marks import INK, PALETTE, Axis, Chart, Mark, Panel
from kstbayes.data.names import position_of
from kstbayes.errors import InputError, require_probability
from kstbayes.estimation.status import BY_DOUBT, OPEN
from kstbayes.posterior.core import Posterior
from kstbayes.spec.abilities import curves_of, success_given_ability
from kstbayes.spec.model import Spec

_MOST_CURVES, _DRAWS = 36, 400
_UNSEEN_TAIL, _MARGIN = 0.002, 0.08


def shown_abilities(spec: Spec, posterior: Posterior) -> Array:
    """Four SDs to either side of the mean ability."""
    grids = [own.population.ability_grid(spec.in_group(posterior.mean_point, g)) for g, own in enumerate(spec.members)]
    low, high = np.min(grids), np.max(grids)
    return np.linspace(low + (high - low) / 6, high - (high - low) / 6, 81)


def _with_band(theta: Array, draws: Array, colour: str, name: str, prob: float) -> list[Mark]:
    low, high = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    band = Mark("band", theta, low, colour, f"{prob:.0%} band", high, opacity=0.25)
    return [Mark("line", theta, draws.mean(axis=0), colour, name), band]


def curves_chart(spec: Spec, posterior: Posterior, items: Iterable[str] | None, prob: float) -> Chart:
    """The probability of a correct answer, with a credible band; doubtful parameters are named in the title."""
    require_probability("prob", prob)
    plain, theta, points = spec.plain, shown_abilities(spec, posterior), thinned(posterior.points, _DRAWS)
    named = plain.items[:_MOST_CURVES] if items is None else [items] if isinstance(items, str) else list(items)
    status = dict(sorted(zip(spec.origins, posterior.status, strict=True), key=lambda own: BY_DOUBT.index(own[1])))
    names = spec.groups if spec.settings.by_group else ("posterior mean",)
    by_group = [success_given_ability(plain, spec.in_group(points, group), theta) for group in range(len(names))]

    def panel(q: int) -> Panel:
        marks = [
            mark
            for name, curves, colour in zip(names, by_group, itertools.cycle(PALETTE), strict=False)
            for mark in _with_band(theta, curves[:, q], colour, name, prob)
        ]
        own = {name: status.get(f"{name}[{plain.items[q]}]") for name in "abcd"}
        doubts = [
            f"{doubt}: {', '.join(name for name in own if own[name] == doubt)}"
            for doubt in ("weak", "assumed", *OPEN)
            if doubt in own.values()
        ]
        return Panel("\n".join([plain.items[q], *doubts]), marks, Axis("ability"), Axis("P(correct)", (0, 1)))

    notes = [f"The first {len(named)} of {len(plain.items)} items."] * (items is None and len(named) < len(plain.items))
    notes += ["The upper asymptote is 1 - d, with d the slip."] * bool(spec.mask_of_kinds("d").any())
    panels = [panel(position_of(item, plain.items)) for item in named]
    return Chart(panels, " ".join(notes), (2.2, 2.0), 6 if len(named) > 15 else 5)


def has_density(spec: Spec) -> bool:
    return not (spec.has_person_parameters or spec.population.coding is not None or spec.population.occasions)


def density_chart(spec: Spec, posterior: Posterior, prob: float) -> Chart:
    """The normal curve has the first group's origin and unit."""
    require_probability("prob", prob)
    if not has_density(spec):
        raise InputError("The density is drawn for random or flexible abilities, without covariates or occasions.")
    points, curves, marks = thinned(posterior.points, _DRAWS), curves_of(spec), []
    grids = [curves.nodes(spec.in_group(posterior.mean_point, g)) for g in range(len(spec.members))]
    tails = [np.interp([_UNSEEN_TAIL, 1 - _UNSEEN_TAIL], weights.cumsum() - weights / 2, x) for x, weights in grids]
    theta = np.min(tails) + np.ptp(tails) * np.linspace(-_MARGIN, 1 + _MARGIN, 241)
    for group, (name, colour) in enumerate(zip(spec.groups or ("posterior mean",), itertools.cycle(PALETTE))):
        draws = (spec.in_group(take(points, draw), group) for draw in range(batch_size(points)))
        density = np.exp([curves.log_density(own, theta) for own in draws])
        marks += _with_band(theta, density / np.trapezoid(density, theta)[:, None].clip(TINY), colour, name, prob)
    origin, unit = (spec.in_group(posterior.mean_point, 0)[name] for name in curves.ability_names[:2])
    normal = np.exp(-0.5 * ((theta - origin) / unit) ** 2) / (unit * np.sqrt(2 * np.pi))
    marks.append(Mark("dashes", theta, normal, INK, "normal", size=1))
    return Chart([Panel("", marks, Axis("ability", theta[[0, -1]].tolist()), Axis("density"))], size=(6.5, 3.6))
