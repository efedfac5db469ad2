"""Walks of single persons give the posterior of the sweeps, and carry fits with very many states."""

import numpy as np
import pytest

import kstbayes as kb
from kstbayes.sampling.gibbs import table
from tests.large_cases import chains, fifteen_skills
from tests.support import DENSE_Q, K9, K11, assert_same_posterior, by_walks, q_matrix, space, with_gaps

SPARSE = {"pi": kb.priors.Dirichlet(0.3)}
MODELS = {
    "BLIM": kb.BLIM(K9, tied=[["beta[a]", "beta[c]"]]),
    "sparse prior": kb.BLIM(K9, priors=SPARSE),
    "states without neighbours": kb.BLIM(space("00000", "11000", "00110", "11110", "11111")),
    "profiles that share states": kb.DINA(DENSE_Q, priors=SPARSE),
    "G-DINA": kb.GDINA(q_matrix("100 010 110 110 111")),
    "PoLIM": kb.PoLIM(K11),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_posterior_is_that_of_the_sweeps(name):
    model, options = MODELS[name], {"seed": 1, "progressbar": False, "draws": 2000}
    data = with_gaps(model.simulate(model.draw_params(2), 40, seed=0))
    with by_walks():
        walked = model.fit(data, thin=40, **options)
    assert_same_posterior(walked, model.fit(data, **options))


def test_who_walks():
    model, data = chains(3, 9, 20_000)
    assert table.plan_sampling(*model.spec.bind(data)).keeps_persons
    assert not table.plan_sampling(*model.spec.bind(kb.Responses(data.to_frame()[:1000]))).keeps_persons
    model, data = chains(4, 9, 100)
    frame = data.to_frame()
    for call in (
        lambda: model.fit(data, sampler="nuts"),
        lambda: model.replace(fixed={"eta[a0]": 0}).fit(data),
        lambda: model.fit(kb.Responses(frame.assign(g=np.arange(100) % 2), group="g")),
        lambda: model.fit(kb.Responses(frame.assign(w=np.arange(1, 101)), weight="w")),
        lambda: model.fit(frame.assign(a0=np.nan)),
        lambda: model.maximum_likelihood(data),
        lambda: model.build(data),
    ):
        with pytest.raises(kb.SizeError, match="More states take fit"):
            call()


@pytest.mark.slow
def test_thirteen_correlated_skills_are_covered_though_the_prior_pulls_them_to_one_half(tmp_path):
    q, data = fifteen_skills(n_skills=13)
    fit = kb.DINA(q).fit(data, seed=1, progressbar=False)
    summary = fit.summary()
    skills, rates = summary.filter(like="skill[", axis=0), summary.filter(regex=r"^(beta|eta)\[", axis=0)
    assert skills.eval("lower < 0.638 < upper").mean() > 0.9 > 0.5 > skills.eval("ordinary_upper > 0.638").mean()
    assert rates.eval("lower < 0.1 < upper").mean() > 0.9 and "identified" not in set(summary["status"])
    fit.report(tmp_path / "report.html")
    assert "too many states" in (tmp_path / "report.html").read_text()
    for call in (fit.ridges, fit.loo, fit.sensitivity, fit.m2, fit.check_skills, fit.check_prerequisites):
        with pytest.raises(kb.SizeError, match="8,192"):
            call()
