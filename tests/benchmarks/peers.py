"""Benchmarks against release 0.1.0, Stan and mirt, and at the largest sizes, as ratios from one run.

    KSTBAYES_SHARED=... python -m tests.benchmarks.peers [SECTION ...]

The sections are command_line, classification, irt, stan, large, many_states, tenfold and long_test. The release is
taken from git. The peers are installed and put on the path with

    micromamba create -p DIR -c conda-forge r-mirt r-cdm r-mass cmdstan; micromamba activate DIR

Run it on an otherwise idle machine, on Linux.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import kstbayes as kb
from kstbayes.sampling.convergence import mixing
from kstbayes.sampling.options import usable_cores
from tests import large_cases
from tests.benchmarks.run import QUIET, blim_case, ess_per_second, timed
from tests.support import FLAT, ROOT, shared

RELEASE = "457f4a9"
WORK = Path(tempfile.gettempdir(), "kstbayes-benchmarks")
PREAMBLE = """
import json, re, sys, time, warnings
import kstbayes as kb
warnings.simplefilter("ignore")
def timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started
def peak():
    return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024 / 1e9
def show(**figures):
    print(json.dumps(figures | {"peak GB": peak()}))
"""


@cache
def trees():
    """The folders of this version and of the release."""
    if not (release := WORK / RELEASE).exists():
        WORK.mkdir(exist_ok=True)
        subprocess.run(["git", "archive", "--output", f"{release}.tar", RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(f"{release}.tar", release, filter="data")
    return {"ours": ROOT, "release": release}


def process(tree, script, *arguments):
    """What a script shows in a process of its own, and that process's seconds."""
    command, environment = [sys.executable, "-c", PREAMBLE + script, *map(str, arguments)], {"PYTHONPATH": str(tree)}
    seconds, done = timed(
        lambda: subprocess.run(command, cwd=tree, env=os.environ | environment, capture_output=True, text=True)
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]) | {"process, s": seconds}


def fit_command(tree, *arguments):
    with tempfile.TemporaryDirectory() as out:
        script = "import atexit, runpy; atexit.register(show); runpy.run_module('kstbayes', run_name='__main__')"
        found = process(tree, script, "fit", *arguments, "--out", out, "--seed", 1)
        return found | {"converged": "The chains converged" in Path(out, "report.html").read_text()}


def files_of(name):
    domain = ("--structure", "structure_dst3.csv") if name == "chess" else ("--skills", "qmatrix.csv")
    return shared("data", name, "responses.csv").resolve(), domain[0], shared("data", name, domain[1]).resolve()


def command_line():
    """From file to report; the least of three runs, since the first may compile."""
    seconds = {
        side: {
            name: min(fit_command(tree, *files_of(name))["process, s"] for _ in range(3))
            for name in ("ecpe", "fraction_subtraction", "chess")
        }
        for side, tree in trees().items()
    }
    return pd.DataFrame(seconds).eval("share = ours / release")


LARGE = """
space = kb.read_structure(f"{sys.argv[1]}/synthetic/structure_large.csv")
model = kb.BLIM(space)
data = model.simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / len(space)}, int(sys.argv[2]), seed=0)
"""
TIMSS = """
model = kb.DINA(kb.read_skill_map(f"{sys.argv[1]}/timss2011/qmatrix_crossed.csv"))
data = kb.read_responses(f"{sys.argv[1]}/timss2011/responses.csv")
"""
CLASSIFY = """
fit = model.fit(data, seed=1, thin=1, progressbar=False)
summarising = timed(fit.summary)[1]
show(**{"summary, s": summarising, "s": timed(lambda: fit.classify().to_frame())[1]})
"""


def classification(only=""):
    """The whole table with its bounds. The summary comes first, since ours has the guard's points in it."""
    rows = {
        (name, side): process(tree, case + CLASSIFY, shared("data").resolve(), 1000)
        for name, case in (("2070 states", LARGE), ("timss2011", TIMSS))
        for side, tree in trees().items()
        if only in name
    }
    return pd.DataFrame(rows).T


IRT = """
data = kb.read_responses(sys.argv[1])
show(converged=kb.IRT(data.items, sys.argv[2]).fit(data, seed=1, progressbar=False).convergence.converged)
"""
MIRT = """
given <- commandArgs(TRUE)
suppressMessages(library(mirt))
answers <- read.csv(given[1])
cat(system.time(mirt(answers, 1, given[2], SE = TRUE, verbose = FALSE))[["elapsed"]])
"""


def irt():
    """Whole processes with warm caches. Ours has last fitted other data; the release has fitted the same."""
    rows, ecpe, lsat7 = {}, *(shared("data", name, "responses.csv").resolve() for name in ("ecpe", "lsat7"))
    process(ROOT, IRT, lsat7, "2PL")
    for family in ("2PL", "3PL"):
        seconds, done = timed(lambda f=family: subprocess.check_output(["Rscript", "-e", MIRT, ecpe, f], text=True))
        rows[f"ecpe {family}"] = process(ROOT, IRT, ecpe, family) | {"peer's process": seconds, "its fit": float(done)}
    release = min(process(trees()["release"], IRT, lsat7, "3PL")["process, s"] for _ in range(2))
    rows["lsat7 3PL"] = process(ROOT, IRT, lsat7, "3PL") | {"peer's process": release}
    return pd.DataFrame(rows).T


@cache
def stan_program():
    WORK.mkdir(exist_ok=True)
    shutil.copy2(ROOT / "models" / "blim.stan", WORK)
    command = ["make", "-C", os.environ["CMDSTAN"], "STANCFLAGS=--O1", "STAN_NO_RANGE_CHECKS=true", WORK / "blim"]
    subprocess.run(command, check=True, capture_output=True)
    return WORK / "blim"


def stan_draws(states, data, draws):
    """(chain, draw, parameter), and the seconds of warm-up and sampling."""
    counts = data.to_frame()[list(states.items)].value_counts()
    sizes = {"n_items": len(states.items), "n_states": len(states), "n_patterns": len(counts)}
    arrays = {"mastered": states.states.T, "answers": counts.index.to_frame().to_numpy(), "counts": counts.to_numpy()}
    program, given = stan_program(), WORK / "data.json"
    given.write_text(json.dumps(sizes | {name: values.tolist() for name, values in arrays.items()}))

    def chain(number):
        options = f"sample num_warmup=500 num_samples={draws} id={number} init=0.5 random seed=1 data file={given}"
        subprocess.run(
            [program, *options.split(), "output", f"file={WORK}/{number}.csv"], check=True, capture_output=True
        )

    with ThreadPoolExecutor(usable_cores()) as pool:
        seconds = timed(lambda: list(pool.map(chain, range(1, 5))))[0]
    tables = [pd.read_csv(WORK / f"{number}.csv", comment="#").filter(regex=r"\.") for number in range(1, 5)]
    return np.array(tables), seconds


def stan():
    """The least bulk ESS per second, under Dirichlet(1) and Beta(1, 3). DINA is the BLIM on its structure."""
    rows = {}
    for name, ours, theirs in (
        ("doignon_falmagne7", 8000, 4000),
        ("K9, 100,000 persons", 4000, 1000),
        ("probability", 8000, 3000),
        ("chess dst3", 3000, 1000),
        ("fraction_subtraction", 2000, 1000),
        ("ecpe", 2000, 1000),
    ):
        states, data = blim_case(name)
        fit = kb.BLIM(states, priors=FLAT).fit(data, draws=ours, **QUIET)
        draws, seconds = stan_draws(states, data, theirs)
        ess, r_hat = mixing(draws)
        means = np.concatenate([fit.idata["posterior"][x].mean(("chain", "draw")) for x in ("eta", "beta", "pi")])
        gap = np.abs(means - draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1))
        rows[name] = {"ours": ess_per_second(fit.idata, ["beta", "eta", "pi"])[0], "Stan": ess.min() / seconds}
        rows[name] |= {"its R-hat": r_hat.max(), "largest gap in SDs": gap.max()}
        print(name, rows[name], file=sys.stderr)
    table = pd.DataFrame(rows).T.eval("ratio = ours / Stan")
    table.loc["geometric mean", "ratio"] = np.exp(np.log(table["ratio"]).mean())
    return table


DEFAULT_FIT = """
fit, seconds = timed(lambda: model.fit(data, seed=1, progressbar=False))
"""


def large(only=""):
    script = LARGE + DEFAULT_FIT + "show(s=seconds, converged=fit.convergence.converged)"
    sides = {side: tree for side, tree in trees().items() if only in side}
    return pd.DataFrame({side: process(tree, script, shared("data").resolve(), 20_000) for side, tree in sides.items()})


def many_states():
    """Fifteen skills from file to report, beside ecpe; and 100,000 states up to the verdict."""
    q, answers = large_cases.fifteen_skills()
    WORK.mkdir(exist_ok=True)
    q.rename_axis("item").to_csv(WORK / "q.csv")
    answers.to_csv(WORK / "answers.csv", index=False)
    script = "from tests.large_cases import chains\nmodel, data = chains()" + DEFAULT_FIT
    rows = {
        "ecpe": fit_command(ROOT, *files_of("ecpe")),
        "15 skills": fit_command(ROOT, WORK / "answers.csv", "--skills", WORK / "q.csv"),
        "100,000 states": process(ROOT, script + "repr(fit); show(converged=fit.convergence.converged)"),
    }
    return pd.DataFrame(rows).T


def tenfold():
    """Each job for ten times the persons, as a multiple of its time and peak memory."""
    WORK.mkdir(exist_ok=True)
    skills, rows = files_of("ecpe")[2], {}
    dina = kb.DINA(kb.read_skill_map(skills))
    irt = kb.IRT(dina.items)
    classify = "seconds = timed(lambda: model.classify(data, {'beta': 0.1, 'eta': 0.1, 'pi': 1 / 2070}).to_frame())[1]"
    for size in (3000, 30_000):
        dina.simulate({"beta": 0.15, "eta": 0.4, "pi_profile": 1 / 8}, size, seed=0).write(WORK / "dina.csv")
        irt.simulate(irt.draw_params(0), size, seed=0).write(WORK / "irt.csv")
        classified = process(ROOT, f"{LARGE}{classify}; show(s=seconds)", shared("data").resolve(), size)
        rows[size] = pd.DataFrame(
            {
                "DINA, file to report": fit_command(ROOT, WORK / "dina.csv", "--skills", skills),
                "2PL, file to report": fit_command(ROOT, WORK / "irt.csv", "--model", "2PL"),
                "classifying on 2070 states": classified | {"process, s": classified["s"]},
            }
        ).T[["process, s", "peak GB"]]
    return pd.concat({"3,000 persons": rows[3000], "times": rows[30_000] / rows[3000]}, axis=1).astype(float)


def long_test(n_items=1000):
    """The memory of ridges() does not depend on the persons or the draws, so there are few of either."""
    script = """
model = kb.IRT([f"q{n}" for n in range(int(sys.argv[1]))])
data = model.simulate(model.draw_params(0), 100, seed=0)
fit = model.fit(data, seed=1, draws=6, tune=6, chains=2, target_accept=0.8, progressbar=False)
ridges, seconds = timed(fit.ridges)
show(**{"ridges, s": seconds, "flat directions": ridges.n_flat})
"""
    return pd.Series(process(ROOT, script, n_items))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {
        f.__name__: f for f in (command_line, classification, irt, stan, large, many_states, tenfold, long_test)
    }
    for section in sys.argv[1:] or sections:
        name, *arguments = section.split(":")
        started = time.perf_counter()
        table = sections[name](*arguments).to_string(float_format="{:.4g}".format)
        print(f"\n{section}, in {time.perf_counter() - started:.0f} s\n{table}", flush=True)
