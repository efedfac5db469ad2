"""Flat directions of the BLIM and the PoLIM from the boundary matrix, without any response patterns.

Mixing a little of level v into level u of an item is the same as moving probability from each state
with level u to its neighbour with level v. A combination of such steps is flat exactly if nothing
flows to a non-state, so the boundary matrix has a column per step and a row per non-state.
"""

import numpy as np

from kstbayes.arrays import Array
from kstbayes.ranks.modular import PRIME, null_space, random_residues, times
from kstbayes.structures.states import StateSet

_COPIES = 4  # each non-state adds to this many rows of the sketch


class Boundary:
    """The boundary matrix of a structure at generic state probabilities."""

    def __init__(self, structure: StateSet) -> None:
        rng = np.random.default_rng(0)
        self._structure = structure
        self._pi = random_residues(rng, len(structure))
        # There can be millions of non-states. Random sums of their rows have the same null space.
        n_rows = 2 * sum(size * (size - 1) for size in structure.n_levels) + 64
        multipliers = rng.integers(2**64, size=_COPIES, dtype=np.uint64) | np.uint64(1)
        columns, steps = [], []
        for step in structure.steps():
            leaving = step.sources[step.targets < 0]
            keys = structure.neighbour_keys(leaving, step.item, step.new_level - step.level)
            column = np.zeros(n_rows, dtype=np.int64)
            for multiplier in multipliers:
                mixed = _scrambled(keys * multiplier + multiplier)  # the lowest levels have key 0
                rows, factors = (mixed >> np.uint64(32)) % np.uint64(n_rows), mixed & np.uint64(PRIME)
                np.add.at(column, rows.astype(np.int64), times(self._pi[leaving], factors.astype(np.int64)))
            columns.append(column % PRIME)
            steps.append((step.item, step.level, step.new_level))
        self.steps = steps
        self.flat_steps = null_space(np.column_stack(columns))

    def error_tangents(self, error: Array) -> Array:
        """The change of the (item, level, response) error matrices along each flat direction."""
        tangents = np.zeros((len(self.flat_steps), *error.shape), dtype=np.int64)
        for amount, (item, level, new_level) in zip(self.flat_steps.T, self.steps, strict=True):
            tangents[:, item, level] += times(amount[:, None], (error[item, level] - error[item, new_level]) % PRIME)
        return tangents % PRIME

    def state_tangent(self, amounts: Array) -> Array:
        """The change of the state probabilities along a flat combination of steps."""
        tangent = np.zeros(len(self._structure), dtype=np.int64)
        for index in np.flatnonzero(amounts):
            step = self._structure.step(*self.steps[index])
            flow = times(self._pi[step.sources], amounts[index])
            tangent[step.sources] -= flow
            tangent[step.targets[step.targets >= 0]] += flow[step.targets >= 0]
        return tangent % PRIME


def boundary_of(structure: StateSet) -> Boundary:
    """The boundary matrix, kept with its structure because a remedy needs it again."""
    if "boundary" not in structure.kept:
        structure.kept["boundary"] = Boundary(structure)
    return structure.kept["boundary"]


def _scrambled(keys: Array) -> Array:
    """Break the linearity of the structure's hash, which would make the sketch's rows dependent."""
    for _ in range(2):
        keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))
