"""Reference files, running examples, and brute-force oracles that share no code with the package."""

import itertools
import json
import os
import subprocess
import sys
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import kstbayes as kb
from kstbayes.sampling.gibbs import table
from kstbayes.tradeoffs.level_moves import LevelMove

ROOT = Path(__file__).parents[1]


def shared(*parts):
    folder = os.environ.get("KSTBAYES_SHARED")
    if not folder or not Path(folder, "reference").is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("set KSTBAYES_SHARED to the folder with the reference data, which cannot be in the repository")
    return Path(folder, *parts)


def reference(name):
    return json.loads(shared("reference", f"{name}.json").read_text())


def theory(key):
    return json.loads((ROOT / "tests" / "theory.json").read_text())[key]


def responses(name, file="responses"):
    return kb.read_responses(shared("data", name, f"{file}.csv"))


def structure(name, file="structure"):
    return kb.read_structure(shared("data", name, f"{file}.csv"))


def skill_map(name, file="qmatrix"):
    return kb.read_skill_map(shared("data", name, f"{file}.csv"))


@cache
def blim_fit(name, file="structure", data="responses"):
    return kb.BLIM(structure(name, file)).fit(responses(name, data), seed=1, progressbar=False)


def by(labels, values):
    return dict(zip(labels, values, strict=True))


def letters(n):
    return "abcdefghijklmnopqrstuvwxyz"[:n]


def space(*states):
    return kb.KnowledgeStructure(states, letters(len(states[0])))


def q_matrix(rows):
    """From words such as "10 01 11"."""
    cells = [list(map(int, row)) for row in rows.split()]
    return pd.DataFrame(cells, list(letters(len(cells))), list("stuvwxy"[: len(cells[0])]))


K9 = space("00000", "10000", "01000", "11000", "11100", "11010", "11110", "11101", "11111")
K6 = space("000", "100", "010", "110", "101", "111")
K11 = kb.PolytomousStructure(
    ["00000", "01000", "10000", "11000", "11010", "11100", "11110", "11101", "11111", "11102", "11112"],
    ["q1", "q2", "q3", "q4", "q5"],
)
RATES = {"beta": by("abcde", (0.1, 0.15, 0.1, 0.2, 0.1)), "eta": by("abcde", (0.1, 0.2, 0.05, 0.1, 0.15))}
X = RATES | {"pi": by(K9.labels, (0.1, 0.15, 0.1, 0.05, 0.15, 0.1, 0.1, 0.1, 0.15))}
X_SLM = RATES | {"g": by("abcde", (0.8, 0.7, 0.6, 0.5, 0.4))}
X_POLIM = {
    "error": {
        "q1": [[0.9, 0.1], [0.1, 0.9]],
        "q2": [[0.8, 0.2], [0.15, 0.85]],
        "q3": [[0.95, 0.05], [0.1, 0.9]],
        "q4": [[0.9, 0.1], [0.2, 0.8]],
        "q5": [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.05, 0.15, 0.8]],
    },
    "pi": by(K11.labels, (0.1, 0.1, 0.1, 0.1, 0.05, 0.1, 0.1, 0.1, 0.05, 0.1, 0.1)),
}
DENSE_Q = kb.SkillMap.densified(K9, "stuvw")
K11_SKILLS = kb.PolytomousSkillMap(
    {"q1": [[], "s"], "q2": [[], "t"], "q3": [[], [*"stu"]], "q4": [[], [*"stv"]], "q5": [[], [*"stuw"], [*"stuwx"]]},
    "stuvwx",
)
FLAT = {"pi": kb.priors.Dirichlet(1)}


def vector(mapping):
    return np.array(list(mapping.values()))


def random_structure(rng, n_items):
    """Half are graded in some items, half are arbitrary."""
    items = letters(n_items)
    if rng.random() < 0.5:
        pairs = [pair for pair in itertools.combinations(items, 2) if rng.random() < 0.35]
        return kb.KnowledgeStructure.from_prerequisites(pairs, items)
    inner = list(itertools.product((0, 1), repeat=n_items))[1:-1]
    kept = [row for row in inner if rng.random() < 0.35]
    return kb.KnowledgeStructure([(0,) * n_items, *kept, (1,) * n_items], items)


def random_learning_space(rng, n_items):
    """All unions of the starts of a few random learning orders."""
    orders = [rng.permutation(n_items) for _ in range(rng.integers(1, 5))]
    return kb.KnowledgeStructure.from_basis([order <= k for order in orders for k in range(n_items)], letters(n_items))


def random_params(rng, states):
    rates = {name: by(states.items, rng.uniform(0.03, 0.3, len(states.items))) for name in ("beta", "eta")}
    return rates | {"pi": by(states.labels, rng.dirichlet(np.full(len(states), 3.0)))}


def matrices(params):
    if "error" in params:
        return [np.array(matrix) for matrix in params["error"].values()]
    return [
        np.array([[1 - e, e], [b, 1 - b]]) for b, e in zip(*(vector(params[k]) for k in ("beta", "eta")), strict=True)
    ]


def learning_pi(states, g):
    known, pi = set(states.labels), {}
    for state in states.labels:
        ready = [state[:q] + "1" + state[q + 1 :] in known for q in range(len(state))]
        pi[state] = np.prod([p if d == "1" else 1 - p if r else 1 for p, d, r in zip(g, state, ready, strict=True)])
    return pi


def enumerated(params, states=None):
    """The probability of every complete pattern, as an array with an axis for each item."""
    pi = params["pi"] if "pi" in params else learning_pi(states, vector(params["g"]))
    total, rows = 0, matrices(params)
    for state, weight in pi.items():
        term = np.array(weight)
        for matrix, level in zip(rows, state, strict=True):
            term = np.multiply.outer(term, matrix[int(level)])
        total = total + term
    return total


def probability(model, params, pattern):
    return np.exp(model.log_likelihood(kb.Responses([pattern], items=model.items, missing=["?"]), params))


def with_gaps(data, share=0.15, seed=0):
    frame = data.to_frame()
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def in_booklets(frame, *booklets):
    """The persons take the booklets, each a collection of items, in turn."""
    given = np.array([[item in booklet for item in frame] for booklet in booklets])
    return frame.where(given[np.arange(len(frame)) % len(booklets)])


def log_density(pymc_model, values):
    """On the natural scale, without any transform's Jacobian."""
    import pymc as pm

    bare = pm.model.transform.conditioning.remove_value_transforms(pymc_model)
    evaluate = bare.compile_logp(mode="FAST_COMPILE")
    return np.array([evaluate({rv.name: point[rv.name] for rv in bare.free_RVs}) for point in values])


def tree_at(params, chains=2, draws=4):
    """A posterior that repeats one point."""
    dims = {"pi": "state", "pi_profile": "profile", "theta": "person"}
    arrays = {name: xr.DataArray(pd.Series(x).rename_axis(dims.get(name, "item"))) for name, x in params.items()}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(arrays).expand_dims(chain=chains, draw=draws)})


@contextmanager
def short_run():
    """For fits that check wiring and are too short to converge."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kb.ConvergenceWarning)
        yield


def python_output(*arguments):
    """The lines that a fresh Python process prints."""
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def refusals():
    """The seconds and the message of each oversized attempt."""
    return [(float(line.partition(" ")[0]), line.partition(" ")[2]) for line in python_output("-m", "tests.oversized")]


def expert_verdicts():
    """For each expert basis in turn, its states, the seconds to its verdict, and the process's peak memory so far."""
    script = """
import re, sys, time
import kstbayes as kb
for path in sys.argv[1:]:
    started = time.perf_counter()
    space = kb.read_basis(path)
    assert "identified" in repr(kb.BLIM(space).identifiability())
    peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]  # getrusage would count the parent too
    print(len(space), time.perf_counter() - started, int(peak) * 1024 / 1e9)
"""
    files = list(reference("expert_bases")["bases"])
    lines = python_output("-c", script, *(shared("data", "expert_bases", file) for file in files))
    return pd.DataFrame([line.split() for line in lines], files, ["states", "seconds", "peak GB"]).astype(float)


def without_determinant():
    """Within this context the Gibbs sampler is deliberately wrong: its ridge moves lack their determinant."""
    correct = table.move_plan

    def wrong(*arguments):
        plan = correct(*arguments)
        plan.rows[:, 2] = np.diff(plan.pair_start)  # as many free rates as pairs makes the determinant 1
        return plan

    return mock.patch.object(table, "move_plan", wrong)


class Steeper(LevelMove):
    """A deliberately wrong move, in which the states' exponent is a fifth too large."""

    def moved_pairs(self, step, pi, t):
        return super().moved_pairs(step, pi, 1.2 * t)


def miswritten(wrong, move):
    """A level move as the subclass `wrong` computes it."""
    return wrong(move.name, move.pivot, move.step, move.n_free, move.restrictions)


def assert_same_posterior(first, second, labels=None):
    """Means and SDs agree within 4.5 Monte Carlo standard errors, which chance exceeds once in 100,000."""
    a, b = (x.summary() if isinstance(x, kb.Fit) else x for x in (first, second))
    labels = a.index[a["status"] != "fixed"] if labels is None else labels
    a, b = a.loc[labels], b.loc[labels]
    error = np.sqrt(a["sd"] ** 2 / a["ess_bulk"] + b["sd"] ** 2 / b["ess_bulk"])
    z = (a["mean"] - b["mean"]) / error
    assert len(z) and z.abs().max() < 4.5, z.sort_values()
    # The standard error of an SD is about that of the mean for tails as heavy as an exponential's, times sqrt(2).
    spread = (a["sd"] - b["sd"]) / (np.sqrt(2) * error)
    assert spread.abs().max() < 4.5, spread.sort_values()


def by_walks():
    """Within this context, single persons walk between the states of any model that allows it."""
    return mock.patch("kstbayes.sampling.gibbs.run.plan_sampling", table._WalkPlan)
