"""The probabilities of states, item mastery and skills for each response pattern, and their ranges.

Patterns are taken a block at a time, and no table of patterns x states is kept unless it is asked for.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kstbayes.arrays import Array, Point, batch_size, blocks, column_quantiles, concatenated, take, thinned
from kstbayes.backends import NUMPY
from kstbayes.data.patterns import Patterns
from kstbayes.errors import require_probability
from kstbayes.estimation.guard import Admitted
from kstbayes.identifiability.bounds import Bounds
from kstbayes.persons import given_answers
from kstbayes.persons.given_answers import ByKind, item_columns
from kstbayes.progress import Progress, in_threads
from kstbayes.sampling.options import usable_cores
from kstbayes.spec.answers import by_pattern
from kstbayes.spec.model import Spec
from kstbayes.tradeoffs import corner
from kstbayes.tradeoffs.level_moves import LevelMove

KINDS = ("states", "items", "skills")
_WORK = 1e8  # (draw, pattern, class) cells in one pass; larger problems use fewer draws
_CELLS, _PATTERNS_AT_ONCE = 500_000, (128, 256)
_CELLS_OF_ALL_DRAWS = 4_000_000
_RETESTS = 10_000  # simulated patterns


class Means(NamedTuple):
    by_kind: ByKind
    likeliest: Array  # (pattern, occasion) the most probable state
    of_likeliest: Array


class Ranges(NamedTuple):
    """How far each pattern's probabilities move along the flat directions and among the guard's points."""

    lower: ByKind  # the ends of the reported interval
    upper: ByKind
    mean_low: ByKind  # the posterior means of the least and the greatest value
    mean_high: ByKind
    state_changes: Array  # whether the most probable state does


def columns_of(spec: Spec) -> dict[str, pd.Index]:
    """What each of the `KINDS` has probabilities of."""
    coords = {block.name: block.coords for block in spec.members[0].blocks}
    return {
        "states": pd.Index(coords.get("pi", []), name="state"),
        "items": pd.Index(coords["mastery"], name="item"),
        "skills": pd.Index(coords.get("skill", []), name="skill"),
    }


class PersonProbabilities:
    """The two `find_` functions are called only for ranges; `are_fitted` says that the points are these persons'."""

    def __init__(
        self,
        spec: Spec,
        points: Point,
        find_bounds: Callable[[], Bounds],
        find_admitted: Callable[[], list[Admitted]],
        patterns: Patterns,
        prob: float,
        *,
        are_fitted: bool,
        cores: int | None = None,
    ) -> None:
        require_probability("prob", prob)
        self.spec, self.patterns, self.are_fitted, self.columns = spec, patterns, are_fitted, columns_of(spec)
        self._points, self._prob, self._cores = points, prob, cores
        self._find_bounds, self._find_admitted = find_bounds, find_admitted
        self._width = max(spec.n_classes, len(spec.items)) * (len(spec.items) if spec.differs_by_person else 1)

    def _affordable(self, passes: int, least: int) -> int:
        return max(least, int(_WORK / (passes * len(self.patterns.values) * self.spec.n_classes)))

    def _in_blocks[T](self, work: Callable[[slice], T], most: int = _PATTERNS_AT_ONCE[1]) -> list[T]:
        size = min(most, int(np.clip(_CELLS // self._width, *_PATTERNS_AT_ONCE)))
        parts = list(blocks(len(self.patterns.values), 1, size))
        if len(parts) == 1:
            return [work(parts[0])]
        with Progress(None) as progress, threadpool_limits(1):
            return in_threads(work, parts, self._cores or usable_cores(), progress.counter("Classifying", len(parts)))

    def _by_draws(self, find: Callable[..., ByKind], spec: Spec, points: Point, part: slice) -> Iterator[ByKind]:
        """What `find` gives as (draw, pattern, column), for a few draws at a time."""
        for draws in blocks(batch_size(points), (part.stop - part.start) * self._width, _CELLS):
            yield by_pattern(find, spec, take(points, draws), self.patterns, part, self.are_fitted)

    def _joined(self, parts: Sequence[ByKind]) -> ByKind:
        found = concatenated(parts)
        return found | ({"items": found["items"][:, item_columns(self.spec)]} if "items" in found else {})

    def _by_occasion(self, states: Array) -> Array:
        """(..., occasion, state). A model that lists no states has one that stands for none."""
        states = states if states.shape[-1] else np.full((*states.shape[:-1], 1), np.nan)
        size = states.shape[-1] if self.spec.structure is None else len(self.spec.plain.structure)
        return states.reshape(*states.shape[:-1], -1, size)

    def _means(self, kinds: Sequence[str]) -> Means:
        points = thinned(self._points, min(2000, self._affordable(1, 34 if self.spec.has_many_states else 100)))

        def of_block(part: slice) -> tuple[ByKind, Array, Array]:
            sums: ByKind = {}
            for found in self._by_draws(given_answers.probabilities, self.spec, points, part):
                _add(sums, found)
            means = {kind: own / batch_size(points) for kind, own in sums.items()}
            states = self._by_occasion(means["states"])
            return {kind: means[kind] for kind in kinds}, states.argmax(axis=-1), states.max(axis=-1)

        by_kind, likeliest, of_likeliest = zip(*self._in_blocks(of_block), strict=True)
        return Means(self._joined(by_kind), np.concatenate(likeliest), np.concatenate(of_likeliest))

    @cached_property
    def means(self) -> Means:
        """Of items and skills, and of states if that table is small."""
        return self._means(KINDS if len(self.patterns.values) * len(self.columns["states"]) <= _CELLS else KINDS[1:])

    @cached_property
    def state_means(self) -> ByKind:
        return self.means.by_kind if "states" in self.means.by_kind else self._means(KINDS[:1]).by_kind

    @cached_property
    def consistency(self) -> ByKind:
        """How often each item's and each skill's verdict would be the same if these persons answered again."""
        size = min(-(-_RETESTS // len(self.patterns.values)), self._affordable(4, 1))
        points = take(self._points, ((np.arange(size) + 1 / 2) * batch_size(self._points) / size).astype(int))
        shares = self.patterns.mass / self.patterns.mass.sum() / size

        def of_block(part: slice) -> ByKind:
            sums: ByKind = {}
            find = partial(given_answers.agreement, np.random.default_rng(part.start))
            for found in self._by_draws(find, self.spec, points, part):
                _add(sums, found)
            return {kind: shares[None, part] @ own for kind, own in sums.items()}

        return {kind: own.sum(axis=0) for kind, own in self._joined(self._in_blocks(of_block)).items()}

    def _at(
        self, spec: Spec, points: Point, part: slice, kinds: Sequence[str], *, at_each: bool = False
    ) -> tuple[ByKind, ByKind, Array]:
        """The least and greatest probabilities at each point, and the likeliest states over all, or `at_each`."""
        sums: ByKind = {}
        kept, likeliest = [], []
        for found in self._by_draws(given_answers.spans, spec, points, part):
            kept.append({name: own for name, own in found.items() if name.split()[-1] in kinds})
            if at_each:
                likeliest.append(self._by_occasion(found["states"]).argmax(axis=-1))
            else:
                _add(sums, {"states": found["states"]})
        values = concatenated(kept)
        low, high = (
            {kind: values[skills if kind == "skills" else kind] for kind in kinds}
            for skills in ("fewest skills", "most skills")
        )
        return low, high, np.concatenate(likeliest) if at_each else self._by_occasion(sums["states"]).argmax(axis=-1)

    def _outer(self, moves: Sequence[LevelMove], witnesses: list[Point], part: slice, kind: str) -> list[Array]:
        """Bounds on states or skills over all combinations of the trade-offs, which no witness need reach."""
        core, patterns, found = self.spec.population.core, self.patterns.rows(part), []
        tables = core.skill_tables if kind == "skills" else [core.state_table] * 2
        for draws in blocks(batch_size(witnesses[0]), len(patterns.values) * self._width, _CELLS):
            least, most = corner.person_state_bounds(self.spec, moves, [take(x, draws) for x in witnesses], patterns)
            if tables[0] is not None and tables[1] is not None:
                least, most = (
                    np.maximum(least @ tables[0], 1 - most @ (1 - tables[0])),
                    np.minimum(most @ tables[1], 1 - least @ (1 - tables[1])),
                )
            found.append((least, most))
        return list(map(np.concatenate, zip(*found, strict=True)))

    def _along_ridges(self, bounds: Bounds, witnesses: list[Point], part: slice, kinds: Sequence[str]) -> Ranges:
        low, high, likeliest = self._at(self.spec, witnesses[0], part, kinds)
        changes = np.zeros(len(likeliest), dtype=bool)
        for witness in witnesses[1:]:
            least, most, own = self._at(self.spec, witness, part, kinds)
            low, high = {k: np.fmin(low[k], least[k]) for k in kinds}, {k: np.fmax(high[k], most[k]) for k in kinds}
            changes |= (own != likeliest).any(axis=1)
        for kind in kinds if bounds.corner_moves else ():
            if kind != "items" and len(self.columns[kind]):
                low[kind], high[kind] = self._outer(bounds.corner_moves, witnesses, part, kind)
        tail = (1 - self._prob) / 2
        lower, upper = (
            {kind: column_quantiles(x, share).T if x.size else x[0] for kind, x in ends.items()}
            for ends, share in ((low, tail), (high, 1 - tail))
        )
        mean_low, mean_high = ({kind: x.mean(axis=0) for kind, x in own.items()} for own in (low, high))
        return Ranges(lower, upper, mean_low, mean_high, changes)

    def _take_in(self, ranges: Ranges, admitted: Admitted, part: slice) -> None:
        """Widen the intervals to all the points. Only the far ones change a verdict; the rest are sampling error."""
        low, high, likeliest = self._at(admitted.spec, admitted.points, part, list(ranges.lower), at_each=True)
        for kind in ranges.lower:
            for ends, better, values in (
                (ranges.lower, np.fmin, low[kind]),
                (ranges.upper, np.fmax, high[kind]),
                (ranges.mean_low, np.fmin, low[kind][admitted.is_far]),
                (ranges.mean_high, np.fmax, high[kind][admitted.is_far]),
            ):
                ends[kind] = better(ends[kind], better.reduce(values, initial=np.nan))
        ranges.state_changes[:] |= (likeliest[admitted.is_far] != self.means.likeliest[part]).any(axis=(0, 2))

    def _ranges(self, means: ByKind) -> Ranges:
        bounds, admitted = self._find_bounds(), self._find_admitted()
        kept = self._affordable(len(bounds.witnesses), 34)
        witnesses = [thinned(witness, kept) for witness in bounds.witnesses]

        def of_block(part: slice) -> Ranges:
            ranges = self._along_ridges(bounds, witnesses, part, list(means))
            for own in admitted:
                self._take_in(ranges, own, part)
            return ranges

        n_points = max(batch_size(own) for own in (witnesses[0], *(own.points for own in admitted)))
        most = max(1, _CELLS_OF_ALL_DRAWS // (n_points * max(1, sum(own.shape[1] for own in means.values()))))
        *ends, changes = zip(*self._in_blocks(of_block, most), strict=True)
        lower, upper, mean_low, mean_high = map(self._joined, ends)
        lower, upper = ({k: f(own[k], means[k]) for k in own} for f, own in ((np.minimum, lower), (np.maximum, upper)))
        return Ranges(lower, upper, mean_low, mean_high, np.concatenate(changes))

    @cached_property
    def ranges(self) -> Ranges:
        """Of items and skills."""
        return self._ranges({kind: self.means.by_kind[kind] for kind in KINDS[1:]})

    @cached_property
    def state_ranges(self) -> Ranges:
        return self._ranges({"states": self.state_means["states"]})

    @property
    def is_seen_directly(self) -> Array:
        """Which entries of mastery are those of items whose answers have no errors, and so show it for certain."""
        member, point = self.spec.members[0], self.spec.in_group(take(self._points, 0), 0)
        emission = member.measurement.emission(point, NUMPY)
        if emission.shape != (len(self.columns["items"]), 2, 2):
            return np.zeros(len(self.columns["items"]), dtype=bool)
        return (emission == np.eye(2)).all(axis=(1, 2))

    @property
    def are_inner(self) -> bool:
        """Whether some ridges were traced numerically."""
        return "inner" in self._find_bounds().method


def _add(sums: ByKind, found: ByKind) -> None:
    """Add up (draw, ...) arrays over their draws."""
    for kind, values in found.items():
        if kind in sums:
            sums[kind] += values[0] if len(values) == 1 else values.sum(axis=0)
        else:
            sums[kind] = values.sum(axis=0, dtype=float)
