"""The shares of persons with each answer and with each two answers, which M2 compares."""

import numpy as np

from kstbayes.arrays import Array, Point, blocks
from kstbayes.data.patterns import Patterns
from kstbayes.likelihood.mixture import one_hot
from kstbayes.spec.model import Spec


class Margins:
    """Those of one group. A margin is a pair of *answers*: responses above an item's first, or the sure answer 0."""

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        answers = [(q, r) for q, own in enumerate(spec.measurement.responses) for r in range(1, len(own))]
        self._spec, self._patterns, (self._item, self._response) = spec, patterns, np.array([(-1, 0), *answers]).T
        self._given = np.column_stack([np.ones(len(patterns.values), dtype=bool), patterns.values >= 0])
        first, second = np.triu_indices(len(self._item), 1)
        together = ((self._given.T * patterns.mass) @ self._given)[self._item[first] + 1, self._item[second] + 1]
        is_seen = (self._item[first] != self._item[second]) & (together > 0)
        self._ends, self._persons = np.array([first, second])[:, is_seen], together[is_seen]

    def __len__(self) -> int:
        return len(self._persons)

    def observed(self) -> Array:
        """Among those who answered the margin's items."""
        has = (self._patterns.values[:, self._item] == self._response) | (self._item < 0)
        return ((has.T * self._patterns.mass) @ has)[tuple(self._ends)] / self._persons

    def _terms(self, point: Point) -> tuple[Array, Array]:
        """The classes' weights, and P(answer | class) as (answer, class)."""
        mixture = self._spec.mixture(point)
        chances = mixture.by_class()[:, self._item, self._response].T
        return mixture.weights, np.where(self._item[:, None] < 0, 1, chances)

    def expected(self, point: Point) -> Array:
        weights, chances = self._terms(point)
        return ((chances * weights) @ chances.T)[tuple(self._ends)]

    def _overlap(self) -> Array:
        """What turns the covariance of two margins in one person into that of their observed shares."""
        patterns, items = self._patterns, self._item[self._ends] + 1
        squares = np.bincount(patterns.of_person, None if patterns.weights is None else patterns.weights**2)
        booklets, booklet_of = np.unique(self._given, axis=0, return_inverse=True)
        squares, found = np.bincount(booklet_of, squares), np.zeros((len(self),) * 2)
        for part in blocks(len(booklets), len(self)):
            has = booklets[part][:, items].all(axis=1)
            found += (has.T * squares[part]) @ has
        return found / np.outer(self._persons, self._persons)

    def covariance(self, point: Point) -> Array:
        """Of the `observed` shares, if answers are missing at random with no regard to the others."""
        (weights, chances), expected = self._terms(point), self.expected(point)
        by_class, items = chances[self._ends].prod(axis=0), self._item[self._ends]
        joint = (by_class * weights) @ by_class.T
        for item in range(len(self._spec.items)):
            side, own = np.nonzero(items == item)
            answer, other = self._ends[side, own], self._ends[1 - side, own]
            shared = (by_class[own] * weights) @ chances[other].T * (answer[:, None] == answer)
            is_same_pair = self._item[other, None] == self._item[other]
            joint[np.ix_(own, own)] = np.where(is_same_pair, np.diag(expected[own]), shared)
        return (joint - np.outer(expected, expected)) * self._overlap()

    def jacobian(self, point: Point) -> Array:
        """Of the `expected` shares, (margin, coordinate)."""
        (weights, chances), mixture = self._terms(point), self._spec.mixture(point)
        d_emission = np.zeros((len(self), *mixture.emission.shape))
        for answer, other in (self._ends, self._ends[::-1]):
            for item, levels in enumerate(mixture.levels.T):
                own = np.flatnonzero(self._item[answer] == item)
                by_level = (chances[other[own]] * weights) @ one_hot(levels, d_emission.shape[2])
                d_emission[own, item, :, self._response[answer[own]]] = by_level
        return self._spec.pull_back(point, chances[self._ends].prod(axis=0), d_emission)
