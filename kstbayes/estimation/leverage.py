"""Leverage corrections and Satterthwaite degrees of freedom for sandwich variances (Bell and McCaffrey 2002).

A primary sampling unit (PSU) is a cluster, or a person if there are no clusters. Its score at the estimate is too
small, because the estimate was fitted to it. The *working model* says by how much: it takes the persons as independent,
each with the expected Fisher information of their *design cell*, which is their group, covariates and answered items.
Observed information would make the degrees of freedom depend on who happened to give a rare response.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from kstbayes.arrays import Array, Point
from kstbayes.data.answers import MISSING
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.finite_differences import compute_differences
from kstbayes.spec.answers import pattern_evaluator, simulate_for
from kstbayes.spec.model import Spec
from kstbayes.spec.starts import typical_point

_SIMULATED_PERSON_COUNT = 10_000
_SHRINKAGE = 0.25  # toward an interior point, so that the information is finite for estimates on a boundary
_STEP_SIZE = 1e-5
_MAX_STEPS_PER_SIMPLEX = 32
_MAX_SIMPLEX_STEPS = 400
_RANK_TOLERANCE = 1e-9  # for eigenvalues of the information matrix with unit diagonal
_MAX_EXACT_PSUS = 200  # the others hold under 1 / 200 of the variance each, and get a first-order correction
_NEGLIGIBLE_PROPORTION = 1e-8
_MIN_RETAINED_VARIANCE = 0.05  # below this proportion, the model fits a PSU's contribution exactly
_MAX_UNOBSERVED_VARIANCE = 0.25  # the largest proportion that is imputed from the other PSUs


def get_person_weights(patterns: Patterns) -> Array:
    """Return each person's weight in the likelihood."""
    return np.ones(len(patterns.of_person)) if patterns.weights is None else patterns.weights


def build_psu_matrix(patterns: Patterns, column_of_person: Array, power: int = 1) -> sparse.csr_array:
    """Return the sums of the persons' weights to this `power`, with shape (PSU, column)."""
    clusters = patterns.background.cluster_numbers
    psu_of_person = np.arange(len(column_of_person)) if clusters is None else clusters
    return sparse.csr_array((get_person_weights(patterns) ** power, (psu_of_person, column_of_person)))


class Leverage(NamedTuple):
    """What the working model implies for one quantity."""

    corrections: Array  # the factor on each PSU's squared influence
    degrees_of_freedom: float  # 0 if the variance is not estimable; infinite if no response bears on the quantity
    group_proportions: Array  # each group's proportion of the variance
    weighting_effect: float  # the design effect of the weights alone


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """The expected information of each PSU, as a distribution of score vectors in each design cell."""

    patterns: Patterns
    scores: Array  # (outcome, direction)
    outcome_probabilities: sparse.csr_array  # (cell, outcome)
    cell_of_person: Array

    @classmethod
    def for_mean(cls, patterns: Patterns, variances: Array) -> Self:
        """Return the working model of a weighted mean to which each person contributes with this relative variance."""
        person_count = len(variances)
        identity = sparse.eye_array(person_count, format="csr")
        return cls(patterns, np.sqrt(variances, dtype=float)[:, None], identity, np.arange(person_count))

    @cached_property
    def _weights(self) -> sparse.csr_array:
        return build_psu_matrix(self.patterns, self.cell_of_person)

    @cached_property
    def _squared_weights(self) -> sparse.csr_array:
        return build_psu_matrix(self.patterns, self.cell_of_person, power=2)

    @cached_property
    def _squared_weights_by_group(self) -> sparse.csr_array:
        patterns = self.patterns
        groups = np.zeros_like(patterns.of_person) if patterns.groups is None else patterns.groups[patterns.of_person]
        return sparse.csr_array((get_person_weights(patterns) ** 2, (groups, self.cell_of_person)))

    def _sum_outer_products(self, scores: Array, psu_matrix: sparse.csr_array) -> Array:
        outcome_weights = psu_matrix.sum(axis=0) @ self.outcome_probabilities
        return scores.T @ (outcome_weights[:, None] * scores)

    @cached_property
    def _whitening(self) -> Array:
        """A basis of the identified directions in which the total information is the identity matrix."""
        information = self._sum_outer_products(self.scores, self._weights)
        norms = np.sqrt(information.diagonal())
        norms[norms <= _NEGLIGIBLE_PROPORTION * norms.max(initial=0)] = np.inf
        eigenvalues, eigenvectors = np.linalg.eigh(information / np.outer(norms, norms))
        is_identified = eigenvalues > _RANK_TOLERANCE
        return eigenvectors[:, is_identified] / np.sqrt(eigenvalues[is_identified]) / norms[:, None]

    @cached_property
    def _whitened_scores(self) -> Array:
        return self.scores @ self._whitening

    @cached_property
    def _score_covariance(self) -> Array:
        return self._sum_outer_products(self._whitened_scores, self._squared_weights)

    def _compute_influence_covariance(self, influences: Array, psus: Array, variances: Array) -> Array:
        """Return the covariance matrix of the influences of `psus` when evaluated at the estimate.

        At the true parameters they would be independent, with these `variances`.
        """
        by_cell = self.outcome_probabilities @ sparse.diags_array(influences) @ self._whitened_scores
        sensitivities = self._weights[psus] @ by_cell
        cross_covariance = sensitivities @ (self._squared_weights[psus] @ by_cell).T
        fitted_covariance = sensitivities @ self._score_covariance @ sensitivities.T
        return np.diag(variances) - cross_covariance - cross_covariance.T + fitted_covariance

    def compute_leverage(self, gradient: Array) -> Leverage:
        """Return the leverage of the quantity with this `gradient`, which has one entry for each direction.

        Each correction makes a PSU's squared influence unbiased under the working model. Where the PSU has a single
        leverage h, the correction is 1 / (1 - h), as in the CR2 estimator.
        """
        psu_count = self._weights.shape[0]
        direction = gradient @ self._whitening
        if not direction.any():
            return Leverage(np.ones(psu_count), np.inf, np.zeros(self._squared_weights_by_group.shape[0]), 1.0)
        influences = self._whitened_scores @ (direction / np.linalg.norm(direction))
        cell_variances = self.outcome_probabilities @ influences**2
        variances = self._squared_weights @ cell_variances
        total_variance = variances.sum()
        group_proportions = self._squared_weights_by_group @ cell_variances / total_variance

        largest = np.argpartition(-variances, min(_MAX_EXACT_PSUS, psu_count - 1))[:_MAX_EXACT_PSUS]
        largest = largest[variances[largest] > _NEGLIGIBLE_PROPORTION * total_variance]
        covariance = self._compute_influence_covariance(influences, largest, variances[largest])
        retained = 1 - variances / total_variance
        retained[largest] = np.minimum(covariance.diagonal() / variances[largest], 1)

        # A PSU that is fitted exactly shows nothing of its variance, which is greatest if its persons all agree.
        is_unobserved = retained < _MIN_RETAINED_VARIANCE
        correlated_variances = (self._weights @ np.sqrt(cell_variances)) ** 2
        unobserved = max(np.average(is_unobserved, weights=values) for values in (variances, correlated_variances))
        if unobserved > _MAX_UNOBSERVED_VARIANCE:
            return Leverage(np.zeros(psu_count), 0.0, group_proportions, total_variance)

        corrections = 1 / np.where(is_unobserved, np.inf, retained)
        corrected = covariance * np.sqrt(np.outer(corrections[largest], corrections[largest]))
        others = np.delete(variances, largest)
        degrees_of_freedom = (corrected.trace() + others.sum()) ** 2 / (np.sum(corrected**2) + others @ others)
        return Leverage(corrections / (1 - unobserved), degrees_of_freedom, group_proportions, total_variance)


def choose_reference(spec: Spec, point: Point) -> tuple[Array, Array]:
    """Return interior coordinates near `point`, and the steps, (direction, coordinate), of the working model.

    Adjacent entries of a long simplex move together. That bounds the cost, and keeps the groups apart.
    """
    origin = (1 - _SHRINKAGE) * spec.coordinates(point) + _SHRINKAGE * spec.coordinates(typical_point(spec))
    is_scalar = np.ones(len(origin), dtype=bool)
    steps = []
    for simplex in spec.simplices:
        is_scalar[simplex] = False
        indices = np.arange(len(origin))[simplex]
        bin_count = min(len(indices), _MAX_STEPS_PER_SIMPLEX, max(2, _MAX_SIMPLEX_STEPS // len(spec.simplices)))
        for members in np.array_split(indices, bin_count):
            step = np.zeros(len(origin))
            step[simplex] = -origin[simplex]
            step[members] += origin[members] / origin[members].sum()
            steps.append(step)
    steps += [1.0 * (np.arange(len(origin)) == index) for index in np.flatnonzero(is_scalar)]
    return origin, _STEP_SIZE * np.array(steps)


def build_working_model(spec: Spec, patterns: Patterns, origin: Array, steps: Array) -> WorkingModel:
    """Return the working model at the coordinates `origin`, from seeded simulated responses in each design cell."""
    cells = replace(patterns, values=np.minimum(patterns.values, 0)).collapsed()
    cell_count = len(cells.values)
    cell_groups = np.zeros(cell_count, dtype=int) if cells.groups is None else cells.groups
    cells_in_group = np.bincount(cell_groups)[cell_groups]
    replicate_counts = np.ceil(_SIMULATED_PERSON_COUNT / len(spec.members) / cells_in_group).astype(int)
    cell_of_replicate = np.arange(cell_count).repeat(replicate_counts)
    design = replace(cells.rows(slice(None)), of_person=cell_of_replicate)
    responses = simulate_for(spec, spec.neutral() | spec.at(origin), design, np.random.default_rng(0))
    responses[design.by_person() == MISSING] = MISSING
    outcomes = replace(design.one_for_each_person(), values=responses).collapsed()
    scores = compute_differences(pattern_evaluator(spec, outcomes), spec, origin, steps).T
    probabilities = sparse.csr_array((1 / replicate_counts[cell_of_replicate], (cell_of_replicate, outcomes.of_person)))
    return WorkingModel(patterns, scores, probabilities, cells.of_person)
