"""Attempts that would take gigabytes if they were not refused first. Run as a script, on Linux, under a memory cap.

It prints the seconds and the message of each refusal.
"""

import itertools
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

import kstbayes as kb
from kstbayes.studies import calibrate

if __name__ == "__main__":
    names = [f"i{q}" for q in range(174)]
    wide = kb.KnowledgeStructure.power_set(names[:12])
    many = kb.Responses(np.random.default_rng(0).integers(0, 2, (1_000_000, 24), dtype=np.int8), items=names[:24])
    chained = kb.KnowledgeStructure.from_prerequisites(itertools.pairwise(names[8:24]), names[:24])
    kb.BLIM(wide)
    alike = kb.Responses(pd.DataFrame(np.eye(12, dtype=int), columns=names[:12]).assign(count=10_000))
    classified = kb.BLIM(wide).classify(alike, {"beta": 0.1, "eta": 0.1, "pi": 2**-12})
    # No quick bound shows the size of these two.
    deep = [(max(0, q - 3), q) for q in range(1, 900)]
    tangled = np.random.default_rng(0).permuted(np.tile(np.arange(40) < 4, (500, 1)), axis=1)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + 600 * 2**20,) * 2)
    for attempt in (
        lambda: kb.KnowledgeStructure.power_set(names),
        lambda: kb.KnowledgeStructure.power_set(names[:21]),
        lambda: kb.KnowledgeStructure.from_prerequisites([(names[0], q) for q in names[1:]], names),
        lambda: kb.KnowledgeStructure.power_set(map(str, range(5000))),
        lambda: kb.PolytomousStructure.from_prerequisites([], dict.fromkeys(names[:15], 4)),
        lambda: kb.DINA(kb.SkillMap({q: [q] for q in names[:40]})),
        lambda: kb.DINA(kb.SkillMap({"a": names[:15]})).fit(pd.DataFrame({"a": [1]}), sampler="nuts"),
        lambda: kb.BLIM(kb.KnowledgeStructure.power_set(names[:18])).fit(many),
        lambda: kb.BLIM(wide).fit(many, draws=100_000),
        lambda: kb.BLIM(chained).fit(many),
        lambda: kb.Responses(pd.DataFrame({"a": [1], "count": [10**10]})),
        lambda: kb.BLIM(wide).simulate({"beta": 0.1, "eta": 0.1, "pi": 2**-12}, 10**10),
        lambda: kb.KnowledgeStructure.from_prerequisites(deep, range(900)),
        lambda: kb.KnowledgeStructure.from_basis(tangled, names[:40]),
        lambda: classified.states,
        lambda: calibrate(kb.BLIM(wide), 10**10),
        lambda: calibrate(kb.IRT("abc", ability="fixed"), 10**6),
    ):
        started = time.perf_counter()
        try:
            attempt()
        except kb.SizeError as error:
            print(time.perf_counter() - started, error)
        else:
            raise AssertionError("An attempt was not refused.")
