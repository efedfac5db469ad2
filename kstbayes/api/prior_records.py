"""Priors from the user's objects, and as JSON types. PyMC is imported only for its own distributions."""

from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

from kstbayes.errors import InputError
from kstbayes.parameters.settings import Priors
from kstbayes.priors import Beta, Dirichlet, LogNormal, Normal, Prior, ScalarPrior

_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Beta, Dirichlet, LogNormal, Normal)}


def converted(priors: Any) -> Priors:
    """With the distributions of other libraries as priors of ours."""
    if not isinstance(priors, Mapping) or all(isinstance(own, ScalarPrior | Dirichlet) for own in priors.values()):
        return priors
    from kstbayes.graphs.distributions import as_prior

    return {key: own if isinstance(own, ScalarPrior | Dirichlet) else as_prior(key, own) for key, own in priors.items()}


def to_record(label: str, prior: Prior) -> dict[str, Any]:
    if is_dataclass(prior):
        return {"kind": type(prior).__name__, **asdict(prior)}
    if (record := getattr(prior, "record", None)) is None:
        raise InputError(
            f"The prior of {label}, {prior!r}, is more than a named distribution with numbers, so it cannot be "
            "written as data. Pickle the fit or the model instead, or choose a plain or truncated distribution."
        )
    return {"kind": "PyMC", **record}


def from_record(record: Mapping[str, Any]) -> Prior:
    fields = {key: value for key, value in record.items() if key != "kind"}
    if record["kind"] != "PyMC":
        return _KINDS[record["kind"]](**fields)
    from kstbayes.graphs.distributions import Distribution

    return Distribution.from_record(fields)
