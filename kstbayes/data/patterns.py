"""Answers as distinct patterns, in a model's item order and level numbering."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from kstbayes.arrays import Array, unique_rows
from kstbayes.data.background import Background


@dataclass(frozen=True, eq=False)
class Patterns:
    """A missing answer is -1. Persons share a pattern only if the model says the same of them."""

    values: Array  # (pattern, item)
    of_person: Array  # (person,) each person's pattern
    groups: Array | None = None  # (pattern,) places among the model's groups
    covariates: Array | None = None  # (pattern, term)
    weights: Array | None = None  # (person,) how many times each counts in the likelihood
    background: Background = field(default_factory=Background)

    @classmethod
    def of(cls, rows: Array, row_of_person: Array | None = None, background: Background | None = None) -> Self:
        """Collapse rows to their distinct patterns."""
        (first, rank), background = unique_rows(rows), background or Background()
        of_person = rank if row_of_person is None else rank[row_of_person]
        return cls(rows[first].astype(np.int8), of_person, None, None, background.relative_weights, background)

    @cached_property
    def counts(self) -> Array:
        """The persons with each pattern."""
        return np.bincount(self.of_person, minlength=len(self.values))

    @cached_property
    def mass(self) -> Array:
        """How many times each pattern counts in the likelihood."""
        return np.bincount(self.of_person, self.weights, len(self.values)).astype(float)

    def by_person(self) -> Array:
        """One row for each person."""
        return self.values[self.of_person]

    def _with_rows(self, rows: Array, of_person: Array) -> Self:
        groups, covariates = (None if own is None else own[rows] for own in (self.groups, self.covariates))
        return replace(self, values=self.values[rows], of_person=of_person, groups=groups, covariates=covariates)

    def one_for_each_person(self) -> Self:
        """The same answers with nothing collapsed, for a model in which persons differ."""
        return self._with_rows(self.of_person, np.arange(len(self.of_person)))

    def collapsed(self) -> Self:
        """The inverse of `one_for_each_person`."""
        first, rank = unique_rows(np.column_stack([*_keys(self.groups, self.covariates), self.values]))
        return self._with_rows(first, rank[self.of_person])

    def split_by(self, groups: Array | None, covariates: Array | None) -> Self:
        """With these groups and covariates, which are by person."""
        if groups is None and covariates is None:
            return self
        first, rank = unique_rows(np.column_stack([*_keys(groups, covariates), self.of_person]))
        groups, covariates = (None if own is None else own[first] for own in (groups, covariates))
        values = self.values[self.of_person[first]]
        return replace(self, values=values, of_person=rank, groups=groups, covariates=covariates)

    def take(self, persons: Array) -> Self:
        """Those of some persons."""
        weights = None if self.weights is None else self.weights[persons]
        chosen = self._with_rows(*np.unique(self.of_person[persons], return_inverse=True))
        return replace(chosen, weights=weights, background=self.background.take(persons))

    def rows(self, part: slice | Array) -> Self:
        """Some patterns, as if one person had each."""
        chosen = np.arange(len(self.values))[part]
        return replace(self._with_rows(chosen, np.arange(len(chosen))), weights=None, background=Background())

    @cached_property
    def by_group(self) -> list[tuple[int, slice | Array, Self]]:
        """Each group that has persons here: its number, where its patterns lie, and those patterns."""
        if self.groups is None:
            return [(0, slice(None), self)]
        of_person = self.groups[self.of_person]
        return [
            (g, np.flatnonzero(self.groups == g), replace(self.take(np.flatnonzero(of_person == g)), groups=None))
            for g in np.unique(self.groups).tolist()
        ]

    def tempered(self) -> Self:
        """With weights that sum to Kish's effective number of persons in each group: the more spread, the fewer."""
        if self.weights is None:
            return self
        group = np.zeros_like(self.of_person) if self.groups is None else self.groups[self.of_person]
        weights = self.weights * np.bincount(group, self.weights)[group] / np.bincount(group, self.weights**2)[group]
        return replace(self, weights=None if np.allclose(weights, 1, rtol=1e-12) else weights)


def _keys(groups: Array | None, covariates: Array | None) -> list[Array]:
    """Whole numbers that are equal where these are."""
    keys = [] if groups is None else [groups]
    return keys if covariates is None else [*keys, np.unique(covariates, axis=0, return_inverse=True)[1]]
