"""The check of the trade-off formulas, and of the draws' spread along each of them.

The first two hold at any parameter point, so they say nothing about the posterior: the tangent must lie
in the null space of the likelihood's Jacobian, and the likelihood must stay constant along the curve.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, Point, batch_size, evenly_spaced, take, thinned
from kstbayes.posterior.core import Posterior
from kstbayes.ranks.flat import FlatDirections, tangent_coordinates
from kstbayes.ridges import position
from kstbayes.sampling.convergence import bulk_ess
from kstbayes.spec.answers import pattern_evaluator
from kstbayes.tradeoffs.base import TradeOff

MAX_ANGLE = 1e-3  # degrees
MAX_DRIFT = 1e-9  # as a share of the log-likelihood
MAX_KOLMOGOROV = 1.95  # distance x sqrt(ESS); a correct sampler exceeds it once in a thousand
MIN_RIDGE_ESS = 100
_FEWEST_POSITIONS, _MOST_POSITIONS, _POSITION_CELLS = 400, 1000, 3e6
_JACOBIAN_WORK, _DRIFT_CELLS, _PROBED_DRAWS = 2e7, 2e6, (2, 12)
_MOST_NODES = 61
_FIGURES = ["parameter", "angle", "drift", "explained", "explored", "ess"]


@dataclass(frozen=True, eq=False)
class FormulaChecks:
    """The tables have a row for each move."""

    figures: pd.DataFrame
    fails: pd.DataFrame  # by check
    n_flat: int
    unexplained: list[tuple[str, ...]]


def check_formulas(posterior: Posterior, moves: Sequence[TradeOff]) -> FormulaChecks:
    """Hold each move against the likelihood, at a spread of the draws."""
    spec, points = posterior.spec.reduced(posterior.points)
    if spec.structure is None and spec.population.n_nodes > _MOST_NODES:  # what is flat is flat on any grid
        spec = spec.with_population(spec.population.with_nodes(_MOST_NODES))
    labels = spec.coordinate_labels
    probed = thinned(points, int(np.clip(_JACOBIAN_WORK // len(labels) ** 3, *_PROBED_DRAWS)))
    # The mean is a valid point too, and no state is all but empty there, as some are at most draws.
    spread = [
        {name: x.mean(axis=0) for name, x in points.items()},
        *(take(probed, i) for i in range(batch_size(probed))),
    ]
    flats = [FlatDirections.at(spec, point, posterior.deficit.space.booklets) for point in spread]

    figures, fails, evaluate = [], [], pattern_evaluator(posterior.spec, posterior.patterns)
    for move in moves:
        tangents = [tangent_coordinates(spec, point, move.tangent(point)) for point in spread]
        angle = max(flat.angle(tangent) for flat, tangent in zip(flats, tangents, strict=True))
        drift, log_likelihood = _drift(posterior, move, evaluate)
        distance, ess, is_explored = _explored(posterior, move)
        figures.append((move.pivot, angle, drift, _explained(posterior, move), distance, ess))
        fails.append((not angle < MAX_ANGLE, not drift < MAX_DRIFT * max(1, abs(log_likelihood)), not is_explored))
    index = pd.Index([move.name for move in moves], name="trade-off")

    generic = min(flats, key=lambda flat: len(flat.basis))
    right = [labels.index(move.pivot) for move, own in zip(moves, fails, strict=True) if not any(own[:2])]
    unexplained = [tuple(itertools.compress(labels, row > 1e-6 * row.max())) for row in np.abs(generic.beyond(right))]
    n_flat, deficit = len(generic.basis), posterior.deficit
    if deficit.is_extended:  # its flat directions were counted at the draws, with the added terms
        n_flat, involved = deficit.explained + deficit.unexplained, posterior.spec.named(deficit.off_formula)
        unexplained = [tuple(involved)] * deficit.unexplained
    fails_by_check = pd.DataFrame(fails, index, ["angle", "drift", "explored"], dtype=bool)
    return FormulaChecks(pd.DataFrame(figures, index, _FIGURES), fails_by_check, n_flat, unexplained)


def _drift(posterior: Posterior, move: TradeOff, evaluate: Callable[[Point], Array]) -> tuple[float, float]:
    spec, patterns = posterior.spec, posterior.patterns
    points = thinned(
        posterior.points, int(np.clip(_DRIFT_CELLS // (len(patterns.values) * spec.n_classes), *_PROBED_DRAWS))
    )
    moved = move.along(points, [0.02, 0.35, 0.65, 0.98])
    stacked = {name: np.concatenate([points[name], *x.swapaxes(0, 1)]) for name, x in moved.items()}
    totals = (evaluate(stacked) @ patterns.mass).reshape(5, -1)
    return float(np.nan_to_num(np.abs(totals[1:] - totals[0]), nan=np.inf).max()), float(totals[0].mean())


def _explored(posterior: Posterior, move: TradeOff) -> tuple[float, float, bool]:
    """The Kolmogorov distance of the positions, their ESS, and whether both pass."""
    if not posterior.has_own_prior:  # the density along the ridge is then not known
        return np.nan, np.nan, True
    draws, cells = posterior.draws, position.N_NODES * len(posterior.spec.labels)
    most = int(np.clip(_POSITION_CELLS / cells, _FEWEST_POSITIONS, _MOST_POSITIONS))
    by_chain = draws.by_chain(np.arange(batch_size(draws.points)))
    chosen = by_chain[:, evenly_spaced(by_chain.shape[1], max(4, most // draws.n_chains))]
    cdf = position.ridge_cdf(posterior.spec, move, take(draws.points, chosen.ravel())).reshape(chosen.shape)
    distance = position.distance_from_uniform(cdf)
    ess = min(float(np.nan_to_num(bulk_ess(cdf[..., None])[0])), cdf.size)
    return distance, ess, ess >= min(MIN_RIDGE_ESS, cdf.size / 4) and distance * np.sqrt(ess) < MAX_KOLMOGOROV


def _explained(posterior: Posterior, move: TradeOff) -> float:
    points = thinned(posterior.points, 500)
    before, after = (
        posterior.spec.quantities(p)["mastery"] for p in (points, move.apply(points, move.reach(points)[1]))
    )
    changed = np.abs(after - before).max(axis=0) > 1e-9
    variance = before[:, changed].var(axis=0).sum()
    return float(1 - after[:, changed].var(axis=0).sum() / variance) if variance > 1e-20 else np.nan
