"""The No-U-Turn sampler for a compiled density (Hoffman and Gelman 2014; multinomial, after Betancourt 2017).

It works in whitened coordinates z, where the density's own are ``root @ z``.
"""

from typing import Any

import numpy as np
from numba import njit

from kstbayes.arrays import Array
from kstbayes.likelihood.kernel import compiled

STATISTICS = ("diverging", "energy", "depth", "n_steps", "step_size", "logp", "reached_max_treedepth", "acceptance")
_DIVERGENCE = 1000.0  # in energy
_POSITION, _MOMENTUM, _GRADIENT = range(3)
_FIRST_GAIN, _GAIN_DELAY = 1.0, 10.0


@njit(inline="always")
def _has_turned(total: Array, first: Array, last: Array) -> bool:
    """From the sum of a stretch's momenta, and those at its ends."""
    return bool(total @ first <= 0 or total @ last <= 0)


@compiled
def _halves_have_turned(left: Array, right: Array, first: Array, inner: Array, beyond: Array, last: Array) -> bool:
    """Also with each half and the other's nearest leaf, since a stretch that has gone full circle passes as a whole."""
    is_whole = _has_turned(left + right, first, last)
    return is_whole or _has_turned(left + beyond, first, beyond) or _has_turned(right + inner, inner, last)


@njit(inline="always")
def transitions(
    density: Any,
    model: Any,
    rng: np.random.Generator,
    x: Array,
    root: Array,
    step_size: float,
    target: float,
    most_depth: int,
    out: Array,
) -> None:
    """Move `x`, and fill each row of `out` with it, its whitened gradient and the `STATISTICS`.

    ``density(x, model, gradient)`` returns the log density. The step size adapts unless `target` is NaN.
    """
    size, raw = len(x), np.empty(len(x))
    height = density(x, model, raw)
    gradient, origin = raw @ root, x.copy()
    position = np.zeros(size)
    starts, before, sums_before = (
        np.empty((most_depth, size)),
        np.empty((most_depth, size)),
        np.empty((most_depth, size)),
    )
    for row in range(len(out)):
        ends = np.empty((2, 3, size))
        momentum = rng.standard_normal(size)
        for side in range(2):
            ends[side, _POSITION], ends[side, _MOMENTUM], ends[side, _GRADIENT] = position, momentum, gradient
        energy = first_energy = momentum @ momentum / 2 - height
        total, log_mass, acceptance, n_steps, depth = momentum.copy(), 0.0, 0.0, 0, 0
        is_divergent = has_turned = False
        while depth < most_depth and not (is_divergent or has_turned):
            side = 1 if rng.random() < 0.5 else 0
            step, end = step_size if side else -step_size, ends[side]
            added, added_mass, chosen, chosen_height, chosen_energy = np.zeros(size), -np.inf, end.copy(), 0.0, 0.0
            for leaf in range(2**depth):
                previous = end[_MOMENTUM].copy()
                end[_MOMENTUM] += step / 2 * end[_GRADIENT]
                end[_POSITION] += step * end[_MOMENTUM]
                own_height = density(origin + root @ end[_POSITION], model, raw)
                end[_GRADIENT] = raw @ root
                end[_MOMENTUM] += step / 2 * end[_GRADIENT]
                own_energy, n_steps = end[_MOMENTUM] @ end[_MOMENTUM] / 2 - own_height, n_steps + 1
                gain = first_energy - own_energy
                if not -_DIVERGENCE < gain < np.inf:
                    is_divergent = True
                    break
                acceptance, added_mass = acceptance + min(1.0, np.exp(gain)), np.logaddexp(added_mass, gain)
                if rng.random() < np.exp(gain - added_mass):
                    chosen[:], chosen_height, chosen_energy = end, own_height, own_energy
                # Each stretch of 2, 4, ... leaves is checked at its last leaf.
                for level in range(depth + 1):
                    if leaf % 2**level == 0:
                        starts[level], before[level], sums_before[level] = end[_MOMENTUM], previous, added
                added += end[_MOMENTUM]
                for level in range(1, depth + 1):
                    if (leaf + 1) % 2**level == 0:
                        left, right = sums_before[level - 1] - sums_before[level], added - sums_before[level - 1]
                        has_turned |= _halves_have_turned(
                            left, right, starts[level], before[level - 1], starts[level - 1], end[_MOMENTUM]
                        )
                if has_turned:
                    break
            if is_divergent or has_turned:
                break
            if rng.random() < np.exp(added_mass - log_mass):
                position, gradient, height, energy = chosen[_POSITION], chosen[_GRADIENT], chosen_height, chosen_energy
            first = ends[1 - side, _MOMENTUM]
            has_turned = _halves_have_turned(total, added, first, before[depth], starts[depth], end[_MOMENTUM])
            total, log_mass, depth = total + added, np.logaddexp(log_mass, added_mass), depth + 1
        x[:] = origin + root @ position
        out[row, :size], out[row, size : 2 * size] = x, gradient
        is_cut_off = not (is_divergent or has_turned)
        figures = 1.0 * is_divergent, energy, 1.0 * depth, 1.0 * n_steps, step_size, height, 1.0 * is_cut_off
        out[row, 2 * size :] = (*figures, acceptance / n_steps)
        if not np.isnan(target):
            step_size *= np.exp(_FIRST_GAIN * (acceptance / n_steps - target) / np.sqrt(1 + row / _GAIN_DELAY))
