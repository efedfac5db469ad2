"""Closed-form bounds for graded binary items, read off at the zero corner.

The zero corner is the point of the identified set where every graded error rate is 0. Lowering one
rate only makes room for the others, so each ridge is longest there.
"""

from collections.abc import Sequence

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.spec.model import Spec
from kstbayes.structures.states import Step
from kstbayes.tradeoffs.base import rate_room
from kstbayes.tradeoffs.level_moves import LevelMove

_LARGEST_RATIO = 1e12  # keeps an item informative at the far end of a ridge whose sources are empty


def zero_corner(moves: Sequence[LevelMove], point: Point) -> Point:
    """The equivalent point at which all graded error rates are 0."""
    for move in moves:
        point = move.apply(point, rate_room(point["error"], move.item, move.step.level))
        point["error"][..., move.item, move.step.level, :2] = np.arange(2) == move.step.level
    return point


def _ratio(move: LevelMove, corner: Point) -> Array:
    return move.smallest_ratio(corner["pi"]).clip(0, _LARGEST_RATIO)


def far_end(move: LevelMove, corner: Point) -> Point:
    """The point at which this move's error rate takes its sharp upper bound."""
    end = move.apply(corner, -np.log1p(_ratio(move, corner)))
    return end | {"pi": end["pi"].clip(0)}


def _outer_bounds(pi: Array, steps: Sequence[tuple[Step, Array]]) -> tuple[Array, Array]:
    lower, upper = pi.copy(), pi.copy()
    for step, ratio in steps:
        upper[..., step.sources] = (upper[..., step.sources] * (1 + ratio[..., None])).clip(0, 1)
        lower[..., step.targets] -= ratio[..., None] * pi[..., step.sources]
    return lower.clip(0), upper


def state_bounds(moves: Sequence[LevelMove], corner: Point) -> tuple[Array, Array]:
    """Outer bounds on the probabilities of the classes over the whole identified set."""
    ratios = [_ratio(move, corner) for move in moves]
    return _outer_bounds(corner["pi"], [(own, r) for move, r in zip(moves, ratios, strict=True) for own in move.steps])


def occasion_bounds(moves: Sequence[LevelMove], corner: Point, pi: Array) -> tuple[Array, Array]:
    """The same for the states at each occasion, whose probabilities at the corner are `pi`."""
    return _outer_bounds(pi, [(move.step, _ratio(move, corner)) for move in moves])


def person_state_bounds(
    spec: Spec, moves: Sequence[LevelMove], witnesses: list[Point], patterns: Patterns
) -> tuple[Array, Array]:
    """Outer bounds on P(state | pattern), from the zero corner followed by each move's `far_end`."""
    corner, *ends = witnesses
    # Each answer is likeliest, and least likely, with its item's graded rates at one end or the other.
    errors = np.stack([point["error"] for point in (corner, *ends)])
    lower, upper = np.empty((2, len(errors[0]), len(patterns.values), spec.n_classes))
    sides = list(
        zip((lower, upper), state_bounds(moves, corner), (errors.min(axis=0), errors.max(axis=0)), strict=True)
    )
    for group, at, own in patterns.by_group:
        member = spec.members[group]
        log_total = member.mixture(spec.in_group(corner, group)).likelihood_ratios(own.values)[0][..., None]
        for bound, pi, error in sides:
            mixture = member.mixture(spec.in_group({"pi": pi, "error": error}, group))
            with np.errstate(divide="ignore"):
                logged = np.log(mixture.weights)[..., None, :] + mixture.class_log_likelihoods(own.values)
            bound[:, at] = np.exp(np.minimum(logged - log_total, 0))
    return lower, np.minimum(upper, 1 - lower.sum(axis=-1, keepdims=True) + lower)
