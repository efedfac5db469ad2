"""The identifiability verdict that users read before sampling."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.display import Finding, Hint, format_plainly
from kstbayes.errors import counted, listing
from kstbayes.identifiability.assumed import rests_on_form
from kstbayes.identifiability.deficit import Deficit, find_deficit
from kstbayes.identifiability.remedy import (
    MissingBooklet,
    find_missing_booklet,
    find_remedy,
    sharing_allows_remedy,
    with_fixed,
)
from kstbayes.parameters.blocks import in_words, is_numerous
from kstbayes.ranks.table import rank_of
from kstbayes.spec.model import Spec


class Identifiability(Finding):
    """Which parameters of a model no amount of data can decide, from complete answers or under a design.

    The rank is generic: it holds at almost all parameter values. Full rank shows local
    identifiability, not global.

    Attributes
    ----------
    n_parameters, rank, deficit : int
        The free parameters, the rank of the Jacobian of the pattern probabilities, and their difference.
    unexplained : int
        The flat directions for which no formula is known.
    causes : dict
        The deficit split into ``"trade-offs"``, ``"profiles of one state"`` and ``"unexplained"``, and
        ``"design"`` if the booklets leave more open than the model does.
    unidentified : list of str
        The parameters that change along some flat direction.
    is_exact : bool
        False for a model of your own parts or with added terms, whose rank is numerical.
    gu_xu : dict or None
        The conditions of Gu and Xu (2019), for DINA and DINO models with all profiles.
    """

    def __init__(self, spec: Spec, deficit: Deficit, scope: Sequence[str] = ()) -> None:
        self._spec, self._deficit, rank = spec, deficit, rank_of(spec)
        self.is_exact, self.gu_xu = rank.is_exact and not deficit.is_extended, rank.gu_xu
        self._notes = [*scope, *spec.population.notes(), *spec.measurement.notes(), *rank.notes()]
        self.n_parameters = spec.n_parameters
        self.deficit, self.unexplained = deficit.total, deficit.unexplained - deficit.by_design
        self.rank = self.n_parameters - self.deficit
        self.causes = {
            "trade-offs": deficit.explained,
            "profiles of one state": deficit.within_classes,
            "unexplained": self.unexplained,
        }
        if deficit.by_design:
            self.causes["design"] = deficit.by_design
        self.unidentified = spec.named(spec.is_parameter & deficit.is_open)

    @property
    def is_identified(self) -> bool:
        """Whether the model has full rank."""
        return self.deficit == 0

    @cached_property
    def _to_fix(self) -> dict[str, float] | None:
        return None if self._deficit.is_extended else find_remedy(self._spec, self._deficit)

    @cached_property
    def rests_on_fixed(self) -> list[str]:
        """The quantities that the data decide only because some parameters are fixed."""
        spec = self._spec
        if not spec.settings.fixed:
            return []
        free = with_fixed(spec, {})
        open_if_free = set(free.named(find_deficit(free).on_ridge))
        alone = find_deficit(spec) if self._deficit.is_extended else self._deficit
        is_decided = ~alone.on_ridge & ~spec.is_fixed
        return [label for label in spec.named(is_decided) if label in open_if_free]

    @cached_property
    def rests_on_assumption(self) -> list[str]:
        """The quantities that the data decide only through no forgetting, a regression's link or the skills' form."""
        return self._spec.named(rests_on_form(self._spec, self._deficit))

    @cached_property
    def _missing_booklet(self) -> MissingBooklet:
        return find_missing_booklet(self._spec, self._deficit)

    @property
    def give_together(self) -> tuple[str, ...]:
        """Items that some persons must answer together for the design to have the rank of complete responses.

        With groups, those persons are needed in each of `give_to_groups`. With occasions, these are column names.
        """
        return self._missing_booklet.items

    @property
    def give_to_groups(self) -> tuple[str, ...]:
        """The groups that need persons who answer `give_together`, and have none. Empty without groups."""
        return self._missing_booklet.groups

    @property
    def remedy(self) -> dict[str, Any] | None:
        """Constructor keywords, the model's own constraints included, that bring the deficit to 0.

        None if fixing parameters cannot do that.
        """
        if self._to_fix is None or self._deficit.within_classes:
            return None
        settings = self._spec.settings
        keywords = {"fixed": settings.fixed | self._to_fix, "tied": [list(group) for group in settings.tied]}
        return {name: value for name, value in keywords.items() if value}

    def sentences(self) -> list[str]:
        spec, size = self._spec, f"{counted(self.n_parameters, 'free parameter')} and rank {self.rank:,}"
        scope = "" if spec.booklets is None else " under this design"
        if self.is_identified:
            return [
                f"This {spec.name} is locally identified{scope}: it has {size}.",
                *self._assumed_sentences(),
                *self._notes,
            ]
        reasons = [
            f"{self._deficit.explained} from known trade-offs ({listing(move.name for move in self._deficit.moves)})",
            f"{self._deficit.within_classes:,} between skill profiles that lead to the same state",
            f"{self.unexplained} that no formula explains",
            f"{self._deficit.by_design:,} from items that were not answered together",
        ]
        return [
            f"This {spec.name} is not identified{scope}: it has {size}, so there "
            f"{'is' if self.deficit == 1 else 'are'} {counted(self.deficit, 'flat direction')}.",
            f"By cause: {listing(itertools.compress(reasons, self.causes.values()))}.",
            f"No amount of data can decide {in_words(self.unidentified)}. A fit reports bounds for them.",
            *self.group_sentences(),
            *self._assumed_sentences(),
            *self.design_sentences(),
            *self._remedy_sentences(),
            *self._notes,
        ]

    def _assumed_sentences(self) -> list[str]:
        spec = self._spec
        if not (labels := self.rests_on_assumption):
            return []
        rates = [label for label in spec.named(spec.is_measured) if label in labels]
        return [f"It is the assumption of {spec.population.assumption} that decides {in_words(rates or labels)}."]

    def group_sentences(self) -> list[str]:
        """Which differences between groups are one and the same."""
        spec = self._spec
        origin = dict(zip(spec.labels, spec.origins, strict=True))
        if not (
            rates := dict.fromkeys(origin[own.pivot] for own in self._deficit.moves if origin[own.pivot] != own.pivot)
        ):
            return []
        return [
            f"A difference between the groups in {listing(rates)} and one in the mastery of that item are the same "
            "thing: the item is graded, so no data can tell them apart."
        ]

    def design_sentences(self) -> list[str]:
        """What the design leaves open beyond the model, and how to close it; nothing if it leaves nothing."""
        deficit = self._deficit
        if not deficit.by_design:
            return []
        beyond = self._spec.named(deficit.on_ridge & ~deficit.in_model)
        effect = f"leaves open {in_words(beyond)}" if beyond else "widens the bounds of what the model leaves open"
        return [
            f"Complete answers would give rank {self.rank + deficit.by_design:,}, not {self.rank:,}. Beyond the model, "
            f"the design {effect}.",
            self._format_booklet_advice(),
        ]

    def _format_booklet_advice(self) -> str:
        columns, groups = self._missing_booklet
        persons = "some persons"
        if groups:
            persons += f" in {'group' if len(groups) == 1 else 'each of the groups'} {listing(groups, 30)}"
        if occasions := self._spec.population.occasions:
            is_advised = np.isin(self._spec.items, columns).reshape(len(occasions), -1)
            parts = [
                f"{listing(itertools.compress(self._spec.plain.items, item_mask), 30)} at occasion {occasion}"
                for occasion, item_mask in zip(occasions, is_advised, strict=True)
                if item_mask.any()
            ]
        else:
            parts = [listing(columns, 30)]
        if len(parts) > 1:
            return f"To close that, have {persons} answer {', and the same persons '.join(parts)}."
        return f"To close that, have {persons} answer {parts[0]}{' together' if len(columns) > 1 else ''}."

    def _remedy_sentences(self) -> list[str]:
        if self._deficit.is_extended:
            return []
        plain, population = self._spec.plain, self._spec.population
        is_known = plain.population.signature is not None and plain.measurement.signature is not None
        takes_items = is_known and population.curves is None and not population.occasions
        is_in_model = takes_items and self.deficit > self._deficit.by_design
        by_evidence = ["The remedy by evidence is to add items.", Hint("The model's suggest_items() finds which.")]
        sentences = by_evidence if is_in_model else []
        if self._to_fix is None and self._spec.settings.by_group and sharing_allows_remedy(self._spec):
            return ["To remove all flat directions, first let the groups share more of the item parameters."]
        if self._to_fix is None:
            return [*sentences, "Fixing item parameters cannot remove all flat directions."]
        if self._to_fix:
            free = {move.pivot: move.pinned_at for move in self._deficit.moves if move.pinning_is_free}
            assumed = [label for label, value in self._to_fix.items() if value != free.get(label)]
            price = (
                f"Fixing {listing(assumed)} is an assumption that can cost fit; take the values from outside knowledge."
                if assumed
                else "That costs no fit, but it picks one point of each ridge by convention, not by evidence."
            )
            choices = listing((f"{label} = {format_plainly(value)}" for label, value in self._to_fix.items()), 12)
            sentences.append(f"{'Without new items,' if is_in_model else 'Remedy:'} fix {choices}. {price}")
        if self._deficit.within_classes:
            sentences += [
                "No fixed rate separates the profiles of one state. Allow one profile for each state, or add items "
                "that tell them apart.",
                Hint("The model's classes lists those profiles, and competence= takes the ones to allow."),
            ]
        return sentences

    @cached_property
    def table(self) -> pd.DataFrame:
        """The item parameters that are not identified, with the cause and the remedy's value."""
        spec, by_pivot = self._spec, {move.pivot: move.name for move in self._deficit.moves}
        off_formula = set(spec.named(self._deficit.off_formula))
        causes = by_pivot | dict.fromkeys(off_formula, "no formula")
        causes |= dict.fromkeys(spec.named(~self._deficit.in_model), "design")
        rows = {
            label: (causes.get(label, "moves with the trade-offs"), (self._to_fix or {}).get(label))
            for label in self.unidentified
            if not is_numerous(label)
        }
        table = pd.DataFrame(rows.values(), index=pd.Index(rows, name="parameter"), columns=["cause", "fix_at"])
        return table.astype({"fix_at": float})

    def shown_table(self) -> pd.DataFrame:
        return self.table
