"""The simple learning model (SLM) in plain PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def slm(responses, states, items=None, counts=None):
    """Build the model on a learning space, with the states summed out.

    responses: (row, item) of 0, 1 and NaN; states: (state, item) of 0 and 1.
    """
    responses, states = np.asarray(responses, dtype=float), np.asarray(states, dtype=int)
    n_items, known = states.shape[1], set(map(tuple, states))
    fringe = np.array([[tuple(state + step) in known for step in np.eye(n_items, dtype=int)] for state in states])
    patterns, pattern_of_row = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_inverse=True)
    frequencies = np.bincount(pattern_of_row, weights=counts)
    answers = np.hstack([patterns == 1, patterns == 0]).astype(float)
    with pm.Model(coords={"item": range(n_items) if items is None else list(items)}) as model:
        # Beta(1, 3) priors truncated to beta + eta < 1, as in blim.py.
        rates = pm.Dirichlet("rates", np.tile([1.0, 1.0, 3.0], (n_items, 1)))
        beta = pm.Deterministic("beta", rates[:, 0], dims="item")
        eta = pm.Deterministic("eta", rates[:, 1], dims="item")
        pm.Potential("rate_prior", 2 * pt.sum(pt.log1p(-beta) + pt.log1p(-eta) - pt.log(rates[:, 2])))
        g = pm.Beta("g", 1, 1, dims="item")

        log_pi = states @ pt.log(g) + fringe.astype(float) @ pt.log1p(-g)
        solves = states * (1 - beta) + (1 - states) * eta
        given_state = answers @ pt.concatenate([pt.log(solves), pt.log1p(-solves)], axis=1).T
        pm.Potential("likelihood", frequencies @ pt.logsumexp(given_state + log_pi, axis=1))
    return model
