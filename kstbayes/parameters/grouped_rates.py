"""Error matrices of which some rates differ between groups."""

from collections.abc import Sequence

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import Tensor, Tensors
from kstbayes.parameters.copied_block import GROUP, CopiedBlock
from kstbayes.parameters.rates import Entry, RatePrior, Rates


class GroupedRates(Rates):
    """An item with such a rate has a matrix for each group. Entries with one label are one rate."""

    def __init__(self, base: Rates, names: Sequence[str]) -> None:
        self.base, settings, n_items = base, base.settings, base.shape[0]
        cells = base.by_block(np.arange(len(base.offset)).reshape(base.shape))
        entries = {name: np.column_stack(np.unravel_index(own, base.shape)) for name, own in cells.items()}
        copied = [CopiedBlock(own, GROUP, names, settings.differs(own.labels)) for own in base.blocks]
        self.blocks = tuple(own if len(own.labels) > len(own.base.labels) else own.base for own in copied)
        self._places = {block.name: block.place for block in copied}
        split = np.unique(np.concatenate([entries[own.name][settings.differs(own.labels), 0] for own in base.blocks]))
        self._matrices = np.tile(np.arange(n_items), (len(names), 1))
        self._matrices[1:, split] = n_items + np.arange((len(names) - 1) * len(split)).reshape(-1, len(split))
        self._item = np.append(np.arange(n_items), np.tile(split, len(names) - 1))  # of each matrix
        self._first_use = np.unique(self._matrices, return_index=True)[1]

        labels: dict[Entry, str] = {}
        in_group: list[dict[str, str]] = [{} for _ in names]
        self._shown = {block.name: np.empty((3, len(block.labels)), dtype=int) for block in copied}
        for block in copied:
            for group, own in enumerate(block.place):
                for (q, u, r), at in zip(entries[block.name].tolist(), own, strict=True):
                    entry = self._shown[block.name][:, at] = int(self._matrices[group, q]), u, r
                    labels[entry] = in_group[group][block.base.labels[block.source[at]]] = block.labels[at]
        of_rates = [members for members in settings.tied if members[0] in in_group[0]]
        tied = dict.fromkeys(tuple(own[label] for label in members) for own in in_group for members in of_rates)

        orders = [base.orders[q] for q in self._item]
        super().__init__(base.exists[self._item], labels, settings.with_ties(tied), orders, base.rule)
        if not base.is_conjugate:
            matrix, *within = np.unravel_index(self.first, self.shape)
            self.set_priors([base.priors[i] for i in base.group.reshape(base.shape)[(self._item[matrix], *within)]])

    def prior_of(self, group: list[Entry], pair: list[Entry]) -> RatePrior:
        return self.base.prior_of(*([(self._item[q], u, r) for q, u, r in own] for own in (group, pair)))

    def turn_of(self, entry: Entry) -> tuple[int, ...]:
        return self.base.turn_of(entry)

    def typical(self, entry: Entry) -> float:
        return self.base.typical((self._item[entry[0]], *entry[1:]))

    def matrices(self, n_groups: int) -> Array:
        return self._matrices

    def in_group(self, point: Tensors, group: int) -> Tensors:
        return {self.name: point[self.name][..., self._matrices[group], :, :]}

    def by_block(self, cells: Tensor) -> Tensors:
        return {name: cells[(..., *own)] for name, own in self._shown.items()}

    def label_of(self, item: int, level: int, other: int) -> str:
        free = np.flatnonzero(self.group.reshape(self.shape)[item, level] >= 0)
        return self.labels[item, level, other if other in free else int(free[0])]

    def read(self, values: Point) -> Point:
        by_group = (
            self.base.read({name: values[name][..., own[group]] for name, own in self._places.items()})[self.name]
            for group in range(len(self._matrices))
        )
        return {self.name: np.concatenate(list(by_group), axis=-3)[..., self._first_use, :, :]}

    def prior_names(self) -> dict[str, str]:
        return self.base.prior_names()
