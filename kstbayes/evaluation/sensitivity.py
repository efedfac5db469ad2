"""Prior sensitivity by power scaling (Kallioinen et al. 2024)."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

from kstbayes.estimation.status import is_open
from kstbayes.posterior.core import Posterior

THRESHOLD = 0.05


def power_scale(posterior: Posterior) -> pd.DataFrame:
    """How much each quantity's posterior moves when the prior, or the likelihood, is raised to a power."""
    from arviz_stats import psense

    posterior.require_base("Prior sensitivity", needs_whole_model=not posterior.has_own_prior)
    posterior.require_few_states("prior sensitivity")
    spec, points, by_chain = posterior.spec, posterior.points, posterior.draws.by_chain
    densities = {"prior": spec.log_prior(points, top_level=True), "likelihood": posterior.log_likelihoods(points)}
    varying = np.ptp(posterior.values, axis=0) > 0
    table = pd.DataFrame(0.0, pd.Index(spec.labels, name="parameter"), list(densities))
    for group, density in densities.items():
        if np.ptp(density) < 1e-9 or not varying.any():  # a flat prior has no power to scale
            continue
        tree = xr.DataTree.from_dict(
            {
                "posterior": xr.Dataset(
                    {"value": (("chain", "draw", "label"), by_chain(posterior.values[:, varying]))}
                ),
                f"log_{group}": xr.Dataset({"total": (("chain", "draw"), by_chain(density))}),
            }
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # from ArviZ's own use of xarray
            table.loc[varying, group] = psense(tree, group=group)["value"].to_numpy()
    by_prior, by_data = table["prior"] > THRESHOLD, table["likelihood"] > THRESHOLD
    readings = {
        # Scaling a flat prior changes nothing, so a low figure on a ridge is no reassurance.
        "the prior decides along a flat direction": is_open(posterior.status),
        "prior and data may conflict": by_prior & by_data,
        "the prior outweighs the data": by_prior,
    }
    return table.assign(status=posterior.status, diagnosis=np.select(list(readings.values()), list(readings), ""))
