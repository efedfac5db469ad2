"""What other data say about single quantities, as tables that can be saved and that the guard can climb."""

from collections.abc import Callable

import numpy as np
from scipy import special

from kstbayes.arrays import Array, Point
from kstbayes.estimation.climbing import from_working, to_working, working_limits
from kstbayes.parameters.blocks import Block
from kstbayes.spec.model import Spec

# By label, values on the working scale with a unit of 1, and the log-likelihood at each.
type Evidence = dict[str, list[list[float]]]

_WHOLE_RANGE, _NEARBY = np.linspace(0, 1, 401), np.linspace(-12, 12, 200)  # shares of the range; posterior SDs
_FARTHEST_LOGIT, _IMPOSSIBLE = 22.0, -1e6
_TRIAL_SHIFTS = (-0.01, 0.01)


def _grid(spec: Spec, block: Block, entry: int, draws: Array) -> Array:
    support = block.support
    lowest, highest = working_limits(spec, support)
    if support == "probability":
        whole = special.expit(_FARTHEST_LOGIT * (2 * _WHOLE_RANGE - 1))
    else:
        whole = lowest + (highest - lowest) * _WHOLE_RANGE
    if support == "real":
        whole = to_working(from_working(whole, support, block.units[entry]), support)
    working = to_working(draws, support)
    return np.sort(np.append(whole, (working.mean() + working.std() * _NEARBY).clip(whole[0], whole[-1])))


def tabulate(spec: Spec, terms: Callable[[Point], Array], draws: Point) -> Evidence:
    """The terms that depend on one quantity each, as functions of it. `draws` holds every block."""
    centre, usable = {name: values.mean(axis=0) for name, values in draws.items()}, ~spec.is_fixed & ~spec.is_personal
    usable &= ~spec.mask_of_kinds("pi_profile", "skill")  # these depend on what the likelihood never sees
    entries, at_centre = spec.entries, terms(centre)

    def moved(index: int, factor: float) -> Point:
        (block, entry), values = entries[index], dict(centre)
        own = values[block.name] = values[block.name].copy()
        own[entry] += factor * (own[entry] * (1 - own[entry]) if block.support == "probability" else abs(own[entry]))
        return values

    if not at_centre.any():
        return {}
    depends = np.array(
        [np.any([terms(moved(i, x)) != at_centre for x in _TRIAL_SHIFTS], axis=0) for i in range(len(entries))]
    )
    depends &= (depends.sum(axis=0) == 1) & usable[:, None]
    informed = np.flatnonzero(depends.any(axis=1)).tolist()
    grids = {i: _grid(spec, *entries[i], draws[entries[i][0].name][:, entries[i][1]]) for i in informed}
    heights = np.empty((len(_WHOLE_RANGE) + len(_NEARBY) if informed else 0, len(informed)))
    for node, row in enumerate(heights):
        values = {name: own.copy() for name, own in centre.items()}
        for index, grid in grids.items():
            block, entry = entries[index]
            values[block.name][entry] = from_working(grid[node], block.support)
        row[:] = depends[informed] @ np.nan_to_num(terms(values) - at_centre, nan=_IMPOSSIBLE).clip(
            _IMPOSSIBLE, -_IMPOSSIBLE
        )
    found = {}
    for index, column in zip(informed, heights.T, strict=True):
        grid, first = np.unique(grids[index], return_index=True)
        found[spec.labels[index]] = [grid.tolist(), column[first].tolist()]
    return found
