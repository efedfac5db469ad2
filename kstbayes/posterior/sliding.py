"""Slide draws along the guessing ridge to a conventional point."""

import numpy as np

from kstbayes.arrays import Array, Point, batch_size, blocks, concatenated, take
from kstbayes.errors import InputError, require_choice
from kstbayes.posterior.core import Posterior
from kstbayes.spec.abilities import item_information
from kstbayes.spec.model import Spec

SLIDE_RULES = ("skewness", "information")


def _badness(spec: Spec, points: Point, rule: str) -> Array:
    theta = points["theta"]
    deviations = theta - theta.mean(axis=-1, keepdims=True)
    if rule == "skewness":
        return np.abs((deviations**3).mean(axis=-1)) / theta.var(axis=-1) ** 1.5
    # Information is taken on the standardised scale; otherwise shrinking all abilities would win.
    return -item_information(spec, points, theta).sum(axis=(-2, -1)) * theta.var(axis=-1)


def slide(posterior: Posterior, rule: str) -> Point:
    """Move each draw to the point of its guessing ridge that the rule prefers."""
    require_choice("rule", rule, SLIDE_RULES)
    spec = posterior.spec
    ridge = next((move for move in posterior.deficit.moves if move.name == "guessing"), None)
    if ridge is None:
        raise InputError("This model has no exact guessing ridge. That needs ability='fixed', free c and equal slopes.")
    parts, grid = [], np.linspace(-1, 1, 9)
    cells = len(grid) * len(posterior.persons) * len(spec.items)
    for part in blocks(batch_size(posterior.points), cells, 1_000_000):
        points = take(posterior.points, part)
        best, each = np.full(batch_size(points), 0.5), np.arange(batch_size(points))
        for half_width in 0.5 / 4.0 ** np.arange(5):
            shares = (best[:, None] + half_width * grid).clip(0, 1)
            candidates = ridge.along(points, shares)
            chosen = np.nan_to_num(_badness(spec, candidates, rule), nan=np.inf).argmin(axis=1)
            best = shares[each, chosen]
        parts.append(take(candidates, (each, chosen)))
    return concatenated(parts)
