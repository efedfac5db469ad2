"""Abilities of any smooth shape."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import kstbayes as kb
from kstbayes.arrays import take
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.ridges.near_ridges import AbilityRefit
from kstbayes.spec.abilities import mixture_at
from kstbayes.spec.answers import score_function
from kstbayes.spec.params import read_params
from tests.support import K6, by, reference, responses

BENDS = by(("5%", "16%", "37%", "63%", "84%", "95%"), (0.8, 1.3, 2.5, 0.3, 1.2, 2.0))
ITEMS = {"a": 1.2, "b": by("abcd", (-1, 0, 0.5, 1))}


def test_the_likelihood_of_a_histogram_is_that_of_mirt():
    """Flexible abilities are weighted nodes too, and take the same way to the likelihood."""
    found = reference("abilities_ecpe")["fits"]["2pl_histogram"]["fixed_point"]
    params, data = found["parameters"], responses("ecpe")
    spec, patterns = kb.IRT(data.items, ability="flexible").spec.bind(data)
    point = read_params(spec, {"a": params["a1"], "b": -pd.Series(params["d"]) / pd.Series(params["a1"])})
    mixture = mixture_at(spec, point, np.array(params["nodes"]), np.array(params["weights"]))
    ours = mixture.log_probabilities(plan_chunks(patterns.values, len(params["nodes"]))) @ patterns.counts
    assert ours == pytest.approx(found["loglik"], abs=1e-4, rel=0)


def test_without_bends_they_are_normal():
    data = kb.IRT("abcd").simulate(ITEMS, 200, seed=0)
    flexible, normal = (kb.IRT("abcd", ability=own).log_likelihood(data, ITEMS) for own in ("flexible", "random"))
    assert flexible == pytest.approx(normal, abs=1e-8)


def test_the_density_has_the_scale_and_gives_the_likelihood():
    model, theta = kb.IRT("abcd", ability="flexible"), np.linspace(-12, 12, 24_001)
    params = ITEMS | {"theta_bend": BENDS}
    density = np.exp(model.spec.population.log_density(read_params(model.spec, params), theta))
    density /= density.sum()
    low, median, high = np.interp(stats.norm.cdf([-1, 0, 1]), density.cumsum() - density / 2, theta)
    assert (median, high - low) == pytest.approx((0, 2), abs=2e-3)
    solves = 1 / (1 + np.exp(-1.2 * (theta[:, None] - list(ITEMS["b"].values()))))
    expected = np.log(density @ (solves[:, :2].prod(axis=1) * (1 - solves[:, 2:]).prod(axis=1)))
    assert model.log_likelihood(kb.Responses([[1, 1, 0, 0]], items="abcd"), params) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "model", [kb.IRT("abcd", "1PL-G", ability="flexible", fixed={"b[a]": 0.3}), kb.KSTIRT(K6, ability="flexible")]
)
def test_the_gradient(model):
    spec, patterns = model.spec.bind(model.simulate(model.draw_params(0), 50, seed=0))
    score, origin = (
        score_function(spec, patterns),
        spec.coordinates(take(spec.draw_prior(np.random.default_rng(1), 1), 0)),
    )
    numerical = optimize.approx_fprime(origin, lambda x: score(spec.at(x))[0], 1e-7)
    np.testing.assert_allclose(score(spec.at(origin))[1], numerical, rtol=1e-4, atol=1e-4)


def test_the_guessing_ridge_comes_close_to_exact():
    """The example of I6: its end costs 9.3e-5 a person with normal abilities."""
    b, losses = np.linspace(-1, 1, 5), {}
    shift = 0.2 * np.exp(b.min())
    end = {
        "b": by("abcde", np.log(np.exp(b) - shift)),
        "c": by("abcde", (0.2 * np.exp(b) - shift) / (np.exp(b) - shift)),
    }
    for ability in ("random", "flexible"):
        spec = kb.IRT("abcde", "3PL", ability=ability).spec
        refit = AbilityRefit(spec, read_params(spec, {"a": 1, "b": by("abcde", b), "c": 0.2}))
        losses[ability] = refit(read_params(spec, {"a": 1} | end | {"c": pd.Series(end["c"]).clip(0)}))[1]
    assert losses["random"] == pytest.approx(9.3e-5, rel=0.01) and losses["flexible"] < losses["random"] / 1000


def test_covariates_and_occasions_are_refused():
    model = kb.IRT("abcd", ability="flexible")
    frame = model.simulate(ITEMS, 20, seed=0).to_frame().assign(age=range(20))
    with pytest.raises(kb.InputError, match="no covariates"):
        model.fit(kb.Responses(frame, covariates=["age"]))
    with pytest.raises(kb.InputError, match="jointly normal"):
        kb.Transition(model, ["pre", "post"])


@pytest.mark.thorough
def test_on_ecpe_it_converges_and_fits_as_well_as_mirts_histogram():
    data, fits = responses("ecpe"), reference("abilities_ecpe")["fits"]
    model = kb.IRT(data.items, ability="flexible")
    assert model.maximum_likelihood(data, seed=0).log_likelihood > fits["2pl_histogram"]["ml"]["best"]["loglik"]
    assert model.fit(data, seed=1, progressbar=False).convergence.converged
