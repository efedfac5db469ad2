"""Which names a contrast accepts, and which of its signs are findings."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.posterior.signs import compute_simultaneous_level
from tests import misfit_cases
from tests.misfit_cases import DINA, OCCASIONS, WITHOUT_FORGETTING

OPTIONS = {"seed": 1, "cores": 1, "progressbar": False}


@pytest.fixture(scope="module")
def ambiguous_fit():
    """The groups 1 and 2 are equal, and the share of each skill rises by 0.3 from occasion 1 to occasion 2."""
    wide = misfit_cases.simulate_occasions(0, 400, 0.6, 0.0).assign(arm=[1, 2] * 200)
    model = kb.Transition(DINA, {1: OCCASIONS["pre"], 2: OCCASIONS["post"]})
    return model.fit(kb.Responses(wide, group="arm"), **OPTIONS)


def test_names_of_both_groups_and_occasions_are_refused(ambiguous_fit):
    with pytest.raises(kb.InputError, match="between='groups' or between='occasions'"):
        ambiguous_fit.contrast(2, 1)


@pytest.mark.parametrize(("between", "expected"), [("occasions", 0.3), ("groups", 0.0)])
def test_between_selects_groups_or_occasions(ambiguous_fit, between, expected):
    actual = ambiguous_fit.contrast(2, 1, between=between).loc["skill[1, s]", "mean"]
    assert actual == pytest.approx(expected, abs=0.12)


def test_an_unknown_value_of_between_is_refused(ambiguous_fit):
    with pytest.raises(kb.InputError, match="'groups' and 'occasions'"):
        ambiguous_fit.contrast(2, 1, between="waves")


def test_the_report_shows_both_contrasts_of_ambiguous_names(ambiguous_fit, tmp_path):
    ambiguous_fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Occasion 2 minus 1" in page
    assert "Group 2 minus 1" in page


@pytest.mark.parametrize(("gain_rate", "is_confirmed"), [(0.06, False), (0.6, True)])
def test_a_sign_that_no_forgetting_forces_is_undecided(gain_rate, is_confirmed):
    fit = WITHOUT_FORGETTING.fit(misfit_cases.simulate_occasions(0, 200, gain_rate, 0.06), **OPTIONS)
    row = fit.contrast("post", "pre").loc["skill[s]"]
    assert row["ordinary_lower"] > 0
    assert row["sign"] == "undecided"
    assert ("also excludes 0" in row["reading"]) == is_confirmed


def test_a_forced_negative_sign_is_undecided():
    fit = WITHOUT_FORGETTING.fit(misfit_cases.simulate_occasions(0, 200, 0.06, 0.06), **OPTIONS)
    assert fit.contrast("pre", "post").loc["skill[s]", "reading"].startswith("the model forces it to be at most 0")


def test_a_gain_is_a_finding_where_forgetting_is_allowed():
    fit = kb.Transition(DINA, OCCASIONS).fit(misfit_cases.simulate_occasions(0, 200, 0.6, 0.06), **OPTIONS)
    assert fit.contrast("post", "pre").loc["skill[s]", "reading"] == "it is positive"


@pytest.mark.parametrize(("column_count", "copy_count", "pair_count"), [(1, 1, 3), (1, 5, 6), (4, 1, 1), (4, 3, 6)])
def test_simultaneous_level_counts_independent_quantities(column_count, copy_count, pair_count):
    values = np.random.default_rng(0).normal(size=(20_000, column_count)).repeat(copy_count, axis=1)
    expected = (1 - 0.94 ** (1 / column_count)) / pair_count
    assert 1 - compute_simultaneous_level(values, 0.94, pair_count) == pytest.approx(expected, rel=0.05)


def test_further_groups_make_a_marginal_sign_undecided():
    """The second group is the first with 78 more persons who have both skills, about 2.3 standard errors."""
    first = misfit_cases.simulate_groups(0, [0.3], 1000).to_frame().drop(columns="group")
    masters = misfit_cases.simulate_responses(np.random.default_rng(0), np.ones((78, 2), dtype=bool))
    second = pd.concat([first, masters])
    rows = {}
    for group_count in (2, 4):
        tables = [
            table.assign(group=f"g{index}") for index, table in enumerate([first, second, first, first][:group_count])
        ]
        fit = DINA.fit(kb.Responses(pd.concat(tables, ignore_index=True), group="group"), **OPTIONS)
        rows[group_count] = fit.contrast("g1", "g0").loc["skill[s]"]
    assert rows[4]["lower"] > 0
    assert [rows[2]["sign"], rows[4]["sign"]] == ["positive", "undecided"]


def test_a_clear_sign_survives_the_adjustment():
    fit = DINA.fit(misfit_cases.simulate_groups(0, [0.5, 0.5, 0.5, 0.8], 500), **OPTIONS)
    assert fit.contrast("g3", "g0").loc["skill[s]", "reading"] == "it is positive"
