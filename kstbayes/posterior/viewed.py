"""A posterior that reports other quantities, with the bounds, the guard and the statuses that its own get."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kstbayes.arrays import Array, thinned
from kstbayes.estimation.guard import Guard, Guarded
from kstbayes.estimation.relaxed_profile import (
    RelaxedIntervals,
    RelaxedProfile,
    ViewFactory,
    can_profile_view,
    select_starts,
)
from kstbayes.identifiability.bounds import SEARCH_DRAWS, Bounds, find_bounds, range_over
from kstbayes.identifiability.deficit import Deficit
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.design_effects import SurveyVariance
from kstbayes.progress import Progress
from kstbayes.ranks.flat import FlatDirections, tangent_coordinates
from kstbayes.ranks.numerical import changing_along, generic_points
from kstbayes.tradeoffs.base import TradeOff

_MOVED = 0.01  # of the posterior SD


@dataclass(eq=False, kw_only=True)
class Viewed(Posterior):
    whole: Posterior
    rests_on_assumed: Array
    build_view: ViewFactory
    is_constant: Array | bool = False
    by_group: tuple[str, ...] = ()  # item parameters that its intervals also allow to differ between groups

    def _changing(self, directions: Array) -> Array:
        if len(directions) == 0:
            return np.zeros(len(self.spec.labels), dtype=bool)
        return changing_along(self.spec, self._generic, directions)

    @cached_property
    def _generic(self) -> dict[str, Array]:
        return generic_points(self.whole.spec)[0]

    def _along(self, moves: list[TradeOff]) -> Array:
        return self._changing(
            np.array([tangent_coordinates(self.spec, self._generic, own.tangent(self._generic)) for own in moves])
        )

    @cached_property
    def deficit(self) -> Deficit:
        spec, whole, point = self.spec, self.whole.deficit, self._generic
        on_ridge, off_formula = self._along(list(whole.moves)), self._along([])
        if whole.unexplained and spec.has_person_parameters:
            off_formula = ~off_formula
        elif whole.unexplained:
            flat = FlatDirections.at(self.whole.spec, point, whole.space.booklets)
            off_formula = self._changing(
                flat.beyond([spec.coordinate_labels.index(own.pivot) for own in whole.moves]) / flat.scale
            )
        if whole.on_ridge.any() and not spec.view.is_smooth:  # type: ignore[union-attr]
            sides = np.array([spec.flatten(spec.spans(own)[0]) for own in self.whole.bounds.witnesses])
            is_moved = (np.ptp(sides, axis=0) > _MOVED * self.values.std(axis=0) + 1e-9 * spec.units).any(axis=0)
            off_formula |= is_moved & ~on_ridge & bool(whole.unexplained)
            on_ridge |= is_moved
        low, high = (spec.flatten(side) for side in spec.spans(thinned(self.points, SEARCH_DRAWS)))
        on_ridge, in_class = on_ridge | off_formula, (high > low).any(axis=0)
        return replace(whole, on_ridge=on_ridge, off_formula=off_formula, in_model=on_ridge, in_class=in_class)

    @cached_property
    def bounds(self) -> Bounds:
        if not self.spec.has_person_parameters:
            return find_bounds(self.spec, self.deficit, self.points, is_guarded=self.can_be_profiled)
        is_endless = self.deficit.off_formula | self._along([own for own in self.deficit.moves if own.unbounded])
        low, high = range_over(self.spec, self.whole.bounds.witnesses)
        layer = np.where(is_endless, -np.inf, low), np.where(is_endless, np.inf, high)
        return Bounds(
            np.where(is_endless, "outer", np.where(self.deficit.on_ridge, "inner", "")).astype(object), [layer]
        )

    @property
    def can_be_profiled(self) -> bool:
        return not self.spec.has_person_parameters and can_profile_view(self.spec)

    @cached_property
    def guard(self) -> Guard:
        starts = select_starts(self.whole.guard.landscape)
        return Guard(self.spec, self.patterns, starts, self.guard_seeds(), self.usable_cores)

    @cached_property
    def relaxed_profile(self) -> RelaxedProfile:
        profile = self.whole.relaxed_profile
        return replace(profile, by_group=self.by_group) if self.by_group else profile

    def _relax(self, interval: Array, prob: float) -> RelaxedIntervals:
        progress = Progress(self.progressbar)
        inflation = self.survey.get_variance_inflation(prob)
        return self.relaxed_profile.widen(
            self.spec, interval, ~self.is_fixed, prob, progress, inflation, self.build_view
        )

    def guarded(self, prob: float) -> Guarded:
        return super().guarded(prob) if self.can_be_profiled else Guarded.unchecked(self.spanning(prob))

    @cached_property
    def survey(self) -> SurveyVariance:
        is_open = self.deficit.is_open
        return SurveyVariance(self.spec, self.patterns, self.points, self.values, is_open, parent=self.whole.survey)

    @property
    def rests_on_form(self) -> Array:
        return self.spec.mask({})

    @property
    def is_decided_by_assumption(self) -> Array:
        return self.rests_on_assumed

    @property
    def is_fixed(self) -> Array:
        return self.spec.mask({}) | self.is_constant


def viewed(posterior: Posterior, build_view: ViewFactory, rests_on_assumed: Array) -> Viewed:
    """`build_view` gives the quantities for the posterior's model, and for its relaxed models."""
    posterior.require_base("This")
    posterior.require_few_states("bounds on further quantities")
    spec = replace(posterior.spec, view=build_view(posterior.spec))
    draws = replace(posterior.draws, _convergence=None)
    common = spec, posterior.patterns, posterior.persons, draws, posterior.cores, posterior.progressbar
    return Viewed(*common, whole=posterior, rests_on_assumed=rests_on_assumed, build_view=build_view)
