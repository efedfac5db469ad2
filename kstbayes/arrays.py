"""Array types and helpers shared by every layer."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Array = NDArray[Any]
# Parameter values by name. All arrays may share leading batch axes, such as draws.
type Point = dict[str, Array]


def take(point: Point, index: Any) -> Point:
    """Index the batch axes of every array of a point."""
    return {name: values[index] for name, values in point.items()}


def stacked(points: Sequence[Point]) -> Point:
    """Single points as one batch."""
    return {name: np.stack([point[name] for point in points]) for name in points[0]}


def concatenated(batches: Sequence[Point]) -> Point:
    """Batches as one, with the entries that all of them have."""
    shared = [name for name in batches[0] if all(name in batch for batch in batches)]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in shared}


def batch_size(point: Point) -> int:
    """Length of the first batch axis."""
    return len(next(iter(point.values())))


def evenly_spaced(total: int, most: int) -> Array:
    """Indices of at most `most` of `total` things, spread evenly."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)


def thinned(point: Point, most: int) -> Point:
    """At most `most` evenly spaced members of a batch."""
    return take(point, evenly_spaced(batch_size(point), most))


def blocks(total: int, cells_each: int, cells: int = 4_000_000) -> Iterator[slice]:
    """Slices of ``range(total)`` that hold about `cells` numbers each, to bound memory."""
    step = max(1, cells // max(1, cells_each))
    return (slice(start, min(total, start + step)) for start in range(0, total, step))


def column_quantiles(values: Array, shares: Any, method: Any = "linear") -> Array:
    """Quantiles along the first axis. NumPy sorts contiguous rows faster than it selects from columns."""
    if values.ndim == 2 and len(parts := list(blocks(values.shape[1], len(values)))) > 1:
        return np.concatenate([column_quantiles(values[:, part], shares, method) for part in parts], axis=-1)
    rows = np.array(values.T, order="C")
    rows.sort()
    return np.quantile(rows, shares, axis=-1, method=method, overwrite_input=True)


def joined(first: Array, second: Array) -> Array:
    """The least intervals, (side, ...), that hold both; an end that is NaN is ignored."""
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])


def unique_rows(rows: Array) -> tuple[Array, Array]:
    """Where each distinct row first occurs, in lexicographic order, and each row's rank in that order."""
    key = np.zeros(len(rows), dtype=np.int64)
    capacity = 1
    for column in rows.T:
        shifted = column.astype(np.int64) - int(column.min())
        base = int(shifted.max()) + 1
        if capacity * base >= 2**62:
            key, distinct = pd.factorize(key, sort=True)
            capacity = len(distinct)
        key = key * base + shifted
        capacity *= base
    rank, distinct = pd.factorize(key, sort=True)
    first = np.empty(len(distinct), dtype=np.int64)
    first[rank[::-1]] = np.arange(len(rows))[::-1]
    return first, rank


def digit_strings(rows: Array) -> tuple[str, ...]:
    """Write each row of single digits as a string, with ``?`` for -1."""
    characters = np.where(rows < 0, ord("?"), rows + ord("0")).astype(np.uint8)
    return tuple(np.ascontiguousarray(characters).view(f"S{rows.shape[1]}").ravel().astype(str).tolist())


def is_within(smaller: Array, larger: Array) -> Array:
    """(smaller, larger): whether one row is nowhere above the other, as a set within another is."""
    return (smaller[:, None] <= larger).all(axis=-1)


def covers_of(below: Array) -> Array:
    """Of a strict order, whether one element lies directly below another."""
    as_numbers = below.astype(np.float32)
    return below & (as_numbers @ as_numbers == 0)


def frozen(values: Array) -> Array:
    """Make an array read-only, so that the object holding it cannot change."""
    values.flags.writeable = False
    return values
