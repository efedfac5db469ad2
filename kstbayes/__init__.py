"""Bayesian knowledge-structure models that say which of their numbers can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kstbayes.caches import use_temporary_caches_without_a_home

if TYPE_CHECKING:
    from kstbayes import datasets, irt, parts, priors, studies
    from kstbayes.api.comparing import compare
    from kstbayes.api.fit import Fit
    from kstbayes.api.gdina import GDINA
    from kstbayes.api.iita import iita
    from kstbayes.api.loading import load
    from kstbayes.api.model import Model
    from kstbayes.api.models import BLIM, IRT, KSTIRT, SLM, MissBLIM, PoLIM
    from kstbayes.api.skill_models import CBLIM, DINA, DINO
    from kstbayes.api.transition import Transition
    from kstbayes.data.readers import read_key, read_responses
    from kstbayes.data.responses import Responses
    from kstbayes.data.spreadsheets import write_csv
    from kstbayes.errors import (
        ComparisonWarning,
        ConvergenceWarning,
        InputError,
        KstBayesError,
        SamplingError,
        SizeError,
    )
    from kstbayes.likelihood.links import GH
    from kstbayes.sampling.gibbs.step import RidgeGibbs
    from kstbayes.structures.knowledge import KnowledgeStructure
    from kstbayes.structures.polytomous import PolytomousStructure
    from kstbayes.structures.polytomous_skills import PolytomousSkillMap
    from kstbayes.structures.readers import read_basis, read_relation, read_skill_map, read_structure
    from kstbayes.structures.skills import CompetenceStructure, SkillMap

use_temporary_caches_without_a_home()

# Names are imported on first use, so that `import kstbayes` and `kstbayes --help` are instant.
_SUBMODULES = ("datasets", "irt", "parts", "priors", "studies")
_NAMES_BY_MODULE = {
    "api.comparing": "compare",
    "api.fit": "Fit",
    "api.gdina": "GDINA",
    "api.iita": "iita",
    "api.loading": "load",
    "api.model": "Model",
    "api.models": "BLIM IRT KSTIRT SLM MissBLIM PoLIM",
    "api.skill_models": "CBLIM DINA DINO",
    "api.transition": "Transition",
    "data.readers": "read_key read_responses",
    "data.responses": "Responses",
    "data.spreadsheets": "write_csv",
    "errors": "ComparisonWarning ConvergenceWarning InputError KstBayesError SamplingError SizeError",
    "likelihood.links": "GH",
    "sampling.gibbs.step": "RidgeGibbs",
    "structures.knowledge": "KnowledgeStructure",
    "structures.polytomous": "PolytomousStructure",
    "structures.polytomous_skills": "PolytomousSkillMap",
    "structures.readers": "read_basis read_relation read_skill_map read_structure",
    "structures.skills": "CompetenceStructure SkillMap",
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
__all__ = [*_SUBMODULES, *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"kstbayes.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"kstbayes.{_MODULE_OF[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("kstbayes")
    raise AttributeError(f"module 'kstbayes' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
