"""The section for teachers: the class as a whole, and every person."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.charts.marks import BLUE, GREY, ORANGE, PALETTE, Axis, Chart, Mark, Panel
from kstbayes.persons.advice import CERTAINTY, HAS, LACKS, UNCLEAR, Advice
from kstbayes.persons.classification import Classification
from kstbayes.posterior.core import Posterior
from kstbayes.report import svg
from kstbayes.report.content import Cell, Facts, Figure, Heading, Link, Section, Table, frame, number, numbers, span

MOST_PERSONS, MOST_PROBABILITIES = 5_000, 150_000
_COLOURS = {HAS: BLUE, UNCLEAR: GREY, LACKS: ORANGE}
_BAR, _BINS = (240, 14), 20
_VERDICTS = {
    "Has": f"At least {CERTAINTY:.0%} probable. Each percentage is the probability of having it.",
    "Lacks": f"At most {1 - CERTAINTY:.0%} probable.",
    "Cannot be told": "It lies between the two, or this test cannot decide it. A range then says how far "
    "the probability moves among accounts that fit the answers as well.",
    "Learn next": "What is lacked, and needs nothing else first that is probably missing.",
}
_ACCURACY = {
    "Right": "The share of persons who are expected to be judged rightly by whether their probability is above a half.",
    "At worst": "The same under the least favourable account that fits as well.",
    "Same again": "The share whom a parallel test would judge alike.",
}
_ABILITY = "An ability is on the scale of the items' difficulties: the higher it is, the more a person solves."


def _subsets(posterior: Posterior) -> dict[str, Array]:
    """The persons of each group, by what goes before a name."""
    groups = posterior.spec.groups
    if not groups:
        return {"": np.ones(len(posterior.persons), dtype=bool)}
    numbers = posterior.patterns.background.group_numbers(groups)
    return {f"{name}: ": numbers == number for number, name in enumerate(groups)}


def _bar(counts: Array) -> Cell:
    edges, scales = (
        np.append(0, counts.cumsum()),
        (svg.Scale((0, counts.sum()), (0, _BAR[0])), svg.Scale((0, 1), (0, _BAR[1]))),
    )
    marks = (Mark("band", edges[i : i + 2], [0, 0], own, top=[1, 1]) for i, own in enumerate(_COLOURS.values()))
    return Cell("", "drawing", svg.picture(*_BAR, "".join(svg.path(mark, *scales) for mark in marks)))


def _overview(posterior: Posterior, by_occasion: list[Advice], noun: str) -> Table:
    rows, of_person = [], posterior.observed.patterns.of_person
    occasions = [f"{name}, " for name in posterior.spec.population.occasions] or [""]
    for group, is_in in _subsets(posterior).items():
        sizes = np.bincount(of_person[is_in], minlength=of_person.max() + 1)
        for occasion, advice in zip(occasions, by_occasion, strict=True):
            counts = np.array([sizes @ own for own in (*(advice.is_judged[x] for x in _COLOURS), advice.is_next)]).T
            rows += [
                [Cell(group + occasion + name), *numbers(own, 0), _bar(own[:-1])]
                for name, own in zip(advice.names, counts, strict=True)
            ]
    titles = ("Have it", "Cannot be told", "Lack it", "Ready to learn it")
    columns = [Cell(noun.capitalize()), *(Cell(title, "number") for title in titles), Cell("", "drawing")]
    return Table(f"Persons by {noun}. The bars show who has it in blue, and who lacks it in orange", columns, rows)


def _percent(probabilities: Array) -> Array:
    """Rounded towards one half, so that none seems certain or contradicts its verdict."""
    return (50 + np.trunc(100 * probabilities - 50)).clip(1, 99).astype(int)


def _advice_cells(advice: Advice) -> Iterator[list[Cell]]:
    """For each pattern."""
    names, mean = advice.names, _percent(advice.probability).tolist()
    least, most = (np.rint(100 * own).astype(int) for own in (advice.least, advice.most))
    for row, is_reversible in enumerate(advice.is_reversible.tolist()):
        shown = [
            f"{name}\N{NO-BREAK SPACE}({f'{least[row, q]} to {most[row, q]}' if is_reversible[q] else p}%)"
            for q, (name, p) in enumerate(zip(names, mean[row], strict=True))
        ]
        lists = [" · ".join(shown[q] for q in np.flatnonzero(advice.is_judged[own][row])) for own in _COLOURS]
        following = " · ".join(names[q] for q in np.flatnonzero(advice.is_next[row]))
        otherwise = "first check what cannot be told" if lists[1] else "nothing is left"
        yield [*map(Cell, lists), Cell(following, "sure") if following else Cell(otherwise, "aside")]


def _abilities_chart(posterior: Posterior, abilities: list[Array]) -> Chart:
    edges = np.histogram_bin_edges(np.concatenate(abilities), _BINS)
    panels = [
        Panel(
            (group + occasion).removesuffix(": "),
            [
                Mark(
                    "bars",
                    edges[1:] - np.diff(edges) / 2,
                    0 * edges[1:],
                    PALETTE[0],
                    "",
                    np.histogram(own[is_in], edges)[0],
                    0.9 * (edges[1] - edges[0]),
                )
            ],
            Axis("estimated ability"),
            Axis("persons"),
        )
        for group, is_in in _subsets(posterior).items()
        for occasion, own in zip(posterior.spec.population.occasions or [""], abilities, strict=True)
    ]
    return Chart(panels, size=(4.6, 2.4))


def _names(posterior: Posterior) -> tuple[list[str], list[str]]:
    """Each person's id with their group and cluster, and a sentence if the ids are ours."""
    persons, roles = posterior.persons, posterior.patterns.background.by_role()
    are_ours = persons.equals(pd.RangeIndex(len(persons)))
    ids = [
        ", ".join(map(str, own)) if isinstance(own, tuple) else str(own)
        for own in (persons + 1 if are_ours else persons)
    ]
    if known := [roles[role].astype(str) for role in ("group", "cluster") if role in roles]:
        ids = [f"{name} ({', '.join(own)})" for name, *own in zip(ids, *known, strict=True)]
    numbering = "The data name nobody, so persons are numbered from 1 in their order there. CSV tables count from 0."
    return ids, [numbering] * are_ours


def _everybody(posterior: Posterior, advice: list[Advice], abilities: list[pd.DataFrame]) -> list[Any]:
    (names, sentences), occasions = _names(posterior), posterior.spec.population.occasions
    by_pattern = [list(_advice_cells(own)) for own in advice]
    by_person = [
        [[Cell(number(mean, 2), "number"), Cell(span(low, high, 2), "number")] for mean, _, low, high in own.to_numpy()]
        for own in abilities
    ]
    rows = [
        [
            Cell(name),
            *[Cell(occasion)] * bool(occasions),
            *(by_person[t][person] if abilities else ()),
            *(by_pattern[t][pattern] if advice else ()),
        ]
        for person, (name, pattern) in enumerate(zip(names, posterior.observed.patterns.of_person, strict=True))
        for t, occasion in enumerate(occasions or [""])
    ]
    columns = [Cell("Person"), *[Cell("Occasion")] * bool(occasions)]
    columns += [Cell("Ability", "number"), Cell("94% interval", "number")] if abilities else []
    columns += [*(Cell(own.capitalize()) for own in _COLOURS), Cell("Learn next")] if advice else []
    return [*sentences, Table("Every person", columns, rows, is_searchable=True)]


def _accuracy(classified: Classification) -> Table:
    table = classified.shown_table()
    shown = zip(_ACCURACY, ("accuracy", "worst_case", "consistency"), strict=True)
    columns = {title: numbers(table[name], 2) for title, name in shown}
    return Table.of("How reliable the judgements are", frame(table.index, "Judgement", columns), _ACCURACY, True)


def persons(fit: Any, posterior: Posterior, is_sound: bool, file_of_persons: Callable[[], str]) -> Section:
    """`file_of_persons` gives the name of a CSV file of them all, and is called only if they are too many."""
    spec, size, occasions = posterior.spec, len(posterior.persons), posterior.spec.population.occasions
    parts: list[Any] = ["This fit cannot be trusted yet, so act on none of this."] * (not is_sound)
    advice: list[Advice] = []
    abilities = []
    if spec.population.curves is not None and posterior.observed.spec.strata is None:
        table = fit.abilities()
        abilities = [table.iloc[:, own] for own in np.split(np.arange(table.shape[1]), max(1, len(occasions)))]
        chart = _abilities_chart(posterior, [own.iloc[:, 0].to_numpy() for own in abilities])
        parts += [_ABILITY, Figure("How many persons have each ability.", chart)]
    if spec.plain.structure is not None or not abilities:
        classified = fit.classify()
        kind = "skills" if "skills" in classified.advice else "items"
        advice = classified.advice[kind]
        parts += [
            Facts(_VERDICTS),
            *classified.caveats(),
            _overview(posterior, advice, kind[:-1]),
            _accuracy(classified),
        ]
    parts.append(Heading("Each person"))
    if size <= MOST_PERSONS and size * sum(len(own.rungs) for own in advice) <= MOST_PROBABILITIES:
        return Section("persons", "Persons", parts + _everybody(posterior, advice, abilities))
    name = file_of_persons()
    parts += [
        f"This page lists up to {MOST_PERSONS:,} persons, and up to {MOST_PROBABILITIES:,} probabilities. All "
        f"{size:,} persons are in a table beside it, which a spreadsheet opens.",
        Link(name),
    ]
    return Section("persons", "Persons", parts)
