"""Classification."""

import tracemalloc

import numpy as np
import pandas as pd

import kstbayes as kb
from kstbayes.likelihood.mixture import Mixture
from tests.large_cases import chains
from tests.support import (
    K9,
    X,
    enumerated,
    short_run,
    tree_at,
)

QUIET = {"seed": 1, "progressbar": False}
DATA = kb.BLIM(K9).simulate(X, 1000, seed=0)


def test_classification_from_draws_at_a_fixed_point():
    with short_run():
        persons = (
            kb.BLIM(K9).fit_from(DATA, tree_at(X)).classify(kb.Responses(["11111", "10000", "11000"], items="abcde"))
        )
    joint = np.array([enumerated(X | {"pi": {state: p}})[1, 0, 0, 0, 0] for state, p in X["pi"].items()])
    np.testing.assert_allclose(persons.states.iloc[1], joint / joint.sum())
    assert persons.most_probable.loc[1, ["state", "learn_next"]].tolist() == ["10000", ("b",)]
    assert "a" in persons.changes.loc[1, "items"] or persons.changes.loc[1, "state"]
    assert not persons.changes.loc[0, "any"]


def test_what_to_learn_next_follows_the_hierarchy():
    model = kb.DINA(kb.SkillMap({"a": "s", "b": "t", "c": "u", "d": "s"}), [("s", "t"), ("t", "u")])
    persons = model.classify(kb.Responses(["1001"], items="abcd"), {"beta": 0.1, "eta": 0.1, "pi_profile": 0.25})
    assert persons.most_probable.loc[0, ["profile", "skills_next"]].tolist() == ["100", ("t",)]


def test_expected_accuracy_matches_a_simulation():
    rng = np.random.default_rng(0)
    states = K9.states[rng.choice(9, 40_000, p=list(X["pi"].values()))]
    solves = np.where(states, 1 - pd.Series(X["beta"]), pd.Series(X["eta"]))
    persons = kb.BLIM(K9).classify(kb.Responses(rng.random(states.shape) < solves, items="abcde"), X)
    np.testing.assert_allclose(persons.accuracy["accuracy"], ((persons.items > 0.5) == states).mean(), atol=0.006)


def test_irt_item_mastery_equals_that_of_the_listed_power_set():
    factorised, listed = kb.IRT("abc", "4PL"), kb.KSTIRT(kb.KnowledgeStructure.power_set("abc"))
    data, params = kb.Responses(["101", "0?1"], items="abc", missing="?"), factorised.draw_params(0)
    np.testing.assert_allclose(factorised.classify(data, params).items, listed.classify(data, params).items)
    np.testing.assert_allclose(factorised.abilities(data, params), listed.abilities(data, params))


def test_the_kernels_posterior_is_that_of_logarithms_also_where_products_underflow():
    rng = np.random.default_rng(0)
    for n_classes, n_items in ((700, 30), (37, 1000)):
        emission = rng.dirichlet(np.ones(3), (2, n_items, 2))
        mixture = Mixture(rng.dirichlet(np.ones(n_classes), 2), emission, rng.integers(2, size=(n_classes, n_items)))
        patterns = rng.integers(-1, 3, (200, n_items), dtype=np.int8)
        np.testing.assert_allclose(mixture.class_posteriors(patterns), mixture.class_posterior(patterns), atol=1e-10)


def test_many_persons_need_no_table_of_states():
    model, data = chains(3, 9, 6000)
    params = {"beta": 0.1, "eta": 0.1, "pi": 1 / 1000}
    model.classify(data.to_frame()[:300], params).to_frame()  # compiles
    tracemalloc.start()
    table = (found := model.classify(data, params)).to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(data) * 1000
    assert list(found.states.idxmax(axis=1)) == list(table["state"])
    np.testing.assert_allclose(found.states @ model.structure.states, found.items)
