"""Persons whose answers are unlikely, whatever they know."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from kstbayes.arrays import Array, Point, batch_size, blocks, thinned
from kstbayes.backends import TINY
from kstbayes.display import Finding
from kstbayes.errors import counted, listing
from kstbayes.posterior.core import Posterior
from kstbayes.spec.answers import by_pattern
from kstbayes.spec.model import Spec

LEVEL = 0.01
_DRAWS, _WORK = (4, 40), 1e7  # (draw, pattern, class) cells
_LEAST_SKEW, _FEW_ANSWERS = 0.01, 10
_MORE_THAN_CHANCE = 0.01


def _standardised(spec: Spec, points: Point, answers: Array, covariates: Array | None) -> Point:
    """lz given each class, and its lower tail by a gamma curve with the same skewness; both averaged over classes."""
    mixture = spec.mixture(points, covariates)
    by_class, given = mixture.by_class(), (answers >= 0) * 1.0
    logged = np.log(by_class.clip(TINY))
    expected = (by_class * logged).sum(axis=-1)
    moments = [expected, *((by_class * (logged - expected[..., None]) ** k).sum(axis=-1) for k in (2, 3))]
    mean, variance, third = (given @ own.swapaxes(-1, -2) for own in moments)
    sd = np.sqrt(variance.clip(1e-12))
    lz, shape = (mixture.class_log_likelihoods(answers) - mean) / sd, 4 / (-third / sd**3).clip(_LEAST_SKEW) ** 2
    tail = np.where(variance > 0, special.gammaincc(shape, (shape - lz * np.sqrt(shape)).clip(0)), 1)
    posterior = mixture.class_posterior(answers)
    return {"lz": np.vecdot(posterior, lz), "p": np.vecdot(posterior, tail)}


@dataclass(repr=False, eq=False)
class PersonFit(Finding):
    """How well each person's answers agree with what the model expects of persons who know the same.

    Attributes
    ----------
    table : DataFrame
        By person: the number of ``answers``; ``lz``, their log-likelihood in SDs from its expectation; the
        probability ``p`` of one as low; and whether that is below 0.01, a ``misfit``. A person without responses
        has neither ``lz`` nor ``p``.
    """

    table: pd.DataFrame

    def sentences(self) -> list[str]:
        misfits = self.shown_table().query("misfit")
        response_counts = self.table.loc[self.table["answers"] > 0, "answers"]
        size = len(response_counts)
        number = int(self.table["misfit"].sum())
        if not number:
            first = f"None of {counted(size, 'person')} gives unlikely answers."
        else:
            names = listing(misfits.index, 8) if number <= 8 else f"the most unlikely are {listing(misfits.index[:5])}"
            first = f"{number:,} of {counted(size, 'person')} give unlikely answers: {names}."
        is_more = special.bdtrc(number - 1, size, LEVEL) < _MORE_THAN_CHANCE
        sentences = [
            first,
            f"Chance alone would flag up to {LEVEL * size:,.1f}, so "
            + (
                "these are too many: some persons guess or copy, or the model misses something."
                if is_more
                else "the data do not show that anybody departs from the model."
            ),
        ]
        if response_counts.median() < _FEW_ANSWERS:
            sentences.append("With so few answers from each person, even random ones will seldom stand out.")
        return sentences

    def shown_table(self) -> pd.DataFrame:
        return self.table.dropna().nsmallest(10, "p")


def person_fit(posterior: Posterior) -> pd.DataFrame:
    """The table of a `PersonFit`. Every point of a ridge gives the same answers, so `p` is valid at any of them."""
    spec, patterns = posterior.observed.spec, posterior.observed.patterns
    points = thinned(posterior.observed.points, int(np.clip(_WORK / len(patterns.values) / spec.n_classes, *_DRAWS)))
    cells = batch_size(points) * spec.n_classes * (len(spec.items) if spec.differs_by_person else 1)
    parts = [
        by_pattern(_standardised, spec, points, patterns, own, True) for own in blocks(len(patterns.values), cells)
    ]
    lz, p = (np.concatenate([own[name].mean(axis=0) for own in parts]) for name in ("lz", "p"))
    table = pd.DataFrame({"answers": (patterns.values >= 0).sum(axis=1), "lz": lz, "p": p, "misfit": p < LEVEL})
    table.loc[table["answers"] == 0, ["lz", "p"]] = np.nan
    return table.iloc[patterns.of_person].set_axis(posterior.persons)
