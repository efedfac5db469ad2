"""Intervals and statuses without the assumed form of the population."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import kstbayes as kb
from kstbayes.identifiability.relaxed_models import build_relaxed_models, embed_points
from kstbayes.populations.abilities import reshape_grid, standard_grid
from kstbayes.spec.answers import log_likelihoods, score_function
from kstbayes.spec.starts import random_starts
from tests import hard_cases, misfit_cases
from tests.hard_studies import SKILLS
from tests.misfit_cases import DINA, OCCASIONS, WITHOUT_FORGETTING
from tests.support import K9, by

OPTIONS = {"seed": 1, "cores": 1, "progressbar": False}
INDEPENDENT = kb.DINA(SKILLS, population="independent")
TWICE = ["pre", "post"]


def get_widths(table):
    return table["upper"] - table["lower"]


def assert_contains(outer, inner):
    """Up to the margin by which a profile may pass an interval unnoticed."""
    tolerance = 0.07 * get_widths(inner)
    assert (outer["lower"] <= inner["lower"] + tolerance).all()
    assert (outer["upper"] >= inner["upper"] - tolerance).all()


def simulate_skills(shares, person_count, seed=0):
    params = {"beta": 0.1, "eta": 0.2, "pi_profile": by(("00", "01", "10", "11"), shares)}
    return DINA.simulate(params, person_count, seed)


def bind_with_background(model, has_groups, has_covariate):
    rng = np.random.default_rng(0)
    frame = model.simulate(model.draw_params(1), 60, seed=1).to_frame()
    roles = {}
    if has_groups:
        frame["group"] = ["x", "y"] * 30
        roles["group"] = "group"
    if has_covariate:
        frame["age"] = rng.normal(40, 10, 60)
        roles["covariates"] = ["age"]
    return model.spec.bind(kb.Responses(frame, **roles))


RESTRICTED_MODELS = {
    "2PL": (kb.IRT("abcd"), False),
    "1PL": (kb.IRT("abcd", "1PL"), False),
    "KST-IRT": (kb.KSTIRT(K9, "2PL"), False),
    "2PL, covariate": (kb.IRT("abcd"), True),
    "KST-IRT, covariate": (kb.KSTIRT(K9, "2PL"), True),
    "2PL, occasions": (kb.Transition(kb.IRT("abc"), TWICE), False),
    "KST-IRT, occasions": (kb.Transition(kb.KSTIRT(K9, "2PL"), TWICE), False),
    "BLIM, covariate": (kb.BLIM(K9), True),
    "SLM, covariate": (kb.SLM(K9), True),
    "independent skills": (INDEPENDENT, False),
    "higher-order skills": (kb.DINA(SKILLS, population="higher-order"), False),
    "no forgetting": (WITHOUT_FORGETTING, False),
}


@pytest.fixture(params=[(name, groups) for name in RESTRICTED_MODELS for groups in (False, True)], ids=str)
def nested_pair(request):
    name, has_groups = request.param
    model, has_covariate = RESTRICTED_MODELS[name]
    spec, patterns = bind_with_background(model, has_groups, has_covariate)
    (relaxed,) = [model for model in build_relaxed_models(spec, patterns) if model.is_nested]
    return spec, patterns, relaxed


def test_relaxed_model_is_another_model(nested_pair):
    spec, _, relaxed = nested_pair
    assert relaxed.spec.coordinate_labels != spec.coordinate_labels


def test_embedding_keeps_the_likelihood(nested_pair):
    spec, patterns, relaxed = nested_pair
    points = spec.draw_prior(np.random.default_rng(0), 3)
    actual = log_likelihoods(relaxed.spec, relaxed.patterns, embed_points(spec, points, relaxed.spec))
    assert actual == pytest.approx(log_likelihoods(spec, patterns, points), rel=1e-9)


def test_relaxed_gradient_equals_finite_differences(nested_pair):
    _, _, relaxed = nested_pair
    spec = relaxed.spec
    rng = np.random.default_rng(0)
    origin = spec.coordinates(random_starts(spec, rng, 2, 0.9)[1])
    direction = rng.normal(size=len(origin)) * np.abs(origin).clip(1e-3)
    for simplex in spec.simplices:
        direction[simplex] -= direction[simplex].mean()
    score = score_function(spec, relaxed.patterns)
    below, above = (score(spec.at(origin + step * direction))[0] for step in (-1e-6, 1e-6))
    assert score(spec.at(origin))[1] @ direction == pytest.approx((above - below) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("shape", [(0.0, 0.0), (0.2, 0.0), (-0.1, 0.15)])
def test_reshaped_abilities_keep_mean_and_variance(shape):
    scores = reshape_grid(np.array(shape), 61)
    weights = standard_grid(61)[1]
    assert [weights @ scores, weights @ scores**2] == pytest.approx([0, 1], abs=1e-4)


@pytest.mark.parametrize("person_count", [200, 2000])
def test_intervals_without_forgetting_contain_those_with_it(person_count):
    data = misfit_cases.simulate_occasions(0, person_count, 0.3, 0.1)
    summary = WITHOUT_FORGETTING.fit(data, **OPTIONS).summary().filter(regex=r"^(beta|eta|skill|gain)\[", axis=0)
    assert_contains(summary, kb.Transition(DINA, OCCASIONS).maximum_likelihood(data, seed=0).table.loc[summary.index])


def test_intervals_of_independent_skills_contain_those_of_free_profiles():
    data = simulate_skills((0.28, 0.22, 0.22, 0.28), 500)
    expected = DINA.maximum_likelihood(data, seed=0).table
    assert_contains(INDEPENDENT.maximum_likelihood(data, seed=0).table.loc[expected.index], expected)


@pytest.fixture(scope="module")
def correlated_skills():
    return INDEPENDENT.maximum_likelihood(simulate_skills((0.3, 0.1, 0.1, 0.5), 1000), seed=0)


def test_a_biased_row_is_assumed(correlated_skills):
    assert correlated_skills.table.loc["pi_profile[11]", "status"] == "assumed"


def test_an_assumed_interval_covers_the_true_value(correlated_skills):
    row = correlated_skills.table.loc["pi_profile[11]"]
    assert row["lower"] < 0.5 < row["upper"]


def test_a_refuted_assumption_is_reported(correlated_skills):
    assert "speak against the assumption of independent skills" in " ".join(correlated_skills.sentences())


def test_a_parameter_that_equals_a_share_gets_its_interval(correlated_skills):
    rows = correlated_skills.table.loc[["g[s]", "skill[s]"], ["lower", "upper"]].to_numpy()
    assert rows[0] == pytest.approx(rows[1], abs=2e-3)


def test_rates_stay_identified_where_independence_holds():
    table = INDEPENDENT.maximum_likelihood(simulate_skills((0.12, 0.18, 0.28, 0.42), 1000), seed=0).table
    assert set(table.filter(regex=r"^(beta|eta|skill|g)\[", axis=0)["status"]) == {"identified"}


def test_parameters_that_only_the_form_defines_are_assumed():
    data = misfit_cases.simulate_occasions(0, 500, 0.3, 0.1)
    table = kb.Transition(INDEPENDENT, OCCASIONS).maximum_likelihood(data, seed=0).table
    assert table.loc[["gain_rate[s]", "beta[a]"], "status"].tolist() == ["assumed", "identified"]


def test_skewed_abilities_widen_the_slopes_of_easy_items():
    case = replace(hard_cases.skewed_without_asymptotes(), n_persons=5000)
    row = case.model.maximum_likelihood(case.data(0), seed=0).table.loc["a[a]"]
    assert row["estimate"] + 3 * row["se"] < 1.5, "normal abilities must bias this slope"
    assert row["lower"] < 1.5 < row["upper"]
    assert row["status"] == "assumed"


def test_most_rows_stay_identified_with_many_normal_abilities():
    case = replace(hard_cases.skewed_without_asymptotes(), abilities=stats.Normal(), n_persons=3000)
    status = case.model.maximum_likelihood(case.data(0), seed=0).table["status"]
    assert (status == "identified").mean() > 0.75


def test_intervals_with_a_covariate_contain_those_without_it():
    data, _ = misfit_cases.simulate_covariate(0, 4500, lambda x: 2 - x**2)
    table = DINA.maximum_likelihood(data, seed=0).table
    marginal = DINA.maximum_likelihood(data.to_frame().drop(columns="x"), seed=0).table
    labels = marginal.index.intersection(table.index)
    assert_contains(table.loc[labels], marginal.loc[labels])


def test_a_linear_effect_stays_identified():
    data, _ = misfit_cases.simulate_covariate(0, 900, lambda x: x)
    assert DINA.maximum_likelihood(data, seed=0).table.loc["effect[x, s]", "status"] == "identified"


def test_a_derived_quantity_is_widened_like_a_row_of_the_summary():
    fit = WITHOUT_FORGETTING.fit(misfit_cases.simulate_occasions(0, 2000, 0.3, 0.1), **OPTIONS)
    expected = fit.summary().loc["skill[pre, s]"]
    actual = fit.derive(lambda params: params["skill"]["pre"]["s"])
    assert expected["bounds"] == "relaxed"
    assert [actual["lower"], actual["upper"]] == pytest.approx([expected["lower"], expected["upper"]], abs=0.005)
