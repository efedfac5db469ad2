"""Overrelaxed updates of Gamma variates.

When the states are uncertain, parameters and allocations hold each other in place and a Gibbs chain
creeps. Jumping to the other side of the conditional distribution, instead of to an independent point
in it, nearly doubles the length of each step.
"""

import numpy as np

from kstbayes.likelihood.kernel import compiled

SMALLEST_SHAPE = 2.0  # below this the distribution is too skewed to mirror
_CORRELATION = -0.85  # nearer to -1, well determined rates would only swing back and forth
FARTHEST = 8.0  # standard deviations; at equilibrium this is passed less than once in 10^9 steps


@compiled
def mirrored_gamma(rng: np.random.Generator, value: float, shape: float) -> float:
    """A reversible Metropolis step for Gamma(shape). Its square root is almost normal, so most are accepted."""
    centre, spread, root = np.sqrt(shape - 0.25), 0.5, np.sqrt(value)
    old = (root - centre) / spread
    if abs(old) > FARTHEST:  # only at the start of a chain, where a mirror image would be as far off
        return rng.standard_gamma(shape)
    new = _CORRELATION * old + np.sqrt(1 - _CORRELATION**2) * rng.standard_normal()
    proposal = centre + spread * new
    gain = (2 * shape - 1) * np.log(proposal / root) - proposal**2 + value + 0.5 * (new**2 - old**2)
    return proposal**2 if gain >= 0 or gain > -rng.standard_exponential() else value


@compiled
def redrawn_beta(rng: np.random.Generator, value: float, a: float, b: float) -> float:
    """A reversible step for Beta(a, b): the share of two Gamma variates, whose total is independent of it."""
    if min(a, b) < SMALLEST_SHAPE:
        hit = rng.standard_gamma(a)
        return hit / (hit + rng.standard_gamma(b))
    total = rng.standard_gamma(a + b)
    hit = mirrored_gamma(rng, total * value, a)
    return hit / (hit + mirrored_gamma(rng, total * (1 - value), b))
