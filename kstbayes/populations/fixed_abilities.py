"""One ability parameter for each person."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from kstbayes.arrays import Array, Point
from kstbayes.backends import Tensor, Tensors
from kstbayes.limits import MAX_FIXED_PERSONS, require_within
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.person_vector import PersonVector
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.populations.abilities import CENTRE_PRIOR, SPREAD_PRIOR, Abilities, standard_grid
from kstbayes.priors import Normal, ScalarPrior

ENOUGH_PERSONS = 8  # each further person adds one parameter and one to the rank
_PRIOR_DRAWS, _ENDS = 20_000, (0.0005, 0.9995)


def unit_is_open(a: Vector, b: Vector) -> bool:
    """Whether the item parameters leave the unit of the scale free."""
    return bool((a.group >= 0).all()) and len(set(b.offset[b.group < 0])) <= 1


@lru_cache
def _grid_of(prior: ScalarPrior, n_nodes: int) -> tuple[Array, Array]:
    """Equally spaced nodes over nearly all of a prior, and their weights."""
    lowest, highest = np.quantile(prior.draw(np.random.default_rng(0), _PRIOR_DRAWS), _ENDS)
    nodes = np.linspace(lowest, highest, n_nodes)
    return nodes, special.softmax(prior.log_density(nodes))


class FixedAbilities(Abilities):
    """Points hold ``"theta"``, and a new person's ability follows its prior.

    Where the item parameters leave the origin or the unit of the scale open, the default prior sets it to 0 or
    1. Otherwise it is learned, because a prior on every person would overrule an anchor item.
    """

    def __init__(self, n_nodes: int, settings: Settings, a: Vector, b: Vector, persons: Sequence[Any]) -> None:
        require_within(len(persons), MAX_FIXED_PERSONS, "Number of fixed abilities", "Use ability='random'.")
        self.n_nodes, block = n_nodes, Block("theta", "person", list(persons), "real")
        self._prior = settings.scalar_prior(["theta"], block, Normal(0, 1))
        learned: dict[str, ScalarPrior] = {"theta_loc": CENTRE_PRIOR} if (b.group < 0).any() else {}
        learned |= {} if unit_is_open(a, b) else {"theta_scale": SPREAD_PRIOR}
        is_chosen = "theta" in settings.priors
        self._theta = PersonVector(block, self._prior, {} if is_chosen else learned)
        self.parameters = (self._theta,)

    def nodes(self, point: Tensors) -> tuple[Tensor, Tensor]:
        if not isinstance(self._prior, Normal):
            return _grid_of(self._prior, self.n_nodes)
        (nodes, weights), (centre, spread) = standard_grid(self.n_nodes), self._theta.moments(point)
        return centre + spread * nodes, weights

    def log_density(self, point: Point, theta: Array) -> Array:
        return super().log_density(point, theta) if isinstance(self._prior, Normal) else self._prior.log_density(theta)

    def described(self, point: Tensors) -> tuple[Tensor, Tensor]:
        n_persons = len(self._theta.first)
        return point["theta"], np.full(n_persons, 1 / n_persons)


class OwnAbility(Abilities):
    """The one ability of one person."""

    n_nodes = 1
    _block = Block("theta", support="real")
    parameters = (Vector(_block, Settings([_block]), Normal(0, 1)),)

    def nodes(self, point: Tensors) -> tuple[Tensor, Tensor]:
        return point["theta"], np.ones(1)

    def pull_back(self, point: Point, d_theta: Array, d_weights: Array) -> list[Array]:
        return [d_theta]
