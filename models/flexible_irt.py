"""The 2PL with flexible abilities in plain PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

KNOTS = np.array([-1.645, -0.994, -0.332, 0.332, 0.994, 1.645])
SMOOTHNESS = 0.15


def stretched(z, bends):
    """A line through 0 whose slope is multiplied by a bend at each knot, with the corners rounded."""
    slopes = pt.concatenate([[1.0], pt.cumprod(bends)])
    corners = SMOOTHNESS * (np.logaddexp(0, (z[:, None] - KNOTS) / SMOOTHNESS) - np.logaddexp(0, -KNOTS / SMOOTHNESS))
    return z + corners @ pt.diff(slopes)


def flexible_irt(responses, n_nodes=41):
    """Build the model. An ability is a standard normal z, stretched; z = -1 and 1 stay two units apart.

    responses: (person, item) of 0, 1 and NaN.
    """
    responses = np.asarray(responses, dtype=float)
    patterns, frequencies = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_counts=True)
    answers = np.hstack([patterns == 1, patterns == 0]).astype(float)
    z = np.linspace(-6, 6, n_nodes)
    log_weights = -0.5 * z**2 - np.log(np.exp(-0.5 * z**2).sum())
    with pm.Model(coords={"item": range(responses.shape[1])}) as model:
        a, b = pm.LogNormal("a", 0, 0.5, dims="item"), pm.Normal("b", 0, 2, dims="item")
        bends = pm.LogNormal("theta_bend", 0, 0.6, shape=len(KNOTS))
        low, high = stretched(np.array([-1.0, 1.0]), bends)
        logits = a * (2 * stretched(z, bends)[:, None] / (high - low) - b)
        given_node = answers @ pt.concatenate([-pt.softplus(-logits), -pt.softplus(logits)], axis=1).T
        pm.Potential("likelihood", frequencies @ pt.logsumexp(given_node + log_weights, axis=1))
    return model
