"""The sections on a model's own quantities: estimates, effects and differences."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.charts.flow import flow_chart
from kstbayes.charts.names import held_in, state_in_words
from kstbayes.errors import listing
from kstbayes.estimation.status import DEFAULT_PROB
from kstbayes.parameters.blocks import is_main, is_numerous, kind_of, main_rows
from kstbayes.posterior.contrasts import list_default_contrasts
from kstbayes.posterior.core import Posterior
from kstbayes.report.content import (
    Facts,
    Figure,
    Heading,
    Section,
    Table,
    flags,
    for_readers,
    frame,
    numbers,
    p_values,
    spans,
)
from kstbayes.report.intervals import STATUSES, interval_table
from kstbayes.spec.model import Spec
from kstbayes.spec.params import read_params

_MOST_ROWS, _MOST_CONTRASTS = 300, 6  # of a table by state or person
_MOST_FOR_EFFECTS = 150  # parameters
_MEANINGS = {
    "mastery": "the share of persons who master an item, or are at a level of it",
    "skill": "the share of persons who have a skill, or are at a level of it",
    "pi": "the share of persons in a state, which is all that a person masters",
    "pi_profile": "the share of persons with a profile, which is all the skills that a person has",
    "path": "the share of persons who pass through these states",
    "path_profile": "the share of persons who pass through these profiles of skills",
    "theta": "a person's ability",
    "success": "the probability of a right answer; the digits say which of the item's skills a person has",
    "delta": "what a set of an item's skills adds on its scale, beyond what the sets within it add",
    "omit_excess": "how much likelier an item is omitted if it is not mastered",
}
_READING = (
    "Numbers in bold may be published. Those in grey brackets may not: they belong to an item that misfits, or are "
    "where the prior or another assumption happens to put them. A 94% interval is meant to hold the true value in 94 "
    "of 100 studies. In the drawings it is the coloured bar; the grey shape shows the sampler's draws, and a dot "
    "the estimate."
)
_DETAILS = {
    "SD": "The standard deviation of the draws.",
    "Ordinary interval": "The middle 94% of the draws. It depends on the prior wherever the data do not decide.",
    "Widened by": "What makes the reported interval wider: the likelihood, or the bounds of values that fit equally "
    "well. Sharp bounds are exact, outer ones may be too wide, and inner ones too narrow.",
    "Prior sensitivity": "How far the draws move if the prior is made a little stronger. Above 0.05 is notable.",
    "ESS": "How many independent draws these are worth. At least 400 are needed.",
    "R-hat": "Whether the sampler's separate runs, its chains, agree. Above 1.01 they do not.",
}
_MISFIT = {
    "Misfit: item": "The model does not fit the responses to this item, so its parameters are probably biased.",
    "Misfit: model": "The model does not fit elsewhere, which can bias this number too. Report the misfit with it.",
}
_DIF = {
    "Statistic": "Twice the gain in log-likelihood if the item's parameters may differ, on df degrees of freedom.",
    "p": "The chance of so large a gain if they do not. The verdict allows for the number of items.",
    "Largest difference": "In the parameter whose estimates lie furthest apart.",
}


def _caption(spec: Spec, kind: str) -> str:
    blocks = {block.name: block for block in spec.blocks}
    meaning = _MEANINGS.get(kind) or (blocks[kind].meaning if kind in blocks else "")
    return f"{kind} is {meaning}" if meaning else kind


def _in_words(spec: Spec, label: str) -> str:
    """A label by state or profile with names for its digits, which end it."""
    plain, kind = spec.plain, kind_of(label)
    skills = plain.population.delineation
    is_profile = skills is not None and kind in ("pi_profile", "path_profile", "pi_baseline")
    latent = skills.competence if skills is not None and is_profile else plain.structure
    if latent is None or not kind.startswith(("pi", "path")):
        return label
    before, steps = re.fullmatch(r".*?\[(.*, |)([\d >-]+)\]", label, re.DOTALL).groups()  # type: ignore[union-attr]
    states = [latent.labels.index(digits) for digits in steps.split(" -> ")]
    names = [held_in(latent, own) if is_profile else state_in_words(spec, own) for own in states]
    return f"{before.removesuffix(', ')}: " * bool(before) + " → ".join(names)


def _by_kind(spec: Spec, table: pd.DataFrame, is_sound: bool, posterior: Posterior | None = None) -> list[Table]:
    """With a `posterior`, the table is its summary, and the main rows show their draws."""
    tables, has_skills = [], spec.plain.population.delineation is not None
    for kind, at in table.groupby(kind_of, sort=False).indices.items():
        caption, is_folded = _caption(spec, kind), not is_main(kind) and (kind != "mastery" or has_skills)
        caption = f"Differences; {caption}" if "sign" in table else caption
        if is_numerous(kind) and len(at) > _MOST_ROWS:
            caption += f" (the largest {_MOST_ROWS} of {len(at):,})"
            at = at[np.argsort(-table["mean"].to_numpy()[at], kind="stable")[:_MOST_ROWS]]
        rows = table.iloc[at].rename(index=lambda label: _in_words(spec, label))
        if kind in ("pi", "path") and has_skills:
            caption += ", named by the fewest skills that lead to it"
        more = {title: list(rows[name]) for name, title in (("sign", "Sign"), ("scale", "Scale")) if name in rows}
        draws = None if posterior is None or is_numerous(kind) else posterior.values[:, at]
        tables.append(interval_table(caption, rows, is_sound, draws=draws, more=more, is_folded=is_folded))
    return tables


def _details(fit: Any, posterior: Posterior, rows: pd.DataFrame) -> Table:
    columns: dict[str, Any] = {
        "SD": rows["sd"],
        "Ordinary interval": [own._replace(style="number unsure") for own in spans(rows, "ordinary_")],
        "Widened by": rows["bounds"],
    }
    if posterior.has_own_prior and posterior.knows_its_answers and not posterior.spec.has_many_states:
        columns["Prior sensitivity"] = fit.sensitivity()["prior"][rows.index]
    columns |= {"ESS": numbers(rows["ess_bulk"], 0), "R-hat": rows["r_hat"]}
    terms = {name: words for name, words in _DETAILS.items() if name in columns}
    return Table.of("Details of the sampling", frame(rows.index, "Quantity", columns), terms, is_folded=True)


def estimates(fit: Any, posterior: Posterior, is_sound: bool, truth: Any) -> Section:
    spec = posterior.spec
    table = fit.summary().iloc[: len(spec.labels)]  # without the aliases
    if truth is not None:
        table["truth"] = spec.values(read_params(spec, truth))
    parts = [
        _READING + " A green line marks the true value." * (truth is not None),
        *["This fit cannot be trusted yet, so all of its numbers stand in brackets."] * (not is_sound),
        Facts({status: words for status, words in STATUSES.items() if status in set(table["status"])}),
        *[Facts(_MISFIT)] * bool(table["misfit"].any()),
        *sorted(_by_kind(spec, table, is_sound, posterior), key=lambda own: own.is_folded),
        _details(fit, posterior, main_rows(table)),
    ]
    return Section("estimates", "Estimates", parts)


def effects(fit: Any, posterior: Posterior, is_sound: bool) -> list[Section]:
    """Whether omissions are ignorable; or what G-DINA's skills do, and whether simpler rules will do."""
    spec, measurement = posterior.spec, posterior.spec.measurement.core
    if posterior.scope or spec.has_many_states or not measurement.effects():
        return []
    if measurement.models_omissions:
        found = fit.omissions()
        meaning = "Omissions are ignorable if leaving an item out says nothing of what a person masters."
        parts = [meaning, *for_readers(found.sentences()), *_by_kind(spec, found.table, is_sound)]
        return [Section("omissions", "Omissions", parts)]
    if spec.n_parameters > _MOST_FOR_EFFECTS:
        why = "With so many parameters, the skills' effects and the tests of simpler rules are left out of this page."
        return [Section("effects", "Effects of the skills", [why])]
    rules, table = fit.rules(), fit.effects()
    tests = rules.table.drop(columns=["will_do", "suggested"])
    columns = {name: p_values(own.astype(float)) for name, own in tests.items()}
    columns |= {"Will do": rules.table["will_do"].map(", ".join), "Suggested": rules.table["suggested"]}
    terms = {
        "DINA, DINO": "The item needs all of its skills, or any one of them.",
        "ACDM, LLM, RRUM": "Each skill adds its part to the probability of a right answer, its log odds, or its log.",
    }
    parts = [
        *_by_kind(spec, table[table.index.map(kind_of) == "delta"], is_sound),
        Heading("Simpler rules"),
        *for_readers(rules.sentences()),
        Table.of("The p-value of each rule; below 0.05 it is refuted", frame(tests.index, "Item", columns), terms),
    ]
    return [Section("effects", "Effects of the skills", parts)]


def differing_items(fit: Any, posterior: Posterior) -> list[str]:
    return [] if posterior.scope or not posterior.spec.groups else list(fit.dif().query("differs").index)


def _item_differences(fit: Any, posterior: Posterior) -> list[Any]:
    table, differing = fit.dif(), differing_items(fit, posterior)
    columns = {
        "Verdict": flags(table["differs"], "differs"),
        "Statistic": numbers(table["statistic"], 1),
        "df": numbers(table["df"], 0),
        "p": p_values(table["p"]),
        "Parameter": table["parameter"],
        "Largest difference": table["difference"],
        "Note": table["note"],
    }
    return [
        Heading("Do the items work alike in all groups?"),
        f"Persons who master the same answer {listing(differing, len(differing))} differently in the groups."
        if differing
        else "No item is found to work differently for persons of different groups who master the same.",
        Table.of("The test of each item", frame(table.index, "Item", columns), _DIF, is_folded=not differing),
    ]


def differences(fit: Any, posterior: Posterior, is_sound: bool) -> list[Section]:
    """Each group against the first, and each occasion against the one before."""
    spec = posterior.spec
    if posterior.scope or not (pairs := list_default_contrasts(spec)):
        return []
    parts: list[Any] = [
        "The sign of a difference is decided where its interval lies on one side of 0, the grey line. That can be "
        "so even where its size is only bounded. Each interval stands for itself, but with three or more groups or "
        "occasions the signs allow for all comparisons. A sign that the model forces counts as undecided."
        + f" This page shows {_MOST_CONTRASTS} of {len(pairs)} comparisons."
        * (len(pairs) > _MOST_CONTRASTS)
    ]
    for key in pairs[:_MOST_CONTRASTS]:
        table = fit.contrast(key.first, key.second, between=key.between)
        table = table.loc[[not is_numerous(x) and kind_of(x) not in spec.aliases for x in table.index]]
        decided = table.index[table["sign"].isin(["positive", "negative"])]
        parts += [
            Heading(key.title),
            f"The sign is decided for {listing(decided, 12) or 'none of these'}.",
            *_by_kind(spec, table, is_sound),
        ]
    if spec.population.occasions:
        caption = "How persons move between the occasions. The width of a band is their share."
        parts += [Heading("Gains and losses"), Figure(caption, flow_chart(posterior, None, DEFAULT_PROB))]
    if spec.groups:
        parts += _item_differences(fit, posterior)
    nouns = [noun for noun, own in (("groups", spec.groups), ("occasions", spec.population.occasions)) if own]
    return [Section("differences", " and ".join(nouns).capitalize(), parts)]
