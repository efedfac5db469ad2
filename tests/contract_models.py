"""One model of each family, with awkward names and constraints."""

import html
import pickle
import re
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest

import kstbayes as kb
from tests.support import K6, K9, K11

ITEMS = ["<i>a", "$b_{$", "=c()", "d, e", "10"]
SPACE = kb.KnowledgeStructure(K9.labels, ITEMS)
SKILLS = kb.SkillMap(
    {ITEMS[0]: ["s"], ITEMS[1]: [["t"], ["u"]], ITEMS[2]: ["s", "t"], ITEMS[3]: ["u", "s"], ITEMS[4]: ["t", "u"]}
)
WORDS = kb.PolytomousStructure(K11.labels, ITEMS, {ITEMS[4]: ["none", "part", "full", "unused"]}, {ITEMS[4]: "nominal"})
RUNGS = kb.PolytomousSkillMap(
    {
        ITEMS[0]: [[], {"s": 1}],
        ITEMS[1]: [[], ["t"]],
        ITEMS[2]: [[], {"s": 2, "t": 1}],
        ITEMS[3]: [[], {"s": 1, "t": 1}],
        ITEMS[4]: {"none": [], "part": {"s": 1, "t": 1}, "full": {"s": 2, "t": 1}},
    },
    {"s": 3, "t": 2},
)
ROWS = kb.SkillMap(dict(zip(ITEMS, (["s"], ["t"], ["s", "t"], ["s", "t", "u"], ["t", "s"]), strict=True)))
TIE = {"tied": [[f"beta[{ITEMS[0]}]", f"beta[{ITEMS[2]}]"]], "fixed": {f"eta[{ITEMS[4]}]": 0.1}}
UNCLEAR = "cannot be told"
MODELS = {
    "BLIM": kb.BLIM(SPACE, **TIE),
    "CBLIM": kb.CBLIM(SKILLS, [("s", "t")], **TIE),
    "DINA": kb.DINA(kb.SkillMap.densified(SPACE, "stuvw")),
    "DINO": kb.DINO(kb.SkillMap.densified(SPACE, "stuvw"), **TIE),
    "independent skills": kb.DINO(SKILLS, [("s", "t")], population="independent", **TIE),
    "higher-order skills": kb.DINA(SKILLS, population="higher-order", tied=["a"]),
    "PoLIM": kb.PoLIM(WORDS, tied=[[f"error[{ITEMS[0]}, 1, 0]", f"error[{ITEMS[2]}, 1, 0]"]]),
    "polytomous CBLIM": kb.CBLIM(RUNGS, restriction="monotonicity"),
    "GDINA": kb.GDINA(ROWS, [("s", "u")], {ITEMS[4]: "DINO"}, tied=[[f"success[{own}, 0]" for own in ITEMS[:2]]]),
    "additive": kb.GDINA(ROWS, rule=dict(zip(ITEMS[2:], ("LLM", "ACDM", "RRUM"), strict=True))),
    "MissBLIM": kb.MissBLIM(SPACE, **TIE),
    "SLM": kb.SLM(SPACE, **TIE),
    "IRT": kb.IRT(ITEMS, "4PL", fixed={f"c[{ITEMS[0]}]": 0.2}, tied=[[f"a[{ITEMS[1]}]", f"a[{ITEMS[2]}]"]]),
    "fixed IRT": kb.IRT(ITEMS, "1PL-GS", ability="fixed"),
    "flexible IRT": kb.IRT(ITEMS, "3PL", ability="flexible"),
    "flexible KSTIRT": kb.KSTIRT(SPACE, "1PL-GS", ability="flexible"),
    "G/H": kb.IRT(ITEMS, "1PL-G", kb.GH(lambda x: np.log1p(np.exp(x)), np.exp)),
    "KSTIRT": kb.KSTIRT(SPACE, "3PL", "probit"),
    "fixed KSTIRT": kb.KSTIRT(kb.KnowledgeStructure(K6.labels, ITEMS[:3]), "2PL", ability="fixed"),
}
SLOW = (
    *("CBLIM", "polytomous CBLIM", "higher-order skills", "DINO", "GDINA", "MissBLIM"),
    *("KSTIRT", "fixed KSTIRT", "fixed IRT", "flexible IRT"),
)
THOROUGH = ("independent skills", "additive", "G/H", "flexible KSTIRT")


def marks(name):
    return [
        pytest.mark.xdist_group(name),
        *[pytest.mark.slow] * (name in SLOW),
        *[pytest.mark.thorough] * (name in THOROUGH),
    ]


for_each_model = pytest.mark.parametrize("name", [pytest.param(name, marks=marks(name)) for name in MODELS])


def assert_advice_agrees(persons):
    """With the probabilities of the last occasion, where those are of two levels."""
    for kind in ("items", "skills"):
        is_binary = not any(" = " in name or "≥" in name for name in getattr(persons.verdicts, kind))
        assert is_binary == (list(getattr(persons.verdicts, kind)) == list(getattr(persons, kind)))
    kind = "skills" if persons.skills.shape[1] else "items"
    verdicts, probabilities, advice = getattr(persons.verdicts, kind), getattr(persons, kind), persons.most_probable
    for name in verdicts.columns.intersection(probabilities.columns):
        said, p = verdicts[name], probabilities[name]
        is_open = persons.changes[kind].map(lambda names, own=name: own in names)
        assert list(said) == list(np.select([is_open, p >= 0.75, p <= 0.25], [UNCLEAR, "has", "lacks"], UNCLEAR))
    last = verdicts.iloc[:, -len(sum(advice.iloc[0][["has", "lacks", "unclear"]], ())) :]
    for column, verdict in (("has", "has"), ("lacks", "lacks"), ("unclear", UNCLEAR)):
        assert list(advice[column].map(len)) == list((last == verdict).sum(axis=1))
    for lacks, following in zip(advice["lacks"], advice.get("skills_next", advice["learn_next"]), strict=True):
        assert all(any(own.startswith(name) for own in lacks) for name in following)


def assert_readable(path, fit):
    """A report keeps text as text, uses no network, has every person, and has nothing that only a programmer reads."""
    page = path.read_text()
    assert "&lt;i&gt;a" in page and "<i>" not in page and not re.search("http|src=|url\\(|@import", page)
    body = page.partition("<body>")[2].partition("<script>")[0]
    text = html.unescape(re.sub("<[^>]*>", " ", body)).replace(ITEMS[2], "c")
    assert re.findall(r"\d[eE][-+]\d|\w\(\)|\b(?:fit|model|kb)\.[a-z]|\bnan\b|\bNone\b|[a-z]=(?!\S)", text) == []
    assert not re.search(r"nan|inf\b", " ".join(re.findall(' (?:d|x|y|viewBox)="([^"]*)', body)))
    listed = body.partition('class="people"')[2]
    assert all(f'"row">{html.escape(person)}' in listed for person in fit.data.persons)
    return page


def assert_revises_and_assesses(fit, answers, person, folder):
    """Each result that applies to a fit prints, pickles and draws; the others are refused by name."""
    model, items = fit.model, fit.check().items
    assert list(items.index) == list(model.spec.items) and items.eval("lower <= discrimination <= upper").all()
    is_repeated, is_binary = hasattr(model, "occasions"), isinstance(model.structure, kb.KnowledgeStructure)
    has_rows = isinstance(getattr(model, "skill_map", None), kb.SkillMap)
    applies = {
        fit.person_fit: True,
        fit.m2: fit.data.background.covariates is None,
        fit.check_skills: has_rows and model.population == "free",  # the others would compile for every change
        fit.check_prerequisites: (is_binary or has_rows) and not is_repeated and not model.spec.settings.by_group,
        partial(fit.assessment, **person): not is_repeated,
    }
    results = []
    for call, is_meant in applies.items():
        if is_meant:
            results.append(call())
        elif call != fit.check_skills or not has_rows:
            with pytest.raises(kb.InputError, match="check_|check of|M2|one occasion"):
                call()
    if not is_repeated:
        test = results[-1]
        for item, value in answers.items():
            test = test.answer(item, value)
        if not hasattr(model, "ability") or model.ability != "fixed":
            np.testing.assert_allclose(test.items, fit.classify().items.iloc[9], atol=1e-9)
        results += [test, results[-1].simulate(20)]
    assert list(map(repr, pickle.loads(pickle.dumps(results)))) == list(map(repr, results))
    for figure in [*(own.plot() for own in results), fit.check().plot_items()]:
        figure.savefig(folder / "figure.png", dpi=20)
        plt.close(figure)
    assert not any("<i>" in own._repr_html_() for own in results)
