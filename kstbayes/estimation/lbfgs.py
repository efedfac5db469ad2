"""The maximum of any model's likelihood by L-BFGS-B, which needs no matrix over all parameters."""

import numpy as np
from scipy import optimize, sparse

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.climbing import SLOPE_LIMITS
from kstbayes.estimation.surface import Surface
from kstbayes.spec.model import Spec

# An estimate at or beyond these values counts as on the boundary, or as diverging. They apply in `Spec.units`.
LIMITS = {"probability": (1e-9, 1 - 1e-9), "positive": SLOPE_LIMITS, "real": (-15.0, 15.0)}
_PENALTY_WEIGHT = 1e4  # for each person
_OPTIONS = {"ftol": 1e-14, "gtol": 1e-8, "maxcor": 30}


class LBFGS:
    """An `Optimiser`. A quadratic penalty stands in for constraints such as c + d < 1, which are not box constraints.

    Its results are moved into the feasible set. `maximise` continues by an active-set method where that is not enough.
    """

    n_starts = 4
    long_run = 3000

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        self._surface = Surface(spec, patterns)
        normals = [sparse.csr_array(parameter.restrictions[0]) for parameter in spec.parameters]
        self._normals = sparse.block_diag(normals, format="csr")
        self._offsets = np.concatenate([parameter.restrictions[1] for parameter in spec.parameters])

    def _evaluate_cost(self, x: Array) -> tuple[float, Array]:
        log_likelihood, gradient = self._surface.evaluate(x)
        cost = -log_likelihood / self._surface.total_weight
        gradient = -gradient / self._surface.total_weight
        violations = np.minimum(self._normals @ x + self._offsets, 0)
        if violations.any():
            cost += _PENALTY_WEIGHT * violations @ violations
            gradient += 2 * _PENALTY_WEIGHT * violations @ self._normals
        return cost, gradient

    def run(self, start: Point, iterations: int) -> tuple[Point, bool]:
        surface = self._surface
        result = optimize.minimize(
            self._evaluate_cost,
            surface.working(start),
            jac=True,
            method="L-BFGS-B",
            bounds=list(zip(surface.lowest, surface.highest, strict=True)),
            options=_OPTIONS | {"maxiter": iterations},
        )
        return surface.point(surface.inside(result.x)), result.status != 1
