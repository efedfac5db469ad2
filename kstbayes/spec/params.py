"""Points from the `params` of users, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.errors import InputError, listing, quoted
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.copied_block import names_in
from kstbayes.spec.model import Spec

_SAME_VALUE, _ROUNDING = 1e-6, 1e-12
_BASELINE = Block("pi_baseline", "state")  # a model has it only once it has covariates


def for_params(spec: Spec, params: Mapping[str, Any]) -> Spec:
    """The model as it applies to the groups named in `params`, or to the persons if it has parameters for them."""
    return spec.with_persons(spec.population.persons_in(params)).with_groups(groups_in(spec, params), is_pinned=False)


def groups_in(spec: Spec, params: Mapping[str, Any]) -> list[str]:
    """The groups by which `params` are nested, if any."""
    if not isinstance(params, Mapping):
        return []
    params = {spec.aliases.get(name, name): values for name, values in params.items()}
    blocks = [block for own in spec.parameters for block in own.blocks] + [_BASELINE]
    return next((names for block in blocks if (names := names_in(block, params))), [])


def read_params(spec: Spec, params: Mapping[str, Any]) -> Point:
    """A point from a user's dict of mappings by label."""
    names = quoted(block.name for block in spec.given)
    if not isinstance(params, Mapping):
        raise InputError(f"params must be a dict with the keys {names}.")
    params = {spec.aliases.get(name, name): values for name, values in params.items()}
    for block in (block for parameter in spec.parameters for block in parameter.blocks if block.constant is not None):
        if block.name in params and (block.read({block.name: params.pop(block.name)}) != block.constant).any():
            raise InputError(f"In this {spec.name}, {block.name} is {block.constant:g}.")
    if unknown := sorted(set(params) - {block.name for block in spec.blocks} - set(spec.hyperparameters)):
        raise InputError(f"{spec.name} has no {quoted(unknown)}; it takes {names}.")
    constants = spec.constants()
    return checked_point(spec, {block.name: block.read(params, constants.get(block.name)) for block in spec.given})


def checked_point(spec: Spec, values: Mapping[str, Array]) -> Point:
    """A point from arrays of the `given` blocks, refusing values that break the fixed and tied parameters."""
    batch = next(iter(values.values())).shape[:-1]
    values = {name: np.tile(own, (*batch, 1)) for name, own in spec.constants().items()} | dict(values)
    point = {name: entry for parameter in spec.parameters for name, entry in parameter.read(values).items()}
    allowed = spec.quantities(point | spec.at(spec.coordinates(point)))
    for block in spec.given:
        differs = np.abs(values[block.name] - allowed[block.name]).reshape(-1, len(block.labels)) > _SAME_VALUE
        if differs.any():
            wrong = np.array(block.labels)[differs.any(axis=0)]
            raise InputError(f"The values of {listing(wrong)} contradict the model's fixed or tied parameters.")
    return point


def broken_rule(spec: Spec, point: Point) -> str | None:
    """The restriction, such as beta + eta < 1, that a point or any of a batch breaks."""
    is_broken = (own.rule for own in spec.parameters if own.rule and (own.slack(point[own.name]) < -_ROUNDING).any())
    return next(is_broken, None)


def write_params(spec: Spec, point: Point) -> dict[str, Any]:
    """The inverse of `read_params`."""
    values = spec.quantities(point)
    return {block.name: block.written(values[block.name]) for block in spec.given}
