"""Q-matrices in which items or skills have several levels."""

import itertools

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.data.names import as_pandas, checked_names, clean_name, is_whole, spelled
from kstbayes.errors import InputError, quoted
from kstbayes.limits import MAX_LEVELS
from kstbayes.structures.skills import indexed_by_item
from kstbayes.structures.states import blanks_as_zeros, level_rows

LEVEL, NO_LEVEL = "level", "0"
type Requirements = dict[str, dict[str, dict[str, int]]]


def _from_lowest(item: str, rows: dict[str, Array]) -> dict[str, Array]:
    """One item's rows in the order of its levels, starting with one that needs nothing."""
    are_numbers = all(map(is_whole, rows))
    levels = sorted(rows, key=int) if are_numbers else list(rows)
    if rows[levels[0]].any():
        if not are_numbers or levels[0] != "1":
            raise InputError(
                f"The lowest level of {item!r}, {levels[0]!r}, needs skills. Add a row below it that needs none, "
                "or check how the item and its levels are spelt."
            )
        levels, rows = [NO_LEVEL, *levels], rows | {NO_LEVEL: 0 * rows["1"]}
    for lower, higher in itertools.pairwise(levels):
        if are_numbers and int(higher) != int(lower) + 1:
            raise InputError(f"{item!r} has the levels {lower} and {higher}, but none between them.")
        # Other programs list only the skills that a step adds, which would mean another model here.
        if (rows[higher] < rows[lower]).any():
            raise InputError(
                f"Level {higher!r} of {item!r} lacks something that level {lower!r} needs. List in each row all that "
                "its level needs. If it can be reached in another way, give PolytomousSkillMap a mapping."
            )
    return {level: rows[level] for level in levels}


def requirements_in(frame: pd.DataFrame) -> tuple[Requirements, dict[str, int]]:
    """What each level of each item needs, and each skill's number of levels."""
    frame = indexed_by_item(as_pandas(frame))
    named = [column for column in frame if clean_name(column).casefold() == LEVEL][:1]
    levels, frame = frame[named[0]].map(spelled) if named else ["1"] * len(frame), frame.drop(columns=named)
    skills, digits = checked_names(frame.columns, "skill"), tuple(map(str, range(MAX_LEVELS)))
    needs = level_rows(blanks_as_zeros(frame.to_numpy()), skills, (digits,) * len(skills), "requirement")
    for skill, column in zip(skills, needs.T, strict=True):
        if skipped := set(range(1, column.max())) - set(column):
            raise InputError(
                f"Row {column.argmax() + 1} needs level {column.max()} of {skill!r}, but no row needs its level "
                f"{quoted(map(str, sorted(skipped)))}. Correct the value, or number the levels without a gap."
            )
    by_item: dict[str, dict[str, Array]] = {}
    for item, level, row in zip(map(clean_name, frame.index), levels, needs, strict=True):
        if not level or level in by_item.setdefault(item, {}):
            raise InputError(f"Each row of {item!r} needs a level of its own, in a column {LEVEL!r}.")
        by_item[item][level] = row
    requirements = {
        item: {
            level: {skills[s]: int(row[s]) for s in np.flatnonzero(row)}
            for level, row in _from_lowest(item, rows).items()
        }
        for item, rows in by_item.items()
    }
    return requirements, {skill: max(2, int(most) + 1) for skill, most in zip(skills, needs.max(axis=0), strict=True)}
