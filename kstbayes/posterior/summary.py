"""The table of estimates, with intervals that do not depend on where the prior sits on a ridge."""

import numpy as np
import pandas as pd

from kstbayes.arrays import blocks
from kstbayes.errors import require_probability
from kstbayes.posterior.core import Posterior
from kstbayes.spec.model import Spec


def with_aliases(spec: Spec, table: pd.DataFrame) -> pd.DataFrame:
    """Repeat rows under their other names, such as ``slip[a]`` for ``beta[a]``."""
    copies = [
        table[table.index.str.startswith(f"{name}[")].rename(index=lambda label, a=alias, n=name: a + label[len(n) :])
        for alias, name in spec.aliases.items()
    ]
    return pd.concat([table, *copies]) if copies else table


def summarise(posterior: Posterior, prob: float) -> pd.DataFrame:
    """One row for each reported quantity."""
    require_probability("prob", prob)
    values, status, size = posterior.values, posterior.status, len(posterior.spec.labels)
    credible = posterior.credible(prob)
    reported = posterior.get_reported_intervals(prob)
    is_fixed = status == "fixed"
    convergence = posterior.draws.convergence(posterior.spec)
    parts = blocks(size, len(values))
    sd = np.concatenate([values[:, part].std(axis=0, ddof=min(1, len(values) - 1)) for part in parts])
    columns = {
        "mean": np.where(is_fixed, values[0], values.mean(axis=0)),
        "sd": np.where(is_fixed, 0, sd),
        "lower": reported.interval[0],
        "upper": reported.interval[1],
        "status": status,
        "ess_bulk": convergence.ess_bulk[:size],
        "r_hat": convergence.r_hat[:size],
        "ordinary_lower": credible[0],
        "ordinary_upper": credible[1],
        "bounds": posterior.methods(prob),
        "ess_tail": convergence.ess_tail[:size],
    }
    if posterior.patterns.background.is_survey:
        columns |= posterior.survey.get_summary_columns(columns["sd"])
    return pd.DataFrame(columns, index=pd.Index(posterior.spec.labels, name="parameter"))
