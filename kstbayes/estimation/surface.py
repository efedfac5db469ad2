"""The log-likelihood as a smooth function of working coordinates, within linear limits."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import interpolate

from kstbayes.arrays import Array, Point
from kstbayes.data.patterns import Patterns
from kstbayes.estimation.climbing import from_working, normalised, to_working, working_limits
from kstbayes.estimation.evidence import Evidence
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.parameters.blocks import Block
from kstbayes.spec.answers import score_function
from kstbayes.spec.model import Spec

_INSET = 1e-9  # at a probability of exactly 0 the kernel has no gradient
_MIN_DIFFERENCE = 1e-11
_MAX_DIFFERENCE = 1e-6
_RELATIVE_DIFFERENCE = 0.01  # of the distance of a probability from 0 or 1
_MAX_JOINT_LOCATION = 15.0  # with a parameter for each person, that of a perfect score diverges
_NS_PER_CALL, _NS_PER_CLASS_AND_ITEM = 2e5, 200


class Surface:
    """The feasible set is ``limits @ x + offsets >= 0``.

    Each simplex is normalised on evaluation, so a sum above 1 takes its entries below `lowest`. With
    `has_bounded_sums` no sum exceeds 1, and the constraints are those of the KKT test.
    """

    def __init__(
        self, spec: Spec, patterns: Patterns, evidence: Evidence | None = None, *, has_bounded_sums: bool = False
    ) -> None:
        self._has_bounded_sums = has_bounded_sums
        chunks = plan_chunks(patterns.values, spec.n_classes)
        self.spec, self._score = spec, score_function(spec, patterns)
        self._evidence = []
        for label, (nodes, log_likelihoods) in (evidence or {}).items():
            block, entry = spec.entries[spec.labels.index(label)]
            if block.support == "real":
                nodes = to_working(from_working(nodes, "real"), "real", block.units[entry]).tolist()
            self._evidence.append((block, entry, interpolate.PchipInterpolator(nodes, log_likelihoods)))
        self.work = _NS_PER_CALL + spec.n_classes * (chunks.rows.size + _NS_PER_CLASS_AND_ITEM * len(spec.items))
        self._is_positive, self._is_real = (np.array(spec.supports) == kind for kind in ("positive", "real"))
        by_support = {support: working_limits(spec, support) for support in set(spec.supports)}
        ends = np.array([by_support[support] for support in spec.supports]).reshape(-1, 2)
        if spec.has_person_parameters:
            ends[self._is_real] = to_working([-_MAX_JOINT_LOCATION, _MAX_JOINT_LOCATION], "real")
        self._box = ends.T
        self._is_probability = ~self._is_positive & ~self._is_real
        self.lowest, self.highest = self._shrink_box(_INSET)
        self.total_weight = max(1.0, float(patterns.mass.sum()))

    def _shrink_box(self, inset: float) -> tuple[Array, Array]:
        margin = inset * self._is_probability
        return self._box[0] + margin, self._box[1] - margin

    @cached_property
    def _constraints(self) -> tuple[Array, Array]:
        """The dense matrix is built on first use, since first-order methods do without it."""
        identity = np.eye(len(self.lowest))
        is_boxed = np.ones(len(identity), dtype=bool)
        normals = []
        offsets = []
        for parameter, indices in self.spec.slices:
            parameter_normals, parameter_offsets = parameter.restrictions
            is_boxed[indices] = len(parameter_normals) == 0
            normals.append(parameter_normals @ identity[indices])
            offsets.append(parameter_offsets - _INSET)
        for indices in self.spec.simplices if self._has_bounded_sums else ():
            normals.append(-identity[indices].sum(axis=0, keepdims=True))
            offsets.append(np.ones(1))
        normals += [identity[is_boxed], -identity[is_boxed]]
        offsets += [-self.lowest[is_boxed], self.highest[is_boxed]]
        return np.vstack(normals), np.concatenate(offsets)

    @property
    def limits(self) -> Array:
        return self._constraints[0]

    @property
    def offsets(self) -> Array:
        return self._constraints[1]

    @cached_property
    def restrictions(self) -> list[tuple[slice, Array, Array, Array]]:
        """For each parameter with linear constraints: its slice, the normals, the offsets and an interior point."""
        interior = self.spec.interior(self.lowest)
        restricted = [(indices, *parameter.restrictions) for parameter, indices in self.spec.slices]
        return [
            (indices, normals, offsets, interior[indices]) for indices, normals, offsets in restricted if len(normals)
        ]

    def working(self, point: Point, inset: float = _INSET) -> Array:
        """Return the working coordinates of `point`, with probabilities at least `inset` inside their constraints."""
        x = self.spec.coordinates(point).astype(float)
        x += 100 * inset * (self.spec.interior(x) - x)
        x[self._is_positive] = to_working(x[self._is_positive], "positive")
        x[self._is_real] = to_working(x[self._is_real], "real")
        return x.clip(*self._shrink_box(inset))

    def inside(self, x: Array) -> Array:
        """Return `x`, moved towards the interior just far enough to satisfy any constraint that it violates."""
        x = x.clip(self.lowest, self.highest)
        for indices, normals, offsets, interior in self.restrictions:
            slack = normals @ x[indices] + offsets
            if (is_violated := slack < 0).any():
                inwards = interior - x[indices]
                x[indices] += ((_INSET - slack[is_violated]) / (normals[is_violated] @ inwards)).max() * inwards
        return x

    def _natural(self, x: Array) -> tuple[Point, Callable[[Array], Array]]:
        """The point, and a function from gradients in its coordinates to those in the working ones."""
        values, slopes = x.copy(), np.ones(len(x))
        values[self._is_positive] = slopes[self._is_positive] = from_working(x[self._is_positive], "positive")
        values[self._is_real], slopes[self._is_real] = from_working(x[self._is_real], "real"), np.cosh(x[self._is_real])
        values, pull_back = normalised(self.spec, values)
        return self.spec.at(values), lambda gradient: pull_back(gradient) * slopes

    def point(self, x: Array) -> Point:
        return self.spec.neutral() | self._natural(x)[0]

    def evaluate(self, x: Array) -> tuple[float, Array]:
        """The log-likelihood and its gradient."""
        point, pull_back = self._natural(x)
        height, gradient = self._score(point)
        gradient = pull_back(gradient)
        for block, entry, curve in self._evidence:
            value, slope = self.quantity(x, block, entry, 0)
            height, gradient = height + curve(value), gradient + curve(value, 1) * slope
        return height, gradient

    def quantity(self, x: Array, block: Block, entry: int, side: int) -> tuple[float, Array]:
        """One quantity on its working scale, and its gradient."""
        name = block.name
        unit = block.units[entry]
        if name in self.spec.affine:  # on the working scale too
            gradient = self.spec.gradient_of({}, name, entry, side) / unit
            return self.spec.affine[name][1][0, entry] / unit + gradient @ x, gradient
        point, pull_back = self._natural(x)
        value = self.spec.spans(point)[side][name][entry] / unit
        gradient = pull_back(self.spec.gradient_of(point, name, entry, side)) / unit
        return (np.arcsinh(value), gradient / np.hypot(1, value)) if block.support == "real" else (value, gradient)

    def compute_information_row(self, x: Array, gradient: Array, index: int) -> Array:
        """Return one row of the negative Hessian, by a forward difference from the `gradient` at `x`."""
        distance = min(x[index], 1 - x[index]) if self._is_probability[index] else np.inf
        step = min(max(_RELATIVE_DIFFERENCE * distance, _MIN_DIFFERENCE), _MAX_DIFFERENCE)
        shifted = x.copy()
        shifted[index] += step if x[index] + step < self.highest[index] else -step
        return np.nan_to_num((gradient - self.evaluate(shifted)[1]) / (shifted[index] - x[index]))

    def information(self, x: Array) -> Array:
        """The negative Hessian, from differences of the analytic gradient."""
        gradient = self.evaluate(x)[1]
        rows = np.array([self.compute_information_row(x, gradient, index) for index in range(len(x))])
        rows = rows.reshape(len(x), len(x))
        return (rows + rows.T) / 2
