"""Intervals for further functions of the parameters, from the points that the summary's search has found."""

from collections.abc import Callable

import numpy as np

from kstbayes.arrays import Array, Point, thinned
from kstbayes.errors import require_probability
from kstbayes.posterior.core import Posterior
from kstbayes.spec.model import Spec

_MOST_DRAWS = 200


def mean_and_range(posterior: Posterior, function: Callable[[Spec, Point], Array], prob: float) -> Array:
    """The mean and both ends, along a new first axis, of a function from draws to (draw, ...).

    The ends take in the ridges' ends and the guard's points. Those are extreme in the reported quantities, and
    need not be in this function, so they are inner bounds.
    """
    require_probability("prob", prob)
    spec, tail = posterior.observed.spec, (1 - prob) / 2
    values = function(spec, thinned(posterior.observed.points, _MOST_DRAWS))
    along = np.array([function(spec, thinned(own, _MOST_DRAWS)) for own in posterior.person_bounds().witnesses])
    ends = np.concatenate(
        [
            np.quantile(values, [tail, 1 - tail], axis=0),
            [np.quantile(along.min(axis=0), tail, axis=0), np.quantile(along.max(axis=0), 1 - tail, axis=0)],
            *(function(own.spec, own.points) for own in posterior.admitted(prob) if own.is_normal),
        ]
    )
    return np.array([values.mean(axis=0), np.fmin.reduce(ends), np.fmax.reduce(ends)])
