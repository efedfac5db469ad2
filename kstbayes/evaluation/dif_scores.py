"""Score tests of differential item functioning, which select the items that are worth a refit."""

from typing import NamedTuple

import numpy as np
from scipy import special

from kstbayes.arrays import Array, Point, blocks
from kstbayes.data.patterns import Patterns
from kstbayes.spec.answers import pattern_evaluator
from kstbayes.spec.model import Spec
from kstbayes.spec.starts import typical_point

_STEP = 1e-8
_INSET = 1e-3  # of the way to an interior point, so that no step crosses a boundary
_MIN_PERSONS = 0.01  # a class with fewer is held at its boundary
_MIN_EIGENVALUE = 1e-6  # of a correlation matrix of scores; below it a direction is a null vector
_MIN_VARIANCE = 1e-4  # of a score; a smaller one is rounding error


class ScoreTest(NamedTuple):
    statistic: float
    df: int  # the rank of the item's differences, beyond what the other parameters absorb

    @property
    def p(self) -> float:
        return float(special.chdtrc(self.df, self.statistic)) if self.df else 1.0


class ScoreTests:
    """Neyman's C(alpha) tests at a maximum `point`, with the outer product of the persons' scores as information.

    They treat the sample as a simple random one, and reject too often in small samples, so they only select.
    """

    def __init__(self, spec: Spec, patterns: Patterns, point: Point, item_coordinates: Array) -> None:
        """`item_coordinates` holds the indices of all coordinates that a test may free across groups."""
        shifted_points, coordinates = _shift_coordinates(spec, patterns, point)
        self._column_by_coordinate = {int(coordinate): column for column, coordinate in enumerate(item_coordinates)}
        self._item_columns = np.searchsorted(coordinates, item_coordinates)
        information = np.zeros((len(coordinates),) * 2)
        self._group_information = np.zeros((len(spec.groups), len(coordinates), len(item_coordinates)))
        self._group_gradients = np.zeros((len(spec.groups), len(coordinates)))
        for group, indices, _ in patterns.by_group:
            rows = np.asarray(indices)
            for part in blocks(len(rows), len(coordinates)):
                log_probabilities = pattern_evaluator(spec, patterns.rows(rows[part]))(shifted_points)
                scores = (log_probabilities[1:] - log_probabilities[0]) / _STEP
                weighted_scores = scores * patterns.mass[rows[part]]
                outer_product = weighted_scores @ scores.T
                information += outer_product
                self._group_information[group] += outer_product[:, self._item_columns]
                self._group_gradients[group] += weighted_scores.sum(axis=1)
        self._whitening = _compute_whitening(information, information.diagonal())
        self._whitened_gradient = self._whitening @ self._group_gradients.sum(axis=0)

    def test(self, coordinates: Array) -> ScoreTest:
        """Test whether these of the `item_coordinates` differ between the groups."""
        columns = [self._column_by_coordinate[coordinate] for coordinate in coordinates.tolist()]
        rows = self._item_columns[columns]
        cross_information = self._group_information[:, :, columns]  # (group, coordinate, freed coordinate)
        group_count = len(cross_information)
        information = np.einsum("gh,gij->gihj", np.eye(group_count), cross_information[:, rows])
        information = information.reshape(group_count * len(rows), -1)
        absorbed = self._whitening @ np.hstack(list(cross_information))
        efficient_score = self._group_gradients[:, rows].ravel() - self._whitened_gradient @ absorbed
        whitening = _compute_whitening(information - absorbed.T @ absorbed, information.diagonal())
        return ScoreTest(float(((whitening @ efficient_score) ** 2).sum()), len(whitening))


def _shift_coordinates(spec: Spec, patterns: Patterns, point: Point) -> tuple[Point, Array]:
    """Return a batch of the point and of one step in each free coordinate, and the indices of those coordinates."""
    origin = spec.coordinates(point)
    is_free = np.ones(len(origin), dtype=bool)
    for simplex in spec.simplices:
        is_free[simplex] = origin[simplex] * patterns.mass.sum() > _MIN_PERSONS
    origin = origin + _INSET * is_free * (spec.coordinates(typical_point(spec)) - origin)
    coordinates = np.flatnonzero(is_free)
    shifted = np.tile(origin, (len(coordinates) + 1, 1))
    shifted[np.arange(1, len(shifted)), coordinates] += _STEP
    for simplex in spec.simplices:
        shifted[:, simplex] /= shifted[:, simplex].sum(axis=1, keepdims=True)
    return spec.at(shifted), coordinates


def _compute_whitening(covariance: Array, variances: Array) -> Array:
    """Return W with W'W a generalised inverse of `covariance`. Its rank is judged in units of the `variances`."""
    is_informed = variances > _MIN_VARIANCE
    scale = np.divide(1, np.sqrt(variances), out=np.zeros(len(variances)), where=is_informed)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance * scale * scale[:, None])
    is_kept = eigenvalues > _MIN_EIGENVALUE
    return eigenvectors[:, is_kept].T / np.sqrt(eigenvalues[is_kept])[:, None] * scale
