"""Error matrices and their tangents modulo the prime."""

import numpy as np

from kstbayes.arrays import Array
from kstbayes.parameters.rates import Rates
from kstbayes.ranks.modular import PRIME, random_residues, residues, selected_sums


def generic_error(rates: Rates, rng: np.random.Generator) -> Array:
    """Error matrices at generic free rates."""
    varying = selected_sums(random_residues(rng, len(rates.first)), rates.direction.T)
    return ((residues(rates.offset) + varying) % PRIME).reshape(rates.shape)


def exact_pull_back(rates: Rates, d_error: Array) -> Array:
    return rates.pull_back(d_error.astype(float)).astype(np.int64) % PRIME


def moving_cells(rates: Rates, d_rates: Array) -> Array:
    """Which entries of the error matrices change along a tangent."""
    return selected_sums(d_rates, rates.direction.T).reshape(rates.shape) != 0
