"""Turn one item's cells into codes, and say what to do about a value that is no answer."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.data.names import clean_name, is_whole, respelled, spelled
from kstbayes.data.number_formats import DECIMAL_ADVICE, NumberFormat, StoredNumber, get_plain_values
from kstbayes.errors import InputError, quoted

type CodesByColumn = dict[str | None, set[str]]  # the codes under None hold for all columns

MISSING = -1
OMITTED = "omitted"  # the answer of a person who was given an item and left it
ALWAYS_MISSING = ("", "NA", "NaN", "nan")  # an empty cell, and what R and NumPy write for one
BINARY_MODEL_ADVICE = (
    "This model is binary. For items with more than two levels, use PoLIM, or CBLIM with a PolytomousSkillMap. "
    "Otherwise recode the responses as 0 and 1, or score raw choices with key=."
)
# Advice to declare a value missing must never erase real answers, so it is given only for these.
_USUAL_MISSING_CODE = re.compile(r"-\d+|[89]|9*[789]{2}|[^\w\s]+|#?n/?a|null|none|missing|omit\w*|blank", re.IGNORECASE)


def format_code(value: Any) -> str:
    """Return a declared code as `spelled`. Text such as ``1.000`` stays as typed, because it may mean 1000."""
    values = set(get_plain_values(value).values())
    if len(values) > 1:
        return clean_name(value)
    is_stored = isinstance(value, StoredNumber) or not isinstance(value, str)
    return StoredNumber(spelled(value)) if values and is_stored else spelled(value)


def parse_codes(option: Any) -> CodesByColumn:
    """Parse one code, several codes, or a mapping from column names to either."""
    by_column = {}
    for name, values in (option if isinstance(option, Mapping) else {None: option}).items():
        is_collection = isinstance(values, Iterable) and not isinstance(values, str)
        codes = set(map(format_code, values if is_collection else [values]))
        by_column[None if name is None else clean_name(name)] = codes
    return by_column


def find_equal_codes(value: Any, codes: Iterable[str], decimal_mark: str | None = None) -> list[str]:
    """Return the `codes` that equal `value` as numbers, under `decimal_mark` or else under either mark."""

    def get_values(text: Any) -> set[float]:
        by_mark = get_plain_values(text)
        return {by_mark[decimal_mark]} if decimal_mark in by_mark else set(by_mark.values())

    values = get_values(value)
    return sorted(code for code in codes if values and not values.isdisjoint(get_values(code)))


def match_code(value: Any, codes: Collection[str]) -> str:
    """Return the code that `value` equals as text, or else as a number; if there is none, `value` as `spelled`."""
    text = spelled(value)
    equal_codes = [] if text in codes else find_equal_codes(value, codes)
    return equal_codes[0] if len(equal_codes) == 1 else text


def _match_raw_response(
    value: Any, codes: Collection[str], number_format: NumberFormat, locate: Callable[[], str], item: str
) -> str:
    """Like `match_code` for an item with a key, where both 1.24 and 1240 are possible responses."""
    equal_codes = find_equal_codes(value, codes)
    if not any(len(set(get_plain_values(text).values())) > 1 for text in (value, *equal_codes)):
        return match_code(value, codes)
    text = clean_name(value)
    decimal_mark = number_format.decimal_mark
    if decimal_mark is None and number_format.defaults_to_point and "," not in text:
        decimal_mark = "."
    if decimal_mark is None and equal_codes and text not in codes:
        raise InputError(
            f"Item {item!r}, {locate()}: whether {text!r} equals {equal_codes[0]!r} depends on whether the separator "
            f"marks decimals or thousands. {DECIMAL_ADVICE}"
        )
    if decimal_mark is None:
        return text
    equal_codes = find_equal_codes(value, codes, decimal_mark)
    by_mark = get_plain_values(value)
    return equal_codes[0] if equal_codes else spelled(by_mark.get(decimal_mark, value))


def for_items(option: str, values: CodesByColumn, items: Sequence[str]) -> dict[str, set[str]]:
    """An option's codes by item; those under None hold for all. Names that are no items are refused."""
    names = [name for name in values if name is not None]
    named = {item: values[name] for item, name in zip(respelled(names, items), names, strict=True)}
    if unknown := [name for name in named if name not in items]:
        raise InputError(f"{option}= names {quoted(unknown)}, but the items are {quoted(items, 12)}.")
    common = values.get(None, set())
    return {name: common | named.get(name, set()) for name in items if common or name in named}


def encode(
    cells: pd.Series,
    missing: set[str],
    omitted: set[str],
    allowed: list[str] | None,
    right: set[str] | None,
    locate: Callable[[int], str],
    number_format: NumberFormat,
) -> tuple[Array, list[str], set[str]]:
    """Each cell's code, the answers that the codes stand for, and those that the key `right` scored as wrong."""
    if clash := (missing | omitted).intersection([*(allowed or ()), *(right or ())]):
        raise InputError(f"For item {cells.name!r}, {quoted(clash)} is both an answer and a missing code.")
    if clash := missing & omitted:
        raise InputError(f"For item {cells.name!r}, {quoted(clash)} is in both missing= and omitted=. Choose one.")
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    known = {label.casefold(): label for label in (*(right or ()), *(allowed or ()))}
    spellings = {code.casefold(): code for code in missing | omitted} | known
    declared = {*known.values(), *(allowed or ()), *missing, *omitted}

    def locate_code(code: int) -> str:
        return locate(int(np.argmax(codes == code)))

    texts = []
    for code, value in enumerate(distinct):
        if right is None:
            text = match_code(value, declared)
        else:
            text = _match_raw_response(value, declared, number_format, partial(locate_code, code), str(cells.name))
        is_exact = text in (allowed or ()) or text in missing | omitted
        texts.append(text if is_exact else spellings.get(text.casefold(), text))
    absent = missing.union(omitted, ALWAYS_MISSING).difference(known.values())
    if "" in omitted:  # R writes an empty cell as NA
        omitted = omitted.union(ALWAYS_MISSING) & absent - missing
    for code, text in enumerate(texts):
        if allowed is not None:
            is_answer = text in allowed
        else:
            is_answer = is_whole(text) if right is None else text in right or not _is_no_choice(text)
        if text not in absent and not is_answer:
            raise not_a_response(str(cells.name), locate_code(code), text, allowed, texts)
    wrong = set() if right is None else set(texts) - absent - right
    scored = [None if text in absent else text if right is None else str(int(text in right)) for text in texts]
    scored = [OMITTED if text in omitted else score for text, score in zip(texts, scored, strict=True)]
    found = {text for text in scored if text is not None}
    answers = {text: code for code, text in enumerate(sorted(found))}
    lookup = np.array([MISSING if text is None else answers[text] for text in scored])
    return lookup.astype(np.min_scalar_type(-len(answers) - 1))[codes], list(answers), wrong


def _is_no_choice(text: str) -> bool:
    """Whether a raw answer is a spreadsheet error, "n/a" or a bare sign, which a key must not score as wrong."""
    return text.startswith("#") or text.casefold() == "n/a" or not any(map(str.isalnum, text))


def _is_on_scale(value: str, observed: Collection[str]) -> bool:
    """Whether a whole number is a level rather than a missing code: it is no usual code, or continues the scale."""
    return not _USUAL_MISSING_CODE.fullmatch(value) or (value in ("8", "9") and "7" in observed)


def not_a_response(
    item: str, place: str, value: str, allowed: Sequence[str] | None, observed: Collection[str]
) -> InputError:
    """Return the error for `value`, with advice that fits it and the other `observed` responses."""
    expected = "whole numbers from 0, or TRUE and FALSE" if allowed is None else quoted(allowed, 10)
    shown = value if is_whole(value.removeprefix("-")) else repr(value[:60])
    levels = [level for level in allowed or () if level != OMITTED]
    exceeds_levels = "0" in observed or str(len(levels) + 1) in observed
    if allowed is not None and value == str(len(levels)) and not exceeds_levels:
        advice = f"If the answers are numbered from 1, declare them with levels={list(range(1, len(levels) + 1))}."
    elif levels == ["0", "1"] and is_whole(value) and _is_on_scale(value, observed):
        advice = BINARY_MODEL_ADVICE
    elif _USUAL_MISSING_CODE.fullmatch(value):
        advice = f"If it means 'no answer', pass missing=[{shown}]."
    elif value.startswith(("#", "=")):
        advice = "Mend the formula in that cell."
    elif re.fullmatch(r"\d*[.,]\d+", value):
        advice = (
            "Recode partial credit as whole levels: 0, 1, 2. If the column is not an item, leave it out with items=."
        )
    elif allowed is not None:
        advice = "Correct the cell. Raw choices need key=, and a code for 'no answer' needs to be declared as missing."
    else:
        advice = (
            "If the column is not an item, name it with person= or leave it out with items=. If the answers are words, "
            "declare them with levels=; if they are raw choices, score them with key=."
        )
    return InputError(f"Item {item!r}, {place}: the value {shown} is not a response (expected {expected}). {advice}")
