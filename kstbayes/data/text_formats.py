"""The matrix, KST and SRBT text formats: one digit for each item, and no names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kstbayes.arrays import Array, digit_strings
from kstbayes.data.names import checked_names, default_names
from kstbayes.data.tables import is_text_file, read_text
from kstbayes.errors import InputError, require_choice
from kstbayes.files import FilePath, replacing

FORMATS = ("csv", "matrix", "kst", "srbt")
_DIGITS = re.compile(r"[0-9]+")
_KINDS = {"space": "structure"}


@dataclass(frozen=True)
class DigitTable:
    """Rows of digits, with the items' names and the line on which each row stands."""

    rows: Array
    items: tuple[str, ...]
    lines: list[int]


def read_digits(path: FilePath, kind: str, items: Iterable[str] | None, encoding: str | None) -> DigitTable | None:
    """Read a file in one of the three formats, or return None if it is a table with a header."""
    if not is_text_file(path):
        return None
    numbered = [(n, line.strip()) for n, line in enumerate(read_text(path, encoding).splitlines(), 1)]
    numbered = [(n, line) for n, line in numbered if line]
    is_srbt = bool(numbered) and numbered[0][1].startswith("#SRBT")
    if is_srbt:
        declared = [*numbered[0][1].split(), "", ""][2]
        if _KINDS.get(declared, declared) != kind:
            raise InputError(f"{path} says that it holds a {declared!r}, not a {kind!r}.")
    numbered = [(n, line) for n, line in numbered if not line.startswith("#")]
    if not is_srbt and not (numbered and all(_DIGITS.fullmatch(line) for _, line in numbered[:2])):
        return None
    for number, line in numbered:
        if not _DIGITS.fullmatch(line):
            raise InputError(f"{path}, line {number}: expected only digits, found {line[:40]!r}.")
    numbered = _without_counts(numbered, 1 if kind == "relation" else 2, is_srbt, path)
    width = len(numbered[0][1])
    names = default_names(width) if items is None else checked_names(items)
    if len(names) != width:
        raise InputError(f"{path} has {width} digits in a row, but items= names {len(names)}.")
    digits = np.frombuffer("".join(line for _, line in numbered).encode(), np.uint8) - ord("0")
    return DigitTable(digits.reshape(-1, width).astype(np.int8), names, [n for n, _ in numbered])


def _without_counts(
    numbered: list[tuple[int, str]], n_counts: int, is_srbt: bool, path: FilePath
) -> list[tuple[int, str]]:
    counts, body = [line for _, line in numbered[:n_counts]], numbered[n_counts:]
    has_counts = bool(body) and len(counts[0]) < 5 and int(counts[0]) == len(body[0][1])
    if has_counts and not is_srbt and len({len(line) for _, line in numbered}) == 1:
        has_counts = counts[-1] == str(len(body))  # a narrow matrix can begin like a count
    if is_srbt and not has_counts:
        raise InputError(f"{path}: the item count below the #SRBT line does not match the rows.")
    if has_counts and int(counts[-1]) != len(body):
        raise InputError(f"{path} announces {int(counts[-1])} rows but holds {len(body)}. Is it cut short?")
    body = body if has_counts else numbered
    for number, line in body:
        if len(line) != len(body[0][1]):
            raise InputError(
                f"{path}, line {number}: {len(line)} digits, but line {body[0][0]} has {len(body[0][1])}. "
                "A spreadsheet may have dropped leading zeros."
            )
    return body


def write_digits(path: FilePath, rows: Array, kind: str, format: str) -> None:
    """Write rows of digits in the matrix, KST or SRBT format."""
    require_choice("format", format, FORMATS)
    if rows.min() < 0 or rows.max() > 9:
        raise InputError(f"The {format} format has no way to write missing answers or labels. Use format='csv'.")
    head = []
    if format == "srbt":
        head.append(f"#SRBT v2.0 {kind}" + ("" if kind in ("basis", "relation") else " ASCII"))
    if format != "matrix":
        head += [str(rows.shape[1])] + ([] if kind == "relation" else [str(len(rows))])
    with replacing(path) as partial:
        partial.write_text("\n".join([*head, *digit_strings(rows)]) + "\n", encoding="utf-8")
