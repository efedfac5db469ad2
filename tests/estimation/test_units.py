"""No result depends on the scale or the origin of a covariate."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special

import kstbayes as kb
from kstbayes.estimation.guard import is_too_wide
from kstbayes.graphs.build import sampling_data, sampling_model
from kstbayes.report.content import spans
from kstbayes.report.intervals import interval_table
from kstbayes.sampling import nuts
from tests.support import short_run

ITEMS = list("abcd")
DINA = kb.DINA(kb.SkillMap({item: ["s"] for item in ITEMS}))
CHAIN = kb.KnowledgeStructure(["0000", "1000", "1100", "1110", "1111"], ITEMS)
MODELS = {
    "DINA": DINA,
    "SLM": kb.SLM(CHAIN),
    "2PL": kb.IRT(ITEMS),
    "KST-IRT": kb.KSTIRT(CHAIN, "1PL-GS", fixed={"c": 0.25, "d": 0.2}),
}
# The scale and the origin of the covariate.
TRANSFORMS = [(1e-6, 0.0), (1e6, 2e9), (10.0, 2e9)]
SHORT_RUN = {"draws": 150, "tune": 150, "chains": 2, "thin": 1, "cores": 1, "seed": 1, "progressbar": False}


def simulate_frame(person_count=300):
    """One skill, whose log odds are the standard normal covariate x."""
    rng = np.random.default_rng(0)
    covariate = rng.normal(size=person_count)
    has_skill = rng.random(person_count) < special.expit(covariate)
    is_correct = rng.random((person_count, len(ITEMS))) < np.where(has_skill[:, None], 0.8, 0.25)
    return pd.DataFrame(is_correct.astype(int), columns=ITEMS).assign(x=covariate)


def make_responses(scale=1.0, origin=0.0):
    frame = simulate_frame()
    return kb.Responses(frame.assign(x=origin + scale * frame["x"]), covariates=["x"])


def rescale_effects(table, scale):
    """Return the numeric columns of `table`, with the effects per unit of the standard normal covariate."""
    factors = np.where(table.index.str.startswith("effect"), scale, 1.0)
    return table.select_dtypes(float).mul(factors, axis=0)


@cache
def fit_maximum_likelihood(name, scale=1.0, origin=0.0):
    return MODELS[name].maximum_likelihood(make_responses(scale, origin), seed=1, starts=1)


@pytest.mark.parametrize(("scale", "origin"), TRANSFORMS)
@pytest.mark.parametrize("name", MODELS)
def test_estimates_and_standard_errors_are_equivariant(name, scale, origin):
    expected = rescale_effects(fit_maximum_likelihood(name).estimates, 1.0)
    actual = rescale_effects(fit_maximum_likelihood(name, scale, origin).estimates, scale)
    is_regular = expected["se"] < 5  # the others diverge, and stop where rounding errors decide
    assert is_regular.filter(like="effect").any()
    pd.testing.assert_frame_equal(actual[is_regular], expected[is_regular], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(("scale", "origin"), TRANSFORMS)
def test_profile_intervals_are_equivariant(scale, origin):
    expected = rescale_effects(fit_maximum_likelihood("DINA").table, 1.0)
    actual = rescale_effects(fit_maximum_likelihood("DINA", scale, origin).table, scale)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("scale", "origin"), TRANSFORMS)
def test_a_precise_effect_is_identified_on_every_scale(scale, origin):
    assert fit_maximum_likelihood("DINA", scale, origin).table.loc["effect[x, s]", "status"] == "identified"


def test_the_effect_is_reported_per_unit_of_the_covariate():
    result = fit_maximum_likelihood("DINA", 1e6, 2e9)
    frame, params = simulate_frame(), result.params
    baseline = list(params["pi_baseline"].values())
    log_odds = np.log(baseline[1] / baseline[0]) + params["effect"]["x"]["s"] * 1e6 * (frame["x"] - frame["x"].mean())
    success = np.array([[params["eta"][item], 1 - params["beta"][item]] for item in ITEMS]).T
    by_class = np.where(frame[ITEMS].to_numpy()[:, None] == 1, success, 1 - success).prod(axis=2)
    expected = np.log(by_class[:, 0] * special.expit(-log_odds) + by_class[:, 1] * special.expit(log_odds)).sum()
    assert result.log_likelihood == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("code", [1e-6, 1.0, 1e6])
def test_the_width_of_a_rare_binary_covariates_effect_is_judged_by_the_difference_of_its_values(code):
    frame = simulate_frame().assign(x=code * (np.arange(300) < 10))
    spec = DINA.spec.bind(kb.Responses(frame, covariates=["x"]))[0]
    interval = np.array([[0.0], [4 / code]]).repeat(len(spec.labels), axis=1)
    assert is_too_wide(spec, interval)[spec.labels.index("effect[x, s]")]


def test_collinear_covariates_are_refused_at_a_distant_origin():
    frame = simulate_frame()
    data = kb.Responses(frame.assign(timestamp=2e9 + frame["x"]), covariates=["x", "timestamp"])
    with pytest.raises(kb.InputError, match="'timestamp' follows from those before it"):
        DINA.maximum_likelihood(data)


def test_numeric_codes_of_new_persons_name_the_fitted_categories():
    frame = simulate_frame().assign(books=pd.Categorical([1, 2] * 150))
    coding = DINA.spec.bind(kb.Responses(frame.drop(columns="x"), covariates=["books"]))[0].population.coding
    np.testing.assert_allclose(coding(pd.DataFrame({"books": [2.0, 1.0]})), [[0.5], [-0.5]])


@pytest.mark.parametrize("prior", [None, pytest.param(kb.priors.Normal(0, 1), marks=pytest.mark.slow)])
def test_the_sampling_density_takes_the_scale_from_its_data(prior):
    """A graph that was built for one scale, and then given the data of another, equals the graph built for that."""
    model = kb.IRT(ITEMS, priors=None if prior is None else {"effect": prior})
    reused = sampling_model(*model.spec.bind(make_responses()))
    spec, patterns = model.spec.bind(make_responses(1e6, 2e9))
    for name, values in sampling_data(spec, patterns).items():
        reused[name].set_value(values)
    point = {name: values + 0.5 for name, values in reused.initial_point().items()}
    expected = sampling_model(spec, patterns).compile_logp(mode="FAST_COMPILE")(point)
    assert reused.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(expected)


def test_report_tables_show_the_digits_of_a_small_effect():
    columns = {"mean": 5.24e-5, "lower": 3.61e-5, "upper": 7.08e-5, "status": "identified", "misfit": ""}
    rows = pd.DataFrame(columns, index=["effect[income, s]"])
    texts = [cell.text for cell in interval_table("", rows, True).rows[0][1:3]]
    assert [*texts, spans(rows)[0].text] == ["0.000052", "0.000036 to 0.000071", "0.000036 to 0.000071"]


@cache
def fit_posterior(scale=1.0, origin=0.0):
    with short_run():
        return DINA.fit(make_responses(scale, origin), **SHORT_RUN)


@pytest.mark.slow
@pytest.mark.xdist_group("units")
class TestPosterior:
    def test_another_scale_compiles_nothing(self, monkeypatch):
        fit_posterior()
        monkeypatch.setattr(nuts, "sampling_model", lambda *_: pytest.fail("The model was compiled again."))
        fit_posterior(3.0, 7.0)

    @pytest.mark.parametrize(("scale", "origin"), TRANSFORMS)
    def test_the_summary_is_equivariant_within_monte_carlo_error(self, scale, origin):
        expected = fit_posterior().summary().loc["effect[x, s]"]
        actual = fit_posterior(scale, origin).summary().loc["effect[x, s]"]
        assert scale * actual["mean"] == pytest.approx(expected["mean"], abs=expected["sd"] / 2)

    @pytest.mark.parametrize("factor", [1e-6, 1e6])
    def test_a_derived_quantity_is_equivariant(self, factor):
        fit = fit_posterior()
        expected = fit.derive(lambda params: params["effect"]["x"]["s"])
        actual = fit.derive(lambda params: factor * params["effect"]["x"]["s"])
        columns = ["mean", "lower", "upper"]
        assert list(actual[columns] / factor) == pytest.approx(list(expected[columns]), rel=1e-3)
