"""Each family with groups, occasions, covariates and weights, under awkward names."""

from functools import cache

import numpy as np
import pandas as pd

import kstbayes as kb
from tests.contract_models import ITEMS, MODELS, SKILLS, SPACE
from tests.support import K6

GROUPS, OCCASIONS = ("<b>girls", "=boys$"), ("pre", "post, 1")
SMALL = kb.KnowledgeStructure(K6.labels, ITEMS[:3])
PARTS = kb.PolytomousSkillMap({ITEMS[0]: [[], "s"], ITEMS[1]: [[], "t"], ITEMS[2]: [[], "s", ["s", "t"]]}, "st")
COLUMNS = {name: {item: f"{item}{t}" for item in ITEMS[: 5 - t]} for t, name in enumerate(OCCASIONS)}
GROUPED, COVARIATES = {"group": "group"}, {"covariates": ["age", "home"]}
SURVEY = {"weight": "weight", "cluster": "school"}


def differing(name, *labels):
    return MODELS[name].replace(by_group=labels)


CASES = {
    "BLIM, groups": (differing("BLIM", f"eta[{ITEMS[0]}]", f"beta[{ITEMS[1]}]"), GROUPED),
    "CBLIM, groups": (MODELS["CBLIM"], GROUPED),
    "PoLIM, groups": (differing("PoLIM", f"error[{ITEMS[4]}]"), GROUPED),
    "polytomous CBLIM, groups": (differing("polytomous CBLIM", f"error[{ITEMS[4]}]"), GROUPED),
    "polytomous CBLIM, occasions": (kb.Transition(MODELS["polytomous CBLIM"], OCCASIONS), {}),
    "polytomous CBLIM, covariates": (MODELS["polytomous CBLIM"], COVARIATES),
    "polytomous gain-loss": (kb.Transition(kb.CBLIM(PARTS), OCCASIONS, form="gain-loss"), {}),
    "higher-order, groups": (MODELS["higher-order skills"], GROUPED),
    "higher-order, covariates": (MODELS["higher-order skills"], COVARIATES),
    "independent, covariates, groups": (MODELS["independent skills"], COVARIATES | GROUPED),
    "independent, occasions": (kb.Transition(MODELS["independent skills"], OCCASIONS), {}),
    "GDINA, groups": (differing("GDINA", f"success[{ITEMS[2]}]", f"success[{ITEMS[3]}, 111]"), GROUPED),
    "GDINA, occasions": (kb.Transition(MODELS["GDINA"], OCCASIONS, forgetting=False), {}),
    "GDINA, covariates": (MODELS["GDINA"], COVARIATES),
    "additive, survey, groups": (differing("additive", f"success[{ITEMS[2]}]"), SURVEY | GROUPED),
    "MissBLIM, groups": (differing("MissBLIM", f"omit_unmastered[{ITEMS[0]}]"), GROUPED),
    "MissBLIM, occasions": (kb.Transition(kb.MissBLIM(SMALL), OCCASIONS), {}),
    "flexible IRT, groups": (kb.IRT(ITEMS, ability="flexible"), GROUPED),
    "SLM, groups": (differing("SLM", f"eta[{ITEMS[1]}]"), GROUPED),
    "IRT, groups": (kb.IRT(ITEMS, "1PL-G", by_group=[f"b[{ITEMS[0]}]"]), GROUPED),
    "KSTIRT, groups": (kb.KSTIRT(SMALL, "3PL", "probit"), GROUPED),
    "BLIM, occasions": (kb.Transition(MODELS["BLIM"], COLUMNS), {}),
    "CBLIM, occasions, groups": (kb.Transition(MODELS["CBLIM"], OCCASIONS, forgetting=False), GROUPED),
    "PoLIM, occasions": (kb.Transition(MODELS["PoLIM"], OCCASIONS), {}),
    "SLM, three occasions": (kb.Transition(kb.SLM(SMALL), [*OCCASIONS, "late"]), {}),
    "gain-loss, groups": (kb.Transition(kb.DINA(SKILLS), OCCASIONS, False, "gain-loss"), GROUPED),
    "IRT, occasions, groups": (kb.Transition(kb.IRT(ITEMS[:3]), OCCASIONS), GROUPED),
    "KSTIRT, occasions": (kb.Transition(kb.KSTIRT(SMALL, "1PL-GS"), OCCASIONS), {}),
    "BLIM, covariates": (kb.BLIM(SPACE), COVARIATES),
    "CBLIM, covariates, groups": (MODELS["CBLIM"], COVARIATES | GROUPED),
    "PoLIM, covariates": (MODELS["PoLIM"], COVARIATES),
    "SLM, covariates": (MODELS["SLM"], COVARIATES),
    "IRT, covariates, groups": (kb.IRT(ITEMS), COVARIATES | GROUPED),
    "KSTIRT, covariates": (kb.KSTIRT(SMALL, "1PL-GS"), COVARIATES),
    "DINA, clusters": (MODELS["DINA"], {"cluster": "school"} | GROUPED),
    "BLIM, survey, occasions": (kb.Transition(kb.BLIM(SMALL), OCCASIONS), SURVEY),
    "IRT, survey, groups": (kb.IRT(ITEMS), SURVEY | GROUPED),
}


def persons(n, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "group": pd.Categorical(rng.choice(GROUPS, n), GROUPS),
        "age": rng.normal(12, 2, n).round(1),
        "home": rng.choice(["town", "country"], n),
        "weight": rng.uniform(10, 40, n),
        "school": rng.integers(12, size=n),
    }
    return pd.DataFrame(columns, index=[f"{number:03}" for number in range(n, 0, -1)])


def read(model, frame, roles):
    return kb.Responses(
        frame,
        items=model.spec.items,
        levels=dict(zip(model.spec.items, model.spec.measurement.responses, strict=True)),
        **roles,
    )


@cache
def case(name, n=80):
    """The model, true values, a table with gaps, and its responses."""
    (model, roles), table = CASES[name], persons(n)
    lowest = [own[0] for own in model.spec.measurement.responses]
    asked = np.where(np.random.default_rng(1).random((n, len(lowest))) < 0.1, "NA", lowest)
    asked[7] = asked[:, np.isin(model.spec.items, model.spec.measurement.optional)] = "NA"
    design = read(model, table.join(pd.DataFrame(asked, table.index, model.spec.items)), roles)
    params = model.draw_params(3, design)
    table = table.join(model.simulate(params, design, seed=0).to_frame()[list(model.spec.items)])
    return model, params, table, read(model, table, roles)
