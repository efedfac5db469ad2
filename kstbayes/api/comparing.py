"""Rank fits of the same data."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from kstbayes.api.fit import Fit
from kstbayes.errors import ComparisonWarning, InputError, require_choice
from kstbayes.evaluation import comparison
from kstbayes.sampling.options import Options


def compare(fits: Mapping[str, Fit], method: str = "auto", **options: Any) -> pd.DataFrame:
    """Rank fits of the same data, of any families, by how well they predict a new person.

    Parameters
    ----------
    fits : dict
        Fits by name. The order of persons and items may differ between them.
    method : {"auto", "loo", "kfold"}
        ``"auto"`` is LOO, or K-fold if a model has fixed abilities.
    **options
        For `Fit.kfold`.

    Returns
    -------
    DataFrame
        ArviZ's table, unrounded, with a column ``note`` on equivalent models and high Pareto k.

    Examples
    --------
    >>> import kstbayes as kb
    >>> chain = kb.BLIM(kb.KnowledgeStructure(["0000", "1100", "1111"], items="abcd"))
    >>> coarse = kb.BLIM(kb.KnowledgeStructure(["0000", "1111"], items="abcd"))
    >>> data = chain.simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / 3}, 500, seed=1)
    >>> quiet = {"seed": 1, "progressbar": False}
    >>> list(kb.compare({"coarse": coarse.fit(data, **quiet), "chain": chain.fit(data, **quiet)}).index)
    ['chain', 'coarse']
    """
    require_choice("method", method, ("auto", "loo", "kfold"))
    Options.of(options, also=("k", "seed", "progressbar"))
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError("compare takes two or more fits by name: compare({'blim': fit1, 'slm': fit2}).")
    posteriors = {name: fit._posterior for name, fit in fits.items()}
    orders = comparison.common_order(posteriors)
    if method == "kfold" or (method == "auto" and any(p.spec.has_person_parameters for p in posteriors.values())):
        results = {name: fit.kfold(**options) for name, fit in fits.items()}
    else:
        results = {name: fit._loo for name, fit in fits.items()}
    table = comparison.comparison_table(posteriors, results, orders)
    if notes := [f"{name}: {note}" for name, note in table["note"].items() if note]:
        warnings.warn("\n".join(notes), ComparisonWarning, stacklevel=2)
    return table
