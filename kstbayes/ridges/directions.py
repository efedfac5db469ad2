"""Count the directions that do not shrink with more persons, from draws alone.

Directions are taken one at a time, each led by one parameter, and all that a polynomial in the leaders
predicts is removed. A curved ridge would otherwise count twice.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kstbayes.arrays import Array, batch_size, thinned
from kstbayes.parameters.blocks import is_numerous
from kstbayes.ridges.magnifying import Cloud
from kstbayes.spec.model import Spec

# The rate of shrinking is 1 if an SD falls with the root of the persons, and 0 if it stays.
_STAYS, _SLOW, _SHRINKS = 0.25, 0.5, 0.65
_CURVATURE = 0.2  # a parameter with no more than this share of its SD left is a function of the leaders
_DRAWS_PER_TERM, _MOST_DRAWS = 4, 1000
_WIDE, _TOGETHER = 0.05, 0.6  # an SD, and a rank correlation


def _residuals(values: Array, leaders: list[int]) -> Array:
    """What a polynomial in the leaders leaves of each column, scaled up for the terms that were fitted."""
    lead = (values[:, leaders] - values[:, leaders].mean(axis=0)) / values[:, leaders].std(axis=0).clip(1e-300)
    products = [lead[:, [i]] * lead[:, [k]] for i, k in itertools.combinations(range(len(leaders)), 2)]
    terms = np.hstack([np.ones((len(values), 1)), lead, lead**2, lead**3, *products])
    if terms.shape[1] * _DRAWS_PER_TERM > len(values):
        terms = terms[:, : 1 + len(leaders)]
    left = values - terms @ np.linalg.lstsq(terms, values)[0]
    return left * np.sqrt(len(values) / max(1, len(values) - terms.shape[1]))


def _leaders(before: Array, after: Array, step: float, slowest: float) -> tuple[list[int], bool]:
    """The columns that lead directions which shrink no faster than `slowest`; and whether all else clearly shrinks."""
    leaders: list[int] = []
    while len(leaders) * _DRAWS_PER_TERM < len(after):
        earlier, later = (_residuals(values, leaders).std(axis=0) for values in (before, after))
        is_left = later > np.maximum(_CURVATURE * after.std(axis=0), 1e-12)
        rate = np.where(is_left, 2 * np.log(earlier.clip(1e-300) / later.clip(1e-300)) / np.log(step), np.inf)
        if not (rate < slowest).any():
            return leaders, bool((rate > _SHRINKS).all())
        leaders.append(int(np.argmax(later * (rate < slowest))))
    return leaders, False


def _principal_sds(values: Array, leaders: list[int]) -> Array:
    lead = values[:, leaders] - values[:, leaders].mean(axis=0)
    rest = np.delete(_residuals(values, leaders), leaders, axis=1)
    return np.concatenate([np.linalg.svd(part, compute_uv=False) for part in (lead, rest)]) / np.sqrt(len(values))


@dataclass(frozen=True, eq=False)
class Directions:
    """What a series of clouds shows."""

    n_staying: int
    is_clear: bool  # whether every other direction shrinks at about the full rate
    sds: Array  # (cloud, direction), those that stay first

    @classmethod
    def of(cls, spec: Spec, clouds: Sequence[Cloud]) -> Directions:
        # Given the rates, complete answers decide the states, so only booklets give those a ridge of their own.
        counted = [spec.booklets is not None or not is_numerous(label) for label in spec.coordinate_labels]
        size = min(_MOST_DRAWS, *(batch_size(cloud.points) for cloud in clouds))
        values = [spec.coordinates(thinned(cloud.points, size))[:, np.array(counted, dtype=bool)] for cloud in clouds]
        leaders, is_clear = _leaders(values[-2], values[-1], clouds[-1].n_persons / clouds[-2].n_persons, _STAYS)
        return cls(len(leaders), is_clear, np.array([_principal_sds(own, leaders) for own in values]))


def slow_directions(spec: Spec, first: Cloud, second: Cloud, among: Array) -> list[tuple[str, ...]]:
    """Wide directions of the first cloud that hardly shrink in the second, by those labels `among` which they move."""
    before, after = (spec.values(thinned(cloud.points, _MOST_DRAWS)) for cloud in (first, second))
    among = among & (before.std(axis=0) > _WIDE) & ~np.vectorize(is_numerous)(spec.labels)
    labels, before, after = list(itertools.compress(spec.labels, among)), before[:, among], after[:, among]
    leaders = _leaders(before, after, second.n_persons / first.n_persons, _SLOW)[0]
    ranks = after.argsort(axis=0).argsort(axis=0)
    scores = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
    moves_along = np.abs(scores[:, leaders].T @ scores) / len(scores) > _TOGETHER
    return list(dict.fromkeys(tuple(itertools.compress(labels, row)) for row in moves_along))
