"""The limited-information test M2, with RMSEA and SRMSR."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, special

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.display import Finding, format_number
from kstbayes.errors import InputError, counted
from kstbayes.estimation.sample_design import find_respondents
from kstbayes.evaluation.margins import Margins
from kstbayes.evaluation.stop_rules import omissions_depend_on_answers
from kstbayes.limits import MAX_MARGINS
from kstbayes.spec.model import Spec
from kstbayes.spec.starts import random_starts

_FLAT_BELOW = 1e-10  # of the largest singular value
_INWARDS = 1e-5  # at a boundary the Jacobian can lose rank
_LEVEL, _RMSEA_ENDS = 0.05, (0.95, 0.05)
_FALSE_REFUSAL = 0.001
_CLOSE = 0.05  # the usual limit of a small RMSEA or SRMSR


@dataclass(repr=False, eq=False)
class M2(Finding):
    """Whether the model reproduces the answers to single items and to pairs, at the likelihood's maximum.

    Attributes
    ----------
    statistic, df, p
        The test. Its degrees of freedom are the margins less the rank of their Jacobian. If there is no test,
        `statistic` and `p` are NaN, and `obstacle` says why.
    rmsea : float
        The misfit for each degree of freedom; `rmsea_interval` is its 90% interval.
    srmsr : float
        The root mean square of the ``residual`` in `table`.
    table : DataFrame
        By pair of items, the ``observed`` and the ``expected`` correlation of their scores.
    """

    statistic: float
    df: int
    n_persons: int
    table: pd.DataFrame
    obstacle: str

    @property
    def p(self) -> float:
        return float(special.chdtrc(self.df, self.statistic))

    def _per_person(self, excess: Array | float) -> Array:
        return np.sqrt(np.maximum(excess, 0) / max(1, self.df * (self.n_persons - 1)))

    @property
    def rmsea(self) -> float:
        return float(self._per_person(self.statistic - self.df))

    @property
    def rmsea_interval(self) -> tuple[float, float]:
        is_zero = 1 - self.p <= np.array(_RMSEA_ENDS)
        lower, upper = self._per_person(np.where(is_zero, 0, special.chndtrinc(self.statistic, self.df, _RMSEA_ENDS)))
        return float(lower), float(upper)

    @property
    def srmsr(self) -> float:
        return math.sqrt((self.table["residual"] ** 2).mean())

    def sentences(self) -> list[str]:
        srmsr = [f"The SRMSR is {self.srmsr:.3f}. The table shows the pairs whose correlation is missed the most."]
        srmsr = srmsr if self.table["residual"].notna().any() else []
        if self.obstacle:
            return [f"M2 cannot test this model: {self.obstacle}.", *srmsr]
        lower, upper = self.rmsea_interval
        size = (
            "any misfit is small"
            if upper < _CLOSE
            else "the misfit is not small"
            if lower > _CLOSE
            else "the data do not decide whether the misfit is small"
        )
        p = "below 0.001" if self.p < 0.001 else format_number(self.p)
        return [
            f"M2 {'rejects' if self.p < _LEVEL else 'does not reject'} the model: it is {self.statistic:,.1f} on "
            f"{counted(self.df, 'degree')} of freedom, and p is {p}.",
            f"The RMSEA is {self.rmsea:.3f} (90% interval {lower:.3f} to {upper:.3f}): by the usual limit of {_CLOSE}, "
            f"{size}.",
            *srmsr,
        ]

    def shown_table(self) -> pd.DataFrame:
        return self.table.loc[self.table["residual"].abs().nlargest(6).index].dropna()


def _correlations(both: Array, sums: Array, squares: Array) -> Array:
    """From (item, item) means of products, and of the first item's score and its square."""
    variances = squares - sums**2
    spread = np.sqrt((variances * variances.T).clip(0))
    return (both - sums * sums.T) / np.where(spread > 1e-12, spread, np.nan)


def _correlation_table(spec: Spec, point: Point, patterns: Patterns) -> pd.DataFrame:
    """Among those who answered both items. Groups count as often as they did."""
    scores, given, size = spec.measurement.scores, patterns.values >= 0, len(spec.items)
    points = np.where(given, scores[np.arange(size), patterns.values], 0)
    together = (given.T * patterns.mass) @ given
    observed = [(x.T * patterns.mass) @ y for x, y in ((points, points), (points, given), (points**2, given))]
    expected = np.zeros((3, size, size))
    for group, _, own in patterns.by_group:
        mixture = spec.members[group].mixture(spec.in_group(point, group))
        means, squares = ((mixture.by_class() * scores**power).sum(axis=-1) for power in (1, 2))
        terms = (means.T * mixture.weights) @ means, *((mixture.weights @ x)[:, None] for x in (means, squares))
        expected += np.array(np.broadcast_arrays(*terms)) * (((own.values >= 0).T * own.mass) @ (own.values >= 0))
    pairs = np.nonzero(np.triu(together > 0, 1))
    seen, implied = (
        _correlations(*(x / np.where(together > 0, together, np.nan)))[pairs] for x in (observed, expected)
    )
    index = pd.MultiIndex.from_arrays([np.array(spec.items)[own] for own in pairs], names=["first", "second"])
    return pd.DataFrame({"observed": seen, "expected": implied, "residual": seen - implied}, index)


def _jacobian(spec: Spec, point: Point, margins: dict[int, Margins]) -> Array:
    """Its columns span the changes that keep each simplex's sum, and have length 1."""
    rows = np.vstack([spec.from_group(own.jacobian(spec.in_group(point, g)), g) for g, own in margins.items()])
    for own in spec.simplices:
        rows[:, own] -= rows[:, own].mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(rows, axis=0)
    return rows / np.where(lengths > _FLAT_BELOW * lengths.max(initial=0), lengths, np.inf)


def _statistic(spec: Spec, point: Point, margins: dict[int, Margins]) -> tuple[float, int]:
    generic = spec.neutral() | random_starts(spec, np.random.default_rng(0), 2, 0.5)[1]
    singular = linalg.svdvals(_jacobian(spec, generic, margins))
    rank = int((singular > _FLAT_BELOW * singular.max(initial=0)).sum())
    inside = point | spec.at((1 - _INWARDS) * spec.coordinates(point) + _INWARDS * spec.coordinates(generic))
    untouched = linalg.svd(_jacobian(spec, inside, margins))[0][:, rank:]
    gaps = np.concatenate([own.observed() - own.expected(spec.in_group(point, g)) for g, own in margins.items()])
    covariance = linalg.block_diag(*(own.covariance(spec.in_group(inside, g)) for g, own in margins.items()))
    left = gaps @ untouched
    return float(left @ np.linalg.pinv(untouched.T @ covariance @ untouched, hermitian=True) @ left), len(left)


def _obstacle(patterns: Patterns, n_margins: int) -> str:
    if patterns.background.cluster_numbers is not None:
        return "it takes the persons as independent, and these are clustered"
    if any(omissions_depend_on_answers(own, _FALSE_REFUSAL) for _, _, own in patterns.by_group):
        return "which answers are missing depends on the others, so those given are no fair sample"
    return f"there are {n_margins:,} margins, and the limit is {MAX_MARGINS:,}" if n_margins > MAX_MARGINS else ""


def m2(spec: Spec, point: Point, patterns: Patterns) -> M2:
    """At a point that is a consistent estimate."""
    if patterns.covariates is not None:
        raise InputError("With covariates, persons have no common margins for M2. Use check().")
    margins = {group: Margins(spec.members[group], own) for group, _, own in patterns.by_group}
    obstacle = _obstacle(patterns, sum(map(len, margins.values())))
    statistic, df = (math.nan, 0) if obstacle else _statistic(spec, point, margins)
    if not obstacle and not df:
        statistic, obstacle = math.nan, "it can fit any shares of single answers and of pairs, so nothing is left"
    n_persons = len(find_respondents(patterns))
    return M2(statistic, df, n_persons, _correlation_table(spec, point, patterns), obstacle)
