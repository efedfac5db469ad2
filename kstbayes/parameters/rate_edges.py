"""Joint updates of error rates that the data press against a restriction.

The answers to a reversed item ask for beta + eta > 1, so all that is left lies in a thin layer along
beta + eta = 1. One rate at a time cannot move within it. A *cluster* is a set of rates that share
rows or restrictions, and a *term* is one of its margins: a cell itself, or the lead of one over another.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled

_NEWTON_STEPS = 60
_TO_BOUNDARY = 0.99  # the share of the way to the nearest boundary that one step may go
_MAXIMUM_BARRIER, _CENTRE_BARRIER = 1e-6, 1.0  # in persons
_SLICE_ATTEMPTS = 100


class Clusters(NamedTuple):
    """The clusters as flat arrays."""

    starts: Array  # (cluster + 1, 3) offsets into `rates`, `terms` and `slopes`
    rates: Array
    terms: Array  # larger cell, smaller cell, and whether the term is the larger cell itself
    slopes: Array  # of each cluster's terms in its rates, row by row
    interior: Array  # (rate,) a point that keeps every restriction


def plan_clusters(pairs: Array, slopes: Array, zero: int, interior: Array) -> Clusters:
    """From the margins' cells and their (margin, rate) slopes; `zero` is the cell that holds 0."""
    touched = sparse.csr_array(slopes != 0)
    n_clusters, of_rate = connected_components(touched.T @ touched, directed=False)
    of_term = of_rate[touched.indices[touched.indptr[:-1]]]
    parts = [(np.flatnonzero(of_rate == index), np.flatnonzero(of_term == index)) for index in range(n_clusters)]
    parts = [(rates, terms) for rates, terms in parts if len(terms)]
    sizes = [(0, 0, 0), *((len(rates), len(terms), len(rates) * len(terms)) for rates, terms in parts)]
    return Clusters(
        np.cumsum(sizes, axis=0),
        np.concatenate([np.empty(0, dtype=np.int64), *(rates for rates, _ in parts)]),
        np.column_stack([pairs, pairs[:, 1] == zero])[np.argsort(of_term, kind="stable")],
        np.concatenate([np.empty(0), *(slopes[np.ix_(terms, rates)].ravel() for rates, terms in parts)]),
        interior,
    )


@compiled
def _factorise(lower: Array, slopes: Array, curvatures: Array) -> None:
    """The Cholesky factor of the sum of curvature x slopes x slopes over the terms."""
    for i in range(len(lower)):
        for k in range(i + 1):
            entry = 0.0
            for term in range(len(slopes)):
                entry += curvatures[term] * slopes[term, i] * slopes[term, k]
            whole = entry
            for earlier in range(k):
                entry -= lower[i, earlier] * lower[k, earlier]
            lower[i, k] = np.sqrt(max(entry, 1e-15 * whole)) if i == k else entry / lower[k, k]


@compiled
def _follow(lower: Array, step: Array, slopes: Array, change: Array) -> None:
    """Turn a step in whitened coordinates into one in the rates, in place, and find each term's `change`."""
    for i in range(len(step) - 1, -1, -1):
        for later in range(i + 1, len(step)):
            step[i] -= lower[later, i] * step[later]
        step[i] /= lower[i, i]
    for term in range(len(slopes)):
        change[term] = 0.0
        for i in range(len(step)):
            change[term] += slopes[term, i] * step[i]


@compiled
def _centre(rates: Array, margins: Array, slopes: Array, counts: Array, barrier: float) -> Array:
    """Maximise the sum of (count + barrier) log margin in place, by primal-dual Newton steps.

    Returns the Cholesky factor of the curvature there.
    """
    n_terms, size = slopes.shape
    lower, step = np.zeros((size, size)), np.empty(size)
    duals, ratios, change = np.empty(n_terms), np.empty(n_terms), np.empty(n_terms)
    weight = barrier
    for term in range(n_terms):
        weight = max(weight, 0.01 * counts[term])
    for term in range(n_terms):
        duals[term] = (max(counts[term], 0.0) + weight) / margins[term]
    for _ in range(_NEWTON_STEPS):
        for term in range(n_terms):
            ratios[term] = duals[term] / margins[term]
        _factorise(lower, slopes, ratios)
        for i in range(size):
            step[i] = 0.0
            for term in range(n_terms):
                step[i] += (max(counts[term], 0.0) + weight) / margins[term] * slopes[term, i]
            for earlier in range(i):
                step[i] -= lower[i, earlier] * step[earlier]
            step[i] /= lower[i, i]
        _follow(lower, step, slopes, change)
        length, moved = 1.0, 0.0
        for term in range(n_terms):
            moved = max(moved, abs(change[term]) / margins[term])
            length = min(length, -_TO_BOUNDARY * margins[term] / change[term]) if change[term] < 0 else length
        for term in range(n_terms):
            dual = (max(counts[term], 0.0) + weight) / margins[term] - ratios[term] * change[term]
            duals[term] = max(dual, (1 - _TO_BOUNDARY) * duals[term])
            margins[term] += length * change[term]
        for i in range(size):
            rates[i] += length * step[i]
        if weight == barrier and moved < 0.1:
            break
        weight = max(barrier, 0.05 * weight) if length > 0.5 else weight
    return lower


@compiled
def _slice_along(rng: np.random.Generator, margins: Array, change: Array, counts: Array) -> float:
    """How far to go along a line on which the density is the product of margin ** count."""
    left, right = -np.inf, np.inf
    for term in range(len(margins)):
        if change[term] != 0:
            limit = -margins[term] / change[term]
            left, right = (max(left, limit), right) if change[term] > 0 else (left, min(right, limit))
    height = -rng.standard_exponential()
    for _ in range(_SLICE_ATTEMPTS):
        distance, density = left + (right - left) * rng.random(), 0.0
        for term in range(len(margins)):
            if counts[term] != 0:
                density += counts[term] * np.log1p(distance * change[term] / margins[term])
        if density > height:
            return distance
        left, right = (distance, right) if distance < 0 else (left, distance)
    return 0.0


@compiled
def update_cluster(
    rng: np.random.Generator, rates: Array, cells: Array, counts: Array, plan: Clusters, index: int, maximise: bool
) -> None:
    """Change one cluster's entries of `rates`, which `cells` match; `counts` are the exponents of the cells.

    The directions of a draw depend on the counts alone, so it keeps the conditional distribution.
    """
    first_rate, first_term, first_slope = plan.starts[index]
    size, n_terms = plan.starts[index + 1, 0] - first_rate, plan.starts[index + 1, 1] - first_term
    slopes = plan.slopes[first_slope : first_slope + n_terms * size].reshape(n_terms, size)
    members, centre, step = plan.rates[first_rate : first_rate + size], np.empty(size), np.empty(size)
    margins, change, own_counts = np.empty(n_terms), np.empty(n_terms), np.empty(n_terms)
    for i in range(size):
        centre[i] = plan.interior[members[i]]
    for term in range(n_terms):
        high, low, is_cell = plan.terms[first_term + term]
        margins[term] = change[term] = cells[high] - cells[low]
        own_counts[term] = counts[high] if is_cell else 0.0
        for i in range(size):
            change[term] += slopes[term, i] * (centre[i] - rates[members[i]])
    lower = _centre(centre, change, slopes, own_counts, _MAXIMUM_BARRIER if maximise else _CENTRE_BARRIER)
    for direction in range(size):
        if maximise:
            rates[members[direction]] = centre[direction]
            continue
        for i in range(size):
            step[i] = i == direction
        _follow(lower, step, slopes, change)
        distance = _slice_along(rng, margins, change, own_counts)
        for i in range(size):
            rates[members[i]] += distance * step[i]
        for term in range(n_terms):
            margins[term] += distance * change[term]
