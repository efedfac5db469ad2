"""States that arise by learning one accessible item after another."""

from collections.abc import Sequence

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, TINY, Backend, Tensor, Tensors
from kstbayes.errors import InputError
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.regression import LearningRegression
from kstbayes.priors import Beta
from kstbayes.spec.parts import Described, Population
from kstbayes.structures.knowledge import KnowledgeStructure


def require_learning_space(structure: KnowledgeStructure, model: str) -> None:
    """Refuse a structure on which the learning model's state probabilities would not sum to one."""
    if structure.is_learning_space:
        return
    stuck = np.flatnonzero(~structure.inner_fringes.any(axis=1) & structure.states.any(axis=1))
    reason = (
        f"the state {structure.labels[stuck[0]]} cannot be reached by learning one item at a time"
        if len(stuck)
        else "it is not closed under union"
    )
    raise InputError(
        f"{model} needs a learning space, and this structure is none: {reason}. Its state probabilities would "
        "sum to more than 1. Use kstbayes.BLIM, which takes any structure, or add the missing states."
    )


def learning_product(space: KnowledgeStructure, log_learned: Tensor, log_missed: Tensor, xp: Backend) -> Tensor:
    """(..., state) from (..., item): the product of one over each state, and of the other over its outer fringe."""
    return xp.exp(log_learned @ space.states.T.astype(float) + log_missed @ space.outer_fringes.T.astype(float))


class Learning(Population):
    """Each item is learned with probability ``g`` once it is accessible.

    Parameters
    ----------
    structure : KnowledgeStructure
        A learning space.
    """

    prior_keys = ("effect",)

    def __init__(self, structure: KnowledgeStructure) -> None:
        require_learning_space(structure, "The SLM")
        super().__init__(structure)
        meaning = "the probability of learning an item once it is accessible, which is not its mastery"
        self.blocks = (Block("g", "item", self.items, meaning=meaning, usual=0.5),)

    def declare(self, settings: Settings) -> list[Vector]:
        self.g = Vector(self.blocks[0], settings, Beta(1, 1))
        if np.isin(self.g.fixed, (0, 1)).any():
            raise InputError("A fixed g must lie strictly between 0 and 1; otherwise remove the item's states.")
        self.is_free = len(self.structure) == len(self.items) + 1 and self.g.is_all_free  # as it is on a chain
        return [self.g]

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        return learning_product(self.structure, xp.log(point["g"]), xp.log(1 - point["g"]), xp)

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        joint, g = d_weights * self.weights(point, NUMPY)[..., None, :], point["g"][..., None, :]
        return self.g.pull_back(
            joint @ self.structure.states / g.clip(TINY) - joint @ self.structure.outer_fringes / (1 - g).clip(TINY)
        )

    def with_covariates(self, persons: Described) -> Population:
        return LearningRegression(self, persons, FreeStates(self.structure))

    def state_range(self, points: Sequence[Point]) -> tuple[Array, Array]:
        g = np.array([point["g"] for point in points])
        ends = g.min(axis=0), g.max(axis=0)
        lowest, highest = (
            learning_product(self.structure, NUMPY.log(learned), NUMPY.log(1 - missed), NUMPY)
            for learned, missed in (ends, ends[::-1])
        )
        return lowest, highest

    @property
    def signature(self) -> object:
        return self.structure, "free" if self.is_free else "learning"
