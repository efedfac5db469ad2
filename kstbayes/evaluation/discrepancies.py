"""Observed against replicated statistics, on scales where their null distributions are nearly normal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array, Point, batch_size, blocks, take, thinned
from kstbayes.estimation.sample_design import SampleDesign
from kstbayes.evaluation.replicates import CheckedSample
from kstbayes.evaluation.statistics import CELL_SIGNS, Statistics, Tallies, TallyCounter
from kstbayes.evaluation.stop_rules import label_equal_columns

_PILOT_REPLICATES = 10
_BATCH_CELLS = 4_000_000  # replicates x persons x items
_MIN_RELATIVE_SD = 0.8  # of the Poisson or binomial SD; replicates underestimate that of a rare event
_CELL_POWER = 2 / 3  # makes a Poisson count symmetric. Its logarithm has a heavy lower tail.
# The lower bound on the design effects of each kind is higher where the events are rarer.
_DESIGN_EFFECT_QUANTILES = {"frequencies": 0.9, "item_points": 0.5, "pair_cells": 0.5, "band_points": 0.9}


class Values(NamedTuple):
    """The statistics of some data sets, which run along the first axis."""

    reported: Array  # (data set, statistic) as in the table
    tested: Array  # (data set, statistic) variance-stabilised
    curves: Array  # (data set, band, item) variance-stabilised
    band_points: Array  # as in `Tallies`


@dataclass(frozen=True, eq=False)
class Discrepancies:
    """The result of all simulations. In `z`, `curve_z` and `band_points`, row 0 is observed and the rest replicated."""

    statistics: Statistics
    observed: Array  # (statistic,)
    replicated: Array  # (replicate, statistic), with the design-based spread
    z: Array  # (data set, statistic) normal scores
    is_extreme: Array  # (statistic,) whether the observed value lies outside all replicates
    imputed_share: Array  # (statistic,) of the persons that it was tested on
    is_imputed: Array  # (person, item)
    curve_z: Array  # (data set, band, item)
    band_points: Array


def _stabilise_proportions(points: Array) -> Array:
    """Return Anscombe's arcsine transform of (data set, scored and possible, ...) `points`."""
    return np.asarray(np.arcsin(np.sqrt(((points[:, 0] + 3 / 8) / (points[:, 1] + 3 / 4)).clip(0, 1))))


def _compute_binomial_sd(possible: Array) -> Array:
    """Return the SD of `_stabilise_proportions` for `possible` trials."""
    return 0.5 / np.sqrt(possible + 0.5)


class _Evaluator:
    """Computes the `Values` of data sets over the cells in one (person, item) mask."""

    def __init__(self, statistics: Statistics, mask: Array, pilot: Array) -> None:
        self.counter = TallyCounter(statistics, mask)
        self._max_points = statistics.mean_points.max(axis=1).clip(1)
        self._weight_scale = statistics.sample.design.weight_scale
        tallies = self.counter.count(pilot)
        self._expected_cells = tallies.pair_cells.mean(axis=0) + 0.5
        nominal_sds = (
            np.full(tallies.frequencies.shape[1], 0.5),
            _compute_binomial_sd(tallies.item_points[0, 1]),
            1 / np.sqrt(self._expected_cells.min(axis=0)),
        )
        self.min_sd = _MIN_RELATIVE_SD * np.concatenate(nominal_sds)

    def transform(self, tallies: Tallies) -> Values:
        cells = tallies.pair_cells + 0.5
        means = tallies.item_points[:, 0] / tallies.item_points[:, 1] * self._max_points
        reported = np.hstack([tallies.frequencies, means, CELL_SIGNS @ np.log(cells)])
        # Near the expected cells, this contrast changes as the log odds ratio does.
        contrasts = CELL_SIGNS @ (cells / self._expected_cells) ** _CELL_POWER / _CELL_POWER
        roots = np.sqrt(tallies.frequencies + 3 / 8 * self._weight_scale)
        tested = np.hstack([roots, _stabilise_proportions(tallies.item_points), contrasts])
        return Values(reported, tested, _stabilise_proportions(tallies.band_points), tallies.band_points)

    def compute_pair_variances(self, mean_cells: Array) -> Array:
        """Return the sampling variance of each pair's contrast, by the delta method at the (cell, pair) means."""
        cells = mean_cells + 0.5
        cell_variances = (cells / self._expected_cells) ** (2 * _CELL_POWER) / cells
        return np.asarray(cell_variances.sum(axis=0) * self.counter.pair_weight_scales)


def _concatenate_values(batches: list[Values]) -> Values:
    return Values(*map(np.concatenate, zip(*batches, strict=True)))


def _estimate_design_effects(design: SampleDesign, counter: TallyCounter, observed: Tallies) -> tuple[Array, Array]:
    """Return the design effects of the statistics, and the (band, item) ones of the curves.

    An event that is rare in the sample shows neither its clustering nor its weights, so the other statistics of
    its kind give a lower bound.
    """
    curve_shape = observed.band_points.shape[2:]
    if design.is_simple_random:
        return np.ones(sum(tally.shape[-1] for tally in observed[:-1])), np.ones(curve_shape)
    estimates: dict[str, list[Array]] = {field: [np.empty(0)] for field in Tallies._fields}
    for field, influences in counter.generate_influences(observed):
        estimates[field].append(design.estimate_design_effects(influences))
    bounded = []
    for field, parts in estimates.items():
        effects = np.concatenate(parts)
        known = np.append(effects[np.isfinite(effects)], 1)
        bounded.append(np.fmax(effects, max(1, np.quantile(known, _DESIGN_EFFECT_QUANTILES[field]))))
    # The persons who are lacking from a pattern or a score may be those with the largest weights.
    bounded[0] = np.maximum(bounded[0], design.heavy_weight_effect)
    return np.concatenate(bounded[:-1]), bounded[-1].reshape(curve_shape)


def _standardise(
    design: SampleDesign, values: Array, min_sd: Array, effects: Array, known_variance: Array | float = np.nan
) -> Array:
    """Return the normal scores of row 0 of `values`, which is observed, and the z-scores of the replicates below it.

    The replicates' variance is used where `known_variance` is NaN.
    """
    replicated = values[1:]
    is_estimated = np.isnan(known_variance)
    replicate_variance = np.maximum(replicated.var(axis=0, ddof=1), min_sd**2)
    variance = np.where(is_estimated, replicate_variance, known_variance) + replicate_variance / len(replicated)
    z = (values - replicated.mean(axis=0)) / np.sqrt(variance)
    model_df = np.where(is_estimated, len(replicated) - 1, np.inf)
    z[0] = design.compute_normal_scores(z[0] / np.sqrt(effects), effects, model_df)
    return np.asarray(z)


def _widen_replicates(replicated: Array, effects: Array) -> Array:
    return np.asarray(replicated + (np.sqrt(effects) - 1) * (replicated - replicated.mean(axis=0)))


def _compute_imputed_shares(statistics: Statistics, available: TallyCounter, completed: TallyCounter) -> Array:
    """Return the share of persons with an imputed response in each item pair, or 0 if it needs no imputation.

    A response cannot decide whether its own item is given, or one that is always given with it. Given the latent
    class, item means and such pairs are therefore unbiased on the persons who have them.
    """
    first, second = statistics.pairs
    indicator_of_item = label_equal_columns(available.mask)
    shares = (1 - available.pair_totals / completed.pair_totals).round(9)
    shares[indicator_of_item[first] == indicator_of_item[second]] = 0
    return np.asarray(shares)


def _pair_replicates(observed: Values, masked: Values, full: Values, completed: Values, is_paired: Array) -> Values:
    """Return the `masked` replicates, with the curves and the statistics in `is_paired` replaced by paired ones.

    A `completed` data set shares its imputed cells with its `full` replicate. They cancel in the difference, which
    therefore has the variance of the observed cells alone. Added to the observed value, it acts as a replicate.
    """
    return Values(
        np.where(is_paired, observed.reported + full.reported - completed.reported, masked.reported),
        np.where(is_paired, observed.tested + full.tested - completed.tested, masked.tested),
        observed.curves + full.curves - completed.curves,
        full.band_points,
    )


def simulate_discrepancies(sample: CheckedSample, points: Point, is_posterior: bool) -> Discrepancies:
    """Simulate one data set at each of `points`, and compare them with the observed one."""
    responses = sample.responses
    replicate_count = batch_size(points)
    pilot = sample.simulate(thinned(points, _PILOT_REPLICATES))
    is_imputed = sample.find_routed_cells(pilot)
    statistics = Statistics(sample, pilot, is_imputed, is_posterior)
    available = _Evaluator(statistics, responses >= 0, pilot)
    filled = _Evaluator(statistics, (responses >= 0) | is_imputed, pilot) if is_imputed.any() else None

    masked_batches, full_batches, completed_batches = [], [], []
    mean_cells = np.zeros((len(CELL_SIGNS), len(statistics.pairs[0])))
    for part in blocks(replicate_count, max(responses.size, 4 * responses.shape[1] ** 2), _BATCH_CELLS):
        replicates = sample.simulate(take(points, part))
        tallies = available.counter.count(replicates)
        mean_cells += tallies.pair_cells.sum(axis=0) / replicate_count
        masked_batches.append(available.transform(tallies))
        if filled is not None:
            completions = np.where(is_imputed, replicates, responses)
            full_batches.append(filled.transform(filled.counter.count(replicates)))
            completed_batches.append(filled.transform(filled.counter.count(completions)))

    observed_tallies = available.counter.count(responses[None])
    observed = available.transform(observed_tallies)
    replicated = _concatenate_values(masked_batches)
    effects, curve_effects = _estimate_design_effects(sample.design, available.counter, observed_tallies)
    min_sd = available.min_sd
    imputed_share = np.zeros(len(statistics.index))
    observed_band_points = observed.band_points
    # Replicates add the posterior variance to the sampling variance, whereas fitting makes the observed deviation
    # vary less than either. The sampling variance alone is still conservative, and has more power.
    known_variance = np.full(len(statistics.index), np.nan)
    if is_posterior:
        known_variance[statistics.is_pair] = available.compute_pair_variances(mean_cells)
    if filled is not None:
        imputed_share[statistics.is_pair] = _compute_imputed_shares(statistics, available.counter, filled.counter)
        is_paired = imputed_share > 0
        completed = _concatenate_values(completed_batches)
        replicated = _pair_replicates(observed, replicated, _concatenate_values(full_batches), completed, is_paired)
        min_sd = np.where(is_paired, filled.min_sd * np.sqrt(1 - imputed_share), min_sd)
        known_variance[is_paired] = np.nan
        observed_band_points = completed.band_points.mean(axis=0, keepdims=True)

    band_points = np.concatenate([observed_band_points, replicated.band_points])
    curve_min_sd = _MIN_RELATIVE_SD * _compute_binomial_sd(band_points[:, 1].min(axis=0))
    tested = np.concatenate([observed.tested, replicated.tested])
    curves = np.concatenate([observed.curves, replicated.curves])
    widened = _widen_replicates(replicated.tested, effects)
    return Discrepancies(
        statistics=statistics,
        observed=observed.reported[0],
        replicated=_widen_replicates(replicated.reported, effects),
        z=_standardise(sample.design, tested, min_sd, effects, known_variance),
        is_extreme=(tested[0] < widened.min(axis=0)) | (tested[0] > widened.max(axis=0)),
        imputed_share=imputed_share,
        is_imputed=is_imputed,
        curve_z=_standardise(sample.design, curves, curve_min_sd, curve_effects),
        band_points=band_points,
    )
