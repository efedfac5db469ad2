"""Whether draws that were made elsewhere are a posterior of these data.

A tight prior rightly keeps a posterior far below the maximum. So draws are held against the model's own
sampler, which for NUTS is run only once the maximum has raised a doubt.
"""

from collections.abc import Callable

import numpy as np

from kstbayes.arrays import Point, thinned
from kstbayes.posterior.core import Posterior
from kstbayes.sampling.gibbs.settling import settle
from kstbayes.sampling.gibbs.table import has_gibbs, plan_sweeps
from kstbayes.sampling.options import usable_cores

_COMPARED = 100
_CHAINS, _WARM_UP, _DRAWS, _SWEEPS = 16, 40, 6, 4
_TOLERANCE = 2.5  # in posterior SDs of the log-likelihood; another reasonable prior moves it by less than one
_LEAST_SD = 1.0


def _is_near_maximum(posterior: Posterior, points: Point) -> bool:
    """Whether twice the loss is about chi-square with the rank as its degrees of freedom."""
    if posterior.spec.has_person_parameters:  # their joint maximum is infinitely far out
        return False
    half_rank = (posterior.spec.n_parameters - posterior.deficit.total) / 2
    loss = posterior.guard.landscape.summits[0].height - posterior.log_likelihoods(points).mean()
    return bool(loss < half_rank + _TOLERANCE * np.sqrt(half_rank))


def shortfall(posterior: Posterior, sample_briefly: Callable[[], Point]) -> float:
    """How far the draws' mean log-likelihood lies below the posterior's; 0 if it is within the tolerance."""
    spec, points = posterior.spec, thinned(posterior.points, _COMPARED)
    if has_gibbs(spec, posterior.patterns):
        # Gibbs sweeps leave a posterior as it is, and raise anything that lies far below it at once.
        plan, starts = plan_sweeps(spec, posterior.patterns), thinned(points, _CHAINS)
        reference = settle(plan, starts, _WARM_UP, _DRAWS, _SWEEPS, usable_cores(), lambda: None)
    elif _is_near_maximum(posterior, points):
        return 0.0
    else:
        reference = sample_briefly()
    expected = posterior.log_likelihoods(reference)
    low, high = np.quantile(expected, [0.16, 0.84])
    loss = float(np.median(expected) - posterior.log_likelihoods(points).mean())
    return loss if loss > _TOLERANCE * max((high - low) / 2, _LEAST_SD) else 0.0
