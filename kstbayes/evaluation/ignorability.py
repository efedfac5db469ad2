"""Whether omissions say something about mastery, or can be ignored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.backends import TINY
from kstbayes.data.patterns import Patterns
from kstbayes.display import Finding, format_p
from kstbayes.errors import InputError, listing
from kstbayes.estimation.survey import compute_pooled_degrees_of_freedom, likelihood_ratio_p
from kstbayes.posterior.core import Posterior

_FALSE_ALARM = 0.05
_OMITTED = 2  # its place among the responses


def _residuals(values: Array, counted: Array, weights: Array, group: Array) -> Array:
    """Each person's sum of the `counted` values, less their group's means of the same items."""
    found = np.zeros(len(values))
    for own in (group == number for number in np.unique(group)):
        means = weights[own] @ (values * counted)[own] / (weights[own] @ counted[own]).clip(TINY)
        found[own] = ((values[own] - means) * counted[own]).sum(axis=1)
    return found


def _get_groups(patterns: Patterns) -> Array:
    return np.zeros(len(patterns.of_person)) if patterns.groups is None else patterns.groups[patterns.of_person]


def _get_weights(patterns: Patterns) -> Array:
    """Return the persons' sampling weights, with 0 for those who gave no response but omissions."""
    responses = patterns.by_person()
    weights = patterns.background.relative_weights
    return ((responses >= 0) & (responses != _OMITTED)).any(axis=1) * (1.0 if weights is None else weights)


def _compute_excess_omissions(patterns: Patterns) -> Array:
    """Return each person's number of omissions, less their group's mean on the same items."""
    responses = patterns.by_person()
    return _residuals(responses == _OMITTED, responses >= 0, _get_weights(patterns), _get_groups(patterns))


def compute_omission_p(z: float, patterns: Patterns) -> float:
    """Return the p-value of `omitters_z`. Its degrees of freedom are low if the omissions gather in few clusters."""
    variances = _compute_excess_omissions(patterns) ** 2 * (_get_weights(patterns) > 0)
    return likelihood_ratio_p(z**2, 1, patterns, compute_pooled_degrees_of_freedom(patterns, variances))


def omitters_z(patterns: Patterns) -> float:
    """How much worse those who omit more do on the items that they answer, in standard errors.

    If omissions are independent of mastery it has mean 0, however they cluster within persons.
    """
    answers, background = patterns.by_person(), patterns.background
    weights = _get_weights(patterns)
    is_answered = (answers >= 0) & (answers != _OMITTED)
    omitting = weights * _compute_excess_omissions(patterns)
    failing = _residuals(answers == 0, is_answered, weights, _get_groups(patterns)) / is_answered.sum(axis=1).clip(1)
    terms = omitting * failing
    by_cluster = terms if background.cluster_numbers is None else np.bincount(background.cluster_numbers, terms)
    # A few omitters who happen to agree would make their own spread look too small.
    variance = max(by_cluster @ by_cluster, omitting @ omitting * (weights @ failing**2) / weights.sum().clip(TINY))
    return float(terms.sum() / np.sqrt(variance)) if variance > 1e-12 else 0.0


@dataclass(repr=False, eq=False)
class Omissions(Finding):
    """Whether the omissions are ignorable.

    Attributes
    ----------
    z, p : float
        The test of whether those who omit more do worse (positive ``z``) or better on what they answer.
        Unlike the MissBLIM, it does not assume that a person's omissions are independent given the state.
    table : DataFrame
        For each item ``omit_excess``, which is ``omit_unmastered`` less ``omit_mastered``, as in `Fit.summary`.
    """

    z: float
    p: float
    table: pd.DataFrame

    @property
    def depend_on_mastery(self) -> bool:
        """Whether that test refutes ignorable omissions, at 5%."""
        return self.p < _FALSE_ALARM

    def sentences(self) -> list[str]:
        decided = list(self.table.index[(self.table["lower"] > 0) | (self.table["upper"] < 0)])
        test, model = (
            f"(z = {self.z:.1f}, {format_p(self.p)})",
            f"In the model the sign is decided for {listing(decided, 12)}.",
        )
        if self.depend_on_mastery:
            return [
                f"The omissions are not ignorable: those who omit more do {'worse' if self.z > 0 else 'better'} on "
                f"the items that they answer {test}.",
                model if decided else "The model cannot say for which items.",
                "If the test itself stopped or routed persons by their answers, those items were not given, and are "
                "no omissions.",
            ]
        verdict = (
            f"The answers do not show that omissions depend on mastery: omitters do about as well as others {test}."
        )
        if len(decided) <= 1 + _FALSE_ALARM * len(self.table):
            return [verdict, "That does not prove them ignorable; the table shows how large a dependence could be."]
        return [
            verdict,
            f"{model} It may be reading runs of omissions, as of persons who stop early, as a lack of mastery. Hold "
            "its results against those of the BLIM, which ignores omissions.",
        ]

    def shown_table(self) -> pd.DataFrame:
        return self.table[["mean", "lower", "upper", "status"]]


def omissions(posterior: Posterior, find_effects: Callable[[], pd.DataFrame]) -> Omissions:
    if not posterior.spec.measurement.core.models_omissions:
        raise InputError(
            f"A {posterior.spec.name} ignores omissions. To test that, read them with omitted= and fit a MissBLIM."
        )
    z = omitters_z(posterior.patterns)
    return Omissions(z, compute_omission_p(z, posterior.patterns), find_effects())
