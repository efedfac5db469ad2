"""Answers that press the error rates against a restriction, as those to a reversed item do."""

import numpy as np
import pytest

import kstbayes as kb
from kstbayes.parameters.rate_draws import update_rates
from tests.support import K9, K11, X_POLIM, X_SLM, X, by, space

QUIET = {"seed": 1, "progressbar": False}
SIX = space("000000", "111000", "111111")
LEVELS = kb.PolytomousStructure(["0000", "1111", "2222"], "abcd")
NEAR = {"error": by("abcd", [0.1 + 0.7 * np.eye(3)] * 4), "pi": 1 / 3}
EVEN = {"beta": 0.1, "eta": 0.1, "pi": 1 / 3}


def chain_of_rates(model, counts, size):
    rates, rng = model.spec.measurement.rates, np.random.default_rng(0)
    cells = np.append(rates.expand(rates.start).ravel(), [0.0, 1.0])
    drawn = np.empty((size, *rates.shape))
    for row in drawn:
        update_rates(rng, cells, counts.astype(float).ravel(), rates.plan, np.bool_(False))
        row[:] = cells[: row.size].reshape(rates.shape)
    return drawn[100:, 0]


def test_pressed_binary_rates_follow_their_conditional_distribution():
    counts = np.array([[[10, 90], [170, 30]]])
    drawn = chain_of_rates(kb.BLIM(space("0", "1")), counts, 20_000)
    eta, beta = np.meshgrid(*[(np.arange(2000) + 0.5) / 2000] * 2)
    logged = 90 * np.log(eta) + 12 * np.log1p(-eta) + 170 * np.log(beta) + 32 * np.log1p(-beta)
    weights = np.exp(logged - logged.max()) * np.heaviside((1 - beta - eta).round(9), 0.5)
    for found, exact in ((drawn[:, 0, 1], eta), (1 - drawn[:, 0, 1] - drawn[:, 1, 0], 1 - beta - eta)):
        mean = np.average(exact, weights=weights)
        sd = np.sqrt(np.average((exact - mean) ** 2, weights=weights))
        assert [found.mean(), found.std()] == pytest.approx([mean, sd], abs=0.05 * sd)
    assert np.corrcoef(drawn[1:, 0, 1], drawn[:-1, 0, 1])[0, 1] < 0.5


@pytest.mark.parametrize("restriction", ["dominance", "modality", "monotonicity"])
def test_pressed_polytomous_rates_against_rejection_sampling(restriction):
    counts, rng = np.array([[[1, 2, 7], [2, 5, 2], [6, 2, 1]]]), np.random.default_rng(1)
    model = kb.PoLIM(kb.PolytomousStructure(["0", "1", "2"], "a"), restriction)
    error = np.stack([rng.dirichlet(row, 3_000_000) for row in counts[0] + 1 + 2 * np.eye(3)], axis=1)
    diagonal = error.diagonal(axis1=1, axis2=2)
    is_kept = (error.max(axis=1 if restriction == "dominance" else 2) == diagonal).all(axis=1)
    if restriction == "monotonicity":
        is_kept &= (error[:, 0, 1] > error[:, 0, 2]) & (error[:, 2, 1] > error[:, 2, 0])
    exact, drawn = error[is_kept], chain_of_rates(model, counts, 20_000)
    z = (drawn.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0) / np.sqrt(1 / len(exact) + 10 / len(drawn))
    assert len(exact) > 500 and np.abs(z).max() < 4


@pytest.mark.parametrize(
    ("model", "params", "item"),
    [
        (kb.BLIM(SIX), EVEN, "a"),
        (kb.BLIM(SIX, tied=[["beta[a]", "beta[b]"]]), EVEN, "a"),
        (kb.BLIM(SIX, fixed={"beta[a]": 0.4}), EVEN | {"beta": by("bcdef", [0.1] * 5)}, "a"),
        (kb.BLIM(SIX, priors={"eta": kb.priors.Beta(1, 3, upper=0.3)}), EVEN, "a"),
        (kb.BLIM(K9), X, "c"),
        (kb.SLM(K9), X_SLM, "c"),
        (kb.PoLIM(K11), X_POLIM, "q3"),
        *((kb.PoLIM(LEVELS, restriction), NEAR, "a") for restriction in ("dominance", "modality", "monotonicity")),
    ],
)
def test_a_default_fit_converges_with_a_reversed_item(model, params, item):
    frame = model.simulate(params, 1000, seed=0).to_frame()
    fit = model.fit(frame.assign(**{item: frame[item].max() - frame[item]}), **QUIET)
    assert fit.convergence.converged and any(f"scoring of {item} may be reversed" in note for note in fit.notes)
