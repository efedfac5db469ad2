"""Central differences in a model's coordinates, which do not depend on a covariate's unit."""

from collections.abc import Callable

import numpy as np

from kstbayes.arrays import Array, Point, blocks
from kstbayes.spec.model import Spec

_RELATIVE_ROUNDING_ERROR = 1e-13


def build_points(spec: Spec, coordinates: Array) -> Point:
    """Return the batch of points at (point, coordinate) `coordinates`, with neutral values for all other entries."""
    neutral = {name: np.tile(values, (len(coordinates), 1)) for name, values in spec.neutral().items()}
    return neutral | spec.at(coordinates)


def bound_rounding_errors(spec: Spec, values: Array) -> Array:
    """Return, by label, the largest change that rounding can cause in (point, label) `values`."""
    is_bounded = spec.has_support("probability") | spec.has_support("difference")
    return _RELATIVE_ROUNDING_ERROR * np.where(is_bounded, 1, np.abs(values).max(axis=0))


def compute_differences(function: Callable[[Point], Array], spec: Spec, origin: Array, steps: Array) -> Array:
    """Return the change in a batched `function` along each row of `steps`, with shape (step, output)."""

    def evaluate(coordinates: Array) -> Array:
        return function(build_points(spec, coordinates))

    if not len(steps):
        return evaluate(origin[None])[:0]
    parts = blocks(len(steps), spec.n_classes * len(spec.items))
    return np.vstack([(evaluate(origin + steps[part]) - evaluate(origin - steps[part])) / 2 for part in parts])
