"""Item and person fit, M2, classification consistency and information, against references and enumeration."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import kstbayes as kb
from kstbayes.evaluation.m2 import m2
from kstbayes.evaluation.margins import Margins
from kstbayes.spec.params import read_params
from tests import revision_cases as cases
from tests.support import (
    K9,
    K11,
    X_POLIM,
    X,
    blim_fit,
    by,
    enumerated,
    in_booklets,
    matrices,
    reference,
    responses,
    short_run,
    skill_map,
    tree_at,
    vector,
)


def at_known_values(model, data, params):
    with short_run():
        return model.fit_from(data, tree_at(params))


@pytest.mark.parametrize("name", ["wrong row", "copied answers", "reversed", "misplaced"])
def test_a_bad_item_is_named(name):
    model, data, bad = cases.ITEMS[name](np.random.default_rng(0))
    check = cases.quick_fit(model, data, 0).check()
    assert check.items.loc[bad[0], "misfit"] and check.items["misfit"].sum() <= 2
    assert not check.passed and f"To blame: {bad[0]}" in check.sentences()[0]


def test_two_items_that_share_something_are_both_named():
    """Their errors go together, and each alone follows the model."""
    frame = cases.skill_answers(rng := np.random.default_rng(0), cases.Q5)
    frame.loc[rng.random(cases.N) < 0.15, ["a", "m"]] = 1
    frame.loc[rng.random(cases.N) < 0.15, ["a", "m"]] = 0
    check = cases.quick_fit(kb.DINA(cases.Q5), frame, 0).check()
    assert check.items.query("misfit")["or_else"].to_dict() == {"a": "m", "m": "a"}
    assert "do not decide which is to blame of a or m" in check.sentences()[0]


def test_correct_models_are_seldom_blamed():
    names = ("K9", "DINA, 12 items", "booklets", "stop rule", "rare states")
    alarms = [cases.item_replicate(name, seed)["another flagged"] for name in names for seed in range(3)]
    assert sum(alarms) <= 3  # at 5%, more happen once in 200


def test_every_misfitting_pair_of_ecpe_is_named():
    check = cases.quick_fit(kb.DINA(skill_map("ecpe")), responses("ecpe"), 0).check()
    pairs = check.table.loc["log odds ratio"].query("misfit").index
    assert len(pairs) > 3 and all(pair in check.sentences()[0] for pair in pairs)


def test_where_a_skill_is_missing_the_model_is_blamed():
    frame = cases.skill_answers(np.random.default_rng(0), cases.Q3)
    check = cases.quick_fit(kb.DINA(kb.SkillMap(dict.fromkeys(frame, "s"))), frame, 0).check()
    assert "more likely the model's" in check.sentences()[0]


def test_discrimination_spans_the_ridges_and_an_idle_item_is_named():
    fit = blim_fit("doignon_falmagne7")
    items, summary, frame = fit.check().items, fit.summary(), fit.data.to_frame()
    expected = [1 - summary.loc[[f"beta[{item}]", f"eta[{item}]"], "mean"].sum() for item in frame]
    np.testing.assert_allclose(items["discrimination"], expected, atol=0.02)
    np.testing.assert_allclose(items["item_rest"], [frame[q].corr(frame.drop(columns=q).sum(axis=1)) for q in frame])
    assert items.loc["a", "lower"] < 1 - summary.loc["eta[a]", "upper"] - summary.loc["beta[a]", "lower"] + 0.02
    noisy = cases.skill_answers(rng := np.random.default_rng(0), cases.Q3).assign(l=rng.integers(2, size=cases.N))
    check = cases.quick_fit(kb.DINA(cases.Q3), noisy, 0).check()
    assert check.sentences()[0].endswith("of little use: l.") and check.items.loc["l", "upper"] < 0.15


def test_lz_is_that_of_enumeration_and_random_answers_stand_out():
    patterns = pd.DataFrame(itertools.product((0, 1), repeat=5), columns=K9.items)
    given = np.array(
        [[np.prod([m[int(u), x] for m, u, x in zip(matrices(X), state, row, strict=True)]) for row in patterns.values]
         for state in K9.labels]
    )  # fmt: skip
    gaps = np.log(given) - (given * np.log(given)).sum(axis=1, keepdims=True)
    joint = vector(X["pi"])[:, None] * given
    lz = (joint * gaps / np.sqrt((given * gaps**2).sum(axis=1, keepdims=True))).sum(axis=0) / joint.sum(axis=0)
    found = at_known_values(kb.BLIM(K9), patterns, X).person_fit()
    np.testing.assert_allclose(found.table["lz"], lz)
    assert "so few answers" in found.sentences()[-1]
    frame = cases.skill_answers(rng := np.random.default_rng(0), cases.Q5)
    frame.iloc[:100] = rng.integers(2, size=(100, 20))
    found = cases.quick_fit(kb.DINA(cases.Q5), frame, 0).person_fit()
    assert found.table["misfit"][:100].mean() > 0.1 > 0.01 > found.table["misfit"][100:].mean()
    assert "too many" in found.sentences()[1]


def test_m2_equals_mirts_on_lsat7():
    best, data = reference("m2_lsat7")["fits"]["2pl"]["ml"]["best"], responses("lsat7")
    a, d = (pd.Series(best["parameters"][name]) for name in ("a1", "d"))
    spec, patterns = (model := kb.IRT(data.items)).spec.bind(data)
    params = {"a": a.to_dict(), "b": (-d / a).to_dict()}
    # The first is at mirt's estimate, and the second searches from there, as it would from a fit's draws.
    for found in (m2(spec, read_params(spec, params), patterns), at_known_values(model, data, params).m2()):
        ours = found.statistic, found.df, found.p, found.rmsea, found.srmsr
        assert ours == pytest.approx([best[name] for name in ("M2", "df", "p", "RMSEA", "SRMSR")], rel=1e-4)
    ends = found.df * 999 * np.array(found.rmsea_interval) ** 2
    np.testing.assert_allclose(stats.ncx2.cdf(found.statistic, found.df, ends), [0.95, 0.05])


@cache
def polytomous_margins():
    """Each pattern's indicators of single answers and of pairs."""
    patterns = np.array(list(np.ndindex(2, 2, 2, 2, 3)))
    answers = [(q, r) for q in range(5) for r in range(1, 2 + (q == 4))]
    sets = [[own] for own in answers] + [own for own in itertools.combinations(answers, 2) if own[0][0] != own[1][0]]
    return np.array([np.all([patterns[:, q] == r for q, r in own], axis=0) for own in sets]) * 1.0


def test_margins_of_polytomous_items_equal_enumeration():
    spec, patterns = kb.PoLIM(K11).spec.bind(kb.PoLIM(K11).simulate(X_POLIM, 500, seed=0))
    margins, point, table = Margins(spec, patterns), read_params(spec, X_POLIM), polytomous_margins()
    p = enumerated(X_POLIM).ravel()
    np.testing.assert_allclose(margins.expected(point), table @ p)
    np.testing.assert_allclose(margins.covariance(point), table @ (np.diag(p) - np.outer(p, p)) @ table.T / 500)
    steps, origin = 1e-6 * np.eye(len(spec.coordinate_labels)), spec.coordinates(point)
    slopes = [margins.expected(spec.at(origin + h)) - margins.expected(spec.at(origin - h)) for h in steps]
    sums = linalg.null_space([[1.0 * label.startswith("pi") for label in spec.coordinate_labels]])
    np.testing.assert_allclose(margins.jacobian(point) @ sums, np.transpose(slopes) / 2e-6 @ sums, atol=1e-8)


@pytest.mark.parametrize("design", ["complete", "booklets", "weights", "groups"])
def test_m2_is_chi_square_with_the_ranks_degrees_of_freedom(design):
    """At the true values, which are a consistent estimate too. K9 has 18 parameters, and 15 margins of rank 13."""
    model, rng, found = kb.BLIM(K9), np.random.default_rng(0), []
    params = X | {"pi": {"x": X["pi"], "y": by(K9.labels, np.arange(1, 10) / 45)}} if design == "groups" else X
    for seed in range(60):
        frame = model.simulate(params, 2000, seed).to_frame()
        frame = in_booklets(frame, "abcd", "abce", "cde") if design == "booklets" else frame
        frame = frame.assign(weight=rng.lognormal(0, 0.7, 2000)) if design == "weights" else frame
        spec, patterns = model.spec.bind(kb.Responses(frame, **{x: x for x in ("group", "weight") if x in frame}))
        found.append(m2(spec, read_params(spec, params), patterns))
    assert {own.df for own in found} == {2} or (design == "groups" and found[0].df > 2)
    assert stats.kstest([own.p for own in found], "uniform").pvalue > 0.01


def test_m2_says_when_it_cannot_test():
    chain = kb.KnowledgeStructure(["000", "100", "010", "110", "111"], "abc")
    for model, frame, words in (
        (kb.BLIM(chain), cases.state_answers(np.random.default_rng(0), chain), "nothing is left"),
        (*cases.ITEMS["stop rule"](np.random.default_rng(0))[:2], "no fair sample"),
    ):
        found = cases.quick_fit(model, frame, 0).m2()
        assert words in found.sentences()[0] and np.isnan(found.p) and found.srmsr < 0.1


def test_consistency_is_the_agreement_of_two_enumerated_tests():
    model = kb.BLIM(K9)
    patterns = pd.DataFrame(itertools.product((0, 1), repeat=5), columns=K9.items)
    verdicts = model.classify(patterns, X).items.to_numpy() > 0.5
    chances = np.array([enumerated(X | {"pi": {state: 1.0}}).ravel() @ verdicts for state in K9.labels])
    found = model.classify(model.simulate(X, 100_000, seed=0), X).accuracy["consistency"]
    np.testing.assert_allclose(found, vector(X["pi"]) @ (chances**2 + (1 - chances) ** 2), atol=0.015)


@pytest.mark.slow
def test_information_has_its_closed_form_and_that_of_enumeration():
    a, b, c = np.array([0.8, 1.5, 2, 1, 1.2]), np.array([-1, 0, 1, 0.5, -0.5]), 0.2
    params = {"a": by(K9.items, a), "b": by(K9.items, b), "c": by(K9.items, [c] * 5)}
    model = kb.IRT(K9.items, "3PL")
    found = at_known_values(model, model.simulate(params, 50, seed=0), params).information()
    p = c + (1 - c) * special.expit(a * (found.table.index.to_numpy()[:, None] - b))
    np.testing.assert_allclose(found.items, a**2 * (1 - p) / p * ((p - c) / (1 - c)) ** 2, rtol=1e-4, atol=1e-9)
    np.testing.assert_allclose(found.table["information"], found.items.sum(axis=1))
    assert "assumed distribution" in found.sentences()[-1]

    def patterns_at(theta):
        return enumerated(
            {"beta": by(K9.items, [0] * 5), "eta": params["c"], "g": by(K9.items, special.expit(a * (theta - b)))}, K9
        )

    model = kb.KSTIRT(K9, "3PL")
    table = at_known_values(model, model.simulate(params, 50, seed=0), params).information().shown_table()[1:-1]
    exact = [((patterns_at(t + 1e-5) - patterns_at(t)) ** 2 / patterns_at(t)).sum() / 1e-10 for t in table.index]
    np.testing.assert_allclose(table["information"], exact, rtol=0.1)
