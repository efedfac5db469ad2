"""Draws from elsewhere are held against the data, and keep their sampler's statistics."""

import json

import numpy as np
import pytest
import xarray as xr

import kstbayes as kb
from kstbayes.posterior.trees import to_tree
from kstbayes.sampling.draws import Draws
from tests import hard_cases
from tests.support import FLAT, K9, K11, X_POLIM, X_SLM, X, blim_fit, by, short_run

QUIET = {"seed": 1, "progressbar": False}
DATA = kb.BLIM(K9).simulate(X, 1000, seed=0)
ITEMS = {"a": 1.2, "b": by("abcde", np.linspace(-1, 1, 5))}
MODELS = [
    (kb.BLIM(K9), X),
    (kb.SLM(K9), X_SLM),
    (kb.PoLIM(K11), X_POLIM),
    pytest.param(kb.IRT("abcde"), ITEMS, marks=pytest.mark.slow),
]


def assert_rejected(model, data, tree, tmp_path):
    with pytest.warns(kb.ConvergenceWarning, match="not a posterior of these data"):
        model.fit_from(data, tree).save(tmp_path / "fit.nc")
    fit = kb.load(tmp_path / "fit.nc")
    ridges = fit.ridges()
    assert not (fit.convergence.converged or ridges.passed or ridges.table["passed"].any())
    assert "identified" not in set(fit.summary()["status"]) and "confirmed" not in set(ridges.table["evidence"])
    assert ridges.n_seen is None and "trust none of the numbers" in fit.sentences()[0]
    with pytest.raises(kb.InputError, match="nothing to magnify"):
        fit.magnify()


@pytest.mark.parametrize(("model", "params"), MODELS)
def test_draws_of_the_prior_and_of_other_data_fail(model, params, tmp_path):
    data, spec = model.simulate(params, 1000, seed=0), model.spec
    prior = to_tree(spec, Draws(spec.draw_prior(np.random.default_rng(0), 2000), 4, {}))
    assert_rejected(model, data, prior, tmp_path)
    other = model.fit(model.simulate(model.draw_params(0), 1000, seed=1), **QUIET)
    assert_rejected(model, data, other.idata, tmp_path)
    assert model.fit_from(data, model.fit(data, **QUIET).idata).ridges().passed


def test_another_sample_of_the_same_population_is_mostly_noticed():
    trees = (kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 1000, seed=seed), **QUIET).idata for seed in range(1, 11))
    with short_run():
        assert sum(kb.BLIM(K9).fit_from(DATA, tree).convergence.shortfall > 0 for tree in trees) >= 6


def test_true_posteriors_far_below_the_maximum_pass():
    case = hard_cases.tight_prior()
    for fit in (case.model.fit(case.data(0), **QUIET), blim_fit("chess", "structure_dst3")):
        assert fit.model.fit_from(fit.data, fit.idata).convergence.converged
    under_other_prior = kb.BLIM(K9, priors=FLAT | {"eta": kb.priors.Beta(1, 1)}).fit(DATA, **QUIET)
    assert kb.BLIM(K9).fit_from(DATA, under_other_prior.idata).convergence.shortfall == 0


def test_draws_saved_in_format_1_are_checked_when_they_are_loaded(tmp_path):
    other = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X | {"beta": 0.3}, 1000, seed=1), **QUIET)
    with short_run():
        kb.BLIM(K9).fit_from(DATA, other.idata).save(tmp_path / "fit.nc")
    tree = xr.load_datatree(tmp_path / "fit.nc")
    del tree["posterior"].attrs["log_likelihood_shortfall"]
    tree.attrs["kstbayes"] = json.dumps(json.loads(tree.attrs["kstbayes"]) | {"format_version": 1})
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    assert kb.load(tmp_path / "fit.nc").convergence.shortfall > 0


@pytest.mark.parametrize(
    "arrange",
    [
        lambda stats: stats,
        lambda stats: stats.transpose("draw", "chain"),
        lambda stats: stats.isel(draw=slice(None, None, -1)),
        lambda stats: stats.expand_dims(step=2),
    ],
)
def test_divergences_are_kept_however_they_are_arranged(arrange):
    posterior = kb.BLIM(K9).fit(DATA, **QUIET).idata["posterior"].to_dataset()
    diverging = (posterior["chain"] == 1) & (posterior["draw"] % 100 == 0) & (posterior["draw"] >= 300)
    groups = {
        "posterior": posterior.sel(draw=slice(400, None)),
        "sample_stats": arrange(xr.Dataset({"diverging": diverging})),
    }
    with pytest.warns(kb.ConvergenceWarning, match="6 transitions diverged.*target_accept"):
        fit = kb.BLIM(K9).fit_from(DATA, xr.DataTree.from_dict(groups))
    assert fit.idata["sample_stats"]["diverging"][1, 0]
