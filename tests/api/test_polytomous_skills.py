"""The CBLIM with levels, against the PoLIM and against sums over all profiles."""

import itertools

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests.support import K11, K11_SKILLS, X_POLIM, assert_same_posterior, by, enumerated, short_run

NEEDS = {"a": (1, 0), "b": (1, 0), "c": (1, 0), "d": (2, 1), "e": (2, 1), "f": (2, 1)}
LADDER = kb.PolytomousSkillMap.from_frame(pd.DataFrame(NEEDS, ["s", "t"]).T)
ERROR = dict.fromkeys(NEEDS, np.array([[0.8, 0.2], [0.1, 0.9]]))
PROFILES = by(("00", "01", "10", "11", "20", "21"), (0.2, 0.1, 0.15, 0.05, 0.1, 0.4))
QUIET = {"seed": 1, "progressbar": False}


def state_of(profile):
    return "".join(
        str(int(all(int(has) >= least for has, least in zip(profile, own, strict=True)))) for own in NEEDS.values()
    )


def test_k11_from_its_skill_map_is_the_polim():
    model, polim = kb.CBLIM(K11_SKILLS), kb.PoLIM(K11)
    split = {p: X_POLIM["pi"][state] / len(members) for state, members in model.classes.items() for p in members}
    data = polim.simulate(X_POLIM, 500, seed=0)
    found = model.log_likelihood(data, {"error": X_POLIM["error"], "pi_profile": split})
    assert found == pytest.approx(polim.log_likelihood(data, X_POLIM), abs=1e-9)
    assert model.is_equivalent(polim) and model.induced_blim().is_equivalent(polim)
    verdict = model.identifiability()
    assert verdict.is_exact and (verdict.rank, verdict.deficit) == (17, 7 + 64 - 11)
    assert_same_posterior(polim.fit(data, **QUIET), model.fit(data, seed=2, progressbar=False))
    assert not kb.CBLIM(K11_SKILLS, restriction="modality").is_equivalent(polim)


def test_a_persons_skill_levels_and_their_bounds_are_sums_over_profiles():
    model, patterns = kb.CBLIM(LADDER), list(itertools.product((0, 1), repeat=6))
    persons = model.classify(pd.DataFrame(patterns, columns=list(NEEDS)), {"error": ERROR, "pi_profile": PROFILES})
    joint = pd.DataFrame({p: enumerated({"error": ERROR, "pi": {state_of(p): x}}).ravel() for p, x in PROFILES.items()})
    given = joint.div(joint.sum(axis=1), axis=0)
    assert list(persons.skills) == ["s, 0", "s, 1", "s, 2", "t"]
    for name, (skill, level) in by(persons.skills, [(0, "0"), (0, "1"), (0, "2"), (1, "1")]).items():
        has = pd.Series({p: float(p[skill] == level) for p in PROFILES})
        for table, rule in ((persons.lower, "min"), (persons.upper, "max")):
            np.testing.assert_allclose(table.skills[name], given @ has.groupby(state_of).transform(rule), atol=1e-9)
        np.testing.assert_allclose(persons.skills[name], given @ has, atol=1e-9)


def test_only_the_levels_that_the_items_separate_are_identified():
    model = kb.CBLIM(LADDER)
    fit = model.fit(model.simulate({"error": ERROR, "pi_profile": PROFILES}, 20_000, seed=0), **QUIET)
    rows = fit.summary().filter(like="skill[", axis=0)
    assert list(rows["status"]) == ["identified", "bounded", "bounded", "bounded"]
    np.testing.assert_allclose(rows[["lower", "upper"]], [[0.3, 0.3], [0, 0.3], [0.4, 0.7], [0.4, 1]], atol=0.025)
    assert "mastery of s and t open" in repr(model.identifiability()).replace("\n", " ")


def test_the_flow_of_a_skill_has_all_its_levels():
    model = kb.Transition(kb.CBLIM(LADDER, ["00", "10", "21"]), ["pre", "post"])
    paths = dict.fromkeys(model.draw_params(0)["path_profile"], 0.0) | {"00 -> 21": 0.3, "10 -> 10": 0.7}
    with short_run():
        fit = model.fit(model.simulate({"error": ERROR, "path_profile": paths}, 2000, seed=0), draws=200, **QUIET)
    ax = fit.plot_flow("s").axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0", "1", "2"]
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([0.3, 0.7, 0, 0, 0.7, 0.3], abs=0.04)
    assert fit.summary().loc["gain[s]", "mean"] == pytest.approx(0.3, abs=0.04)


def test_levels_with_names_of_their_own_are_saved(tmp_path):
    needs = {"p": {3: {}, 5: {"s": 2}, 4: {"s": 3, "t": "yes"}}, "q": [[], {"t": "yes"}]}
    skills = kb.PolytomousSkillMap(needs, {"s": [1, 2, 3], "t": ["no", "yes"]}, {"p": [(3, 5), (5, 4)]})
    model = kb.CBLIM(skills, [("s", "t")], restriction="modality")
    with short_run():
        model.fit(model.simulate(model.draw_params(0), 30, seed=0), draws=20, **QUIET).save(tmp_path / "fit.nc")
    loaded = kb.load(tmp_path / "fit.nc").model
    assert (loaded.classes, loaded.structure.order, loaded.restriction) == (
        model.classes,
        model.structure.order,
        "modality",
    )
    assert loaded.skill_map.requirements == skills.requirements


def test_refusals():
    with pytest.raises(kb.InputError, match="use CBLIM"):
        kb.DINO(LADDER)
    with pytest.raises(kb.InputError, match="restriction= is for a PolytomousSkillMap"):
        kb.DINA(kb.SkillMap({"a": ["s"]}), restriction="modality")
    with pytest.raises(kb.InputError, match="mastered or not"):
        kb.Transition(kb.CBLIM(LADDER), ["pre", "post"], form="gain-loss")
