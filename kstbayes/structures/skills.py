"""Skill maps, and the knowledge structures that they induce."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, digit_strings, frozen, unique_rows
from kstbayes.data.names import as_pandas, checked_names, clean_name, is_whole, positions, spelled
from kstbayes.errors import InputError, counted, quoted
from kstbayes.limits import MAX_STATES, require_within
from kstbayes.structures.knowledge import BINARY, KnowledgeStructure
from kstbayes.structures.states import StateSet, blanks_as_zeros, in_display_order, level_rows


class CompetenceStructure(KnowledgeStructure):
    """The skill profiles that may occur; built like a `KnowledgeStructure`, with skills for items."""

    noun = "profile"


def as_competence(competence: Any, skills: tuple[str, ...]) -> CompetenceStructure:
    """All profiles (None), a structure on the skills, a list of profiles, or pairs ``(before, after)``."""
    if competence is None:
        what = f"Number of profiles of {len(skills)} free skills"
        require_within(2 ** len(skills), MAX_STATES, what, "Restrict them with a hierarchy: competence=[(s, t), ...].")
        return CompetenceStructure.power_set(skills)
    if isinstance(competence, StateSet):
        order = positions(skills, competence.items, "skill", "the competence structure")
        return CompetenceStructure(competence.states[:, order], skills)
    if not isinstance(competence := as_pandas(competence), pd.DataFrame | np.ndarray):
        competence = list(competence)
        rows = [entry for entry in competence if not isinstance(entry, str)]
        is_profile = [len(row) == len(skills) and {*map(spelled, row)} <= {*BINARY} for row in rows]
        if len(rows) == len(competence) and all(len(row) == 2 for row in rows) and not any(is_profile):
            return CompetenceStructure.from_prerequisites(competence, skills)
    return CompetenceStructure(competence, skills)


@dataclass(frozen=True, eq=False)
class Delineation:
    """The structure that a skill map induces, and which profiles lead to which state."""

    structure: Any
    competence: StateSet
    state_of_profile: Array

    @cached_property
    def class_sizes(self) -> dict[str, int]:
        """Number of profiles that lead to each state."""
        return dict(zip(self.structure.labels, np.bincount(self.state_of_profile).tolist(), strict=True))

    @cached_property
    def classes(self) -> dict[str, list[str]]:
        """The profiles that lead to each state. No data can tell those of one class apart."""
        found: dict[str, list[str]] = {label: [] for label in self.structure.labels}
        for profile, state in zip(self.competence.labels, self.state_of_profile, strict=True):
            found[self.structure.labels[state]].append(profile)
        return found

    @cached_property
    def smallest_profiles(self) -> Array:
        """For each state, a profile with the fewest skills that leads to it."""
        return smallest_of_classes(self.competence, self.state_of_profile)


def smallest_of_classes(profiles: StateSet, class_of: Array) -> Array:
    """For each class, the first of its profiles with the fewest skills."""
    by_size = np.argsort(profiles.states.sum(axis=1), kind="stable")
    return by_size[np.unique(class_of[by_size], return_index=True)[1]]


def classes_of(images: Array) -> tuple[Array, Array]:
    """The distinct rows of `images` in display order, and the position of each row among them."""
    states = in_display_order(images)
    rank = unique_rows(np.concatenate([states, images]))[1]
    return states, np.argsort(rank[: len(states)])[rank[len(states) :]]


class SkillMap:
    """The skills that solve each item.

    Parameters
    ----------
    strategies : mapping or DataFrame
        For each item a list of strategies, each a list of skills that together solve it; a flat list
        of skills is one strategy. Or a Q-matrix with a 0/1 column for each skill and the items in its
        index or in a column ``item``; there a repeated item is another strategy.
    skills : sequence of str, optional
        The order of the skills. By default, that of their first appearance.

    Examples
    --------
    >>> skill_map = SkillMap({"a": ["add"], "b": [["add", "carry"], ["calculator"]]})
    >>> skill_map.solved(["calculator"])
    ('b',)
    """

    def __init__(self, strategies: Mapping[str, Any] | pd.DataFrame, skills: Iterable[str] | None = None) -> None:
        if isinstance(strategies := as_pandas(strategies), pd.DataFrame):
            strategies, columns = _strategies_in(strategies)
            skills = columns if skills is None else skills
        if not isinstance(strategies, Mapping):
            raise InputError("A skill map is a mapping from items to skills, or a Q-matrix as a DataFrame.")
        self.items = checked_names(strategies)
        listed = [_as_strategies(value) for value in strategies.values()]
        if free := [item for item, ways in zip(self.items, listed, strict=True) if not all(ways)]:
            raise InputError(
                f"These items need no skill, so nobody could fail them: {quoted(free)}. Give each a skill, "
                "or leave it out."
            )
        needed = list(dict.fromkeys(skill for ways in listed for way in ways for skill in way))
        self.skills = checked_names(needed if skills is None else skills, "skill")
        if unknown := [skill for skill in needed if skill not in self.skills]:
            raise InputError(f"The skill map uses {quoted(unknown)}, which skills= does not list.")
        if unused := [skill for skill in self.skills if skill not in needed]:
            raise InputError(f"No item needs these skills, so no data can measure them: {quoted(unused)}.")
        rows = {(q, *(s in way for s in self.skills)): None for q, ways in enumerate(listed) for way in ways}
        table = np.array(list(rows), dtype=int)
        self._item_of_strategy = frozen(table[:, 0])
        self._needs = frozen(table[:, 1:].astype(bool))

    @classmethod
    def identity(cls, structure: KnowledgeStructure, skills: Iterable[str] | None = None) -> Self:
        """One skill for each item. With the structure's hierarchy on the skills, it induces the structure.

        Parameters
        ----------
        structure : KnowledgeStructure
            An ordinal space.
        skills : sequence of str, optional
            A name for the skill of each item.

        Returns
        -------
        SkillMap
        """
        return cls._from_columns(np.eye(len(structure.items), dtype=int), structure, skills)

    @classmethod
    def densified(cls, structure: KnowledgeStructure, skills: Iterable[str] | None = None) -> Self:
        """Each item needs its own skill and those of its prerequisites; all profiles induce the structure.

        Parameters
        ----------
        structure : KnowledgeStructure
            An ordinal space.
        skills : sequence of str, optional
            A name for the skill of each item.

        Returns
        -------
        SkillMap
        """
        if not structure.is_quasi_ordinal:
            raise InputError("A densified Q-matrix needs an ordinal space: closed under union and intersection.")
        return cls._from_columns(structure.surmise_relation.T.astype(int), structure, skills)

    @classmethod
    def _from_columns(cls, needs: Array, structure: KnowledgeStructure, skills: Iterable[str] | None) -> Self:
        names = structure.items if skills is None else checked_names(skills, "skill")
        if len(names) != len(structure.items):
            raise InputError(f"Name one skill for each of the {len(structure.items)} items, not {len(names)}.")
        return cls(pd.DataFrame(needs, index=structure.items, columns=names))

    def __repr__(self) -> str:
        return f"SkillMap({counted(len(self.items), 'item')}, skills {quoted(self.skills)})"

    @property
    def strategies(self) -> dict[str, list[list[str]]]:
        """For each item, the sets of skills that solve it."""
        found: dict[str, list[list[str]]] = {item: [] for item in self.items}
        for q, needs in zip(self._item_of_strategy, self._needs, strict=True):
            found[self.items[q]].append([self.skills[s] for s in np.flatnonzero(needs)])
        return found

    @property
    def is_conjunctive(self) -> bool:
        """Whether every item has one strategy."""
        return len(self._needs) == len(self.items)

    def to_frame(self) -> pd.DataFrame:
        """The Q-matrix, with a row for each strategy.

        Returns
        -------
        DataFrame
        """
        index = pd.Index([self.items[q] for q in self._item_of_strategy], name="item")
        return pd.DataFrame(self._needs.astype(int), index=index, columns=self.skills)

    def disjunctive(self) -> SkillMap:
        """The map in which any one of an item's skills solves it, as in the DINO model.

        Returns
        -------
        SkillMap
        """
        alone = {item: [[skill] for way in ways for skill in way] for item, ways in self.strategies.items()}
        return SkillMap(alone, self.skills)

    def _images(self, profiles: Array) -> Array:
        solved = np.zeros((len(profiles), len(self.items)), dtype=np.int8)
        for q, needs in zip(self._item_of_strategy, self._needs, strict=True):
            solved[:, q] |= profiles[:, needs].all(axis=1)
        return solved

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
        row = level_rows([profile], self.skills, (BINARY,) * len(self.skills), "profile")
        return digit_strings(self._images(row))[0]

    def solved(self, skills: Iterable[str]) -> tuple[str, ...]:
        """The items that a person with these skills masters.

        Parameters
        ----------
        skills : sequence of str

        Returns
        -------
        tuple of str
        """
        held = {clean_name(skill) for skill in skills}
        if unknown := held.difference(self.skills):
            raise InputError(f"{quoted(sorted(unknown))}: not among the skills {quoted(self.skills)}.")
        state = self.problem_function([int(skill in held) for skill in self.skills])
        return tuple(item for item, digit in zip(self.items, state, strict=True) if digit == "1")

    def delineate(self, competence: Any = None) -> Delineation:
        """The induced structure and its classes of profiles.

        Parameters
        ----------
        competence : optional
            The allowed profiles: a structure on the skills, a list of profiles, or a hierarchy as pairs
            ``(before, after)``. By default all profiles are allowed.

        Returns
        -------
        Delineation
        """
        profiles = as_competence(competence, self.skills)
        states, state_of_profile = classes_of(self._images(profiles.states))
        return Delineation(KnowledgeStructure(states, self.items), profiles, frozen(state_of_profile))

    def gu_xu_conditions(self) -> dict[str, bool]:
        """The three conditions of Gu and Xu (2019) for a DINA model with all profiles allowed.

        Returns
        -------
        dict
            Whether each holds, by its wording.
        """
        if not self.is_conjunctive:
            raise InputError("The Gu and Xu conditions apply only to a map with one strategy for each item.")
        alone = [np.flatnonzero(column & (self._needs.sum(axis=1) == 1)) for column in self._needs.T]
        rest = np.delete(self._needs, [rows[0] for rows in alone if len(rows)], axis=0)
        return {
            "every skill has an item that needs it alone": all(len(rows) for rows in alone),
            "every skill is needed by three or more items": bool((self._needs.sum(axis=0) >= 3).all()),
            "the skills' columns differ outside one identity block": len({c.tobytes() for c in rest.T})
            == len(self.skills),
        }


def _as_strategies(value: Any) -> list[list[str]]:
    entries = [value] if np.isscalar(value) else list(value)
    if all(map(np.isscalar, entries)):
        entries = [entries]
    return [[clean_name(skill) for skill in ([way] if np.isscalar(way) else way)] for way in entries]


def indexed_by_item(frame: pd.DataFrame) -> pd.DataFrame:
    """A Q-matrix with its items in the index."""
    if "item" not in frame and isinstance(frame.index, pd.RangeIndex):
        raise InputError("The Q-matrix does not name its items. Put them in the index or in a column 'item'.")
    return frame.set_index("item") if "item" in frame else frame


def _strategies_in(frame: pd.DataFrame) -> tuple[dict[str, list[list[str]]], tuple[str, ...]]:
    frame = indexed_by_item(frame)
    skills = checked_names(frame.columns, "skill")
    for skill, (_, column) in zip(skills, frame.items(), strict=True):
        if above := [text for text in map(spelled, column) if is_whole(text) and int(text) > 1]:
            raise InputError(
                f"The Q-matrix has the value {above[0]!r} for {skill!r}; expected '0', '1'. If that is a level, use "
                "PolytomousSkillMap.from_frame, or read it with polytomous=True (on the command line, --model PoLIM)."
            )
    needs = level_rows(blanks_as_zeros(frame.to_numpy()), skills, (BINARY,) * len(skills), "strategy")
    strategies: dict[str, list[list[str]]] = {}
    for item, row in zip(frame.index, needs, strict=True):
        strategies.setdefault(clean_name(item), []).append([skills[s] for s in np.flatnonzero(row)])
    return strategies, skills
