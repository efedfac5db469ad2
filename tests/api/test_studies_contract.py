"""Groups, occasions, covariates and weights through every call."""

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
from kstbayes.arrays import take
from kstbayes.posterior.contrasts import list_default_contrasts
from kstbayes.spec.answers import pattern_log_likelihood
from tests.contract_models import assert_advice_agrees, assert_readable, assert_revises_and_assesses
from tests.study_cases import CASES, case, read
from tests.support import short_run

QUICK = {"draws": 60, "chains": 2, "tune": 100, "progressbar": False}
IN_QUICK_RUN = ("BLIM, groups",)
IN_CI = ("PoLIM, groups", "SLM, groups", "CBLIM, occasions, groups", "CBLIM, covariates, groups", "IRT, survey, groups")


def marks(name):
    pace = [] if name in IN_QUICK_RUN else [pytest.mark.slow if name in IN_CI else pytest.mark.thorough]
    return [pytest.mark.xdist_group(name), *pace]


pytestmark = pytest.mark.parametrize("name", [pytest.param(name, marks=marks(name)) for name in CASES])


@cache
def fitted(name):
    model, _, _, data = case(name)
    with short_run():
        return model.fit(data, seed=5, **QUICK)


def test_summary_ridges_and_contrasts(name):
    (model, _, _, data), fit = case(name), fitted(name)
    summary, ridges, verdict = fit.summary(), fit.ridges(), model.identifiability(design=data)
    assert repr(verdict) == repr(fit.identifiability())
    assert set(summary.loc[verdict.unidentified, "status"]) <= {"bounded", "unidentified"}
    assert set(summary.loc[verdict.rests_on_assumption, "status"]) <= {"assumed"}
    assert (ridges.table["angle"] < 1e-3).all() and (ridges.table["drift"] < 1e-7).all()
    assert ridges.n_flat == ridges.n_predicted
    tables = [summary]
    for first, second, between in list_default_contrasts(fit._spec):
        tables.append(contrast := fit.contrast(first, second, between=between))
        is_withheld = contrast["reading"].str.contains("the model forces|allowing for all rows")
        assert (contrast["sign"] == "positive").equals((contrast["lower"] > 0) & ~is_withheld)
    if len(tables) == 2 and fit._spec.groups:
        own, other = (summary.filter(like=f"mastery[{group}, ", axis=0)["mean"].to_numpy() for group in (first, second))
        np.testing.assert_allclose(contrast.filter(like="mastery[", axis=0)["mean"], own - other, atol=1e-12)
    for table in tables:
        assert (table["lower"] <= table["ordinary_lower"]).all() and (table["ordinary_upper"] <= table["upper"]).all()


def test_classification(name):
    (model, params, table, data), fit = case(name), fitted(name)
    fitted_persons, new = fit.classify(), fit.classify(read(model, table.iloc[[9, 2]], CASES[name][1]))
    for kind in ("states", "items", "skills"):
        low, mean, high = (getattr(own, kind) for own in (fitted_persons.lower, fitted_persons, fitted_persons.upper))
        assert ((low >= 0) & (low <= mean) & (mean <= high) & (high <= 1)).all(axis=None)
        np.testing.assert_allclose(getattr(new, kind), mean.iloc[[9, 2]], atol=1e-12)
    if "covariates" not in CASES[name][1]:  # a person without answers has their group's probabilities
        prefix = f"mastery[{table['group'].iloc[7]}, " if fit._spec.groups else "mastery["
        expected = fit.summary().filter(like=prefix, axis=0)["mean"]
        np.testing.assert_allclose(fitted_persons.items.iloc[7], expected, atol=1e-3)
    assert list(fitted_persons.to_frame().index) == list(model.classify(data, params).items.index) == list(table.index)
    if "IRT" in name:
        abilities = fit.abilities().to_numpy().reshape(len(table), -1, 4)
        assert ((abilities[..., 2] < abilities[..., 0]) & (abilities[..., 0] < abilities[..., 3])).all()


def test_saving_and_pickling(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit.nc")
    loaded = kb.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.idata, fit.idata)
    pd.testing.assert_frame_equal(loaded.data.to_frame(), fit.data.to_frame())
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), atol=5e-3)
    assert repr(loaded.model) == repr(fit.model) and repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


def test_checks_loo_and_maximum_likelihood(name):
    (model, params, _, data), fit = case(name), fitted(name)
    assert fit.check().passed and model.check_prior(data).table.notna().all(axis=None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # high Pareto k in so short a run
        loo = fit.loo()
        assert kb.compare({"one": fit, "two": fit})["elpd"].tolist() == pytest.approx([loo.elpd] * 2)
        if not data.background.is_survey:
            assert loo.elpd == pytest.approx(az.loo(fit.idata).elpd)
    best = model.maximum_likelihood(data, seed=0, starts=2)
    assert best.log_likelihood == pytest.approx(model.log_likelihood(data, best.params))
    assert loo.elpd < best.log_likelihood > model.log_likelihood(data, params)
    assert not (best.table["lower"] > best.table["upper"]).any() and repr(best)


def test_pymc_has_the_same_likelihood_and_predicts(name):
    (model, _, _, data), fit = case(name), fitted(name)
    if data.background.is_survey:
        assert "log_likelihood" not in fit.idata
        with pytest.raises(kb.InputError, match="Weights and clusters"):
            model.build(data)
        return
    few, options = fit.idata.isel(draw=slice(2)), {"compile_kwargs": {"mode": "FAST_COMPILE"}}
    with model.build(data):
        by_pymc = pm.compute_log_likelihood(few, extend_inferencedata=False, progressbar=False, **options)["responses"]
        prior = pm.sample_prior_predictive(2, random_seed=0, **options)
    unrefined, patterns = model.spec.bind(data)  # the fit may have chosen a finer grid of abilities
    ours = pattern_log_likelihood(unrefined, patterns)(take(fit._posterior.points, slice(2)))[:, patterns.of_person]
    np.testing.assert_allclose(ours, by_pymc[0], atol=1e-8)
    assert (
        prior["prior_predictive"]["responses"].shape[2:]
        == fit.to_arviz()["posterior_predictive"]["responses"].shape[2:]
    )


def test_the_report_keeps_text_as_text(name, tmp_path):
    fitted(name).report(tmp_path / "report.html")
    page = assert_readable(tmp_path / "report.html", fitted(name))
    assert "<b>girls" not in page
    assert_advice_agrees(fitted(name).classify())
    assert (" minus " in page) == bool(list_default_contrasts(fitted(name)._spec))


def test_revising_and_assessing(name, tmp_path):
    (model, _, table, data), fit = case(name), fitted(name)
    covariates = data.background.covariates
    person = {"group": table["group"].iloc[9] if data.groups else None}
    person["covariates"] = None if covariates is None else covariates.iloc[9].to_dict()
    assert_revises_and_assesses(fit, table.iloc[9].reindex(model.items).dropna(), person, tmp_path)
