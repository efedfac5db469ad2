"""Error matrices as an affine function of free rates, restricted to a polytope.

One description serves the BLIM's beta and eta, IRT's d and c, the PoLIM and G-DINA. A *cell* is an
entry of the flattened (item, level, response) array. In each row one cell, the remainder, makes it sum to one.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kstbayes.arrays import Array, Point
from kstbayes.backends import TINY, Backend, Tensor, Tensors
from kstbayes.errors import InputError, listing
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.rate_draws import RatePlan, draw_prior_rates
from kstbayes.parameters.rate_edges import plan_clusters
from kstbayes.parameters.rate_orders import plan_orders
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import indices_by_prior
from kstbayes.priors import Beta, ScalarPrior

type Entry = tuple[int, int, int]  # item, level, response

_PRIOR_SWEEPS = 30


class RatePrior(NamedTuple):
    """The Dirichlet concentrations of a rate and of its row's remainder, and its limits."""

    own: float
    rest: float
    lowest: float = 0.0
    highest: float = 1.0


class Rates(Parameter):
    """The error matrices of all items.

    Parameters
    ----------
    rows : (item, level, response) bool
        The entries that exist. A level that no state has gets an empty row.
    labels
        The entries that users can name.
    orders
        For each item, rows (level, response, level, response): the first entry exceeds the second.
    """

    name, ndim, is_conjugate = "error", 3, True
    variable = "free_rates", ("free_rate",)
    other_priors: Mapping[ScalarPrior, list[int]] = {}  # those that are no power of the cells, with their rates

    def __init__(
        self,
        rows: Array,
        labels: Mapping[Entry, str],
        settings: Settings,
        orders: Sequence[Array],
        rule: str,
    ) -> None:
        self.shape, self.exists, self.orders, self.rule = rows.shape, rows, orders, rule
        self.labels, self.settings = labels, settings
        certain = np.eye(rows.shape[2])[np.arange(rows.shape[1]).clip(max=rows.shape[2] - 1)]
        offset = np.where(rows.any(axis=2, keepdims=True), 0.0, certain)
        for entry, label in labels.items():
            offset[entry] = settings.fixed.get(label, 0.0)
        remainder = self._choose_remainders(offset, settings)
        entries = sorted((e for e in labels if remainder.get(e[:2]) != e), key=self.turn_of)
        groups = [[entries[i] for i in group] for group in settings.groups([labels[e] for e in entries])]
        self.tied_entries, self.free_labels = groups, [labels[group[0]] for group in groups]
        self.first = np.array([self.cell(group[0]) for group in groups], dtype=int)
        self.offset = offset.ravel()
        self.direction = np.zeros((offset.size, len(groups)))
        self.power, self.lower, self.upper = np.zeros(offset.size), np.zeros(len(groups)), np.ones(len(groups))
        self.group = np.full(offset.size, -1)
        self._members = [[(self.cell(e), self.cell(remainder[e[:2]])) for e in group] for group in groups]
        sharing = np.ones(offset.size)
        for index, (group, members) in enumerate(zip(groups, self._members, strict=True)):
            for rest in {rest for _, rest in members}:
                sharing[rest] = max(sharing[rest], len({rest for _, rest in members}))
            for entry, (cell, rest) in zip(group, members, strict=True):
                own, other, self.lower[index], self.upper[index] = self.prior_of(group, [entry, remainder[entry[:2]]])
                self.direction[[cell, rest], index] += 1, -1
                # Tied entries share one prior; it is not counted once for each of them.
                self.group[cell], self.power[cell], self.power[rest] = index, (own - 1) / len(group), other - 1
        self.power /= sharing
        self.is_free = self.direction.any(axis=1).reshape(self.shape)
        self._sparse_direction = sparse.csr_array(self.direction)
        self._set_margins()

    @abstractmethod
    def prior_of(self, group: list[Entry], pair: list[Entry]) -> RatePrior:
        """The prior for a group of tied entries, given one of them and its row's remainder."""

    def turn_of(self, entry: Entry) -> tuple[int, ...]:
        """A key that puts each rate after those that bound it from above: by default, after nearer responses."""
        return abs(entry[1] - entry[2]), entry[1]

    def typical(self, entry: Entry) -> float:
        """A value from which to start."""
        return 0.3 ** abs(entry[1] - entry[2]) / self.shape[1]

    def set_priors(self, priors: list[ScalarPrior]) -> None:
        """For rates that each have a prior of their own."""
        self.priors = priors
        self.other_priors = {own: rates for own, rates in indices_by_prior(priors).items() if not isinstance(own, Beta)}
        self.is_conjugate = not self.other_priors

    def matrices(self, n_groups: int) -> Array:
        """(group, item): the matrix by which each group answers each item."""
        return np.tile(np.arange(self.shape[0]), (n_groups, 1))

    def cell(self, entry: Sequence[int]) -> int:
        """Position of an entry in the flattened array."""
        return int((entry[0] * self.shape[1] + entry[1]) * self.shape[2] + entry[2])

    def _choose_remainders(self, offset: Array, settings: Settings) -> dict[tuple[int, ...], Entry]:
        constrained = set(settings.fixed).union(*settings.tied)
        remainder: dict[tuple[int, ...], Entry] = {}
        for q, u in np.argwhere(self.exists.any(axis=2)).tolist():
            row = [(q, u, r) for r in sorted(np.flatnonzero(self.exists[q, u]).tolist(), key=lambda r: abs(r - u))]
            named = [self.labels[entry] for entry in row if entry in self.labels]
            loose = sorted(
                (own for own in row if self.labels.get(own) not in constrained), key=self.labels.__contains__
            )
            rest = 1 - offset[q, u].sum()
            if not loose and not all(label in settings.fixed for label in named):
                raise InputError(f"{listing(named)} sum to 1, so leave one of them neither fixed nor tied.")
            if rest < -1e-9 or (not loose and rest > 1e-9):
                raise InputError(f"{listing(named)} must sum to 1, which their fixed values rule out.")
            if loose:
                remainder[q, u], offset[loose[0]] = loose[0], max(rest, 0.0)
        return remainder

    def _set_margins(self) -> None:
        """Write each inequality as one cell exceeding another; the constant `ends` follow the real cells."""
        size = len(self.offset)
        raised = np.flatnonzero(self.lower > 0)
        self.ends = np.concatenate([[0.0], self.upper, self.lower[raised]])
        pairs = [(cell, size) for cell in np.flatnonzero(self.is_free).tolist()]
        for q, own in enumerate(self.orders):
            for u, r, v, s in own:
                high, low = self.cell((q, u, r)), self.cell((q, v, s))
                if self.is_free.flat[high] or self.is_free.flat[low]:
                    pairs.append((high, low))
                elif self.offset[high] <= self.offset[low] > 0 or (u == r and self.offset[high] == 0):
                    named = [label for entry, label in self.labels.items() if entry[0] == q]
                    raise InputError(f"The fixed values of {listing(named)} break {self.rule}.")
        padded = np.vstack([self.direction, np.zeros((len(self.ends), len(self.first)))])
        pairs = [(high, low) for high, low in pairs if (padded[high] != padded[low]).any()]
        self.n_restrictions = len(pairs)  # the remaining margins belong to the prior, not to the model
        pairs += [(size + 1 + index, self.first[index]) for index in np.flatnonzero(self.upper < 1).tolist()]
        pairs += [(self.first[index], size + 1 + len(self.first) + k) for k, index in enumerate(raised.tolist())]
        self.pairs = np.array(pairs, dtype=np.int64).reshape(-1, 2)
        self.margin_direction = padded[self.pairs[:, 0]] - padded[self.pairs[:, 1]]
        self.margin_offset = self.margins(self.offset.reshape(self.shape))
        self.start = self._interior_rates()

    def _interior_rates(self) -> Array:
        rates = np.array([self.typical(group[0]) for group in self.tied_entries])
        rates = np.where(self.upper < 1, np.minimum(rates, self.upper / 2), rates)
        rates = np.where(rates > self.lower, rates, 0.9 * self.lower + 0.1 * self.upper)
        if (self.margin_offset + self.margin_direction @ rates > 0).all():
            return rates
        from scipy.optimize import linprog

        system = np.column_stack([-self.margin_direction, np.ones(len(self.pairs))])
        best = linprog(np.append(np.zeros(len(rates)), -1), A_ub=system, b_ub=self.margin_offset)
        if not best.success or best.x[-1] < 1e-9:
            raise InputError(
                f"The fixed and tied values and the priors leave no room for error rates that satisfy {self.rule}."
            )
        return best.x[:-1]

    def expand(self, rates: Array) -> Array:
        flat = rates.reshape(int(np.prod(rates.shape[:-1])), -1) @ self._sparse_direction.T
        return (self.offset + flat).reshape(*rates.shape[:-1], *self.shape)

    def free(self, error: Array) -> Array:
        return _cells(error)[..., self.first]

    def pull_back(self, d_error: Array) -> Array:
        """A gradient in the free rates from one in the error matrices."""
        flat = d_error.reshape(-1, len(self.offset)) @ self._sparse_direction
        return flat.reshape(*d_error.shape[:-3], len(self.first))

    def margins(self, error: Array) -> Array:
        """Numbers that are all positive inside the polytope, the priors' limits last."""
        constants = np.broadcast_to(self.ends, (*error.shape[:-3], len(self.ends)))
        cells = np.concatenate([_cells(error), constants], axis=-1)
        return cells[..., self.pairs[:, 0]] - cells[..., self.pairs[:, 1]]

    def slack(self, error: Array) -> Array:
        return self.margins(error)[..., : self.n_restrictions]

    @property
    def restrictions(self) -> tuple[Array, Array]:
        return self.margin_direction[: self.n_restrictions], self.margin_offset[: self.n_restrictions]

    @cached_property
    def order(self) -> Array:
        orders = self.plan.orders
        pairs = np.column_stack([np.repeat(np.arange(len(self.first)), np.diff(orders.link_start)), orders.links[:, 0]])
        return pairs[orders.links[:, 2] == 1]

    def interior(self, free: Array) -> Array:
        return self.start

    def at_restriction(self, values: Array, near: float) -> dict[str, Array]:
        tight = self.pairs[: self.n_restrictions][self.slack(values) < near]
        cells = np.isin(np.arange(len(self.offset)), tight[tight[:, 1] < len(self.offset)]).reshape(self.shape)
        if self.shape[2] == 2:  # either cell of a row stands for its rate
            cells = cells | cells[..., ::-1]
        return self.by_block(cells)

    @abstractmethod
    def by_block(self, cells: Tensor) -> Tensors:
        """The entries of each block in (..., item, level, response) arrays."""

    @abstractmethod
    def label_of(self, item: int, level: int, other: int) -> str:
        """The label of the rate that a move of one row towards another changes most directly."""

    def report(self, point: Tensors, xp: Backend) -> Tensors:
        return self.by_block(point[self.name])

    def remarks(self) -> list[str]:
        is_joint = self.is_free.any(axis=2).all(axis=1).any()
        return [f"The priors of the error rates are truncated jointly to {self.rule}."] if is_joint else []

    def constants(self) -> dict[str, Array]:
        return self.by_block(np.where(self.is_free, np.nan, self.offset.reshape(self.shape)))

    def log_prior(self, point: Point) -> Array:
        cells, shaped, limited = _cells(point[self.name]), np.flatnonzero(self.power), self.upper < 1
        density = np.log(cells[..., shaped].clip(TINY)) @ self.power[shaped]
        for prior, rates in self.other_priors.items():
            density = density + prior.log_density(cells[..., self.first[rates]]).sum(axis=-1)
        return np.where((cells[..., self.first[limited]] <= self.upper[limited]).all(axis=-1), density, -np.inf)

    def is_alone(self, entry: Entry) -> bool:
        """Whether an entry is a free rate that is tied to no other."""
        group = self.group[self.cell(entry)]
        return group >= 0 and len(self._members[group]) == 1

    def free_in_row(self, item: int, level: int, other: int) -> int:
        """How many free rates a move of one row towards another changes; 0 if constraints forbid the move."""
        for r in np.flatnonzero(self.exists[item, level]).tolist():
            own, theirs = self.cell((item, level, r)), self.cell((item, other, r))
            if self.is_free.flat[own]:
                if self.group[own] >= 0 and not self.is_alone((item, level, r)):
                    return 0
            elif self.is_free.flat[theirs] or self.offset[own] != self.offset[theirs]:
                return 0
        return max(0, int(self.is_free[item, level].sum()) - 1)

    @cached_property
    def plan(self) -> RatePlan:
        """The same description as flat arrays, for compiled code."""
        members = [(index, cell, rest) for index, own in enumerate(self._members) for cell, rest in own]
        table = np.array(members, dtype=np.int64).reshape(-1, 3)
        margins = sparse.csr_array(self.margin_direction.T)
        orders = plan_orders(self.margin_direction, self.margin_offset, self.shape[2] == 2)
        is_other = ~self.margin_direction[:, orders.rates].any(axis=1)
        return RatePlan(
            np.searchsorted(table[:, 0], np.arange(len(self.first) + 1)),
            np.column_stack([table[:, 1:], -self.direction[table[:, 2], table[:, 0]]]).astype(np.int64),
            margins.indptr.astype(np.int64),
            np.column_stack([self.pairs[margins.indices], margins.data]).astype(np.int64),
            self.power,
            self.shape[2],
            plan_clusters(self.pairs[is_other], self.margin_direction[is_other], len(self.offset), self.start),
            orders,
        )

    def working_cells(self, error: Array) -> Array:
        """One set of error matrices with the constants behind it, as compiled code changes it in place."""
        return np.concatenate([error.ravel(), self.ends])

    def likelihood_cells(self, error: Array) -> Array:
        """The `working_cells` without the priors' limits, which do not bind the likelihood."""
        return np.concatenate([error.ravel(), [0.0], np.ones(len(self.upper)), np.zeros((self.lower > 0).sum())])

    def draw_prior(self, rng: np.random.Generator, size: int) -> Point:
        if self.is_conjugate:
            draws = draw_prior_rates(rng, self.working_cells(self.expand(self.start)), self.plan, size)
            return {self.name: draws.reshape(size, *self.shape)}
        # A chain for each draw. A rate's own prior proposes, so whatever keeps the restrictions is accepted.
        free = np.tile(self.start, (size, 1))
        margins = self.margin_offset + free @ self.margin_direction.T
        for _ in range(_PRIOR_SWEEPS):
            for index, (prior, slopes) in enumerate(zip(self.priors, self.margin_direction.T, strict=True)):
                own, change = np.flatnonzero(slopes), prior.draw(rng, size) - free[:, index]
                change *= (margins[:, own] + np.outer(change, slopes[own]) > 0).all(axis=1)
                free[:, index] += change
                margins[:, own] += np.outer(change, slopes[own])
        return {self.name: self.expand(free)}


def _cells(error: Array) -> Array:
    return error.reshape(*error.shape[:-3], int(np.prod(error.shape[-3:])))
