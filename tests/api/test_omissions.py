"""Omitted answers: how they are read, the MissBLIM, and whether they are ignorable."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.evaluation.ignorability import omitters_z
from kstbayes.spec.params import read_params
from tests.support import K9, X, reference, shared, space, structure

X_OMITTING = X | {"omit_mastered": 0.05, "omit_unmastered": 0.3}
TABLE = pd.DataFrame({"a": [1, 9, None, 0], "b": [9, 8, 1, None]})


def probability(key):
    fit = reference("missing_probability")["fits"][key]
    states = kb.read_structure(shared("data", fit["structure"]))
    return fit, states, kb.read_responses(shared("data", fit["responses"]), omitted=[""])


@pytest.mark.parametrize("key", ["missblim/K1", "missblim/K2", "imblim/K1", "imblim/K2"])
def test_the_log_likelihood_is_that_of_pkscpp(key):
    fit, states, data = probability(key)
    params = {"pi" if name == "state_probs" else name: own for name, own in fit["fixed_point"]["parameters"].items()}
    model, name = (kb.MissBLIM, "loglik") if key.startswith("miss") else (kb.BLIM, "loglik_answers")
    assert model(states).log_likelihood(data, params) == pytest.approx(fit["fixed_point"][name], abs=1e-8, rel=0)


def codes(data, model=kb.MissBLIM):
    return model(space("00", "10", "11")).spec.read(data).by_person().tolist()


def test_omitted_and_not_given_are_different_codes(tmp_path):
    data = kb.Responses(TABLE, omitted=[9], missing=[8])
    assert codes(data) == [[1, 2], [2, -1], [-1, 1], [0, -1]]
    assert codes(data, kb.BLIM) == [[1, -1], [-1, -1], [-1, 1], [0, -1]]
    assert codes(kb.Responses(TABLE, omitted={"a": [""]}, missing=[8, 9])) == [[1, -1], [-1, -1], [2, 1], [0, -1]]
    data.write(tmp_path / "answers.csv")
    assert codes(kb.read_responses(tmp_path / "answers.csv", omitted=["omitted"])) == codes(data)
    with pytest.raises(kb.InputError, match="both missing= and omitted="):
        kb.Responses(TABLE, omitted=[9], missing=[8, 9])


def test_empty_cells_and_na_can_be_told_apart(tmp_path):
    (path := tmp_path / "answers.csv").write_text("a,b\n1,\nNA,0\n")
    assert codes(kb.read_responses(path, omitted=[""])) == [[1, 2], [2, 0]]
    assert codes(kb.read_responses(path, omitted=[""], missing=["NA"])) == [[1, 2], [-1, 0]]
    assert codes(kb.read_responses(path, omitted=["NA"])) == [[1, -1], [2, 0]]


def test_in_a_long_table_an_item_without_a_row_was_not_given():
    rows = pd.DataFrame({"person": [1, 1, 2], "item": ["a", "b", "b"], "response": [1, None, 0]})
    assert codes(kb.Responses(rows, omitted=[""])) == [[1, 2], [-1, 0]]


def test_words_and_keys_keep_their_omissions():
    words = pd.DataFrame({"a": ["yes", "-"], "b": ["no", "yes"]})
    for options in ({"levels": ["no", "yes"]}, {"key": {"a": "yes", "b": "yes"}}):
        assert codes(kb.Responses(words, omitted=["-"], **options)) == [[1, 0], [2, 1]]


def test_a_fit_without_marked_omissions_is_refused():
    for data in (TABLE.replace([8, 9], 0), kb.Responses(TABLE, missing=[8, 9], omitted=[99])):
        with pytest.raises(kb.InputError, match="omitted=\\[9\\]"):
            kb.MissBLIM(space("00", "10", "11")).fit(data)


@pytest.mark.parametrize("index", range(4))
def test_a_trade_off_has_the_right_tangent_and_determinant(index):
    model = kb.MissBLIM(K9)
    spec, move = model.spec, model.trade_offs[index]._move
    origin = spec.coordinates(point := read_params(spec, X_OMITTING))

    def moved(x, t):
        return spec.coordinates(move.apply(spec.at(x), np.asarray(t)))

    tangent = spec.coordinates({name: 0 * own for name, own in point.items()} | move.tangent(point))
    np.testing.assert_allclose(tangent, (moved(origin, 1e-6) - moved(origin, -1e-6)) / 2e-6, atol=1e-7)
    jacobian = [(moved(origin + step, -0.1) - moved(origin - step, -0.1)) / 2e-6 for step in 1e-6 * np.eye(len(origin))]
    assert move.log_det(point, np.asarray(-0.1)) == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)
    for end in move.interval(point):
        assert spec.slack(move.apply(point, end)).min() == pytest.approx(0, abs=1e-12)


def z_of(frame):
    model = kb.MissBLIM(K9)
    return omitters_z(model.spec.read(kb.Responses(frame, omitted=["omitted"])))


def test_persons_who_stop_early_are_no_sign_of_a_dependence_on_mastery():
    found, rng = [], np.random.default_rng(0)
    for seed in range(200):
        frame = kb.BLIM(K9).simulate(X, 200, seed=seed).to_frame().astype(object)
        found.append(z_of(frame.mask(np.arange(5) >= rng.integers(12, size=(200, 1)), "omitted")))
    assert abs(np.mean(found)) < 0.25 and 0.7 < np.std(found) < 1.15
    assert z_of(kb.MissBLIM(K9).simulate(X_OMITTING, 1000, seed=0).to_frame()) > 3


@pytest.mark.slow
def test_the_omissions_of_probability_are_not_ignorable():
    fit, _, data = probability("missblim/K1")
    model = kb.MissBLIM(structure("probability", "structure_K1"))
    assert model.maximum_likelihood(data, seed=0).log_likelihood > fit["ml"]["best"]["loglik"] - 0.01
    fitted = model.fit(data, seed=1, progressbar=False)
    assert fitted.convergence.converged and fitted.omissions().depend_on_mastery
    with pytest.raises(kb.InputError, match="different data"):
        kb.compare({"modelled": fitted, "ignored": kb.BLIM(model.structure).fit(data, seed=1, progressbar=False)})
    assert (fitted.omissions().table["lower"] > 0).all() and "not ignorable" in repr(fitted.omissions())
