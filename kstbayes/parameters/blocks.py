"""Labelled vectors of quantities, and how labels are named in prose."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.backends import Tensor
from kstbayes.data.names import clean_name, positions
from kstbayes.errors import InputError, listing

# The last two are those of contrasts between probabilities, and of users' functions, whose unit is not known.
type Support = Literal["probability", "positive", "real", "difference", "unknown"]
SUPPORT_ENDS = {
    "probability": (0.0, 1.0),
    "positive": (0.0, math.inf),
    "real": (-math.inf, math.inf),
    "difference": (-1.0, 1.0),
    "unknown": (-math.inf, math.inf),
}
USUAL_RATE = 0.05  # away from a trade-off, an error rate of exactly 0 can make observed patterns impossible
USUAL_VALUES = {"probability": USUAL_RATE, "positive": 1.0, "real": 0.0}
BY_CLASS = ("pi", "path", "pi_baseline")  # the blocks with a probability for each state or path

# Prose counts the entries of these kinds instead of naming them.
_NUMEROUS = {
    "pi": "state probabilities",
    "pi_profile": "profile probabilities",
    "pi_baseline": "baseline probabilities",
    "path": "path probabilities",
    "path_profile": "probabilities of profile paths",
    "theta": "abilities",
    "theta_bend": "bends of the ability distribution",
}


@dataclass(frozen=True, eq=False)
class Block:
    """A vector of reported quantities with one name, such as ``eta`` by item.

    Parameters
    ----------
    name : str
    dim : str, optional
        What its entries stand for, such as ``"item"``. A scalar has none.
    coords : sequence
        The name of each entry.
    support : {"probability", "positive", "real"}
    meaning : str
        Completes the sentence "`name` is ..." in printed results.
    alias : str, optional
        A second name.
    usual : float, optional
        The value at which a remedy fixes it by convention.
    default : float, optional
        Its value if `params` leave it out.
    constant : float, optional
        Its value if the model does not have it, as the 1PL has no slopes. It is then not reported.
    unit : float or ndarray
        For real values, the size of one standardised unit, for all entries or for each. An effect of a covariate
        has the reciprocal of that covariate's scale. Tolerances and search limits are multiples of it.
    """

    name: str
    dim: str | None = None
    coords: Sequence[Any] = ("",)
    support: Support = "probability"
    meaning: str = ""
    alias: str | None = None
    usual: float | None = None
    default: float | None = None
    constant: float | None = None
    unit: float | Array = 1.0

    @cached_property
    def units(self) -> Array:
        """The `unit` of each entry."""
        return np.full(len(self.labels), self.unit)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """ArviZ's label for each entry."""
        return (self.name,) if self.dim is None else tuple(map(self.label, self.coords))

    @property
    def origins(self) -> tuple[str, ...]:
        """The `labels` without any group or occasion."""
        return self.labels

    @property
    def variable(self) -> str:
        """Its name among the posterior's variables, which cannot be that of a dimension."""
        return f"{self.name}_mastery" if self.name == self.dim else self.name

    @property
    def dims(self) -> tuple[str, ...]:
        """The dimensions of that variable."""
        return tuple(self.coordinates())

    def coordinates(self) -> dict[str, Sequence[Any]]:
        """The labels along each of the `dims`."""
        return {} if self.dim is None else {self.dim: self.coords}

    @property
    def item_of(self) -> Array | None:
        """The item that each entry describes, if they describe items."""
        if "item" not in self.dims:
            return None
        return self.from_variable(np.indices(tuple(map(len, self.coordinates().values())))[self.dims.index("item")])

    @property
    def nesting(self) -> tuple[int, Sequence[Any]]:
        """How deeply `params` nest its values, and the keys of the outermost mapping."""
        return int(self.dim is not None), next(iter(self.coordinates().values()), ())

    def conventional(self, label: str) -> float:
        """The value at which a remedy fixes an entry, unless a trade-off has a better one."""
        return USUAL_VALUES[self.support] if self.usual is None else self.usual

    def to_variable(self, values: Tensor) -> Tensor:
        """Values by entry in the shape of the `dims`."""
        return values[..., 0] if self.dim is None else values

    def from_variable(self, values: Tensor) -> Tensor:
        """The inverse of `to_variable`."""
        return values[..., None] if self.dim is None else values

    def label(self, coord: object) -> str:
        return f"{self.name}[{coord}]"

    def read(self, params: Mapping[str, Any], fixed: Array | None = None) -> Array:
        """This block's values from a user's `params`. Entries that are not NaN in `fixed` may be left out."""
        given = params.get(self.name, {})
        if self.default is not None and fixed is not None:
            fixed = np.nan_to_num(fixed, nan=self.default)
        keys = [str(coord) for coord in self.coords]
        if isinstance(given, Real):
            given = dict.fromkeys(keys, given)
        if not hasattr(given, "items"):
            raise InputError(f"params[{self.name!r}] must be one number, or map each {self.dim} to a number.")
        values = {} if fixed is None else {k: v for k, v in zip(keys, fixed, strict=True) if not np.isnan(v)}
        values |= {clean_name(key): value for key, value in given.items()}
        if not values:
            raise InputError(f"params has no {self.name!r}.")
        positions(keys, list(values), self.dim or "value", f"params[{self.name!r}]")
        return np.array([self.checked(label, values[key]) for label, key in zip(self.labels, keys, strict=True)])

    def checked(self, label: str, value: Any) -> float:
        """Refuse a value outside the support."""
        number = float(value) if isinstance(value, Real) else math.nan
        allowed, words = {
            "probability": (0 <= number <= 1, "a probability"),
            "positive": (0 < number < math.inf, "positive"),
            "real": (math.isfinite(number), "a finite number"),
        }[self.support]
        if not allowed:
            raise InputError(f"{label} must be {words}, not {value}.")
        return number

    def written(self, values: Array) -> Any:
        """The inverse of `read`."""
        return float(values[0]) if self.dim is None else dict(zip(self.coords, values.tolist(), strict=True))


def require_simplex(name: str, values: Array) -> None:
    """Refuse probabilities whose last axis does not sum to one."""
    totals = np.atleast_1d(values.sum(axis=-1)).ravel()
    if np.abs(totals - 1).max() > 1e-6:
        raise InputError(f"{name} must sum to 1, but sums to {totals[np.abs(totals - 1).argmax()]:.8g}.")


def kind_of(label: str) -> str:
    """The name of a label's block: ``eta`` for ``eta[a]``."""
    return label.partition("[")[0]


def without_alias(label: object, aliases: Mapping[str, str]) -> str:
    """A user's label or block name under the model's own name: ``eta[a]`` for ``guess[a]``."""
    name, bracket, rest = clean_name(label).partition("[")
    return aliases.get(name, name) + bracket + rest


def is_numerous(label: str) -> bool:
    """Whether a label is one of many by state, profile or person."""
    return kind_of(label) in _NUMEROUS


def is_main(label: str) -> bool:
    """Whether a label is an item parameter or a skill, as opposed to mastery and the rows by state or person."""
    return not is_numerous(label) and kind_of(label) != "mastery"


def main_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that are `is_main`."""
    return table.loc[[is_main(label) for label in table.index]]


def in_words(labels: Sequence[str], most: int = 12) -> str:
    """List labels for a sentence, naming at most `most` and counting the rest."""
    named, counts = [label for label in labels if not is_numerous(label)], Counter(map(kind_of, labels))
    others = [f"{len(named) - most} more"] if len(named) > most else []
    others += [f"{counts[kind]:,} of the {noun}" for kind, noun in _NUMEROUS.items() if kind in counts]
    return listing(named[:most] + others, most + len(others))
