"""Testing one person adaptively."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.api.results import Savings
from kstbayes.arrays import Point
from kstbayes.data.answers import MISSING
from kstbayes.data.background import Background
from kstbayes.data.names import position_of, spelled
from kstbayes.data.patterns import Patterns
from kstbayes.data.responses import Responses
from kstbayes.display import Finding
from kstbayes.errors import InputError, counted, listing, quoted, require_count
from kstbayes.persons.adaptive import Belief, ItemBank
from kstbayes.persons.classification import Classification
from kstbayes.persons.given_answers import from_classes, item_columns
from kstbayes.persons.probabilities import columns_of
from kstbayes.persons.savings import simulate_tests
from kstbayes.sampling.options import random_generator
from kstbayes.spec.model import Spec

_GROUP = "the person's group"


def _background(spec: Spec, group: object, covariates: Mapping[str, object] | None) -> Background:
    if spec.population.occasions:
        raise InputError("An assessment is of one occasion. Use a fit of that occasion's answers.")
    if bool(spec.groups) != (group is not None):
        words = f"Name the person's group, one of {quoted(spec.groups)}" if spec.groups else "There are no groups"
        raise InputError(f"{words}: group= {'is needed' if spec.groups else 'does not apply'}.")
    if (spec.population.coding is None) == bool(covariates):
        raise InputError("Give the person's covariates= exactly if the model has covariates, as a dict by name.")
    known = dict(covariates or {}) | ({} if group is None else {_GROUP: group})
    frame = pd.DataFrame([known | {spec.items[0]: 0}])
    roles = {"group": None if group is None else _GROUP, "covariates": list(covariates or ())}
    if (coding := spec.population.coding) is not None:
        roles["categorical"] = [name for name in coding.categorical_names if name in known]
    return Responses(frame, items=spec.items[:1], **roles).background  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Finding):
    """One person's adaptive test so far. It never changes: `answer` returns the next one.

    Attributes
    ----------
    answers : dict
        By item, in the order given. A skipped item has None.
    """

    _belief: Belief
    _classify: Callable[[Responses], Classification]
    _background: Background
    _tolerance: float
    answers: dict[str, str | None]

    @property
    def _spec(self) -> Spec:
        return self._belief.bank.spec

    @property
    def gain(self) -> float:
        """What all remaining items would add to the probability of naming the right state; in IRT, to reliability."""
        return self._belief.gain

    @property
    def done(self) -> bool:
        """Whether the `gain` is within the tolerance."""
        return self._belief.is_done(self._tolerance)

    @property
    def next_item(self) -> str | None:
        """The unused item whose answer tells most about the person. None once the test is `done`."""
        return None if self.done else self._spec.items[self._belief.next_item]

    @property
    def responses(self) -> dict[str, tuple[str, ...]]:
        """The answers that each item takes."""
        return dict(zip(self._spec.items, self._spec.measurement.responses, strict=True))

    def answer(self, item: str, value: object) -> Self:
        """Take in one answer, to `next_item` or to any other unused item.

        Parameters
        ----------
        item : str
        value
            One of the item's responses, such as 0 or 1. None skips the item.

        Returns
        -------
        Assessment
        """
        q, text = position_of(item, self._spec.items), spelled(value)
        item, allowed = self._spec.items[q], self._spec.measurement.responses[q]
        if item in self.answers:
            raise InputError(
                f"{item!r} has been used, and a second answer is no new evidence. To correct the first, go on from "
                "the assessment before it."
            )
        if text and text not in allowed:
            raise InputError(f"{item!r} takes {quoted(allowed, 10)}, or None to skip it, not {value!r}.")
        belief = self._belief.after(q, allowed.index(text) if text else MISSING)
        if not np.isfinite(belief.classes).all():
            raise InputError(f"After the earlier answers, {value!r} for {item!r} is impossible with error rates of 0.")
        return replace(self, _belief=belief, answers=self.answers | {item: text or None})

    @cached_property
    def _probabilities(self) -> dict[str, pd.Series]:
        belief, bank = self._belief, self._belief.bank
        found = from_classes(bank.spec, bank.points, bank.mixture, belief.classes[:, None], belief.answers[None])
        found["items"] = found["items"][..., item_columns(bank.spec)]
        return {
            kind: pd.Series(found[kind].mean(axis=0)[0].clip(0, 1), index, name="probability")
            for kind, index in columns_of(bank.spec).items()
        }

    @property
    def states(self) -> pd.Series:
        """The probability of each state."""
        return self._probabilities["states"].copy()

    @property
    def items(self) -> pd.Series:
        """The probability of mastering each item."""
        return self._probabilities["items"].copy()

    @property
    def skills(self) -> pd.Series:
        """The probability of having each skill."""
        return self._probabilities["skills"].copy()

    @property
    def ability(self) -> pd.Series:
        """In IRT, the ``mean`` and the ``sd`` of the person's ability."""
        if self._belief.bank.theta is None:
            raise InputError(f"The assessment of a {self._spec.name} is of states, not of an ability.")
        return pd.Series(self._belief.ability(), ["mean", "sd"])

    @cached_property
    def _classified(self) -> Classification:
        patterns = Patterns.of(self._belief.answers[None], background=self._background)
        return self._classify(Responses.from_patterns(patterns, self._spec.items, self._spec.measurement.responses))

    @property
    def learn_next(self) -> tuple[str, ...]:
        """The items that the person lacks, and that wait for nothing else."""
        return tuple(self._classified.most_probable["learn_next"].iloc[0])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each skill's and item's ``probability``, the bounds of `Fit.classify`, and whether they leave it ``open``."""
        found, parts = self._classified, {}
        for name, kind in (("skill", "skills"), ("item", "items")):
            mean = self._probabilities[kind]
            lower, upper = (getattr(side, kind).iloc[0] for side in (found.lower, found.upper))
            columns = {"probability": mean, "lower": np.minimum(lower, mean), "upper": np.maximum(upper, mean)}
            parts[name] = pd.DataFrame(columns | {"open": mean.index.isin(found.changes[kind].iloc[0])})
        return pd.concat({name: own for name, own in parts.items() if len(own)}, names=["kind", "name"])

    def _finding(self) -> str:
        if self._belief.bank.theta is not None:
            return "The ability is {:.2f}, with an SD of {:.2f}.".format(*self.ability)
        best, kind = self._classified.most_probable.iloc[0], "skills" if len(self.skills) else "items"
        following = best.get("skills_next", best["learn_next"])
        return (
            f"The person masters {listing(best['has'], 30) or f'none of the {kind} for sure'}"
            + (f", and lacks {listing(best['lacks'], 30)}." if best["lacks"] else ".")
            + f" It cannot be told for {listing(best['unclear'], 30)}." * bool(best["unclear"])
            + f" To learn next: {listing(following, 12)}." * bool(following)
        )

    def sentences(self) -> list[str]:
        size = sum(value is not None for value in self.answers.values())
        progress = f"After {size} of {counted(len(self._spec.items), 'item')}"
        if not self.done:
            first = f"{progress}, ask {self.next_item} next."
        else:
            first = f"{progress} the test is done" + (
                ": the rest would add little." if self._belief.is_left.any() else "."
            )
        open_ones = self.table.index[self.table["open"]].get_level_values("name").unique()
        doubt = f"Other values of the parameters fit as well, and reverse the verdict on {listing(open_ones, 12)}."
        return [first, self._finding(), *[doubt] * bool(len(open_ones))]

    def shown_table(self) -> pd.DataFrame:
        return self.table

    def plot(self) -> Any:
        """Draw each probability with its bounds.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.assessment import plot_assessment

        return plot_assessment(self.table, self.answers)

    def simulate(self, n_persons: int = 500, seed: int | None = 0) -> Savings:
        """Test simulated persons from here on, both adaptively and with all items.

        Parameters
        ----------
        n_persons : int
        seed : int, optional

        Returns
        -------
        Savings
        """
        require_count("n_persons", n_persons, 2)
        return Savings(*simulate_tests(self._belief, self._tolerance, n_persons, random_generator(seed)))


def begin(
    spec: Spec,
    points: Point,
    classify: Callable[[Responses], Classification],
    group: object,
    covariates: Mapping[str, object] | None,
    tolerance: float,
) -> Assessment:
    """The assessment of a person who has not answered anything."""
    if not isinstance(tolerance, Real) or not 0 <= tolerance < 1:
        raise InputError(f"tolerance must be at least 0 and below 1, such as 0.02, not {tolerance!r}.")
    background = _background(spec, group, covariates)
    person = spec.placed(Patterns.of(np.full((1, len(spec.items)), MISSING), background=background))
    number = person.by_group[0][0]
    bank = ItemBank(spec.members[number], spec.in_group(points, number), person.covariates)
    return Assessment(Belief.before_any_answer(bank), classify, background, tolerance, {})
