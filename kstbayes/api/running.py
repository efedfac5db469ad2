"""From a model and a user's data to a posterior."""

import warnings
from datetime import date
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from kstbayes.arrays import Point, take
from kstbayes.data.names import clean_name
from kstbayes.data.patterns import Patterns
from kstbayes.data.responses import Responses
from kstbayes.errors import ConvergenceWarning, InputError
from kstbayes.estimation.survey import require_enough_clusters
from kstbayes.sampling.options import Options, seed_sequence
from kstbayes.sampling.run import require_fittable, sample
from kstbayes.spec.answers import require_affordable, require_possible
from kstbayes.spec.model import Spec

if TYPE_CHECKING:
    from kstbayes.posterior.core import Posterior

type Data = Responses | pd.DataFrame

_BRIEF = Options(draws=100, chains=2, thin=1, tune=300, target_accept=0.9)


class Described(Protocol):
    """What a fit needs of its `Model`."""

    spec: Spec

    @property
    def _key(self) -> str:
        """The same for models that compile to the same code."""

    def _record(self) -> dict[str, Any]:
        """The model in JSON types."""


def record_of(model: Described) -> dict[str, Any]:
    return model._record()


def as_responses(spec: Spec, data: Data) -> Responses:
    if isinstance(data, Responses):
        return data
    levels = zip(spec.items, spec.measurement.responses, strict=True)
    words = {item: own for item, own in levels if not "".join(own).isdigit()}
    # An item of the model is an item, whatever its name suggests.
    columns = [clean_name(name) for name in getattr(data, "columns", ())]
    return Responses(data, levels=words, items=columns if columns and set(columns) <= set(spec.items) else None)


def bind_to_fit(spec: Spec, data: Responses, options: Options | None = None) -> tuple[Spec, Patterns]:
    """Like `Spec.bind`, refusing what is too large or impossible."""
    require_fittable(spec, options)
    spec, patterns = spec.bind(data)
    if spec.measurement.core.models_omissions and not data.marks_omissions:
        raise InputError(
            f"A {spec.name} needs to know which answers were omitted, as opposed to not given, and none is marked so. "
            "Read them with omitted=[9] or the like; omitted=[''] takes the empty cells."
        )
    is_walkable = spec.booklets is None and not patterns.background.is_survey
    require_fittable(spec, options if is_walkable or not spec.has_many_states else None)
    require_affordable(spec, patterns)
    if patterns.background.is_survey and spec.has_person_parameters:
        raise InputError(
            "Weights and clusters describe a population, and fixed abilities have none. Use ability='random'."
        )
    require_enough_clusters(patterns)
    if any(np.isin(values, (0, 1)).any() for values in spec.constants().values()) and spec.structure is not None:
        require_possible(spec, take(spec.draw_prior(np.random.default_rng(0), 1), 0), patterns, data.persons)
    return spec, patterns


def sample_posterior(model: Described, data: Data, seed: Any, options: Options, progressbar: bool | None) -> Posterior:
    from kstbayes.posterior.core import Posterior

    data, seeds = as_responses(model.spec, data), seed_sequence(seed)
    spec, patterns = bind_to_fit(model.spec, data, options)
    patterns = patterns.tempered()
    spec, drawn = sample(model._key, spec, patterns, seeds, options, progressbar)
    drawn.attrs |= {"seed": str(seeds.entropy), "data": data.name, "created_at": date.today().isoformat()}
    return Posterior(spec, patterns, data.persons, drawn, options.cores, progressbar, data.notes)


def sample_briefly(model: Described, spec: Spec, patterns: Patterns) -> Point:
    """A few draws to hold those from elsewhere against."""
    return sample(model._key, spec, patterns, seed_sequence(0), _BRIEF, False)[1].points


def warn_unless_converged(posterior: Posterior) -> None:
    if not (verdict := posterior.draws.convergence(posterior.spec)).converged:
        warnings.warn(repr(verdict), ConvergenceWarning, stacklevel=3)
