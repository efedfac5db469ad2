"""Sentences on data that run against the model."""

import numpy as np

from kstbayes.data.answers import OMITTED
from kstbayes.data.patterns import Patterns
from kstbayes.errors import counted, listing
from kstbayes.posterior.reversed_items import find_reversed_items
from kstbayes.spec.model import Spec


def data_notes(spec: Spec, patterns: Patterns) -> list[str]:
    """Unanswered, constant and reversed items, unused levels, and persons without answers."""
    unanswered, constant, unused = [], [], []
    for item, levels, column in zip(spec.items, spec.measurement.responses, patterns.values.T, strict=True):
        given = np.unique(column[column >= 0])
        if len(given) == 0:
            unanswered.append(item)
        elif len(given) == 1:
            constant.append(f"{item} (always {levels[given[0]]})")
        else:
            unused += [f"{level} to {item}" for u, level in enumerate(levels) if u not in given and level != OMITTED]
    notes = []
    if unanswered:
        notes.append(f"Nobody answered {listing(unanswered)}; whatever is said of that comes from the model alone.")
    if constant:
        notes.append(
            f"Everybody who answered gave the same answer to {listing(constant)}. A constant item cannot tell "
            "mastery from guessing, or its lack from slipping."
        )
    if reversed_items := find_reversed_items(spec, patterns):
        notes.append(
            f"The scoring of {listing(reversed_items)} may be reversed: persons who do well on related items do worse "
            "there. The model cannot follow that, which can distort the other estimates too; check the key."
        )
    for group, _, own in patterns.by_group if spec.groups else ():
        if lacking := [
            item
            for item, column in zip(spec.items, own.values.T, strict=True)
            if (column < 0).all() and item not in unanswered
        ]:
            notes.append(f"Nobody in the group {spec.groups[group]} answered {listing(lacking)}.")
    occasions = spec.population.occasions
    for name, answers in zip(occasions, np.split(patterns.values, max(1, len(occasions)), axis=1), strict=False):
        if absent := int(patterns.counts @ (answers < 0).all(axis=1)):
            notes.append(
                f"{counted(absent, 'person')} gave no answer at the occasion {name}. They count at the others, which "
                "assumes that dropping out depends on nothing but their group and the answers that they did give."
            )
    if unused:
        notes.append(f"Nobody gave the answer {listing(unused)}; check the coding of these unused levels.")
    if blank := int(patterns.counts @ (patterns.values < 0).all(axis=1)):
        notes.append(f"{counted(blank, 'person')} answered no item, and so had no part in the estimates.")
    return notes
