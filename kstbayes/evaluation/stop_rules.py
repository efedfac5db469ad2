"""Whether missingness depends on the observed responses, and which cells a routing rule affects.

Each distinct missingness indicator is tested against *predictors*: the single responses, and three total scores.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from kstbayes.arrays import Array, blocks
from kstbayes.data.patterns import Patterns

# A false positive only conditions the replicates on the responses, which costs little power.
_SIGNIFICANCE_LEVEL = 0.05
_LARGE_EFFECT = 0.5  # standardised mean difference of a predictor between the persons with and without an item
# A dependence that the replicates lack biases any one statistic by a fraction of its z. Real booklets, whose items
# change position, reach about 4.
_MAX_UNEXPLAINED_Z = 5.5
_TOTAL_COUNT = 3


def label_equal_columns(mask: Array) -> Array:
    """Return consecutive codes for the columns of `mask`, which are equal where the columns are."""
    return pd.factorize(np.array([column.tobytes() for column in mask.T], dtype=object))[0]


def _compute_critical_z(level: float, test_count: int) -> float:
    return float(-special.ndtri(level / 2 / max(1, test_count)))


class MissingnessTest:
    """Score tests of whether the persons without an item differ in their other responses from those with it."""

    def __init__(self, responses: Array, counts: Array) -> None:
        """`responses` is (row, item) with -1 for missing, and `counts` is the number of persons in each row."""
        self._responses = responses
        self._counts = counts.astype(float)
        self._is_observed = responses >= 0
        self._levels = range(1, max(2, int(responses.max()) + 1))
        self._indicator_of_item = label_equal_columns(self._is_observed)
        first_items = np.unique(self._indicator_of_item, return_index=True)[1]
        self._is_missing = ~self._is_observed[:, first_items]
        has_response = self._is_observed.any(axis=1)
        self._is_common_item = self._is_observed[has_response].all(axis=0)
        has_total = np.repeat(has_response[:, None], _TOTAL_COUNT, axis=1)
        self._has_predictor = np.hstack([np.tile(self._is_observed, len(self._levels)), has_total])

    def _centre_columns(self, values: Array, is_defined: Array) -> Array:
        means = self._counts @ (values * is_defined) / (self._counts @ is_defined).clip(1)
        return np.asarray((values - means) * is_defined)

    def _compute_predictors(self, responses: Array) -> Array:
        """Return the centred (row, predictor) values, which are 0 where a row lacks the predictor."""
        scores = self._centre_columns(responses, self._is_observed)
        mean_score = scores.sum(axis=1) / self._is_observed.sum(axis=1).clip(1)
        first_stage = scores[:, self._is_common_item].sum(axis=1)
        # Multistage routing sends the middle scores to one module, which only the square detects.
        columns = [*(responses == level for level in self._levels), mean_score, first_stage, first_stage**2]
        return self._centre_columns(np.column_stack(columns), self._has_predictor)

    def _sum_over_missing(self, values: Array) -> Array:
        """Return (indicator, column) sums of `values` over the persons who lack the indicator's items."""
        parts = blocks(len(values), self._is_missing.shape[1] + values.shape[1])
        return np.asarray(sum((self._is_missing[part].T * self._counts[part]) @ values[part] for part in parts))

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        """By (indicator, predictor): the sum over the missing, its null SD, and the z of a unit mean difference."""
        predictors = self._compute_predictors(self._responses)
        person_counts = self._counts @ self._has_predictor
        missing_share = self._sum_over_missing(self._has_predictor) / person_counts.clip(1)
        all_squares = self._counts @ predictors**2
        missing_squares = self._sum_over_missing(predictors**2)
        # A rare response deflates either variance estimate alone, so the larger one is used.
        pooled = missing_share * (1 - missing_share) * all_squares
        unpooled = (1 - missing_share) ** 2 * missing_squares + missing_share**2 * (all_squares - missing_squares)
        variance = np.maximum(pooled, unpooled)
        sd = np.sqrt(np.where(variance > 1e-9, variance, np.inf))
        unit_effect_z = np.sqrt(person_counts * missing_share * (1 - missing_share))
        return self._sum_over_missing(predictors), sd, unit_effect_z

    def is_significant(self, level: float = _SIGNIFICANCE_LEVEL) -> bool:
        """Return whether any missingness indicator depends on any predictor, at the familywise `level`."""
        if not self._is_missing.any():
            return False
        sums, sd, _ = self._moments
        return bool(np.abs(sums / sd).max() > _compute_critical_z(level, np.isfinite(sd).sum()))

    def find_routed_cells(self, replicates: Iterable[Array]) -> Array:
        """Return the (row, item) mask of the missing cells that a routing rule may have caused.

        `replicates` are responses simulated given each row's latent class. They reproduce a difference in ability
        between booklets, but no selection on the responses themselves. An item counts as routed if they fail to
        reproduce its dependence, or if that is too large for booklets.
        """
        sums, sd, unit_effect_z = self._moments
        z = np.abs(sums / sd)
        replicated_sums = np.mean([self._sum_over_missing(self._compute_predictors(x)) for x in replicates], axis=0)
        is_unexplained = np.abs(sums - replicated_sums) / sd > _MAX_UNEXPLAINED_Z
        is_predictive = z > _compute_critical_z(_SIGNIFICANCE_LEVEL, z.shape[1])
        is_large = is_predictive & (z > _LARGE_EFFECT * unit_effect_z)
        is_routed = (is_unexplained | is_large).any(axis=1)

        # A person who answered none of the items that predict an indicator lacks its items by design.
        is_router = (is_predictive | is_unexplained)[:, :-_TOTAL_COUNT]
        answered_router = self._has_predictor[:, :-_TOTAL_COUNT].astype(np.float32) @ is_router.T > 0
        is_affected = answered_router | ~is_router.any(axis=1)
        return np.asarray((self._is_missing & is_affected & is_routed)[:, self._indicator_of_item])


def omissions_depend_on_answers(patterns: Patterns, false_alarm: float = _SIGNIFICANCE_LEVEL) -> bool:
    """Return whether missingness depends on the observed responses, at the familywise level `false_alarm`."""
    return MissingnessTest(patterns.values, patterns.counts).is_significant(false_alarm)
