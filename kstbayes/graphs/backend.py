"""The functions of the formulas in PyTensor."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from kstbayes.backends import Backend

_FLOOR = 1e-100  # under a logarithm; its second derivative is still finite there

PYTENSOR = Backend(
    array=pt.as_tensor,
    exp=pt.exp,
    log=lambda x: pt.log(pt.maximum(x, _FLOOR)),
    sigmoid=pt.sigmoid,
    log_sigmoid=lambda z: -pt.softplus(-z),
    normal_cdf=lambda z: 0.5 * pt.erfc(-z / np.sqrt(2)),
    log_normal_cdf=lambda z: pm.logcdf(pm.Normal.dist(), z),
    softmax=lambda x: pt.special.softmax(x, axis=-1),
    stack=lambda parts, axis: pt.stack(pt.broadcast_arrays(*parts), axis),
    concatenate=lambda parts: pt.concatenate(parts, axis=-1),
    # Elementwise terms are fused, and a batch of tiny matrix products is not.
    mixed_rows=lambda shares, rows: pt.add(*(own[..., None] * rows[..., u, None, :] for u, own in enumerate(shares))),
)
