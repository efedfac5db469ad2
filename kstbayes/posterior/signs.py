"""Which signs of a contrast are findings, and the sentence that says so."""

import math

import numpy as np
import pandas as pd
from scipy import stats

from kstbayes.arrays import Array
from kstbayes.errors import listing
from kstbayes.estimation.remarks import assumption_of
from kstbayes.estimation.status import is_open
from kstbayes.identifiability.assumed import rests_on_normality
from kstbayes.posterior.viewed import Viewed

UNDECIDED = "undecided"
_PRIOR_DRAW_COUNT = 200
_ROUNDING = 1e-12


def _get_signs(interval: Array) -> Array:
    """Return 1 or -1 for each interval, (side, label), that excludes 0, and otherwise 0."""
    return (interval[0] > 0).astype(int) - (interval[1] < 0)


def _find_forced_signs(differences: Viewed) -> Array:
    """Return 1 or -1 for each difference that has this sign, or is 0, at every draw from the prior; otherwise 0."""
    spec = differences.spec
    values = spec.values(spec.draw_prior(np.random.default_rng(0), _PRIOR_DRAW_COUNT))
    return (values.min(axis=0) > -_ROUNDING).astype(int) - (values.max(axis=0) < _ROUNDING)


def compute_simultaneous_level(values: Array, prob: float, pair_count: int) -> float:
    """Return the level of single intervals at which all hold together with probability `prob`.

    `values` are the (draw, quantity) differences of one of `pair_count` pairs. Over the quantities, which are often
    nearly the same, the level is that of a simultaneous credible band (Besag et al. 1995); over the pairs it follows
    Bonferroni's inequality.
    """
    varying = values[:, np.ptp(values, axis=0) > _ROUNDING]
    if varying.size == 0:
        return prob
    ranks = stats.rankdata(varying, axis=0) / (len(varying) + 1)
    smallest_tails = 2 * np.minimum(ranks, 1 - ranks).min(axis=1)
    error_rate = np.clip(np.quantile(smallest_tails, 1 - prob), (1 - prob) / varying.shape[1], 1 - prob)
    return float(1 - error_rate / pair_count)


def judge_signs(differences: Viewed, prob: float, level_count: int, dif_items: tuple[str, ...]) -> pd.DataFrame:
    """Return the columns ``sign`` and ``reading`` of a contrast between two of `level_count` groups or occasions."""
    reported = differences.get_reported_intervals(prob)
    single_signs = _get_signs(reported.interval)
    forced_signs = _find_forced_signs(differences)
    signs = np.where(forced_signs == 0, single_signs, 0)
    pair_count = math.comb(level_count, 2)
    if pair_count > 1 and signs.any():
        simultaneous_prob = compute_simultaneous_level(differences.values, prob, pair_count)
        signs = signs * (_get_signs(differences.get_reported_intervals(simultaneous_prob).interval) == signs)
    # Two shape parameters do not free an item with an asymptote from the distribution of abilities.
    rests_on_asymptotes = differences.is_decided_by_assumption & rests_on_normality(differences.whole.spec).any()
    is_conditional = (differences.status == "assumed") & (rests_on_asymptotes | ~reported.is_profiled)
    rows = []
    for index, status in enumerate(differences.status):
        name = {1: "positive", -1: "negative", 0: UNDECIDED}[signs[index]]
        if status == "fixed":
            name = ""
            reading = ""
        elif forced_signs[index]:
            is_confirmed = reported.is_profiled[index] and single_signs[index] == forced_signs[index]
            reading = _format_forced_sign(forced_signs[index], is_confirmed, assumption_of(differences.spec))
        elif signs[index]:
            reading = _format_decided_sign(name, status, is_conditional[index], dif_items)
        elif single_signs[index]:
            reading = f"the sign is not decided, allowing for all rows of {pair_count:,} comparisons"
        else:
            reading = "the sign is not decided"
        rows.append((name, reading))
    return pd.DataFrame(rows, columns=["sign", "reading"])


def _format_forced_sign(sign: int, is_confirmed: bool, assumption: str) -> str:
    reading = f"the model forces it to be at {'least' if sign > 0 else 'most'} 0"
    if is_confirmed:
        return f"{reading}; the interval also excludes 0 without the assumption of {assumption}"
    return f"{reading}, so its sign is no finding"


def _format_decided_sign(name: str, status: str, is_conditional: bool, dif_items: tuple[str, ...]) -> str:
    reading = f"it is {name}"
    if dif_items:
        reading += f", allowing for the differential functioning of {listing(dif_items)}"
    if is_open(status):
        return f"{reading}, but no number of persons decides the size"
    return f"{reading}, given what the model assumes" if is_conditional else reading
