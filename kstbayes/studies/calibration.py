"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023)."""

import itertools
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.api import samples
from kstbayes.api.model import Model
from kstbayes.arrays import evenly_spaced, take
from kstbayes.data.responses import Responses
from kstbayes.display import Finding
from kstbayes.errors import InputError, counted, listing
from kstbayes.files import FilePath
from kstbayes.parameters.blocks import kind_of
from kstbayes.ridges.position import distance_from_uniform
from kstbayes.spec.params import write_params
from kstbayes.studies.runner import (
    DEFAULT_DIRECTORY,
    Outcomes,
    Replicate,
    Result,
    has_mixed,
    replicates_of,
    run,
)

_RANKED_DRAWS = 100
_FALSE_ALARM = 0.01  # for all quantities together


def _rank_truth(replicate: Replicate) -> Result:
    for_truth, _, _, for_ties = replicate.seeds()
    spec = samples.spec_for(replicate.rebuilt_model().spec, replicate.persons())
    truth = spec.draw_prior(np.random.default_rng(for_truth), 1)
    posterior = replicate.fit(write_params(spec, take(truth, 0)))
    spec = posterior.spec
    drawn = take(posterior.points, evenly_spaced(len(posterior.values), _RANKED_DRAWS))
    actual, others = (
        np.column_stack(
            [
                spec.values(points),
                *(points[name] for name in spec.hyperparameters),
                # It depends on the data too, so it exposes a sampler that ignores them.
                posterior.log_likelihoods(points),
            ]
        )
        for points in (truth, drawn)
    )
    jitter = np.random.default_rng(for_ties).random(actual.size)
    ranks = ((others < actual).sum(axis=0) + jitter * (1 + (others == actual).sum(axis=0))) / (len(others) + 1)
    labels = [*spec.labels, *spec.hyper_labels, "log_likelihood"]
    fixed = set(itertools.compress(labels, spec.is_fixed))
    return {
        "ranks": {label: rank for label, rank in zip(labels, ranks, strict=True) if label not in fixed},
        "mixed": has_mixed(posterior),
    }


class Calibration(Finding):
    """Whether true values drawn from the prior rank uniformly among their posterior draws.

    Attributes
    ----------
    ranks : DataFrame
        By replicate and quantity, between 0 and 1.
    table : DataFrame
        For each quantity, the Kolmogorov ``distance`` from uniform, its ``p`` value, and whether it ``passed``
        at the 1% level for all quantities together.
    failures : dict
        The error of each replicate that did not finish.
    """

    def __init__(self, name: str, outcomes: Outcomes) -> None:
        from scipy.stats import kstwo

        self._name, self._outcomes, self.failures = name, outcomes, outcomes.failures
        self.ranks = pd.DataFrame({number: result["ranks"] for number, result in outcomes.results.items()}).T
        distance, law = self.ranks.apply(distance_from_uniform, raw=True), kstwo(len(self.ranks))
        limit = law.isf(_FALSE_ALARM / len(distance))
        kinds = [kind_of(label) for label in distance.index]
        self.table = pd.DataFrame(
            {
                "kind": kinds,
                "distance": distance,
                "limit": limit,
                "p": law.sf(distance),
                "passed": distance < limit,
            }
        )

    @property
    def passed(self) -> bool:
        """Whether every replicate finished and every quantity's ranks are uniform."""
        return bool(self.table["passed"].all()) and not self.failures

    def sentences(self) -> list[str]:
        failed, size = self.table.index[~self.table["passed"]], counted(len(self.ranks), "replicate")
        verdict = (
            f"are not uniform for {listing(failed)}"
            if len(failed)
            else f"are uniform for all {len(self.table)} quantities"
        )
        return [
            f"In {size} of this {self._name}, the true values' ranks {verdict}.",
            *self._outcomes.sentences(),
        ]

    def shown_table(self) -> pd.DataFrame:
        return (
            self.table.sort_values("p")
            .groupby("kind", sort=False)
            .head(1)
            .drop(columns="kind")
            .rename_axis("worst of its kind")
        )

    def plot(self) -> Any:
        """How far each quantity's ranks depart from uniform.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.studies import plot_ranks

        return plot_ranks(self.ranks, self.table)


def calibrate(
    model: Model,
    n_persons: samples.Sample,
    replicates: int = 200,
    *,
    seed: int = 0,
    executor: Executor | None = None,
    directory: FilePath | None = DEFAULT_DIRECTORY,
    progressbar: bool = True,
    **fit_options: Any,
) -> Calibration:
    """Check the sampler: draw true values from the prior, simulate `n_persons`, fit, and rank the truth.

    Parameters
    ----------
    model : Model
    n_persons : int, dict or Responses
        As `n` of `Model.simulate`.
    replicates, seed, executor, directory, progressbar, **fit_options
        See `kstbayes.studies`. Each replicate takes 2 chains of 300 draws by default.

    Returns
    -------
    Calibration
    """
    if isinstance(n_persons, Responses) and n_persons.background.relative_weights is not None:
        raise InputError(
            "Weighted draws are no posterior, so their ranks need not be uniform. Use recover for coverage."
        )
    tasks = replicates_of(model, n_persons, replicates, seed, {"chains": 2, "draws": 300} | fit_options)
    return Calibration(model.name, run(_rank_truth, tasks, executor, directory, progressbar))
