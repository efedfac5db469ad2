"""The user's own expressions in place of a model's parameters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from kstbayes.backends import Tensor, Tensors
from kstbayes.errors import InputError, listing, quoted
from kstbayes.graphs.backend import PYTENSOR
from kstbayes.graphs.parameters import Scope, declare, hyperparameters, unseen
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.binary_rates import BinaryRates
from kstbayes.parameters.blocks import SUPPORT_ENDS, Block, kind_of
from kstbayes.parameters.rates import Rates
from kstbayes.spec.model import Spec

_SUM_TOLERANCE = 1e-6


def _by_entry(block: Block, expression: Any, n_persons: int | None) -> Tensor:
    """As (entry,) or, if that is allowed, (person, entry)."""
    tensor, shape = pt.as_tensor(expression).astype("float64"), tuple(map(len, block.coordinates().values()))
    if tensor.ndim == 0:
        return block.from_variable(pt.broadcast_to(tensor, shape))
    found = tuple(tensor.shape.eval(mode="FAST_COMPILE").tolist())
    if found != shape and found != (n_persons, *shape):
        by_person = "" if n_persons is None else f", or {(n_persons, *shape)} to differ by person"
        raise InputError(f"{block.name} has the shape {found}. It needs {shape}, by {listing(block.dims)}{by_person}.")
    return block.from_variable(pt.specify_shape(tensor, found))


def checked_expressions(spec: Spec, expressions: Mapping[str, Any], n_persons: int) -> Tensors:
    """The expressions by the name of their block, with their entries along the last axis."""
    names = {parameter.name for parameter in spec.parameters}
    blocks = {block.name: block for block in spec.blocks if block in spec.given or block.name in names}
    blocks |= {name: Block(name) for name in spec.hyperparameters}
    given = {spec.aliases.get(name, name): expression for name, expression in expressions.items()}
    if unknown := [name for name in given if name not in blocks]:
        raise InputError(f"This {spec.name} has no parameter {quoted(unknown)}. It has {quoted(blocks)}.")
    if len(given) < len(expressions) or {"pi", "pi_profile"} <= given.keys():
        raise InputError(f"{quoted(expressions)} give one parameter twice.")
    settings = spec.settings
    replaced = {*given, "pi", "pi_profile"} if given.keys() & {"pi", "pi_profile"} else given
    if clash := [x for x in (*settings.priors, *settings.fixed, *sum(settings.tied, [])) if kind_of(x) in replaced]:  # noqa: RUF017
        raise InputError(f"An expression would override the prior, fixed value or tie of {listing(clash)}. Drop that.")
    shared = {block.name for own in spec.measurement.parameters for block in own.blocks if not settings.by_group}
    if spec.plain is not spec and (others := given.keys() - shared):
        raise InputError(
            f"With groups, occasions or covariates, only error rates that all persons share take an expression, and "
            f"{quoted(others)} does not. Build on the answers alone, with an expression for each person."
        )
    by_person = None if spec.has_person_parameters or spec.plain is not spec else n_persons
    return {
        name: _by_entry(blocks[name], expression, None if name in spec.hyperparameters else by_person)
        for name, expression in given.items()
    }


def _entries(parameter: Parameter, given: Tensors, scope: Scope, with_unseen: bool) -> Tensors:
    own = {block.name: given[block.name] for block in parameter.blocks if block.name in given}
    if isinstance(parameter, BinaryRates) and own:
        slip, guess = (replace(block, constant=0.0) if block.name in own else block for block in parameter.blocks)
        rest = BinaryRates(slip, guess, parameter.settings)
        own = (
            rest.report(
                declare(rest, {}, replace(scope, coords=dict.fromkeys(rest.variable[1], rest.free_labels))), PYTENSOR
            )
            | own
        )
    if own:
        return parameter.assemble(own, PYTENSOR)
    if parameter.name in given:
        point = {parameter.name: given[parameter.name]}
    else:
        point = hyperparameters(
            parameter, {name: given[name][0] for name in parameter.hyperpriors if name in given}, scope
        )
        point |= declare(parameter, point, scope)
    return point | (unseen(parameter, point, scope) if with_unseen else {})


def random_point(spec: Spec, given: Tensors, scope: Scope, with_unseen: bool) -> Tensors:
    """A symbolic point, with random variables for all that is not `given`."""
    return {name: x for own in spec.parameters for name, x in _entries(own, given, scope, with_unseen).items()}


def is_admissible(spec: Spec, point: Tensors, given: Tensors) -> Tensor:
    """Whether the parameters that the user gave lie in their supports and keep the model's restrictions."""
    conditions = [pt.as_tensor(np.array(True))]
    for parameter in spec.parameters:
        if parameter.name in given or any(block.name in given for block in parameter.blocks):
            values, (lowest, highest) = point[parameter.name], SUPPORT_ENDS[parameter.support]
            conditions.append((values >= lowest) & (values <= highest))
            if parameter.n_simplices or isinstance(parameter, Rates):
                conditions.append(abs(values.sum(axis=-1) - 1) < _SUM_TOLERANCE)
            if isinstance(parameter, Rates):
                q, u, r, v, s = np.array([(q, *row) for q, own in enumerate(parameter.orders) for row in own]).T
                conditions.append(values[..., q, u, r] >= values[..., q, v, s])
    return pt.all([condition.all() for condition in conditions])
