"""Gradients of random linear combinations of all pattern probabilities, modulo a prime.

Such rows span the whole Jacobian. A random subset of the patterns does not: it often loses rank.
"""

import numpy as np

from kstbayes.arrays import Array, blocks
from kstbayes.ranks.modular import PRIME, inverse, matmul, random_residues, selected_sums, times
from kstbayes.structures.knowledge import KnowledgeStructure


def state_probabilities(structure: KnowledgeStructure, g: Array) -> Array:
    """The simple learning model's (node, state) probabilities from g as (item, node)."""
    pi = np.ones((g.shape[1], len(structure)), dtype=np.int64)
    for learned, mastered, ready in zip(g[:, :, None], structure.states.T, structure.outer_fringes.T, strict=True):
        pi = times(pi, np.where(mastered, learned, np.where(ready, PRIME + 1 - learned, 1)))
    return pi


def response_weights(booklets: Array, n_responses: int, rng: np.random.Generator) -> Array:
    """One functional for each row of `booklets`, as (row, item, 1, response). Weights of 1 sum an item out."""
    return np.where(booklets[:, :, None, None], random_residues(rng, *booklets.shape, 1, n_responses), 1)


def _by_level(error: Array, weights: Array) -> Array:
    return times(weights, error).sum(axis=-1) % PRIME


def _by_state(states: Array, by_level: Array) -> Array:
    term = np.ones((len(by_level), len(states)), dtype=np.int64)
    for q in np.flatnonzero((by_level != 1).any(axis=(0, 2))):
        term = times(term, by_level[:, q, states[:, q]])
    return term


def state_gradients(states: Array, error: Array, pi: Array, weights: Array) -> tuple[Array, Array]:
    """Gradients of the functionals with these `response_weights` in `error` and in free state probabilities."""
    by_level = _by_level(error, weights)
    d_pi = _by_state(states, by_level)
    joint = times(d_pi, pi)
    mass = np.stack([selected_sums(joint, states == level) for level in range(error.shape[1])], axis=-1)
    return times(times(mass, inverse(by_level))[..., None], weights), d_pi


def learning_gradients(
    structure: KnowledgeStructure | None, error: Array, g: Array, node_weights: Array, weights: Array
) -> tuple[Array, Array]:
    """The same in `error` (item, level, response) and `g` (item, node) of a mixture of learning models.

    None stands for the power set, whose states are never listed.
    """
    by_level = _by_level(error, weights)
    if structure is None:
        d_level, d_g = _independent(by_level, g, node_weights)
    else:
        pi = times(state_probabilities(structure, g), node_weights[:, None])
        parts = [_listed(structure, by_level[part], g, pi) for part in blocks(len(weights), pi.size)]
        d_level, d_g = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
    return times(d_level[..., None], weights), d_g


def _independent(by_level: Array, g: Array, node_weights: Array) -> tuple[Array, Array]:
    gap = (by_level[..., 1:] - by_level[..., :1]) % PRIME
    factors = (by_level[..., :1] + times(gap, g)) % PRIME
    others = times(times(node_weights, *factors.swapaxes(0, 1))[:, None], inverse(factors))
    mastered = times(others, g).sum(axis=-1)
    return np.stack([others.sum(axis=-1) - mastered, mastered], axis=-1) % PRIME, times(others, gap)


def _listed(structure: KnowledgeStructure, by_level: Array, g: Array, pi: Array) -> tuple[Array, Array]:
    joint = times(_by_state(structure.states, by_level)[:, None], pi)  # (row, node, state)
    mastered = selected_sums(joint, structure.states).swapaxes(1, 2)
    ready = selected_sums(joint, structure.outer_fringes).swapaxes(1, 2)
    d_g = (times(mastered, inverse(g)) - times(ready, inverse(PRIME + 1 - g))) % PRIME
    with_item = mastered.sum(axis=-1)
    mass = np.stack([joint.sum(axis=(1, 2))[:, None] - with_item, with_item], axis=-1) % PRIME
    return times(mass, inverse(by_level)), d_g


def learning_tangent(structure: KnowledgeStructure, g: Array, d_g: Array) -> Array:
    """The change of the simple learning model's state probabilities when g changes by `d_g`."""
    up = selected_sums(times(d_g, inverse(g)), structure.states.T)
    down = selected_sums(times(d_g, inverse(PRIME + 1 - g)), structure.outer_fringes.T)
    return times(state_probabilities(structure, g[:, None])[0], (up - down) % PRIME)


def generic_combination(basis: Array) -> Array:
    """A vector of the rows' span that is nonzero wherever any vector of the span is."""
    return matmul(random_residues(np.random.default_rng(1), 1, len(basis)), basis)[0]
