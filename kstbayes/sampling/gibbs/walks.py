"""Sweeps for very many states: persons step between neighbouring states, with the states' probabilities summed out.

A step costs nothing for each state. A person is at a *place*, which is a state or, in a skill model, a profile; the
profiles of one state share its weight evenly. The probabilities are drawn only when a draw is stored.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kstbayes.arrays import Array
from kstbayes.data.patterns import Patterns
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.rate_draws import RatePlan, update_rates
from kstbayes.sampling.gibbs.population_draws import draw_alpha, draw_pi
from kstbayes.structures.states import StateSet

_SPARSE_BELOW = 0.5  # a state's prior weight, in persons; with less, its persons hold each other there
_LEAST = 1e-300
_START_WEIGHT = 1e6  # of every state, while persons find a first place by their answers alone
_START_SWEEPS = 20


class WalkPlan(NamedTuple):
    partners: Array  # (place, direction): the place that differs by that one step, up or down, or -1
    item_starts: Array  # (direction + 1,) offsets into `items`
    items: Array  # those whose level a step can change
    state_of: Array  # (place,)
    class_sizes: Array  # (state,)
    levels: Array  # (state, item)
    answers: Array  # (person, item)
    base: Array
    is_learned: bool
    is_connected: bool  # whether steps alone reach every place


def plan_walks(
    latent: StateSet, state_of: Array, states: Array, patterns: Patterns, base: Array, is_learned: bool
) -> WalkPlan:
    steps = [own for own in latent.steps() if own.new_level > own.level and (own.targets >= 0).any()]
    partners, items = np.full((len(latent), len(steps)), -1, dtype=np.int32), [np.empty(0, dtype=np.int64)]
    for partner, step in zip(partners.T, steps, strict=True):
        sources, targets = step.sources[step.targets >= 0], step.targets[step.targets >= 0]
        partner[sources], partner[targets] = targets, sources
        items.append(np.flatnonzero((states[state_of[sources]] != states[state_of[targets]]).any(axis=0)))
    layout = (
        np.cumsum(list(map(len, items))),
        np.concatenate(items),
        state_of.astype(np.int32),
        np.bincount(state_of) * 1.0,
    )
    places, directions = np.nonzero(partners >= 0)
    graph = sparse.coo_array(
        (np.ones(len(places), dtype=bool), (places, partners[places, directions])), (len(latent),) * 2
    )
    is_connected = bool(connected_components(graph, directed=False)[0] == 1)
    return WalkPlan(
        partners, *layout, np.array(states, order="C"), patterns.by_person(), base, is_learned, is_connected
    )


@njit(inline="always")
def _ratio(
    error: Array, levels: Array, answers: Array, items: Array, span: Any, person: int, old: int, new: int
) -> float:
    """Of a person's likelihood in two states that differ only in this span of the items."""
    gained, lost = 1.0, 1.0
    for i in range(span[0], span[1]):
        q = items[i]
        answer = answers[person, q]
        if answer >= 0:
            gained *= error[q, levels[new, q], answer]
            lost *= error[q, levels[old, q], answer]
            if lost < 1e-100:
                gained, lost = min(gained / max(lost, _LEAST), 1e200), 1.0
    return gained / lost


@compiled
def _step(rng: np.random.Generator, error: Array, alpha: float, counts: Array, places: Array, plan: WalkPlan) -> None:
    """Each person chooses afresh between their place and its partner, in each direction in turn."""
    partners, starts, items, state_of, sizes, levels, answers, base, _, _ = plan
    for person in range(len(places)):
        place = places[person]
        state = state_of[place]
        counts[state] -= 1
        weight = (counts[state] + alpha * base[state]) / sizes[state]
        for direction in range(partners.shape[1]):
            partner = partners[place, direction]
            if partner >= 0:
                other, span = state_of[partner], (starts[direction], starts[direction + 1])
                rival = (counts[other] + alpha * base[other]) / sizes[other]
                odds = rival * _ratio(error, levels, answers, items, span, person, state, other)
                if rng.random() * (weight + odds) < odds:
                    place, state, weight = partner, other, rival
        places[person] = place
        counts[state] += 1


@compiled
def _jump(rng: np.random.Generator, error: Array, alpha: float, counts: Array, places: Array, plan: WalkPlan) -> None:
    """Each is offered the place of another person, or any place. Steps alone cannot cross empty or missing states."""
    items, size, n_places = np.arange(len(error)), len(places), len(plan.state_of)
    at_place, levels, answers = np.zeros(n_places, dtype=np.int32), plan.levels, plan.answers
    for place in places:
        at_place[place] += 1
    for person in range(size):
        old, guide = places[person], int(rng.random() * size)
        new = int(rng.random() * n_places) if guide == person else places[guide]
        state, other = plan.state_of[old], plan.state_of[new]
        at_place[old] -= 1
        counts[state] -= 1
        odds = (counts[other] + alpha * plan.base[other]) / (counts[state] + alpha * plan.base[state])
        odds *= plan.class_sizes[state] / plan.class_sizes[other]
        odds *= (at_place[old] + 1 / n_places) / (at_place[new] + 1 / n_places)
        if new != old and rng.random() < odds * _ratio(
            error, levels, answers, items, (0, len(items)), person, state, other
        ):
            places[person] = new
        at_place[places[person]] += 1
        counts[plan.state_of[places[person]]] += 1


@compiled
def _move_crowds(rng: np.random.Generator, error: Array, counts: Array, places: Array, plan: WalkPlan) -> None:
    """The persons of two partners change places. Under a sparse prior, none of a crowd would go first."""
    direction, gains = int(rng.random() * plan.partners.shape[1]), np.zeros(len(plan.state_of))
    span, levels, answers = (plan.item_starts[direction], plan.item_starts[direction + 1]), plan.levels, plan.answers
    for is_deciding in (False, True):
        for person in range(len(places)):
            place, partner = places[person], plan.partners[places[person], direction]
            if partner < 0:
                continue
            state, other, pair = plan.state_of[place], plan.state_of[partner], min(place, partner)
            if max(plan.class_sizes[state], plan.class_sizes[other]) > 1 or plan.base[state] != plan.base[other]:
                continue
            if not is_deciding:
                gains[pair] += np.log(_ratio(error, levels, answers, plan.items, span, person, state, other) + _LEAST)
                continue
            if np.isfinite(gains[pair]):
                gains[pair] = np.inf if rng.random() * (1 + np.exp(-gains[pair])) < 1 else -np.inf
            if gains[pair] > 0:
                places[person] = partner
                counts[state] -= 1
                counts[other] += 1


@compiled
def _tally(by_cell: Array, places: Array, plan: WalkPlan) -> None:
    by_cell[:], levels, answers = 0.0, plan.levels, plan.answers
    for person in range(len(places)):
        state = plan.state_of[places[person]]
        for q in range(len(by_cell)):
            if answers[person, q] >= 0:
                by_cell[q, levels[state, q], answers[person, q]] += 1


@compiled
def run(
    rng: np.random.Generator,
    cells: Array,
    population: Array,
    sweeps: int,
    out: Array,
    n_levels: int,
    places: Array,
    rates: RatePlan,
    plan: WalkPlan,
) -> None:
    """As the other sweeps; `population` is pi and then alpha. Persons whose place is -1 are placed first."""
    n_cells, pi, is_new = len(rates.power), population[:-1], places[0] < 0
    error = cells[:n_cells].reshape(-1, n_levels, rates.n_responses)
    by_cell, counts = np.empty_like(error), np.zeros(len(pi))
    for person in range(len(places)):
        places[person] = int(rng.random() * len(plan.state_of)) if is_new else places[person]
        counts[plan.state_of[places[person]]] += 1
    for _ in range(_START_SWEEPS * is_new):
        _step(rng, error, _START_WEIGHT, counts, places, plan)
    prior_weight = plan.base.mean()
    for draw in range(len(out)):
        for _ in range(sweeps):
            _step(rng, error, population[-1], counts, places, plan)
            # No move below changes alpha, so it may decide which are worth their time.
            if population[-1] * prior_weight < _SPARSE_BELOW or not plan.is_connected:
                _jump(rng, error, population[-1], counts, places, plan)
                if plan.partners.shape[1]:
                    _move_crowds(rng, error, counts, places, plan)
            _tally(by_cell, places, plan)
            update_rates(rng, cells, by_cell.reshape(-1), rates, np.bool_(False))
            if plan.is_learned:
                population[-1] = draw_alpha(rng, population[-1], plan.base, counts)
        draw_pi(rng, pi, population[-1], plan.base, counts, np.bool_(False))
        out[draw, :n_cells], out[draw, n_cells:] = cells[:n_cells], population
