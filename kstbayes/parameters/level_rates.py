"""The error matrices of items with any number of levels, padded with zeros to the largest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.data.names import clean_name, positions
from kstbayes.errors import InputError, listing
from kstbayes.parameters.blocks import Block, require_simplex
from kstbayes.parameters.rates import Entry, RatePrior, Rates
from kstbayes.parameters.settings import Settings
from kstbayes.priors import Dirichlet
from kstbayes.structures.states import StateSet

DEFAULT_ROW_PRIOR = Dirichlet(1, diagonal=3)  # Beta(1, 3) for two levels


class MatrixBlock(Block):
    """The entries of all matrices. A level that no state has is a response only, and has no row."""

    def __init__(self, structure: StateSet) -> None:
        self.items, self.levels = structure.items, structure.level_labels
        responses = np.arange(max(structure.n_levels))
        self.has_row = (structure.states[:, :, None] == responses).any(axis=0)
        self.exists = self.has_row[:, :, None] & (responses < np.array(structure.n_levels)[:, None, None])
        self.entries: list[Entry] = [(q, u, r) for q, u, r in np.argwhere(self.exists).tolist()]
        self.unused_rows = np.where(self.has_row[..., None], 0.0, np.eye(len(responses)))
        meaning = "the probability of response r from a person whose true level is u, as error[item, u, r]"
        super().__init__("error", "error_entry", [self.coordinate(*own) for own in self.entries], meaning=meaning)

    def coordinate(self, item: int, *levels: int) -> str:
        return ", ".join([self.items[item], *(self.levels[item][level] for level in levels)])

    def coordinates(self) -> dict[str, Sequence[Any]]:
        return {"item": self.items} | dict.fromkeys(("level", "response"), range(self.exists.shape[1]))

    def to_variable(self, values: Tensor) -> Tensor:
        return values[..., (self.exists.cumsum() - 1).reshape(self.exists.shape)] * self.exists

    def from_variable(self, values: Tensor) -> Tensor:
        return values[(..., *np.nonzero(self.exists))]

    def read(self, params: Mapping[str, Any], fixed: Array | None = None) -> Array:
        if not hasattr(params.get("error"), "items"):
            raise InputError("params['error'] must map each item to its matrix: rows true level, columns response.")
        matrices = {clean_name(item): np.array(matrix, dtype=object) for item, matrix in params["error"].items()}
        positions(self.items, list(matrices), "item", "params['error']")
        for item, levels in zip(self.items, self.levels, strict=True):
            if matrices[item].shape != (len(levels),) * 2:
                raise InputError(f"error[{item}] must be a {len(levels)} by {len(levels)} matrix.")
        entries = {self.coordinate(q, u, r): matrices[self.items[q]][u, r] for q, u, r in self.entries}
        return super().read({"error": entries}, fixed)

    def written(self, values: Array) -> Any:
        matrices = zip(self.items, self.to_variable(values) + self.unused_rows, map(len, self.levels), strict=True)
        return {item: matrix[:size, :size].copy() for item, matrix, size in matrices}

    @property
    def prior_keys(self) -> list[str]:
        """The labels of whole matrices and of rows."""
        rows = [self.coordinate(*row) for row in np.argwhere(self.has_row).tolist()]
        return [self.label(own) for own in (*self.items, *rows)]


class LevelRates(Rates):
    """Each row has a Dirichlet prior, and all are truncated jointly to the `orders`."""

    def __init__(self, block: MatrixBlock, settings: Settings, orders: Sequence[Array], rule: str) -> None:
        self.block, self.blocks = block, (block,)
        self._prior_names: dict[str, str] = {}
        if single := [key for key in settings.priors if key in block.labels]:
            raise InputError(
                f"A prior belongs to a whole row, such as {block.prior_keys[len(block.items)]!r}, "
                f"not to {listing(single)}."
            )
        labels = dict(zip(block.entries, block.labels, strict=True))
        super().__init__(block.exists, labels, settings, orders, rule)

    def prior_of(self, group: list[Entry], pair: list[Entry]) -> RatePrior:
        (q, u, own), (_, _, rest), block = *pair, self.block
        keys = [block.label(block.coordinate(q, u)), block.label(block.items[q]), "error"]
        prior = self.settings.dirichlet(keys, DEFAULT_ROW_PRIOR)
        if prior.is_learned:
            raise InputError("The prior of an error matrix needs its concentration, as in Dirichlet(1, diagonal=3).")
        self._prior_names[keys[0]] = repr(prior)
        row = prior.concentrations(block.levels[q])
        row[u] = prior.diagonal or row[u]
        return RatePrior(row[own], row[rest])

    def by_block(self, cells: Tensor) -> Tensors:
        return {self.name: self.block.from_variable(cells)}

    def label_of(self, item: int, level: int, other: int) -> str:
        free = np.flatnonzero(self.group.reshape(self.shape)[item, level] >= 0)
        return self.block.label(self.block.coordinate(item, level, other if other in free else int(free[0])))

    def assemble(self, values: Tensors, xp: Backend) -> Tensors:
        return {self.name: self.block.to_variable(values[self.name]) + self.block.unused_rows}

    def read(self, values: Point) -> Point:
        point = self.assemble(values, NUMPY)
        for q, item in enumerate(self.block.items):
            require_simplex(f"Each row of error[{item}]", point[self.name][..., q, :, :])
        return point

    def prior_names(self) -> dict[str, str]:
        return self._prior_names
