"""A simulated study on nine states, whose true values are known."""

from typing import Any

import pandas as pd

from kstbayes.api.fit import Fit
from kstbayes.api.models import BLIM
from kstbayes.structures.knowledge import KnowledgeStructure

N_PERSONS = 2000
K9 = KnowledgeStructure.from_prerequisites([("a", "c"), ("b", "c"), ("a", "d"), ("b", "d"), ("c", "e")], "abcde")
TRUTH: dict[str, Any] = {
    "beta": dict(zip(K9.items, (0.10, 0.15, 0.10, 0.20, 0.10), strict=True)),
    "eta": dict(zip(K9.items, (0.10, 0.20, 0.05, 0.10, 0.15), strict=True)),
    "pi": dict(zip(K9.labels, (0.10, 0.15, 0.10, 0.05, 0.15, 0.10, 0.10, 0.10, 0.15), strict=True)),
}


def demo_fit(seed: int, progressbar: bool = True) -> Fit:
    """Simulate answers at `TRUTH` and fit the BLIM to them."""
    model = BLIM(K9)
    data = model.simulate(TRUTH, N_PERSONS, seed)
    data.name = "simulated answers"
    return model.fit(data, seed=seed, progressbar=progressbar)


def against_truth(fit: Fit) -> pd.DataFrame:
    """The true error rates beside the ordinary and the trustworthy intervals."""
    truth = pd.Series({f"{name}[{item}]": value for name in ("beta", "eta") for item, value in TRUTH[name].items()})
    rows = fit.summary().loc[truth.index]

    def span(low: str, high: str) -> pd.Series:
        return rows[low].map("{:.2f} to ".format) + rows[high].map("{:.2f}".format)

    intervals = {
        "ordinary 94%": span("ordinary_lower", "ordinary_upper"),
        "trustworthy 94%": span("lower", "upper"),
    }
    return pd.DataFrame({"true value": truth, **intervals, "status": rows["status"]})
