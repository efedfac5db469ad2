"""Hold the posterior's own ridges against the analytic trade-offs.

One side is the formulas and the exact rank. The other comes from the draws alone: the crest of each
ridge, and the number of directions that stay wide when persons are added.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kstbayes.posterior.core import Posterior
from kstbayes.ridges.crest import CONFIRMED, CONTRADICTED, TOO_DIFFUSE, Crest, crests
from kstbayes.ridges.directions import Directions, slow_directions
from kstbayes.ridges.formula_checks import check_formulas
from kstbayes.ridges.magnifying import Cloud, further_clouds, known_clouds
from kstbayes.ridges.near_ridges import NearRidge, near_ridges
from kstbayes.tradeoffs.base import TradeOff


@dataclass(repr=False, eq=False)
class RidgeDiagnosis:
    """The figures behind `kstbayes.api.results.Ridges`, which documents them."""

    posterior: Posterior
    moves: Sequence[TradeOff]
    table: pd.DataFrame
    unexplained: list[tuple[str, ...]]
    n_flat: int
    clouds: list[Cloud]
    directions: Directions | None
    near_curves: list[NearRidge]

    @property
    def n_predicted(self) -> int:
        return _n_predicted(self.posterior)

    @property
    def n_seen(self) -> int | None:
        if (seen := self.directions) is None:
            return None
        # Slow shrinking and chains that lag behind blur the count, which then contradicts nothing.
        is_sure = seen.is_clear and self.clouds[-1].has_settled
        return seen.n_staying if is_sure or seen.n_staying == self.n_predicted else None

    @property
    def passed(self) -> bool:
        """Whether the draws are a posterior, no trade-off fails, and the flat directions are as predicted."""
        is_contradicted = not self.table["passed"].all() or (self.near["evidence"] == CONTRADICTED).any()
        return self.posterior.fits_the_data and not is_contradicted and self.n_flat == self.n_predicted

    @cached_property
    def weak(self) -> list[str]:
        return self.posterior.spec.named(self.posterior.status == "weak")

    @cached_property
    def unpredicted(self) -> list[tuple[str, ...]]:
        if self.directions is None:
            return []
        spec, among = self.posterior.spec, ~self.posterior.deficit.is_open
        found: list[tuple[str, ...]] = []
        for before, after in itertools.pairwise(self.clouds):
            if after.has_settled:
                is_new = ~np.isin(spec.labels, [*itertools.chain(*found)])
                found += slow_directions(spec, before, after, among & is_new)
        return found

    @property
    def spreads(self) -> pd.DataFrame:
        if self.directions is None:
            return pd.DataFrame()
        persons = pd.Index([cloud.n_persons for cloud in self.clouds], name="persons")
        return pd.DataFrame(self.directions.sds, persons).rename_axis(columns="direction")

    @property
    def near(self) -> pd.DataFrame:
        rows = [
            (own.parameter, own.angle, own.loss, own.crest.gap, _evidence(self.posterior, [own.crest]))
            for own in self.near_curves
        ]
        index = pd.Index([ridge.name for ridge in self.near_curves], name="near-ridge")
        return pd.DataFrame(rows, index, ["parameter", "angle", "log_likelihood_lost", "gap", "evidence"])


def _n_predicted(posterior: Posterior) -> int:
    return posterior.deficit.explained + posterior.deficit.unexplained


def _deciding(by_cloud: Sequence[Crest]) -> Crest:
    """The first crest that contradicts the curve, or else that of the most persons."""
    return next((crest for crest in by_cloud if crest.evidence == CONTRADICTED), by_cloud[-1])


def _evidence(posterior: Posterior, by_cloud: Sequence[Crest]) -> str:
    evidence = _deciding(by_cloud).evidence
    return TOO_DIFFUSE if evidence == CONFIRMED and not posterior.fits_the_data else evidence


def _look(posterior: Posterior, moves: Sequence[TradeOff]) -> tuple[list[Cloud], Directions | None, list[list[Crest]]]:
    """Magnify until the directions are counted and every crest is judged, or until that costs too much."""
    spec, clouds = posterior.spec, known_clouds(posterior)

    def crests_in(cloud: Cloud) -> list[Crest]:
        return crests(spec, posterior.deficit, moves, cloud.points, cloud.ess)

    if spec.has_person_parameters:  # each person brings a prior, which pins the ridges down as persons are added
        return clouds[-1:], None, [crests_in(clouds[-1])]
    found = list(map(crests_in, clouds))
    with posterior.late_progress() as progress:
        further = further_clouds(posterior, progress)
        while True:
            seen = Directions.of(spec, clouds) if len(clouds) > 1 else None
            is_counted = seen is not None and seen.is_clear and seen.n_staying == _n_predicted(posterior)
            is_judged = all(crest.evidence != TOO_DIFFUSE or np.isnan(crest.gap) for crest in found[-1])
            if (is_counted and is_judged) or (cloud := next(further, None)) is None:
                return clouds, seen, found
            clouds.append(cloud)
            found.append(crests_in(cloud))


def diagnose(posterior: Posterior, moves: Sequence[TradeOff] | None = None) -> RidgeDiagnosis:
    """Diagnose the model's trade-offs, or the given ones."""
    posterior.require_few_states("the ridge diagnosis")
    moves = posterior.deficit.moves if moves is None else moves
    formulas = check_formulas(posterior, moves)
    clouds, directions, found = _look(posterior, moves)
    by_move = list(zip(*found, strict=True))
    table = formulas.figures.assign(
        gap=[_deciding(own).gap for own in by_move],
        rise=[_deciding(own).rise for own in by_move],
        evidence=[_evidence(posterior, own) for own in by_move],
    )
    fails = formulas.fails.assign(gap=table["evidence"] == CONTRADICTED, data=not posterior.fits_the_data)
    table["passed"] = ~fails.any(axis=1)
    table["failed_on"] = [", ".join(fails.columns[row]) for row in fails.to_numpy()]
    table = table.astype({"failed_on": str, "evidence": str, "gap": float, "rise": float})
    return RidgeDiagnosis(
        posterior, moves, table, formulas.unexplained, formulas.n_flat, clouds, directions, near_ridges(posterior)
    )
