"""Models that users extend in PyMC."""

import pickle
import re

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import kstbayes as kb
from tests.support import DENSE_Q, K9, K11, RATES, X_POLIM, X_SLM, X, by, short_run, vector

MODEL, QUIET = kb.BLIM(K9), {"seed": 1, "progressbar": False}
DATA = MODEL.simulate(X, 2000, seed=0)
MOVES = [move.name for move in MODEL.trade_offs]
GROUP_PI = np.array(
    [[0.3, 0.2, 0.15, 0.1, 0.05, 0.05, 0.05, 0.05, 0.05], [0.03, 0.04, 0.03, 0.05, 0.1, 0.1, 0.15, 0.2, 0.3]]
)
GROUP = np.arange(800) % 2
PYTHON = {"mode": "FAST_COMPILE"}


def sample(model):
    return pm.sample(2000, model=model, chains=4, cores=2, target_accept=0.95, random_seed=1, quiet=True)


def two_groups():
    frames = [MODEL.simulate(RATES | {"pi": by(K9.labels, pi)}, 400, seed=0).to_frame() for pi in GROUP_PI]
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def from_prior(model, extended, data):
    """Draws of the prior, which suffice to see what the model's form leaves open."""
    prior = pm.sample_prior_predictive(40, model=extended, random_seed=0, compile_kwargs=PYTHON)["prior"].to_dataset()
    with short_run():
        return model.fit_from(data, xr.DataTree.from_dict({"posterior": prior}), model=extended)


def assert_saved_whole(fit, path):
    fit.save(path)
    for other in (kb.load(path), pickle.loads(pickle.dumps(fit))):
        xr.testing.assert_allclose(other.idata, fit.idata)
        pd.testing.assert_frame_equal(other.summary(), fit.summary(), atol=2e-3)
        assert other.loo().elpd == pytest.approx(fit.loo().elpd) and other.sentences()[:2] == fit.sentences()[:2]
        with pytest.raises(kb.InputError, match="without your terms"):
            other.kfold()


@pytest.mark.slow
def test_outside_evidence_on_one_guessing_rate_removes_exactly_that_ridge(tmp_path):
    with MODEL.build(DATA) as extended:
        pm.Binomial("beginners", n=400, p=extended["eta"][0], observed=40)
    tree = sample(extended)
    fit, base = MODEL.fit_from(DATA, tree, model=extended), MODEL.fit(DATA, **QUIET).summary()
    summary = fit.summary()
    assert list(fit.ridges().table.index) == [name for name in MOVES if name != "forward[a]"] and fit.ridges().passed
    changed = summary.index[(base["status"] == "bounded") & (summary["status"] != "bounded")]
    assert {"eta[a]", "mastery[a]"} <= set(changed) <= {"eta[a]", "mastery[a]", *base.filter(like="pi", axis=0).index}
    assert summary.loc["eta[a]", "status"] == "identified" and fit.identifiability().deficit == 3
    assert summary.loc["eta[a]", ["lower", "upper"]].tolist() == pytest.approx(
        [0.074, 0.131], abs=0.005
    )  # the binomial's
    assert "beginners" in fit.idata["observed_data"] and "removes forward[a]" in repr(fit)
    assert_saved_whole(fit, tmp_path / "fit.nc")
    fit.report(tmp_path / "report.html")
    alone = MODEL.fit_from(DATA, tree)
    assert alone.summary().loc["eta[a]", "status"] == "bounded" and alone.loo().elpd == pytest.approx(fit.loo().elpd)
    for refit in (alone.kfold, alone.magnify):
        with pytest.raises(kb.InputError, match="'beginners'.*model="):
            refit()


@pytest.mark.slow
def test_feeble_evidence_does_not_make_a_rate_identified():
    with MODEL.build(DATA) as extended:
        pm.Binomial("beginners", n=2, p=extended["eta"][0], observed=0)
    row = MODEL.fit_from(DATA, sample(extended), model=extended).summary().loc["eta[a]"]
    assert row["status"] == "weak" and row["upper"] > 0.3


@pytest.mark.slow
def test_two_groups_are_judged_by_their_own_density(tmp_path):
    frame = two_groups()
    with pm.Model(coords={"group": ["low", "high"], "state": K9.labels}) as extended:
        MODEL.build(frame, pi=pm.Dirichlet("group_pi", np.ones((2, 9)), dims=("group", "state"))[GROUP])
    tree, pooled = sample(extended), MODEL.fit(frame, **QUIET)
    fit = MODEL.fit_from(frame, tree, model=extended)
    expected = az.loo(pm.compute_log_likelihood(tree.copy(), model=extended, progressbar=False))
    assert fit.loo().elpd == pytest.approx(expected.elpd, abs=0.05) == az.loo(fit.idata).elpd
    table = kb.compare({"pooled": pooled, "groups": fit})
    assert table.index[0] == "groups" and table["elpd_diff"].iloc[1] < -100 and not table["note"].any()
    assert list(fit.ridges().table.index) == MOVES and fit.ridges().passed and fit.check().passed
    scores = fit.to_arviz()["posterior_predictive"]["sum_score"][:, ::20].mean(("chain", "draw")).to_numpy()
    persons = fit.classify()
    for group, pi in enumerate(GROUP_PI):
        assert scores[group == GROUP].mean() == pytest.approx(frame[group == GROUP].sum(axis=1).mean(), abs=0.1)
        assert persons.items["c"][group == GROUP].mean() == pytest.approx(pi @ K9.states[:, 2], abs=0.06)
    assert (persons.upper.items["a"] - persons.lower.items["a"]).max() > 0.2
    rates = fit.summary().filter(like="eta[", axis=0)
    assert (
        (rates["lower"] <= (truth := np.hstack(list(map(vector, RATES.values()))))) & (truth <= rates["upper"])
    ).mean() >= 0.8
    with pytest.raises(kb.InputError, match="same for all persons"):
        fit.classify(frame[:3])
    assert_saved_whole(fit, tmp_path / "fit.nc")
    fit.report(tmp_path / "report.html")
    rows = re.findall("<tr>(.*?)</tr>", (tmp_path / "report.html").read_text().split("Every person")[-1], re.DOTALL)
    shown = [tuple(re.findall(r"(\w)\N{NO-BREAK SPACE}\(", row.split("</td>")[0])) for row in rows[1:]]
    assert shown == list(persons.most_probable["has"])

    alone = MODEL.fit_from(frame, tree)
    alone.save(tmp_path / "alone.nc")
    for own in (alone, kb.load(tmp_path / "alone.nc")):
        assert own.idata["posterior"]["group_pi"].equals(tree["posterior"]["group_pi"])
        assert "log_likelihood" not in own.idata.children and "group_pi" in own.sentences()[1]
        for call in (own.loo, own.kfold, own.check, own.classify, own.sensitivity, own.magnify, own.to_arviz):
            with pytest.raises(kb.InputError, match="'group_pi'.*model="):
                call()
    alone.report(tmp_path / "report.html")


@pytest.mark.slow
def test_hierarchical_rates_in_a_named_model_leave_every_ridge(tmp_path):
    with pm.Model("study") as extended:
        typical, spread = pm.Normal("typical", -2, 0.7), pm.HalfNormal("spread", 0.5)
        MODEL.build(DATA, eta=pm.math.sigmoid(typical + spread * pm.Normal("z", shape=5)))
    with short_run():
        fit = MODEL.fit_from(DATA, sample(extended), model=extended)
    base, summary = MODEL.fit(DATA, **QUIET).summary(), fit.summary()
    assert list(fit.ridges().table.index) == MOVES and fit.ridges().passed and "study::spread" in fit.idata["posterior"]
    np.testing.assert_allclose(summary[["lower", "upper"]][:10], base[["lower", "upper"]][:10], atol=0.03)
    with pytest.raises(kb.InputError, match="without your terms"):
        fit.sensitivity()
    assert "prior" not in fit.to_arviz().children
    assert_saved_whole(fit, tmp_path / "fit.nc")


def one_rate():
    return {"eta": pm.Beta("common", 2, 18)}


def by_group():
    return {"pi": pm.Dirichlet("group_pi", np.full((2, 9), 5))[np.arange(60) % 2]}


def rates_by_group():
    return {"eta": pm.Uniform("group_eta", 0.05, 0.2, shape=(2, 5))[np.arange(60) % 2], "beta": 0.1}


@pytest.mark.parametrize(
    ("expressions", "terms", "left", "unexplained"),
    [
        (one_rate, None, ["backward[d]", "backward[e]"], 0),
        (by_group, None, MOVES, 0),
        (rates_by_group, None, ["forward[a]", "forward[b]"], 0),
        (dict, lambda m: pm.Normal("y", m["mastery"][3], 0.1, observed=0.4), set(MOVES) - {"backward[d]"}, 0),
        (dict, lambda m: pm.Normal("y", m["eta"][2], 0.1, observed=0.4), MOVES, 0),
        (dict, lambda m: pm.Potential("y", -50 * (m["eta"][0] - m["eta"][1]) ** 2), ["backward[d]", "backward[e]"], 1),
        (dict, lambda m: pm.Normal("y", m["eta"][0] + pm.Normal("bias"), 0.1, observed=0.4), MOVES, 0),
    ],
)
@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_which_trade_offs_survive(expressions, terms, left, unexplained):
    frame = DATA.to_frame()[:60]
    with pm.Model() as extended:
        MODEL.build(frame, **expressions())
        terms and terms(extended)
    deficit = from_prior(MODEL, extended, frame)._posterior.deficit
    assert ({move.name for move in deficit.moves}, deficit.unexplained) == (set(left), unexplained)


def test_draws_of_the_prior_are_no_posterior_of_an_extended_model():
    with MODEL.build(DATA) as extended:
        pm.Binomial("beginners", n=400, p=extended["eta"][0], observed=40)
    fit = from_prior(MODEL, extended, DATA)
    assert fit.convergence.shortfall > 100 and "identified" not in set(fit.summary()["status"])


CASES = {
    "BLIM": (MODEL, X),
    "DINA": (kb.DINA(DENSE_Q), RATES | {"pi_profile": by(kb.DINA(DENSE_Q).profiles, np.arange(1, 33) / 528)}),
    "PoLIM": (kb.PoLIM(K11), X_POLIM),
    "SLM": (kb.SLM(K9), X_SLM),
    "IRT": (kb.IRT("abc", "4PL"), kb.IRT("abc", "4PL").draw_params(0)),
    "KSTIRT": (kb.KSTIRT(K9, "1PL-G"), kb.KSTIRT(K9, "1PL-G").draw_params(0)),
}


def as_array(model, params, name):
    block = next(block for block in model.spec.given if block.name == name)
    return block.to_variable(block.read(params))


@pytest.mark.parametrize("name", CASES)
def test_every_parameter_takes_an_expression_shared_or_by_person(name):
    model, params = CASES[name]
    frame, other = model.simulate(params, 8, seed=0).to_frame(), model.draw_params(2)
    values = {key: as_array(model, params, key) for key in params}

    def densities(**changes):
        built = model.build(frame, **values | changes)
        return built.compile_logp(built["responses"], sum=False, **PYTHON)(built.initial_point())[0], built

    assert densities()[0].sum() == pytest.approx(model.log_likelihood(frame, params))
    for key in params:
        mixed = params | {key: other[key]}
        found, built = densities(**{key: np.array([values[key]] * 3 + [as_array(model, mixed, key)] * 5)})
        expected = [model.log_likelihood(frame[:3], params), model.log_likelihood(frame[3:], mixed)]
        assert [found[:3].sum(), found[3:].sum()] == pytest.approx(expected)
        assert pm.draw(built["responses"], **PYTHON).shape == frame.shape


def test_expressions_outside_the_model_have_no_density():
    for changes in ({"eta": 0.95}, {"pi": np.full(9, 0.2)}, {"eta": -0.1}):
        built = MODEL.build(DATA.to_frame()[:5], **changes)
        assert built.compile_logp(**PYTHON)(built.initial_point()) == -np.inf


def test_two_named_models_share_a_parameter():
    frame = DATA.to_frame()
    with pm.Model() as study:
        eta = pm.Uniform("eta", 0.05, 0.2, shape=5)
        for name, rows in (("first", frame[:20]), ("second", frame[20:50])):
            with pm.Model(name):
                MODEL.build(rows, eta=eta)
    assert [own.name for own in study.observed_RVs] == ["first::responses", "second::responses"]
    fit = from_prior(MODEL, study, frame[20:50])
    assert fit.idata["posterior"]["pi"].equals(fit.idata["posterior"]["second::pi"])
    assert fit.idata["log_likelihood"].sizes["person"] == 30


def test_mistakes_are_named():
    frame = DATA.to_frame()[:20]
    for model, expressions, message in (
        (MODEL, {"gamma": 0.1}, "no parameter 'gamma'"),
        (MODEL, {"eta": np.full(4, 0.1)}, r"needs \(5,\), by item, or \(20, 5\)"),
        (MODEL.replace(fixed={"eta[a]": 0.0}), {"eta": 0.1}, r"override.*eta\[a\]"),
        (kb.DINA(DENSE_Q), {"guess": 0.1, "eta": 0.1}, "twice"),
    ):
        with pytest.raises(kb.InputError, match=message):
            model.build(frame, **expressions)
    with pm.Model(coords={"item": list("edcba")}), pytest.raises(kb.InputError, match="same order"):
        MODEL.build(frame)
    with short_run():
        tree = MODEL.fit(frame, draws=50, **QUIET).idata
    for model, built, data, message in (
        (MODEL, pm.Model(), frame, "in which build"),
        (MODEL, MODEL.build(frame), frame[::-1], "other answers"),
        (MODEL, kb.SLM(K9).build(frame), frame, "another model"),
        (MODEL, MODEL.build(frame, eta=0.1, pi=np.full(9, 1 / 9)), frame, "free_rates"),
    ):
        with pytest.raises(kb.InputError, match=message):
            model.fit_from(data, tree, model=built)


def test_a_variable_that_only_restates_the_parameters_changes_nothing():
    fit = MODEL.fit(DATA, **QUIET)
    tree = fit.idata.copy(deep=True)
    tree["posterior"]["discrimination"] = 1 - tree["posterior"]["beta"] - tree["posterior"]["eta"]
    again = MODEL.fit_from(DATA, tree)
    assert "discrimination" in again.idata["posterior"] and again.loo().elpd == pytest.approx(fit.loo().elpd, abs=0.01)
