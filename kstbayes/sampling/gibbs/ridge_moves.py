"""Redraw the position on each ridge of a model with free states or paths."""

from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.rate_draws import SMALLEST, RatePlan
from kstbayes.tradeoffs.path_moves import move_paths

_WINDOW, _ATTEMPTS = 1.0, 12  # of a slice step in t


class MovePlan(NamedTuple):
    """The level moves as flat arrays."""

    rows: Array  # (move, 3): the first cell of the moving row and of the other row, and the free rates
    pair_start: Array  # (move + 1,) offsets into `pairs`
    pairs: Array  # source state, target state
    margin_start: Array  # (move + 1,) offsets into `margins`
    margins: Array  # larger cell, smaller cell


@compiled
def redraw_ridges(
    rng: np.random.Generator,
    cells: Array,
    pi: Array,
    alpha: float,
    base: Array,
    rates: RatePlan,
    moves: MovePlan,
) -> None:
    """Slice-sample the position on each ridge from prior x determinant; the likelihood is constant there.

    A move scales its sources by s. The coordinate is the logit of s within its interval, and both
    distances to the ends are kept, because state probabilities can be as small as 1e-100.
    """
    power, n_responses = rates.power, rates.n_responses
    rows, pair_start, pairs, margin_start, margins = moves
    gaps, excess = np.empty(n_responses), np.empty(len(pi))
    for move in range(len(rows)):
        row, begin, size = rows[move, 0], pair_start[move], pair_start[move + 1] - pair_start[move]
        for r in range(n_responses):
            gaps[r] = cells[row + r] - cells[rows[move, 1] + r]
        least, most = -1.0, np.inf  # the range of 1 / s - 1 that the error rates allow
        for i in range(margin_start[move], margin_start[move + 1]):
            high, low = margins[i, 0] - row, margins[i, 1] - row
            speed = (gaps[high] if 0 <= high < n_responses else 0.0) - (gaps[low] if 0 <= low < n_responses else 0.0)
            if speed != 0:
                limit = (cells[margins[i, 1]] - cells[margins[i, 0]]) / speed
                least, most = (max(least, limit), most) if speed > 0 else (least, min(most, limit))
        above, exponent, sparsest = -least / (1 + least), -1.0 - rows[move, 2], 1.0
        for j in range(size):
            excess[j] = pi[pairs[begin + j, 1]] / pi[pairs[begin + j, 0]]
            above = min(above, excess[j])
            exponent += alpha * base[pairs[begin + j, 0]]
            sparsest = min(sparsest, alpha * base[pairs[begin + j, 1]])
        below, smallest_s = most / (1 + most), 1 / (1 + most)
        if not (above > 0 and below > 0):
            continue
        for j in range(size):
            excess[j] -= above

        current = y = np.log(below / above)
        width = 6 + 3 / sparsest
        left = current - width * rng.random()
        right, height = left + width, 0.0
        for attempt in range(100):
            odds = np.exp(-abs(y))
            near, far = (below + above) * odds / (1 + odds), (below + above) / (1 + odds)
            from_low, to_high = (near, far) if y < 0 else (far, near)
            s = smallest_s + from_low
            stretch = ((below - from_low) if y < 0 else (to_high - above)) / s
            density = exponent * np.log(s) - abs(y) - 2 * np.log1p(odds)
            for r in range(n_responses):
                if power[row + r] != 0:
                    density += power[row + r] * np.log(max(cells[row + r] + stretch * gaps[r], SMALLEST))
            product, shape = 1.0, 1.0  # one logarithm serves a run of targets with the same concentration
            for j in range(size):
                own = alpha * base[pairs[begin + j, 1]]
                if own != 1:
                    if own != shape or not 1e-20 < product < 1e20:
                        density += (shape - 1) * np.log(product)
                        product, shape = 1.0, own
                    product *= excess[j] + to_high
            density += (shape - 1) * np.log(product)

            if attempt == 0:
                height = density - rng.standard_exponential()
            elif height < density < np.inf:
                for r in range(n_responses):
                    if gaps[r] != 0:
                        cells[row + r] = max(cells[row + r] + stretch * gaps[r], SMALLEST)
                for j in range(size):
                    source, target = pairs[begin + j, 0], pairs[begin + j, 1]
                    pi[target] = max(pi[source] * (excess[j] + to_high), SMALLEST)
                    pi[source] = max(pi[source] * s, SMALLEST)
                break
            else:
                left, right = (y, right) if y < current else (left, y)
            y = left + (right - left) * rng.random()


@compiled
def redraw_path_ridges(
    rng: np.random.Generator, cells: Array, pi: Array, alpha: float, base: Array, rates: RatePlan, moves: MovePlan
) -> None:
    """The same at several occasions, where a ridge's ends have no closed form, by a slice step in t itself."""
    rows, pair_start, pairs, margin_start, margins = moves
    moved, new = np.empty(len(pi)), cells.copy()
    for move in range(len(rows)):
        row, other, own = rows[move, 0], rows[move, 1], pairs[pair_start[move] : pair_start[move + 1]]
        left, height = -_WINDOW * rng.random(), -rng.standard_exponential()
        right = left + _WINDOW
        for _ in range(_ATTEMPTS):
            t = left + (right - left) * rng.random()
            is_inside, density = True, (rows[move, 2] - len(own)) * t
            for r in range(rates.n_responses):
                new[row + r] = cells[row + r] + np.expm1(t) * (cells[row + r] - cells[other + r])
            for i in range(margin_start[move], margin_start[move + 1]):
                is_inside = is_inside and new[margins[i, 0]] > new[margins[i, 1]]
            if is_inside and move_paths(moved, pi, own, np.expm1(-t)):
                for r in range(rates.n_responses):
                    if rates.power[row + r] != 0:
                        density += rates.power[row + r] * np.log(new[row + r] / cells[row + r])
                for c in range(len(pi)):
                    if moved[c] != pi[c]:
                        density += (alpha * base[c] - 1) * np.log(moved[c] / pi[c])
                if height < density < np.inf:
                    for r in range(rates.n_responses):
                        cells[row + r] = new[row + r]
                    for c in range(len(pi)):
                        pi[c] = max(moved[c], SMALLEST)
                    break
            left, right = (t, right) if t < 0 else (left, t)
        for r in range(rates.n_responses):
            new[row + r] = cells[row + r]
