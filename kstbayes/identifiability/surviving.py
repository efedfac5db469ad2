"""The flat directions that are left when a model is part of a larger one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from kstbayes.arrays import Array, Point, batch_size, take
from kstbayes.identifiability.deficit import Deficit
from kstbayes.parameters.blocks import kind_of
from kstbayes.ranks.flat import FlatDirections, tangent_coordinates
from kstbayes.ranks.numerical import changing_along
from kstbayes.spec.model import Spec
from kstbayes.tradeoffs.table import trade_offs

_NOISE, _TOLERANCE = 1e-8, 1e-5  # of derivatives by differences, and of angles between what follows from them


@dataclass(frozen=True)
class Surviving:
    """In JSON types, so that it can be saved. A name without an entry stands for the whole block."""

    moves: list[str]
    explained: int
    unexplained: int
    on_ridge: list[str]
    off_formula: list[str]

    def applied_to(self, spec: Spec, deficit: Deficit) -> Deficit:
        on_ridge, off_formula = (
            np.isin(spec.labels, own) | spec.mask_of_kinds(*own) for own in (self.on_ridge, self.off_formula)
        )
        return replace(
            deficit,
            moves=tuple(move for move in deficit.moves if move.name in self.moves),
            explained=self.explained,
            unexplained=self.unexplained,
            by_design=0,
            on_ridge=on_ridge,
            off_formula=off_formula,
            in_model=on_ridge,
            is_extended=True,
        )


def _row_space(matrix: Array) -> Array:
    """Orthonormal rows with the same span, without the rows that are only noise."""
    lengths = np.linalg.norm(matrix, axis=1)
    rows = matrix[lengths > _NOISE] / lengths[lengths > _NOISE, None]
    return linalg.orth(rows.T, _TOLERANCE / 10).T if len(rows) else rows


def _within(rows: Array, space: Array) -> Array:
    """Orthonormal rows for the part of the span of orthonormal `rows` that lies in that of `space`."""
    left, outside, _ = np.linalg.svd(rows - rows @ space.T @ space, full_matrices=False)
    return left[:, outside < _TOLERANCE].T @ rows


def surviving(spec: Spec, booklets: Array | None, strata: Point, d_strata: Array, d_terms: Array) -> Surviving:
    """From a point for each of a few strata, and the derivatives of all their coordinates and of the added terms.

    A direction survives if the larger model's free numbers can follow it while no added term changes.
    """
    points = [take(strata, index) for index in range(batch_size(strata))]
    flats = [FlatDirections.at(spec, point, booklets) for point in points]
    scale, informed = np.concatenate([flat.scale for flat in flats]), _row_space(d_terms)
    reachable = _row_space((d_strata - d_strata @ informed.T @ informed).T * scale / scale.mean())
    flat = _within(linalg.block_diag(*(own.basis for own in flats)), reachable)
    tangents = {
        move: np.concatenate([tangent_coordinates(spec, point, move.tangent(point)) for point in points])
        for move in trade_offs(spec)
    }
    moves = [move for move, own in tangents.items() if len(_within(_row_space(own[None] * scale), flat))]
    pivots = [spec.coordinate_labels.index(move.pivot) for move in moves]
    rest = linalg.null_space(flat[:, pivots].T, _TOLERANCE).T @ flat if moves else flat

    def changing(directions: Array) -> list[str]:
        if len(directions) == 0:
            return []
        directions = directions / scale
        directions *= np.abs(directions) > _TOLERANCE * np.abs(directions).max(axis=1, keepdims=True)
        parts = zip(points, np.split(directions, len(points), axis=1), strict=True)
        found = np.any([changing_along(spec, point, own, _TOLERANCE * 10) for point, own in parts], axis=0)
        return spec.named(found & ~spec.is_personal) + sorted(set(map(kind_of, spec.named(found & spec.is_personal))))

    return Surviving([move.name for move in moves], len(flat) - len(rest), len(rest), changing(flat), changing(rest))
