"""Joint updates of success probabilities whose only restriction is an order, as in monotone G-DINA.

Their maximum is the isotonic regression of the observed shares, which pools the rates that the data
put in the wrong order. One rate at a time cannot move such a pool.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled

_SLICE_ATTEMPTS = 100
_ROUNDING = 1e-13  # of all surplus in a pool


class Orders(NamedTuple):
    """The connected sets of ordered rates, as flat arrays."""

    starts: Array  # (set + 1,) offsets into `rates`
    rates: Array
    link_start: Array  # (rate + 1,) offsets into `links`
    links: Array  # the other rate, the pair's number, and whether the other is the larger


def plan_orders(slopes: Array, offsets: Array, are_binomial: bool) -> Orders:
    """From the margins' (margin, rate) slopes and their offsets. A set with any other restriction is left out."""
    touched, total, size = sparse.csr_array(slopes != 0), slopes.sum(axis=1), np.abs(slopes).sum(axis=1)
    of_rate = connected_components(touched.T @ touched, directed=False)[1]
    is_pair = (size == 2) & (total == 0) & (offsets == 0)
    is_plain = is_pair | ((size == 1) & (offsets == (total < 0)))
    is_kept = np.isin(of_rate, of_rate[slopes[is_pair].any(axis=0)]) & are_binomial
    is_kept &= ~np.isin(of_rate, of_rate[slopes[~is_plain].any(axis=0)])
    pairs = slopes[is_pair & slopes[:, is_kept].any(axis=1)]
    (number, smaller), larger = np.nonzero(pairs < 0), np.nonzero(pairs > 0)[1]
    owners = np.concatenate([smaller, larger])
    links = np.column_stack([np.concatenate([larger, smaller]), np.tile(number, 2), np.repeat([1, 0], len(number))])
    rates = np.flatnonzero(is_kept)[np.argsort(of_rate[is_kept], kind="stable")]
    return Orders(
        np.append(0, np.unique(of_rate[rates], return_counts=True)[1].cumsum()),
        rates,
        np.searchsorted(np.sort(owners), np.arange(len(of_rate) + 1)),
        links[np.argsort(owners, kind="stable")],
    )


@compiled
def _mark_upper_part(members: Array, pool: Array, surplus: Array, orders: Orders, flow: Array, scratch: Array) -> int:
    """The set of members, closed upwards, with the largest surplus: what is left after a maximal flow upwards.

    Returns its size. Its members have an entry other than -1 in the first row of `scratch`.
    """
    came_from, by_link, queue, least = scratch[0], scratch[1], scratch[2], 0.0
    for rate in members:
        least += _ROUNDING * max(surplus[rate], 0.0)
        for link in range(orders.link_start[rate], orders.link_start[rate + 1]):
            flow[orders.links[link, 1]] = 0.0
    while True:
        size, done, has_moved = 0, 0, False
        for rate in members:
            came_from[rate] = rate if surplus[rate] > least else -1
            if surplus[rate] > least:
                queue[size], size = rate, size + 1
        while done < size:
            rate, done = queue[done], done + 1
            for link in range(orders.link_start[rate], orders.link_start[rate + 1]):
                other = orders.links[link, 0]
                is_open = orders.links[link, 2] == 1 or flow[orders.links[link, 1]] > 0
                if is_open and pool[other] == pool[rate] and came_from[other] < 0:
                    came_from[other], by_link[other], queue[size], size = rate, link, other, size + 1
        for end in queue[:size]:
            amount, rate = -surplus[end], end
            while amount > 0 and came_from[rate] != rate:
                if orders.links[by_link[rate], 2] == 0:
                    amount = min(amount, flow[orders.links[by_link[rate], 1]])
                rate = came_from[rate]
            amount = min(amount, surplus[rate])
            if amount > 0:
                surplus[rate] -= amount
                surplus[end] += amount
                rate, has_moved = end, True
                while came_from[rate] != rate:
                    flow[orders.links[by_link[rate], 1]] += amount if orders.links[by_link[rate], 2] else -amount
                    rate = came_from[rate]
        if not has_moved:
            return size


@compiled
def isotonic_pools(hits: Array, persons: Array, orders: Orders, fitted: Array) -> tuple[Array, Array, Array]:
    """Fill `fitted` with the regression, by splitting each set at its mean until no part can be split.

    Returns the rates pool after pool, where each rate's pool starts among them, and for each start its end.
    """
    n = len(hits)
    rates, pool, ends, scratch = orders.rates.copy(), np.full(n, -1), np.empty(n, np.int64), np.empty((3, n), np.int64)
    lowest, highest, surplus, flow = np.zeros(n), np.ones(n), np.empty(n), np.empty(len(orders.links))
    for index in range(len(orders.starts) - 1):
        ends[orders.starts[index]] = orders.starts[index + 1]
        for i in range(orders.starts[index], orders.starts[index + 1]):
            pool[rates[i]] = orders.starts[index]
    begin = 0
    while begin < len(rates):
        members, own, whole = rates[begin : ends[begin]], 0.0, 0.0
        for rate in members:
            own, whole = own + hits[rate], whole + persons[rate]
        for rate in members:
            surplus[rate] = hits[rate] - persons[rate] * own / whole
        # The limits keep the order whatever rounding does to rates that next to nobody has.
        mean = min(max(own / whole, lowest[begin]), highest[begin])
        n_upper = _mark_upper_part(members, pool, surplus, orders, flow, scratch) if len(members) > 1 else 0
        if n_upper == 0 or n_upper == len(members):
            for rate in members:
                fitted[rate] = mean
            begin = ends[begin]
            continue
        n_lower = 0
        for i in range(len(members)):
            if scratch[0, members[i]] < 0:
                members[n_lower], members[i], n_lower = members[i], members[n_lower], n_lower + 1
        middle = begin + n_lower
        for rate in members[n_lower:]:
            pool[rate] = middle
        ends[middle], lowest[middle], highest[middle] = ends[begin], mean, highest[begin]
        ends[begin], highest[begin] = middle, mean
    return rates, pool, ends


@compiled
def shift_pool(
    rng: np.random.Generator, values: Array, members: Array, pool: Array, hits: Array, misses: Array, orders: Orders
) -> None:
    """Slice-sample one shift of all members. The pools depend on the counts alone, so this keeps the conditional."""
    left, right = -1.0, 1.0
    for rate in members:
        left, right = max(left, -values[rate]), min(right, 1 - values[rate])
        for link in range(orders.link_start[rate], orders.link_start[rate + 1]):
            other = orders.links[link, 0]
            if pool[other] != pool[rate]:
                gap = values[other] - values[rate]
                left, right = (left, min(right, gap)) if orders.links[link, 2] else (max(left, gap), right)
    height = -rng.standard_exponential()
    for _ in range(_SLICE_ATTEMPTS):
        shift, density = left + (right - left) * rng.random(), 0.0
        for rate in members:
            density += hits[rate] * np.log1p(shift / values[rate]) if hits[rate] != 0 else 0.0
            density += misses[rate] * np.log1p(-shift / (1 - values[rate])) if misses[rate] != 0 else 0.0
        if density > height:
            for rate in members:
                values[rate] += shift
            return
        left, right = (shift, right) if shift < 0 else (left, shift)
