"""The column misfit, the first sentence of a result, and the tests of differential item functioning behind them."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.evaluation.dif_scores import ScoreTests
from tests import misfit_cases
from tests.misfit_cases import DINA, OCCASIONS

OPTIONS = {"seed": 1, "cores": 1, "progressbar": False}


@pytest.fixture(scope="module")
def wrong_row_fit():
    model, data = misfit_cases.simulate_wrong_q_row(0)
    return model.fit(data, **OPTIONS)


@pytest.fixture(scope="module")
def dif_fit():
    return DINA.fit(misfit_cases.simulate_groups(0, [0.5, 0.5], 2000, 0.55), **OPTIONS)


@pytest.fixture(scope="module")
def correct_fit():
    return DINA.fit(misfit_cases.simulate_groups(0, [0.4, 0.6], 2000), **OPTIONS)


def test_a_correct_model_has_no_misfit(correct_fit):
    assert set(correct_fit.summary()["misfit"]) == {""}


def test_the_first_sentence_of_a_correct_model_gives_both_answers(correct_fit):
    assert correct_fit.sentences()[0].endswith("no misfit was found; the model is identified.")


@pytest.mark.parametrize(
    ("label", "expected"), [("beta[a]", "item"), ("slip[a]", "item"), ("eta[f]", "model"), ("skill[t]", "model")]
)
def test_a_wrong_q_row_reaches_the_summary(wrong_row_fit, label, expected):
    assert wrong_row_fit.summary().loc[label, "misfit"] == expected


def test_the_first_sentence_states_the_misfit(wrong_row_fit):
    assert "does not fit" in wrong_row_fit.sentences()[0]


def test_the_printed_table_shows_the_misfit(wrong_row_fit):
    assert wrong_row_fit.shown_table().loc["beta[a]", "misfit"] == "item"


def test_misfit_reaches_derived_quantities(wrong_row_fit):
    assert wrong_row_fit.derive(lambda params: params["skill"]["t"])["misfit"] == "model"


def test_misfit_reaches_maximum_likelihood():
    model, data = misfit_cases.simulate_wrong_q_row(0)
    result = model.maximum_likelihood(data, seed=0)
    assert result.table.loc[["beta[a]", "skill[t]"], "misfit"].tolist() == ["item", "model"]
    assert "does not fit" in result.sentences()[0]


def test_misfit_reaches_effects():
    model, data = misfit_cases.simulate_wrong_q_row(0)
    effects = kb.GDINA(model.skill_map).fit(data, **OPTIONS).effects()
    assert effects.loc[["delta[a, 1]", "success[a, 1]", "delta[f, 1]"], "misfit"].tolist() == ["item", "item", "model"]


def test_misfit_reaches_the_classification(wrong_row_fit):
    assert "does not fit" in " ".join(wrong_row_fit.classify().sentences())


def test_the_report_leads_with_the_misfit(wrong_row_fit, tmp_path):
    wrong_row_fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.index("does not fit the responses") < page.index("the model is identified")


def test_an_item_that_misfits_at_one_occasion_is_named():
    data = misfit_cases.simulate_occasions(0, 1000, 0.3, 0.1)
    data["c_post"] = np.random.default_rng(0).integers(2, size=len(data))
    assert kb.Transition(DINA, OCCASIONS).fit(data, **OPTIONS).summary().loc["eta[c]", "misfit"] == "item"


def test_changing_a_check_does_not_change_the_summary(correct_fit):
    table = correct_fit.check().table
    table["misfit"] = True
    assert set(correct_fit.summary()["misfit"]) == {""}


def test_dif_reaches_the_summary(dif_fit):
    assert dif_fit.summary().loc[["eta[a]", "skill[g1, s]"], "misfit"].tolist() == ["item", "model"]


def test_an_item_that_may_differ_by_group_is_no_misfit(dif_fit):
    assert set(DINA.replace(by_group=["eta[a]"]).fit(dif_fit.data, **OPTIONS).summary()["misfit"]) == {""}


def test_a_contrast_contains_the_interval_with_the_dif_item_freed(dif_fit):
    actual = dif_fit.contrast("g1", "g0").loc["skill[s]"]
    freed_fit = DINA.replace(by_group=["eta[a]", "beta[a]"]).fit(dif_fit.data, **OPTIONS)
    expected = freed_fit.contrast("g1", "g0").loc["skill[s]"]
    assert actual["ordinary_lower"] > expected["lower"] + 0.01, "the DIF must bias the contrast"
    assert actual["lower"] == pytest.approx(expected["lower"], abs=0.004)


def test_score_tests_approximate_likelihood_ratio_tests(correct_fit):
    posterior = correct_fit._posterior
    spec = posterior.spec
    coordinates = {
        item: np.flatnonzero([f"[{item}]" in label for label in spec.coordinate_labels]) for item in DINA.items
    }
    point = posterior.guard.landscape.summits[0].point
    tests = ScoreTests(spec, posterior.patterns, point, np.hstack(list(coordinates.values())))
    actual = pd.DataFrame([tests.test(indices) for indices in coordinates.values()], DINA.items)
    assert actual["df"].tolist() == correct_fit.dif()["df"].tolist()
    assert actual["statistic"].tolist() == pytest.approx(correct_fit.dif()["statistic"].tolist(), rel=0.1, abs=0.05)


def fit_without_item(shares, absent_groups):
    frame = misfit_cases.simulate_groups(0, shares, 300).to_frame()
    frame["f"] = frame["f"].mask(frame["group"].isin(absent_groups))
    return DINA.fit(kb.Responses(frame, group="group"), **OPTIONS)


def test_an_item_that_one_group_answered_has_no_test():
    row = fit_without_item([0.5, 0.5], ["g1"]).dif().loc["f"]
    assert row[["statistic", "df", "p"]].isna().all()
    assert "Nobody in g1 answered it" in row["note"]


def test_a_group_without_responses_to_an_item_adds_no_degrees_of_freedom():
    assert fit_without_item([0.5, 0.5, 0.5], ["g1"]).dif().loc[["e", "f"], "df"].tolist() == [4, 2]


def test_the_only_item_that_links_two_groups_has_no_test():
    model = kb.IRT("abcdefg", "1PL")
    frame = model.simulate({"b": 0.0, "theta_sd": 1.5}, 600, seed=0).to_frame().astype(float)
    frame.loc[:299, ["a", "b", "c"]] = np.nan
    frame.loc[300:, ["e", "f", "g"]] = np.nan
    data = kb.Responses(frame.assign(group=np.repeat(["x", "y"], 300)), group="group")
    row = model.maximum_likelihood(data, seed=0)._build_dif_tests().tabulate().loc["d"]
    assert np.isnan(row["p"])
    assert "Under this design" in row["note"]


@pytest.mark.filterwarnings("ignore::kstbayes.ConvergenceWarning")
def test_a_fit_without_any_response_has_a_summary():
    frame = pd.DataFrame(np.nan, index=range(5), columns=list(DINA.items))
    assert set(DINA.fit(frame, draws=100, **OPTIONS).summary()["misfit"]) == {""}
