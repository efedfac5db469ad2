"""The design-based variance of estimates under sampling weights and clusters.

A *design effect* is the variance over repeated samples of the same design, as a multiple of the variance that the
weighted likelihood implies. The former is the leverage-corrected sum of the squared influences of the primary sampling
units (PSUs). `SurveyDesign.estimate_variance` is the only function that turns influences into variances.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from kstbayes.arrays import Array, Point, batch_size, blocks, take
from kstbayes.data.patterns import Patterns
from kstbayes.errors import InputError, counted, listing
from kstbayes.estimation.finite_differences import bound_rounding_errors, build_points, compute_differences
from kstbayes.estimation.leverage import WorkingModel, build_psu_matrix, build_working_model, choose_reference
from kstbayes.parameters.blocks import SUPPORT_ENDS, is_numerous
from kstbayes.spec.model import Spec

MIN_CLUSTER_COUNT = 5  # over all groups
# Seven clusters of similar size reach this. With fewer, an interval that is narrow enough to count as identified is
# too often narrow by chance: at an intraclass correlation of 0.13, those from five clusters cover 0.80.
MIN_DEGREES_OF_FREEDOM = 5.5


def require_enough_clusters(patterns: Patterns) -> None:
    """Raise InputError if the whole sample has too few clusters for any useful interval."""
    clusters = patterns.background.cluster_numbers
    if clusters is not None and clusters.max() + 1 < MIN_CLUSTER_COUNT:
        raise InputError(
            f"The column given as cluster= has {counted(int(clusters.max()) + 1, 'cluster')}, but a between-cluster "
            f"variance needs at least {MIN_CLUSTER_COUNT}. To describe only these clusters, give it as group=."
        )


def compute_item_marginals(spec: Spec, points: Point) -> Array:
    """Return each group's probability of each item's lowest response, (point, group x item). All are identified."""

    def compute_block(block_points: Point) -> Array:
        mixtures = (member.mixture(spec.in_group(block_points, group)) for group, member in enumerate(spec.members))
        return np.hstack([(mixture.weights[:, None] @ mixture.by_class()[..., 0])[:, 0] for mixture in mixtures])

    parts = blocks(batch_size(points), spec.n_classes * len(spec.items))
    return np.vstack([compute_block(take(points, part)) for part in parts])


@dataclass(frozen=True, eq=False)
class DesignVariance:
    """The design-based variance of some quantities. The first axis of every array runs over them."""

    design_effects: Array  # at least 1; infinite if one PSU decides the quantity; NaN without a model-based variance
    degrees_of_freedom: Array  # 0 if one PSU decides the quantity
    group_proportions: Array  # (quantity, group), of the variance
    weighting_effects: Array  # the design effects of the weights alone

    @property
    def is_estimable(self) -> Array:
        """Which quantities have enough degrees of freedom for a reliable variance."""
        return self.degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM

    @property
    def has_variance(self) -> Array:
        """Which quantities are not decided by a single PSU."""
        return self.degrees_of_freedom > 0

    def find_largest_effects(self, is_donor: Array) -> Array:
        """Return, for each group, the largest design effect of the donors that rest substantially on that group."""
        is_relevant = self.group_proportions > self.group_proportions.max(axis=1, keepdims=True) / 2
        is_relevant &= (is_donor & np.isfinite(self.design_effects))[:, None]
        is_reliable = is_relevant & self.is_estimable[:, None]
        is_used = np.where(is_reliable.any(axis=0), is_reliable, is_relevant)
        return np.where(is_used, self.design_effects[:, None], 1).max(axis=0)

    def borrow_effects(self, is_borrower: Array, group_effects: Array) -> Self:
        """Give the borrowers the mean of `group_effects`, weighted by each group's proportion of their variance."""
        borrowed = np.maximum(self.group_proportions @ group_effects, self.weighting_effects).clip(1)
        return replace(self, design_effects=np.where(is_borrower & self.has_variance, borrowed, self.design_effects))

    def get_variance_inflation(self, prob: float) -> Array:
        """Return the factor on each squared interval width: the design effect, times (t quantile / z quantile)^2."""
        tail = (1 + prob) / 2
        quantile_ratios = special.stdtrit(self.degrees_of_freedom.clip(1), tail) / special.ndtri(tail)
        return self.design_effects * quantile_ratios**2

    def extend_to_support(self, spec: Spec, interval: Array) -> Array:
        """Return `interval`, (side, label), within each label's support, and all of it if there is no variance."""
        support_ends = np.array([SUPPORT_ENDS[block.support] for block, _ in spec.entries]).T
        return np.where(self.has_variance, interval.clip(*support_ends), support_ends)

    def get_columns(self) -> dict[str, Array]:
        """Return the columns that weights or clusters add to a table of estimates."""
        return {"design_effect": self.design_effects, "degrees_of_freedom": self.degrees_of_freedom}

    def format_messages(self, spec: Spec, patterns: Patterns) -> list[str]:
        """Name the main labels whose variance is unknown or unreliable."""
        unit = "person" if patterns.background.cluster_numbers is None else "cluster"
        is_main = ~np.vectorize(is_numerous)(spec.labels)
        messages = []
        if undetermined := spec.named(is_main & ~self.has_variance):
            messages.append(
                f"A single {unit} decides {listing(undetermined, 12)}. No sampling variance can be estimated from "
                f"one {unit}, so each such interval spans all possible values."
            )
        if unreliable := spec.named(is_main & self.has_variance & ~self.is_estimable):
            messages.append(
                f"Too few {unit}s bear on {listing(unreliable, 12)} for a reliable variance (under "
                f"{MIN_DEGREES_OF_FREEDOM} degrees of freedom), so none of these is marked identified."
            )
        return messages


class SurveyDesign:
    """The PSUs and weights of `patterns`, and their leverage in the model `spec` near the estimate `point`."""

    def __init__(self, spec: Spec, patterns: Patterns, point: Point) -> None:
        self._spec = spec
        self._psu_matrix = build_psu_matrix(patterns, patterns.of_person)
        self._origin, self.steps = choose_reference(spec, point)
        self._working_model = build_working_model(spec, patterns, self._origin, self.steps)

    def compute_gradients(self, spec: Spec) -> Array:
        """Return the change in each label of `spec`, which may be a view of the model, along each of `steps`."""
        gradients = compute_differences(spec.values, spec, self._origin, self.steps)
        rounding_errors = bound_rounding_errors(spec, spec.values(build_points(spec, self._origin[None])))
        return np.where(np.abs(gradients) > rounding_errors, gradients, 0)

    def estimate_variance(self, influences: Array, gradients: Array) -> DesignVariance:
        """Return the variance of quantities with these `gradients`, (step, quantity).

        `influences`, (pattern, quantity), are the changes in the estimates per unit of weight on each pattern, in
        model-based standard deviations.
        """
        rows = []
        for influence, gradient in zip(influences.T, gradients.T, strict=True):
            leverage = self._working_model.compute_leverage(gradient)
            effect = leverage.corrections @ (self._psu_matrix @ influence) ** 2
            effect = np.maximum(effect, 1) if leverage.degrees_of_freedom > 0 else np.inf
            rows.append((effect, leverage.degrees_of_freedom, leverage.group_proportions, leverage.weighting_effect))
        return DesignVariance(*map(np.array, zip(*rows, strict=True)))

    def estimate_model_variance(
        self, label_influences: Array, marginal_influences: Array, is_borrower: Array
    ) -> tuple[DesignVariance, Array]:
        """Return the variance of the model's labels, and each group's largest design effect.

        `marginal_influences` are those on `compute_item_marginals`. Influences do not describe how the ends of a ridge
        or an estimate on a boundary vary, so `is_borrower` marks the labels that get the largest design effects.
        """
        spec = self._spec
        marginal_gradients = compute_differences(
            lambda points: compute_item_marginals(spec, points), spec, self._origin, self.steps
        )
        marginals = self.estimate_variance(marginal_influences, marginal_gradients)
        labels = self.estimate_variance(label_influences, self.compute_gradients(spec))
        group_effects = np.maximum(
            marginals.find_largest_effects(np.ones(marginal_influences.shape[1], dtype=bool)),
            labels.find_largest_effects(~is_borrower & ~np.vectorize(is_numerous)(spec.labels)),
        )
        return labels.borrow_effects(is_borrower | np.isnan(labels.design_effects), group_effects), group_effects


def compute_pooled_degrees_of_freedom(patterns: Patterns, variances: Array | None = None) -> float:
    """Return the degrees of freedom of a weighted mean over the persons; infinite without weights or clusters.

    `variances` are the relative variances of the persons' contributions. By default all who responded count alike.
    """
    if not patterns.background.is_survey:
        return np.inf
    if variances is None:
        variances = (patterns.values >= 0).any(axis=1)[patterns.of_person]
    return float(WorkingModel.for_mean(patterns, variances).compute_leverage(np.ones(1)).degrees_of_freedom)


def likelihood_ratio_p(statistic: float, df: int, patterns: Patterns, denominator_df: float | None = None) -> float:
    """Return the p-value of a chi-square statistic that has been divided by its design effect, if there is one.

    The reference is F with `denominator_df`, by default the pooled degrees of freedom. With 0 of them, p is 1.
    """
    if denominator_df is None:
        denominator_df = compute_pooled_degrees_of_freedom(patterns)
    if np.isinf(denominator_df):
        return float(special.chdtrc(df, statistic))
    return float(special.fdtrc(df, denominator_df, statistic / df)) if denominator_df > 0 else 1.0
