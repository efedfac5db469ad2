"""Items with any number of levels, each with a matrix of response probabilities."""

import numpy as np

from kstbayes.arrays import Array
from kstbayes.errors import InputError, listing, require_choice
from kstbayes.measurements.error_matrices import ErrorMatrices
from kstbayes.parameters.level_rates import LevelRates, MatrixBlock
from kstbayes.parameters.rates import Rates
from kstbayes.parameters.settings import Settings
from kstbayes.structures.states import StateSet

RESTRICTIONS = ("dominance", "modality", "monotonicity")


class LevelErrors(ErrorMatrices):
    """A person at level u of an item gives response r with probability ``error[item, u, r]``.

    Parameters
    ----------
    structure : PolytomousStructure or KnowledgeStructure
        It names and orders the levels.
    restriction : {"dominance", "modality", "monotonicity"}
        As for `PoLIM`.
    """

    def __init__(self, structure: StateSet, restriction: str = "dominance") -> None:
        require_choice("restriction", restriction, RESTRICTIONS)
        super().__init__(structure.items, structure.level_labels)
        self.restriction, self._error = restriction, MatrixBlock(structure)
        self.blocks, self.prior_keys = (self._error,), self._error.prior_keys
        for q, scores in enumerate(self.scores):
            below = structure.level_order(q)
            scores[: len(below)] = below.sum(axis=0) - 1 if (below | below.T).all() else np.nan

    def declare(self, settings: Settings) -> list[Rates]:
        orders = [self._orders(q, np.flatnonzero(own).tolist()) for q, own in enumerate(self._error.has_row)]
        rule = "column dominance" if self.restriction == "dominance" else self.restriction
        self.rates = LevelRates(self._error, settings, orders, rule)
        return [self.rates]

    def _orders(self, item: int, held: list[int]) -> Array:
        """Rows (level, response, level, response) in which the first entry exceeds the second."""
        if self.restriction == "dominance":
            rows = [(u, u, v, u) for u in held for v in held if v != u]
        elif self.restriction == "modality":
            rows = [(u, u, u, r) for u in held for r in range(len(self.responses[item])) if r != u]
        else:
            points = self.scores[item, : len(self.responses[item])]
            if np.isnan(points).any():
                raise InputError(
                    f"Monotonicity needs ordered levels, and those of {self.items[item]!r} are not. "
                    "Use restriction='dominance' or 'modality'."
                )
            chain = np.argsort(points).tolist()
            sides = {u: (chain[chain.index(u) :], chain[chain.index(u) :: -1]) for u in held}
            rows = [(u, side[i], u, side[i + 1]) for u in held for side in sides[u] for i in range(len(side) - 1)]
        return np.array(rows, dtype=int).reshape(-1, 4)

    def notes(self) -> list[str]:
        has_row, coordinate = self._error.has_row, self._error.coordinate
        unused = [
            coordinate(q, u) for q, own in enumerate(self.responses) for u in range(len(own)) if not has_row[q, u]
        ]
        if not unused:
            return []
        return [
            f"No state has the levels {listing(f'({x})' for x in unused)}; they are responses only, with no row of "
            "errors."
        ]
