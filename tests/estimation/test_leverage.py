"""The leverage correction and the degrees of freedom, against CR2 for a linear model and in extreme designs."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import kstbayes as kb
from kstbayes.estimation.standard_errors import estimate_standard_errors
from kstbayes.estimation.survey import compute_pooled_degrees_of_freedom, likelihood_ratio_p
from kstbayes.evaluation.ignorability import compute_omission_p
from kstbayes.revision.skills import adjust_log_evidence
from kstbayes.spec.params import read_params
from tests.support import K9, X, short_run
from tests.survey_cases import CASES, MODEL, simulate_clusters

# The responses show the state, so mastery is a mean, and a covariate's effect is that of a logistic regression.
ERROR_FREE = kb.BLIM(
    kb.KnowledgeStructure(["00", "11"], "ab"),
    fixed={f"{kind}[{item}]": 1e-6 for kind in ("beta", "eta") for item in "ab"},
)


def compute_cr2(design, outcome, cluster, contrast):
    """Return the standard error and the degrees of freedom of an OLS contrast, from the N x N residual matrix."""
    projection = np.linalg.solve(design.T @ design, design.T)
    residual_maker = np.eye(len(design)) - design @ projection
    columns = []
    for rows in (cluster == name for name in np.unique(cluster)):
        eigenvalues, eigenvectors = linalg.eigh(residual_maker[np.ix_(rows, rows)])
        adjustment = eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T
        columns.append(residual_maker[:, rows] @ adjustment @ (contrast @ projection)[rows])
    loadings = np.array(columns)
    eigenvalues = linalg.eigvalsh(loadings @ loadings.T)
    return np.linalg.norm(loadings @ outcome), eigenvalues.sum() ** 2 / (eigenvalues**2).sum()


def build_frame(sizes, proportions):
    outcome = np.concatenate([np.arange(n) < round(n * p) for n, p in zip(sizes, proportions, strict=True)]) * 1
    return pd.DataFrame({"a": outcome, "b": outcome, "school": np.repeat(np.arange(len(sizes)), sizes)})


def fit_posterior(model, data):
    with short_run():
        return model.fit(data, seed=0, cores=1, progressbar=False)


@pytest.mark.parametrize("sizes", [[40] * 8, [300, 10, 20, 30, 40, 50, 60, 20]])
def test_a_mean_has_the_cr2_standard_error_and_degrees_of_freedom(sizes):
    frame = build_frame(sizes, [0.8, 0.2, 0.5, 0.3, 0.6, 0.4, 0.1, 0.7])
    data = kb.Responses(frame, cluster="school")
    error, degrees_of_freedom = compute_cr2(np.ones((len(frame), 1)), frame["a"], frame["school"], np.ones(1))
    likelihood = ERROR_FREE.maximum_likelihood(data, seed=0).table.loc["mastery[a]"]
    posterior = fit_posterior(ERROR_FREE, data).summary().loc["mastery[a]"]
    assert likelihood["se"] == pytest.approx(error, rel=1e-3)
    assert posterior["sd"] == pytest.approx(error, rel=0.05)
    assert likelihood["degrees_of_freedom"] == pytest.approx(degrees_of_freedom, rel=1e-3)
    assert posterior["degrees_of_freedom"] == pytest.approx(degrees_of_freedom, rel=1e-3)


@pytest.fixture(scope="module")
def treated_frame():
    """Three treated schools of nine. Both arms have a mean of 1/2, where the logit's slope is 4."""
    frame = build_frame([40, 20, 20, 20, 20, 40, 40, 60, 60], [0.8, 0.1, 0.3, 0.2, 0.8, 0.3, 0.7, 0.35, 0.65])
    return frame.assign(treated=(frame["school"] < 3) * 1)


def compute_treatment_cr2(frame):
    design = np.column_stack([np.ones(len(frame)), frame["treated"]])
    return compute_cr2(design, frame["a"], frame["school"], np.array([0, 1]))


def test_a_covariate_effect_has_the_cr2_standard_error_and_degrees_of_freedom(treated_frame):
    data = kb.Responses(treated_frame, cluster="school", covariates=["treated"])
    row = ERROR_FREE.maximum_likelihood(data, seed=0).table.loc["effect[treated, a]"]
    error, degrees_of_freedom = compute_treatment_cr2(treated_frame)
    assert row["se"] == pytest.approx(4 * error, rel=1e-3)
    assert row["degrees_of_freedom"] == pytest.approx(degrees_of_freedom, rel=1e-3)


def test_a_contrast_has_the_cr2_standard_error_and_degrees_of_freedom(treated_frame):
    # Copying each person changes no cluster's mean or leverage, and makes the prior negligible.
    copies = pd.concat([treated_frame] * 20, ignore_index=True)
    fit = fit_posterior(ERROR_FREE, kb.Responses(copies, cluster="school", group="treated"))
    row = fit.contrast(1, 0).loc["mastery[a]"]
    error, degrees_of_freedom = compute_treatment_cr2(treated_frame)
    assert row["sd"] == pytest.approx(error, rel=0.05)
    assert row["degrees_of_freedom"] == pytest.approx(degrees_of_freedom, rel=0.01)


@pytest.mark.parametrize("cluster", [None, "school"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_standard_errors_do_not_depend_on_the_unit_of_a_covariate(unit, cluster):
    rng = np.random.default_rng(0)
    frame = simulate_clusters(rng, [30] * 10).assign(age=rng.normal(size=300))
    frame = frame if cluster else frame.drop(columns="school")
    data = kb.Responses(frame, cluster=cluster, covariates=["age"])
    estimate = MODEL.maximum_likelihood(data, seed=0, starts=1)
    point = read_params(MODEL.spec.bind(data)[0], estimate.params)
    spec, patterns = MODEL.spec.bind(
        kb.Responses(frame.assign(age=frame["age"] * unit), cluster=cluster, covariates=["age"])
    )
    actual = estimate_standard_errors(spec, point | {"effect": point["effect"] / unit}, patterns, ~spec.is_fixed)
    expected = estimate.estimates["se"] / np.where(spec.mask_of_kinds("effect"), unit, 1)
    np.testing.assert_allclose(actual.errors, expected, rtol=1e-4)


def test_one_treated_cluster_gives_an_unbounded_effect_and_leaves_the_rest_identified():
    data = CASES["1 of 20 treated"].simulate(np.random.default_rng(0))
    table = MODEL.maximum_likelihood(data, seed=0, starts=1).table
    assert table.loc["effect[treated, s]", ["lower", "upper", "status"]].tolist() == [-np.inf, np.inf, "weak"]
    assert table.loc["skill[s]", "status"] == "identified"


def test_a_dominant_cluster_leaves_nothing_identified():
    fit = fit_posterior(MODEL, CASES["a cluster of 64%"].simulate(np.random.default_rng(0)))
    assert set(fit.summary()["status"]) == {"weak"}
    assert "Too few clusters bear on" in repr(fit)


@pytest.fixture(scope="module")
def single_cluster_group_fit():
    return fit_posterior(MODEL, CASES["a group of 1 cluster"].simulate(np.random.default_rng(0)))


def test_a_group_of_one_cluster_has_no_variance(single_cluster_group_fit):
    row = single_cluster_group_fit.summary().loc["skill[z, s]"]
    assert row[["lower", "upper", "status", "degrees_of_freedom"]].tolist() == [0, 1, "weak", 0]
    assert np.isnan(row["sd"])
    assert "A single cluster decides" in repr(single_cluster_group_fit)


def test_a_contrast_with_a_group_of_one_cluster_has_no_sign(single_cluster_group_fit):
    row = single_cluster_group_fit.contrast("x", "z").loc["skill[s]"]
    assert row[["lower", "upper", "status", "sign"]].tolist() == [-1, 1, "weak", "undecided"]


@pytest.mark.parametrize("transform", [float, lambda value: value > 0.5], ids=["smooth", "step"])
def test_a_function_of_a_group_of_one_cluster_has_no_variance(transform):
    frame = build_frame([40] * 9, [0.8, 0.2, 0.5, 0.3, 0.6, 0.4, 0.1, 0.7, 0.55])
    fit = fit_posterior(ERROR_FREE, kb.Responses(frame.assign(arm=frame["school"] // 8), cluster="school", group="arm"))
    table = fit.derive(lambda params: transform(params["mastery"]["1"]["a"]))
    assert np.ravel(table[["lower", "upper", "degrees_of_freedom"]]).tolist() == [-np.inf, np.inf, 0]


def test_the_report_of_a_group_of_one_cluster_has_no_undefined_number(single_cluster_group_fit, tmp_path):
    single_cluster_group_fit.report(tmp_path / "report.html")
    body = (tmp_path / "report.html").read_text().partition("<body>")[2].partition("<script>")[0]
    assert not pd.Series([body]).str.contains(r"\bnan\b|\binf\b").item()


def test_an_item_that_one_cluster_answered_has_no_variance():
    frame = simulate_clusters(np.random.default_rng(0), [100] * 10)
    frame["d"] = frame["d"].where(frame["school"] == 0)
    table = MODEL.maximum_likelihood(kb.Responses(frame, cluster="school"), seed=0).table
    assert table.loc["beta[d]", "degrees_of_freedom"] == 0
    assert table.loc["beta[a]", "status"] == "identified"


def test_a_tiny_group_does_not_change_the_widths_of_another_group():
    model = kb.BLIM(K9)
    frame = model.simulate(X, 1204, seed=0).to_frame()
    frame = frame.assign(school=np.arange(1204) // 40, group=np.repeat(["x", "y", "z"], [600, 600, 4]))
    frame.loc[frame.index[-2:], "school"] = 31
    widths = []
    for rows in (frame.head(1200), frame):
        summary = fit_posterior(model, kb.Responses(rows, cluster="school", group="group")).summary()
        widths.append(summary.eval("upper - lower").filter(regex=r"^eta|^beta|^mastery\[x"))
    np.testing.assert_allclose(widths[1], widths[0], rtol=0.15)


def test_rare_responses_do_not_lower_the_degrees_of_freedom():
    frame = build_frame([50] * 20, [0.04] + [0] * 19)
    table = ERROR_FREE.maximum_likelihood(kb.Responses(frame, cluster="school"), seed=0).table
    assert table.loc["mastery[a]", "degrees_of_freedom"] == pytest.approx(19)


def test_a_boundary_estimate_of_a_heavily_weighted_group_allows_for_its_true_size():
    frame = build_frame([2000, 10], [0.5, 1.0]).rename(columns={"school": "group"})
    data = kb.Responses(frame.assign(weight=np.where(frame["group"] == 1, 100, 1)), group="group", weight="weight")
    lower = ERROR_FREE.maximum_likelihood(data, seed=0).table.loc["mastery[1, a]", "lower"]
    assert lower == pytest.approx(np.exp(-(stats.t.ppf(0.97, 9) ** 2) / 2 / 10), abs=0.02)


def test_pooled_degrees_of_freedom_are_those_of_cr2_for_a_mean():
    frame = build_frame([300, 10, 20, 30, 40], [0.5] * 5)
    patterns = ERROR_FREE.spec.read(kb.Responses(frame, cluster="school"))
    expected = compute_cr2(np.ones((len(frame), 1)), frame["a"], frame["school"], np.ones(1))[1]
    assert compute_pooled_degrees_of_freedom(patterns) == pytest.approx(expected)
    assert likelihood_ratio_p(6, 2, patterns) == pytest.approx(stats.f.sf(3, 2, expected))


@pytest.mark.parametrize(
    ("denominator_df", "expected"), [(4, stats.f.sf(3, 2, 4)), (np.inf, stats.chi2.sf(6, 2)), (0, 1)]
)
def test_a_likelihood_ratio_uses_the_given_denominator_df(denominator_df, expected):
    patterns = ERROR_FREE.spec.read(kb.Responses(build_frame([10] * 9, [0.5] * 9), cluster="school"))
    assert likelihood_ratio_p(6, 2, patterns, denominator_df) == pytest.approx(expected)


def test_the_evidence_for_a_row_is_a_ratio_of_t_densities():
    actual = adjust_log_evidence(np.array([[-100.0, -109.0]]), design_effect=2, degrees_of_freedom=5)
    np.testing.assert_allclose(actual, [[0, stats.t.logpdf(3, 5) - stats.t.logpdf(0, 5)]])


def test_omissions_in_one_cluster_are_not_significant():
    frame = simulate_clusters(np.random.default_rng(0), [20] * 30).astype(str)
    frame.loc[frame["school"] == "0", "a"] = "omitted"
    model = kb.MissBLIM(kb.KnowledgeStructure(["0000", "1111"], "abcd"))
    patterns = model.spec.read(kb.Responses(frame, omitted=["omitted"], cluster="school"))
    assert compute_omission_p(3, patterns) > 0.1
