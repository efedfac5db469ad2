"""The likelihood of answers, and simulated ones. Where persons differ, each has a pattern of their own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, Point, batch_size, blocks, take
from kstbayes.backends import NUMPY, TINY
from kstbayes.data.answers import MISSING
from kstbayes.data.patterns import Patterns
from kstbayes.errors import InputError
from kstbayes.likelihood.chunks import Chunks, plan_chunks
from kstbayes.likelihood.mixture import Mixture, RowMixture, draw_responses
from kstbayes.limits import MAX_PATTERN_STATES, MAX_PERSONS, MAX_SIMULATED_ANSWERS, require_within
from kstbayes.spec.model import Spec

_GRID_PRECISION = 1e-6
_TRIED_DRAWS = 13
_BLOCK_CELLS = 1_000_000


def require_affordable(spec: Spec, patterns: Patterns) -> None:
    """Refuse data on which one evaluation of the likelihood would take too long."""
    what = f"{len(patterns.values):,} distinct patterns x {spec.n_classes:,} states"
    way_out = "Use a sample of the persons, or a structure with fewer states."
    require_within(len(patterns.values) * spec.n_classes, MAX_PATTERN_STATES, what, way_out)


def require_simulable(spec: Spec, n_persons: int) -> None:
    """Refuse a number of persons whose answers would not fit in memory."""
    require_within(n_persons, MAX_PERSONS, "Number of persons", "Simulate fewer.")
    require_within(n_persons * len(spec.items), MAX_SIMULATED_ANSWERS, "Persons x items", "Simulate fewer persons.")


def require_possible(spec: Spec, point: Point, patterns: Patterns, persons: pd.Index) -> None:
    """Refuse answers that have probability 0 at an interior point, and so everywhere."""
    impossible = ~np.isfinite(pattern_log_likelihood(spec, patterns)(point))[patterns.of_person]
    if impossible.any():
        raise InputError(
            f"The answers of person {persons[impossible.argmax()]} ({impossible.sum():,} persons in all) are "
            "impossible when error rates are exactly 0. Fix those rates at a small positive value instead, with fixed=."
        )


def require_distributions(spec: Spec) -> None:
    """Refuse parts whose formulas do not give probabilities at draws from the prior."""
    weights, emission = spec.mixture_terms(spec.draw_prior(np.random.default_rng(0), _TRIED_DRAWS), NUMPY)
    n_rows = int(spec.population.class_levels.max()) + 1
    for name, values, shape in (
        ("weights", weights, (spec.n_classes,)),
        ("emission", emission, (len(spec.items), n_rows, spec.measurement.n_responses)),
    ):
        if np.shape(values) not in (shape, (_TRIED_DRAWS, *shape)):
            raise InputError(
                f"At {_TRIED_DRAWS} points, {name} has the shape {np.shape(values)}, not {(_TRIED_DRAWS, *shape)}. "
                "Index and sum from the last axis, as in x[..., None] and x.sum(axis=-1)."
            )
        if not (values >= 0).all() or not np.allclose(values.sum(axis=-1), 1):
            raise InputError(
                f"At draws from the prior, {name} must be probabilities that sum to 1 along the last axis."
            )


def person_mixture(spec: Spec, point: Point) -> Mixture:
    """Each person's own distribution of responses, with the persons as the last batch axis."""
    each, own = spec.each_person(point)
    return each.mixture(own)


def pattern_log_likelihood(spec: Spec, patterns: Patterns, as_new: bool = False) -> Callable[[Point], Array]:
    """A function from points to the log probability of each of `patterns.values`, from these or from new persons."""
    if spec.groups:
        parts = {group: pattern_log_likelihood(spec.members[group], own) for group, _, own in patterns.by_group}
        order = np.argsort(np.concatenate([at for _, at, _ in patterns.by_group]))
        return lambda point: np.concatenate([own(spec.in_group(point, g)) for g, own in parts.items()], -1)[..., order]
    if spec.differs_by_person and not as_new:
        return lambda point: person_mixture(spec, point).likelihood_ratios(patterns.values[:, None])[0][..., 0]
    require_affordable(spec, patterns)
    if patterns.covariates is not None:
        return lambda point: spec.mixture(point, patterns.covariates).likelihood_ratios(patterns.values)[0]
    chunks = plan_chunks(patterns.values, spec.n_classes)
    return lambda point: spec.mixture(point).log_probabilities(chunks)


def pattern_evaluator(spec: Spec, patterns: Patterns, as_new: bool = False) -> Callable[[Point], Array]:
    """The same from draws to (draw, pattern), without ever holding every draw's mixture at once."""
    evaluate = pattern_log_likelihood(spec, patterns, as_new)
    cells = len(spec.items) * spec.n_classes * (len(patterns.values) if spec.differs_by_person and not as_new else 2)
    cells += 0 if patterns.covariates is None else spec.n_classes * len(patterns.values)
    return lambda points: np.concatenate(
        [evaluate(take(points, part)) for part in blocks(batch_size(points), cells, _BLOCK_CELLS)]
    )


def by_pattern(
    find: Callable[..., Point], spec: Spec, points: Point, patterns: Patterns, part: Any, are_fitted: bool
) -> Point:
    """What `find` gives, as (draw, pattern, ...), from each group's model, points, answers and covariates."""
    if are_fitted and spec.differs_by_person:
        each, own = spec.each_person(points, part)
        return {kind: x[:, :, 0] for kind, x in find(each, own, patterns.values[part, None], None).items()}
    by_group = patterns.rows(part).by_group
    found = [find(spec.members[g], spec.in_group(points, g), own.values, own.covariates) for g, _, own in by_group]
    if len(found) == 1:
        return found[0]
    order = np.argsort(np.concatenate([at for _, at, _ in by_group]))
    return {kind: np.concatenate([own[kind] for own in found], axis=1)[:, order] for kind in found[0]}


def log_likelihoods(spec: Spec, patterns: Patterns, points: Point) -> Array:
    """The log-likelihood of all answers at each of a batch of points."""
    evaluate, parts = pattern_evaluator(spec, patterns), blocks(batch_size(points), len(patterns.counts))
    return np.concatenate([evaluate(take(points, part)) @ patterns.mass for part in parts])


def refined(spec: Spec) -> Spec | None:
    """The model with the spacing of its likelihood's grid halved; None if that needs no grid."""
    if spec.has_person_parameters or not spec.population.n_nodes:
        return None
    return spec.with_population(spec.population.with_nodes(2 * spec.population.n_nodes - 1))


def log_likelihood(spec: Spec, point: Point, patterns: Patterns) -> float:
    """At one point, on a grid that is fine enough, and without the multinomial coefficient."""
    value = float(pattern_log_likelihood(spec, patterns)(point) @ patterns.mass)
    while spec.population.n_nodes < spec.population.most_nodes and (finer := refined(spec)) is not None:
        spec, coarse, value = finer, value, float(pattern_log_likelihood(finer, patterns)(point) @ patterns.mass)
        if not abs(value - coarse) > _GRID_PRECISION:
            break
    return value


def person_scores(spec: Spec, point: Point, rows: Array) -> tuple[Array, Array, Array]:
    """Log probabilities of rows, (..., person, row), and their gradients in the shared and the own coordinates."""
    each, own = spec.each_person(point)
    logged, *gradients = each.mixture(own).scores(rows)
    gradient = each.pull_back(own, *gradients)
    return logged, gradient[..., :-1], gradient[..., -1]


type Score = Callable[[Point], tuple[float, Array]]


def _score(spec: Spec, patterns: Patterns, chunks: Chunks, point: Point) -> tuple[float, Array]:
    if spec.has_person_parameters:
        logged, shared, own = person_scores(spec, point, patterns.values[:, None])
        return logged.sum(), np.append(shared.sum(axis=(0, 1)), own)
    if isinstance(mixture := spec.mixture(point, patterns.covariates), RowMixture):
        height, d_weights, d_emission = mixture.gradient_at(patterns.values, patterns.mass)
    else:
        height, d_weights, d_emission = mixture.gradient(chunks, patterns.mass)
    return height, spec.pull_back(point, d_weights[None], d_emission[None], patterns.covariates)[0]


def _score_of_groups(spec: Spec, scores: dict[int, Score], point: Point) -> tuple[float, Array]:
    found = {group: own(spec.in_group(point, group)) for group, own in scores.items()}
    gradients = [spec.from_group(gradient, group) for group, (_, gradient) in found.items()]
    return sum(height for height, _ in found.values()), np.sum(gradients, axis=0)


def score_function(spec: Spec, patterns: Patterns) -> Score:
    """From one point to the log-likelihood of these answers and its gradient in the coordinates."""
    if spec.groups:
        scores = {group: score_function(spec.members[group], own) for group, _, own in patterns.by_group}
        return partial(_score_of_groups, spec, scores)
    return partial(_score, spec, patterns, plan_chunks(patterns.values, spec.n_classes))


def simulate(spec: Spec, point: Point, n_persons: int, rng: np.random.Generator) -> Array:
    """Responses at one point, (person, item)."""
    if not spec.differs_by_person:
        return spec.mixture(point).simulate(n_persons, rng)
    mixture = person_mixture(spec, point)
    if n_persons != len(weights := mixture.weights):
        raise InputError(f"params has {len(weights)} abilities, so n must be that, not {n_persons}.")
    classes = np.zeros(n_persons, dtype=int)
    if len(mixture.levels) > 1:
        classes = (np.log(weights.clip(TINY)) + rng.gumbel(size=weights.shape)).argmax(axis=1)
    persons = np.arange(n_persons)
    items = np.arange(mixture.levels.shape[1])
    return draw_responses(mixture.emission[persons[:, None], items, mixture.levels[classes]], persons, rng)


def simulate_for(spec: Spec, point: Point, patterns: Patterns, rng: np.random.Generator) -> Array:
    """New answers to all items, from persons with the groups and covariates of these."""
    if spec.groups:
        assert patterns.groups is not None
        responses = patterns.by_person()
        person_groups = patterns.groups[patterns.of_person]
        for group, _, group_patterns in patterns.by_group:
            group_point = spec.in_group(point, group)
            responses[person_groups == group] = simulate_for(spec.members[group], group_point, group_patterns, rng)
        return responses
    if patterns.covariates is None:
        return simulate(spec, point, len(patterns.of_person), rng)
    unanswered = np.full_like(patterns.values, MISSING)
    return spec.mixture(point, patterns.covariates).simulate_like(unanswered, patterns.of_person, rng)
