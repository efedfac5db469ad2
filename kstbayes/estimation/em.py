"""The EM algorithm for the models with conjugate updates."""

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.climbing import SHORT_RUN
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.rate_draws import RatePlan, update_rates
from kstbayes.sampling.gibbs.groups import GroupData, expect_groups
from kstbayes.sampling.gibbs.learning_sweeps import LearningPlan, learning_counts, state_probabilities
from kstbayes.sampling.gibbs.table import plan_sweeps
from kstbayes.spec.model import Spec

_TOLERANCE = 1e-10  # the gain in log-likelihood below which a run has converged
FLOOR = 1e-30  # values that decay towards 0 would otherwise become subnormal numbers, which are very slow
_SEARCH_WORK = 4e9  # roughly nanoseconds for all short runs
_STARTS, _LONGEST_RUN = (10, 400), 20_000


@compiled
def _iterate(
    rng: np.random.Generator,
    cells: Array,
    population: Array,
    most: int,
    data: GroupData,
    rates: RatePlan,
    learning: LearningPlan,
) -> bool:
    """`population` is g if `learning` has items, else pi."""
    n_states, previous = data.levels.shape[1], -np.inf
    pi = np.empty(n_states * len(data.matrices)) if len(learning.group) else population
    for _ in range(most):
        if len(learning.group):
            state_probabilities(pi, population, learning.roles)
        current, by_state, by_cell = expect_groups(pi, cells, len(rates.power), rates.n_responses, data)
        if not current - previous > _TOLERANCE:
            return True
        previous = current
        update_rates(rng, cells, by_cell, rates, np.bool_(True))
        if len(learning.group):
            tallies = learning_counts(by_state, learning)
            for q, free in enumerate(learning.group):
                if free >= 0 and tallies[free, 0] + tallies[free, 1] > 0:
                    population[q] = tallies[free, 0] / (tallies[free, 0] + tallies[free, 1])
        else:
            for first in range(0, len(pi), n_states):
                persons = by_state[first : first + n_states].sum()
                for c in range(first, first + n_states):
                    pi[c] = by_state[c] / persons
        for values in (cells, pi):
            for i in range(len(values)):
                values[i] = max(values[i], FLOOR) if values[i] > 0 else 0.0
    return False


class EM:
    """An `Optimiser`."""

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        self._plan = plan_sweeps(spec, patterns)
        steps = _SEARCH_WORK / self._plan.work_per_sweep
        self.n_starts = int(np.clip(steps / SHORT_RUN, *_STARTS))
        self.long_run = int(np.clip(2 * steps, SHORT_RUN, _LONGEST_RUN))

    def run(self, start: Point, iterations: int) -> tuple[Point, bool]:
        plan, rates, rng = self._plan, self._plan.rates, np.random.default_rng(0)
        cells, population = rates.likelihood_cells(start["error"]), start[plan.entry].copy()
        error = cells[: len(rates.offset)].reshape(rates.shape)
        converged = _iterate(rng, cells, population, iterations, plan.data, rates.plan, plan.learning)
        return start | {"error": rates.expand(rates.free(error)).clip(0), plan.entry: population}, converged
