"""The saturated model: one free distribution of complete answers, of which each person shows a part.

One distribution for each set of answered items would also test whether who answered what depends on
the answers, which ignorable omissions allow.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from kstbayes.arrays import Array, unique_rows
from kstbayes.data.booklets import booklets_of, free_probabilities
from kstbayes.data.patterns import Patterns

_MOST_COMPLETED_ANSWERS = 20_000_000  # completions x items
_EM_WORK, _PRECISION = 5e8, 1e-7


class Saturated(NamedTuple):
    """Either is NaN where there are too many ways to complete the answers."""

    log_likelihood: float
    n_parameters: float


def _completions(values: Array, n_levels: Sequence[int]) -> sparse.csr_array:
    """(pattern, cell) indicators of the complete patterns that agree with each one."""
    owners = np.arange(len(values))
    for q, size in enumerate(n_levels):
        copies = np.where(values[:, q] < 0, size, 1)
        values, owners = values.repeat(copies, axis=0), owners.repeat(copies)
        is_missing = values[:, q] < 0
        values[is_missing, q] = np.arange(is_missing.sum()) % size
    return sparse.csr_array((np.ones(len(owners)), (owners, unique_rows(values)[1])))


def _maximum(completions: sparse.csr_array, counts: Array) -> float:
    """By EM. The likelihood is concave, so there is one maximum."""
    cells, by_cell, height = np.full(completions.shape[1], 1 / completions.shape[1]), completions.T.tocsr(), -np.inf
    for _ in range(int(_EM_WORK / (completions.nnz + 10_000))):
        shares = completions @ cells
        previous, height = height, float(counts @ np.log(shares))
        if height - previous < _PRECISION:
            break
        cells = (cells * (by_cell @ (counts / shares)) / counts.sum()).clip(1e-100)
    return height


def saturated(patterns: Patterns, n_levels: Sequence[int]) -> Saturated:
    """Its maximum, and the number of its parameters that these booklets determine."""
    answered, is_given = (patterns.values >= 0).any(axis=0), (patterns.values >= 0).any(axis=1)
    values, counts = patterns.values[is_given][:, answered], patterns.counts[is_given]
    n_levels, booklets = np.array(n_levels)[answered].tolist(), booklets_of(values) if len(values) else None
    n_parameters = free_probabilities(booklets, n_levels)
    log_sizes = (values < 0) @ np.log(n_levels)
    if n_parameters is None:
        return Saturated(math.nan, math.nan)
    if not log_sizes.any():
        return Saturated(float(special.xlogy(counts, counts / counts.sum()).sum()), n_parameters)
    if special.logsumexp(log_sizes) > math.log(_MOST_COMPLETED_ANSWERS / len(n_levels)):
        return Saturated(math.nan, n_parameters)
    completions = _completions(values, n_levels)
    if booklets is None:
        # Cells that only one pattern covers are never told apart, as after a stop rule.
        is_alone = completions @ (completions.sum(axis=0) > 1) == 0
        n_parameters -= int((completions.sum(axis=1) - 1)[is_alone].sum())
    return Saturated(_maximum(completions, counts), n_parameters)
