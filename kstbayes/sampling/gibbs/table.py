"""The compiled sweep of each pair of parts that has one. NUTS samples the others."""

from collections.abc import Callable, Sequence

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.measurements.level_errors import LevelErrors
from kstbayes.measurements.profile_success import ProfileSuccess
from kstbayes.parameters.borrowing import CommonShares
from kstbayes.parameters.rates import Rates
from kstbayes.parameters.simplex import Simplex
from kstbayes.parameters.vector import Vector
from kstbayes.populations.free_paths import FreePaths
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import Learning
from kstbayes.populations.profiles import Profiles
from kstbayes.priors import Beta
from kstbayes.sampling.gibbs import learning_sweeps, state_sweeps, walks
from kstbayes.sampling.gibbs.chain import SweepPlan
from kstbayes.sampling.gibbs.neighbour_moves import plan_neighbours
from kstbayes.sampling.gibbs.ridge_moves import MovePlan
from kstbayes.spec.model import Spec
from kstbayes.spec.table import Table
from kstbayes.tradeoffs.level_moves import LevelMove
from kstbayes.tradeoffs.table import trade_offs

_ALPHA_RATES, _ALPHA_RATE_PER_STATE = (0.25, 0.5), 0.01  # the share of sweeps that update the concentration
_NS_PER_STEP, _NS_PER_ANSWER = 15, 2
_WALKS_FROM = 1000, 10_000_000  # states, and patterns x states


def _ragged(parts: list[Array]) -> tuple[Array, Array]:
    starts = np.cumsum([0, *map(len, parts)])
    return starts, np.ascontiguousarray(np.concatenate([np.empty((0, 2), dtype=np.int64), *parts]))


def move_plan(rates: Rates, moves: Sequence[LevelMove]) -> MovePlan:
    """Level moves for compiled code."""
    rows = [(rates.cell((m.item, m.step.level, 0)), rates.cell((m.item, m.step.new_level, 0)), m.n_free) for m in moves]
    margins = [
        rates.pairs[((rates.pairs >= row) & (rates.pairs < row + rates.shape[2])).any(axis=1)] for row, *_ in rows
    ]
    pairs = [np.concatenate([np.column_stack([own.sources, own.targets]) for own in move.steps]) for move in moves]
    return MovePlan(np.array(rows, dtype=np.int64).reshape(-1, 3), *_ragged(pairs), *_ragged(margins))


class _StatePlan(SweepPlan):
    entry = "pi"
    parameter: Simplex

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        super().__init__(spec, patterns)
        neighbours = plan_neighbours(spec.structure.states, patterns, spec.measurement.n_responses)
        # With few persons for each state, alpha is the slowest parameter and overrelaxation gains little.
        rate = 1.0 if len(neighbours.pairs) else float(np.clip(spec.n_classes * _ALPHA_RATE_PER_STATE, *_ALPHA_RATES))
        rate = max(rate, _ALPHA_RATES[1]) if spec.groups else rate
        prior = state_sweeps.StatePrior(
            self.parameter.base, self.parameter.prior.is_learned, CommonShares(spec.n_classes).shape, rate
        )
        moves, has_paths = move_plan(self.rates, trade_offs(spec)), bool(spec.population.occasions)
        self.run, self.extras = state_sweeps.run, (prior, moves, neighbours, has_paths)

    def random_population(self, rng: np.random.Generator) -> Array:
        return rng.dirichlet(np.full(self.spec.n_classes, 2.0), len(self.spec.members)).ravel()

    def packed(self, point: Point) -> Array:
        return super().packed(point) if self.parameter.hyperpriors else np.append(point["pi"], 1.0)


class _WalkPlan(_StatePlan):
    keeps_persons = True

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        SweepPlan.__init__(self, spec, patterns)
        latent, state_of = spec.population.latent  # type: ignore[attr-defined]
        prior = self.parameter.base, self.parameter.prior.is_learned
        self.walks = walks.plan_walks(latent, state_of, spec.structure.states, patterns, *prior)
        self.run, self.extras = walks.run, (self.walks,)

    def workspace(self) -> tuple[int, Array]:
        return self.rates.shape[1], np.full(len(self.walks.answers), -1, dtype=np.int32)

    def _watched(self, name: str, values: Array) -> Array:
        return values @ self.spec.population.mastery_table if name == "pi" else values

    @property
    def work_per_sweep(self) -> float:
        partners, items = self.walks.partners, np.diff(self.walks.item_starts)
        steps = (partners >= 0).mean(axis=0) @ (_NS_PER_STEP + _NS_PER_ANSWER * items)
        return float(len(self.walks.answers) * (steps + _NS_PER_ANSWER * len(self.spec.items)) + 2 * self.n_states)


class _LearningPlan(SweepPlan):
    entry = "g"
    parameter: Vector

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        super().__init__(spec, patterns)
        space, priors = spec.structure, self.parameter.priors[: len(self.parameter.priors) // len(spec.members)]
        moves = [
            (m.item, s.level, s.item, -1 if s.partner is None else s.partner, s.is_twin, m.firsts[0], m.firsts[-1])
            for m in trade_offs(spec)
            for s in [m.step]
        ]
        # EM shares this plan and reads no prior.
        shapes = [(prior.a, prior.b) if isinstance(prior, Beta) else (np.nan, np.nan) for prior in priors]
        self.learning = learning_sweeps.LearningPlan(
            np.array(np.where(space.states, 0, np.where(space.outer_fringes, 1, 2)).T, dtype=np.uint8, order="C"),
            self.parameter.group,
            np.array(np.array(shapes, dtype=float).reshape(-1, 2).T, order="C"),
            np.array(moves, dtype=np.int64).reshape(-1, 7),
            np.append(self.rates.upper, 1.0)[self.rates.group],
        )
        self.run, self.extras = learning_sweeps.run, (self.learning,)

    def random_population(self, rng: np.random.Generator) -> Array:
        return self.parameter.expand(rng.uniform(0.2, 0.8, len(self.parameter.first)))


_SWEEPS: Table[Callable[[Spec, Patterns], SweepPlan] | None] = Table(
    [
        ((FreeStates, Profiles, FreePaths), (BinaryErrors, LevelErrors, ProfileSuccess), _StatePlan),
        ((Learning,), (BinaryErrors,), _LearningPlan),
    ],
    fallback=None,
)


def _is_conjugate(spec: Spec) -> bool:
    return all(parameter.is_conjugate for parameter in spec.parameters)


def has_gibbs(spec: Spec, patterns: Patterns) -> bool:
    """Whether there is a sweep for its parts and priors. No state can be drawn for a fraction of a person."""
    return _SWEEPS[spec] is not None and _is_conjugate(spec) and patterns.weights is None


def plan_sweeps(spec: Spec, patterns: Patterns) -> SweepPlan:
    plan = _SWEEPS[spec]
    assert plan is not None
    return plan(spec, patterns)


def plan_sampling(spec: Spec, patterns: Patterns) -> SweepPlan:
    """Walks where drawing each person from all states costs too much, if steps connect them; or else the sweeps."""
    is_large = spec.n_classes >= _WALKS_FROM[0] and spec.n_classes * len(patterns.values) >= _WALKS_FROM[1]
    if (is_large or spec.has_many_states) and can_walk(spec):
        plan = _WalkPlan(spec, patterns)
        if plan.walks.is_connected or spec.has_many_states:
            return plan
    return plan_sweeps(spec, patterns)


def can_walk(spec: Spec) -> bool:
    """Walks take one group at one occasion, and rates that rule out no answer."""
    has_zeros = any(np.isin(values, (0, 1)).any() for values in spec.constants().values())
    return _SWEEPS[spec] is _StatePlan and spec.plain is spec and _is_conjugate(spec) and not has_zeros
