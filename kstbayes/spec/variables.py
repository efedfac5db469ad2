"""Points as the named variables of a PyMC model or an ArviZ posterior, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.parameters.base import Variables
from kstbayes.spec.model import Spec

RESPONSES = "responses"  # the observed variable


def coordinates(spec: Spec) -> dict[str, Any]:
    """The labels along each dimension of the reported variables."""
    found = {dim: list(labels) for block in spec.blocks for dim, labels in block.coordinates().items()}
    return {"item": list(spec.measurement.core.items)} | found


def free_variables(spec: Spec, point: Point) -> Variables:
    """The values of the PyMC model's free random variables."""
    found: Variables = {name: ((), point[name][..., 0]) for name in spec.hyperparameters}
    found |= {name: ((dim,), point[name]) for name, (dim, _) in spec.hyper_coords.items()}
    return found | {name: own for parameter in spec.parameters for name, own in parameter.variables(point).items()}


def free_coordinates(spec: Spec) -> dict[str, Any]:
    """The same with those of the free variables."""
    found = {dim: own.free_labels for own in spec.parameters if own.free_labels for dim in own.variable[1]}
    return found | {dim: list(labels) for dim, labels in spec.hyper_coords.values()} | coordinates(spec)


def point_from_free(spec: Spec, values: Mapping[str, Any], size: int) -> Point:
    """A batch of points from the draws of the variables that hold the coordinates and the hyperparameters."""

    def get(name: str) -> Array:
        return np.asarray(values[name]).reshape(size, -1)

    free = {own.name: get(own.variable[0]) if own.free_labels else np.empty((size, 0)) for own in spec.parameters}
    point = {parameter.name: parameter.from_variable(free[parameter.name]) for parameter in spec.parameters}
    return point | {name: get(name) for name in spec.hyperparameters}


def reported_variables(spec: Spec, point: Point) -> Variables:
    """Every block under its own name and its alias."""
    values = spec.quantities(point)
    found = {block.variable: (block.dims, block.to_variable(values[block.name])) for block in spec.blocks}
    return found | {alias: found[name] for alias, name in spec.aliases.items()}


def answer_dim(spec: Spec) -> str:
    """The dimension of a person's answers. At several occasions it is not that of the items."""
    return "item" if spec.items == spec.measurement.core.items else "column"
