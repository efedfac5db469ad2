"""The G-DINA family as a public model."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.api.model import Model
from kstbayes.api.skill_models import OnSkills
from kstbayes.data.names import clean_name
from kstbayes.errors import InputError, counted, listing, quoted, require_choice
from kstbayes.limits import MAX_SKILLS_OF_AN_ITEM, require_within
from kstbayes.measurements.profile_success import AdditiveSuccess, ProfileSuccess
from kstbayes.parameters.item_rules import RULES, ItemRule
from kstbayes.parameters.settings import ByGroup, Fixed, Priors, Tied
from kstbayes.structures import reduced_profiles
from kstbayes.structures.polytomous_skills import PolytomousSkillMap
from kstbayes.structures.skills import SkillMap, as_competence

_SIMPLER = ("DINA", "DINO", "ACDM", "LLM", "RRUM")


def _rule_of_each(rule: str | Mapping[str, str], items: tuple[str, ...]) -> dict[str, str]:
    named = (
        {clean_name(item): own for item, own in rule.items()} if hasattr(rule, "items") else dict.fromkeys(items, rule)
    )
    if unknown := [item for item in named if item not in items]:
        raise InputError(f"rule= names {quoted(unknown)}, but the items are {quoted(items, 12)}.")
    found = {item: str(named.get(item, "GDINA")).upper().replace("-", "") for item in items}
    for own in found.values():
        require_choice("rule", own, RULES)
    return found


class GDINA(OnSkills):
    """The generalised DINA model, with parameters ``success`` and ``pi_profile``.

    An item has a success probability for each *reduced profile*, the part of a profile that it needs:
    ``success[a, 10]`` is that of persons with the first of its two skills, in the skill map's order.
    ``mastery`` is the share of persons with all of its skills or, under the DINO rule, with any.

    Parameters
    ----------
    skill_map : SkillMap or DataFrame
        With one row for each item.
    competence, population
        As for `CBLIM`.
    rule : str or dict
        ``"GDINA"`` leaves every success probability free, and ``"LCDM"`` is the same with effects in logits.
        ``"ACDM"``, ``"LLM"`` and ``"RRUM"`` add up the skills' effects on the probability, its logit and its
        logarithm. ``"DINA"`` and ``"DINO"`` have two probabilities. A dict gives items their own, and by default
        ``"GDINA"``. `Fit.effects` reports all that follows from a rule's parameters.
    monotone : bool
        Whether a further skill never lowers success. If false, a saturated item only has to be easier with all of
        its skills than with none. The other rules are always monotone.
    priors, fixed, tied, by_group
        As for `CBLIM`; ``by_group=["success[a]"]`` frees a whole item. By default an item with two probabilities has
        the priors of `DINA`. The others are Beta(0.5, 0.5), or uniform under an additive rule, truncated to the order.

    References
    ----------
    de la Torre (2011). Psychometrika. Henson, Templin and Willse (2009). Psychometrika. Both cited from memory.

    Examples
    --------
    >>> skill_map = SkillMap({"a": ["add"], "b": ["carry"], "c": ["add", "carry"]})
    >>> verdict = GDINA(skill_map).identifiability()
    >>> verdict.n_parameters, verdict.rank
    (11, 7)
    """

    skill_map: SkillMap

    def __init__(
        self,
        skill_map: SkillMap | pd.DataFrame,
        competence: Any = None,
        rule: str | Mapping[str, str] = "GDINA",
        *,
        monotone: bool = True,
        population: str = "free",
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        by_group: ByGroup = None,
    ) -> None:
        if isinstance(skill_map, PolytomousSkillMap):
            raise InputError("GDINA takes items and skills with two levels. For a PolytomousSkillMap, use CBLIM.")
        self.skill_map = skill_map if isinstance(skill_map, SkillMap) else SkillMap(skill_map)
        items, needs = self.skill_map.items, self.skill_map.to_frame()
        if not self.skill_map.is_conjunctive:
            several = quoted(needs.index[needs.index.duplicated()].unique())
            raise InputError(f"GDINA takes one row for each item, but {several} have several. Merge them, or use DINA.")
        self.rule, self.monotone = _rule_of_each(rule, items), bool(monotone)
        profiles = as_competence(competence, self.skill_map.skills)
        self._item_rules = []
        for (item, name), own in zip(self.rule.items(), needs.to_numpy(dtype=bool), strict=True):
            if name not in ("DINA", "DINO"):
                way_out = "Give it the rule 'DINA' or 'DINO', or fewer skills."
                require_within(int(own.sum()), MAX_SKILLS_OF_AN_ITEM, f"Skills of the item {item!r}", way_out)
            self._item_rules.append(ItemRule(name, profiles.states[:, own], self.monotone))
        rules = self._item_rules
        level_of = np.column_stack([own.level_of for own in rules])
        self.delineation = reduced_profiles.delineate(profiles, items, [own.levels for own in rules], level_of)
        kind = AdditiveSuccess if any(own.is_additive for own in rules) else ProfileSuccess
        self._join(population, kind(items, rules), priors=priors, fixed=fixed, tied=tied, by_group=by_group)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"rule": self.rule, "monotone": self.monotone}

    def _rules(self) -> tuple[dict[str, str], list[tuple[str, str]]]:
        saturated = (
            item
            for item, own in zip(self.items, self._item_rules, strict=True)
            if own.is_saturated and len(own.rows) > 2
        )
        return self.rule, [(item, rule) for item in saturated for rule in _SIMPLER]

    def _with_rule(self, item: str, rule: str) -> Model:
        options: dict[str, Any] = self.spec.settings.without_priors().chosen
        options |= {"monotone": self.monotone, "population": self.population}
        return GDINA(self.skill_map, self.delineation.competence, self.rule | {item: rule}, **options)

    def _varied(self, skill_map: Any, competence: Any, population: str) -> Self:
        return type(self)(skill_map, competence, self.rule, monotone=self.monotone, population=population)

    def _rules_of_rows(self) -> dict[str, str]:
        return self.rule

    def sentences(self) -> list[str]:
        first, *rest = super().sentences()
        names = list(self.rule.values())
        counts = listing(f"{name} for {counted(names.count(name), 'item')}" for name in dict.fromkeys(names))
        return [first, f"The rule is {counts}.", *rest]
