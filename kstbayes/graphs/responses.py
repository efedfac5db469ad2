"""The distribution of each person's answers as PyTensor graphs, from the formulas of the parts.

An entry of a point may have the persons as a first axis.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Constant

from kstbayes.arrays import Array
from kstbayes.backends import Tensor, Tensors
from kstbayes.data.patterns import Patterns
from kstbayes.graphs.backend import PYTENSOR
from kstbayes.graphs.ops import MixtureLikelihood
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.likelihood.mixture import kernel_levels
from kstbayes.spec.model import Spec


def _for_each_person(spec: Spec, point: Tensors) -> tuple[Spec, Tensors]:
    population, own = spec.population.each_person(point, slice(None))
    return spec.with_population(population), point | own


def fused(spec: Spec, weights: Tensor, emission: Tensor, *data: Any) -> Any:
    """The outputs of the kernel for chunks and counts."""
    return MixtureLikelihood()(weights, emission, kernel_levels(spec.population.class_levels), *data)


def _given_class(spec: Spec, emission: Tensor, answers: Tensor) -> Tensor:
    """log P(row | class) as one matrix product; a missing answer (-1) selects nothing."""
    levels = spec.population.class_levels
    logged = PYTENSOR.log(emission)[np.arange(levels.shape[1]), levels]
    chosen = pt.eq(answers[:, :, None], np.arange(spec.measurement.n_responses)).astype("float64")
    return chosen.reshape((answers.shape[0], -1)) @ logged.reshape((len(levels), -1)).T


def _own_given_class(spec: Spec, point: Tensors, answers: Tensor) -> Tensor:
    """The same where the emission differs by person. Only the response that was given is worked out."""
    rows, levels = spec.measurement.emission(point, PYTENSOR), spec.population.class_levels

    def given_level(level: int) -> Tensor:
        own = 1.0
        for response in range(spec.measurement.n_responses):
            own = pt.switch(pt.eq(answers, response), rows[..., level, response], own)
        return own

    if (shares := spec.population.level_shares(point, PYTENSOR)) is None:
        return sum(PYTENSOR.log(given_level(u)) @ (levels == u).T.astype(float) for u in range(levels.max() + 1))
    # One share says both, which saves half of the exponentials.
    lacking, having = given_level(0)[..., None], given_level(1)[..., None]
    return PYTENSOR.log(lacking + (having - lacking) * shares[1]).sum(axis=1)


def log_probabilities(spec: Spec, point: Tensors, answers: Tensor, kernel: bool, covariates: Tensor = None) -> Tensor:
    """The log probability of each person's answers, in one group."""
    spec, point = _for_each_person(spec, point)
    (weights, emission), answers = spec.mixture_terms(point, PYTENSOR, covariates), pt.atleast_2d(answers)
    if emission.ndim > 3:
        given_class = _own_given_class(spec, point, answers)
    elif not isinstance(answers, Constant):  # answers that may still change cannot be collapsed
        given_class = _given_class(spec, emission, answers)
    else:
        distinct = Patterns.of(answers.data)
        if kernel and weights.ndim == 1:
            chunks = plan_chunks(distinct.values, spec.n_classes)
            return fused(spec, weights, emission, *chunks, np.empty(0))[1][distinct.of_person]
        given_class = _given_class(spec, emission, pt.as_tensor(distinct.values))
        if weights.ndim == 1:
            return pt.logsumexp(given_class + PYTENSOR.log(weights), axis=1)[distinct.of_person]
        given_class = given_class[distinct.of_person]
    return given_class[:, 0] if spec.n_classes == 1 else pt.logsumexp(given_class + PYTENSOR.log(weights), axis=1)


def _each_group(spec: Spec, point: Tensors, patterns: Patterns) -> Iterator[tuple[Spec, Tensors, Array, Array | None]]:
    """Its model, its point, its persons and their covariates."""
    for group, _, own in patterns.by_group:
        is_own = (
            np.ones(len(own.of_person)) if patterns.groups is None else patterns.groups[patterns.of_person] == group
        )
        covariates = None if own.covariates is None else own.covariates[own.of_person]
        yield spec.members[group], spec.in_group(point, group), np.flatnonzero(is_own), covariates


def of_persons(spec: Spec, point: Tensors, patterns: Patterns, answers: Tensor, kernel: bool) -> Tensor:
    """The `log_probabilities` of persons who have the groups and covariates of these patterns."""
    if not spec.groups:
        return log_probabilities(spec, point, answers, kernel, next(_each_group(spec, point, patterns))[-1])
    parts, order = [], []
    for member, at, persons, covariates in _each_group(spec, point, patterns):
        own = pt.as_tensor(answers.data[persons]) if isinstance(answers, Constant) else answers[persons]
        parts.append(log_probabilities(member, at, own, kernel, covariates))
        order.append(persons)
    return pt.concatenate(parts)[np.argsort(np.concatenate(order))]


def random_responses(spec: Spec, point: Tensors, patterns: Patterns, size: Any) -> Tensor:
    """A random variable of (person, item) responses."""
    terms, order, items = [], [], np.arange(len(spec.items))
    for member, at, persons, covariates in _each_group(spec, point, patterns):
        member, at = _for_each_person(member, at)
        weights, emission = member.mixture_terms(at, PYTENSOR, covariates)
        classes = pm.Categorical.dist(p=weights, size=len(persons) if spec.groups else size)
        own = () if emission.ndim == 3 else (pt.arange(emission.shape[0])[:, None],)
        terms.append(emission[(*own, items, pt.as_tensor(spec.population.class_levels)[classes])])
        order.append(persons)
    return pm.Categorical.dist(p=pt.concatenate(terms)[np.argsort(np.concatenate(order))] if spec.groups else terms[0])
