"""Search for the likelihood's maximum from several starts."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Point
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.ascent import Ascent
from kstbayes.estimation.climbing import SHORT_RUN, Summit
from kstbayes.estimation.kkt import satisfies_kkt, step_along_projected_gradient
from kstbayes.estimation.surface import Surface
from kstbayes.estimation.table import METHODS
from kstbayes.sampling.run import MAX_GRID_ERROR
from kstbayes.spec.answers import pattern_log_likelihood, refined
from kstbayes.spec.model import Spec
from kstbayes.spec.starts import random_starts

_FINALISTS = 5
_MAX_RESTARTS = 6
_MAX_DENSE_COORDINATES = 600  # the cost of the active-set method grows with their cube


class Optimum(NamedTuple):
    """The best points found, and how the search went."""

    finalists: list[Summit]  # highest first
    converged: bool  # whether the first satisfies the KKT conditions
    n_starts: int


class _Run(NamedTuple):
    summit: Summit
    converged: bool


def starts_for(spec: Spec, rng: np.random.Generator, size: int) -> list[Point]:
    """Random starts, as far out as its optimisers can come back from."""
    return random_starts(spec, rng, size, METHODS[spec].farthest)


class _Search:
    """Runs of a model's optimiser, each continued until its result satisfies the KKT conditions."""

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        self.spec = spec
        self.optimiser = METHODS[spec].optimiser(spec, patterns)
        self._patterns = patterns
        self._surface = Surface(spec, patterns)
        self._evaluate = pattern_log_likelihood(spec, patterns)

    def compute_log_likelihood(self, point: Point) -> float:
        return float(self._evaluate(point) @ self._patterns.mass)

    @cached_property
    def _active_set_optimiser(self) -> Ascent:
        return Ascent(self.spec, self._patterns, has_bounded_sums=True)

    def _restart(self, point: Point) -> Point:
        point = step_along_projected_gradient(self._surface, point)
        if len(self._surface.lowest) <= _MAX_DENSE_COORDINATES:
            return self._active_set_optimiser.polish(point)
        return self.optimiser.run(point, self.optimiser.long_run // _MAX_RESTARTS)[0]

    def _run_to_convergence(self, start: Point) -> _Run:
        point = self.optimiser.run(start, self.optimiser.long_run)[0]
        converged = satisfies_kkt(self._surface, point)
        for _ in range(_MAX_RESTARTS):
            if converged:
                break
            point = self._restart(point)
            converged = satisfies_kkt(self._surface, point)
        return _Run(Summit(self.spec.neutral() | point, self.compute_log_likelihood(point)), converged)

    def finish_runs(self, points: list[Point], n_starts: int) -> Optimum:
        """Continue from each of `points` to convergence."""
        runs = sorted(map(self._run_to_convergence, points), key=lambda run: run.summit.height, reverse=True)
        return Optimum([run.summit for run in runs], runs[0].converged, n_starts)


def maximise(
    spec: Spec, patterns: Patterns, rng: np.random.Generator, start: Point | None, n_starts: int | None
) -> Optimum:
    """Make short runs from many starts and continue the best of them to convergence; or make one run from `start`."""
    search = _Search(spec, patterns)
    if start:
        return search.finish_runs([start], 1)
    initial_points = starts_for(spec, rng, n_starts or search.optimiser.n_starts)
    points = [search.optimiser.run(point, SHORT_RUN)[0] for point in initial_points]
    points.sort(key=search.compute_log_likelihood, reverse=True)
    return search.finish_runs(points[:_FINALISTS], len(points))


def refine_quadrature(spec: Spec, patterns: Patterns, optimum: Optimum) -> tuple[Spec, Optimum]:
    """Return the model on a grid of abilities that is accurate at the maximum, and the maximum on that grid.

    On a grid that is too coarse for a steep slope or a small SD, the optimiser maximises the quadrature error.
    """
    while spec.population.n_nodes < spec.population.most_nodes and (finer := refined(spec)) is not None:
        search = _Search(finer, patterns)
        best = optimum.finalists[0]
        if abs(search.compute_log_likelihood(best.point) - best.height) <= MAX_GRID_ERROR:
            break
        spec = finer
        optimum = search.finish_runs([summit.point for summit in optimum.finalists], optimum.n_starts)
    return spec, optimum
