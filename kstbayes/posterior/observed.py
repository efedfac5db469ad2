"""The model of the fitted persons' answers at each draw: what cross-validation, checks and classification use."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kstbayes.arrays import Array, Point, batch_size, take, unique_rows
from kstbayes.data.patterns import Patterns
from kstbayes.spec.answers import pattern_evaluator
from kstbayes.spec.model import Spec

_TILT = 1e-9  # ArviZ refuses a log-likelihood that never varies, as that of a person without answers is 0


@dataclass(frozen=True, eq=False)
class Observed:
    spec: Spec
    patterns: Patterns
    points: Point

    @cached_property
    def alike(self) -> tuple[Array, Array]:
        """One person for each set of those who have the same log-likelihood, and each person's set."""
        row = self.patterns.of_person
        if self.spec.differs_by_person:
            row = self.patterns.collapsed().of_person
        return unique_rows(row[:, None] if self.spec.strata is None else np.column_stack([row, self.spec.strata]))

    def log_likelihood(self, draws: Array, persons: Array) -> Array:
        """(draw, person). A person's own ability is integrated out, or it would predict the answers that set it."""
        sets, own = np.unique(self.alike[1][persons], return_inverse=True)
        first, strata = self.alike[0][sets], self.spec.strata
        chosen = self.patterns.rows(self.patterns.of_person[first])
        spec = self.spec if strata is None else replace(self.spec, strata=strata[first])
        logged = pattern_evaluator(spec, chosen, as_new=strata is None)(take(self.points, draws))
        logged[:, (chosen.values < 0).all(axis=1)] = -_TILT * draws[:, None] / batch_size(self.points)
        return logged if np.array_equal(sets, self.alike[1][persons]) else logged[:, own]
