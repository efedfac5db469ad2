"""Standard errors, boundaries, separate maxima, anchors, and G2 with missing answers."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import kstbayes as kb
from tests import hard_cases
from tests.support import by, enumerated, in_booklets, responses, short_run, space

CHAIN = space("00000", "11000", "11111")


def test_standard_errors_are_those_of_the_observed_information():
    data = kb.BLIM(CHAIN).simulate({"beta": 0.1, "eta": 0.15, "pi": 1 / 3}, 2000, seed=0)
    table, answers = kb.BLIM(CHAIN).maximum_likelihood(data, seed=0).table, tuple(data.to_frame().to_numpy(int).T)
    labels = [*hard_cases.labels("beta eta", "abcde"), "pi[11000]", "pi[11111]"]

    def height(x):
        pi = by(CHAIN.labels, (1 - x[10:].sum(), *x[10:]))
        return np.log(enumerated({"beta": by("abcde", x[:5]), "eta": by("abcde", x[5:10]), "pi": pi})[answers]).sum()

    x, steps = table.loc[labels, "estimate"].to_numpy(), 1e-4 * np.eye(12)
    hessian = [
        [(height(x + u + v) - height(x + u - v) - height(x - u + v) + height(x - u - v)) / 4e-8 for u in steps]
        for v in steps
    ]
    covariance = np.linalg.inv(-np.array(hessian))
    np.testing.assert_allclose(table.loc[labels, "se"], np.sqrt(covariance.diagonal()), rtol=1e-3)
    assert table.loc["mastery[a]", "se"] == pytest.approx(np.sqrt(covariance[10:, 10:].sum()), rel=1e-3)
    assert not table["on_boundary"].any() and set(table["status"]) == {"identified"}


@pytest.mark.parametrize("n_persons", [300, 1_000_000])
def test_an_estimate_on_the_boundary_is_marked_and_has_an_interval(n_persons):
    case = dataclasses.replace(hard_cases.rates_of_zero(), n_persons=n_persons)
    best = case.model.maximum_likelihood(case.data(0), seed=0)
    at_zero = best.table.query("on_boundary")
    assert len(at_zero) >= 2 and set(at_zero.index) <= set(case.watched)
    assert (at_zero[["estimate", "lower"]] == 0).all(axis=None) and at_zero["se"].isna().all()
    assert (at_zero["upper"] > 1.7 / n_persons).all()  # as for a count of 0 among all persons
    assert "On the boundary" in repr(best)


@pytest.mark.parametrize(
    ("beta", "eta", "pi"),
    [
        ((0.22, 0.11, 0.06, 0.12), (0.28, 0.24, 0.03, 0.08), (0.12, 0.12, 0.24, 0.18, 0.2, 0.14)),
        ((0.1, 0.27, 0.1, 0.21), (0.16, 0.24, 0.18, 0.27), (0.12, 0.17, 0.11, 0.18, 0.18, 0.24)),
    ],
)
def test_two_equally_high_maxima_are_reported(beta, eta, pi):
    """The equations of this model have two solutions, and at these values both are admissible."""
    model = kb.BLIM(space("0000", "0101", "0110", "1000", "1010", "1111"))
    params = {"beta": by("abcd", beta), "eta": by("abcd", eta), "pi": by(model.structure, pi)}
    data = model.simulate(params, 200_000, seed=0)
    best = model.maximum_likelihood(data, seed=0)
    assert model.identifiability().is_identified
    (other,) = best.other_maxima
    assert model.log_likelihood(data, other) == pytest.approx(best.log_likelihood, abs=0.01)
    both, row = [own["eta"]["c"] for own in (other, best.params)], best.table.loc["eta[c]"]
    assert row["lower"] <= min(both) < max(both) - 0.05 < row["upper"] - 0.05 and row["status"] == "weak"
    assert "second maximum, equally high" in " ".join(best.sentences())
    with short_run():
        fit = model.fit(data, seed=0, progressbar=False, draws=100, thin=20)
    assert "second maximum" in " ".join(fit.sentences())


@pytest.mark.parametrize(
    ("family", "fixed", "freed"),
    [
        ("2PL", {"b[Item.1]": 0}, ["theta_mean"]),
        ("2PL", {"a[Item.1]": 2}, ["theta_sd"]),
        ("2PL", {"b[Item.1]": 0, "a[Item.1]": 2}, ["theta_mean", "theta_sd"]),
        ("2PL", {"b[Item.1]": 0, "b[Item.2]": 2}, ["theta_mean", "theta_sd"]),
        ("1PL", {"b[Item.1]": 0}, ["theta_mean", "theta_sd"]),
    ],
)
def test_an_anchor_item_costs_no_fit(family, fixed, freed):
    data = responses("lsat7")
    free, anchored = (kb.IRT(data.items, family, fixed=own).maximum_likelihood(data, seed=0) for own in (None, fixed))
    assert (anchored.log_likelihood, anchored.rank) == (pytest.approx(free.log_likelihood, abs=0.01), free.rank)
    assert [name for name in anchored.params if name.startswith("theta")] == freed


def test_the_ability_mean_can_be_pinned_beside_an_anchor():
    data = responses("lsat7")
    free, pinned = (
        kb.IRT(data.items, fixed=fixed).maximum_likelihood(data, seed=0)
        for fixed in (None, {"b[Item.1]": 0, "theta_mean": 0})
    )
    assert free.log_likelihood - pinned.log_likelihood == pytest.approx(234, abs=1)


@pytest.mark.slow
def test_an_anchored_fit_moves_the_abilities():
    data = responses("lsat7")
    fit = kb.IRT(data.items, fixed={"b[Item.1]": 0}).fit(data, seed=1, progressbar=False)
    mean = fit.summary().loc["theta_mean"]
    assert fit.check().passed and mean["lower"] < 1.88 < mean["upper"]  # unanchored, b[Item.1] is -1.88
    assert fit.abilities()["mean"].mean() == pytest.approx(mean["mean"], abs=0.02)


@pytest.mark.parametrize("design", ["stop rule", "booklets"])
def test_g2_is_chi_square_under_ignorable_omissions(design):
    case = hard_cases.stop_rule()
    observe = case.observe if design == "stop rule" else lambda frame: in_booklets(frame, "abcd", "cdef", "abef")
    frames = (case.model.simulate(case.params, 3000, seed=seed).to_frame().astype(float) for seed in range(40))
    fits = [case.model.maximum_likelihood(observe(frame), seed=0, starts=3) for frame in frames]
    # The rule leaves 3 x 16 + 4 patterns. The booklets have 15 margins each, and each two share 3.
    assert {best.df for best in fits} == {(51 if design == "stop rule" else 36) - 15}
    assert stats.kstest([best.p_value for best in fits], "uniform").pvalue > 0.001


def test_g2_rejects_a_wrong_structure_under_a_stop_rule():
    wrong = kb.BLIM(space("000000", "110000", "111111"))
    assert wrong.maximum_likelihood(hard_cases.stop_rule().data(1), seed=0).p_value < 1e-6
