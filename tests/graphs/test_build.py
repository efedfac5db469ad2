"""The PyMC models, held against the plain ones in models/."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import kstbayes as kb
from kstbayes.api.running import as_responses
from kstbayes.arrays import take
from kstbayes.graphs.build import sampling_model
from kstbayes.spec.answers import pattern_log_likelihood
from kstbayes.spec.variables import free_variables
from models.blim import blim
from models.blim_groups import blim_groups
from models.cblim import cblim
from models.flexible_irt import flexible_irt
from models.kst_irt import irt_with_abilities, kst_irt
from models.missblim import missblim
from models.polim import polim
from models.polytomous_cblim import polytomous_cblim
from models.skill_populations import dina_with_population
from models.slm import slm
from tests.support import DENSE_Q, FLAT, K6, K9, K11, K11_SKILLS, X, log_density, theory, with_gaps

NEEDS = [
    [list(map(int, row)) for row in rows]
    for rows in theory("S8_polytomous_skill_map")["requirements_by_level"].values()
]
PLAIN = {
    "blim": (kb.BLIM(K9, priors=FLAT), lambda x: blim(x, K9.states)),
    "cblim": (kb.DINA(DENSE_Q, priors=FLAT), lambda x: cblim(x, DENSE_Q.to_frame())),
    "polim": (kb.PoLIM(K11, priors=FLAT), lambda x: polim(x, K11.states)),
    "default blim": (kb.BLIM(K9), lambda x: blim(x, K9.states, concentration=None)),
    "default cblim": (kb.DINA(DENSE_Q), lambda x: cblim(x, DENSE_Q.to_frame(), concentration=None)),
    "default polim": (kb.PoLIM(K11), lambda x: polim(x, K11.states, concentration=None)),
    "polytomous cblim": (kb.CBLIM(K11_SKILLS), lambda x: polytomous_cblim(x, NEEDS, concentration=None)),
    "independent": (
        kb.DINA(DENSE_Q, population="independent"),
        lambda x: dina_with_population(x, DENSE_Q.to_frame()),
    ),
    "higher-order": (
        kb.DINA(DENSE_Q, [("s", "u"), ("u", "w")], population="higher-order"),
        lambda x: dina_with_population(x, DENSE_Q.to_frame(), [(0, 2), (2, 4)], higher_order=True),
    ),
    "missblim": (kb.MissBLIM(K9), lambda x: missblim(np.where(x == "omitted", 2, x), K9.states, None)),
    "flexible irt": (kb.IRT("abcd", ability="flexible"), lambda x: flexible_irt(x, n_nodes=31)),
    "slm": (kb.SLM(K9), lambda x: slm(x, K9.states)),
    "irt": (kb.IRT("abcd", "4PL"), lambda x: kst_irt(x, n_nodes=31)),
    "kst_irt": (kb.KSTIRT(K6, "1PL-GS"), lambda x: kst_irt(x, K6.states, free="bcd", n_nodes=31)),
    "fixed irt": (kb.IRT("abcd", "4PL", ability="fixed"), irt_with_abilities),
}


@pytest.mark.parametrize("name", PLAIN)
def test_log_density_equals_the_plain_models_up_to_a_constant(name):
    model, build_plain = PLAIN[name]
    frame = with_gaps(model.simulate(model.draw_params(0, 60), 60, seed=0), 0 if "fixed" in name else 0.15)
    plain, (spec, patterns) = build_plain(frame.to_numpy()), model.spec.bind(as_responses(model.spec, frame))
    points = [take(spec.draw_prior(np.random.default_rng(seed), 1), 0) for seed in range(3)]
    ours, theirs = [], []
    for point in points:
        free = {key: value for key, (_, value) in free_variables(spec, point).items()}
        ours.append(free | {"profile_weight": np.ones(len(point.get("share", ())))})
        error = point["error"]
        rates = error[:, [1, 0], [0, 1]][:, :: -1 if "irt" in name else 1]
        theirs.append(
            free
            | {
                "rates": np.column_stack([rates, 1 - rates.sum(axis=1)]),
                "error_2": error[:4, :2, :2],
                "error_3": error[4:],
            }
        )
        if "pi" in point:
            theirs[-1]["pi"] = point["pi"][[model.structure.labels.index(state) for state in plain.coords["state"]]]
    expected = log_density(plain, theirs)
    numpy_side = [spec.log_prior(p) + pattern_log_likelihood(spec, patterns)(p) @ patterns.counts for p in points]
    for found in (
        log_density(model.build(frame), ours),
        log_density(model.build(frame, kernel=False), ours),
        log_density(sampling_model(spec, patterns), ours),
        numpy_side,
    ):
        np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=1e-7)


@pytest.mark.parametrize(("priors", "options"), [(FLAT, {}), (None, {"concentration": None, "borrowed": 10})])
def test_the_density_with_groups_equals_the_plain_models(priors, options):
    model, groups = kb.BLIM(K9, priors=priors), np.arange(60) % 3
    frame = with_gaps(model.simulate(X, 60, seed=0))
    data = kb.Responses(frame.assign(group=groups), group="group")
    spec, patterns = model.spec.bind(data)
    points = [take(spec.draw_prior(np.random.default_rng(seed), 1), 0) for seed in range(3)]
    ours = [{key: value for key, (_, value) in free_variables(spec, point).items()} for point in points]
    theirs = [
        free | {"rates": np.column_stack([rates, 1 - rates.sum(axis=1)])}
        for free, point in zip(ours, points, strict=True)
        for rates in [point["error"][:, [1, 0], [0, 1]]]
    ]
    expected = log_density(blim_groups(frame, groups, K9.states, **options), theirs)
    for graph in (model.build(data), sampling_model(spec, patterns)):
        np.testing.assert_allclose(np.diff(log_density(graph, ours)), np.diff(expected), atol=1e-7)


@pytest.mark.parametrize("name", ["blim", "default blim", "default polim", "irt"])
def test_the_coordinates_of_nuts_carry_the_right_determinant(name):
    """The density that NUTS sees is the natural one, which the test above holds exactly, times a Jacobian."""
    model = PLAIN[name][0]
    graph = sampling_model(*model.spec.bind(model.simulate(model.draw_params(0), 60, seed=0)))
    inputs, start, rng = graph.value_vars, graph.initial_point(), np.random.default_rng(0)
    outputs = [graph.logp() - graph.logp(jacobian=False), *graph.replace_rvs_by_values(graph.free_RVs)]
    sizes = np.cumsum([start[own.name].size for own in inputs])
    if "pi" in graph.named_vars:  # the softmax has a spare dimension: the logarithm of the sum before normalising
        transform, value = graph.rvs_to_transforms[graph["pi"]], graph.rvs_to_values[graph["pi"]]
        (concentration,) = graph.replace_rvs_by_values([graph["pi"].owner.inputs[-1]])
        outputs[-1] = pt.join(0, outputs[-1][:-1], pt.logsumexp(transform._logs(value, concentration)[0])[None])
    evaluate = pm.compile(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")

    def at(x):
        parts = zip(np.split(x, sizes), inputs, strict=False)
        return np.hstack(evaluate(*(part.reshape(start[own.name].shape) for part, own in parts)))

    for _ in range(3):
        x = np.hstack([start[own.name] for own in inputs]) + 0.5 * rng.normal(size=sizes[-1])
        jacobian = np.array([at(x + step) - at(x - step) for step in 1e-6 * np.eye(len(x))])[:, 1:] / 2e-6
        spare = -0.5 * (at(x)[-1] / transform._spread) ** 2 if "pi" in graph.named_vars else 0
        assert at(x)[0] == pytest.approx(np.linalg.slogdet(jacobian)[1] + spare, abs=1e-5)


def test_kernel_plain_graph_and_jax_agree_in_value_and_gradient():
    model = kb.BLIM(K9, fixed={"eta[a]": 0.0}, tied=[["beta[b]", "eta[c]"]])
    frame = with_gaps(kb.BLIM(K9).simulate(X, 80, seed=0))
    fused, plain = model.build(frame), model.build(frame, kernel=False)
    point = {
        name: value + np.random.default_rng(0).normal(size=value.shape) for name, value in fused.initial_point().items()
    }
    expected = fused.compile_fn([fused.logp(), fused.dlogp()], mode="FAST_COMPILE")(point)
    for mode in ("FAST_COMPILE", "JAX"):
        for found, wanted in zip(
            plain.compile_fn([plain.logp(), plain.dlogp()], mode=mode)(point), expected, strict=True
        ):
            np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)


@pytest.mark.slow
def test_the_plain_graph_has_second_derivatives():
    plain = kb.BLIM(K6, priors=FLAT, fixed={"eta[a]": 0.0}).build(
        kb.Responses(["101", "01?"], items="abc", missing="?"), kernel=False
    )
    rates, point = plain.value_vars[0], plain.initial_point()
    slope = pytensor.grad(plain.logp(), rates).sum()
    evaluate = plain.compile_fn([slope, pytensor.grad(slope, rates).sum()], mode="FAST_COMPILE")
    below, above = (evaluate(point | {rates.name: point[rates.name] + step})[0] for step in (-1e-5, 1e-5))
    assert evaluate(point)[1] == pytest.approx((above - below) / 2e-5, rel=1e-6)


def test_prior_draws_follow_the_truncated_prior():
    Beta = kb.priors.Beta
    model = kb.BLIM(K6, priors={"beta": Beta(2, 1.5), "eta[a]": Beta(0.5, 1, upper=0.4)}, tied=[["beta[a]", "beta[b]"]])
    rng = np.random.default_rng(0)
    beta, eta_a, eta_b = rng.beta(2, 1.5, 40_000), rng.beta(0.5, 1, 40_000), rng.beta(1, 3, 40_000)
    kept = (eta_a < 0.4) & (beta + eta_a < 1) & (beta + eta_b < 1)
    error = model.spec.draw_prior(rng, 3000)["error"]
    for found, expected in ((error[:, 1, 1, 0], beta), (error[:, 0, 0, 1], eta_a), (error[:, 1, 0, 1], eta_b)):
        assert stats.ks_2samp(found, expected[kept]).pvalue > 1e-3


def test_polim_prior_draws_follow_their_restriction():
    rng, chain = np.random.default_rng(0), kb.PolytomousStructure(["0", "1", "2"], ["q"])
    rows = np.stack([rng.dirichlet(1 + 2 * np.eye(3)[u], 30_000) for u in range(3)], axis=1)
    modal = (rows.argmax(axis=2) == range(3)).all(axis=1)
    allowed = {
        "dominance": (rows.argmax(axis=1) == range(3)).all(axis=1),
        "modality": modal,
        "monotonicity": modal & (rows[:, 0, 1] > rows[:, 0, 2]) & (rows[:, 2, 1] > rows[:, 2, 0]),
    }
    for restriction, kept in allowed.items():
        found = kb.PoLIM(chain, restriction).spec.draw_prior(rng, 2000)["error"][:, 0]
        assert stats.ks_2samp(found.reshape(-1, 9), rows[kept].reshape(-1, 9)).pvalue.min() > 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"eta[z]": 0}}, "fixed names 'eta.z.'.*'beta' and 'eta'"),
        ({"fixed": {"eta[a]": 1.2}}, "must be a probability"),
        ({"fixed": {"eta[a]": 0.6, "beta[a]": 0.5}}, r"break beta \+ eta < 1"),
        ({"fixed": {"eta[a]": 1.0}}, "leave no room"),
        ({"fixed": {"eta[a]": 0.1, "eta[b]": 0.2}, "tied": [["eta[a]", "eta[b]"]]}, "different values"),
        ({"tied": ["beta[a]", "beta[b]"]}, "two or more"),
        ({"priors": {"gamma": kb.priors.Beta(1, 1)}}, "priors names 'gamma'"),
        ({"priors": {"pi": kb.priors.Beta(1, 1)}}, "must be a kstbayes.priors.Dirichlet"),
        ({"priors": {"pi": kb.priors.Dirichlet([1, 2])}}, "2 numbers for 9"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(kb.InputError, match=message):
        kb.BLIM(K9, **options)


def test_priors_are_visible():
    model = kb.BLIM(K9, priors={"eta[a]": kb.priors.Beta(2, 9)})
    assert (model.priors["eta[a]"], model.priors["eta[b]"]) == ("Beta(2, 9)", "Beta(1, 3)")
    assert "Beta(2, 9)" in repr(model) and "log alpha ~ Normal(log 0.5, 1)" in repr(model)
