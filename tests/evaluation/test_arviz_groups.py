"""ArviZ's own functions on a fit's tree."""

import pickle
import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, special, stats

import kstbayes as kb
from tests.support import K9, X, short_run, with_gaps

QUIET = {"seed": 1, "progressbar": False}
FRAME = with_gaps(kb.BLIM(K9).simulate(X, 300, seed=0), 0.1)
FRAME.iloc[5] = np.nan
pytestmark = pytest.mark.xdist_group("arviz")


@pytest.fixture(scope="module")
def fit():
    return kb.BLIM(K9).fit(FRAME, **QUIET)


@pytest.fixture(scope="module")
def tree(fit):
    return fit.to_arviz()


def test_loo_compare_and_khat_also_after_loading(fit, tmp_path):
    other = kb.SLM(K9).fit(FRAME, **QUIET)
    assert "log_likelihood" in fit.idata.children
    fit.save(tmp_path / "fit.nc")
    assert not {"log_likelihood", "observed_data"} & set(xr.load_datatree(tmp_path / "fit.nc").children)
    ours = kb.compare({"blim": fit, "slm": other})
    for own in (fit, kb.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        theirs = az.compare({"blim": own.idata, "slm": other.idata}, round_to="none")
        np.testing.assert_allclose(theirs[["elpd", "p"]], ours[["elpd", "p"]], atol=1e-8)
        np.testing.assert_array_equal(own.idata["observed_data"]["responses"], FRAME.fillna(-1))
    az.plot_khat(az.loo(own.idata, pointwise=True)).savefig(tmp_path / "khat.png", dpi=30)


def test_any_selection_of_the_log_likelihood_is_a_part_of_the_whole(fit):
    lazy = fit.idata["log_likelihood"]["responses"]
    whole = lazy.compute()
    for chosen in ({"chain": 1}, {"draw": [7, 3], "person": 5}, {"person": slice(None, None, -7)}, {"draw": slice(0)}):
        xr.testing.assert_allclose(lazy.isel(chosen), whole.isel(chosen))
    params = {name: fit.idata["posterior"][name][2, 9].to_series() for name in X}
    assert float(whole[2, 9].sum()) == pytest.approx(fit.model.log_likelihood(FRAME, params))


def test_a_million_persons_do_not_fill_the_memory():
    fit = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 1_000_000, seed=0), **QUIET)
    tracemalloc.start()
    tree = fit.to_arviz()
    assert "1000000" in repr(tree) and tree["log_likelihood"]["responses"][:, :, :50].mean() < 0
    with pytest.raises(kb.SizeError, match=r"fit\.loo\(\)"):
        az.loo(fit.idata)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # the whole array has 32,000e6 bytes


def test_a_fixed_ability_is_integrated_out_of_its_log_likelihood():
    model = kb.IRT("abc", "2PL", ability="fixed")
    frame = model.simulate(params := model.draw_params(0, 6), 6, seed=0).to_frame()
    with short_run():
        drawn = model.fit(frame, draws=20, chains=1, tune=50, **QUIET).idata
    a, b = (drawn["posterior"][name][0, 0].to_numpy() for name in params if name != "theta")
    for answers, found in zip(frame.to_numpy(), drawn["log_likelihood"]["responses"][0, 0].to_numpy(), strict=True):
        signs = 2 * answers - 1
        exact = integrate.quad(lambda t, s=signs: special.expit(s * a * (t - b)).prod() * stats.norm.pdf(t), -9, 9)[0]
        assert found == pytest.approx(np.log(exact), abs=1e-4)


@pytest.mark.slow
def test_loo_with_fixed_abilities_is_that_with_random_ones():
    random, fixed = (kb.IRT("abcdef", ability=ability) for ability in ("random", "fixed"))
    data = random.simulate(random.draw_params(0), 200, seed=0)
    with short_run():
        found, expected = az.loo(fixed.fit(data, **QUIET).idata), random.fit(data, **QUIET).loo()
    assert found.elpd == pytest.approx(expected.elpd, abs=0.5) and not found.warning


@pytest.mark.parametrize(
    "index",
    [pd.MultiIndex.from_product([["x", "y"], range(5)]), pd.Index([1, "a"] * 5), pd.date_range("2026", periods=10)],
)
def test_any_ids_label_the_persons(index, tmp_path):
    with short_run():
        fit = kb.BLIM(K9).fit(FRAME[:10].set_axis(index), draws=50, **QUIET)
    assert list(fit.to_arviz()["log_likelihood"]["person"].to_index()) == list(fit.data.persons)
    fit.save(tmp_path / "fit.nc")
    assert kb.load(tmp_path / "fit.nc").idata["log_likelihood"].sizes["person"] == 10


def test_predictive_groups(fit, tree):
    simulated = tree["posterior_predictive"].to_dataset().isel(draw=slice(100)).compute()
    assert ((simulated["responses"] == -1) == FRAME.isna().to_numpy()).all()
    xr.testing.assert_equal(simulated["responses"].clip(0).sum("item"), simulated["sum_score"])
    means = simulated["responses"].where(simulated["responses"] >= 0).mean(("chain", "draw", "person"))
    np.testing.assert_allclose(means, FRAME.mean(), atol=0.02)
    again, other = (fit.to_arviz(seed)["posterior_predictive"]["responses"][1, 3] for seed in (0, 1))
    assert again.equals(simulated["responses"][1, 3]) and not other.equals(again)
    assert stats.kstest(np.log(tree["prior"]["concentration"][0]), stats.norm(np.log(0.5), 1).cdf).pvalue > 1e-3
    assert "prior" not in fit.idata.children


@pytest.mark.parametrize(
    "plot",
    [
        lambda tree: az.plot_ppc_rootogram(tree, var_names="sum_score"),
        lambda tree: az.plot_ppc_tstat(tree, var_names="sum_score", t_stat="std"),
        lambda tree: az.plot_ppc_dist(tree, var_names="sum_score", group="prior_predictive", kind="ecdf"),
        lambda tree: az.plot_prior_posterior(tree, var_names="eta"),
        lambda tree: az.plot_psense_dist(tree, var_names=["concentration", "eta"]),
    ],
)
def test_the_plots_of_arviz(tree, plot, tmp_path):
    collection = plot(tree)
    collection.savefig(tmp_path / "plot.png", dpi=30)
    assert all(ax.has_data() for ax in collection.get_viz("figure").axes[:1])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_sensitivity_equals_that_of_arviz(fit, tree):
    ours = fit.sensitivity().filter(like="eta[", axis=0).iloc[5:]
    for group in ("prior", "likelihood"):
        np.testing.assert_allclose(az.psense(tree, var_names="eta", group=group)["eta"], ours[group], atol=1e-6)
