"""Run NUTS on a compiled density, with one dense metric that all chains learn together."""

import time
from collections.abc import Callable

import numpy as np

from kstbayes.arrays import Array
from kstbayes.data.patterns import Patterns
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.populations.curves import IndependentItems
from kstbayes.progress import Progress, in_threads
from kstbayes.sampling.draws import Draws
from kstbayes.sampling.hamiltonian import STATISTICS
from kstbayes.sampling.item_curves import CurveDensity
from kstbayes.sampling.options import Options
from kstbayes.spec.model import Spec
from kstbayes.spec.table import Table

_TUNE = 200
_ROUNDS = (0.05, 0.15, 0.3, 0.55, 0.8)  # of the warm-up, after each of which the metric is renewed
_FIRST_STEP, _EARLY_DEPTH, _MOST_DEPTH = 0.2, 5, 10
_SHRINKAGE = 5.0  # draws' worth of the earlier metric
_BLOCK_WORK, _USUAL_STEPS = 3e8, 10  # nanoseconds between chances to show progress and to notice an interrupt

DENSITIES: Table[Callable[[Spec, Patterns], CurveDensity | None]] = Table(
    [((IndependentItems,), (BinaryErrors,), CurveDensity.of)], fallback=lambda spec, patterns: None, with_groups=[]
)


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-300) ** exponent @ vectors.T


def _renewed(root: Array, x: Array, gradients: Array) -> Array:
    """The root of the metric under which draws and gradients have the same covariance, from (chain, draw, size).

    For a normal density that is its own covariance, in the directions that even a few draws span.
    """
    spreads = []
    for own in (x @ np.linalg.inv(root).T, gradients):
        centred = (own - own.mean(axis=1, keepdims=True)).reshape(-1, len(root))
        spreads.append(centred.T @ centred + _SHRINKAGE * np.eye(len(root)))
    half, inverse_half = _power(spreads[1], 1 / 2), _power(spreads[1], -1 / 2)
    return np.ascontiguousarray(root @ inverse_half @ _power(half @ spreads[0] @ half, 1 / 4))


class _Chains:
    def __init__(
        self, density: CurveDensity, seed: np.random.SeedSequence, options: Options, progress: Progress
    ) -> None:
        self._density, self._cores, self._progress = density, options.busy_cores, progress
        self._generators = list(map(np.random.default_rng, seed.spawn(options.chains)))
        self._positions = [density.start(rng) for rng in self._generators]
        self.root, self.step_size = np.diag(density.scales), _FIRST_STEP

    def advance(self, length: int, target: float, most_depth: int) -> Array:
        """(chain, draw, column) rows of `transitions`."""
        out = np.empty((len(self._positions), length, 2 * len(self.root) + len(STATISTICS)))

        def work(chain: int) -> None:
            start = self._generators[chain], self._positions[chain], self.root, self.step_size
            self._density.run(*start, target, most_depth, out[chain])

        in_threads(work, range(len(out)), self._cores, lambda: None)
        return out

    def warm_up(self, tune: int, target: float) -> None:
        size, ends = len(self.root), np.unique(np.ceil(tune * np.array([0, *_ROUNDS, 1])).astype(int))
        for number, length in enumerate(np.diff(ends).tolist()):
            self._progress.update("Warming up", int(ends[number]), tune)
            rows = self.advance(length, target, _EARLY_DEPTH if number < 2 else _MOST_DEPTH)
            steps = rows[:, length // 2 :, 2 * size + STATISTICS.index("step_size")]
            self.step_size = float(np.exp(np.log(steps).mean()))
            if ends[number + 1] < tune:
                self.root = _renewed(self.root, rows[..., :size], rows[..., size : 2 * size])

    def sample(self, length: int) -> Array:
        block, parts = max(1, int(_BLOCK_WORK / (_USUAL_STEPS * self._density.work))), []
        for done in range(0, length, block):
            self._progress.update("Sampling", done, length)
            parts.append(np.delete(self.advance(min(block, length - done), np.nan, _MOST_DEPTH), self._gradients, -1))
        self._progress.update("Sampling", length, length)
        return np.concatenate(parts, axis=1)

    @property
    def _gradients(self) -> slice:
        return slice(len(self.root), 2 * len(self.root))


def sample_density(density: CurveDensity, seed: np.random.SeedSequence, options: Options, progress: Progress) -> Draws:
    """Keep every `thin`-th draw."""
    chains, thin = (
        _Chains(density, np.random.SeedSequence(seed.generate_state(4)), options, progress),
        options.thin or 1,
    )
    progress.update("Preparing", 0, 1)
    chains.advance(0, np.nan, _MOST_DEPTH)  # compiles, which is not sampling time
    started = time.perf_counter()
    chains.warm_up(options.tune or _TUNE, options.target_accept or np.nan)
    rows = chains.sample(options.draws * thin).reshape(options.chains, options.draws, thin, -1)
    stats = {name: rows[..., -1, density.size + i] for i, name in enumerate(STATISTICS) if name != "acceptance"}
    for name in ("diverging", "reached_max_treedepth"):
        stats[name] = rows[..., density.size + STATISTICS.index(name)].any(axis=2)
    stats |= {name: stats[name].astype(int) for name in ("depth", "n_steps")}
    attrs = {"sampler": "nuts", "sampling_time": time.perf_counter() - started, "thin": thin}
    points = density.points(rows[..., -1, : density.size].reshape(-1, density.size))
    return Draws(points, options.chains, attrs | {"target_accept": options.target_accept}, stats)
