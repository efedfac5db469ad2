"""Any pair of parts in several groups. Each group follows the parts' own formulas, at its own entries of a point."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import Backend, Tensor, Tensors
from kstbayes.errors import InputError
from kstbayes.parameters.base import Parameter, coordinates_of, slices_of
from kstbayes.parameters.copied_block import GROUP, CopiedBlock
from kstbayes.parameters.grouping import for_each_group, shared_by_groups
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.spec.parts import ItemCurves, Measurement, Population

_FIRST_MARK = 10**6  # above any value that a parameter is fixed at


def in_group(parameters: Sequence[Parameter], point: Tensors, group: int) -> Tensors:
    """A point for the parts of one group."""
    return point | {name: own for parameter in parameters for name, own in parameter.in_group(point, group).items()}


def coordinate_places(parameters: Sequence[Parameter], own: Sequence[Parameter], group: int) -> Array:
    """Where each of a group's `own` coordinates stands among those of all groups; negative if it is fixed there."""
    marks = _FIRST_MARK + np.arange(sum(len(parameter.free_labels) for parameter in parameters), dtype=float)
    point = {parameter.name: parameter.expand(marks[at]) for parameter, at in slices_of(parameters)}
    return coordinates_of(own, in_group(parameters, point, group)).round().astype(int) - _FIRST_MARK


def placed(gradient: Array, places: Array, size: int) -> Array:
    """A gradient in a group's coordinates as one in those of all groups."""
    whole = np.zeros((*gradient.shape[:-1], size))
    whole[..., places[places >= 0]] = gradient[..., places >= 0]
    return whole


def across(values: Array, n_copies: int, function: Callable[[Array], dict[str, Array]]) -> dict[str, Array]:
    """Apply a function of one group's or occasion's values to those of each, which lie side by side."""
    found = function(values.reshape(*values.shape[:-1], n_copies, -1))
    return {name: own.reshape(*values.shape[:-1], -1) for name, own in found.items()}


class GroupedMeasurement(Measurement):
    """All groups answer alike, but for the parameters in `by_group`."""

    def __init__(self, member: Measurement, names: Sequence[str]) -> None:
        self._member, self._names, self.scores = member, names, member.scores
        self.items, self.responses, self.n_responses = member.items, member.responses, member.n_responses
        self.blocks, self.prior_keys, self.optional = member.blocks, member.prior_keys, member.optional

    def declare(self, settings: Settings) -> list[Parameter]:
        self._member = self._member.configured(settings)
        return [shared_by_groups(own, self._names, settings) for own in self.member.parameters]

    def emission(self, point: Tensors, xp: Backend) -> Tensor:
        raise InputError("With groups, each group has its own distribution of answers.")

    @property
    def member(self) -> Measurement:
        return self._member

    @property
    def core(self) -> Measurement:
        return self.member.core

    @property
    def signature(self) -> object:
        return self.member.signature

    def notes(self) -> list[str]:
        return self.member.notes()


class GroupedPopulation(Population):
    """A population for each group. Its classes, and all that it reports, are the groups' side by side.

    If `is_pinned`, the first group keeps what sets the scale of a single population, such as a mean ability of 0.
    """

    def __init__(self, base: Population, names: Sequence[str], is_pinned: bool) -> None:
        self._base, self.groups, self._is_pinned = base, tuple(names), is_pinned
        self.items, self.structure, self.blocks, self.prior_keys = (
            base.items,
            base.structure,
            base.blocks,
            base.prior_keys,
        )
        self.occasions, self.coding, self.class_block = base.occasions, base.coding, base.class_block
        self.assumption = base.assumption

    def declare(self, settings: Settings) -> Sequence[Parameter]:
        self._settings, base = settings, self._base.configured(settings)
        self._references = {
            own.name: own.offset
            for own in base.parameters
            if isinstance(own, Vector) and own.block.constant is not None
        }
        self._join(base.for_groups())
        return self.parameters

    def _join(self, member: Population) -> None:
        self._members = [member.of_group(group) for group in range(len(self.groups))]
        self.n_nodes, self.most_nodes, self.is_free = member.n_nodes, member.most_nodes, member.is_free
        self.profile_degrees = member.profile_degrees
        self.parameters = tuple(
            shared_by_groups(own, self.groups, self._settings)
            if own.name in member.shared
            else for_each_group(own, self.groups, self._reference(own))
            for own in member.parameters
        )
        self.derived = tuple(CopiedBlock(block, GROUP, self.groups) for block in member.derived)
        vars(self).pop("_places", None)

    def _reference(self, parameter: Parameter) -> Array | None:
        if not self._is_pinned:
            return None
        return self._references.get(parameter.name, self.members[0].reference.get(parameter.name))

    def around(self, member: Population) -> Self:
        population = copy.copy(self)
        population._base, population.structure, population.coding = member, member.structure, member.coding
        population.class_block, population.assumption = member.class_block, member.assumption
        population._join(member)
        return population

    def _each(self, point: Tensors) -> list[tuple[Population, Tensors]]:
        return [(member, in_group(self.parameters, point, group)) for group, member in enumerate(self.members)]

    def _tiled(self, by_block: dict[str, Array]) -> dict[str, Array]:
        return {name: np.tile(values, len(self.groups)) for name, values in by_block.items()}

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        return xp.concatenate([member.weights(own, xp) for member, own in self._each(point)])

    @property
    def class_levels(self) -> Array:
        return self.members[0].class_levels

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        found = [member.derived_values(own, xp) for member, own in self._each(point)]
        return {name: xp.concatenate([own[name] for own in found]) for name in found[0]}

    def derived_constants(self) -> dict[str, Array]:
        return self._tiled(self.members[0].derived_constants())

    def spans(self, point: Point) -> tuple[Point, Point] | None:
        found = [ends for member, own in self._each(point) if (ends := member.spans(own)) is not None]
        if not found:
            return None
        low, high = (
            {name: np.concatenate([x[name] for x in side], -1) for name in side[0]} for side in zip(*found, strict=True)
        )
        return low, high

    def by_state(self, pi: Array, side: int, name: str = "pi") -> dict[str, Array]:
        return across(pi, len(self.groups), lambda own: self.members[0].by_state(own, side, name))

    def open_within_classes(self) -> dict[str, Array]:
        return self._tiled(self.members[0].open_within_classes())

    def _group_of(self, name: str, entry: int) -> tuple[int, int]:
        """The group that an entry of a block belongs to, and its place in that group's block."""
        blocks = (*self.derived, *(block for own in self.parameters for block in own.blocks))
        return divmod(entry, len(next(block for block in blocks if block.name == name).labels) // len(self.groups))

    def states_counted(self, name: str, entry: int, side: int) -> Array:
        group, own = self._group_of(name, entry)
        return np.kron(np.arange(len(self.groups)) == group, self.members[group].states_counted(name, own, side))

    def difference_counted(self, name: str, first: int, second: int, side: int) -> Array:
        (group, own), (other, theirs) = self._group_of(name, first), self._group_of(name, second)
        if group != other:
            return super().difference_counted(name, first, second, side)
        return np.kron(
            np.arange(len(self.groups)) == group, self.members[group].difference_counted(name, own, theirs, side)
        )

    @cached_property
    def _places(self) -> list[Array]:
        return [coordinate_places(self.parameters, own.parameters, group) for group, own in enumerate(self.members)]

    def derived_gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        group, own = self._group_of(name, entry)
        gradient = self.members[group].derived_gradient(in_group(self.parameters, point, group), name, own, side)
        return placed(gradient, self._places[group], sum(len(own.free_labels) for own in self.parameters))

    @property
    def members(self) -> list[Population]:
        return self._members

    @property
    def single(self) -> Population:
        return self.core.single

    @property
    def curves(self) -> ItemCurves | None:
        return self.core.curves

    def with_nodes(self, n_nodes: int) -> Self:
        return self.around(self.core.with_nodes(n_nodes))

    def relaxed(self) -> Self | None:
        return None if (member := self.core.relaxed()) is None else self.around(member)

    def reshaped(self) -> Self | None:
        return None if (member := self.core.reshaped()) is None else self.around(member)

    def neutral(self) -> Point:
        return self._tiled(self.core.neutral())

    def notes(self) -> list[str]:
        return self.core.notes()

    @property
    def signature(self) -> object:
        # Groups that part the persons in another way, or whose items differ, make another model.
        return None
