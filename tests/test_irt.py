from functools import partial

import numpy as np
import pytest
from scipy import integrate, special

import kstbayes as kb
from kstbayes import irt
from kstbayes.ridges.near_ridges import AbilityRefit
from kstbayes.spec.params import read_params
from tests.support import by, theory


def test_reshaped_curve():
    example = theory("I1_reshaped_curve")
    moved = irt.reshape_curve(example["g"], example["c"], example["d"], example["r_F"], example["r_B"])
    assert [moved.c, moved.d, moved.g] == pytest.approx([example[key] for key in ("new_c", "new_d", "new_g")])
    assert moved.kind == irt.INDISTINGUISHABLE
    absorbed = irt.reshape_curve(0.6, 0.2, 0.1, 0.2, 0.1)
    assert [absorbed.c, absorbed.d, absorbed.g] == pytest.approx([0, 0, 0.62])


def test_guessing_and_slipping_ridges():
    for name, case in theory("I3_I4_ridges").items():
        ridge = irt.slipping_ridge if name in ("1PL-S", "1PL-GS slipping ridge") else irt.guessing_ridge
        moved = ridge(case["theta"], case["b"], case["c"], case["d"], shift=case["shift"])
        assert moved.admissible["shift"] == pytest.approx(case["interval_open_closed"])
        for key in ("theta", "b", "c", "d"):
            np.testing.assert_allclose(getattr(moved, key), case[f"new_{key}"], atol=1e-9)
        np.testing.assert_allclose(moved.probabilities, case["p_correct_person_by_item"], atol=1e-9)
        assert (moved.log_det, moved.kind) == (pytest.approx(case["log_det"]), irt.UNIDENTIFIED)


def test_the_range_of_trading_asymptotes_is_narrower_than_printed():
    assert irt.trade_asymptotes(1, 0, 0.2, 0.1).admissible["amount"] == pytest.approx(
        theory("I5_person_dependent")["k_interval_open_closed"]
    )
    with pytest.raises(kb.InputError, match="outside its admissible range"):
        irt.trade_asymptotes(1, 0, 0.2, 0.1, amount=0.1)


def test_each_item_can_absorb_its_own_asymptotes():
    g, c, d = np.array([[0.6, 0.3], [0.1, 0.9]]), np.array([0.2, 0.05]), np.array([0.0, 0.1])
    absorbed = irt.reshape_curve(g, c, d, c, d)
    np.testing.assert_allclose([absorbed.c, absorbed.d], 0, atol=1e-15)
    np.testing.assert_allclose(absorbed.g, c + (1 - c - d) * g)
    np.testing.assert_allclose(irt.reshape_curve(g, c, d, [0, 0]).admissible["lower"], [[0, 0], [0.2, 0.05 / 0.9]])
    assert irt.reshape_curve(g, c, d).admissible["lower"] == pytest.approx((0, 0.05 / 0.9))
    for lower, message in (([0.2, 0.06], "outside its admissible range"), ([0, 0, 0], "one for each item")):
        with pytest.raises(kb.InputError, match=message):
            irt.reshape_curve(g, c, d, lower)


def test_the_simultaneous_move():
    example = theory("T11_slm_power_set")
    start = [example[key] for key in ("g", "eta", "beta")]
    moved = irt.simultaneous_move(*start, forward=example["r_F"], backward=example["r_B"])
    assert [moved.g, moved.c, moved.d] == pytest.approx([example[f"new_{key}"] for key in ("g", "eta", "beta")])
    assert moved.admissible["forward"] == pytest.approx(example["r_F_interval"])
    assert moved.admissible["backward"] == pytest.approx(example["r_B_interval"])

    def image(values):
        own = irt.simultaneous_move(*values, forward=example["r_F"], backward=example["r_B"])
        return np.array([own.g, own.c, own.d])

    jacobian = [(image(start + step) - image(start - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert np.log(np.linalg.det(jacobian)) == pytest.approx(moved.log_det, abs=1e-7)
    with pytest.raises(kb.InputError, match="upper ends"):
        irt.simultaneous_move(*start, forward=0.6, backward=0.4)


@pytest.mark.parametrize("seed", range(5))
def test_the_simultaneous_move_keeps_the_likelihood_of_the_learning_model(seed):
    rng, model = np.random.default_rng(seed), kb.SLM(kb.KnowledgeStructure.power_set("abc"))
    g, (c, d) = rng.uniform(0.1, 0.9, 3), rng.uniform(0.02, 0.3, (2, 3))
    ranges = irt.simultaneous_move(g, c, d, forward=np.zeros(3), backward=np.zeros(3)).admissible
    moved = irt.simultaneous_move(g, c, d, **{name: rng.uniform(*ends) for name, ends in ranges.items()})
    before, after = (
        {name: by("abc", x) for name, x in zip(("g", "eta", "beta"), own, strict=True)}
        for own in ((g, c, d), (moved.g, moved.c, moved.d))
    )
    data = model.simulate(before, 50, seed)
    assert model.log_likelihood(data, after) == pytest.approx(model.log_likelihood(data, before), abs=1e-9)


LINKS = {
    "logit": ("logit", np.exp, np.exp),
    "G above 1": (kb.GH("1 + exp(x)", "log1p(exp(x))"), lambda x: 1 + np.exp(x), lambda x: np.log1p(np.exp(x))),
    "both bounded": (kb.GH("2 + arctan(x)", "3 + arctan(x)"), lambda x: 2 + np.arctan(x), lambda x: 3 + np.arctan(x)),
}


@pytest.mark.parametrize("name", LINKS)
@pytest.mark.parametrize("seed", range(4))
def test_every_transformation_keeps_the_probabilities_over_its_whole_range(seed, name):
    rng = np.random.default_rng(seed)
    theta, b, (c, d), share = rng.normal(size=6), rng.normal(size=4), rng.uniform(0.02, 0.3, (2, 4)), rng.random(4)
    link, G, H = LINKS[name]

    def curves(theta, b):
        return G(theta)[:, None] / (G(theta)[:, None] + H(b))

    g, common = curves(theta, b), {"theta": theta, "b": b, "c": c, "d": d, "link": link}
    transformations = [
        ("lower", partial(irt.reshape_curve, g, c, d, upper=d.min() / 2)),
        ("upper", partial(irt.reshape_curve, g, c, d, lower=c.min() / 2)),
        ("shift", partial(irt.guessing_ridge, **common)),
        ("shift", partial(irt.slipping_ridge, **common)),
        ("shift", partial(irt.person_dependent_ridge, share=share, **common)),
        ("shift", partial(irt.person_dependent_ridge, share=share, ridge="slipping", **common)),
        ("shift", partial(irt.person_dependent_slip, **common)),
        ("amount", partial(irt.trade_asymptotes, **common)),
        ("shift", partial(irt.translate_and_dilate, **common)),
    ]
    for argument, transform in transformations:
        low, high = np.clip(transform().admissible[argument], -20, 20)
        for amount in low + (high - low) * np.array([1e-5, 0.3, 0.7, 1 - 1e-9]):
            moved = transform(**{argument: amount})
            np.testing.assert_allclose(moved.probabilities, c + (1 - c - d) * g, atol=1e-9)
            assert min(moved.c.min(), moved.d.min(), (1 - moved.c - moved.d).min(), moved.g.min()) >= -1e-12
            if moved.theta is not None:
                np.testing.assert_allclose(curves(moved.theta, moved.b), moved.g, atol=1e-9)

    p, one = (c + (1 - c - d) * g)[0], common | {"theta": theta[0]}
    for argument, held in (("new_c", {"new_d": d}), ("new_d", {"new_c": c})):
        low, high = irt.equal_abilities(new_c=c, new_d=d, **one).admissible[argument]
        for part in (1e-5, share, 1 - 1e-5):
            equal = irt.equal_abilities(**{argument: low + part * (high - low)}, **held, **one)
            np.testing.assert_allclose(equal.c + (1 - equal.c - equal.d) * curves(theta[:1], equal.b)[0], p)


def test_slopes_and_the_probit():
    theta, b, c, d = np.array([-1, 0, 1.5]), np.array([-0.5, 0.5]), np.array([0.2, 0.25]), np.array([0.1, 0.05])
    for ridge in (irt.guessing_ridge, irt.slipping_ridge):
        for shift in np.array(ridge(theta, b, c, d, a=1.7).admissible["shift"]) * 0.999:
            moved = ridge(theta, b, c, d, shift=shift, a=1.7)
            np.testing.assert_allclose(moved.probabilities, c + (1 - c - d) * special.expit(1.7 * (theta[:, None] - b)))
    p = c + (1 - c - d) * special.ndtr(theta[:, None] - b)
    dilated = irt.translate_and_dilate(theta, b, 1.0, c, d, scale=0.3, shift=2, link="probit")
    np.testing.assert_allclose(dilated.theta, 0.3 * theta + 2)
    for moved in (dilated, irt.trade_asymptotes(theta, b, c, d, amount=0.004, link="probit")):
        np.testing.assert_allclose(moved.probabilities, p)
    equal = irt.equal_abilities(0, b, c, d, new_c=0, new_d=0, link="probit")
    np.testing.assert_allclose(special.ndtr(-equal.b), p[1])
    with pytest.raises(kb.InputError, match="no member of the G/H family"):
        irt.person_dependent_slip(theta, b, c, d, link="probit")
    with pytest.raises(kb.InputError, match="has no slopes"):
        irt.translate_and_dilate(theta, b, scale=2, link=LINKS["G above 1"][0])


def test_person_dependence_vanishes_in_the_special_cases():
    arguments = [-1, 0.5], [0.2, -0.4], [0.2, 0.1], [0.1, 0.05]
    whole = irt.person_dependent_ridge(*arguments, shift=0.02)
    np.testing.assert_allclose(whole.c, [irt.guessing_ridge(*arguments, shift=0.02).c] * 2)
    assert whole.kind == irt.UNIDENTIFIED
    assert irt.person_dependent_ridge(*arguments, shift=0.02, share=0.5).kind == irt.INDISTINGUISHABLE
    assert irt.person_dependent_ridge([0.3, 0.3], *arguments[1:], shift=0.02, share=0.5).kind == irt.UNIDENTIFIED


def test_transformed_density():
    assert irt.ability_density(0, 0.05).density == pytest.approx(theory("I6_random_effects")["density"]["value"])
    for ridge in ("guessing", "slipping"):
        support = np.clip(irt.ability_density(0, 0.05, ridge=ridge).support, -9, 9)
        assert integrate.quad(lambda y, r=ridge: irt.ability_density(y, 0.05, ridge=r).density, *support)[
            0
        ] == pytest.approx(1)


@pytest.mark.parametrize("ridge, sign", [("guessing", 1), ("slipping", -1)])
def test_the_density_under_a_gh_link_is_that_of_the_shifted_abilities(ridge, sign):
    link, theta = kb.GH("log1p(exp(x))", "exp(x)"), np.linspace(-3, 3, 2001)
    shifted = np.log(np.expm1((np.log1p(np.exp(theta)) ** sign + 0.05) ** sign))
    found = irt.ability_density(shifted, 0.05, ridge=ridge, link=link)
    mass = integrate.cumulative_trapezoid(found.density, shifted, initial=0)
    np.testing.assert_allclose(mass, special.ndtr(theta) - special.ndtr(-3), atol=1e-5)
    assert found.support[0] < shifted.min() and shifted.max() < found.support[1]
    bounded, G, _ = LINKS["both bounded"]
    room = irt.ability_density(0, 0, ridge=ridge, link=bounded).admissible["shift"][1]
    assert 0 < room < (2 + sign * np.pi / 2) ** sign - G(sign * 20) ** sign


def test_the_near_ridge_costs_almost_nothing():
    example = theory("I6_random_effects")["near_ridge"]
    spec = kb.IRT("abcde", "1PL-G").spec
    moved = irt.guessing_ridge(0, example["b"], example["c"], shift=example["shift"])
    start, end = (
        read_params(spec, {"b": by("abcde", b), "c": by("abcde", c)})
        for b, c in ((example["b"], example["c"]), (moved.b, moved.c))
    )
    moments, divergence = AbilityRefit(spec, start)(end)
    assert np.concatenate(list(moments.values())) == pytest.approx(
        example["best_normal_mean_sd"], abs=example["tolerance"]
    )
    assert divergence == pytest.approx(example["kl_per_person"], abs=example["kl_tolerance"])
