"""The MissBLIM, in which omitting an item depends on mastery, in plain PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def missblim(responses, states, concentration=1.0):
    """Build the model, with the knowledge states summed out.

    responses: (person, item) of 0, 1, 2 for an omitted item and NaN for one that was not given.
    """
    responses, states = np.asarray(responses, dtype=float), np.asarray(states, dtype=int)
    patterns, frequencies = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_counts=True)
    answers = np.hstack([patterns == 0, patterns == 1, patterns == 2]).astype(float)
    coords = {"item": range(states.shape[1]), "state": ["".join(map(str, state)) for state in states]}
    with pm.Model(coords=coords) as model:
        # Beta(1, 3) priors truncated to beta + eta < 1, as in blim.py.
        rates = pm.Dirichlet("rates", np.tile([1.0, 1.0, 3.0], (states.shape[1], 1)))
        beta = pm.Deterministic("beta", rates[:, 0], dims="item")
        eta = pm.Deterministic("eta", rates[:, 1], dims="item")
        pm.Potential("rate_prior", 2 * pt.sum(pt.log1p(-beta) + pt.log1p(-eta) - pt.log(rates[:, 2])))
        omit_mastered = pm.Beta("omit_mastered", 1, 3, dims="item")
        omit_unmastered = pm.Beta("omit_unmastered", 1, 3, dims="item")
        if concentration is None:  # learned, as kstbayes does by default
            concentration = pm.LogNormal("alpha", np.log(0.5), 1)
        pi = pm.Dirichlet("pi", np.ones(len(states)) * concentration, dims="state")

        solves = states * (1 - beta) + (1 - states) * eta
        omits = states * omit_mastered + (1 - states) * omit_unmastered
        outcomes = pt.concatenate([(1 - omits) * (1 - solves), (1 - omits) * solves, omits], axis=1)
        pm.Potential("likelihood", frequencies @ pt.logsumexp(answers @ pt.log(outcomes).T + pt.log(pi), axis=1))
    return model
