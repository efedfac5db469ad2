"""The adaptive test, against kstMatrix, enumeration and classification."""

import itertools

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import special

import kstbayes as kb
from kstbayes.cli import main
from tests.support import K9, X, blim_fit, by, enumerated, reference, structure, vector


def test_updates_equal_kstmatrixs():
    """It asks some items again. Such an answer is a new instance, which a new test from that point takes."""
    known = reference("assessment_doignon_falmagne7")["fits"]["assessment"]
    model, zeta0, zeta1 = kb.BLIM(kb.KnowledgeStructure(known["states"], "abcde")), known["zeta0"], known["zeta1"]
    eta = (np.array(zeta0) - 1) / (np.multiply(zeta0, zeta1) - 1)
    rates = {"Bayesian": (known["beta"], known["eta"]), "multiplicative": (1 - eta * zeta1, eta)}
    for run in known["runs"]:
        params = {name: by("abcde", own) for name, own in zip(("beta", "eta"), rates[run["update_rule"]], strict=True)}
        test = model.assessment(params | {"pi": by(known["states"], known["prior"])})
        for step in run["steps"]:
            if step["item"] in test.answers:
                test = model.assessment(params | {"pi": test.states.to_dict()})
            test = test.answer(step["item"], step["answer"])
            np.testing.assert_allclose(test.states, step["probs"], atol=1e-12)


def test_the_next_item_and_the_gain_are_those_of_enumeration():
    joint = np.array([enumerated(X | {"pi": {state: p}}) for state, p in X["pi"].items()])
    test = kb.BLIM(K9).assessment(X, tolerance=0)
    for value in (1, 0, 1, 1, 0):
        left = [q for q in range(5) if K9.items[q] not in test.answers]
        by_item = [joint.sum(axis=tuple(1 + p for p in range(5) if p != q)) / joint.sum() for q in left]
        remaining = [special.entr(own).sum() - special.entr(own.sum(axis=0)).sum() for own in by_item]
        q = left[np.argmin(remaining)]
        assert test.next_item == K9.items[q] and not test.done
        table = joint.reshape(9, -1) / joint.sum()
        assert test.gain == pytest.approx(table.max(axis=0).sum() - table.sum(axis=1).max(), abs=0.05)
        test = test.answer(test.next_item, value)
        joint = joint * (np.indices(joint.shape)[1 + q] == value)
    assert test.done and test.next_item is None


def test_it_agrees_with_classification_and_never_changes():
    fit = blim_fit("doignon_falmagne7")
    first = fit.assessment()
    test, classified = first.answer("c", 0).answer("e", None).answer("b", "0"), fit.classify({"c": 0, "b": 0})
    assert first.answers == {} and test.answers == {"c": "0", "e": None, "b": "0"} and test.next_item in "ad"
    np.testing.assert_allclose(test.items, classified.items.iloc[0])
    np.testing.assert_allclose(test.table.loc["item", "upper"], classified.upper.items.iloc[0])
    test = test.answer("a", 1)
    assert test.table.loc[("item", "a"), "open"] and "reverse the verdict on a" in test.sentences()[-1]
    assert (test.items[["a", "b"]] < 0.5).any() and test.learn_next == ()  # all that is lacked needs those two


def test_bad_input():
    model = kb.BLIM(K9)
    test, grouped = model.assessment(X), X | {"pi": {"x": X["pi"], "y": 1 / 9}}
    for call, words in (
        (lambda: test.answer("z", 1), "'z' is not one"),
        (lambda: test.answer("a", 2), "takes '0' and '1'"),
        (lambda: test.answer("a", 1).answer("a", 1), "no new evidence"),
        (lambda: model.assessment(X | {"beta": 0, "eta": 0}).answer("a", 0).answer("c", 1), "impossible"),
        (lambda: model.assessment(X, tolerance=-1), "tolerance"),
        (lambda: model.assessment(X, "x"), "no groups"),
        (lambda: model.assessment(grouped), "one of 'x' and 'y'"),
        (lambda: model.assessment(grouped, "z"), "'z' is not one"),
        (lambda: test.ability, "of states"),
    ):
        with pytest.raises(kb.InputError, match=words):
            call()
    np.testing.assert_allclose(model.assessment(grouped, "x").states, vector(X["pi"]))
    np.testing.assert_allclose(model.assessment(grouped, "y").states, 1 / 9)


def test_an_ability_is_that_of_the_answers_given():
    model = kb.IRT(items := [f"q{n}" for n in range(40)])
    params = {"a": 2.0, "b": by(items, np.linspace(-3, 3, 40))}
    test, truth = model.assessment(params), by(items, np.linspace(-3, 3, 40) < 1)
    while not test.done:
        test = test.answer(test.next_item, truth[test.next_item])
    estimated = model.abilities(pd.DataFrame([test.answers], columns=items), params).iloc[0]
    np.testing.assert_allclose(test.ability, estimated[["mean", "sd"]], atol=1e-3)
    assert len(test.answers) < 25 and abs(test.ability["mean"] - 1) < 0.3


def test_synthetic_mid_needs_few_items_for_nearly_the_full_accuracy():
    model = kb.BLIM(structure("synthetic", "structure_mid"))
    savings = model.assessment({"beta": 0.1, "eta": 0.1, "pi": 1 / 132}).simulate(1000)
    table = savings.table
    assert table.loc["adaptive", "items"] < 0.7 * 14 and savings.lengths.sum() == 1000
    assert (table.loc["difference", ["states", "mastery"]] > -0.02).all()


def test_the_simulated_full_test_has_the_accuracy_of_enumeration():
    table = kb.BLIM(K9).assessment(X).simulate(4000).table
    joint = np.array([enumerated(X | {"pi": {state: p}}).ravel() for state, p in X["pi"].items()])
    assert table.loc["full", "states"] == pytest.approx(joint.max(axis=0).sum(), abs=0.025)


def test_in_a_terminal(tmp_path):
    (fit := blim_fit("doignon_falmagne7")).save(path := str(tmp_path / "fit.nc"))
    test = fit.assessment()
    test = test.answer(test.next_item, None)
    while not test.done:
        test = test.answer(test.next_item, 1)
    typed = itertools.chain(["undo", "0", "undo", "yes", "Skip"], "1111")
    done = CliRunner().invoke(main, ["assess", path], "\n".join(typed))
    assert done.exit_code == 0 and done.stdout.endswith(f"{test}\n") and "not 'yes'" in done.stderr
    for typed in ("1\nstop\n", "1\n"):
        assert "After 1 of 5 items, ask" in CliRunner().invoke(main, ["assess", path], typed).stdout
    assert CliRunner().invoke(main, ["assess", path, "--group", "x"]).exit_code == 2
