"""The BLIM with a distribution of states for each group and shared items, in plain PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def blim_groups(responses, groups, states, concentration=1.0, borrowed=0):
    """Build the model, with the knowledge states summed out.

    responses: (row, item) of 0, 1 and NaN; groups: each row's, numbered from 0; states: (state, item) of 0 and 1.
    Each group's prior gains `borrowed` persons from a common distribution. kstbayes's default is 10.
    """
    table, states = np.column_stack([groups, np.asarray(responses, dtype=float)]), np.asarray(states, dtype=int)
    rows, frequencies = np.unique(np.nan_to_num(table, nan=-1), axis=0, return_counts=True)
    group, patterns = rows[:, 0].astype(int), rows[:, 1:]
    answers = np.hstack([patterns == 1, patterns == 0]).astype(float)  # a missing answer is neither
    coords = {
        "group": range(group.max() + 1),
        "item": range(states.shape[1]),
        "state": ["".join(map(str, state)) for state in states],
    }
    with pm.Model(coords=coords) as model:
        # Two Beta(1, 3) priors, truncated to beta + eta < 1, as in blim.py.
        rates = pm.Dirichlet("rates", np.tile([1.0, 1.0, 3.0], (states.shape[1], 1)))
        beta = pm.Deterministic("beta", rates[:, 0], dims="item")
        eta = pm.Deterministic("eta", rates[:, 1], dims="item")
        pm.Potential("rate_prior", 2 * pt.sum(pt.log1p(-beta) + pt.log1p(-eta) - pt.log(rates[:, 2])))
        if concentration is None:  # learned, as kstbayes does by default
            concentration = pm.LogNormal("alpha", np.log(0.5), 1)
        shape = np.ones(len(states)) * concentration
        if borrowed:
            shape += borrowed * pm.Dirichlet("pi_common", np.full(len(states), min(1, borrowed / len(states))))
        pi = pm.Dirichlet("pi", shape, dims=("group", "state"))

        solves = states * (1 - beta) + (1 - states) * eta
        given_state = answers @ pt.concatenate([pt.log(solves), pt.log1p(-solves)], axis=1).T
        pm.Potential("likelihood", frequencies @ pt.logsumexp(given_state + pt.log(pi)[group], axis=1))
    return model
