"""The quantities that only an assumed form of the population decides: normality, a link, no forgetting and so on."""

from dataclasses import replace

import numpy as np

from kstbayes.arrays import Array, Point, joined, thinned
from kstbayes.errors import SizeError
from kstbayes.identifiability.bounds import SEARCH_DRAWS, find_bounds
from kstbayes.identifiability.deficit import Deficit, find_deficit
from kstbayes.parameters.settings import Settings
from kstbayes.spec.model import Spec

_MOST_FREE_GROUPS = 3  # a ridge that survives so many is taken to survive any number


def _by_item(spec: Spec, mask: Array) -> Array:
    """The items that have an entry in a mask over the labels."""
    return np.any([mask[spec.mask_of_kinds(block.name)] for block in spec.given if block.dim == "item"], axis=0)


def rests_on_normality(spec: Spec) -> Array:
    """A mask over the labels: free asymptotes, all else about their items, and what describes the population."""
    if spec.population.curves is None:
        return spec.mask({})
    if (plain := spec.plain) is not spec:
        assumed = plain.named(rests_on_normality(plain))
        changes = {label.replace("mastery", name, 1) for label in assumed for name in ("gain", "loss")}
        is_new = ~np.isin(spec.origins, plain.labels) & ~spec.mask_of_kinds("gain", "loss")
        return np.isin(spec.origins, [*assumed, *changes]) | (is_new & bool(assumed))
    rates = spec.is_measured & ~spec.is_fixed
    if rates.any() and (states := spec.population.freed()) is not None:
        # The structure alone decides the rates that lie on no ridge even with free states.
        freed = spec.with_population(states)
        rates &= np.isin(spec.labels, freed.named(find_deficit(freed).on_ridge))
    items = _by_item(spec, rates)
    whole = {block.name: np.full(len(block.labels), items.any()) for block in spec.blocks}
    by_item = dict.fromkeys(("a", "b", "mastery"), items)
    return np.where(spec.is_measured, rates, spec.mask(whole | by_item))


def without_assumption(spec: Spec) -> Spec:
    """With forgetting or free profiles; or, in place of a regression, a free population for each kind of person."""
    core = spec.population.core
    freer = spec.with_core(core.unassumed().configured(spec.settings.without_priors()))
    if core.coding is None or spec.groups:
        return freer
    names = [str(group) for group in range(min(core.n_described, _MOST_FREE_GROUPS))]
    freer = freer.with_groups(names)
    return freer.with_booklets(
        None if spec.booklets is None else np.kron(np.eye(len(names), dtype=bool), spec.booklets)
    )


def rests_on_form(spec: Spec, deficit: Deficit) -> Array:
    """A mask over the labels: those that are decided, but would not be without the population's `assumption`."""
    if not spec.population.assumption:
        return spec.mask({})
    try:
        freer = without_assumption(spec)
    except SizeError:  # then no relaxed model confirms any label, and all are marked assumed
        return spec.mask({})
    is_open = find_deficit(freer).is_open
    if spec.population.coding is None:
        found = np.isin(spec.labels, freer.named(is_open))
    else:
        found = np.isin(spec.origins, np.array(freer.origins)[is_open])
    found |= ~np.isin(spec.origins, freer.origins) & is_open.any()  # the assumed form's own parameters
    return found & ~deficit.is_open & ~spec.is_fixed


def _select_free_weight_labels(spec: Spec) -> Array:
    """Return a mask of the rates that the guard profiles with a free weight on each ability node."""
    return spec.is_measured & (spec.population.marginal().relaxed() is not None)


def select_relaxable_labels(spec: Spec) -> Array:
    """Return a mask of the labels to profile in a relaxed model. Free weights have already relaxed more."""
    return ~(spec.is_fixed | spec.is_personal | _select_free_weight_labels(spec))


def select_robust_labels(spec: Spec, is_profiled: Array) -> Array:
    """Return a mask of the intervals that hold without the assumed form, given those profiled in a relaxed model.

    Two shape parameters do not free an item with an asymptote from the distribution of abilities.
    """
    return _select_free_weight_labels(spec) | (is_profiled & ~rests_on_normality(spec))


def rates_without_assumption(spec: Spec, points: Point, prob: float) -> Array:
    """(side, rate): the bounds of the error rates at these points if the states or paths are free."""
    points = thinned(points, SEARCH_DRAWS)
    found = [own.population.as_free(spec.in_group(points, group)) for group, own in enumerate(spec.members)]
    free = spec.with_core(found[0][0].configured(Settings([])))
    at = {own.name: points[own.name] for own in spec.measurement.parameters}
    at["pi"] = np.concatenate([pi for _, pi in found], axis=-1)
    deficit = find_deficit(free)
    bounds = find_bounds(free, replace(deficit, on_ridge=deficit.on_ridge & free.is_measured), at)
    return np.array(bounds.interval(prob))[:, free.is_measured]


def widened_rates(spec: Spec, points: Point, on_form: Array, interval: Array, prob: float) -> Array:
    """Intervals, (side, label), in which the rates that rest `on_form` hold without it."""
    if not (on_form & spec.is_measured).any():
        return interval
    wider = interval.copy()
    wider[:, spec.is_measured] = joined(interval[:, spec.is_measured], rates_without_assumption(spec, points, prob))
    return np.where(on_form, wider, interval)
