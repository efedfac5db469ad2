"""Quasi-Newton ascent within linear limits, with one quantity held if asked.

A profile takes hundreds of climbs near one maximum. Each starts with the curvature that an earlier
one learned, and so needs a few steps where SciPy's optimisers, which start afresh, need dozens.
"""

from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.climbing import Hold, Summit
from kstbayes.estimation.evidence import Evidence
from kstbayes.estimation.quadratic_program import QuadraticSolution, solve_quadratic_program
from kstbayes.estimation.surface import Surface
from kstbayes.spec.model import Spec

_HOLD_STEPS, _MAXIMUM_STEPS = 150, 400
_HOLD_PRECISION = 5e-4  # a step's promised gain, as a share of the distance from the threshold
_LEAST_DISTANCE = 0.5
_MAXIMUM_PRECISION = 1e-6
_MAX_RESTARTS = 5
_CONFIRMING_GAIN = 1e-3
_MAX_EXCESS = 1.0  # at a constrained maximum near the end of an interval it is about 0.2
_POLISH_PRECISION = 1e-11  # for each person; below the increase that the tolerance of the KKT test allows
_STIFF_CURVATURE = 1e3  # for each person
_STIFFNESS = 1500.0  # of a hold, in units of its interval's width; it then gives way by under a hundredth of that
_LEAST_CURVATURE = 1.0  # keeps steps along flat directions finite
_LONGEST_STEP = 1.0
_SEARCH_WORK, _STEPS_TO_MAXIMUM = 1.5e9, 100  # roughly nanoseconds for all starts, and the steps of each


class _Place(NamedTuple):
    x: Array
    height: float
    gradient: Array
    excess: float  # of the held quantity over its value, in units in which the hold costs half its square
    pull: Array  # the gradient of `excess`

    @property
    def merit(self) -> float:
        return self.height - self.excess**2 / 2

    @property
    def slope(self) -> Array:
        return self.gradient - self.excess * self.pull


class Ascent:
    """The `Climber` of any model. The `curvature` of its summits is an inverse Hessian."""

    def __init__(
        self, spec: Spec, patterns: Patterns, evidence: Evidence | None = None, *, has_bounded_sums: bool = False
    ) -> None:
        self._surface = Surface(spec, patterns, evidence, has_bounded_sums=has_bounded_sums)
        work = self._surface.work * (2 * len(self._surface.lowest) + _STEPS_TO_MAXIMUM)  # two Hessians and the climb
        self.n_starts = int(np.clip(_SEARCH_WORK / work, 2, 8))

    def maximise(self, start: Point) -> Summit:
        # A restart that gains nothing confirms the maximum. It starts from the Hessian there, which profiles need too.
        log_likelihood = -np.inf
        for _ in range(_MAX_RESTARTS):
            x = self._surface.working(start)
            curvature = self._inverse_hessian(x)
            previous = log_likelihood
            start, log_likelihood, _ = self._climb(x, curvature, None)
            if not log_likelihood - previous > _CONFIRMING_GAIN:
                break
        return Summit(start, log_likelihood, curvature)

    def polish(self, start: Point) -> Point:
        """Restart from the finite-difference Hessian, with a stopping rule that is tight enough for the KKT test."""
        x = self._surface.working(start)
        return self._climb(x, self._inverse_hessian(x), None, _POLISH_PRECISION * self._surface.total_weight).point

    def hold(self, start: Summit, hold: Hold) -> Summit:
        x = self._surface.working(start.point)
        return self._climb(x, self._inverse_hessian(x) if start.curvature is None else start.curvature, hold)

    def _inverse_hessian(self, x: Array) -> Array:
        """Return a positive definite approximation. Stiff coordinates are rescaled, or they would swamp the others."""
        information = self._surface.information(x)
        stiffness = np.abs(information.diagonal()) / (_STIFF_CURVATURE * self._surface.total_weight)
        scale = np.sqrt(stiffness.clip(1))
        eigenvalues, eigenvectors = np.linalg.eigh(information / scale / scale[:, None])
        directions = eigenvectors / scale[:, None]
        return directions / np.abs(eigenvalues).clip(_LEAST_CURVATURE) @ directions.T

    def _place(self, x: Array, hold: Hold | None) -> _Place:
        with np.errstate(all="ignore"):  # a step that overflows is rejected
            height, gradient = self._surface.evaluate(x)
            if hold is None:
                return _Place(x, height, gradient, 0.0, np.zeros(len(x)))
            value, pull = self._surface.quantity(x, hold.block, hold.entry, hold.side)
        unit = hold.width / np.sqrt(_STIFFNESS)
        return _Place(x, height, gradient, (value - hold.value) / unit, pull / unit)

    def _climb(self, x: Array, inverse: Array, hold: Hold | None, precision: float = _MAXIMUM_PRECISION) -> Summit:
        here, active = self._place(x, hold), np.empty(0, dtype=int)
        has_reset_hessian = False
        for _ in range(_MAXIMUM_STEPS if hold is None else _HOLD_STEPS):
            if not np.isfinite(here.slope).all():
                break
            if not 0 <= here.pull @ inverse @ here.pull < np.inf:  # rounding has spoilt what the updates learned
                inverse = self._inverse_hessian(here.x)
            step, force, active = self._newton_step(here, inverse, active)
            promise = here.slope @ step
            if hold is not None:
                precision = _HOLD_PRECISION * max(abs(here.height - hold.threshold), _LEAST_DISTANCE)
            if not promise > precision or (found := self._line_search(here, step, hold)) is None:
                if has_reset_hessian or abs(here.excess) < _MAX_EXCESS:
                    break
                # The held quantity is far from its value. Curvature inherited from near a boundary may be the cause.
                inverse = self._inverse_hessian(here.x)
                has_reset_hessian = True
                continue
            there, length = found
            change = here.gradient - there.gradient - there.excess * (here.pull - there.pull)
            expected = length * (force - here.pull * (here.pull @ step))
            inverse, here = _updated(inverse, length * step, change, expected), there
        return Summit(self._surface.point(here.x), here.height, inverse)

    def _newton_step(self, here: _Place, inverse: Array, active: Array) -> QuadraticSolution:
        """Maximise the quadratic model of the penalised log-likelihood under the linear constraints."""
        penalty_direction = inverse @ here.pull
        penalty_direction = penalty_direction / np.sqrt(1 + here.pull @ penalty_direction)

        def apply_inverse(vectors: Array) -> Array:
            """Include the penalty's rank-one Hessian, by the Sherman-Morrison formula."""
            return vectors @ inverse - np.multiply.outer(vectors @ penalty_direction, penalty_direction)

        normals = self._surface.limits
        slack = (normals @ here.x + self._surface.offsets).clip(0)
        return solve_quadratic_program(apply_inverse, here.slope, normals, slack, active)

    def _line_search(self, here: _Place, step: Array, hold: Hold | None) -> tuple[_Place, float] | None:
        surface, promise = self._surface, here.slope @ step
        length = min(1.0, _LONGEST_STEP / np.abs(step).max())
        for _ in range(12):
            there = self._place(surface.inside(here.x + length * step), hold)
            shortfall = 1 - (there.merit - here.merit) / (length * promise)
            if shortfall < 1 - 1e-4:
                return there, length
            length *= max(0.1, 0.5 / shortfall) if np.isfinite(shortfall) else 0.1  # the top of a parabola
        return None


def _updated(inverse: Array, step: Array, change: Array, expected: Array) -> Array:
    """The BFGS update for a `change` of the gradient, damped as by Powell towards the `expected` one."""
    found, modelled = step @ change, step @ expected
    if found < 0.2 * modelled:
        change = expected + 0.8 * modelled / (modelled - found) * (change - expected)
        found = 0.2 * modelled
    if not found > 1e-12:
        return inverse
    mapped = inverse @ change
    half = np.outer(step / found, (1 + change @ mapped / found) / 2 * step - mapped)
    return inverse + half + half.T


class AscentRuns:
    """An `Optimiser` whose iterates are feasible, as a PoLIM's must be. Each run has `Ascent`'s own iteration limit."""

    n_starts, long_run = 4, _MAXIMUM_STEPS

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        self._ascent = Ascent(spec, patterns)

    def run(self, start: Point, iterations: int) -> tuple[Point, bool]:
        return self._ascent.maximise(start).point, True
