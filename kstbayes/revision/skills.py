"""A better row of the Q-matrix for each item, one item at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from threadpoolctl import threadpool_limits

from kstbayes.arrays import Array, Point, thinned
from kstbayes.display import Finding
from kstbayes.errors import counted, listing
from kstbayes.estimation.survey import compute_pooled_degrees_of_freedom
from kstbayes.posterior.core import Posterior
from kstbayes.progress import in_threads
from kstbayes.revision.rows import Candidates, row_evidence
from kstbayes.spec.model import Spec
from kstbayes.structures.skills import Delineation, SkillMap

_DRAWS = 16
_ODDS_TO_CHANGE = 50
_SURE = 0.9
_OF_THE_MODEL = 0.25  # of the rows


class Refit(NamedTuple):
    """The model with some rows replaced, as fitted to the same persons."""

    spec: Spec
    points: Point
    delineation: Delineation


@dataclass(repr=False, eq=False)
class SkillCheck(Finding):
    """Which skills each item needs, by the answers.

    Attributes
    ----------
    table : DataFrame
        By item: the ``given`` and the ``suggested`` skills, and whether they have ``changed``; the ``probability``
        of the suggested row; its best ``rival``; and whether it is ``decided``, which means at least 0.9.
    needs : DataFrame
        The probability that each item needs each skill.
    skill_map : SkillMap
        With the suggested rows.
    model : Model
        The same model with that map.
    """

    table: pd.DataFrame
    needs: pd.DataFrame
    skill_map: SkillMap
    model: Any

    def sentences(self) -> list[str]:
        table, is_tested = self.table, self.table["probability"].notna()
        changed = table[table["changed"]]
        rows = "; ".join(f"{item} needs {listing(row)}" for item, row in changed["suggested"].items())
        sentences = [
            f"The answers suggest another row for {len(changed)} of {counted(len(table), 'item')}: {rows}."
            if len(changed)
            else f"The answers give no strong reason to change any of the {counted(len(table), 'row')}."
        ]
        if undecided := list(table.index[is_tested & ~table["decided"]]):
            sentences.append(f"They do not decide the row of {listing(undecided, 12)}; the table gives the best rival.")
        if untested := list(table.index[~is_tested]):
            sentences.append(f"Not tested, for having several strategies: {listing(untested, 12)}.")
        if len(changed) > max(2, _OF_THE_MODEL * len(table)):
            sentences.append("So many changes suggest that the items' rule, or the number of skills, is wrong instead.")
        if len(changed):
            sentences.append(
                "A map that was revised on these answers looks too good on them, and its skills need not mean what "
                "they did. Keep a change only if the item's content bears it out."
            )
        return sentences

    def shown_table(self) -> pd.DataFrame:
        shown = self.table[self.table["changed"] | ~self.table["decided"]]
        return shown.assign(**{name: shown[name].map(", ".join) for name in ("given", "suggested", "rival")})


class _Evidence(NamedTuple):
    rows: Array  # the present one first
    log_probabilities: Array


def adjust_log_evidence(log_evidence: Array, design_effect: float, degrees_of_freedom: float) -> Array:
    """Return (draw, candidate) log evidence relative to the best candidate, allowing for weights and clusters.

    The design effect is an estimate, so a normal log-likelihood ratio becomes that of Student's t, if smaller.
    """
    drops = (log_evidence.max(axis=1, keepdims=True) - log_evidence) / design_effect
    if np.isinf(degrees_of_freedom):
        return -drops
    if degrees_of_freedom == 0:
        return np.zeros_like(drops)
    return -np.minimum(drops, (degrees_of_freedom + 1) / 2 * np.log1p(2 * drops / degrees_of_freedom))


def _evidence(posterior: Posterior, fitted: Refit, needs: Array, item: int, rule: str) -> _Evidence:
    is_last = ~np.delete(needs, item, axis=0).any(axis=0)  # no skill may lose its last item
    candidates = Candidates.near(needs[item], is_last, fitted.delineation.competence.states, rule)
    points, patterns = thinned(fitted.points, _DRAWS), posterior.patterns
    logged = row_evidence(fitted.spec, points, patterns, fitted.delineation.state_of_profile, item, candidates)
    has_responded = patterns.values[patterns.of_person, item] >= 0
    degrees_of_freedom = compute_pooled_degrees_of_freedom(patterns, has_responded)
    logged = adjust_log_evidence(logged, posterior.survey.largest_design_effect, degrees_of_freedom)
    return _Evidence(candidates.rows, special.logsumexp(special.log_softmax(logged, axis=1), 0, 1 / len(logged)))


def revise_rows(
    posterior: Posterior, first: Refit, given: pd.DataFrame, rules: Mapping[str, str], refit: Callable[[Array], Refit]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table and the needs of a `SkillCheck`. Only the items in `rules` are tested.

    A wrong row distorts the profiles, and so the evidence on all others. So the clearest one is changed, the model
    is fitted again, and all are tested again.
    """
    needs, fitted, tested = given.to_numpy(dtype=bool, copy=True), first, given.index.get_indexer(list(rules)).tolist()
    tried = {needs.tobytes()}
    with posterior.late_progress() as progress:
        while True:

            def test(item: int, fitted: Refit = fitted, needs: Array = needs) -> _Evidence:
                return _evidence(posterior, fitted, needs, item, rules[given.index[item]])

            report = progress.counter(f"Checking rows, round {len(tried)}", len(tested))
            with threadpool_limits(1):
                found = dict(zip(tested, in_threads(test, tested, posterior.usable_cores, report), strict=True))
            odds = {q: own.log_probabilities.max() - own.log_probabilities[0] for q, own in found.items()}
            revised = needs.copy()
            if odds[clearest := max(odds, key=odds.__getitem__)] > np.log(_ODDS_TO_CHANGE):
                revised[clearest] = found[clearest].rows[found[clearest].log_probabilities.argmax()]
            if revised.tobytes() in tried:
                return _tables(given, needs, found)
            tried.add(revised.tobytes())
            needs, fitted = revised, refit(revised)


def _tables(given: pd.DataFrame, needs: Array, found: Mapping[int, _Evidence]) -> tuple[pd.DataFrame, pd.DataFrame]:
    def named(row: Array) -> tuple[str, ...]:
        return tuple(given.columns[row == 1])

    probability, rivals, by_skill = np.full(len(needs), np.nan), np.zeros_like(needs), needs * 1.0
    for q, (rows, logged) in found.items():
        probability[q], by_skill[q] = np.exp(logged[0]), np.exp(logged) @ rows
        rivals[q] = rows[1:][logged[1:].argmax()] if len(rows) > 1 else False
    columns = {
        "given": list(map(named, given.to_numpy())),
        "suggested": list(map(named, needs)),
        "changed": (needs != given.to_numpy()).any(axis=1),
        "probability": probability,
        "decided": probability >= _SURE,
        "rival": list(map(named, rivals)),
    }
    return pd.DataFrame(columns, given.index), pd.DataFrame(by_skill.clip(0, 1), given.index, given.columns)
