"""What the draws alone show: crests, and the directions that more persons do not narrow."""

import numpy as np
import pytest
from scipy import stats

import kstbayes as kb
from kstbayes.arrays import take
from kstbayes.ridges.crest import against_curve, crests, mean_curve
from kstbayes.ridges.directions import Directions
from kstbayes.ridges.magnifying import Cloud, _simulated
from kstbayes.spec.params import read_params
from kstbayes.tradeoffs.table import trade_offs
from tests import hard_cases
from tests.support import (
    K9,
    K11,
    X_POLIM,
    Steeper,
    X,
    by,
    enumerated,
    in_booklets,
    miswritten,
    responses,
    short_run,
    skill_map,
    space,
)

QUIET = {"seed": 1, "progressbar": False}


def test_simulated_counts_follow_the_enumerated_probabilities():
    spec, given = kb.PoLIM(K11).spec, np.array([[True] * 5, [True, False, False, True, True]])
    mixture, exact = spec.mixture(read_params(spec, X_POLIM)), enumerated(X_POLIM)
    rows, counts = _simulated(mixture, given, np.array([10**6, 10**5]), np.random.default_rng(0))
    for items, expected in zip(given, (10**6 * exact, 10**5 * exact.sum(axis=(1, 2))), strict=True):
        own, found = ((rows >= 0) == items).all(axis=1), np.zeros(expected.shape)
        np.add.at(found, tuple(rows[own][:, items].T), counts[own])
        assert stats.chisquare(found.ravel(), expected.ravel()).pvalue > 0.001


def test_magnify_keeps_the_design_and_narrows_only_what_is_identified(tmp_path):
    frame = in_booklets(kb.BLIM(K9).simulate(X, 2000, seed=0).to_frame(), "abcd", "bcde")
    fit = kb.BLIM(K9).fit(frame, **QUIET)
    magnified = fit.magnify(seed=0, progressbar=False)
    answers = magnified.data.to_frame()
    assert list(answers.isna().sum()) == list(100 * frame.isna().sum())
    np.testing.assert_array_equal(answers.head(2000).astype(float), frame.astype(float))
    ratio = magnified.summary()["sd"] / fit.summary()["sd"]
    assert 0.07 < ratio["beta[a]"] < 0.14 and ratio["eta[a]"] > 0.7
    assert magnified.ridges().n_seen == 4 and list(magnified.ridges().spreads.index[:2]) == [2000, 200_000]
    magnified.save(tmp_path / "fit.nc")
    assert "most of its persons are simulated" in " ".join(kb.load(tmp_path / "fit.nc").sentences())
    assert fit.magnify(seed=0, progressbar=False).idata["posterior"].equals(magnified.idata["posterior"])


@pytest.mark.parametrize(("factor", "message"), [(1, "factor must be"), (2.5, "factor must be"), (10**9, "persons")])
def test_magnify_refuses_bad_factors(factor, message):
    with pytest.raises(kb.InputError, match=message):
        kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 50, seed=0), **QUIET).magnify(factor)


def test_a_curved_ridge_counts_once():
    spec, rng = kb.BLIM(space("00", "11")).spec, np.random.default_rng(0)

    def cloud(n_persons):
        along, noise = rng.uniform(0.05, 0.4, 600), rng.normal(size=(600, 4)) / np.sqrt(n_persons)
        rates = np.column_stack([along, 0.01 / along, np.full((600, 2), 0.2)]) + noise
        return Cloud(n_persons, spec.at(np.column_stack([rates, np.full((600, 2), 0.5)])), 600)

    clouds = [cloud(10**5), cloud(10**7)]
    principal = np.sqrt(np.linalg.eigvalsh(np.cov(spec.coordinates(clouds[1].points).T))[-2:])
    assert principal.min() > 0.01  # two straight directions stay wide
    assert (Directions.of(spec, clouds).n_staying, Directions.of(spec, clouds).is_clear) == (1, True)


def test_a_small_sample_alone_cannot_tell_a_wrong_curve():
    posterior = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 100, seed=0), **QUIET)._posterior
    spec = posterior.spec
    for moves in (trade_offs(spec), [miswritten(Steeper, move) for move in trade_offs(spec)]):
        assert {own.evidence for own in crests(spec, posterior.deficit, moves, posterior.points, 1000)} == {
            "too diffuse"
        }


@pytest.mark.parametrize("name", ["translation", "guessing", "slipping"])
def test_crests_of_the_irt_ridges(name):
    """Draws along each ridge, and the same with difficulties that move too far."""
    rng, items = np.random.default_rng(0), "abcd"
    theta, b = np.linspace(-1, 1, 8), np.linspace(-1, 0.5, 4)
    model = kb.IRT(items, "1PL-GS", ability="fixed")
    spec = model.spec.with_persons(range(8))
    point = read_params(spec, {"b": by(items, b), "c": 0.2, "d": 0.1, "theta": dict(enumerate(theta))})
    move = next(move for move in trade_offs(spec) if move.name == name)
    on_curve = take(move.along(take(point, None), rng.uniform(0.3, 0.9, 500)), 0)
    for stretch, expected in ((1.0, "confirmed"), (1.2, "contradicted")):
        moved = on_curve["b"] + [0, 0, 0, stretch - 1] * (on_curve["b"] - b) + 1e-3 * rng.normal(size=(500, 4))
        curve = mean_curve(move, take(point, None))
        assert against_curve(spec, on_curve | {"b": moved}, curve, move.pivot, 500).evidence == expected


def test_a_wide_direction_that_theory_did_not_predict_is_tied_to_the_guard():
    case = hard_cases.empty_states()
    ridges = case.model.fit(case.data(1), **QUIET).ridges()
    assert ridges.n_predicted == 0 and set().union(*ridges.unpredicted) == {"eta[a]", "mastery[a]"}
    assert "The likelihood guard agrees" in " ".join(ridges.sentences())


def test_ridges_that_only_the_design_leaves_are_seen():
    case = hard_cases.disjoint_pairs()
    assert case.model.fit(case.data(1), **QUIET).ridges().n_seen == 4


def test_chains_that_lag_behind_the_added_persons_show_no_further_ridges(monkeypatch):
    monkeypatch.setattr("kstbayes.ridges.magnifying._pace", lambda *_: (1, 1))
    ridges = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 2000, seed=0), **QUIET).ridges()
    assert ridges.directions.n_staying > 4 and ridges.n_seen is None and not ridges.clouds[-1].has_settled


def test_chains_that_have_not_mixed_are_not_magnified():
    with short_run():
        ridges = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 500, seed=0), draws=8, thin=1, **QUIET).ridges()
    assert ridges.n_seen is None and "needs chains that have mixed" in " ".join(ridges.sentences())
    with pytest.raises(kb.InputError, match="not magnified"):
        ridges.plot_spreads()


@pytest.mark.slow
def test_ecpe_shows_no_ridge():
    assert kb.DINA(skill_map("ecpe")).fit(responses("ecpe"), **QUIET).ridges().n_seen == 0


@pytest.mark.slow
def test_a_model_without_a_gibbs_sampler_is_magnified_on_request():
    data = responses("lsat7")
    fit = kb.IRT(data.items, "2PL").fit(data, **QUIET)
    assert fit.ridges().n_seen is None and "fit.magnify().ridges()" in " ".join(fit.ridges().sentences())
    assert fit.magnify(seed=0, progressbar=False).ridges().n_seen == 0
