"""A few seeds of each case of the validation. The limits are what intervals that cover 94% pass 999 times in 1000."""

import pandas as pd
import pytest
from scipy import stats

from tests import hard_cases

QUICK = {
    hard_cases.tight_prior: 10,
    hard_cases.stop_rule: 10,
    hard_cases.rates_of_zero: 10,
    hard_cases.rates_far_from_the_prior: 10,
    hard_cases.rare_skills: 10,
}
THOROUGH = hard_cases.BY_NUTS[hard_cases.BY_NUTS.index(hard_cases.rare_independent_skill) :]


def marks(case):
    return [] if case in QUICK else [pytest.mark.thorough if case in THOROUGH else pytest.mark.slow]


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, id=case.__name__, marks=marks(case)) for case in hard_cases.BY_GIBBS + hard_cases.BY_NUTS],
)
def test_intervals_cover(case):
    replicates = QUICK.get(case, 4)
    rows = pd.concat([case().replicate(seed) for seed in range(replicates)])
    misses = (~rows["is_covered"]).groupby(level=0).sum()
    assert (misses[case().watched] <= stats.binom.ppf(0.999, replicates, 0.06)).all()
    identified = rows.loc[rows["status"] == "identified", "is_covered"]
    # Rows of one fit miss together, so each fit counts as no more than ten.
    size = min(len(identified), 10 * replicates)
    assert size == 0 or identified.mean() >= 1 - stats.binom.ppf(0.999, size, 0.06) / size
