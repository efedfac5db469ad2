"""Outer bounds on state probabilities, from the ranges of the few parameters that were searched."""

import numpy as np

from kstbayes.arrays import Array, Point, blocks
from kstbayes.spec.model import Spec


def states_from_mastery(spec: Spec, low: Array, high: Array) -> Array:
    """(side, ..., state) from ranges of mastery: a state is no likelier than any of its items' levels."""
    table, shape = spec.plain.population.mastery_table.astype(bool), low.shape[:-1]
    low, high = (ends.reshape(*shape, -1, table.shape[1]) for ends in (low, high))  # by group and occasion
    lower = (1 - (1 - low) @ table.T - high @ ~table.T).reshape(*shape, -1)
    low, high = (ends.reshape(-1, 1, table.shape[1]) for ends in (low, high))
    upper = [np.where(table, high[part], 1 - low[part]).min(axis=-1) for part in blocks(len(low), table.size)]
    return np.array([lower, np.concatenate(upper).reshape(*shape, -1)]).clip(0, 1)


def state_envelope(spec: Spec, equivalent: list[Point], is_complete: bool) -> Array:
    """(side, draw, state) from batches of equally good points, among which the other quantities take their extremes."""
    mastery = np.array([spec.spans(point)[0]["mastery"] for point in equivalent])
    lower, upper = states_from_mastery(spec, mastery.min(axis=0), mastery.max(axis=0))
    if is_complete and spec.plain is spec and tuple(map(len, spec.measurement.responses)) == spec.structure.n_levels:
        # Answers that equal a state are as likely all along the ridge, and that state's share of them cannot be more.
        states, least_error = spec.structure.states, np.min([spec.mixture(p).emission for p in equivalent], axis=0)
        log_pattern = spec.mixture(equivalent[0]).likelihood_ratios(states)[0]
        log_own = np.log(least_error[:, np.arange(states.shape[1]), states, states].clip(1e-300)).sum(axis=-1)
        upper = np.minimum(upper, np.exp((log_pattern - log_own).clip(max=0)))
    own_lower, own_upper = spec.population.state_range(equivalent)
    return np.array([np.maximum(lower, own_lower), np.minimum(upper, own_upper)])
