"""Leave-one-person-out and K-fold cross-validation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from kstbayes.arrays import Array, batch_size, blocks, take, unique_rows
from kstbayes.data.patterns import Patterns
from kstbayes.data.responses import Responses
from kstbayes.errors import InputError, quoted, require_count
from kstbayes.posterior.core import Posterior
from kstbayes.sampling.convergence import mean_ess
from kstbayes.spec.answers import pattern_evaluator
from kstbayes.spec.model import Spec

_FEWEST_DRAWS = 25  # a fifth of them are the tail that is smoothed
_BLOCK_CELLS, _CACHED_CELLS = 6_000_000, 100_000
_FLAT_BELOW = 1e-12


def by_unit(posterior: Posterior, values: Array) -> Array:
    """Values by person, summed by cluster if there are any."""
    clusters = posterior.patterns.background.cluster_numbers
    return values if clusters is None else np.bincount(clusters, values)


def _totals(posterior: Posterior, elpd: Array, by_person: Array) -> dict[str, Any]:
    """From each person's elpd and log posterior predictive density. They count by their weights."""
    weights = posterior.patterns.background.relative_weights
    elpd, lppd = (elpd, by_person.sum()) if weights is None else (weights * elpd, weights @ by_person)
    # A unit's total varies with its weight, which says nothing about the model.
    units = by_unit(posterior, elpd - elpd.mean() * (1 if weights is None else weights))
    spread = float(np.sqrt(len(units) * units.var(ddof=1))) if len(units) > 1 else 0.0
    return {
        "elpd": float(elpd.sum()),
        "se": spread,
        "p": float(lppd - elpd.sum()),
        "n_samples": batch_size(posterior.points),
        "n_data_points": len(elpd),
        "scale": "log",
        "elpd_i": _by_person(posterior, elpd),
    }


def _by_person(posterior: Posterior, values: Array) -> xr.DataArray:
    return xr.DataArray(values, coords={"person": posterior.persons.to_numpy()}, dims="person")


def _smoothed(logged: Array, relative_ess: float, left_out: Array | None = None) -> Array:
    """Rows elpd, log posterior predictive density and Pareto k, from (person, draw) log-likelihoods.

    `left_out` is the part of the fitted log-likelihood that goes with them, if that is not their own.
    """
    from arviz_stats.base import array_stats

    top = logged.max(axis=1, keepdims=True)
    likelihoods, found = np.exp(logged - top), np.zeros((3, len(logged)))
    found[:2] = top[:, 0] + np.log(likelihoods.mean(axis=1))
    # A likelihood that is the same at every draw has no tail to fit.
    if (varies := np.ptp(logged, axis=1) > _FLAT_BELOW).any():
        weights, found[2, varies] = array_stats.psislw(
            logged[varies] if left_out is None else left_out, r_eff=relative_ess
        )
        weights = weights + logged[varies]
        largest = weights.max(axis=1, keepdims=True)
        found[0, varies] = largest[:, 0] + np.log(np.exp(weights - largest).sum(axis=1))
    return found


def _of_survey(posterior: Posterior, relative_ess: float) -> Array:
    """The same rows where a person leaves with their weight, and with their whole cluster."""
    patterns, draws = posterior.patterns, np.arange(batch_size(posterior.points))
    size, clusters = len(patterns.of_person), patterns.background.cluster_numbers
    weights, found = np.ones(size) if patterns.weights is None else patterns.weights, np.empty((3, size))
    unit = np.arange(size) if clusters is None else clusters
    for part in blocks(n_units := int(unit.max()) + 1, len(draws) * size // n_units, _BLOCK_CELLS):
        persons = np.flatnonzero((unit >= part.start) & (unit < part.stop))
        logged = posterior.observed.log_likelihood(draws, persons).T
        for own in pd.Series(persons).groupby(unit[persons]).indices.values():
            left_out = weights[persons[own]] @ logged[own]
            found[:, persons[own]] = _smoothed(logged[own], relative_ess, left_out[None])
    return found


def leave_one_out(posterior: Posterior, tree: xr.DataTree) -> Any:
    """PSIS-LOO by person. Persons with one pattern share their importance ratios, so each is smoothed once."""
    from arviz_stats.utils import ELPDDataLOO

    posterior.require_base("LOO", needs_whole_model=False)
    observed, n_draws = posterior.observed, batch_size(posterior.points)
    if posterior.spec.has_person_parameters:
        raise InputError(
            "With fixed abilities, leaving out a person leaves out their parameter too. Use fit.kfold(), "
            "or az.loo(fit.idata), which integrates it out."
        )
    if n_draws < _FEWEST_DRAWS:
        raise InputError(f"LOO needs at least {_FEWEST_DRAWS} draws, and this fit has {n_draws}.")
    relative_ess, (first, set_of) = 1.0, observed.alike
    if posterior.draws.n_chains > 1:
        drawn = [x.transpose("chain", "draw", ...) for x in tree["posterior"].data_vars.values() if "draw" in x.dims]
        ess = [mean_ess(x.to_numpy().reshape(*x.shape[:2], -1).astype(float)) for x in drawn if x.dtype.kind in "biuf"]
        relative_ess = float(np.concatenate(ess).mean() / n_draws)
    parts = (
        observed.log_likelihood(np.arange(n_draws), first[part]) for part in blocks(len(first), n_draws, _BLOCK_CELLS)
    )
    rows = (
        np.ascontiguousarray(part[:, few].T) for part in parts for few in blocks(part.shape[1], n_draws, _CACHED_CELLS)
    )
    if posterior.patterns.background.is_survey:
        elpd, lppd, shape = _of_survey(posterior, relative_ess)
    else:
        elpd, lppd, shape = np.hstack([_smoothed(logged, relative_ess) for logged in rows])[:, set_of]
    good_k = min(1 - 1 / np.log10(n_draws), 0.7)
    return ELPDDataLOO(
        **_totals(posterior, elpd, lppd),
        warning=bool((shape > good_k).any()),
        good_k=good_k,
        pareto_k=_by_person(posterior, shape),
    )


def canonical_answers(posterior: Posterior) -> tuple[Array, Array]:
    """An order of the persons, and their answers in it, that does not depend on how the data were stored."""
    spec, patterns = posterior.spec, posterior.patterns
    columns = []
    for q in np.argsort(spec.items):
        # Levels are compared by label, and only those that somebody chose.
        labels = np.array([*spec.measurement.responses[q], ""])[patterns.values[:, q]]
        columns.append(np.unique(labels, return_inverse=True)[1])
    rows = np.column_stack(columns)
    keys, background = [unique_rows(rows)[1][patterns.of_person]], patterns.background
    if background.by_role():  # persons with the same answers then differ, and are paired by weight and id
        weights, ids = background.relative_weights, pd.factorize(posterior.persons.astype(str), sort=True)[0]
        keys = [ids, *([] if weights is None else [weights.round(9)]), *keys]
    order = np.lexsort(keys)
    return order, rows[patterns.of_person[order]]


def _predictive(spec: Spec, posterior: Posterior, persons: Patterns) -> Array:
    """The log posterior predictive density of new persons' answers."""
    distinct = spec.placed(Patterns.of(persons.values, persons.of_person, persons.background))
    evaluate, points = pattern_evaluator(spec, distinct, as_new=True), posterior.points
    total = np.full(len(distinct.values), -np.inf)
    for part in blocks(batch_size(points), len(total)):
        total = np.logaddexp(total, special.logsumexp(evaluate(take(points, part)), axis=0))
    return total[distinct.of_person] - np.log(batch_size(points))


def _folds(posterior: Posterior, k: int) -> Array:
    """Each person's. Every model of the same data gets the same folds, so that their differences pair up."""
    order, clusters = canonical_answers(posterior)[0], posterior.patterns.background.cluster_numbers
    unit = np.arange(len(order)) if clusters is None else pd.factorize(clusters[order])[0]
    if k > (size := unit.max() + 1):
        noun = "persons" if clusters is None else "clusters"
        raise InputError(f"k={k} folds need at least as many {noun}, and there are {size}.")
    fold = np.empty(len(order), dtype=int)
    fold[order] = (np.random.default_rng(0).permutation(size) % k)[unit]
    return fold


def k_fold(posterior: Posterior, refit: Callable[[Responses], Posterior], k: int) -> Any:
    """Refit without each fold. A held-out person's ability is integrated over the fitted distribution."""
    from arviz_stats.utils import ELPDDataLOOKFold

    require_count("k", k, 2)
    posterior.require_base("K-fold cross-validation")
    spec, patterns = posterior.spec, posterior.patterns
    fold, elpd = _folds(posterior, k), np.empty(len(patterns.of_person))
    for index in range(k):
        training, held_out = (patterns.take(np.flatnonzero(own)) for own in (fold != index, fold == index))
        if lacking := set(spec.groups) - set(training.background.to_frame().iloc[:, 0] if spec.groups else ()):
            raise InputError(f"One fold holds all persons of the group {quoted(lacking)}. Merge it with another.")
        trained = refit(Responses.from_patterns(training, spec.items, spec.measurement.responses))
        elpd[fold == index] = _predictive(trained.spec, trained, held_out)
    lppd = _predictive(spec, posterior, patterns)
    return ELPDDataLOOKFold(**_totals(posterior, elpd, lppd), warning=False, good_k=None, n_folds=k)
