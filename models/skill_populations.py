"""DINA with independent or higher-order skills, also on a hierarchy, in plain PyMC."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def dina_with_population(responses, q_matrix, hierarchy=(), higher_order=False, n_nodes=31):
    """Build the model, with the skill profiles and any ability summed out.

    responses: (row, item) of 0, 1 and NaN; hierarchy: pairs (before, after) of skills, numbered from 0.
    Whoever has a skill's prerequisites has it with probability g, which may be a curve in a normal ability.
    """
    responses, q_matrix = np.asarray(responses, dtype=float), np.asarray(q_matrix, dtype=int)
    n_items, n_skills = q_matrix.shape
    profiles = np.array(list(itertools.product((0, 1), repeat=n_skills)))
    accessible = np.ones_like(profiles)
    for before, after in hierarchy:
        accessible[:, after] &= profiles[:, before]
    allowed = (profiles <= accessible).all(axis=1)
    profiles, missed = profiles[allowed], (accessible - profiles)[allowed]
    states = (profiles @ q_matrix.T == q_matrix.sum(axis=1)).astype(int)

    patterns, frequencies = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_counts=True)
    answers = np.hstack([patterns == 1, patterns == 0]).astype(float)
    with pm.Model(coords={"item": range(n_items), "skill": range(n_skills)}) as model:
        # Beta(1, 3) priors truncated to beta + eta < 1, as in blim.py.
        rates = pm.Dirichlet("rates", np.tile([1.0, 1.0, 3.0], (n_items, 1)))
        slip, guess = rates[:, 0], rates[:, 1]
        pm.Potential("rate_prior", 2 * pt.sum(pt.log1p(-slip) + pt.log1p(-guess) - pt.log(rates[:, 2])))
        if higher_order:
            theta = np.linspace(-6, 6, n_nodes)
            a, b = pm.LogNormal("a", 0, 0.5, dims="skill"), pm.Normal("b", 0, 2, dims="skill")
            g, weights = pt.sigmoid(a * (theta[:, None] - b)), np.exp(-0.5 * theta**2)
        else:
            g, weights = pm.Beta("g", 1, 1, dims="skill")[None], np.ones(1)
        by_node = pt.exp(pt.log(g) @ profiles.T + pt.log1p(-g) @ missed.T)
        pi = pm.Deterministic("pi_profile", weights / weights.sum() @ by_node)

        solves = states * (1 - slip) + (1 - states) * guess
        given_profile = answers @ pt.concatenate([pt.log(solves), pt.log1p(-solves)], axis=1).T
        pm.Potential("likelihood", frequencies @ pt.logsumexp(given_profile + pt.log(pi), axis=1))
    return model
