"""The likelihood guard: widen intervals to the values that the data admit, whatever the prior says.

A value is admitted if holding the quantity there costs less than half the chi-square quantile of
log-likelihood. Such sets stay valid where a model is only partly identified (Chen, Christensen and
Tamer 2018), but are poor with few persons, so they are joined with the interval that they guard.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from kstbayes.arrays import Array, Point, batch_size, joined, stacked, take
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.climbing import Summit
from kstbayes.estimation.evidence import Evidence
from kstbayes.estimation.landscape import Landscape, admitted_loss, on_working_scale
from kstbayes.estimation.profile import MARGIN
from kstbayes.parameters.blocks import BY_CLASS, Support
from kstbayes.progress import Progress
from kstbayes.spec.abilities import ability_log_likelihoods
from kstbayes.spec.model import Spec

WELL_BEYOND = 0.5  # of the guarded interval's width
# An interval is of no use if it spans more than this: in its own unit, or for slopes as a ratio.
WIDEST: dict[Support, float] = {
    "probability": 1 / 3,
    "difference": 1 / 2,
    "real": 3.0,
    "positive": 4.0,
    "unknown": np.inf,
}
_ALL_STATES_UP_TO, _MOST_STATES = 32, 64
FEW_PERSONS = 5  # a state that holds fewer is all but empty
_ABILITY_GRID = np.linspace(-8, 8, 161)  # in SDs of the abilities


@dataclass(frozen=True, eq=False)
class Admitted:
    """Points that fit about as well as the best one, as a batch in the terms of `spec`."""

    spec: Spec
    points: Point
    is_far: Array  # whether each lies well beyond some interval, or beyond one that is too wide
    is_normal: bool  # false if the abilities have free weights, and so an arbitrary scale


@dataclass(eq=False)
class Guarded:
    """Intervals after the guard. The arrays run over the model's labels."""

    interval: Array  # (side, label)
    is_checked: Array
    beyond: Array  # how far the data admit values beyond the guarded interval, in its widths
    admitted: list[Admitted] = field(default_factory=list)

    @classmethod
    def unchecked(cls, interval: Array) -> Guarded:
        return cls(interval, np.zeros(interval.shape[1], dtype=bool), np.zeros(interval.shape[1]))

    def widen_states(self, spec: Spec, pi: Array, block: str) -> None:
        """Join these intervals of states or paths, (side, state), with theirs and with those of their profiles."""
        lower, upper = (spec.population.by_state(ends, side, block) for side, ends in enumerate(pi))
        for name in lower:
            rows = spec.mask_of_kinds(name)
            self.interval[:, rows] = joined(self.interval[:, rows], np.array([lower[name], upper[name]]))


class Guard:
    """`tops` and `seeds` are batches of points, as for `Landscape`; the first of `tops` is a typical one.

    `evidence` is what other data add to the log-likelihood.
    """

    def __init__(
        self,
        spec: Spec,
        patterns: Patterns,
        tops: Point,
        seeds: Point | None,
        cores: int,
        evidence: Evidence | None = None,
    ) -> None:
        self._spec, self._typical, self._cores, self._evidence = spec, take(tops, 0), cores, evidence
        self._patterns = patterns.collapsed()
        marginal = spec.with_population(spec.population.marginal())
        self._tops, self._seeds = self._as_marginal(tops), None if seeds is None else self._as_marginal(seeds)
        self.landscape = Landscape(marginal, self._patterns, self._tops, self._seeds, cores, evidence)
        position = {label: index for index, label in enumerate(spec.labels)}
        # With fixed abilities the two models differ in the abilities and in their mean and SD.
        self._own_label = np.array([position.get(label, -1) for label in marginal.labels])

    def _as_marginal(self, points: Point) -> Point:
        return points | self._spec.population.marginal_values(points)

    @cached_property
    def _without_normality(self) -> Landscape | None:
        """The same model with free weights on the ability nodes, if it has rates that normality could decide."""
        spec = self.landscape.spec
        if not (spec.is_measured & ~spec.is_fixed).any() or (population := spec.population.relaxed()) is None:
            return None
        relaxed = spec.with_population(population)
        tops = _with_neutral(relaxed, stacked([self.landscape.summits[0].point, take(self._tops, 0)]))
        seeds = None if self._seeds is None else _with_neutral(relaxed, self._seeds)
        return Landscape(relaxed, self._patterns, tops, seeds, self._cores, self._evidence)

    def as_marginal(self, mask: Array) -> Array:
        """A mask over the model's labels as one over those of the `landscape`."""
        return mask[self._own_label] & (self._own_label >= 0)

    def other_maxima(self, is_decided: Array) -> list[Summit]:
        """See `Landscape.other_maxima`; `is_decided` runs over the model's own labels."""
        with threadpool_limits(1):
            return self.landscape.other_maxima(self.as_marginal(is_decided))

    def differs_at(self, others: list[Summit], prob: float) -> Array:
        """Which of the model's labels have another value at one of these maxima that the data admit."""
        top, differs = self.landscape.summits[0], np.zeros(len(self._spec.labels), dtype=bool)
        for other in others:
            if other.height > self.landscape.threshold(prob):
                differs[self._own_label[self.landscape.differences(top, other) & (self._own_label >= 0)]] = True
        return differs

    def _to_check(self) -> Array:
        """All that is not fixed; but of many states only the fullest, and no profile, since its state stands for it."""
        spec = self._spec
        wanted = ~spec.is_fixed & ~spec.mask_of_kinds("pi_profile", "path_profile") & ~spec.is_personal
        for name in BY_CLASS:
            states = np.flatnonzero(spec.mask_of_kinds(name))
            if len(states) > _ALL_STATES_UP_TO * len(spec.members):
                persons = spec.values(self._typical)[states] * persons_behind(self._patterns, len(states))
                wanted[states] = (persons >= FEW_PERSONS) & ((-persons).argsort(kind="stable").argsort() < _MOST_STATES)
        return wanted

    def widen(self, interval: Array, prob: float, progress: Progress, widening: Array | None = None) -> Guarded:
        """Join `interval`, (side, label), with the values that the data admit at this level, after `widening`."""
        spec, wanted = self._spec, self._to_check()
        widening = np.ones(len(wanted)) if widening is None else widening
        result = Guarded(interval.copy(), wanted.copy(), np.zeros(len(wanted)))
        with progress, threadpool_limits(1):
            report = progress.counter("Checking the likelihood", 2 * int(wanted.sum()))
            is_rate, relaxed = spec.is_measured, self._without_normality
            by_landscape = {self.landscape: wanted} if relaxed is None else {self.landscape: wanted & ~is_rate}
            by_landscape |= {} if relaxed is None else {relaxed: wanted & is_rate}
            for landscape, labels in by_landscape.items():
                self._search(result, landscape, labels, interval, prob, widening, report)
            if spec.has_person_parameters:
                self._check_abilities(result, prob)
        for name in BY_CLASS:
            if (is_state := spec.mask_of_kinds(name)).any():
                result.widen_states(spec, result.interval[:, is_state], name)
                result.is_checked |= spec.mask(spec.population.by_state(wanted[is_state], 1, name))
        result.beyond = measure_excess(spec, interval, result.interval).max(axis=0)
        return result

    def _search(
        self,
        result: Guarded,
        landscape: Landscape,
        wanted: Array,
        interval: Array,
        prob: float,
        widening: Array,
        report: Callable[[], None],
    ) -> None:
        spec, own = landscape.spec, self._own_label
        is_shared = own >= 0
        guarded = np.where(is_shared, interval[:, own], spec.values(landscape.summits[0].point))
        ends = landscape.ends(np.flatnonzero(self.as_marginal(wanted)), guarded, prob, widening[own], report)
        threshold = landscape.threshold(prob)
        summits = [end.summit for end in ends.values()] + [s for s in landscape.summits if s.height >= threshold]
        summits = list({id(summit): summit for summit in summits}.values())
        points = stacked([summit.point for summit in summits])
        # A point that was admitted on the way to one end is admitted for every quantity with no less a design effect.
        counts_for = (
            np.array([[summit.height] for summit in summits]) >= landscape.threshold(prob, widening[own]) - 1e-9
        )
        low, high = (np.where(counts_for, spec.flatten(x), guarded[side]) for side, x in enumerate(spec.spans(points)))
        reached = np.stack([low, high], axis=1)  # (point, side, label)
        beyond = measure_excess(spec, guarded, reached)
        # Without normality the scale of abilities is arbitrary, so only probabilities compare.
        counts = is_shared & (spec.has_support("probability") | (landscape is self.landscape))
        beyond[..., ~counts] = 0
        found = np.where(beyond.max(axis=0) > MARGIN, [low.min(axis=0), high.max(axis=0)], guarded)
        for (label, side), end in ends.items():
            found[side, label] = (min, max)[side](found[side, label], end.value)
        result.interval[:, own[is_shared]] = joined(result.interval[:, own[is_shared]], found[:, is_shared])
        is_new = beyond.max(axis=(1, 2)) > MARGIN
        if is_new.any():
            is_well_beyond = beyond > np.where(is_too_wide(spec, found), MARGIN, WELL_BEYOND)
            # Every point lies beyond the intervals of all but empty states.
            is_far = is_well_beyond[..., self.as_marginal(result.is_checked)].any(axis=(1, 2))
            result.admitted.append(Admitted(spec, take(points, is_new), is_far[is_new], landscape is self.landscape))

    def _check_abilities(self, result: Guarded, prob: float) -> None:
        """Each fixed ability's own profile, with the items at their maximum."""
        spec, top = self.landscape.spec, self.landscape.summits[0].point
        theta = top["theta_mean"] + top["theta_sd"] * _ABILITY_GRID
        heights = ability_log_likelihoods(spec, top, theta, self._patterns.values)
        is_admitted = heights >= heights.max(axis=1, keepdims=True) - admitted_loss(prob)
        # Each end is the first grid point that is refused.
        padded = np.concatenate([[-np.inf], theta, [np.inf]])
        ends = np.array([padded[is_admitted.argmax(axis=1)], padded[::-1][is_admitted[:, ::-1].argmax(axis=1)]])
        is_ability = self._spec.is_personal
        result.interval[:, is_ability] = joined(result.interval[:, is_ability], ends[:, self._patterns.of_person])
        result.is_checked[is_ability] = True


def persons_behind(patterns: Patterns, size: int) -> Array:
    """For each of a block's entries, which run group by group, the persons that its group counts for."""
    return np.repeat([own.mass.sum() for _, _, own in patterns.by_group], size // len(patterns.by_group))


def _with_neutral(spec: Spec, points: Point) -> Point:
    return {name: np.tile(values, (batch_size(points), 1)) for name, values in spec.neutral().items()} | points


def is_too_wide(spec: Spec, interval: Array) -> Array:
    """Which of these intervals, (side, label), are of no use."""
    lower, upper = interval / spec.units
    widest = np.array([WIDEST[block.support] for block, _ in spec.entries])
    return np.where(spec.has_support("positive"), upper > WIDEST["positive"] * lower, upper - lower > widest)


def measure_excess(spec: Spec, interval: Array, reached: Array) -> Array:
    """How far values (..., side, label) lie beyond the interval on their side, in its widths."""
    ends, values = on_working_scale(spec, interval), on_working_scale(spec, reached)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((values - ends) * [[-1], [1]] / np.maximum(ends[1] - ends[0], 1e-9), nan=0.0).clip(0)
