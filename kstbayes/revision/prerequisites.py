"""The evidence on every ordered pair of items or skills."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from threadpoolctl import threadpool_limits

from kstbayes.data.names import position_of
from kstbayes.data.patterns import Patterns
from kstbayes.display import Finding
from kstbayes.errors import InputError, counted, listing, require_choice
from kstbayes.estimation.survey import compute_pooled_degrees_of_freedom, likelihood_ratio_p
from kstbayes.limits import MAX_PREREQUISITE_WORK, require_within
from kstbayes.posterior.core import Posterior
from kstbayes.progress import in_threads
from kstbayes.revision.violators import Freed, PairTests
from kstbayes.structures.knowledge import KnowledgeStructure

_LEVEL = 0.05  # of each test; but to refute the model's own prerequisites, of all those together
_FLAT = 0.1  # in log-likelihood
_MOST_ROUNDS = 12
ABSORBED, TOO_FEW = "absorbed", "too few persons"

type Pair = tuple[int, int]


def _in_words(rows: pd.DataFrame) -> str:
    return listing((f"{before} before {after}" for before, after in rows.index), 12)


@dataclass(repr=False, eq=False)
class PrerequisiteCheck(Finding):
    """Whether anybody masters the second of a pair without the first. The rest of the structure is taken as given.

    Attributes
    ----------
    table : DataFrame
        By ``before`` and ``after``: whether the pair is ``in_structure``, and the ``verdict``. It is "refuted" if
        some persons break it, and "supported" if fewer than the share ``many`` do; ``p_none`` and ``p_many`` test
        those two. Otherwise it is "undecided", for the ``reason`` of "too few persons", or that an error rate or a
        hidden profile has "absorbed" the difference. ``violators`` is one best estimate, of which there may be many.
    of : str
        "items" or "skills".
    """

    table: pd.DataFrame
    of: str

    def pairs(self, verdict: str = "supported") -> list[tuple[str, str]]:
        """The pairs with one verdict, as `KnowledgeStructure.from_prerequisites` takes them.

        Parameters
        ----------
        verdict : {"supported", "undecided", "refuted"}

        Returns
        -------
        list of (str, str)
        """
        require_choice("verdict", verdict, ("supported", "undecided", "refuted"))
        return list(self.table.index[self.table["verdict"] == verdict])

    def sentences(self) -> list[str]:
        assumed, others = self.table[self.table["in_structure"]], self.table[~self.table["in_structure"]]
        numbers = assumed["verdict"].value_counts().reindex(["refuted", "supported", "undecided"], fill_value=0)
        sentences = [
            f"Of the model's {counted(len(assumed), 'prerequisite')} among {self.of}, the answers refute "
            f"{numbers['refuted']}, support {numbers['supported']} and leave {numbers['undecided']} undecided."
            if len(assumed)
            else f"The model has no prerequisites among these {self.of}."
        ]
        remarks = {
            "Refuted: {}.": assumed[assumed["verdict"] == "refuted"],
            "Not in the model, but supported: {}.": others[others["verdict"] == "supported"],
            "The answers cannot decide {}: an error rate, or a profile that answers alike, absorbs the difference.": (
                assumed[assumed["reason"] == ABSORBED]
            ),
            "More persons may decide {}.": assumed[assumed["reason"] == TOO_FEW],
        }
        sentences += [words.format(_in_words(rows)) for words, rows in remarks.items() if len(rows)]
        return [
            *sentences,
            f"Of the {counted(len(others), 'other pair')}, {(others['verdict'] == 'refuted').sum()} are refuted. "
            "Supported means that few persons, if any, break a pair, provided the rest of the structure is right.",
        ]

    def shown_table(self) -> pd.DataFrame:
        is_expected = self.table["verdict"] == np.where(self.table["in_structure"], "supported", "refuted")
        return self.table[~is_expected].sort_values("in_structure", ascending=False, kind="stable").head(30)


def _chosen(names: tuple[str, ...], pairs: Iterable[Sequence[str]] | None) -> list[Pair]:
    if pairs is None:
        return list(itertools.permutations(range(len(names)), 2))
    chosen = list(dict.fromkeys(tuple(position_of(name, names) for name in pair) for pair in pairs))
    if not all(len(set(pair)) == len(pair) == 2 for pair in chosen):
        raise InputError("pairs= takes pairs (before, after) of two different names.")
    return [(pair[0], pair[1]) for pair in chosen]


@dataclass(frozen=True, eq=False)
class _Judge:
    """Turns losses into verdicts."""

    patterns: Patterns
    design_effect: float
    denominator_df: float

    def _p(self, loss: float, degrees: int) -> float:
        return likelihood_ratio_p(2 * loss / self.design_effect, degrees, self.patterns, self.denominator_df)

    def _loss_at(self, p: float, degrees: int) -> float:
        return optimize.brentq(lambda loss: self._p(loss, degrees) - p, 0, 1e12)

    def row(self, tests: PairTests, level: float, pair: Pair) -> dict[str, Any]:
        found = tests.losses(*pair, lambda degrees: (self._loss_at(level, degrees), self._loss_at(2 * _LEVEL, 1)))
        p_none, p_many = self._p(found.of_none, found.degrees), self._p(found.of_many, 1) / 2
        verdict = "refuted" if p_none < level else "supported" if p_many < _LEVEL else "undecided"
        is_flat = found.is_on_ridge or max(found.of_none, found.of_many) < _FLAT
        return {
            "verdict": verdict,
            "violators": round(found.share, 6),
            "p_none": p_none,
            "many": found.many,
            "p_many": p_many,
            "reason": "" if verdict != "undecided" else ABSORBED if is_flat else TOO_FEW,
        }


def check_prerequisites(
    posterior: Posterior, latent: KnowledgeStructure, freed: Freed, pairs: Iterable[Sequence[str]] | None
) -> pd.DataFrame:
    """The table of a `PrerequisiteCheck`. Persons who share the items are pooled, which free states allow.

    A wrong prerequisite makes right ones look wrong. So the clearest is dropped, and the others are tested again.
    """
    posterior.require_base("Checking prerequisites")
    posterior.require_few_states("the check of prerequisites")
    if posterior.spec.settings.by_group:
        raise InputError("The check of prerequisites pools the groups, but their items differ. Fit each group alone.")
    patterns = replace(posterior.patterns, groups=None, covariates=None).collapsed()
    if not (chosen := _chosen(latent.items, pairs)):
        raise InputError("There is no pair to check.")
    work, what = len(chosen) * len(patterns.values) * len(latent), "Pairs x distinct patterns x states"
    require_within(work, MAX_PREREQUISITE_WORK, what, "Check some of the pairs, with pairs=.")
    # With 0 degrees of freedom no critical value is finite; with 1, hardly any pair is decided.
    denominator_df = max(1, compute_pooled_degrees_of_freedom(patterns))
    judge = _Judge(patterns, posterior.survey.largest_design_effect, denominator_df)
    is_assumed = {pair: bool(latent.surmise_relation[pair]) for pair in chosen}
    waiting = [pair for pair in chosen if is_assumed[pair]]
    level = _LEVEL / max(1, len(waiting))
    rows: dict[Pair, dict[str, Any]] = {}
    with posterior.late_progress() as progress, threadpool_limits(1):
        tests = PairTests(latent, freed, patterns)

        def judged(own: list[Pair], level: float, stage: str) -> dict[Pair, dict[str, Any]]:
            cores, report = posterior.usable_cores, progress.counter(stage, len(own))
            return dict(zip(own, in_threads(partial(judge.row, tests, level), own, cores, report), strict=True))

        for _ in range(min(len(waiting), _MOST_ROUNDS)):
            rows |= judged(waiting, level, "Checking the model's prerequisites")
            clearest = min(waiting, key=lambda pair: (rows[pair]["p_none"], -rows[pair]["violators"]))
            if rows[clearest]["verdict"] != "refuted":
                break
            waiting.remove(clearest)
            tests = tests.without(*clearest)
        rows |= judged([pair for pair in chosen if not is_assumed[pair]], _LEVEL, "Checking the other pairs")
    index = pd.MultiIndex.from_tuples([[latent.items[q] for q in pair] for pair in chosen], names=["before", "after"])
    return pd.DataFrame([{"in_structure": is_assumed[pair]} | rows[pair] for pair in chosen], index)
