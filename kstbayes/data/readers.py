"""Read responses from a file."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from kstbayes.data.answers import format_code
from kstbayes.data.names import checked_names, clean_name, spelled
from kstbayes.data.responses import Levels, Responses
from kstbayes.data.spreadsheets import unguarded
from kstbayes.data.tables import FileTable, read_table
from kstbayes.data.text_formats import read_digits
from kstbayes.errors import InputError
from kstbayes.files import FilePath


def read_responses(
    path: FilePath,
    *,
    person: str | None = None,
    count: str | None = None,
    items: Iterable[str] | None = None,
    missing: Iterable[object] = (),
    omitted: Iterable[object] = (),
    item: str | None = None,
    response: str | None = None,
    pattern: str | None = None,
    levels: Levels | None = None,
    key: Mapping[str, object] | None = None,
    group: str | None = None,
    covariates: Iterable[str] = (),
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    weight: str | None = None,
    cluster: str | None = None,
    occasion: str | None = None,
    decimal: str | None = None,
    table: str | None = None,
    encoding: str | None = None,
) -> Responses:
    """Read responses from a text table, a workbook, an SPSS, Stata, R or Parquet file, or the kstIO formats.

    Parameters
    ----------
    path : path
        The file. An unnamed first column holds the person ids.
    person, count, items, missing, omitted, item, response, pattern, levels, key
        As for `Responses`.
    group, covariates, categorical, numeric, weight, cluster, occasion, decimal
        As for `Responses`. If the table has no header, `items` names its columns in order.
    table : str, optional
        The sheet of a workbook, or the object of an R file (``"list$member"``), if there are several.
    encoding : str, optional
        That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    Responses
    """
    items = None if items is None else checked_names(items)
    if digits := read_digits(path, "data", items, encoding):
        source, items = FileTable(pd.DataFrame(digits.rows, digits.lines, digits.items), Path(path).name), None
    else:
        source = read_table(path, table, encoding, items)
    data = Responses(
        source,
        person=person,
        count=count,
        missing=missing,
        omitted=omitted,
        items=items,
        item=item,
        response=response,
        pattern=pattern,
        levels=levels,
        key=key,
        group=group,
        covariates=covariates,
        categorical=categorical,
        numeric=numeric,
        weight=weight,
        cluster=cluster,
        occasion=occasion,
        decimal=decimal,
    )
    data.name = Path(path).name + ("" if table is None else f", {table}")
    return data


def read_key(path: FilePath, *, table: str | None = None, encoding: str | None = None) -> dict[str, list[str]]:
    """Read a scoring key for `key=`: a row for each right answer, with the columns ``item`` and ``key``.

    One row of right answers below the items' names does too.

    Parameters
    ----------
    path : str or Path
    table, encoding
        As for `read_responses`.

    Returns
    -------
    dict
        The right answers by item.
    """
    frame = read_table(path, table, encoding).frame
    key: dict[str, list[str]] = {}
    if frame.shape[1] == 2 and frame.columns[1].casefold() == "item":
        frame = frame.iloc[:, ::-1]
    if frame.shape[1] == 2 and frame.columns[0].casefold() in ("item", ""):
        pairs = list(frame.itertuples(index=False))
    elif len(frame) == 1:
        pairs = [(name, right) for name, right in frame.iloc[0].items() if name]
    else:
        raise InputError(f"{path}: a key has the two columns 'item' and 'key', or one row below the items' names.")
    for name, right in pairs:
        if not spelled(name) or not spelled(right):
            raise InputError(f"{path}: the key needs an item and its right answer, but has {name!r} and {right!r}.")
        key.setdefault(str(unguarded(clean_name(name))), []).append(format_code(right))
    return key
