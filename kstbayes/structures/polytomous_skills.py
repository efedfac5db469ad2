"""Skill maps for items with several levels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, digit_strings, frozen
from kstbayes.data.names import as_pandas, checked_names, clean_name, position_of, positions, spelled
from kstbayes.errors import InputError, counted, quoted
from kstbayes.limits import MAX_STATES, require_within
from kstbayes.structures.level_tables import LEVEL, NO_LEVEL, requirements_in
from kstbayes.structures.polytomous import OrderSpec, PolytomousStructure, by_item, level_labels, order_matrix
from kstbayes.structures.skills import Delineation, classes_of
from kstbayes.structures.states import StateSet, level_rows

type Numbers = Mapping[Any, Any]


class PolytomousSkillMap:
    """The skills that each level of each item needs. A profile reaches the greatest level that it can.

    Parameters
    ----------
    requirements : mapping
        For each item, a mapping from level labels to what the level needs (or a list, for levels
        0, 1, ...). A need is a list of skills, or a mapping from skills to their least level.
    skills : sequence of str, or mapping from skills to their numbers of levels
        Skills in a sequence are dichotomous.
    order : str, pairs or mapping by item
        As for `PolytomousStructure`.

    Examples
    --------
    >>> skill_map = PolytomousSkillMap({"proof": [[], ["s"], ["s", "t"]]}, ["s", "t"])
    >>> skill_map.problem_function("10")
    '1'
    """

    def __init__(
        self,
        requirements: Mapping[str, Any],
        skills: Iterable[str] | Mapping[str, int],
        order: OrderSpec | Mapping[str, OrderSpec] = "ordered",
    ) -> None:
        self.items = checked_names(requirements)
        self.skills = checked_names(skills, "skill")
        sizes = skills.values() if isinstance(skills, Mapping) else [2] * len(self.skills)
        self._skill_levels = [level_labels(*entry) for entry in zip(self.skills, sizes, strict=True)]
        self._order = order
        self._labels, self._needs = [], []
        for item, levels in zip(self.items, requirements.values(), strict=True):
            by_label = dict(levels) if isinstance(levels, Mapping) else dict(enumerate(levels))
            self._labels.append(level_labels(item, list(by_label)))
            self._needs.append(np.array([self._need(item, need) for need in by_label.values()]))
        self._orders = [
            order_matrix(*entry)
            for entry in zip(self.items, self._labels, by_item("order", order, self.items), strict=True)
        ]
        used = np.concatenate(self._needs).any(axis=0)
        if unused := [skill for skill, is_used in zip(self.skills, used, strict=True) if not is_used]:
            raise InputError(f"No item needs these skills, so no data can measure them: {quoted(unused)}.")
        if free := [item for item, needs in zip(self.items, self._needs, strict=True) if not needs.any()]:
            raise InputError(f"These items need no skill at any level: {quoted(free)}.")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        """From a Q-matrix that gives the least level of each skill, with a row for each level of each item.

        Parameters
        ----------
        frame : DataFrame
            The items stand in its index or in a column ``item``, and their levels in a column ``level``; without that
            column every item is binary. A level 0 that needs nothing may be left out. Levels in words must be listed
            from the lowest up. Each row lists all that its level needs, so also what the levels below it need.

        Returns
        -------
        PolytomousSkillMap
        """
        return cls(*requirements_in(frame))

    def __repr__(self) -> str:
        return f"PolytomousSkillMap({counted(len(self.items), 'item')}, skills {quoted(self.skills)})"

    @property
    def skill_levels(self) -> dict[str, tuple[str, ...]]:
        """The labels of each skill's levels."""
        return dict(zip(self.skills, self._skill_levels, strict=True))

    @property
    def requirements(self) -> dict[str, dict[str, dict[str, str]]]:
        """For each level of each item, the least level of each skill that it needs."""
        return {
            item: {
                label: {self.skills[s]: self._skill_levels[s][row[s]] for s in np.flatnonzero(row)}
                for label, row in zip(labels, needs, strict=True)
            }
            for item, labels, needs in zip(self.items, self._labels, self._needs, strict=True)
        }

    def to_frame(self) -> pd.DataFrame:
        """The Q-matrix that `from_frame` takes. It does not hold the `order`.

        Returns
        -------
        DataFrame
        """
        index = pd.Index(np.repeat(self.items, list(map(len, self._labels))), name="item")
        frame = pd.DataFrame(np.concatenate(self._needs), index, self.skills)
        frame.insert(0, LEVEL, np.concatenate(self._labels))
        return frame

    def _need(self, item: str, need: Any) -> list[int]:
        least = need if isinstance(need, Mapping) else dict.fromkeys([need] if np.isscalar(need) else need, 1)
        row = [0] * len(self.skills)
        for skill, level in least.items():
            name = clean_name(skill)
            if name not in self.skills or spelled(level) not in self._skill_levels[self.skills.index(name)]:
                raise InputError(f"Item {item!r} needs level {level} of {name!r}, which skills= does not declare.")
            row[self.skills.index(name)] = self._skill_levels[self.skills.index(name)].index(spelled(level))
        return row

    def _reachable(self, profiles: Array, item: int) -> Array:
        return (profiles[:, None, :] >= self._needs[item]).all(axis=2)

    def _images(self, profiles: Array) -> Array:
        images = np.empty((len(profiles), len(self.items)), dtype=np.int8)
        for q, below in enumerate(self._orders):
            reachable = self._reachable(profiles, q)
            greatest = reachable & ~(reachable @ ~below)
            if not greatest.any(axis=1).all():
                row = int(greatest.any(axis=1).argmin())
                reached = quoted(np.array(self._labels[q])[reachable[row]]) or "no level"
                raise InputError(
                    f"Item {self.items[q]!r} has no greatest level for profile {digit_strings(profiles)[row]}, "
                    f"which reaches {reached}. Add a level above these, order them, or exclude the profile."
                )
            images[:, q] = greatest.argmax(axis=1)
        return images

    def _row(self, profile: str | Sequence[int]) -> Array:
        return level_rows([profile], self.skills, self._skill_levels, "profile")

    def problem_function(self, profile: str | Sequence[int]) -> str:
        """The state, as a digit string, of a person with the given profile.

        Parameters
        ----------
        profile : str or sequence of int
            A digit string, or a level for each skill.

        Returns
        -------
        str
        """
        return digit_strings(self._images(self._row(profile)))[0]

    def _by_numbers(self, profiles: Array, q: int, numbers: Numbers) -> Array:
        """The label of the level that the DINA rule gives each profile."""
        item, labels = self.items[q], self._labels[q]
        if all(isinstance(own, Mapping) for own in numbers.values()):
            numbers = by_item("numbers", numbers, self.items)[q] or {label: u for u, label in enumerate(labels)}
        number = {spelled(level): value for level, value in numbers.items()}
        if lacking := [label for label in labels if not isinstance(number.get(label), Real)]:
            raise InputError(f"numbers= has no number for the level {quoted(lacking)} of {item!r}.")
        own, reached = np.array([number[label] for label in labels]), self._reachable(profiles, q)
        if len(set(own)) < len(own):
            raise InputError(f"numbers= gives two levels of {item!r} the same number, so the rule cannot choose.")
        zero = labels[np.argmax(own == 0)] if 0 in own else NO_LEVEL
        if 0 not in own and NO_LEVEL in labels and not reached.any(axis=1).all():
            raise InputError(f"Some profile reaches no level of {item!r}, so one of its levels must have the number 0.")
        return np.where(reached.any(axis=1), np.array(labels)[np.where(reached, own, -np.inf).argmax(axis=1)], zero)

    def dina_rule(self, item: str, profile: str | Sequence[int], numbers: Numbers) -> str:
        """The level that the polytomous DINA rule gives: of those reached, the one with the largest number.

        Unlike `problem_function`, the result depends on how the levels are numbered.

        Parameters
        ----------
        item : str
        profile : str or sequence of int
            A digit string, or a level for each skill.
        numbers : mapping
            A number for each level. One mapping can serve all items, whichever of its levels they have. Or give one
            for each item; an item that is left out has its levels numbered from 0 in their order.

        Returns
        -------
        str
            If the profile reaches no level, the one with the number 0, or ``"0"`` if the item has none.
        """
        return str(self._by_numbers(self._row(profile), position_of(item, self.items), numbers)[0])

    def _profiles(self, competence: Any) -> Array:
        sizes = [len(levels) for levels in self._skill_levels]
        if competence is None:
            require_within(math.prod(sizes), MAX_STATES, "Number of profiles", "List the allowed ones in competence=.")
            return np.indices(sizes, dtype=np.int8).reshape(len(sizes), -1).T
        if isinstance(competence, StateSet):
            order = positions(self.skills, competence.items, "skill", "the competence structure")
            numbered = [tuple(map(str, range(size))) for size in sizes]
            return level_rows(competence.states[:, order], self.skills, numbered, "profile")
        if not isinstance(competence := as_pandas(competence), pd.DataFrame | np.ndarray):
            competence = list(competence)
            if all(np.iterable(own) and len([*own]) == 2 and all(map(self._names_skill, own)) for own in competence):
                pairs = [[self._with_level(end) for end in pair] for pair in competence]
                return PolytomousStructure.from_prerequisites(pairs, self.skill_levels).states
        return level_rows(competence, self.skills, self._skill_levels, "profile")

    def _names_skill(self, end: Any) -> bool:
        """Whether this is an end of a prerequisite, and no level in a profile."""
        return not np.isscalar(end) or all(
            spelled(end) not in (*own, *map(str, range(len(own)))) for own in self._skill_levels
        )

    def _with_level(self, end: Any) -> Any:
        return (end, self._skill_levels[position_of(end, self.skills)][1]) if np.isscalar(end) else end

    def delineate(self, competence: Any = None, numbers: Numbers | None = None) -> Delineation:
        """The induced `PolytomousStructure` and its classes of profiles.

        Parameters
        ----------
        competence : optional
            The allowed profiles: a structure on the skills, a list of profiles, or a hierarchy as pairs
            ``(before, after)``. Either end is a pair ``(skill, level)``, or a skill, which stands for its level above
            the lowest. By default all profiles are allowed.
        numbers : mapping, optional
            Follow `dina_rule` with these numbers. Where it gives a level ``"0"`` that an item lacks, that is added
            below the others.

        Returns
        -------
        Delineation
        """
        rows, labels = self._profiles(competence), list(self._labels)
        order = dict(zip(self.items, by_item("order", self._order, self.items), strict=True))
        if numbers is None:
            images = self._images(rows)
        else:
            images = np.empty((len(rows), len(self.items)), dtype=np.int8)
            for q, item in enumerate(self.items):
                if NO_LEVEL in (ideal := self._by_numbers(rows, q, numbers)) and NO_LEVEL not in labels[q]:
                    pairs = [(labels[q][u], labels[q][v]) for u, v in np.argwhere(self._orders[q])]
                    order[item] = [*pairs, *((NO_LEVEL, label) for label in labels[q])]
                    labels[q] = (NO_LEVEL, *labels[q])
                images[:, q] = pd.Index(labels[q]).get_indexer(ideal)
        profiles = PolytomousStructure.from_positions(rows, self.skills, self._skill_levels, "ordered")
        states, state_of_profile = classes_of(images)
        structure = PolytomousStructure.from_positions(states, self.items, labels, order)
        return Delineation(structure, profiles, frozen(state_of_profile))
