"""The coverage of a covariate's effect, and the largest discrepancy between scales and origins of that covariate.

    python -m tests.benchmarks.validate_units [SECTION[:CASES] ...]

The sections are maximum_likelihood and posterior; CASES is a regular expression. Discrepancies are in widths of the
interval for the standard normal covariate. Those of the posterior are Monte Carlo errors, so the table also gives the
discrepancy between two seeds on one scale.
"""

import re
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import kstbayes as kb
from tests.benchmarks.validate_studies import in_parallel
from tests.support import short_run

MAXIMUM_LIKELIHOOD_REPLICATES = 100
POSTERIOR_REPLICATES = 40
PERSON_COUNT = 200
TRUE_EFFECT = 0.8
ITEMS = list("abcd")
TRANSFORMS = [(1e-6, 0.0), (1e6, 2e9)]  # the scale and the origin
MODELS = {"DINA": kb.DINA(kb.SkillMap({item: ["s"] for item in ITEMS})), "1PL": kb.IRT(ITEMS, "1PL")}


def simulate_frame(name, seed):
    rng = np.random.default_rng(seed)
    covariate = rng.normal(size=(PERSON_COUNT, 1))
    if name == "DINA":
        has_skill = rng.random(covariate.shape) < special.expit(TRUE_EFFECT * covariate)
        success = np.where(has_skill, 0.9, 0.15)
    else:
        abilities = TRUE_EFFECT * covariate + rng.normal(size=covariate.shape)
        success = special.expit(abilities - np.linspace(-1, 1, len(ITEMS)))
    is_correct = rng.random((PERSON_COUNT, len(ITEMS))) < success
    return pd.DataFrame(is_correct.astype(int), columns=ITEMS).assign(x=covariate[:, 0])


def tabulate_maximum_likelihood(model, data, seed):
    return model.maximum_likelihood(data, seed=seed, starts=1).table.rename(columns={"se": "sd"})


def tabulate_posterior(model, data, seed):
    with short_run():
        fit = model.fit(data, seed=seed, chains=2, draws=300, tune=200, thin=1, cores=1, progressbar=False)
    return fit.summary().rename(columns={"mean": "estimate"})


def estimate_effect(tabulate, name, frame, seed, scale=1.0, origin=0.0):
    """Return the effect's numbers per unit of the standard normal covariate, and its status."""
    data = kb.Responses(frame.assign(x=origin + scale * frame["x"]), covariates=["x"])
    table = tabulate(MODELS[name], data, seed)
    effect = table.filter(like="effect[", axis=0).iloc[0]
    return scale * effect[["estimate", "sd", "lower", "upper"]].astype(float), effect["status"]


def run_replicate(tabulate, name, seed):
    frame = simulate_frame(name, seed)
    expected, expected_status = estimate_effect(tabulate, name, frame, seed)
    results = [estimate_effect(tabulate, name, frame, seed, *transform) for transform in TRANSFORMS]
    width = expected["upper"] - expected["lower"]
    row = {"coverage, scale 1": expected["lower"] <= TRUE_EFFECT <= expected["upper"]}
    for (scale, _), (actual, _) in zip(TRANSFORMS, results, strict=True):
        row[f"coverage, scale {scale:g}"] = actual["lower"] <= TRUE_EFFECT <= actual["upper"]
    row["same status"] = all(status == expected_status for _, status in results)
    row["discrepancy between scales"] = max((actual - expected).abs().max() for actual, _ in results) / width
    if tabulate is tabulate_posterior:
        reseeded = estimate_effect(tabulate, name, frame, 2 * seed)[0]
        row["discrepancy between seeds"] = (reseeded - expected).abs().max() / width
    return row


def run_study(tabulate, replicate_count, cases=""):
    table = {}
    for name in filter(partial(re.search, cases), MODELS):
        rows = pd.DataFrame(in_parallel(partial(run_replicate, tabulate, name), replicate_count))
        table[name] = rows.agg({column: "max" if "discrepancy" in column else "mean" for column in rows})
    return pd.DataFrame(table).astype(float)


if __name__ == "__main__":
    sections = {
        "maximum_likelihood": partial(run_study, tabulate_maximum_likelihood, MAXIMUM_LIKELIHOOD_REPLICATES),
        "posterior": partial(run_study, tabulate_posterior, POSTERIOR_REPLICATES),
    }
    for section in sys.argv[1:] or sections:
        name, *arguments = section.split(":")
        print(f"\n{section}\n{sections[name](*arguments).to_string(float_format='{:.3g}'.format)}", flush=True)
