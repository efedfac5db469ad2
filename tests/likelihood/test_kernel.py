import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import kstbayes as kb
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.likelihood.mixture import Mixture
from tests.support import (
    K6,
    K9,
    K11,
    X_POLIM,
    X_SLM,
    X,
    by,
    enumerated,
    learning_pi,
    probability,
    random_params,
    random_structure,
    space,
    theory,
)


def test_blim_examples():
    example, model = theory("L1_L2_blim"), kb.BLIM(K9)
    for pattern, expected in example["pattern_probabilities"].items():
        assert probability(model, X, pattern) == pytest.approx(expected, abs=1e-12)
    assert probability(model, X, "11?0?") == pytest.approx(0.29385, abs=1e-12)
    found = model.classify(kb.Responses(["11?0?"], items="abcde", missing="?"), X).states
    np.testing.assert_allclose(found.iloc[0], example["state_posterior_given_incomplete"], atol=1e-9)


def test_polim_example():
    for pattern, expected in theory("L3_polim")["pattern_probabilities"].items():
        assert probability(kb.PoLIM(K11), X_POLIM, pattern) == pytest.approx(expected, abs=1e-12)


def test_slm_example():
    example = theory("L5_L6_slm")
    nobody = kb.SLM(K9).classify(pd.DataFrame(np.nan, [0], list("abcde")), X_SLM)
    np.testing.assert_allclose(nobody.states.iloc[0], example["pi"], atol=1e-12)
    np.testing.assert_allclose(nobody.items.iloc[0], example["mastery"], atol=1e-12)


@pytest.mark.parametrize(
    ("states", "reason"),
    [("000 100 110 011 111", "011 cannot be reached"), ("000 100 001 110 011 111", "not closed under union")],
)
def test_slm_refuses_structures_on_which_it_does_not_sum_to_one(states, reason):
    other = space(*states.split())
    assert sum(learning_pi(other, [0.5] * 3).values()) == pytest.approx(1.125)
    for model in (kb.SLM, kb.KSTIRT):
        with pytest.raises(kb.InputError, match=f"{reason}.*Use kstbayes.BLIM"):
            model(other)


def test_kst_irt_examples():
    example = theory("L7_L9_kst_irt")
    params = {name: by("abc", example[name]) for name in "abcd"}
    person = params | {"theta": {0: example["theta"]}}
    cases = [
        (kb.IRT("abc", "4PL", ability="fixed"), person, "power_set_probabilities"),
        (kb.KSTIRT(K6, ability="fixed"), person, "K6_probabilities"),
        (kb.KSTIRT(K6), params, "K6_probabilities_standard_normal"),
    ]
    for model, values, key in cases:
        np.testing.assert_allclose(
            [probability(model, values, x) for x in example["patterns"]], example[key], atol=1e-8
        )


@pytest.mark.parametrize("ability", ["random", "fixed"])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_the_listed_power_set_equals_the_factorised_4pl(ability, link):
    listed, factorised = (
        kb.KSTIRT(kb.KnowledgeStructure.power_set("abcd"), "4PL", link, ability),
        kb.IRT("abcd", "4PL", link, ability),
    )
    params = factorised.draw_params(seed=0, n_persons=1)
    for pattern in ("0000", "1010", "1?01", "1111"):
        assert probability(listed, params, pattern) == pytest.approx(
            probability(factorised, params, pattern), abs=1e-12
        )


def test_links_against_direct_integration():
    curves = {
        "probit": lambda t: stats.norm.cdf(t - 0.4),
        kb.GH(lambda t: np.log1p(np.exp(t)), "2 * exp(x)"): lambda t: 1 / (1 + 2 * np.exp(0.4) / np.logaddexp(0, t)),
    }
    for link, curve in curves.items():
        expected = integrate.quad(lambda t, g=curve: (0.2 + 0.8 * g(t)) * stats.norm.pdf(t, scale=1.3), -12, 12)[0]
        found = probability(kb.IRT(["q"], "1PL-G", link), {"b": 0.4, "c": 0.2, "theta_sd": 1.3}, "1")
        assert found == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("G", "message"), [("x", "positive and increasing"), ("open('f')", "Cannot use"), (abs, "as a formula")]
)
def test_bad_gh_functions(G, message):
    with pytest.raises(kb.InputError, match=message):
        kb.GH(G, np.exp)


def test_the_grid_is_refined_for_long_steep_tests():
    items = [f"i{q}" for q in range(174)]
    model, b = kb.IRT(items), np.linspace(-2, 2, 174)
    params = {"a": 4.0, "b": by(items, b)}
    data = model.simulate(params, 5, seed=0)
    theta, sign = np.linspace(-7, 7, 8001), 2 * data.to_frame().to_numpy() - 1
    logged = special.log_expit(sign[:, None] * 4 * (theta[:, None] - b)).sum(axis=2) + stats.norm.logpdf(theta)
    assert model.log_likelihood(data, params) == pytest.approx(
        special.logsumexp(logged, 1, theta[1] - theta[0]).sum(), abs=1e-6
    )


@pytest.mark.parametrize("seed", range(15))
def test_kernel_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    states = random_structure(rng, 2 + seed % 7)
    params, rows = random_params(rng, states), rng.integers(-1, 2, (30, len(states.items)))
    table = enumerated(params)
    expected = sum(np.log(table[tuple(slice(None) if x < 0 else x for x in row)].sum()) for row in rows)
    assert kb.BLIM(states).log_likelihood(
        kb.Responses(rows, items=states.items, missing=[-1]), params
    ) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("n_items", "n_classes", "rate"), [(9, 5, 0.2), (14, 700, 0.2), (45, 20, 0.2), (174, 6, 1e-6)])
def test_value_and_gradient_against_logarithms(n_items, n_classes, rate):
    """The second case takes its classes in blocks, and the last underflows in plain products."""
    rng = np.random.default_rng(0)
    levels, patterns = rng.integers(0, 3, (n_classes, n_items)), rng.integers(-1, 3, (300, n_items))
    emission = np.eye(3) * 0.5 + rate * rng.uniform(0.5, 1, (n_items, 3, 3))
    weights, counts = rng.dirichlet(np.ones(n_classes)), rng.integers(1, 5, 300)
    factors = np.log(emission[np.arange(n_items), levels[None], patterns[:, None]]) * (patterns[:, None] >= 0)
    joint = factors.sum(axis=2) + np.log(weights)
    persons = special.softmax(joint, axis=1) * counts[:, None]
    by_cell = np.einsum(
        "pc,cqu,pqr->qur", persons, levels[..., None] == range(3), patterns[..., None] == range(3), optimize=True
    )

    value, d_weights, d_emission = Mixture(weights, emission, levels).gradient(plan_chunks(patterns, n_classes), counts)
    assert (joint.max(axis=1).min() < -750) == (n_items == 174)
    assert value == pytest.approx(counts @ special.logsumexp(joint, axis=1), rel=1e-13)
    np.testing.assert_allclose(d_weights, persons.sum(axis=0) / weights, rtol=1e-9)
    np.testing.assert_allclose(d_emission, by_cell / emission, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("model", "params"), [(kb.BLIM(K9), X), (kb.SLM(K9), X_SLM), (kb.PoLIM(K11), X_POLIM)])
def test_simulation_follows_the_pattern_probabilities(model, params):
    expected = enumerated(params, K9) * 50_000
    observed = model.simulate(params, 50_000, seed=0).to_frame().value_counts()
    counts = [observed.get(pattern, 0) for pattern in itertools.product(*map(range, expected.shape))]
    assert stats.chisquare(counts, expected.ravel()).pvalue > 1e-3
