"""Write files whole or not at all, and records as JSON."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kstbayes.errors import InputError

type FilePath = str | os.PathLike[str]


@contextmanager
def create_temporary_path(target: Path) -> Iterator[Path]:
    """Yield an unused path beside `target`, and delete any file that remains there."""
    temporary = target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A temporary file that takes the place of `path` only once it is written whole."""
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"Cannot write {path}: it must name a file in a folder that exists.")
    with create_temporary_path(target) as partial:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)


def to_json(record: Any) -> str:
    """JSON in which NumPy numbers are numbers, and other objects, such as dates as ids, are text."""
    return json.dumps(
        record,
        default=lambda value: value.tolist() if isinstance(value, np.number | np.bool | np.ndarray) else str(value),
    )
