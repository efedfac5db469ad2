"""What is particular to the skill, polytomous and IRT families, on real and simulated data."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.arrays import take
from kstbayes.spec.params import write_params
from tests.support import (
    DENSE_Q,
    FLAT,
    K9,
    K11,
    X_POLIM,
    X,
    assert_same_posterior,
    by,
    letters,
    matrices,
    probability,
    reference,
    responses,
    skill_map,
    structure,
)

slow, QUIET = pytest.mark.slow, {"seed": 1, "progressbar": False}
DATA = kb.BLIM(K9).simulate(X, 600, seed=0)


def test_three_models_of_k9_have_one_likelihood_and_one_posterior():
    hierarchy, dense = kb.DINA(kb.SkillMap.identity(K9), K9.prerequisites), kb.DINA(DENSE_Q)
    blim = kb.BLIM(K9).fit(DATA, **QUIET)
    for seed, model in enumerate((hierarchy, dense), 2):
        split = {p: X["pi"][state] / len(members) for state, members in model.classes.items() for p in members}
        found = model.log_likelihood(DATA, {"slip": X["beta"], "guess": X["eta"], "pi_profile": split})
        assert found == pytest.approx(kb.BLIM(K9).log_likelihood(DATA, X), abs=1e-9)
        assert_same_posterior(blim, model.fit(DATA, seed=seed, progressbar=False))


def test_flat_on_profiles_is_far_from_flat_on_states():
    model = kb.DINA(DENSE_Q, priors={"pi_profile": kb.priors.Dirichlet(1)})
    assert model.induced_blim().priors["pi"] == "Dirichlet((8.0, 8.0, 8.0, 2.0, 1.0, 2.0, 1.0, 1.0, 1.0))"
    posterior = model.fit(DATA, **QUIET).idata["posterior"]
    share = posterior["pi_profile"].sel(profile="11001") / posterior["pi"].sel(state="11000")
    assert [share.mean(), share.var()] == pytest.approx([1 / 2, 1 / 12], abs=0.015)  # still uniform, as in the prior
    assert posterior["slip"].equals(posterior["beta"])


def test_fraction_subtraction_leaves_skills_open():
    model = kb.DINA(skill_map("fraction_subtraction"))
    assert "256 skill profiles lead to 58 states" in repr(model.identifiability()).replace("\n", " ")
    fit = model.fit(responses("fraction_subtraction"), **QUIET)
    skills = fit.summary().filter(like="skill[", axis=0)
    assert list(skills.index[skills["status"] != "bounded"]) == ["skill[alpha2]", "skill[alpha7]"]
    spread = reference("fraction_subtraction")["fits"]["dina/responses/qmatrix"]["ml"][
        "skill_marginal_range_over_best_starts"
    ]
    for skill, (low, high) in spread.items():
        assert skills.loc[f"skill[{skill}]", "lower"] < low <= high < skills.loc[f"skill[{skill}]", "upper"]
    persons = fit.classify()
    unable = persons.states["0" * 20] > 0.6
    # The empty state's class holds profiles with and without this skill.
    width = (persons.upper.skills - persons.lower.skills)["alpha1"]
    assert unable.any() and (width >= persons.states["0" * 20] - 0.01).all()
    assert all("alpha1" in skills for skills in persons.changes.loc[unable, "skills"])


@slow
@pytest.mark.parametrize("kind", ["DINA", "DINO"])
def test_ecpe_agrees_with_cdm(kind):
    summary = getattr(kb, kind)(skill_map("ecpe")).fit(responses("ecpe"), **QUIET).summary()
    best = reference("ecpe")["fits"][f"{kind.lower()}/responses/qmatrix"]["ml"]["best"]
    expected = pd.Series({f"{name}[{item}]": value for name in ("slip", "guess") for item, value in best[name].items()})
    assert ((summary["mean"] - expected) / summary["sd"])[expected.index].abs().max() < 2


@slow
@pytest.mark.parametrize(("name", "file"), [("timss2011", "qmatrix"), ("fraction_strategies", "skill_function")])
def test_default_skill_fits_converge(name, file):
    fit = kb.DINA(skill_map(name, file)).fit(responses(name), **QUIET)
    assert fit.convergence.converged and fit.ridges().passed
    check = fit.check()
    assert (check.skipped_pairs > 0) == (name == "timss2011") and check.table.notna().all(axis=None)


def test_a_two_level_polim_is_the_blim():
    as_polim = {"error": by("abcde", matrices(X)), "pi": X["pi"]}
    assert kb.PoLIM(K9).log_likelihood(DATA, as_polim) == kb.BLIM(K9).log_likelihood(DATA, X)
    names = {f"error[{q}, {u}, {1 - u}]": f"{rate}[{q}]" for q in "abcde" for u, rate in enumerate(("eta", "beta"))}
    blim, polim = (
        kb.BLIM(K9).fit(DATA, **QUIET).summary(),
        kb.PoLIM(K9).fit(DATA, seed=2, progressbar=False).summary().rename(index=names),
    )
    assert_same_posterior(blim, polim)
    np.testing.assert_allclose(polim.loc[blim.index, ["lower", "upper"]], blim[["lower", "upper"]], atol=0.03)
    assert list(polim.loc[list(names.values()), "status"]) == list(blim.loc[list(names.values()), "status"])


def test_relabelling_nominal_levels_changes_nothing_but_labels():
    frame, words = kb.PoLIM(K11).simulate(X_POLIM, 500, seed=0).to_frame(), {0: "x", 1: "y", 2: "z"}
    summaries = []
    for seed, order in enumerate(("xyz", "zxy")):
        states = kb.PolytomousStructure(
            K11.to_frame().replace({"q5": words}), K11.items, {"q5": list(order)}, "nominal"
        )
        summary = kb.PoLIM(states).fit(frame.replace({"q5": words}), seed=seed, progressbar=False).summary()
        summaries.append(
            summary.rename(index={f"pi[{new}]": f"pi[{old}]" for new, old in zip(states, K11, strict=True)})
        )
    assert_same_posterior(*summaries)
    with pytest.raises(kb.InputError, match="Monotonicity needs ordered levels"):
        kb.PoLIM(states, "monotonicity")


def test_a_level_that_nobody_chose_keeps_its_place():
    frame = kb.PoLIM(K11).simulate(X_POLIM, 500, seed=0).to_frame().query("q5 != 1")
    summary = kb.PoLIM(K11, priors=FLAT).fit(frame, **QUIET).summary()
    assert summary.loc["error[q5, 0, 1]", "mean"] < 0.02 and summary.loc["error[q5, 2, 2]", "mean"] > 0.6


@slow
def test_polim_on_science():
    """The four ratings express one attitude, so each state gives all of them the same level."""
    data = responses("science")
    fit = kb.PoLIM(kb.PolytomousStructure([str(level) * 4 for level in range(4)], data.items)).fit(data, **QUIET)
    assert fit.convergence.converged and fit.ridges().passed


@slow
def test_a_polytomous_skill_on_pisa():
    """One reading skill with four levels: easier item-levels, by their share of pupils, need less of it."""
    data = responses("pisa2000_reading")
    frame = data.to_frame()
    share = pd.Series({(q, level): (frame[q] >= level).mean() for q in frame for level in range(1, frame[q].max() + 1)})
    need = pd.qcut(-share, 3, labels=False) + 1
    for q in frame.columns[frame.max() == 2]:
        need[q, 1] = min(need[q, 1], need[q, 2] - 1)
    ladder = kb.PolytomousSkillMap({q: [{}, *({"reading": level} for level in need[q])] for q in frame}, {"reading": 4})
    fit = kb.CBLIM(ladder).fit(data, **QUIET)
    assert sorted(fit.model.structure.n_levels)[-4:] == [2, 3, 3, 3]
    assert fit.convergence.converged and fit.ridges().passed
    assert list(fit.summary().filter(like="skill[", axis=0)["status"]) == ["identified"] * 4


@pytest.mark.parametrize(("family", "whole"), [("1PL", "1PL-GS"), ("2PL", "4PL"), ("3PL", "4PL")])
def test_a_family_without_an_asymptote_takes_a_fixed_one(family, whole):
    model, fixed = kb.KSTIRT(K9, family), {"c": 0.1, "d[a]": 0.05}
    if family != "3PL":
        with pytest.raises(kb.InputError, match="impossible.*with fixed="):
            model.maximum_likelihood(DATA)
    model, same = model.replace(fixed=fixed), kb.KSTIRT(K9, whole, fixed=fixed | {"d": 0})
    params = model.draw_params(0)
    assert params["d"] == by("abcde", (0.05, 0, 0, 0, 0)) and model.priors == same.priors
    assert -np.inf < model.log_likelihood(DATA, params) == same.log_likelihood(DATA, params)
    assert model.identifiability().rank == same.identifiability().rank
    assert "d" not in model.replace(fixed=None).draw_params(0)


@slow
def test_a_kst_2pl_with_fixed_asymptotes_is_fitted_and_saved(tmp_path):
    kb.KSTIRT(K9, "2PL", fixed={"c": 0.1, "d": 0.1}).fit(DATA, **QUIET).save(tmp_path / "fit.nc")
    fit = kb.load(tmp_path / "fit.nc")
    assert fit.convergence.converged and set(fit.summary().filter(regex=r"^[cd]\[", axis=0)["status"]) == {"fixed"}
    assert fit.slope_intercept().loc[[("a", "g"), ("e", "u")], "mean"].tolist() == pytest.approx([0.1, 0.9])


@slow
@pytest.mark.parametrize("family", ["1PL", "2PL", "3PL", "4PL", "1PL-G", "1PL-S", "1PL-GS"])
def test_lsat7(family):
    data = responses("lsat7")
    fit = kb.IRT(data.items, family).fit(data, **QUIET)
    summary, ridges, abilities = fit.summary(), fit.ridges(), fit.abilities()
    assert fit.convergence.converged and ridges.passed and ridges.table.empty
    assert np.corrcoef(abilities["mean"], data.to_frame().sum(axis=1))[0, 1] > 0.9
    if family in ("1PL", "2PL"):
        best = reference("lsat7")["fits"]["rasch" if family == "1PL" else "2pl"]["ml"]["best"]
        expected = pd.Series(
            {f"{name}[{q}]": best[name][q] for name in "ab" for q in data.items} | {"theta_sd": best["theta_sd"]}
        )
        assert ((summary["mean"] - expected) / summary["sd"]).abs().max() < 1
        # Five items say little about the shape of the abilities, so the other rows may depend on normality.
        assert set(summary.filter(like="mastery", axis=0)["status"]) == {"identified"}
        assert ridges.near.empty
        intercepts, drawn = fit.slope_intercept().xs("d", level="parameter"), fit.idata["posterior"].to_dataset()
        np.testing.assert_allclose(intercepts["mean"], (-drawn.get("a", 1) * drawn["b"]).mean(("chain", "draw")))
        # The prior shrinks the slopes, so mirt's intercepts are held to the same standard as a and b.
        gaps = intercepts["mean"] + [best["a"][q] * best["b"][q] for q in data.items]
        assert (gaps.abs() < intercepts["sd"]).all()
    if family == "3PL":
        assert set(summary["status"]) == {"assumed"} and "assumption of normal abilities" in " ".join(fit.sentences())
        spec, (near,) = fit._posterior.spec, ridges.near_curves
        middle, end = (
            np.array([probability(fit.model, write_params(spec, point), f"{x:05b}") for x in range(32)])
            for point in (fit._posterior.mean_point, take(near.curve, -1))
        )
        assert near.loss == pytest.approx(1000 * middle @ np.log(middle / end), rel=1e-3)
        assert near.curve["error"][-1, :, 0, 1].min() == pytest.approx(0, abs=1e-6)
    if family == "4PL":
        assert list(ridges.near.index) == ["guessing", "slipping"] and "d is the slip probability" in " ".join(
            fit.sentences()
        )


@slow
@pytest.mark.parametrize("family", ["2PL", "3PL"])
def test_irt_on_ecpe(family):
    data = responses("ecpe")
    fit = kb.IRT(data.items, family).fit(data, **QUIET)
    assert fit.convergence.converged and np.corrcoef(fit.abilities()["mean"], data.to_frame().sum(axis=1))[0, 1] > 0.95


@slow
@pytest.mark.parametrize(("family", "expected"), [("1PL-G", ["guessing"]), ("1PL-GS", ["guessing", "slipping"])])
def test_fixed_abilities_show_their_ridges(family, expected):
    items, rng = letters(12), np.random.default_rng(0)
    params = {
        "b": by(items, np.linspace(-1.5, 1.5, 12)),
        "c": 0.2,
        "d": 0.1 * (family == "1PL-GS"),
        "theta": dict(enumerate(rng.normal(size=120))),
    }
    model = kb.IRT(items, family, ability="fixed")
    data = model.simulate(params, 120, seed=0)
    fit = model.fit(data, **QUIET)
    assert fit.ridges().passed and list(fit.ridges().table.index) == ["translation", *expected]
    assert fit.summary().loc["b[a]", ["lower", "upper"]].tolist() == [-np.inf, np.inf]

    def at(tree, draw):
        return {name: tree["posterior"][name][0, draw].to_series() for name in params if name in tree["posterior"]}

    slid = fit.slide("skewness")
    for draw in range(10):  # a short ridge need not reach zero skewness, so compare with a grid over all of it
        start = at(fit.idata, draw)
        point = start["theta"], start["b"], start["c"], start.get("d", 0.0)
        shifts = np.linspace(*kb.irt.guessing_ridge(*point).admissible["shift"], 101)[1:]
        least = min(abs(pd.Series(kb.irt.guessing_ridge(*point, shift=shift).theta).skew()) for shift in shifts)
        assert abs(at(slid, draw)["theta"].skew()) <= least + 1e-2
    for tree in (slid, fit.slide("information")):
        assert model.log_likelihood(data, at(tree, 3)) == pytest.approx(
            model.log_likelihood(data, at(fit.idata, 3)), abs=1e-6
        )
    cured = model.replace(**model.identifiability().remedy).fit(data, **QUIET)
    assert cured.ridges().n_flat == 0 and "bounded" not in set(cured.summary()["status"])


@slow
def test_kst_irt_recovers_its_parameters_on_k9():
    model = kb.KSTIRT(K9)
    params = {
        "a": by("abcde", (1.2, 1.5, 1, 0.8, 1.3)),
        "b": by("abcde", (-1, -0.7, -0.3, 0, 0.4)),
        "c": X["eta"],
        "d": X["beta"],
    }
    summary = model.fit(model.simulate(params, 5000, seed=0), **QUIET).summary()
    truth = pd.Series({f"{name}[{q}]": value for name, values in params.items() for q, value in values.items()})
    # With random abilities this is a BLIM on K9 with constrained pi, so its rank cannot exceed the BLIM's 14.
    assert (model.identifiability().n_parameters, model.identifiability().rank) == (20, 14)
    rows = summary.loc[truth.index]
    identified = rows["status"] == "identified"
    assert list(rows.index[identified]) == ["c[c]", "c[d]", "c[e]", "d[a]", "d[b]", "d[c]"]
    assert ((rows["mean"] - truth) / rows["sd"])[identified].abs().max() < 3
    assert truth.between(rows["lower"], rows["upper"])[~identified].all()
    known = model.replace(fixed={label: truth[label] for label in model.identifiability().remedy["fixed"]})
    rows = known.fit(model.simulate(params, 5000, seed=0), **QUIET).summary().query("status != 'fixed'")
    assert known.identifiability().is_identified and ((rows["mean"] - truth) / rows["sd"]).abs().max() < 3


@slow
@pytest.mark.parametrize("model", [kb.SLM, kb.KSTIRT])
def test_chess_with_a_learning_model(model):
    fit = model(structure("chess", "structure_dst3")).fit(responses("chess"), **QUIET)
    assert fit.convergence.converged and fit.ridges().passed
