"""How persons move between occasions, for each skill or item."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, thinned
from kstbayes.backends import NUMPY
from kstbayes.charts.marks import BLUE, GREY, INK, ORANGE, Axis, Chart, Mark, Panel
from kstbayes.data.names import position_of
from kstbayes.errors import InputError
from kstbayes.limits import require_within
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.summary import summarise

_MOST_PANELS, _DRAWS = 60, 200
_GAP, _BAR = 0.08, 0.05
_COLOURS = {"gain": BLUE, "loss": ORANGE, "no change": GREY}


class _Flows:
    """The entries of gain and loss are the items, and then the skills."""

    def __init__(self, posterior: Posterior, prob: float) -> None:
        self.spec, self._points = posterior.spec, thinned(posterior.points, _DRAWS)
        self.occasions, self.n_items = self.spec.population.occasions, len(self.spec.plain.items)
        self._summary, blocks = summarise(posterior, prob), {own.name: own for own in self.spec.members[0].blocks}
        self.names = [label.partition("[")[2][:-1] for label in dict.fromkeys(blocks["gain"].origins)]

    def _rows(self, name: str, n_copies: int, group: int, entry: int) -> pd.DataFrame:
        rows = np.flatnonzero(self.spec.mask_of_kinds(name)).reshape(len(self.spec.members), n_copies, -1)
        return self._summary.iloc[rows[group, :, entry]]

    def changes(self, name: str, group: int, entry: int) -> pd.DataFrame:
        return self._rows(name, len(self.occasions) - 1, group, entry)

    def levels(self, entry: int) -> Sequence[str]:
        own = (*self.spec.plain.measurement.responses, *self.spec.population.core.skill_levels)[entry]
        return ("lacks", "has") if own == ("0", "1") else own

    def tables(self, group: int, entry: int) -> list[Array]:
        """For each transition the posterior mean of the (level before, level after) shares."""
        population, points = self.spec.members[group].population, self.spec.in_group(self._points, group)
        if self.spec.plain.structure is None:
            had = self._rows("mastery", len(self.occasions), group, entry)["mean"]
            gain, loss = (self.changes(kind, group, entry)["mean"] for kind in ("gain", "loss"))
            rows = zip(had, gain, loss, strict=False)
            return [np.array([[1 - h - up, up], [down, h - down]]) for h, up, down in rows]
        if entry < self.n_items:
            weights, levels = population.weights(points, NUMPY), population.class_levels[:, entry :: self.n_items]
        else:
            weights, profiles = population.skill_paths(points)
            levels = profiles[..., entry - self.n_items]
        size, steps = len(self.levels(entry)), itertools.pairwise(levels.astype(int).T)
        return [np.bincount(a * size + b, weights.mean(axis=0), size**2).reshape(size, size) for a, b in steps]


def _bottoms(shares: Array) -> Array:
    return np.cumsum(shares) - shares + _GAP * np.arange(len(shares))


def _bands(t: int, table: Array) -> Iterator[Mark]:
    x = np.linspace(t + _BAR, t + 1 - _BAR, 40)
    ease = (1 - np.cos(np.linspace(0, np.pi, len(x)))) / 2
    starts = _bottoms(table.sum(axis=1))[:, None] + table.cumsum(axis=1) - table
    ends = _bottoms(table.sum(axis=0)) + table.cumsum(axis=0) - table
    for (before, after), share in np.ndenumerate(table):
        kind = "gain" if after > before else "loss" if after < before else "no change"
        low = starts[before, after] + ease * (ends[before, after] - starts[before, after])
        yield Mark("band", x, low, _COLOURS[kind], kind, low + share, opacity=0.25 if before == after else 0.75)


def _panel(flows: _Flows, group: int, entry: int) -> Panel:
    tables, levels, marks, words = flows.tables(group, entry), flows.levels(entry), [], []
    shares = [tables[0].sum(axis=1), *(own.sum(axis=0) for own in tables)]
    for t, table in enumerate(tables):
        marks += list(_bands(t, table))
        prefix = f"{flows.occasions[t + 1]}: " * (len(tables) > 1)
        for kind in ("gain", "loss"):
            if (row := flows.changes(kind, group, entry).iloc[t])["status"] != "fixed":
                words.append(f"{prefix}{kind} {row['lower']:.2f} to {row['upper']:.2f}")
    for t, own in enumerate(shares):
        marks.append(Mark("bars", np.full(len(own), t), _bottoms(own), INK, "", _bottoms(own) + own, 2 * _BAR))
    title = (f"{flows.spec.groups[group]}: " if flows.spec.groups else "") + flows.names[entry]
    heights = dict(zip(_bottoms(shares[0]) + shares[0] / 2, levels, strict=True))
    return Panel(title, marks, Axis("\n".join(words), ticks=dict(enumerate(flows.occasions))), Axis(ticks=heights))


def flow_chart(posterior: Posterior, names: Iterable[str] | None, prob: float) -> Chart:
    if not posterior.spec.population.occasions:
        raise InputError("A flow needs two or more occasions. Fit a kstbayes.Transition.")
    flows, groups = _Flows(posterior, prob), range(len(posterior.spec.members))
    if names is None:
        first = flows.n_items if len(flows.names) > flows.n_items else 0
        entries = list(range(first, len(flows.names)))[: max(1, _MOST_PANELS // len(groups))]
    else:
        entries = [position_of(name, flows.names) for name in ([names] if isinstance(names, str) else names)]
    require_within(len(entries) * len(groups), 4 * _MOST_PANELS, "Number of panels", "Choose fewer items or skills.")
    width = 0.9 + 1.6 * (len(flows.occasions) - 1)
    return Chart(
        [_panel(flows, group, entry) for group in groups for entry in entries],
        f"Bands are posterior means; the figures are {prob:.0%} intervals, which span the ridges.",
        (width, 2.3),
        min(len(entries), 6) if len(entries) > 1 else 4,
    )
