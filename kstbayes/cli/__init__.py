"""The command line. Results go to standard output; progress and warnings go to standard error."""

import atexit
import gc

from kstbayes.cli.commands import main

__all__ = ["main", "run"]

_ALLOCATIONS = 200_000  # between collections


def run() -> None:
    """`main` as a whole process, which need not search the libraries' objects for garbage while it starts and ends."""
    gc.set_threshold(_ALLOCATIONS)
    atexit.register(gc.freeze)
    main(prog_name="kstbayes")
