"""Differences between two groups or two occasions."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, Point
from kstbayes.data.names import category_name
from kstbayes.errors import InputError, quoted, require_choice
from kstbayes.parameters.blocks import Block, is_numerous
from kstbayes.parameters.copied_block import GROUP, OCCASION, CopiedBlock
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.signs import judge_signs
from kstbayes.posterior.summary import summarise
from kstbayes.posterior.viewed import viewed
from kstbayes.spec.model import Spec
from kstbayes.spec.views import View

_PREFIX = "difference in "
_MOST_STATES = 32  # with more, the states are left to `Fit.derive`


@dataclass(frozen=True, eq=False)
class _Difference:
    """Some entries of a block less others; `shown` names the differences."""

    shown: Block
    first: Array
    second: Array


def _differences(block: Block, axis: str, first: str, second: str) -> _Difference | None:
    if not isinstance(block, CopiedBlock):
        return None
    if block.axis == axis:
        own, other = (block.place[block.names.index(name)] for name in (first, second))
        differs, base = own != other, block.base
        coords = [base.coords[entry] for entry in np.flatnonzero(differs).tolist()]
        return _Difference(Block(base.name, base.dim, coords, base.support), own[differs], other[differs])
    if block.axis != GROUP or (inner := _differences(block.base, axis, first, second)) is None:
        return None
    shown = CopiedBlock(inner.shown, GROUP, block.names)
    return _Difference(shown, block.place[:, inner.first].ravel(), block.place[:, inner.second].ravel())


def _get_levels(spec: Spec) -> dict[str, tuple[str, ...]]:
    return {GROUP: spec.groups, OCCASION: spec.population.occasions}


def select_axis(spec: Spec, first: object, second: object, between: str | None) -> str:
    """Return `GROUP` or `OCCASION`, whichever holds both names; `between` settles it if both do."""
    levels = _get_levels(spec)
    if not any(levels.values()):
        raise InputError("A contrast needs two groups or occasions. Read the answers with group=, or use Transition.")
    if between is not None:
        require_choice("between", between, [f"{axis}s" for axis in levels if levels[axis]])
        levels = {axis: names for axis, names in levels.items() if between == f"{axis}s"}
    requested = [category_name(first), category_name(second)]
    axes = [axis for axis, names in levels.items() if set(requested) <= set(names)]
    if not axes or requested[0] == requested[1]:
        choices = " or ".join(f"two of the {axis}s {quoted(names, 12)}" for axis, names in levels.items() if names)
        raise InputError(f"A contrast takes {choices}, not {quoted(requested)}.")
    if len(axes) > 1:
        raise InputError(
            f"{quoted(requested)} name both groups and occasions. Pass between='groups' or between='occasions'."
        )
    return axes[0]


class Contrast(View):
    """The first less the second, in all that differs between them."""

    monotone = (f"{_PREFIX}mastery",)

    def __init__(self, spec: Spec, first: object, second: object, between: str | None = None) -> None:
        self._spec = spec
        self.axis = axis = select_axis(spec, first, second, between)
        self.names = names = category_name(first), category_name(second)
        found = {block.name: _differences(block, axis, *names) for block in spec.blocks if self._is_shown(block)}
        self._parts = {_PREFIX + name: own for name, own in found.items() if own is not None}
        self.blocks = tuple(
            Block(name, own.shown.dim, own.shown.coords, "difference" if own.shown.support == "probability" else "real")
            for name, own in self._parts.items()
        )

    def _is_shown(self, block: Block) -> bool:
        return len(self._spec.plain.structure) <= _MOST_STATES if block.name == "pi" else not is_numerous(block.name)

    def _each(self) -> Iterator[tuple[str, str, _Difference]]:
        return ((name, own.shown.name, own) for name, own in self._parts.items())

    def values(self, point: Point) -> Point:
        values = self._spec.quantities(point)
        return {name: values[x][..., own.first] - values[x][..., own.second] for name, x, own in self._each()}

    @cached_property
    def _factors(self) -> dict[str, list[Array]]:
        """For the sums of classes that depend on unseen shares, each side's (class, entry) factors."""
        is_unseen = self._spec.population.open_within_classes()
        return {
            name: [
                np.array([self.states_counted(name, i, side) for i in range(len(own.first))], dtype=float).T
                for side in (0, 1)
            ]
            for name, source, own in self._each()
            if source in is_unseen and is_unseen[source].any()
        }

    def spans(self, point: Point) -> tuple[Point, Point]:
        values = self._spec.spans(point)[0]
        plain = {name: values[x][..., own.first] - values[x][..., own.second] for name, x, own in self._each()}
        low, high = (plain | {name: point["pi"] @ own[side] for name, own in self._factors.items()} for side in (0, 1))
        return low, high

    def states_counted(self, name: str, entry: int, side: int) -> Array | None:
        own, population = self._parts[name], self._spec.population
        if own.shown.name in self._spec.affine or not population.is_free:
            return None
        return population.difference_counted(own.shown.name, own.first[entry], own.second[entry], side)

    def gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        own, spec = self._parts[name], self._spec
        first = spec.gradient_of(point, own.shown.name, own.first[entry], side)
        return first - spec.gradient_of(point, own.shown.name, own.second[entry], 1 - side)

    def of_both(self, mask: Array) -> Array:
        """From a mask over the model's labels, (2, contrast) for the two that each is made of."""
        by_block = {name: mask[self._spec.mask_of_kinds(source)] for name, source, _ in self._each()}
        return np.hstack([[by_block[name][own.first], by_block[name][own.second]] for name, _, own in self._each()])

    @property
    def origins(self) -> list[str]:
        """The label that each difference is one of, without any group or occasion."""
        return [origin for part in self._parts.values() for origin in part.shown.origins]


class ContrastKey(NamedTuple):
    """The arguments of one contrast."""

    first: str
    second: str
    between: str

    @property
    def title(self) -> str:
        return f"{self.between.removesuffix('s').capitalize()} {self.first} minus {self.second}"


def list_default_contrasts(spec: Spec) -> list[ContrastKey]:
    """Return each occasion with the one before, and each group with the first."""
    occasion_pairs = itertools.pairwise(spec.population.occasions)
    changes = [ContrastKey(later, earlier, "occasions") for earlier, later in occasion_pairs]
    return changes + [ContrastKey(name, spec.groups[0], "groups") for name in spec.groups[1:]]


def contrast(posterior: Posterior, view: Contrast, prob: float, dif_keys: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The summary of each difference, with its sign. The intervals allow the items in `dif_keys` to differ by group."""
    build_view = partial(Contrast, first=view.names[0], second=view.names[1], between=f"{view.axis}s")
    differences = viewed(posterior, build_view, view.of_both(posterior.is_decided_by_assumption).any(axis=0))
    differences.is_constant = view.of_both(posterior.spec.is_fixed).all(axis=0)
    differences.by_group = tuple(key for keys in dif_keys.values() for key in keys)
    table = summarise(differences, prob).rename(index=lambda label: label.removeprefix(_PREFIX))
    signs = judge_signs(differences, prob, len(_get_levels(posterior.spec)[view.axis]), tuple(dif_keys))
    table.insert(5, "sign", signs["sign"].to_numpy())
    return table.assign(reading=signs["reading"].to_numpy())
