"""The success probabilities of the G-DINA family, by item and reduced profile."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from kstbayes.arrays import Array, digit_strings
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.data.names import clean_name
from kstbayes.errors import InputError, listing
from kstbayes.parameters.binary_rates import DEFAULT_RATE_PRIOR
from kstbayes.parameters.blocks import USUAL_RATE, Block
from kstbayes.parameters.item_rules import ItemRule, LinkedSums
from kstbayes.parameters.rates import Entry
from kstbayes.parameters.scalar_rates import ScalarRates
from kstbayes.parameters.settings import Settings
from kstbayes.priors import Beta, ScalarPrior

_SAME_VALUE = 1e-6
_TYPICAL_ERROR = 0.15
_END_PRIORS = DEFAULT_RATE_PRIOR, Beta(DEFAULT_RATE_PRIOR.b, DEFAULT_RATE_PRIOR.a)  # those of DINA
# Many ordered uniform values lie evenly from 0 to 1, while those of real items gather at the ends.
_SATURATED_PRIOR = Beta(0.5, 0.5)
_ADDITIVE_PRIOR = Beta(1, 1)  # any other would make the ACDM depend on the order of the skills


def by_profile(items: Sequence[str], profiles: Sequence[Array]) -> list[str]:
    """The names of each item's profiles, as in ``success[a, 10]``."""
    return [f"{item}, {digits}" for item, own in zip(items, profiles, strict=True) for digits in digit_strings(own)]


class SuccessBlock(Block):
    """Its entries are the rules' rows. `params` hold the other profiles too, which follow from those."""

    def __init__(self, items: Sequence[str], rules: Sequence[ItemRule]) -> None:
        meaning = "the probability of a right answer, by which of the item's skills a person has"
        super().__init__("success", "item_profile", by_profile(items, [own.rows for own in rules]), meaning=meaning)
        self.items, self.rules, sizes = items, rules, np.array([len(own.rows) for own in rules])
        self.exists = np.arange(sizes.max()) < sizes[:, None]
        self.all_coords = by_profile(items, [own.profiles for own in rules])
        self.everywhere = LinkedSums([own.success(own.profiles) for own in rules], True)

    @property
    def item_of(self) -> Array:
        return np.nonzero(self.exists)[0]

    @property
    def nesting(self) -> tuple[int, Sequence[Any]]:
        return 2, self.items

    def share(self, item: int, row: int) -> float:
        """Of the item's skills, in one of its rows."""
        return float(self.rules[item].rows[row].mean())

    def conventional(self, label: str) -> float:
        return round(
            USUAL_RATE + (1 - 2 * USUAL_RATE) * self.share(*np.argwhere(self.exists)[self.labels.index(label)]), 3
        )

    def read(self, params: Mapping[str, Any], fixed: Array | None = None) -> Array:
        given = params.get(self.name, {})
        if not hasattr(given, "items") or not all(hasattr(own, "items") for _, own in given.items()):
            raise InputError("params['success'] must map each item to its profiles, as in {'a': {'0': 0.2, '1': 0.9}}.")
        flat = {f"{clean_name(item)}, {clean_name(key)}": x for item, own in given.items() for key, x in own.items()}
        following = {key: flat.pop(key) for key in self.all_coords if key in flat and key not in self.coords}
        values = super().read({self.name: flat}, fixed)
        implied = dict(zip(self.all_coords, self.everywhere(values, NUMPY), strict=True))
        if wrong := [k for k, x in following.items() if not isinstance(x, Real) or abs(x - implied[k]) > _SAME_VALUE]:
            should = listing(f"{self.label(key)} = {implied[key]:.6g}" for key in wrong)
            raise InputError(f"params break an item's rule, which gives {should}. Leave those out, or use 'GDINA'.")
        return values

    def written(self, values: Array) -> Any:
        found: dict[str, dict[str, float]] = {item: {} for item in self.items}
        implied = self.everywhere(values, NUMPY).clip(0, 1)
        for key, value in (*zip(self.all_coords, implied, strict=True), *zip(self.coords, values, strict=True)):
            item, _, digits = key.rpartition(", ")
            found[item][digits] = float(value)
        return found


class SuccessRates(ScalarRates):
    """An item's matrix has a row (failure, success) for each of its rule's rows."""

    def __init__(self, block: SuccessBlock, settings: Settings) -> None:
        self.block, self.blocks = block, (block,)
        if whole := [key for key in settings.priors if key in map(block.label, block.items)]:
            raise InputError(f"A prior belongs to one entry, such as {block.labels[0]!r}, not to {listing(whole)}.")
        labels = {
            (q, u, 1): label for (q, u), label in zip(np.argwhere(block.exists).tolist(), block.labels, strict=True)
        }
        orders = [np.insert(own.order(), [1, 2], 1, axis=1) for own in block.rules]
        rule = "success that rises with " + ("every skill" if all(x.is_monotone for x in block.rules) else "the skills")
        super().__init__(block.exists[..., None].repeat(2, axis=2), labels, settings, orders, rule)

    def default_prior(self, entry: Entry) -> ScalarPrior:
        rule = self.block.rules[entry[0]]
        if len(rule.rows) == 2:
            return _END_PRIORS[entry[1]]
        return _SATURATED_PRIOR if rule.is_saturated else _ADDITIVE_PRIOR

    def turn_of(self, entry: Entry) -> tuple[int, ...]:
        return (-entry[1],)

    def typical(self, entry: Entry) -> float:
        return _TYPICAL_ERROR + (1 - 2 * _TYPICAL_ERROR) * self.block.share(*entry[:2])

    def by_block(self, cells: Tensor) -> Tensors:
        return {self.block.name: cells[(..., *np.nonzero(self.block.exists), 1)]}

    def label_of(self, item: int, level: int, other: int) -> str:
        return self.labels[item, level, 1]

    def assemble(self, values: Tensors, xp: Backend) -> Tensors:
        return {self.name: as_matrices(values[self.block.name], self.block.exists, xp)}


def as_matrices(success: Tensor, exists: Array, xp: Backend) -> Tensor:
    """(..., item, level, response) from the success at each (item, level) that `exists`, one item after the other."""
    padded = success[..., (exists.cumsum() - 1).reshape(exists.shape)] * exists + ~exists
    return xp.stack([1 - padded, padded], -1)
