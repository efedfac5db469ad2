"""The models that users construct from a skill map."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.api.model import Model
from kstbayes.api.models import BLIM, PoLIM
from kstbayes.arrays import Array
from kstbayes.errors import InputError, require_choice
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.measurements.level_errors import LevelErrors
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import ByGroup, Fixed, Priors, Tied
from kstbayes.populations.modelled_profiles import FORMS, ModelledProfiles
from kstbayes.populations.profiles import Profiles
from kstbayes.priors import Dirichlet
from kstbayes.revision.new_items import NewItem, combinations
from kstbayes.spec.model import Spec
from kstbayes.spec.parts import Measurement
from kstbayes.structures.knowledge import KnowledgeStructure
from kstbayes.structures.polytomous import PolytomousStructure
from kstbayes.structures.polytomous_skills import PolytomousSkillMap
from kstbayes.structures.skills import Delineation, SkillMap

type AnySkillMap = SkillMap | PolytomousSkillMap


def with_skill_map(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A skill model's arguments from their saved form."""
    if "strategies" in (record := arguments["skill_map"]):
        return {**arguments, "skill_map": SkillMap(**record)}
    profiles = PolytomousStructure(arguments["competence"], record["skills"])
    return {**arguments, "skill_map": PolytomousSkillMap(**record), "competence": profiles}


def _rungs(skill_map: PolytomousSkillMap) -> dict[str, tuple[str, str]]:
    """By name, each level of each skill but the lowest."""
    return {
        skill if len(levels) == 2 else f"{skill} ≥ {level}": (skill, level)
        for skill, levels in skill_map.skill_levels.items()
        for level in levels[1:]
    }


class OnSkills(Model):
    """What the models with a skill map share."""

    skill_map: AnySkillMap
    delineation: Delineation

    def _join(self, population: str, measurement: Measurement, **settings: Any) -> None:
        require_choice("population", population, ("free", *FORMS))
        self.population, profiles = population, Profiles(self.skill_map, self.delineation)
        chosen = profiles if population == "free" else ModelledProfiles(profiles, population)
        super().__init__(chosen, measurement, name=type(self).__name__, **settings)

    def _arguments(self) -> dict[str, Any]:
        common = {"competence": self.profiles, "population": self.population}
        if isinstance(own := self.skill_map, SkillMap):
            return common | {"skill_map": {"strategies": own.strategies, "skills": self.skills}}
        record = {"requirements": own.requirements, "skills": own.skill_levels, "order": self.structure.order}
        return common | {"skill_map": record}

    @property
    def skills(self) -> tuple[str, ...]:
        """The skills, in the order of a profile's digits."""
        return self.skill_map.skills

    @property
    def profiles(self) -> tuple[str, ...]:
        """The allowed skill profiles."""
        return self.delineation.competence.labels

    @property
    def classes(self) -> dict[str, list[str]]:
        """For each state, the profiles that lead to it. No data can tell those apart."""
        return self.delineation.classes

    def plot_classes(self) -> Any:
        """Draw the induced states, each with the profiles that lead to it.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.orders import plot_classes

        return plot_classes(self.delineation)

    def _ordered(self) -> dict[str, Any]:
        return {"items": self.structure.of_mastery, "skills": self.delineation.competence}

    def _varied(self, skill_map: AnySkillMap, competence: Any, population: str) -> Self:
        """The same kind of model with other skills, and without settings."""
        raise NotImplementedError

    def _with_map(self, skill_map: AnySkillMap) -> Self:
        return self._varied(skill_map, self.delineation.competence, self.population)._with_settings_of(self)

    def _with_rows(self, rows: Mapping[str, Any]) -> Self:
        """With these items' strategies replaced or added."""
        assert isinstance(self.skill_map, SkillMap)
        return self._with_map(SkillMap(self.skill_map.strategies | dict(rows), self.skills))

    def _checked_orders(self) -> dict[str, Any]:
        profiles = self.delineation.competence
        return {"skills": profiles} if isinstance(profiles, KnowledgeStructure) else super()._checked_orders()

    def _freed(self, of: str, latent: KnowledgeStructure) -> tuple[Spec, Array]:
        model = self._varied(self.skill_map, latent, "free")._with_settings_of(self)
        return model.spec, model.delineation.state_of_profile

    def _new_items(self, with_open_rates: Callable[[], list[str]], most_needs: int) -> list[NewItem]:
        own = self.skill_map
        needs = self.skills if isinstance(own, SkillMap) else list(_rungs(own))
        return [*combinations(needs, 1, most_needs), *(NewItem(like=item) for item in with_open_rates())]

    def _with_items(self, added: Mapping[str, NewItem]) -> Self:
        if isinstance(own := self.skill_map, SkillMap):
            return self._with_rows({name: item.needs or own.strategies[item.like] for name, item in added.items()})
        rungs, requirements, order = _rungs(own), own.requirements, self.structure.order
        for name, item in added.items():
            requirements[name] = requirements.get(item.like) or {"0": {}, "1": dict(map(rungs.get, item.needs))}  # type: ignore[arg-type]
            order[name] = order.get(item.like, "ordered")
        return self._with_map(PolytomousSkillMap(requirements, own.skill_levels, order))

    def _describe(self, name: str, item: NewItem) -> dict[str, Any]:
        return super()._describe(name, item) if item.like else {"kind": "Q-row", "needs": item.needs, "before": ()}


class CBLIM(OnSkills):
    """The competence-based BLIM, with parameters ``beta`` (``slip``), ``eta`` (``guess``) and ``pi_profile``.

    It is the BLIM on the structure that the skills induce, with each state's probability split over
    the skill profiles that lead to it. From a `PolytomousSkillMap` it is the PoLIM in the same way, with ``error``
    in place of the two rates; a skill with more than two levels is then reported by level, as ``skill[s, 2]``.

    Parameters
    ----------
    skill_map : SkillMap, DataFrame or PolytomousSkillMap
        In the first two, an item may have several strategies.
    competence : optional
        The allowed profiles: a structure on the skills, a list of profiles, or a hierarchy as pairs
        ``(before, after)``. By default all profiles.
    population : {"free", "independent", "higher-order"}
        A probability for each profile; or, in place of ``pi_profile``, one probability ``g`` for each skill, or a
        logistic curve with ``a`` and ``b`` in one standard normal ability. On a hierarchy these hold for those who
        have a skill's prerequisites.
    restriction : {"dominance", "modality", "monotonicity"}
        As for `PoLIM`, with a polytomous skill map.
    priors, fixed, tied, by_group
        As for `BLIM`. The default prior is the induced BLIM's, on ``"pi"``, with a flat split within
        each class. A Dirichlet for ``"pi_profile"`` replaces both; flat on profiles is far from flat on states.

    References
    ----------
    Heller, Stefanutti, Anselmi and Robusto (2015). Psychometrika.

    Examples
    --------
    >>> CBLIM(SkillMap({"a": ["add"], "b": ["add", "carry"]})).classes
    {'00': ['00', '01'], '10': ['10'], '11': ['11']}
    """

    def __init__(
        self,
        skill_map: AnySkillMap | pd.DataFrame,
        competence: Any = None,
        *,
        population: str = "free",
        restriction: str = "dominance",
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        by_group: ByGroup = None,
    ) -> None:
        given = skill_map if isinstance(skill_map, SkillMap | PolytomousSkillMap) else SkillMap(skill_map)
        self.skill_map, self.restriction = self._rule(given), restriction
        self.delineation = self.skill_map.delineate(competence)
        self._join(population, self._errors(), priors=priors, fixed=fixed, tied=tied, by_group=by_group)

    def _rule(self, skill_map: AnySkillMap) -> AnySkillMap:
        return skill_map

    def _errors(self) -> Measurement:
        if isinstance(self.skill_map, PolytomousSkillMap):
            return LevelErrors(self.delineation.structure, self.restriction)
        if self.restriction != "dominance":
            raise InputError("restriction= is for a PolytomousSkillMap. With this map, beta + eta < 1 holds.")
        items = self.delineation.structure.items
        slip = Block("beta", "item", items, meaning="the probability of a careless error", alias="slip")
        guess = Block("eta", "item", items, meaning="the probability of a lucky guess", alias="guess")
        return BinaryErrors(items, slip, guess)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"restriction": self.restriction}

    def _varied(self, skill_map: AnySkillMap, competence: Any, population: str) -> Self:
        return type(self)(skill_map, competence, population=population, restriction=self.restriction)

    def _rules_of_rows(self) -> dict[str, str]:
        if not isinstance(self.skill_map, SkillMap):
            raise InputError("check_skills takes items and skills with two levels.")
        return {item: "DINA" for item, ways in self.skill_map.strategies.items() if len(ways) == 1}

    def _checked_orders(self) -> dict[str, Any]:
        return super()._checked_orders() | ({"items": self.structure} if isinstance(self.skill_map, SkillMap) else {})

    def _freed(self, of: str, latent: KnowledgeStructure) -> tuple[Spec, Array]:
        if of == "skills":
            return super()._freed(of, latent)
        return BLIM(latent)._with_settings_of(self).spec, np.arange(len(latent))

    def induced_blim(self) -> BLIM | PoLIM:
        """The BLIM with the same likelihood and constraints, and the same prior of beta, eta and pi.

        Returns
        -------
        BLIM, or PoLIM for a polytomous skill map
        """
        settings, profiles = self.spec.settings, self.spec.population
        if not isinstance(profiles, Profiles):
            raise InputError(f"With {self.population} skills the states' probabilities are not free, as a BLIM's are.")
        priors = {label: prior for label, prior in settings.priors.items() if label != "pi_profile"}
        if profiles.pi.prior_is_on_members:
            if profiles.pi.prior.is_learned and profiles.pi.n_unseen:
                raise InputError("No BLIM prior matches a learned concentration on profiles. Set the prior on 'pi'.")
            if not profiles.pi.prior.is_learned:
                priors["pi"] = Dirichlet(profiles.pi.base.tolist())
        model = (
            BLIM(self.structure) if isinstance(self.skill_map, SkillMap) else PoLIM(self.structure, self.restriction)
        )
        return model.replace(priors=priors, fixed=settings.fixed, tied=settings.tied, by_group=settings.by_group)


class DINA(CBLIM):
    """The DINA model: an item needs all of its skills. With several rows for an item, multi-strategy DINA.

    Parameters
    ----------
    skill_map, competence, population, restriction, priors, fixed, tied, by_group
        As for `CBLIM`.

    References
    ----------
    Junker and Sijtsma (2001). Applied Psychological Measurement. Cited from memory.

    Examples
    --------
    >>> DINA(SkillMap({"a": ["add"], "b": ["add", "carry"]})).structure.labels
    ('00', '10', '11')
    """


class DINO(CBLIM):
    """The DINO model: any one of an item's skills solves it.

    Parameters
    ----------
    skill_map, competence, population, restriction, priors, fixed, tied, by_group
        As for `CBLIM`.

    References
    ----------
    Templin and Henson (2006). Psychological Methods. Cited from memory.

    Examples
    --------
    >>> DINO(SkillMap({"a": ["add"], "b": ["add", "carry"]})).structure.labels
    ('00', '01', '11')
    """

    def _rule(self, skill_map: AnySkillMap) -> AnySkillMap:
        if not isinstance(skill_map, SkillMap):
            raise InputError("DINO takes items and skills with two levels. For a PolytomousSkillMap, use CBLIM.")
        return skill_map.disjunctive()

    def _rules_of_rows(self) -> dict[str, str]:
        return dict.fromkeys(self.items, "DINO")
