"""Data that run against the model: notes on them, and checks under ignorable omissions and unordered levels."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.evaluation.stop_rules import omissions_depend_on_answers
from kstbayes.posterior.reversed_items import find_reversed_items
from tests import hard_cases
from tests.revision_cases import Q3, with_errors
from tests.support import (
    K9,
    K11,
    X_POLIM,
    X,
    in_booklets,
    responses,
    short_run,
    skill_map,
    space,
    structure,
    tree_at,
    with_gaps,
)

QUIET = {"seed": 1, "progressbar": False}
CLEAN = kb.BLIM(K9).simulate(X, 500, seed=0).to_frame().astype(float)


def get_reversed_items(model, frame):
    return find_reversed_items(*model.spec.bind(kb.Responses(frame)))


def notes(frame):
    with short_run():
        return " ".join(kb.BLIM(K9).fit_from(frame, tree_at(X)).notes)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"c": np.nan}, "Nobody answered c;"),
        ({"d": 1}, "same answer to d (always 1)"),
        ({"c": 1 - CLEAN["c"]}, "scoring of c may be reversed"),
        ({"a": 1 - CLEAN["a"]}, "scoring of a may be reversed"),
    ],
)
def test_notes_name_the_item(change, expected):
    assert expected in notes(CLEAN.assign(**change)) and notes(CLEAN) == ""


@pytest.mark.parametrize("item", [f"b{number}" for number in range(101, 113)])
def test_each_reversed_item_of_probability_is_named_alone(item):
    frame = responses("probability", "responses_completers").to_frame()
    model = kb.BLIM(structure("probability", "structure_K1"))
    assert get_reversed_items(model, frame.assign(**{item: 1 - frame[item]})) == (item,)


@pytest.mark.parametrize("name", ["ecpe", "fraction_subtraction", "timss2011"])
def test_no_item_of_a_real_skill_test_is_called_reversed(name):
    assert get_reversed_items(kb.DINA(skill_map(name)), responses(name).to_frame()) == ()


def test_two_reversed_items_are_both_named():
    frame = CLEAN.assign(b=1 - CLEAN["b"], e=1 - CLEAN["e"])
    assert get_reversed_items(kb.BLIM(K9), frame) == ("b", "e")


@pytest.mark.parametrize("family", [kb.DINA, kb.GDINA])
def test_negatively_correlated_skills_make_no_item_reversed(family):
    """Whoever has the skill t lacks s and u."""
    profiles = np.array([[0, 1, 0], [1, 0, 1]])[np.arange(1000) % 2]
    needs = Q3.to_numpy()
    is_mastered = profiles @ needs.T == needs.sum(axis=1)
    if family is kb.GDINA:
        is_mastered = np.where(needs[:, 1], profiles[:, [1]], is_mastered)
    assert get_reversed_items(family(Q3), with_errors(np.random.default_rng(0), is_mastered, Q3.index)) == ()


def test_unrelated_items_are_seldom_called_reversed():
    noise = (np.random.default_rng(seed).integers(2, size=(200, 5)) for seed in range(100))
    assert sum("reversed" in notes(pd.DataFrame(own, columns=list("abcde"))) for own in noise) <= 5


def test_the_printed_fit_names_unused_levels_and_blank_persons():
    frame = kb.PoLIM(K11).simulate(X_POLIM, 200, seed=0).to_frame().query("q5 != 1").astype(float)
    frame.iloc[:2] = np.nan
    text = " ".join(repr(kb.PoLIM(K11).fit(frame, **QUIET)).split())
    assert "Nobody gave the answer 1 to q5" in text and "2 persons answered no item" in text


@pytest.mark.parametrize("seed", range(3))
def test_a_stop_rule_passes_its_checks_and_a_wrong_structure_under_it_fails(seed):
    case = hard_cases.stop_rule()
    models = case.model, kb.BLIM(space("000000", "110000", "111111"))
    right, wrong = (model.fit(case.data(seed), **QUIET).check() for model in models)
    assert right.is_completed and right.passed and not wrong.passed


def test_omissions_that_depend_on_answers_are_told_from_those_that_do_not():
    def depend(frame):
        return omissions_depend_on_answers(kb.BLIM(K9).spec.bind(kb.Responses(frame))[1])

    routed = CLEAN.copy()
    is_middle = CLEAN[["a", "b"]].sum(axis=1) == 1
    routed.loc[is_middle, "d"] = routed.loc[~is_middle, "e"] = np.nan
    assert depend(routed) and not depend(CLEAN) and not depend(in_booklets(CLEAN, "abc", "cde"))
    assert sum(depend(with_gaps(kb.Responses(CLEAN), seed=seed)) for seed in range(60)) <= 9


def test_nominal_levels_get_no_sum_scores_and_their_order_changes_no_statistic():
    frame, words = kb.PoLIM(K11).simulate(X_POLIM, 300, seed=0).to_frame(), {"q5": {0: "x", 1: "y", 2: "z"}}
    observed = []
    for order in ("xyz", "zxy"):
        states = kb.PolytomousStructure(K11.to_frame().replace(words), K11.items, {"q5": list(order)}, "nominal")
        observed.append(kb.PoLIM(states).check_prior(frame.replace(words)).table["observed"].drop("pattern", level=0))
    pd.testing.assert_series_equal(*(own.sort_index() for own in observed))
    assert "sum score" not in observed[0] and observed[0]["item mean", "q5 = y"] == (frame["q5"] == 1).mean()
