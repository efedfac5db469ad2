"""Design effects and weighted estimates, where the answers show the state and the textbook formulas hold."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests.support import short_run

MODEL = kb.BLIM(
    kb.KnowledgeStructure(["00", "11"], "ab"), fixed={f"{x}[{q}]": 0.001 for x in ("beta", "eta") for q in "ab"}
)
N_SCHOOLS, N_PUPILS = 40, 25


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    school = np.arange(N_SCHOOLS).repeat(N_PUPILS)
    masters = rng.random(len(school)) < rng.beta(3, 3, N_SCHOOLS)[school]
    return pd.DataFrame({"a": masters, "b": masters, "school": school, "w": rng.gamma(3, 50 + 100 * masters)})


def textbook(table, units):
    """The weighted share and its linearised standard error."""
    share = np.average(table["a"], weights=table["w"])
    influence = (table["w"] * (table["a"] - share) / table["w"].sum()).groupby(units).sum()
    return share, np.sqrt((influence**2).sum() * len(influence) / (len(influence) - 1))


@pytest.mark.parametrize("cluster", [None, "school"])
def test_maximum_likelihood_has_the_linearised_standard_error(table, cluster):
    data = kb.Responses(table, items="ab", weight="w", cluster=cluster)
    best = MODEL.maximum_likelihood(data, seed=0)
    row = best.table.loc["mastery[a]"]
    share, error = textbook(table, table[cluster] if cluster else table.index)
    assert row["estimate"] == pytest.approx(share, abs=1e-4) and row["se"] == pytest.approx(error, rel=0.01)
    assert np.isnan([best.aic, best.bic]).all()


@pytest.mark.slow
def test_the_interval_follows_the_design_and_not_the_scale_of_the_weights(table):
    with short_run():
        fit, scaled = (
            MODEL.fit(kb.Responses(own, items="ab", weight="w", cluster="school"), seed=0, progressbar=False)
            for own in (table, table.assign(w=table["w"] / 1024))
        )
    pd.testing.assert_frame_equal(fit.summary(), scaled.summary())
    row, (share, error) = fit.summary().loc["mastery[a]"], textbook(table, table["school"])
    assert row["mean"] == pytest.approx(share, abs=0.004)
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.94 * error, rel=0.12)  # t with 39 degrees of freedom
    for refused in (fit.magnify, lambda: MODEL.fit_from(fit.data, fit.idata)):
        with pytest.raises(kb.InputError, match=r"[Ww]eights"):
            refused()


def test_too_few_clusters_are_refused(table):
    with pytest.raises(kb.InputError, match="has 4 clusters"):
        MODEL.fit(kb.Responses(table.assign(school=table["school"] % 4), items="ab", cluster="school"))
