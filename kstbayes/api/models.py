"""The models that users construct."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.api.model import Model, Params
from kstbayes.api.running import Data, as_responses
from kstbayes.arrays import Array, take
from kstbayes.errors import InputError, require_choice
from kstbayes.likelihood.links import Link
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.measurements.level_errors import LevelErrors
from kstbayes.measurements.omission_errors import OmissionErrors
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import ByGroup, Fixed, Priors, Tied
from kstbayes.persons.abilities import estimate_abilities
from kstbayes.populations.curves import IndependentItems, LearningByAbility
from kstbayes.populations.flexible_abilities import FlexibleItems, FlexibleLearning
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import Learning
from kstbayes.revision.new_items import NewItem, combinations
from kstbayes.spec.model import Spec
from kstbayes.spec.params import groups_in, read_params
from kstbayes.structures.knowledge import KnowledgeStructure
from kstbayes.structures.polytomous import PolytomousStructure
from kstbayes.structures.states import StateSet

_FREE_PARAMETERS = {
    "1PL": "b", "2PL": "ab", "3PL": "abc", "4PL": "abcd", "1PL-G": "bc", "1PL-S": "bd", "1PL-GS": "bcd",
}  # fmt: skip


def _binary(structure: Any, model: str) -> KnowledgeStructure:
    if not isinstance(structure, KnowledgeStructure):
        way_out = (
            "For items with more than two levels, use PoLIM."
            if isinstance(structure, StateSet)
            else "See read_structure."
        )
        raise InputError(f"{model} needs a KnowledgeStructure, not {type(structure).__name__}. {way_out}")
    return structure


def _structure_record(structure: StateSet) -> dict[str, Any]:
    record = {"states": structure.labels, "items": structure.items}
    return record | (
        {"levels": structure.levels, "order": structure.order} if isinstance(structure, PolytomousStructure) else {}
    )


def structure_from(record: Mapping[str, Any]) -> StateSet:
    if "levels" not in record:
        return KnowledgeStructure(**record)
    rows = np.array([list(state) for state in record["states"]], dtype=int)
    return PolytomousStructure.from_positions(rows, record["items"], list(record["levels"].values()), record["order"])


class _OnStructure(Model):
    """A model whose only argument of its own is a knowledge structure."""

    _NAME: str
    _POPULATION: type[FreeStates | Learning]
    _MEASUREMENT: type[BinaryErrors | OmissionErrors] = BinaryErrors

    def __init__(
        self,
        structure: KnowledgeStructure,
        *,
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        by_group: ByGroup = None,
    ) -> None:
        name = self._NAME
        population = self._POPULATION(_binary(structure, name))
        super().__init__(
            population,
            self._MEASUREMENT(structure.items),
            name=name,
            priors=priors,
            fixed=fixed,
            tied=tied,
            by_group=by_group,
        )

    def _arguments(self) -> dict[str, Any]:
        return {"structure": _structure_record(self.structure)}

    def _on(self, structure: KnowledgeStructure) -> Model:
        """The model with free states on another structure."""
        return (type(self) if self._POPULATION is FreeStates else BLIM)(structure)._with_settings_of(self)

    def _checked_orders(self) -> dict[str, Any]:
        return {"items": self.structure}

    def _freed(self, of: str, structure: KnowledgeStructure) -> tuple[Spec, Array]:
        return self._on(structure).spec, np.arange(len(structure))

    def _new_items(self, with_open_rates: Callable[[], list[str]], most_needs: int) -> list[NewItem]:
        items = with_open_rates()
        return [*(NewItem(like=item) for item in items), *combinations(items, 2, most_needs)]

    def _with_items(self, added: Mapping[str, NewItem]) -> Model:
        states = self.structure.to_frame()
        columns = {name: states[list(item.needs or [item.like])].min(axis=1) for name, item in added.items()}
        return self._on(KnowledgeStructure(states.assign(**columns), [*self.items, *added]))

    def _describe(self, name: str, item: NewItem) -> dict[str, Any]:
        if item.like:
            return super()._describe(name, item)
        before = tuple(second for first, second in self.structure.prerequisites if first == name)
        return {"kind": "place in the order", "needs": item.needs, "before": before}


class BLIM(_OnStructure):
    """The basic local independence model, with parameters ``beta``, ``eta`` and ``pi``.

    A person is in state K with probability pi[K]. They solve an item of K with probability 1 - beta,
    and any other with probability eta.

    Parameters
    ----------
    structure : KnowledgeStructure
    priors : dict, optional
        By parameter (``"eta"``) or entry (``"eta[a]"``): from `kstbayes.priors`, or any scalar distribution of PyMC
        or PreliZ. By default each error rate is Beta(1, 3), truncated to beta + eta < 1, and pi is Dirichlet with a
        learned concentration.
    fixed : dict, optional
        Known error rates, such as ``{"eta[a]": 0.0}``.
    tied : list of lists, optional
        Error rates that are equal, such as ``[["beta[a]", "beta[b]"]]``; ``["beta"]`` ties all of a kind.
    by_group : list, optional
        Item parameters that may differ between groups, such as ``["eta[a]"]`` or ``["beta"]``. The others are shared.

    References
    ----------
    Doignon and Falmagne (1999). Knowledge Spaces. Springer.

    Examples
    --------
    >>> space = KnowledgeStructure.from_prerequisites([("a", "c")], ["a", "b", "c"])
    >>> BLIM(space).identifiability().deficit
    4
    """

    _NAME, _POPULATION = "BLIM", FreeStates


class MissBLIM(_OnStructure):
    """The BLIM in which omitting an item depends on mastery. It adds ``omit_mastered`` and ``omit_unmastered``.

    ``beta`` and ``eta`` are the rates among the answers that were not omitted. Read the data with ``omitted=``; an
    item that was not given stays missing. `Fit.omissions` says whether the omissions could have been ignored.

    Parameters
    ----------
    structure : KnowledgeStructure
    priors, fixed, tied, by_group
        As for `BLIM`. By default both probabilities of omitting are Beta(1, 3).

    References
    ----------
    de Chiusole, Stefanutti, Anselmi and Robusto (2015). Psychological Methods. Cited from memory.

    Examples
    --------
    >>> MissBLIM(KnowledgeStructure(["0000", "1000", "1111"], items="abcd")).trade_offs
    [TradeOff(forward[a], changing eta[a])]
    """

    _NAME, _POPULATION, _MEASUREMENT = "MissBLIM", FreeStates, OmissionErrors


class SLM(_OnStructure):
    """The simple learning model, with parameters ``beta``, ``eta`` and ``g``.

    It is a BLIM whose pi[K] is the product of g over K and of 1 - g over K's outer fringe. So g is the
    probability of learning an item once it is accessible, not of mastering it.

    Parameters
    ----------
    structure : KnowledgeStructure
        A learning space.
    priors, fixed, tied, by_group
        As for `BLIM`. By default g is Beta(1, 1).

    References
    ----------
    Doignon and Falmagne (1999). Knowledge Spaces. Springer.

    Examples
    --------
    >>> space = KnowledgeStructure.from_prerequisites([("a", "c")], ["a", "b", "c"])
    >>> SLM(space).priors["g[a]"]
    'Beta(1, 1)'
    """

    _NAME, _POPULATION = "SLM", Learning


class PoLIM(Model):
    """The polytomous local independence model, with parameters ``error`` and ``pi``.

    ``error[item][u, r]`` is the probability of response r at true level u.

    Parameters
    ----------
    structure : PolytomousStructure or KnowledgeStructure
    restriction : {"dominance", "modality", "monotonicity"}
        What ties levels to responses. Column dominance: each response is likeliest at its own level.
        Modality: each level's own response is its likeliest. Monotonicity: responses get less likely
        with their distance from the level, which needs ordered levels.
    priors : dict, optional
        For ``"pi"``, ``"error"``, one item (``"error[q5]"``) or one row (``"error[q5, 1]"``). By default each
        row is ``Dirichlet(1, diagonal=3)``, truncated to the restriction.
    fixed, tied, by_group
        As for `BLIM`, with labels such as ``"error[q5, 1, 2]"``. `by_group` takes rows or matrices.

    References
    ----------
    Stefanutti, de Chiusole, Anselmi and Spoto (2020). Psychometrika.

    Examples
    --------
    >>> PoLIM(PolytomousStructure(["00", "10", "11", "12"], ["sum", "proof"])).identifiability().n_parameters
    11
    """

    def __init__(
        self,
        structure: StateSet,
        restriction: str = "dominance",
        *,
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        by_group: ByGroup = None,
    ) -> None:
        if not isinstance(structure, StateSet):
            raise InputError(f"PoLIM needs a PolytomousStructure, not {type(structure).__name__}.")
        self.restriction, parts = restriction, (FreeStates(structure), LevelErrors(structure, restriction))
        super().__init__(*parts, name="PoLIM", priors=priors, fixed=fixed, tied=tied, by_group=by_group)

    def _arguments(self) -> dict[str, Any]:
        return {"structure": _structure_record(self.structure), "restriction": self.restriction}

    def _new_items(self, with_open_rates: Callable[[], list[str]], most_needs: int) -> list[NewItem]:
        return [NewItem(like=item) for item in with_open_rates()]

    def _with_items(self, added: Mapping[str, NewItem]) -> Model:
        own, source = self.structure, {item: item for item in self.items} | {k: x.like for k, x in added.items()}
        places = [self.items.index(item) for item in source.values()]
        order = {name: own.order[item] for name, item in source.items()} if hasattr(own, "order") else "ordered"
        labels = [own.level_labels[q] for q in places]
        longer = PolytomousStructure.from_positions(own.states[:, places], list(source), labels, order)
        return PoLIM(longer, self.restriction)._with_settings_of(self)


def _has_slopes(family: str) -> bool:
    require_choice("family", family, _FREE_PARAMETERS)
    return "a" in _FREE_PARAMETERS[family]


def _is_flexible(ability: str) -> bool:
    require_choice("ability", ability, ("random", "flexible", "fixed"))
    return ability == "flexible"


class _WithAbility(Model):
    """What `IRT` and `KSTIRT` share."""

    def __init__(
        self,
        curves: IndependentItems | LearningByAbility,
        family: str,
        name: str,
        priors: Priors,
        fixed: Fixed,
        tied: Tied,
        by_group: ByGroup,
    ) -> None:
        self.family, self.link, self.ability = family, curves.link, curves.ability
        meanings = {"d": "the slip probability, so the upper asymptote is 1 - d", "c": "the guessing probability"}
        rates = (
            Block(
                own,
                "item",
                curves.items,
                meaning=words,
                usual=0.0,
                constant=None if own in _FREE_PARAMETERS[family] else 0.0,
            )
            for own, words in meanings.items()
        )
        super().__init__(
            curves,
            BinaryErrors(curves.items, *rates),
            name=name,
            priors=priors,
            fixed=fixed,
            tied=tied,
            by_group=by_group,
        )

    def _arguments(self) -> dict[str, Any]:
        domain = {"items": self.items} if self.structure is None else {"structure": _structure_record(self.structure)}
        return domain | {"family": self.family, "link": self.link.to_record(), "ability": self.ability}

    def abilities(self, data: Data, params: Params, prob: float = 0.94) -> pd.DataFrame:
        """Estimate abilities at known item parameters.

        Parameters
        ----------
        data : Responses or DataFrame
        params : dict
        prob : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            By person: the expected ability ``mean`` (EAP), its ``sd``, and the interval from ``lower`` to ``upper``.
        """
        data, spec = as_responses(self.spec, data), self.spec.with_persons(self.spec.population.persons_in(params))
        spec = spec.for_persons(data.background, groups_in(spec, params))
        points = spec.complete(take(read_params(spec, params), None), np.random.default_rng(0))
        return estimate_abilities(spec, points, spec.read(data), data.persons, prob)


class IRT(_WithAbility):
    """Item response models from the 1PL to the 4PL: P(correct) = c + (1 - c - d) F(a (theta - b)).

    Here ``d`` is the slip probability, so the upper asymptote is 1 - d.

    Parameters
    ----------
    items : sequence of str
    family : {"1PL", "2PL", "3PL", "4PL", "1PL-G", "1PL-S", "1PL-GS"}
        G frees the guessing rate c, and S the slip rate d. A rate that the family leaves out is 0, unless `fixed` gives
        it another value. Families without slopes have ``theta_sd``.
    link : {"logit", "probit"} or GH
    ability : {"random", "flexible", "fixed"}
        Normal abilities, or those of any smooth shape (``theta_bend``) with median 0 and the middle 68% two units
        wide; both are integrated out. Or one parameter ``theta`` for each person.
    priors, fixed, tied, by_group
        As for `BLIM`. By default a and theta_sd are LogNormal(0, 0.5), b is Normal(0, 2), and c and d are Beta(1, 3).

    References
    ----------
    Noventa, Ye, Kelava and Spoto (2024). Psychometrika. doi:10.1007/s11336-024-09950-z

    Examples
    --------
    >>> IRT(["p", "q", "r", "s"], "1PL-G", ability="fixed").trade_offs
    [TradeOff(translation, changing b[p]), TradeOff(guessing, changing c[p])]
    """

    def __init__(
        self,
        items: Iterable[str],
        family: str = "2PL",
        link: str | Link = "logit",
        ability: str = "random",
        *,
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        by_group: ByGroup = None,
    ) -> None:
        if isinstance(items, StateSet):
            raise InputError("IRT takes the items' names. For a structure, use KSTIRT.")
        kind = FlexibleItems if _is_flexible(ability) else IndependentItems
        population = kind(items, _has_slopes(family), link, ability)
        super().__init__(population, family, family, priors, fixed, tied, by_group)


class KSTIRT(_WithAbility):
    """The simple learning model with g = F(a (theta - b)), guessing rate ``c`` and slip rate ``d``.

    Parameters
    ----------
    structure : KnowledgeStructure
        A learning space. On the power set this is `IRT`.
    family, link, ability, priors, fixed, tied, by_group
        As for `IRT`. Here b is the difficulty of an item once it is accessible.

    References
    ----------
    Noventa, Spoto, Heller and Kelava (2019).

    On the power set: Noventa, Ye, Kelava and Spoto (2024). Psychometrika. doi:10.1007/s11336-024-09950-z

    Examples
    --------
    >>> KSTIRT(KnowledgeStructure(["00", "10", "11"], items="ab"), "3PL").name
    'KST-IRT 3PL'
    """

    def __init__(
        self,
        structure: KnowledgeStructure,
        family: str = "4PL",
        link: str | Link = "logit",
        ability: str = "random",
        *,
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        by_group: ByGroup = None,
    ) -> None:
        kind = FlexibleLearning if _is_flexible(ability) else LearningByAbility
        population = kind(_binary(structure, "KSTIRT"), _has_slopes(family), link, ability)
        super().__init__(population, family, f"KST-IRT {family}", priors, fixed, tied, by_group)

    def _checked_orders(self) -> dict[str, Any]:
        return {"items": self.structure}

    def _freed(self, of: str, structure: KnowledgeStructure) -> tuple[Spec, Array]:
        return BLIM(structure)._freed(of, structure)
