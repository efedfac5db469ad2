"""Maximum likelihood against the values of other programs."""

import numpy as np
import pytest

import kstbayes as kb
from tests.likelihood.test_references import discrete_cases
from tests.support import (
    K9,
    X_SLM,
    X,
    reference,
    responses,
    structure,
)

slow = pytest.mark.slow
DATA = kb.BLIM(K9).simulate(X, 1000, seed=0)


@pytest.mark.parametrize(
    "name",
    [
        "doignon_falmagne7",
        "endm",
        *(
            pytest.param(x, marks=slow)
            for x in (
                "probability",
                "fraction_strategies",
                "fraction_subtraction",
                "ecpe",
                "timss2011_part",
                "timss2011",
            )
        ),
    ],
)
def test_maximum_likelihood_reaches_the_references(name):
    for model, data, _, entry in discrete_cases(name):
        assert model.maximum_likelihood(data, seed=0).log_likelihood > entry["ml"]["best"]["loglik"] - 0.01


@pytest.mark.parametrize(("family", "key"), [("1PL", "rasch"), ("2PL", "2pl"), ("3PL", "3pl")])
def test_maximum_likelihood_for_irt(family, key):
    data, best = responses("lsat7"), reference("lsat7")["fits"][key]["ml"]["best"]
    found = kb.IRT(data.items, family).maximum_likelihood(data, seed=0)
    assert found.log_likelihood == pytest.approx(best["loglik"], abs=0.01) and found.df == best["df"]


def test_the_published_start_dependence():
    data, states = responses("doignon_falmagne7"), structure("doignon_falmagne7")
    even = kb.BLIM(states).maximum_likelihood(data, start={"beta": 0.1, "eta": 0.1, "pi": 1 / 9})
    skills = kb.DINA(kb.SkillMap.densified(states)).maximum_likelihood(
        data, start={"beta": 0.1, "eta": 0.1, "pi_profile": 1 / 32}
    )
    graded = ["eta[a]", "eta[b]", "beta[d]", "beta[e]"]
    first, second = even.table.loc[graded], skills.table.loc[graded]
    assert list(first["estimate"]) == pytest.approx([0.1031, 0.0951, 0.0798, 0.0886], abs=5e-5)
    assert (first["estimate"].round(4) != second["estimate"].round(4)).all() and (first["status"] == "bounded").all()
    np.testing.assert_allclose(first.filter(like="ridge"), second.filter(like="ridge"), atol=1e-3)
    np.testing.assert_allclose(first[["lower", "upper"]], second[["lower", "upper"]], atol=5e-3)
    assert skills.log_likelihood == pytest.approx(even.log_likelihood, abs=1e-6)
    assert (even.df, skills.df, even.g2) == (17, 17, pytest.approx(12.6227, abs=1e-3))
    assert even.bic == pytest.approx(14 * np.log(1000) - 2 * even.log_likelihood)


def test_maximum_likelihood_with_ties_is_a_local_maximum():
    model = kb.SLM(K9, fixed={"eta[a]": 0.1}, tied=["beta", ["g[c]", "g[d]"]])
    data = kb.SLM(K9).simulate(X_SLM, 500, seed=0)
    best = model.maximum_likelihood(data, seed=0)
    for step in (-1e-3, 1e-3):
        g = best.params["g"] | dict.fromkeys("cd", best.params["g"]["c"] + step)
        for change in ({"beta": best.params["beta"]["a"] + step}, {"g": g}):
            assert model.log_likelihood(data, best.params | change) < best.log_likelihood
