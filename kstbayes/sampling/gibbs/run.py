"""Run Gibbs chains on threads, choosing the sweeps per stored draw so that default fits converge."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from kstbayes.arrays import Array
from kstbayes.data.patterns import Patterns
from kstbayes.progress import Progress
from kstbayes.sampling.convergence import bulk_ess
from kstbayes.sampling.draws import Draws
from kstbayes.sampling.gibbs.chain import Chain, SweepPlan
from kstbayes.sampling.gibbs.table import plan_sampling
from kstbayes.sampling.options import Options
from kstbayes.spec.model import Spec

_TARGET_AUTOCORRELATION = 2.0  # in stored draws, for the slowest parameter, as short pilot runs measure it
_PILOT_DRAWS = 400  # over all chains, in each round of the warm-up
_WORK_PER_DRAW = 1e8  # roughly nanoseconds; past this a fit stops and reports that it has not converged
_MOST_DOUBLINGS, _FOR_FEW_DRAWS = 3, 2.5
_NEGLIGIBLE_MODE = 15.0  # log-likelihood below the best chain's
_NS_PER_STORED = 50  # a state's probability
_BLOCK_WORK = 1e8  # between chances to show progress and to notice an interrupt


class ChainRunner:
    """Advances chains side by side. Each has its own generator, so `cores` does not change the draws."""

    def __init__(self, plan: SweepPlan, chains: list[Chain], cores: int, progress: Progress) -> None:
        self._plan, self._chains, self._cores, self._progress = plan, chains, cores, progress
        self.restarted: list[int] = []

    def advance(self, stage: str, draws: int, sweeps: int) -> Array:
        """(chain, draw, value). An interrupt stops every chain and propagates; nothing partial is returned."""
        done, stop = [0] * len(self._chains), threading.Event()
        block = max(1, int(_BLOCK_WORK / (self._plan.work_per_sweep * sweeps + _NS_PER_STORED * self._plan.n_states)))

        rows = np.empty((len(done), draws, len(self._plan.rates.offset) + len(self._chains[0].population)))

        def work(index: int) -> None:
            while done[index] < draws and not stop.is_set():
                part = rows[index, done[index] : done[index] + block]
                part[:] = self._chains[index].advance(len(part), sweeps)
                done[index] += len(part)

        with ThreadPoolExecutor(self._cores) as pool:
            try:
                futures = [pool.submit(work, index) for index in range(len(self._chains))]
                while wait(futures, timeout=0.2).not_done:
                    self._progress.update(stage, sum(done), draws * len(done))
            finally:
                stop.set()
        self._progress.update(stage, sum(done), draws * len(done))
        for future in futures:
            future.result()
        return rows

    def warm_up(self, most_sweeps: int) -> int:
        """Run ever longer rounds until one can measure the autocorrelation; return the sweeps per draw."""
        sweeps, length = 1, max(100, _PILOT_DRAWS // len(self._chains))
        self.advance("Warming up", length, sweeps)
        while True:
            rows = self.advance("Warming up", length, sweeps)
            free = self._plan.watched(rows)
            # Ranks within each chain hide differences between modes, which more sweeps would not cure.
            ess = bulk_ess(free.argsort(axis=1).argsort(axis=1) * (np.ptp(free, axis=1, keepdims=True) > 0))
            lag = rows[..., 0].size / np.nan_to_num(ess, nan=np.inf).min()
            if lag < 4 * _TARGET_AUTOCORRELATION or sweeps >= most_sweeps:
                break
            sweeps = min(most_sweeps, math.ceil(sweeps * min(4, max(2, lag / (3 * _TARGET_AUTOCORRELATION)))))
        if self._leave_minor_modes(rows):
            self.advance("Warming up", length, sweeps)
        # Where memory allows only a few draws, each must count for more.
        target = _TARGET_AUTOCORRELATION / (_FOR_FEW_DRAWS if self._plan.spec.has_many_states else 1)
        return min(most_sweeps, max(1, math.ceil(sweeps * lag / target)))

    def _leave_minor_modes(self, rows: Array) -> bool:
        """Restart chains that are stuck where the posterior has no mass to speak of, from the best chain."""
        heights = self._plan.log_likelihoods(rows[:, -50 :: 25 if self._plan.spec.has_many_states else 5])
        means, spread = heights.mean(axis=1), heights.std(axis=1).max()
        stuck = np.flatnonzero(means < means.max() - _NEGLIGIBLE_MODE - 3 * spread)
        for index in stuck:
            self._chains[index].jump_to(self._chains[means.argmax()])
        self.restarted += stuck.tolist()
        return len(stuck) > 0


def most_sweeps(plan: SweepPlan) -> int:
    """The most sweeps per stored draw that a fit takes on by itself."""
    return max(1, int(_WORK_PER_DRAW / plan.work_per_sweep))


def sample_gibbs(
    spec: Spec, patterns: Patterns, seed: np.random.SeedSequence, options: Options, progress: Progress
) -> Draws:
    """Sample with ridge-aware Gibbs sweeps. Unless `thin` is given, slow chains are run for longer."""
    plan, draws, chains, sweeps = plan_sampling(spec, patterns), options.draws, options.chains, options.thin
    shares_seed, *generators = seed.spawn(chains + 1)
    members = [Chain(plan, plan.dispersed_start(rng), rng) for rng in map(np.random.default_rng, generators)]
    progress.update("Preparing", 0, 1)
    members[0].advance(0, 1)  # compiles, which is not sampling time
    runner, limit = ChainRunner(plan, members, options.busy_cores, progress), sweeps or most_sweeps(plan)
    started = time.perf_counter()
    if sweeps is None:
        sweeps = runner.warm_up(limit)
        limit = min(limit, sweeps * 2**_MOST_DOUBLINGS)
    else:
        runner.advance("Warming up", max(100, draws // 4), sweeps)
    rows = runner.advance("Sampling", draws, sweeps)
    elapsed = time.perf_counter() - started
    restarts = {"restarted_chains": np.array(runner.restarted)} if runner.restarted else {}
    while True:
        points = spec.complete(plan.points(rows.reshape(chains * draws, -1)), np.random.default_rng(shares_seed))
        result = Draws(points, chains, {"sampler": "gibbs", "thin": sweeps, "sampling_time": elapsed} | restarts)
        verdict = result.convergence(spec)
        nearly_independent = min(verdict.smallest_ess, verdict.smallest_tail_ess) > chains * draws / 2
        if verdict.converged or nearly_independent or 2 * sweeps > limit or chains * draws < 1000:
            return result
        # Double the length: keep every second draw, and add as many again at the new spacing.
        started, sweeps, kept = time.perf_counter(), 2 * sweeps, rows[:, (draws - 1) % 2 :: 2]
        rows[:, : kept.shape[1]] = kept
        rows[:, kept.shape[1] :] = runner.advance("Sampling longer", draws - kept.shape[1], sweeps)
        elapsed += time.perf_counter() - started
