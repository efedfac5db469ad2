"""Predictive checks: does the model reproduce the data's patterns, scores, means and associations?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from kstbayes.arrays import Array, Point, column_quantiles, thinned
from kstbayes.data.patterns import Patterns
from kstbayes.display import Finding
from kstbayes.errors import counted, listing
from kstbayes.evaluation.discrepancies import Discrepancies, simulate_discrepancies
from kstbayes.evaluation.item_fit import ItemEvidence, ScoreCurves
from kstbayes.evaluation.replicates import CheckedSample
from kstbayes.evaluation.statistics import KINDS
from kstbayes.posterior.reversed_items import find_reversed_items
from kstbayes.spec.model import Spec

_MAX_NAMED = 12
_SIMULATED_CELLS = 1.5e7
_REPLICATE_RANGE = (100, 400)
_SIGNIFICANCE_LEVEL = 0.01  # familywise, over all statistics
_MAX_IMPUTED_SHARE = 1 / 3  # mean over the item pairs, above which a check without misfit is inconclusive


@dataclass(repr=False, eq=False)
class PredictiveCheck(Finding):
    """Observed statistics beside those of data simulated from the model, each on the persons who have it.

    Attributes
    ----------
    table : DataFrame
        By kind and statistic: the ``observed`` value, which never includes an imputed response; the simulated mean
        and 94% interval; the normal score ``z``; the two-sided tail probability ``p``; whether it is a ``misfit``;
        and the share of persons for whom a response was ``imputed`` to test it.
    skipped_pairs : int
        Item pairs that no person was given together, and that have no odds ratio.
    n_replicates : int
        The number of simulated data sets.
    imputed_items : tuple of str
        The items that a routing rule withheld from some persons. Those responses are imputed to test the items'
        pairs, and sum scores leave the items out.
    n_persons : int
        The persons who were compared: all `n_respondents` or, in a large study, a random sample of them.
    n_respondents : int
        The persons with at least one response and a positive weight.
    is_conditional : bool
        Whether each simulated person's latent class was drawn given a real person's responses, because the persons
        with and without some item differ.
    is_design_based : bool
        Whether the simulated spread was widened for sampling weights or clusters.
    """

    source: str
    table: pd.DataFrame
    skipped_pairs: int
    n_replicates: int
    imputed_items: tuple[str, ...]
    n_persons: int
    n_respondents: int
    is_conditional: bool
    is_design_based: bool

    @property
    def passed(self) -> bool:
        """Whether no statistic is a misfit."""
        return not self.table["misfit"].any()

    @property
    def is_completed(self) -> bool:
        """Whether any response was imputed."""
        return bool(self.imputed_items)

    @property
    def is_inconclusive(self) -> bool:
        """Whether the check passed, but with little power because over a third of the pairs' responses were imputed."""
        is_pair = self.table.index.get_level_values("kind") == KINDS[-1]
        return self.passed and bool(self.table.loc[is_pair, "imputed"].mean() > _MAX_IMPUTED_SHARE)

    def worst(self, n: int = 10) -> pd.DataFrame:
        """The statistics that lie furthest from the simulations.

        Parameters
        ----------
        n : int

        Returns
        -------
        DataFrame
        """
        return self.table.iloc[np.argsort(-self.table["z"].abs().to_numpy(), kind="stable")[:n]]

    def _format_result(self) -> str:
        statistic_count = f"{len(self.table):,} statistics"
        if self.is_inconclusive:
            return f"is inconclusive: it finds no misfit in {statistic_count}, but many rest on imputed responses."
        misfits = self.worst(len(self.table)).query("misfit").reset_index().groupby("kind", sort=False)["statistic"]
        if not misfits.ngroups:
            return f"finds no misfit in {statistic_count}."
        kinds = listing(
            f"{counted(len(names), str(kind))} ({'; '.join(names[:_MAX_NAMED])}{'; …' * (len(names) > _MAX_NAMED)})"
            for kind, names in misfits
        )
        return f"finds misfit in {kinds}, of {statistic_count}."

    def sentences(self) -> list[str]:
        sentences = [
            f"The {self.source} predictive check {self._format_result()}",
            f"A misfit lies outside all {self.n_replicates} simulated data sets, and further than chance explains "
            "among so many statistics. The table shows the worst.",
        ]
        if self.n_persons < self.n_respondents:
            sentences.append(f"It uses a random sample of {self.n_persons:,} of the {self.n_respondents:,} persons.")
        if self.is_conditional:
            sentences.append(
                "Persons who were given different items differ in their responses, so each simulated person's state "
                "or ability is drawn given a real person's responses, and patterns use only the items that all "
                "persons answered."
            )
        if self.is_completed:
            sentences.append(
                f"Missing responses to {listing(self.imputed_items, _MAX_NAMED)} depend on the other responses, as "
                "under a routing rule. They are imputed to test these items' pairs and curves, and sum "
                "scores leave these items out. No observed value includes an imputed response."
            )
        if self.is_design_based:
            sentences.append("The simulated spread of each statistic is widened by its design effect.")
        if self.skipped_pairs:
            sentences.append(f"{counted(self.skipped_pairs, 'item pair')} never given together were skipped.")
        return sentences

    def shown_table(self) -> pd.DataFrame:
        return self.worst() if self.is_completed else self.worst().drop(columns="imputed")


def _compute_critical_z(z: Array, is_posterior: bool) -> float:
    """Return the familywise limit on the absolute values of row 0 of (data set, statistic) `z`."""
    bonferroni = -special.ndtri(_SIGNIFICANCE_LEVEL / 2 / z.shape[1])
    if is_posterior:
        return float(bonferroni)
    # Prior predictive distributions are far from normal, so the replicates' own largest scores set the limit.
    return float(max(bonferroni, np.quantile(np.abs(z[1:]).max(axis=1), 1 - _SIGNIFICANCE_LEVEL)))


def _build_table(discrepancies: Discrepancies, is_posterior: bool) -> pd.DataFrame:
    observed = discrepancies.observed
    replicated = discrepancies.replicated
    z = discrepancies.z[0]
    tail = np.minimum((replicated >= observed).mean(axis=0), (replicated <= observed).mean(axis=0))
    lower, upper = column_quantiles(replicated, [0.03, 0.97])
    critical_z = _compute_critical_z(discrepancies.z, is_posterior)
    columns = {
        "observed": observed,
        "expected": replicated.mean(axis=0),
        "lower": np.where(discrepancies.statistics.is_pair, lower, lower.clip(0)),
        "upper": upper,
        "z": z,
        "p": (2 * tail).clip(0, 1),
        "misfit": discrepancies.is_extreme & (np.abs(z) > critical_z),
        "imputed": discrepancies.imputed_share,
    }
    return pd.DataFrame(columns, discrepancies.statistics.index)


def check(
    spec: Spec, points: Point, patterns: Patterns, source: str, rng: np.random.Generator
) -> tuple[PredictiveCheck, ItemEvidence]:
    """Compare the data with one simulated data set at each of up to 400 evenly spaced `points`."""
    sample = CheckedSample(spec, patterns, rng)
    replicate_count = int(np.clip(_SIMULATED_CELLS // sample.cells_per_replicate, *_REPLICATE_RANGE))
    is_posterior = source == "posterior"
    discrepancies = simulate_discrepancies(sample, thinned(points, replicate_count), is_posterior)
    statistics = discrepancies.statistics
    result = PredictiveCheck(
        source=source,
        table=_build_table(discrepancies, is_posterior),
        skipped_pairs=statistics.skipped_pairs,
        n_replicates=len(discrepancies.replicated),
        imputed_items=tuple(spec.items[item] for item in np.flatnonzero(discrepancies.is_imputed.any(axis=0))),
        n_persons=len(sample.responses),
        n_respondents=sample.respondent_count,
        is_conditional=sample.is_conditional,
        is_design_based=not sample.design.is_simple_random,
    )
    evidence = ItemEvidence(
        spec.items,
        ScoreCurves(discrepancies.band_points, discrepancies.curve_z, result.is_completed),
        statistics.pairs,
        discrepancies.z[:, statistics.is_pair],
        result.table["misfit"].to_numpy()[statistics.is_pair],
        statistics.compute_rest_correlations(),
        find_reversed_items(spec, patterns),
    )
    return result, evidence
