"""Compare fits of the same data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kstbayes.errors import InputError, counted, quoted
from kstbayes.evaluation.cross_validation import canonical_answers
from kstbayes.posterior.core import Posterior
from kstbayes.tradeoffs.equivalence import are_equivalent


def _design(posterior: Posterior, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The persons' weights and units in this order."""
    weights, clusters = posterior.patterns.background.relative_weights, posterior.patterns.background.cluster_numbers
    units = np.arange(len(order)) if clusters is None else pd.factorize(clusters[order])[0]
    return np.ones(len(order)) if weights is None else weights[order], units


def common_order(posteriors: Mapping[str, Posterior]) -> dict[str, np.ndarray]:
    """For each fit, an order of its persons in which all fits see the same answers."""
    sorted_answers = {name: canonical_answers(posterior) for name, posterior in posteriors.items()}
    first, *others = posteriors
    for name in others:
        items = [set(posteriors[key].spec.items) for key in (first, name)]
        sizes = [len(posteriors[key].persons) for key in (first, name)]
        if items[0] != items[1]:
            reason = f"only one of them has {quoted(sorted(items[0] ^ items[1]))}"
        elif sizes[0] != sizes[1]:
            reason = f"they have {sizes[0]:,} and {sizes[1]:,} persons"
        elif not np.array_equal(sorted_answers[first][1], sorted_answers[name][1]):
            reason = "their answers differ"
        elif not all(
            map(np.allclose, *(_design(posteriors[key], sorted_answers[key][0]) for key in (first, name)), strict=True)
        ):
            reason = "their weights or clusters differ"
        else:
            continue
        raise InputError(
            f"{first!r} and {name!r} were fitted to different data: {reason}. Their elpd cannot be compared."
        )
    return {name: order for name, (order, _) in sorted_answers.items()}


def pareto_doubt(result: Any) -> str:
    """Whose Pareto k is too high, or nothing if nobody's is."""
    persons = counted(int((result.pareto_k > result.good_k).sum()), "person") if result.warning else ""
    return persons and f"Pareto k exceeds {result.good_k:.2f} for {persons}, so LOO may be too optimistic."


def pareto_advice(result: Any) -> str:
    """The same, with what to do."""
    doubt = pareto_doubt(result)
    return doubt and f"{doubt} Use K-fold instead: fit.kfold(), or compare(fits, method='kfold')."


def comparison_table(
    posteriors: Mapping[str, Posterior], results: Mapping[str, Any], orders: Mapping[str, Any]
) -> pd.DataFrame:
    """ArviZ's table, unrounded, with a column of notes."""
    from arviz_stats import compare

    def aligned(name: str) -> Any:
        vectors = {key: getattr(results[name], key) for key in ("elpd_i", "pareto_k")}
        ordered = {
            key: xr.DataArray(x.to_numpy()[orders[name]], dims="person") for key, x in vectors.items() if x is not None
        }
        if posteriors[name].patterns.background.cluster_numbers is not None:  # differences vary by cluster
            unit = xr.DataArray(_design(posteriors[name], orders[name])[1], dims="person", name="cluster")
            ordered = {
                key: getattr(x.groupby(unit), "sum" if key == "elpd_i" else "max")() for key, x in ordered.items()
            }
            return dataclasses.replace(results[name], **ordered, n_data_points=len(ordered["elpd_i"]))
        return dataclasses.replace(results[name], **ordered)

    table = compare({name: aligned(name) for name in results}, round_to="none")
    notes = []
    for name in table.index:
        twins = [
            other
            for other in posteriors
            if other != name
            and not (posteriors[name].scope or posteriors[other].scope)
            and are_equivalent(posteriors[name].spec, posteriors[other].spec)
        ]
        same = (
            f"Equivalent to {quoted(twins)}: no data can tell them apart, and any difference comes from priors and "
            "sampling noise."
        )
        notes.append(" ".join(filter(None, [same if twins else "", pareto_advice(results[name])])))
    table["note"] = notes
    return table
