"""How precisely a test measures at each ability."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from kstbayes.arrays import Array, Point, batch_size, take, thinned
from kstbayes.display import Finding
from kstbayes.errors import listing
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.ranges import mean_and_range
from kstbayes.spec.abilities import (
    STEP,
    ability_log_likelihoods,
    ability_moments,
    curves_of,
    item_information,
    mixture_at,
)
from kstbayes.spec.model import Spec

_SCORES = np.linspace(-4, 4, 81)  # SDs from the mean ability
_SIMULATED, _DRAWS_IF_DEPENDENT = 4000, 40
_RELIABLE = 4.0  # the information, in the abilities' own variance, that gives a reliability of 0.8


def _of_dependent_items(spec: Spec, point: Point, theta: Array) -> Array:
    """The variance of the score, over simulated answers that are reweighted for each ability."""
    answers = mixture_at(spec, point, theta, np.full(len(theta), 1 / len(theta))).simulate(
        _SIMULATED, np.random.default_rng(0)
    )
    answers, counts = np.unique(answers, axis=0, return_counts=True)
    logged, beside = (ability_log_likelihoods(spec, point, own, answers) for own in (theta, theta + STEP))
    weights = counts[:, None] * special.softmax(logged, axis=1)
    return (weights * ((beside - logged) / STEP) ** 2).sum(axis=0) / weights.sum(axis=0)


def _information(whole: Spec, points: Point) -> Array:
    """(draw, the test and each item, score) in the first group, in units of the abilities' own variance."""
    spec, points = whole.plain, whole.in_group(points, 0)
    points = points if curves_of(spec).items_are_independent else thinned(points, _DRAWS_IF_DEPENDENT)
    mean, sd = ability_moments(whole.members[0], points)
    theta = np.broadcast_to(mean + sd * _SCORES, (batch_size(points), len(_SCORES)))
    by_item = item_information(spec, points, theta)
    total = (
        by_item.sum(axis=1)
        if curves_of(spec).items_are_independent
        else np.array([_of_dependent_items(spec, take(points, i), own) for i, own in enumerate(theta)])
    )
    return np.concatenate([total[:, None], by_item], axis=1) * sd[..., None] ** 2


@dataclass(repr=False, eq=False)
class Information(Finding):
    """The Fisher information on ability, of the whole test and of each item.

    Attributes
    ----------
    table : DataFrame
        By ability: the test's ``information``, its interval from ``lower`` to ``upper``, and the standard error ``se``.
    items : DataFrame
        By ability, that of each item alone. In KST-IRT items depend on each other, so these do not add up.
    """

    table: pd.DataFrame
    items: pd.DataFrame
    sd: float  # of the abilities
    doubtful: list[str]  # the kinds of item parameter that are bounded or assumed

    def sentences(self) -> list[str]:
        table, needed = self.table, _RELIABLE / self.sd**2
        best, reliable = table["information"].idxmax(), table.index[table["information"] >= needed]
        reach = (
            f"It reaches a reliability of 0.8 from {reliable.min():.1f} to {reliable.max():.1f}"
            if len(reliable)
            else "It reaches a reliability of 0.8 at no ability"
        )
        is_open = table["lower"].max() < needed <= table["upper"].max()
        sentences = [
            f"The test measures best at an ability of {best:.1f}, with a standard error of {table['se'][best]:.2f}.",
            reach + ("; the data do not decide whether it does anywhere." if is_open else "."),
        ]
        if self.doubtful:
            sentences.append(
                f"The answers alone do not decide {listing(self.doubtful)}, and so not this curve: it rests on the "
                "abilities' assumed distribution."
            )
        return sentences

    def shown_table(self) -> pd.DataFrame:
        return self.table.iloc[10:-1:10]


def information(posterior: Posterior, prob: float) -> Information:
    spec = posterior.spec
    mean, sd = (float(own.mean()) for own in ability_moments(spec.members[0], spec.in_group(posterior.points, 0)))
    found, index = (
        mean_and_range(posterior, _information, prob) / sd**2,
        pd.Index((mean + sd * _SCORES).round(6) + 0, name="ability"),
    )
    table = pd.DataFrame(found[:, 0].T, index, ["information", "lower", "upper"])
    is_doubtful = posterior.is_assumed | (posterior.deficit.is_open & spec.is_measured)
    doubtful = [name for name in "abcd" if (is_doubtful & spec.mask_of_kinds(name)).any()]
    items = pd.DataFrame(found[0, 1:].T, index, pd.Index(spec.plain.items, name="item"))
    return Information(table.assign(se=table["information"] ** -0.5), items, sd, doubtful)
