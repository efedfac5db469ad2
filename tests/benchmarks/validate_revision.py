"""How often the checks of items, rows and prerequisites are right, and what an adaptive test saves.

    KSTBAYES_SHARED=... python -m tests.benchmarks.validate_revision [SECTION[:REPLICATES[:CASES]] ...]

The sections are items, rows, pairs and adaptive.
"""

import re
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from loky import get_reusable_executor

import kstbayes as kb
from tests import revision_cases as cases
from tests.support import responses, structure

FIRST_SEED = 10_000  # the methods were tried on lower seeds


def replicated(replicate, names, size, chosen):
    seeds, pool = range(FIRST_SEED, FIRST_SEED + int(size)), get_reusable_executor(2)
    return {
        name: pd.DataFrame(pool.map(partial(replicate, name), seeds)).astype(float)
        for name in names
        if re.search(chosen, name)
    }


def items(size=200, chosen=""):
    found = replicated(cases.item_replicate, cases.ITEMS, size, chosen)
    return pd.DataFrame({name: table.mean() for name, table in found.items()}).T


def rows(size=100, chosen=""):
    found = replicated(cases.row_replicate, cases.ROWS, size, chosen)
    return pd.DataFrame({name: table.mean() for name, table in found.items()}).T


def pairs(size=100, chosen=""):
    found = replicated(cases.pair_replicate, cases.PAIRS, size, chosen)
    sums = pd.DataFrame({name: table.sum() for name, table in found.items()}).T
    decided = sums["refuted"] + sums["supported"]
    return sums.assign(decided=decided / sums["pairs"], wrong=sums.filter(like="wrongly").sum(axis=1) / decided)


def adaptive(size=2000):
    """The simulated persons follow the known truth of `synthetic` mid, not the fit."""
    model, started = kb.BLIM(space := structure("synthetic", "structure_mid")), time.perf_counter()
    fit = model.fit(responses("synthetic", "responses_mid"), seed=1, progressbar=False)
    fitting, rng = time.perf_counter() - started, np.random.default_rng(FIRST_SEED)
    states = space.states[rng.integers(len(space), size=int(size))]
    answers = pd.DataFrame(states ^ (rng.random(states.shape) < 0.1), columns=space.items)
    found = {}
    for tolerance in (0, 0.02, 0.1):
        first, tests, started = fit.assessment(tolerance=tolerance), [], time.perf_counter()
        for _, own in answers.iterrows():
            test = first
            while not test.done:
                test = test.answer(test.next_item, own[test.next_item])
            tests.append((len(test.answers), test.states.to_numpy().argmax(), test.items.to_numpy() > 0.5))
        lengths, best, verdicts = map(np.array, zip(*tests, strict=True))
        found[tolerance] = {
            "share of items": lengths.mean() / len(space.items),
            "right states": (space.states[best] == states).all(axis=1).mean(),
            "right items": (verdicts == states).mean(),
            "step / fit": (time.perf_counter() - started) / lengths.sum() / fitting,
        }
    return pd.DataFrame(found).T.rename_axis("tolerance")


if __name__ == "__main__":
    sections = {f.__name__: f for f in (items, rows, pairs, adaptive)}
    for section in sys.argv[1:] or sections:
        name, *arguments = section.split(":")
        print(f"\n{section}\n{sections[name](*arguments).to_string(float_format='{:.4g}'.format)}", flush=True)
