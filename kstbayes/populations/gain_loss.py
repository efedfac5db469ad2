"""The gain-loss model: three probabilities for each skill or item, in place of a free table of paths."""

from collections.abc import Sequence
from typing import Any

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.populations.free_paths import FreePaths
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import learning_product, require_learning_space
from kstbayes.populations.occasions import ListedPaths, by_transition, chained
from kstbayes.priors import Beta
from kstbayes.spec.parts import Population

_PRIORS = (Beta(1, 1), Beta(1, 1), Beta(1, 3))


class GainLoss(ListedPaths):
    """At each occasion the state follows a simple learning model, whose g depends on what was mastered before."""

    def __init__(self, base: Any, occasions: Sequence[str], latent: Any, state_of: Array, forgetting: bool) -> None:
        require_learning_space(latent, "The gain-loss model")
        super().__init__(base, occasions, latent, state_of, forgetting)
        dim, noun = ("skill", "a skill") if self.skills else ("item", "an item")
        meanings = {
            "g": f"the probability of having {noun} at first, once it is accessible",
            "gain_rate": "that of gaining one that was lacking",
            "loss_rate": "that of losing one",
        }
        first, *later = (Block(name, dim, latent.items, meaning=words, usual=0.5) for name, words in meanings.items())
        if self.skills:
            self.assumption = " and ".join(filter(None, ("independent skills", self.assumption)))
        self.blocks = (first, *(by_transition(block, occasions) for block in later[: 1 + forgetting]))

    def declare(self, settings: Settings) -> list[Vector]:
        self.base = self.base.configured(Settings([]))
        return [Vector(block, settings, prior) for block, prior in zip(self.blocks, _PRIORS, strict=False)]

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        def states(g: Tensor) -> Tensor:
            return learning_product(self.latent, xp.log(g), xp.log(1 - g), xp)  # type: ignore[arg-type]

        had, n, steps = self.latent.states, len(self.latent.items), []
        for t in range(len(self.occasions) - 1):
            own = (..., None, slice(t * n, (t + 1) * n))
            kept = 1 - point["loss_rate"][own] if self.forgetting else 1.0
            steps.append(states(had * kept + (1 - had) * point["gain_rate"][own]))
        return chained(states(point["g"]), steps, self.paths)

    def unassumed(self) -> Population:
        if self.skills:
            return FreePaths(self.base, self.occasions, True)
        return GainLoss(self.base, self.occasions, self.latent, self.state_of, True)

    def as_free(self, point: Point) -> tuple[Population, Array]:
        return FreePaths(FreeStates(self.base.structure), self.occasions, True), self.on_all_paths(
            self.weights(point, NUMPY)
        )
