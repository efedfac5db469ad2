"""Profile-likelihood intervals without the assumed form of the population.

A test that fails to reject an assumption is no evidence for it. So each interval is joined with that of a relaxed
model, and a quantity counts as assumed if this moves an end by more than `WELL_BEYOND` of the interval's width.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from kstbayes.arrays import Array, Point, joined, stacked
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.evidence import Evidence
from kstbayes.estimation.guard import WELL_BEYOND, Guarded, measure_excess
from kstbayes.estimation.landscape import Landscape
from kstbayes.estimation.survey import likelihood_ratio_p
from kstbayes.identifiability.relaxed_models import RelaxedModel, build_relaxed_models, embed_points
from kstbayes.parameters.blocks import BY_CLASS
from kstbayes.progress import Progress
from kstbayes.spec.model import Spec
from kstbayes.spec.starts import random_starts
from kstbayes.spec.views import View

_START_LEVEL = 0.9999  # the maxima inside the confidence set at this level are the starts of a further search
_MAX_STARTS = 3
_MAX_VIEW_COORDINATES = 400  # for a search by gradients, whose cost grows with their cube
_TEST_LEVEL = 0.05
_PROBE_COUNT = 3  # random points at which two quantities must agree to count as the same

# Returns the same quantities for another model, or None if that model lacks them.
type ViewFactory = Callable[[Spec], View | None]


@dataclass(frozen=True, eq=False)
class RelaxedIntervals:
    """Intervals that contain those of the relaxed models. The arrays run over the restricted model's labels."""

    interval: Array  # (side, label)
    is_profiled: Array  # whether a relaxed model reports the label, so that the interval contains its profile
    is_assumed: Array  # widened a lot, or not defined without the assumption
    extremal_points: list[Point] = field(default_factory=list)  # of the relaxed models, at the ends of the intervals

    @classmethod
    def unchanged(cls, interval: Array) -> Self:
        is_none = np.zeros(interval.shape[1], dtype=bool)
        return cls(interval, is_none, is_none)


def can_profile_view(spec: Spec) -> bool:
    """Return whether the profiles of a model's `view` are affordable: by EM, or else by gradients."""
    is_linear = spec.population.is_free and spec.states_counted(spec.blocks[-1].name, 0, 0) is not None
    return is_linear or len(spec.coordinate_labels) <= _MAX_VIEW_COORDINATES


def select_starts(landscape: Landscape) -> Point:
    """Return a batch of the maxima that are high enough to start a further search from."""
    threshold = landscape.threshold(_START_LEVEL)
    return stacked([summit.point for summit in landscape.summits if summit.height > threshold])


@dataclass(eq=False)
class RelaxedProfile:
    """The likelihoods of a model's relaxed models."""

    restricted: Landscape
    patterns: Patterns
    seeds: Point  # a batch of points of `restricted.spec` that fit well
    cores: int
    evidence: Evidence = field(default_factory=dict)
    by_group: tuple[str, ...] = ()  # item parameters that the relaxed models also free across groups

    @cached_property
    def _models(self) -> list[RelaxedModel]:
        spec = self.restricted.spec
        if self.by_group:
            spec = spec.with_settings(by_group=[*spec.settings.by_group, *self.by_group])
        return build_relaxed_models(spec, self.patterns.collapsed())

    @property
    def is_trivial(self) -> bool:
        """Whether the model assumes nothing that could be relaxed."""
        return [model.spec for model in self._models] == [self.restricted.spec]

    @cached_property
    def _landscapes(self) -> dict[RelaxedModel, Landscape]:
        return {}

    def _get_landscape(self, model: RelaxedModel) -> Landscape:
        if model not in self._landscapes:
            maxima = {name: values[:_MAX_STARTS] for name, values in select_starts(self.restricted).items()}
            starts = embed_points(self.restricted.spec, maxima, model.spec)
            self._landscapes[model] = self._build_landscape(model, model.spec, starts)
        return self._landscapes[model]

    def _build_landscape(self, model: RelaxedModel, spec: Spec, starts: Point) -> Landscape:
        seeds = embed_points(self.restricted.spec, self.seeds, model.spec)
        evidence = {label: table for label, table in self.evidence.items() if label in spec.labels}
        return Landscape(spec, model.patterns, starts, seeds, self.cores, evidence)

    def is_assumption_refuted(self, design_effect: float) -> bool:
        """Return whether a likelihood-ratio test at 5% prefers a relaxed model. No status depends on it."""
        for model in self._models:
            if not model.is_nested or model.spec is self.restricted.spec:
                continue
            if not self.evidence.keys() <= set(model.spec.labels):
                continue
            with threadpool_limits(1):
                gain = self._get_landscape(model).summits[0].height - self.restricted.summits[0].height
            df = model.count_added_dimensions(self.restricted.spec)
            if df > 0 and likelihood_ratio_p(2 * max(gain, 0) / design_effect, df, self.patterns) < _TEST_LEVEL:
                return True
        return False

    def widen(
        self,
        spec: Spec,
        interval: Array,
        requested: Array,
        prob: float,
        progress: Progress,
        inflation: Array | None = None,
        build_view: ViewFactory | None = None,
    ) -> RelaxedIntervals:
        """Join `interval`, (side, label of `spec`), with the relaxed models' intervals of the `requested` labels.

        `inflation` is a survey's factor on each squared width. If `spec` has a view, `build_view` makes it.
        """
        if self.is_trivial or not requested.any():
            return RelaxedIntervals.unchanged(interval)
        inflation = np.ones(len(requested)) if inflation is None else inflation
        result = Guarded.unchecked(interval.copy())
        remaining = requested.copy()
        extremal_points = []
        with progress, threadpool_limits(1):
            for model in self._models:
                relaxed_spec = _with_view(model.spec, build_view)
                if relaxed_spec is None:
                    continue
                is_shared = remaining & np.isin(spec.labels, relaxed_spec.labels)
                remaining &= ~is_shared
                if model.spec is self.restricted.spec or not is_shared.any():
                    continue
                landscape = self._get_landscape(model)
                if build_view is not None:
                    landscape = self._build_landscape(model, relaxed_spec, select_starts(landscape))
                extremal_points += _join_profiles(
                    result.interval, spec, is_shared, landscape, prob, inflation, progress
                )
        for name in BY_CLASS:
            if (is_state := spec.mask_of_kinds(name)).any():
                result.widen_states(spec, result.interval[:, is_state], name)
        for index, twin_index in _find_twins(spec, remaining, requested & ~remaining).items():
            result.interval[:, index] = joined(result.interval[:, index], result.interval[:, twin_index])
            remaining[index] = False
        excess = measure_excess(spec, interval, result.interval).max(axis=0)
        is_assumed = remaining | (excess > WELL_BEYOND)
        return RelaxedIntervals(result.interval, requested & ~remaining, is_assumed, extremal_points)


def _with_view(spec: Spec, build_view: ViewFactory | None) -> Spec | None:
    if build_view is None:
        return spec
    if (view := build_view(spec)) is None:
        return None
    viewed_spec = replace(spec, view=view)
    return viewed_spec if can_profile_view(viewed_spec) else None


def _join_profiles(
    interval: Array,
    spec: Spec,
    requested: Array,
    landscape: Landscape,
    prob: float,
    inflation: Array,
    progress: Progress,
) -> list[Point]:
    """Widen `interval` in place to the profiles in `landscape`, and return the points at their ends."""
    # A profile's probability follows from that of its state.
    indices = np.flatnonzero(requested & ~spec.mask_of_kinds("pi_profile", "path_profile"))
    relaxed_index_by_label = {label: index for index, label in enumerate(landscape.spec.labels)}
    relaxed_indices = np.array([relaxed_index_by_label[spec.labels[index]] for index in indices], dtype=int)
    relaxed_interval = np.tile(landscape.spec.values(landscape.summits[0].point), (2, 1))
    relaxed_interval[:, relaxed_indices] = interval[:, indices]
    relaxed_inflation = np.ones(len(relaxed_index_by_label))
    relaxed_inflation[relaxed_indices] = inflation[indices]
    report = progress.counter("Relaxing the assumptions", 2 * len(indices))
    ends = landscape.ends(relaxed_indices, relaxed_interval, prob, relaxed_inflation, report)
    for (relaxed_index, side), end in ends.items():
        relaxed_interval[side, relaxed_index] = end.value
    interval[:, indices] = joined(interval[:, indices], relaxed_interval[:, relaxed_indices])
    return [end.summit.point for end in ends.values()]


def _find_twins(spec: Spec, lacking: Array, available: Array) -> dict[int, int]:
    """Map each `lacking` label to an `available` one that is the same quantity, as g is a skill's share."""
    if not lacking.any() or not available.any():
        return {}
    probes = stacked(random_starts(spec, np.random.default_rng(0), _PROBE_COUNT, 0.9))
    values = spec.values(spec.neutral() | probes)
    twins = {}
    for index in np.flatnonzero(lacking).tolist():
        is_equal = available & np.isclose(values, values[:, [index]], rtol=1e-9, atol=0).all(axis=0)
        if is_equal.any():
            twins[index] = int(is_equal.argmax())
    return twins
