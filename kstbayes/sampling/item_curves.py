"""The posterior of an IRT model as one compiled density, which serves any items and persons and is kept on disk.

An item's coordinates are its log slope, the logit of about its share of right answers, and its asymptotes as
parts of that share and of the rest. The answers decide the share sharply whatever the asymptotes are, so this
straightens the valleys along which they trade off, and it keeps c + d < 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from kstbayes.arrays import Array, Point
from kstbayes.backends import COMPLEX_STEP
from kstbayes.data.patterns import Patterns
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.likelihood.kernel import compiled, evaluate
from kstbayes.likelihood.mixture import kernel_levels
from kstbayes.priors import Beta, LogNormal, Normal
from kstbayes.sampling.hamiltonian import transitions
from kstbayes.spec.model import Spec

_PROBIT_UNIT = 1.7  # logits
_LEAST = 1e-300
_LIFT = 1.6  # for each answer, so that a thousand neither underflow nor overflow
_START_SPREAD = 0.3


class CurveModel(NamedTuple):
    places: Array  # (item, 4): the coordinates of the slope, the share, c and d; -1 for a fixed rate
    fixed: Array  # (item, 2): c and d, with 0 for a free one
    priors: Array  # (item, 4, 2): the numbers of the priors of the slope, b, c and d
    has_slopes: bool  # if not, all items share one, which is the abilities' SD
    is_logistic: bool
    theta: Array
    weights: Array
    levels: Array
    nodes: Array
    rows: Array
    mass: Array


@njit(inline="always")
def _shares(x: Any) -> tuple[Any, Any]:
    odds = np.exp(-x)
    return 1 / (1 + odds), odds / (1 + odds)


@compiled
def _item(x: Array, q: int, model: CurveModel) -> tuple[Any, Any, Any, Any, Any]:
    """From its four complex coordinates: the slope, the intercept, c, d, and the log prior with the Jacobian."""
    priors, c, d, slope = model.priors[q], model.fixed[q, 0] + 0j, model.fixed[q, 1] + 0j, np.exp(x[0])
    right, wrong = _shares(x[1])
    above, below = (1 - c - d) * right, (1 - c - d) * wrong  # how far the share lies from each asymptote
    jacobian, logged = above * wrong, 0j
    if model.places[q, 2] >= 0:
        part, rest = _shares(x[2])
        c, above = above * part, above * rest
        jacobian, logged = (
            jacobian * c * rest,
            logged + (priors[2, 0] - 1) * np.log(c) + (priors[2, 1] - 1) * np.log(1 - c),
        )
    if model.places[q, 3] >= 0:
        part, rest = _shares(x[3])
        d, below = below * part, below * rest
        jacobian, logged = (
            jacobian * d * rest,
            logged + (priors[3, 0] - 1) * np.log(d) + (priors[3, 1] - 1) * np.log(1 - d),
        )
    stretch = np.sqrt((1 if model.is_logistic else _PROBIT_UNIT**-2) + np.pi / 8 * slope * slope)
    intercept, a = stretch * np.log(above / below), slope if model.has_slopes else 1 + 0j
    of_slope, of_b = (x[0] - priors[0, 0]) / priors[0, 1], (-intercept / a - priors[1, 0]) / priors[1, 1]
    logged -= (of_slope * of_slope / (1 if model.has_slopes else len(model.places)) + of_b * of_b) / 2
    return slope, intercept, c, d, logged + np.log(jacobian * (above + below) / (above * below) * stretch / a)


@compiled
def item_parameters(x: Array, model: CurveModel) -> Array:
    """The real results of `_item` at (draw, coordinate) points, as (draw, item, 5)."""
    found, own = np.empty((len(x), len(model.places), 5)), np.empty(4, dtype=np.complex128)
    for draw in range(len(x)):
        for q in range(len(model.places)):
            for k in range(4):
                own[k] = x[draw, model.places[q, k]]
            for k, value in enumerate(_item(own, q, model)):
                found[draw, q, k] = value.real
    return found


@compiled
def log_density(x: Array, model: CurveModel, gradient: Array) -> float:
    """Up to a constant. A complex step carries the gradient through `_item`."""
    items, theta = item_parameters(x.reshape(1, -1), model)[0], model.theta
    emission, curves = np.empty((len(items), len(theta), 2)), np.empty((len(items), len(theta), 3))
    for q in range(len(items)):
        slope, intercept, c, d, _ = items[q]
        for node in range(len(theta)):
            z = slope * theta[node] + intercept
            if model.is_logistic:
                having, lacking = _shares(max(z, -700.0))
                rise = having * lacking
            else:
                having, lacking = math.erfc(-z / np.sqrt(2)) / 2, math.erfc(z / np.sqrt(2)) / 2
                rise = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
            curves[q, node, 0], curves[q, node, 1], curves[q, node, 2] = having, lacking, rise * (1 - c - d)
            emission[q, node, 0] = max(d * having + (1 - c) * lacking, _LEAST)
            emission[q, node, 1] = max((1 - d) * having + c * lacking, _LEAST)
    logged, _, persons = evaluate(model.weights, _LIFT * emission, model.levels, model.nodes, model.rows, model.mass)
    gradient[:], own = 0.0, np.empty(4, dtype=np.complex128)
    for q in range(len(items)):
        d_slope = d_intercept = d_c = d_d = 0.0
        for node in range(len(theta)):
            pull = persons[q, node, 1] / emission[q, node, 1] - persons[q, node, 0] / emission[q, node, 0]
            d_slope += pull * curves[q, node, 2] * theta[node]
            d_intercept += pull * curves[q, node, 2]
            d_c, d_d = d_c + pull * curves[q, node, 1], d_d - pull * curves[q, node, 0]
        for k in range(4):
            if model.places[q, k] >= 0:
                for j in range(4):
                    own[j] = x[model.places[q, j]] + 1j * COMPLEX_STEP * (j == k)
                slope, intercept, c, d, prior = _item(own, q, model)
                change = d_slope * slope + d_intercept * intercept + d_c * c + d_d * d + prior
                gradient[model.places[q, k]] += change.imag / COMPLEX_STEP
    return logged @ model.mass + items[:, 4].sum()


@compiled
def _run(
    model: CurveModel,
    rng: np.random.Generator,
    x: Array,
    root: Array,
    step: float,
    target: float,
    depth: int,
    out: Array,
) -> None:
    transitions(log_density, model, rng, x, root, step, target, depth, out)


def _numbers(prior: Any, kind: Any) -> tuple[float, float]:
    """NaN for a prior of another kind, or with limits of its own."""
    if type(prior) is not kind or (kind is Beta and prior.upper < 1):
        return np.nan, np.nan
    return (prior.a, prior.b) if kind is Beta else (prior.mu, prior.sigma)


class CurveDensity:
    """That of a model with independent items, normal abilities and binary errors."""

    def __init__(self, spec: Spec, patterns: Patterns, model: CurveModel) -> None:
        self._spec, self._patterns, self.model = spec, patterns, model
        self.size = int(model.places.max()) + 1
        self.work = (model.rows.size + 4 * len(model.nodes)) * len(model.theta) / 4 + 1000 * self.size

    @classmethod
    def of(cls, spec: Spec, patterns: Patterns) -> CurveDensity | None:
        """None for what it does not cover: ties, anchor items, and priors or links of other kinds."""
        curves, settings, size = spec.population.curves, spec.settings, len(spec.items)
        assert curves is not None
        is_anchored = any(label[0] not in "cd" for label in settings.fixed)
        if spec.has_person_parameters or settings.tied or is_anchored or curves.link.name not in ("logit", "probit"):
            return None
        prior_of = {x: own for p in spec.parameters for x, own in zip(p.free_labels, p.priors, strict=True)}  # type: ignore[attr-defined]
        has_slopes, place_of = "theta_sd" not in prior_of, {label: i for i, label in enumerate(prior_of)}
        labels = [[f"a[{q}]" if has_slopes else "theta_sd", f"b[{q}]", f"c[{q}]", f"d[{q}]"] for q in spec.items]
        kinds = LogNormal, Normal, Beta, Beta
        priors = np.array(
            [
                [_numbers(prior_of[x], k) if x in prior_of else (1, 1) for x, k in zip(row, kinds, strict=True)]
                for row in labels
            ],
            dtype=float,
        )
        places = np.array([[place_of.get(label, -1) for label in row] for row in labels])
        if np.isnan(priors).any() or (places[:, :2] < 0).any():
            return None
        fixed = np.array([[settings.fixed.get(label, 0.0) for label in row[2:]] for row in labels]).reshape(size, 2)
        theta, weights = curves.nodes({"theta_mean": np.zeros(1), "theta_sd": np.ones(1)})
        data = kernel_levels(spec.population.class_levels), *plan_chunks(patterns.values, len(theta)), patterns.mass
        model = CurveModel(places, fixed, priors, has_slopes, curves.link.is_logistic, theta, weights.copy(), *data)
        return cls(spec, patterns, model)

    def run(self, *arguments: Any) -> None:
        """`transitions`."""
        _run(self.model, *arguments)

    def start(self, rng: np.random.Generator) -> Array:
        """Scattered around small asymptotes, slopes of 1 and the observed shares."""
        right, wrong = (self._patterns.mass @ (self._patterns.values == r) + 1 for r in (1, 0))
        x = np.full(self.size, -1.5)
        x[self.model.places[:, 0]], x[self.model.places[:, 1]] = 0, np.log(right / wrong)
        return x + _START_SPREAD * rng.standard_normal(self.size)

    @property
    def scales(self) -> Array:
        """Roughly the posterior SDs."""
        found = np.full(self.size, 0.3)
        found[self.model.places[:, :2].T] = 3 / np.sqrt(10 + self._patterns.mass @ (self._patterns.values >= 0))
        return found

    def points(self, x: Array) -> Point:
        slope, intercept, c, d, _ = np.moveaxis(item_parameters(np.ascontiguousarray(x), self.model), -1, 0)
        b, coordinates = -intercept / (slope if self.model.has_slopes else 1), np.empty((len(x), self.size + 1))
        coordinates[:, self.model.places] = np.stack([slope, b, c, d], axis=-1)
        return self._spec.at(coordinates[:, :-1])
