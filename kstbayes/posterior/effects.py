"""A measurement's effects, with the bounds, the guard and the statuses that its parameters get."""

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, Point
from kstbayes.errors import InputError
from kstbayes.estimation.guard import WIDEST
from kstbayes.estimation.status import DEFAULT_PROB
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.copied_block import GROUP, CopiedBlock
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.summary import summarise
from kstbayes.posterior.viewed import viewed
from kstbayes.ranks.numerical import generic_points
from kstbayes.spec.model import Spec
from kstbayes.spec.views import View

_PREFIX = "shown "
_ENDLESS = 15.0  # a logit or logarithm this large is that of a probability which the search took to 0 or 1


class _Effects(View):
    """Those that are no parameters. With `by_group`, each group has its own."""

    def __init__(self, spec: Spec) -> None:
        self._spec, effects = spec, spec.measurement.core.effects()
        self._groups = spec.groups if spec.settings.by_group else ()
        self._effects = {_PREFIX + own.block.name: own for own in effects}
        self._new = {name: np.flatnonzero(~np.isin(x.block.labels, spec.origins)) for name, x in self._effects.items()}
        blocks = [
            Block(name, own.block.dim, [own.block.coords[i] for i in self._new[name].tolist()], own.block.support)
            for name, own in self._effects.items()
            if len(self._new[name])
        ]
        self.blocks = tuple(CopiedBlock(own, GROUP, self._groups) if self._groups else own for own in blocks)

    def values(self, point: Point) -> Point:
        points = [self._spec.in_group(point, group) for group in range(max(1, len(self._groups)))]
        return {
            name: np.concatenate([self._effects[name].values(own)[..., self._new[name]] for own in points], axis=-1)
            for name in (block.name for block in self.blocks)
        }

    def spans(self, point: Point) -> tuple[Point, Point]:
        values = self.values(point)
        return values, values

    def gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        spec, effect, (group, own) = self._spec, self._effects[name], divmod(entry, len(self._new[name]))
        chosen = 1.0 * (np.arange(len(effect.block.labels)) == self._new[name][own])
        slope = effect.pull_back(spec.in_group(point, group), chosen[None])[0]
        return spec.from_group(np.pad(slope, (0, len(spec.members[group].coordinate_labels) - len(slope))), group)


def effects(posterior: Posterior, prob: float) -> tuple[pd.DataFrame, list[str]]:
    """The summary of each, with its scale; and each row's label without its group."""
    spec = posterior.spec
    if not (offered := spec.measurement.core.effects()):
        raise InputError(f"A {spec.name} has no effects beside what summary() reports; GDINA and MissBLIM do.")
    view, point = _Effects(spec), generic_points(spec)[0]
    entries = [(block.name, entry) for block in view.blocks for entry in range(len(block.labels))]
    depends = np.abs([view.gradient(point, *own, 0) for own in entries]) > 1e-9
    is_assumed = np.isin(spec.coordinate_labels, spec.named(posterior.is_decided_by_assumption))
    found = viewed(posterior, _Effects, depends @ is_assumed)
    found.is_constant = ~depends.any(axis=1)
    scales = {label: scale for own in offered for label, scale in zip(own.block.labels, own.scales, strict=True)}
    origins = [label.removeprefix(_PREFIX) for label in found.spec.origins]
    table = summarise(found, prob).rename(index=lambda label: label.removeprefix(_PREFIX))
    is_plain, widths = (
        np.array([scales[x] == "identity" for x in origins]),
        np.ptp(found.get_reported_intervals(DEFAULT_PROB).interval, axis=0),
    )
    table.loc[is_plain & (widths > WIDEST["difference"]) & (table["status"] == "identified"), "status"] = "weak"
    table["lower"] = table["lower"].mask(~is_plain & (table["lower"] < -_ENDLESS), -np.inf)
    table["upper"] = table["upper"].mask(~is_plain & (table["upper"] > _ENDLESS), np.inf)
    if (is_parameter := np.isin(spec.origins, list(scales))).any():
        table = pd.concat([table, summarise(posterior, prob)[is_parameter]])
        origins += np.array(spec.origins)[is_parameter].tolist()
    table.insert(5, "scale", [scales[label] for label in origins])
    place = {label: index for index, label in enumerate(scales)}
    order = np.argsort([place[label] for label in origins], kind="stable")
    return table.iloc[order], [origins[index] for index in order]
