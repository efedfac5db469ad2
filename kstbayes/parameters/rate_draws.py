"""Compiled updates of the error rates given counts: a Gibbs draw, and the maximising step of EM."""

from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.overrelaxation import FARTHEST, SMALLEST_SHAPE, redrawn_beta
from kstbayes.parameters.rate_edges import Clusters, update_cluster
from kstbayes.parameters.rate_orders import Orders, isotonic_pools, shift_pool

SMALLEST = 1e-280  # probabilities stay above this, so that their ratios and logarithms are finite
_PRIOR_SWEEPS = 40  # between kept prior draws; the truncation couples rates only weakly
_NEXT_TO_NOBODY = 1e-9  # persons at the interior point, who decide a rate that has no others
_MIRRORED_SHARE = 0.9  # of the updates of a rate that a limit may catch


class RatePlan(NamedTuple):
    """Which cells each free rate sets, and which inequalities bound it."""

    member_start: Array  # (rate + 1,) offsets into `members`
    members: Array  # cell, its row's remainder, and how many cells of that row share the rate
    margin_start: Array  # (rate + 1,) offsets into `margins`
    margins: Array  # larger cell, smaller cell, and the slope of their difference in the rate
    power: Array  # (cell,) the prior density is the product of cell ** power
    n_responses: int
    clusters: Clusters
    orders: Orders


@compiled
def _log_density(value: float, own: float, caps: Array, exponents: Array, size: int) -> float:
    density = own * np.log(value)
    for i in range(size):
        density += exponents[i] * np.log(caps[i] - value)
    return density


@compiled
def _set_rate(cells: Array, members: Array, begin: int, end: int, n_responses: int, value: float) -> None:
    for i in range(begin, end):
        cells[members[i, 0]] = value
    for i in range(begin, end):
        rest, remaining = members[i, 1], 1.0
        for cell in range(rest - rest % n_responses, rest - rest % n_responses + n_responses):
            remaining -= cells[cell] if cell != rest else 0.0
        cells[rest] = max(remaining, SMALLEST)


@compiled
def update_pressed_rates(
    rng: np.random.Generator, cells: Array, counts: Array, plan: RatePlan, maximise: bool, held_cell: int
) -> None:
    """Update jointly each cluster whose counts break a restriction, and the one of `held_cell`.

    Before a draw they must break it by a standard error; less does not slow single updates down.
    """
    member_start, members, _, _, power, n_responses, clusters, _ = plan
    starts, cluster_rates, terms, slopes, interior = clusters
    rates, shifts, variances = np.empty(len(interior)), np.empty(len(interior)), np.empty(len(interior))
    exponents = counts if maximise else counts + power
    for rate in range(len(rates)):
        own, whole = _NEXT_TO_NOBODY * interior[rate], _NEXT_TO_NOBODY
        for i in range(member_start[rate], member_start[rate + 1]):
            cell = members[i, 0]
            own += max(exponents[cell], 0.0)
            for other in range(cell - cell % n_responses, cell - cell % n_responses + n_responses):
                whole += max(exponents[other], 0.0)
        rates[rate] = cells[members[member_start[rate], 0]]
        shifts[rate], variances[rate] = own / whole - rates[rate], 0.0 if maximise else 0.25 / whole
    for index in range(len(starts) - 1):
        own_rates, slope, is_pressed = cluster_rates[starts[index, 0] : starts[index + 1, 0]], starts[index, 2], False
        for term in range(starts[index, 1], starts[index + 1, 1]):
            margin, variance = cells[terms[term, 0]] - cells[terms[term, 1]], 1e-18
            for rate in own_rates:
                margin, variance = (
                    margin + slopes[slope] * shifts[rate],
                    variance + slopes[slope] ** 2 * variances[rate],
                )
                slope += 1
            is_pressed |= (margin < 0 and margin**2 > variance and len(own_rates) > 1) or terms[term, 0] == held_cell
        if is_pressed:
            update_cluster(rng, rates, cells, exponents, clusters, index, maximise)
            for rate in own_rates:
                _set_rate(
                    cells, members, member_start[rate], member_start[rate + 1], n_responses, max(rates[rate], SMALLEST)
                )


@compiled
def _update_ordered_rates(
    rng: np.random.Generator, cells: Array, counts: Array, plan: RatePlan, maximise: bool
) -> None:
    """Move them to their joint maximum, or shift each pool of that maximum."""
    start, members, orders, n = plan.member_start, plan.members, plan.orders, len(plan.member_start) - 1
    hits, misses, wanted, persons, values = np.zeros(n), np.zeros(n), np.empty(n), np.empty(n), np.empty(n)
    for rate in orders.rates:
        for i in range(start[rate], start[rate + 1]):
            hits[rate] += counts[members[i, 0]] + (0.0 if maximise else plan.power[members[i, 0]])
            misses[rate] += counts[members[i, 1]] + (0.0 if maximise else plan.power[members[i, 1]])
        wanted[rate] = max(hits[rate], 0.0) + _NEXT_TO_NOBODY * plan.clusters.interior[rate]
        persons[rate] = max(hits[rate], 0.0) + max(misses[rate], 0.0) + _NEXT_TO_NOBODY
    rates, pool, ends = isotonic_pools(wanted, persons, orders, values)
    if not maximise:
        for rate in rates:
            values[rate] = cells[members[start[rate], 0]]
        for i in range(len(rates)):
            if pool[rates[i]] == i and ends[i] > i + 1:
                shift_pool(rng, values, rates[i : ends[i]], pool, hits, misses, orders)
    for rate in rates:
        _set_rate(cells, members, start[rate], start[rate + 1], plan.n_responses, max(values[rate], SMALLEST))


@compiled
def _may_mirror(rng: np.random.Generator, a: float, b: float, low: float, high: float) -> bool:
    """Whether to overrelax a Beta(a, b) share within these limits. Beyond one, every mirror image would be rejected."""
    mean = a / (a + b)
    room = min(mean - low if low > 1e-12 else np.inf, high - mean if high < 1 - 1e-12 else np.inf)
    room /= np.sqrt(mean * (1 - mean) / (a + b + 1))
    return room > FARTHEST or (room > 1 and rng.random() < _MIRRORED_SHARE)


@compiled
def update_rates(rng: np.random.Generator, cells: Array, counts: Array, plan: RatePlan, maximise: bool) -> None:
    """Redraw each free rate from its conditional distribution, or move it to its likelihood maximum.

    The conditional is proportional to rate ** own * prod (cap - rate) ** exponent on an interval.
    """
    update_pressed_rates(rng, cells, counts, plan, maximise, np.int64(-1))
    if len(plan.orders.rates):
        _update_ordered_rates(rng, cells, counts, plan, maximise)
    member_start, members, margin_start, margins, power, n_responses, _, _ = plan
    caps, exponents = np.empty(len(members)), np.empty(len(members))
    prior_weight = 0.0 if maximise else 1.0
    for rate in range(len(member_start) - 1):
        begin, size = member_start[rate], member_start[rate + 1] - member_start[rate]
        value, own, other, one_cap = cells[members[begin, 0]], 0.0, 0.0, True
        for i in range(size):
            cell, rest, sharing = members[begin + i, 0], members[begin + i, 1], members[begin + i, 2]
            own += counts[cell] + prior_weight * power[cell]
            caps[i] = value + cells[rest] / sharing
            exponents[i] = (counts[rest] + prior_weight * power[rest]) / sharing
            other += exponents[i]
            one_cap = one_cap and abs(caps[i] - caps[0]) < 1e-13
        low, high = 0.0, 1.0
        for i in range(margin_start[rate], margin_start[rate + 1]):
            limit = value - (cells[margins[i, 0]] - cells[margins[i, 1]]) / margins[i, 2]
            low, high = (max(low, limit), high) if margins[i, 2] > 0 else (low, min(high, limit))

        new = -1.0
        if maximise:
            if own + other == 0:
                continue
            new = min(max(caps[0] * own / (own + other), low), high)
            for _ in range(0 if one_cap else 60):  # bisection on the derivative
                new = (low + high) / 2
                slope = own / new
                for i in range(size):
                    slope -= exponents[i] / (caps[i] - new)
                low, high = (new, high) if slope > 0 else (low, new)
        elif (
            one_cap
            and min(own, other) + 1 >= SMALLEST_SHAPE
            and counts[members[begin, 1]] > 0
            and _may_mirror(rng, own + 1, other + 1, low / caps[0], high / caps[0])
        ):
            new = caps[0] * redrawn_beta(rng, value / caps[0], own + 1, other + 1)
            new = new if low < new < high else value
        else:
            for _ in range(4 if one_cap else 0):
                hit = rng.standard_gamma(own + 1)
                new = max(caps[0] * hit / (hit + rng.standard_gamma(other + 1)), SMALLEST)
                if low < new < high:
                    break
            # Whether those attempts fail does not depend on the current value, so a slice step may follow.
            if not low < new < high:
                height = _log_density(value, own, caps, exponents, size) - rng.standard_exponential()
                for _ in range(200):
                    new = low + (high - low) * rng.random()
                    if _log_density(new, own, caps, exponents, size) > height:
                        break
                    low, high = (new, high) if new < value else (low, new)
                    new = value

        _set_rate(cells, members, begin, begin + size, n_responses, new)


@compiled
def draw_prior_rates(rng: np.random.Generator, cells: Array, plan: RatePlan, size: int) -> Array:
    """Draws of all cells from the prior, by Gibbs sweeps without data."""
    nobody = np.zeros(len(plan.power))
    draws = np.empty((size, len(nobody)))
    for draw in range(size):
        for _ in range(_PRIOR_SWEEPS if draw == 0 else _PRIOR_SWEEPS // 8):
            update_rates(rng, cells, nobody, plan, np.bool_(False))
        for cell in range(len(nobody)):
            draws[draw, cell] = cells[cell]
    return draws
