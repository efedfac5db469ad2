"""A maximum-likelihood fit, with likelihood intervals, and degrees of freedom from the rank."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from kstbayes.arrays import Array, Point, joined, stacked, take
from kstbayes.data.patterns import Patterns
from kstbayes.display import Finding, format_p
from kstbayes.errors import InputError, counted, listing
from kstbayes.estimation.climbing import Summit
from kstbayes.estimation.guard import Guard, Guarded, is_too_wide
from kstbayes.estimation.landscape import SAME_HEIGHT
from kstbayes.estimation.optimisation import Optimum, starts_for
from kstbayes.estimation.relaxed_profile import RelaxedIntervals, RelaxedProfile, select_starts
from kstbayes.estimation.remarks import format_assumption_messages, inner_sentences, maxima_sentences
from kstbayes.estimation.saturated import Saturated, saturated
from kstbayes.estimation.standard_errors import StandardErrors, estimate_standard_errors, nearness, on_boundary
from kstbayes.estimation.status import DEFAULT_PROB, statuses
from kstbayes.estimation.survey import DesignVariance
from kstbayes.identifiability.assumed import rests_on_form, rests_on_normality, select_relaxable_labels, widened_rates
from kstbayes.identifiability.bounds import find_bounds
from kstbayes.identifiability.deficit import find_deficit
from kstbayes.parameters.blocks import main_rows
from kstbayes.progress import Progress
from kstbayes.sampling.options import usable_cores
from kstbayes.spec.answers import log_likelihood
from kstbayes.spec.model import Spec
from kstbayes.spec.params import write_params

_PERSONS_PER_CELL = 5  # with fewer, G2 is far from chi-square


class MaximumLikelihood(Finding):
    """A maximum-likelihood fit.

    Attributes
    ----------
    params : dict
        The estimates. Where the model is not identified, they are one of many that fit equally well.
    log_likelihood : float
        Without the multinomial coefficient.
    rank : int
        The number of parameters that count in `aic`, `bic` and `df`, for the items that were answered together.
    g2, df, p_value
        The likelihood-ratio test against the saturated model; missing answers are ignorable in both.
        There is none with fixed abilities or covariates, or if the missing answers can be completed in too many
        ways. With weights or clusters there is no `aic` or `bic` either, and errors and intervals allow for them.
    table : DataFrame
        Each ``estimate``, its standard error ``se``, the 94% likelihood interval from ``lower`` to ``upper``,
        its ``status``, and whether it lies ``on_boundary``. From ``ridge_lower`` to ``ridge_upper`` all values
        fit exactly as well, and ``bounds`` says how those ends were found. The interval allows for a false form of the
        population, and the one from ``ordinary_lower`` to ``ordinary_upper`` does not. Weights or clusters add each
        ``design_effect`` and its ``degrees_of_freedom``. ``misfit`` is as in `Fit.summary`, from data sets
        that are simulated at the estimates.
    other_maxima : list of dict
        The `params` of separate maxima that are as high.
    """

    def __init__(self, spec: Spec, patterns: Patterns, optimum: Optimum) -> None:
        self._finalists, self.converged, self.n_starts = optimum
        self._spec, self._patterns, self._point = spec, patterns, self._finalists[0].point
        self._deficit = find_deficit(spec)
        self.params: dict[str, Any] = write_params(spec, self._point)
        self.log_likelihood = log_likelihood(spec, self._point, patterns)
        answered = patterns.values >= 0
        n_persons = int(patterns.counts @ answered.any(axis=1))
        self.n_parameters = spec.n_parameters
        self.rank = self.n_parameters - self._deficit.total
        if spec.has_person_parameters:
            self.rank -= len(answered) - n_persons  # nothing bears on the ability of a person without answers
            most = Saturated(math.nan, int(answered.sum()))
        elif patterns.covariates is not None or patterns.background.is_survey:
            most = Saturated(math.nan, math.nan)
        else:
            sizes = [len(own) for own in spec.measurement.responses]
            most = Saturated(*map(sum, zip(*(saturated(own, sizes) for _, _, own in patterns.by_group), strict=True)))
        self.aic = 2 * self.rank - 2 * self.log_likelihood
        self.bic = math.log(max(1, n_persons)) * self.rank - 2 * self.log_likelihood
        if patterns.background.is_survey:  # both penalties are those of a simple random sample
            self.aic = self.bic = math.nan
        self.g2 = float(np.maximum(2 * (most.log_likelihood - self.log_likelihood), 0))
        self.df = max(most.n_parameters - self.rank, 0)
        self._is_sparse = most.n_parameters > n_persons / _PERSONS_PER_CELL
        self.p_value = float(special.chdtrc(float(min(self.df, 10**300)), self.g2)) if self.df > 0 else math.nan

    @cached_property
    def _guard(self) -> Guard:
        tops = stacked([summit.point for summit in self._finalists])
        return Guard(self._spec, self._patterns, tops, None, usable_cores())

    @cached_property
    def _other_maxima(self) -> list[Summit]:
        return self._guard.other_maxima(~self._deficit.is_open)

    @property
    def other_maxima(self) -> list[dict[str, Any]]:
        if self._spec.has_person_parameters:  # the search sums the abilities out
            return []
        top = self._guard.landscape.summits[0].height
        return [write_params(self._spec, own.point) for own in self._other_maxima if own.height > top - SAME_HEIGHT]

    @cached_property
    def _is_on_boundary(self) -> Array:
        return on_boundary(self._spec, self._point, self._patterns)

    @cached_property
    def _standard_errors(self) -> StandardErrors:
        is_regular = ~(self._is_on_boundary | self._deficit.is_open | self._spec.is_fixed)
        return estimate_standard_errors(self._spec, self._point, self._patterns, is_regular)

    @property
    def _design_variance(self) -> DesignVariance | None:
        """None without weights or clusters."""
        if not self._patterns.background.is_survey:
            return None
        if (variance := self._standard_errors.design_variance) is None:
            raise InputError("This model is too large for likelihood intervals under weights or clusters. Use fit().")
        return variance

    @property
    def _variance_inflation(self) -> Array | None:
        variance = self._design_variance
        return None if variance is None else variance.get_variance_inflation(DEFAULT_PROB)

    @cached_property
    def _guarded(self) -> Guarded:
        """The likelihood intervals of the model itself, allowing for weights and clusters."""
        ridges = self._ridges[0]
        if (variance := self._design_variance) is not None:
            ridges = variance.extend_to_support(self._spec, ridges)
        return self._guard.widen(ridges, DEFAULT_PROB, Progress(None), self._variance_inflation)

    @cached_property
    def _rests_on_form(self) -> Array:
        return rests_on_form(self._spec, self._deficit)

    @cached_property
    def _relaxed_profile(self) -> RelaxedProfile:
        landscape = self._guard.landscape
        return RelaxedProfile(landscape, self._patterns, select_starts(landscape), usable_cores())

    @cached_property
    def _relaxed(self) -> RelaxedIntervals:
        spec = self._spec
        interval = widened_rates(spec, self._inside, self._rests_on_form, self._guarded.interval, 0.5)
        requested = select_relaxable_labels(spec) & self._guarded.is_checked
        inflation = self._variance_inflation
        return self._relaxed_profile.widen(spec, interval, requested, DEFAULT_PROB, Progress(None), inflation)

    def _format_assumption_messages(self) -> list[str]:
        # The likelihood ratio of a weighted sample has no chi-square distribution.
        is_refuted = self._design_variance is None and self._relaxed_profile.is_assumption_refuted(1.0)
        status = self.table["status"].to_numpy()
        return format_assumption_messages(self._spec, status, self._relaxed.is_profiled, is_refuted)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The columns of `table` that need no search for intervals."""
        spec, point, patterns = self._spec, self._point, self._patterns
        estimate = spec.values(point)
        is_at_edge = self._is_on_boundary
        is_whole = (
            spec.has_support("probability") & is_at_edge & (np.abs(estimate - estimate.round()) < nearness(patterns))
        )
        columns = {
            "estimate": np.where(is_whole, estimate.round(), estimate),
            "se": self._standard_errors.errors,
            "on_boundary": is_at_edge,
        }
        return pd.DataFrame(columns, index=pd.Index(spec.labels, name="parameter"))

    @property
    def _inside(self) -> Point:
        """The estimates as a batch. Walking along a ridge needs a start that is not exactly on the boundary."""
        spec = self._spec
        inside = spec.coordinates(starts_for(spec, np.random.default_rng(0), 1)[0])
        return take(self._point | spec.at((1 - 1e-8) * spec.coordinates(self._point) + 1e-8 * inside), None)

    @cached_property
    def _ridges(self) -> tuple[Array, Array]:
        """The range of equally good values, (side, label), and how it was found."""
        estimate = self.estimates["estimate"].to_numpy()
        bounds = find_bounds(self._spec, self._deficit, self._inside, is_guarded=True)
        alone = np.array([estimate, estimate])
        units = self._spec.units
        ranges = joined(alone, (np.array(bounds.interval(0.5)) / units).round(7) * units)
        return np.where(self._deficit.is_open, ranges, alone), bounds.method

    @cached_property
    def table(self) -> pd.DataFrame:
        spec = self._spec
        ridges, method = self._ridges
        is_checked = self._guarded.is_checked
        is_assumed = self._rests_on_form | rests_on_normality(spec) | self._relaxed.is_assumed
        is_weak = ~is_checked | is_too_wide(spec, self._relaxed.interval)
        is_weak |= self._guard.differs_at(self._other_maxima, DEFAULT_PROB)
        interval = np.where(is_checked | spec.is_fixed, self._relaxed.interval, np.nan)
        ordinary = np.where(is_checked | spec.is_fixed, self._guarded.interval, np.nan)
        ridges = np.where(method == "likelihood", np.nan, ridges)
        survey_columns = {}
        if (variance := self._standard_errors.design_variance) is not None:
            is_weak |= ~variance.is_estimable
            survey_columns = variance.get_columns()
        table = self.estimates.assign(
            lower=interval[0],
            upper=interval[1],
            status=statuses(self._deficit, spec.is_fixed, is_assumed, is_weak),
            ridge_lower=ridges[0],
            ridge_upper=ridges[1],
            bounds=np.where(method == "likelihood", "", method),
        )
        columns = ["estimate", "se", "lower", "upper", "status", "on_boundary", "ridge_lower", "ridge_upper", "bounds"]
        return table[columns].assign(ordinary_lower=ordinary[0], ordinary_upper=ordinary[1], **survey_columns)

    def fit_sentences(self) -> list[str]:
        """The height of the maximum and how the search went, which need no intervals."""
        is_survey = self._patterns.background.is_survey
        criteria = "" if is_survey else f", AIC {self.aic:,.1f} and BIC {self.bic:,.1f}"
        sentences = [
            f"Maximum likelihood for this {self._spec.name}: log-likelihood {self.log_likelihood:,.3f}{criteria}, "
            f"counting rank {self.rank:,} of {self.n_parameters:,} parameters."
        ]
        if not math.isnan(self.p_value):
            sentences.append(
                f"G2 is {self.g2:,.2f}, but there are too many possible patterns for a test with so few persons."
                if self._is_sparse
                else f"G2 is {self.g2:,.2f} on {self.df:,} degrees of freedom ({format_p(self.p_value)})."
            )
        elif is_survey:
            sentences.append("AIC, BIC and G2 do not hold under weights or clusters; the errors allow for them.")
        elif self._patterns.covariates is not None:
            sentences.append("There is no G2: with covariates, persons have no common table of patterns.")
        elif self.df == 0:
            sentences.append("No degrees of freedom are left, so these answers cannot test the model.")
        elif not self._spec.has_person_parameters:
            sentences.append("There is no G2: the missing answers can be completed in too many ways.")
        if self.n_starts > 1:
            agreeing = sum(own.height > self._finalists[0].height - SAME_HEIGHT for own in self._finalists)
            sentences.append(
                f"The best {len(self._finalists)} of {counted(self.n_starts, 'start')} were run to the end, and "
                f"{agreeing} of them reached this maximum."
                + (" A higher one may exist, which more starts would find." if agreeing == 1 else "")
            )
        if not self.converged:
            sentences.append("The estimates do not satisfy the KKT conditions, so the maximum may be higher.")
        shown = main_rows(self.estimates.assign(is_open=self._deficit.is_open))
        if arbitrary := list(shown.index[shown["is_open"]]):
            sentences.append(f"The estimates of {listing(arbitrary)} depend on the start; other values fit as well.")
        if at_edge := list(shown.index[shown["on_boundary"]]):
            sentences.append(f"On the boundary, and so without a standard error: {listing(at_edge)}.")
        if (variance := self._standard_errors.design_variance) is not None:
            sentences += variance.format_messages(self._spec, self._patterns)
        return sentences

    def sentences(self) -> list[str]:
        spec, table, top = self._spec, self.table, self._guard.landscape.summits[0]
        sentences = self.fit_sentences() + maxima_sentences(self._guard, self._other_maxima, ~self._deficit.is_open)
        if not spec.has_person_parameters and top.height > self._finalists[0].height + 10 * SAME_HEIGHT:
            sentences.append(f"This is not the highest point: the search for intervals reached {top.height:.3f}.")
        intervals = f"From lower to upper runs the {DEFAULT_PROB:.0%} likelihood interval"
        if spec.has_person_parameters:
            intervals += (
                ", with the abilities summed out; estimated jointly with them, items have no valid standard errors"
            )
        return [
            *sentences,
            f"{intervals}.",
            *self._format_assumption_messages(),
            *inner_sentences(table["bounds"].to_numpy()),
            spec.legend(),
        ]

    def shown_table(self) -> pd.DataFrame:
        unused = [] if self._deficit.total else ["ridge_lower", "ridge_upper", "bounds"]
        return main_rows(self.table).drop(columns=[*unused, "ordinary_lower", "ordinary_upper"])
