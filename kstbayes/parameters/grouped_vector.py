"""Vectors whose entries differ between groups."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from kstbayes.arrays import Array, Point, batch_size
from kstbayes.backends import Tensor, Tensors
from kstbayes.parameters.borrowing import BORROWED
from kstbayes.parameters.copied_block import GROUP, CopiedBlock
from kstbayes.parameters.rate_draws import SMALLEST
from kstbayes.parameters.vector import Vector
from kstbayes.priors import Beta, LogNormal, Normal, ScalarPrior

_POOLED_SD = LogNormal(np.log(0.5), 0.5)


class GroupedVector(Vector):
    """Each copy has the prior, the fixed value and the ties of its entry. `reference` fixes the first group's."""

    block: CopiedBlock

    def __init__(
        self,
        base: Vector,
        names: Sequence[str],
        split: Array | None = None,
        reference: Array | None = None,
        axis: str = GROUP,
    ) -> None:
        self.has_default_prior, block = base.has_default_prior, CopiedBlock(base.block, axis, names, split)
        fixed = base.fixed[block.source]
        if reference is not None:
            fixed[block.place[0]] = np.where(np.isnan(base.fixed), reference, base.fixed)
        members: dict[tuple[int, int], list[int]] = {}
        for entry in np.flatnonzero(np.isnan(fixed)).tolist():
            members.setdefault((block.copy[entry], base.group[block.source[entry]]), []).append(entry)
        self.source = np.array([own for _, own in members], dtype=int)  # each coordinate's in the base
        self._arrange(block, fixed, list(members.values()), [base.priors[own] for own in self.source])

    def in_group(self, point: Tensors, group: int) -> Tensors:
        return {self.name: point[self.name][..., self.block.place[group]]}


class PooledVector(GroupedVector):
    """The groups' values of an entry share a learned Beta or normal prior, so small groups borrow strength."""

    def __init__(self, base: Vector, names: Sequence[str], reference: Array | None) -> None:
        super().__init__(base, names, None, reference)
        self.is_beta = isinstance(base.priors[0], Beta)
        priors: dict[str, ScalarPrior] = (
            {"common": base.priors[0]} if self.is_beta else {"loc": base.priors[0], "scale": _POOLED_SD}
        )
        self.hyperpriors = {f"{self.name}_{key}": prior for key, prior in priors.items()}
        if base.block.dim is not None:
            self.hyper_coords = dict.fromkeys(self.hyperpriors, (f"{self.name}_entry", base.free_labels))

    @staticmethod
    def suits(base: Vector) -> bool:
        return (
            base.has_default_prior
            and len(set(base.priors)) == 1
            and (base.is_conjugate or type(base.priors[0]) is Normal)
        )

    def prior_numbers(self, point: Tensors) -> list[Tensor]:
        """The two of each coordinate."""
        numbers = [point[name][..., self.source] for name in self.hyperpriors]
        if not self.is_beta:
            return numbers
        a, b = np.array([(own.a, own.b) for own in self.priors if isinstance(own, Beta)], dtype=float).T
        return [a + BORROWED * numbers[0], b + BORROWED * (1 - numbers[0])]

    def log_prior(self, point: Point) -> Array:
        x, (first, second) = self.free(point[self.name]), self.prior_numbers(point)
        if self.is_beta:
            density = special.xlogy(first - 1, x) + special.xlog1py(second - 1, -x) - special.betaln(first, second)
        else:
            density = -0.5 * ((x - first) / second) ** 2 - np.log(second)
        return density.sum(axis=-1)

    def draw_prior(self, rng: np.random.Generator, size: int) -> Point:
        point = self.draw_hyperparameters(rng, size)
        first, second = map(np.asarray, self.prior_numbers(point))
        free = rng.beta(first, second).clip(SMALLEST, 1 - 1e-15) if self.is_beta else rng.normal(first, second)
        return point | {self.name: self.expand(free)}

    def complete(self, point: Point, rng: np.random.Generator) -> Point:
        return self.draw_hyperparameters(rng, batch_size(point)) | point

    def prior_names(self) -> dict[str, str]:
        names = ", ".join(self.hyperpriors)
        own = f"{self.priors[0]!r} and {BORROWED:g} persons from {names}" if self.is_beta else f"Normal({names})"
        return {self.name: f"{own} in each group"} | {name: repr(prior) for name, prior in self.hyperpriors.items()}
