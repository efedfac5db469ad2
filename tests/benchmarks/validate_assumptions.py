"""Coverage under false assumptions, the column misfit, and the signs of contrasts.

    python -m tests.benchmarks.validate_assumptions [SECTION[:CASES] ...]

The sections are coverage, misfit and signs; CASES is a regular expression. Each case fixes its number of replicates.
"""

import dataclasses
import itertools
import re
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import kstbayes as kb
from kstbayes.spec.params import read_params
from tests import hard_cases, hard_studies, misfit_cases
from tests.benchmarks.validate_studies import in_parallel
from tests.misfit_cases import DINA, GUESS, SLIP
from tests.support import K9, RATES, by, short_run

OCCASIONS = ["pre", "post"]
MIN_IDENTIFIED_COUNT = 20  # replicates; with fewer, a quantity's own coverage says little


def fit_briefly(model, data, seed):
    with short_run():
        return model.fit(data, seed=seed, draws=500, chains=2, tune=300, cores=1, progressbar=False)


def evaluate_truth(model, params):
    return pd.Series(model.spec.values(read_params(model.spec, params)), model.spec.labels)


def get_true_rates():
    return pd.Series(
        {f"{name}[{item}]": rate for name, rate in (("beta", SLIP), ("eta", GUESS)) for item in DINA.items}
    )


def build_normal_abilities():
    return dataclasses.replace(hard_cases.skewed_without_asymptotes(), abilities=stats.Normal(), n_persons=3000)


def simulate_abilities(build_case, seed):
    """The case is built in the worker, because SciPy's distributions lose their parameters when they are pickled."""
    case = build_case()
    return case.model, case.data(seed), case.truth()


def simulate_forgetting(share, seed):
    generator = kb.Transition(kb.BLIM(K9), OCCASIONS)
    params = RATES | {"path": hard_studies.paths(K9.labels, share)}
    truth = evaluate_truth(generator, params).filter(regex=r"^(beta|eta|mastery|gain)\[")
    return kb.Transition(kb.BLIM(K9), OCCASIONS, forgetting=False), generator.simulate(params, 1000, seed), truth


def simulate_forgetting_of_skills(seed):
    """A tenth of those who have a skill lose it, and 30% of the others gain it."""
    shares = {"skill[pre, {}]": 0.5, "skill[post, {}]": 0.6, "gain[{}]": 0.15}
    truth = pd.Series({label.format(skill): share for label, share in shares.items() for skill in "st"})
    data = misfit_cases.simulate_occasions(seed, 200, 0.3, 0.1)
    return misfit_cases.WITHOUT_FORGETTING, data, pd.concat([get_true_rates(), truth])


def simulate_correlated_skills(correlation, seed):
    skills = kb.SkillMap(by("abcde", map(list, ("s", "s", "t", "t", "st"))))
    both = (1 + correlation) / 4
    params = RATES | {"pi_profile": {"00": both, "01": 0.5 - both, "10": 0.5 - both, "11": both}}
    generator = kb.DINA(skills)
    data = generator.simulate(params, 500, seed)
    return kb.DINA(skills, population="independent"), data, evaluate_truth(generator, params)


def simulate_two_clusters_of_skills(seed):
    """Skills s and t go together, and so do u and v. One ability behind all four cannot give that."""
    skills = kb.SkillMap({f"{skill}{copy}": [skill] for skill in "stuv" for copy in (1, 2)})
    generator = kb.DINA(skills)
    pair_share = {"00": 0.35, "01": 0.15, "10": 0.15, "11": 0.35}
    shares = {profile: pair_share[profile[:2]] * pair_share[profile[2:]] for profile in generator.profiles}
    params = {"beta": SLIP, "eta": GUESS, "pi_profile": shares}
    truth = evaluate_truth(generator, params).filter(regex=r"^(beta|eta|skill)\[")
    return kb.DINA(skills, population="higher-order"), generator.simulate(params, 500, seed), truth


def simulate_curved_link(seed):
    """The linear effect then has no true value, but the rates and the shares do."""
    data, share = misfit_cases.simulate_covariate(seed, 450, lambda x: x - 0.3 * x**2)
    return DINA, data, pd.concat([get_true_rates(), pd.Series({"skill[s]": share, "skill[t]": share})])


def answer_curves(rng, theta, case):
    slopes, difficulties = case.params["a"], np.array(list(case.params["b"].values()))
    success = special.expit(slopes * (theta[:, None] - difficulties))
    return pd.DataFrame((rng.random(success.shape) < success).astype(int), columns=case.model.items)


def simulate_skewed_regression(seed):
    case = hard_cases.skewed_without_asymptotes()
    rng = np.random.default_rng(seed)
    x = np.resize([-1.0, 1.0], 500)
    frame = answer_curves(rng, 0.4 * x + hard_cases.SKEWED.sample(len(x), rng=rng), case)
    truth = pd.concat([case.truth().filter(regex=r"^[ab]\["), pd.Series({"effect[x]": 0.4})])
    return case.model, kb.Responses(frame.assign(x=x), covariates=["x"]), truth


COVERAGE_CASES = {
    "2PL, 500 skewed abilities": (partial(simulate_abilities, hard_cases.skewed_without_asymptotes), 100),
    "2PL, 3000 bimodal abilities": (partial(simulate_abilities, hard_cases.bimodal_without_asymptotes), 40),
    "2PL, 3000 normal abilities": (partial(simulate_abilities, build_normal_abilities), 40),
    "2PL, a covariate and skewed residuals": (simulate_skewed_regression, 40),
    "no forgetting, a tenth may forget": (partial(simulate_forgetting, 0.1), 100),
    "no forgetting, a tenth lose each skill": (simulate_forgetting_of_skills, 100),
    "independent skills, correlation 0.15": (partial(simulate_correlated_skills, 0.15), 40),
    "higher-order skills, two clusters": (simulate_two_clusters_of_skills, 40),
    "link, curved": (simulate_curved_link, 40),
}


def compare_with_truth(fit, truth):
    rows = fit.summary().join(truth.rename("truth"), how="inner").query("status != 'fixed'")
    return rows.assign(
        is_covered=rows.eval("lower - 1e-9 <= truth <= upper + 1e-9"),
        is_trusted=(rows["status"] == "identified") & (rows["misfit"] == ""),
    )


def replicate_coverage(name, seed):
    model, data, truth = COVERAGE_CASES[name][0](seed)
    return compare_with_truth(fit_briefly(model, data, seed), truth)


def summarise_coverage(replicates):
    rows = pd.concat(replicates)
    trusted = rows[rows["is_trusted"]]["is_covered"].groupby(level=0).agg(["mean", "size"])
    frequent = trusted.loc[trusted["size"] >= MIN_IDENTIFIED_COUNT, "mean"]
    return {
        "replicates": len(replicates),
        "any misfit": np.mean([(replicate["misfit"] != "").any() for replicate in replicates]),
        "share identified": (rows["status"] == "identified").mean(),
        "identified without misfit": rows[rows["is_trusted"]]["is_covered"].mean(),
        "worst": frequent.min(),
        "of": frequent.idxmin() if len(frequent) else "",
        "worst, however rare": trusted["mean"].min(),
        "assumed": rows[rows["status"] == "assumed"]["is_covered"].mean(),
        "worst of all rows": rows["is_covered"].groupby(level=0).mean().min(),
    }


def replicate_wrong_q_row(seed):
    model, data = misfit_cases.simulate_wrong_q_row(seed)
    return fit_briefly(model, data, seed), "beta[a]"


def replicate_dif(seed):
    return fit_briefly(DINA, misfit_cases.simulate_groups(seed, [0.5, 0.5], 2000, 0.55), seed), "eta[a]"


def replicate_study(build_study, seed):
    return build_study().fit(seed), None


MISFIT_CASES = {
    "a wrong Q-row": (replicate_wrong_q_row, 100),
    "one item with DIF": (replicate_dif, 100),
    "correct: DINA, two groups": (partial(replicate_study, hard_studies.skills_in_groups), 200),
    "correct: K9, booklets by group": (partial(replicate_study, hard_studies.booklets_by_group), 100),
    "correct: K9, a group of 25": (partial(replicate_study, hard_studies.small_odd_group), 100),
}


def replicate_misfit(name, seed):
    fit, label = MISFIT_CASES[name][0](seed)
    misfit = fit.summary()["misfit"]
    return {"any misfit": (misfit != "").any(), "item named": np.nan if label is None else misfit[label] == "item"}


def contrast_groups(shares, group_size, guess, seed):
    fit = fit_briefly(DINA, misfit_cases.simulate_groups(seed, shares, group_size, guess), seed)
    pairs = itertools.combinations(range(len(shares)), 2)
    tables = {
        (second, first): fit.contrast(f"g{second}", f"g{first}").assign(truth=shares[second] - shares[first])
        for first, second in pairs
    }
    return pd.concat(tables)


def contrast_occasions(seed):
    fit = fit_briefly(misfit_cases.WITHOUT_FORGETTING, misfit_cases.simulate_occasions(seed, 200, 0.06, 0.06), seed)
    return pd.concat({(1, 0): fit.contrast("post", "pre").assign(truth=0.0)})


SIGN_CASES = {
    "two equal groups, one item with DIF": (partial(contrast_groups, [0.5] * 2, 2000, 0.55), 100),
    "four equal groups": (partial(contrast_groups, [0.5] * 4, 500, GUESS), 100),
    "four groups, the last 0.15 higher": (partial(contrast_groups, [0.5, 0.5, 0.5, 0.65], 500, GUESS), 100),
    "no forgetting assumed, no change": (contrast_occasions, 100),
}


def replicate_signs(name, seed):
    rows = SIGN_CASES[name][0](seed)
    skill_rows = rows.xs("skill[s]", level=-1)
    return {
        "any sign decided": (rows["sign"] != "undecided").any(),
        "skill[s] decided, last pair": skill_rows["sign"].iloc[-1] != "undecided",
        "skill[s] covered": skill_rows.eval("lower <= truth <= upper").mean(),
    }


def summarise_shares(replicates):
    return {"replicates": len(replicates), **pd.DataFrame(replicates).astype(float).mean()}


SECTIONS = {
    "coverage": (COVERAGE_CASES, replicate_coverage, summarise_coverage),
    "misfit": (MISFIT_CASES, replicate_misfit, summarise_shares),
    "signs": (SIGN_CASES, replicate_signs, summarise_shares),
}


def run_section(section, pattern=""):
    cases, replicate, summarise = SECTIONS[section]
    table = {}
    for name, (_, replicate_count) in cases.items():
        if re.search(pattern, name):
            table[name] = summarise(in_parallel(partial(replicate, name), replicate_count))
            print(name, table[name], file=sys.stderr, flush=True)
    return pd.DataFrame.from_dict(table, orient="index")


if __name__ == "__main__":
    for argument in sys.argv[1:] or SECTIONS:
        print(
            f"\n{argument}\n{run_section(*argument.split(':', 1)).to_string(float_format='{:.3g}'.format)}", flush=True
        )
