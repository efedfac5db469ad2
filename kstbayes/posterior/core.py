"""A model, its data and its draws: what every analysis starts from."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kstbayes.arrays import Array, Point, batch_size, blocks, column_quantiles, concatenated, joined, take, thinned
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.evidence import Evidence
from kstbayes.estimation.guard import FEW_PERSONS, WELL_BEYOND, Admitted, Guard, Guarded, is_too_wide, persons_behind
from kstbayes.estimation.relaxed_profile import RelaxedIntervals, RelaxedProfile
from kstbayes.estimation.remarks import maxima_sentences
from kstbayes.estimation.status import DEFAULT_PROB, statuses
from kstbayes.estimation.table import METHODS
from kstbayes.identifiability.assumed import rests_on_form, rests_on_normality, select_relaxable_labels, widened_rates
from kstbayes.identifiability.bounds import Bounds, find_bounds
from kstbayes.identifiability.deficit import Deficit, find_deficit
from kstbayes.identifiability.envelope import states_from_mastery
from kstbayes.limits import MAX_FIT_STATES, require_within
from kstbayes.parameters.blocks import BY_CLASS
from kstbayes.posterior.data_notes import data_notes
from kstbayes.posterior.design_effects import SurveyVariance
from kstbayes.posterior.observed import Observed
from kstbayes.progress import Progress
from kstbayes.sampling.draws import SHORTFALL, Draws
from kstbayes.sampling.options import usable_cores
from kstbayes.spec.answers import log_likelihoods
from kstbayes.spec.model import Spec

_PRIOR_DRAWS, _DRAWS_OF_MANY_STATES = 2000, 100
_EM_STEPS = 15  # from the posterior mean, after which mastery hardly moves
_SEEDS = 200  # draws from which the guard picks its starts, and as many again from the ends of their ridges


@dataclass(eq=False)
class Posterior:
    """Results that several analyses need are computed once, on first use."""

    spec: Spec
    patterns: Patterns
    persons: pd.Index
    draws: Draws
    cores: int | None = None
    progressbar: bool | None = None
    reading_notes: tuple[str, ...] = ()
    origin: Posterior | None = None  # the one that it magnifies
    _guarded: dict[float, Guarded] = field(default_factory=dict)
    _relaxed: dict[float, RelaxedIntervals] = field(default_factory=dict)

    @property
    def points(self) -> Point:
        return self.draws.points

    @property
    def notes(self) -> list[str]:
        return [*self.reading_notes, *data_notes(self.spec, self.patterns)]

    @property
    def usable_cores(self) -> int:
        return self.cores or usable_cores()

    def late_progress(self) -> Progress:
        """For work that is often quick: shown only once it takes long, even where a bar was asked for."""
        return Progress(False if self.progressbar is False else None)

    # Draws from a larger model override what follows.

    @property
    def scope(self) -> list[str]:
        """What a reader must know of the model behind the draws."""
        return []

    @property
    def has_own_prior(self) -> bool:
        """Whether the model's priors are those that the draws were made under."""
        return True

    @property
    def knows_its_answers(self) -> bool:
        """Whether there is an `observed`."""
        return True

    @property
    def evidence(self) -> Evidence:
        """What other data add to the likelihood."""
        return {}

    def require_base(self, what: str, needs_whole_model: bool = True) -> None:
        """Refuse what would describe this model in place of the larger one, or only its distribution of answers."""

    @cached_property
    def observed(self) -> Observed:
        self.require_base("This", needs_whole_model=False)
        # Rebuilt from the coordinates, the points are the same to the last digit after saving.
        return Observed(self.spec, self.patterns, self.points | self.spec.at(self.spec.coordinates(self.points)))

    def person_bounds(self) -> Bounds:
        """The `bounds` in the terms of `observed`."""
        return self.bounds

    @cached_property
    def refutes_form(self) -> bool:
        return self.can_be_profiled and self.relaxed_profile.is_assumption_refuted(self.survey.largest_design_effect)

    @property
    def can_be_profiled(self) -> bool:
        """Whether the likelihood can be searched for the profiles of the labels."""
        return not self.spec.has_many_states

    def maxima_sentences(self) -> list[str]:
        if self.spec.has_many_states:
            return [
                f"With over {MAX_FIT_STATES:,} states the likelihood is not searched, so no number is called "
                "identified. The means lean on the prior; each interval reaches to a maximum of the likelihood too."
            ]
        is_decided = ~self.deficit.is_open
        return maxima_sentences(self.guard, self.guard.other_maxima(is_decided), is_decided)

    @property
    def fits_the_data(self) -> bool:
        """False for draws from elsewhere that were found not to be a posterior of these data."""
        return not self.draws.attrs.get(SHORTFALL, 0)

    @property
    def can_be_magnified(self) -> bool:
        """Whether the draws are sound enough to start from."""
        verdict = self.draws.convergence(self.spec)
        is_plain = not self.scope and not self.patterns.background.is_survey
        return self.fits_the_data and is_plain and verdict.largest_r_hat < 1.1 and verdict.smallest_ess >= 50

    @cached_property
    def mean_point(self) -> Point:
        return {name: values.mean(axis=0) for name, values in self.points.items()}

    @cached_property
    def values(self) -> Array:
        """Every reported quantity, (draw, label)."""
        values = np.empty((batch_size(self.points), len(self.spec.labels)))
        for part in blocks(*values.shape):
            values[part] = self.spec.values(take(self.points, part))
        return values

    def log_likelihoods(self, points: Point) -> Array:
        """The log-likelihood of the data at each of a batch of points."""
        return log_likelihoods(self.spec, self.patterns, points)

    @cached_property
    def deficit(self) -> Deficit:
        return find_deficit(self.spec)

    @cached_property
    def bounds(self) -> Bounds:
        points = thinned(self.points, _DRAWS_OF_MANY_STATES) if self.spec.has_many_states else self.points
        return find_bounds(self.spec, self.deficit, points, is_guarded=True)

    def require_few_states(self, what: str) -> None:
        """Refuse what needs a search of the likelihood, or its value at every draw."""
        if self.spec.has_many_states:
            way_out = "The summary, the checks and classification take more."
            require_within(self.spec.n_classes, MAX_FIT_STATES, f"Number of states for {what}", way_out)

    def on_natural_scale(self, values: Array) -> Array:
        """Quantities with slopes and standard deviations as logarithms, on which their priors are set."""
        return np.log(values, out=values.copy(), where=self.spec.has_support("positive"))

    @cached_property
    def prior_sd(self) -> Array:
        spec = self.spec
        size = int(np.clip(2_000_000 // len(spec.labels), 500, _PRIOR_DRAWS))
        drawn = spec.draw_prior(np.random.default_rng(0), size)
        return self.on_natural_scale(spec.values(drawn)).std(axis=0)

    def credible(self, prob: float) -> Array:
        """The equal-tailed intervals, (side, label)."""
        return column_quantiles(self.values, [(1 - prob) / 2, (1 + prob) / 2])

    @cached_property
    def survey(self) -> SurveyVariance:
        """The design-based variance of each label."""
        return SurveyVariance(self.spec, self.patterns, self.points, self.values, self.deficit.is_open)

    def spanning(self, prob: float) -> Array:
        """The credible intervals, widened to span the flat directions and by a survey's design effects."""
        interval = self.survey.widen_interval(self.credible(prob), prob)
        is_open = self.deficit.is_open
        if is_open.any():
            interval[:, is_open] = joined(interval, np.array(self.bounds.interval(prob)))[:, is_open]
        return interval

    def guard_seeds(self) -> Point:
        seeds = [thinned(self.points, _SEEDS)]
        if self.deficit.on_ridge.any():
            witnesses = self.bounds.witnesses
            seeds += [thinned(batch, max(4, _SEEDS // len(witnesses))) for batch in witnesses]
        return concatenated(seeds)

    @cached_property
    def guard(self) -> Guard:
        self.require_few_states("a search of the likelihood")
        cores = self.usable_cores
        return Guard(self.spec, self.patterns, take(self.mean_point, None), self.guard_seeds(), cores, self.evidence)

    def guarded(self, prob: float) -> Guarded:
        """`spanning`, widened to what the model's own likelihood admits."""
        if prob not in self._guarded:
            spec = self.spec
            if spec.has_many_states:
                found = self._unguarded(prob)
            else:
                inflation = self.survey.get_variance_inflation(prob)
                found = self.guard.widen(self.spanning(prob), prob, Progress(self.progressbar), inflation)
            for name in BY_CLASS:
                if not found.is_checked[spec.mask_of_kinds(name)].all():
                    found.widen_states(spec, self._unchecked_states(found, name), name)
            self._guarded[prob] = found
        return self._guarded[prob]

    @cached_property
    def relaxed_profile(self) -> RelaxedProfile:
        seeds = thinned(self.points, _SEEDS)
        seeds |= self.spec.population.marginal_values(seeds)
        return RelaxedProfile(self.guard.landscape, self.patterns, seeds, self.usable_cores, self.evidence)

    def get_reported_intervals(self, prob: float) -> RelaxedIntervals:
        """Return the `guarded` intervals, widened to those without the assumed form of the population."""
        if prob not in self._relaxed:
            interval = widened_rates(self.spec, self.points, self.rests_on_form, self.guarded(prob).interval, prob)
            self._relaxed[prob] = (
                self._relax(interval, prob) if self.can_be_profiled else RelaxedIntervals.unchanged(interval)
            )
        return self._relaxed[prob]

    def _relax(self, interval: Array, prob: float) -> RelaxedIntervals:
        requested = select_relaxable_labels(self.spec) & self.guarded(prob).is_checked
        inflation = self.survey.get_variance_inflation(prob)
        return self.relaxed_profile.widen(self.spec, interval, requested, prob, Progress(self.progressbar), inflation)

    def _unguarded(self, prob: float) -> Guarded:
        """The intervals, joined with copies of them around a maximum of the likelihood.

        A prior on so many states outweighs the answers, and pulls all mastery towards that of equally likely states.
        What only a search could bound may be anything.
        """
        spec, interval = self.spec, self.spanning(prob)
        with threadpool_limits(1):
            top = self.mean_point | METHODS[spec].optimiser(spec, self.patterns).run(self.mean_point, _EM_STEPS)[0]
        interval = joined(interval, (interval + spec.values(top) - spec.values(self.mean_point)).clip(0, 1))
        if self.deficit.on_ridge.any():
            interval[:, self.bounds.method == "likelihood"] = [[0], [1]]
        return Guarded.unchecked(interval)

    def admitted(self, prob: float) -> list[Admitted]:
        """The points beyond the intervals that the guard found."""
        return self.guarded(prob).admitted

    def _unchecked_states(self, found: Guarded, name: str) -> Array:
        """Intervals, (side, state), with room for those that the guard did not check."""
        spec, is_state = self.spec, self.spec.mask_of_kinds(name)
        pi, is_checked = found.interval[:, is_state], found.is_checked[is_state]
        # A sparse prior can empty a state that holds a few persons.
        roomy = (pi + np.array([[-FEW_PERSONS], [FEW_PERSONS]]) / persons_behind(self.patterns, pi.shape[1])).clip(0, 1)
        if self.deficit.on_ridge.any():
            mastery = found.interval[:, spec.mask_of_kinds("mastery")]
            outer = states_from_mastery(spec, *mastery) if name == "pi" else np.array([[0.0], [1.0]])
            roomy = np.where(self.bounds.method[is_state] == "likelihood", outer, roomy)
        return np.where(is_checked, pi, roomy)

    def methods(self, prob: float) -> Array:
        """How each label's interval came about, if it is not the plain credible interval."""
        found, is_open = self.guarded(prob), self.deficit.is_open
        method = self.bounds.method if is_open.any() else np.full(len(is_open), "", dtype=object)
        is_unchecked = ~found.is_checked & ~self.is_fixed
        cases = {
            "inner": method == "inner",  # it keeps this warning, however far the guard has moved it
            "outer": is_unchecked & np.isin(method, ("outer", "likelihood")),
            "unchecked": is_unchecked & ~is_open,
            "relaxed": (self.get_reported_intervals(prob).interval != found.interval).any(axis=0),
            "likelihood": found.beyond > 0,
        }
        return np.select(list(cases.values()), list(cases), method.astype(str)).astype(object)

    @property
    def is_fixed(self) -> Array:
        return self.spec.is_fixed

    @cached_property
    def rests_on_form(self) -> Array:
        return rests_on_form(self.spec, self.deficit)

    @cached_property
    def is_decided_by_assumption(self) -> Array:
        """Which labels an assumed form decides, whatever the data. Other data on a rate free it from normality."""
        is_informed = self.spec.is_measured & np.isin(self.spec.labels, list(self.evidence))
        return self.rests_on_form | (rests_on_normality(self.spec) & ~is_informed)

    @property
    def is_assumed(self) -> Array:
        """Which labels rest on an assumed form of the population, in these data or in any."""
        return self.is_decided_by_assumption | self.get_reported_intervals(DEFAULT_PROB).is_assumed

    @cached_property
    def status(self) -> Array:
        guarded = self.guarded(DEFAULT_PROB)
        is_weak = ~guarded.is_checked | (guarded.beyond > WELL_BEYOND) | ~self.survey.is_estimable
        is_weak |= is_too_wide(self.spec, self.get_reported_intervals(DEFAULT_PROB).interval)
        return statuses(self.deficit, self.is_fixed, self.is_assumed, is_weak | (not self.fits_the_data))
