import dataclasses
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.arrays import take
from kstbayes.identifiability.bounds import find_bounds
from kstbayes.identifiability.deficit import find_deficit
from kstbayes.spec.params import read_params, write_params
from kstbayes.tradeoffs.table import trade_offs
from tests.support import (
    DENSE_Q,
    K6,
    K9,
    K11,
    X_POLIM,
    X_SLM,
    X,
    by,
    enumerated,
    random_params,
    random_structure,
    space,
    theory,
)


def bounds_at(model, params, deficit=None):
    spec = model.spec
    found = find_bounds(spec, deficit or find_deficit(spec), take(read_params(spec, params), None))
    return pd.DataFrame(dict(zip(("low", "high"), found.interval(0.5), strict=True)), spec.labels), found


def assert_sharp_at_x(table, tolerance):
    for case in theory("T6_T7_joint_set")["ranges"]:
        rate = "eta" if case["direction"] == "forward" else "beta"
        assert list(table.loc[f"{rate}[{case['item']}]"]) == pytest.approx(case["error_range"], abs=tolerance)
        assert list(table.loc[f"mastery[{case['item']}]"]) == pytest.approx(case["mastery_range"], abs=tolerance)


def test_closed_form():
    table, _ = bounds_at(kb.BLIM(K9), X)
    assert_sharp_at_x(table, 1e-9)
    sharp, outer = (
        np.array(theory("T6_T7_joint_set")["pi_ranges_numerical"]),
        table.filter(like="pi[", axis=0).to_numpy(),
    )
    assert (outer[:, 0] <= sharp[:, 0] + 1e-4).all() and (outer[:, 1] >= sharp[:, 1] - 1e-4).all()
    assert (np.diff(outer) / np.diff(sharp)).max() < 2.6


@pytest.mark.parametrize("with_formulas", [True, False])
def test_numerical_tracing_finds_the_closed_form(with_formulas):
    model = kb.BLIM(K9)
    deficit = find_deficit(model.spec)
    for move in deficit.moves:
        move.bounding = "search"
    if not with_formulas:
        deficit = dataclasses.replace(deficit, moves=(), explained=0, unexplained=4)
    table, _ = bounds_at(model, X, deficit)
    assert_sharp_at_x(table, 1e-3)
    np.testing.assert_allclose(
        table.filter(like="pi[", axis=0), theory("T6_T7_joint_set")["pi_ranges_numerical"], atol=1e-3
    )


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (kb.PoLIM(K11), X_POLIM),
        (kb.SLM(K9), X_SLM),
        (kb.BLIM(space("0000", "1000", "0100", "1111")), {"beta": 0.1, "eta": 0.2, "pi": 0.25}),
    ],
)
def test_every_traced_point_fits_equally_well(model, params):
    table, found = bounds_at(model, params)
    start = write_params(model.spec, read_params(model.spec, params))
    for witness in found.witnesses:
        moved = write_params(model.spec, take(witness, 0))
        np.testing.assert_allclose(enumerated(moved, model.structure), enumerated(start, model.structure), atol=2e-6)
    assert ((table["high"] - table["low"])[model.identifiability().unidentified] > 0.005).all()


@pytest.mark.parametrize("seed", range(12))
def test_random_walks_along_the_ridges_stay_inside_the_bounds(seed):
    rng = np.random.default_rng(seed)
    states = K6 if seed < 3 else random_structure(rng, 5)
    while not states.graded_steps or kb.BLIM(states).identifiability().unexplained:
        states = random_structure(rng, 5)
    model, params = kb.BLIM(states), random_params(rng, states)
    table, spec, data = bounds_at(model, params)[0], model.spec, model.simulate(params, 20, seed=seed)
    persons, point = model.classify(data, params), read_params(spec, params)
    for _ in range(60):
        move = trade_offs(spec)[rng.integers(len(trade_offs(spec)))]
        low, high = move.reach(point)
        point = move.apply(point, np.asarray(low + (high - low) * rng.beta(0.3, 0.3)))
        values = spec.values(point)
        assert (table["low"] - 1e-9 <= values).all() and (values <= table["high"] + 1e-9).all()
        here = model.classify(
            data, write_params(spec, point | {"pi": point["pi"].clip(0), "error": point["error"].clip(0, 1)})
        )
        for kind in ("states", "items"):
            assert (getattr(persons.lower, kind) - 1e-7 <= getattr(here, kind)).all(axis=None)
            assert (getattr(here, kind) <= getattr(persons.upper, kind) + 1e-7).all(axis=None)


def test_skill_bounds():
    dense = kb.DINA(DENSE_Q)
    split = {profile: X["pi"][state] / len(members) for state, members in dense.classes.items() for profile in members}
    params = {"beta": X["beta"], "eta": X["eta"], "pi_profile": split}
    pinned = dense.replace(fixed={"eta[a]": 0.1, "eta[b]": 0.2, "beta[d]": 0.2, "beta[e]": 0.1})
    given_pi, with_moves = bounds_at(pinned, params)[0], bounds_at(dense, params)[0]
    for skill, expected in theory("T10_skill_bounds")["mastery_range"].items():
        assert list(given_pi.loc[f"skill[{skill}]"]) == pytest.approx(expected)
        assert (
            with_moves.loc[f"skill[{skill}]", "low"]
            <= expected[0] + 1e-9
            < expected[1] + 2e-9
            < with_moves.loc[f"skill[{skill}]", "high"]
        )
    assert list(with_moves.loc["skill[s]"]) == pytest.approx([0.625926, 0.822222], abs=1e-3)  # skill s is item a


def test_the_search_converges_to_the_corners_of_a_power_set():
    """Here each g ranges from 0 to 1 by itself, and so does the probability of every state."""
    model = kb.SLM(kb.KnowledgeStructure.power_set("abcdefg"))
    table, found = bounds_at(model, {"beta": 0.25, "eta": 0.25, "g": by("abcdefg", [0.9, 0.1] * 3 + [0.9])})
    learned = table.filter(regex=r"^(g|pi)\[", axis=0)
    assert learned["low"].max() < 0.01 and learned["high"].min() > 0.99
    assert set(found.method) <= {"inner", "outer"}


@pytest.mark.parametrize(("model", "params"), [(kb.PoLIM(K11), X_POLIM), (kb.SLM(K9), X_SLM)])
def test_states_get_outer_bounds_where_the_search_stops(model, params):
    searched = bounds_at(model, params)[0].filter(like="pi[", axis=0)
    with mock.patch("kstbayes.identifiability.bounds._SEARCH_WORK", 1):
        table, found = bounds_at(model, params)
    outer = table.loc[searched.index]
    assert set(found.method[table.index.isin(searched.index)]) - {""} == {"outer"}
    assert (outer["low"] <= searched["low"] + 1e-4).all() and (outer["high"] >= searched["high"] - 1e-4).all()


def test_printed_tables_say_inner():
    data = kb.SLM(K9).simulate(X_SLM, 300, seed=0)
    for finding in (kb.SLM(K9).fit(data, seed=0, progressbar=False), kb.SLM(K9).maximum_likelihood(data, seed=0)):
        assert finding.shown_table().loc["eta[a]", "bounds"] == "inner"
        assert "bounds are inner" in " ".join(finding.sentences())
