"""Benchmarks: kstbayes beside the hand-written models in models/, as ratios from one run.

    KSTBAYES_SHARED=... python -m tests.benchmarks.run [SECTION ...]

The sections are sampling, groups, gdina, large_gdina, priors, gradient, lanes, process, analysis, reversed_item, scale,
cores and limits. For gdina, Rscript must be on the path, with the packages CDM and MASS.

Run it on an otherwise idle machine. Both sides use 4 chains and every core.
"""

import subprocess
import sys
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from numba import njit
from threadpoolctl import threadpool_limits

import kstbayes as kb
from kstbayes.graphs.build import sampling_model
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.likelihood.mixture import kernel_levels
from kstbayes.parameters.borrowing import BORROWED
from kstbayes.sampling.convergence import mixing
from kstbayes.sampling.gibbs.chain import Chain
from kstbayes.sampling.gibbs.table import plan_sweeps
from kstbayes.sampling.options import usable_cores
from models.blim import blim
from models.blim_groups import blim_groups
from models.cblim import cblim
from models.gdina import gdina as plain_gdina
from models.kst_irt import irt_with_abilities, kst_irt
from models.polim import polim
from tests.support import (
    FLAT,
    K9,
    K11,
    X_POLIM,
    X,
    expert_verdicts,
    python_output,
    refusals,
    responses,
    shared,
    skill_map,
    structure,
)

QUIET = {"seed": 1, "progressbar": False}
BLIM_CASES = {
    "doignon_falmagne7": ("doignon_falmagne7", "structure", "responses"),
    "probability": ("probability", "structure_K1", "responses_completers"),
    "chess dst3": ("chess", "structure_dst3", "responses"),
    "fraction_subtraction": ("fraction_subtraction", "structure", "responses"),
    "ecpe": ("ecpe", "structure", "responses"),
    "synthetic mid": ("synthetic", "structure_mid", "responses_mid"),
}


def blim_case(name):
    if name == "synthetic large":
        states = structure("synthetic", "structure_large")
        return states, even_data(states, 20_000)
    if name == "K9, 100,000 persons":
        return K9, kb.BLIM(K9).simulate(X, 100_000, seed=0)
    folder, states, data = BLIM_CASES[name]
    return structure(folder, states), responses(folder, data)


def even_data(states, n_persons):
    return kb.BLIM(states).simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / len(states)}, n_persons, seed=0)


def timed(call):
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def ess_per_second(tree, names):
    """The least bulk ESS of the parameters, over the time of warm-up and sampling, and the largest R-hat."""
    posterior = tree["posterior"]
    arrays = [posterior[name].to_numpy() for name in names if name in posterior]
    ess, r_hat = mixing(np.concatenate([x.reshape(*x.shape[:2], -1) for x in arrays], axis=2))
    return np.nanmin(ess) / posterior.attrs["sampling_time"], np.nanmax(r_hat)


def sample_plain(model, draws, names):
    """With one BLAS thread a chain. PyMC's default lets the chains fight for the cores, which would flatter us."""
    kept = [name for name in names if name in model.named_vars]
    options = {"chains": 4, "cores": usable_cores(), "blas_cores": None, "random_seed": 1, "quiet": True}
    with threadpool_limits(1):
        return pm.sample(draws, model=model, nuts_sampler="nutpie", var_names=kept, **options)


def sampling_cases():
    """Name, our model, the data, a function that builds the baseline, and the draws of each side."""
    for name, ours, theirs in (
        ("doignon_falmagne7", 8000, 4000),
        ("K9, 100,000 persons", 4000, 1000),
        ("probability", 8000, 3000),
        ("chess dst3", 3000, 1000),
    ):
        states, data = blim_case(name)
        yield name, kb.BLIM(states, priors=FLAT), data, lambda x, k=states: blim(x, k.states), ours, theirs
    for name in ("fraction_subtraction", "ecpe"):
        skills = skill_map(name)
        yield (
            f"{name} (DINA)",
            kb.DINA(skills, priors=FLAT),
            responses(name),
            lambda x, q=skills: cblim(x, q.to_frame()),
            2000,
            1000,
        )
    data = kb.PoLIM(K11).simulate(X_POLIM, 2000, seed=0)
    yield "K11 (PoLIM)", kb.PoLIM(K11, priors=FLAT), data, lambda x: polim(x, K11.states), 4000, 2000
    for name, family, free in (("lsat7", "4PL", "abcd"), ("ecpe", "2PL", "ab")):
        data = responses(name)
        yield (
            f"{name} ({family})",
            kb.IRT(data.items, family),
            data,
            lambda x, f=free: irt_with_abilities(x, free=f),
            2000,
            1000,
        )


def sampling(only=""):
    names, rows = ["beta", "eta", "pi", "error", "a", "b", "c", "d"], {}
    for name, model, data, build_plain, our_draws, their_draws in sampling_cases():
        if only not in name:
            continue
        ours, our_r_hat = ess_per_second(model.fit(data, draws=our_draws, **QUIET).idata, names)
        theirs, their_r_hat = ess_per_second(
            sample_plain(build_plain(data.to_frame().to_numpy()), their_draws, names), names
        )
        rows[name] = {
            "ours": ours,
            "baseline": theirs,
            "ratio": ours / theirs,
            "our R-hat": our_r_hat,
            "its R-hat": their_r_hat,
        }
        if "pi" in model.priors:
            rows[name]["default prior"] = ess_per_second(
                model.replace(priors=None).fit(data, draws=our_draws, **QUIET).idata, names
            )[0]
        print(name, rows[name], file=sys.stderr)
    table = pd.DataFrame(rows).T
    table.loc["geometric mean of the first six", "ratio"] = np.exp(np.log(table["ratio"][:6]).mean())
    return table


def groups(only=""):
    """The same persons whole and split at random: the time of a default fit, and the ESS per second of the split."""
    names, rows = ["beta", "eta", "pi"], {}
    for name, draws in (("doignon_falmagne7", 2000), ("probability", 2000), ("chess dst3", 500), ("ecpe", 500)):
        if only not in name:
            continue
        states, data = blim_case(name)
        table, group = data.to_frame(), np.random.default_rng(0).integers(2, size=len(data))
        split, model = kb.Responses(table.assign(group=group), group="group"), kb.BLIM(states)
        seconds = [
            [timed(partial(model.fit, own, seed=seed, progressbar=False))[0] for own in (data, split)]
            for seed in range(8)
        ]
        one, two = np.median(seconds[1:], axis=0)
        ours, default = (
            ess_per_second(own.fit(split, draws=4000, **QUIET).idata, names)[0]
            for own in (model.replace(priors=FLAT), model)
        )
        # Under the default prior, which is sparse, the baseline does not converge on larger structures.
        theirs, r_hat = ess_per_second(sample_plain(blim_groups(table, group, states.states), draws, names), names)
        rows[name] = {"one, s": one, "two / one": two / one, "ours": ours, "baseline": theirs, "its R-hat": r_hat}
        rows[name] |= {"ratio": ours / theirs, "default prior": default}
        if name == "doignon_falmagne7":
            plain = blim_groups(table, group, states.states, concentration=None, borrowed=BORROWED)
            theirs, r_hat = ess_per_second(sample_plain(plain, draws, names), names)
            rows[name] |= {"ratio, default prior": default / theirs, "its R-hat, default prior": r_hat}
        print(name, rows[name], file=sys.stderr)
    table = pd.DataFrame(rows).T
    table.loc["geometric mean", "ratio"] = np.exp(np.log(table["ratio"]).mean())
    return table


CDM_FIT = """
files <- commandArgs(TRUE)
answers <- read.csv(files[1])
q <- read.csv(files[2], row.names = 1)
cat(median(replicate(5, system.time(CDM::gdina(answers, q, progress = FALSE))[["elapsed"]])))
"""


def gdina():
    """G-DINA on ecpe: a default fit against CDM's, and the ESS per second against models/."""
    skills, data, names = skill_map("ecpe"), responses("ecpe"), ["success", "pi", "pi_profile"]
    model, files = kb.GDINA(skills), [shared("data", "ecpe", f"{name}.csv") for name in ("responses", "qmatrix")]
    fits = [timed(partial(model.fit, data, seed=seed, progressbar=False)) for seed in range(8)][1:]
    printed = subprocess.run(["Rscript", "-e", CDM_FIT, *files], capture_output=True, text=True, check=True).stdout
    seconds, cdm = np.median([own for own, _ in fits]), float(printed.split()[-1])
    ours, default = (
        ess_per_second(own.fit(data, draws=2000, **QUIET).idata, names)[0]
        for own in (model.replace(priors=FLAT), model)
    )
    theirs, r_hat = ess_per_second(sample_plain(plain_gdina(data.to_frame(), skills.to_frame()), 1000, names), names)
    row = {"fit, s": seconds, "converged": np.mean([fit.convergence.converged for _, fit in fits]), "CDM, s": cdm}
    row |= {"fit / CDM": seconds / cdm, "ours": ours, "baseline": theirs}
    return pd.Series(row | {"its R-hat": r_hat, "ratio": ours / theirs, "default prior": default})


def large_gdina():
    """Saturated G-DINA on fraction_strategies, with 217 parameters: default fits, and the last one's analyses."""
    model, data = kb.GDINA(skill_map("fraction_strategies")), responses("fraction_strategies")
    runs = [timed(partial(model.fit, data, seed=seed, progressbar=False)) for seed in range(3)]
    seconds, fits = zip(*runs, strict=True)
    row = {"fastest fit, s": min(seconds), "slowest fit, s": max(seconds)}
    row |= {"converged": np.mean([fit.convergence.converged for fit in fits])}
    return pd.Series(row | {"rules, s": timed(fits[-1].rules)[0], "effects, s": timed(fits[-1].effects)[0]})


def priors():
    """Medians over seeds, because each fit chooses its own sweeps per draw."""
    rows = {}
    for name, draws, n_seeds in (("chess dst3", 3000, 9), ("synthetic mid", 1000, 3)):
        states, data = blim_case(name)
        speeds, converged = np.empty((n_seeds, 2)), True
        for seed, side in np.ndindex(speeds.shape):
            fit = kb.BLIM(states, priors=(FLAT, None)[side]).fit(data, draws=draws, seed=seed, progressbar=False)
            speeds[seed, side] = ess_per_second(fit.idata, ["beta", "eta", "pi", "alpha"])[0]
            converged &= side == 0 or fit.convergence.converged
        flat, default = np.median(speeds, axis=0)
        ratios = speeds[:, 1] / speeds[:, 0]
        rows[name] = {
            "Dirichlet(1)": flat,
            "default": default,
            "ratio": np.median(ratios),
            "least": ratios.min(),
            "most": ratios.max(),
            "converged": converged,
        }
    return pd.DataFrame(rows).T


def seconds_per_gradient(model):
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    point = np.concatenate([model.initial_point()[var.name].ravel() for var in model.continuous_value_vars])
    function(point)
    repeats = max(2, int(0.3 / timed(lambda: function(point))[0]))
    return min(timed(lambda: [function(point) for _ in range(repeats)])[0] for _ in range(3)) / repeats


def gradient():
    rows = {}
    with threadpool_limits(1):
        for name in ("fraction_subtraction", "ecpe", "synthetic mid", "synthetic large", "ecpe (2PL)"):
            states, data = blim_case(name.split(" (")[0])
            model = kb.IRT(data.items) if "2PL" in name else kb.BLIM(states, priors=FLAT)
            spec, patterns = model.spec.bind(data)
            plain = (
                kst_irt(data.to_frame(), free="ab", n_nodes=spec.population.n_nodes)
                if "2PL" in name
                else blim(data.to_frame(), states.states)
            )
            ours, theirs = seconds_per_gradient(sampling_model(spec, patterns)), seconds_per_gradient(plain)
            rows[name] = {"ours, ms": 1000 * ours, "baseline, ms": 1000 * theirs, "ratio": theirs / ours}
    return pd.DataFrame(rows).T


OUR_PROCESS = """
import sys, kstbayes as kb
fit = kb.BLIM(kb.read_structure(sys.argv[1])).fit(kb.read_responses(sys.argv[2]), seed=1, progressbar=False)
print(fit.convergence.converged and "pi" in fit.idata["posterior"])
"""
PLAIN_PROCESS = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # threadpool_limits would miss SciPy's BLAS, which loads later here
import pandas as pd, pymc as pm
from models.blim import blim
frame = pd.read_csv(sys.argv[2])
counts = frame.pop("count") if "count" in frame else None
with blim(frame, pd.read_csv(sys.argv[1]), counts=counts):
    length = {"draws": 5, "tune": 5} if "warm-up" in sys.argv else {}
    cores = {"cores": os.cpu_count(), "blas_cores": None}
    pm.sample(chains=4, nuts_sampler="nutpie", random_seed=1, quiet=True, **cores, **length)
"""


def process(only=""):
    rows = {}
    for name in (name for name in ("doignon_falmagne7", "fraction_subtraction") if only in name):
        files = [shared("data", name, f"{file}.csv") for file in ("structure", "responses")]

        def run(script, *flags, files=files):
            return python_output("-c", script, *files, *flags)

        run(OUR_PROCESS), run(PLAIN_PROCESS, "warm-up")  # fill both caches
        (ours, printed), (theirs, _) = timed(lambda: run(OUR_PROCESS)), timed(lambda: run(PLAIN_PROCESS))
        rows[name] = {"ours, s": ours, "baseline, s": theirs, "share": ours / theirs, "converged": printed[0]}
    return pd.DataFrame(rows).T


def analysis():
    rows = {}
    kb.BLIM(K9).fit(even_data(K9, 100), **QUIET).loo()  # imports and compiled code are paid for once
    for name in list(BLIM_CASES)[:5]:
        states, data = blim_case(name)
        seconds = pd.DataFrame(index=range(7), columns=["fit", "summary", "ridges", "loo"], dtype=float)
        for seed in seconds.index:  # a fit's length depends on the sweeps per draw that it chooses
            fitting, fit = timed(partial(kb.BLIM(states).fit, data, seed=seed, progressbar=False))
            seconds.loc[seed] = [fitting, *(timed(getattr(fit, step))[0] for step in seconds.columns[1:])]
        shares = seconds.drop(columns="fit").div(seconds["fit"], axis=0)
        again = kb.BLIM(states).fit_from(data, fit.idata)
        tracemalloc.start()
        again.summary(), again.ridges(), again.loo()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        cube = 8 * 4000 * len(fit._posterior.patterns.values) * len(states)
        rows[name] = {
            "fit, s": seconds["fit"].median(),
            **shares.median(),
            "largest summary": shares["summary"].max(),
            "peak MB": peak / 1e6,
            "draws x patterns x states, MB": cube / 1e6,
        }
    return pd.DataFrame(rows).T


@njit(fastmath=True)
def plain_forward_pass(weights, emission, levels, nodes, rows):
    """The kernel's chunk tables in ordinary loops, which Numba is left to vectorise."""
    factors, table = np.empty((*emission.shape[::2], len(weights))), np.ones((len(nodes), len(weights)))
    for q, r, c in np.ndindex(factors.shape):
        factors[q, r, c] = emission[q, levels[q, c], r]
    for node in range(1, len(nodes)):
        own, parent, factor = table[node], table[nodes[node, 0]], factors[nodes[node, 1], nodes[node, 2]]
        for c in range(len(weights)):
            own[c] = parent[c] * factor[c]
    logged, joint = np.empty(len(rows)), np.empty(len(weights))
    for p in range(len(rows)):
        for c in range(len(weights)):
            joint[c] = weights[c]
        for node in rows[p]:
            row = table[node]
            for c in range(len(weights)):
                joint[c] *= row[c]
        mass = 0.0
        for c in range(len(weights)):
            mass += joint[c]
        logged[p] = np.log(mass)
    return logged


def lanes():
    """What the kernel's explicit vectors buy: the time of all patterns' probabilities without them, and with them."""
    rows = {}
    for name in ("fraction_subtraction", "chess dst3", "ecpe", "synthetic mid"):
        states, data = blim_case(name)
        spec, patterns = kb.BLIM(states).spec.bind(data)
        mixture, chunks = (
            spec.mixture(spec.draw_prior(np.random.default_rng(0), 200)),
            plan_chunks(patterns.values, len(states)),
        )

        def plain(mixture=mixture, chunks=chunks):
            levels = kernel_levels(mixture.levels)
            return [
                plain_forward_pass(*own, levels, *chunks) for own in zip(mixture.weights, mixture.emission, strict=True)
            ]

        ours = partial(mixture.log_probabilities, chunks)
        np.testing.assert_allclose(plain(), ours())
        with_lanes, without = np.min([[timed(ours)[0], timed(plain)[0]] for _ in range(9)], axis=0)
        rows[name] = {"states": len(states), "ratio": without / with_lanes}
    return pd.DataFrame(rows).T


def reversed_item():
    """A default fit with one item scored the wrong way round, against that of the clean answers."""
    model = kb.DINA(kb.SkillMap({item: ["x" if item < "d" else "y"] for item in "abcdef"}))
    clean = model.simulate({"beta": 0.1, "eta": 0.1, "pi_profile": 0.25}, 500, seed=1).to_frame()
    model.fit(clean, **QUIET)  # loads the compiled code
    runs = [
        [timed(partial(model.fit, data, seed=seed, progressbar=False)) for data in (clean, clean.assign(f=1 - clean.f))]
        for seed in range(12)
    ]
    ratios = [slower / seconds for (seconds, _), (slower, _) in runs]
    converged = all(fit.convergence.converged for _, (_, fit) in runs)
    return pd.Series({"median ratio": np.median(ratios), "largest ratio": max(ratios), "converged": converged})


def sweep_cost(states, n_persons):
    spec, patterns = kb.BLIM(states, priors=FLAT).spec.bind(even_data(states, n_persons))
    rng = np.random.default_rng(0)
    tracemalloc.start()
    plan = plan_sweeps(spec, patterns)
    chain = Chain(plan, plan.dispersed_start(rng), rng)
    chain.advance(1, 20)
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([min(timed(lambda: chain.advance(1, 50))[0] for _ in range(5)), memory])


def scale():
    space = structure("synthetic", "structure_large")

    def part_of_space(size):
        inner = np.random.default_rng(0).permutation([s for s in space if len(set(s)) == 2])[: size - 2]
        return kb.KnowledgeStructure(["0" * 30, *inner, "1" * 30], space.items)

    tiny, small, large = map(part_of_space, (20, 200, 2000))
    sweep_cost(small, 10)
    base = sweep_cost(small, 2000)
    ratios = {
        "sweep: 20,000 persons against 2,000": sweep_cost(small, 20_000) / base,
        "sweep: 200 states against 20": base / sweep_cost(tiny, 2000),
        "sweep: 2,000 states against 200": sweep_cost(large, 2000) / base,
    }
    rows = {name: {"time": ratio[0], "memory": ratio[1]} for name, ratio in ratios.items()}
    samples = [kb.BLIM(K9).simulate(X, n, seed=0) for n in (1000, 1_000_000)]
    kb.BLIM(K9).fit(samples[0], **QUIET)  # loads the compiled code
    fits = [timed(lambda x=data: kb.BLIM(K9).fit(x, **QUIET)) for data in samples]
    rows["K9: 1,000,000 persons against 1000"] = {
        "time": fits[1][0] / fits[0][0],
        "converged": fits[1][1].convergence.converged,
    }
    return pd.DataFrame(rows).T


def cores():
    """Two chains on two cores against one. More busy cores than were asked for would show oversubscription."""
    data, rows = responses("ecpe"), {}
    for name, model, thin in (("Gibbs", kb.DINA(skill_map("ecpe")), 15), ("NUTS", kb.IRT(data.items), 2)):

        def run(n_cores, model=model, thin=thin):
            busy = time.process_time()
            seconds, fit = timed(lambda: model.fit(data, chains=2, cores=n_cores, thin=thin, **QUIET))
            return fit.idata["posterior"].attrs["sampling_time"], (time.process_time() - busy) / seconds

        run(2)  # compiles
        (one, busy_one), (two, busy_two) = np.median([[run(1), run(2)] for _ in range(3)], axis=0)
        rows[name] = {"time": two / one, "busy cores of 1": busy_one, "busy cores of 2": busy_two}
    return pd.DataFrame(rows).T


def limits():
    bases = expert_verdicts()
    return pd.Series(
        {
            "slowest refusal, s": max(seconds for seconds, _ in refusals()),
            "expert bases: most states": bases["states"].max(),
            "expert bases: slowest verdict, s": bases["seconds"].max(),
            "expert bases: peak GB": bases["peak GB"].max(),
        }
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    pd.set_option("display.max_colwidth", None)
    functions = (
        sampling,
        groups,
        gdina,
        large_gdina,
        priors,
        gradient,
        lanes,
        process,
        analysis,
        reversed_item,
        scale,
        cores,
        limits,
    )
    sections = {f.__name__: f for f in functions}
    for section in sys.argv[1:] or sections:
        name, *arguments = section.split(":")  # such as sampling:chess
        print(f"\n{section}\n{sections[name](*arguments).to_string(float_format='{:.4g}'.format)}", flush=True)
