"""Inductive item tree analysis."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests.support import K9, X, in_booklets, reference, responses, with_gaps

CLEAR = X | {"beta": 0.05, "eta": 0.05}


@pytest.mark.parametrize("variant", ["minimized_corrected", "corrected", "original"])
def test_it_equals_daks_on_pisa(variant):
    expected, found = reference("iita_pisa2003")["fits"]["iita"], kb.iita(responses("pisa2003"), variant)
    own = expected["variants"][variant]
    assert [list(map(list, found.candidates.pairs(i))) for i in found.table.index] == expected["candidates"]
    np.testing.assert_allclose(found.table[["diff", "error_rate"]].T, [own["diff"], own["error_rates"]], rtol=1e-10)
    assert found.selected == own["selected"] and set(found.structure) == set(own["states"])


@pytest.mark.parametrize("seed", range(5))
def test_candidates_are_nested_orders_whatever_the_order_of_the_columns(seed):
    rng = np.random.default_rng(seed)
    frame = with_gaps(
        kb.Responses(pd.DataFrame(1 * (rng.random((40, 7)) < rng.uniform(0.3, 0.7, 7)), columns=[*"abcdefg"]))
    )
    found, again = kb.iita(frame), kb.iita(frame.iloc[:, ::-1])
    relations = [set(found.candidates.pairs(i)) for i in found.table.index]
    assert relations == [set(again.candidates.pairs(i)) for i in again.table.index]
    assert all(map(set.__lt__, relations[:-1], relations[1:], strict=True))
    for own in relations:
        assert all((p, s) in own for p, q in own for r, s in own if q == r and p != s)


def test_it_finds_k9_with_missing_answers_too_and_says_when_it_cannot_tell(tmp_path):
    many, few = (kb.iita(with_gaps(kb.BLIM(K9).simulate(CLEAR, n, seed=0))) for n in (5000, 40))
    assert many.structure == K9 and "No other candidate comes close" in " ".join(many.sentences())
    assert "do not decide" in " ".join(few.sentences()) and few.table["wins"].sum() == pytest.approx(1)
    assert [len(own) for own in many.candidates[-1:]] == [2]
    many.plot().savefig(tmp_path / "candidates.png", dpi=30)


def test_whole_weights_count_as_copies():
    frame = kb.BLIM(K9).simulate(X, 100, seed=0).to_frame()
    weights = np.tile([1, 3], 50)
    weighted, copied = (
        kb.iita(kb.Responses(frame.assign(w=weights), weight="w")),
        kb.iita(frame.loc[frame.index.repeat(weights)]),
    )
    np.testing.assert_allclose(4 * weighted.table["diff"], copied.table["diff"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(c=1), "nobody fails, 'c'"),
        (lambda frame: in_booklets(frame, "abcd", "bcde"), "both 'a' and 'e'"),
        (lambda frame: frame.assign(a=2 * frame["a"]), "not a response"),
        (lambda frame: frame[["a"]], "two or more"),
        (lambda frame: pd.concat([frame.add_suffix(str(i)) for i in range(9)], axis=1), "limit is 40"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(kb.InputError, match=message):
        kb.iita(change(kb.BLIM(K9).simulate(X, 100, seed=0).to_frame()))
