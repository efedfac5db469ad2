"""The directions in which a model's likelihood is flat at almost all points."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from kstbayes.arrays import Array
from kstbayes.ranks import modular
from kstbayes.ranks.functionals import generic_combination
from kstbayes.ranks.span import design_null_space
from kstbayes.spec.model import Spec


@dataclass(frozen=True, eq=False)
class FlatSpace:
    """Rows that span the flat directions. The first columns are the coordinates that `labels` names."""

    labels: Sequence[str]
    basis: Array
    booklets: Array | None = None  # those that rule out all other directions; None for complete answers


class Rank(ABC):
    """One way to find the flat directions of a model, whatever its booklets are."""

    is_exact: bool
    gu_xu: dict[str, bool] | None = None  # the conditions of Gu and Xu, where they apply

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def complete(self) -> FlatSpace:
        """The flat directions under complete answers."""
        return self.under(self.spec.for_all_groups())

    @abstractmethod
    def under(self, booklets: Array, least: int = 0) -> FlatSpace:
        """The flat directions if only these sets of items are answered together; there are at least `least`."""

    @abstractmethod
    def left_by(self, booklet: Array, space: FlatSpace, least: int) -> int:
        """How many of these directions stay flat if every group answers this booklet too."""

    @abstractmethod
    def keeping(self, basis: Array, columns: list[int]) -> Array:
        """Rows that span the directions along which these coordinates stay put."""

    @abstractmethod
    def leading(self, basis: Array, columns: list[int]) -> Sequence[int]:
        """The places among `columns` of the first coordinates whose fixing removes as many directions as can be."""

    @abstractmethod
    def changing(self, space: FlatSpace, basis: Array) -> dict[str, Array]:
        """Which entries of each block change along some of these rows of a space."""

    def notes(self) -> list[str]:
        """Remarks on what the rank does not say."""
        return []


class ExactRank(Rank):
    """From random rows of the Jacobian at a generic point, modulo a prime."""

    is_exact = True
    labels: Sequence[str]
    n_columns: int

    @abstractmethod
    def rows(self, booklets: Array) -> Array:
        """A new random row for each of these (row, item) indicators."""

    @abstractmethod
    def moving(self, space: FlatSpace, vector: Array) -> dict[str, Array]:
        """Which entries of each block change along one vector of a space."""

    def under(self, booklets: Array, least: int = 0) -> FlatSpace:
        basis, needed = design_null_space(self.rows, self.n_columns, booklets, least)
        return FlatSpace(self.labels, basis, None if self.spec.are_complete(booklets) else needed)

    def left_by(self, booklet: Array, space: FlatSpace, least: int) -> int:
        def rows(booklets: Array) -> Array:
            return modular.matmul(self.rows(booklets), space.basis.T)

        return len(design_null_space(rows, len(space.basis), self.spec.for_all_groups(booklet), least)[0])

    def keeping(self, basis: Array, columns: list[int]) -> Array:
        return modular.matmul(modular.null_space(basis[:, columns].T), basis)

    def leading(self, basis: Array, columns: list[int]) -> Sequence[int]:
        return modular.echelon(basis[:, columns])[1].tolist()

    def changing(self, space: FlatSpace, basis: Array) -> dict[str, Array]:
        return self.moving(space, generic_combination(basis))
