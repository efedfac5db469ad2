"""Calibration and coverage with groups, occasions and covariates, and the error rates of `dif`.

    python -m tests.benchmarks.validate_studies [SECTION[:CASES[:REPLICATES]] ...]

The sections are gibbs, nuts, contrasts and dif; CASES is a regular expression.
"""

import re
import sys
from functools import partial

import numpy as np
import pandas as pd
from loky import get_reusable_executor

import kstbayes as kb
from tests import hard_studies
from tests.benchmarks.validate import FIRST_SEED, figures
from tests.hard_studies import LOOSE_SKILLS, with_difference
from tests.support import K6, K9, K11, short_run

GROUPS, TWICE = {"one": 60, "two": 30, "three": 8}, ["pre", "post"]
AGES = kb.Responses(pd.DataFrame({"age": np.arange(100) % 5, "a": np.nan}), covariates=["age"])
BY_GIBBS = {
    "BLIM, groups": (kb.BLIM(K9), GROUPS),
    "BLIM, rates by group": (kb.BLIM(K9, by_group=["eta[a]", "beta[c]"]), GROUPS),
    "BLIM, 36 states, groups": (
        kb.BLIM(kb.KnowledgeStructure.from_prerequisites([("a", "b"), ("c", "d")], "abcdef")),
        GROUPS,
    ),
    "DINA, groups": (kb.DINA(LOOSE_SKILLS), GROUPS),
    "PoLIM, groups": (kb.PoLIM(K11, by_group=["error[q5]"]), GROUPS),
    "SLM, groups": (kb.SLM(K9, by_group=["eta[a]"]), GROUPS),
    "SLM on a chain, groups": (kb.SLM(kb.KnowledgeStructure(["000", "100", "110", "111"], "abc")), GROUPS),
    "BLIM, occasions": (kb.Transition(kb.BLIM(K9), TWICE), 100),
    "BLIM, three occasions": (kb.Transition(kb.BLIM(K6), [*TWICE, "late"]), 100),
    "BLIM, no forgetting": (kb.Transition(kb.BLIM(K9), TWICE, forgetting=False), 100),
    "DINA, occasions, groups": (kb.Transition(kb.DINA(LOOSE_SKILLS), TWICE), GROUPS),
    "PoLIM, occasions": (kb.Transition(kb.PoLIM(K11), TWICE), 100),
}
BY_NUTS = {
    "BLIM, groups": (kb.BLIM(K9), GROUPS),
    "2PL, groups": (kb.IRT("abcde"), GROUPS),
    "gain-loss, groups": (kb.Transition(kb.DINA(LOOSE_SKILLS), TWICE, form="gain-loss"), GROUPS),
    "KST-IRT, occasions": (kb.Transition(kb.KSTIRT(K6, "1PL-GS"), TWICE), 100),
    "BLIM, covariate": (kb.BLIM(K9), AGES),
    "2PL, covariate": (kb.IRT("abcde"), AGES),
}


def calibrated(cases, only, replicates, **options):
    chosen = {name: case for name, case in cases.items() if re.search(only, name)}
    return pd.DataFrame(
        {name: figures(kb.studies.calibrate(*case, int(replicates), **options)) for name, case in chosen.items()}
    ).T


def gibbs(only="", replicates=300):
    return calibrated(BY_GIBBS, only, replicates, sampler="gibbs")


def nuts(only="", replicates=100):
    return calibrated(
        BY_NUTS, only, replicates, sampler="nuts", chains=1, draws=500, tune=300, target_accept=0.9, thin=1
    )


def in_parallel(work, replicates):
    return list(get_reusable_executor().map(work, range(FIRST_SEED, FIRST_SEED + int(replicates))))


def replicate(case, seed):
    return case().replicate(seed)


def coverage(cases, only, replicates):
    table = {}
    for case in (case for case in cases if re.search(only, case.__name__)):
        rows = pd.concat(in_parallel(partial(replicate, case), replicates))
        is_contrast = rows.index.get_level_values("table") != "estimate"
        for kind, own in rows.groupby(np.where(is_contrast, "contrasts", "estimates")):
            by_label, on_ridge = (
                own.groupby(level=[0, 1])["is_covered"].mean(),
                own["status"].isin(["bounded", "unidentified"]),
            )
            table[case.__name__, kind] = {
                "on ridges": own.loc[on_ridge, "is_covered"].mean(),
                "off ridges": own.loc[~on_ridge, "is_covered"].mean(),
                "ordinary": own["is_covered_ordinarily"].mean(),
                "least": by_label.min(),
                "of": by_label.idxmin()[1],
                "width": own["width"].median(),
            }
            print(case.__name__, kind, table[case.__name__, kind], file=sys.stderr, flush=True)
    return pd.DataFrame.from_dict(table, orient="index")


def contrasts(only="", replicates=200):
    return coverage(hard_studies.CONTRASTS, only, replicates)


SCREENS = {
    "K9, none": (hard_studies.unequal_groups, None),
    "K9, empty states, none": (hard_studies.ends_of_ridges, None),
    "K9, small group, none": (hard_studies.small_odd_group, None),
    "DINA, none": (hard_studies.skills_in_groups, None),
    "PoLIM, none": (hard_studies.polytomous_groups, None),
    "2PL, none": (hard_studies.ability_groups, None),
    "weighted DINA, none": (hard_studies.weighted_skills, None),
    "K9, eta[c]": (hard_studies.unequal_groups, ("eta", "c", 0.2)),
    "K9, beta[a]": (hard_studies.unequal_groups, ("beta", "a", 0.2)),
    "DINA, eta[a]": (hard_studies.skills_in_groups, ("eta", "a", 0.2)),
    "DINA, beta[g]": (hard_studies.skills_in_groups, ("beta", "g", 0.2)),
    "2PL, b[d] by 0.6": (hard_studies.ability_groups, ("b", "d", 0.6)),
}


def screen(name, seed):
    case, difference = SCREENS[name]
    data = (case() if difference is None else with_difference(case(), *difference)).data(seed)
    with short_run():
        differs = (
            case()
            .model.fit(data, seed=seed, draws=300, chains=2, tune=200, thin=2, cores=1, progressbar=False)
            .dif()["differs"]
        )
    own = [] if difference is None else [difference[1]]
    return {"found": differs[own].mean(), "another flagged": differs.drop(own).any()}


def dif(only="", replicates=300):
    chosen = [name for name in SCREENS if re.search(only, name)]
    return pd.DataFrame(
        {name: pd.DataFrame(in_parallel(partial(screen, name), replicates)).mean() for name in chosen}
    ).T


if __name__ == "__main__":
    sections = {own.__name__: own for own in (gibbs, nuts, contrasts, dif)}
    for section in sys.argv[1:] or sections:
        name, *arguments = section.split(":")
        print(f"\n{section}\n{sections[name](*arguments).to_string(float_format='{:.3g}'.format)}", flush=True)
