"""Priors from PyMC and PreliZ."""

import pickle

import numpy as np
import preliz as pz
import pymc as pm
import pytest
from scipy import special, stats

import kstbayes as kb
from kstbayes.api.loading import model_from_record
from kstbayes.arrays import take
from kstbayes.graphs.build import sampling_model
from kstbayes.spec.answers import log_likelihoods
from kstbayes.spec.variables import free_variables
from tests.graphs.test_build import log_density
from tests.support import K6, short_run, space

QUIET = {"seed": 1, "progressbar": False}
SAME = {
    "half normal": (lambda: pm.HalfNormal.dist(0.3), stats.halfnorm(0, 0.3)),
    "gamma": (lambda: pm.Gamma.dist(3, 10), stats.gamma(3, scale=0.1)),
    "exponential": (lambda: pm.Exponential.dist(5), stats.expon(scale=0.2)),
    "uniform": (lambda: pm.Uniform.dist(0.1, 0.3), stats.uniform(0.1, 0.2)),
    "student": (lambda: pm.StudentT.dist(4, mu=0.2, sigma=0.1), stats.t(4, 0.2, 0.1)),
    "normal": (lambda: pm.Normal.dist(0.2, 0.1), stats.norm(0.2, 0.1)),
    "one-sided": (lambda: pm.TruncatedNormal.dist(0.2, 0.1, lower=0.1), stats.truncnorm(-1, np.inf, 0.2, 0.1)),
    "truncated": (lambda: pm.Truncated.dist(pm.Exponential.dist(5), upper=0.4), stats.truncexpon(2, scale=0.2)),
    "triangular": (lambda: pm.Triangular.dist(0, 0.5, 0.1), stats.triang(0.2, 0, 0.5)),
    "weibull": (lambda: pm.Weibull.dist(2, 0.3), stats.weibull_min(2, scale=0.3)),
    "preliz": (lambda: pz.Gamma(3, 10), stats.gamma(3, scale=0.1)),
    "preliz truncated": (lambda: pz.Truncated(pz.Normal(0.2, 0.1), 0.1, 0.4), stats.truncnorm(-1, 2, 0.2, 0.1)),
}


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize(("label", "ends"), [("c[p]", (0, 1)), ("a[p]", (0, np.inf)), ("b[p]", (-np.inf, np.inf))])
def test_density_and_draws_are_those_of_scipy_within_the_support(name, label, ends):
    make, law = SAME[name]
    model = kb.IRT("pq", "3PL", priors={label: make()})
    restored = model_from_record(model._record())
    spec, patterns = restored.spec.bind(kb.Responses(["??"], items="pq", missing="?"))
    drawn, column = spec.draw_prior(np.random.default_rng(0), 1000), spec.coordinate_labels.index(label)
    shares = (law.cdf(values := spec.coordinates(drawn)[:, column]) - law.cdf(ends[0])) / np.diff(law.cdf(ends))
    assert stats.kstest(shares, "uniform").pvalue > 1e-4 and restored.priors == model.priors
    origin = spec.coordinates(take(drawn, 0))
    points = [spec.at(np.where(np.arange(len(origin)) == column, x, origin)) for x in values[:3]]
    named = [{key: value for key, (_, value) in free_variables(spec, point).items()} for point in points]
    for found in ([spec.log_prior(point) for point in points], log_density(sampling_model(spec, patterns), named)):
        np.testing.assert_allclose(np.diff(found), np.diff(law.logpdf(values[:3])), atol=1e-8)


def test_a_logit_normal_is_known_by_its_support_and_its_numbers():
    model = kb.BLIM(K6, priors={"eta": pm.LogitNormal.dist(-2, 0.5)})
    spec = model_from_record(model._record()).spec
    drawn = spec.draw_prior(np.random.default_rng(0), 500)["error"][:, 0, 0, 1]
    # The restriction to beta + eta < 1 takes away about 0.3% of the prior.
    assert stats.kstest(special.logit(drawn), stats.norm(-2, 0.5).cdf).pvalue > 1e-3 and "within" not in repr(model)


def test_a_conjugate_distribution_keeps_the_gibbs_sampler():
    ours = kb.BLIM(K6, priors={"eta": kb.priors.Beta(2, 8), "pi": kb.priors.Dirichlet([2.0] * 6)})
    data = ours.simulate(ours.draw_params(0), 200, seed=0)
    expected = ours.fit(data, **QUIET).idata["posterior"]
    for prior in (pm.Beta.dist(2, 8), pz.Beta(2, 8)):
        model = kb.BLIM(K6).replace(priors={"eta": prior, "pi": pm.Dirichlet.dist(np.full(6, 2.0))})
        assert model.fit(data, **QUIET).idata["posterior"].equals(expected)


@pytest.mark.parametrize(
    "model",
    [
        kb.BLIM(space("00", "10", "11"), priors={"eta": pm.Uniform.dist(0.1, 0.6), "beta": pm.HalfNormal.dist(0.3)}),
        pytest.param(
            kb.SLM(space("00", "10", "11"), priors={"g[a]": pm.Gamma.dist(3, 4), "g[b]": kb.priors.Beta(2, 2, 0.7)}),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            kb.IRT("ab", "1PL", priors={"b": pm.StudentT.dist(5), "theta_sd": pm.Uniform.dist(0.5, 2)}),
            marks=pytest.mark.slow,
        ),
        pytest.param(kb.IRT("ab", ability="fixed", priors={"theta": pm.Logistic.dist(0, 0.6)}), marks=pytest.mark.slow),
    ],
)
def test_nuts_agrees_with_importance_sampling_and_the_fit_is_saved(model, tmp_path):
    data = kb.Responses(["11", "10", "10", "00", "01"], items="ab")
    fit, (spec, patterns) = model.fit(data, **QUIET), model.spec.bind(data)
    drawn = spec.draw_prior(np.random.default_rng(0), 40_000)
    weights = special.softmax(log_likelihoods(spec, patterns, drawn))
    summary = fit.summary()
    error = summary["sd"] * np.sqrt(1 / summary["ess_bulk"] + (weights**2).sum())
    assert fit.idata["posterior"].attrs["sampler"] == "nuts"
    assert (np.abs(summary["mean"] - weights @ spec.values(drawn)) < 4.5 * error).all()
    assert fit.ridges().table["passed"].all()
    fit.save(tmp_path / "fit.nc")
    loaded = kb.load(tmp_path / "fit.nc")
    assert loaded.model.priors == model.priors and loaded.sensitivity().equals(fit.sensitivity())
    with model.build(data):
        assert pm.sample_prior_predictive(5, compile_kwargs={"mode": "FAST_COMPILE"})["prior"].sizes["draw"] == 5
    if not spec.population.curves:
        with pytest.raises(kb.InputError, match="no conjugate updates"):
            model.fit(data, sampler="gibbs")


@pytest.mark.slow
def test_a_mixture_is_sampled_and_pickled_but_refused_on_saving(tmp_path):
    model = kb.BLIM(K6, priors={"eta": pm.Mixture.dist([0.5, 0.5], [pm.Beta.dist(2, 20), pm.Beta.dist(5, 15)])})
    with short_run():
        fit = model.fit(model.simulate(model.draw_params(0), 50, seed=0), draws=100, **QUIET)
    with pytest.raises(kb.InputError, match="prior of eta.*cannot be written as data"):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir()) and pickle.loads(pickle.dumps(fit)).sensitivity().equals(fit.sensitivity())


def test_priors_that_cannot_serve_are_refused():
    with pm.Model():
        hierarchical = pm.Beta.dist(pm.Gamma("shape", 2, 1), 8)
    for prior, message in (
        (pm.Poisson.dist(2), "continuous"),
        (pm.Beta.dist([1, 2, 3], 8), "one number"),
        (hierarchical, "model.build"),
        (pm.Uniform.dist(2, 3), "no mass between 0 and 1"),
        (stats.beta(2, 8), "PyMC or PreliZ"),
        (0.2, "PyMC or PreliZ"),
        (pm.Flat.dist(), "proper"),
        (pm.Normal.dist(-5, 0.1), "almost no mass"),
    ):
        with pytest.raises(kb.InputError, match=message):
            kb.BLIM(K6, priors={"eta": prior})
