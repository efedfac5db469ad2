"""Calibration of every family and sampler, and coverage at fixed true values.

    KSTBAYES_SHARED=... python -m tests.benchmarks.validate [SECTION ...]

The sections are gibbs, walks, nuts, determinant, coverage, hard, widths, crests, evidence, rules and omissions.
The studies' replicates are kept in kstbayes-studies/, so an interrupted run resumes.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from loky import get_reusable_executor
from scipy import special, stats

import kstbayes as kb
from kstbayes.evaluation.ignorability import omitters_z
from kstbayes.ridges.diagnosis import diagnose
from kstbayes.spec.params import read_params, write_params
from kstbayes.tradeoffs.level_moves import LevelMove
from tests import hard_cases
from tests.support import (
    DENSE_Q,
    K9,
    K11,
    Steeper,
    X,
    by,
    by_walks,
    letters,
    miswritten,
    q_matrix,
    random_structure,
    responses,
    short_run,
    skill_map,
    structure,
    without_determinant,
)

FIRST_SEED = 10_000  # the limits of the guard and of the crests were set on lower seeds
CONJUGATE = {
    "BLIM": kb.BLIM(K9),
    "DINA": kb.DINA(DENSE_Q),
    "DINO": kb.DINO(DENSE_Q),
    "PoLIM": kb.PoLIM(K11),
    "polytomous CBLIM": kb.CBLIM(hard_cases.skill_levels_at_their_bounds().model.skill_map),
    "SLM": kb.SLM(K9),
    "G-DINA": kb.GDINA(q_matrix("100 010 110 110 111")),
}
BY_NUTS = {
    "independent skills": kb.DINA(DENSE_Q, population="independent"),
    "higher-order skills": kb.DINA(DENSE_Q, [("s", "u")], population="higher-order"),
    "ACDM, LLM and R-RUM": kb.GDINA(q_matrix("100 010 110 011 111"), rule=by("cde", ("LLM", "RRUM", "ACDM"))),
    "MissBLIM": kb.MissBLIM(K9),
    "flexible 2PL": kb.IRT("abcde", ability="flexible"),
    "2PL": kb.IRT("abcde"),
    "4PL": kb.IRT("abcde", "4PL"),
    "1PL-GS, probit": kb.IRT("abcde", "1PL-GS", "probit"),
    "KST-IRT 4PL": kb.KSTIRT(K9),
    "1PL-GS, fixed abilities": kb.IRT("abcde", "1PL-GS", ability="fixed"),
}


def figures(study):
    worst = study.table["p"].idxmin()
    print(study.sentences(), file=sys.stderr)
    return {
        "replicates": len(study.ranks),
        "quantities": len(study.table),
        "least p": study.table.loc[worst, "p"],
        "of": worst,
        "p of log-likelihood": study.table.loc["log_likelihood", "p"],
        "passed": study.passed,
    }


def gibbs(only=""):
    # With few persons for each state, the sweep also moves groups between neighbouring states.
    wide = kb.BLIM(kb.KnowledgeStructure.from_prerequisites([("a", "b"), ("c", "d")], "abcdef"))
    models = {name: own for name, own in (CONJUGATE | {"BLIM, 36 states": wide}).items() if re.search(only, name)}
    return pd.DataFrame(
        {name: figures(kb.studies.calibrate(model, 100, 300, sampler="gibbs")) for name, model in models.items()}
    ).T


def nuts(only="", replicates=100):
    rows = {}
    for name, model in (CONJUGATE | BY_NUTS).items():
        if not re.search(only, name):
            continue
        # Fixed abilities add the slow directions of their scale and of two exact ridges.
        n_persons, thin = (40, 6) if "fixed" in name else (100, 1)
        options = {"sampler": "nuts", "chains": 1, "draws": 500, "tune": 300, "target_accept": 0.9, "thin": thin}
        rows[name] = figures(kb.studies.calibrate(model, n_persons, int(replicates), **options))
    return pd.DataFrame(rows).T


def walks():
    """The walks of single persons, on models that are small enough for many replicates."""
    models = {name: CONJUGATE[name] for name in ("BLIM", "DINA", "PoLIM", "G-DINA")}
    models["BLIM, 36 states"] = kb.BLIM(kb.KnowledgeStructure.from_prerequisites([("a", "b"), ("c", "d")], "abcdef"))
    with by_walks(), ThreadPoolExecutor(2) as pool:
        options = {"executor": pool, "directory": None}
        return pd.DataFrame(
            {name: figures(kb.studies.calibrate(x, 100, 300, **options)) for name, x in models.items()}
        ).T


def determinant():
    """A deliberately wrong sampler, which calibration must catch."""
    with without_determinant(), ThreadPoolExecutor(1) as pool:
        return pd.Series(figures(kb.studies.calibrate(kb.BLIM(K9), 100, 300, executor=pool, directory=None)))


def coverage(only=""):
    tables = {}
    for name, states, replicates in (("K9", K9, 200), ("mid", structure("synthetic", "structure_mid"), 30)):
        for population in ("equal", "sparse") if only in name else ():

            def truth(rng, states=states, population=population):
                n_items, n_states = len(states.items), len(states)
                pi = np.full(n_states, 1 / n_states) if population == "equal" else rng.dirichlet(np.full(n_states, 0.2))
                rates = {"beta": rng.uniform(0.02, 0.15, n_items), "eta": rng.uniform(0.02, 0.25, n_items)}
                return {key: by(states.items, x) for key, x in rates.items()} | {"pi": by(states.labels, pi)}

            for n_persons in (200, 2000):
                options = {"thin": 15} if name == "mid" else {}
                study = kb.studies.recover(kb.BLIM(states), truth, n_persons, replicates, **options)
                tables[name, population, n_persons] = study.table
                print(name, population, n_persons, study, file=sys.stderr)
    table = pd.concat(tables)
    cells = table["coverage"].map("{:.2f}".format) + table["ordinary_coverage"].map(" ({:.2f})".format)
    return cells.unstack(["kind", "where"], sort=False)


def hard_replicate(case, seed):
    return case().replicate(seed, cores=1)


def hard(only="", replicates=None):
    """Coverage quantity by quantity, in the cases that are built to break it."""
    table = {}
    for case, size in (dict.fromkeys(hard_cases.BY_GIBBS, 100) | dict.fromkeys(hard_cases.BY_NUTS, 30)).items():
        if not re.search(only, case.__name__):
            continue
        seeds = range(FIRST_SEED, FIRST_SEED + int(replicates or size))
        rows = pd.concat(get_reusable_executor().map(partial(hard_replicate, case), seeds))
        by_label = rows.groupby(level=0)[["is_covered", "is_covered_ordinarily"]].mean()
        watched, identified = by_label.loc[case().watched], rows.query("status == 'identified'")["is_covered"]
        often = identified.groupby(level=0).agg(["mean", "size"]).query(f"size >= {len(seeds) / 2}")["mean"]
        table[case.__name__] = {
            "replicates": len(seeds),
            "converged": rows["has_converged"].mean(),
            "least watched": watched["is_covered"].min(),
            "ordinary": watched["is_covered_ordinarily"].min(),
            "least of all": by_label["is_covered"].min(),
            "of": by_label["is_covered"].idxmin(),
            "identified share": len(identified) / len(rows),
            "identified covered": identified.mean(),
            "least identified": often.min(),
        }
        print(case.__name__, table[case.__name__], watched.round(3).to_string(), sep="\n", file=sys.stderr, flush=True)
    return pd.DataFrame.from_dict(table, orient="index")


def widths():
    """What the guard costs where the ordinary intervals are right."""
    even = kb.BLIM(K9).simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / 9}, 1000, seed=0)
    rows = {}
    for name, model, data in (("ecpe", kb.DINA(skill_map("ecpe")), responses("ecpe")), ("K9", kb.BLIM(K9), even)):
        posterior = model.fit(data, seed=1, progressbar=False)._posterior
        guarded, unguarded = (np.diff(x, axis=0) for x in (posterior.guarded(0.94).interval, posterior.spanning(0.94)))
        is_identified = posterior.status[posterior.spec.mask_of_kinds("beta", "eta")] == "identified"
        rows[name] = {
            "width ratio": guarded.mean() / unguarded.mean(),
            "rates identified": is_identified.mean(),
        }
    return pd.DataFrame(rows).T


def graded_blim(rng):
    while not (states := random_structure(rng, 6)).graded_steps:
        pass
    return kb.BLIM(states)


CREST_CASES = {
    "BLIM, K9": (lambda rng: kb.BLIM(K9), (30, 200, 2000), 15),
    "BLIM, random structures": (graded_blim, (100, 2000), 10),
    "DINA": (lambda rng: kb.DINA(DENSE_Q), (100, 2000), 10),
    "PoLIM, K11": (lambda rng: kb.PoLIM(K11), (100, 2000), 10),
    "SLM, K9": (lambda rng: kb.SLM(K9), (100, 2000), 10),
    "1PL-G, fixed abilities": (lambda rng: kb.IRT(letters(10), "1PL-G", ability="fixed"), (60,), 10),
    "1PL-G": (lambda rng: kb.IRT(letters(6), "1PL-G"), (500, 5000), 5),
    "3PL": (lambda rng: kb.IRT(letters(6), "3PL"), (500, 5000), 5),
}


def crest_replicate(name, n_persons, seed):
    model = CREST_CASES[name][0](np.random.default_rng(seed))
    spec = model.spec.with_persons(range(n_persons))
    truth = read_params(spec, model.draw_params(seed, n_persons))
    # The prior's largest error rates leave items that measure nothing, and chains that take minutes.
    truth["error"] = 0.6 * truth["error"] + 0.4 * np.eye(spec.measurement.n_responses) * spec.measurement.rates.exists
    data = model.simulate(write_params(spec, truth), n_persons, seed)
    with short_run():
        fit = model.fit(data, seed=seed, cores=1, progressbar=False)
    ridges = fit.ridges()
    right = pd.concat([ridges.table, ridges.near])
    row = {"fits": 1, "curves": len(right), "failed": not ridges.passed, **right["evidence"].value_counts()}
    row |= {"counted": ridges.n_seen is not None, "miscounted": ridges.n_seen not in (None, ridges.n_predicted)}
    if all(isinstance(move, LevelMove) for move in ridges.moves):
        wrong = diagnose(fit._posterior, [miswritten(Steeper, move) for move in ridges.moves]).table
        row |= wrong["evidence"].value_counts().add_prefix("wrong: ").to_dict()
    if row["failed"] or row["miscounted"]:
        print(name, n_persons, seed, ridges.sentences()[0], right[["gap", "evidence"]], file=sys.stderr, flush=True)
    return row | {"largest gap": right["gap"].max()}


def crests(only=""):
    """The ridge diagnosis of right curves, and of curves whose exponent is 20% off, at true values from the prior."""
    table = {}
    for name, (_, sizes, replicates) in CREST_CASES.items():
        for n_persons in sizes if re.search(only, name) else ():
            seeds = [FIRST_SEED + n_persons + offset for offset in range(replicates)]
            rows = pd.DataFrame(get_reusable_executor().map(partial(crest_replicate, name, n_persons), seeds))
            table[name, n_persons] = rows.sum().astype(float)
            table[name, n_persons]["largest gap"] = rows["largest gap"].max()
    return pd.DataFrame(table).T.fillna(0)


def evidence_replicate(eta, n_beginners, seed):
    """The extended model's draws are those of the base model, resampled by the outside evidence."""
    model, truth, rng = kb.BLIM(K9), X | {"eta": X["eta"] | {"a": eta}}, np.random.default_rng(seed)
    data, solved = model.simulate(truth, 1000, seed), rng.binomial(n_beginners, eta)
    with short_run(), model.build(data) as extended:
        pm.Binomial("beginners", n=n_beginners, p=extended["eta"][0], observed=solved)
        drawn = model.fit(data, seed=seed, draws=8000, thin=2, chains=1, progressbar=False).idata["posterior"]
        weights = special.softmax(stats.binom.logpmf(solved, n_beginners, drawn["eta"][0, :, 0]))
        drawn = drawn.to_dataset().isel(draw=rng.choice(len(weights), 1000, p=weights))
        table = model.fit_from(data, xr.DataTree.from_dict({"posterior": drawn}), model=extended).summary()
    values = model.spec.values(read_params(model.spec, truth))
    covered, width = (table["lower"] <= values) & (values <= table["upper"]), table["upper"] - table["lower"]
    return pd.DataFrame({"covered": covered, "width": width, "identified": table["status"] == "identified"})


def evidence():
    """Coverage when a binomial study of beginners informs eta[a] on K9."""
    table = {}
    for case in ((0.1, 200), (0.1, 10), (0.0, 50), (0.35, 60)):
        seeds = range(FIRST_SEED, FIRST_SEED + 100)
        rows = pd.concat(get_reusable_executor().map(partial(evidence_replicate, *case), seeds))
        means = rows.groupby(level=0).mean()
        table[case] = means.loc["eta[a]"].to_dict() | {"worst quantity": means["covered"].min()}
        table[case]["all identified"] = rows["covered"][rows["identified"]].mean()
    return pd.DataFrame(table).T


TRUE_RULES = {"g": "DINA", "h": "DINO", "i": "ACDM", "j": "DINA"}


def rules_replicate(seed):
    rows, shapes = hard_cases.THREE_SKILLS, {"DINA": np.floor, "DINO": np.ceil, "ACDM": float}
    by_rule = {rule: hard_cases.successes(rows, lambda x, f=f: 0.15 + 0.7 * f(x)) for rule, f in shapes.items()}
    success = {item: by_rule[TRUE_RULES.get(item, "ACDM")][item] for item in rows.index}
    model = kb.GDINA(rows)
    data = model.simulate({"success": success, "pi_profile": 1 / 8}, 1000, seed)
    with short_run():
        return model.fit(data, seed=seed, draws=100, cores=1, progressbar=False).rules().table.iloc[:, :5] < 0.05


def rules():
    """How often each rule is refuted, by item and its true rule."""
    refuted = pd.concat(get_reusable_executor().map(rules_replicate, range(FIRST_SEED, FIRST_SEED + 100)))
    return refuted.groupby(level=0).mean().assign(truth=TRUE_RULES)


def omissions():
    """How often the omissions of 500 persons on K9 are called not ignorable."""
    model, found, rng = kb.MissBLIM(K9), {}, np.random.default_rng(FIRST_SEED)
    cases = {
        "at random": (0.1, 0.1),
        "rare": (0.005, 0.005),
        "stopping early": (0, 0),
        "weak": (0.05, 0.15),
        "strong": (0.05, 0.3),
    }
    for name, rates in cases.items():
        z = []
        for seed in range(FIRST_SEED, FIRST_SEED + 1000):
            frame = model.simulate(X | by(("omit_mastered", "omit_unmastered"), rates), 500, seed).to_frame()
            if name == "stopping early":
                frame = frame.mask(np.arange(5) >= rng.integers(20, size=(500, 1)), "omitted")
            z.append(omitters_z(model.spec.read(kb.Responses(frame, omitted=["omitted"]))))
        found[name] = np.mean(np.abs(z) > special.ndtri(0.975))
    return pd.Series(found)


if __name__ == "__main__":
    sections = {
        f.__name__: f
        for f in (gibbs, walks, nuts, determinant, coverage, hard, widths, crests, evidence, rules, omissions)
    }
    for section in sys.argv[1:] or sections:
        name, *arguments = section.split(":")  # such as coverage:K9
        print(f"\n{section}\n{sections[name](*arguments).to_string(float_format='{:.3g}'.format)}", flush=True)
