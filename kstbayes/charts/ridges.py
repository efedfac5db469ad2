"""The posterior's ridges: draws and crests with the analytic curves, and how the draws shrink."""

from functools import cached_property, partial

import numpy as np

from kstbayes.arrays import Array, evenly_spaced
from kstbayes.charts.marks import BLUE, GREY, INK, ORANGE, PURPLE, RED, SKY, Axis, Chart, Mark, Panel, padded
from kstbayes.display import format_plainly
from kstbayes.errors import InputError, counted
from kstbayes.ridges.crest import Slices, mean_curve, regression
from kstbayes.ridges.diagnosis import RidgeDiagnosis
from kstbayes.ridges.near_ridges import NearRidge

_MOST_PANELS, _MOST_DOTS, _MOST_SHRINKING = 24, 1500, 12
_END = 4.5


def ridges_chart(diagnosis: RidgeDiagnosis) -> Chart:
    """A panel for each trade-off, each direction without a formula, and each near-ridge."""
    kinds = _Panels(diagnosis)
    jobs = [partial(kinds.trade_off, index) for index in range(len(diagnosis.moves))]
    jobs += [partial(kinds.unexplained, labels) for labels in dict.fromkeys(diagnosis.unexplained) if labels]
    jobs += [partial(kinds.near, ridge) for ridge in diagnosis.near_curves]
    if not jobs:
        return Chart([], "The posterior has no ridge to draw.", (5, 0.6))
    note = f"The first {_MOST_PANELS} of {len(jobs)} ridges." * (len(jobs) > _MOST_PANELS)
    return Chart([job() for job in jobs[:_MOST_PANELS]], note)


def _companion(labels: list[str], x: int, change: Array, preferred: tuple[str, ...]) -> int:
    """The quantity to plot against `x`: of the first kind that moves, the one that moves most."""
    change = np.where(np.arange(len(labels)) == x, 0, change)
    for prefix in (*preferred, ""):
        candidates = change * np.char.startswith(labels, prefix)
        if candidates.max() > 1e-7:
            break
    return int(candidates.argmax())


class _Panels:
    def __init__(self, diagnosis: RidgeDiagnosis) -> None:
        self._diagnosis, self._posterior = diagnosis, diagnosis.posterior
        # The draws as they were, and the most magnified ones if there are any.
        self._clouds = diagnosis.clouds[:1] + diagnosis.clouds[1:][-1:]

    @cached_property
    def _slices(self) -> list[Slices]:
        return [Slices(self._posterior.spec, self._diagnosis.moves, cloud.points) for cloud in self._clouds]

    @cached_property
    def _values(self) -> list[Array]:
        return [self._posterior.spec.values(cloud.points) for cloud in self._clouds]

    def _draws(self, clouds: list[Array], x: int, y: int) -> list[Mark]:
        """Each of `clouds` is (draw, label)."""
        marks, styles = [], (("draws, ", SKY, 2.5, 0.4), ("magnified to ", BLUE, 3.2, 0.8))
        for values, cloud, (name, colour, size, opacity) in zip(clouds, self._clouds, styles, strict=False):
            shown, label = values[evenly_spaced(len(values), _MOST_DOTS)], name + counted(cloud.n_persons, "person")
            marks.append(Mark("dots", shown[:, x], shown[:, y], colour, label, size=size, opacity=opacity))
        pairs = clouds[0][:, [x, y]]
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        if len(pairs) > 10:
            central, crest = regression(pairs[:, 0], pairs[:, 1])
            shown = evenly_spaced(len(crest), 60)
            marks.append(Mark("dashes", pairs[central, 0][shown], crest[shown], INK, "the draws' crest", size=1.2))
        return marks

    def trade_off(self, index: int) -> Panel:
        spec, move = self._posterior.spec, self._diagnosis.moves[index]
        is_sliced, row = len(self._clouds) > 1, self._diagnosis.table.loc[move.name]
        curve = spec.values(mean_curve(move, self._slices[-1].middle if is_sliced else self._posterior.points))
        x, item = spec.labels.index(move.pivot), move.pivot.partition("[")[2]
        preferred = ("mastery[",) if move.item is not None else (f"b[{item}", "b[")
        y = _companion(spec.labels, x, np.nan_to_num(np.ptp(curve, axis=0)), preferred)
        # Magnified draws fall onto one curve only if the other ridges that move the same quantity are held still.
        is_shared = is_sliced and sum(other.item == move.item for other in self._diagnosis.moves) > 1
        clouds = [slices.along(index) for slices in self._slices] if is_shared else self._values
        marks = self._draws(clouds, x, y)
        marks.append(Mark("line", curve[:, x], curve[:, y], ORANGE, "analytic curve", size=1.1))
        if not move.unbounded:
            marks.append(Mark("diamonds", curve[[0, -1], x], curve[[0, -1], y], RED, "its ends", size=_END))
        # Curves that belong to no item run off to infinity.
        seen = np.vstack([own[:, [x, y]] for own in (*clouds, *[curve] * (move.item is not None))])
        across, up = padded(seen[:, 0]), padded(seen[:, 1].clip(0, 1) if is_shared else seen[:, 1])
        verdict = row["evidence"] if row["passed"] else f"fails on {row['failed_on']}"
        axes = Axis(spec.labels[x], across), Axis(spec.labels[y] + "\nother ridges held" * is_shared, up)
        return Panel(f"{move.name}: {verdict}", marks, *axes, is_alarming=not row["passed"])

    def unexplained(self, involved: tuple[str, ...]) -> Panel:
        posterior, clouds = self._posterior, self._values
        spec, x = posterior.spec, posterior.spec.labels.index(involved[0])
        with np.errstate(invalid="ignore"):
            deviations = clouds[-1] - clouds[-1].mean(axis=0)
            correlation = np.nan_to_num(np.abs(deviations[:, x] @ deviations) / np.linalg.norm(deviations, axis=0))
        y = _companion(spec.labels, x, correlation * np.isin(spec.labels, involved), ())
        traced = np.stack([spec.values(posterior.mean_point | w)[:, [x, y]] for w in posterior.bounds.witnesses])
        extremes = np.stack([traced[..., 0].argmin(axis=0), traced[..., 0].argmax(axis=0)])
        ends = np.take_along_axis(traced, extremes[..., None], axis=0).reshape(-1, 2)
        marks = [
            *self._draws(clouds, x, y),
            Mark("dots", ends[:, 0], ends[:, 1], RED, "ends traced numerically", size=2.5),
        ]
        return Panel("no formula", marks, Axis(spec.labels[x]), Axis(spec.labels[y]))

    def near(self, ridge: NearRidge) -> Panel:
        spec, evidence = self._posterior.spec, self._diagnosis.near.loc[ridge.name, "evidence"]
        x, y = (spec.labels.index(label) for label in (ridge.parameter, "b" + ridge.parameter[1:]))
        curve = spec.values(ridge.curve)
        marks = [
            *self._draws(self._values, x, y),
            Mark("line", curve[:, x], curve[:, y], ORANGE, "analytic curve, ability scale refitted", size=2),
            Mark("diamonds", curve[-1:, x], curve[-1:, y], RED, "its end", size=_END),
        ]
        return Panel(f"{ridge.name} near-ridge: {evidence}", marks, Axis(spec.labels[x]), Axis(spec.labels[y]))


def spreads_chart(diagnosis: RidgeDiagnosis) -> Chart:
    """Each principal SD against the number of persons, on logarithmic axes."""
    if diagnosis.directions is None:
        raise InputError("These draws were not magnified. Plot those of fit.magnify().ridges(), with random abilities.")
    persons, n_staying = diagnosis.spreads.index, diagnosis.directions.n_staying
    x, spreads = np.log10(persons), np.log10(diagnosis.spreads.to_numpy().T[: n_staying + _MOST_SHRINKING])
    staying = (
        ORANGE if n_staying <= diagnosis.n_predicted else PURPLE,
        "does not shrink" if diagnosis.n_seen is None else "does not shrink: a ridge",
    )
    guide = spreads[:, 0].min() + np.log10(0.6) - (x - x[0]) / 2
    marks = [Mark("dashes", x, guide, GREY, "one over the root of the persons", size=1)]
    for index, own in enumerate(spreads):
        colour, label = staying if index < n_staying else (BLUE, "shrinks")
        marks += [Mark("line", x, own, colour, label, size=1.2), Mark("dots", x, own, colour, size=3.5)]
    low, high = padded(np.append(spreads, guide))
    rounded = [step * 10.0**power for power in range(int(low) - 1, int(high) + 2) for step in (1, 3)]
    sds = {np.log10(sd): format_plainly(sd) for sd in rounded if low < np.log10(sd) < high}
    sizes = {at: f"{size:,}" for at, size in zip(x, persons, strict=True)}
    seen = "not separated yet" if diagnosis.n_seen is None else f"{diagnosis.n_seen} seen"
    axes = Axis("persons (those beyond the first point simulated)", ticks=sizes), Axis("principal SD", (low, high), sds)
    return Chart([Panel(f"Ridges: {diagnosis.n_predicted} predicted, {seen}", marks, *axes)], size=(6.5, 3.4))
