import _thread
import signal
import threading
import warnings
from unittest import mock

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special

import kstbayes as kb
from kstbayes.progress import Progress
from kstbayes.sampling.convergence import Convergence, mean_ess, mixing, tail_ess
from kstbayes.sampling.gibbs.chain import Chain
from kstbayes.sampling.gibbs.neighbour_moves import plan_neighbours, share_between_neighbours
from kstbayes.sampling.gibbs.run import ChainRunner
from kstbayes.sampling.gibbs.table import plan_sweeps
from kstbayes.spec.answers import pattern_log_likelihood
from kstbayes.spec.params import read_params
from tests.support import (
    DENSE_Q,
    FLAT,
    K6,
    K9,
    K11,
    X_POLIM,
    X_SLM,
    X,
    assert_same_posterior,
    by,
    python_output,
    short_run,
    space,
    tree_at,
    with_gaps,
)

Beta, Dirichlet, slow = kb.priors.Beta, kb.priors.Dirichlet, pytest.mark.slow
DATA = with_gaps(kb.BLIM(K9).simulate(X, 400, seed=0))
POLYTOMOUS = with_gaps(kb.PoLIM(K11).simulate(X_POLIM, 400, seed=0))
LEARNED = with_gaps(kb.SLM(K9).simulate(X_SLM, 400, seed=0))


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (
            kb.BLIM(
                K9,
                fixed={"eta[a]": 0.0, "beta[c]": 0.1},
                tied=[["beta[a]", "beta[b]", "eta[d]"]],
                priors={"eta[b]": Beta(2, 5, 0.3)},
            ),
            DATA,
        ),
        pytest.param(kb.BLIM(K9), DATA, marks=slow),
        pytest.param(kb.DINA(DENSE_Q, priors={"pi_profile": Dirichlet(0.7)}), DATA, marks=slow),
        pytest.param(kb.PoLIM(K11), POLYTOMOUS, marks=slow),
        pytest.param(
            kb.PoLIM(
                K11,
                "monotonicity",
                priors=FLAT,
                fixed={"error[q5, 0, 2]": 0.02},
                tied=[["error[q5, 1, 0]", "error[q3, 1, 0]"]],
            ),
            POLYTOMOUS,
            marks=slow,
        ),
        pytest.param(kb.SLM(K9, priors={"g": Beta(2, 1.5)}, tied=[["beta[a]", "beta[b]"]]), LEARNED, marks=slow),
    ],
)
def test_gibbs_and_nuts_agree(model, data):
    assert_same_posterior(
        *(model.fit(data, seed=1, sampler=sampler, progressbar=False) for sampler in ("gibbs", "nuts"))
    )


@pytest.mark.parametrize(
    "model",
    [
        kb.BLIM(K6, priors={"eta": Beta(0.7, 2)}),
        kb.BLIM(K6, priors={"pi": Dirichlet([3, 0.3, 1, 2, 0.5, 1])}, tied=[["beta[a]", "eta[a]"]]),
        kb.SLM(K6, priors={"g": Beta(2, 1)}),
        kb.SLM(space("000", "100", "010", "110", "111"), fixed={"g[c]": 0.5}),
        kb.PoLIM(kb.PolytomousStructure(["00", "10", "01", "11", "21"], "ab")),
    ],
)
def test_gibbs_against_importance_sampling_from_the_prior(model):
    data = kb.Responses(with_gaps(model.simulate(model.draw_params(1), 12, seed=1)))
    assert_same_posterior(model.fit(data, seed=0, draws=4000, progressbar=False), by_importance(model, data))


def by_importance(model, data):
    spec, patterns = model.spec.bind(data)
    drawn = spec.draw_prior(np.random.default_rng(0), 100_000)
    weights = special.softmax(pattern_log_likelihood(spec, patterns)(drawn) @ patterns.counts)
    values = spec.values(drawn)
    mean = weights @ values
    variance = weights @ (values - mean) ** 2
    return pd.DataFrame(
        {
            "mean": mean,
            "sd": np.sqrt(variance),
            "ess_bulk": variance / (weights**2 @ (values - mean) ** 2).clip(1e-300),
        },
        spec.labels,
    )


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        (kb.BLIM(K6, by_group=["eta[a]"]), {"one": 7, "two": 4}),
        (kb.SLM(K6), {"one": 7, "two": 4}),
        (kb.Transition(kb.BLIM(space("00", "10", "11")), ["pre", "post"]), {"one": 5, "two": 3}),
    ],
)
def test_gibbs_with_groups_against_importance_sampling(model, sizes):
    """So few persons also bring in the steps between neighbouring states."""
    data = model.simulate(model.draw_params(1, sizes), sizes, seed=1)
    assert_same_posterior(model.fit(data, seed=0, draws=4000, progressbar=False), by_importance(model, data))


@pytest.mark.parametrize("concentrations", [[0.2] * 5, [0.1, 0.3, 0.3, 0.6, 0.15]])
def test_the_neighbour_step_keeps_the_posterior(concentrations):
    states, rng = kb.PolytomousStructure(["00", "10", "01", "11", "21"], "ab"), np.random.default_rng(0)
    error = {"a": [[0.7, 0.2, 0.1], [0.3, 0.5, 0.2], [0.1, 0.3, 0.6]], "b": [[0.8, 0.2], [0.3, 0.7]]}
    answers = ["00", "1?", "11", "11", "?1", "21", "21", "10", "01", "1?", "20"]
    spec, patterns = kb.PoLIM(states).spec.bind(kb.Responses(answers, items="ab", missing="?"))

    def likelihood(answer, state):
        return np.prod([error[q][int(u)][int(r)] for q, u, r in zip("ab", state, answer, strict=True) if r != "?"])

    # Rejection sampling gives exact and independent draws from the posterior of pi.
    prior = rng.dirichlet(concentrations, 1_000_000).clip(1e-200)
    heights = (prior @ [[likelihood(answer, state) for answer in answers] for state in states]).prod(axis=1)
    before = prior[rng.random(len(prior)) * heights.max() < heights][:20_000]
    after, plan = before.copy(), plan_neighbours(states.states, patterns, 3)
    matrices, base = read_params(spec, {"error": error, "pi": 0.2})["error"], np.array(concentrations)
    cells, of_item = matrices.flatten(), np.array([[0, 1]])
    for pi in [*after] * 4:
        share_between_neighbours(rng, pi[None], np.empty(0), 1.0, base, cells, of_item, matrices, plan)
    assert len(before) == 20_000 and (np.abs(after - before).max(axis=1) > 0.1).mean() > 0.5
    change = np.hstack([after - before, after**2 - before**2, np.log(after / before)])
    assert np.abs(change.mean(axis=0) / change.std(axis=0)).max() * np.sqrt(len(change)) < 4


@slow
def test_the_plain_graph_samples_under_jax(tmp_path):
    # In a process of its own: once JAX has started its threads, a later test that forks could hang.
    script = """
import sys, pymc as pm, xarray as xr
from tests.sampling.test_samplers import DATA, FLAT, K9, kb
with kb.BLIM(K9, priors=FLAT).build(DATA, kernel=False):
    tree = pm.sample(2000, chains=4, backend="jax", target_accept=0.95, random_seed=0, quiet=True)
xr.DataTree.from_dict({"posterior": tree["posterior"].to_dataset().drop_attrs()}).to_netcdf(sys.argv[1])
"""
    python_output("-c", script, tmp_path / "draws.nc")
    model = kb.BLIM(K9, priors=FLAT)
    under_jax = model.fit_from(DATA, xr.load_datatree(tmp_path / "draws.nc"))
    assert_same_posterior(under_jax, model.fit(DATA, seed=0, progressbar=False))


@slow
def test_the_step_method_gives_the_same_posterior_and_refuses_extended_models():
    model = kb.DINA(DENSE_Q, fixed={"guess[a]": 0.1})
    with model.build(DATA):
        step = kb.RidgeGibbs()
        tree = pm.sample(
            step=step, chains=4, cores=2, mp_ctx="spawn", random_seed=0, quiet=True, compute_convergence_checks=False
        )
        assert_same_posterior(model.fit_from(DATA, tree), model.fit(DATA, seed=0, progressbar=False))
        pm.Potential("extra", pm.modelcontext(None)["pi"][0])
        for attempt in (kb.RidgeGibbs, lambda: pm.sample(step=step, chains=1, quiet=True)):
            with pytest.raises(kb.InputError, match="does not know the terms 'extra'"):
                attempt()
    with kb.IRT("abcde").build(DATA), pytest.raises(kb.InputError, match="Use NUTS"):
        kb.RidgeGibbs()


@pytest.mark.thorough
def test_the_step_method_takes_groups():
    model, data = kb.BLIM(K6), kb.Responses(DATA[list("abc")].assign(g=np.arange(len(DATA)) % 2), group="g")
    with model.build(data):
        tree = pm.sample(3000, step=kb.RidgeGibbs(), chains=4, cores=1, random_seed=0, quiet=True)
    with short_run():
        assert_same_posterior(model.fit_from(data, tree), model.fit(data, seed=0, progressbar=False))


def test_gibbs_survives_patterns_that_underflow():
    items = [f"i{q}" for q in range(174)]
    model = kb.BLIM(
        kb.KnowledgeStructure(["0" * 174, "1" * 174], items), priors=FLAT, fixed={"beta": 1e-6, "eta": 1e-6}
    )
    data = kb.Responses(["1" * 90 + "0" * 84] * 30 + ["1" * 80 + "0" * 94] * 10, items=items)
    assert model.fit(data, seed=0, progressbar=False).summary().loc[f"pi[{'1' * 174}]", "mean"] == pytest.approx(
        31 / 42, abs=0.005
    )


def test_a_chain_in_a_negligible_mode_restarts_from_the_best():
    model = kb.BLIM(space("00000000", "11110000", "11111111"), priors=FLAT)
    spec, patterns = model.spec.bind(model.simulate({"beta": 0.05, "eta": 0.05, "pi": 1 / 3}, 3000, seed=0))
    plan, rng = plan_sweeps(spec, patterns), np.random.default_rng(0)
    # In the second start the full state stands in for the middle one, which stays empty.
    starts = [{"beta": 0.05, "eta": 0.05, "pi": by(model.structure, pi)} for pi in ((0.3, 0.4, 0.3), (0.5, 0, 0.5))]
    chains = [Chain(plan, read_params(spec, start), rng) for start in starts]
    runner = ChainRunner(plan, chains, 1, Progress(False))
    rows = np.stack([np.repeat(chain.advance(1, 0), 50, axis=0) for chain in chains])
    assert runner._leave_minor_modes(rows) and not runner._leave_minor_modes(runner.advance("", 50, 1))
    assert chains[1].advance(1, 0)[0, -3] > 0.25 and runner.restarted == [1]


def test_restarted_chains_are_reported_and_saved(tmp_path):
    with mock.patch("kstbayes.sampling.gibbs.run._NEGLIGIBLE_MODE", -1000):  # every chain counts as stuck
        fit = kb.BLIM(K9).fit(DATA, seed=0, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    assert kb.load(tmp_path / "fit.nc").convergence.restarted_chains == (0, 1, 2, 3)
    assert "4 chains sat in a much lower mode" in " ".join(fit.sentences())


def test_low_tail_ess_alone_fails_the_verdict():
    verdict = Convergence(["x"], np.array([900.0]), np.array([90.0]), np.array([1.0]))
    assert not verdict.converged and "tail ESS is 90 for x" in repr(verdict)


def test_diagnostics_equal_arviz():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 201, 5))
    draws[..., 1] = draws[..., 1].cumsum(axis=1)
    draws[..., 2] = draws[..., 2].round()
    draws[:, 1:, 3] -= 0.7 * draws[:, :-1, 3]
    draws[0, :, 4] *= 3
    tree = az.from_dict({"posterior": {"x": draws}})
    theirs = az.ess(tree), az.rhat(tree), az.ess(tree, method="mean"), az.ess(tree, method="tail", prob=(0.05, 0.95))
    for found, expected in zip((*mixing(draws), mean_ess(draws), tail_ess(draws)), theirs, strict=True):
        np.testing.assert_allclose(found, expected["x"], rtol=1e-9)


def test_a_short_run_warns_with_advice_and_shows_progress(capsys):
    with pytest.warns(kb.ConvergenceWarning, match="bulk ESS is .* Take more draws"):
        kb.BLIM(K9).fit(DATA, seed=0, draws=30)
    printed = capsys.readouterr()
    assert "120/120" in printed.err and not printed.out


@pytest.fixture
def interruptible():
    """A test run that was started in the background inherits an ignored SIGINT."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("sampler", ["gibbs", "nuts"])
def test_an_interrupt_returns_no_fit(sampler, interruptible):
    model = kb.BLIM(
        K9,
        fixed={"eta[a]": 0.0, "beta[c]": 0.1},
        tied=[["beta[a]", "beta[b]", "eta[d]"]],
        priors={"eta[b]": Beta(2, 5, 0.3)},
    )
    with short_run():
        model.fit(DATA, draws=5, sampler=sampler, progressbar=False)  # compiles
    timer = threading.Timer(1.0, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(DATA, draws=20_000, thin=200 if sampler == "gibbs" else 5, sampler=sampler, progressbar=False)


def test_draws_of_an_interrupted_run_are_refused():
    tree = tree_at(X).map_over_datasets(lambda data: data.where(data["draw"] < 3) if data else data)
    with pytest.raises(kb.InputError, match="interrupted"):
        kb.BLIM(K9).fit_from(DATA, tree)


def test_impossible_answers_name_the_person():
    frame = pd.DataFrame({"a": [1, 0], "b": [1, 1]}, ["ann", "bo"])
    with pytest.raises(kb.InputError, match="person bo .*impossible"):
        kb.BLIM(space("00", "10", "11"), fixed={"beta[a]": 0, "eta[b]": 0}).fit(frame)


@slow
def test_auto_converges_on_a_ridge_without_formula_with_many_persons():
    model = kb.BLIM(space("0000", "1000", "0100", "1111"))
    data = model.simulate({"beta": 0.1, "eta": 0.15, "pi": 0.25}, 100_000, seed=0)
    fit = model.fit(data, seed=0, progressbar=False)
    assert fit.idata["posterior"].attrs["sampler"] == "nuts" and fit.convergence.converged


@slow
def test_a_coarse_grid_is_refined():
    model = kb.IRT("abcdefgh", "1PL")
    data = model.simulate({"b": by("abcdefgh", np.linspace(-3, 3, 8)), "theta_sd": 6.0}, 3000, seed=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kb.ConvergenceWarning)
        attrs = model.fit(data, seed=0, draws=200, progressbar=False).idata["posterior"].attrs
    assert attrs["n_nodes"] > 31 and attrs["grid_error"] <= 0.01
