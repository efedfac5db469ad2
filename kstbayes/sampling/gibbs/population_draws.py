"""Draw the state probabilities and their concentration, given the persons in each state."""

import math

import numpy as np

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.overrelaxation import SMALLEST_SHAPE, mirrored_gamma
from kstbayes.parameters.rate_draws import SMALLEST
from kstbayes.priors import LEARNED_CONCENTRATION

_LOG_ALPHA_MEAN, _LOG_ALPHA_SD = LEARNED_CONCENTRATION.mu, LEARNED_CONCENTRATION.sigma
_ALPHA_STEPS = 5
_FEW_PERSONS = 16


@compiled
def _alpha_log_density(log_alpha: float, total_base: float, n_persons: float, base: Array, counts: Array) -> float:
    """The posterior of log alpha with pi summed out, from the base and counts of the occupied states."""
    alpha = np.exp(log_alpha)
    density = -0.5 * ((log_alpha - _LOG_ALPHA_MEAN) / _LOG_ALPHA_SD) ** 2
    density += math.lgamma(alpha * total_base) - math.lgamma(alpha * total_base + n_persons)
    rising = 1.0  # for few persons, a ratio of Gamma functions is cheaper as a product
    for c in range(len(base)):
        if counts[c] > _FEW_PERSONS:
            density += math.lgamma(alpha * base[c] + counts[c]) - math.lgamma(alpha * base[c])
            continue
        for earlier in range(int(counts[c])):
            rising *= alpha * base[c] + earlier
        if not 1e-100 < rising < 1e100:
            density, rising = density + np.log(rising), 1.0
    return density + np.log(rising)


@compiled
def draw_alpha(rng: np.random.Generator, alpha: float, base: Array, counts: Array) -> float:
    """A few Metropolis steps; the occupied states say how wide the conditional is."""
    own_base, own_counts, occupied, total_base, n_persons = np.empty(len(base)), np.empty(len(base)), 0, 0.0, 0.0
    for c in range(len(base)):
        own_base[occupied], own_counts[occupied] = base[c], counts[c]
        occupied, total_base, n_persons = occupied + (counts[c] > 0), total_base + base[c], n_persons + counts[c]
    own_base, own_counts, log_alpha = own_base[:occupied], own_counts[:occupied], np.log(alpha)
    height = _alpha_log_density(log_alpha, total_base, n_persons, own_base, own_counts)
    for _ in range(_ALPHA_STEPS):
        proposal = log_alpha + 2.5 / np.sqrt(1 + 0.5 * occupied) * rng.standard_normal()
        new_height = _alpha_log_density(proposal, total_base, n_persons, own_base, own_counts)
        if new_height - height > -rng.standard_exponential():
            log_alpha, height = proposal, new_height
    return np.exp(log_alpha)


@compiled
def draw_pi(rng: np.random.Generator, pi: Array, alpha: float, base: Array, counts: Array, is_current: bool) -> None:
    """Update pi as the shares of independent Gamma variates.

    If pi `is_current`, a draw from its conditional under this alpha, populated states are overrelaxed.
    """
    mass = total_shape = 0.0
    for c in range(len(pi)):
        if counts[c] >= SMALLEST_SHAPE:
            mass, total_shape = mass + pi[c], total_shape + alpha * base[c] + counts[c]
    total = rng.standard_gamma(total_shape) / mass if mass > 0 else 0.0
    for c in range(len(pi)):
        shape = alpha * base[c] + counts[c]
        if counts[c] >= SMALLEST_SHAPE and is_current:
            pi[c] = mirrored_gamma(rng, total * pi[c], shape)
        elif shape >= 1:
            pi[c] = rng.standard_gamma(shape)
        else:
            pi[c] = rng.standard_gamma(shape + 1) * np.exp(-rng.standard_exponential() / shape)
    scale = 1 / pi.sum()
    for c in range(len(pi)):
        pi[c] = max(pi[c] * scale, SMALLEST)
