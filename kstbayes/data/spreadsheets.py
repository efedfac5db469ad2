"""CSV files whose text stays text when a spreadsheet opens them."""

from functools import partial
from itertools import chain
from typing import Any

import pandas as pd

from kstbayes.errors import InputError
from kstbayes.files import FilePath, replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DIGIT_STRINGS = ("state", "profile", "statistic")  # the names under which our tables hold them


def _guarded(value: object, name: object = None) -> object:
    value = ", ".join(map(str, value)) if isinstance(value, tuple) else value
    is_misread = isinstance(value, str) and (
        value.startswith(_FORMULA_STARTS) or (str(name).partition("[")[0] in _DIGIT_STRINGS and value.isdigit())
    )
    return f"'{value}" if is_misread else value


def unguarded(value: object) -> object:
    """Undo the apostrophe that `write_csv` puts before text that looks like a formula or a number."""
    if (
        isinstance(value, str)
        and value.startswith("'")
        and (value[1:].startswith(_FORMULA_STARTS) or value[1:].isdigit())
    ):
        return value[1:]
    return value


def _guarded_axis(axis: pd.Index) -> pd.Index:
    levels = [axis.get_level_values(level).map(partial(_guarded, name=name)) for level, name in enumerate(axis.names)]
    names = [_guarded(name) for name in axis.names]
    return levels[0].rename(names[0]) if len(levels) == 1 else pd.MultiIndex.from_arrays(levels, names=names)


def _is_ascii(table: pd.DataFrame) -> bool:
    labels = (own for axis in table.axes for own in (*axis.names, *axis))
    return all(str(own).isascii() for own in chain(labels, table.select_dtypes(exclude="number").to_numpy().flat))


def write_csv(table: Any, path: FilePath, index: bool = True) -> None:
    """Write a table atomically, so that its text stays text in a spreadsheet and in pandas.

    Text that would run as a formula, and states such as ``0110``, get an apostrophe before them. The file is UTF-8.
    With any letter beyond ASCII it starts with a byte-order mark, without which Excel garbles such letters.

    Parameters
    ----------
    table : DataFrame or Series
    path : path
    index : bool
        Whether to write the rows' labels.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(
            f"write_csv takes a table, not a {type(table).__name__}. Pass its .table, .summary() or .to_frame()."
        )
    safe = pd.DataFrame(table).copy()
    for position, (name, column) in enumerate(safe.items()):
        if not pd.api.types.is_numeric_dtype(column):
            safe.isetitem(position, column.astype(object).map(partial(_guarded, name=name)))
    safe.index, safe.columns = _guarded_axis(safe.index), _guarded_axis(safe.columns)
    with replacing(path) as written:
        safe.to_csv(written, index=index, encoding="utf-8" if _is_ascii(safe) else "utf-8-sig")
