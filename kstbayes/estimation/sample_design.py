"""The persons that a test uses, and the design effects of its statistics by Taylor linearisation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse, special

from kstbayes.arrays import Array
from kstbayes.backends import TINY
from kstbayes.data.patterns import Patterns

_MAX_CELLS = 1_000_000  # persons x items in a subsample
_SUBSAMPLE_SIZE_RANGE = (5_000, 20_000)
_HEAVY_QUANTILE = 0.9


def find_respondents(patterns: Patterns) -> Array:
    """Return the indices of the persons with at least one response and a positive weight."""
    has_response = (patterns.values >= 0).any(axis=1)[patterns.of_person]
    weights = patterns.background.relative_weights
    return np.flatnonzero(has_response if weights is None else has_response & (weights > 0))


def subsample_persons(persons: Array, item_count: int, rng: np.random.Generator) -> Array:
    """Return `persons` or, to bound the cost of a test on `item_count` items, a simple random sample of them."""
    max_persons = int(np.clip(_MAX_CELLS // item_count, *_SUBSAMPLE_SIZE_RANGE))
    return persons if len(persons) <= max_persons else np.sort(rng.choice(persons, max_persons, replace=False))


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """The sampling weights and primary sampling units of some persons."""

    weights: Array  # (person,) with mean 1
    clusters: Array  # (person,) consecutive codes; without clustering, each person has their own

    @classmethod
    def from_patterns(cls, patterns: Patterns, persons: Array) -> Self:
        """Return the design of the persons with the indices `persons`."""
        all_weights = patterns.background.relative_weights
        all_clusters = patterns.background.cluster_numbers
        weights = np.ones(len(persons)) if all_weights is None else all_weights[persons] / all_weights[persons].mean()
        clusters = persons if all_clusters is None else all_clusters[persons]
        return cls(weights, np.unique(clusters, return_inverse=True)[1])

    @property
    def has_weights(self) -> bool:
        return bool(np.ptp(self.weights) > 0)

    @property
    def has_clusters(self) -> bool:
        return bool(self.clusters.max() + 1 < len(self.clusters))

    @property
    def is_simple_random(self) -> bool:
        return not self.has_weights and not self.has_clusters

    @property
    def weight_scale(self) -> float:
        """The variance of a weighted count over its mean, if the weights are uninformative."""
        return float(np.mean(self.weights**2))

    @property
    def heavy_weight_effect(self) -> float:
        """The design effect of a count of only the persons with the largest weights."""
        heavy_weight = np.quantile(self.weights, _HEAVY_QUANTILE, method="inverted_cdf", weights=self.weights)
        return float(heavy_weight / self.weight_scale)

    @cached_property
    def _cluster_weights(self) -> sparse.csr_array:
        """The (cluster, person) matrix of weights."""
        return sparse.csr_array((self.weights, (self.clusters, np.arange(len(self.clusters)))))

    @cached_property
    def _cluster_df(self) -> float:
        """Kish's effective number of clusters, less one."""
        totals = self._cluster_weights.sum(axis=1)
        return max(1.0, float(totals.sum() ** 2 / (totals @ totals)) - 1)

    def estimate_design_effects(self, influences: Array) -> Array:
        """Return each statistic's design-based variance over that for independent persons with uninformative weights.

        `influences` is (person, statistic), has weighted mean 0, and is 0 for persons who lack the statistic.
        The result is NaN for a statistic without any variance.
        """
        design_variance = ((self._cluster_weights @ influences) ** 2).sum(axis=0) * (1 + 1 / self._cluster_df)
        contributes = influences != 0
        weight_scale = self.weights**2 @ contributes / (self.weights @ contributes).clip(TINY)
        independent_variance = weight_scale * (self.weights @ influences**2)
        return design_variance / np.where(independent_variance > 1e-18, independent_variance, np.nan)

    def compute_normal_scores(self, z: Array, design_effects: Array, model_df: Array | float = np.inf) -> Array:
        """Return the normal quantiles with the tail probabilities of `z`, which is divided by a design-based SD.

        The degrees of freedom are Satterthwaite's. The model-based variance has `model_df`, and only the excess of
        `design_effects` over 1 is estimated from the clusters.
        """
        inverse_df = 1 / model_df + (1 - 1 / design_effects) ** 2 / self._cluster_df
        tail = special.stdtr(1 / np.maximum(inverse_df, 1e-9), -np.abs(z))
        return np.asarray(-np.sign(z) * special.ndtri(np.maximum(tail, 1e-300)))
