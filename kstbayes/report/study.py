"""The sections on what was fitted to what, and the paragraph to cite."""

from datetime import date
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.arrays import batch_size, covers_of
from kstbayes.charts.curves import curves_chart, density_chart, has_density
from kstbayes.errors import counted, listing
from kstbayes.estimation.remarks import assumption_of
from kstbayes.estimation.status import DEFAULT_PROB
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.summary import summarise
from kstbayes.report.content import Facts, Figure, Section, Table, for_readers, frame, numbers
from kstbayes.report.diagrams import order_diagram, state_diagram
from kstbayes.structures.prerequisites import Prerequisites
from kstbayes.structures.skills import SkillMap

_SAMPLERS = {"gibbs": "a Gibbs sampler that moves along the ridges", "nuts": "the No-U-Turn sampler"}


def _missing_share(posterior: Posterior) -> str:
    patterns = posterior.patterns
    share = patterns.counts @ (patterns.values < 0).mean(axis=1) / patterns.counts.sum()
    return "none" if share == 0 else "under 0.1%" if share < 0.001 else f"{share:.1%}"


def _sampling(posterior: Posterior) -> str:
    attrs, chains = posterior.draws.attrs, posterior.draws.n_chains
    size = f"{counted(chains, 'chain')} of {counted(batch_size(posterior.points) // chains, 'draw')}"
    seed = f", with seed {attrs['seed']}" if "seed" in attrs else ""
    return f"{size} from {_SAMPLERS.get(attrs['sampler'], 'another program')}{seed}"


def _needs(model: Any) -> dict[str, str]:
    """Each item's skills, where they are one plain list or a few."""
    skill_map = getattr(getattr(model, "model", model), "skill_map", None)
    if not isinstance(skill_map, SkillMap):
        return {}
    return {item: "; or ".join(map(", ".join, ways)) for item, ways in skill_map.strategies.items()}


def _items(fit: Any, posterior: Posterior) -> Table:
    spec, patterns = posterior.spec, posterior.patterns
    values, is_given = patterns.values, patterns.values >= 0
    answered, scores = patterns.counts @ is_given, spec.measurement.scores[np.arange(len(spec.items)), values]
    means = patterns.counts @ np.where(is_given, scores, 0) / np.where(answered > 0, answered, np.nan)
    is_binary = np.nanmax(spec.measurement.scores, initial=1) == 1
    columns = {"Answers": answered.tolist(), "Share right" if is_binary else "Mean score": numbers(means, 2)}
    own_items = spec.plain.items * (len(spec.items) // len(spec.plain.items))
    if needs := _needs(fit.model):
        columns["Skills"] = [needs[item] for item in own_items]
    elif spec.plain.structure is not None and max(spec.plain.structure.n_levels) == 2:
        order = Prerequisites.of(spec.plain.structure)
        below = [[x for p in np.flatnonzero(own) for x in order.names[p]] for own in covers_of(order.before).T]
        direct = {name: ", ".join(own) for names, own in zip(order.names, below, strict=True) for name in names}
        columns["Comes directly after"] = [direct.get(item, "") for item in own_items]
    return Table.of("The items", frame(pd.Index(spec.items), "Item", columns), {}, is_folded=True)


def study(fit: Any, posterior: Posterior, name: str) -> Section:
    spec, background = posterior.spec, posterior.patterns.background
    persons = f"{len(posterior.persons):,}"
    if spec.groups:
        sizes = np.bincount(background.group_numbers(spec.groups))
        persons += f" ({', '.join(f'{group}: {size:,}' for group, size in zip(spec.groups, sizes, strict=True))})"
    skills, coding = spec.plain.population.delineation, spec.population.coding
    facts = {
        "Data": name or "not read from a file, and not named",
        "Persons": persons,
        "Items": f"{len(spec.plain.items):,} ({listing(spec.plain.items, 40)})",
        "Skills": "" if skills is None else listing(skills.competence.items, 40),
        "Occasions": listing(spec.population.occasions, 40),
        "Covariates": "" if coding is None else listing(coding.terms, 40),
        "Missing answers": _missing_share(posterior),
        "Model": fit.model.sentences()[0],
        "Fitted on": str(posterior.draws.attrs.get("created_at", ""))[:10],
        "Written on": date.today().isoformat(),
    }
    return Section("study", "The study", [Facts({k: x for k, x in facts.items() if x}), _items(fit, posterior)])


def _pictures(fit: Any, posterior: Posterior) -> list[Any]:
    spec, parts = posterior.spec, []
    structure, skills, curves = spec.plain.structure, spec.plain.population.delineation, spec.population.curves
    if structure is not None:
        notes = {item: f"skills: {own}" for item, own in _needs(fit.model).items()}
        parts += state_diagram(spec, summarise(posterior, DEFAULT_PROB)) or order_diagram(
            structure.of_mastery, "items", notes
        )
    if skills is not None and Prerequisites.of(skills.competence).before.any():
        parts += order_diagram(skills.competence, "skills", {})
    figures: list[Any] = []
    if curves is not None and posterior.knows_its_answers and posterior.observed.spec.strata is None:
        caption = "The probability of a right answer at each ability. Below a name stands what is doubtful."
        figures.append(Figure(caption, curves_chart(spec, posterior, None, DEFAULT_PROB)))
        if spec.mask_of_kinds(*curves.ability_names[2:]).any() and has_density(spec):
            figures.append(Figure("The distribution of abilities.", density_chart(spec, posterior, DEFAULT_PROB)))
    return parts + figures


def model(fit: Any, posterior: Posterior) -> Section:
    priors = fit.model.shown_table().rename(columns=str.capitalize).rename_axis("Parameter")
    terms = {"Prior": "Which values the model takes to be plausible before it sees the answers."}
    parts = [*for_readers(fit.model.sentences()), *_pictures(fit, posterior)]
    return Section("model", "The model", [*parts, Table.of("The priors", priors, terms)])


def methods(fit: Any, posterior: Posterior, check: Any) -> Section:
    """`check` is the posterior predictive check, if there is one."""
    spec, missing, verdict = posterior.spec, _missing_share(posterior), fit.identifiability()
    priors = "; ".join(f"{name}: {prior}" for name, prior in fit.model.shown_table()["prior"].items())
    groups = f" in {counted(len(spec.groups), 'group')}" * bool(spec.groups)
    sentences = [
        f"The answers of {counted(len(posterior.persons), 'person')}{groups} were analysed with kstbayes "
        f"{version('kstbayes')}.",
        f"Of the answers, {missing} were missing, and were taken as ignorable." * (missing != "none"),
        f"The model was the {fit.model.sentences()[0]}",
        *fit.model.sentences()[2:],
        f"The priors were {priors}." * posterior.has_own_prior,
        f"The posterior was sampled in {_sampling(posterior)}.",
        fit.convergence.sentences()[0],
        f"The model has {counted(verdict.n_parameters, 'free parameter')} and rank {verdict.rank:,}, and so is "
        f"{'locally' if verdict.is_identified else 'not'} identified.",
        "Reported intervals are 94% equal-tailed credible intervals, widened"
        + " by their design effects," * posterior.patterns.background.is_survey
        + " to span all values that fit equally well, and" * (not verdict.is_identified)
        + (
            " to reach a maximum of the likelihood."
            if spec.has_many_states
            else " to take in the values that the profile likelihood admits at the same level."
        ),
    ]
    if posterior.get_reported_intervals(DEFAULT_PROB).is_profiled.any() and (assumption := assumption_of(spec)):
        sentences.append(f"They also contain the profile-likelihood intervals without the assumption of {assumption}.")
    if check is not None:
        sentences.append(
            f"In a posterior predictive check with {check.n_replicates} simulated data sets, "
            f"{check.table['misfit'].sum():,} of {len(check.table):,} statistics and {check.items['misfit'].sum():,} "
            f"of {counted(len(check.items), 'item')} misfitted."
        )
    return Section("methods", "Methods, for a paper", [" ".join(for_readers(sentences))])
