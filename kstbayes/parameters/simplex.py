"""Probabilities that sum to one, with a Dirichlet prior whose concentration may be learned."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse, special

from kstbayes.arrays import Array, Point, batch_size
from kstbayes.backends import Backend, Tensor, Tensors
from kstbayes.errors import InputError
from kstbayes.limits import MAX_FIT_STATES
from kstbayes.parameters.base import Parameter, Variables
from kstbayes.parameters.blocks import Block, require_simplex
from kstbayes.parameters.borrowing import BORROWED, CommonShares, log_gamma_draws
from kstbayes.parameters.copied_block import GROUP, CopiedBlock
from kstbayes.parameters.rate_draws import SMALLEST
from kstbayes.parameters.settings import Settings
from kstbayes.priors import LEARNED_CONCENTRATION, Dirichlet

_ALPHA_GRID = np.exp(np.linspace(-7, 6, 1301))
_LOG_SMALLEST_WEIGHT = -700
COMMON = "pi_common"  # the distribution from which groups borrow


class Simplex(Parameter):
    """Probabilities that sum to one. They cannot be fixed or tied.

    Parameters
    ----------
    block : Block
    settings : Settings
        If they hold no `Dirichlet` for the block, its concentration is learned, as ``"alpha"``.
    name : str, optional
        Of its entry in a point; by default the block's.
    prior_keys : sequence of str
        Other names whose prior applies if the block has none.
    """

    n_simplices, is_conjugate = 1, True

    def __init__(
        self, block: Block, settings: Settings, name: str | None = None, prior_keys: Sequence[str] = ()
    ) -> None:
        self.block, self.blocks, self.name = block, (block,), name or block.name
        self._set_prior(block, settings, [block.name, *prior_keys, self.name])

    def _set_prior(self, block: Block, settings: Settings, keys: Sequence[str]) -> None:
        self.prior = settings.dirichlet(keys, Dirichlet())
        if self.prior.diagonal is not None:
            raise InputError("Dirichlet's diagonal= is for error matrices, not for state probabilities.")
        self.base = self.prior.concentrations(block.coords)  # multiplied by alpha if that is learned
        self.hyperpriors = {"alpha": LEARNED_CONCENTRATION} if self.prior.is_learned else {}

    def for_each_group(self, names: Sequence[str]) -> Self:
        """One simplex for each group, side by side."""
        grouped, own = copy.copy(self), self.block
        grouped.block, grouped.n_simplices = CopiedBlock(own, GROUP, names), len(names)
        grouped.blocks, grouped.base = (grouped.block,), np.tile(self.base, len(names))
        if self.prior.is_learned:
            grouped.hyperpriors = {COMMON: CommonShares(len(self.base)), **self.hyperpriors}
            grouped.hyper_coords = {COMMON: (f"{COMMON}_entry", own.coords)}
        return grouped

    def _each(self, values: Array) -> Array:
        """With one more axis, for its simplices."""
        return values.reshape(*values.shape[:-1], self.n_simplices, -1)

    def _of_group(self, size: int, group: int) -> slice:
        return slice(group * size // self.n_simplices, (group + 1) * size // self.n_simplices)

    def in_group(self, point: Tensors, group: int) -> Tensors:
        return {self.name: point[self.name][..., self._of_group(len(self.base), group)]}

    @property
    def free_labels(self) -> list[str]:  # type: ignore[override]
        return list(self.block.labels)

    def concentration(self, point: Tensors) -> Tensor:
        """The parameters of the Dirichlet."""
        own = self.base * (point["alpha"] if self.prior.is_learned else 1.0)
        if COMMON not in self.hyperpriors:
            return own
        return own + BORROWED * point[COMMON][..., np.arange(len(self.base)) % (len(self.base) // self.n_simplices)]

    def report(self, point: Tensors, xp: Backend) -> Tensors:
        return {self.block.name: point[self.name]}

    def read(self, values: Point) -> Point:
        require_simplex(self.block.name, self._each(values[self.block.name]))
        return {self.name: values[self.block.name]}

    def _log_normaliser(self, alpha: Array) -> Array:
        sizes, times = np.unique(self.base, return_counts=True)
        return special.gammaln(alpha[..., 0] * self.base.sum()) - special.gammaln(alpha * sizes) @ times

    def log_prior(self, point: Point) -> Array:
        density = ((self.concentration(point) - 1) * np.log(point[self.name].clip(SMALLEST))).sum(axis=-1)
        if COMMON in self.hyperpriors:
            own = self._each(self.concentration(point))[..., 0, :]
            return density + self.n_simplices * (special.gammaln(own.sum(axis=-1)) - special.gammaln(own).sum(axis=-1))
        return density + self._log_normaliser(point["alpha"]) if self.prior.is_learned else density

    def draw_prior(self, rng: np.random.Generator, size: int) -> Point:
        point = self.draw_hyperparameters(rng, size)
        logged = log_gamma_draws(rng, np.broadcast_to(self.concentration(point), (size, len(self.base))))
        shares = special.softmax(self._each(logged), axis=-1).reshape(size, -1)
        return self.complete(point | {self.name: shares.clip(SMALLEST)}, rng)

    def complete(self, point: Point, rng: np.random.Generator) -> Point:
        if point.keys() >= self.hyperpriors.keys():
            return point
        if COMMON in self.hyperpriors:  # no result but the check of the draws' spread along ridges needs them
            return self.draw_hyperparameters(rng, batch_size(point)) | point
        # Given the probabilities, alpha does not depend on the data; a grid in log alpha is fine enough to draw it.
        grid = _ALPHA_GRID
        constant = self._log_normaliser(grid[:, None]) + LEARNED_CONCENTRATION.log_density(grid) + np.log(grid)
        density = np.outer(np.log(point[self.name].clip(SMALLEST)) @ self.base, grid) + constant
        return point | {"alpha": grid[(density + rng.gumbel(size=density.shape)).argmax(axis=1), None]}

    def prior_names(self) -> dict[str, str]:
        if COMMON not in self.hyperpriors:
            return {self.block.name: repr(self.prior)}
        return {
            self.block.name: f"Dirichlet(alpha + {BORROWED:g} {COMMON}) in each group",
            **{name: repr(prior) for name, prior in self.hyperpriors.items()},
        }

    @property
    def variable(self) -> tuple[str, tuple[str, ...]]:
        return self.block.name, self.block.dims

    def variables(self, point: Point) -> Variables:
        return {self.block.name: (self.block.dims, self.block.to_variable(point[self.name]))}


class SplitSimplex(Simplex):
    """A simplex whose every entry is split over the members of a class, as a state is over its profiles.

    Points also hold each member's ``"share"`` of its class, which the likelihood never sees and no move changes.
    """

    def __init__(
        self, block: Block, members: Block, class_of: Array, settings: Settings, name: str | None = None
    ) -> None:
        super().__init__(block, settings, name)
        self._set_members(members, class_of)
        self.prior_is_on_members, self._share_base = members.name in settings.priors, np.ones(len(class_of))
        if self.prior_is_on_members:
            if block.name in settings.priors:
                raise InputError(
                    f"Give a prior for {block.name} ({block.dim}s) or for {members.name} ({members.dim}s), "
                    "not for both."
                )
            self._set_prior(members, settings, [members.name])
            self._share_base, self.base = self.base, self.class_sums(self.base)

    def _set_members(self, members: Block, class_of: Array) -> None:
        self.members, self.blocks, self.class_of = members, (members,), class_of
        self.class_sizes, self.n_unseen = np.bincount(class_of), len(class_of) - len(self.block.coords)
        self._to_classes = sparse.csr_array((np.ones(len(class_of)), (np.arange(len(class_of)), class_of)))

    def for_each_group(self, names: Sequence[str]) -> Self:
        grouped = super().for_each_group(names)
        class_of = (len(self.base) * np.arange(len(names))[:, None] + self.class_of).ravel()
        grouped._set_members(CopiedBlock(self.members, GROUP, names), class_of)
        grouped._share_base = np.tile(self._share_base, len(names))
        return grouped

    def in_group(self, point: Tensors, group: int) -> Tensors:
        shares = {"share": point["share"][..., self._of_group(len(self.class_of), group)]} if "share" in point else {}
        return super().in_group(point, group) | shares

    def class_sums(self, by_member: Array) -> Array:
        """Sum the last axis over the members of each class."""
        summed = by_member.reshape(-1, len(self.class_of)) @ self._to_classes
        return summed.reshape(*by_member.shape[:-1], len(self.class_sizes))

    def report(self, point: Tensors, xp: Backend) -> Tensors:
        return {self.members.name: point[self.name][..., self.class_of] * point["share"]}

    def assemble(self, values: Tensors, xp: Backend) -> Tensors:
        sums = values[self.members.name] @ self._to_classes.toarray()
        return {self.name: sums, "share": values[self.members.name] / sums[..., self.class_of]}

    def read(self, values: Point) -> Point:
        require_simplex(self.members.name, self._each(given := values[self.members.name]))
        sums = self.class_sums(given)
        mass = sums[..., self.class_of]
        return {
            self.name: sums,
            "share": np.where(mass > 0, given / np.where(mass > 0, mass, 1), self.neutral()["share"]),
        }

    def neutral(self) -> Point:
        return {"share": 1 / self.class_sizes[self.class_of]}

    def share_shapes(self, point: Tensors) -> Tensor:
        """The Dirichlet parameters of the split within each class."""
        return self._share_base * (point["alpha"] if self.prior_is_on_members and self.prior.is_learned else 1.0)

    def complete(self, point: Point, rng: np.random.Generator) -> Point:
        point = super().complete(point, rng)
        if "share" in point:
            return point
        if not self.n_unseen and len(self.class_of) > MAX_FIT_STATES:  # all are 1, and would fill the memory
            return point | {"share": np.broadcast_to(1.0, (batch_size(point), len(self.class_of)))}
        # The shares are independent of the data and of the classes' probabilities, so their posterior is their prior.
        shapes = np.broadcast_to(self.share_shapes(point), (batch_size(point), len(self.class_of)))
        weights = np.exp(log_gamma_draws(rng, shapes).clip(_LOG_SMALLEST_WEIGHT))
        return point | {"share": weights / self.class_sums(weights)[:, self.class_of]}

    def prior_names(self) -> dict[str, str]:
        if self.prior_is_on_members:
            return {self.members.name: repr(self.prior)}
        split = {self.members.name: f"{self.block.name}, split within each class by Dirichlet(1)"}
        return super().prior_names() | (split if self.n_unseen else {})

    @property
    def weight_variable(self) -> str:
        """The name of the Gamma variates in PyMC whose ratios within each class are the shares."""
        return f"{self.members.dim}_weight"

    def draw_unseen(self, point: Point, rng: np.random.Generator) -> Point:
        weights = np.maximum(rng.standard_gamma(self.share_shapes(point)), SMALLEST)
        return {self.weight_variable: self.members.to_variable(weights)}

    def variables(self, point: Point) -> Variables:
        weights = {self.weight_variable: (self.members.dims, self.members.to_variable(point["share"].clip(SMALLEST)))}
        return super().variables(point) | (weights if self.n_unseen else {})
