"""The ranks of designs with groups and occasions, which were found by an SVD of the full Jacobian."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests.support import K9, in_booklets, space


def design(items, n_groups, *booklets):
    frame = in_booklets(pd.DataFrame(0, range(12), list(items)), *(booklets or [items]))
    return kb.Responses(frame.assign(group=np.arange(12) * n_groups // 12), group="group")


@pytest.mark.parametrize(
    ("states", "n_groups", "booklets", "expected"),
    [
        (space("000000", "111111"), 1, ("ab", "cd", "ef"), (13, 9)),
        (space("000000", "111111"), 2, ("ab", "cd", "ef"), (14, 14)),
        (K9, 2, (), (26, 22)),
        (K9, 3, (), (34, 30)),
        (space("0000", "1000", "0100", "1111"), 1, (), (11, 10)),
        (space("0000", "1000", "0100", "1111"), 2, (), (14, 14)),
    ],
)
def test_groups(states, n_groups, booklets, expected):
    verdict = kb.BLIM(states).identifiability(design=design(states.items, n_groups, *booklets))
    assert (verdict.n_parameters, verdict.rank) == expected and verdict.is_exact


def test_occasions_and_what_no_forgetting_decides():
    free, kept = (kb.Transition(kb.BLIM(K9), ["pre", "post"], own).identifiability() for own in (True, False))
    assert [(own.n_parameters, own.rank) for own in (free, kept)] == [(90, 86), (50, 50)]
    rates = ["beta[d]", "beta[e]", "eta[a]", "eta[b]"]
    assert free.unidentified[:4] == kept.rests_on_assumption[:4] == rates and not free.rests_on_assumption
    assert "the assumption of no forgetting that decides beta[d], beta[e], eta[a] and eta[b]" in " ".join(
        kept.sentences()
    )


def test_each_group_has_its_own_booklets():
    """Two classes show in three items. One group's items decide the rates that the other's mastery needs."""
    frame = in_booklets(pd.DataFrame(0, range(4), list("abc")), "abc", "a").assign(group=["full", "short"] * 2)
    model = kb.BLIM(space("000", "111"))
    assert model.identifiability(design=kb.Responses(frame, group="group")).is_identified
    frame.loc[frame["group"] == "short", "a"] = np.nan
    verdict = model.identifiability(design=kb.Responses(frame, group="group"))
    assert verdict.deficit == 1 and verdict.unidentified == ["pi[short, 000]", "pi[short, 111]"]


def test_a_guessing_rate_by_group_on_a_graded_item_is_a_difference_in_mastery():
    verdict = kb.BLIM(K9, by_group=["eta[a]", "eta[c]"]).identifiability(design=design("abcde", 2))
    assert verdict.deficit == 5 and {"eta[0, a]", "eta[1, a]"} <= set(verdict.unidentified)
    assert "eta[0, c]" not in verdict.unidentified
    assert "in eta[a] and one in the mastery of that item are the same thing" in " ".join(verdict.sentences())


def test_different_persons_at_each_occasion_leave_the_correlation_unidentified():
    model = kb.Transition(kb.IRT("abc", "1PL"), ["pre", "post"])
    frame = model.simulate(model.draw_params(0), 20, seed=0).to_frame().astype(float)
    frame.iloc[:10, :3] = np.nan
    frame.iloc[10:, 3:] = np.nan
    assert model.identifiability(design=frame).unidentified == ["theta_correlation"]
