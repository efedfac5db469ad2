import numpy as np
import pymc as pm
import pytest
import xarray as xr

import kstbayes as kb
from kstbayes.ridges.diagnosis import diagnose
from kstbayes.tradeoffs.level_moves import LevelMove
from models.blim import blim
from tests.support import (
    FLAT,
    K9,
    K11,
    X_POLIM,
    X_SLM,
    Steeper,
    X,
    assert_same_posterior,
    blim_fit,
    miswritten,
    reference,
    responses,
    short_run,
    structure,
    without_determinant,
)

GRADED = {"eta[a]", "eta[b]", "beta[d]", "beta[e]"}


def with_status(fit, *statuses):
    summary = fit.summary()
    return {label for label in summary.index[summary["status"].isin(statuses)] if label.startswith(("beta[", "eta["))}


@pytest.fixture(scope="module")
def simulated():
    model = kb.BLIM(K9, priors=FLAT)
    return model.fit(model.simulate(X, 1000, seed=0), seed=0, progressbar=False)


def test_doignon_falmagne7():
    fit = blim_fit("doignon_falmagne7")
    ridges = fit.ridges()
    assert with_status(fit, "bounded") == set(ridges.table["parameter"]) == GRADED
    assert ridges.passed and ridges.n_flat == 4 and not ridges.unexplained
    assert ridges.n_seen == 4 and set(ridges.table["evidence"]) == {"confirmed"} and not ridges.unpredicted
    assert (
        "A guess on item a looks the same as knowing it. The draws follow that predicted curve." in ridges.sentences()
    )
    cured = fit.model.replace(**fit.model.identifiability().remedy).fit(fit.data, seed=1, progressbar=False)
    assert cured.ridges().table.empty and cured.ridges().n_flat == cured.ridges().n_seen == 0
    assert with_status(cured, "fixed") == GRADED and "bounded" not in set(cured.summary()["status"])


@pytest.mark.slow
def test_nuts_draws_of_the_plain_model():
    data, states = responses("doignon_falmagne7"), structure("doignon_falmagne7")
    with blim(data.to_frame(), states.states, states.items):
        tree = pm.sample(2000, chains=4, cores=2, random_seed=1, nuts_sampler="nutpie", target_accept=0.95, quiet=True)
    model = kb.BLIM(states, priors=FLAT)
    fit = model.fit_from(data, tree)
    assert fit.ridges().passed and len(fit.ridges().table) == 4 and not fit.ridges().unexplained
    assert fit.ridges().n_seen == 4 and set(fit.ridges().table["evidence"]) == {"confirmed"}
    assert_same_posterior(fit, model.fit(data, seed=1, progressbar=False))


@pytest.mark.parametrize("data", ["responses", "responses_completers"])
def test_probability_has_no_exact_ridge(data):
    fit = blim_fit("probability", "structure_K1", data)
    assert fit.ridges().passed and fit.ridges().n_flat == 0 and fit.ridges().table.empty
    assert not with_status(fit, "bounded", "unidentified")
    if data == "responses_completers":
        assert {label.partition("[")[0] for label in with_status(fit, "weak")} == {"eta"}


@pytest.mark.parametrize("file", ["structure_K", "structure_K2"])
def test_endm_converges(file):
    assert blim_fit("endm", file).convergence.converged


@pytest.mark.parametrize(
    ("file", "deficit"), [("dst3", 8), *(pytest.param(*x, marks=pytest.mark.slow) for x in (("dst1", 4), ("dst4", 5)))]
)
def test_chess(file, deficit):
    ridges = blim_fit("chess", f"structure_{file}").ridges()
    assert ridges.passed and ridges.n_flat == len(ridges.table) == deficit
    assert ridges.n_seen is None and "fit.magnify().ridges()" in " ".join(ridges.sentences())


@pytest.mark.slow
def test_synthetic_mid_intervals_hold_the_truth():
    summary = blim_fit("synthetic", "structure_mid", "responses_mid").summary()
    graded = summary[(summary["status"] == "bounded") & summary.index.str.startswith(("beta", "eta"))]
    assert len(graded) == 9 and (graded["lower"] < 0.1).all() and graded["upper"].between(0.1, 0.6).all()


@pytest.mark.parametrize(
    "name",
    [
        "ungraded4",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("blimit_example", "mixed4", "mixed5", "ungraded5")),
    ],
)
def test_ridges_without_a_formula(name):
    model = kb.BLIM(structure("small_structures", f"structure_{name}"))
    exact = reference("small_structures")["structures"][f"structure_{name}.csv"]["exact_rank"]
    data = model.simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / len(model.structure)}, 1000, seed=0)
    fit = model.fit(data, seed=0, progressbar=False)
    ridges, summary = fit.ridges(), fit.summary()
    assert ridges.passed and len(ridges.unexplained) == exact["deficit_after_fixing_graded_rates"]
    assert ridges.n_seen == exact["deficit"]
    flat = {f"{rate}[{q}]" for rate in ("beta", "eta") for q in exact[f"{rate}_in_null_space"]}
    assert with_status(fit, "bounded", "unidentified") == flat
    assert {x for labels in ridges.unexplained for x in labels if not x.startswith("pi")} == with_status(
        fit, "unidentified"
    )
    traced = summary.loc[sorted(flat)]
    assert (traced["bounds"] == "inner").all() and (traced["upper"] > traced["ordinary_upper"]).all()
    assert "not identified" in repr(fit)


@pytest.mark.parametrize(("model", "params", "count"), [(kb.PoLIM(K11), X_POLIM, 7), (kb.SLM(K9), X_SLM, 3)])
def test_every_move_is_seen_in_the_posterior(model, params, count):
    ridges = model.fit(model.simulate(params, 2000, seed=0), seed=0, progressbar=False).ridges()
    assert ridges.passed and ridges.n_flat == ridges.n_seen == len(ridges.table) == count
    assert set(ridges.table["evidence"]) == {"confirmed"}
    assert (ridges.table["explored"] * np.sqrt(ridges.table["ess"]) < 1.95).all()


def as_foreign(fit, change=lambda posterior: posterior):
    with short_run():
        return fit.model.fit_from(
            fit.data, xr.DataTree.from_dict({"posterior": change(fit.idata["posterior"].to_dataset())})
        )


def test_draws_held_at_one_place_on_a_ridge_fail(simulated):
    assert as_foreign(simulated).ridges().passed
    posterior = simulated._posterior
    move = posterior.deficit.moves[0]
    low, high = move.interval(posterior.points)
    stuck = move.apply(posterior.points, 0.3 * low + 0.7 * high)

    def hold(data):
        return data.assign(
            eta=data["eta"].copy(data=stuck["error"][:, :, 0, 1].reshape(4, -1, 5)),
            pi=data["pi"].copy(data=stuck["pi"].reshape(4, -1, 9)),
        )

    ridges = as_foreign(simulated, hold).ridges()
    assert (
        ridges.table.loc["forward[a]", "failed_on"] == "explored" and ridges.table.loc["forward[a]", "explored"] > 0.2
    )
    assert not ridges.passed and "diagnosis fails for forward[a]" in repr(ridges)


class ForgetsTheStates(LevelMove):
    def apply(self, point, t):
        return super().apply(point, t) | {"pi": point["pi"]}

    def tangent(self, point):
        return {"error": super().tangent(point)["error"]}


class FollowsTheTangent(LevelMove):
    def apply(self, point, t):
        return point | {
            name: point[name] + t.reshape(*t.shape, *[1] * (x.ndim - t.ndim)) * x / 2
            for name, x in self.tangent(point).items()
        }


@pytest.mark.parametrize(
    ("wrong", "fails_on"),
    [(ForgetsTheStates, "angle, drift, gap"), (FollowsTheTangent, "drift, gap"), (Steeper, "drift, gap")],
)
def test_a_wrong_transformation_fails(simulated, wrong, fails_on):
    right, *others = simulated._posterior.deficit.moves
    ridges = diagnose(simulated._posterior, [miswritten(wrong, right), *others])
    assert [own.replace(" explored,", "") for own in ridges.table["failed_on"]] == [fails_on, "", "", ""]
    assert list(ridges.table["evidence"][1:]) == ["confirmed"] * 3 and not ridges.passed
    assert len(ridges.unexplained) == 1 and "eta[a]" in ridges.unexplained[0]


def test_the_sampler_without_the_determinant_fails(tmp_path):
    with without_determinant():
        fit = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 1000, seed=0), seed=0, progressbar=False)
    assert fit.convergence.converged and not fit.ridges().passed and "explored" in set(fit.ridges().table["failed_on"])
    fit.report(tmp_path / "report.html")
    assert 'bad"' in (tmp_path / "report.html").read_text().partition("</style>")[2].partition("<nav")[0]


def test_priors_move_the_means_but_not_the_bounds(simulated):
    other = kb.BLIM(K9, priors=FLAT | {"eta[a]": kb.priors.Beta(2, 30)}).fit(simulated.data, seed=0, progressbar=False)
    first, second = (fit.summary().loc["eta[a]"] for fit in (simulated, other))
    assert first["mean"] - second["mean"] > 0.08 and first["upper"] == pytest.approx(second["upper"], abs=0.02)
