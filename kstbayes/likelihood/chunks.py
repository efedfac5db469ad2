"""Split response patterns into chunks, so that shared sub-patterns are evaluated once.

Within a chunk of items the sub-patterns form a tree: a node is its parent plus one answer, and node
0 is the empty pattern. A whole pattern is then a short list of nodes, one for each chunk.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from kstbayes.arrays import Array

CACHE_DOUBLES = 64_000  # a table this size stays in a core's own cache
_READS_PER_NODE = 5  # filling and collecting a node costs as much as reading so many rows
_SPILLING_DOUBLES, _SPILLED_SLOWDOWN = 4 * CACHE_DOUBLES, 1.3
_KEPT_PLANS = 16
_CHUNK_SIZES = (4, 5, 6, 7, 8, 10, 12, 16)


class Chunks(NamedTuple):
    """Patterns as products of nodes."""

    nodes: Array  # (node, 3): parent, item, response; parents come before their children
    rows: Array  # (pattern, chunk): nodes, padded with 0


def plan_chunks(patterns: Array, n_classes: int) -> Chunks:
    """The cheapest of several ways to chunk these patterns."""

    def cost(chunks: Chunks) -> float:
        spills = len(chunks.nodes) * n_classes > _SPILLING_DOUBLES
        return (_READS_PER_NODE * len(chunks.nodes) + chunks.rows.size) * (_SPILLED_SLOWDOWN if spills else 1)

    counts = sorted({-(-patterns.shape[1] // size) for size in _CHUNK_SIZES})
    return min((_chunked(patterns, count) for count in counts), key=cost)


def kept_chunks(patterns: Array, n_classes: int) -> Chunks:
    """The same, for patterns that come again and again."""
    return _kept(patterns.astype(np.int8).tobytes(), len(patterns), n_classes)


@lru_cache(_KEPT_PLANS)
def _kept(patterns: bytes, size: int, n_classes: int) -> Chunks:
    return plan_chunks(np.frombuffer(patterns, np.int8).reshape(size, -1), n_classes)


def _chunked(patterns: Array, n_chunks: int) -> Chunks:
    base = int(patterns.max()) + 2
    nodes, n_nodes = [np.zeros((1, 3), dtype=np.int64)], 1
    rows = np.zeros((len(patterns), n_chunks), dtype=np.int64)
    for row, items in zip(rows.T, np.array_split(np.arange(patterns.shape[1]), n_chunks), strict=True):
        for item in items:
            answered = np.flatnonzero(patterns[:, item] >= 0)
            child, keys = pd.factorize(row[answered] * base + patterns[answered, item])
            nodes.append(np.column_stack([keys // base, np.full(len(keys), item), keys % base]))
            row[answered] = n_nodes + child
            n_nodes += len(keys)
    # Chunks without any answer drop out, which matters for booklet designs.
    rows = -np.sort(-rows, axis=1)[:, : max(1, (rows > 0).sum(axis=1).max())]
    return Chunks(np.concatenate(nodes).astype(np.int32), np.ascontiguousarray(rows, dtype=np.int32))
