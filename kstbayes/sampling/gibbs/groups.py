"""The answers of all groups as compiled code takes them, and the persons that each state and error cell gets."""

from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array
from kstbayes.data.patterns import Patterns
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.likelihood.kernel import compiled, evaluate
from kstbayes.likelihood.mixture import kernel_levels
from kstbayes.sampling.gibbs.allocation import DataPlan, Workspace, allocate, tabulate


class GroupData(NamedTuple):
    """One group after the other. A model without groups has one."""

    levels: Array
    nodes: Array
    rows: Array
    counts: Array
    mass: Array  # the counts with weights
    starts: Array  # (group + 1, 2) offsets into the nodes and the patterns
    matrices: Array  # (group, item) the error matrix by which it is answered
    n_levels: int  # the rows of such a matrix

    @classmethod
    def of(cls, states: Array, patterns: Patterns, matrices: Array, n_levels: int) -> GroupData:
        parts = [own for _, _, own in patterns.by_group]
        chunks = [plan_chunks(own.values, len(states)) for own in parts]
        width = max(own.rows.shape[1] for own in chunks)
        return cls(
            kernel_levels(states),
            np.concatenate([own.nodes for own in chunks]),
            np.concatenate([np.pad(own.rows, ((0, 0), (0, width - own.rows.shape[1]))) for own in chunks]),
            np.concatenate([own.counts for own in parts]).astype(np.int64),
            np.concatenate([own.mass for own in parts]),
            np.cumsum([(0, 0), *((len(own.nodes), len(own.rows)) for own in chunks)], axis=0),
            np.array(matrices, dtype=np.int64, order="C"),
            n_levels,
        )

    def workspace(self, n_responses: int) -> Workspace:
        largest = self.nodes[: np.diff(self.starts[:, 0]).max()]
        return Workspace.of(
            DataPlan(self.levels, largest, self.rows, self.counts), (len(self.levels), self.n_levels, n_responses)
        )


@compiled
def _part(data: GroupData, group: int) -> DataPlan:
    nodes, patterns = (
        slice(data.starts[group, 0], data.starts[group + 1, 0]),
        slice(data.starts[group, 1], data.starts[group + 1, 1]),
    )
    return DataPlan(data.levels, data.nodes[nodes], data.rows[patterns], data.counts[patterns])


@compiled
def gather_errors(emission: Array, cells: Array, matrices: Array) -> None:
    """Fill `emission` with the error matrix of each item."""
    flat, size = emission.reshape(-1), emission.shape[1] * emission.shape[2]
    for q in range(len(matrices)):
        for i in range(size):
            flat[q * size + i] = cells[matrices[q] * size + i]


@compiled
def _add_group(
    by_state: Array, by_cell: Array, own_states: Array, own_cells: Array, matrices: Array, group: int
) -> None:
    flat, size = own_cells.reshape(-1), own_cells.shape[1] * own_cells.shape[2]
    for c in range(len(own_states)):
        by_state[group * len(own_states) + c] = own_states[c]
    for q in range(len(matrices)):
        for i in range(size):
            by_cell[matrices[q] * size + i] += flat[q * size + i]


@compiled
def allocate_groups(
    rng: np.random.Generator, pi: Array, cells: Array, data: GroupData, work: Workspace, by_state: Array, by_cell: Array
) -> None:
    """Draw every person's state, and count them `by_state` and `by_cell`."""
    n_states = data.levels.shape[1]
    by_cell[:] = 0.0
    for group in range(len(data.matrices)):
        own = _part(data, group)
        gather_errors(work.emission, cells, data.matrices[group])
        tabulate(work.emission, own, work)
        allocate(rng, pi[group * n_states : (group + 1) * n_states], work.emission, own, work)
        _add_group(by_state, by_cell, work.state_counts, work.cell_counts, data.matrices[group], group)


@compiled
def expect_groups(
    pi: Array, cells: Array, n_cells: int, n_responses: int, data: GroupData
) -> tuple[float, Array, Array]:
    """The log-likelihood, and the expected persons by state and by cell."""
    n_items, n_states = data.levels.shape
    height, by_state, by_cell, emission = (
        0.0,
        np.empty(len(pi)),
        np.zeros(n_cells),
        np.empty((n_items, data.n_levels, n_responses)),
    )
    for group in range(len(data.matrices)):
        own, mass = _part(data, group), data.mass[data.starts[group, 1] : data.starts[group + 1, 1]]
        gather_errors(emission, cells, data.matrices[group])
        weights = pi[group * n_states : (group + 1) * n_states]
        logged, own_states, own_cells = evaluate(weights, emission, own.levels, own.nodes, own.rows, mass)
        for p in range(len(logged)):
            height += mass[p] * logged[p]
        _add_group(by_state, by_cell, own_states, own_cells, data.matrices[group], group)
    return height, by_state, by_cell
