"""A user's function of the parameters."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, Point, take
from kstbayes.errors import InputError, quoted
from kstbayes.identifiability.relaxed_models import embed_points
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.simplex import SplitSimplex
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.summary import summarise
from kstbayes.posterior.viewed import viewed
from kstbayes.spec.model import Spec
from kstbayes.spec.views import View

_NAME = "function"
_INSET, _STEP = 1e-12, 1e-6  # at the end of a ridge a rate is 0, where a ratio or a logarithm would fail
_NS_PER_CALL = 60_000

type Function = Callable[[Mapping[str, Any]], float]


class _Params(Mapping[str, Any]):
    """`params` with all that is reported, each block written out only when it is asked for."""

    def __init__(self, blocks: Mapping[str, Block], aliases: Mapping[str, str], values: Point, row: int) -> None:
        self._blocks, self._aliases, self._values, self._row = blocks, aliases, values, row
        self._written: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._written:
            block = self._blocks[self._aliases.get(name, name)]
            self._written[name] = block.written(self._values[block.name][self._row])
        return self._written[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)


class FunctionView(View):
    """`typical` is the point at which it is found out which profiles of a state raise the function."""

    work, is_smooth = _NS_PER_CALL, False

    def __init__(self, spec: Spec, function: Function, typical: Point, unit: float = 1.0) -> None:
        self.blocks = (Block(_NAME, support="unknown", unit=unit),)
        self._spec, self._function, self._typical = spec, function, typical
        self._blocks = {block.name: block for block in spec.blocks}

    def _call(self, params: _Params) -> float:
        try:
            value = self._function(params)
        except KeyError as error:
            raise InputError(
                f"The function asks for {error}, which params lack at that place. They hold {quoted(params, 20)}, "
                "nested by group and occasion where there are any."
            ) from error
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"The function must return one number, not {value!r}.")
        return float(value)

    def _evaluate(self, point: Point, inset: float) -> Array:
        spec, batch = self._spec, self._spec.batch_shape(point)
        values = {name: x.reshape(-1, x.shape[-1]) for name, x in spec.quantities(spec.neutral() | point).items()}
        values |= {b.name: values[b.name].clip(inset, 1 - inset) for b in spec.blocks if b.support == "probability"}
        found, aliases = np.full(int(np.prod(batch)), np.nan), spec.aliases
        for row in np.flatnonzero(np.isfinite(spec.flatten(values)).all(axis=1)).tolist():
            found[row] = self._call(_Params(self._blocks, aliases, values, row))
        return found.reshape(*batch, 1)

    def values(self, point: Point) -> Point:
        return {_NAME: self._evaluate(point, 0.0)}

    @cached_property
    def _extreme_shares(self) -> list[Point]:
        """Each class given wholly to its member with the least, and with the greatest, value; none if that is idle."""
        split = next((own for own in self._spec.parameters if isinstance(own, SplitSimplex) and own.n_unseen), None)
        if split is None:
            return []
        members, class_of = np.arange(len(split.class_of)), split.class_of
        trials = (np.where(class_of == class_of[own], members == own, self._typical["share"]) for own in members)
        heights = np.concatenate([self._evaluate(self._typical | {"share": own}, _INSET) for own in trials])
        if np.ptp(heights) <= 1e-12 * np.abs(heights).max():
            return []
        orders = (np.argsort(sign * heights, kind="stable") for sign in (1, -1))
        return [
            {"share": 1.0 * np.isin(members, own[np.unique(class_of[own], return_index=True)[1]])} for own in orders
        ]

    def spans(self, point: Point) -> tuple[Point, Point]:
        ends = [self._evaluate(point | own, _INSET) for own in self._extreme_shares or [{}]]
        return {_NAME: np.fmin(ends[0], ends[-1])}, {_NAME: np.fmax(ends[0], ends[-1])}

    def gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        origin = self._spec.coordinates(point)
        below, above = (
            self.spans(self._spec.at(origin + own * np.eye(len(origin))))[side][name] for own in (-_STEP, _STEP)
        )
        return (above - below)[:, 0] / (2 * _STEP)


def derive(posterior: Posterior, function: Function, prob: float) -> pd.Series:
    """The function's row of a summary."""
    if not callable(function):
        raise InputError("derive takes a function of params, such as lambda p: p['beta']['a'] + p['eta']['a'].")
    spec, typical = posterior.spec, posterior.mean_point
    draws = FunctionView(spec, function, typical).values(posterior.points)[_NAME]
    if not np.isfinite(draws).all():
        raise InputError("The function is NaN or infinite at some of the draws.")
    # The SD for one person is of order 1 for a probability, and scales with the function. A constant has only rounding.
    unit = max(draws.std() * np.sqrt(posterior.patterns.mass.sum()), 1e-3 * np.abs(draws).mean()) or 1.0
    view = FunctionView(spec, function, typical, unit)
    is_assumed = np.isin(spec.coordinate_labels, spec.named(posterior.is_decided_by_assumption))
    if is_assumed.any():
        slopes = view.gradient(typical, _NAME, 0, 0)
        is_assumed &= np.abs(slopes) > 1e-6 * np.abs(slopes).max()

    def build_view(target: Spec) -> FunctionView | None:
        if target is spec:
            return view
        point = take(embed_points(spec, take(typical, None), target), 0)
        relaxed_view = FunctionView(target, function, point, unit)
        try:
            relaxed_view.values(point)
        except InputError:  # it asks for a parameter that only the assumed form has
            return None
        return relaxed_view

    row = summarise(viewed(posterior, build_view, is_assumed.any(keepdims=True)), prob).iloc[0]
    row["bounds"] = "inner" if row["bounds"] == "sharp" else row["bounds"]  # those are sharp only if it is linear
    return row.rename(getattr(function, "__name__", _NAME))
