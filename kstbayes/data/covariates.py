"""Covariates as centred numbers, coded once for the fitted persons and in the same way for new ones."""

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.data.names import category_name
from kstbayes.errors import InputError, quoted
from kstbayes.limits import MAX_COVARIATES, require_within

COVARIANCE = "covariate_covariance"  # the entry of a symbolic point that holds `Coding.covariance` as data
_MIN_RANK_TOLERANCE = 1e-10


class Coding:
    """A term for each number, and one for each category but the first.

    A term's `scale` is its SD or, if it has only two values, their difference. Effects are standardised by it.
    """

    def __init__(self, covariates: pd.DataFrame, weights: Array | None) -> None:
        self._categories = {
            name: list(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else None
            for name, column in covariates.items()
        }
        self.terms = tuple(
            term
            for name, own in self._categories.items()
            for term in ([name] if own is None else [f"{name} = {category}" for category in own[1:]])
        )
        require_within(len(self.terms), MAX_COVARIATES, "Number of covariates and their categories", "Use fewer.")
        if constant := [name for name, column in covariates.items() if column.nunique() == 1]:
            raise InputError(f"The covariate {quoted(constant)} is the same for everybody. Leave it out.")
        raw = self._raw(covariates)
        self.centre = np.average(raw, axis=0, weights=weights)
        self.covariance = np.atleast_2d(np.cov(raw.T, aweights=weights, ddof=0))
        self.sd = np.sqrt(self.covariance.diagonal())
        is_binary = ((raw == raw.min(axis=0)) | (raw == raw.max(axis=0))).all(axis=0)
        self.scale = np.where(is_binary, np.ptp(raw, axis=0), self.sd)
        self._require_full_rank(raw)

    @property
    def categorical_names(self) -> list[str]:
        """The covariates that are coded as categories."""
        return [name for name, categories in self._categories.items() if categories is not None]

    def _require_full_rank(self, raw: Array) -> None:
        standardised = (raw - raw.mean(axis=0)) / raw.std(axis=0)
        # A distant origin leaves fewer significant digits, and so hides an exact linear dependence in rounding errors.
        rounding_errors = np.finfo(float).eps * np.abs(raw).max(axis=0) / raw.std(axis=0)
        for size in range(2, len(self.terms) + 1):
            tolerance = max(_MIN_RANK_TOLERANCE, 10 * rounding_errors[:size].max())
            if np.linalg.matrix_rank(standardised[:, :size], rtol=tolerance) < size:
                raise InputError(f"The covariate {self.terms[size - 1]!r} follows from those before it. Leave it out.")

    def _raw(self, covariates: pd.DataFrame | None) -> Array:
        if absent := [name for name in self._categories if covariates is None or name not in covariates]:
            raise InputError(
                f"These answers lack the model's covariates {quoted(absent)}. Name them with "
                "kstbayes.Responses(frame, covariates=[...])."
            )
        assert covariates is not None
        columns = []
        for name, categories in self._categories.items():
            column = covariates[name]
            if categories is not None and not isinstance(column.dtype, pd.CategoricalDtype):
                column = column.map(category_name)  # numeric codes
            if categories is None and isinstance(column.dtype, pd.CategoricalDtype):
                raise InputError(f"The covariate {name!r} must hold numbers, as it did in the fit.")
            if categories is not None and not column.isin(categories).all():
                unknown = column[~column.isin(categories)].iloc[0]
                raise InputError(f"The covariate {name!r} is {unknown!r}, which is not one of {quoted(categories)}.")
            columns += [column] if categories is None else [column == own for own in categories[1:]]
        return np.column_stack(columns).astype(float)

    def __call__(self, covariates: pd.DataFrame | None) -> Array:
        """(person, term), with 0 for the fitted persons' mean."""
        return self._raw(covariates) - self.centre
