"""The posterior as it would be with many more persons: what the data decide shrinks, and ridges do not.

The extra persons are simulated at the centre of the posterior. Multiplying the counts would pull a small
sample's posterior onto the boundary, where its maximum lies and its ridges collapse.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from kstbayes.arrays import Array, Point, batch_size, thinned, unique_rows
from kstbayes.data.answers import MISSING
from kstbayes.data.patterns import Patterns
from kstbayes.likelihood.mixture import Mixture
from kstbayes.limits import MAX_PERSONS
from kstbayes.parameters.blocks import is_numerous
from kstbayes.posterior.core import Posterior
from kstbayes.progress import Progress
from kstbayes.sampling.gibbs.chain import Chain, SweepPlan
from kstbayes.sampling.gibbs.run import ChainRunner
from kstbayes.sampling.gibbs.settling import settle
from kstbayes.sampling.gibbs.table import has_gibbs, plan_sweeps
from kstbayes.spec.answers import log_likelihoods, simulate_for
from kstbayes.spec.model import Spec

STEP, _MOST_STEPS = 10, 4
# Lengths are in autocorrelation times of the slowest quantity, and work is roughly in nanoseconds.
_WARM_UP, _DRAWS_PER_CHAIN = 3, 3
_CHAIN_LENGTH = _WARM_UP + _DRAWS_PER_CHAIN - 1
_FEWEST_CHAINS, _MOST_CHAINS = 64, 200
_FIT_DRAWS, _FITS = 5000, 4  # a default fit with its warm-up
_LEAST_WORK, _MOST_WORK = 5e8, 3e10
_MOST_PILOT_SWEEPS = 100
_CENTRAL_SHARE = 0.2
# A posterior's SD of the log-likelihood does not grow with the persons; chains that lag behind multiply it.
_SETTLED_SPREAD = 3


@dataclass(frozen=True, eq=False)
class Cloud:
    """Draws for one number of persons."""

    n_persons: int
    points: Point
    ess: float
    has_settled: bool = True  # if not, a direction may stay wide only because the chains cross it slowly

    @classmethod
    def of(cls, posterior: Posterior) -> Cloud:
        return cls(len(posterior.persons), posterior.points, posterior.draws.convergence(posterior.spec).smallest_ess)


def _simulated(mixture: Mixture, given: Array, persons: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows of answers and their counts, for so many `persons` with each (design, item) set of `given` items.

    Groups are split item by item, so the cost follows the distinct rows and not the persons.
    """
    by_class = mixture.by_class().clip(0)
    shares = rng.multinomial(persons, mixture.weights / mixture.weights.sum())
    design, classes = np.nonzero(shares)
    counts, rows = shares[design, classes], np.where(given[design], np.int8(0), np.int8(MISSING))
    for item in range(given.shape[1]):
        chances = by_class[:, item] / by_class[:, item].sum(axis=1, keepdims=True)
        is_given = rows[:, item] >= 0
        split = rng.multinomial(counts * is_given, chances[classes])
        split[~is_given, 0] = counts[~is_given]
        parent, response = np.nonzero(split)
        counts, rows, classes = split[parent, response], rows[parent], classes[parent]
        rows[:, item] += response.astype(np.int8)
    return rows, counts


def _centre(posterior: Posterior) -> Point:
    """The mean of the central draws; that of all draws lies beside a curved ridge."""
    spec = posterior.spec
    values = posterior.values[:, spec.is_parameter & ~np.vectorize(is_numerous)(spec.labels)]
    distance = ((values - np.median(values, axis=0)) ** 2).sum(axis=1)
    is_central = distance <= np.quantile(distance, _CENTRAL_SHARE)
    return {name: own[is_central].mean(axis=0) for name, own in posterior.points.items()}


def magnified_patterns(posterior: Posterior, factor: int, rng: np.random.Generator) -> Patterns:
    """The persons as they are, followed by `factor` - 1 times as many simulated ones who answer the same items."""
    spec, patterns, centre = posterior.spec, posterior.patterns, _centre(posterior)
    rows, row_of_person, like = [patterns.values], [patterns.of_person], [np.arange(len(patterns.of_person))]
    for group, _, own in patterns.by_group:
        member, point = spec.members[group], spec.in_group(centre, group)
        persons = like[0] if patterns.groups is None else np.flatnonzero(patterns.groups[patterns.of_person] == group)
        like.append(np.tile(persons, factor - 1))
        if own.covariates is None:
            first, design = unique_rows(own.values >= 0)
            sizes = (factor - 1) * np.bincount(design, own.counts).astype(int)
            added, counts = _simulated(member.mixture(point), own.values[first] >= 0, sizes, rng)
        else:
            drawn = (
                np.where(own.by_person() >= 0, simulate_for(member, point, own, rng), MISSING)
                for _ in range(factor - 1)
            )
            added, counts = np.concatenate(list(drawn)), np.ones(len(like[-1]), dtype=int)
        row_of_person.append(sum(map(len, rows)) + np.arange(len(added)).repeat(counts))
        rows.append(added)
    background = patterns.background.take(np.concatenate(like))
    return spec.placed(Patterns.of(np.concatenate(rows), np.concatenate(row_of_person), background))


def known_clouds(posterior: Posterior) -> list[Cloud]:
    """Its own draws, after those of the fits that it magnifies."""
    return [*([] if posterior.origin is None else known_clouds(posterior.origin)), Cloud.of(posterior)]


def _pace(posterior: Posterior, plan: SweepPlan, cores: int) -> tuple[int, int]:
    """The sweeps for each draw of a fit, and the autocorrelation time in sweeps of the slowest item or skill.

    The share of information that the states hide sets that time, and it does not depend on the persons.
    """
    spec, draws = posterior.spec, posterior.draws
    if draws.attrs["sampler"] == "gibbs":
        ess = draws.convergence(spec).ess_bulk[: len(spec.labels)][~np.vectorize(is_numerous)(spec.labels)]
        lag = batch_size(draws.points) / np.fmin.reduce(ess, initial=batch_size(draws.points))
        return draws.attrs["thin"], math.ceil(draws.attrs["thin"] * lag)
    chains = [Chain(plan, posterior.mean_point, rng) for rng in np.random.default_rng(0).spawn(2)]
    thin = ChainRunner(plan, chains, cores, Progress(False)).warm_up(_MOST_PILOT_SWEEPS)
    return thin, 2 * thin


def _spread(spec: Spec, patterns: Patterns, points: Point) -> float:
    """The SD of the log-likelihood over some of the draws."""
    return float(log_likelihoods(spec, patterns, thinned(points, _MOST_CHAINS)).std())


def further_clouds(posterior: Posterior, progress: Progress) -> Iterator[Cloud]:
    """Clouds for ever more persons, as long as all together cost no more than a few fits.

    Each chain starts from a draw of the cloud before and need not travel along a ridge: it only has to
    fall onto it, which takes no longer with many persons than with few.
    """
    spec, cloud = posterior.spec, Cloud.of(posterior)
    if not has_gibbs(spec, posterior.patterns) or not posterior.can_be_magnified:
        return
    plan, cores = plan_sweeps(spec, posterior.patterns), posterior.usable_cores
    (thin, sweeps), rng = _pace(posterior, plan, cores), np.random.default_rng(0)
    chain_work, growth = _CHAIN_LENGTH * sweeps * plan.work_per_sweep, 1.0
    budget = np.clip(_FITS * _FIT_DRAWS * thin * plan.work_per_sweep, _LEAST_WORK, _MOST_WORK)
    # Large fits afford no cloud, and should not pay for this yardstick.
    own_spread = cache(lambda: _spread(spec, posterior.patterns, posterior.points))
    for factor in STEP ** np.arange(1, _MOST_STEPS + 1):
        if factor * len(posterior.persons) > MAX_PERSONS or _FEWEST_CHAINS * chain_work * growth > budget:
            return
        patterns = magnified_patterns(posterior, int(factor), rng)
        plan = plan_sweeps(spec, patterns)
        growth = _CHAIN_LENGTH * sweeps * plan.work_per_sweep / chain_work
        chain_work *= growth
        if _FEWEST_CHAINS * chain_work > budget:
            return
        n_chains = int(np.clip(budget / chain_work / (1 + growth), _FEWEST_CHAINS, _MOST_CHAINS))
        budget, starts = budget - n_chains * chain_work, thinned(cloud.points, n_chains)
        report = progress.counter(f"Magnifying {factor:,} times", batch_size(starts))
        points = settle(plan, starts, _WARM_UP * sweeps, _DRAWS_PER_CHAIN, sweeps, cores, report)
        has_settled = _spread(spec, patterns, points) < _SETTLED_SPREAD * own_spread()
        cloud = Cloud(int(factor) * len(posterior.persons), points, batch_size(starts), has_settled)
        yield cloud
