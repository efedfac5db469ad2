"""Forward and backward moves of the BLIM, and the level-to-level moves of the PoLIM."""

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.parameters.rate_draws import SMALLEST
from kstbayes.parameters.simplex import Simplex
from kstbayes.spec.model import Spec
from kstbayes.structures.states import Step
from kstbayes.tradeoffs.base import TradeOff, mixed_row, row_tangent, spread_over


class LevelMove(TradeOff):
    """Trade one row of an item's error matrix against the probabilities of the states with that level.

    Positive t lowers the errors and moves probability from the step's sources to its targets.
    """

    item: int

    def __init__(self, name: str, pivot: str, step: Step, n_free: int, restrictions: Array, meaning: str = "") -> None:
        """`restrictions` has rows (level, response, level, response): the first entry exceeds the second."""
        self.name, self.pivot, self.item, self.meaning = name, pivot, step.item, meaning
        self.pinning_is_free = restrictions.max(initial=0) <= 1
        self.step, self.n_free, self.restrictions = step, n_free, restrictions
        self.steps: tuple[Step, ...] = (step,)  # among the classes, one after the other

    def smallest_ratio(self, pi: Array) -> Array:
        """The least pi(target) / pi(source) over the pairs."""
        sources = pi[..., self.step.sources]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.where(sources > 0, pi[..., self.step.targets] / sources, np.inf).min(axis=-1)

    def interval(self, point: Point) -> tuple[Array, Array]:
        own = point["error"][..., self.item : self.item + 1, :, :]
        change = row_tangent(own, 0, self.step.level, self.step.new_level)
        slack, speed = (self._margins(matrix[..., 0, :, :]) for matrix in (own, change))
        with np.errstate(divide="ignore", invalid="ignore"):
            limit = -slack / speed  # the e^t - 1 at which each margin is used up
            low = np.log1p(np.where(speed > 0, limit, -1).max(axis=-1).clip(-1, 0))
        high = np.log1p(np.where(speed < 0, limit, np.inf).min(axis=-1).clip(0))
        return np.maximum(low, -np.log1p(self.smallest_ratio(point["pi"]).clip(0))), high

    def _margins(self, matrix: Array) -> Array:
        u, r, v, s = self.restrictions.T
        return np.concatenate([matrix[..., self.step.level, :], matrix[..., u, r] - matrix[..., v, s]], axis=-1)

    def moved_pairs(self, step: Step, pi: Array, t: Array) -> tuple[Array, Array]:
        """The new probabilities of the sources and of the targets."""
        sources, t = pi[..., step.sources], t[..., None]
        return sources * np.exp(-t), pi[..., step.targets] - np.expm1(-t) * sources

    def moved_error(self, error: Array, t: Array) -> Array:
        """The new error matrices."""
        return mixed_row(error, self.item, self.step.level, self.step.new_level, t)

    def apply(self, point: Point, t: Array) -> Point:
        pi = point["pi"].copy()
        for step in self.steps:
            pi[..., step.sources], pi[..., step.targets] = self.moved_pairs(step, pi, t)
        return point | {"pi": pi, "error": self.moved_error(point["error"], t)}

    def tangent(self, point: Point) -> Point:
        pi = np.zeros_like(point["pi"])
        for step in self.steps:
            pi[..., step.targets] += point["pi"][..., step.sources]
            pi[..., step.sources] -= point["pi"][..., step.sources]
        return {
            "pi": pi,
            "error": row_tangent(point["error"], self.item, self.step.level, self.step.new_level),
        }

    def log_prior_along(self, spec: Spec, point: Point, t: Array) -> Array:
        # A move leaves most states alone.
        rates, states = spec.parameters
        assert isinstance(states, Simplex)
        density = rates.log_prior({"error": self.moved_error(spread_over(point, t)["error"], t)})
        powers = states.concentration(point) - 1
        for moved, pi in zip(
            (self.step.sources, self.step.targets), self.moved_pairs(self.step, point["pi"], t), strict=True
        ):
            density += np.vecdot(np.log(pi.clip(SMALLEST)), powers[..., moved])
        return density

    def log_det(self, point: Point, t: Array) -> Array:
        return (self.n_free - sum(len(step.sources) for step in self.steps)) * t
