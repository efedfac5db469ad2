"""Has, lacks or cannot be told, and what to learn next."""

import numpy as np
import pytest

import kstbayes as kb
from kstbayes.persons.advice import Advice
from tests.contract_models import assert_advice_agrees
from tests.support import K11, X_POLIM, random_learning_space, random_structure, responses, skill_map

RATES = {"beta": 0.05, "eta": 0.05}


def next_for(structure, probabilities):
    advice = Advice.of(structure, structure.items, *[np.array(probabilities, dtype=float)] * 3)
    return [tuple(np.array(advice.names)[row]) for row in advice.is_next]


@pytest.mark.parametrize("seed", range(20))
def test_a_certain_state_is_followed_by_its_outer_fringe(seed):
    space = random_learning_space(np.random.default_rng(seed), 6)
    assert next_for(space, space.states) == [space.outer_fringe(state) for state in space.labels]


@pytest.mark.parametrize("seed", range(20))
def test_without_single_steps_the_next_items_are_a_smallest_step_and_never_none(seed):
    structure = random_structure(np.random.default_rng(seed), 5)
    states = [set(structure.named(row)) for row in structure.states]
    for state, following in zip(states, next_for(structure, structure.states), strict=True):
        steps = [other - state for other in states if other > state]
        smallest = [step for step in steps if not any(other < step for other in steps)]
        assert set(following) <= set().union(*smallest)
        assert all(step <= set(following) for step in steps if len(step) == min(map(len, steps)))


def test_what_is_probably_missing_holds_back_what_needs_it():
    chain = kb.KnowledgeStructure(["000", "100", "110", "111"], "abc")
    assert next_for(chain, [[0.9, 0.6, 0.1], [0.9, 0.4, 0.1], [0.9, 0.2, 0.1]]) == [("c",), (), ("b",)]


def test_skills_that_no_answer_shows_are_not_advised():
    model = kb.DINA(kb.SkillMap({"a": "s", "b": "s", "c": ["s", "t"], "d": ["s", "t"]}))
    persons = model.classify(kb.Responses(["0000", "1100", "1111"], items="abcd"), RATES | {"pi_profile": 0.25})
    assert persons.verdicts.skills.to_numpy().tolist() == [
        ["lacks", "cannot be told"],
        ["has", "lacks"],
        ["has", "has"],
    ]
    assert persons.most_probable["skills_next"].tolist() == [("s",), ("t",), ()]
    assert persons.most_probable["learn_next"].tolist() == [("a", "b"), ("c", "d"), ()]
    assert persons.to_frame().loc[0, ["has", "lacks", "unclear"]].tolist() == ["", "s", "t"]


def test_levels_are_judged_by_whether_they_are_reached():
    persons = kb.PoLIM(K11).classify(kb.Responses(["11111", "11112"], items=K11.items), X_POLIM)
    advice = persons.advice["items"][0]
    reached = persons.states @ (K11.states[:, -1] >= 1)
    np.testing.assert_allclose(advice.probability[:, advice.names.index("q5 ≥ 1")], reached)
    assert list(persons.verdicts.items.columns[-2:]) == ["q5 ≥ 1", "q5 = 2"]


def test_irt_without_asymptotes_has_no_accuracy():
    data = kb.Responses(["101", "011"], items="abc")
    for model, rows in ((kb.IRT("abc"), []), (kb.IRT("abc", "3PL", fixed={"c[a]": 0}), ["mastery[b]", "mastery[c]"])):
        persons = model.classify(data, model.draw_params(0))
        assert list(persons.accuracy.index) == rows and (persons.accuracy["accuracy"] < 1).all()
        assert ("see the abilities" in repr(persons)) == (not rows)


@pytest.mark.slow
def test_the_advice_on_real_data():
    found = {}
    for name in ("fraction_subtraction", "ecpe"):
        found[name] = persons = kb.DINA(skill_map(name)).fit(responses(name), seed=1, progressbar=False).classify()
        assert_advice_agrees(persons)
        advice = persons.most_probable
        assert (advice["skills_next"] == advice["lacks"]).all()
        is_complete = advice["has"].map(len) == persons.skills.shape[1]
        assert is_complete.any() and (persons.skills[is_complete] >= 0.75).all(axis=None)
    assert found["fraction_subtraction"].most_probable["skills_next"].map(len).max() < 8
    lacking = advice[advice["lacks"].map(bool)]
    assert len(lacking) > 1000 and lacking["learn_next"].map(bool).all()


def test_a_gdina_item_is_judged_by_its_mastery_alone():
    model = kb.GDINA(kb.SkillMap({"a": "s", "b": "t", "c": ["s", "t"]}))
    success = {item: {"0": 0.05, "1": 0.95} for item in "ab"} | {"c": {"00": 0.1, "10": 0.4, "01": 0.5, "11": 0.9}}
    persons = model.classify(kb.Responses(["100"], items="abc"), {"success": success, "pi_profile": 0.25})
    assert list(persons.verdicts.items) == list("abc")
    np.testing.assert_allclose(persons.advice["items"][0].probability, persons.items)
