"""Wrong rows and prerequisites are found, and suggested items identify the model."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import kstbayes as kb
from kstbayes.revision.rows import Candidates
from tests import revision_cases as cases
from tests.support import (
    K9,
    K11,
    K11_SKILLS,
    X,
    blim_fit,
    by,
    enumerated,
    q_matrix,
    random_structure,
    skill_map,
    space,
    structure,
)


@pytest.mark.parametrize("name", ["DINA, 3 skills", "three wrong rows", "DINO", "G-DINA", "booklets"])
def test_wrong_rows_are_repaired_and_right_ones_kept(name):
    found = cases.row_replicate(name, 0)
    assert (found["repaired"], found["right rows changed"], found["decided and wrong"]) == (1, 0, 0)


def test_the_revised_map_and_model_keep_the_rest():
    given, frame = cases.Q3.copy(), cases.skill_answers(np.random.default_rng(0), cases.Q3)
    given.loc["g"] = 0, 1, 1
    strategies = kb.SkillMap(given).strategies | {
        "j": [["s", "t", "u"], ["s", "t", "u"][::-1]],
        "l": [["t", "u"], [*"stu"]],
    }
    found = cases.quick_fit(kb.DINA(kb.SkillMap(strategies, "stu"), fixed={"eta[a]": 0.1}), frame, 0).check_skills()
    assert found.skill_map.strategies == kb.SkillMap(strategies | {"g": ["s", "t"]}, "stu").strategies
    assert found.model.spec.settings.fixed == {"eta[a]": 0.1} and found.model.skill_map is found.skill_map
    assert np.isnan(found.table.loc["l", "probability"]) and "several strategies: l" in " ".join(found.sentences())
    np.testing.assert_allclose(found.needs.loc["g"], [1, 1, 0], atol=1e-3)


def test_few_persons_or_an_unanswered_item_decide_no_row():
    frame = cases.skill_answers(np.random.default_rng(0), cases.Q3)
    table = cases.quick_fit(kb.DINA(cases.Q3), frame[:15].assign(g=np.nan), 0).check_skills().table
    assert not table["changed"].any() and table["decided"].mean() < 0.25
    assert table.loc["g", "probability"] == pytest.approx(1 / 7)


def test_the_evidence_of_a_row_is_near_its_integral():
    rng, profiles = np.random.default_rng(0), np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    shares = rng.dirichlet(np.full(4, 0.05), 60)
    is_right = rng.random(60) < 0.2 + 0.6 * shares[:, 3]
    candidates = Candidates.near(np.array([True, True]), np.zeros(2, dtype=bool), profiles, "DINA")

    def likelihood(slip, guess):
        success = guess + (1 - slip - guess) * shares[:, 3]
        return np.where(is_right, success, 1 - success).prod()

    found = candidates.log_evidence(shares @ candidates.members, is_right, np.ones(60))[0]
    assert found == pytest.approx(np.log(integrate.dblquad(likelihood, 0, 1, 0, 1, epsabs=0)[0]), abs=0.2)


def test_a_prerequisite_that_an_error_rate_absorbs_is_undecided_with_any_number_of_persons():
    """With these values, K9 gives exactly the answers of the structure in which a comes before b."""
    stricter = kb.KnowledgeStructure.from_prerequisites([*K9.prerequisites, ("a", "b")], K9.items)
    counts = (1e5 * enumerated(X | {"pi": by(K9.labels, (0.15, 0.1, 0.05, 0.1, 0.15, 0.1, 0.1, 0.1, 0.15))})).round()
    frame = pd.DataFrame(itertools.product((0, 1), repeat=5), columns=K9.items).assign(count=counts.ravel())
    fit = cases.quick_fit(kb.BLIM(stricter), frame, 0)
    found = fit.check_prerequisites()
    assert fit.check().passed and list(found.table.loc[("a", "b"), ["verdict", "reason"]]) == ["undecided", "absorbed"]
    assert "cannot decide a before b" in " ".join(found.sentences())
    assert set(found.table.index) == set(itertools.permutations("abcde", 2))
    assert {("b", "c"), ("b", "d")} <= set(found.pairs()) <= set(K9.prerequisites)
    assert ("c", "a") in found.pairs("refuted") and not set(found.pairs("refuted")) & set(K9.prerequisites)


def test_verdicts_are_seldom_wrong():
    names = ("chain", "one too many", "uneven states", "skills")
    sums = pd.DataFrame([cases.pair_replicate(name, seed) for name in names for seed in range(2)]).sum()
    decided = sums["refuted"] + sums["supported"]
    assert decided > sums["pairs"] / 2 and sums.filter(like="wrongly").sum() < 0.05 * decided
    assert sums["of those refuted"] > 0


def test_a_wrong_hierarchy_is_refuted_and_the_missing_one_supported():
    data = kb.DINA(cases.Q3, [("s", "t")]).simulate({"beta": 0.1, "eta": 0.1, "pi_profile": 1 / 6}, 1000, seed=0)
    for kind in (kb.DINA, kb.GDINA):
        found = cases.quick_fit(kind(cases.Q3, [("u", "s")]), data, 0).check_prerequisites()
        assert found.of == "skills" and found.pairs() == [("s", "t")] and len(found.pairs("refuted")) == 5
        assert found.sentences()[1:3] == ["Refuted: u before s.", "Not in the model, but supported: s before t."]


def test_skills_that_no_item_separates_leave_their_order_open():
    model = kb.DINA(q_matrix("10 10 10 11 11 11"))
    data = model.simulate({"beta": 0.1, "eta": 0.1, "pi_profile": 0.25}, 2000, seed=0)
    assert cases.quick_fit(model, data, 0).check_prerequisites().table["verdict"].tolist() == ["undecided", "refuted"]


def test_refusals():
    fit = blim_fit("doignon_falmagne7")
    assert list(fit.check_prerequisites(pairs=[("c", "a")]).table["verdict"]) == ["refuted"]
    for call, words in (
        (fit.check_skills, "this is a BLIM"),
        (lambda: fit.check_prerequisites("skills"), "Choose from 'items'"),
        (lambda: fit.check_prerequisites(pairs=[("a", "a")]), "two different"),
        (lambda: fit.check_prerequisites(pairs=[("a", "z")]), "'z' is not one"),
        (fit.information, "no abilities"),
        (kb.IRT("abc", "4PL").suggest_items, "without abilities"),
        (lambda: fit.suggest_items(most_needs=0), "most_needs"),
    ):
        with pytest.raises(kb.InputError, match=words):
            call()


def assert_no_item_to_spare(model, suggested):
    longer = suggested.model
    assert longer.identifiability().is_identified and longer.items == (*model.items, *suggested.table.index)
    assert suggested.table["deficit"].iloc[-1] == 0 and "suggest_items()" in repr(model.identifiability())
    for item in suggested.table.index:
        if hasattr(model, "skills"):
            shorter = type(model)(longer.skill_map.to_frame().drop(item))
        else:
            shorter = kb.BLIM(kb.KnowledgeStructure(rest := longer.structure.to_frame().drop(columns=item), rest))
        assert not shorter.identifiability().is_identified


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda: kb.BLIM(K9), 3),
        (lambda: kb.BLIM(structure("chess", "structure_dst3")), 4),
        (lambda: kb.DINA(skill_map("fraction_subtraction")), 6),
    ],
    ids=["K9", "chess", "fraction_subtraction"],
)
def test_the_suggested_items_identify_the_model(make, most):
    suggested = (model := make()).suggest_items()
    assert_no_item_to_spare(model, suggested)
    assert len(suggested.table) <= most


def test_suggestions_for_random_structures():
    rng = np.random.default_rng(0)
    for model in (kb.BLIM(random_structure(rng, size)) for size in (1, 2, 3, 4, 5, 5, 6, 6)):
        if (suggested := model.suggest_items()).table.empty:
            assert model.identifiability().is_identified and suggested.model is model
        else:
            assert_no_item_to_spare(model, suggested)


def test_the_rank_with_the_new_items_is_that_of_enumeration_and_the_bounds_narrow():
    suggested = kb.BLIM(K9).suggest_items(X, 4000)
    states = suggested.model.structure

    def patterns(x):
        beta, eta, pi = np.split(x, [len(states.items), 2 * len(states.items)])
        return enumerated({"beta": by(states.items, beta), "eta": by(states.items, eta), "pi": by(states.labels, pi)})

    x = np.random.default_rng(0).uniform(0.05, 0.2, 2 * len(states.items) + len(states))
    jacobian = [(patterns(x + h) - patterns(x - h)).ravel() for h in 1e-3 * np.eye(len(x))]  # exact, being linear
    assert np.linalg.matrix_rank(jacobian, 1e-12) == len(x)
    assert {"eta[a]", "mastery[e]"} <= set(suggested.bounds.index)
    assert (suggested.bounds["with_items"] < suggested.bounds["now"] / 2).all()


@pytest.mark.parametrize(
    "model",
    [
        kb.SLM(K9, fixed={"beta[c]": 0.1}),
        kb.PoLIM(K11),
        kb.MissBLIM(space("000", "100", "110", "111")),
        kb.CBLIM(K11_SKILLS),
        kb.DINO(q_matrix("110 011 101 100")),
        kb.GDINA(q_matrix("10 01 11")),
        kb.DINA(q_matrix("10 11 11"), population="independent"),
        kb.BLIM(kb.KnowledgeStructure(["00", "10", "11"], ["new 1", "new 2"]), priors={"pi": kb.priors.Dirichlet(2)}),
    ],
    ids=lambda model: model.name,
)
def test_other_families_get_items_and_keep_their_settings(model):
    longer = model.suggest_items(model.draw_params(0)).model
    assert longer.identifiability().is_identified and len(set(longer.items)) > len(model.items)
    assert longer.spec.settings.chosen == model.spec.settings.chosen
