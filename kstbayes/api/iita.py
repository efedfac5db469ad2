"""Structures proposed from the answers alone."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.data.patterns import Patterns
from kstbayes.data.responses import Responses
from kstbayes.display import Finding
from kstbayes.errors import InputError, counted, listing, quoted, require_choice
from kstbayes.limits import MAX_IITA_ITEMS, require_within
from kstbayes.sampling.options import random_generator
from kstbayes.structures.item_tree import VARIANTS, PairCounts, candidate_relations, discrepancies
from kstbayes.structures.knowledge import BINARY, KnowledgeStructure

_RESAMPLES = 200
_RIVAL, _SHOWN = 0.05, 10  # the share of resamples that a rival wins


class Candidates(Sequence[KnowledgeStructure]):
    """Each is built when it is asked for, since those with few prerequisites can have very many states."""

    def __init__(self, relations: Array, items: tuple[str, ...]) -> None:
        self._relations, self._items = relations, items

    def __len__(self) -> int:
        return len(self._relations)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Candidates(self._relations[index], self._items)
        return KnowledgeStructure.from_prerequisites(self.pairs(index), self._items)

    def pairs(self, index: int) -> list[tuple[str, str]]:
        """The prerequisites of one, as (before, after)."""
        return [(self._items[i], self._items[j]) for i, j in np.argwhere(self._relations[index])]


class ItemTreeAnalysis(Finding):
    """What `iita` proposes.

    Attributes
    ----------
    structure : KnowledgeStructure
        The candidate with the least ``diff``.
    selected : int
        Its place among the candidates.
    candidates : sequence of KnowledgeStructure
        From few prerequisites to many. ``candidates.pairs(i)`` lists those of one.
    table : DataFrame
        By candidate: the number of ``pairs``; the ``error_rate``; ``diff``, the mean squared gap between observed
        and expected counterexamples; and the share of resampled data sets that it ``wins``.
    """

    def __init__(self, candidates: Candidates, table: pd.DataFrame, variant: str) -> None:
        self.candidates, self.table, self.variant = candidates, table, variant
        self.selected = int(table["diff"].argmin())

    @cached_property
    def structure(self) -> KnowledgeStructure:
        return self.candidates[self.selected]

    def sentences(self) -> list[str]:
        wins, pairs = self.table["wins"], self.candidates.pairs(self.selected)
        rivals = [index for index in wins.index[wins >= _RIVAL] if index != self.selected]
        verdict = (
            f"The answers do not decide between it and {listing((f'candidate {index}' for index in rivals), 8)}"
            if rivals
            else "No other candidate comes close"
            if wins[self.selected] > 1 / 2
            else "The answers do not decide between it and many others"
        )
        return [
            f"Item tree analysis selects candidate {self.selected} of {len(wins)}, counted from 0, with "
            f"{counted(len(pairs), 'prerequisite')}: {listing((f'{p} before {q}' for p, q in pairs), 12)}.",
            f"It wins in {wins[self.selected]:.0%} of {_RESAMPLES} resamples. {verdict}.",
            "It selects some order even where there is none, and a structure that was chosen on these answers looks "
            "too good on them. Check and compare it on other persons.",
        ]

    def shown_table(self) -> pd.DataFrame:
        return self.table.nsmallest(_SHOWN, "diff").sort_index()

    def plot(self) -> Any:
        """Draw each candidate's ``diff`` against its number of prerequisites.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.item_tree import plot_candidates

        return plot_candidates(self.table, self.selected)


def _require_comparable(patterns: Patterns, items: tuple[str, ...]) -> None:
    given = patterns.values >= 0
    is_constant = ~((patterns.values == 0).any(axis=0) & (patterns.values == 1).any(axis=0))
    if is_constant.any():
        names = quoted(item for item, own in zip(items, is_constant, strict=True) if own)
        raise InputError(f"Nobody solves, or nobody fails, {names}, which shows no order. Leave that out with items=.")
    if len(apart := np.argwhere(~(given.T @ given))):
        first, second = (items[q] for q in apart[0])
        raise InputError(
            f"Item tree analysis compares every two items, but nobody answered both {first!r} and {second!r}. "
            "Analyse one booklet's items at a time, with items=."
        )


def _resampled_mass(patterns: Patterns, rng: np.random.Generator) -> Array:
    """Of each pattern, after drawing as many persons, or whole clusters, with replacement."""
    units = patterns.background.cluster_numbers
    units = np.arange(len(patterns.of_person)) if units is None else units
    size = units.max() + 1
    times = np.bincount(rng.integers(size, size=size), minlength=size)[units]
    weights = times if patterns.weights is None else times * patterns.weights
    return np.bincount(patterns.of_person, weights, len(patterns.values))


def iita(
    data: Responses | pd.DataFrame, variant: str = "minimized_corrected", seed: int | None = 0
) -> ItemTreeAnalysis:
    """Propose prerequisites from binary answers, by inductive item tree analysis.

    Parameters
    ----------
    data : Responses or DataFrame
        Each pair of items is counted among those who answered both, with their sampling weights. Groups are pooled.
    variant : {"minimized_corrected", "corrected", "original"}
        How the expected counterexamples and the error rate are found.
    seed : int, optional
        For the resamples, which say how surely the answers choose among the candidates.

    Returns
    -------
    ItemTreeAnalysis

    References
    ----------
    Sargin and Ünlü (2009). Mathematical Social Sciences. Cited from memory; the formulas follow the R package DAKS.

    Examples
    --------
    >>> import kstbayes as kb
    >>> chain = kb.KnowledgeStructure(["000", "100", "110", "111"], items="abc")
    >>> iita(kb.BLIM(chain).simulate({"beta": 0.05, "eta": 0.05, "pi": 0.25}, 500, seed=1)).structure == chain
    True
    """
    require_choice("variant", variant, VARIANTS)
    data, rng = data if isinstance(data, Responses) else Responses(data), random_generator(seed)
    require_within(
        len(data.items), MAX_IITA_ITEMS, "Number of items in an item tree analysis", "Take some with items=."
    )
    if len(data.items) < 2:
        raise InputError("Item tree analysis needs two or more items.")
    patterns = data.patterns(data.items, [BINARY] * len(data.items))
    _require_comparable(patterns, data.items)
    counts = PairCounts.of(patterns.values, patterns.mass)
    relations = np.array(list(candidate_relations(counts, data.items)))
    resamples = (PairCounts.of(patterns.values, _resampled_mass(patterns, rng)) for _ in range(_RESAMPLES))
    winners = [discrepancies(own, relations, variant)[0].argmin() for own in resamples]
    diff, rates = discrepancies(counts, relations, variant)
    columns = {"pairs": relations.sum(axis=(1, 2)), "error_rate": rates, "diff": diff}
    table = pd.DataFrame(columns | {"wins": np.bincount(winners, minlength=len(diff)) / _RESAMPLES})
    return ItemTreeAnalysis(Candidates(relations, data.items), table.rename_axis("candidate"), variant)
