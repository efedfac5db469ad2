"""Skill profiles whose probabilities follow a few parameters: the populations of the SLM and KST-IRT, on skills."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.errors import InputError
from kstbayes.limits import MAX_FIT_STATES, require_within
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.settings import Settings
from kstbayes.populations.curves import LearningByAbility
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import Learning
from kstbayes.populations.profiles import Profiles
from kstbayes.spec.parts import Described, Population
from kstbayes.structures.skills import as_competence

FORMS = {
    "independent": (Learning, "independent skills"),
    "higher-order": (LearningByAbility, "one normal ability behind the skills"),
}
_MEANINGS = {
    "g": "the probability of having a skill, given its prerequisites",
    "a": "a skill's slope in the ability behind all skills",
    "b": "its difficulty, given its prerequisites",
}


class ModelledProfiles(Population):
    """Its classes are the profiles. Each group has all its parameters to itself."""

    def __init__(self, free: Profiles, form: str) -> None:
        super().__init__(free.structure)
        way_out = "Use population='free', or restrict them with a hierarchy."
        require_within(len(free.profiles), MAX_FIT_STATES, f"Number of profiles of {form} skills", way_out)
        if max(free.profiles.n_levels) > 2:
            raise InputError(f"Only skills with two levels can be {form}. Use population='free'.")
        if not (skills := as_competence(free.profiles, free.profiles.items)).is_learning_space:
            raise InputError(
                f"For {form} skills the profiles must be a learning space, as those of any hierarchy are. "
                "Use population='free'."
            )
        self.free, self.form, self._state_of = free.configured(Settings([])), form, free.latent[1]
        self.delineation = free.delineation
        on_skills = FORMS[form][0](skills)
        on_skills.blocks = self.blocks = tuple(
            replace(own, dim="skill", meaning=_MEANINGS[own.name]) if own.dim == "item" else own
            for own in on_skills.blocks
        )
        self.derived, self.prior_keys = (*free.derived, self.free.pi.members), on_skills.prior_keys
        self.mastery_table, self.skill_tables = free.mastery_table[self._state_of], (skills.states * 1.0,) * 2
        self._follow(on_skills)

    def _follow(self, on_skills: Population) -> None:
        self._on_skills, self.parameters = on_skills, on_skills.parameters
        self.coding, self.n_nodes, self.shared = on_skills.coding, on_skills.n_nodes, ("effect",)
        self.assumption = " and ".join(filter(None, (FORMS[self.form][1], on_skills.assumption)))

    def _with(self, on_skills: Population) -> Self:
        if on_skills is self._on_skills:
            return self
        population = copy.copy(self)
        population._follow(on_skills)
        return population

    def declare(self, settings: Settings) -> Sequence[Parameter]:
        self._follow(self._on_skills.configured(settings))
        return self.parameters

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        return self._on_skills.weights(point, xp)

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        return self._on_skills.pull_back(point, d_weights, d_mastered)

    @property
    def class_levels(self) -> Array:
        return self.structure.states[self._state_of]

    @property
    def state_table(self) -> Array:
        return (self._state_of[:, None] == np.arange(len(self.structure))) * 1.0

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        weights = self.weights(point, xp)
        return {name: weights @ table for name, table in self.sums(0).items()} | {"pi_profile": weights}

    def by_state(self, pi: Array, side: int, name: str = "pi") -> dict[str, Array]:
        return self.free.by_state(pi, side, name)

    def variant(self) -> str:
        return f"{self.free.variant()}, which are {self.form}"

    @property
    def signature(self) -> object:
        return self.items, self.free.delineation.classes, self._on_skills.signature

    def unassumed(self) -> Population:
        return self.free

    def as_free(self, point: Point) -> tuple[Population, Array]:
        return FreeStates(self.structure), self.weights(point, NUMPY) @ self.state_table

    def with_nodes(self, n_nodes: int) -> Self:
        return self._with(self._on_skills.with_nodes(n_nodes))

    # Covariates act on the skills as they would on items.

    def with_covariates(self, persons: Described) -> Self:
        return self._with(self._on_skills.with_covariates(persons))

    def weights_given(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor:
        return self._on_skills.weights_given(point, covariates, xp)

    def pull_back_given(self, point: Point, covariates: Array, d_weights: Array, d_mastered: Array | None) -> Array:
        return self._on_skills.pull_back_given(point, covariates, d_weights, d_mastered)

    @property
    def n_described(self) -> int:
        return self._on_skills.n_described

    @property
    def single(self) -> Self:
        return self._with(self._on_skills.single)

    def of_group(self, group: int) -> Self:
        return self._with(self._on_skills.of_group(group))

    def examples(self) -> list[Population]:
        return list(map(self._with, self._on_skills.examples()))
