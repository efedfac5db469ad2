"""The rank of a design: the span of the functionals of its booklets, modulo a prime."""

from collections.abc import Callable

import numpy as np

from kstbayes.arrays import Array
from kstbayes.ranks.modular import PRIME, echelon, matmul

# From (row, item) indicators, a new random row of the Jacobian for each of these booklets.
type Rows = Callable[[Array], Array]
_BATCH = 128


class RowSpace:
    """A reduced echelon form that grows batch by batch, which leaves most of the work to matrix products."""

    def __init__(self, n_columns: int) -> None:
        self._pivots, self._free = np.empty(0, dtype=np.int64), np.arange(n_columns)
        self._reduced = np.empty((0, n_columns), dtype=np.int64)  # only its free columns

    @property
    def nullity(self) -> int:
        return len(self._free)

    def add(self, rows: Array) -> Array:
        """Take in these rows, and say which of them added to the rank."""
        residual = (rows[:, self._free] - matmul(rows[:, self._pivots], self._reduced)) % PRIME
        is_new = np.isin(np.arange(len(rows)), echelon(residual.T)[1])
        added, pivots = echelon(residual[is_new])
        stays = ~np.isin(np.arange(self.nullity), pivots)
        earlier = (self._reduced[:, stays] - matmul(self._reduced[:, pivots], added[:, stays])) % PRIME
        self._reduced = np.vstack([earlier, added[:, stays]])
        self._pivots, self._free = np.append(self._pivots, self._free[pivots]), self._free[stays]
        return is_new

    def null_space(self) -> Array:
        """Rows that span the vectors to which all rows so far are orthogonal."""
        basis = np.zeros((self.nullity, self.nullity + len(self._pivots)), dtype=np.int64)
        basis[np.arange(self.nullity), self._free] = 1
        basis[:, self._pivots] = -self._reduced.T % PRIME
        return basis


def design_null_space(rows: Rows, n_columns: int, booklets: Array, least: int = 0) -> tuple[Array, Array]:
    """The flat directions under these booklets, and the booklets that sufficed to rule out all others.

    A booklet is used up once a random row of it adds nothing. The search stops when only `least`
    directions are left, as under complete answers.
    """
    space, waiting, together = RowSpace(n_columns), np.arange(len(booklets)), 1
    is_needed = np.zeros(len(booklets), dtype=bool)
    while len(waiting) and space.nullity > least:
        current, waiting = waiting[:together], waiting[together:]
        repeats = min(_BATCH // len(current), space.nullity + 1)
        is_new = space.add(rows(booklets[current.repeat(repeats)])).reshape(len(current), repeats)
        is_needed[current] |= is_new.any(axis=1)
        waiting = np.concatenate([current[is_new.all(axis=1)], waiting])
        together = 1 if is_new.any() else min(_BATCH, 2 * together)
    return space.null_space(), booklets[is_needed]
