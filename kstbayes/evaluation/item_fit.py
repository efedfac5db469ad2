"""Which items are to blame for a misfit, by their own curves and by their pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import special

from kstbayes.arrays import Array
from kstbayes.errors import listing

_SIGNIFICANCE_LEVEL = 0.01  # familywise, over all items and tests
_TESTS = ("curve", "pairs", "one pair")
_IDLE, _NAMED = 0.1, 20  # a correlation with the other items; items in a sentence
_CLEARLY_WORSE = 50  # as a ratio of p
_OF_THE_MODEL = 0.25  # of the items


def _test_sum_of_squares(z: Array) -> Array:
    """Return the p-value of the sum of squares of row 0 of (..., data set, statistic) `z`.

    The null distribution is a shifted chi-square with the three cumulants that the other rows imply.
    """
    replicated = z[..., 1:, :]
    replicate_count, statistic_count = replicated.shape[-2:]
    # Both Gram matrices have the same non-zero eigenvalues, so the smaller one is used.
    factor = replicated.mT if statistic_count < replicate_count else replicated
    covariance = factor @ factor.mT / (replicate_count - 1)
    first = np.trace(covariance, axis1=-2, axis2=-1)
    second = (covariance**2).sum(axis=(-2, -1))
    third = (covariance @ covariance * covariance).sum(axis=(-2, -1))
    is_degenerate = third < 1e-12
    second, third = (np.where(is_degenerate, 1, cumulant) for cumulant in (second, third))
    df = second**3 / third**2
    statistic = df + ((z[..., 0, :] ** 2).sum(axis=-1) - first) * np.sqrt(df / second)
    return np.where(is_degenerate, 1, special.chdtrc(df, np.maximum(statistic, 0)))


@dataclass(frozen=True, eq=False)
class ScoreCurves:
    """Each item's points among persons with about the same total score. Data set 0 is the observed one."""

    tallies: Array  # (data set, points scored and possible, band, item)
    z: Array  # (data set, band, item)
    is_completed: bool  # whether data set 0 includes imputed responses

    @property
    def shares(self) -> Array:
        won, possible = self.tallies.swapaxes(0, 1)
        return won / np.where(possible > 0, possible, np.nan)

    def compute_p_values(self, flagged: list[int]) -> Array:
        """Return each item's p-value, with the `flagged` items regressed out because they distort the total score."""
        bands = self.z.swapaxes(0, 1)
        residuals = bands - bands[..., flagged] @ (np.linalg.pinv(bands[:, 1:, flagged]) @ bands[:, 1:])
        return _test_sum_of_squares(np.ascontiguousarray(residuals.T))


@dataclass(frozen=True, eq=False)
class ItemEvidence:
    """The item fit statistics of a predictive check."""

    items: tuple[str, ...]
    curves: ScoreCurves
    pairs: tuple[Array, ...]  # the first and the second item of each
    pair_z: Array  # (observed and simulated data sets, pair)
    is_misfit_pair: Array  # (pair,) as in the table of statistics
    rest_correlations: Array
    reversed_items: tuple[str, ...]

    @property
    def misfit_items(self) -> tuple[str, ...]:
        """Every item to blame, including reversed items and both items of an undecided pair."""
        return tuple(self.table.index[self.table["misfit"]])

    def _make_pair_test(self) -> Callable[[int, list[int]], tuple[float, float, int]]:
        """Return a function of an item and the flagged items, whose pairs it leaves out.

        Its result is the p-value of all the item's pairs, that of the worst pair, and that pair's other item or -1.
        """
        first, second = self.pairs
        pair_index = np.full((len(self.items),) * 2, -1)
        pair_index[first, second] = pair_index[second, first] = np.arange(len(first))
        z_by_pair = np.ascontiguousarray(self.pair_z.T)

        @cache
        def test_remaining_pairs(item: int, excluded: tuple[int, ...]) -> tuple[float, float, int]:
            is_partner = pair_index[item] >= 0
            is_partner[list(excluded)] = False
            if not is_partner.any():
                return 1.0, 1.0, -1
            z = z_by_pair[pair_index[item, is_partner]].T
            worst = np.abs(z[0]).argmax()
            worst_p = min(1.0, 2 * z.shape[1] * special.ndtr(-abs(z[0, worst])))
            return float(_test_sum_of_squares(z)), worst_p, int(np.flatnonzero(is_partner)[worst])

        return lambda item, flagged: test_remaining_pairs(item, tuple(x for x in flagged if pair_index[item, x] >= 0))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A stepwise test: the clearest item is flagged and the rest are tested without it, as it spoils its pairs."""
        item_count = len(self.items)
        level = _SIGNIFICANCE_LEVEL / item_count / len(_TESTS)
        test_pairs = self._make_pair_test()
        p_values = np.ones((item_count, len(_TESTS)))
        partners = np.full(item_count, -1)
        alternatives = np.full(item_count, -1)
        is_reversed = np.isin(self.items, self.reversed_items)
        misfit_pairs = np.array(self.pairs)[:, self.is_misfit_pair]
        flagged: list[int] = []
        while remaining := sorted(set(range(item_count)).difference(flagged)):
            p_values[remaining, 0] = self.curves.compute_p_values(flagged)[remaining]
            for item in remaining:
                p_values[item, 1], p_values[item, 2], partners[item] = test_pairs(item, flagged)
            if is_reversed.any() and not flagged:
                flagged += np.flatnonzero(is_reversed).tolist()
                continue
            min_p = p_values.min(axis=1)
            is_significant = min_p < level
            is_significant[misfit_pairs[:, ~np.isin(misfit_pairs, flagged).any(axis=0)]] = True
            is_significant[flagged] = False
            if not is_significant.any():
                break
            clearest = int(np.where(is_significant, min_p, np.inf).argmin())
            rival = int(partners[clearest])
            if rival < 0 or not is_significant[rival]:
                flagged.append(clearest)
                continue
            # Both items of the pair misfit, so each is tested without the other.
            p_without_pair = {
                item: min(p_values[item, 0], *test_pairs(item, [*flagged, other])[:2])
                for item, other in ((clearest, rival), (rival, clearest))
            }
            worse, better = sorted(p_without_pair, key=p_without_pair.__getitem__)
            flagged.append(worse)
            if p_without_pair[worse] >= max(level, p_without_pair[better] / _CLEARLY_WORSE):
                flagged.append(better)
                alternatives[[worse, better]] = better, worse
        is_flagged = np.isin(np.arange(item_count), flagged)
        names = np.array([*self.items, ""], dtype=object)
        failed_tests = np.where(is_reversed, "reversed scoring", np.array(_TESTS)[p_values.argmin(axis=1)])
        columns = {
            "misfit": is_flagged,
            "shown_by": np.where(is_flagged, failed_tests, ""),
            "or_else": names[alternatives],
            "p_curve": p_values[:, 0],
            "p_pairs": (2 * p_values[:, 1:].min(axis=1)).clip(0, 1),
            "worst_pair": names[partners],
            "item_rest": self.rest_correlations,
        }
        return pd.DataFrame(columns, pd.Index(self.items, name="item"))

    def sentences(self, has_other_misfit: bool) -> list[str]:
        """Who is to blame, and which items tell nothing."""
        table = self.table
        misfits, idle = table[table["misfit"]], table.index[table["item_rest"].abs() < _IDLE]
        sure, tied = misfits.index[misfits["or_else"] == ""], misfits["or_else"][misfits["or_else"] != ""]
        pairs = [
            f"{item} or {other}" for item, other in tied.items() if self.items.index(item) < self.items.index(other)
        ]
        sentences = [f"To blame: {listing(sure, _NAMED)}."] if len(sure) else []
        if self.reversed_items:
            sentences.append(f"The scoring of {listing(self.reversed_items, _NAMED)} may be reversed.")
        if pairs:
            sentences.append(f"The data do not decide which is to blame of {'; '.join(pairs[:_NAMED])}.")
        if len(misfits) > max(2, _OF_THE_MODEL * len(table)):
            sentences.append("With so many items, the fault is more likely the model's than theirs.")
        if misfits.empty:
            sentences.append("No single item stands out." if has_other_misfit else "No item misfits.")
        # Routing restricts the range of the persons who have an item, and so its correlation.
        if 0 < len(idle) < len(table) / 2 and not self.curves.is_completed:
            sentences.append(f"Hardly related to the other items, and so of little use: {listing(idle, _NAMED)}.")
        return sentences
