"""IRT item parameters in mirt's form."""

import numpy as np
import pandas as pd

from kstbayes.arrays import column_quantiles
from kstbayes.backends import NUMPY
from kstbayes.errors import InputError
from kstbayes.estimation.status import BY_DOUBT, OPEN
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.summary import summarise
from kstbayes.spec.abilities import curves_of


def slope_intercept(posterior: Posterior, prob: float) -> pd.DataFrame:
    """Slope a1, intercept d, lower asymptote g and upper asymptote u, as mirt names them."""
    spec = posterior.spec
    if curves_of(spec).link.name == "G/H":
        raise InputError("A G/H link has no slope-intercept form.")
    if spec.settings.by_group:
        raise InputError("The slope-intercept form needs items that all groups share. Use derive for the others.")
    summary, points, spec = summarise(posterior, prob), posterior.points, spec.plain
    # The intercept is no parameter of ours, so it takes its ends from the points that the guard admitted.
    admitted = [-own.points["a"] * own.points["b"] for own in posterior.guarded(prob).admitted if own.is_normal]
    admitted += [-point["a"] * point["b"] for point in posterior.get_reported_intervals(prob).extremal_points]
    intercepts = -points["a"] * points["b"]
    reached = np.vstack([column_quantiles(intercepts, [(1 - prob) / 2, (1 + prob) / 2]), *admitted])
    emission = spec.measurement.emission(points, NUMPY)
    # Each is a function of our parameters, and is no better determined than they are.
    forms = {
        "a1": (points["a"], "a"),
        "d": (intercepts, "ab"),
        "g": (emission[..., 0, 1], "c"),
        "u": (emission[..., 1, 1], "d"),
    }
    rows = {}
    for q, item in enumerate(spec.items):
        for name, (values, sources) in forms.items():
            ours = summary.loc[summary.index.intersection([f"{source}[{item}]" for source in sources])]
            status, box = max(["fixed", *ours["status"]], key=BY_DOUBT.index), ours[["lower", "upper"]].to_numpy()
            with np.errstate(invalid="ignore"):
                corners = -np.outer(*box) if len(box) == 2 else {"d": -box, "u": 1 - box}.get(name, box)
            if len(box) == 0 or (len(box) == 2 and status not in OPEN):
                corners = reached[:, q] if len(box) else values[:1, q]
            method = max(["", *ours["bounds"]], key=lambda own: (own == "inner", own != ""))
            ends = np.nanmin(corners), np.nanmax(corners)
            rows[item, name] = values[:, q].mean(), values[:, q].std(), *ends, status, method
    index = pd.MultiIndex.from_tuples(rows, names=["item", "parameter"])
    return pd.DataFrame(rows.values(), index, ["mean", "sd", "lower", "upper", "status", "bounds"])
