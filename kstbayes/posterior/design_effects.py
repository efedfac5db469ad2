"""Design effects from draws, by the infinitesimal jackknife (Giordano and Broderick 2023).

A person's influence on a posterior mean is the posterior covariance of that quantity with the person's log-likelihood.
It needs no derivative and no full rank.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kstbayes.arrays import Array, Point, blocks, evenly_spaced, take
from kstbayes.data.patterns import Patterns
from kstbayes.errors import counted
from kstbayes.estimation.finite_differences import bound_rounding_errors
from kstbayes.estimation.survey import DesignVariance, SurveyDesign, compute_item_marginals
from kstbayes.parameters.blocks import is_numerous
from kstbayes.spec.answers import pattern_evaluator
from kstbayes.spec.model import Spec

_MAX_DRAWS = 4000
_MIN_RELATIVE_RANGE = 1e-12  # draws that differ by less, relative to their size, are constant up to rounding


def _standardize(values: Array) -> Array:
    """Return (draw, quantity) `values` with mean 0 and SD 1 in each column, or 0 in a constant column."""
    is_varying = np.ptp(values, axis=0) > _MIN_RELATIVE_RANGE * np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(is_varying, values.std(axis=0), np.inf)


def compute_influences(spec: Spec, patterns: Patterns, points: Point, values: Array) -> Array:
    """Return each pattern's influence on the mean of each column of `values`, in posterior standard deviations."""
    standardized = _standardize(values)
    influences = np.empty((len(patterns.values), values.shape[1]))
    for part in blocks(len(patterns.values), len(values)):
        influences[part] = pattern_evaluator(spec, patterns.rows(part))(points).T @ standardized / len(values)
    return influences


@dataclass(eq=False)
class SurveyVariance:
    """The design-based variance of a posterior's quantities. Without weights or clusters it changes nothing."""

    spec: Spec
    patterns: Patterns
    points: Point
    values: Array  # (draw, label)
    is_open: Array  # which labels are only partially identified
    parent: SurveyVariance | None = None  # that of the model's own labels, if these are derived from them

    @property
    def _is_survey(self) -> bool:
        return self.patterns.background.is_survey

    @cached_property
    def design(self) -> SurveyDesign:
        mean_point = {name: draws.mean(axis=0) for name, draws in self.points.items()}
        return SurveyDesign(self.spec, self.patterns, mean_point)

    def _compute_view_gradients(self, design: SurveyDesign) -> Array:
        """Return the labels' gradients. A step function has none, so its regression on the draws takes their place."""
        gradients = design.compute_gradients(self.spec)
        is_varying = np.ptp(self.values, axis=0) > bound_rounding_errors(self.spec, self.values)
        is_degenerate = is_varying & ~gradients.any(axis=0)
        if is_degenerate.any():
            coordinates = self.spec.coordinates(self.points)
            slopes = np.linalg.lstsq(_standardize(coordinates), _standardize(self.values[:, is_degenerate]))[0]
            deviations = coordinates.std(axis=0)
            gradients[:, is_degenerate] = design.steps / np.where(deviations > 0, deviations, np.inf) @ slopes
        return gradients

    @cached_property
    def estimates(self) -> tuple[DesignVariance, Array]:
        """The variance of the labels, and each group's largest design effect."""
        label_count = len(self.spec.labels)
        if not self._is_survey:
            ones = np.ones(label_count)
            return DesignVariance(ones, np.inf * ones, ones[:, None], ones), np.ones(1)
        indices = evenly_spaced(len(self.values), _MAX_DRAWS)
        points = take(self.points, indices)
        if self.parent is None:
            values = np.hstack([self.values[indices], compute_item_marginals(self.spec, points)])
            influences = compute_influences(self.spec, self.patterns, points, values)
            label_influences, marginal_influences = np.hsplit(influences, [label_count])
            return self.design.estimate_model_variance(label_influences, marginal_influences, self.is_open)
        design = self.parent.design
        group_effects = self.parent.estimates[1]
        influences = compute_influences(self.spec, self.patterns, points, self.values[indices])
        variance = design.estimate_variance(influences, self._compute_view_gradients(design))
        return variance.borrow_effects(self.is_open, group_effects), group_effects

    @property
    def _variance(self) -> DesignVariance:
        return self.estimates[0]

    @property
    def largest_design_effect(self) -> float:
        """For tests that pool all persons: each group's largest design effect, averaged by the groups' sizes."""
        if not self._is_survey:
            return 1.0
        groups, _, members = zip(*self.patterns.by_group, strict=True)
        return float(np.average(self.estimates[1][list(groups)], weights=[member.mass.sum() for member in members]))

    @property
    def design_effects(self) -> Array:
        """By label; infinite if one cluster decides it. Partially identified labels get their groups' largest."""
        return self._variance.design_effects

    @property
    def degrees_of_freedom(self) -> Array:
        """By label; 0 if one cluster decides it, and infinite without weights or clusters."""
        return self._variance.degrees_of_freedom

    @property
    def is_estimable(self) -> Array:
        """Which labels have enough degrees of freedom for a reliable design-based variance."""
        return self._variance.is_estimable

    def get_variance_inflation(self, prob: float) -> Array | None:
        """Return the factor on each label's squared interval width, or None without weights or clusters."""
        return self._variance.get_variance_inflation(prob) if self._is_survey else None

    def widen_interval(self, interval: Array, prob: float) -> Array:
        """Return the credible intervals, (side, label), with those of identified labels widened around the median."""
        inflation = self.get_variance_inflation(prob)
        if inflation is None:
            return interval
        is_logged = self.spec.has_support("positive")
        median = np.median(self.values, axis=0)
        np.log(median, out=median, where=is_logged)
        ends = np.log(interval, out=interval.copy(), where=is_logged)
        widened = median + np.sqrt(np.where(self._variance.has_variance, inflation, 1)) * (ends - median)
        np.exp(widened, out=widened, where=is_logged)
        return self._variance.extend_to_support(self.spec, np.where(self.is_open, interval, widened))

    def get_summary_columns(self, sd: Array) -> dict[str, Array]:
        """Return the columns that weights or clusters add to a summary, or replace in it."""
        factors = np.sqrt(np.where(self.is_open, 1, self.design_effects))
        return {"sd": sd * np.where(self._variance.has_variance, factors, np.nan)} | self._variance.get_columns()

    def format_messages(self) -> list[str]:
        """Describe how weights and clusters were treated."""
        background = self.patterns.background
        messages = []
        if background.weight is not None and background.relative_weights is not None:
            messages.append(
                f"The answers are weighted by {background.weight.name!r}; with the weights' spread, the "
                f"{len(self.patterns.of_person):,} persons count as {self.patterns.mass.sum():,.0f}."
            )
        clusters = background.cluster_numbers
        units = "persons" if clusters is None else counted(int(clusters.max()) + 1, "cluster")
        is_shown = ~self.spec.is_fixed & ~np.vectorize(is_numerous)(self.spec.labels) & self._variance.has_variance
        if is_shown.any():
            effects = self.design_effects[is_shown]
            messages.append(
                f"Each interval is widened by its design effect, which comes from the spread between the {units} and "
                f"is {effects.min():.1f} to {effects.max():.1f}, and by Student's t for its degrees of freedom. The "
                "draws themselves, and the ordinary intervals, are not."
            )
        return messages + self._variance.format_messages(self.spec, self.patterns)
