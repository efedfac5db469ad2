"""The states of G-DINA, in which an item's level is the part of a profile that matters to it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from kstbayes.arrays import Array, digit_strings, frozen, is_within
from kstbayes.errors import InputError
from kstbayes.structures.knowledge import KnowledgeStructure
from kstbayes.structures.skills import Delineation, classes_of, smallest_of_classes
from kstbayes.structures.states import StateSet, Step


def delineate(profiles: StateSet, items: tuple[str, ...], levels: Sequence[Array], level_of: Array) -> Delineation:
    """From each item's (level, skill) reduced profiles, smallest first, and the (profile, item) levels."""
    states, state_of = classes_of(level_of.astype(np.int8))
    if max(map(len, levels)) == 2:
        return Delineation(KnowledgeStructure(states, items), profiles, frozen(state_of))
    least = smallest_of_classes(profiles, state_of)
    least = least[np.lexsort((least, profiles.states[least].sum(axis=1)))]  # by size, and then as the profiles stand
    structure = ReducedProfiles(items, levels, level_of.astype(np.int8), profiles, least)
    return Delineation(structure, profiles, frozen(np.argsort(state_of[least])[state_of]))


class ReducedProfiles(StateSet):
    """A state is named for the smallest profile that leads to it. An item is mastered at its last level."""

    def __init__(
        self, items: tuple[str, ...], levels: Sequence[Array], level_of: Array, profiles: StateSet, least: Array
    ) -> None:
        self._levels, self._profiles, self._least = levels, profiles, least
        self._masters = level_of == [len(own) - 1 for own in levels]  # by profile
        self.labels = tuple(profiles.labels[index] for index in least)
        super().__init__(level_of[least], items, tuple(map(digit_strings, levels)))
        self.digit_names = profiles.items
        self.shown_levels = {item: (q, len(levels[q]) - 1) for q, item in enumerate(items)}
        self.indicators = self._masters[least].astype(np.int8)

    @cached_property
    def of_mastery(self) -> StateSet:
        return KnowledgeStructure(np.unique(self.indicators, axis=0), self.items)

    def state_index(self, state: str | Iterable[int]) -> int:
        if (label := "".join(map(str, state))) not in self.labels:
            raise InputError(f"{label} is not the smallest profile of a state of this structure.")
        return self.labels.index(label)

    def level_order(self, item: int) -> Array:
        return is_within(self._levels[item], self._levels[item])

    def rises(self, before: Array, after: Array) -> Array:
        return self.indicators[after] > self.indicators[before]

    def _fringe_table(self, upward: bool) -> Array:
        """The items that one more skill, or one less, decides."""
        table, place = np.zeros(self.states.shape, dtype=bool), np.full(len(self._profiles), -1)
        place[self._least] = np.arange(len(self))
        for step in self._profiles.steps():
            if (step.new_level > step.level) == upward:
                is_named = (step.targets >= 0) & (place[step.sources] >= 0)
                sources, targets = step.sources[is_named], step.targets[is_named]
                table[place[sources]] |= self._masters[sources] != self._masters[targets]
        return frozen(table)

    @cached_property
    def graded_steps(self) -> tuple[Step, ...]:
        """At most one from each level, since a level has one parameter to trade."""
        found = []
        for q, own in enumerate(self._levels):
            # A step can lead to a state only if some states differ in this item alone.
            if len(np.unique(np.delete(self.states, q, axis=1), axis=0)) < len(self):
                for level, distances in enumerate((own[:, None] != own).sum(axis=-1)):
                    steps = (self.step(q, level, new) for new in np.argsort(distances, kind="stable")[1:].tolist())
                    found += [step for step in steps if step.is_graded][:1]
        return tuple(found)
