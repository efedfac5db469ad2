"""Sort a model's flat directions into those that trade-offs explain and the rest."""

from dataclasses import dataclass
from typing import Any

from kstbayes.arrays import Array
from kstbayes.ranks.base import FlatSpace, Rank
from kstbayes.ranks.table import rank_of
from kstbayes.spec.model import Spec
from kstbayes.tradeoffs.table import trade_offs


@dataclass(frozen=True, eq=False)
class Deficit:
    """The generic rank deficit by cause. The masks run over the model's `labels`."""

    space: FlatSpace
    moves: tuple[Any, ...]  # the trade-offs
    explained: int
    within_classes: int
    unexplained: int  # those of the design included
    by_design: int  # the directions that complete answers would rule out
    on_ridge: Array  # changes along a trade-off or an unexplained direction
    off_formula: Array  # changes along a flat direction that leaves every trade-off's pivot alone
    in_model: Array  # is `on_ridge` under complete answers too
    in_class: Array  # depends on the split between profiles of one state
    is_extended: bool = False  # if so, `space` is that of the model without its added terms

    @property
    def is_open(self) -> Array:
        """Which labels no amount of data decides."""
        return self.on_ridge | self.in_class

    @property
    def total(self) -> int:
        return self.explained + self.within_classes + self.unexplained

    @property
    def bounding(self) -> str:
        """The method that suits all of the trade-offs; see `TradeOff.bounding`."""
        methods = {move.bounding for move in self.moves}
        return methods.pop() if len(methods) == 1 else "search"


def design_flat_space(rank: Rank, complete: FlatSpace) -> FlatSpace:
    """The flat directions under the model's booklets, given those under complete answers."""
    if rank.spec.booklets is None:
        return complete
    space = rank.under(rank.spec.booklets, len(complete.basis))
    return space if len(space.basis) > len(complete.basis) else complete


def find_deficit(spec: Spec) -> Deficit:
    """The deficit at almost all parameter values, for the items that were answered together."""
    unbound, moves = rank_of(spec.with_booklets(None)), trade_offs(spec)
    complete, bound = unbound.complete(), unbound if spec.booklets is None else rank_of(spec)
    space = design_flat_space(bound, complete)
    rank = unbound if space is complete else bound
    pinned = rank.keeping(space.basis, [space.labels.index(move.pivot) for move in moves])

    def changing(own: Rank, within: FlatSpace, basis: Array) -> Array:
        return spec.mask(own.changing(within, basis) if len(basis) else {})

    on_ridge = changing(rank, space, space.basis)
    return Deficit(
        space,
        moves,
        explained=len(space.basis) - len(pinned),
        within_classes=sum(parameter.n_unseen for parameter in spec.parameters),
        unexplained=len(pinned),
        by_design=len(space.basis) - len(complete.basis),
        on_ridge=on_ridge,
        off_formula=changing(rank, space, pinned),
        in_model=on_ridge if space is complete else changing(unbound, complete, complete.basis),
        in_class=spec.mask(spec.population.open_within_classes()),
    )
