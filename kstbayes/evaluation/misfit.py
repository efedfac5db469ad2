"""Whether a model fits, as every table of estimates and every printed result states it."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from kstbayes.arrays import Array
from kstbayes.errors import counted, listing
from kstbayes.evaluation.checks import PredictiveCheck
from kstbayes.evaluation.item_fit import ItemEvidence
from kstbayes.spec.model import Spec

DEFAULT_CHECK_SEED = 0
_MAX_NAMED_ITEMS = 12


@dataclass(frozen=True, eq=False)
class Misfit:
    """The outcome of the predictive check and of the test of differential item functioning (DIF)."""

    spec: Spec
    check: PredictiveCheck | None = None  # None without any response, or if the model behind the draws is unknown
    item_fit: ItemEvidence | None = None
    dif_keys: dict[str, list[str]] = field(default_factory=dict)  # by item, the parameters that differ by group

    @property
    def _checked_items(self) -> tuple[str, ...]:
        return () if self.item_fit is None else self.item_fit.misfit_items

    @property
    def items(self) -> tuple[str, ...]:
        """The items that fail either test, under their names at one occasion."""
        names = self.spec.plain.items
        failing = {names[self.spec.items.index(item) % len(names)] for item in self._checked_items}
        return tuple(name for name in names if name in failing or name in self.dif_keys)

    @property
    def is_detected(self) -> bool:
        return bool(self.items) or (self.check is not None and not self.check.passed)

    @property
    def overall(self) -> str:
        """The entry of the column ``misfit`` in a row that is no parameter of a misfitting item."""
        return "model" if self.is_detected else ""

    def classify(self, is_item_parameter: Array) -> Array:
        """Return the column ``misfit``, given which rows are parameters of the misfitting `items`."""
        return np.where(is_item_parameter, "item", self.overall)

    def classify_labels(self, origins: list[str]) -> Array:
        """Return the column ``misfit`` for labels without their group or occasion."""
        plain = self.spec.plain
        is_failing = np.isin(plain.items, self.items)
        item_labels: list[str] = []
        for block in plain.given:
            if block.item_of is not None:
                item_labels += itertools.compress(block.labels, is_failing[block.item_of])
        for effect in plain.measurement.effects():
            # An effect's entry is an item, or an item and then a profile.
            entries = zip(effect.block.labels, effect.block.coords, strict=True)
            item_labels += [label for label, entry in entries if {entry, entry.rpartition(", ")[0]} & set(self.items)]
        return self.classify(np.isin(origins, item_labels))

    def format_clause(self) -> str:
        """Return the outcome as a clause of a result's first sentence."""
        if self.is_detected:
            return "it does not fit the responses, so any number may be biased"
        if self.check is None:
            return "its fit was not checked"
        return "the check of its fit is inconclusive" if self.check.is_inconclusive else "no misfit was found"

    def format_messages(self) -> list[str]:
        """Return sentences on where the misfit lies, if there is any."""
        if not self.is_detected:
            return []
        messages = []
        if self.check is not None and (statistic_count := int(self.check.table["misfit"].sum())):
            statistics = counted(len(self.check.table), "statistic")
            messages.append(f"The predictive check finds misfit in {statistic_count:,} of {statistics}.")
        if self._checked_items:
            messages.append(f"Misfitting items: {listing(self._checked_items, _MAX_NAMED_ITEMS)}.")
        if self.dif_keys:
            messages.append(
                f"Items that function differently in the groups: {listing(self.dif_keys, _MAX_NAMED_ITEMS)}. Contrasts "
                "allow for that, and the other estimates do not."
            )
        messages.append("A status says only whether the data would decide a number if the model were right.")
        return [" ".join(messages)]
