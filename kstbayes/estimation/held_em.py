"""Accelerated EM for free state probabilities, with one quantity held if asked."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.ascent import Ascent
from kstbayes.estimation.climbing import Hold, Summit
from kstbayes.estimation.em import FLOOR
from kstbayes.estimation.held_sums import HeldSums, held_shares, hold_sums
from kstbayes.likelihood.kernel import compiled
from kstbayes.parameters.rate_draws import RatePlan, update_pressed_rates, update_rates
from kstbayes.sampling.gibbs.groups import GroupData, expect_groups
from kstbayes.sampling.gibbs.table import plan_sweeps
from kstbayes.spec.model import Spec

_HOLDING_WEIGHT = 1e6  # made-up answers for each person, which outvote the data on a held rate
_NEAREST_END = 1e-9
_HOLD_CYCLES, _MAXIMUM_CYCLES = 150, 600  # of three EM steps each
_HOLD_PRECISION = 1e-3  # a cycle's gain, as a share of the distance from the threshold
_LEAST_DISTANCE = 0.2
_MAXIMUM_PRECISION = 1e-6
_SEARCH_WORK, _STEPS_TO_MAXIMUM = 2e8, 200  # roughly nanoseconds for all starts, and the steps of each
# EM never leaves 0, and leaves values near it too slowly, so each start is moved inwards by a few persons' worth.
_PERSONS_PER_STATE, _PERSONS_PER_RATE, _MOST_SMOOTHING = 0.2, 1.0, 0.05
# Of more states than this most are empty at a maximum, and a held climb leaves those out until they would grow.
_ALL_STATES_UP_TO, _MOST_ROUNDS = 256, 4
_SOMEBODY, _NOBODY, _GROWTH = 0.01, 1e-12, 1.01  # persons; a probability; its factor in one step


class _Held(NamedTuple):
    cell: int  # of the error matrices, or -1
    row: Array  # the free cells of its row
    value: float
    sums: HeldSums


@compiled
def _step(
    rng: np.random.Generator, source: Array, target: Array, data: GroupData, rates: RatePlan, held: _Held
) -> float:
    """One EM step between vectors of cells followed by pi. Returns the log-likelihood at `source`.

    `source` may break the restrictions, but what `target` holds beforehand must keep them.
    """
    n_states = data.levels.shape[1] * len(data.matrices)
    height, by_state, by_cell = expect_groups(source[-n_states:], source, len(rates.power), rates.n_responses, data)
    persons = by_state.sum()
    if not np.isfinite(height):
        return -np.inf
    if held.cell >= 0:
        room = others = 0.0
        for cell in held.row:
            room, others = room + target[cell], others + (by_cell[cell] + _NEAREST_END) * (cell != held.cell)
        for cell in held.row:
            rest = max(room - held.value, _NEAREST_END) * (by_cell[cell] + _NEAREST_END) / others
            by_cell[cell] += _HOLDING_WEIGHT * persons * (held.value if cell == held.cell else rest)
    if held.cell >= 0 and rates.n_responses > 2:  # updates of one rate at a time would take many steps to get there
        update_pressed_rates(rng, target, by_cell, rates, np.bool_(True), held.cell)
    update_rates(rng, target, by_cell, rates, np.bool_(True))
    for cell in range(len(by_cell)):
        target[cell] = max(target[cell], FLOOR) if target[cell] > 0 else 0.0
    for i in range(len(rates.members)):
        target[rates.members[i, 0]] = max(target[rates.members[i, 0]], FLOOR)
    for c in range(n_states):
        by_state[c] = max(by_state[c], FLOOR)
    held_shares(target[-n_states:], by_state, held.sums)
    return height


@compiled
def _leap(
    leap: Array, start: Array, first: Array, second: Array, longest: float, rates: RatePlan, data: GroupData
) -> bool:
    """Extrapolate two EM steps (SQUAREM), in square roots so that all stays positive. True if `longest` binds."""
    speed = bend = 0.0
    for i in range(len(leap)):
        speed += (np.sqrt(first[i]) - np.sqrt(start[i])) ** 2
        bend += (np.sqrt(second[i]) - 2 * np.sqrt(first[i]) + np.sqrt(start[i])) ** 2
    length = min(longest, max(1.0, np.sqrt(speed / (bend + 1e-300))))
    for i in range(len(leap)):
        root = (1 - length) ** 2 * np.sqrt(start[i]) + 2 * length * (1 - length) * np.sqrt(first[i])
        leap[i] = (root + length**2 * np.sqrt(second[i])) ** 2
    n_rows, n_states = len(rates.power) // rates.n_responses, data.levels.shape[1]
    for row in range(n_rows + len(data.matrices)):
        size = rates.n_responses if row < n_rows else n_states
        begin = row * size if row < n_rows else len(leap) - (row - n_rows + 1) * size
        shares = leap[begin : begin + size]
        total = 0.0
        for share in shares:
            total += share
        for i in range(len(shares)):
            shares[i] /= total
    return length == longest


@compiled
def _climb(
    rng: np.random.Generator, at: Array, data: GroupData, rates: RatePlan, held: _Held, threshold: float
) -> tuple[Array, float]:
    """The last point and its log-likelihood. Without a `threshold` (NaN) it runs to a maximum's precision."""
    _step(rng, at.copy(), at, data, rates, held)
    best, best_height, fallback, leap, longest, calm = at, -np.inf, at, np.empty(len(at)), 4.0, 0
    for _ in range(_MAXIMUM_CYCLES if np.isnan(threshold) else _HOLD_CYCLES):
        first = at.copy()
        height = _step(rng, at, first, data, rates, held)
        if not height >= best_height:  # the leap went too far; go on from the plain steps before it
            at, first, longest = fallback, fallback.copy(), max(2.0, longest / 4)
            height = _step(rng, at, first, data, rates, held)
        distance = max(abs(height - threshold), _LEAST_DISTANCE)
        precision = _MAXIMUM_PRECISION if np.isnan(threshold) else _HOLD_PRECISION * distance
        calm = 0 if height - best_height > precision else calm + 1
        best, best_height = at, height
        if calm == 2 or not np.isfinite(height):
            break
        fallback = first.copy()
        _step(rng, first, fallback, data, rates, held)
        longest *= 3 if _leap(leap, at, first, fallback, longest, rates, data) else 1
        at = fallback.copy()
        if _step(rng, leap, at, data, rates, held) == -np.inf:
            at = fallback
    return best, best_height


class HeldEM:
    """The `Climber` of the BLIM, the skill models and the PoLIM."""

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        plan = plan_sweeps(spec, patterns)
        self._rates = plan.rates
        self._spec, self._data, self._patterns = spec, plan.data, patterns
        self._free = _Held(-1, np.empty(0, dtype=np.int64), 0.0, self._sums(np.zeros(plan.n_states), 0.0))
        self._rng = np.random.default_rng(0)  # the compiled updates take one, but maximise without it
        self.n_starts = int(np.clip(_SEARCH_WORK / (_STEPS_TO_MAXIMUM * plan.work_per_sweep), 6, 24))

    def _sums(self, counted: Array, value: float) -> HeldSums:
        return hold_sums(counted.reshape(len(self._spec.members), -1), value)

    @cached_property
    def _general(self) -> Ascent:
        return Ascent(self._spec, self._patterns)

    def maximise(self, start: Point) -> Summit:
        return self._climb_all(start, self._free, np.nan)

    def hold(self, start: Summit, hold: Hold) -> Summit:
        spec, rates = self._spec, self._rates
        cells = rates.by_block(np.arange(len(rates.offset)).reshape(rates.shape))
        if hold.block.name in cells:
            cell, value = int(cells[hold.block.name][hold.entry]), np.clip(hold.value, _NEAREST_END, 1 - _NEAREST_END)
            row = cell - cell % rates.shape[2] + np.arange(rates.shape[2])
            held = self._free._replace(cell=cell, row=row[rates.is_free.flat[row]], value=float(value))
        elif (counted := spec.states_counted(hold.block.name, hold.entry, hold.side)) is not None:
            held = self._free._replace(sums=self._sums(counted, hold.value))
        else:
            return self._general.hold(start, hold)
        if spec.n_classes > _ALL_STATES_UP_TO:
            return self._summit(*self._climb_occupied(self._vector(start.point, _NOBODY), held, hold.threshold))
        return self._climb_all(start.point, held, hold.threshold)

    @property
    def _smoothing(self) -> float:
        return min(_MOST_SMOOTHING / self._spec.n_classes, _PERSONS_PER_STATE / self._data.mass.sum())

    def _vector(self, start: Point, smoothing: float) -> Array:
        rates, inwards = self._rates, min(_MOST_SMOOTHING, _PERSONS_PER_RATE / self._data.mass.sum())
        error = rates.expand((1 - inwards) * rates.free(start["error"]) + inwards * rates.start).clip(0)
        pi = (start["pi"].clip(0) + smoothing).reshape(-1, self._spec.n_classes)
        return np.concatenate([rates.likelihood_cells(error), (pi / pi.sum(axis=1, keepdims=True)).ravel()])

    def _summit(self, at: Array, height: float) -> Summit:
        spec, rates = self._spec, self._rates
        error, pi = at[: len(rates.offset)].reshape(rates.shape), at[-spec.n_classes * len(spec.members) :]
        return Summit(spec.neutral() | {"error": error, "pi": pi}, height)

    def _climb_all(self, start: Point, held: _Held, threshold: float) -> Summit:
        at = self._vector(start, self._smoothing)
        return self._summit(*_climb(self._rng, at, self._data, self._rates.plan, held, threshold))

    def _climb_occupied(self, at: Array, held: _Held, threshold: float) -> tuple[Array, float]:
        """Leaving states out can only lower the height, so a refusal stands only once none of them would grow."""
        data, plan, shape = self._data, self._rates.plan, (len(self._spec.members), self._spec.n_classes)
        n_cells = len(at) - shape[0] * shape[1]
        pi, height = at[n_cells:].reshape(shape), -np.inf
        _step(self._rng, at.copy(), at, data, plan, held)
        is_kept = (pi * data.mass.sum() > _SOMEBODY).any(axis=0)
        for attempt in range(_MOST_ROUNDS):
            _step(self._rng, at, stepped := at.copy(), data, plan, held)
            growth = stepped[n_cells:].reshape(shape) / pi
            if attempt and not (growth > _GROWTH)[pi < self._smoothing * _SOMEBODY].any():
                break
            is_kept |= (growth > 1).any(axis=0)
            own = np.where(growth > 1, pi.clip(self._smoothing), pi)[:, is_kept]
            start = np.concatenate([at[:n_cells], (own / own.sum(axis=1, keepdims=True)).ravel()])
            sums = held.sums._replace(cell_of=held.sums.cell_of.reshape(shape)[:, is_kept].ravel())
            fewer = data._replace(levels=np.ascontiguousarray(data.levels[:, is_kept]))
            end, height = _climb(self._rng, start, fewer, plan, held._replace(sums=sums), threshold)
            at[:n_cells], pi[:] = end[:n_cells], _NOBODY
            pi[:, is_kept] = end[n_cells:].reshape(shape[0], -1).clip(_NOBODY)
            if height >= threshold:
                break
        return at, height
