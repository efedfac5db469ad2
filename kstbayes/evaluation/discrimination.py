"""How well each item tells those who can do it from those who cannot."""

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY
from kstbayes.estimation.status import DEFAULT_PROB
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.ranges import mean_and_range
from kstbayes.spec.abilities import ability_moments, success_given_ability
from kstbayes.spec.model import Spec


def _discrimination(whole: Spec, points: Point) -> Array:
    """(draw, item), in the first group."""
    spec, points = whole.members[0], whole.in_group(points, 0)
    if spec.population.curves is not None:
        mean, sd = ability_moments(spec, points)
        success = success_given_ability(spec.plain, points, mean + sd * np.array([-1, 1]))
        return np.tile(success[..., 1] - success[..., 0], len(spec.items) // len(spec.plain.items))
    emission, levels = spec.measurement.emission(points, NUMPY), spec.population.class_levels
    lowest, highest = (emission[..., np.arange(len(spec.items)), own, :] for own in (levels.min(0), levels.max(0)))
    return np.abs(highest - lowest).sum(axis=-1) / 2


def discriminations(posterior: Posterior) -> pd.DataFrame:
    """With intervals, which are missing if the parameters differ between persons."""
    spec, columns = posterior.observed.spec, ["discrimination", "lower", "upper"]
    found = mean_and_range(posterior, _discrimination, DEFAULT_PROB).T if spec.strata is None else np.nan
    return pd.DataFrame(found, pd.Index(spec.items, name="item"), columns)
