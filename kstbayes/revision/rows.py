"""The evidence for each row that an item could have in the Q-matrix."""

import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse, special

from kstbayes.arrays import Array, Point, batch_size, blocks, take, unique_rows
from kstbayes.backends import TINY
from kstbayes.data.answers import MISSING
from kstbayes.data.patterns import Patterns
from kstbayes.limits import MAX_SKILLS_OF_AN_ITEM
from kstbayes.spec.answers import by_pattern
from kstbayes.spec.model import Spec

_ALL_ROWS_UP_TO, _MOST_CHANGES = 5, 2  # skills; entries of a row, with more skills than that
_EM_STEPS = 12


def _levels(profiles: Array, row: Array, rule: str) -> Array:
    """Each profile's way of answering, numbered from the weakest. Additive rules count as saturated."""
    needed = profiles[:, row]
    if rule in ("DINA", "DINO"):
        return (needed.all(axis=1) if rule == "DINA" else needed.any(axis=1)).astype(int)
    return unique_rows(needed)[1]


@dataclass(frozen=True, eq=False)
class Candidates:
    """Rows that divide the profiles in different ways. The item's own comes first."""

    rows: Array  # (candidate, skill)
    members: sparse.csr_array  # (profile, level), with the levels of all candidates side by side
    starts: Array  # the first level of each

    @classmethod
    def near(cls, row: Array, kept: Array, profiles: Array, rule: str) -> Self:
        """With the `kept` skills. Of rows that no profile tells apart, the nearest to `row` stands for all."""
        reach = len(row) if len(row) <= _ALL_ROWS_UP_TO else _MOST_CHANGES
        most = len(row) if rule in ("DINA", "DINO") else MAX_SKILLS_OF_AN_ITEM
        found: dict[bytes, tuple[Array, Array]] = {}
        for changes in (own for size in range(reach + 1) for own in itertools.combinations(range(len(row)), size)):
            other = row ^ np.isin(np.arange(len(row)), changes)
            if 0 < other.sum() <= most and other[kept].all():
                levels = _levels(profiles, other, rule)
                found.setdefault(np.unique(levels, return_index=True)[1][levels].tobytes(), (other, levels))
        rows, levels = map(np.array, zip(*found.values(), strict=True))
        ends = np.cumsum(levels.max(axis=1) + 1)
        starts = np.append(0, ends[:-1])
        places = np.tile(np.arange(len(profiles)), len(rows)), (starts[:, None] + levels).ravel()
        return cls(rows, sparse.csr_array((np.ones(levels.size), places), (len(profiles), ends[-1])), starts)

    def log_evidence(self, shares: Array, is_right: Array, mass: Array) -> Array:
        """Of an item's answers, from (pattern, level) probabilities, with a uniform prior on each level's success.

        It is the approximation of Cheeseman and Stutz, which stays right for levels that nobody is in.
        """
        owner = np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=shares.shape[1]))
        adding = (owner[:, None] == np.arange(len(self.starts))) * 1.0
        sides = [(shares[own], mass[own]) for own in (is_right, ~is_right)]
        counts = np.array([persons @ own for own, persons in sides])
        for _ in range(_EM_STEPS):
            chances = (counts + 1 / 2) / (counts.sum(axis=0) + 1)
            totals = [(own @ (p[:, None] * adding)).clip(TINY) for (own, _), p in zip(sides, chances, strict=True)]
            counts = chances * [
                (own.T @ (persons[:, None] / total))[np.arange(len(owner)), owner]
                for (own, persons), total in zip(sides, totals, strict=True)
            ]
        height = sum(persons @ np.log(total) for (_, persons), total in zip(sides, totals, strict=True))
        evidence = height + (special.betaln(*(counts + 1)) - (counts * np.log(chances)).sum(axis=0)) @ adding
        # Skills must help. If they do not, the row says no more than one success probability for everybody.
        helps = chances[0, np.append(self.starts[1:], len(owner)) - 1] > chances[0, self.starts]
        return np.where(helps, evidence, special.betaln(*(persons.sum() + 1 for _, persons in sides)))


def _profile_probabilities(
    class_of: Array, spec: Spec, point: Point, answers: Array, covariates: Array | None
) -> Point:
    posterior = spec.mixture(point, covariates).class_posterior(answers)
    are_profiles = spec.population.state_table is not None
    return {"profiles": posterior if are_profiles else posterior[..., class_of] * point["share"][..., None, :]}


def row_evidence(
    spec: Spec, points: Point, patterns: Patterns, class_of: Array, item: int, candidates: Candidates
) -> Array:
    """(draw, candidate) logarithms, given what each person's other answers say of their profile."""
    answers, others = patterns.values[:, item], patterns.values.copy()
    others[:, item] = MISSING
    without, given, found = replace(patterns, values=others), np.flatnonzero(answers >= 0), []
    for draw in range(batch_size(points) if len(given) else 0):
        find = partial(_profile_probabilities, class_of)
        shares = [
            by_pattern(find, spec, take(points, [draw]), without, given[part], True)["profiles"][0] @ candidates.members
            for part in blocks(len(given), len(class_of))
        ]
        found.append(candidates.log_evidence(np.vstack(shares), answers[given] == 1, patterns.mass[given]))
    return np.array(found or [np.zeros(len(candidates.rows))])
