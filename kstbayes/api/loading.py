"""Models and fits from their saved form."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from kstbayes.api import prior_records
from kstbayes.api.fit import Fit
from kstbayes.api.gdina import GDINA
from kstbayes.api.model import Model
from kstbayes.api.models import BLIM, IRT, KSTIRT, SLM, MissBLIM, PoLIM, structure_from
from kstbayes.api.running import sample_briefly
from kstbayes.api.skill_models import CBLIM, DINA, DINO, with_skill_map
from kstbayes.api.transition import Transition
from kstbayes.data.responses import Responses
from kstbayes.files import FilePath
from kstbayes.posterior import storage
from kstbayes.posterior.foreign_draws import shortfall
from kstbayes.sampling.draws import SHORTFALL

_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (BLIM, MissBLIM, SLM, CBLIM, DINA, DINO, GDINA, PoLIM, IRT, KSTIRT, Transition)
}


def model_from_record(record: Mapping[str, Any]) -> Model:
    """Rebuild a model from its description in a saved fit."""
    arguments = dict(record["arguments"])
    if "structure" in arguments:
        arguments["structure"] = structure_from(arguments["structure"])
    if "skill_map" in arguments:
        arguments = with_skill_map(arguments)
    if "model" in arguments:
        arguments["model"] = model_from_record(arguments["model"])
    priors = {label: prior_records.from_record(prior) for label, prior in record["priors"].items()}
    settings = {"priors": priors, "fixed": record["fixed"], "tied": record["tied"], "by_group": record.get("by_group")}
    return _KINDS[record["kind"]](**arguments, **settings)


def load(path: FilePath) -> Fit:
    """Read a fit that `Fit.save` wrote, in this or an earlier version.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Fit
    """
    tree, patterns, description = storage.read_fit(path)
    with storage.damage_as_input_error(path):
        model = model_from_record(description["model"])
        data = Responses.from_patterns(
            patterns, model.spec.items, model.spec.measurement.responses, description["persons"]
        )
        posterior = storage.restore(model.spec, data, tree, description)
    if posterior.draws.attrs["sampler"] == "external" and SHORTFALL not in posterior.draws.attrs:  # as in format 1
        briefly = partial(sample_briefly, model, posterior.spec, posterior.patterns)
        posterior.draws.attrs[SHORTFALL] = shortfall(posterior, briefly)
    return Fit(model, posterior, tree)
