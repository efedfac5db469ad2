import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.studies import runner
from tests.support import DENSE_Q, FLAT, K6, K9, K11, RATES, ROOT, X_POLIM, X_SLM, X, by, without_determinant

slow = pytest.mark.slow
SHORT = {"draws": 60, "thin": 10, "progressbar": False}


@pytest.fixture
def here():
    with ThreadPoolExecutor(1) as pool:
        yield {"executor": pool, "directory": None}


@pytest.mark.parametrize(
    "model",
    [
        kb.BLIM(K6),
        *(pytest.param(model, marks=slow) for model in (kb.DINA(DENSE_Q), kb.PoLIM(K11), kb.SLM(K9), kb.IRT("abcd"))),
    ],
)
def test_calibration(model, here):
    study = kb.studies.calibrate(model, 40, 100, draws=100, progressbar=False, **here)
    assert study.passed and "log_likelihood" in study.table.index and study.ranks.shape[0] == 100
    assert len(study.plot().axes) == study.table["kind"].nunique()


def test_calibration_catches_a_sampler_without_the_determinant(here):
    model = kb.BLIM(kb.KnowledgeStructure.from_prerequisites([("a", "b"), ("c", "d")], "abcd"), priors=FLAT)
    assert kb.studies.calibrate(model, 20, 150, **SHORT, **here).passed
    with without_determinant():
        assert not kb.studies.calibrate(model, 20, 150, **SHORT, **here).passed


def test_default_intervals_cover(here):
    study = kb.studies.recover(kb.BLIM(K9), X, 2000, 30, draws=200, progressbar=False, **here)
    assert study.table["coverage"].min() >= 0.9 and (study.table["coverage"] >= study.table["ordinary_coverage"]).all()
    assert study.by_parameter.loc["beta[a]", "rmse"] < 0.03 and len(study.plot().axes) == 2


def test_design_questions(here):
    model, options = kb.BLIM(K9), SHORT | here
    design = kb.studies.sample_size(model, X, 0.08, [200, 3200], 6, labels=["beta[a]", "eta[a]"], **options)
    assert 200 < design.table.loc["beta[a]", "needed"] < 3200 and design.table.loc["eta[a]", "needed"] == np.inf
    assert design.table.loc["eta[a]", "floor"] == pytest.approx(0.472277, abs=1e-6) and "No number of persons" in repr(
        design
    )
    gain = kb.studies.constraint_gain(model, X, 2000, ["eta[a]"], 4, labels=["mastery[a]", "beta[a]"], **options)
    assert gain.table.loc["mastery[a]", "ratio"] < 0.4 < 0.8 < gain.table.loc["beta[a]", "ratio"]
    assert "narrows mastery[a] to" in repr(gain) and "beta[a] to" not in repr(gain)
    assert design.plot().axes[0].get_xscale() == "log" and len(gain.plot().axes[0].patches) == 4


def test_the_persons_needed_match_the_binomial_interval(here):
    # Without errors the state is observed, and its probability has the width 2 z sqrt(p (1 - p) / n).
    model = kb.BLIM(kb.KnowledgeStructure(["0", "1"], "a"), fixed={"beta": 0.0, "eta": 0.0})
    for width in (0.06, 0.02):
        design = kb.studies.sample_size(
            model, {"pi": 0.5}, width, [300, 3000], 8, labels="pi[1]", progressbar=False, **here
        )
        assert design.table.loc["pi[1]", "needed"] == pytest.approx((1.881 / width) ** 2, rel=0.1)
        assert ("extrapolated" in repr(design)) == (width == 0.02)
    assert "Already 300" in repr(
        kb.studies.sample_size(model, {"pi": 0.5}, 0.5, [300], 2, labels="pi[1]", **SHORT, **here)
    )


DIFFICULTIES = by("abcde", np.linspace(-1, 1, 5))


@pytest.mark.parametrize(
    ("model", "params", "fix", "gaining"),
    [
        (kb.DINA(DENSE_Q), RATES | {"pi_profile": 1 / 32}, "guess[a]", "skill[s]"),
        (kb.SLM(K9), X_SLM, "eta[a]", "g[a]"),
        pytest.param(kb.PoLIM(K11), X_POLIM, "error[q1, 0, 1]", "mastery[q1]", marks=slow),
        pytest.param(kb.IRT("abcde", "1PL-G"), {"b": DIFFICULTIES, "c": 0.15}, "c[a]", "b[a]", marks=slow),
        pytest.param(kb.KSTIRT(K9, "1PL-G"), {"b": DIFFICULTIES, "c": 0.15}, "c[a]", "mastery[a]", marks=slow),
    ],
)
def test_every_family_gains_from_a_known_guessing_rate(model, params, fix, gaining, here):
    gain = kb.studies.constraint_gain(model, params, 500, fix, 4, draws=100, progressbar=False, **here)
    assert gain.table.loc[gaining, "ratio"] < 0.9 and f"{gaining} to" in gain.sentences()[0]


@slow
def test_design_with_fixed_abilities(here):
    params = {"b": DIFFICULTIES, "theta": dict(enumerate(np.linspace(-2, 2, 60)))}
    model, options = kb.IRT("abcde", "1PL", ability="fixed"), {"draws": 150, "progressbar": False} | here
    gain = kb.studies.constraint_gain(model, params, 60, "b[a]", 2, **options)
    assert "makes the intervals of b[b], b[c], b[d] and b[e] finite" in gain.sentences()[0]
    widths = kb.studies.sample_size(model.replace(fixed={"b[a]": -1}), params, 1, [60, 240], 3, **options).table
    assert (widths[240] / widths[60]).drop("b[a]").between(0.35, 0.7).all()


def test_names_stay_text_and_bad_requests_are_refused_at_once(here):
    model = kb.BLIM(kb.KnowledgeStructure(["00", "10", "11"], ["$^", "$_"]))
    params = {"beta": 0.1, "eta": 0.1, "pi": 1 / 3}
    kb.studies.constraint_gain(model, params, 50, ["eta[$^]", "beta[$_]"], 2, **SHORT, **here).plot().canvas.draw()
    for options, message in (
        ({"fix": "eta[z]"}, "fix names"),
        ({"fix": []}, "at least one"),
        ({"fix": "eta[$^]", "draw": 5}, "'draw'"),
    ):
        with pytest.raises(kb.InputError, match=message):
            kb.studies.constraint_gain(model, params, 50, **options)


def test_failures_are_reported_and_only_they_run_again(here, tmp_path, monkeypatch):
    def study(**options):
        return kb.studies.recover(kb.BLIM(K9), X, 100, 5, **SHORT, **here | options)

    whole, fit, fitted = study(), runner.Replicate.fit, []

    def flaky(replicate, params):
        fitted.append(replicate.number)
        if fitted.count(3) == 1 and replicate.number == 3:
            raise RuntimeError("power cut")
        return fit(replicate, params)

    monkeypatch.setattr(runner.Replicate, "fit", flaky)
    broken = study(directory=tmp_path)
    assert broken.failures == {3: "RuntimeError: power cut"} and "1 replicate failed" in repr(broken)
    pd.testing.assert_frame_equal(study(directory=tmp_path).estimates, whole.estimates)
    assert fitted == [0, 1, 2, 3, 4, 3]
    assert not study(directory=tmp_path, seed=1).estimates.equals(whole.estimates)


@pytest.mark.slow
def test_nuts_compiles_once(here, monkeypatch):
    import nutpie

    calls, compile_model = [], nutpie.compile_pymc_model
    monkeypatch.setattr(nutpie, "compile_pymc_model", lambda *a, **k: calls.append(1) or compile_model(*a, **k))
    model = kb.IRT("abc", priors={"a": kb.priors.Normal(1, 0.3)})  # which the compiled density does not take
    study = kb.studies.recover(model, {"a": 1, "b": 0.3}, 150, 4, draws=50, progressbar=False, **here)
    assert len(calls) == 1 and study.estimates["mean"].nunique() == len(study.estimates)


@slow
def test_results_depend_on_the_seed_alone_even_if_a_dask_worker_is_killed(here, tmp_path):
    from distributed import Client, LocalCluster

    def study(**options):
        return kb.studies.recover(kb.BLIM(K9), X, 300, 24, **SHORT | {"thin": 60}, **options)

    expected, killed = study(directory=None), []
    assert expected.estimates.equals(study(**here).estimates)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))

        def kill_midway():
            deadline = time.monotonic() + 120
            while len(list(tmp_path.glob("*.json"))) < 4 and time.monotonic() < deadline:
                time.sleep(0.02)
            killed.append(len(list(tmp_path.glob("*.json"))))
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill_midway, daemon=True).start()
        found = study(executor=client.get_executor(), directory=tmp_path)
    assert 4 <= killed[0] < 24 and not found.failures
    pd.testing.assert_frame_equal(found.estimates, expected.estimates)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the list of processes")
def test_a_study_obeys_cores_and_leaves_no_worker_when_it_is_terminated():
    script = """
from tests.support import ROOT, K9, X, kb
kb.studies.recover(kb.BLIM(K9), X, 100, 5000, cores=1, directory=None, progressbar=False)
"""

    def workers(group):
        listed = subprocess.run(
            ["ps", "-ww", "-o", "stat,args", "-g", str(group)], capture_output=True, text=True
        ).stdout
        return [line for line in listed.splitlines() if "LokyProcess" in line and not line.startswith("Z")]

    def wait_until(condition):
        return any(condition() or time.sleep(0.2) for _ in range(300))

    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, start_new_session=True) as study:
        assert wait_until(lambda: workers(study.pid))
        time.sleep(3)
        running = workers(study.pid)
        study.terminate()
    assert len(running) == 1 and wait_until(lambda: not workers(study.pid))
