"""The groups that ArviZ's functions read. Those by draw and person are worked out only for the part that is used."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from kstbayes.arrays import Array, Point, batch_size, blocks, take
from kstbayes.data.responses import MISSING
from kstbayes.limits import MAX_STORED_VALUES, require_within
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.observed import Observed
from kstbayes.posterior.trees import SAMPLE_DIMS, to_dataset
from kstbayes.spec import variables
from kstbayes.spec.answers import simulate_for
from kstbayes.spec.variables import RESPONSES

_PRIOR_DRAWS = 1000
_SUM_SCORE = "sum_score"


class _OnDemand(BackendArray):
    """(chain, draw, person, ...), from a function of the numbers of some draws and persons."""

    def __init__(self, compute: Callable[[Array, Array], Array], shape: Sequence[int], dtype: Any) -> None:
        self._compute, self.shape, self.dtype = compute, tuple(shape), np.dtype(dtype)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __getitem__(self, key: Any) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._part)

    def _part(self, key: tuple[Any, ...]) -> Array:
        chosen = [np.arange(size)[own] for size, own in zip(self.shape, key, strict=True)]
        chains, draws, persons, *rest = map(np.atleast_1d, chosen)
        size = len(chains) * len(draws) * len(persons) * math.prod(self.shape[3:])
        way_out = "Select some draws or persons first. fit.loo(), fit.check() and kb.compare need no such array."
        require_within(size, MAX_STORED_VALUES, "Numbers in an array by draw and person", way_out)
        numbers = (chains[:, None] * self.shape[1] + draws).ravel()
        values = self._compute(numbers, persons) if size else np.empty((len(numbers), len(persons), *self.shape[3:]))
        return (
            (values[..., rest[0]] if rest else values)
            .astype(self.dtype, copy=False)
            .reshape([len(x) for x in chosen if x.ndim])
        )


def _on_demand(compute: Any, sizes: dict[str, int], dtype: Any) -> xr.Variable:
    return xr.Variable(list(sizes), indexing.LazilyIndexedArray(_OnDemand(compute, list(sizes.values()), dtype)))


def _answers(observed: Observed, points: Point, seed: np.random.SeedSequence, draws: Array, persons: Array) -> Array:
    """With the data's own missing answers. Each draw has its own seed, so that every selection agrees."""
    is_given = observed.patterns.by_person() >= 0

    def at(draw: int) -> Array:
        rng = np.random.default_rng(np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, draw)))
        return np.where(
            is_given, simulate_for(observed.spec, take(points, draw), observed.patterns, rng), np.int8(MISSING)
        )

    return np.array([at(draw)[persons] for draw in draws.tolist()])


def _sum_scores(answers: Callable[[Array, Array], Array], n_items: int, draws: Array, persons: Array) -> Array:
    return np.concatenate(
        [answers(draws[part], persons).clip(0).sum(axis=-1) for part in blocks(len(draws), len(persons) * n_items)]
    )


def _labels(posterior: Posterior) -> dict[str, Any]:
    return {"person": posterior.persons.to_numpy(), variables.answer_dim(posterior.spec): list(posterior.spec.items)}


def _sizes(posterior: Posterior, points: Point, n_chains: int) -> dict[str, int]:
    return {"chain": n_chains, "draw": batch_size(points) // n_chains, "person": len(posterior.persons)}


def _by_draw(arrays: dict[str, xr.Variable], posterior: Posterior) -> xr.Dataset:
    found = xr.Dataset(arrays)
    coords = {dim: np.arange(found.sizes[dim]) for dim in SAMPLE_DIMS} | _labels(posterior)
    return found.assign_coords({dim: labels for dim, labels in coords.items() if dim in found.dims})


def data_groups(posterior: Posterior) -> xr.DataTree:
    """The answers, and their log-likelihood by person if the model behind the draws is known."""
    answers = {RESPONSES: (("person", variables.answer_dim(posterior.spec)), posterior.patterns.by_person())}
    groups = {"observed_data": xr.Dataset(answers, _labels(posterior))}
    # ArviZ would take the persons for a simple random sample.
    if posterior.knows_its_answers and not posterior.patterns.background.is_survey:
        observed = posterior.observed
        sizes = _sizes(posterior, observed.points, posterior.draws.n_chains)
        groups["log_likelihood"] = _by_draw({RESPONSES: _on_demand(observed.log_likelihood, sizes, float)}, posterior)
    return xr.DataTree.from_dict(groups)


def _predictive(posterior: Posterior, points: Point, n_chains: int, seed: np.random.SeedSequence) -> xr.Dataset:
    answers, n_items = partial(_answers, posterior.observed, points, seed), len(posterior.spec.items)
    sizes = _sizes(posterior, points, n_chains)
    arrays = {
        RESPONSES: _on_demand(answers, sizes | {variables.answer_dim(posterior.spec): n_items}, np.int8),
        _SUM_SCORE: _on_demand(partial(_sum_scores, answers, n_items), sizes, np.int64),
    }
    return _by_draw(arrays, posterior)


def predictive_groups(posterior: Posterior, seed: np.random.SeedSequence) -> xr.DataTree:
    """Simulated answers and, unless the user's model has priors of its own, the prior and its density."""
    spec, n_chains, (for_prior, for_its_answers, for_answers) = posterior.spec, posterior.draws.n_chains, seed.spawn(3)
    scores = {_SUM_SCORE: ("person", posterior.patterns.by_person().clip(0).sum(axis=1))}
    groups = {
        "observed_data": xr.Dataset(scores, {"person": _labels(posterior)["person"]}),
        "posterior_predictive": _predictive(posterior, posterior.observed.points, n_chains, for_answers),
    }
    if posterior.has_own_prior:
        prior = spec.draw_prior(np.random.default_rng(for_prior), _PRIOR_DRAWS)
        groups["prior"] = to_dataset(
            spec, variables.free_variables(spec, prior) | variables.reported_variables(spec, prior), 1
        )
        groups["prior_predictive"] = _predictive(posterior, prior, 1, for_its_answers)
        densities = spec.log_priors(posterior.points, top_level=True)
        names = {own.name: own.variable[0] if own.free_labels else None for own in spec.parameters}
        found = {names.get(name, name): ((), x) for name, x in densities.items() if names.get(name, name)}
        groups["log_prior"] = to_dataset(spec, found, n_chains).drop_vars("item")  # type: ignore[arg-type]
    return xr.DataTree.from_dict(groups)


def without_alpha(tree: xr.DataTree) -> xr.DataTree:
    """ArviZ's plots of power scaling fail on a variable of that name."""
    return tree.map_over_datasets(lambda group: group.rename(alpha="concentration") if "alpha" in group else group)


def without_derived(tree: xr.DataTree) -> xr.DataTree:
    """A tree without what `data_groups` added to it."""
    groups = {node.path: node.to_dataset() for node in tree.subtree}
    for path in {"/observed_data", "/log_likelihood"} & groups.keys():
        if rest := [name for name in groups[path].data_vars if name != RESPONSES]:
            groups[path] = groups[path][rest]
        else:
            del groups[path]
    return xr.DataTree.from_dict(groups)
