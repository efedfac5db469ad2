"""The compiled IRT density is the PyMC model's, and its NUTS samples it."""

import numpy as np
import pytest
from numba import njit
from scipy import stats

import kstbayes as kb
from kstbayes.sampling import item_curves
from kstbayes.sampling.compiled_nuts import DENSITIES
from kstbayes.sampling.hamiltonian import STATISTICS, transitions
from kstbayes.spec.answers import log_likelihoods
from tests.support import assert_same_posterior, log_density, python_output, with_gaps

PRIORS = {"b[a]": kb.priors.Normal(1, 0.5), "c": kb.priors.Beta(2, 9), "d[b]": kb.priors.Beta(1.5, 12)}
MODELS = {
    "2PL": kb.IRT("abcd", priors={"a[c]": kb.priors.LogNormal(0.3, 0.2)}),
    "1PL": kb.IRT("abcd", "1PL"),
    "4PL": kb.IRT("abcd", "4PL", priors=PRIORS, fixed={"c[b]": 0.25, "d[c]": 0.1}),
    "1PL-GS, probit": kb.IRT("abcd", "1PL-GS", "probit"),
    "3PL with slips": kb.IRT("abcd", "3PL", fixed={"d": 0.05}),
}


def answers(model):
    return kb.Responses(with_gaps(model.simulate(model.draw_params(0), 300, seed=0)))


@pytest.mark.parametrize("name", MODELS)
def test_the_density_is_the_models_with_the_jacobian_of_its_coordinates(name):
    spec, patterns = MODELS[name].spec.bind(answers(MODELS[name]))
    density, rng = DENSITIES[spec](spec, patterns), np.random.default_rng(0)
    steps, gaps = 1e-5 * np.eye(density.size), []

    def height(x, gradient=None):
        return item_curves.log_density(x, density.model, np.empty(len(x)) if gradient is None else gradient)

    for x in rng.normal(size=(4, density.size)):
        point, gradient = density.points(x[None]), np.empty(len(x))
        jacobian = (spec.coordinates(density.points(x + steps)) - spec.coordinates(density.points(x - steps))) / 2e-5
        expected = spec.log_prior(point) + log_likelihoods(spec, patterns, point) + np.linalg.slogdet(jacobian)[1]
        gaps.append(height(x, gradient) - expected[0])
        np.testing.assert_allclose(gradient, [(height(x + h) - height(x - h)) / 2e-5 for h in steps], atol=1e-4)
    assert np.ptp(gaps) < 1e-6


def test_the_same_heights_as_pymc():
    spec, patterns = MODELS["2PL"].spec.bind(data := answers(MODELS["2PL"]))
    density, x = DENSITIES[spec](spec, patterns), np.random.default_rng(0).normal(size=(3, 8))
    points = density.points(x)
    theirs = log_density(
        MODELS["2PL"].build(data), [{"a": a, "b": b} for a, b in zip(points["a"], points["b"], strict=True)]
    )
    ours = [item_curves.log_density(own, density.model, np.empty(8)) for own in x]
    assert np.ptp(ours - theirs - np.log(1 + np.pi / 8 * points["a"] ** 2).sum(axis=1) / 2) < 1e-8


@pytest.mark.parametrize(
    "options",
    [
        {"tied": ["a"]},
        {"fixed": {"b[a]": 0}},
        {"ability": "flexible"},
        {"ability": "fixed"},
        {"priors": {"c": kb.priors.Beta(1, 3, upper=0.4)}},
        {"priors": {"a": kb.priors.Normal(1, 1)}},
    ],
    ids=str,
)
def test_other_models_are_left_to_pymc(options):
    spec, patterns = kb.IRT("abcd", "3PL", **options).spec.bind(answers(MODELS["2PL"]))
    assert DENSITIES[spec](spec, patterns) is None


@njit
def _log_gammas(x, shapes, gradient):
    gradient[:] = shapes - np.exp(x)
    return (shapes * x - np.exp(x)).sum()


@njit
def _sample(shapes, rng, x, root, out):
    transitions(_log_gammas, shapes, rng, x, root, 0.35, np.nan, 10, out)


@pytest.mark.slow
def test_nuts_draws_from_a_skewed_density_under_a_wrong_metric():
    shapes, out = np.array([0.7, 2.0, 9.0]), np.empty((200_000, 6 + len(STATISTICS)))
    _sample(shapes, np.random.default_rng(0), np.zeros(3), np.array([[1, 0.3, 0], [0, 1, 0.2], [0.1, 0, 0.6]]), out)
    assert all(stats.kstest(np.exp(out[::20, i]), stats.gamma(a).cdf).pvalue > 0.003 for i, a in enumerate(shapes))


@pytest.mark.slow
def test_the_posterior_is_that_of_pymcs_sampler(monkeypatch):
    model, data = MODELS["4PL"], answers(MODELS["4PL"])
    ours = model.fit(data, seed=1, draws=3000, progressbar=False)
    monkeypatch.setattr(type(DENSITIES), "__getitem__", _without_densities(type(DENSITIES).__getitem__))
    assert_same_posterior(ours, model.fit(data, seed=1, draws=3000, progressbar=False))


def _without_densities(look_up):
    return lambda table, spec: (lambda *_: None) if table is DENSITIES else look_up(table, spec)


def test_another_process_compiles_nothing_for_other_items_and_families():
    MODELS["2PL"].fit(answers(MODELS["2PL"]), seed=1, progressbar=False)
    script = """
import sys
import kstbayes as kb
from numba.core import event
model = kb.IRT("abcdefg", "3PL")
data = model.simulate({"a": 1.5, "b": 0.0, "c": 0.1}, 500, seed=0)
with event.install_recorder("numba:compile") as seen:
    converged = model.fit(data, seed=1, progressbar=False).convergence.converged
print(converged, len(seen.buffer), "pymc" in sys.modules)
"""
    assert python_output("-c", script) == ["True 0 False"]
