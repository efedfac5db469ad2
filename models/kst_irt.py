"""KST-IRT and the logistic 1PL to 4PL in plain PyMC. Here d is the slip probability."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def item_parameters(free):
    """Slope, difficulty, guessing and slipping; those not named in `free` are constants."""
    a = pm.LogNormal("a", 0, 0.5, dims="item") if "a" in free else 1.0
    b = pm.Normal("b", 0, 2, dims="item")
    if "c" in free and "d" in free:
        # Beta(1, 3) priors truncated to c + d < 1, as in blim.py.
        rates = pm.Dirichlet("rates", pt.ones_like(b)[:, None] * np.array([1.0, 1.0, 3.0]))
        c, d = (
            pm.Deterministic("c", rates[:, 0], dims="item"),
            pm.Deterministic("d", rates[:, 1], dims="item"),
        )
        pm.Potential("rate_prior", 2 * pt.sum(pt.log1p(-c) + pt.log1p(-d) - pt.log(rates[:, 2])))
    else:
        c, d = (pm.Beta(name, 1, 3, dims="item") if name in free else 0.0 for name in "cd")
    return a, b, c, d


def kst_irt(responses, states=None, items=None, counts=None, free="abcd", n_nodes=41):
    """Build the model with normal abilities integrated out on a grid.

    responses: (row, item) of 0, 1 and NaN; states: a learning space, or None for ordinary IRT.
    """
    responses = np.asarray(responses, dtype=float)
    n_items = responses.shape[1]
    patterns, pattern_of_row = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_inverse=True)
    frequencies = np.bincount(pattern_of_row, weights=counts)
    answers = np.hstack([patterns == 1, patterns == 0]).astype(float)
    nodes = np.linspace(-6, 6, n_nodes)[:, None]
    weights = np.exp(-0.5 * nodes[:, 0] ** 2) / np.exp(-0.5 * nodes**2).sum()
    with pm.Model(coords={"item": range(n_items) if items is None else list(items)}) as model:
        a, b, c, d = item_parameters(free)
        theta = nodes if "a" in free else nodes * pm.LogNormal("theta_sd", 0, 0.5)
        g = pt.sigmoid(a * (theta - b))
        if states is None:
            mastery, log_weights = g, np.log(weights)
        else:
            mastery = np.asarray(states, dtype=int)
            known = set(map(tuple, mastery))
            fringe = np.array([[tuple(k + step) in known for step in np.eye(n_items, dtype=int)] for k in mastery])
            log_weights = pt.log(weights @ pt.exp(pt.log(g) @ mastery.T + pt.log1p(-g) @ fringe.T.astype(float)))
        solves, fails = c + (1 - c - d) * mastery, d + (1 - c - d) * (1 - mastery)
        given_class = answers @ pt.log(pt.concatenate([solves, fails], axis=1)).T
        pm.Potential("likelihood", frequencies @ pt.logsumexp(given_class + log_weights, axis=1))
    return model


def irt_with_abilities(responses, items=None, free="abcd"):
    """The same posterior of the item parameters as ordinary IRT, with one sampled ability for each person."""
    responses = np.asarray(responses, dtype=int)
    coords = {
        "item": range(responses.shape[1]) if items is None else list(items),
        "person": range(len(responses)),
    }
    with pm.Model(coords=coords) as model:
        a, b, c, d = item_parameters(free)
        theta = pm.Normal("theta", dims="person")
        logit = a * ((theta if "a" in free else theta * pm.LogNormal("theta_sd", 0, 0.5))[:, None] - b)
        if "c" in free or "d" in free:
            pm.Bernoulli("responses", p=c + (1 - c - d) * pt.sigmoid(logit), observed=responses)
        else:
            pm.Bernoulli("responses", logit_p=logit, observed=responses)
    return model
