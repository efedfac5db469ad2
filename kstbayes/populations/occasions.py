"""What the populations at several occasions share. A *path* is a person's state, or profile, at each in turn."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point, unique_rows
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.errors import InputError
from kstbayes.limits import MAX_FIT_PROFILES, require_within
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.copied_block import OCCASION, CopiedBlock
from kstbayes.spec.parts import Population
from kstbayes.structures.states import StateSet

NO_FORGETTING = "no forgetting"
_MEANINGS = {
    "gain": "the share of persons who master something and did not at the occasion before",
    "loss": "the share of those who did, and no longer do",
}


def by_transition(block: Block, occasions: Sequence[str]) -> Block:
    """With more than two occasions, a copy for each but the first, named for the occasion that it leads to."""
    return block if len(occasions) == 2 else CopiedBlock(block, "transition", occasions[1:])


def change_blocks(items: Sequence[str], skills: Sequence[str], occasions: Sequence[str]) -> list[Block]:
    names = [*items, *(f"skill {name}" if set(items) & set(skills) else name for name in skills)]
    return [by_transition(Block(name, "learned", names, meaning=words), occasions) for name, words in _MEANINGS.items()]


def _all_paths(latent: StateSet, n_occasions: int, forgetting: bool) -> Array:
    """(path, occasion), ordered by the first occasion, then the second, and so on."""
    way_out = "Use fewer occasions, or fewer states or profiles."
    require_within(len(latent) ** 2, 16 * MAX_FIT_PROFILES, "Pairs of states or profiles", way_out)
    before, after = np.indices((len(latent),) * 2).reshape(2, -1)
    keeps_all = (latent.rises(before, after) | (latent.states[before] == latent.states[after])).all(axis=1)
    may_follow, paths = (keeps_all | forgetting).reshape(len(latent), -1), np.arange(len(latent))[:, None]
    for _ in range(n_occasions - 1):
        require_within(int(may_follow.sum(axis=1)[paths[:, -1]].sum()), MAX_FIT_PROFILES, "Number of paths", way_out)
        path, following = np.nonzero(may_follow[paths[:, -1]])
        paths = np.column_stack([paths[path], following])
    return paths


class Occasions(Population):
    """`base` is the population of one occasion."""

    forgetting = True

    def __init__(self, base: Any, occasions: Sequence[str]) -> None:
        self.base, self.occasions, self.items = base, tuple(occasions), base.items
        self.blocks, self.prior_keys, self.shared = base.blocks, (), base.shared

    @property
    def single(self) -> Population:
        return self.base

    def with_covariates(self, persons: Any) -> Population:
        raise InputError("A Transition takes groups, weights and clusters, but no covariates. Use them as groups.")

    def variant(self) -> str:
        forgetting = "" if self.forgetting else ", without forgetting"
        return f"{self.base.variant()}, at the occasions {', '.join(self.occasions)}{forgetting}"


class ListedPaths(Occasions):
    """Its `structure` has the paths of states as states, on the items of all occasions. The classes are the `paths`."""

    def __init__(
        self, base: Any, occasions: Sequence[str], latent: StateSet, state_of: Array, forgetting: bool
    ) -> None:
        super().__init__(base, occasions)
        self.latent, self.state_of, self.forgetting = latent, state_of, forgetting
        self.assumption = "" if forgetting else NO_FORGETTING
        self.paths, states = _all_paths(latent, len(occasions), forgetting), base.structure
        first, self.class_of = unique_rows(state_of[self.paths])
        self.state_paths = state_of[self.paths[first]]
        items = tuple(f"{occasion}, {item}" for occasion in occasions for item in base.items)
        levels = states.states[self.state_paths].reshape(len(first), -1)
        self.structure = StateSet(levels, items, states.level_labels * len(occasions))
        self.skills, self.skill_levels = ((), ()) if latent is states else (latent.items, latent.level_labels)
        copies = (CopiedBlock(block, OCCASION, occasions) for block in base.derived)
        self.derived = (*copies, *change_blocks(base.items, self.skills, occasions))

    @cached_property
    def tables(self) -> dict[str, Array]:
        """(path, entry) indicators for each derived block."""
        states, of_states = self.base.structure, self.state_of[self.paths]
        found = {"pi": np.eye(len(states), dtype=bool)[of_states], "mastery": self.base.mastery_table[of_states]}
        found["skill"] = self.latent.indicators[self.paths][..., : None if self.skills else 0]
        spaces = [(states, of_states), (self.latent, self.paths)][: 1 + bool(self.skills)]
        for name, step in (("gain", 1), ("loss", -1)):
            pairs = [[t, t + 1][::step] for t in range(len(self.occasions) - 1)]
            found[name] = np.hstack([space.rises(*own[:, pair].T) for pair in pairs for space, own in spaces])
        return {name: table.reshape(len(self.paths), -1).astype(np.int8) for name, table in found.items()}

    def sums(self, side: int) -> dict[str, Array]:
        return self.tables

    @property
    def class_levels(self) -> Array:
        return self.structure.states[self.class_of]

    @property
    def state_table(self) -> Array:
        return self.sums(0)["pi"]

    @property
    def mastery_table(self) -> Array:
        return self.sums(0)["mastery"]

    @property
    def skill_tables(self) -> tuple[Array, Array]:
        return self.sums(0)["skill"] * 1.0, self.sums(1)["skill"] * 1.0

    def path_weights(self, point: Tensors, xp: Backend) -> Tensor:
        """The probability of each of the `paths`."""
        return self.weights(point, xp)

    def skill_paths(self, point: Point) -> tuple[Array, Array]:
        return self.path_weights(point, NUMPY), self.latent.states[self.paths]

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        weights = self.path_weights(point, xp)
        return {name: weights @ table.astype(float) for name, table in self.tables.items()}

    def derived_constants(self) -> dict[str, Array]:
        return {name: np.where(self.tables[name].any(axis=0), np.nan, 0.0) for name in _MEANINGS}

    def on_all_paths(self, by_path: Array) -> Array:
        """Probabilities of the `paths` as those of all paths of states, with forgetting."""
        shape = (len(self.base.structure),) * len(self.occasions)
        whole = np.zeros((*by_path.shape[:-1], int(np.prod(shape))))
        np.add.at(whole.T, np.ravel_multi_index(tuple(self.state_of[self.paths].T), shape), by_path.T)
        return whole


def chained(first: Tensor, steps: Sequence[Tensor], paths: Array) -> Tensor:
    """The probabilities of paths in a Markov chain, from (..., state) and a (..., from, to) for each later occasion."""
    weights = first[..., paths[:, 0]]
    for t, step in enumerate(steps):
        weights = weights * step[..., paths[:, t], paths[:, t + 1]]
    return weights
