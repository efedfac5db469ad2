"""Assemble a `pm.Model`: one for users to sample or extend, and a leaner one for our own NUTS runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from kstbayes.arrays import Array
from kstbayes.backends import Tensor, Tensors
from kstbayes.data.covariates import COVARIANCE
from kstbayes.data.patterns import Patterns
from kstbayes.errors import InputError
from kstbayes.graphs import responses
from kstbayes.graphs.backend import PYTENSOR
from kstbayes.graphs.expressions import checked_expressions, is_admissible, random_point
from kstbayes.graphs.parameters import Scope
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.parameters.scaled_vector import ScaledVector
from kstbayes.spec.model import Spec
from kstbayes.spec.variables import RESPONSES, answer_dim, free_coordinates

_BUILDS = "kstbayes_builds"


@dataclass(frozen=True, eq=False)
class Build:
    """What one call of `build` put into a model."""

    spec: Spec
    patterns: Patterns
    terms: tuple[Tensor, ...]  # its random variables, the responses last
    values: Tensors  # of each block by entry; the persons come first where they differ
    named: list[tuple[str, Tensor]]  # the variables that hold each block, which the user's terms may refer to
    has_expressions: bool


def builds_in(model: pm.Model) -> list[Build]:
    """Those of a model, and of the models around and within it."""
    return vars(model.root).setdefault(_BUILDS, [])


def density_terms(model: pm.Model) -> tuple[Tensor, ...]:
    """Everything that contributes to a model's density."""
    return (*model.root.free_RVs, *model.root.observed_RVs, *model.root.potentials)


def _group_data(spec: Spec, patterns: Patterns) -> dict[str, Array]:
    if spec.differs_by_person:
        return {"answers": patterns.values.astype(np.int32), "counts": patterns.mass}
    if patterns.covariates is not None:
        return {"answers": patterns.values.astype(np.int32), "covariates": patterns.covariates, "counts": patterns.mass}
    return plan_chunks(patterns.values, spec.n_classes)._asdict() | {"counts": patterns.mass}


def _get_default_sds(spec: Spec) -> dict[str, Array]:
    return {
        parameter.name: parameter.default_sd for parameter in spec.parameters if isinstance(parameter, ScaledVector)
    }


def sampling_data(spec: Spec, patterns: Patterns) -> dict[str, Array]:
    """The arrays through which `sampling_model` sees the data; swapping them needs no recompilation."""
    data = {f"{name}_{g}": x for g, _, own in patterns.by_group for name, x in _group_data(spec, own).items()}
    data |= {f"{name}_default_sd": sd for name, sd in _get_default_sds(spec).items()}
    if (coding := spec.population.coding) is not None:
        data[COVARIANCE] = coding.covariance
    return data


def sampling_model(spec: Spec, patterns: Patterns) -> pm.Model:
    """The posterior over distinct patterns with counts, with nothing that sampling does not need."""
    with pm.Model(model=None) as model:
        shared = {name: pm.Data(name, values) for name, values in sampling_data(spec, patterns).items()}
        default_sds = {name: shared[f"{name}_default_sd"] for name in _get_default_sds(spec)}
        scope = Scope(free_coordinates(spec), len(patterns.of_person), default_sds)
        point = random_point(spec, {}, scope, with_unseen=False)
        if COVARIANCE in shared:
            point[COVARIANCE] = shared[COVARIANCE]
        totals = []
        for group, _, own in patterns.by_group:
            data = {name: shared[f"{name}_{group}"] for name in _group_data(spec, own)}
            member, at = spec.members[group], spec.in_group(point, group)
            if "answers" in data:
                total = (
                    responses.log_probabilities(member, at, data["answers"], False, data.get("covariates"))
                    @ data["counts"]
                )
            else:
                total = responses.fused(member, *member.mixture_terms(at, PYTENSOR), *data.values())[0]
            totals.append(total)
        pm.Potential("likelihood", pt.add(*totals) if spec.groups else total)
    return model


def user_model(
    spec: Spec, patterns: Patterns, persons: Sequence[Any], kernel: bool, expressions: Mapping[str, Any]
) -> pm.Model:
    """The surrounding model, or a new one, with the observed variable ``responses``; -1 is a missing answer."""
    if patterns.background.is_survey:
        raise InputError(
            "Weights and clusters make no density of the answers, and only fit() adjusts its intervals for them. "
            "Read the answers without them to build a model of your own."
        )
    with pm.Model.get_context(error_if_none=False) or pm.Model() as model:
        earlier, given = set(density_terms(model)), checked_expressions(spec, expressions, len(persons))
        scope = Scope(free_coordinates(spec) | {"person": list(persons), "column": list(spec.items)}, len(persons))
        point = random_point(spec, given, scope, with_unseen=True)
        observed = _observe(spec, point, given, kernel, patterns, scope)
        values, named = spec.formulas(point, PYTENSOR), []
        for block in spec.blocks:
            is_taken = model.name_for(block.variable) in model.named_vars
            if not (is_taken and (block.name in given or model[block.variable] not in earlier)):
                mean = values[block.name] if values[block.name].ndim == 1 else values[block.name].mean(axis=0)
                pm.Deterministic(block.variable, block.to_variable(mean), dims=scope.dims(block.dims))
            holders = [
                model[block.variable],
                *(x for key, x in expressions.items() if key in (block.name, block.alias)),
            ]
            named += [(block.name, holder) for holder in holders if getattr(holder, "owner", None)]
    terms = (*(term for term in model.root.free_RVs if term not in earlier), observed)
    builds_in(model).append(Build(spec, patterns, terms, values, named, bool(given)))
    return model


def _observe(spec: Spec, point: Tensors, given: Tensors, kernel: bool, patterns: Patterns, scope: Scope) -> Tensor:
    ranks = {parameter.name: point[parameter.name].ndim for parameter in spec.parameters}

    def point_of(tensors: Sequence[Tensor]) -> Tensors:
        """Without the batch axes that PyMC puts in front of a distribution's parameters."""
        return {name: x[(0,) * (x.ndim - rank)] for (name, rank), x in zip(ranks.items(), tensors, strict=True)}

    def density(value: Tensor, *tensors: Tensor) -> Tensor:
        logged = responses.of_persons(spec, point_of(tensors), patterns, value, kernel)
        return pt.switch(is_admissible(spec, point_of(tensors), given), logged, -np.inf) if given else logged

    axes = (",".join(f"p{index}_{axis}" for axis in range(rank)) for index, rank in enumerate(ranks.values()))
    return pm.CustomDist(
        RESPONSES,
        *(point[name] for name in ranks),
        dist=lambda *inputs: responses.random_responses(spec, point_of(inputs[:-1]), patterns, inputs[-1]),
        logp=density,
        signature=",".join(f"({own})" for own in axes) + "->(i)",
        observed=patterns.by_person().astype(np.int64),
        dims=scope.dims(("person", answer_dim(spec))),
    )
