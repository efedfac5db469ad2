"""A test for items whose scoring is reversed, which needs no fit."""

import itertools

import numpy as np
from scipy import special

from kstbayes.arrays import Array
from kstbayes.backends import TINY
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.sample_design import SampleDesign, find_respondents, subsample_persons
from kstbayes.spec.model import Spec

# Familywise levels for items that are unrelated to the others. A reversed easy item is seldom solved, which keeps its
# correlations weak, so a weighted Bonferroni correction gives most of the level to the seldom solved items.
_LEVEL_FOR_ALL_ITEMS = 0.005
_LEVEL_FOR_SELDOM_SOLVED = 0.008
_SELDOM_SOLVED = 0.25  # proportion of the item's points
_CONFIRMING_Z = -1.0
_POSITIVE_PAIR_Z = 2.5


def _find_related_items(spec: Spec, points: Array) -> tuple[Array, Array]:
    """Return two (item, item) masks of the pairs that the model expects to correlate positively.

    The first holds under any distribution of the states, as for items whose mastery is nested. The second holds if
    all states are equally likely.
    """
    item_count, level_count = points.shape
    is_other = ~np.eye(item_count, dtype=bool)
    if spec.structure is None or spec.population.curves is not None:
        return is_other, is_other
    states = spec.structure.states
    scores = points[np.arange(item_count), states.clip(max=level_count - 1)].astype(np.float32)
    centred = scores - scores.mean(axis=0, dtype=float)
    is_correlated = (centred.T @ centred > 1e-6) & is_other
    # The reduced profiles of a G-DINA item with several skills have no total order.
    is_ordered = states.max(axis=0) < level_count
    is_nested = is_correlated & np.outer(is_ordered, is_ordered)
    for first_cut, second_cut in itertools.product(range(int(points.max())), repeat=2):
        first = (scores > first_cut).astype(np.float32)
        second = (scores > second_cut).astype(np.float32)
        is_nested &= first.T @ second == np.minimum.outer(first.sum(axis=0), second.sum(axis=0))
    return is_nested, is_correlated


def _sum_products(first: Array, second: Array) -> Array:
    """Return the inner product of each column of `first` with that of `second`."""
    return np.asarray(np.vecdot(first.T, second.T))


def _standardise_columns(values: Array, weights: Array) -> Array:
    """Return `values` with mean 0 and variance 1 under the (person, column) `weights`, and 0 where those are 0."""
    shares = weights / weights.sum(axis=0).clip(TINY)
    centred = (values - _sum_products(shares, values)) * (weights > 0)
    variance = _sum_products(shares, centred**2)
    return np.asarray(centred / np.sqrt(np.where(variance > 1e-12, variance, np.inf)))


def _test_rest_correlations(scores: Array, rest_scores: Array, weights: Array, design: SampleDesign) -> Array:
    """Return the normal score of a permutation test of each column of standardised `scores` against `rest_scores`."""
    rest = _standardise_columns(rest_scores, weights)
    products = scores * rest
    totals = weights.sum(axis=0).clip(TINY)
    sums = _sum_products(weights, products)
    effective_counts = (totals**2 / _sum_products(weights, weights).clip(TINY)).clip(1)
    z = sums / totals * np.sqrt(effective_counts)
    if not design.is_simple_random:
        effects = np.fmax(design.estimate_design_effects((products - sums / totals) * (weights > 0)), 1)
        z = design.compute_normal_scores(z / np.sqrt(effects), effects)
    # A rare response skews the null distribution. The Wilson-Hilferty transformation corrects a heavy lower tail.
    score_skewness, rest_skewness = (_sum_products(weights * x, x * x) / totals for x in (scores, rest))
    skewness = np.minimum(score_skewness * rest_skewness / np.sqrt(effective_counts), -1e-6)
    return np.where(z < 0, 6 / skewness * (np.cbrt(1 + skewness * z / 2) - 1) + skewness / 6, z)


def find_reversed_items(spec: Spec, patterns: Patterns) -> tuple[str, ...]:
    """Return the items that correlate negatively with the others. The clearest is reversed before the next is tested.

    The total of all other items gives the most power. Since the model may allow that correlation to be negative, the
    related items must confirm it.
    """
    item_count = len(spec.items)
    persons = subsample_persons(find_respondents(patterns), item_count, np.random.default_rng(0))
    if not len(persons):
        return ()
    design = SampleDesign.from_patterns(patterns, persons)
    responses = patterns.values[patterns.of_person[persons]]
    points = np.nan_to_num(spec.measurement.scores)
    raw_scores = points[np.arange(item_count), responses]
    weights = (responses >= 0) * design.weights[:, None]
    scores = _standardise_columns(raw_scores, weights)
    is_nested, is_correlated = _find_related_items(spec, points)
    has_nested_item = is_nested.any(axis=1)
    is_related = np.where(has_nested_item[:, None], is_nested, is_correlated)
    pair_z = (scores * weights).T @ scores / np.sqrt((weights**2).T @ (responses >= 0)).clip(TINY)

    level_counts = np.array([len(levels) for levels in spec.measurement.responses])
    max_points = (points * (np.arange(points.shape[1]) < level_counts[:, None])).max(axis=1)
    is_seldom_solved = _sum_products(weights, raw_scores - _SELDOM_SOLVED * max_points) < 0
    is_seldom_solved &= scores.any(axis=0)
    common_level = _LEVEL_FOR_ALL_ITEMS / item_count
    levels = common_level + _LEVEL_FOR_SELDOM_SOLVED * is_seldom_solved / max(1, int(is_seldom_solved.sum()))

    signs = np.ones(item_count)
    for _ in range(item_count):
        total_z = _test_rest_correlations(scores, scores.sum(axis=1, keepdims=True) - scores, weights, design)
        related_z = _test_rest_correlations(scores, scores @ is_related.T, weights, design)
        is_significant = (total_z < special.ndtri(levels)) & (related_z < _CONFIRMING_Z)
        is_significant |= related_z < special.ndtri(common_level)
        # Negatively correlated skills can explain the result of an item that agrees with some related item.
        has_positive_pair = ((pair_z * np.outer(signs, signs) > _POSITIVE_PAIR_Z) & is_related).any(axis=1)
        is_significant &= has_nested_item | ~has_positive_pair
        if not is_significant.any():
            break
        clearest = np.where(is_significant, total_z + related_z, np.inf).argmin()
        scores[:, clearest] *= -1
        signs[clearest] *= -1
    return tuple(itertools.compress(spec.items, signs < 0))
