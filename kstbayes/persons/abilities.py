"""Estimates of each person's ability."""

import numpy as np
import pandas as pd
from scipy import special

from kstbayes.arrays import Array, Point, batch_size, take, thinned
from kstbayes.data.patterns import Patterns
from kstbayes.errors import require_probability
from kstbayes.spec.abilities import ability_log_likelihoods, curves_of
from kstbayes.spec.model import Spec

_MOST_DRAWS, _POINTS_PER_NODE = 400, 4


def _densities(spec: Spec, point: Point, patterns: Patterns, theta: Array) -> Array:
    """(occasion, pattern, ability), given the answers at all occasions, by a pass forwards and one backwards."""
    first, *steps = (
        special.softmax(own, axis=-1) for own in spec.population.ability_prior(point, theta, patterns.covariates)
    )
    answers = np.split(patterns.values, len(steps) + 1, axis=1)
    likelihoods = [special.softmax(ability_log_likelihoods(spec.plain, point, theta, own), axis=1) for own in answers]
    forward, backward = [first * likelihoods[0]], [np.ones(1)]
    for t, step in enumerate(steps):
        forward.append(forward[-1] @ step * likelihoods[t + 1])
        backward.insert(0, (backward[0] * likelihoods[-1 - t]) @ steps[-1 - t].T)
    joint = np.array([own * rest for own, rest in zip(forward, backward, strict=True)])
    return joint / joint.sum(axis=-1, keepdims=True)


def _summary(theta: Array, density: Array, prob: float) -> pd.DataFrame:
    mean, cumulative = density @ theta, density.cumsum(axis=1) - density / 2
    lower, upper = np.array([np.interp([(1 - prob) / 2, (1 + prob) / 2], row, theta) for row in cumulative]).T
    return pd.DataFrame({"mean": mean, "sd": np.sqrt(density @ theta**2 - mean**2), "lower": lower, "upper": upper})


def estimate_abilities(spec: Spec, points: Point, patterns: Patterns, persons: pd.Index, prob: float) -> pd.DataFrame:
    """Each person's posterior of ability, with the item parameters averaged out."""
    require_probability("prob", prob)
    curves_of(spec)
    points, occasions = thinned(points, _MOST_DRAWS), spec.population.occasions
    nodes = np.array([own.population.ability_grid(spec.in_group(points, g)) for g, own in enumerate(spec.members)])
    theta = np.linspace(nodes.min(), nodes.max(), _POINTS_PER_NODE * spec.population.n_nodes)
    density = np.zeros((max(1, len(occasions)), len(patterns.values), len(theta)))
    for draw in range(batch_size(points)):
        for group, at, own in patterns.by_group:
            density[:, at] += _densities(spec.members[group], spec.in_group(take(points, draw), group), own, theta)
    tables = [_summary(theta, own / batch_size(points), prob) for own in density]
    named = [table.add_suffix(f"[{name}]") for table, name in zip(tables, occasions, strict=False)]
    return pd.concat(named or tables, axis=1).iloc[patterns.of_person].set_axis(persons)
