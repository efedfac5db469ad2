"""Read a user's extended model at its draws: its parameters, its added terms, and the directions that they leave."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from kstbayes.arrays import Array, Point, batch_size, evenly_spaced, stacked, take, thinned
from kstbayes.backends import Tensor
from kstbayes.data.names import positions
from kstbayes.data.patterns import Patterns
from kstbayes.errors import InputError, quoted
from kstbayes.graphs.build import Build, builds_in, density_terms
from kstbayes.limits import MAX_STORED_VALUES, require_within
from kstbayes.spec.model import Spec

_STEP = 1e-5
_DRAWS_FOR_STRATA, _DRAWS_FOR_GRADIENTS = 3, 100
# In a posterior the gradient has mean 0, and its covariance with each variable is -1.
_LARGEST_MEAN_GRADIENT, _LARGEST_COVARIANCE = 1.0, 2.5


def _compiled(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[..., list[Array]]:
    """In Python, since compiling would take longer than these few calls. Any variable can be an input."""
    return pm.compile(list(inputs), list(outputs), mode="FAST_COMPILE", on_unused_input="ignore")


def _find_build(model: Any, spec: Spec, patterns: Patterns) -> Build:
    builds = builds_in(model) if isinstance(model, pm.Model) else []
    if not builds:
        raise InputError("model= must be the pm.Model in which build(data) was called, and not a copy of it.")
    answers = patterns.by_person()
    same = [own for own in builds if np.array_equal(own.patterns.by_person(), answers)]
    if not same:
        raise InputError(
            "model= was built for other answers, or for these persons in another order. Pass the data of one "
            "build(data) call; for groups, build once with a parameter that differs by person."
        )
    same = [own for own in same if (own.spec.name, own.spec.labels) == (spec.name, spec.labels)]
    if not same or (same[0].spec.settings.fixed, same[0].spec.settings.tied) != (
        spec.settings.fixed,
        spec.settings.tied,
    ):
        raise InputError(f"model= was built by another model than this {spec.name}. Call fit_from on that one.")
    return same[0]


class ExtendedModel:
    """A `pm.Model` in which `build` was called, with a posterior that holds all its free variables."""

    def __init__(self, model: Any, spec: Spec, patterns: Patterns, posterior: Any) -> None:
        self._build, self._model, self._spec = _find_build(model, spec, patterns), model.root, spec
        self._free = list(self._model.free_RVs)
        self.variables = [variable.name for variable in self._free]
        if missing := [name for name in self.variables if name not in posterior.data_vars]:
            raise InputError(f"The posterior has no draws of {quoted(missing)}, which the model has.")
        self._draws = {variable.name: self._flat(posterior[variable.name], variable) for variable in self._free}
        own = set(self._build.terms)
        observed = [term for term in self._model.observed_RVs if term not in own]
        self._terms = [pm.logp(term, self._model.rvs_to_values[term], warn_rvs=False) for term in observed]
        self._terms += self._model.potentials
        # Other data leave the density along the surviving ridges alone; anything else may not.
        self.has_own_prior = not self._build.has_expressions and set(density_terms(model)) == own | set(observed)
        self.is_plain = self.has_own_prior and not observed

    def _flat(self, array: Any, variable: Tensor) -> Array:
        dims = self._model.named_vars_to_dims.get(variable.name, ())
        labels = {dim: list(self._model.coords[dim]) for dim in dims if dim in array.coords and self._model.coords[dim]}
        array = array.transpose("chain", "draw", ...)
        for dim, own in labels.items():
            if (found := array[dim].to_numpy().tolist()) != own and list(map(str, found)) != list(map(str, own)):
                array = array.isel(
                    {dim: positions(list(map(str, own)), list(map(str, found)), dim, f"the draws of {variable.name}")}
                )
        if np.isnan(values := array.to_numpy()).any():
            raise InputError(f"The draws of {variable.name} hold NaN, as those of an interrupted run do. Sample again.")
        return values.reshape(-1, *values.shape[2:]).astype(variable.dtype)

    def _at_draws(self, tensors: dict[str, Tensor], draws: Point) -> Point:
        evaluate = _compiled(self._free, list(tensors.values()))
        rows = (evaluate(*take(draws, index).values()) for index in range(batch_size(draws)))
        return stacked([dict(zip(tensors, row, strict=True)) for row in rows])

    @cached_property
    def strata(self) -> Array | None:
        """A number for each person, the same for those whose parameters are; None if all have the same."""
        varying = {b.name: x for b in self._spec.given if (x := self._build.values[b.name]).ndim == 2}
        if not varying:
            return None
        values = self._at_draws(varying, thinned(self._draws, _DRAWS_FOR_STRATA))
        return np.unique(np.hstack([np.hstack(list(own)) for own in values.values()]), axis=0, return_inverse=True)[1]

    def _blocks(self, persons: Array | None) -> dict[str, Tensor]:
        values = {block.name: self._build.values[block.name] for block in self._spec.given}
        return {name: own if own.ndim == 1 else own[persons] for name, own in values.items()}

    @cached_property
    def _first_persons(self) -> Array | None:
        return None if self.strata is None else np.unique(self.strata, return_index=True)[1]

    def parameter_draws(self) -> Point:
        """Each block as (draw, entry), or as (draw, stratum, entry)."""
        if self._first_persons is not None:
            size = batch_size(self._draws) * len(self._first_persons) * self._spec.is_parameter.sum()
            require_within(size, MAX_STORED_VALUES, "Draws x distinct persons x parameters", "Thin the draws.")
        return self._at_draws(self._blocks(self._first_persons), self._draws)

    def _unconstrained(self, draws: Point) -> Point:
        transforms = {own: self._model.rvs_to_transforms[own] for own in self._free}
        tensors = {own.name: own if t is None else t.forward(own, *own.owner.inputs) for own, t in transforms.items()}
        return self._at_draws(tensors, draws)

    def linearised(self, most_strata: int, coordinates: Callable[[Point], Array]) -> tuple[Point, Array, Array]:
        """At the posterior mean: the blocks of a few strata, and the derivatives of their `coordinates` and of
        the added terms in each free number of the model."""
        mean = {name: x.mean(axis=0, keepdims=True).astype(x.dtype) for name, x in self._draws.items()}
        centre, first = list(take(self._unconstrained(mean), 0).values()), self._first_persons
        blocks = self._blocks(None if first is None else first[evenly_spaced(len(first), most_strata)])
        terms = pt.concatenate([pt.zeros(1), *(term.ravel() for term in self._terms)])
        outputs = self._model.replace_rvs_by_values([*blocks.values(), terms])
        evaluate = _compiled([self._model.rvs_to_values[own] for own in self._free], outputs)

        def at(variable: int, entry: int, step: float) -> Array:
            moved = [own.copy() for own in centre]
            moved[variable] = np.asarray(
                moved[variable] + step * (np.arange(moved[variable].size) == entry).reshape(moved[variable].shape)
            )
            *values, added = evaluate(*moved)
            return np.append(coordinates(dict(zip(blocks, values, strict=True))), added)

        entries = [(i, entry) for i, own in enumerate(centre) if own.dtype.kind == "f" for entry in range(own.size)]
        slopes = np.array([at(*entry, _STEP) - at(*entry, -_STEP) for entry in entries]).T / (2 * _STEP)
        *values, added = evaluate(*centre)
        return dict(zip(blocks, values, strict=True)), slopes[: -len(added)], np.nan_to_num(slopes[-len(added) :])

    def added_terms(self) -> Callable[[Point], Array]:
        """From the values of all blocks to each added term that depends on nothing else."""
        blocks = {block.name: block for block in self._spec.blocks}
        holders = {own: blocks[name] for name, own in self._build.named if own.ndim == len(blocks[name].dims)}
        others = set(self._free) - holders.keys()
        terms = [term.ravel() for term in self._terms if not others & set(ancestors([term], blockers=holders))]
        evaluate = _compiled(list(holders), [pt.concatenate([pt.zeros(1), *terms])])
        return lambda values: evaluate(*(block.to_variable(values[block.name]) for block in holders.values()))[0]

    def fits_its_density(self) -> bool:
        """Whether the gradients of its density at the draws are like those in a posterior."""
        draws, model = self._unconstrained(thinned(self._draws, _DRAWS_FOR_GRADIENTS)), self._model
        continuous = [own for own in self._free if own.dtype.startswith("float")]
        evaluate = _compiled([model.rvs_to_values[own] for own in self._free], [model.dlogp(continuous)])
        gradients = np.array([evaluate(*take(draws, index).values())[0] for index in range(batch_size(draws))])
        places = np.hstack([draws[own.name].reshape(len(gradients), -1) for own in continuous])
        covariance = ((places - places.mean(axis=0)) * gradients).mean()
        is_centred = np.abs(gradients.mean(axis=0)) <= _LARGEST_MEAN_GRADIENT * gradients.std(axis=0)
        return bool(is_centred.all() and covariance > -_LARGEST_COVARIANCE)
