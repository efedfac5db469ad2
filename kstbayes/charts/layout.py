"""Where the elements of a partial order stand in a diagram."""

import numpy as np

from kstbayes.arrays import Array, covers_of
from kstbayes.structures.states import StateSet

_LONGEST_SET = 16  # characters; a longer one is written in digits


def state_covers(structure: StateSet) -> tuple[Array, Array]:
    """Whether one state lies directly below another, and each state's layer."""
    below, layer = ~np.eye(len(structure), dtype=bool), np.zeros(len(structure), dtype=int)
    for q, levels in enumerate(structure.states.T):
        order = structure.level_order(q)
        below &= order[np.ix_(levels, levels)]
        layer += order.sum(axis=0)[levels]
    return covers_of(below), np.unique(layer, return_inverse=True)[1]


def state_name(structure: StateSet, state: int) -> str:
    members = ", ".join(structure.named(structure.states[state]))
    is_short = max(structure.n_levels) == 2 and len(members) <= _LONGEST_SET
    return f"{{{members}}}" if is_short else structure.labels[state]


def depths(covers: Array) -> Array:
    """The length of the longest chain below each element."""
    depth = np.zeros(len(covers), dtype=int)
    while ((deeper := (covers * (depth[:, None] + 1)).max(axis=0)) > depth).any():
        depth = deeper
    return depth


def horizontal_positions(covers: Array, layer: Array) -> Array:
    """Sweep up and down, ordering each layer by the mean position of its neighbours, to reduce crossings."""
    layers = [np.flatnonzero(layer == level) for level in range(layer.max() + 1)]
    x, linked, widest = np.zeros(len(layer)), covers | covers.T, max(map(len, layers))
    for members in (layers + layers[::-1]) * 6:
        pull = linked[members] @ x / linked[members].sum(axis=1).clip(1)
        spacing = (widest / len(members)) ** 0.4
        x[members[np.argsort(pull, kind="stable")]] = (np.arange(len(members)) - (len(members) - 1) / 2) * spacing
    # A lone state steps aside, or an edge that skips its layer would run through it.
    skipped = {level for low, high in np.argwhere(covers) for level in range(layer[low] + 1, layer[high])}
    for level in skipped:
        x[layers[level]] += (len(layers[level]) == 1) * 0.3 * (-1) ** level
    return x


def with_waypoints(covers: Array, layer: Array) -> tuple[Array, Array]:
    """The same with a further element wherever an edge passes a layer, so that every edge joins neighbouring ones."""
    edges, layers = [], layer.tolist()
    for low, high in np.argwhere(covers).tolist():
        for level in range(layers[low] + 1, layers[high]):
            edges.append((low, low := len(layers)))
            layers.append(level)
        edges.append((low, high))
    joined = np.zeros((len(layers),) * 2, dtype=bool)
    joined[tuple(np.array(edges, dtype=int).reshape(-1, 2).T)] = True
    return joined, np.array(layers)
