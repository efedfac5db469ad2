"""Find the header among the rows of a text file or a sheet, and the table below it."""

import re
import string
from collections.abc import Sequence

import pandas as pd

from kstbayes.data.names import clean_name, is_whole, spelled
from kstbayes.errors import InputError
from kstbayes.files import FilePath

type NumberedRows = list[tuple[int, list[str]]]

_NAME_OF_ROWS = re.compile(r"id|.*[_ ]id|person|name|subject|student|item|state|pattern", re.IGNORECASE)


def below_header(rows: NumberedRows, path: FilePath, names: Sequence[str] | None) -> pd.DataFrame:
    """The cells as text, indexed by line. An unnamed first column, as R and pandas write row names, is ``""``."""
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    used = sorted({column for _, cells in rows for column, cell in enumerate(cells) if cell})
    start = next((i for i in range(len(rows)) if not _is_title([cells for _, cells in rows[i : i + 3]], used)), 0)
    (header_line, header), body = rows[start], rows[start + 1 :]
    if _are_answers(header, names):
        body = rows[start:]
        header = _given_header([cells for _, cells in body], used, names, f"{path}, line {header_line}")
    elif not body:
        raise InputError(f"{path} has a header but no rows below it.")
    elif _lacks_corner(header, [cells for _, cells in body], path):
        header = ["", *header]
    width = max(column for column, name in enumerate(header) if name) + 1
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, but the header on line {header_line} names "
                f"{width} columns. Give every row one cell for each column, and remove notes from the table."
            )
    frame = pd.DataFrame([cells[:width] for _, cells in body], index=[line for line, _ in body], dtype=object)
    frame = frame[[column for column in frame if header[column] or (frame[column] != "").any()]]
    columns = [clean_name(header[column]) for column in frame]
    if "" in columns[1:]:
        raise InputError(f"{path}: column {frame.columns[columns.index('', 1)] + 1} has values but no name.")
    return frame.set_axis(columns, axis="columns")


def _is_digit(cell: str) -> bool:
    return len(spelled(cell)) == 1 and is_whole(spelled(cell)) and not (cell.isdigit() and len(cell) > 1)


def _is_title(rows: list[list[str]], used: list[int]) -> bool:
    """Whether the first of these rows fills at most half of the table's width, or less than a header that follows."""
    first, *following = ([cell for cell in cells if cell] for cells in rows)
    if len(used) < 2 or all(map(_is_digit, first)):
        return False
    if len(first) <= len(used) // 2:
        return len(used) > 2 or bool(rows[0][used[0] :][0])  # of two columns, the first may hold row names
    if len(following) < 2 or not len(first) < len(set(following[0])):
        return False
    is_header = not any(is_whole(spelled(cell)) or cell == "NA" for cell in following[0]) and len(first) < len(used) - 1
    return is_header and any(map(_is_digit, following[1]))


def _are_answers(header: list[str], names: Sequence[str] | None) -> bool:
    """Whether the first row is no header: single digits that do not number the columns, perhaps after an id."""
    cells = [cell for cell in header if cell not in ("", "NA")]
    if names is not None and set(names) <= set(map(clean_name, header)):
        return False
    if len(cells) > 2 and not _is_digit(cells[0]) and not _NAME_OF_ROWS.fullmatch(cells[0]):
        cells = cells[1:]
    if not all(map(_is_digit, cells)):
        return False
    digits = "".join(map(spelled, cells))
    if len(set(digits)) < len(digits) or (set(digits) <= {"0", "1"} and header[0]):
        return True
    return names is not None and (len(digits) < 3 or digits not in string.digits)


def _given_header(rows: list[list[str]], used: list[int], names: Sequence[str] | None, place: str) -> list[str]:
    if names is None:
        raise InputError(
            f"{place}: the first row must be a header that names the columns, but holds only digits. Add a header or, "
            "for responses and structures, name the columns in order with items=."
        )
    # Items that nobody answered leave their columns empty.
    margin = 0 if len(rows[0]) == len(names) else used[-1] + 1 - len(names)
    has_ids = margin == used[0] + 1 and len({tuple(cells[:margin]) for cells in rows}) == len(rows)
    if not (len(rows[0]) == len(names) or margin == used[0] or has_ids):
        raise InputError(f"{place}: there is no header, and items= has {len(names)} names for {len(used)} columns.")
    return [""] * margin + list(names)


def _lacks_corner(header: list[str], body: list[list[str]], path: FilePath) -> bool:
    """Whether the header has no cell above the row names, as from R's write.table."""
    if any(len(cells) != len(header) + 1 for cells in body):
        return False
    first = [cells[0] for cells in body]
    if any(cells[-1] for cells in body):
        return True
    if _NAME_OF_ROWS.fullmatch(header[0]) or len(set(first)) < len(first):  # the rows just end in a delimiter
        return False
    if first == [str(number) for number in range(1, len(first) + 1)] and len(first) > 1:
        return True
    raise InputError(
        f"{path}: each row has one cell more than the header, and the last is empty. Either the first holds row names, "
        "or the rows end in a delimiter. Give the header a cell for every column."
    )
