"""A free probability for each state."""

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import Backend, Tensor, Tensors
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.simplex import Simplex
from kstbayes.populations.regression import StateRegression
from kstbayes.spec.parts import Described, Population
from kstbayes.structures.states import StateSet


class FreeStates(Population):
    """A person is in each state with its own probability ``pi``.

    Parameters
    ----------
    structure : KnowledgeStructure or PolytomousStructure
    """

    prior_keys, is_free = ("pi", "effect"), True

    def declare(self, settings: Settings) -> list[Simplex]:
        self.pi = Simplex(self.derived[0], settings)
        return [self.pi]

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        return point["pi"]

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        return d_weights

    @property
    def latent(self) -> tuple[StateSet, Array]:
        """What a person truly has, be it a state or a profile, and the state that each leads to."""
        return self.structure, np.arange(len(self.structure))

    def with_covariates(self, persons: Described) -> Population:
        return StateRegression(self, persons, FreeStates(self.structure), *self.latent)

    @property
    def signature(self) -> object:
        return self.structure, "free"
