"""Comparison, checks and sensitivity."""

import tracemalloc
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import kstbayes as kb
from tests.support import (
    DENSE_Q,
    K9,
    X,
    assert_same_posterior,
    by,
    letters,
    short_run,
    space,
)

slow, QUIET = pytest.mark.slow, {"seed": 1, "progressbar": False}
DATA = kb.BLIM(K9).simulate(X, 1000, seed=0)


@pytest.fixture(scope="module")
def fit():
    return kb.BLIM(K9).fit(DATA, **QUIET)


def test_loo_is_by_person_however_the_data_are_stored(fit):
    frame = DATA.to_frame()
    by_pattern = kb.BLIM(K9).fit(frame.value_counts().reset_index(), **QUIET)
    posterior, answers = fit.idata["posterior"], frame.to_numpy()
    beta, eta, pi = (posterior[name].to_numpy() for name in ("beta", "eta", "pi"))
    solves = np.where(K9.states, 1 - beta[..., None, :], eta[..., None, :])
    given_state = np.exp(np.log(solves) @ answers.T + np.log1p(-solves) @ (1 - answers.T))
    by_person = xr.Dataset({"y": (("chain", "draw", "person"), np.log((pi[..., None, :] @ given_state)[..., 0, :]))})
    expected = az.loo(
        xr.DataTree.from_dict({"posterior": posterior.to_dataset(), "log_likelihood": by_person}), pointwise=True
    )
    for found in (fit.loo(), by_pattern.loo()):
        assert type(found) is type(expected) and found.n_data_points == 1000
        assert [found.elpd, found.se, found.p] == pytest.approx([expected.elpd, expected.se, expected.p], abs=1e-8)
        np.testing.assert_allclose(np.sort(found.pareto_k), np.sort(expected.pareto_k), atol=1e-8)
    np.testing.assert_allclose(fit.loo().elpd_i, expected.elpd_i, atol=1e-10)


def test_loo_holds_no_array_of_draws_by_persons():
    large = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 100_000, seed=0), **QUIET)
    tracemalloc.start()
    assert large.loo().n_data_points == 100_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * 4000 * 100_000


def test_k_fold_agrees_with_loo(fit):
    with short_run():
        assert fit.kfold(5, draws=200, progressbar=False).elpd == pytest.approx(fit.loo().elpd, abs=6)


def test_compare_pairs_persons_whatever_their_order_and_refuses_other_data(fit):
    frame = DATA.to_frame()
    slm, shuffled = (
        kb.SLM(K9).fit(data, **QUIET) for data in (frame, frame.sample(frac=1, random_state=0).iloc[:, ::-1])
    )
    table = kb.compare({"blim": fit, "slm": slm})
    pd.testing.assert_frame_equal(kb.compare({"blim": fit, "slm": shuffled}), table)
    assert table.loc["blim", "elpd"] == fit.loo().elpd and table.index[0] == "blim"
    frame.iloc[0, 0] ^= 1
    with pytest.raises(kb.InputError, match="different data: their answers differ"):
        kb.compare({"blim": fit, "slm": kb.SLM(K9).fit(frame, **QUIET)})


def test_a_misspelt_keyword_is_refused(fit):
    for call in (lambda: kb.compare({"one": fit, "two": fit}, metod="kfold"), lambda: fit.kfold(drawz=5)):
        with pytest.raises(kb.InputError, match="Unknown keyword"):
            call()


def test_states_survive_a_csv_file(fit, tmp_path):
    persons = fit.classify()
    kb.write_csv(persons.most_probable, tmp_path / "persons.csv")
    kb.write_csv(persons.states, tmp_path / "states.csv")
    assert list(pd.read_csv(tmp_path / "persons.csv")["state"].str[1:]) == list(persons.most_probable["state"])
    assert (tmp_path / "states.csv").read_text().startswith("person,'00000,'10000,")


def test_compare_points_out_equivalent_models_and_high_pareto_k(fit):
    with pytest.warns(kb.ComparisonWarning, match="Equivalent to 'dina'"):
        kb.compare({"blim": fit, "dina": kb.DINA(DENSE_Q).fit(DATA, **QUIET)})
    assert kb.BLIM(K9).is_equivalent(kb.BLIM(K9, fixed={"eta[a]": 0})) and not kb.BLIM(K9).is_equivalent(
        kb.BLIM(K9, fixed={"eta[c]": 0})
    )
    chain = space("000", "100", "110", "111")
    assert kb.SLM(chain).is_equivalent(kb.BLIM(chain)) and not kb.SLM(K9).is_equivalent(kb.BLIM(K9))
    # Each of these two persons alone informs twenty rates.
    lonely = kb.BLIM(space("0" * 20, "1" * 20)).fit(
        kb.Responses(["1" * 17 + "000", "0" * 17 + "111"], items=letters(20)), **QUIET
    )
    with pytest.warns(kb.ComparisonWarning, match="Pareto k exceeds.*kfold"):
        lonely.loo()


@slow
def test_comparison_finds_the_true_model():
    items = letters(8)
    skills = kb.SkillMap(by(items, ("s", "s", "t", "t", "u", "u", ["s", "t"], ["t", "u"])))
    chain = kb.KnowledgeStructure(["00000000", "10000001", "10100101", "11101101", "11111111"], items)
    cases = {
        "blim": (kb.BLIM(chain), {"beta": 0.1, "eta": 0.1, "pi": 0.2}),
        "dina": (kb.DINA(skills), {"beta": 0.1, "eta": 0.15, "pi_profile": 1 / 8}),
        "2pl": (kb.IRT(items), {"a": by(items, np.linspace(0.8, 2, 8)), "b": by(items, np.linspace(-1, 1, 8))}),
    }
    for name, (model, params) in cases.items():
        data = model.simulate(params, 800, seed=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the wrong models may mix poorly
            row = kb.compare({other: rival.fit(data, **QUIET) for other, (rival, _) in cases.items()}).loc[name]
        assert -row["elpd_diff"] <= row["dse"]


def test_checks_flag_a_wrong_prerequisite_and_pass_the_true_structure(fit):
    assert fit.check().passed
    wrong = kb.KnowledgeStructure.from_prerequisites([*K9.prerequisites, ("c", "d")], "abcde")
    check = kb.BLIM(wrong).fit(kb.BLIM(K9).simulate(X, 3000, seed=0), **QUIET).check()
    assert not check.passed and "finds misfit" in repr(check)


def test_check_statistics_and_pairs_never_given_together():
    frame = DATA.to_frame().astype(float)
    frame.iloc[:500, 0] = frame.iloc[500:, 1] = np.nan
    check = kb.BLIM(K9).check_prior(frame)
    observed, cells = check.table["observed"], pd.crosstab(frame["a"], frame["c"]).to_numpy() + 0.5
    assert check.skipped_pairs == 1 and ("log odds ratio", "a, b") not in observed.index
    assert observed["log odds ratio", "a, c"] == pytest.approx(
        np.log(cells[0, 0] * cells[1, 1] / cells[0, 1] / cells[1, 0])
    )
    assert observed["item mean", "a"] == pytest.approx(frame["a"].mean())
    assert observed["sum score", "2"] == (frame.sum(axis=1) == 2).sum()
    assert observed["pattern", "1?111"] == (frame.iloc[500:].sum(axis=1) == 4).sum()


def test_sensitivity_flags_a_prior_that_fights_the_data(fit):
    assert fit.sensitivity().loc["beta[a]", "diagnosis"] == ""
    table = kb.BLIM(K9, priors={"beta[a]": kb.priors.Beta(60, 140)}).fit(DATA, **QUIET).sensitivity()
    assert table.loc["beta[a]", "diagnosis"] == "prior and data may conflict"
    assert table.loc["eta[a]", "diagnosis"] == "the prior decides along a flat direction"


@pytest.mark.parametrize("rows", [["11010"], ["?????", "11000"], ["10000", "11000", "11111"]])
def test_tiny_data_sets_work(rows, tmp_path):
    tiny = kb.BLIM(K9).fit(kb.Responses(rows, items="abcde", missing="?"), **QUIET)
    assert tiny.summary()[["mean", "lower", "upper"]].notna().all(axis=None)
    tiny.report(tmp_path / "report.html")


def test_order_and_names_change_nothing():
    names, rng = by("abcde", ("1", "2", "10", "11", "3")), np.random.default_rng(0)
    first = kb.DINA(DENSE_Q).fit(DATA, **QUIET).summary()
    frame = DATA.to_frame().rename(columns=lambda q: int(names[q])).iloc[rng.permutation(1000), rng.permutation(5)]
    q_matrix = DENSE_Q.to_frame().rename(index=names).iloc[[3, 0, 4, 2, 1]]
    second = kb.DINA(q_matrix).fit(frame, seed=2, progressbar=False).summary()
    second = second.rename(
        index={f"{kind}[{new}]": f"{kind}[{old}]" for old, new in names.items() for kind in ("beta", "eta", "mastery")}
    )
    labels = first.filter(regex=r"^(beta|eta|mastery|skill|pi_profile)\[", axis=0).index
    assert_same_posterior(first, second, labels)
    np.testing.assert_allclose(first.loc[labels, ["lower", "upper"]], second.loc[labels, ["lower", "upper"]], atol=0.04)
