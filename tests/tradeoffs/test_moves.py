import numpy as np
import pytest
from scipy import stats

import kstbayes as kb
from kstbayes.arrays import take
from kstbayes.ranks.flat import tangent_coordinates
from kstbayes.ridges.position import ridge_cdf
from kstbayes.spec.params import read_params
from kstbayes.spec.probes import probe_values, probes
from kstbayes.tradeoffs import corner
from kstbayes.tradeoffs.table import trade_offs
from tests.support import (
    FLAT,
    K6,
    K9,
    K11,
    X_POLIM,
    X_SLM,
    X,
    by,
    enumerated,
    matrices,
    random_learning_space,
    random_params,
    random_structure,
    theory,
    vector,
)


def named(model):
    return {move.name: move for move in model.trade_offs}


def assert_params(found, **expected):
    for name, values in expected.items():
        np.testing.assert_allclose(vector(found[name]), values, atol=1e-9)


def test_blim_moves_at_x():
    example, Beta = theory("T1_T5_blim_moves"), kb.priors.Beta
    informative = {
        "beta": Beta(2, 8),
        "eta": Beta(2, 8),
        "pi": kb.priors.Dirichlet(example["informative_prior"]["dirichlet"]),
    }
    for case in example["moves"]:
        name = f"{case['direction']}[{case['item']}]"
        move = named(kb.BLIM(K9))[name]
        assert move.interval(X) == pytest.approx(case["t_interval"], abs=1e-9)
        assert_params(move.apply(X, case["t"]), beta=case["new_beta"], eta=case["new_eta"], pi=case["new_pi"])
        assert move.log_det(X, case["t"]) == pytest.approx(case["log_det"])
        for key, priors in (("flat", FLAT | {"beta": Beta(1, 1), "eta": Beta(1, 1)}), ("informative", informative)):
            model = kb.BLIM(K9, priors=priors)
            found = ridge_cdf(model.spec, named(model)[name]._move, take(read_params(model.spec, X), None))
            assert found[0] == pytest.approx(case[f"ridge_cdf_{key}_prior"], abs=3e-3)  # the quadrature's accuracy


@pytest.mark.parametrize("concentration", [0.05, 1, 5])
def test_positions_of_prior_draws_on_a_ridge_are_uniform(concentration):
    states = kb.KnowledgeStructure.from_prerequisites([("a", "b"), ("c", "d")], "abcdef")
    spec = kb.BLIM(states, priors={"pi": kb.priors.Dirichlet(concentration)}).spec
    drawn = spec.draw_prior(np.random.default_rng(0), 1500)
    for move in trade_offs(spec)[:2]:
        assert stats.kstest(ridge_cdf(spec, move, drawn), "uniform").pvalue > 1e-3


def test_moves_add_and_different_items_commute():
    first, second, *_ = kb.BLIM(K9).trade_offs
    assert_params(first.apply(first.apply(X, 0.1), -0.3), pi=vector(first.apply(X, -0.2)["pi"]))
    assert_params(first.apply(second.apply(X, 0.1), -0.1), pi=vector(second.apply(first.apply(X, -0.1), 0.1)["pi"]))


def test_both_moves_of_one_item_and_its_label_swap():
    example, moves = theory("T3_same_item_order"), named(kb.BLIM(K6))

    def params(values):
        return {name: by(K6.labels if name == "pi" else "abc", values[name]) for name in ("beta", "eta", "pi")}

    forward, backward, start = moves["forward[b]"], moves["backward[b]"], params(example)
    assert_params(backward.apply(forward.apply(start, 0.1), 0.1), **example["forward_then_backward"])
    assert_params(forward.apply(backward.apply(start, 0.1), 0.1), **example["backward_then_forward"])
    swapped, data = params(theory("T8_label_swaps")["after_swapping_b"]), kb.BLIM(K6).simulate(start, 50, seed=0)
    assert kb.BLIM(K6).log_likelihood(data, swapped) == pytest.approx(kb.BLIM(K6).log_likelihood(data, start))
    with pytest.raises(kb.InputError, match=r"beta \+ eta < 1"):
        forward.interval(swapped)


def test_zero_corner_and_the_joint_set_is_no_box():
    example, spec = theory("T6_T7_joint_set"), kb.BLIM(K9).spec
    point = read_params(spec, X)
    np.testing.assert_allclose(corner.zero_corner(trade_offs(spec), point)["pi"], example["zero_corner_pi"], atol=1e-9)
    ends = [move.interval(point)[0] for move in trade_offs(spec)[:2]]
    both = trade_offs(spec)[1].apply(trade_offs(spec)[0].apply(point, ends[0]), ends[1])
    np.testing.assert_allclose(both["pi"], example["not_a_box"]["pi"], atol=1e-9)
    with pytest.raises(kb.InputError, match="outside the interval"):
        kb.BLIM(K9).trade_offs[0].apply(X, -0.5)


def test_polim_moves():
    example, moves = theory("T9_polim_moves"), named(kb.PoLIM(K11))
    assert len(moves) == 7
    for case in example["moves"]:
        move = moves[f"move[{case['item']}, {case['u']} -> {case['v']}]"]
        moved = move.apply(X_POLIM, case["t"])
        assert move.interval(X_POLIM) == pytest.approx(case["t_interval"], abs=1e-9)
        np.testing.assert_allclose(moved["error"][case["item"]][case["u"]], case["new_row_u"], atol=1e-9)
        assert_params(moved, pi=case["new_pi"])
        assert move.log_det(X_POLIM, case["t"]) == pytest.approx(case["log_det"])


def test_restrictions_shorten_ridges():
    name = "move[q5, 1 -> 0]"
    strict = named(kb.PoLIM(K11, "modality"))[name]
    low = strict.interval(X_POLIM)[0]
    assert low > named(kb.PoLIM(K11))[name].interval(X_POLIM)[0]
    row = strict.apply(X_POLIM, low)["error"]["q5"][1]
    assert row[0] == pytest.approx(row[1])


def test_slm_on_the_power_set():
    example = theory("T11_slm_power_set")
    forward, backward = kb.SLM(kb.KnowledgeStructure.power_set("a")).trade_offs
    start = {name: {"a": example[name]} for name in ("beta", "eta", "g")}
    for move, key in ((forward, "r_F_interval"), (backward, "r_B_interval")):
        assert sorted(-np.expm1(move.interval(start))) == pytest.approx(example[key])
    halfway = forward.apply(start, np.log(1 - example["r_F"]))
    moved = backward.apply(halfway, np.log(1 - example["r_B"] / (1 - example["r_F"])))
    assert_params(moved, eta=example["new_eta"], beta=example["new_beta"], g=example["new_g"])


def test_slm_on_k9_has_a_compound_ridge():
    example, moves = theory("T12_slm_K9")["compound_move"], named(kb.SLM(K9))
    assert set(moves) == {"backward[d]", "backward[e]", "compound[a, b]"}
    moved = moves["compound[a, b]"].apply(X_SLM, np.log(0.2 / 0.19))
    assert_params(moved, g=example["new_g"], eta=example["new_eta"], beta=example["new_beta"])


def random_case(seed):
    rng = np.random.default_rng(seed)
    if seed % 3 == 0:
        states = random_structure(rng, 5)
        return kb.BLIM(states), random_params(rng, states)
    if seed % 3 == 1:
        model = kb.SLM(random_learning_space(rng, 5))
    else:
        pairs = [((p, rng.integers(1, 3)), (q, rng.integers(1, 3))) for p, q in ("ab", "bc") if rng.random() < 0.8]
        model = kb.PoLIM(kb.PolytomousStructure.from_prerequisites(pairs, {"a": 3, "b": 3, "c": 4}), priors=FLAT)
    return model, model.draw_params(seed)


@pytest.mark.parametrize("seed", range(60))
def test_moves_keep_every_pattern_probability_up_to_their_ends(seed):
    model, params = random_case(seed)
    assert model.identifiability().causes["trade-offs"] == len(model.trade_offs)
    for move in model.trade_offs:
        for t in np.linspace(*move.interval(params), 4) * (1 - 1e-9):
            moved = move.apply(params, t)
            np.testing.assert_allclose(
                enumerated(moved, model.structure), enumerated(params, model.structure), atol=1e-13
            )
            assert min(matrix.min() for matrix in matrices(moved)) >= 0


GH = kb.GH("log1p(exp(x))", "exp(x) + exp(2 * x)")
MODELS = [
    kb.BLIM(K6, priors=FLAT),
    kb.PoLIM(K11, priors=FLAT),
    kb.PoLIM(K11, priors=FLAT, fixed={"error[q5, 2, 0]": 0, "error[q5, 1, 0]": 0}),
    kb.SLM(K9),
    kb.SLM(K6),
    kb.IRT("abc", "1PL-GS", ability="fixed"),
    kb.IRT("abc", "1PL-GS", GH, ability="fixed"),
    kb.IRT("abc", "1PL-GS", ability="fixed", fixed={"b[b]": 0.3}),
    kb.IRT("abc", "4PL", ability="fixed", tied=["a"]),
    kb.IRT("abc", "3PL", "probit", ability="fixed", fixed={"b[a]": 0.5}),
]


@pytest.mark.parametrize("model", MODELS)
def test_tangents_and_determinants_against_finite_differences(model):
    spec = model.spec
    point = take(spec.draw_prior(np.random.default_rng(0), 1), 0)
    start, rows = spec.coordinates(point), probes(spec, point)
    assert trade_offs(spec)
    for move in trade_offs(spec):
        t = 0.4 * move.reach(point)[1]

        def moved(at, t, move=move):
            return spec.coordinates(move.apply(spec.at(at), np.asarray(t)))

        tangent = tangent_coordinates(spec, point, move.tangent(point))
        np.testing.assert_allclose((moved(start, 1e-7) - moved(start, -1e-7)) / 2e-7, tangent, rtol=1e-5, atol=1e-6)
        jacobian = np.array([(moved(start + h, t) - moved(start - h, t)) / 2e-7 for h in 1e-7 * np.eye(len(start))])
        assert np.linalg.slogdet(jacobian)[1] == pytest.approx(move.log_det(point, t), abs=1e-5)
        for end in move.reach(point, 1e-4):
            np.testing.assert_allclose(
                probe_values(spec, spec.at(moved(start, end)), rows), probe_values(spec, point, rows), atol=1e-9
            )


def test_constraints_remove_trade_offs():
    model = kb.BLIM(K9, fixed={"eta[a]": 0.0}, tied=[["beta[d]", "beta[c]"]])
    assert set(named(model)) == {"forward[b]", "backward[e]"}
