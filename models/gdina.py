"""Monotone G-DINA, and its additive forms ACDM, LLM and R-RUM, in plain PyMC."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def subsets(size):
    """Rows of 0 and 1, smaller sets first."""
    return sorted(itertools.product((1, 0), repeat=size), key=sum)


def saturated(name, size):
    """A success probability for each reduced profile, each Beta(1/2, 1/2), truncated to rise with every skill."""
    # Each takes a share of the room above the smaller profiles, and the potential undoes that change of variables.
    shares, success, rooms = pm.Uniform(name, shape=2**size), {}, []
    for own in subsets(size):
        below = [success[other] for other in success if np.all(np.less_equal(other, own))]
        least = pt.max(pt.stack(below)) if below else 0.0
        success[own] = least + (1 - least) * shares[len(success)]
        rooms.append(1 - least)
    prior = pm.logp(pm.Beta.dist(0.5, 0.5), pt.stack(list(success.values())))
    pm.Potential(f"{name} prior", pt.sum(prior + pt.log(pt.stack(rooms))))
    return success


def additive(name, size, rule):
    """The skills' effects add up: in the probability, in its logit or in its logarithm."""
    profiles = np.array(subsets(size))
    if rule == "ACDM":  # the intercept, the effects, and what is left of 1
        parts = pm.Dirichlet(name, np.ones(size + 2))
        success = parts[0] + profiles @ parts[1:-1]
    elif rule == "LLM":  # uniform in the success without any skill and with each alone
        guess = pm.Beta(name, 1, size + 1)
        alone = guess + (1 - guess) * pm.Uniform(f"{name} gains", shape=size)
        success = pt.sigmoid(pm.math.logit(guess) + profiles @ (pm.math.logit(alone) - pm.math.logit(guess)))
    else:  # the success with all skills, times a penalty for each that is lacking
        penalties = pm.Uniform(f"{name} penalties", shape=size)
        success = pm.Beta(name, size + 1, 1) * pt.exp((1 - profiles) @ pt.log(penalties))
    return {own: success[row] for row, own in enumerate(subsets(size))}


def gdina(responses, qmatrix, rule="GDINA", concentration=1.0):
    """Build the model, with the skill profiles summed out.

    responses: (person, item) of 0, 1 and NaN; qmatrix: (item, skill) of 0 and 1.
    """
    responses, qmatrix = np.asarray(responses, dtype=float), np.asarray(qmatrix, dtype=bool)
    patterns, frequencies = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_counts=True)
    answers = np.hstack([patterns == 1, patterns == 0]).astype(float)
    profiles, is_single = np.array(subsets(qmatrix.shape[1])), qmatrix.sum(axis=1) == 1
    with pm.Model(coords={"profile": ["".join(map(str, own)) for own in profiles]}) as model:
        # Items with one skill have the priors of blim.py.
        rates = pm.Dirichlet("rates", np.tile([1.0, 1.0, 3.0], (is_single.sum(), 1)))
        pm.Potential("rate_prior", 2 * pt.sum(pt.log1p(-rates[:, 0]) + pt.log1p(-rates[:, 1]) - pt.log(rates[:, 2])))
        solves = pt.zeros((len(profiles), len(qmatrix)))
        mastered = profiles @ qmatrix[is_single].T
        solves = solves[:, is_single].set(mastered * (1 - rates[:, 0]) + (1 - mastered) * rates[:, 1])
        for item in np.flatnonzero(~is_single):
            name, size = f"item {item}", int(qmatrix[item].sum())
            success = saturated(name, size) if rule == "GDINA" else additive(name, size, rule)
            solves = solves[:, item].set(pt.stack([success[tuple(own)] for own in profiles[:, qmatrix[item]]]))
        pm.Deterministic("success", solves)
        if concentration is None:  # learned, as kstbayes does by default
            concentration = pm.LogNormal("alpha", np.log(0.5), 1)
        pi = pm.Dirichlet("pi", np.ones(len(profiles)) * concentration, dims="profile")

        given_profile = answers @ pt.concatenate([pt.log(solves), pt.log1p(-solves)], axis=1).T
        pm.Potential("likelihood", frequencies @ pt.logsumexp(given_profile + pt.log(pi), axis=1))
    return model
