"""The Karush-Kuhn-Tucker (KKT) conditions, which decide whether the result of any optimiser has converged.

They hold exactly where the projected gradient is 0, under any diagonal scaling. The gradient is that of the mean
log-likelihood in the working coordinates, and it is projected so that a step along it stays feasible.
"""

from functools import partial

import numpy as np
from scipy import optimize

from kstbayes.arrays import Array, Point
from kstbayes.estimation.quadratic_program import solve_quadratic_program
from kstbayes.estimation.surface import Surface

_TOLERANCE = 1e-5  # for each entry of the scaled projected gradient
_FEASIBILITY_TOLERANCE = 1e-8
_INSET = 1e-14  # the kernel has no gradient at a probability of 0, and a larger inset would change the gradient
_MAX_RESCALED_COORDINATES = 200  # each costs one evaluation of the gradient
_STEP_LENGTHS = 0.1 ** np.arange(9)


def _project_onto_simplex(gradient: Array, curvatures: Array, min_step: Array) -> Array:
    """Return the scaled gradient step of at least `min_step` whose entries sum to 0."""

    def compute_step(multiplier: float) -> Array:
        return np.maximum((gradient - multiplier) / curvatures, min_step)

    bracket = (gradient.min() - 1, gradient.max() + 1)
    return compute_step(optimize.brentq(lambda multiplier: compute_step(multiplier).sum(), *bracket, disp=False))


def _project_gradient(surface: Surface, x: Array, gradient: Array, curvatures: Array) -> Array:
    """Return the feasible step that maximises the quadratic model with the diagonal Hessian ``-curvatures``."""
    min_step = np.minimum(surface.lowest - x, 0)
    step = (gradient / curvatures).clip(min_step, np.maximum(surface.highest - x, 0))
    for indices in surface.spec.simplices:
        step[indices] = _project_onto_simplex(gradient[indices], curvatures[indices], min_step[indices])
    for indices, normals, offsets, _ in surface.restrictions:
        slack = (normals @ x[indices] + offsets - _FEASIBILITY_TOLERANCE).clip(0)
        apply_inverse = partial(np.multiply, 1 / curvatures[indices])
        no_constraints = np.empty(0, dtype=int)
        step[indices] = solve_quadratic_program(apply_inverse, gradient[indices], normals, slack, no_constraints).step
    return step


def _compute_scaled_step(surface: Surface, x: Array) -> tuple[Array, Array]:
    """Return the projected gradient step, and its entries in the norm of the scaling. Both are NaN after an overflow.

    A coordinate is scaled by its own curvature where that exceeds 1. Otherwise a probability of 1e-7 could never pass:
    its gradient is large even where the attainable increase is below the rounding error.
    """
    total_gradient = surface.evaluate(x)[1]
    if not np.isfinite(total_gradient).all():
        return np.full(len(x), np.nan), np.full(len(x), np.nan)
    gradient = total_gradient / surface.total_weight
    curvatures = np.ones(len(x))
    residuals = np.abs(_project_gradient(surface, x, gradient, curvatures))
    largest = np.argsort(-residuals)[:_MAX_RESCALED_COORDINATES]
    for index in largest[residuals[largest] > _TOLERANCE].tolist():
        curvatures[index] = max(
            1, surface.compute_information_row(x, total_gradient, index)[index] / surface.total_weight
        )
    step = _project_gradient(surface, x, gradient, curvatures)
    return step, np.abs(step) * np.sqrt(curvatures)


def satisfies_kkt(surface: Surface, point: Point) -> bool:
    """Return whether `point` is feasible and no feasible direction raises the log-likelihood to first order."""
    if not (surface.spec.slack(point) > -_FEASIBILITY_TOLERANCE).all():
        return False
    residuals = _compute_scaled_step(surface, surface.working(point, _INSET))[1]
    return bool((residuals <= _TOLERANCE).all())


def step_along_projected_gradient(surface: Surface, point: Point) -> Point:
    """Return the best point of a line search. It can leave a probability of 0, which is a fixed point of EM."""
    x = surface.working(point, _INSET)
    step = np.nan_to_num(_compute_scaled_step(surface, x)[0])
    candidates = x + _STEP_LENGTHS[:, None] * step
    log_likelihoods = [surface.evaluate(candidate)[0] for candidate in candidates]
    return surface.point(candidates[np.nan_to_num(log_likelihoods, nan=-np.inf).argmax()])
