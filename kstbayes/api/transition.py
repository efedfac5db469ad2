"""The public model of several occasions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kstbayes.api.model import Model
from kstbayes.data.names import category_name, checked_names, clean_name
from kstbayes.data.occasions import column_name
from kstbayes.errors import InputError, quoted, require_choice
from kstbayes.measurements.repeated import Repeated
from kstbayes.parameters.settings import ByGroup, Fixed, Priors, Tied
from kstbayes.populations.ability_paths import IndependentItemPaths, LearningByAbilityPaths
from kstbayes.populations.curves import IndependentItems, LearningByAbility
from kstbayes.populations.flexible_abilities import FlexibleItems, FlexibleLearning
from kstbayes.populations.free_paths import FreePaths
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.gain_loss import GainLoss
from kstbayes.populations.learning import Learning
from kstbayes.populations.modelled_profiles import ModelledProfiles
from kstbayes.populations.profiles import Profiles
from kstbayes.spec.parts import Population
from kstbayes.structures.knowledge import KnowledgeStructure
from kstbayes.structures.skills import as_competence

type Occasions = Mapping[str, Mapping[str, str]] | Sequence[str]


def _columns(occasions: Occasions, items: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each occasion, the column of each item that was given then."""
    if isinstance(occasions, str) or not isinstance(occasions, Mapping | Sequence):
        raise InputError("occasions must be a list of names, or map each to its columns: {'pre': {'a': 'a1'}, ...}.")
    names = checked_names(map(category_name, occasions), "occasion")
    if not isinstance(occasions, Mapping):
        return {name: {item: column_name(name, item) for item in items} for name in names}
    found = {}
    for name, given in zip(names, occasions.values(), strict=True):
        if not isinstance(given, Mapping) or not given:
            raise InputError(f"The occasion {name!r} must map items to columns, such as {{{items[0]!r}: 'a1'}}.")
        found[name] = {clean_name(item): clean_name(column) for item, column in given.items()}
        if unknown := [item for item in found[name] if item not in items]:
            raise InputError(f"The occasion {name!r} names {quoted(unknown)}, but the items are {quoted(items, 12)}.")
    return found


def _population(base: Any, occasions: Sequence[str], forgetting: bool, form: str) -> Population:
    kind = type(base)
    if kind in (IndependentItems, LearningByAbility):
        if base.persons is not None:
            raise InputError("Fixed abilities have no population that could change. Use ability='random'.")
        if not forgetting or form != "auto":
            raise InputError(
                "Abilities change by their mean, SD and correlation, so forgetting= and form= do not apply."
            )
        return (IndependentItemPaths if kind is IndependentItems else LearningByAbilityPaths)(base, occasions)
    if kind in (FlexibleItems, FlexibleLearning):
        raise InputError("Over occasions, abilities are jointly normal. Use ability='random'.")
    if kind is Learning:
        if form == "free":
            raise InputError("An SLM with free paths is a BLIM. Pass that, or leave form= out for the gain-loss model.")
        return GainLoss(base, occasions, base.structure, np.arange(len(base.structure)), forgetting)
    if kind is ModelledProfiles:
        if base.form != "independent" or form == "free":
            raise InputError(
                "Over occasions, independent skills follow the gain-loss model. For any other change, use "
                "population='free'."
            )
        return _population(base.free, occasions, forgetting, "gain-loss")
    if kind not in (FreeStates, Profiles):
        raise InputError("Transition takes the populations of kstbayes' own models, and no other Transition.")
    if form != "gain-loss":
        return FreePaths(base, occasions, forgetting)
    latent, state_of = base.latent
    if kind is Profiles and max(latent.n_levels) == 2:
        latent = as_competence(latent, latent.items)
    if not isinstance(latent, KnowledgeStructure):
        raise InputError("The gain-loss model needs items or skills that are mastered or not. Use form='free'.")
    return GainLoss(base, occasions, latent, state_of, forgetting)


class Transition(Model):
    """A model of the same persons at several occasions, whose items keep their error rates and curves.

    It reports each occasion, as in ``mastery[post, a]``, and the shares of persons who ``gain`` and who lose
    (``loss``) each item and skill. Those who drop out count at the occasions that they took part in.

    Parameters
    ----------
    model : Model
        That of one occasion. Its priors, fixed values, ties and `by_group` carry over.
    occasions : dict or list
        In their order, each occasion's column for each item: ``{"pre": {"a": "a1"}, "post": {"a": "a2"}}``. An
        item may be left out at an occasion. For answers that were read with ``occasion=``, just the names.
    forgetting : bool
        If false, nobody loses an item or a skill. What only that decides has the status ``assumed``.
    form : {"auto", "free", "gain-loss"}
        A free probability for each ``path`` of states or profiles, or the gain-loss model: for each skill or item
        an initial probability ``g``, a ``gain_rate`` and a ``loss_rate``. ``"auto"`` is the first, but for the SLM.
        In IRT and KST-IRT, abilities have a mean and SD at each occasion, and a ``theta_correlation``.
    priors, fixed, tied, by_group
        Further ones, as for `BLIM`.

    References
    ----------
    Madison and Bradshaw (2018). Psychometrika. Robusto, Stefanutti and Anselmi (2010). Journal of Educational
    Measurement. Both cited from memory.

    Examples
    --------
    >>> import kstbayes as kb
    >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd"))
    >>> [Transition(model, ["pre", "post"], forgetting=own).identifiability().deficit for own in (True, False)]
    [1, 0]
    """

    def __init__(
        self,
        model: Model,
        occasions: Occasions,
        forgetting: bool = True,
        form: str = "auto",
        *,
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        by_group: ByGroup = None,
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"Transition takes a model, such as kstbayes.BLIM(structure), not {type(model).__name__}.")
        require_choice("form", form, ("auto", "free", "gain-loss"))
        self.model, self.forgetting, self.form, spec = model, bool(forgetting), form, model.spec
        self.occasions = _columns(occasions, model.items)
        entries = [
            (own.get(item), column_name(name, item)) for name, own in self.occasions.items() for item in model.items
        ]
        columns = checked_names([given or spare for given, spare in entries], "column")
        measurement = Repeated(spec.measurement, columns, [spare for given, spare in entries if not given])
        population = (
            spec.population
            if len(self.occasions) == 1
            else _population(spec.population, list(self.occasions), self.forgetting, form)
        )
        own = spec.settings
        super().__init__(
            population,
            measurement,
            name=f"{'gain-loss' if form == 'gain-loss' else 'transition'} {model.name}",
            priors=own.priors | dict(priors or {}),
            fixed=own.fixed | dict(fixed or {}),
            tied=[*own.tied, *(tied or ())],
            by_group=[*own.by_group, *([by_group] if isinstance(by_group, str) else by_group or ())],
        )

    def _arguments(self) -> dict[str, Any]:
        bare = self.model.replace(priors=None, fixed=None, tied=None, by_group=None)
        return {"model": bare._record(), "occasions": self.occasions, "forgetting": self.forgetting, "form": self.form}

    def _ordered(self) -> dict[str, Any]:
        return self.model._ordered()

    def _rules(self) -> tuple[dict[str, str], list[tuple[str, str]]]:
        return self.model._rules()

    def _with_rule(self, item: str, rule: str) -> Model:
        settings = self.spec.settings.without_priors().chosen
        return Transition(self.model._with_rule(item, rule), self.occasions, self.forgetting, self.form, **settings)
