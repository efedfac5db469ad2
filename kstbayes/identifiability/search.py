"""Walk along flat directions to the extremes of a quantity, for many draws at once.

The walk is a log-barrier method. Every point that it visits is admissible and fits equally well, so
the ranges that it finds lie inside the true ones. The barrier is log(slack) - slack; without the
second term it would drive slopes, which have no upper limit, to infinity.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from kstbayes.arrays import Array
from kstbayes.ranks.flat import equilibrated, tangent_coordinates
from kstbayes.spec.model import Spec
from kstbayes.spec.probes import probe_jacobian, probe_values
from kstbayes.tradeoffs.base import TradeOff

_LEEWAY = 1e-6  # nearly empty states may dip this far below 0, or they would pin the walk in place
_RESIDUAL = 1e-6  # the largest accepted change of a probe's log probability
_LARGEST_STEP, _SMALLEST_STEP = 0.5, 1e-7
# Of the barrier, which keeps a walk that far from its end.
_FIRST_WEIGHT, _LAST_WEIGHT, _WEIGHT_FACTOR = 1e-1, 1e-6, 0.1
_CENTRED_BELOW = 1.0  # the gain, in barrier weights, that a full Newton step still promises
_CENTRING_STEPS, _MOST_STEPS = 16, 400
TYPICAL_STEPS = 40
# From the numbers of some walks and their points, (walk, any, coordinate), to their heights, (walk, any).
type Objective = Callable[[Array, Array], Array]


class Manifold(Protocol):
    """The points that fit as well as a batch of starting points."""

    def directions(self, at: Array) -> Array:
        """Tangents at each point, (point, direction, coordinate)."""

    def move(self, at: Array, amounts: Array) -> Array:
        """Points on the manifold near ``at + amounts @ directions``; NaN where there is none."""


class TradeOffManifold:
    """Follows the model's own transformations, which are exact."""

    def __init__(self, spec: Spec, moves: Sequence[TradeOff]) -> None:
        self._spec, self._moves = spec, moves

    def directions(self, at: Array) -> Array:
        spec, point = self._spec, self._spec.at(at)
        return np.stack([tangent_coordinates(spec, point, move.tangent(point)) for move in self._moves], 1)

    def move(self, at: Array, amounts: Array) -> Array:
        point = self._spec.at(at)
        for move, t in zip(self._moves, amounts.T, strict=True):
            point = move.apply(point, t)
        return self._spec.coordinates(point)


class LikelihoodManifold:
    """Steps along the Jacobian's null space and then restores the probes' probabilities by Gauss-Newton."""

    def __init__(self, spec: Spec, probes: Array, dimension: int, origin: Array) -> None:
        self._spec, self._probes, self._dimension = spec, probes, dimension
        self._target = self._values(origin)

    def _values(self, at: Array) -> Array:
        return probe_values(self._spec, self._spec.at(at), self._probes).clip(-1e6)

    def directions(self, at: Array) -> Array:
        jacobian, rows, columns = equilibrated(probe_jacobian(self._spec, self._spec.at(at), self._probes))
        jacobian = np.nan_to_num(jacobian)  # one point that overflows must not stop the batch
        # The dimension is known exactly, so the cheaper normal equations are accurate enough here.
        squares, vectors = np.linalg.eigh(jacobian.swapaxes(1, 2) @ jacobian)
        flat, steep = vectors[..., : self._dimension], vectors[..., self._dimension :]
        inverse = (steep / (squares[:, None, self._dimension :] + 1e-14)) @ steep.swapaxes(1, 2) / columns[..., None]
        self._correct = lambda residual: (inverse @ (jacobian.swapaxes(1, 2) @ (residual / rows)[..., None]))[..., 0]
        tangents = flat.swapaxes(1, 2) / columns[:, None]
        self._tangents = tangents / np.abs(tangents).max(axis=2, keepdims=True)
        return self._tangents

    def move(self, at: Array, amounts: Array) -> Array:
        at = at + (amounts[:, None] @ self._tangents)[:, 0]
        for _ in range(5):
            at = at - self._correct(self._values(at) - self._target)
        return np.where(np.abs(self._values(at) - self._target).max(axis=1, keepdims=True) < _RESIDUAL, at, np.nan)


def _slack(spec: Spec, at: Array) -> Array:
    point = spec.at(at)
    return spec.slack(point | ({"pi": point["pi"] + _LEEWAY} if "pi" in point else {}))


def centre(spec: Spec, manifold_of: Callable[[Array], Manifold], start: Array) -> Array:
    """Move points away from the boundary, so that later walks start freely."""
    return climb(spec, manifold_of, start, lambda _, at: np.zeros(at.shape[:-1]), _CENTRING_STEPS)[0]


def climb(
    spec: Spec,
    manifold_of: Callable[[Array], Manifold],
    start: Array,
    objective: Objective,
    most_steps: int = _MOST_STEPS,
) -> tuple[Array, Array]:
    """Maximise each walk's own objective, and say which walks converged. `manifold_of` takes the walks' numbers.

    A walk lowers its barrier only once it has reached the best point under the present one.
    """
    at, walks = start.copy(), np.arange(len(start))
    weight, radius = np.full(len(at), _FIRST_WEIGHT), np.full(len(at), _LARGEST_STEP)
    manifold = manifold_of(walks)
    with np.errstate(all="ignore"):  # a step that leaves the domain gives NaN and is rejected
        for _ in range(most_steps):
            at[walks], radius[walks], is_centred = _step(
                spec, manifold, partial(objective, walks), at[walks], weight[walks, None], radius[walks]
            )
            weight[walks[is_centred]] *= _WEIGHT_FACTOR
            going = np.flatnonzero(weight > _LAST_WEIGHT / 2)
            if len(going) == 0:
                break
            if len(going) < len(walks):
                walks, manifold = going, manifold_of(going)
    return at, weight < _LAST_WEIGHT / 2


def _step(
    spec: Spec, manifold: Manifold, objective: Callable[[Array], Array], at: Array, weight: Array, radius: Array
) -> tuple[Array, Array, Array]:
    """The new points and step radii, and which points were as good as their barrier allows."""
    slack, height, tangents = _slack(spec, at).clip(1e-100), objective(at[:, None]), manifold.directions(at)
    rates = (_slack(spec, at[:, None] + tangents) - slack[:, None]) / slack[:, None]
    gain = (objective(at[:, None] + 1e-7 * tangents) - height) / 1e-7
    amounts, promise = _newton_step(rates, gain / weight + (rates @ (1 - slack)[..., None])[..., 0], radius)
    shrinking = -(amounts[:, None] @ rates)[:, 0].min(axis=1, initial=0)
    amounts /= np.maximum(1, shrinking / 0.8)[:, None]
    proposal = manifold.move(at, amounts)
    new_slack = _slack(spec, proposal)
    barrier = np.log(new_slack / slack) - (new_slack - slack)
    merit = (objective(proposal[:, None]) - height) / weight + barrier.sum(axis=1, keepdims=True)
    accepted = (merit > -1e-9) & np.isfinite(proposal).all(axis=1, keepdims=True)
    shorter = np.nan_to_num(np.linalg.norm(amounts, axis=1)).clip(1e-12) / 3
    radius = np.where(accepted[:, 0], np.minimum(_LARGEST_STEP, 1.5 * radius), shorter)
    return np.where(accepted, proposal, at), radius, (promise < _CENTRED_BELOW) | (radius < _SMALLEST_STEP)


def _newton_step(rates: Array, gradient: Array, radius: Array) -> tuple[Array, Array]:
    """The barrier's Newton step, damped to about `radius`, and the gain that it promises undamped.

    Damping shortens only its part along the boundary.
    """
    curvature, identity = rates @ rates.swapaxes(1, 2), np.eye(gradient.shape[1])
    curvature += 1e-12 * identity * curvature
    damping, promises = np.full(len(radius), 1e-3), []
    for _ in range(3):
        step = np.linalg.solve(curvature + damping[:, None, None] * identity, gradient[..., None])[..., 0]
        length = np.linalg.norm(step, axis=1).clip(1e-100)
        promises.append((step * gradient).sum(axis=1))
        # The curvature along the step, which more damping must outweigh.
        damping += promises[-1] / length**2 * (length / radius - 1).clip(0) / 2
    return step / np.maximum(1, length / radius)[:, None], promises[0]
