"""A block once for each group or occasion."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kstbayes.arrays import Array
from kstbayes.backends import Tensor
from kstbayes.data.names import clean_name, positions
from kstbayes.errors import InputError, listing
from kstbayes.parameters.blocks import Block

GROUP, OCCASION = "group", "occasion"
SHARED = -1


class CopiedBlock(Block):
    """The entries that are `split` have a copy for each name, as in ``eta[girls, a]``. The others are shared.

    `copy_units` multiplies the unit of each name's copies.
    """

    def __init__(
        self, base: Block, axis: str, names: Sequence[str], split: Array | None = None, copy_units: Array | None = None
    ) -> None:
        self.base, self.axis, self.names = base, axis, tuple(names)
        split = np.ones(len(base.labels), dtype=bool) if split is None else split
        if split.all():
            entries = [(copy, entry) for copy in range(len(names)) for entry in range(len(split))]
        else:
            entries = [(c, entry) for entry, own in enumerate(split) for c in (range(len(names)) if own else [SHARED])]
        self.copy, self.source = np.array(entries).T
        self.place = np.empty((len(names), len(split)), dtype=int)  # of each copy's entries
        for index, (copy, entry) in enumerate(entries):
            self.place[slice(None) if copy == SHARED else copy, entry] = index
        parts = (
            [*([] if copy == SHARED else [names[copy]]), *([] if base.dim is None else [str(base.coords[entry])])]
            for copy, entry in entries
        )
        coords = [", ".join(own) for own in parts]
        unit = base.units[self.source] * (1.0 if copy_units is None else copy_units[self.copy])
        super().__init__(
            base.name, base.dim or axis, coords, base.support, base.meaning, base.alias, base.usual, unit=unit
        )

    @property
    def origins(self) -> tuple[str, ...]:
        origins = self.base.origins
        return tuple(origins[entry] for entry in self.source)

    def coordinates(self) -> dict[str, Sequence[Any]]:
        return {self.axis: self.names} | self.base.coordinates()

    @property
    def nesting(self) -> tuple[int, Sequence[Any]]:
        return 1 + self.base.nesting[0], self.names

    def to_variable(self, values: Tensor) -> Tensor:
        return self.base.to_variable(values[..., self.place])

    def from_variable(self, values: Tensor) -> Tensor:
        return self.base.from_variable(values)[..., self.copy.clip(0), self.source]

    def read(self, params: Mapping[str, Any], fixed: Array | None = None) -> Array:
        """Nested by name, or given once for all."""
        if nested := names_in(self.base, params, self.names):
            by_name = [own for _, own in params[self.name].items()]
            given = [
                {self.name: by_name[i]} for i in positions(self.names, nested, self.axis, f"params[{self.name!r}]")
            ]
        else:
            given = [dict(params)] * len(self.names)
        values = np.array(
            [
                self.base.read(own, None if fixed is None else fixed[at])
                for own, at in zip(given, self.place, strict=True)
            ]
        )
        flat = values[self.copy.clip(0), self.source]
        if differing := sorted(set(self.place[values != flat[self.place]])):
            raise InputError(
                f"params gives the groups different values of {listing(self.labels[i] for i in differing)}, which "
                "they share in this model. To let them differ, name them in by_group=."
            )
        return flat

    def written(self, values: Array) -> Any:
        return {name: self.base.written(values[own]) for name, own in zip(self.names, self.place, strict=True)}


def names_in(block: Block, params: Mapping[str, Any], known: Sequence[str] = ()) -> list[str]:
    """The names by which a user's `params` nest the values of a block; none if they do not."""
    given = params.get(block.name)
    if not hasattr(given, "items"):
        return []
    assert given is not None
    keys, depth = [clean_name(key) for key, _ in given.items()], _depth(given)
    own_depth, labels = block.nesting
    is_own = not {key.casefold() for key in keys}.isdisjoint(str(label).casefold() for label in labels)
    is_deeper = depth > own_depth and not (is_own and len(block.dims) > own_depth)  # as matrices are
    return keys if is_deeper or (not is_own and not set(keys).isdisjoint(known)) else []


def _depth(given: Any) -> int:
    return 1 + max((_depth(own) for _, own in given.items()), default=0) if hasattr(given, "items") else 0
