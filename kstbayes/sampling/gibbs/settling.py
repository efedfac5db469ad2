"""Many short Gibbs chains that start from given draws."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from kstbayes.arrays import Array, Point, batch_size, take
from kstbayes.progress import in_threads
from kstbayes.sampling.gibbs.chain import Chain, SweepPlan


def settle(
    plan: SweepPlan, starts: Point, warm_up: int, draws: int, sweeps: int, cores: int, report: Callable[[], None]
) -> Point:
    """From each start, `draws` draws `sweeps` sweeps apart, the first after `warm_up` sweeps; chain after chain."""

    def run(index: int) -> Array:
        chain = Chain(plan, take(starts, index), np.random.default_rng(index))
        return np.concatenate([chain.advance(1, warm_up), chain.advance(draws - 1, sweeps)])

    with threadpool_limits(1):
        rows = np.concatenate(in_threads(run, range(batch_size(starts)), cores, report))
    return plan.spec.complete(plan.points(rows), np.random.default_rng(0))
