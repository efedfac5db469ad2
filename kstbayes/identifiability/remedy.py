"""What removes the flat directions: parameters to fix, and items to give together."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kstbayes.arrays import Array
from kstbayes.errors import InputError
from kstbayes.identifiability.deficit import Deficit, design_flat_space, find_deficit
from kstbayes.parameters.blocks import USUAL_VALUES, kind_of
from kstbayes.ranks.base import FlatSpace
from kstbayes.ranks.table import rank_of
from kstbayes.spec.model import Spec
from kstbayes.tradeoffs.table import trade_offs

# Each check recomputes the rank. This many find a minimal set among 9 groups, or the one group needed among 100.
_MAX_GROUP_CHECKS = 16


class MissingBooklet(NamedTuple):
    """Items that some persons must answer together, and the groups in each of which they must."""

    items: tuple[str, ...]
    groups: tuple[str, ...]  # empty for a model without groups


def with_fixed(spec: Spec, fixed: dict[str, float]) -> Spec:
    """The same model and design with other fixed values."""
    return spec.with_settings(fixed=fixed)


def _to_pin(spec: Spec, space: FlatSpace) -> list[str]:
    """A parameter for each flat direction that has one, the pivots of trade-offs first."""
    pivots = list(dict.fromkeys(move.pivot for move in trade_offs(spec)))
    preferred = pivots + [label for label in space.labels if label not in pivots and spec.settings.can_fix(label)]
    return [preferred[i] for i in rank_of(spec).leading(space.basis, [space.labels.index(x) for x in preferred])]


def _pinned(spec: Spec, space: FlatSpace, rates: dict[str, float]) -> dict[str, float] | None:
    """Fix parameters until the recomputed rank is full. It can take rounds, as an anchor frees the ability scale."""
    fixed: dict[str, float] = {}
    while len(space.basis):
        chosen, blocks = _to_pin(spec, space), {block.name: block for block in spec.given}
        if len(chosen) < len(space.basis):
            return None
        for label in chosen:
            block = blocks[kind_of(label)]
            fixed[label] = rates[label] if label in rates and block.usual is None else block.conventional(label)
        try:
            spec = with_fixed(spec, spec.settings.fixed | fixed)
        except InputError:
            return None
        rank = rank_of(spec)
        space = design_flat_space(rank, rank.complete())
    return fixed


def find_remedy(spec: Spec, deficit: Deficit) -> dict[str, float] | None:
    """Values to fix that remove every flat direction. None if there are none."""
    free = {move.pivot: move.pinned_at for move in deficit.moves if move.pinning_is_free}
    # A restriction such as monotonicity can rule out the first choice, but never the interior point.
    inside = spec.interior(np.array([USUAL_VALUES[support] for support in spec.supports])).round(3).tolist()
    interior = dict(zip(spec.coordinate_labels, inside, strict=True))
    attempts = (_pinned(spec, deficit.space, rates) for rates in (free, interior))
    return next((fixed for fixed in attempts if fixed is not None), None)


def sharing_allows_remedy(spec: Spec) -> bool:
    """Return whether fixed values would remove every flat direction if no item parameter differed by group."""
    shared_spec = spec.with_settings(by_group=None)
    return find_remedy(shared_spec, find_deficit(shared_spec)) is not None


def _find_minimal_subset(
    candidates: Array, is_sufficient: Callable[[Array], bool], max_checks: float = math.inf
) -> Array:
    """Return a sufficient subset of the sufficient mask `candidates`, which is minimal unless `max_checks` run out."""
    subset = candidates
    check_count = 0
    # Runs of elements are dropped at once where possible, and halved otherwise.
    runs = [np.flatnonzero(candidates)]
    while runs and check_count < max_checks:
        run = runs.pop()
        smaller_subset = subset.copy()
        smaller_subset[run] = False
        is_nonempty = bool(smaller_subset.any())
        check_count += is_nonempty
        if is_nonempty and is_sufficient(smaller_subset):
            subset = smaller_subset
        elif len(run) > 1:
            runs += np.array_split(run, 2)
    return subset


def find_missing_booklet(spec: Spec, deficit: Deficit) -> MissingBooklet:
    """Return a booklet that brings the design to the rank of complete responses, and the groups that need it."""
    if not deficit.by_design:
        return MissingBooklet((), ())
    rank = rank_of(spec)
    complete_nullity = len(deficit.space.basis) - deficit.by_design

    def are_items_sufficient(item_mask: Array) -> bool:
        return rank.left_by(item_mask, deficit.space, complete_nullity) == complete_nullity

    booklet = _find_minimal_subset(np.ones(len(spec.items), dtype=bool), are_items_sufficient)
    items = tuple(itertools.compress(spec.items, booklet))
    if not spec.groups:
        return MissingBooklet(items, ())

    def are_groups_sufficient(group_mask: Array) -> bool:
        extended_design = np.vstack([deficit.space.booklets, spec.for_all_groups(booklet)[group_mask]])  # type: ignore[list-item]
        return len(rank.under(extended_design, complete_nullity).basis) == complete_nullity

    # Groups that already answer the booklet are redundant, which needs no rank computation.
    by_group = spec.booklets.reshape(-1, len(spec.groups), len(spec.items))  # type: ignore[union-attr]
    has_booklet = by_group[..., booklet].all(axis=2).any(axis=0)
    group_mask = _find_minimal_subset(~has_booklet, are_groups_sufficient, _MAX_GROUP_CHECKS)
    return MissingBooklet(items, tuple(itertools.compress(spec.groups, group_mask)))
