"""Sentences on what the likelihood shows, which posteriors and maximum-likelihood fits share."""

import numpy as np

from kstbayes.arrays import Array, stacked
from kstbayes.errors import listing
from kstbayes.estimation.climbing import Summit
from kstbayes.estimation.guard import Guard
from kstbayes.estimation.landscape import SAME_HEIGHT, on_working_scale
from kstbayes.identifiability.assumed import select_robust_labels
from kstbayes.parameters.blocks import in_words, is_main
from kstbayes.spec.model import Spec


def main_labels(spec: Spec, mask: Array) -> list[str]:
    """The item parameters and skills among these labels."""
    return [label for label in spec.named(mask) if is_main(label)]


def assumption_of(spec: Spec) -> str:
    """What the labels with the status assumed rest on."""
    population = spec.population
    if population.assumption or population.curves is None:
        return population.assumption
    abilities = f"{population.curves.ability_form} abilities"
    return abilities if population.coding is None else f"{abilities} with a linear mean"


def format_assumption_messages(spec: Spec, status: Array, is_profiled: Array, is_refuted: bool) -> list[str]:
    """Describe what rests on the form of the population. `is_profiled` marks the labels of a relaxed model."""
    assumption = f"the assumption of {assumption_of(spec)}"
    is_assumed = status == "assumed"
    messages = []
    if is_refuted:
        messages.append(f"The responses speak against {assumption}: a model without it fits better.")
    if rates := main_labels(spec, is_assumed & spec.is_measured & (spec.population.curves is not None)):
        messages.append(
            "Guessing and slipping can hardly be told from the shape of the ability distribution, so it is "
            f"{assumption}, not the responses, that determines {listing(rates, 12)}."
        )
    is_robust = select_robust_labels(spec, is_profiled)
    if robust := spec.named(is_assumed & is_robust):
        messages.append(
            f"The estimates of {in_words(robust)} depend on {assumption}. They are marked assumed, and their "
            "intervals are widened to hold without it."
        )
    if conditional := spec.named(is_assumed & ~is_robust):
        messages.append(
            f"Both the estimates and the intervals of {in_words(conditional)} depend on {assumption}. They are marked "
            "assumed."
        )
    return messages


def inner_sentences(methods: Array) -> list[str]:
    """What an inner bound is, if there is one."""
    if "inner" not in methods:
        return []
    return ["Some bounds are inner: the ends of their ridges were found numerically, and the true range may be wider."]


def maxima_sentences(guard: Guard, others: list[Summit], is_decided: Array) -> list[str]:
    """Where the likelihood's second maximum lies, if it has one of similar height."""
    if not others:
        return []
    spec, top = guard.landscape.spec, guard.landscape.summits[0]
    values = spec.values(stacked([top.point, others[0].point]))
    gaps = np.ptp(on_working_scale(spec, values), axis=0) * guard.as_marginal(is_decided)
    decimals = 2 - np.floor(np.log10(spec.units)).clip(max=0).astype(int)  # an effect may be small by its unit
    examples = [
        f"{spec.labels[index]} is {values[0, index]:.{decimals[index]}f} or {values[1, index]:.{decimals[index]}f}"
        for index in np.argsort(-gaps)[:2]
    ]
    loss = top.height - others[0].height
    height = "equally high" if loss < SAME_HEIGHT else f"of similar height ({loss:.2f} lower in log-likelihood)"
    return [
        f"The likelihood has a second maximum, {height}, with different parameters: {listing(examples)}. The "
        "intervals span the modes that the data admit; one estimate cannot."
    ]
