"""Names of items and skills, and the spelling of cell values."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.errors import InputError, quoted
from kstbayes.limits import MAX_ITEMS, require_within

_CODE = re.compile(r"0\d+|\d+[eE]\d+", re.ASCII)
# No comma before three digits: 1,000 may be one or a thousand.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+|\d*,\d{1,2})([eE][+-]?\d+)?", re.ASCII)
_ODD_SPACE, _INVISIBLE = re.compile(r"[^\S ]"), re.compile("[\u200b\u2060\ufeff\u00ad]")


def clean_name(name: object) -> str:
    """A name as text, in one Unicode spelling, with plain spaces within it and none around it."""
    text = str(name)
    if not (text.isascii() and text.isprintable()):
        text = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFC", text)))
    return text.strip()


def checked_names(names: Iterable[object], kind: str = "item") -> tuple[str, ...]:
    """Clean a list of names and refuse empty or repeated ones."""
    cleaned = tuple(clean_name(name) for name in names)
    if not cleaned:
        raise InputError(f"At least one {kind} is needed.")
    require_within(len(cleaned), MAX_ITEMS, f"Number of {kind}s", f"Analyse a subset of the {kind}s.")
    if "" in cleaned:
        raise InputError(f"The {kind} in position {cleaned.index('') + 1} has no name.")
    if repeated := [name for name, times in Counter(cleaned).items() if times > 1]:
        raise InputError(f"Each {kind} needs its own name, but these are repeated: {quoted(repeated)}.")
    return cleaned


def position_of(name: object, names: Sequence[str]) -> int:
    """Where a user's name stands among `names`."""
    if clean_name(name) not in names:
        raise InputError(f"{name!r} is not one of {quoted(names)}.")
    return names.index(clean_name(name))


def respelled(found: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Names in the letter case of the wanted ones, where that leaves no doubt."""
    folded = Counter(name.casefold() for names in (found, wanted) for name in names)
    spelling = {name.casefold(): name for name in wanted if folded[name.casefold()] == 2}
    return [spelling.get(name.casefold(), name) for name in found]


def positions(wanted: Sequence[str], found: Sequence[str], kind: str, place: str, hint: str = "") -> list[int]:
    """Where each wanted name stands in `found`, which must hold exactly the same names."""
    found = respelled(found, wanted)
    index = {name: position for position, name in enumerate(found)}
    problems = []
    if absent := [name for name in wanted if name not in index]:
        problems.append(f"missing: {quoted(absent)}")
    if unknown := sorted(set(found) - set(wanted), key=index.__getitem__):
        problems.append(f"unknown: {quoted(unknown)}")
    if problems:
        raise InputError(f"The {kind}s of {place} do not match the model's ({'; '.join(problems)}).{hint}")
    return [index[name] for name in wanted]


def as_pandas(table: Any) -> Any:
    """A polars frame as one of pandas, and anything else as it is."""
    is_polars = type(table).__module__.startswith("polars.") and hasattr(table, "to_dict")
    return pd.DataFrame(table.to_dict(as_series=False)) if is_polars else table


def default_names(count: int) -> tuple[str, ...]:
    """Names for unnamed items: a, b, c, ... or, past 26, 1, 2, 3, ..."""
    return tuple(string.ascii_lowercase[:count]) if count <= 26 else tuple(map(str, range(1, count + 1)))


def spelled(value: Any) -> str:
    """One spelling for each cell value: ``1``, ``1.0`` and ``TRUE`` give ``"1"``, and no value gives ``""``."""
    if not isinstance(value, str) and np.ndim(value) == 0 and pd.isna(value):
        return ""
    text = clean_name(value)
    if text.upper() in ("TRUE", "FALSE"):
        return str(int(text.upper() == "TRUE"))
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
    return str(int(number)) if number.is_integer() and abs(number) < 1e15 else text


def category_name(value: Any) -> str:
    """As `spelled`, but codes such as ``007`` and ``2E1`` stay as typed."""
    return clean_name(value) if isinstance(value, str) and _CODE.fullmatch(clean_name(value)) else spelled(value)


def is_whole(text: str) -> bool:
    """Whether a `spelled` value is a whole number, zero or more."""
    return text.isascii() and text.isdigit()
