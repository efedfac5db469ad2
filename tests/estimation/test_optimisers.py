"""The KKT test; and maxima and profile intervals against SciPy on the independent likelihoods in `models/`."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import optimize, special

import kstbayes as kb
from kstbayes.estimation import optimisation
from kstbayes.estimation.kkt import satisfies_kkt
from kstbayes.estimation.surface import Surface
from kstbayes.spec.params import read_params
from models.blim import blim
from models.blim_groups import blim_groups
from models.cblim import cblim
from models.flexible_irt import flexible_irt
from models.gdina import gdina
from models.kst_irt import kst_irt
from models.missblim import missblim
from models.polim import polim
from models.polytomous_cblim import polytomous_cblim
from models.skill_populations import dina_with_population
from models.slm import slm
from tests.contract_models import MODELS
from tests.study_cases import CASES, case
from tests.support import shared, with_gaps

ITEMS = list("abcde")
CHAIN = kb.KnowledgeStructure(["00000", "11000", "11111"], ITEMS)
LEARNING_SPACE = kb.KnowledgeStructure(["00000", "10000", "11000", "11100", "11110", "11111"], ITEMS)
Q_MATRIX = np.array([[1, 0], [1, 0], [0, 1], [0, 1], [1, 1]])
SKILLS = kb.SkillMap({"a": ["s"], "b": ["s"], "c": ["t"], "d": ["t"], "e": ["s", "t"]})
LEVELS = kb.PolytomousStructure(["00000", "11111", "22222"], ITEMS)
LEVEL_SKILLS = kb.PolytomousSkillMap({item: [[], {"s": 1}, {"s": 2}] for item in ITEMS}, {"s": 3})
RATES = {"beta": 0.1, "eta": 0.15}
CURVES = {"a": 1.3, "b": dict(zip(ITEMS, np.linspace(-1, 1, 5), strict=True))}
PERSON_COUNT = 600
GROUPS = np.arange(PERSON_COUNT) % 2


def simulate_levels():
    rng = np.random.default_rng(0)
    levels = rng.integers(3, size=(PERSON_COUNT, 1))
    is_noise = rng.random((PERSON_COUNT, len(ITEMS))) < 0.3
    return pd.DataFrame(np.where(is_noise, rng.integers(3, size=is_noise.shape), levels), columns=ITEMS)


def simulate(model, params):
    return model.simulate(params, PERSON_COUNT, seed=0).to_frame()[ITEMS].astype(int)


simulate_states = partial(simulate, kb.BLIM(CHAIN), RATES | {"pi": 1 / 3})
simulate_skills = partial(simulate, kb.DINA(SKILLS, population="independent"), RATES | {"g": 0.5})
simulate_abilities = partial(simulate, kb.IRT(ITEMS), CURVES)
simulate_learning = partial(simulate, kb.KSTIRT(LEARNING_SPACE, "1PL-GS"), {"b": -1.0, "c": 0.1, "d": 0.1})
# The model, a function that simulates responses, and one from those to the independent PyMC model.
FAMILIES = {
    "BLIM": (kb.BLIM(CHAIN), simulate_states, partial(blim, states=CHAIN.states)),
    "BLIM, groups": (kb.BLIM(CHAIN), simulate_states, partial(blim_groups, groups=GROUPS, states=CHAIN.states)),
    "DINA": (kb.DINA(SKILLS), simulate_skills, partial(cblim, strategies=Q_MATRIX)),
    "independent skills": (
        kb.DINA(SKILLS, population="independent"),
        simulate_skills,
        partial(dina_with_population, q_matrix=Q_MATRIX),
    ),
    "higher-order skills": (
        kb.DINA(SKILLS, population="higher-order"),
        simulate_skills,
        partial(dina_with_population, q_matrix=Q_MATRIX, higher_order=True, n_nodes=241),
    ),
    **{
        rule: (kb.GDINA(SKILLS, rule=rule), simulate_skills, partial(gdina, qmatrix=Q_MATRIX, rule=rule))
        for rule in ("GDINA", "ACDM", "LLM", "RRUM")
    },
    "PoLIM": (kb.PoLIM(LEVELS), simulate_levels, partial(polim, states=LEVELS.states)),
    "polytomous CBLIM": (
        kb.CBLIM(LEVEL_SKILLS),
        simulate_levels,
        partial(polytomous_cblim, needs=[np.arange(3)[:, None]] * len(ITEMS)),
    ),
    "MissBLIM": (kb.MissBLIM(CHAIN), simulate_states, partial(missblim, states=CHAIN.states)),
    "SLM": (kb.SLM(LEARNING_SPACE), simulate_learning, partial(slm, states=LEARNING_SPACE.states)),
    "2PL": (kb.IRT(ITEMS), simulate_abilities, partial(kst_irt, free="ab")),
    "1PL-GS": (kb.IRT(ITEMS, "1PL-GS"), simulate_abilities, partial(kst_irt, free="bcd", n_nodes=241)),
    "KST-IRT": (
        kb.KSTIRT(LEARNING_SPACE, "1PL-GS"),
        simulate_learning,
        partial(kst_irt, states=LEARNING_SPACE.states, free="bcd", n_nodes=241),
    ),
    "flexible 2PL": (kb.IRT(ITEMS, ability="flexible"), simulate_abilities, partial(flexible_irt, n_nodes=241)),
}
QUICK_FAMILIES = ("BLIM",)


def mark_slow(names, quick_names):
    return [pytest.param(name, marks=[] if name in quick_names else [pytest.mark.slow]) for name in names]


def compile_cost(pymc_model):
    """Return the negative mean log-likelihood with its gradient in the unconstrained variables, and a start."""
    initial_values = list(pymc_model.initial_point().values())
    cost = -pymc_model.replace_rvs_by_values([pymc_model["likelihood"]])[0] / PERSON_COUNT
    gradients = pytensor.grad(cost, pymc_model.value_vars, disconnected_inputs="ignore")
    function = pytensor.function(pymc_model.value_vars, [cost, *gradients], mode="FAST_COMPILE")
    ends = np.cumsum([values.size for values in initial_values])

    def evaluate_cost(x):
        parts = (
            part.reshape(values.shape) for part, values in zip(np.split(x, ends[:-1]), initial_values, strict=True)
        )
        value, *gradient = function(*parts)
        return float(value), np.concatenate([part.ravel() for part in gradient])

    return evaluate_cost, np.concatenate([values.ravel() for values in initial_values])


@pytest.mark.parametrize("name", mark_slow(FAMILIES, QUICK_FAMILIES))
def test_the_maximum_equals_that_of_scipy_on_the_independent_likelihood(name):
    model, simulate_frame, build_reference = FAMILIES[name]
    frame = simulate_frame()
    rng = np.random.default_rng(0)
    if name == "MissBLIM":
        frame = frame.mask(rng.random(frame.shape) < 0.1)
    evaluate_cost, centre = compile_cost(build_reference(frame.fillna(2).to_numpy()))
    starts = centre + 0.3 * rng.normal(size=(2, len(centre)))
    with np.errstate(all="ignore"):
        costs = [optimize.minimize(evaluate_cost, start, jac=True, tol=1e-7).fun for start in starts]
    data = kb.Responses(frame.assign(group=GROUPS), group="group") if "groups" in name else frame
    if name == "MissBLIM":
        data = frame.fillna(2).astype(int).astype(str).replace("2", model.spec.measurement.responses[0][-1])
    assert model.maximum_likelihood(data, seed=1).log_likelihood == pytest.approx(
        -PERSON_COUNT * np.nanmin(costs), abs=0.02
    )


@pytest.mark.parametrize("name", mark_slow([*MODELS, *CASES], ("BLIM", "additive", "IRT, groups")))
def test_a_run_from_a_random_start_converges(name):
    if name in CASES:
        model, _, _, data = case(name)
    else:
        model = MODELS[name]
        data = with_gaps(model.simulate(model.draw_params(seed=3, n_persons=60), 60, seed=0))
    assert model.maximum_likelihood(data, seed=2, starts=1).converged


@cache
def fit_chain():
    frame = simulate_states()
    return frame, kb.BLIM(CHAIN).maximum_likelihood(frame, seed=0, starts=2)


def check_kkt(model, data, params):
    spec, patterns = model.spec.bind(kb.Responses(data))
    return satisfies_kkt(Surface(spec, patterns), read_params(spec, params))


def test_the_kkt_test_rejects_a_point_near_the_maximum():
    frame, result = fit_chain()
    slip_rates = result.params["beta"] | {"a": result.params["beta"]["a"] + 1e-3}
    assert not check_kkt(kb.BLIM(CHAIN), frame, result.params | {"beta": slip_rates})


def test_the_kkt_test_rejects_the_maximum_on_a_face_that_should_be_left():
    frame = fit_chain()[0]
    on_face = kb.BLIM(CHAIN, fixed={"eta[c]": 0}).maximum_likelihood(frame, seed=0, starts=2)
    assert not check_kkt(kb.BLIM(CHAIN), frame, on_face.params)


@pytest.mark.parametrize("max_dense_coordinates", [0, 600])
@pytest.mark.parametrize("zeros", [{"pi": {"00000": 0.5, "11000": 0.0, "11111": 0.5}}, {"eta": 0.0}])
def test_em_leaves_a_probability_of_zero(zeros, max_dense_coordinates, monkeypatch):
    monkeypatch.setattr(optimisation, "_MAX_DENSE_COORDINATES", max_dense_coordinates)
    frame, expected = fit_chain()
    actual = kb.BLIM(CHAIN).maximum_likelihood(frame, start=RATES | {"pi": 1 / 3} | zeros)
    assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-5)


def test_a_run_that_is_not_continued_reports_no_convergence(monkeypatch):
    monkeypatch.setattr(optimisation, "_MAX_RESTARTS", 0)
    start = RATES | {"pi": {"00000": 0.5, "11000": 0.0, "11111": 0.5}}
    assert not kb.BLIM(CHAIN).maximum_likelihood(fit_chain()[0], start=start).converged


def test_a_reversed_item_keeps_its_asymptotes_within_their_constraint():
    frame = simulate_abilities()
    result = kb.IRT(ITEMS, "1PL-GS").maximum_likelihood(frame.assign(c=1 - frame["c"]), seed=0, starts=1)
    assert result.params["c"]["c"] + result.params["d"]["c"] <= 1


def integrate_two_occasions(frame, difficulties, later_mean, sds, correlation):
    """Return the 1PL's log-likelihood by Gauss-Hermite quadrature over two independent normal variables."""
    nodes, weights = special.roots_hermitenorm(41)
    first, innovation = (grid.ravel() for grid in np.meshgrid(nodes, nodes))
    second = correlation * first + np.sqrt(1 - correlation**2) * innovation
    abilities = np.repeat([sds[0] * first, later_mean + sds[1] * second], len(difficulties), axis=0)
    logits = abilities - np.tile(difficulties, 2)[:, None]
    patterns, counts = np.unique(frame.to_numpy(), axis=0, return_counts=True)
    by_node = np.exp(patterns @ special.log_expit(logits) + (1 - patterns) @ special.log_expit(-logits))
    return counts @ np.log(by_node @ np.outer(weights, weights).ravel() / weights.sum() ** 2)


@pytest.mark.parametrize("start_correlation", mark_slow([0.3, 1.0], [1.0]))
def test_a_high_correlation_is_the_maximum_of_an_independent_likelihood(start_correlation):
    columns = {occasion: {item: item + occasion for item in "abc"} for occasion in "12"}
    model = kb.Transition(kb.IRT("abc", "1PL"), columns)
    rng = np.random.default_rng(0)
    abilities = rng.multivariate_normal([0, 0], 2.25 * np.array([[1, 0.95], [0.95, 1]]), 5000).repeat(3, axis=1)
    is_correct = rng.random(abilities.shape) < special.expit(abilities)
    frame = pd.DataFrame(is_correct.astype(int), columns=["a1", "b1", "c1", "a2", "b2", "c2"])
    expected = optimize.minimize(
        lambda x: -integrate_two_occasions(frame, x[:3], x[3], x[4:6], x[6]),
        [0, 0, 0, 0, 1.5, 1.5, 0.9],
        bounds=[(None, None)] * 6 + [(0, 0.999)],
    )
    start = {"b": 0.0, "theta_mean": 0.0, "theta_sd": 1.0, "theta_correlation": start_correlation}
    actual = model.maximum_likelihood(frame, start=start)
    assert actual.params["theta_correlation"] == pytest.approx(expected.x[6], abs=2e-3)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_maximum_for_anchored_occasions_is_mirts(seed):
    data = kb.read_responses(shared("data", "anchored_occasions", "responses.csv"), person="person")
    columns = {"T1": {f"I{i}": f"I{i}T1" for i in range(1, 7)}, "T2": {f"I{i}": f"I{i}T2" for i in range(3, 9)}}
    model = kb.Transition(kb.IRT([f"I{i}" for i in range(1, 9)], "1PL"), columns)
    assert model.maximum_likelihood(data, seed=seed, starts=1).log_likelihood == pytest.approx(-1081.36, abs=0.02)


@pytest.mark.parametrize("residual_sd", [0.15, 1.0])
def test_a_latent_regression_has_the_maximum_of_an_independent_likelihood(residual_sd):
    """The smaller residual SD is below the spacing of the initial quadrature grid."""
    rng = np.random.default_rng(0)
    covariate = rng.normal(size=200)
    abilities = 2 * covariate + residual_sd * rng.normal(size=200)
    responses = (rng.random((200, len(ITEMS))) < special.expit(abilities[:, None])).astype(int)
    nodes, weights = special.roots_hermitenorm(31)

    def evaluate_cost(x):
        logits = (x[5] * covariate[:, None] + x[6] * nodes)[..., None] - x[:5]
        by_node = special.expit((2 * responses[:, None] - 1) * logits).prod(axis=2)
        return -np.log(by_node @ weights / weights.sum()).sum()

    expected = -optimize.minimize(evaluate_cost, np.ones(7)).fun
    data = kb.Responses(pd.DataFrame(responses, columns=ITEMS).assign(x=covariate), covariates=["x"])
    actual = kb.IRT(ITEMS, "1PL").maximum_likelihood(data, seed=0, starts=1).log_likelihood
    assert actual == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("name", "label"), [("BLIM", "eta[c]"), ("2PL", "b[a]"), ("independent skills", "beta[e]"), ("SLM", "beta[c]")]
)
@pytest.mark.parametrize("side", ["lower", "upper"])
def test_the_constrained_maximum_at_the_end_of_a_profile_interval_is_at_the_threshold(name, label, side):
    model, frame, result = fit_family(name)
    origin = {"theta_mean": 0} if name == "2PL" else {}  # a fixed difficulty would free it
    constrained = model.replace(fixed={label: result.table.loc[label, f"ordinary_{side}"]} | origin)
    drop = result.log_likelihood - constrained.maximum_likelihood(frame, seed=0, starts=2).log_likelihood
    assert drop == pytest.approx(special.chdtri(1, 0.06) / 2, abs=0.06)


@cache
def fit_family(name):
    model, simulate_frame, _ = FAMILIES[name]
    frame = simulate_frame()
    return model, frame, model.maximum_likelihood(frame, seed=0, starts=2)


def test_the_mastery_of_a_group_without_responses_is_bounded_by_zero_and_one():
    frame = simulate_states().astype(float)
    frame.iloc[:3] = np.nan
    data = kb.Responses(frame.assign(group=np.where(np.arange(PERSON_COUNT) < 3, "y", "x")), group="group")
    row = kb.BLIM(CHAIN).maximum_likelihood(data, seed=0, starts=1).table.loc["mastery[y, a]"]
    assert list(row[["ridge_lower", "ridge_upper"]]) == pytest.approx([0, 1], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "side"), [("GDINA", "lower"), ("CBLIM", "upper"), ("SLM", "upper")])
def test_a_profile_is_not_cut_short_by_a_lower_local_maximum(name, side):
    """With 60 persons these likelihoods have several maxima within the threshold."""
    model = MODELS[name]
    params = model.draw_params(seed=3, n_persons=60)
    frame = with_gaps(model.simulate(params, 60, seed=0))
    result = model.maximum_likelihood(frame, start=params)
    label = result.table.index[0]
    beyond_end = result.table.loc[label, f"ordinary_{side}"] + (0.01 if side == "upper" else -0.01)
    constrained = model.replace(fixed=model.spec.settings.fixed | {label: beyond_end})
    drop = result.log_likelihood - constrained.maximum_likelihood(frame, seed=0, starts=20).log_likelihood
    assert drop > special.chdtri(1, 0.06) / 2 - 0.06
