"""The directions in which the likelihood is flat at a point, found without any trade-off formula."""

from dataclasses import dataclass

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.spec.model import Spec
from kstbayes.spec.probes import probe_jacobian, probes

FLAT_BELOW = 1e-10  # a singular value this far below the largest counts as zero
_ROUNDING = 1e-13  # all that is left of the gradient of an empty probe, or in a parameter of an unanswered item
_QUADRATURE_ERROR = 1e-7


def equilibrated(jacobian: Array) -> tuple[Array, Array, Array]:
    """The Jacobian with unit rows and then unit columns, and the row and column norms that were divided out."""
    rows = np.linalg.norm(jacobian, axis=-1, keepdims=True)
    rows[rows < _ROUNDING] = 1
    columns = np.linalg.norm(jacobian / rows, axis=-2, keepdims=True)
    columns[columns < _ROUNDING] = 1
    return jacobian / rows / columns, rows[..., 0], columns[..., 0, :]


def tangent_coordinates(spec: Spec, point: Point, tangent: Point) -> Array:
    """A trade-off's tangent as a vector in the model's coordinates."""
    return spec.coordinates({name: tangent.get(name, np.zeros_like(values)) for name, values in point.items()})


@dataclass(frozen=True, eq=False)
class FlatDirections:
    """Orthonormal rows that span the flat directions, in coordinates multiplied by `scale`."""

    basis: Array
    scale: Array

    @classmethod
    def at(cls, spec: Spec, point: Point, booklets: Array | None = None) -> FlatDirections:
        """From the analytic Jacobian of the probes' log probabilities. J'J or finite differences would fail."""
        jacobian = probe_jacobian(spec, point, probes(spec, point, booklets))
        if spec.population.n_nodes and spec.population.occasions:
            # The truncated grid lets a later occasion's marginal depend slightly on the correlation of abilities.
            jacobian[:, np.abs(jacobian).max(axis=0) < _QUADRATURE_ERROR] = 0
        jacobian, _, scale = equilibrated(jacobian)
        triangle = np.linalg.qr(jacobian, mode="r")
        _, singular, directions = np.linalg.svd(triangle)
        return cls(directions[(singular > FLAT_BELOW * singular.max(initial=0)).sum() :], scale)

    def angle(self, tangent: Array) -> float:
        """Degrees between a vector and the flat subspace."""
        scaled = tangent * self.scale
        inside = self.basis @ scaled
        return float(np.degrees(np.arctan2(np.linalg.norm(scaled - inside @ self.basis), np.linalg.norm(inside))))

    def beyond(self, pivots: list[int]) -> Array:
        """Sparse rows that span the flat directions along which the given coordinates stay put."""
        from scipy import linalg

        rest = linalg.null_space(self.basis[:, pivots].T, rcond=1e-9).T @ self.basis if pivots else self.basis
        if len(rest) == 0:
            return rest
        leading = linalg.qr(rest, mode="r", pivoting=True)[1][: len(rest)]
        return np.linalg.solve(rest[:, leading], rest)
