"""Coverage under sampling weights and clusters.

    python -m tests.benchmarks.validate_surveys [SECTION[:CASES] ...]

The sections are likelihood, posterior and informative; CASES is a regular expression.
"""

import re
import sys
from functools import partial

import numpy as np
import pandas as pd

from tests import hard_studies
from tests.benchmarks.validate_studies import in_parallel
from tests.support import short_run
from tests.survey_cases import CASES, MODEL

REPLICATE_COUNT = 200
SLOW_REPLICATE_COUNT = 40  # with weights or covariates


def compare_with_truth(table, truth):
    rows = table.loc[list(truth)].assign(truth=truth)
    return rows.assign(is_covered=rows.eval("lower <= truth <= upper"), width=rows["upper"] - rows["lower"])


def replicate_likelihood(name, seed):
    case = CASES[name]
    estimate = MODEL.maximum_likelihood(case.simulate(np.random.default_rng(seed)), seed=seed, starts=2)
    return compare_with_truth(estimate.table, case.truth)


def replicate_posterior(name, seed):
    case = CASES[name]
    data = case.simulate(np.random.default_rng(seed))
    with short_run():
        fit = MODEL.fit(data, seed=seed, draws=500, chains=2, tune=300, cores=1, progressbar=False)
    rows = compare_with_truth(fit.summary(), case.truth)
    if case.contrast is None:
        return rows
    contrast = compare_with_truth(fit.contrast(*case.contrast), {"skill[s]": 0.0})
    return pd.concat([rows, contrast.set_axis([" - ".join(case.contrast)])])


def replicate_informative(case, seed):
    return case().replicate(seed)


def summarize_coverage(rows):
    is_identified = rows["status"] == "identified"
    return {
        "identified": is_identified.mean(),
        "coverage if identified": rows.loc[is_identified, "is_covered"].mean(),
        "coverage": rows["is_covered"].mean(),
        "median width": rows["width"].median(),
    }


def run_cases(replicate, pattern):
    table = {}
    for name in filter(re.compile(pattern).search, CASES):
        replicate_count = SLOW_REPLICATE_COUNT if CASES[name].is_slow else REPLICATE_COUNT
        rows = pd.concat(in_parallel(partial(replicate, name), replicate_count))
        for label, label_rows in rows.groupby(level=0, sort=False):
            table[name, label] = {"replicates": replicate_count} | summarize_coverage(label_rows)
    return pd.DataFrame.from_dict(table, orient="index")


def validate_likelihood(pattern=""):
    return run_cases(replicate_likelihood, pattern)


def validate_posterior(pattern=""):
    return run_cases(replicate_posterior, pattern)


def validate_informative(pattern=""):
    """All rows of the summary and of the contrasts, where able schools and pupils are likelier to be sampled."""
    table = {}
    for case in (case for case in hard_studies.SURVEYS if re.search(pattern, case.__name__)):
        rows = pd.concat(in_parallel(partial(replicate_informative, case), SLOW_REPLICATE_COUNT))
        for name, table_rows in rows.groupby(level="table"):
            by_label = table_rows.groupby(level=1)["is_covered"].mean()
            worst = {"least coverage": by_label.min(), "of": by_label.idxmin()}
            table[case.__name__, name] = summarize_coverage(table_rows) | worst
    return pd.DataFrame.from_dict(table, orient="index")


if __name__ == "__main__":
    sections = {"likelihood": validate_likelihood, "posterior": validate_posterior, "informative": validate_informative}
    for section in sys.argv[1:] or sections:
        name, *arguments = section.split(":")
        print(f"\n{section}\n{sections[name](*arguments).to_string(float_format='{:.3g}'.format)}", flush=True)
