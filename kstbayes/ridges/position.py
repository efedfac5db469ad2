"""Where a draw lies on a ridge, as a quantile of the density that it should follow there.

Along a ridge the likelihood is constant, so the posterior is the prior times the move's determinant.
"""

import numpy as np
from scipy import special

from kstbayes.arrays import Array, Point, batch_size, blocks, take
from kstbayes.spec.model import Spec
from kstbayes.tradeoffs.base import TradeOff, spread_over

_FARTHEST = 25.0  # stands for an infinite end; every prior has vanished by then
# Each side of the draw is integrated over the logit of the share of the way to its end. There a power
# law at either end is a straight line, which the integration takes exactly.
_LOGITS = np.concatenate([np.linspace(-6, 6, 25), [7, 8, 9.5, 11, 14, 18, 22]])
_NEAR_SHARES = np.linspace(0, 1, 24) ** 1.5  # dense where the other end is felt first
N_NODES = 2 * (len(_LOGITS) + len(_NEAR_SHARES))


def ridge_cdf(spec: Spec, move: TradeOff, points: Point) -> Array:
    """For each point, the conditional probability of t < 0. Over any posterior's draws it is uniform."""
    cells = N_NODES * sum(values[0].size for values in points.values())
    parts = [take(points, part) for part in blocks(batch_size(points), cells, 1_000_000)]
    with np.errstate(all="ignore"):  # nodes that rounding puts outside the domain count as density 0
        return np.concatenate([_cdf(spec, move, part) for part in parts])


def _cdf(spec: Spec, move: TradeOff, points: Point) -> Array:
    ends = np.nan_to_num(np.stack(move.interval(points), axis=1), neginf=-_FARTHEST, posinf=_FARTHEST)
    length = np.abs(ends).clip(1e-300)
    # If the other end is very close, its singularity shapes the density on this side too.
    nearest = np.log((length[:, ::-1] / length).clip(1e-300, 1)) - 10
    near = nearest[..., None] + (-6.5 - nearest[..., None]) * _NEAR_SHARES
    logits = np.concatenate([near, np.broadcast_to(_LOGITS, (*ends.shape, len(_LOGITS)))], axis=-1)
    t = ends[..., None] * special.expit(logits)
    points = take(points, np.s_[:, None, None])
    density = move.log_prior_along(spec, points, t) + move.log_det(spread_over(points, t), t)
    density += np.log(length)[..., None] + special.log_expit(logits) + special.log_expit(-logits)
    density = np.where(np.isfinite(density), density, -np.inf)
    density = (density - density.max(axis=(1, 2), keepdims=True)).clip(-700)

    rise, height = np.diff(density), np.exp(density)
    mass = (np.diff(logits) * np.maximum(height[..., 1:], height[..., :-1]) * special.exprel(-np.abs(rise))).sum(
        axis=-1
    )
    mass += height[..., -1] * (_LOGITS[-1] - _LOGITS[-2]) / (-rise[..., -1]).clip(1e-2)
    return mass[:, 0] / mass.sum(axis=1)


def distance_from_uniform(values: Array) -> float:
    """The Kolmogorov distance."""
    gaps = np.sort(values, axis=None) - np.arange(values.size) / values.size
    return float(max(gaps.max(), 1 / values.size - gaps.min()))
