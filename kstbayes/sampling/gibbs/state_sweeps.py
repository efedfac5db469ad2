"""Gibbs sweeps for families with free state probabilities."""

from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.borrowing import BORROWED
from kstbayes.parameters.rate_draws import RatePlan, update_rates
from kstbayes.sampling.gibbs.allocation import Workspace
from kstbayes.sampling.gibbs.groups import GroupData, allocate_groups
from kstbayes.sampling.gibbs.neighbour_moves import NeighbourPlan, share_between_neighbours
from kstbayes.sampling.gibbs.pooling import draw_common, draw_shared_alpha
from kstbayes.sampling.gibbs.population_draws import draw_alpha, draw_pi
from kstbayes.sampling.gibbs.ridge_moves import MovePlan, redraw_path_ridges, redraw_ridges


class StatePrior(NamedTuple):
    """Dirichlet(alpha * base) in each group, where alpha is 1 unless it is learned."""

    base: Array
    is_learned: bool
    common_shape: float  # of the prior of the distribution from which groups borrow
    alpha_rate: float  # the share of sweeps that update alpha


@compiled
def _borrow(base: Array, own: Array, common: Array, alpha: float) -> None:
    """Fill `base` so that alpha times it is each group's concentration."""
    for c in range(len(base) if len(common) else 0):
        base[c] = own[c] + BORROWED * common[c % len(common)] / alpha


@compiled
def run(
    rng: np.random.Generator,
    cells: Array,
    population: Array,
    sweeps: int,
    out: Array,
    data: GroupData,
    work: Workspace,
    rates: RatePlan,
    prior: StatePrior,
    moves: MovePlan,
    neighbours: NeighbourPlan,
    has_paths: bool,
) -> None:
    """Fill each row of `out` with the error cells and `population` after `sweeps` sweeps.

    The population is each group's pi, then the common distribution if groups borrow from one, and then alpha.
    """
    n_cells, n_groups, n_states = len(rates.power), len(data.matrices), data.levels.shape[1]
    pi, common = population[: n_groups * n_states], population[n_groups * n_states : -1]
    by_group = pi.reshape(n_groups, n_states)
    by_state, by_cell, base = np.empty(len(pi)), np.empty(n_cells), prior.base.copy()
    _borrow(base, prior.base, common, population[-1])
    for draw in range(len(out)):
        for _ in range(sweeps):
            share_between_neighbours(
                rng, by_group, common, population[-1], prior.base, cells, data.matrices, work.emission, neighbours
            )
            if len(neighbours.pairs):
                _borrow(base, prior.base, common, population[-1])
            allocate_groups(rng, pi, cells, data, work, by_state, by_cell)
            update_rates(rng, cells, by_cell, rates, np.bool_(False))
            # A step of alpha sums pi out, so pi must then be drawn afresh. So that pi
            # can be overrelaxed too, alpha moves only in some sweeps.
            moves_alpha = prior.is_learned and rng.random() < prior.alpha_rate
            if moves_alpha and len(common):
                counts = by_state.reshape(n_groups, n_states)
                population[-1] = draw_shared_alpha(rng, population[-1], prior.base, common, counts)
                draw_common(rng, common, prior.common_shape, population[-1], prior.base, counts)
                _borrow(base, prior.base, common, population[-1])
            elif moves_alpha:
                population[-1] = draw_alpha(rng, population[-1], base, by_state)
            for group in range(n_groups):
                own = slice(group * n_states, (group + 1) * n_states)
                draw_pi(rng, pi[own], population[-1], base[own], by_state[own], not moves_alpha)
            if has_paths:
                redraw_path_ridges(rng, cells, pi, population[-1], base, rates, moves)
            else:
                redraw_ridges(rng, cells, pi, population[-1], base, rates, moves)
        for i in range(out.shape[1]):
            out[draw, i] = cells[i] if i < n_cells else population[i - n_cells]
