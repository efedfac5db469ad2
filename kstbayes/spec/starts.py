"""Interior points from which to start a search."""

import numpy as np

from kstbayes.arrays import Point
from kstbayes.parameters.blocks import USUAL_VALUES
from kstbayes.spec.model import Spec

_NEAREST = 0.1  # of the way from the centre to a draw
_DRAWS_FOR_CENTRE = 50


def typical_point(spec: Spec) -> Point:
    """Moderate error rates, and even chances for all that a person can master."""
    x = np.array([USUAL_VALUES[support] for support in spec.supports])
    is_measured = np.arange(len(x)) < sum(len(own.free_labels) for own in spec.measurement.parameters)
    x[~is_measured & (np.array(spec.supports) == "probability")] = 1 / 2
    for own in spec.simplices:
        x[own] /= x[own].sum()
    return spec.neutral() | spec.at(spec.interior(x))


def random_starts(spec: Spec, rng: np.random.Generator, size: int, farthest: float) -> list[Point]:
    """From near the centre of the prior to the share `farthest` of the way to one of its draws."""
    drawn = spec.coordinates(spec.draw_prior(rng, size + _DRAWS_FOR_CENTRE))
    centre, reach = spec.interior(drawn.mean(axis=0)), np.linspace(_NEAREST, farthest, size)[:, None]
    return [spec.at(row) for row in centre + reach * (drawn[:size] - centre)]
