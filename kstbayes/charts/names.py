"""States, profiles and answer patterns by the names of what they hold."""

from collections.abc import Sequence

import numpy as np

from kstbayes.arrays import Array
from kstbayes.errors import listing
from kstbayes.spec.model import Spec
from kstbayes.structures.states import StateSet

_ALL_BUT_FROM = 5  # names; shorter lists are easier to read whole


def populations_in(spec: Spec) -> list[str]:
    """The names of its groups at its occasions, as labels have them."""
    return [", ".join(filter(None, (g, t))) for g in spec.groups or [""] for t in spec.population.occasions or [""]]


def in_names(names: Sequence[str], is_held: Array) -> str:
    """A set in the fewest words."""
    held, missing = ([names[q] for q in np.flatnonzero(own).tolist()] for own in (is_held, ~is_held))
    if not held or not missing:
        return "all" if held else "none"
    if len(held) >= _ALL_BUT_FROM and len(missing) < len(held):
        return f"all but {listing(missing, len(missing))}"
    return ", ".join(held)


def held_in(structure: StateSet, state: int) -> str:
    """The items of a state, or the skills of a profile, with their levels if some have more than two."""
    levels = structure.states[state]
    if max(structure.n_levels) == 2:
        return in_names(structure.items, levels > 0)
    reached = zip(structure.items, structure.level_labels, levels, strict=True)
    return ", ".join(f"{item} ({own[level]})" for item, own, level in reached if level) or "all at the lowest level"


def state_in_words(spec: Spec, state: int) -> str:
    """A skill model's state goes by the fewest skills that lead to it."""
    if (skills := spec.plain.population.delineation) is None:
        return held_in(spec.plain.structure, state)
    others = int((skills.state_of_profile == state).sum()) - 1
    return held_in(skills.competence, skills.smallest_profiles[state]) + f" (or {others:,} more)" * bool(others)


def pattern_in_words(spec: Spec, digits: str) -> str:
    """Complete binary answers by the items that are right; others stay digits."""
    if spec.measurement.n_responses > 2 or set(digits) - {"0", "1"}:
        return digits
    return f"right: {in_names(spec.items, np.array(list(digits)) == '1')}"
