"""The false alarm rate and the power of the predictive check, and of the test for reversed items.

    KSTBAYES_SHARED=... python -m tests.benchmarks.validate_checks [SECTION[:CASES] ...]

The sections are correct, misfitting and reversed; CASES is a regular expression.
"""

import re
import sys
from functools import partial

import numpy as np
import pandas as pd
from loky import get_reusable_executor

import kstbayes as kb
from kstbayes.posterior.reversed_items import find_reversed_items
from tests import check_cases as cases
from tests.support import responses, skill_map, structure

FIRST_SEED = 10_000  # the method was developed on lower seeds
REPLICATES = 100
SLOW_REPLICATES = 40
SLOW_CASES = {*cases.CORRECT_BY_NUTS, "30,000 persons"}


def run_replicate(name, seed):
    study, result = cases.run_check(name, seed)
    flagged = set(result.evidence.misfit_items)
    return {
        "fails": not result.passed,
        "item named": bool(flagged & set(study.misfit_items)),
        "other item named": bool(flagged - set(study.misfit_items)),
        "called reversed": bool(result.evidence.reversed_items),
        "imputes": result.is_completed,
        "inconclusive": result.is_inconclusive,
    }


def run_cases(names, pattern=""):
    rows = {}
    for name in filter(partial(re.search, pattern), names):
        replicate_count = SLOW_REPLICATES if name in SLOW_CASES else REPLICATES
        seeds = range(FIRST_SEED, FIRST_SEED + replicate_count)
        outcomes = pd.DataFrame(get_reusable_executor().map(partial(run_replicate, name), seeds))
        rows[name] = {"data sets": replicate_count} | outcomes.sum().to_dict()
        print(name, rows[name], file=sys.stderr, flush=True)
    return pd.DataFrame(rows).T


def reverse_real_items():
    """Reverse each item of some real tests in turn."""
    studies = {
        "probability": (kb.BLIM(structure("probability", "structure_K1")), "responses_completers"),
        "chess": (kb.BLIM(structure("chess", "structure_dst3")), "responses"),
        "ecpe": (kb.DINA(skill_map("ecpe")), "responses"),
        "fraction_subtraction": (kb.DINA(skill_map("fraction_subtraction")), "responses"),
        "timss2011_part": (kb.DINA(skill_map("timss2011_part")), "responses"),
    }
    rows = {}
    for name, (model, file) in studies.items():
        frame = responses(name, file).to_frame()
        variants = [frame, *(frame.assign(**{item: 1 - frame[item]}) for item in frame)]
        original, *named = (find_reversed_items(*model.spec.bind(kb.Responses(variant))) for variant in variants)
        is_named = [item in items for item, items in zip(frame, named, strict=True)]
        rows[name] = {
            "items": len(named),
            "named when reversed": sum(is_named),
            "others named": np.sum([len(items) for items in named]) - sum(is_named),
            "named as scored": len(original),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    sections = {
        "correct": partial(run_cases, cases.CORRECT | cases.CORRECT_BY_NUTS),
        "misfitting": partial(run_cases, cases.MISFITTING),
        "reversed": reverse_real_items,
    }
    for section in sys.argv[1:] or sections:
        section_name, *arguments = section.split(":")
        print(f"\n{section}\n{sections[section_name](*arguments).to_string()}", flush=True)
