"""Maximise a concave quadratic function under linear inequality constraints, by a dual active-set method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from kstbayes.arrays import Array

_FEASIBILITY_TOLERANCE = 1e-12


class QuadraticSolution(NamedTuple):
    step: Array
    lagrangian_gradient: Array  # the gradient plus the constraint normals, weighted by their Lagrange multipliers
    active: Array  # the indices of the constraints with a positive multiplier


def solve_quadratic_program(
    apply_inverse: Callable[[Array], Array], gradient: Array, normals: Array, slack: Array, active: Array
) -> QuadraticSolution:
    """Maximise ``gradient @ step - step @ H @ step / 2`` subject to ``slack + normals @ step >= 0``.

    `apply_inverse` multiplies row vectors by the inverse of H. `active` is the initial working set.
    """
    unconstrained_step = apply_inverse(gradient)
    while True:
        rows = normals[active]
        directions = apply_inverse(rows)
        multipliers = _solve_dual(directions @ rows.T, slack[active] + rows @ unconstrained_step)
        step = unconstrained_step + multipliers @ directions
        is_violated = slack + normals @ step < -_FEASIBILITY_TOLERANCE
        is_violated[active] = False
        if not is_violated.any():
            return QuadraticSolution(step, gradient + multipliers @ rows, active[multipliers > 0])
        active = np.append(active, np.flatnonzero(is_violated))


def _solve_dual(gram: Array, slack: Array) -> Array:
    """Return non-negative multipliers that are complementary to the non-negative ``slack + gram @ multipliers``."""
    if len(slack) == 0:
        return slack
    scale = np.sqrt(gram.diagonal().clip(1e-30))
    gram = gram / scale / scale[:, None]
    # Constraints can be linearly dependent, as c > 0, d > 0 and c + d < 1 are.
    for jitter in (1e-12, 1e-8, 1e-4, len(slack) * np.abs(gram).max() + 1):
        cholesky_factor, has_failed = linalg.lapack.dpotrf(gram + jitter * np.eye(len(slack)))
        if not has_failed:
            break
    target = linalg.lapack.dtrtrs(cholesky_factor, -slack / scale, trans=1)[0]
    return optimize.nnls(cholesky_factor, target, maxiter=100 * len(slack))[0] / scale
