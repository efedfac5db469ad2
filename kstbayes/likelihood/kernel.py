"""The fused likelihood kernel: products of table rows, with no exponentials.

Shapes: ``weights`` (class,), ``emission`` (item, level, response), ``levels`` (item, class).
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from kstbayes.arrays import Array
from kstbayes.likelihood.chunks import CACHE_DOUBLES
from kstbayes.likelihood.compile_cache import DigestCache
from kstbayes.likelihood.lanes import LANES, load, repeated, store, total

# Below this a product may have lost classes to underflow, and the pattern is redone in logarithms.
UNDERFLOW = 1e-250


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with Numba on first use, and cache the machine code on disk if a cache directory is writable."""
    dispatcher = njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = DigestCache(dispatcher)  # noqa: SLF001 (Numba has no public way to choose the cache)
    return dispatcher


@compiled
def aligned_zeros(size: int) -> Array:
    """Zeros that start on a cache line, so that no group of lanes straddles two."""
    spare = np.zeros(size + LANES)
    skip = (LANES - np.int64(spare.ctypes.data) // 8 % LANES) % LANES
    return spare[skip : skip + size]


@compiled
def fill_table(
    table: Array, factors: Array, emission: Array, levels: Array, nodes: Array, first: int, width: int
) -> None:
    """Set ``table[node, c]`` to P(node's sub-pattern | class first + c); `factors` is scratch space."""
    n_items, _, n_responses = emission.shape
    used = min(width, levels.shape[1] - first)
    for q in range(n_items):
        for r in range(n_responses):
            at = (q * n_responses + r) * width
            for c in range(used):
                factors[np.uint64(at + c)] = emission[q, levels[q, np.uint64(first + c)], r]
    for c in range(width):
        table[c] = 1.0
    for node in range(1, len(nodes)):
        parent, factor = nodes[node, 0] * width, (nodes[node, 1] * n_responses + nodes[node, 2]) * width
        for c in range(0, width, LANES):
            store(table, node * width + c, load(table, parent + c) * load(factors, factor + c))


@compiled
def collect(expected: Array, tally: Array, factors: Array, levels: Array, nodes: Array, first: int, width: int) -> None:
    """Add persons tallied by (node, class) to `expected` (item, level, response), and clear the tally.

    Each node passes its persons on to its parent, so node 0 ends up with every person once per chunk.
    """
    n_items, _, n_responses = expected.shape
    factors[:] = 0.0
    for node in range(len(nodes) - 1, 0, -1):
        parent, factor = nodes[node, 0] * width, (nodes[node, 1] * n_responses + nodes[node, 2]) * width
        for c in range(0, width, LANES):
            persons = load(tally, node * width + c)
            store(tally, node * width + c, repeated(0.0))
            store(tally, parent + c, load(tally, parent + c) + persons)
            store(factors, factor + c, load(factors, factor + c) + persons)
    for c in range(min(width, levels.shape[1] - first)):
        for q in range(n_items):
            level = levels[q, first + c]
            for r in range(n_responses):
                expected[q, level, r] += factors[np.uint64((q * n_responses + r) * width + c)]


@compiled
def rescaled_joint(joint: Array, weights: Array, emission: Array, levels: Array, nodes: Array, row: Array) -> float:
    """Fill `joint` with P(class, pattern) over its largest entry, and return the logarithm of that."""
    largest = -np.inf
    for c in range(levels.shape[1]):
        logged, product = np.log(weights[c]), 1.0
        for node in row:
            while node != 0:
                factor = emission[nodes[node, 1], levels[nodes[node, 1], c], nodes[node, 2]]
                if product * factor < UNDERFLOW:
                    logged, product = logged + np.log(product), 1.0
                product *= factor
                node = nodes[node, 0]
        joint[c] = logged + np.log(product)
        largest = max(largest, joint[c])
    for c in range(levels.shape[1]):
        joint[c] = np.exp(joint[c] - largest) if largest > -np.inf else 0.0
    return largest


@njit(inline="always")
def first_chunks(rows: Array, p: int, width: int) -> tuple[int, int, int, int]:
    """Where a pattern's first four table rows start. Most patterns have no more, and these stay in registers."""
    last = rows.shape[1] - 1
    return (
        rows[p, 0] * width,
        rows[p, min(1, last)] * width,
        rows[p, min(2, last)] * width,
        rows[p, min(3, last)] * width,
    )


@njit(inline="always")
def times_rows(joint: Any, table: Array, starts: Any, rows: Array, p: int, width: int, c: int) -> Any:
    """`joint` times P(pattern | class), for the group of lanes at class c."""
    n_chunks = rows.shape[1]
    joint = joint * load(table, starts[0] + c)
    if n_chunks > 1:
        joint = joint * load(table, starts[1] + c)
    if n_chunks > 2:
        joint = joint * load(table, starts[2] + c)
    if n_chunks > 3:
        joint = joint * load(table, starts[3] + c)
    for k in range(4, n_chunks):
        joint = joint * load(table, rows[p, k] * width + c)
    return joint


@njit(inline="always")
def _add_to_rows(persons: Any, tally: Array, starts: Any, rows: Array, p: int, width: int, c: int) -> None:
    n_chunks = rows.shape[1]
    store(tally, starts[0] + c, load(tally, starts[0] + c) + persons)
    if n_chunks > 1:
        store(tally, starts[1] + c, load(tally, starts[1] + c) + persons)
    if n_chunks > 2:
        store(tally, starts[2] + c, load(tally, starts[2] + c) + persons)
    if n_chunks > 3:
        store(tally, starts[3] + c, load(tally, starts[3] + c) + persons)
    for k in range(4, n_chunks):
        store(tally, rows[p, k] * width + c, load(tally, rows[p, k] * width + c) + persons)


@njit(inline="always")
def _block_width(n_classes: int, n_nodes: int) -> tuple[int, int]:
    """Classes are taken in blocks whose table fits the cache: their number and their width."""
    padded = -(-n_classes // LANES) * LANES
    n_blocks = -(-padded // max(2 * LANES, CACHE_DOUBLES // n_nodes // LANES * LANES))
    return n_blocks, -(-padded // LANES // n_blocks) * LANES


@compiled
def class_posteriors(weights: Array, emission: Array, levels: Array, nodes: Array, rows: Array) -> Array:
    """P(class | pattern) for a batch of mixtures, as (draw, pattern, class), with zeros for spare classes behind."""
    n_classes = weights.shape[1]
    n_blocks, width = _block_width(n_classes, len(nodes))
    size = n_blocks * width
    found, prior, mass = np.empty(len(weights) * len(rows) * size), aligned_zeros(size), np.empty(len(rows))
    table, factors = aligned_zeros(len(nodes) * width), aligned_zeros(emission.shape[1] * emission.shape[3] * width)
    for draw in range(len(weights)):
        prior[:n_classes], mass[:] = weights[draw], 0.0
        for first in range(0, size, width):
            fill_table(table, factors, emission[draw], levels, nodes, first, width)
            for p in range(len(rows)):
                summed, starts, at = repeated(0.0), first_chunks(rows, p, width), (draw * len(rows) + p) * size + first
                for c in range(0, width, LANES):
                    joint = times_rows(load(prior, first + c), table, starts, rows, p, width, c)
                    store(found, at + c, joint)
                    summed = summed + joint
                mass[p] += total(summed)
        for p in range(len(rows)):
            at = (draw * len(rows) + p) * size
            if mass[p] < UNDERFLOW:
                rescaled_joint(found[at : at + n_classes], weights[draw], emission[draw], levels, nodes, rows[p])
                mass[p] = found[at : at + n_classes].sum()
            scale = repeated(1 / mass[p] if mass[p] > 0 else 0.0)
            for c in range(at, at + size, LANES):
                store(found, c, load(found, c) * scale)
    return found.reshape(len(weights), len(rows), size)


@compiled
def evaluate(
    weights: Array, emission: Array, levels: Array, nodes: Array, rows: Array, counts: Array
) -> tuple[Array, Array, Array]:
    """Log probability of each pattern, and the expected persons by class and by emission entry.

    The expected counts are the gradient of the count-weighted log-likelihood in the logarithms of
    `weights` and `emission`. They are skipped if `counts` is empty.
    """
    n_classes, (n_patterns, n_chunks) = len(weights), rows.shape
    n_blocks, width = _block_width(n_classes, len(nodes))
    prior = aligned_zeros(n_blocks * width)
    for c in range(n_classes):
        prior[c] = weights[c]
    table = aligned_zeros(len(nodes) * width)
    factors = aligned_zeros(emission.shape[0] * emission.shape[2] * width)
    probability = np.zeros(n_patterns)
    for first in range(0, n_classes, width):
        fill_table(table, factors, emission, levels, nodes, first, width)
        for p in range(n_patterns):
            summed, starts = repeated(0.0), first_chunks(rows, p, width)
            for c in range(0, width, LANES):
                summed = summed + times_rows(load(prior, first + c), table, starts, rows, p, width, c)
            probability[p] += total(summed)

    by_class, by_entry = np.zeros(n_classes), np.zeros(emission.shape)
    if len(counts):
        tally = aligned_zeros(len(nodes) * width)
        for first in range(0, n_classes, width):
            if n_blocks > 1:
                fill_table(table, factors, emission, levels, nodes, first, width)
            for p in range(n_patterns):
                share = repeated(counts[p] / probability[p] if probability[p] >= UNDERFLOW else 0.0)
                starts = first_chunks(rows, p, width)
                for c in range(0, width, LANES):
                    persons_here = times_rows(load(prior, first + c) * share, table, starts, rows, p, width, c)
                    _add_to_rows(persons_here, tally, starts, rows, p, width, c)
            collect(by_entry, tally, factors, levels, nodes, first, width)
            for c in range(min(width, n_classes - first)):
                by_class[first + c], tally[c] = tally[c] / n_chunks, 0.0

    scaled = np.empty(n_classes)
    for p in range(n_patterns):
        if probability[p] >= UNDERFLOW:
            probability[p] = np.log(probability[p])
            continue
        largest = rescaled_joint(scaled, weights, emission, levels, nodes, rows[p])
        mass = scaled.sum()
        probability[p] = largest + np.log(mass)
        for c in range(n_classes if len(counts) and mass > 0 else 0):
            persons = counts[p] * scaled[c] / mass
            by_class[c] += persons
            for node in rows[p]:
                while node != 0:
                    by_entry[nodes[node, 1], levels[nodes[node, 1], c], nodes[node, 2]] += persons
                    node = nodes[node, 0]
    return probability, by_class, by_entry


@compiled
def evaluate_each(weights: Array, emission: Array, levels: Array, nodes: Array, rows: Array) -> Array:
    """The log probabilities, (draw, pattern), of a batch of mixtures."""
    logged, nobody = np.empty((len(weights), len(rows))), np.empty(0)
    for draw in range(len(weights)):
        for p, value in enumerate(evaluate(weights[draw], emission[draw], levels, nodes, rows, nobody)[0]):
            logged[draw, p] = value
    return logged


@compiled
def value_and_gradient(
    weights: Array, emission: Array, levels: Array, nodes: Array, rows: Array, counts: Array
) -> tuple[Array, Array, Array]:
    """Like `evaluate`, with gradients in the probabilities themselves (0 where one is exactly 0)."""
    log_probability, d_weights, d_emission = evaluate(weights, emission, levels, nodes, rows, counts)
    for gradient, value in ((d_weights, weights), (d_emission.ravel(), emission.ravel())):
        for i in range(len(value)):
            gradient[i] = gradient[i] / value[i] if value[i] > 0 else 0.0
    return log_probability, d_weights, d_emission
