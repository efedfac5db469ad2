"""Skill profiles: free states on the structure that they induce, with each state split over its profiles."""

import itertools
from functools import cached_property

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, Backend, Tensors
from kstbayes.errors import counted, listing
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.simplex import Simplex, SplitSimplex
from kstbayes.populations.free_states import FreeStates
from kstbayes.structures.polytomous_skills import PolytomousSkillMap
from kstbayes.structures.skills import Delineation, SkillMap
from kstbayes.structures.states import StateSet


class Profiles(FreeStates):
    """A person has each profile with probability ``pi_profile``, and is in the state that it leads to.

    Parameters
    ----------
    skill_map : SkillMap
    delineation : Delineation
        What ``skill_map.delineate(competence)`` returns.
    """

    prior_keys = ("pi", "pi_profile", "effect")  # type: ignore[assignment]
    pi: SplitSimplex
    delineation: Delineation

    def __init__(self, skill_map: SkillMap | PolytomousSkillMap, delineation: Delineation) -> None:
        super().__init__(delineation.structure)
        self.skill_map, self.delineation, self.profiles = skill_map, delineation, delineation.competence
        self.derived = (*self.derived, Block("skill", "skill", list(self.profiles.shown_levels)))

    def declare(self, settings: Settings) -> list[Simplex]:
        members = Block("pi_profile", "profile", self.profiles.labels)
        self.pi = SplitSimplex(self.derived[0], members, self.delineation.state_of_profile, settings)
        return [self.pi]

    @property
    def latent(self) -> tuple[StateSet, Array]:
        return self.profiles, self.delineation.state_of_profile

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        skill = self.pi.report(point, xp)["pi_profile"] @ self.profiles.indicators
        return super().derived_values(point, xp) | {"skill": skill}

    @cached_property
    def skill_tables(self) -> tuple[Array, Array]:
        holders = self.pi.class_sums(self.profiles.indicators.T.astype(float)).T
        return (holders == self.pi.class_sizes[:, None]) * 1.0, (holders > 0) * 1.0

    def skills_by_state(self, point: Point) -> Array:
        return self.pi.class_sums(point["share"][..., None, :] * self.profiles.indicators.T).swapaxes(-1, -2)

    def spans(self, point: Point) -> tuple[Point, Point]:
        pi, values = point["pi"], super().derived_values(point, NUMPY)
        lowest, highest = (
            values | self.by_state(pi, side) | {"skill": pi @ self.skill_tables[side]} for side in (0, 1)
        )
        return lowest, highest

    def by_state(self, pi: Array, side: int, name: str = "pi") -> dict[str, Array]:
        whole_class, alone = pi[..., self.pi.class_of], self.pi.class_sizes[self.pi.class_of] == 1
        return {"pi": pi, "pi_profile": whole_class if side else whole_class * alone}

    def open_within_classes(self) -> dict[str, Array]:
        all_have, some_have = self.skill_tables
        return {"pi_profile": self.pi.class_sizes[self.pi.class_of] > 1, "skill": (all_have != some_have).any(axis=0)}

    def variant(self) -> str:
        return f", from {counted(len(self.profiles), 'profile')} of {counted(len(self.skill_map.skills), 'skill')}"

    def notes(self) -> list[str]:
        note = f"The {counted(len(self.profiles), 'skill profile')} lead to {counted(len(self.structure), 'state')}."
        if self.pi.n_unseen:
            shared = [members for members in self.delineation.classes.values() if len(members) > 1]
            entries = itertools.compress(self.profiles.shown_levels.values(), self.open_within_classes()["skill"])
            open_skills = dict.fromkeys(self.skill_map.skills[skill] for skill, _ in entries)
            note += (
                f" No data can tell apart the profiles of one state, such as {listing(shared[-1], 4)}; "
                f"the split within {counted(len(shared), 'such class')} is the prior's. "
                f"This leaves the mastery of {listing(open_skills)} open within bounds."
            )
        return [note]
