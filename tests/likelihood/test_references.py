"""Log-likelihoods and classifications against those of pks, CDM and mirt."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests.support import reference, responses, skill_map, structure

SETS = "doignon_falmagne7 endm probability chess fraction_strategies fraction_subtraction ecpe timss2011 timss2011_part"


def discrete_cases(name):
    for key, entry in reference(name)["fits"].items():
        kind, data, file = key.split("/")
        if kind in ("dina", "dino"):
            model = getattr(kb, kind.upper())(skill_map(name, file))
            names = {"slip": "slip", "guess": "guess", "pi_profile": "class_probs"}
        else:
            model = getattr(kb, kind.upper())(structure(name, file))
            names = {"beta": "beta", "eta": "eta"} | ({"g": "g"} if kind == "slm" else {"pi": "state_probs"})
        yield (
            model,
            responses(name, data),
            {ours: entry["fixed_point"][theirs] for ours, theirs in names.items()},
            entry,
        )


@pytest.mark.parametrize("name", SETS.split())
def test_discrete_models(name):
    cases = list(discrete_cases(name))
    assert cases
    for model, data, params, entry in cases:
        assert model.log_likelihood(data, params) == pytest.approx(entry["fixed_point"]["loglik"], abs=1e-8, rel=0)
        if "posterior" in entry["fixed_point"]:
            expected = pd.DataFrame(entry["fixed_point"]["posterior"]["probs"]).T
            found = model.classify(kb.Responses(list(expected.index), items=model.items), params).states
            np.testing.assert_allclose(found, expected[found.columns], atol=1e-12)


@pytest.mark.parametrize("family", ["1PL", "2PL", "3PL", "4PL"])
def test_irt(family):
    data, point = responses("lsat7"), reference("lsat7")["fits"][family.lower()]["fixed_point"]
    model, params = kb.IRT(data.items, family), {name: point[name] for name in ("a", "b", "c", "d", "theta_sd")}
    assert model.log_likelihood(data, params) == pytest.approx(point["loglik"], abs=1e-4, rel=0)
    found = model.abilities(kb.Responses(list(point["eap"]["mean"]), items=data.items), params)
    for column in ("mean", "sd"):
        np.testing.assert_allclose(found[column], list(point["eap"][column].values()), atol=1e-5)


def test_rasch_with_its_ability_sd():
    data, best = responses("lsat7"), reference("lsat7")["fits"]["rasch"]["ml"]["best"]
    found = kb.IRT(data.items, "1PL").log_likelihood(data, {"b": best["b"], "theta_sd": best["theta_sd"]})
    assert found == pytest.approx(best["loglik"], abs=1e-4, rel=0)
