"""Gibbs chains: a model and its data as the arrays that the compiled sweeps take."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.likelihood.lanes import LANES
from kstbayes.parameters.rates import Rates
from kstbayes.parameters.simplex import Simplex
from kstbayes.parameters.vector import Vector
from kstbayes.sampling.gibbs.groups import GroupData
from kstbayes.sampling.gibbs.learning_sweeps import NO_LEARNING
from kstbayes.spec.answers import pattern_log_likelihood
from kstbayes.spec.model import Spec

# What one sweep costs.
_PASSES_OVER_A_NODE = 4  # its table row is filled, and its tally collected
_DRAWS_PER_STATE = 4  # the most that one pattern takes, however many persons have it
_NS_PER_DRAW, _STATES_SEARCHED_PER_NS = 15, 10
_NS_PER_STATE, _NS_PER_STATE_AND_ITEM, _NS_PER_ITEM = 100, 5, 200
_NS_PER_ORDERED_RATE = 500
_PRIOR_SHARE = 0.3  # in the error rates of a start


class SweepPlan(ABC):
    """What all chains of one fit share. The population is one vector, which follows the error cells in each row."""

    run: Any  # the compiled sweeps
    extras: tuple[Any, ...]  # their last arguments
    learning = NO_LEARNING
    keeps_persons = False  # whether their states last from sweep to sweep
    entry: str  # of a point, that the population's vector starts with

    def __init__(self, spec: Spec, patterns: Patterns) -> None:
        rates, parameter = spec.parameters
        assert isinstance(rates, Rates) and isinstance(parameter, Simplex | Vector)
        self.parameter = parameter
        self.spec, self.rates, self._patterns = spec, rates, patterns

    @cached_property
    def data(self) -> GroupData:
        spec, rates = self.spec, self.rates
        matrices = rates.matrices(len(spec.members))[:, np.arange(len(spec.items)) % len(spec.plain.items)]
        return GroupData.of(spec.structure.states, self._patterns, matrices, rates.shape[1])

    def workspace(self) -> tuple[Any, Any]:
        """What `run` reads of the data, and the memory that is one chain's own."""
        return self.data, self.data.workspace(self.rates.shape[2])

    @abstractmethod
    def random_population(self, rng: np.random.Generator) -> Array:
        """Dispersed values of its `entry`."""

    @property
    def _hyperparameters(self) -> dict[str, int]:
        """The sizes of the entries that follow it."""
        coords = self.parameter.hyper_coords
        return {name: len(coords[name][1]) if name in coords else 1 for name in self.parameter.hyperpriors}

    @property
    def _typical(self) -> Point:
        """Their values at a start: 1 for alpha, and even shares."""
        shares = 1 / self.spec.n_classes if self.parameter.n_simplices else 0.5
        return {
            x: np.full(size, shares if x in self.parameter.hyper_coords else 1.0)
            for x, size in self._hyperparameters.items()
        }

    def watched(self, rows: Array) -> Array:
        """The columns of rows that must mix: the rates, the population and alpha, but not what groups borrow from."""
        found = self.unpacked(rows[..., len(self.rates.offset) :])
        parts = (self._watched(name, own) for name, own in found.items() if name not in self.parameter.hyper_coords)
        return np.concatenate([rows[..., self.rates.first], *parts], axis=-1)

    def _watched(self, name: str, values: Array) -> Array:
        return values

    def packed(self, point: Point) -> Array:
        """The population's vector."""
        return np.concatenate([point[self.entry], *(point.get(x, self._typical[x]) for x in self._hyperparameters)])

    def unpacked(self, population: Array) -> Point:
        """The inverse of `packed`."""
        sizes = {self.entry: len(self.parameter.block.labels)} | self._hyperparameters
        return dict(zip(sizes, np.split(population, np.cumsum(list(sizes.values())), axis=-1), strict=False))

    @property
    def n_states(self) -> int:
        """Of all groups."""
        return self.spec.n_classes * len(self.spec.members)

    @property
    def work_per_sweep(self) -> float:
        """Roughly nanoseconds. It is a count, not a timing, so that a seed always gives the same draws."""
        n_items, n_states = self.data.levels.shape
        tables = (self.data.rows.size + _PASSES_OVER_A_NODE * len(self.data.nodes)) * (1 + n_states / LANES)
        draws = np.minimum(self.data.counts, _DRAWS_PER_STATE * n_states).sum()
        updates = self.n_states * (_NS_PER_STATE + _NS_PER_STATE_AND_ITEM * n_items) + _NS_PER_ITEM * n_items
        updates += _NS_PER_ORDERED_RATE * len(self.rates.plan.orders.rates)
        return float(tables + draws * (_NS_PER_DRAW + n_states / _STATES_SEARCHED_PER_NS) + updates)

    def dispersed_start(self, rng: np.random.Generator) -> Point:
        """Small random error rates, so that states mean what they should, and a random population."""
        drawn = self.spec.draw_prior(rng, 1)["error"][0]
        error = (1 - _PRIOR_SHARE) * self.rates.expand(self.rates.start) + _PRIOR_SHARE * drawn
        return {"error": error, self.entry: self.random_population(rng)}

    def points(self, rows: Array) -> Point:
        """The points in rows that `Chain.advance` returned."""
        cells, population = np.split(rows, [len(self.rates.offset)], axis=-1)
        # Rebuilding from the free rates keeps fixed and tied entries exact.
        return {"error": self.rates.expand(cells[..., self.rates.first]).clip(0)} | self.unpacked(population)

    def log_likelihoods(self, rows: Array) -> Array:
        """The log-likelihood at each of such rows."""
        return pattern_log_likelihood(self.spec, self._patterns)(self.points(rows)) @ self._patterns.mass


class Chain:
    """The state of one chain."""

    def __init__(self, plan: SweepPlan, start: Point, rng: np.random.Generator) -> None:
        self._plan, self._rng = plan, rng
        self.cells, self.population = plan.rates.working_cells(start["error"]), plan.packed(start)
        self._data, self.work = plan.workspace()

    def jump_to(self, other: Chain) -> None:
        """Continue from where another chain is."""
        self.cells[:], self.population[:] = other.cells, other.population
        self.work = copy.deepcopy(other.work) if self._plan.keeps_persons else self.work

    def advance(self, draws: int, sweeps: int) -> Array:
        """A row for each of `draws` draws, `sweeps` sweeps apart."""
        plan, rates = self._plan, self._plan.rates
        out = np.empty((draws, len(rates.offset) + len(self.population)))
        plan.run(self._rng, self.cells, self.population, sweeps, out, self._data, self.work, rates.plan, *plan.extras)
        return out
