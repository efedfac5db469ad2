"""How far each reported quantity can be trusted."""

from typing import Any

import numpy as np

from kstbayes.arrays import Array
from kstbayes.identifiability.deficit import Deficit

DEFAULT_PROB = 0.94  # statuses are judged at this level, whichever is reported
OPEN = ("bounded", "unidentified")  # no amount of data decides these
BY_DOUBT = ("fixed", "identified", "weak", "assumed", *OPEN)


def is_open(status: Any) -> Array:
    """Which of these statuses are `OPEN`."""
    return np.isin(status, OPEN)


def statuses(deficit: Deficit, is_fixed: Array, is_assumed: Array, is_weak: Array) -> Array:
    """The status of each of a model's labels; the first that applies wins."""
    conditions = {
        "fixed": is_fixed,
        "unidentified": deficit.off_formula,
        "bounded": deficit.is_open,
        "assumed": is_assumed,
        "weak": is_weak,
    }
    return np.select(list(conditions.values()), list(conditions), "identified")
