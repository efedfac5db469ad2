"""Each kind of parameter as PyMC random variables, in the model of the surrounding ``with`` block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from kstbayes import priors
from kstbayes.backends import Tensor, Tensors
from kstbayes.errors import InputError
from kstbayes.graphs.distributions import log_density
from kstbayes.graphs.ops import PriorDraw
from kstbayes.graphs.transforms import BoxTransform, PolytopeTransform, SparseSimplexTransform
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.borrowing import BORROWED, CommonShares
from kstbayes.parameters.grouped_vector import PooledVector
from kstbayes.parameters.person_vector import PersonVector
from kstbayes.parameters.rates import Rates
from kstbayes.parameters.scaled_vector import ScaledVector
from kstbayes.parameters.simplex import Simplex, SplitSimplex
from kstbayes.parameters.vector import Vector, indices_by_prior

_QUANTILE_DRAWS = 101


@dataclass(frozen=True)
class Scope:
    """Where variables are declared."""

    coords: Mapping[str, Sequence[Any]]
    n_persons: int
    default_sds: Tensors = field(default_factory=dict)  # by name, for each `ScaledVector` that is sampled standardised

    def dims(self, names: Sequence[str]) -> tuple[str, ...] | None:
        """Register these dimensions. In a named model, one that is taken by other labels gets the model's prefix."""
        model, found = pm.modelcontext(None), []
        for name in names:
            labels = tuple(self.coords[name])
            is_taken = name in model.coords and model.coords[name] != labels
            if is_taken and (not model.name or set(model.coords[name] or ()) == set(labels)):
                raise InputError(
                    f"Your model's coordinate {name!r} differs from this model's, which starts with {labels[:3]}. "
                    "Use the same labels in the same order, or build inside a pm.Model with a name."
                )
            found.append(model.name_for(name) if is_taken else name)
            model.add_coord(found[-1], labels)
        return tuple(found) or None


def _standard(name: str, members: Sequence[priors.ScalarPrior], dims: Any) -> Tensor | None:
    """One variable of PyMC's own for entries whose priors are of one of our kinds, with their whole support."""
    kind, numbers = type(members[0]), []
    for prior in members:
        if isinstance(prior, priors.Beta) and prior.upper == 1:
            numbers.append((prior.a, prior.b))
        elif isinstance(prior, priors.Normal | priors.LogNormal):
            numbers.append((prior.mu, prior.sigma))
    if len(numbers) < len(members) or any(type(prior) is not kind for prior in members):
        return None
    return getattr(pm, kind.__name__)(
        name, *(np.array(numbers, float).T if dims else map(float, numbers[0])), dims=dims
    )


def _custom(parameter: Parameter, density: Callable[[Tensor], Tensor], start: Any, transform: Any, dims: Any) -> Tensor:
    """The coordinates as one variable with this density, which is drawn by the parameter's own method."""
    entry = slice(None) if dims else 0
    return pm.CustomDist(
        parameter.variable[0],
        dist=lambda size: PriorDraw(parameter)(pm.DiscreteUniform.dist(0, 2**31))[entry],
        logp=lambda value: density(pt.atleast_1d(value)),
        support_point=lambda *_: pt.as_tensor(start[entry]),
        signature="->(n)" if dims else "->()",
        default_transform=transform,
        dims=dims,
    )


def _sum_of_priors(value: Tensor, entries: Mapping[priors.ScalarPrior, Sequence[int]]) -> Tensor:
    return sum((log_density(prior, value[np.array(own)]).sum() for prior, own in entries.items()), 0.0)


def hyperparameters(parameter: Parameter, given: Tensors, scope: Scope) -> Tensors:
    """Those of a parameter, unless the user gave them."""

    def variable(name: str, prior: priors.ScalarPrior) -> Tensor:
        if name not in parameter.hyper_coords:
            return _standard(name, [prior], None)
        dim, labels = parameter.hyper_coords[name]
        if isinstance(prior, CommonShares):
            transform = SparseSimplexTransform(int(BORROWED), prior.size, prior.shape < 1)
            return pm.Dirichlet(
                name, np.full(prior.size, prior.shape), default_transform=transform, dims=scope.dims([dim])
            )
        return _standard(name, [prior] * len(labels), scope.dims([dim]))

    return {name: given[name] if name in given else variable(name, own) for name, own in parameter.hyperpriors.items()}


@singledispatch
def declare(parameter: Parameter, point: Tensors, scope: Scope) -> Tensors:
    """Its entries of a symbolic point, given one that holds its `hyperparameters`."""
    raise InputError(f"A part's parameters must be of the kinds Vector and Simplex, not {type(parameter).__name__}.")


def _cells(rates: Rates, free: Tensor, chosen: Any) -> Tensor:
    """Chosen cells of the error matrices, followed by the constants; gathers, since the map is sparse."""
    direction = np.vstack([rates.direction, np.zeros((len(rates.ends), len(rates.first)))])[chosen]
    columns = np.argsort(direction == 0, axis=1, kind="stable")[:, : (direction != 0).sum(axis=1).max()]
    terms = [free[column] * direction[np.arange(len(direction)), column] for column in columns.T]
    return np.concatenate([rates.offset, rates.ends])[chosen] + sum(terms)


@declare.register
def _rates(rates: Rates, point: Tensors, scope: Scope) -> Tensors:
    if len(rates.first) == 0:
        return {rates.name: pt.as_tensor(rates.offset.reshape(rates.shape))}
    shaped = np.flatnonzero(rates.power)

    def density(value: Tensor) -> Tensor:
        inside = pt.all(pt.ge(_cells(rates, value, rates.pairs[:, 0]), _cells(rates, value, rates.pairs[:, 1])))
        powers = pt.sum(rates.power[shaped] * pt.log(_cells(rates, value, shaped))) if len(shaped) else 0.0
        return pt.switch(inside, powers + _sum_of_priors(value, rates.other_priors), -np.inf)

    free = _custom(rates, density, rates.start, PolytopeTransform(rates), scope.dims(rates.variable[1]))
    return {rates.name: _cells(rates, free, slice(len(rates.offset))).reshape(rates.shape)}


@declare.register
def _vector(vector: Vector, point: Tensors, scope: Scope) -> Tensors:
    if len(vector.first) == 0:
        return {vector.name: pt.as_tensor(vector.offset)}
    dims = scope.dims(vector.variable[1])
    if (free := _standard(vector.variable[0], vector.priors, dims)) is None:
        entries = indices_by_prior(vector.priors)
        start = np.median(
            vector.free(vector.draw_prior(np.random.default_rng(0), _QUANTILE_DRAWS)[vector.name]), axis=0
        )
        limits = np.array([prior.limits for prior in vector.priors]).T[:, slice(None) if dims else 0]
        free = _custom(vector, lambda value: _sum_of_priors(value, entries), start, BoxTransform(*limits), dims)
    return _expanded(vector, pt.atleast_1d(free))


@declare.register
def _declare_scaled_vector(vector: ScaledVector, point: Tensors, scope: Scope) -> Tensors:
    """Standardise it by data, so that neither the compiled code nor the initial values depend on its unit."""
    prior = vector.priors[0]  # a user's prior applies to all entries
    if vector.name not in scope.default_sds or np.isfinite(prior.limits).any():
        return _vector(vector, point, scope)
    name, dims = vector.variable
    standardised = pm.Flat(f"{name}_standardised", dims=scope.dims(dims))
    scale = scope.default_sds[vector.name]
    if vector.has_default_prior:
        values = scale * standardised
        log_prior = -0.5 * standardised**2
    else:
        lower, median, upper = np.quantile(prior.draw(np.random.default_rng(0), _QUANTILE_DRAWS), [0.16, 0.5, 0.84])
        values = median + pt.minimum(scale, (upper - lower) / 2) * standardised
        log_prior = log_density(prior, values)
    pm.Potential(f"{name}_prior", log_prior.sum())
    return {vector.name: pm.Deterministic(name, values, dims=scope.dims(dims))}


def _expanded(vector: Vector, free: Tensor) -> Tensors:
    return {vector.name: free if vector.is_all_free else vector.offset + free[vector.group] * (vector.group >= 0)}


@declare.register
def _pooled_vector(vector: PooledVector, point: Tensors, scope: Scope) -> Tensors:
    numbers, (name, dims) = (
        vector.prior_numbers({x: pt.atleast_1d(point[x]) for x in vector.hyperpriors}),
        vector.variable,
    )
    return _expanded(vector, (pm.Beta if vector.is_beta else pm.Normal)(name, *numbers, dims=scope.dims(dims)))


@declare.register
def _person_vector(vector: PersonVector, point: Tensors, scope: Scope) -> Tensors:
    if not isinstance(vector.prior, priors.Normal):
        return _vector(vector, point, scope)
    return {vector.name: pm.Normal(vector.name, *vector.moments(point), dims=scope.dims(vector.block.dims))}


@declare.register
def _simplex(simplex: Simplex, point: Tensors, scope: Scope) -> Tensors:
    is_sparse = simplex.prior.is_learned or simplex.base.min() < 1
    block, n_persons = simplex.block, scope.n_persons // simplex.n_simplices
    transform = SparseSimplexTransform(2 ** n_persons.bit_length(), len(simplex.base) // simplex.n_simplices, is_sparse)
    concentration = block.to_variable(simplex.concentration(point))
    drawn = pm.Dirichlet(block.name, concentration, default_transform=transform, dims=scope.dims(block.dims))
    return {simplex.name: block.from_variable(drawn)}


def unseen(parameter: Parameter, point: Tensors, scope: Scope) -> Tensors:
    """The entries that the likelihood never sees."""
    if not isinstance(parameter, SplitSimplex) or not parameter.n_unseen:
        return {name: pt.as_tensor(values) for name, values in parameter.neutral().items()}
    members, class_of = parameter.members, parameter.class_of
    shapes = members.to_variable(parameter.share_shapes(point))
    weights = members.from_variable(pm.Gamma(parameter.weight_variable, shapes, 1.0, dims=scope.dims(members.dims)))
    return {"share": weights / pt.zeros(len(parameter.class_sizes))[class_of].inc(weights)[class_of]}
