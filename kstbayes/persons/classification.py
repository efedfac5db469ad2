"""Tables of what the answers say about each person."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, digit_strings
from kstbayes.display import Finding
from kstbayes.errors import counted
from kstbayes.limits import MAX_STORED_VALUES, require_within
from kstbayes.persons.advice import HAS, LACKS, UNCLEAR, Advice, reverses
from kstbayes.persons.given_answers import ByKind
from kstbayes.persons.probabilities import PersonProbabilities, Ranges

_LISTS = {"has": HAS, "lacks": LACKS, "unclear": UNCLEAR}


class PersonTables:
    """Probabilities by person, worked out when they are first read. A table that does not apply has no columns."""

    def __init__(self, table: Callable[[str], pd.DataFrame]) -> None:
        self._table = table

    @cached_property
    def states(self) -> pd.DataFrame:
        return self._table("states")

    @cached_property
    def items(self) -> pd.DataFrame:
        return self._table("items")

    @cached_property
    def skills(self) -> pd.DataFrame:
        return self._table("skills")


class Verdicts(NamedTuple):
    """Tables by person. Items and skills with more than two levels have a column for reaching each."""

    items: pd.DataFrame
    skills: pd.DataFrame


class Classification(PersonTables, Finding):
    """What the answers say about each person, in input order.

    Attributes
    ----------
    states, items, skills : DataFrame
        Posterior probabilities of each state, of mastering each item, and of having each skill.
    lower, upper : PersonTables
        The same three tables with the ends of their intervals, which span the ridges and the points that
        the likelihood guard admits.
    verdicts : Verdicts
        Its ``items`` and ``skills`` say "has", "lacks" or "cannot be told". The first two need a probability of
        at least 0.75 for them, which no values of the parameters that fit as well bring below one half.
    most_probable : DataFrame
        The advice: the skills, or else the items, that a person ``has`` and ``lacks``, and those that are ``unclear``.
        ``learn_next`` and ``skills_next`` are the items and skills that are lacked and wait for nothing else.
        Beside it stand the most probable ``state``, its ``probability``, and a smallest ``profile`` that gives it;
        these may be unlikely, and are no advice. At several occasions all is that of the last, after ``state[pre]``
        for each earlier one.
    changes : DataFrame
        Whether that state changes along a ridge, or at an admitted point far from the draws, and the
        items and skills whose verdict (above or below one half) does.
    accuracy : DataFrame
        For each item and skill, the expected share of right verdicts, that share at the least
        favourable of those points, and the number of persons whose verdict changes among them. ``consistency``
        is the share who would get the same verdict again from a parallel test. An item without errors, as in the 2PL,
        has no row, since its answer is its mastery.
    """

    def __init__(
        self, probabilities: PersonProbabilities, persons: pd.Index, format_misfit: Callable[[], list[str]] = list
    ) -> None:
        self._probabilities, self._persons = probabilities, persons
        self._format_misfit = format_misfit
        self._spec, self._patterns, self._columns = probabilities.spec, probabilities.patterns, probabilities.columns
        super().__init__(partial(self._by_person, "mean"))
        self.lower, self.upper = (PersonTables(partial(self._by_person, side)) for side in ("lower", "upper"))

    @property
    def _means(self) -> ByKind:
        return self._probabilities.means.by_kind

    @property
    def _ranges(self) -> Ranges:
        return self._probabilities.ranges

    def _by_person(self, side: str, kind: str) -> pd.DataFrame:
        what, size = f"Cells in a table of persons x {kind}", len(self._persons) * len(self._columns[kind])
        require_within(size, MAX_STORED_VALUES, what, "Classify the persons in batches.")
        found, is_states = self._probabilities, kind == "states"
        if not size:
            return pd.DataFrame(index=self._persons, columns=self._columns[kind], dtype=float)
        if side == "mean":
            values = found.state_means if is_states else self._means
        else:
            values = getattr(found.state_ranges if is_states else found.ranges, side)
        return pd.DataFrame(values[kind].clip(0, 1)[self._patterns.of_person], self._persons, self._columns[kind])

    def _names(self, chosen: Array, names: Any) -> list[tuple[str, ...]]:
        return [tuple(names[i] for i in np.flatnonzero(row)) for row in chosen]

    def _expanded(self, columns: dict[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(columns).iloc[self._patterns.of_person].set_axis(self._persons)

    @cached_property
    def advice(self) -> dict[str, list[Advice]]:
        """On the items and on any skills, by distinct pattern, at each occasion."""
        plain, size = self._spec.plain, max(1, len(self._spec.population.occasions))
        structures = {"items": plain.structure and plain.structure.of_mastery}
        if plain.population.delineation is not None:
            structures["skills"] = plain.population.delineation.competence
        sources = (self._means, self._ranges.mean_low, self._ranges.mean_high)
        return {
            kind: [
                Advice.of(structure, plain.items, *own)
                for own in zip(*(np.split(source[kind], size, axis=1) for source in sources), strict=True)
            ]
            for kind, structure in structures.items()
        }

    @cached_property
    def verdicts(self) -> Verdicts:
        prefixes = [f"{name}, " for name in self._spec.population.occasions] or [""]

        def table(kind: str) -> pd.DataFrame:
            columns = {
                prefix + name: np.select(
                    [own[:, rung] for own in advice.is_judged.values()], list(advice.is_judged), ""
                )
                for prefix, advice in zip(prefixes, self.advice.get(kind, ()), strict=False)
                for rung, name in enumerate(advice.names)
            }
            return self._expanded(columns) if columns else pd.DataFrame(index=self._persons)

        return Verdicts(table("items"), table("skills"))

    def _likeliest(self, best: Array, items: Array) -> dict[str, Any]:
        plain = self._spec.plain
        if plain.structure is None:  # 2^items states are never listed, so the state is read item by item
            return {"state": list(digit_strings((items > 0.5) * 1))}
        found = {"state": [plain.structure.labels[i] for i in best]}
        if (skills := plain.population.delineation) is not None:
            found["profile"] = [skills.competence.labels[i] for i in skills.smallest_profiles[best]]
        return found

    def _next(self, advice: Advice) -> list[tuple[str, ...]]:
        names = (advice.structure or self._spec.plain).items
        chosen = self._names(advice.is_next, [names[rung.item] for rung in advice.rungs])
        return [tuple(dict.fromkeys(own)) for own in chosen]

    @cached_property
    def most_probable(self) -> pd.DataFrame:
        occasions = self._spec.population.occasions
        means, items = self._probabilities.means, np.split(self._means["items"], max(1, len(occasions)), axis=1)
        best = np.broadcast_to(means.likeliest.T, (len(items), len(means.likeliest)))
        *earlier, last = map(self._likeliest, best, items, strict=True)
        columns = {
            f"{name}[{occasion}]": values
            for occasion, own in zip(occasions, earlier, strict=False)
            for name, values in own.items()
        }
        latest = {kind: own[-1] for kind, own in self.advice.items()}
        columns |= {"state": last["state"], "probability": means.of_likeliest[:, -1]}
        columns["learn_next"] = self._next(latest["items"])
        if "skills" in latest:
            columns |= {"profile": last["profile"], "skills_next": self._next(latest["skills"])}
        main = latest.get("skills", latest["items"])
        columns |= {name: self._names(main.is_judged[verdict], main.names) for name, verdict in _LISTS.items()}
        return self._expanded(columns)

    def _flips(self, kind: str) -> Array:
        return reverses(self._ranges.mean_low[kind], self._ranges.mean_high[kind])

    @cached_property
    def changes(self) -> pd.DataFrame:
        flips = {kind: self._flips(kind) for kind in ("items", "skills")}
        anything = self._ranges.state_changes | flips["items"].any(axis=1) | flips["skills"].any(axis=1)
        named = {kind: self._names(flip, self._columns[kind]) for kind, flip in flips.items()}
        return self._expanded({"any": anything, "state": self._ranges.state_changes, **named})

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        tables, shares = [], self._patterns.mass / self._patterns.mass.sum()
        for kind, name in (("items", "mastery"), ("skills", "skill")):
            mean, low, high = self._means[kind], self._ranges.mean_low[kind], self._ranges.mean_high[kind]
            expected = shares @ np.maximum(mean, 1 - mean)
            worst = np.minimum(shares @ np.where(mean > 0.5, low, 1 - high), expected)
            index = pd.Index([f"{name}[{label}]" for label in self._columns[kind]], name="verdict")
            undecided = self._patterns.counts @ self._flips(kind)
            columns = {"accuracy": expected, "worst_case": worst, "undecided": undecided}
            tables.append(pd.DataFrame(columns | {"consistency": self._probabilities.consistency[kind]}, index))
        tables[0] = tables[0][~self._probabilities.is_seen_directly]
        return pd.concat([table for table in tables if len(table)] or tables[:1])

    def to_frame(self) -> pd.DataFrame:
        """One row for each person: the state, the advice, and item and skill probabilities with bounds.

        Returns
        -------
        DataFrame
        """
        listed = self.most_probable.filter([*_LISTS, "learn_next", "skills_next"])
        lists = {name: column.map(", ".join) for name, column in listed.items()}
        table = self.most_probable.assign(**lists, changes_along_ridge=self.changes["any"])
        parts = [
            getattr(source, kind).rename(columns=f"{name}[{{}}]{suffix}".format)
            for kind, name in (("skills", "skill"), ("items", "mastery"))
            for source, suffix in ((self, ""), (self.lower, " lower"), (self.upper, " upper"))
        ]
        return pd.concat([table, *parts], axis=1)

    def sentences(self) -> list[str]:
        changing = int(self.changes["any"].sum())
        doubt = (
            f"For {changing:,} of them a conclusion changes along a flat direction, or at other values that fit about "
            "as well, so these data cannot settle it."
            if changing
            else "No conclusion depends on a flat direction."
        )
        sentences = [
            f"{counted(len(self._persons), 'person')} classified. {doubt}",
            "The table gives the expected share of right verdicts, that share where such values are least "
            "favourable, the persons whom they leave undecided, and the share whom a parallel test would judge alike.",
        ]
        if self.accuracy.empty:
            sentences[1:] = ["Without guessing and slipping an answer is the mastery itself; see the abilities."]
        return sentences + self.caveats()

    def caveats(self) -> list[str]:
        sentences = self._format_misfit()
        if assumption := self._spec.population.assumption:
            sentences.append(f"These probabilities and their bounds rest on the assumption of {assumption}.")
        if self._patterns.background.cluster_numbers is not None and self._probabilities.are_fitted:
            sentences.append("A person's probabilities do not use the answers of others in the same cluster.")
        if self._probabilities.are_inner:
            sentences.append("These are inner bounds: some ridges were traced numerically, and may reach further.")
        return sentences

    def shown_table(self) -> pd.DataFrame:
        skills = self.accuracy[self.accuracy.index.str.startswith("skill[")]
        return skills if len(skills) else self.accuracy
