"""The polytomous local independence model (PoLIM) in plain PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def polim(responses, states, items=None, counts=None, concentration=1.0):
    """Build the model, with the states summed out.

    responses: (row, item) of levels from 0 and NaN; states: (state, item) of levels.
    Row u of an item's error matrix is the distribution of responses at true level u.
    """
    responses, states = np.asarray(responses, dtype=float), np.asarray(states, dtype=int)
    patterns, pattern_of_row = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_inverse=True)
    frequencies = np.bincount(pattern_of_row, weights=counts)
    n_levels = states.max(axis=0) + 1
    answers = np.hstack([patterns[:, [q]] == np.arange(n) for q, n in enumerate(n_levels)]).astype(float)
    coords = {
        "item": range(len(n_levels)) if items is None else list(items),
        "state": ["".join(map(str, state)) for state in states],
        "level": range(n_levels.max()),
        "response": range(n_levels.max()),
    }
    with pm.Model(coords=coords) as model:
        error = pt.zeros((len(n_levels), n_levels.max(), n_levels.max()))
        for n in np.unique(n_levels):  # one variable for all items with n levels
            alike = np.flatnonzero(n_levels == n)
            matrices = pm.Dirichlet(f"error_{n}", np.tile(1 + 2 * np.eye(n), (len(alike), 1, 1)))
            # Column dominance: each response is likeliest for the level that it names.
            dominant = pt.all(pt.eq(pt.argmax(matrices, axis=1), np.arange(n)))
            pm.Potential(f"dominance_{n}", pt.switch(dominant, 0.0, -np.inf))
            error = error[alike, :n, :n].set(matrices)
        pm.Deterministic("error", error, dims=("item", "level", "response"))
        if concentration is None:  # learned, as kstbayes does by default
            concentration = pm.LogNormal("alpha", np.log(0.5), 1)
        pi = pm.Dirichlet("pi", np.ones(len(states)) * concentration, dims="state")

        by_state = pt.concatenate([error[q, states[:, q], :n] for q, n in enumerate(n_levels)], axis=1)
        pm.Potential("likelihood", frequencies @ pt.logsumexp(answers @ pt.log(by_state).T + pt.log(pi), axis=1))
    return model
