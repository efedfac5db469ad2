"""The tables in an R data file."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.errors import import_extra
from kstbayes.files import FilePath


def _convert_objects(path: FilePath) -> dict[str, Any]:
    """Return the file's objects by name, with the members of a list as ``list$member``.

    Each is converted separately, so that one failure blocks no other. A data frame is left as the call that builds
    it, and a table that cannot be converted as its exception.
    """
    rdata = import_extra("rdata", "files")
    classes = {name: rdata.conversion.DEFAULT_CLASS_MAP[name] for name in ("factor", "ordered")}
    classes["data.frame"] = partial(partial, rdata.conversion.dataframe_constructor)
    parsed = rdata.parser.parse_file(path)

    def convert(node: Any) -> Any:
        return rdata.conversion.convert(replace(parsed, object=node), classes)

    def split_pairlist(node: Any) -> dict[str, Any]:
        members = {}
        while node is not None and node.info.type is rdata.parser.RObjectType.LIST:
            members[str(convert(node.tag))] = node.value[0]
            node = node.value[1]
        return members

    is_single_object = Path(path).suffix.lower() == ".rds"
    pending = [(Path(path).stem, parsed.object)] if is_single_object else list(split_pairlist(parsed.object).items())
    objects = {}
    while pending:
        name, node = pending.pop(0)
        attributes = split_pairlist(node.attributes)
        is_frame = "row.names" in attributes
        if node.info.type is rdata.parser.RObjectType.VEC and "names" in attributes and not is_frame:
            member_names = (f"{name}${member}" for member in convert(attributes["names"]))
            pending += zip(member_names, node.value, strict=True)
            continue
        try:
            objects[name] = convert(node)
        except Exception as error:  # rdata passes on the errors of NumPy, pandas and xarray
            if is_frame or ("dim" in attributes and len(convert(attributes["dim"])) == 2):
                objects[name] = error
    return objects


def _is_table(value: Any) -> bool:
    if isinstance(value, partial | Exception) or getattr(value, "ndim", 0) == 2:
        return True
    return hasattr(value, "to_pandas") and value.ndim == 1 and all(str(x).isdigit() for x in value.to_pandas().index)


def _as_frame(value: Any) -> pd.DataFrame:
    """Row names go into a first column without a name."""
    if isinstance(value, Exception):
        raise value
    if isinstance(value, np.ndarray):
        return pd.DataFrame(value, columns=[f"V{j + 1}" for j in range(value.shape[1])])
    table = value() if isinstance(value, partial) else value.to_pandas()
    if isinstance(table, pd.Series):
        return pd.DataFrame({"pattern": table.index.astype(str), "count": table.to_numpy()})
    frame = table.rename(columns=str).reset_index(drop=True)
    if not isinstance(table.index, pd.RangeIndex):
        frame.insert(0, "", table.index.astype(str))
    return frame


def r_tables(path: FilePath) -> dict[str, Callable[[], pd.DataFrame]]:
    """For each data frame, matrix and vector of pattern counts in an R file, the call that converts it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # rdata warns about every R class that it keeps as plain data
        objects = _convert_objects(path)
    return {name: partial(_as_frame, value) for name, value in objects.items() if _is_table(value)}
