"""The predictive check under booklets, routing rules, empty rows, weights and clusters."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kstbayes as kb
from kstbayes.estimation.sample_design import SampleDesign
from kstbayes.evaluation.checks import check
from kstbayes.evaluation.m2 import m2
from kstbayes.evaluation.replicates import CheckedSample
from kstbayes.spec.params import read_params
from tests import check_cases as cases
from tests.revision_cases import Q3
from tests.support import K9, X, in_booklets, responses, shared, short_run, skill_map, structure, tree_at

PAIR = "log odds ratio"
FRAME = kb.BLIM(K9).simulate(X, 600, seed=0).to_frame().astype(float)
WITH_EMPTY_ROWS = pd.concat([FRAME, FRAME * np.nan, FRAME * np.nan], ignore_index=True)


@cache
def get_check(name):
    return cases.run_check(name, seed=0)


def repeat_true_point(spec):
    return {name: np.repeat(value[None], 200, axis=0) for name, value in read_params(spec, X).items()}


def check_at_true_values(frame, **roles):
    spec, patterns = kb.BLIM(K9).spec.bind(kb.Responses(frame, **roles))
    return check(spec, repeat_true_point(spec), patterns, "posterior", np.random.default_rng(0))[0]


def compute_log_odds_ratio(frame, first, second, weights=1):
    cells = [((frame[first] == x) * (frame[second] == y) * weights).sum() + 0.5 for x in (0, 1) for y in (0, 1)]
    return np.log(cells[0] * cells[3] / cells[1] / cells[2])


@cache
def get_timss_check(is_survey):
    frame = pd.read_csv(shared("data", "timss2011_part", "responses_persons.csv"))
    roles = {"weight": "weight", "cluster": "school"} if is_survey else {}
    model = kb.DINA(skill_map("timss2011_part"))
    return cases.fit_briefly(cases.Study(model, kb.Responses(frame[[*model.items, *roles.values()]], **roles))).check()


@pytest.mark.parametrize("is_survey", [False, True])
def test_the_dependent_pair_of_timss_is_a_misfit(is_survey):
    assert get_timss_check(is_survey).table.loc[(PAIR, "M031346B, M031346C"), "misfit"]


def test_both_items_of_that_pair_are_misfit_items():
    assert {"M031346B", "M031346C"} <= set(get_timss_check(False).evidence.misfit_items)


def test_every_misfitting_pair_has_a_misfit_item():
    result = get_timss_check(False)
    pairs = [name.split(", ") for name in result.table.loc[PAIR].query("misfit").index]
    assert [pair for pair in pairs if set(pair).isdisjoint(result.evidence.misfit_items)] == []


def test_the_booklets_of_timss_are_not_imputed():
    assert not get_timss_check(False).is_completed


def test_booklets_of_unequal_ability_pass_without_imputation():
    result = get_check("unequal booklets")[1]
    assert (result.is_conditional, result.is_completed, result.passed) == (True, False, True)


@pytest.mark.parametrize("name", ["dependent pair, unequal booklets", "dependent pair, stop rule"])
def test_a_dependent_pair_is_found_under_missing_data(name):
    assert get_check(name)[1].table.loc[(PAIR, "d, h"), "misfit"]


@pytest.mark.parametrize("name", ["stop after three errors", "multistage routing", "occasions, selective dropout"])
def test_a_correct_model_passes_under_routing(name):
    result = get_check(name)[1]
    assert (result.is_completed, result.passed) == (True, True)


@pytest.mark.parametrize(("name", "expected"), [("multistage routing", True), ("occasions, selective dropout", False)])
def test_a_check_is_inconclusive_if_much_is_imputed(name, expected):
    assert get_check(name)[1].is_inconclusive == expected


def test_only_the_routed_items_are_imputed():
    assert get_check("multistage routing")[1].imputed_items == tuple("defghijkl")


def test_only_the_routed_cells_are_imputed():
    """The second booklet lacks both the router a and the routed item e by design."""
    frame = in_booklets(FRAME, "abce", "d")
    is_withheld = frame["a"] == 0
    frame.loc[is_withheld, "e"] = np.nan
    spec, patterns = kb.BLIM(K9).spec.bind(kb.Responses(frame))
    sample = CheckedSample(spec, patterns, np.random.default_rng(0))
    is_routed = sample.find_routed_cells(sample.simulate(repeat_true_point(spec)))
    np.testing.assert_array_equal(is_routed, np.outer(is_withheld, frame.columns == "e"))


def test_observed_means_include_no_imputed_response():
    study, result = get_check("stop after three errors")
    np.testing.assert_allclose(result.table.loc["item mean", "observed"], study.data.mean())


def test_observed_odds_ratios_include_no_imputed_response():
    study, result = get_check("stop after three errors")
    assert result.table.loc[(PAIR, "a, l"), "observed"] == pytest.approx(compute_log_odds_ratio(study.data, "a", "l"))


def test_the_imputed_share_of_a_pair_is_that_of_the_persons_without_it():
    study, result = get_check("stop after three errors")
    assert result.table.loc[(PAIR, "a, l"), "imputed"] == pytest.approx(study.data["l"].isna().mean())


def test_curves_with_imputed_responses_are_labelled_so():
    legend = get_check("stop after three errors")[1].plot_items("l").legends[0]
    assert "observed and imputed" in [text.get_text() for text in legend.get_texts()]


def test_stopping_at_the_first_error_is_inconclusive():
    study = cases.make_dina_study(np.random.default_rng(0), 300, observe=lambda frame: cases.apply_stop_rule(frame, 1))
    result = cases.fit_briefly(study).check()
    assert result.is_inconclusive
    assert "is inconclusive" in result.sentences()[0]


def test_persons_without_responses_change_no_statistic():
    pd.testing.assert_frame_equal(check_at_true_values(WITH_EMPTY_ROWS).table, check_at_true_values(FRAME).table)


def test_persons_without_responses_change_no_prior_check():
    pd.testing.assert_frame_equal(*(kb.BLIM(K9).check_prior(frame).table for frame in (WITH_EMPTY_ROWS, FRAME)))


def test_persons_without_responses_do_not_change_m2():
    bound = [kb.BLIM(K9).spec.bind(kb.Responses(frame)) for frame in (WITH_EMPTY_ROWS, FRAME)]
    actual, expected = (m2(spec, read_params(spec, X), patterns) for spec, patterns in bound)
    assert (actual.statistic, actual.rmsea, actual.srmsr) == pytest.approx(
        (expected.statistic, expected.rmsea, expected.srmsr)
    )


def test_persons_without_responses_have_no_person_fit():
    with short_run():
        table = kb.BLIM(K9).fit_from(WITH_EMPTY_ROWS, tree_at(X)).person_fit().table
    np.testing.assert_array_equal(table["p"].isna(), WITH_EMPTY_ROWS["a"].isna())


def test_weighted_statistics_under_booklets_equal_their_definitions():
    frame = in_booklets(FRAME, "abc", "cde", "abe")
    weights = np.random.default_rng(0).lognormal(size=len(frame))
    weights /= weights.mean()
    observed = check_at_true_values(frame.assign(weight=weights), weight="weight").table["observed"]
    expected = {
        (PAIR, "a, b"): compute_log_odds_ratio(frame, "a", "b", weights),
        ("item mean", "e"): (frame["e"] * weights).sum() / weights[frame["e"].notna()].sum(),
        ("sum score", "2"): weights[frame.sum(axis=1) == 2].sum(),
        ("pattern", "??111"): weights[frame[["c", "d", "e"]].sum(axis=1) == 3].sum(),
    }
    assert observed[list(expected)].to_dict() == pytest.approx(expected)


def test_clusters_of_identical_persons_widen_the_intervals_by_the_root_of_their_size():
    copies = FRAME.loc[FRAME.index.repeat(9)].rename_axis("school").reset_index()
    clustered, independent = check_at_true_values(copies, cluster="school"), check_at_true_values(copies[list(FRAME)])
    ratios = clustered.table.eval("upper - lower") / independent.table.eval("upper - lower")
    np.testing.assert_allclose(ratios[["sum score", "item mean", PAIR]], 3, rtol=0.01)


def test_a_correct_model_passes_under_clustering():
    assert get_check("10 clusters")[1].passed


def test_the_same_responses_fail_if_the_clusters_are_ignored():
    study = get_check("10 clusters")[0]
    assert not cases.fit_briefly(study._replace(data=study.data.to_frame()[list(Q3.index)])).check().passed


def test_the_design_effect_of_informative_weights_is_the_simulated_variance_ratio():
    """Under Poisson sampling, persons with x = 1 are rare and have five times the weight."""
    rng = np.random.default_rng(0)
    means, independent_variances, effects = [], [], []
    for _ in range(1000):
        x = rng.random(2000) < 0.2
        x = x[rng.random(2000) < np.where(x, 0.1, 0.5)]
        weights = np.where(x, 5, 1) / np.where(x, 5, 1).mean()
        means.append(np.average(x, weights=weights))
        independent_variances.append(0.2 * 0.8 * (weights**2).sum() / len(x) ** 2)
        effects.append(SampleDesign(weights, np.arange(len(x))).estimate_design_effects(x[:, None] - means[-1]))
    assert np.mean(effects) == pytest.approx(np.var(means) / np.mean(independent_variances), rel=0.15)


def test_few_clusters_give_students_tail():
    design = SampleDesign(np.ones(100), np.arange(100) % 10)
    normal_score = design.compute_normal_scores(np.array([4.0]), np.array([1e9]))
    assert stats.norm.sf(normal_score) == pytest.approx(stats.t.sf(4, 9))


def test_a_large_study_is_checked_on_a_sample():
    result = check_at_true_values(kb.BLIM(K9).simulate(X, 100_000, seed=0).to_frame())
    assert (result.n_persons, result.n_respondents, result.passed) == (20_000, 100_000, True)


def test_a_reversed_easy_item_is_a_misfit_item():
    frame = responses("probability", "responses_completers").to_frame()
    study = cases.Study(kb.BLIM(structure("probability", "structure_K1")), frame.assign(b102=1 - frame["b102"]))
    assert "b102" in cases.fit_briefly(study).check().evidence.misfit_items


def test_data_from_a_sparse_prior_pass_the_prior_check():
    model = kb.DINA(Q3)
    results = [model.check_prior(model.simulate(model.draw_params(seed), 100, seed)) for seed in range(10)]
    assert sum(not result.passed for result in results) <= 1


def test_data_against_the_prior_fail_the_prior_check():
    model = kb.BLIM(K9, priors={"beta": kb.priors.Beta(1, 50), "eta": kb.priors.Beta(1, 50)})
    assert not model.check_prior(1 - FRAME).passed
