"""Draw the distribution from which all groups borrow, and alpha, with the groups' own probabilities summed out.

A group's prior is Dirichlet(own + BORROWED x common). Seen as an urn, some of its persons were drawn afresh from
the common distribution, and given their numbers that is Dirichlet too (Teh, Jordan, Beal and Blei 2006).
"""

import math

import numpy as np

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.borrowing import BORROWED
from kstbayes.parameters.rate_draws import SMALLEST
from kstbayes.priors import LEARNED_CONCENTRATION

_LOG_ALPHA_MEAN, _LOG_ALPHA_SD = LEARNED_CONCENTRATION.mu, LEARNED_CONCENTRATION.sigma
_ALPHA_STEPS = 3


@compiled
def drawn_from_common(rng: np.random.Generator, persons: float, own: float, borrowed: float) -> int:
    """Of the persons in one state, the i-th is with probability borrowed / (own + borrowed + i), counting from 0."""
    found, person = 0, 0.0
    while person < persons:
        # No later chance is higher than this one, so skip ahead by it and thin.
        chance = borrowed / (own + borrowed + person)
        person += np.floor(-rng.standard_exponential() / np.log1p(-chance))
        found += person < persons and rng.random() * chance < borrowed / (own + borrowed + person)
        person += 1
    return found


@compiled
def _alpha_log_density(log_alpha: float, base: Array, common: Array, counts: Array) -> float:
    alpha, total = np.exp(log_alpha), BORROWED
    density = -0.5 * ((log_alpha - _LOG_ALPHA_MEAN) / _LOG_ALPHA_SD) ** 2
    for c in range(len(common)):
        shape, occupied = alpha * base[c] + BORROWED * common[c], 0
        total += alpha * base[c]
        for group in range(len(counts)):
            if counts[group, c] > 0:
                density, occupied = density + math.lgamma(shape + counts[group, c]), occupied + 1
        density -= occupied * math.lgamma(shape) if occupied else 0.0
    for group in range(len(counts)):
        density += math.lgamma(total) - math.lgamma(total + counts[group].sum())
    return density


@compiled
def draw_shared_alpha(rng: np.random.Generator, alpha: float, base: Array, common: Array, counts: Array) -> float:
    """A few Metropolis steps, given (group, state) counts."""
    log_alpha, occupied = np.log(alpha), 0
    for count in counts.reshape(-1):
        occupied += count > 0
    height = _alpha_log_density(log_alpha, base, common, counts)
    for _ in range(_ALPHA_STEPS):
        proposal = log_alpha + 4 / np.sqrt(2 + 0.5 * occupied) * rng.standard_normal()
        new_height = _alpha_log_density(proposal, base, common, counts)
        if new_height - height > -rng.standard_exponential():
            log_alpha, height = proposal, new_height
    return np.exp(log_alpha)


@compiled
def draw_common(
    rng: np.random.Generator, common: Array, shape: float, alpha: float, base: Array, counts: Array
) -> None:
    """Its prior is Dirichlet(`shape`)."""
    for c in range(len(common)):
        own = shape
        for group in range(len(counts)):
            own += drawn_from_common(rng, counts[group, c], alpha * base[c], BORROWED * common[c])
        common[c] = (
            rng.standard_gamma(own)
            if own >= 1
            else rng.standard_gamma(own + 1) * np.exp(-rng.standard_exponential() / own)
        )
    scale = 1 / common.sum()
    for c in range(len(common)):
        common[c] = max(common[c] * scale, SMALLEST)
