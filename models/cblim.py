"""The competence-based BLIM (DINA, with one or several strategies for an item) in plain PyMC."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def cblim(responses, strategies, item_of_strategy=None, profiles=None, items=None, counts=None, concentration=1.0):
    """Build the model, with the skill profiles summed out.

    strategies: (strategy, skill) of 0 and 1, a Q-matrix if each item has one; profiles: by default all.
    The Dirichlet prior is on the induced states, and is even within each state's class of profiles.
    """
    responses, strategies = np.asarray(responses, dtype=float), np.asarray(strategies, dtype=int)
    n_items = responses.shape[1]
    if profiles is None:
        profiles = list(itertools.product((0, 1), repeat=strategies.shape[1]))
    profiles = np.asarray(profiles, dtype=int)
    owner = np.eye(n_items)[np.arange(n_items) if item_of_strategy is None else item_of_strategy]
    mastered = (profiles @ strategies.T == strategies.sum(axis=1)) @ owner > 0
    # The likelihood sees a profile only through its state, so only the states are sampled.
    states, state_of_profile = np.unique(mastered.astype(int), axis=0, return_inverse=True)

    patterns, pattern_of_row = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_inverse=True)
    frequencies = np.bincount(pattern_of_row, weights=counts)
    answers = np.hstack([patterns == 1, patterns == 0]).astype(float)
    coords = {
        "item": range(n_items) if items is None else list(items),
        "state": ["".join(map(str, state)) for state in states],
        "profile": ["".join(map(str, profile)) for profile in profiles],
    }
    with pm.Model(coords=coords) as model:
        # Beta(1, 3) priors truncated to beta + eta < 1, as in blim.py.
        rates = pm.Dirichlet("rates", np.tile([1.0, 1.0, 3.0], (n_items, 1)))
        slip = pm.Deterministic("beta", rates[:, 0], dims="item")
        guess = pm.Deterministic("eta", rates[:, 1], dims="item")
        pm.Potential("rate_prior", 2 * pt.sum(pt.log1p(-slip) + pt.log1p(-guess) - pt.log(rates[:, 2])))
        if concentration is None:  # learned, as kstbayes does by default
            concentration = pm.LogNormal("alpha", np.log(0.5), 1)
        pi = pm.Dirichlet("pi", np.ones(len(states)) * concentration, dims="state")
        pm.Deterministic("pi_profile", (pi / np.bincount(state_of_profile))[state_of_profile], dims="profile")

        solves = states * (1 - slip) + (1 - states) * guess
        given_state = answers @ pt.concatenate([pt.log(solves), pt.log1p(-solves)], axis=1).T
        pm.Potential("likelihood", frequencies @ pt.logsumexp(given_state + pt.log(pi), axis=1))
    return model
