"""The likelihood of one model for one data set: its maxima, and the ends of its profiles."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from kstbayes.arrays import Array, Point, batch_size, evenly_spaced, stacked, take
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.ascent import Ascent
from kstbayes.estimation.climbing import Climber, Hold, Summit, to_working, working_limits
from kstbayes.estimation.evidence import Evidence
from kstbayes.estimation.optimisation import starts_for
from kstbayes.estimation.pools import Pools
from kstbayes.estimation.profile import MARGIN, End, Profile
from kstbayes.estimation.table import METHODS
from kstbayes.progress import in_threads
from kstbayes.spec.answers import pattern_log_likelihood
from kstbayes.spec.model import Spec

SAME_HEIGHT, _SIMILAR_HEIGHT = 0.01, 3.0  # in log-likelihood
_LEAST_DIP = 1.0  # between maxima of different heights; with less, the lower may be a climb that stopped early
_ON_THE_WAY = np.linspace(0.1, 0.9, 9)[:, None]
_CHANGES = ("gain", "loss")
_NEAR_END, _SOMEBODY = 2.0, 0.05  # widths of an interval; expected persons
_LEAST_DIFFERENCE = 0.05  # on the working scale


def admitted_loss(prob: float, degrees: int = 1) -> float:
    """Half the chi-square quantile."""
    return float(special.chdtri(degrees, 1 - prob) / 2)


def on_working_scale(spec: Spec, values: Array) -> Array:
    """`to_working` for values of all of the model's labels."""
    parts = np.split(values / spec.units, np.cumsum([len(block.labels) for block in spec.blocks]), axis=-1)
    return np.concatenate([to_working(x, block.support) for block, x in zip(spec.blocks, parts, strict=False)], -1)


class Landscape:
    """`seeds` are points that fit well, such as draws; `tops` are starts that the search for the maximum must try."""

    def __init__(
        self,
        spec: Spec,
        patterns: Patterns,
        tops: Point,
        seeds: Point | None,
        cores: int,
        evidence: Evidence | None = None,
    ) -> None:
        self.spec, self._patterns, self._cores = spec, patterns, cores
        self._tops, self._seeds, self._evidence = tops, seeds, evidence

    @cached_property
    def _climber(self) -> Climber:
        if not self._evidence:
            return METHODS[self.spec].climber(self.spec, self._patterns)
        return Ascent(self.spec, self._patterns, self._evidence)

    def _start(self, batch: Point, index: int) -> Point:
        """Rounded, so that the same draws give the same search after they were saved or reordered."""
        coordinates = self.spec.coordinates(take(batch, index))
        return self.spec.at(coordinates.astype(np.float32).astype(float))

    @cached_property
    def summits(self) -> list[Summit]:
        """Where the climbs from all starts ended, highest first."""
        n_starts = self._climber.n_starts
        starts = [self._start(self._tops, index) for index in range(batch_size(self._tops))]
        if self._seeds is not None:
            starts += [self._start(self._seeds, i) for i in evenly_spaced(batch_size(self._seeds), n_starts // 3)]
        starts += starts_for(self.spec, np.random.default_rng(0), max(0, n_starts - len(starts)))
        found = in_threads(self._climber.maximise, starts, self._cores, lambda: None)
        # Of equally high ones the earliest comes first, whatever the last digits say.
        heights = np.nan_to_num([summit.height for summit in found], nan=-np.inf)
        return [found[index] for index in np.argsort((heights.max() - heights).clip(SAME_HEIGHT), kind="stable")]

    def threshold(self, prob: float, widening: Any = 1.0) -> Any:
        """The least log-likelihood that the data admit at this level; under a survey's `widening`, for each label."""
        return self.summits[0].height - widening * admitted_loss(prob, self.spec.population.profile_degrees)

    def differences(self, first: Summit, second: Summit) -> Array:
        """Which labels differ between two summits."""
        values = on_working_scale(self.spec, self.spec.values(stacked([first.point, second.point])))
        return np.ptp(values, axis=0) > _LEAST_DIFFERENCE

    def other_maxima(self, is_decided: Array) -> list[Summit]:
        """Separate maxima about as high as the first, at which the quantities marked `is_decided` differ."""
        spec, kept = self.spec, self.summits[:1]
        evaluate = pattern_log_likelihood(spec, self._patterns)

        def are_separate(first: Summit, second: Summit) -> bool:
            if not self.differences(first, second)[is_decided].any():
                return False
            start, end = spec.coordinates(stacked([first.point, second.point]))
            heights = evaluate(spec.at(start + _ON_THE_WAY * (end - start))) @ self._patterns.mass
            dip = SAME_HEIGHT if abs(first.height - second.height) < SAME_HEIGHT else _LEAST_DIP
            return bool(heights.min() < min(first.height, second.height) - dip)

        for summit in self.summits[1:]:
            if summit.height > kept[0].height - _SIMILAR_HEIGHT and all(are_separate(summit, own) for own in kept):
                kept.append(summit)
        return kept[1:]

    def ends(
        self, labels: Array, interval: Array, prob: float, widening: Array, report: Callable[[], None]
    ) -> dict[tuple[int, int], End]:
        """By label and side, the ends of the profiles that reach beyond `interval`, (side, label)."""
        spec, top, n_persons = self.spec, self.summits[0].height, self._patterns.mass.sum()
        threshold = self.threshold(prob)
        admitted = [summit for summit in self.summits if summit.height >= threshold]
        nearest = _most_extreme(spec, stacked([summit.point for summit in admitted]))
        highest = [summit for summit in admitted if summit.height > top - SAME_HEIGHT]
        nearest_highest = _most_extreme(spec, stacked([summit.point for summit in highest]))
        farthest = None if self._seeds is None else _most_extreme(spec, spec.neutral() | self._seeds)
        working = on_working_scale(spec, interval)
        widths = working[1] - working[0]
        # An interval that is a point, or has no end, says nothing of the steps to take.
        widths = np.where(np.isfinite(widths) & (widths > 1e-9), widths, 2 / np.sqrt(n_persons)).clip(1 / n_persons)

        def follow(task: tuple[int, int]) -> End | None:
            label, side = task
            hold = Hold(
                *spec.entries[label], side, working[side, label], widths[label], self.threshold(prob, widening[label])
            )
            start, other = admitted[nearest[side][label]], None
            if self._seeds is not None and farthest is not None:
                other = start._replace(point=self._start(self._seeds, farthest[side][label]))
            end = Profile(spec, self._climber, hold, top).end(start, other)
            if start.height <= top - SAME_HEIGHT:
                # The branch of a lower local maximum can reach the threshold before that of the global one does.
                second = Profile(spec, self._climber, hold, top).end(highest[nearest_highest[side][label]], other)
                end = max(filter(None, (end, second)), key=lambda result: (2 * side - 1) * result.value, default=None)
            end = self._through_pools(hold, start, end, prob, widening[label])
            return self._emptied(hold, end, prob, widening[label]) or end

        def key(label: int, side: int) -> object:
            """Items that the same states master have one profile."""
            block, entry = spec.entries[label]
            if block.name != "mastery" or not spec.population.is_free or spec.view is not None:
                return label, side
            return np.asarray(spec.states_counted(block.name, entry, side)).tobytes(), side, widening[label]

        leaders: dict[object, tuple[int, int]] = {}
        tasks = {task: leaders.setdefault(key(*task), task) for task in itertools.product(labels.tolist(), (0, 1))}
        for _ in range(len(tasks) - len(leaders)):
            report()
        ends = dict(zip(leaders.values(), in_threads(follow, list(leaders.values()), self._cores, report), strict=True))
        return {task: end for task, leader in tasks.items() if (end := ends[leader]) is not None}

    def _through_pools(self, hold: Hold, start: Summit, end: End | None, prob: float, widening: float) -> End | None:
        """The end with a degree of freedom for each pool of ordered rates that holding the quantity there absorbs.

        Where the true rates are equal, each such pool has fitted some noise (Susko 2013). With one degree, the
        least of many would always be put too low.
        """
        top, degrees = self.summits[0], 1
        if not (pools := Pools(self.spec, top.point, hold)).matter:
            return end
        while True:
            if end is None:
                value, near = hold.value + (2 * hold.side - 1) * MARGIN * hold.width, start
            else:
                value, near = float(to_working(end.value, hold.block.support, hold.unit)), end.summit
            if not (limits := working_limits(self.spec, hold.block.support))[0] < value < limits[1]:
                return end
            held = self._climber.hold(near, hold._replace(value=value))
            more = 1 + pools.absorbed(held.point)
            hold = hold._replace(threshold=top.height - widening * admitted_loss(prob, more))
            if more <= degrees or held.height < hold.threshold:
                return end
            degrees, end = more, Profile(self.spec, self._climber, hold, top.height).end(held, None)

    def _emptied(self, hold: Hold, end: End | None, prob: float, widening: float) -> End | None:
        """The end at which a gain or loss over free paths is 0, or 1, if the data admit it.

        Every class that must be emptied for that could fit some noise, so each that the maximum uses is a degree of
        freedom (Susko 2013). With one degree, a loss of 0 over many paths would always be refused.
        """
        spec, top, side = self.spec, self.summits[0], hold.side
        reached = hold.value if end is None else end.value
        is_sum = spec.population.is_free and hold.block.name in _CHANGES
        if not is_sum or "pi" not in top.point or not 0 < abs(side - reached) < _NEAR_END * hold.width:
            return None
        counted = np.reshape(spec.states_counted(hold.block.name, hold.entry, side), (len(spec.members), -1))  # type: ignore[arg-type]
        is_emptied = (counted != side) & counted.any(axis=1, keepdims=True)
        degrees = int((top.point["pi"][is_emptied.ravel()] * self._patterns.mass.sum() > _SOMEBODY).sum())
        if degrees < 2:
            return None
        threshold = top.height - widening * admitted_loss(prob, degrees)
        summit = self._climber.hold(
            top if end is None else end.summit, hold._replace(value=float(side), threshold=threshold)
        )
        return End(float(side), top if end is None else end.summit) if summit.height >= threshold else None


def _most_extreme(spec: Spec, points: Point) -> tuple[Array, Array]:
    """For each label, which of the points has its least value, and which its greatest."""
    low, high = ((spec.flatten(ends) / spec.units).round(6) for ends in spec.spans(points))
    return low.argmin(axis=0), high.argmax(axis=0)
