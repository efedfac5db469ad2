"""Distributions of PyMC and PreliZ as priors, and their description as data."""

import inspect
import uuid
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable, RNGConsumerOp

from kstbayes import priors
from kstbayes.arrays import Array
from kstbayes.backends import Tensor
from kstbayes.errors import InputError

_PYTHON = "FAST_COMPILE"  # these graphs are small, and compiling would take longer than running them
_FAR, _NEAR_ZERO = 700.0, 1e-300  # a transform takes the first to within the second of an end of the support
_OUTSIDE = np.geomspace(1e-3, 1e3, 7)
_OWN_KINDS: dict[str, Any] = {"Beta": priors.Beta, "Normal": priors.Normal, "LogNormal": priors.LogNormal}


def _number(tensor: Tensor) -> Any:
    return pt.as_tensor(tensor).eval(mode=_PYTHON).astype(float).tolist()


def _kind_of(op: Any) -> str | None:
    """The name of the class in PyMC whose variables have this Op."""
    if type(op).__name__ == "LogitNormal":  # a CustomDist, whose type is made anew each time
        return "LogitNormal"
    classes = {name: getattr(pm.distributions, name) for name in pm.distributions.__all__}
    types = {name: vars(kind).get("rv_type") for name, kind in classes.items() if isinstance(kind, type)}
    return next((name for name, own in types.items() if isinstance(own, type) and type(op) is own), None)


def _record(variable: Tensor) -> dict[str, Any] | None:
    """Its kind and the numbers that its Op takes, if those say all."""
    op, inputs, record = variable.owner.op, variable.owner.inputs, {}
    if isinstance(op, TruncatedRV):
        # Its inputs are generators, a size, the base's numbers and the limits.
        _, *numbers, lower, upper = (own for own in inputs if isinstance(own.type, pt.TensorType))
        kind, record = _kind_of(op.base_rv_op), {"truncated": [_number(lower), _number(upper)]}
    elif (kind := _kind_of(op)) is not None and (isinstance(op, RandomVariable) or op.extended_signature):
        numbers = op.dist_params(variable.owner)
    else:
        return None
    if kind is None or any(isinstance(own.owner.op, RNGConsumerOp) for own in ancestors(numbers) if own.owner):
        return None
    return {"name": kind, "numbers": list(map(_number, numbers))} | record


def _variable(record: dict[str, Any]) -> Tensor:
    if record["name"] not in pm.distributions.__all__:
        raise InputError(f"PyMC has no distribution {record['name']!r}.")
    kind = getattr(pm.distributions, record["name"])
    numbers = [pt.as_tensor(np.array(x, dtype=float)) for x in record["numbers"]]
    # The base class takes the Op's own numbers, where a subclass may expect others, such as a rate for a scale.
    variable = super(kind, kind).dist(numbers) if hasattr(kind, "rv_op") else kind.dist(*numbers)
    return pm.Truncated.dist(variable, *record["truncated"]) if "truncated" in record else variable


class Distribution(priors.ScalarPrior):
    """A continuous distribution of one number in PyMC."""

    def __init__(self, variable: Tensor) -> None:
        self.variable, self.record = variable, _record(variable)
        self._identity = uuid.uuid4().hex if self.record is None else repr(self.record)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Distribution:
        return cls(_variable(record))

    def __reduce__(self) -> Any:
        return (Distribution, (self.variable,)) if self.record is None else (Distribution.from_record, (self.record,))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distribution) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        if self.record is None:
            return pm.printing.str_for_dist(self.variable).rpartition(" ~ ")[2]
        # PyMC may have turned a rate into a scale; its density names the numbers as they are kept.
        density = getattr(getattr(pm.distributions, self.record["name"]), "logp", lambda: None)
        names = [f"{name}=" for name in inspect.signature(density).parameters][1:] or [""] * len(self.record["numbers"])
        numbers = ", ".join(
            f"{name}{np.round(x, 6).tolist()}" for name, x in zip(names, self.record["numbers"], strict=False)
        )
        limits = " truncated to ({}, {})".format(*self.record["truncated"]) if "truncated" in self.record else ""
        return f"{self.record['name']}({numbers}){limits}"

    @cached_property
    def limits(self) -> tuple[float, float]:
        transform, ends = _default_transform(self.variable.owner.op, self.variable), np.array([-np.inf, np.inf])
        if getattr(transform, "name", None) == "circular":
            return -np.pi, np.pi
        with np.errstate(all="ignore"):
            if transform is not None:
                far = pt.as_tensor(np.array([-_FAR, _FAR]))
                found = np.sort(_number(transform.backward(far, *self.variable.owner.inputs)))
                is_open = (np.abs(found) == _FAR) | (np.abs(found) > 1 / _NEAR_ZERO)
                ends = np.where(is_open, ends, np.where(np.abs(found) < _NEAR_ZERO, 0, found))
            # The density may end at 0 or 1 where no transform says so, as that of a truncated Gamma does.
            reaches_beyond = np.isfinite(self.log_density(np.array([-_OUTSIDE, 1 + _OUTSIDE]))).any(axis=1)
        lowest, highest = np.where(np.isinf(ends) & ~reaches_beyond, [0, 1], ends).tolist()
        return lowest, highest

    @cached_property
    def _density(self) -> Any:
        return pm.compile([x := pt.dvector()], pm.logp(self.variable, x), mode=_PYTHON)

    def log_density(self, x: Array) -> Array:
        return self._density(np.ravel(x).astype(float)).reshape(np.shape(x))

    @cached_property
    def _sampler(self) -> Any:
        size = pt.lscalar()
        return pm.compile([size], pm.distributions.shape_utils.change_dist_size(self.variable, (size,)), mode=_PYTHON)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        generators = [own for own in self._sampler.get_shared() if isinstance(own.get_value(), np.random.Generator)]
        pm.pytensorf.reseed_rngs(generators, int(rng.integers(2**63)))
        return self._sampler(size).astype(float)


def as_prior(label: str, given: Any) -> priors.Prior:
    """A prior from a distribution of PyMC, of PreliZ or of pymc-extras; one of our own where they are the same."""
    with pm.Model(model=None):
        if hasattr(given, "to_pymc"):
            given = given.to_pymc("prior")
        elif hasattr(given, "create_variable"):
            given = given.create_variable("prior")
    if not isinstance(getattr(getattr(given, "owner", None), "op", None), RNGConsumerOp):
        raise InputError(
            f"The prior of {label} must come from kstbayes.priors, PyMC or PreliZ, as pm.Beta.dist(2, 8) does, "
            f"not {given!r}."
        )
    parents = [own for own in ancestors(given.owner.inputs) if own.owner and isinstance(own.owner.op, RNGConsumerOp)]
    if any(parent.name for parent in parents):
        raise InputError(
            f"The prior of {label} depends on other random variables. For a hierarchical prior, pass your own "
            "variable to model.build."
        )
    record = _record(given) or {}
    if record.get("name") == "Dirichlet" and given.ndim == 1:
        return priors.Dirichlet(*record["numbers"])
    if given.ndim or not given.dtype.startswith("float"):
        raise InputError(f"The prior of {label} must be a continuous distribution of one number; all entries share it.")
    if record.get("name") in ("Flat", "HalfFlat"):
        raise InputError(f"The prior of {label} must be proper: along a ridge, the posterior is the prior.")
    if record.get("name") in _OWN_KINDS and "truncated" not in record:
        return _OWN_KINDS[record["name"]](*record["numbers"])
    return Distribution(given)


def log_density(prior: priors.ScalarPrior, x: Tensor) -> Tensor:
    """Of any prior, as a graph, up to a constant. The caller keeps x within its limits."""
    if isinstance(prior, priors.Restricted):
        return log_density(prior.prior, x)
    if isinstance(prior, Distribution):
        return pm.logp(prior.variable, x)
    if isinstance(prior, priors.Beta):
        return pm.logp(pm.Beta.dist(prior.a, prior.b), x)
    assert isinstance(prior, priors.Normal | priors.LogNormal)
    return pm.logp(getattr(pm, type(prior).__name__).dist(prior.mu, prior.sigma), x)
