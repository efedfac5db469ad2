"""What one group's answers say of states, items and skills at each of a batch of points."""

from functools import lru_cache

import numpy as np

from kstbayes.arrays import Array, Point, unique_rows
from kstbayes.backends import NUMPY, TINY
from kstbayes.likelihood.mixture import Mixture
from kstbayes.spec.model import Spec
from kstbayes.spec.parts import Population

type ByKind = dict[str, Array]


@lru_cache(16)
def _distinct_mastery(population: Population) -> tuple[Array, Array]:
    first, column = unique_rows(np.packbits(population.mastery_table.T == 1, axis=1))
    return population.mastery_table[:, first].astype(float), column


def item_columns(spec: Spec) -> Array:
    """Each item's column in the results. Items that the same classes master share one."""
    population = spec.members[0].population
    return np.arange(len(spec.items)) if population.structure is None else _distinct_mastery(population)[1]


def _states_and_items(spec: Spec, points: Point, mixture: Mixture, posterior: Array, answers: Array) -> ByKind:
    population = spec.population
    if (shares := population.level_shares(points, NUMPY)) is None:
        states = posterior if population.state_table is None else posterior @ population.state_table.astype(float)
        return {"states": states, "items": posterior @ _distinct_mastery(population)[0]}
    # P(mastered | class, answer); a missing answer, coded -1, selects the last entry.
    learned, if_mastered = shares[1][..., None], spec.measurement.emission(points, NUMPY)[..., None, 1, :]
    given = np.concatenate([learned * if_mastered / mixture.emission.clip(TINY), learned], axis=-1)
    given = given[..., np.arange(len(spec.items)), mixture.levels, :]
    is_given = {r: answers == r for r in range(-1, spec.measurement.n_responses)}
    items = sum(posterior @ np.ascontiguousarray(given[..., r]) * own for r, own in is_given.items() if own.any())
    return {"states": posterior[..., :0], "items": np.asarray(items)}


def _of_skills(posterior: Array, table: Array) -> Array:
    return posterior @ table if table.shape[-1] else posterior[..., :0]


def from_classes(spec: Spec, points: Point, mixture: Mixture, posterior: Array, answers: Array) -> ByKind:
    """The probabilities of all three, from the `posterior` of the classes given the answers."""
    skills = _of_skills(posterior, spec.population.skills_by_state(points))
    return _states_and_items(spec, points, mixture, posterior, answers) | {"skills": skills}


def probabilities(spec: Spec, points: Point, answers: Array, covariates: Array | None) -> ByKind:
    mixture = spec.mixture(points, covariates)
    return from_classes(spec, points, mixture, mixture.class_posteriors(answers), answers)


def spans(spec: Spec, points: Point, answers: Array, covariates: Array | None) -> ByKind:
    """The same with the fewest and the most skills that the profiles of each state have."""
    posterior = (mixture := spec.mixture(points, covariates)).class_posteriors(answers)
    tables = spec.population.skill_tables
    fewest = _of_skills(posterior, tables[0])
    most = fewest if np.array_equal(*tables) else _of_skills(posterior, tables[1])
    return _states_and_items(spec, points, mixture, posterior, answers) | {"fewest skills": fewest, "most skills": most}


def agreement(rng: np.random.Generator, spec: Spec, points: Point, answers: Array, covariates: Array | None) -> ByKind:
    """Whether each verdict is that of new answers to the same items, from a class that is drawn given these."""
    mixture = spec.mixture(points, covariates)
    posterior = mixture.class_posteriors(answers)
    first = from_classes(spec, points, mixture, posterior, answers)
    second = probabilities(spec, points, mixture.answer_again(answers, posterior, rng), covariates)
    return {kind: (first[kind] > 0.5) == (second[kind] > 0.5) for kind in ("items", "skills")}
