"""The data-augmentation step: split each pattern's persons over the states."""

from typing import NamedTuple

import numpy as np
from numba import njit

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import (
    UNDERFLOW,
    aligned_zeros,
    collect,
    compiled,
    fill_table,
    first_chunks,
    rescaled_joint,
    times_rows,
)
from kstbayes.likelihood.lanes import LANES, load, repeated, store, total

_ONE_BY_ONE = 6  # with at most this many persons left, single draws are cheaper than binomials
_NODES_PER_ANSWER = 6  # tallies that are passed up, for one state, in the time that counting one answer takes


class DataPlan(NamedTuple):
    """The patterns and the states, as the kernel takes them."""

    levels: Array
    nodes: Array
    rows: Array
    counts: Array


class Workspace(NamedTuple):
    """Memory that one chain reuses in every sweep. Rows of states are padded to whole groups of lanes."""

    table: Array
    tally: Array
    factors: Array
    prior: Array
    joint: Array  # one more group of lanes holds the lanes' sums
    drawn: Array  # rows of pattern, state and persons
    state_counts: Array
    cell_counts: Array
    emission: Array

    @classmethod
    def of(cls, data: DataPlan, shape: tuple[int, ...]) -> Workspace:
        n_states = data.levels.shape[1]
        width = -(-n_states // LANES) * LANES
        sizes = [len(data.nodes) * width] * 2 + [shape[0] * shape[2] * width, width, width + LANES]
        table, tally, factors, prior, joint = map(aligned_zeros, sizes)
        # A pattern takes a binomial draw for some states, and single draws for under twice as many persons.
        most_draws = np.minimum(data.counts, 3 * n_states + _ONE_BY_ONE).sum()
        drawn = np.empty((most_draws, 3), dtype=np.int32)
        return cls(table, tally, factors, prior, joint, drawn, np.zeros(n_states), np.zeros(shape), np.zeros(shape))


@njit(inline="always")
def _pick(joint: Array, width: int, n_states: int, target: float) -> int:
    """The state at cumulative mass `target`: first its lane, then its place in the lane, without branches."""
    lane, before, running = 0, 0.0, 0.0
    for i in range(LANES - 1):
        running += joint[np.uint64(width + i)]
        lane, before = lane + (running <= target), running if running <= target else before
    state = lane
    for c in range(lane, width - LANES, LANES):
        before += joint[np.uint64(c)]
        state += LANES * (before <= target)
    return min(state, n_states - 1)


@compiled
def tabulate(error: Array, data: DataPlan, work: Workspace) -> None:
    """Fill the table of sub-pattern probabilities that `allocate` reads."""
    fill_table(work.table, work.factors, error, data.levels, data.nodes, np.int64(0), len(work.prior))


@njit(inline="always")
def _lane_sums(joint: Array, width: int) -> float:
    """Store the lanes' sums behind `joint`, and return their total."""
    lanes = repeated(0.0)
    for c in range(0, width, LANES):
        lanes = lanes + load(joint, c)
    store(joint, width, lanes)
    return total(lanes)


@compiled
def _count_directly(
    drawn: Array, levels: Array, nodes: Array, rows: Array, state_counts: Array, cell_counts: Array
) -> None:
    """Count answer by answer. With many states for each person this beats passing tallies up the chunks."""
    state_counts[:] = 0.0
    for i in range(len(drawn)):
        p, state, persons = drawn[i, 0], drawn[i, 1], drawn[i, 2]
        state_counts[state] += persons
        for k in range(rows.shape[1]):
            node = rows[p, k]
            while node != 0:
                cell_counts[nodes[node, 1], levels[nodes[node, 1], state], nodes[node, 2]] += persons
                node = nodes[node, 0]


@compiled
def allocate(rng: np.random.Generator, pi: Array, error: Array, data: DataPlan, work: Workspace) -> None:
    """Draw every person's state, and leave the counts by state and by error cell in `work`."""
    levels, nodes, rows, counts = data
    table, tally, factors, prior, joint, drawn, state_counts, cell_counts, _ = work
    width, n_states, n_chunks, n_drawn = len(prior), len(pi), rows.shape[1], 0
    for c in range(n_states):
        prior[c] = pi[c]
    for p in range(len(rows)):
        lanes, starts = repeated(0.0), first_chunks(rows, p, width)
        for c in range(0, width, LANES):
            product = times_rows(load(prior, c), table, starts, rows, p, width, c)
            store(joint, c, product)
            lanes = lanes + product
        store(joint, width, lanes)
        mass, left = total(lanes), counts[p]
        if mass < UNDERFLOW:
            rescaled_joint(joint, pi, error, levels, nodes, rows[p])
            mass = _lane_sums(joint, width)
        # The likeliest state takes its binomial share at once, while that is worth a binomial draw.
        while left > _ONE_BY_ONE:
            state = 0
            for c in range(1, n_states):
                state = c if joint[np.uint64(c)] > joint[np.uint64(state)] else state
            if left * joint[state] < 2 * mass:
                break
            persons = rng.binomial(left, min(1.0, joint[state] / mass))
            drawn[n_drawn, 0], drawn[n_drawn, 1], drawn[n_drawn, 2] = p, state, persons
            joint[state], n_drawn, left = 0.0, n_drawn + (persons > 0), left - persons
            mass = _lane_sums(joint, width)
        for _ in range(left):
            state = _pick(joint, width, n_states, rng.random() * mass)
            drawn[n_drawn, 0], drawn[n_drawn, 1], drawn[n_drawn, 2] = p, state, 1
            n_drawn += 1

    cell_counts[:] = 0.0
    if n_drawn * len(levels) < (len(nodes) // _NODES_PER_ANSWER + len(levels)) * width:
        _count_directly(drawn[:n_drawn], levels, nodes, rows, state_counts, cell_counts)
        return
    for i in range(n_drawn):
        for k in range(n_chunks):
            tally[np.uint64(rows[drawn[i, 0], k] * width + drawn[i, 1])] += drawn[i, 2]
    collect(cell_counts, tally, factors, levels, nodes, np.int64(0), width)
    for c in range(n_states):
        state_counts[c], tally[c] = tally[c] / n_chunks, 0.0
