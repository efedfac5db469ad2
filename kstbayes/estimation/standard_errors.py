"""Which maximum-likelihood estimates lie on a boundary, and the standard errors of the others."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.finite_differences import compute_differences
from kstbayes.estimation.lbfgs import LIMITS
from kstbayes.estimation.survey import DesignVariance, SurveyDesign, compute_item_marginals
from kstbayes.spec.answers import pattern_evaluator, score_function
from kstbayes.spec.model import Spec

_NOBODY = 0.01  # a probability that stands for fewer persons is on the boundary, which EM only approaches
_MAX_COORDINATES = 1500
_STEP_SIZE = 1e-8
_MIN_RELATIVE_EIGENVALUE = 1e-9  # of the information matrix; below it a direction is flat
_MAX_FLAT_COMPONENT = 1e-2  # of the norm of a quantity's gradient


def nearness(patterns: Patterns) -> float:
    """How near to a boundary a probability must be to count as on it."""
    return min(1e-4, _NOBODY / patterns.counts.sum())


def _is_at_limit(values: Array, supports: list[str], tolerance: float) -> Array:
    """Return which `values`, in standardised units, lie at or beyond the optimiser's limits."""
    lower, upper = np.reshape([LIMITS[support] for support in supports], (-1, 2)).T
    return (values < lower + tolerance) | (values > upper - tolerance)


def on_boundary(spec: Spec, point: Point, patterns: Patterns) -> Array:
    """A mask over the labels: at 0 or 1, at a restriction such as beta + eta = 1, or at the search's limit."""
    tolerance = nearness(patterns)
    supports: list[str] = [block.support for block, _ in spec.entries]
    is_on_boundary = _is_at_limit(spec.values(point) / spec.units, supports, tolerance)
    for parameter in spec.parameters:
        is_on_boundary |= spec.mask(parameter.at_restriction(point[parameter.name], tolerance))
    return is_on_boundary & ~spec.is_fixed


def _find_free_steps(spec: Spec, point: Point, patterns: Patterns) -> Array:
    """Return steps, (direction, coordinate), that span the directions in which no active constraint changes."""
    origin = spec.coordinates(point)
    tolerance = nearness(patterns)
    identity = np.eye(len(origin))
    slack = spec.slack(point)
    active_constraints = (spec.slack(spec.at(origin + identity)) - slack).T[slack < tolerance]
    simplex_sums = [identity[simplex].sum(axis=0) for simplex in spec.simplices]
    is_at_limit = _is_at_limit(origin, list(spec.supports), tolerance)
    is_at_limit &= np.array(spec.supports) != "probability"
    constraints = np.vstack([active_constraints, *simplex_sums, identity[is_at_limit], np.zeros(len(origin))])
    directions = linalg.null_space(constraints).T
    directions[np.abs(directions) < 1e-10] = 0  # rounding must not take a constrained probability below 0
    return _STEP_SIZE * directions


class _Linearization:
    """The quadratic approximation of the log-likelihood at `point`, with the active constraints held."""

    def __init__(self, spec: Spec, point: Point, patterns: Patterns) -> None:
        self._spec = spec
        self._origin = spec.coordinates(point)
        self._steps = _find_free_steps(spec, point, patterns)
        score = score_function(spec, patterns)
        score_changes = [
            score(spec.at(self._origin - step))[1] - score(spec.at(self._origin + step))[1] for step in self._steps
        ]
        information = np.reshape(score_changes, self._steps.shape) @ self._steps.T / 2
        self._eigenvalues, self._eigenvectors = np.linalg.eigh((information + information.T) / 2)
        # At a maximum that carries no information, the largest eigenvalue is itself rounding error.
        reference_eigenvalue = self._eigenvalues.max(initial=patterns.mass.sum() * _STEP_SIZE**2)
        self._is_curved = self._eigenvalues > _MIN_RELATIVE_EIGENVALUE * reference_eigenvalue

    def differentiate(self, function: Callable[[Point], Array]) -> tuple[Array, Array]:
        """Return the gradients, (direction, output), in units of standard errors, and which outputs are flat."""
        changes = self._eigenvectors.T @ compute_differences(function, self._spec, self._origin, self._steps)
        flat_norms = np.linalg.norm(changes[~self._is_curved], axis=0)
        is_flat = flat_norms > _MAX_FLAT_COMPONENT * np.linalg.norm(changes, axis=0)
        return changes[self._is_curved] / np.sqrt(self._eigenvalues[self._is_curved, None]), is_flat


class StandardErrors(NamedTuple):
    """By label. `design_variance` is None without weights or clusters, and for a model that is too large."""

    errors: Array
    design_variance: DesignVariance | None = None


def estimate_standard_errors(spec: Spec, point: Point, patterns: Patterns, is_regular: Array) -> StandardErrors:
    """Return standard errors from the observed information, or under weights or clusters from the sandwich.

    `is_regular` marks the labels that are free, identified and off the boundary. The others' errors are NaN.
    """
    if spec.has_person_parameters or not 0 < len(spec.coordinate_labels) <= _MAX_COORDINATES:
        return StandardErrors(np.full(len(spec.labels), np.nan))
    linearization = _Linearization(spec, point, patterns)
    gradients, is_flat = linearization.differentiate(spec.values)
    errors = np.where(is_regular & ~is_flat, np.linalg.norm(gradients, axis=0), np.nan)
    if not patterns.background.is_survey:
        return StandardErrors(errors)
    scores = linearization.differentiate(pattern_evaluator(spec, patterns))[0]
    marginal_gradients = linearization.differentiate(lambda points: compute_item_marginals(spec, points))[0]

    def compute_influences(quantity_gradients: Array) -> Array:
        norms = np.linalg.norm(quantity_gradients, axis=0)
        return scores.T @ quantity_gradients / np.where(norms > 0, norms, np.nan)

    variance, _ = SurveyDesign(spec, patterns, point).estimate_model_variance(
        compute_influences(gradients), compute_influences(marginal_gradients), np.isnan(errors)
    )
    return StandardErrors(errors * np.sqrt(np.where(variance.has_variance, variance.design_effects, np.nan)), variance)
