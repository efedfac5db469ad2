"""Contrasts, derived quantities, the screen of items, and how groups share."""

import warnings

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests import hard_studies
from tests.hard_studies import with_difference
from tests.support import K9, RATES, X, short_run

QUICK = {"seed": 1, "draws": 200, "chains": 2, "thin": 2, "progressbar": False}
CHAIN = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], "abcd"))
SHARES = {"girls": {"0000": 0.2, "1000": 0.4, "1111": 0.4}, "boys": {"0000": 0.5, "1000": 0.2, "1111": 0.3}}
TRUTH = {"beta": 0.1, "eta": 0.1, "pi": SHARES}


def fitted(model, data, **options):
    with short_run():
        return model.fit(data, **QUICK | options)


@pytest.fixture(scope="module")
def large():
    return fitted(CHAIN, CHAIN.simulate(TRUTH, 400_000, seed=0))


def test_a_contrast_has_the_bounds_of_the_joint_ridge(large):
    """The groups solve a at rates 0.24 apart, which is (0.9 - eta) times their difference in mastery.

    eta runs from 0 until the boys' state 1000 is empty. Each group's own bounds would leave the sign open.
    """
    most_guessing = (0.5 * 0.1 + 0.2 * 0.9) / 0.7
    table = large.contrast("girls", "boys")
    row = table.loc["mastery[a]"]
    assert row[["lower", "upper"]].tolist() == pytest.approx([0.24 / 0.9, 0.24 / (0.9 - most_guessing)], abs=0.012)
    assert row[["status", "sign"]].tolist() == ["bounded", "positive"]
    assert table.loc["mastery[b]", ["lower", "upper"]].tolist() == pytest.approx([0.1, 0.1], abs=0.006)
    assert table.loc["mastery[b]", "status"] == "identified"
    reverse = large.contrast("boys", "girls")
    np.testing.assert_allclose(reverse["lower"], -table["upper"], atol=2e-3)


def test_derived_quantities_get_their_own_bounds_and_status(large):
    difference = large.derive(lambda p: p["mastery"]["girls"]["a"] - p["mastery"]["boys"]["a"])
    ends = large.contrast("girls", "boys").loc["mastery[a]", ["lower", "upper"]]
    assert difference[["lower", "upper"]].tolist() == pytest.approx(ends.tolist(), abs=0.01)
    assert difference["status"] == "bounded"
    # The ridge scales both empty states alike, so their ratio is decided though neither is.
    ratio = large.derive(lambda p: p["pi"]["girls"]["0000"] / p["pi"]["boys"]["0000"])
    assert ratio["status"] == "identified" and ratio[["lower", "upper"]].tolist() == pytest.approx([0.4, 0.4], abs=0.02)
    with pytest.raises(kb.InputError, match="one number"):
        large.derive(lambda p: p["eta"])


def test_wrong_names_are_refused(large):
    for names in (("girls", "men"), ("girls", "girls")):
        with pytest.raises(kb.InputError, match="two of the groups 'girls' and 'boys'"):
            large.contrast(*names)
    answers = dict.fromkeys("abcd", 1)
    with pytest.raises(kb.InputError, match="'men' is not one of 'girls' and 'boys'"):
        large.classify(kb.Responses(pd.DataFrame([answers | {"sex": "men"}]), group="sex"))
    with pytest.raises(kb.InputError, match="have no groups"):
        large.classify(pd.DataFrame([answers]))
    alone = fitted(CHAIN, pd.DataFrame([answers]), draws=20)
    for call in (lambda: alone.contrast("girls", "boys"), alone.dif):
        with pytest.raises(kb.InputError, match="group="):
            call()


def test_one_group_equal_weights_and_one_occasion_change_nothing():
    model = kb.BLIM(K9)
    table = model.simulate(X, 300, seed=0).to_frame()
    expected = fitted(model, table).summary()
    for same, data in (
        (model, kb.Responses(table.assign(g="all"), group="g")),
        (model, kb.Responses(table.assign(w=17.5, own=table.index), weight="w", cluster="own")),
        (kb.Transition(model, {"once": {item: item for item in K9.items}}), table),
    ):
        pd.testing.assert_frame_equal(fitted(same, data).summary(), expected)


def test_a_small_group_borrows_from_the_others():
    model, shares = kb.DINA(hard_studies.SKILLS), {"00": 0.05, "10": 0.05, "01": 0.05, "11": 0.85}
    table = model.simulate({"beta": 0.05, "eta": 0.05, "pi_profile": shares}, 600, seed=0).to_frame()
    table["arm"] = ["small", *"abc" * 199, "a", "b"]
    table = table.astype(object)
    table.iloc[0, :8] = np.nan
    draws = fitted(model, kb.Responses(table, group="arm")).idata["posterior"]["skill_mastery"]
    mean = draws.sel(group="small", skill="s").mean()
    assert 0.62 < mean < 0.9  # 0.5 without the others, and 0.9 if it were one of them


def test_the_screen_finds_a_difference_and_says_what_it_cannot_tell():
    study = hard_studies.skills_in_groups()
    table = fitted(study.model, with_difference(study, "eta", "c", 0.2).data(0)).dif()
    assert table.index[table["differs"]].tolist() == ["c"] and table.loc["c", "note"] == ""
    assert table.loc["c", "parameter"] == "eta[c]" and table.loc["c", "difference"] == pytest.approx(0.2, abs=0.07)
    graded = hard_studies.unequal_groups()
    table = fitted(graded.model, with_difference(graded, "eta", "a", 0.2).data(0)).dif()
    assert "eta[a] and one in mastery are the same thing" in table.loc["a", "note"]
    assert table.loc["a", "df"] == 1 and table.loc["a", "p"] > 0.05


def test_the_screen_names_an_item_that_would_explain_as_much(monkeypatch):
    """At a level of 5%, b is flagged by chance, and only just."""
    monkeypatch.setattr("kstbayes.evaluation.dif.FAMILY_LEVEL", 0.05)
    study = hard_studies.unequal_groups()
    table = fitted(study.model, with_difference(study, "eta", "c", 0.2).data(0)).dif()
    assert "hardly tell this from a difference in a and d" in table.loc["b", "note"]


def test_the_statistic_is_that_of_two_maximum_likelihood_fits():
    study = hard_studies.skills_in_groups()
    data = study.data(0)
    freed, shared = (
        study.model.replace(by_group=own).maximum_likelihood(data, seed=0) for own in (["beta[g]", "eta[g]"], None)
    )
    row = fitted(study.model, data).dif().loc["g"]
    assert row["statistic"] == pytest.approx(2 * (freed.log_likelihood - shared.log_likelihood), abs=0.01)
    assert row["df"] == shared.df - freed.df == 2


@pytest.mark.slow
def test_refitting_keeps_the_groups():
    data = CHAIN.simulate(TRUTH, 400, seed=0)
    fit, pooled = fitted(CHAIN, data), fitted(CHAIN, data.to_frame()[list("abcd")])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert fit.kfold(k=4, progressbar=False).elpd == pytest.approx(fit.loo().elpd, abs=6)
        assert kb.compare({"pooled": pooled, "groups": fit}).index[0] == "groups"
        again = CHAIN.fit_from(data, fit.idata)
        magnified = fit.magnify(100, seed=0, progressbar=False).summary()
    narrowed = magnified["sd"] / fit.summary()["sd"]
    assert narrowed["mastery[girls, b]"] == pytest.approx(0.1, abs=0.04) and narrowed["eta[a]"] > 0.5
    pd.testing.assert_series_equal(again.summary()["mean"], fit.summary()["mean"])


def test_no_forgetting_is_named_where_it_decides_a_rate():
    model = kb.Transition(kb.BLIM(K9), ["pre", "post"], forgetting=False)
    data = kb.Transition(kb.BLIM(K9), ["pre", "post"]).simulate(
        RATES | {"path": hard_studies.paths(K9.labels, 0.0)}, 1000, seed=0
    )
    fit = fitted(model, data)
    summary = fit.summary()
    assert summary.loc["eta[a]", "status"] == "assumed" and "forget" in repr(fit.identifiability())
    change = fit.contrast("post", "pre").loc["mastery[c]", "mean"]
    assert change == pytest.approx(summary.loc["gain[c]", "mean"]) and summary.loc["loss[c]", "upper"] == 0


@pytest.mark.slow
def test_studies_plan_for_groups(tmp_path):
    options = {"directory": tmp_path, "progressbar": False, "draws": 100, "chains": 2, "thin": 1}
    labels = ["mastery[girls, a]", "mastery[girls, b]"]
    with short_run():
        gain = kb.studies.constraint_gain(CHAIN, TRUTH, 2000, ["eta[a]"], 2, labels=labels, **options)
        sizes = kb.studies.sample_size(CHAIN, TRUTH, 0.1, (100, 2000), 2, labels=labels, **options)
    assert gain.table["ratio"].iloc[0] < 0.6 < 0.9 < gain.table["ratio"].iloc[1]
    assert sizes.table["floor"].tolist() == pytest.approx([0.16 / (0.9 - 0.23 / 0.7) - 0.16 / 0.9, 0], abs=1e-6)


def test_a_loss_of_zero_is_covered_where_forgetting_is_allowed():
    rows = hard_studies.nobody_forgets().fit(0).summary().filter(like="loss[", axis=0)
    assert (rows["lower"] == 0).all() and (rows["ordinary_lower"] > 0).all()


def test_refuted_no_forgetting_is_reported():
    data = hard_studies.occasions().data(0)
    fit = fitted(kb.Transition(hard_studies.occasions().model.model, ["pre", "post"], forgetting=False), data)
    assert "speak against the assumption of no forgetting" in " ".join(fit.sentences())
