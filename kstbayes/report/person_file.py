"""The table of all persons, as a file beside the page."""

from pathlib import Path
from typing import Any

import pandas as pd

from kstbayes.data.spreadsheets import write_csv
from kstbayes.errors import InputError
from kstbayes.files import FilePath

SIGN = b",changes_along_ridge,"  # which a user's own file hardly holds


def person_table(fit: Any) -> pd.DataFrame:
    """The classification, with any abilities."""
    table = fit.classify().to_frame()
    if fit.model.spec.population.curves is None:
        return table
    return pd.concat([table, fit.abilities().add_prefix("ability ")], axis=1)


def write_beside(fit: Any, page: FilePath) -> str:
    """Returns the file's name. It replaces only an earlier table of persons."""
    target = Path(page).with_name(f"{Path(page).stem}-persons.csv")
    if target.exists() and not (target.is_file() and SIGN in target.read_bytes()):
        raise InputError(f"{target} is not from an earlier report, and would be lost. Move it, or rename the report.")
    write_csv(person_table(fit), target)
    return target.name
