"""Gibbs sweeps for the simple learning model."""

from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.borrowing import BORROWED
from kstbayes.parameters.overrelaxation import redrawn_beta
from kstbayes.parameters.rate_draws import SMALLEST, RatePlan, update_rates
from kstbayes.sampling.gibbs.allocation import Workspace
from kstbayes.sampling.gibbs.groups import GroupData, allocate_groups
from kstbayes.sampling.gibbs.pooling import drawn_from_common

_POOLING_RATE = 0.5  # the share of sweeps that update the g from which groups borrow


class LearningPlan(NamedTuple):
    """The structure, the priors of g, and the moves. The groups' g lie side by side."""

    roles: Array  # (item, state): 0 if mastered, 1 if in the outer fringe, else 2
    group: Array  # for each g its free parameter, or -1 if it is fixed
    shapes: Array  # (2, free parameter of one group) of the Beta priors
    moves: Array  # (move, 7): error matrix, level, item, partner or -1, whether that is a twin, first and last g
    upper: Array  # (cell,) the priors' limits on the error rates


NO_LEARNING = LearningPlan(
    np.empty((0, 0), np.uint8), np.empty(0, np.int64), np.empty((2, 0)), np.empty((0, 7), np.int64), np.empty(0)
)


@compiled
def state_probabilities(pi: Array, g: Array, roles: Array) -> None:
    """Fill `pi` from g."""
    n_items, n_states = roles.shape
    pi[:] = 1.0
    for i in range(len(g)):
        q, first = i % n_items, i // n_items * n_states
        for c in range(n_states):
            pi[first + c] *= g[i] if roles[q, c] == 0 else 1 - g[i] if roles[q, c] == 1 else 1.0


@compiled
def learning_counts(state_counts: Array, plan: LearningPlan) -> Array:
    """For each free g, the persons who learned its items and those who were ready to but did not."""
    roles, group = plan.roles, plan.group
    n_items, n_states = roles.shape
    counts = np.zeros((plan.shapes.shape[1] * (len(group) // n_items), 3))
    for i in range(len(group)):
        q, first = i % n_items, i // n_items * n_states
        for c in range(n_states if group[i] >= 0 else 0):
            counts[group[i], roles[q, c]] += state_counts[first + c]
    return counts


@compiled
def _moved_rate(error: Array, item: int, level: int, old_g: float, new_g: float) -> float:
    """The error rate that keeps the item's success probability when its g changes."""
    rate, opposite = error[item, level, 1 - level], error[item, 1 - level, 1 - level]
    return opposite - (opposite - rate) * (old_g / new_g if level else (1 - old_g) / (1 - new_g))


@compiled
def _log_beta(value: float, shapes: Array, free: int) -> float:
    own = free % shapes.shape[1]
    return (shapes[0, own] - 1) * np.log(value) + (shapes[1, own] - 1) * np.log(1 - value) if 0 < value < 1 else -np.inf


@compiled
def _log_rate_prior(rate: float, matrix: int, level: int, power: Array, upper: Array) -> float:
    if not 0 < rate < upper[matrix, level, 1 - level]:
        return -np.inf
    return power[matrix, level, 1 - level] * np.log(rate) + power[matrix, level, level] * np.log(1 - rate)


@compiled
def _redraw_ridges(
    rng: np.random.Generator, error: Array, g: Array, shapes: Array, power: Array, plan: LearningPlan
) -> None:
    """Slice-sample each move's first g from prior x determinant, on all of (0, 1). The other groups' follow it."""
    group, upper, n_items, new = plan.group, plan.upper.reshape(error.shape), plan.roles.shape[0], g.copy()
    for matrix, level, item, partner, is_twin, first, last in plan.moves:
        left, right, height, old = 0.0, 1.0, 0.0, g[first + item]
        own = old
        for attempt in range(100):
            stretch = own / old if level else (1 - own) / (1 - old)
            density = -np.log(own if level else 1 - own) + (last - first) // n_items * np.log(stretch)
            for at in range(first, last + 1, n_items):
                i, k = at + item, at + partner
                new[i] = own if at == first else g[i] * stretch if level else 1 - (1 - g[i]) * stretch
                density += _log_beta(new[i], shapes, group[i])
                if partner >= 0:
                    new[k] = g[k] * g[i] / new[i]
                    density += _log_beta(new[k], shapes, group[k]) - np.log(new[i])
            own_rate = _moved_rate(error, matrix, level, old, own)
            other_rate = _moved_rate(error, partner, level, g[partner], new[partner]) if is_twin else 0.0
            density += _log_rate_prior(own_rate, matrix, level, power, upper)
            if is_twin:
                density += _log_rate_prior(other_rate, partner, level, power, upper) - np.log(1 - new[partner])
            if attempt == 0:
                height = density - rng.standard_exponential()
            elif density > height:
                for at in range(first, last + 1, n_items):
                    g[at + item] = new[at + item]
                    if partner >= 0:
                        g[at + partner] = new[at + partner]
                error[matrix, level, 1 - level], error[matrix, level, level] = own_rate, 1 - own_rate
                if is_twin:
                    error[partner, 0, 1], error[partner, 0, 0] = other_rate, 1 - other_rate
                break
            else:
                left, right = (own, right) if own < old else (left, own)
            own = left + (right - left) * rng.random()


@compiled
def _draw_common(rng: np.random.Generator, common: Array, shapes: Array, counts: Array) -> None:
    for own in range(len(common)):
        a, b = shapes[0, own], shapes[1, own]
        for free in range(own, len(counts), len(common)):
            a += drawn_from_common(rng, counts[free, 0], shapes[0, own], BORROWED * common[own])
            b += drawn_from_common(rng, counts[free, 1], shapes[1, own], BORROWED * (1 - common[own]))
        common[own] = rng.beta(a, b)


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
    plan: LearningPlan,
) -> None:
    """Fill each row of `out` with the error cells and `population` (g, then any common g) after `sweeps` sweeps."""
    n_cells, g, common = len(rates.power), population[: len(plan.group)], population[len(plan.group) :]
    shapes = plan.shapes.copy()
    error = cells[:n_cells].reshape(-1, 2, 2)
    pi, by_cell = np.empty(len(data.matrices) * plan.roles.shape[1]), np.empty(n_cells)
    by_state = np.empty(len(pi))
    for draw in range(len(out)):
        for _ in range(sweeps):
            state_probabilities(pi, g, plan.roles)
            allocate_groups(rng, pi, cells, data, work, by_state, by_cell)
            update_rates(rng, cells, by_cell, rates, np.bool_(False))
            counts = learning_counts(by_state, plan)
            moves_common = (
                len(common) > 0 and rng.random() < _POOLING_RATE
            )  # which sums g out, so it is then drawn afresh
            if moves_common:
                _draw_common(rng, common, plan.shapes, counts)
            for own in range(len(common)):
                shapes[0, own] = plan.shapes[0, own] + BORROWED * common[own]
                shapes[1, own] = plan.shapes[1, own] + BORROWED * (1 - common[own])
            for free in range(len(counts)):
                own = free % shapes.shape[1]
                a, b = shapes[0, own] + counts[free, 0], shapes[1, own] + counts[free, 1]
                value = rng.beta(a, b) if moves_common else redrawn_beta(rng, g[np.argmax(plan.group == free)], a, b)
                for i in range(len(g)):
                    g[i] = min(max(value, SMALLEST), 1 - 1e-15) if plan.group[i] == free else g[i]
            _redraw_ridges(rng, error, g, shapes, rates.power.reshape(error.shape), plan)
        for i in range(out.shape[1]):
            out[draw, i] = cells[i] if i < n_cells else population[i - n_cells]
