"""What is left of the guessing and slipping ridges when abilities follow a family of distributions.

The exact ridge would bend the ability density. With only that family's parameters refitted, a little
likelihood is lost, often too little for the data to notice.
"""

from dataclasses import dataclass

import numpy as np

from kstbayes.arrays import Array, Point, stacked
from kstbayes.data.patterns import Patterns
from kstbayes.likelihood.chunks import plan_chunks
from kstbayes.parameters.blocks import kind_of
from kstbayes.posterior.core import Posterior
from kstbayes.ridges.crest import Crest, against_curve
from kstbayes.spec.abilities import curves_of
from kstbayes.spec.model import Spec
from kstbayes.spec.probes import probes
from kstbayes.tradeoffs.ability_moves import AsymptoteRidge
from kstbayes.tradeoffs.table import near_trade_offs

_SHARES = np.array([-1, -0.5, -0.05, 0.05, 0.5, 1])  # of the shift at which the first rate reaches 0
_SIMULATED = 2000
_SLIGHT_PULL = 1e-5  # it decides only what the answers leave wholly open


@dataclass(frozen=True, eq=False)
class NearRidge:
    """A curve through the posterior mean."""

    name: str
    parameter: str  # the rate that reaches 0 at its end
    curve: Point
    angle: float  # degrees from the posterior's weakest direction, with parameters in prior SDs
    loss: float  # the expected loss of log-likelihood at its end, for all persons together
    crest: Crest


class AbilityRefit:
    """Finds the ability distribution under which other item parameters best imitate a point."""

    def __init__(self, spec: Spec, point: Point, patterns: Patterns | None = None) -> None:
        self._spec, mixture = spec, spec.mixture(point)
        if len(spec.items) <= 10 and (patterns is None or patterns.values.min() >= 0):
            rows, shares = probes(spec, point), None
        else:
            rng = np.random.default_rng(0)
            rows, shares = mixture.simulate(_SIMULATED, rng), np.full(_SIMULATED, 1 / _SIMULATED)
            if patterns is not None:
                rows[patterns.values[rng.choice(patterns.of_person, _SIMULATED)] < 0] = -1
        self._chunks = plan_chunks(rows, spec.n_classes)
        self._target = mixture.log_probabilities(self._chunks)
        self._shares = np.exp(self._target) if shares is None else shares
        self._start = {name: point[name] for name in curves_of(spec).ability_names}

    def __call__(self, point: Point, pull: Array | float = _SLIGHT_PULL) -> tuple[Point, float]:
        """The best origin, unit and shape, and the Kullback-Leibler divergence per person that remains.

        A change in the logarithms of the shape costs the square of `pull` times it.
        """
        from scipy.optimize import least_squares

        ends = np.cumsum([len(own) for own in self._start.values()])

        def moved(x: Array) -> Point:
            origin, *rest = np.split(x, ends[:-1])
            first, *others = self._start.values()
            values = [first + origin, *(own * np.exp(change) for own, change in zip(others, rest, strict=True))]
            return dict(zip(self._start, values, strict=True))

        def residuals(x: Array) -> Array:
            gap = self._spec.mixture(point | moved(x)).log_probabilities(self._chunks) - self._target
            # Their squares sum to the divergence, and stay positive when the patterns are a sample.
            return np.append(np.sign(gap) * np.sqrt(self._shares * (np.expm1(gap) - gap).clip(0)), pull * x[2:])

        best = least_squares(residuals, np.zeros(ends[-1]), jac="3-point", xtol=1e-7, gtol=1e-14)
        return moved(best.x), float(np.sum(best.fun[: len(self._shares)] ** 2))


def near_ridges(posterior: Posterior) -> list[NearRidge]:
    """The near-ridges of a logistic model with independent items and random abilities."""
    ridges = [] if posterior.deficit.is_extended else near_trade_offs(posterior.spec)
    refit = AbilityRefit(posterior.spec, posterior.mean_point, posterior.patterns) if ridges else None
    return [_near_ridge(posterior, ridge, refit) for ridge in ridges if refit]


def _near_ridge(posterior: Posterior, ridge: AsymptoteRidge, refit: AbilityRefit) -> NearRidge:
    spec, point, name, level = posterior.spec, posterior.mean_point, ridge.name, ridge.level
    # The items move as they would if all had the mean slope; no persons are needed for that.
    common = point | {
        "a": np.full_like(point["a"], np.exp(np.log(point["a"]).mean())),
        "theta": np.array([30.0 - 60 * level]),
    }
    (centre, spread, *shape), names, curve = curves_of(spec).ability_names, [own.name for own in spec.given], []
    # The draws follow the shape that the prior and the answers choose together.
    pull = 1 / (posterior.prior_sd[spec.mask_of_kinds(*shape)] * np.sqrt(2 * len(posterior.persons)))
    for shift in _SHARES * ridge.interval(common)[1] * (1 - 1e-9):
        shifted = ridge.apply(common, np.asarray(shift))
        moved = point | {"b": shifted["b"], "error": shifted["error"]}
        refitted = refit(moved, pull)[0]
        # The refitted scale is expressed in the model's own parameters.
        unit = 1.0 if spread in names else refitted[spread]
        origin = 0.0 if centre in names else refitted[centre]
        refitted[centre] = refitted[centre] / unit
        scaled = {"a": point["a"] * unit, "b": (moved["b"] - origin) / unit}
        curve.append(moved | scaled | {name: refitted[name] for name in (centre, spread, *shape) if name in names})
    steps, loss = stacked(curve), refit(moved)[1] * len(posterior.persons)

    free = spec.is_parameter & ~spec.is_fixed
    path, cloud = (
        posterior.on_natural_scale(values)[:, free] / posterior.prior_sd[free]
        for values in (spec.values(steps), posterior.values)
    )
    tangent = path[len(path) // 2] - path[len(path) // 2 - 1]
    weakest = np.linalg.svd(cloud - cloud.mean(axis=0), full_matrices=False)[2][0]
    angle = np.degrees(np.arccos(min(1, abs(tangent @ weakest) / np.linalg.norm(tangent))))
    parameter = f"{kind_of(ridge.pivot)}[{spec.items[steps['error'][-1, :, level, 1 - level].argmin()]}]"
    ess = posterior.draws.convergence(spec).smallest_ess
    crest = against_curve(spec, posterior.points, steps, parameter, ess)
    return NearRidge(name, parameter, steps, float(angle), loss, crest)
