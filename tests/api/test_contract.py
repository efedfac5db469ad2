"""Every family through every call, with missing answers, awkward names and constraints."""

import pickle
import warnings
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import kstbayes as kb
from tests.contract_models import (
    ITEMS,
    MODELS,
    assert_advice_agrees,
    assert_readable,
    assert_revises_and_assesses,
    for_each_model,
)
from tests.support import short_run, with_gaps

pytestmark = for_each_model
QUICK = {"draws": 100, "chains": 2, "progressbar": False}


@cache
def case(name):
    model = MODELS[name]
    params = model.draw_params(seed=3, n_persons=60)
    frame = with_gaps(model.simulate(params, 60, seed=0)).set_axis([f"{n:03}" for n in range(60, 0, -1)])
    frame.iloc[7] = np.nan
    with short_run():
        return model, params, frame, model.fit(frame, seed=5, **QUICK)


def test_identifiability_and_trade_offs(name):
    model, params, _, _ = case(name)
    verdict, data = model.identifiability(), model.simulate(params, 60, seed=1)
    assert verdict.rank + verdict.deficit == verdict.n_parameters and sum(verdict.causes.values()) == verdict.deficit
    assert verdict.remedy is None or model.replace(**verdict.remedy).identifiability().deficit == 0
    for move in model.trade_offs:
        moved = move.apply(params, max(-1, move.interval(params)[0]) / 2)
        assert model.log_likelihood(data, moved) == pytest.approx(model.log_likelihood(data, params), abs=1e-9)
    assert pickle.loads(pickle.dumps(model)).is_equivalent(model)


def test_a_seed_decides_the_draws_whatever_the_cores_and_column_order(name):
    model, _, frame, fit = case(name)
    with short_run():
        again, other = (model.fit(frame.iloc[:, ::-1], seed=seed, cores=1, **QUICK) for seed in (5, 6))
    xr.testing.assert_equal(again.idata["posterior"], fit.idata["posterior"])
    assert not other.idata["posterior"].equals(fit.idata["posterior"])
    assert fit.idata["posterior"].attrs["sampling_time"] > 0


def test_summary_and_ridges(name):
    model, _, _, fit = case(name)
    summary, ridges = fit.summary(), fit.ridges()
    assert list(summary.columns[:7]) == ["mean", "sd", "lower", "upper", "status", "ess_bulk", "r_hat"]
    assert (summary["lower"] <= summary["ordinary_lower"]).all() and (
        summary["ordinary_upper"] <= summary["upper"]
    ).all()
    verdict = model.identifiability(60)
    assert set(summary.loc[[x for x in verdict.unidentified if "theta" not in x], "status"]) <= {
        "bounded",
        "unidentified",
    }
    assert list(ridges.table.index) == [move.name for move in model.trade_offs]
    assert (ridges.table["angle"] < 1e-3).all() and (ridges.table["drift"] < 1e-7).all()
    assert (ridges.n_flat, len(ridges.unexplained)) == (ridges.n_predicted, verdict.unexplained)
    assert ridges.weak == [
        label for label in summary.index[summary["status"] == "weak"] if not label.startswith(("slip", "guess"))
    ]
    assert list(fit.sensitivity()["status"]) == list(summary["status"][: len(fit.sensitivity())])


def test_magnifying(name):
    model, _, frame, fit = case(name)
    with short_run():
        magnified = fit.magnify(3, seed=0, **QUICK)
    assert list(magnified.data.to_frame().isna().sum()) == list(3 * frame.isna().sum())
    assert list(magnified.ridges().table.index) == [move.name for move in model.trade_offs]
    assert "contradicted" not in set(magnified.ridges().table["evidence"])


def test_classification(name):
    model, _, frame, fit = case(name)
    fitted, new = fit.classify(), fit.classify(frame.iloc[[9, 2], ::-1])
    assert list(fitted.items.index) == list(frame.index) and list(new.items.index) == ["051", "058"]
    for kind in ("states", "items", "skills"):
        low, mean, high = (getattr(tables, kind) for tables in (fitted.lower, fitted, fitted.upper))
        assert ((low >= 0) & (low <= mean) & (mean <= high) & (high <= 1)).all(axis=None)
        if "fixed" not in name:
            np.testing.assert_allclose(getattr(new, kind), mean.iloc[[9, 2]], atol=1e-12)
    if model.structure is not None:
        np.testing.assert_allclose(fitted.states.sum(axis=1), 1)
    assert_advice_agrees(fitted)
    if "fixed" not in name:  # a person without answers has the population's probabilities
        np.testing.assert_allclose(
            fitted.items.iloc[7], fit.summary().filter(like="mastery[", axis=0)["mean"], atol=1e-9
        )
    assert fitted.accuracy["accuracy"].between(0.5, 1).all() and len(fitted.to_frame()) == 60
    named = fitted.changes[["items", "skills"]].map(len).sum(axis=None)
    assert fitted.accuracy["undecided"].sum() == named
    with pytest.raises(kb.InputError, match="the value 9"):
        fit.classify(frame.iloc[:1].assign(**{ITEMS[0]: 9}))


def test_saving_loading_and_foreign_draws(name, tmp_path):
    model, _, frame, fit = case(name)
    fit.save(tmp_path / "fit.nc")
    loaded = kb.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.idata, fit.idata)
    assert repr(loaded.model) == repr(model)
    pd.testing.assert_frame_equal(loaded.data.to_frame(), fit.data.to_frame())
    shuffled = fit.idata.map_over_datasets(lambda data: data.isel(item=slice(None, None, -1), missing_dims="ignore"))
    with short_run():
        foreign = model.fit_from(frame, shuffled)
    for other in (loaded, foreign):
        pd.testing.assert_frame_equal(other.summary(), fit.summary(), atol=1e-3)
        pd.testing.assert_frame_equal(other.classify().items, fit.classify().items)
    loaded.save(tmp_path / "fit.nc")


def test_comparison_checks_and_maximum_likelihood(name):
    model, params, frame, fit = case(name)
    with short_run(), pytest.warns(kb.ComparisonWarning, match="Equivalent"):
        table = kb.compare({"one": fit, "two": fit}, k=2, **QUICK)
    assert table["elpd"].iloc[0] == pytest.approx(table["elpd"].iloc[1]) and table["elpd"].iloc[0] < 0
    # Each prior check raises a false alarm once in twenty, and three of six do once in 400.
    others = (with_gaps(model.simulate(model.draw_params(seed, 60), 60, seed)) for seed in range(5))
    priors = list(map(model.check_prior, (frame, *others)))
    assert fit.check().passed and sum(own.passed for own in priors) >= 4
    assert all(own.table.notna().all(axis=None) for own in (fit.check(), *priors))
    best = model.maximum_likelihood(frame, seed=0, starts=3)
    assert best.log_likelihood == pytest.approx(model.log_likelihood(frame, best.params))
    assert best.log_likelihood > model.log_likelihood(frame.reset_index(drop=True), params)
    # The one person without answers has no ability to estimate.
    assert best.aic == pytest.approx(2 * model.identifiability(59).rank - 2 * best.log_likelihood)
    assert (best.table["lower"] <= best.table["upper"]).all()


def test_report_and_plots_keep_text_as_text(name, tmp_path):
    model, _, _, fit = case(name)
    fit.report(tmp_path / "report.html")
    assert_readable(tmp_path / "report.html", fit)
    assert "<i>" not in fit._repr_html_()
    figures = [fit.ridges().plot(), fit.plot_bounds(["mastery"]), fit.plot_traces(), fit.check().plot()]
    figures += [] if model.structure is None else [fit.plot_structure().figure]
    figures += [] if fit.ridges().spreads.empty else [fit.ridges().plot_spreads()]
    if hasattr(model, "ability"):
        figures += [fit.plot_curves()] + ([] if model.ability == "fixed" else [fit.plot_density()])
        figures += [fit.plot_states_by_ability().figure] + ([fit.plot_fan(ITEMS[1])] if model.family != "2PL" else [])
        assert len(fit.abilities()) == 60 and (fit.abilities().eval("lower < mean < upper")).all()
    for figure in figures:
        figure.savefig(tmp_path / "figure.png", dpi=30)


def test_pymc_predicts_from_the_prior_and_from_a_fit(name):
    model, _, frame, fit = case(name)
    options = {"random_seed": 0, "compile_kwargs": {"mode": "FAST_COMPILE"}} if name != "BLIM" else {"random_seed": 0}
    with model.build(frame):
        prior = pm.sample_prior_predictive(20, **options)
        predicted = pm.sample_posterior_predictive(fit.idata, progressbar=False, **options)
    assert prior["prior_predictive"]["responses"].shape == (1, 20, 60, len(model.items))
    with short_run():
        model.fit_from(
            frame, xr.DataTree.from_dict({"posterior": prior["prior"].to_dataset()})
        )  # admissible, and named as in a fit
    check = fit.check()
    expected = check.table.loc["item mean", "expected"]
    if name == "PoLIM":  # the nominal item has a share for each level
        expected = np.append(expected[:4], expected[4:] @ np.arange(4))
    counted = frame.notna().to_numpy()
    answers = predicted["posterior_predictive"]["responses"].where(xr.DataArray(counted, dims=("person", "item")))
    answers = answers % 2 if name == "MissBLIM" else answers  # an omission scores nothing
    np.testing.assert_allclose(answers.mean(("chain", "draw", "person")), expected, atol=0.05)


def test_arviz_and_pymc_agree_with_the_fit_on_the_log_likelihood(name):
    model, _, frame, fit = case(name)
    few = fit.idata.isel(draw=slice(5))
    with model.build(frame):
        options = {"extend_inferencedata": False, "progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
        by_pymc = pm.compute_log_likelihood(few, **options)["responses"]
    assert list(by_pymc["person"]) == list(fit.idata["log_likelihood"]["person"]) == list(frame.index)
    if "fixed" in name:  # PyMC's is given each ability, and ours integrates it out
        first = {own: few["posterior"][own][0, 0].to_series() for own in model.draw_params(0)}
        assert float(by_pymc[0, 0].sum()) == pytest.approx(model.log_likelihood(frame, first))
        return
    np.testing.assert_allclose(few["log_likelihood"]["responses"], by_pymc, atol=1e-8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # high Pareto k in so short a run
        ours, theirs = fit.loo(), az.loo(fit.idata, pointwise=True)
    assert (ours.elpd, ours.p) == pytest.approx((theirs.elpd, theirs.p), abs=1e-8)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=1e-3)


def test_results_can_be_pickled_and_written_at_any_time(name, tmp_path):
    model, params, frame, fit = case(name)
    results = [
        fit.identifiability(),
        fit.ridges(),
        fit.classify(),
        model.classify(frame.reset_index(drop=True), params),
        fit,
    ]
    results += [fit.check(), model.identifiability(), model.maximum_likelihood(frame, seed=0, starts=1), fit.data]
    printed = list(map(repr, results))
    assert list(map(repr, pickle.loads(pickle.dumps(results)))) == printed
    persons = fit.classify()
    for table in (fit.summary(), fit.check().table, persons.most_probable, persons.changes, fit.summary()["mean"]):
        kb.write_csv(table, tmp_path / "table.csv")
        assert len(pd.read_csv(tmp_path / "table.csv")) == len(table)


def test_revising_and_assessing(name, tmp_path):
    model, _, frame, fit = case(name)
    assert_revises_and_assesses(fit, frame.iloc[9].dropna(), {}, tmp_path)
    if hasattr(model, "ability"):
        table = fit.information().table
        assert table.eval("0 <= lower <= upper").all() and table["information"].max() > 0
