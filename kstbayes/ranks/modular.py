"""Linear algebra modulo a prime, where a rank is exact and needs no tolerance."""

from fractions import Fraction

import numpy as np

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled

PRIME = 2**31 - 1  # a product of two residues fits in 64 bits
_HALF = 2**16


def random_residues(rng: np.random.Generator, *shape: int) -> Array:
    """Residues other than 0 and 1, which stand for generic real numbers."""
    return rng.integers(2, PRIME, size=shape)


def residues(values: Array) -> Array:
    """The residues of numbers that are short fractions, as fixed parameters are."""
    distinct, where = np.unique(values, return_inverse=True)
    fractions = [Fraction(float(value)).limit_denominator(10**9) for value in distinct]
    found = [f.numerator * pow(f.denominator, -1, PRIME) % PRIME for f in fractions]
    return np.array(found, dtype=np.int64)[where].reshape(np.shape(values))


def times(first: Array, *factors: Array) -> Array:
    """Elementwise product."""
    for factor in factors:
        first = first * factor % PRIME
    return first


def inverse(values: Array) -> Array:
    """Elementwise inverse, by Fermat's little theorem."""
    result = values % PRIME
    for bit in bin(PRIME - 2)[3:]:
        result = times(result, result, values) if bit == "1" else times(result, result)
    return result


def selected_sums(values: Array, selection: Array) -> Array:
    """``values @ selection`` for a matrix of small integers; doubles hold such sums exactly."""
    return (values.astype(float) @ selection).astype(np.int64) % PRIME


def matmul(left: Array, right: Array) -> Array:
    """Matrix product of residues. Split into halves of 16 bits, they multiply exactly as doubles."""
    (left_high, left_low), (right_high, right_low) = (
        [half.astype(float) for half in np.divmod(factor, _HALF)] for factor in (left, right)
    )
    product = np.zeros((len(left), right.shape[1]), dtype=np.int64)
    for part in (left_high @ right_high, left_high @ right_low + left_low @ right_high, left_low @ right_low):
        product = (product * _HALF + part.astype(np.int64)) % PRIME
    return product


@compiled
def _eliminate(matrix: Array, pivots: Array) -> int:
    rank = 0
    for column in range(matrix.shape[1]):
        row = rank
        while row < len(matrix) and matrix[row, column] == 0:
            row += 1
        if row == len(matrix):
            continue
        scale, base, exponent = 1, matrix[row, column], PRIME - 2
        while exponent:
            scale = scale * base % PRIME if exponent & 1 else scale
            base, exponent = base * base % PRIME, exponent >> 1
        for j in range(column, matrix.shape[1]):
            pivot_entry = matrix[row, j] * scale % PRIME
            matrix[row, j], matrix[rank, j] = matrix[rank, j], pivot_entry
        for row in range(len(matrix)):
            factor = PRIME - matrix[row, column]
            if row != rank and factor != PRIME:
                for j in range(column, matrix.shape[1]):
                    matrix[row, j] = (matrix[row, j] + factor * matrix[rank, j]) % PRIME
        pivots[rank] = column
        rank += 1
    return rank


def echelon(matrix: Array) -> tuple[Array, Array]:
    """The nonzero rows of the reduced row echelon form, and their pivot columns."""
    reduced = np.array(matrix % PRIME, dtype=np.int64, order="C")
    pivots = np.empty(min(matrix.shape), dtype=np.int64)
    rank = _eliminate(reduced, pivots)
    return reduced[:rank], pivots[:rank]


def null_space(matrix: Array) -> Array:
    """Rows that span the solutions of ``matrix @ x = 0``."""
    reduced, pivots = echelon(matrix)
    free = np.setdiff1d(np.arange(matrix.shape[1]), pivots)
    basis = np.zeros((len(free), matrix.shape[1]), dtype=np.int64)
    basis[np.arange(len(free)), free] = 1
    basis[:, pivots] = -reduced[:, free].T % PRIME
    return basis
