"""The likelihood guard against SciPy's optimiser on enumerated likelihoods, and the statuses that follow from it."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from scipy import optimize, special, stats

import kstbayes as kb
from kstbayes.estimation.profile import MARGIN
from kstbayes.identifiability.assumed import rests_on_normality
from tests import hard_cases
from tests.support import (
    K9,
    X,
    blim_fit,
    by,
    enumerated,
    responses,
    skill_map,
    space,
)

QUIET = {"seed": 1, "progressbar": False}
ADMITTED = stats.chi2.ppf(0.94, 1) / 2


def frequencies(data, shape):
    return np.histogramdd(np.asarray(data.to_frame(), float), [np.arange(size + 1) for size in shape])[0]


def highest(probabilities, counts, start, bounds, held=None):
    """The greatest log-likelihood, with the function `held` kept at 0."""
    result = optimize.minimize(
        lambda x: -special.xlogy(counts, probabilities(x).clip(1e-12)).sum() / counts.sum(),
        start,
        method="SLSQP",
        bounds=bounds,
        constraints=[{"type": "eq", "fun": held}] if held else [],
        options={"ftol": 1e-12, "maxiter": 500},
    )
    return -result.fun * counts.sum()


def assert_ends_lie_on_the_profile(table, quantities, probabilities, counts, start, bounds):
    top = highest(probabilities, counts, start, bounds)
    for label, quantity in quantities.items():
        for end in table.loc[label, ["ordinary_lower", "ordinary_upper"]]:
            loss = top - highest(probabilities, counts, start, bounds, lambda x, f=quantity, end=end: f(x) - end)
            assert loss < ADMITTED if end in (0, 1) else loss == pytest.approx(ADMITTED, abs=0.1), (label, end)


def test_profiles_of_a_blim():
    states = space("00000", "11000", "11111")
    data = kb.BLIM(states).simulate({"beta": 0.03, "eta": 0.15, "pi": 1 / 3}, 200, seed=0)

    def probabilities(x):
        pi = by(states.labels, (1 - x[10] - x[11], x[10], x[11]))
        return enumerated({"beta": by("abcde", x[:5]), "eta": by("abcde", x[5:10]), "pi": pi})

    quantities = {"beta[a]": lambda x: x[0], "eta[b]": lambda x: x[6], "pi[11000]": lambda x: x[10]}
    quantities["mastery[a]"] = lambda x: x[10] + x[11]
    table, start = kb.BLIM(states).maximum_likelihood(data, seed=0).table, np.r_[np.full(10, 0.1), 0.3, 0.3]
    counts = frequencies(data, [2] * 5)
    assert_ends_lie_on_the_profile(table, quantities, probabilities, counts, start, [(0, 0.5)] * 12)


def test_profiles_of_a_learning_model_along_its_ridge():
    states = space("000", "100", "110", "111")
    model = kb.SLM(states, fixed={"beta[c]": 0.1})
    data = model.simulate({"beta": 0.1, "eta": 0.15, "g": 0.6}, 1500, seed=0)

    def probabilities(x):
        return enumerated({"beta": by("abc", (*x[:2], 0.1)), "eta": by("abc", x[2:5]), "g": by("abc", x[5:])}, states)

    quantities = {"eta[a]": lambda x: x[2], "eta[c]": lambda x: x[4], "mastery[b]": lambda x: x[5] * x[6]}
    table, start = model.maximum_likelihood(data, seed=0).table, np.r_[np.full(5, 0.1), np.full(3, 0.6)]
    bounds = [(0, 0.6)] * 5 + [(0, 1)] * 3
    assert table.loc["eta[a]", "status"] == "bounded"
    assert_ends_lie_on_the_profile(table, quantities, probabilities, frequencies(data, [2] * 3), start, bounds)


def over_abilities(success, weights):
    """Pattern probabilities from (node, item) chances of success."""
    joint = weights
    for column in success.T:
        joint = joint[..., None] * np.stack([1 - column, column], axis=-1).reshape(-1, *[1] * (joint.ndim - 1), 2)
    return joint.sum(axis=0)


def test_profiles_of_a_2pl():
    data, (nodes, weights) = responses("lsat7"), np.polynomial.hermite_e.hermegauss(41)
    weights = weights / weights.sum()

    def success(x):
        return special.expit(x[:5] * (nodes[:, None] - x[5:]))

    quantities = {"a[Item.3]": lambda x: x[2], "b[Item.5]": lambda x: x[9]}
    quantities["mastery[Item.1]"] = lambda x: weights @ success(x)[:, 0]
    assert_ends_lie_on_the_profile(
        kb.IRT(data.items, "2PL").maximum_likelihood(data, seed=0).table,
        quantities,
        lambda x: over_abilities(success(x), weights),
        frequencies(data, [2] * 5),
        np.r_[np.ones(5), -np.ones(5)],
        [(0.1, 5)] * 5 + [(-6, 6)] * 5,
    )


def test_guessing_rates_are_profiled_with_free_ability_weights():
    case = dataclasses.replace(hard_cases.skewed_abilities(), n_persons=3000)
    data, nodes = kb.Responses(case.data(0)), np.linspace(-9, 9, 31)
    best = case.model.maximum_likelihood(data, seed=0)

    def probabilities(x):
        return over_abilities(x[:8] + (1 - x[:8]) * special.expit(nodes[:, None] - x[8:16]), x[16:] / x[16:].sum())

    start = np.r_[np.full(8, 0.05), np.linspace(-0.5, 1.5, 8), stats.norm.pdf(nodes, 0, 1.7)]
    bounds, counts = [(0, 0.9)] * 8 + [(-9, 9)] * 8 + [(0, 1)] * 31, frequencies(data, [2] * 8)
    upper = best.table.loc["c[h]", "upper"]
    loss = highest(probabilities, counts, start, bounds) - highest(
        probabilities, counts, start, bounds, lambda x: x[7] - upper
    )
    assert loss == pytest.approx(ADMITTED, abs=0.25)
    assert set(best.table["status"]) == {"assumed"} and "assumption of normal abilities" in " ".join(best.sentences())
    assert case.truth()[case.watched].between(*best.table.loc[case.watched, ["lower", "upper"]].T.values).all()


def test_only_items_with_a_free_asymptote_rest_on_normality():
    model = kb.IRT("abcdef", "3PL", fixed={f"c[{q}]": 0.2 for q in "abcde"})
    assert model.spec.named(rests_on_normality(model.spec)) == ["a[f]", "b[f]", "c[f]", "mastery[f]"]


def test_bimodal_abilities_are_reported_as_not_normal():
    case = hard_cases.bimodal_without_asymptotes()
    best = case.model.maximum_likelihood(case.data(0), seed=0)
    assert "speak against the assumption of normal abilities" in " ".join(best.sentences())


@pytest.mark.slow
def test_normal_abilities_are_rarely_reported_as_refuted():
    case = dataclasses.replace(hard_cases.bimodal_without_asymptotes(), abilities=stats.Normal(), n_persons=400)
    results = [case.model.maximum_likelihood(case.data(seed), 0, starts=1) for seed in range(30)]
    refuted_count = sum(result._relaxed_profile.is_assumption_refuted(1.0) for result in results)
    assert refuted_count <= stats.binom.ppf(0.999, 30, 0.05)


def test_an_ordinary_fit_is_hardly_widened():
    posterior = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X | {"pi": 1 / 9}, 1000, seed=0), **QUIET)._posterior
    assert (
        1
        <= np.diff(posterior.guarded(0.94).interval, axis=0).mean() / np.diff(posterior.spanning(0.94), axis=0).mean()
        < 1.1
    )


def test_the_guard_runs_once_and_shows_progress(capsys):
    fit = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 200, seed=0), seed=0)
    capsys.readouterr()
    fit.summary()
    assert "Checking the likelihood" in capsys.readouterr().err
    fit.summary(), fit.classify().to_frame(), repr(fit)
    assert capsys.readouterr().err == ""


def test_persons_take_in_the_points_that_the_guard_finds():
    case = hard_cases.empty_states()
    fit = case.model.fit(case.data(1), **QUIET)
    fails_only_a = kb.Responses(["0" + "1" * 9], items=case.model.items)
    persons, true = fit.classify(fails_only_a), case.model.classify(fails_only_a, case.params).items.loc[0, "a"]
    assert persons.lower.items.loc[0, "a"] <= true <= persons.upper.items.loc[0, "a"]
    assert fit.summary().loc["eta[a]", ["status", "bounds"]].tolist() == ["weak", "likelihood"]
    accuracy = fit.classify().accuracy.loc["mastery[a]"]
    assert accuracy["undecided"] > 0 and accuracy["worst_case"] < accuracy["accuracy"]


def test_weak_does_not_depend_on_the_priors_width():
    states = space("000000", "111000", "111111")
    data = kb.BLIM(states).simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / 3}, 300, seed=0)
    agreeing = kb.BLIM(states, priors=dict.fromkeys(("beta", "eta"), kb.priors.Beta(5, 45)))
    assert set(agreeing.fit(data, **QUIET).summary()["status"]) == {"identified"}
    few = kb.BLIM(states).fit(data.to_frame().head(6), **QUIET).summary()
    assert set(few["status"]) == {"weak"}


def test_full_states_are_identified_and_all_but_empty_ones_weak():
    states = kb.DINA(skill_map("fraction_subtraction")).fit(responses("fraction_subtraction"), **QUIET).summary()
    assert (
        states.loc[f"pi[{'1' * 20}]", "status"] == "identified" and 0.32 < states.loc[f"pi[{'1' * 20}]", "mean"] < 0.4
    )
    chess = blim_fit("chess", "structure_dst3").summary().filter(like="pi[", axis=0)
    assert "identified" not in set(chess.query("mean < 2 / 92")["status"])


def test_the_headline_names_what_rests_on_a_remedy():
    model = kb.BLIM(K9)
    fit = model.replace(**model.identifiability().remedy).fit(model.simulate(X, 500, seed=0), **QUIET)
    resting = fit.identifiability().rests_on_fixed
    assert "mastery[a]" in resting and "mastery[c]" not in resting and "beta[a]" not in resting
    assert "rest on the fixed values (eta[a] = 0" in " ".join(fit.sentences())


@pytest.mark.slow
def test_every_rate_of_ecpe_stays_identified():
    summary = kb.DINA(skill_map("ecpe")).fit(responses("ecpe"), **QUIET).summary()
    assert set(summary.filter(regex=r"^(beta|eta)\[", axis=0)["status"]) == {"identified"}
    assert summary.eval("upper - lower").mean() < 1.1 * summary.eval("ordinary_upper - ordinary_lower").mean()


def test_leaving_out_empty_states_finds_the_same_ends():
    items = {f"{skill}{copy}": skill for skill in "stuvwx" for copy in range(3)}
    model, rng = kb.DINA(kb.SkillMap(items)), np.random.default_rng(0)
    shares = dict(zip(model.profiles, rng.dirichlet(np.full(64, 0.1)), strict=True))
    data = model.simulate({"beta": 0.1, "eta": 0.15, "pi_profile": shares}, 300, seed=0)
    tables = []
    for most in (8, 64):
        with mock.patch("kstbayes.estimation.held_em._ALL_STATES_UP_TO", most):
            tables.append(model.maximum_likelihood(data, seed=0, starts=2).table[["lower", "upper"]].dropna())
    width = (tables[1]["upper"] - tables[1]["lower"]).to_numpy()[:, None]
    assert len(width) > 50 and 0 < np.abs((tables[0] - tables[1]) / width).max(axis=None) < MARGIN
