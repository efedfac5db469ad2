"""The basic local independence model (BLIM) in plain PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def blim(responses, states, items=None, counts=None, concentration=1.0):
    """Build the model, with the knowledge states summed out.

    responses: (row, item) of 0, 1 and NaN; counts: persons in each row; states: (state, item) of 0 and 1.
    """
    responses, states = np.asarray(responses, dtype=float), np.asarray(states, dtype=int)
    patterns, pattern_of_row = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_inverse=True)
    frequencies = np.bincount(pattern_of_row, weights=counts)
    answers = np.hstack([patterns == 1, patterns == 0]).astype(float)  # a missing answer is neither
    coords = {
        "item": range(states.shape[1]) if items is None else list(items),
        "state": ["".join(map(str, state)) for state in states],
    }
    with pm.Model(coords=coords) as model:
        # Two Beta(1, 3) priors, truncated to beta + eta < 1. The potential turns the Dirichlet's
        # density (1 - beta - eta)^2 into theirs, ((1 - beta) (1 - eta))^2.
        rates = pm.Dirichlet("rates", np.tile([1.0, 1.0, 3.0], (states.shape[1], 1)))
        beta = pm.Deterministic("beta", rates[:, 0], dims="item")
        eta = pm.Deterministic("eta", rates[:, 1], dims="item")
        pm.Potential("rate_prior", 2 * pt.sum(pt.log1p(-beta) + pt.log1p(-eta) - pt.log(rates[:, 2])))
        if concentration is None:  # learned, as kstbayes does by default
            concentration = pm.LogNormal("alpha", np.log(0.5), 1)
        pi = pm.Dirichlet("pi", np.ones(len(states)) * concentration, dims="state")

        solves = states * (1 - beta) + (1 - states) * eta
        given_state = answers @ pt.concatenate([pt.log(solves), pt.log1p(-solves)], axis=1).T
        pm.Potential("likelihood", frequencies @ pt.logsumexp(given_state + pt.log(pi), axis=1))
    return model
