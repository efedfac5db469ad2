"""Parameter recovery, and the coverage of intervals at known true values."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.api import samples
from kstbayes.api.model import Model, Params
from kstbayes.display import Finding
from kstbayes.errors import counted, require_probability
from kstbayes.estimation.status import OPEN
from kstbayes.files import FilePath
from kstbayes.parameters.blocks import kind_of
from kstbayes.posterior.summary import summarise
from kstbayes.spec.params import read_params, write_params
from kstbayes.studies.runner import (
    DEFAULT_DIRECTORY,
    Outcomes,
    Replicate,
    Result,
    has_mixed,
    replicates_of,
    run,
)

type Truth = Params | Callable[[np.random.Generator], Params]
_KEPT = ["mean", "lower", "upper", "ordinary_lower", "ordinary_upper", "status", "bounds"]


def _estimate(replicate: Replicate) -> Result:
    params = replicate.params or {}
    posterior = replicate.fit(params)
    spec, table = posterior.spec, summarise(posterior, replicate.prob)[_KEPT]
    table = table.assign(truth=spec.values(read_params(spec, params)))
    return {"rows": table.reset_index().to_dict("list"), "mixed": has_mixed(posterior)}


def _figures(rows: pd.DataFrame, by: Any) -> pd.DataFrame:
    error = rows["mean"] - rows["truth"]
    figures: dict[str, pd.Series] = {}
    for prefix in ("", "ordinary_"):
        low, high = rows[f"{prefix}lower"], rows[f"{prefix}upper"]
        figures |= {
            f"{prefix}coverage": (low <= rows["truth"]) & (rows["truth"] <= high),
            f"{prefix}width": high - low,
        }
    table = pd.DataFrame(figures | {"bias": error, "rmse": error**2}).groupby(by, sort=False).mean()
    return table.assign(rmse=np.sqrt(table["rmse"]))


class Recovery(Finding):
    """How well fits to simulated data recover the true values.

    Attributes
    ----------
    table : DataFrame
        By kind of quantity, and by whether it lies on a ridge: coverage and mean width of the default
        and the ordinary intervals, and the bias and root mean squared error of the posterior mean.
    by_parameter : DataFrame
        The same for each quantity.
    estimates : DataFrame
        A row for each replicate and quantity.
    failures : dict
        The error of each replicate that did not finish.
    """

    def __init__(self, name: str, outcomes: Outcomes, prob: float) -> None:
        self._name, self._outcomes, self._prob, self.failures = name, outcomes, prob, outcomes.failures
        frames = [pd.DataFrame(result["rows"]).assign(replicate=number) for number, result in outcomes.results.items()]
        self.estimates = pd.concat(frames, ignore_index=True)
        free = self.estimates[self.estimates["status"] != "fixed"]
        where = free["status"].isin(OPEN).map({True: "on a ridge", False: "off ridges"})
        self.table = _figures(free, [free["parameter"].map(kind_of).rename("kind"), where.rename("where")])
        self.by_parameter = _figures(self.estimates, self.estimates["parameter"])

    def sentences(self) -> list[str]:
        return [
            f"In {counted(len(self._outcomes.results), 'replicate')} of this {self._name}, the default "
            f"{self._prob:.0%} intervals cover at least {self.table['coverage'].min():.0%} of the true values in "
            "each kind of quantity; the ordinary ones cover at least "
            f"{self.table['ordinary_coverage'].min():.0%}.",
            *self._outcomes.sentences(),
        ]

    def shown_table(self) -> pd.DataFrame:
        return self.table.round(12) + 0.0  # the biases of probabilities that sum to one cancel only to rounding

    def plot(self) -> Any:
        """Coverage and width by kind of quantity.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.studies import plot_coverage

        return plot_coverage(self.table, self._prob)


def recover(
    model: Model,
    params: Truth,
    n_persons: samples.Sample,
    replicates: int = 100,
    *,
    prob: float = 0.94,
    seed: int = 0,
    executor: Executor | None = None,
    directory: FilePath | None = DEFAULT_DIRECTORY,
    progressbar: bool = True,
    **fit_options: Any,
) -> Recovery:
    """Simulate `n_persons` at true values, fit, and see how often the intervals hold them.

    Parameters
    ----------
    model : Model
    params : dict or callable
        The true values, or a function that draws them for each replicate from a NumPy generator.
    n_persons : int, dict or Responses
        As `n` of `Model.simulate`.
    prob : float
        The level of the intervals.
    replicates, seed, executor, directory, progressbar, **fit_options
        See `kstbayes.studies`. Each replicate takes 2 chains of 400 draws by default.

    Returns
    -------
    Recovery
    """
    require_probability("prob", prob)
    tasks = []
    for task in replicates_of(model, n_persons, replicates, seed, {"chains": 2, "draws": 400} | fit_options):
        truth = params(np.random.default_rng(task.seeds()[0])) if callable(params) else params
        spec = samples.spec_at(model.spec, truth, n_persons)
        checked = write_params(spec, read_params(spec, truth))
        tasks.append(dataclasses.replace(task, params=checked, prob=prob))
    return Recovery(model.name, run(_estimate, tasks, executor, directory, progressbar), prob)
