"""The test statistics of a predictive check, for batches of data sets that share a missingness mask."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, blocks, digit_strings, unique_rows
from kstbayes.backends import TINY
from kstbayes.data.patterns import Patterns
from kstbayes.evaluation.replicates import CheckedSample

KINDS = ("pattern", "sum score", "item mean", "log odds ratio")
CELL_SIGNS = np.array([1, -1, -1, 1])  # of the cells 11, 10, 01 and 00 in a log odds ratio
_BAND_COUNT = 6
_MAX_PATTERNS = 64
_MIN_PATTERN_COUNT = 6
_BLOCK_PERSONS = 256
_MIN_VARIANCE = 1e-12


class Tallies(NamedTuple):
    """Weighted counts. The first axis of each array runs over data sets."""

    frequencies: Array  # (data set, pattern and then sum score)
    item_points: Array  # (data set, points scored and possible, item mean)
    pair_cells: Array  # (data set, cell, pair)
    band_points: Array  # (data set, points scored and possible, band of the total score, item)


def _find_even_split(responses: Array, points: Array) -> Array:
    """Return the levels that count as high in an odds ratio: the cut, or unordered level, that splits most evenly."""
    splits = np.eye(len(points), dtype=bool) if np.isnan(points).any() else points >= np.arange(1, len(points))[:, None]
    counts = np.bincount(responses[responses >= 0], minlength=len(points))
    return splits[np.abs(splits @ counts - counts.sum() / 2).argmin()]


def _select_frequent_patterns(data_sets: Array, mask: Array) -> Array:
    """Return the most frequent patterns of the cells in `mask`, over all (data set, person, item) `data_sets`."""
    rows = np.concatenate(np.where(mask, data_sets, np.int8(-1))[:, mask.any(axis=1)])
    if not len(rows):
        return rows
    pooled = Patterns.of(rows)
    frequent = np.argsort(-pooled.counts, kind="stable")[:_MAX_PATTERNS]
    return pooled.values[frequent[pooled.counts[frequent] >= _MIN_PATTERN_COUNT]]


def _partition_persons(mask: Array) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of persons with the items that any of them has, so that booklets cost only their own items."""
    order = np.argsort(unique_rows(mask)[1], kind="stable")
    parts = np.array_split(order, -(-len(order) // _BLOCK_PERSONS))
    for items, equal_parts in itertools.groupby(parts, lambda part: np.flatnonzero(mask[part].any(axis=0)).tolist()):
        yield np.concatenate(list(equal_parts)), np.array(items)


def _count_codes(codes: Array, weights: Array, code_count: int) -> Array:
    """Return (data set, code) weighted counts of (data set, person) `codes`. The code -1 is not counted."""
    offsets = 1 + (code_count + 1) * np.arange(len(codes))[:, None]
    counts = np.bincount((codes + offsets).ravel(), np.tile(weights, len(codes)), len(codes) * (code_count + 1))
    return counts.reshape(len(codes), -1)[:, 1:]


def _look_up_levels(responses: Array, table: Array) -> Array:
    """Return ``table[item, response]`` for (..., item) `responses`. Comparisons are faster than indexing."""
    values = np.zeros(responses.shape, dtype=np.int8)
    for level in np.flatnonzero(table.any(axis=0)).tolist():
        values += (responses == level) * table[:, level]
    return values


class Statistics:
    """The definitions of the statistics, which depend on the observed data."""

    def __init__(self, sample: CheckedSample, pilot: Array, is_imputed: Array, is_posterior: bool) -> None:
        """`pilot` holds some simulated data sets, and `is_imputed` masks the cells that a routing rule withheld."""
        spec = sample.spec
        scores = spec.measurement.scores
        is_observed = sample.responses >= 0
        is_ordered = ~np.isnan(scores).any(axis=1)
        level_counts = np.array([len(levels) for levels in spec.measurement.responses])
        self.sample = sample
        self.is_summed = ~is_imputed.any(axis=0)  # the items in sum scores
        splits = [_find_even_split(column, row) for column, row in zip(sample.responses.T, scores, strict=True)]
        self.is_high = np.array(splits, dtype=np.int8)
        # An item with unordered levels scores one point for its high level.
        points = np.where(is_ordered[:, None], scores, self.is_high)
        self.points = (points * (np.arange(points.shape[1]) < level_counts[:, None])).astype(np.int8)
        self.max_points = self.points.max(axis=1).astype(int)

        example = np.where(is_imputed, pilot[0], sample.responses)
        proportions = _look_up_levels(example, self.points).sum(axis=1) / ((example >= 0) @ self.max_points).clip(1)
        cuts = np.unique(np.quantile(proportions, np.arange(1, _BAND_COUNT) / _BAND_COUNT, method="inverted_cdf"))
        self.band_edges = np.concatenate([[-np.inf], cuts[cuts < proportions.max()], [np.inf]])

        # Even a weak dependence of the missingness on single responses biases the frequencies of incomplete patterns.
        self.is_in_pattern = is_observed.all(axis=0) | (not sample.is_conditional)
        # Selecting by the observed data alone would bias the check. Under a prior, whose data sets each have their own
        # frequent patterns, any use of the observed data would.
        pattern_sources = np.stack([sample.responses, pilot[0]]) if is_posterior else pilot
        self.patterns = _select_frequent_patterns(pattern_sources, is_observed & self.is_in_pattern)
        is_in_sum = is_observed & self.is_summed
        self.has_sum_score = is_in_sum.any(axis=1) & is_ordered.all()
        self.score_count = int((is_in_sum @ self.max_points).max()) + 1 if self.has_sum_score.any() else 0

        # Unordered levels have no mean, so the proportion of each level replaces it.
        self.in_group = sample.groups[:, None] == np.arange(len(spec.members))
        means = [
            (group, item, level)
            for group, item in np.argwhere(self.in_group.T.astype(np.float32) @ is_observed > 0)
            for level in ([None] if is_ordered[item] else range(level_counts[item]))
        ]
        self.mean_groups = np.array([group for group, _, _ in means])
        self.mean_items = np.array([item for _, item, _ in means])
        indicators = np.eye(points.shape[1], dtype=np.int8)
        self.mean_points = np.array([self.points[item] if x is None else indicators[x] for _, item, x in means])

        observed_together = is_observed.T.astype(np.float32) @ is_observed > 0
        self.pairs = np.nonzero(np.triu(observed_together, 1))
        self.skipped_pairs = int(np.triu(~observed_together, 1).sum())

        mean_names = [
            (f"{spec.groups[group]}, " if spec.groups else "")
            + spec.items[item]
            + ("" if level is None else f" = {spec.measurement.responses[item][level]}")
            for group, item, level in means
        ]
        names = (
            digit_strings(self.patterns) if len(self.patterns) else (),
            map(str, range(self.score_count)),
            mean_names,
            (f"{spec.items[first]}, {spec.items[second]}" for first, second in zip(*self.pairs, strict=True)),
        )
        labels = [(kind, name) for kind, kind_names in zip(KINDS, names, strict=True) for name in kind_names]
        self.index = pd.MultiIndex.from_tuples(labels, names=["kind", "statistic"])
        self.is_pair = np.arange(len(labels)) >= len(labels) - len(self.pairs[0])

    def compute_rest_correlations(self) -> Array:
        """Return the correlation of each item's points with the proportion of points scored on the other items."""
        is_observed = self.sample.responses >= 0
        points = _look_up_levels(self.sample.responses, self.points)
        rest_possible = (is_observed @ self.max_points)[:, None] - self.max_points
        rest = (points.sum(axis=1, keepdims=True) - points) / rest_possible.clip(1)
        weights = (is_observed & (rest_possible > 0)) * self.sample.design.weights[:, None]
        weights /= weights.sum(axis=0).clip(TINY)
        x, y = (values - (weights * values).sum(axis=0) for values in (points, rest))
        scale = np.sqrt((weights * x**2).sum(axis=0) * (weights * y**2).sum(axis=0))
        return (weights * x * y).sum(axis=0) / np.where(scale > _MIN_VARIANCE, scale, np.nan)


class TallyCounter:
    """Computes the `Tallies` of `statistics` over the cells in one (person, item) mask."""

    def __init__(self, statistics: Statistics, mask: Array) -> None:
        self._statistics = statistics
        self.mask = mask
        design = statistics.sample.design
        # Single precision is exact for unweighted counts, and twice as fast.
        self._weights = design.weights.astype(float if design.has_weights else np.float32)
        self._blocks = list(_partition_persons(self.mask))
        self._possible = (self.mask @ statistics.max_points).clip(1)
        weighted_mask = self.mask.T * self._weights
        self.pair_totals = (weighted_mask @ self.mask)[statistics.pairs].astype(float)
        squared_totals = (weighted_mask * self._weights @ self.mask)[statistics.pairs]
        self.pair_weight_scales = squared_totals / self.pair_totals  # a weighted count's variance over its mean
        group_totals = (weighted_mask @ statistics.in_group)[statistics.mean_items, statistics.mean_groups]
        self._mean_possible = group_totals * statistics.mean_points.max(axis=1).clip(1)
        # A pattern's hash is a sum of integers that double precision holds exactly.
        multipliers = np.random.default_rng(0).integers(2**39, size=mask.shape[1])
        self._multipliers = (multipliers * statistics.is_in_pattern).astype(float)
        pattern_hashes = (statistics.patterns + 1) @ self._multipliers
        self._hash_order = np.argsort(pattern_hashes)
        self._sorted_hashes = pattern_hashes[self._hash_order]

    def _encode_persons(self, responses: Array, points: Array, persons: Array, items: Array) -> tuple[Array, ...]:
        """Return each person's pattern index, sum score and band indicators. The first two are -1 if there is none."""
        statistics = self._statistics
        pattern_codes = np.full(responses.shape[:-1], -1)
        if len(statistics.patterns):
            hashes = (responses + np.int8(1)) @ self._multipliers[items]
            positions = np.searchsorted(self._sorted_hashes[:-1], hashes)
            pattern_codes = np.where(self._sorted_hashes[positions] == hashes, self._hash_order[positions], -1)
        sums = (points @ statistics.is_summed[items].astype(points.dtype)).astype(int)
        totals = points @ np.ones(len(items), dtype=points.dtype)
        is_above = (totals / self._possible[persons])[..., None, :] > statistics.band_edges[:, None]
        in_band = is_above[..., :-1, :] & ~is_above[..., 1:, :]
        return pattern_codes, np.where(statistics.has_sum_score[persons], sums, -1), in_band

    def count(self, data_sets: Array) -> Tallies:
        """Return the tallies of (data set, person, item) responses."""
        statistics = self._statistics
        set_count, _, item_count = data_sets.shape
        pattern_count = len(statistics.patterns)
        dtype = self._weights.dtype
        frequencies = np.zeros((set_count, pattern_count + statistics.score_count))
        level_totals = np.zeros((set_count, statistics.in_group.shape[1], item_count, statistics.points.shape[1]))
        band_points = np.zeros((set_count, 2, len(statistics.band_edges) - 1, item_count))
        both_high, first_high = np.zeros((2, set_count, item_count, item_count), dtype=dtype)
        for persons, items in self._blocks:
            mask = self.mask[np.ix_(persons, items)]
            weights = self._weights[persons]
            responses = data_sets.take(persons, axis=1).take(items, axis=2) | -(~mask).astype(np.int8)
            points = _look_up_levels(responses, statistics.points[items]).astype(dtype)
            pattern_codes, sum_scores, in_band = self._encode_persons(responses, points, persons, items)
            frequencies[:, :pattern_count] += _count_codes(pattern_codes, weights, pattern_count)
            frequencies[:, pattern_count:] += _count_codes(sum_scores, weights, statistics.score_count)

            group_weights = statistics.in_group[persons].T * weights
            for level in np.flatnonzero(statistics.mean_points.any(axis=0)).tolist():
                level_totals[..., items, level] += group_weights @ (responses == level).astype(dtype)

            band_weights = in_band * weights
            band_points[:, 0][..., items] += band_weights @ points
            band_points[:, 1][..., items] += band_weights @ (mask * statistics.max_points[items]).astype(dtype)

            high = _look_up_levels(responses, statistics.is_high[items]).astype(dtype)
            weighted_high = (high * weights[:, None]).swapaxes(1, 2)
            both_high[:, items[:, None], items] += weighted_high @ high
            first_high[:, items[:, None], items] += weighted_high @ mask.astype(dtype)

        scored = np.vecdot(level_totals[:, statistics.mean_groups, statistics.mean_items], statistics.mean_points)
        first, second = statistics.pairs
        n11 = both_high[:, first, second].astype(float)
        n10 = first_high[:, first, second] - n11
        n01 = first_high[:, second, first] - n11
        pair_cells = np.stack([n11, n10, n01, self.pair_totals - n11 - n10 - n01], axis=1).clip(0)
        item_points = np.stack(np.broadcast_arrays(scored, self._mean_possible), axis=1)
        return Tallies(frequencies, item_points, pair_cells, band_points)

    def generate_influences(self, observed: Tallies) -> Iterator[tuple[str, Array]]:
        """Yield the name of each field of `observed` with blocks of its statistics' (person, statistic) influences."""
        statistics = self._statistics
        responses = statistics.sample.responses
        person_count = len(responses)
        points = _look_up_levels(responses, statistics.points).astype(float)
        codes, sum_scores, in_band = self._encode_persons(responses, points, *map(np.arange, responses.shape))

        has_pattern = codes[:, None] == np.arange(len(statistics.patterns))
        has_score = sum_scores[:, None] == np.arange(statistics.score_count)
        yield "frequencies", np.hstack([has_pattern, has_score]) - observed.frequencies[0] / person_count

        scored, possible = observed.item_points[0]
        means = scored / possible * statistics.mean_points.max(axis=1)
        for part in blocks(len(means), person_count):
            columns = responses[:, statistics.mean_items[part]]
            is_counted = (columns >= 0) & statistics.in_group[:, statistics.mean_groups[part]]
            yield "item_points", (_look_up_levels(columns, statistics.mean_points[part]) - means[part]) * is_counted

        # Missing responses get the code 4, so every pair with one has a code from 4 up, and the influence 0.
        low = np.where(self.mask, 1 - _look_up_levels(responses, statistics.is_high), np.int8(4))
        cells = observed.pair_cells[0].T
        cell_influences = CELL_SIGNS / (cells + 0.5)
        cell_influences -= (np.vecdot(cells, cell_influences) / cells.sum(axis=1))[:, None]
        cell_influences = np.pad(cell_influences, [(0, 0), (0, 1)])
        first, second = statistics.pairs
        for part in blocks(len(first), person_count, 500_000):
            cell_codes = np.minimum(2 * low[:, first[part]] + low[:, second[part]], 4)
            yield "pair_cells", cell_influences[np.arange(part.start, part.stop), cell_codes]

        for is_member, scored, possible in zip(in_band, *observed.band_points[0], strict=True):
            expected = scored / possible.clip(TINY) * statistics.max_points
            yield "band_points", (points - expected) * (self.mask & is_member[:, None])
