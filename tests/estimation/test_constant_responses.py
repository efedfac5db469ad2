"""Responses without any variation, for which every estimate lies on a boundary."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests.contract_models import MODELS
from tests.support import short_run
from tests.survey_cases import MODEL

RESPONSES = {
    "all correct": [[1, 1, 1, 1]] * 40,
    "all incorrect": [[0, 0, 0, 0]] * 40,
    "constant items": [[1, 0, 1, 0]] * 40,
    "one person": [[1, 1, 0, 1]],
}


@pytest.mark.parametrize("name", RESPONSES)
def test_the_likelihood_intervals_contain_the_estimates_and_print(name):
    estimate = MODEL.maximum_likelihood(pd.DataFrame(RESPONSES[name], columns=list("abcd")), seed=0)
    assert estimate.table.eval("lower - 1e-6 <= estimate <= upper + 1e-6").all()
    assert "On the boundary" in repr(estimate)


@pytest.mark.parametrize("name", RESPONSES)
def test_the_report_has_the_maximum_likelihood_estimates(name, tmp_path):
    with short_run():
        fit = MODEL.fit(pd.DataFrame(RESPONSES[name], columns=list("abcd")), seed=0, cores=1, progressbar=False)
    fit.report(tmp_path / "report.html")
    assert "Maximum-likelihood estimates" in (tmp_path / "report.html").read_text()


def test_all_correct_in_clusters_gives_intervals():
    frame = pd.DataFrame(RESPONSES["all correct"], columns=list("abcd")).assign(school=np.arange(40) // 4)
    table = MODEL.maximum_likelihood(kb.Responses(frame, cluster="school"), seed=0).table
    assert table.eval("lower < upper").all()


@pytest.mark.parametrize("level", [0, -1])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "MissBLIM"])
def test_every_family_has_estimates(name, level):
    spec = MODELS[name].spec
    levels = dict(zip(spec.items, spec.measurement.responses, strict=True))
    frame = pd.DataFrame({item: [labels[level]] * 10 for item, labels in levels.items()})
    data = kb.Responses(frame, items=spec.items, levels=levels)
    estimates = MODELS[name].maximum_likelihood(data, seed=0, starts=1).estimates
    assert np.isfinite(estimates["estimate"]).all()
    assert estimates.loc[estimates["on_boundary"], "se"].isna().all()
