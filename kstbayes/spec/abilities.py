"""What a model with item curves says of given abilities."""

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, TINY
from kstbayes.errors import InputError
from kstbayes.likelihood.mixture import Mixture
from kstbayes.spec.model import Spec
from kstbayes.spec.parts import ItemCurves

STEP = 1e-6  # in ability, for slopes


def curves_of(spec: Spec) -> ItemCurves:
    """Its item curves, or a refusal."""
    if spec.population.curves is None:
        raise InputError(f"A {spec.name} has no abilities or item curves; IRT and KSTIRT do.")
    return spec.population.curves


def mixture_at(spec: Spec, point: Point, theta: Array, weights: Array) -> Mixture:
    """The distribution of responses if ability takes the values `theta` with these weights."""
    return spec.with_population(curves_of(spec).at(theta, weights)).mixture(point)


def success_given_ability(spec: Spec, point: Point, theta: Array) -> Array:
    """P(correct answer | ability), as (..., item, node)."""
    mastered = curves_of(spec).mastery_given_ability(point, theta)
    return NUMPY.mixed_rows([1 - mastered, mastered], spec.measurement.emission(point, NUMPY))[..., 1]


def item_information(spec: Spec, point: Point, theta: Array) -> Array:
    """The Fisher information on ability in each item's answer alone, as (..., item, node)."""
    success, beside = (success_given_ability(spec, point, own) for own in (theta, theta + STEP))
    return ((beside - success) / STEP) ** 2 / (success * (1 - success)).clip(TINY)


def ability_log_likelihoods(spec: Spec, point: Point, theta: Array, patterns: Array) -> Array:
    """log P(pattern | ability) at one point, as (pattern, ability)."""
    logged = mixture_at(spec, point, theta, np.ones(len(theta))).class_log_likelihoods(patterns)
    if spec.structure is None:
        return logged
    largest = logged.max(axis=1, keepdims=True)
    likelihoods = np.exp(logged - largest) @ curves_of(spec).states_given_ability(point, theta).T
    return largest + np.log(likelihoods.clip(TINY))


def ability_moments(spec: Spec, point: Point) -> tuple[Array, Array]:
    """The mean and the SD of a new person's ability at the first occasion, each as (..., 1)."""
    first = {name: point[name][..., :1] for name in curves_of(spec).ability_names[:2] if name in point}
    theta, weights = curves_of(spec.plain).nodes(point | first)
    mean = (weights * theta).sum(axis=-1, keepdims=True)
    return mean, np.sqrt((weights * (theta - mean) ** 2).sum(axis=-1, keepdims=True))
