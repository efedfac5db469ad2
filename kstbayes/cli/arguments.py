"""How files, lists of names and labels are written on the command line."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

# Within its brackets a label may hold anything, so it ends only where another label or the text's end follows.
_LABEL = re.compile(r"\w+(?:\[.*?\](?=\s*$|\s*=\s*\w+\s*(?:\[|=|$)))?")


class Source(NamedTuple):
    """A file, and the sheet or object in it."""

    path: Path
    table: str | None


class _SourceType(click.ParamType):
    name = "file[:table]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Source:
        path, _, table = str(value).rpartition(":")
        if not Path(value).exists() and table and Path(path).is_file():
            return Source(Path(path), table)
        return Source(FILE.convert(value, param, ctx), None)


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
SOURCE = _SourceType()


def with_flags(command: Callable[..., None], options: list[Any]) -> Callable[..., None]:
    """Add click options to a command, in this order."""
    for option in reversed(options):
        command = option(command)
    return command


def split_names(names: str | None) -> list[str] | None:
    """The names in a flag such as ``--items a,b``. As in a CSV file, a name with a comma stands in double quotes."""
    return None if names is None else next(csv.reader([names], skipinitialspace=True), [])


def split_labels(labels: str) -> list[str]:
    """The labels in ``beta[a]=beta[b]``."""
    return _LABEL.findall(labels)


def by_item(entries: tuple[str, ...]) -> dict[str | None, list[str]]:
    """The values of a repeated flag, as ``A,B`` for all items (None) or ``ITEM=A,B`` for one."""
    found: dict[str | None, list[str]] = {}
    for entry in entries:
        item, _, values = entry.rpartition("=") if entry.strip("=") else ("", "", entry)
        found.setdefault(item or None, []).extend(split_names(values) or [""])
    return found
