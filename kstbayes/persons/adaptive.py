"""What is known of one person so far, and what further answers would add."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from kstbayes.arrays import Array, Point, evenly_spaced, take, thinned
from kstbayes.data.answers import MISSING
from kstbayes.likelihood.mixture import Mixture, level_indicators
from kstbayes.spec.model import Spec

_CELLS, _DRAWS = 300_000, (100, 2000)  # (draw, class) cells of one step
_COMPLETIONS = 300
TOLERANCE = 0.02


class ItemBank:
    """The items, and the population that a person comes from, at each draw. `spec` is that of the person's group."""

    def __init__(self, spec: Spec, points: Point, covariates: Array | None) -> None:
        cells = spec.n_classes * (len(spec.items) if spec.structure is None else 1)
        self.spec, self.points = spec, thinned(points, int(np.clip(_CELLS // cells, *_DRAWS)))
        self.covariates = covariates
        found = spec.mixture(self.points, covariates)
        self.mixture = Mixture(found.weights.reshape(len(found.emission), -1), found.emission, found.levels)
        self.at_level = level_indicators(found.levels, found.emission.shape[2])
        self.entropies = special.entr(found.emission).sum(axis=-1)
        self.mean_emission = found.emission.mean(axis=0)
        self.theta = None
        if spec.structure is None:
            self.theta = np.broadcast_to(spec.population.ability_grid(self.points), self.mixture.weights.shape)


@dataclass(frozen=True, eq=False)
class Belief:
    """One person's class probabilities at each draw. As in classification, the draws keep equal weights."""

    bank: ItemBank
    classes: Array  # (draw, class)
    answers: Array  # (item,)
    is_left: Array  # neither answered nor skipped

    @classmethod
    def before_any_answer(cls, bank: ItemBank) -> Self:
        size = len(bank.spec.items)
        return cls(bank, bank.mixture.weights, np.full(size, MISSING, dtype=np.int8), np.ones(size, dtype=bool))

    def with_fewer_draws(self, size: int) -> Self:
        bank, kept = self.bank, evenly_spaced(len(self.classes), size)
        return replace(
            self, bank=ItemBank(bank.spec, take(bank.points, kept), bank.covariates), classes=self.classes[kept]
        )

    def is_done(self, tolerance: float) -> bool:
        """With a tolerance of 0, only once no item is left."""
        return not self.is_left.any() or self.gain < tolerance

    def after(self, item: int, response: int) -> Self:
        """By Bayes' rule. An impossible answer leaves NaN."""
        mixture, is_item, classes = self.bank.mixture, np.arange(len(self.answers)) == item, self.classes
        if response != MISSING:
            classes = classes * mixture.emission[:, item, mixture.levels[:, item], response]
            with np.errstate(invalid="ignore"):
                classes /= classes.sum(axis=1, keepdims=True)
        answers = np.where(is_item, np.int8(response), self.answers)
        return replace(self, classes=classes, answers=answers, is_left=self.is_left & ~is_item)

    @cached_property
    def information(self) -> Array:
        """What each item's answer would tell about the class, in bits; 0 for those that are used up."""
        emission = self.bank.mixture.emission
        by_level = (self.classes @ self.bank.at_level).reshape(emission.shape[:-1])
        unsure = special.entr(np.einsum("dql,dqlr->dqr", by_level, emission)).sum(axis=-1)
        return (unsure - np.vecdot(by_level, self.bank.entropies)).mean(axis=0).clip(0) / np.log(2) * self.is_left

    @property
    def next_item(self) -> int:
        """Among equals the first, whatever rounding says."""
        return int(np.where(self.is_left, self.information.round(12), -1).argmax())

    def ability(self) -> tuple[float, float]:
        """The mean and the SD."""
        mean, square = (np.vecdot(self.classes, self.bank.theta**power).mean() for power in (1, 2))  # type: ignore[operator]
        return float(mean), float(np.sqrt(max(square - mean**2, 0)))

    @cached_property
    def gain(self) -> float:
        """What all remaining items together would add, from simulated answers to them.

        With states, it is the rise in the probability of naming the right one. With abilities alone, it is the fall
        in their variance, as a share of the population's: a rise in reliability.
        """
        if not self.is_left.any():
            return 0.0
        bank, now = self.bank, self.classes.mean(axis=0)
        rest = Mixture(now, bank.mean_emission[self.is_left], bank.mixture.levels[:, self.is_left])
        later = rest.class_posterior(rest.simulate(_COMPLETIONS, np.random.default_rng(0)))
        if bank.theta is not None:
            theta, prior = bank.theta.mean(axis=0), bank.mixture.weights.mean(axis=0)
            return float(((later @ theta - now @ theta) ** 2).mean() / (prior @ theta**2 - (prior @ theta) ** 2))
        if (table := bank.spec.population.state_table) is not None:
            now, later = now @ table, later @ table
        return float((later.max(axis=1) - later[:, now.argmax()]).mean())
