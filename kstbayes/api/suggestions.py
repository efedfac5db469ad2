"""Items to add, and what they would settle."""

import itertools
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.api.running import sample_posterior
from kstbayes.data.answers import OMITTED
from kstbayes.data.responses import Responses
from kstbayes.display import Finding
from kstbayes.errors import SizeError, counted, listing
from kstbayes.estimation.status import DEFAULT_PROB
from kstbayes.identifiability.deficit import find_deficit
from kstbayes.limits import MAX_SEARCHED_STATES, require_within
from kstbayes.parameters.blocks import is_numerous
from kstbayes.revision.new_items import NewItem, choose_items
from kstbayes.sampling.options import Options
from kstbayes.spec.model import Spec
from kstbayes.spec.params import for_params, read_params, write_params
from kstbayes.spec.starts import typical_point

_NAME = "new {}"


def _named(items: tuple[NewItem, ...], taken: tuple[str, ...]) -> dict[str, NewItem]:
    names = (name for name in map(_NAME.format, itertools.count(1)) if name not in taken)
    return dict(zip(names, items, strict=False))


def _items_with_open_rates(spec: Spec) -> list[str]:
    on_ridge = set(spec.named(find_deficit(spec).on_ridge))
    blocks = ((item, block.labels) for block in spec.measurement.blocks if (item := block.item_of) is not None)
    found = {q for own in blocks for q, label in zip(*own, strict=True) if label in on_ridge}
    return [spec.items[q] for q in sorted(found)]


def _truth(spec: Spec, params: Mapping[str, Any] | None, longer: Spec) -> dict[str, Any]:
    """`params` for the longer test, with typical values for what they do not give."""
    truth = write_params(longer, typical_point(longer))
    if params is None:
        return truth | {name: 1 / len(truth[name]) for name in truth.keys() & {"pi_profile"}}
    grouped = for_params(spec, params)
    point = grouped.in_group(read_params(grouped, params), 0)
    known = write_params(spec, point) | {"pi": dict(zip(truth.get("pi", ()), spec.quantities(point)["pi"]))}  # noqa: B905
    return {name: own | known[name] if isinstance(own, dict) else known[name] for name, own in truth.items()}


class ItemSuggestion(Finding):
    """Items that would let the answers decide what they now leave open.

    Attributes
    ----------
    table : DataFrame
        By new item: its ``kind``; what it ``needs``, as a tuple of skills or items; the items that then come
        after it (``before``); and the ``deficit`` that is left once it and those above it are added.
    model : Model
        With those items. That of an SLM is a BLIM, since such items leave no learning space.
    """

    def __init__(
        self, model: Any, params: Mapping[str, Any] | None, n_persons: int, most_needs: int, seed: int | None
    ) -> None:
        self._given, self._n_persons, self._seed, self._is_typical = model, n_persons, seed, params is None
        self._deficit = model.identifiability().deficit

        def longer(items: tuple[NewItem, ...]) -> Any:
            return model._with_items(_named(items, model.items))

        deficit, chosen = cache(lambda items: find_deficit(longer(items).spec).total), tuple[NewItem, ...]()
        if self._deficit:
            candidates = model._new_items(lambda: _items_with_open_rates(longer(()).spec), most_needs)
            size = len(candidates) * model.spec.n_classes
            require_within(size, MAX_SEARCHED_STATES, "Candidate items x states", "Try most_needs=1.")
            chosen = choose_items(deficit, candidates)
        self.model, added = longer(chosen) if chosen else model, _named(chosen, model.items)
        rows = [
            self.model._describe(name, item) | {"deficit": deficit(chosen[:place])}
            for place, (name, item) in enumerate(added.items(), 1)
        ]
        self.table = pd.DataFrame(rows, pd.Index(added, name="item"), ["kind", "needs", "before", "deficit"])
        self._truth = _truth(model.spec, params, self.model.spec) if chosen else {}

    @cached_property
    def bounds(self) -> pd.DataFrame:
        """For what is now open, the widths of the 94% intervals ``now`` and ``with_items``, in one simulated study.

        The first call fits that study twice.
        """
        if self.table.empty:
            return pd.DataFrame(columns=["now", "with_items"], dtype=float)
        answers, widths = self.model.simulate(self._truth, self._n_persons, self._seed).to_frame(), {}
        for name, model in (("now", self._given), ("with_items", self.model)):
            omitted = [OMITTED] if model.spec.measurement.models_omissions else []
            levels = None if omitted else dict(zip(model.items, model.spec.measurement.responses, strict=True))
            data = Responses(answers, items=model.items, levels=levels, omitted=omitted)
            posterior = sample_posterior(model, data, self._seed, Options(), None)
            widths[name] = pd.Series(np.ptp(posterior.guarded(DEFAULT_PROB).interval, axis=0), posterior.spec.labels)
        spec = self._given.spec
        is_open = [label for label in spec.named(find_deficit(spec).is_open) if not is_numerous(label)]
        return pd.DataFrame(widths).loc[is_open].dropna().rename_axis("quantity")

    def _narrowing(self) -> list[str]:
        try:
            now, later = self.bounds.mean()
        except SizeError:
            return ["The model is too large to fit, so it is not known how far its bounds would narrow."]
        values = "typical values" if self._is_typical else "the given values, and typical ones for the new items"
        return [
            f"In one simulated study of {counted(self._n_persons, 'person')}, at {values}, the mean width of the "
            f"{counted(len(self.bounds), 'open interval')} goes from {now:.2f} to {later:.2f}. From there, more "
            "persons narrow them further."
        ] * bool(len(self.bounds))

    def sentences(self) -> list[str]:
        name, open_ones = self._given.name, counted(self._deficit, "flat direction")
        if not self._deficit:
            return [f"This {name} is locally identified already, and needs no further item."]
        if self.table.empty:
            return [f"No item that was tried removes any of the {open_ones} of this {name}."]
        added, left = counted(len(self.table), "more item"), int(self.table["deficit"].iloc[-1])
        words = [
            f"{'a parallel form of' if row.kind == 'parallel form' else 'one that needs'} {listing(row.needs)}"
            for row in self.table.itertuples()
        ]
        effect = (
            f"leave {left} of the {open_ones} of" if left else f"remove {'all ' * (self._deficit > 1)}{open_ones} of"
        )
        sentences = [f"{added} would {effect} this {name}: {'; '.join(words)}.", *self._narrowing()]
        if self.model.name != name:
            sentences.append(f"The longer test is no learning space, so its model is a {self.model.name}.")
        return [
            *sentences,
            "That holds only if each new item needs what is listed and nothing of its own. Check the new test's fit.",
        ]

    def shown_table(self) -> pd.DataFrame:
        return self.table.assign(**{name: self.table[name].map(", ".join) for name in ("needs", "before")})

    def plot(self) -> Any:
        """Draw the width of each open interval now and with the new items.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.revision import plot_narrowing

        return plot_narrowing(self.bounds, self._n_persons)
