"""The rules of the G-DINA family: how an item's success follows from the part of a profile that it needs.

Under a link h, h(success) is the sum of the effects that this *reduced profile* has. The free numbers are
success probabilities, at profiles that are chosen so that an order among them is the only restriction.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from kstbayes.arrays import Array, covers_of, is_within
from kstbayes.backends import COMPLEX, COMPLEX_STEP, NUMPY, Backend, Tensor
from kstbayes.structures.states import in_display_order

type Curve = Callable[[Tensor, Backend], Tensor]


def _same(x: Tensor, xp: Backend) -> Tensor:
    return x


def _logit(p: Tensor, xp: Backend) -> Tensor:
    return xp.log(p) - xp.log(1 - p)


def _logistic(z: Tensor, xp: Backend) -> Tensor:
    return xp.sigmoid(z)


def _log(p: Tensor, xp: Backend) -> Tensor:
    return xp.log(p)


def _exp(z: Tensor, xp: Backend) -> Tensor:
    return xp.exp(z)


LINKS: dict[str, tuple[Curve, Curve]] = {  # h and its inverse
    "identity": (_same, _same),
    "logit": (_logit, _logistic),
    "log": (_log, _exp),
}


def _every(profiles: Array) -> Array:
    return profiles


def _ends(profiles: Array) -> Array:
    return np.outer([0, 1], np.ones(profiles.shape[1], dtype=int))


def _singles(profiles: Array) -> Array:
    return np.eye(profiles.shape[1] + 1, dtype=int)[:, 1:]


def _all_but_one(profiles: Array) -> Array:
    return in_display_order(1 - _singles(profiles))


def _nested(profiles: Array) -> Array:
    return _singles(profiles).cumsum(axis=0)


class Rule(NamedTuple):
    """The two functions take the reduced profiles that occur."""

    link: str
    terms: Callable[[Array], Array]  # the sets of skills that have an effect
    rows: Callable[[Array], Array]  # the profiles whose success is a parameter
    needs_all: bool = True  # of a term's skills, or else any


RULES = {
    "GDINA": Rule("identity", _every, _every),
    "LCDM": Rule("logit", _every, _every),
    "DINA": Rule("identity", _ends, _ends),
    "DINO": Rule("identity", _ends, _ends, needs_all=False),
    "ACDM": Rule("identity", _singles, _nested),
    "LLM": Rule("logit", _singles, _singles),
    "RRUM": Rule("log", _singles, _all_but_one),
}


class ItemRule:
    """One item's rule. `reduced` is the part that it needs of each allowed profile."""

    def __init__(self, name: str, reduced: Array, is_monotone: bool) -> None:
        self.name, self._rule, self.profiles = name, RULES[name], in_display_order(reduced)
        self.link, self.terms, self.rows = self._rule.link, *(f(self.profiles) for f in self._rule[1:3])
        self.is_saturated = self._rule.terms is _every
        self.is_additive = self._rule.terms is _singles and reduced.shape[1] > 1
        self.is_monotone = is_monotone or not self.is_saturated
        self.effects = np.linalg.inv(self._has(self.rows)).round()  # (term, row)
        self.levels = self.profiles if self.is_additive else self.rows  # a profile for each way of answering
        self.level_of = (self._has(reduced)[:, None] == self._has(self.levels)).all(axis=-1).argmax(axis=1)

    def _has(self, profiles: Array) -> Array:
        """(profile, term)."""
        if self._rule.needs_all:
            return is_within(self.terms, profiles).T * 1.0
        return ((profiles @ self.terms.T > 0) | ~self.terms.any(axis=1)) * 1.0

    def success(self, profiles: Array) -> tuple[str, Array]:
        """The link, and the (profile, row) factors by which the rows give these profiles' success under it."""
        return self.link if self.is_additive else "identity", self._has(profiles) @ self.effects

    def order(self) -> Array:
        """Pairs of rows, of which the first has the larger success."""
        if not self.is_monotone:
            return np.array([[len(self.rows) - 1, 0]])
        below = is_within(self.rows, self.rows) & ~np.eye(len(self.rows), dtype=bool)
        return np.argwhere(covers_of(below).T)


class LinkedSums:
    """Sums of h(success) over each item's rows, by one link and one (sum, row) matrix for each item.

    If `are_probabilities`, the link is then undone.
    """

    def __init__(self, by_item: Sequence[tuple[str, Array]], are_probabilities: bool) -> None:
        factors = linalg.block_diag(*(own for _, own in by_item)).T
        links = np.concatenate([[link] * len(own) for link, own in by_item])
        self._parts = [
            (LINKS[link][0], factors * (links == link), LINKS[link][1] if are_probabilities else _same, links == link)
            for link in dict.fromkeys(links.tolist())
        ]

    def __call__(self, success: Tensor, xp: Backend) -> Tensor:
        return sum(back(h(success, xp) @ factors, xp) * is_own for h, factors, back, is_own in self._parts)

    def pull_back(self, success: Array, d_sums: Array) -> Array:
        """Gradients in the rows from those in the sums, which have one more axis in front of the last."""

        def slope(curve: Curve, x: Array) -> Array:
            return curve(x + 1j * COMPLEX_STEP, COMPLEX).imag[..., None, :] / COMPLEX_STEP

        terms = [
            (d_sums * slope(back, h(success, NUMPY) @ factors)) @ factors.T * slope(h, success)
            for h, factors, back, _ in self._parts
        ]
        return np.sum(terms, axis=0)
