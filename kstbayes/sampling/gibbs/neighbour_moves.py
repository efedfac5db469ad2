"""Share probability anew between neighbouring states, with the persons' states summed out.

Under a sparse prior an empty state gets a probability like 1e-20, so no person is ever allocated to it,
and a group of persons cannot leave the state that it shares. This step moves such groups at once.
"""

from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array, blocks
from kstbayes.data.patterns import Patterns
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.likelihood.kernel import aligned_zeros, compiled, fill_table, first_chunks, times_rows
from kstbayes.likelihood.lanes import LANES, load, product, repeated, store
from kstbayes.likelihood.mixture import kernel_levels
from kstbayes.parameters.rate_draws import SMALLEST
from kstbayes.sampling.gibbs.groups import gather_errors

_MOST_CELLS = 60_000  # persons x states; with more persons for each state the step costs more than it gains
_MOST_PERSONS_PER_STATE = 3
_SPARSE_BELOW = 0.4  # concentration
_SMALLEST_GROUP = 2.5  # expected persons in a pair; fewer move readily one by one


class NeighbourPlan(NamedTuple):
    """Pairs of states that are as close as either comes to any, and the kernel's arrays with their roles swapped.

    The step reads a state's likelihoods for all persons, so here states are chunked and persons fill the lanes.
    """

    pairs: Array
    answers: Array  # (group, item, person), with one response more for a missing answer
    nodes: Array
    rows: Array


def plan_neighbours(states: Array, patterns: Patterns, n_responses: int) -> NeighbourPlan:
    """The plan; it has no pairs where the step would not pay."""
    groups = [own for _, _, own in patterns.by_group]
    n_persons = max(len(own.of_person) for own in groups)
    if len(groups) * n_persons * len(states) > _MOST_CELLS or n_persons > _MOST_PERSONS_PER_STATE * len(states):
        nothing = np.empty((0, 0), dtype=np.int32)
        return NeighbourPlan(nothing.astype(np.int64), kernel_levels(nothing)[None], nothing, nothing)
    distances = np.concatenate(
        [(states[part, None] != states).sum(axis=2) for part in blocks(len(states), states.size)]
    )
    np.fill_diagonal(distances, states.shape[1] + 1)
    nearest = distances == distances.min(axis=1)
    pairs = np.ascontiguousarray(np.argwhere(np.triu(nearest | nearest.T)))
    answers = np.full((len(groups), states.shape[1], n_persons), n_responses, dtype=np.uint16)
    for table, own in zip(answers, groups, strict=True):  # smaller groups are filled up with persons who answer nothing
        table[:, : len(own.of_person)] = np.repeat(own.values, own.counts, axis=0).T % (n_responses + 1)
    return NeighbourPlan(pairs, answers, *plan_chunks(states, n_persons))


@compiled
def _tabulate_persons(error: Array, answers: Array, nodes: Array) -> Array:
    """P(a person's answers to a node's items | its levels); the lanes past the last person hold zeros."""
    (n_items, n_levels, n_responses), width = error.shape, -(-answers.shape[1] // LANES) * LANES
    swapped = np.ones((n_items, n_responses + 1, n_levels))
    for q in range(n_items):
        for level in range(n_levels):
            for r in range(n_responses):
                swapped[q, r, level] = error[q, level, r]
    table = aligned_zeros(len(nodes) * width)
    fill_table(table, aligned_zeros(n_items * n_levels * width), swapped, answers, nodes, np.int64(0), width)
    return table


@compiled
def _propose_split(
    rng: np.random.Generator, mass: float, first_shape: float, second_shape: float
) -> tuple[float, float]:
    """Split `mass` by a Beta variate: Joehnk's method in logarithms, which rarely rejects at small shapes."""
    first = second = 0.0
    while True:
        first, second = -rng.standard_exponential() / first_shape, -rng.standard_exponential() / second_shape
        if max(first, second) < -0.7 or np.exp(first) + np.exp(second) <= 1:
            break
    odds = np.exp(-abs(first - second))
    small, large = max(mass * odds / (1 + odds), SMALLEST), mass / (1 + odds)
    return (small, large) if first < second else (large, small)


class _Likelihoods(NamedTuple):
    """Those of one group's persons."""

    table: Array
    inverse: Array  # of each person's
    factors: Array  # by which the last proposal would change them


@compiled
def _likelihoods(pi: Array, error: Array, plan: NeighbourPlan, group: int) -> _Likelihoods:
    table, rows = _tabulate_persons(error, plan.answers[group], plan.nodes), plan.rows
    width = len(table) // len(plan.nodes)
    inverse = aligned_zeros(width)
    for c in range(len(pi)):
        weight, starts = repeated(pi[c]), first_chunks(rows, c, width)
        for i in range(0, width, LANES):
            store(inverse, i, load(inverse, i) + times_rows(weight, table, starts, rows, c, width, i))
    for person in range(plan.answers.shape[2]):
        inverse[person] = 1 / inverse[person]
    return _Likelihoods(table, inverse, aligned_zeros(width))


@compiled
def _ratio(persons: _Likelihoods, rows: Array, first: int, second: int, shift: float) -> float:
    """Of the likelihood, if `shift` moves from the second state to the first."""
    table, width, products = persons.table, len(persons.inverse), repeated(1.0)
    first_starts, second_starts = first_chunks(rows, first, width), first_chunks(rows, second, width)
    for i in range(0, width, LANES):
        gain = times_rows(repeated(shift), table, first_starts, rows, first, width, i)
        loss = times_rows(repeated(-shift), table, second_starts, rows, second, width, i)
        factor = repeated(1.0) + (gain + loss) * load(persons.inverse, i)
        store(persons.factors, i, factor)
        products = products * factor
    return abs(product(products))


@compiled
def _accept(persons: _Likelihoods) -> None:
    for person in range(len(persons.inverse)):
        persons.inverse[person] /= abs(persons.factors[person])


@compiled
def _split_pairs(
    rng: np.random.Generator, pi: Array, alpha: float, base: Array, persons: _Likelihoods, plan: NeighbourPlan
) -> None:
    """Propose each pair's split from its prior, and accept by the likelihood."""
    for pair in range(len(plan.pairs)):
        first, second = plan.pairs[pair, 0], plan.pairs[pair, 1]
        mass = pi[first] + pi[second]
        # The step keeps this sum, so choosing pairs by it keeps the posterior.
        if mass * plan.answers.shape[2] < _SMALLEST_GROUP or alpha * max(base[first], base[second]) > 1:
            continue
        own, other = _propose_split(rng, mass, alpha * base[first], alpha * base[second])
        # A symmetric prior allows always offering the larger part to the state that has the smaller.
        if base[first] == base[second] and (own < other) == (pi[first] < pi[second]):
            own, other = other, own
        if rng.random() < _ratio(persons, plan.rows, first, second, own - pi[first]) < np.inf:
            pi[first], pi[second] = own, other
            _accept(persons)


@compiled
def _swap_pairs(
    rng: np.random.Generator, pi: Array, common: Array, own: Array, groups: list[_Likelihoods], plan: NeighbourPlan
) -> None:
    """Offer each pair each other's place, in all groups and in what they borrow from, which would hold them back."""
    for pair in range(len(plan.pairs)):
        first, second = plan.pairs[pair, 0], plan.pairs[pair, 1]
        mass, ratio = 0.0, 1.0
        for group in range(len(pi)):
            mass += pi[group, first] + pi[group, second]
        if mass * plan.answers.shape[2] < _SMALLEST_GROUP or own[first] != own[second]:
            continue
        for group in range(len(pi)):
            ratio *= _ratio(groups[group], plan.rows, first, second, pi[group, second] - pi[group, first])
        if rng.random() < ratio < np.inf:
            common[first], common[second] = common[second], common[first]
            for group in range(len(pi)):
                pi[group, first], pi[group, second] = pi[group, second], pi[group, first]
                _accept(groups[group])


@compiled
def share_between_neighbours(
    rng: np.random.Generator,
    pi: Array,
    common: Array,
    alpha: float,
    base: Array,
    cells: Array,
    matrices: Array,
    error: Array,
    plan: NeighbourPlan,
) -> None:
    """Update (group, state) `pi`, and `common` if there is one. `base` is without it, and `error` is scratch space."""
    if len(plan.pairs) == 0 or alpha * base.min() > _SPARSE_BELOW:
        return
    groups = []
    for group in range(len(pi)):
        gather_errors(error, cells, matrices[group])
        groups.append(_likelihoods(pi[group], error, plan, group))
    if len(common):
        _swap_pairs(rng, pi, common, base, groups, plan)
        return
    for group in range(len(pi)):
        _split_pairs(rng, pi[group], alpha, base[group * pi.shape[1] :], groups[group], plan)
