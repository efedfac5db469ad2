"""Groups, weights, covariates and occasions against CDM and mirt."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import kstbayes as kb
from tests.support import reference, shared, skill_map

SKILLS = ["cp", "id", "pb", "un"]


def timss(fit):
    table = pd.read_csv(shared("data", fit["responses"]))
    roles = {role: fit[role] for role in ("group", "weight", "covariates") if role in fit}
    items = skill_map("timss2011_part").items
    if "covariates" in roles:
        return kb.Responses(table.dropna(subset=fit["covariates"]), items=items, **roles)
    return kb.read_responses(shared("data", fit["responses"]), items=items, **roles)


def timss_case(key, found):
    """The model and its params, from the peer's parameters."""
    if key.startswith("dina"):
        model, profiles = kb.DINA(skill_map("timss2011_part")), {"pi_profile": found["class_probs"]}
        if "items" not in found:
            return model, {"slip": found["slip"], "guess": found["guess"]} | profiles
        rates = {item: list(own["success"].values()) for item, own in found["items"].items()}
        return model, {
            "eta": {q: x[0] for q, x in rates.items()},
            "beta": {q: 1 - x[-1] for q, x in rates.items()},
        } | profiles
    a = pd.Series(found["a1"])
    params = {"a": a, "b": -pd.Series(found["d"]) / a}
    if "mean" in found:
        params |= {"theta_mean": found["mean"], "theta_sd": np.sqrt(pd.Series(found["variance"]))}
    return kb.IRT(a.index), params


KEYS = ["dina_groups", "dina_weights", "2pl_groups", "2pl_weights", "2pl_regression"]


@pytest.mark.parametrize("key", KEYS[:-1])
def test_timss_at_the_fixed_points(key):
    fit = reference("groups_timss2011_part")["fits"][key]
    found, data = fit["fixed_point"]["parameters"], timss(fit)
    model, params = timss_case(key, found)
    tolerance = 1e-8 if key.startswith("dina") else 1e-4
    assert model.log_likelihood(data, params) == pytest.approx(fit["fixed_point"]["loglik"], abs=tolerance, rel=0)


def test_the_regression_at_its_fixed_point_where_mirts_grid_cuts_off_the_ablest():
    """Its grid ends at 6, four SDs above some persons' mean. On a wider one the same sum is 0.0012 higher."""
    fit = reference("groups_timss2011_part")["fits"]["2pl_regression"]
    found, data = fit["fixed_point"]["parameters"], timss(fit)
    (model, params), frame = timss_case("2pl", found), data.to_frame()
    effect = pd.Series(found["coefficients"])[fit["covariates"]]
    means, answers = (frame[fit["covariates"]] @ effect).to_numpy(), frame[list(model.items)].to_numpy()

    def on_grid(theta):
        logits = params["a"].to_numpy()[:, None] * (theta - params["b"].to_numpy()[:, None])
        given = (answers == 1) @ special.log_expit(logits) + (answers == 0) @ special.log_expit(-logits)
        return special.logsumexp(given + special.log_softmax(-0.5 * (theta - means[:, None]) ** 2, 1), 1).sum()

    assert on_grid(np.linspace(-6, 6, 61)) == pytest.approx(fit["fixed_point"]["loglik"], abs=1e-8, rel=0)
    # mirt's abilities have mean 0 where the covariates are 0, and ours where those are at their means.
    ours = model.log_likelihood(data, params | {"effect": effect, "b": params["b"] - means.mean()})
    assert ours == pytest.approx(on_grid(np.linspace(-12, 12, 481)), abs=1e-4, rel=0)


@pytest.mark.parametrize("key", KEYS)
def test_timss_maxima(key):
    fit = reference("groups_timss2011_part")["fits"][key]
    best = fit["ml"]["best"]
    ours = timss_case(key, best["parameters"])[0].maximum_likelihood(
        timss(fit), seed=0, starts=10 if "dina" in key else 1
    )
    assert ours.log_likelihood > best["loglik_numpy"] - 1e-3
    if "coefficients" in best["parameters"]:
        assert ours.params["effect"] == pytest.approx(
            {x: best["parameters"]["coefficients"][x] for x in fit["covariates"]}, abs=2e-3
        )
    if "mean" in best["parameters"]:
        assert ours.params["theta_mean"] == pytest.approx(best["parameters"]["mean"], abs=2e-3)


def prepost(form):
    table = pd.read_csv(shared("data", "probability", "prepost.csv")).query("completer == 1").filter(regex=r"^b\d")
    model = kb.DINA(skill_map("probability", "skill_function_K1"))
    occasions = {name: {item: f"b{t}{item[2:]}" for item in model.items} for t, name in enumerate(("pre", "post"), 1)}
    assert list(model.skills) == SKILLS
    return kb.Transition(model, occasions, form=form), table


def test_the_free_transition_at_its_fixed_point_and_maximum():
    fit, (model, data) = reference("prepost_probability")["fits"]["transition_dina"], prepost("free")
    found = fit["fixed_point"]["parameters"]
    paths = {f"{label[:4]} -> {label[4:]}": share for label, share in found["class_probs"].items()}
    params = {"slip": found["slip"], "guess": found["guess"], "path_profile": paths}
    assert model.log_likelihood(data, params) == pytest.approx(fit["fixed_point"]["loglik"], abs=1e-8, rel=0)
    assert model.maximum_likelihood(data, seed=0, starts=20).log_likelihood > fit["ml"]["best"]["loglik_numpy"] - 1e-3


def test_the_gain_loss_model_at_its_fixed_point():
    fit, (model, data) = reference("prepost_probability")["fits"]["gain_loss"], prepost("gain-loss")
    found = fit["fixed_point"]["parameters"]
    params = {"slip": found["slip"], "guess": found["guess"], "g": found["initial"]}
    params |= {"gain_rate": found["gain"], "loss_rate": found["loss"]}
    assert model.log_likelihood(data, params) == pytest.approx(fit["fixed_point"]["loglik"], abs=1e-8, rel=0)
