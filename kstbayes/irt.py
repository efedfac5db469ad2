"""Transformations of IRT parameters that keep every response probability.

The model is P = c + (1 - c - d) g(theta), where c is the guessing and d the slip probability. Abilities
are vectors by person and item parameters vectors by item. Each function returns the new values, the
admissible range of its argument, and the kind of equivalence; call it with an amount of 0 to get the range.
With a `GH` link, G(theta) and H(b) take the place of exp(theta) and exp(b), and must stay within their own ranges.

They follow Noventa, Ye, Kelava and Spoto (2024), who credit the guessing ridge to Maris and Bechger, and G/H to
Ogasawara. The ranges are our own derivation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from kstbayes.arrays import Array
from kstbayes.backends import NUMPY, TINY
from kstbayes.errors import InputError, require_choice
from kstbayes.likelihood.links import GH, Link, Scale, as_link
from kstbayes.parameters.binary_rates import binary_error
from kstbayes.tradeoffs.ability_moves import AsymptoteRidge, Translation

UNIDENTIFIED = "true unidentifiability"  # both values belong to one model: an exact ridge
INDISTINGUISHABLE = "empirical indistinguishability"  # the alternative lies outside the model
_RIDGES = ("guessing", "slipping")
_FARTHEST_ABILITY = 20.0  # a density is taken to have no mass beyond it


@dataclass(frozen=True, eq=False)
class Transformed:
    """Parameters after a transformation.

    Attributes
    ----------
    kind : str
        `UNIDENTIFIED` or `INDISTINGUISHABLE`.
    admissible : dict
        For each argument that sets the amount, its range (low, high).
    c, d, g : ndarray
        The new asymptotes and learning probabilities; g is (person, item), and so are c and d if they
        have come to depend on the person.
    theta, a, b : ndarray or None
        The new abilities, slopes and difficulties, where the curve still has them.
    """

    kind: str
    admissible: dict[str, tuple[Any, Any]]
    c: Array
    d: Array
    g: Array
    theta: Array | None = None
    a: Array | None = None
    b: Array | None = None
    log_det: float | None = None

    @property
    def probabilities(self) -> Array:
        """The probability of a correct answer, which the transformation has kept."""
        return self.c + (1 - self.c - self.d) * self.g


@dataclass(frozen=True, eq=False)
class TransformedDensity:
    """The density of the transformed abilities, which is not normal and so lies outside the model."""

    density: Array
    support: tuple[float, float]
    admissible: dict[str, tuple[float, float]]
    kind: str = INDISTINGUISHABLE


def _items(theta: ArrayLike, b: ArrayLike, c: ArrayLike, d: ArrayLike) -> tuple[Array, ...]:
    """Abilities as a column, and item parameters as rows."""
    persons = np.atleast_1d(np.asarray(theta, dtype=float))
    try:
        items = np.broadcast_arrays(*(np.atleast_1d(np.asarray(x, dtype=float)) for x in (b, c, d)))
    except ValueError as error:
        raise InputError("b, c and d must each be one number, or one for each item.") from error
    if not (np.isfinite(persons).all() and np.isfinite(items[0]).all()):
        raise InputError("Abilities and difficulties must be finite.")
    _require_rates(*items[1:])
    return persons[:, None], *items


def _require_rates(c: Array, d: Array) -> None:
    if not ((c >= 0) & (d >= 0) & (c + d < 1)).all():
        raise InputError(
            "c and d must be at least 0 with c + d < 1; d is the slip probability, not the upper asymptote."
        )


def _within(**amounts: tuple[Any, Any, Any]) -> dict[str, tuple[Any, Any]]:
    """Check each (value, low, high), and return the ranges."""
    for name, (value, low, high) in amounts.items():
        if not np.all((low - 1e-12 <= value) & (value <= high + 1e-12)):
            raise InputError(
                f"{name}={value} lies outside its admissible range, {np.round(low, 6)} to {np.round(high, 6)}."
            )
    return {name: (low, high) for name, (_, low, high) in amounts.items()}


def _absorbed(c: Array, d: Array, lower: Any, upper: Any) -> tuple[Array, Array, Array]:
    """The numerators of the new c and d, and their common denominator."""
    return (1 - upper) * c - (1 - d) * lower, (1 - lower) * d - (1 - c) * upper, 1 - lower - upper


def _kind_by_abilities(theta: Array) -> str:
    return UNIDENTIFIED if np.ptp(theta) == 0 else INDISTINGUISHABLE


def _logistic(link: str | Link) -> Link:
    if not (curve := as_link(link)).is_logistic:
        raise InputError("The probit is no member of the G/H family, and has no guessing or slipping ridge.")
    return curve


def _ends(scale: Scale, sign: int = 1) -> Array:
    """The range of G or H, or of its reciprocal."""
    return np.sort(np.exp(sign * np.array(scale.limits)))


def _room(curve: Link, x: Array, y: Array, sign: int = 1) -> tuple[float, float]:
    """The shifts that keep x + shift a value of G, and y - shift one of H."""
    (least_x, most_x), (least_y, most_y) = _ends(curve.person, sign), _ends(curve.item, sign)
    return float(max(least_x - x.min(), y.max() - most_y)), float(min(most_x - x.max(), y.min() - least_y))


def _by_item(g: ArrayLike, *by_item: ArrayLike) -> list[Array]:
    arrays = [np.asarray(x, dtype=float) for x in (g, *by_item)]
    try:
        np.broadcast(*arrays)
    except ValueError as error:
        raise InputError("The rates and the amounts must each be one number, or one for each item of g.") from error
    if not ((arrays[0] >= 0) & (arrays[0] <= 1)).all():
        raise InputError("g must hold probabilities.")
    _require_rates(*arrays[1:3])
    return arrays


def _range_for(amount: Array, low: Any, high: Any) -> Any:
    """An amount and its range: each item's, or that common to all if they share the amount."""
    if amount.ndim:
        return amount, *np.broadcast_arrays(low, high, amount)[:2]
    return amount, float(np.max(low)), float(np.min(high))


def reshape_curve(
    g: ArrayLike, c: ArrayLike, d: ArrayLike, lower: ArrayLike = 0.0, upper: ArrayLike = 0.0
) -> Transformed:
    """Move part of the asymptotes into the curve: g* = lower + (1 - lower - upper) g.

    The new curve is no longer logistic, so this is only indistinguishability. ``(lower, upper) = (c, d)``
    absorbs both asymptotes. The range of each amount is given with the other held at its value.

    Parameters
    ----------
    g : array_like
        The values of the learning curves, with the items on the last axis.
    c, d : array_like
        The guessing and the slip rates.
    lower, upper : array_like
        How much of each moves into the curve: one amount for all items, or one for each. Its range has its shape.

    Returns
    -------
    Transformed
    """
    g, c, d, lower, upper = _by_item(g, c, d, lower, upper)

    def most(own: Array, other: Array, held: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.fmin((1 - held) * own / (1 - other), np.where(held > 0, 1 - (1 - own) * held / other, 1))

    ranges = _within(lower=_range_for(lower, 0.0, most(c, d, upper)), upper=_range_for(upper, 0.0, most(d, c, lower)))
    new_c, new_d, scale = _absorbed(c, d, lower, upper)
    return Transformed(INDISTINGUISHABLE, ranges, new_c / scale, new_d / scale, lower + scale * g)


def simultaneous_move(
    g: ArrayLike, c: ArrayLike, d: ArrayLike, *, forward: ArrayLike = 0.0, backward: ArrayLike = 0.0
) -> Transformed:
    """Change both error rates of the simple learning model on the power set at once: true unidentifiability.

    With delta = 1 - c - d, it gives c* = c + delta forward, d* = d + delta backward and
    g* = (g - forward) / (1 - forward - backward). That is not one move after the other, which would change delta
    in between. Neither range depends on the other amount.

    Parameters
    ----------
    g : array_like
        The probability of mastering each item.
    c, d : array_like
        The guessing and the slip rates, which are the model's ``eta`` and ``beta``.
    forward, backward : array_like
        One amount for all items, or one for each. Its range has its shape.

    Returns
    -------
    Transformed

    Examples
    --------
    >>> moved = simultaneous_move(0.6, 0.2, 0.1, forward=0.1, backward=-0.05)
    >>> np.round([moved.c, moved.d, moved.g], 3)
    array([0.27 , 0.065, 0.526])
    """
    g, c, d, forward, backward = _by_item(g, c, d, forward, backward)
    delta, scale = 1 - c - d, 1 - forward - backward
    ranges = _within(forward=_range_for(forward, -c / delta, g), backward=_range_for(backward, -d / delta, 1 - g))
    if not (scale > 1e-12).all():
        raise InputError("With both amounts at their upper ends, c + d would be 1 and g would have no value.")
    new_c, new_d = (c + delta * forward).clip(0), (d + delta * backward).clip(0)
    return Transformed(UNIDENTIFIED, ranges, new_c, new_d, (g - forward) / scale, log_det=0.0)


def translate_and_dilate(
    theta: ArrayLike,
    b: ArrayLike,
    a: ArrayLike = 1.0,
    c: ArrayLike = 0.0,
    d: ArrayLike = 0.0,
    *,
    scale: float = 1.0,
    shift: float = 0.0,
    link: str | Link = "logit",
) -> Transformed:
    """theta* = scale theta + shift, b* = scale b + shift and a* = a / scale: true unidentifiability.

    If the model fixes its slopes, only ``scale=1`` stays inside it. A `GH` link has none, and adds the shift to
    log G(theta) and log H(b).

    Parameters
    ----------
    theta : array_like
        The abilities.
    b, a, c, d : array_like
        Difficulties, slopes, guessing rates and slip rates, by item.
    scale, shift : float
    link : {"logit", "probit"} or GH

    Returns
    -------
    Transformed
    """
    curve = as_link(link)
    if not scale > 0:
        raise InputError(f"scale must be positive, not {scale}.")
    persons, b, c, d = _items(theta, b, c, d)
    point, is_gh = {"theta": persons[:, 0], "b": b}, isinstance(curve, GH)
    if is_gh and (scale != 1 or np.any(np.asarray(a) != 1)):
        raise InputError("A G/H link has no slopes, so a and scale must be 1.")
    translation = Translation("translation", "", curve, {}, None)
    low, high = translation.interval(point)
    ranges = {"scale": (1.0, 1.0) if is_gh else (0.0, np.inf)} | _within(shift=(shift, float(low), float(high)))
    moved = translation.apply({name: scale * x for name, x in point.items()}, np.asarray(shift))
    theta, b, slopes = moved["theta"], moved["b"], np.asarray(a) / scale
    g = curve.curve(slopes * (curve.person(theta)[:, None] - curve.item(b)))
    return Transformed(UNIDENTIFIED, ranges, c, d, g, theta, slopes, b)


def _asymptote_ridge(
    level: int, theta: Any, b: Any, c: Any, d: Any, shift: float, a: float, link: str | Link
) -> Transformed:
    curve = _logistic(link)
    if np.ndim(a) or not a > 0:
        raise InputError("The ridge exists only for one positive slope a that all items share.")
    persons, b, c, d = _items(theta, b, c, d)
    point = {"theta": persons[:, 0], "a": np.full_like(b, a), "b": b, "error": binary_error(d, c, NUMPY)}
    ridge = AsymptoteRidge(level, _RIDGES[level], "", curve, {"b": np.arange(len(b))}, None)
    low, high = ridge.interval(point)
    ranges = _within(shift=(shift, float(low), float(high)))
    moved, log_det = ridge.apply(point, np.asarray(shift)), float(ridge.log_det(point, np.asarray(shift)))
    g = special.expit(a * (curve.person(moved["theta"])[:, None] - curve.item(moved["b"])))
    error = moved["error"].clip(0)
    return Transformed(
        UNIDENTIFIED,
        ranges,
        error[:, 0, 1],
        error[:, 1, 0],
        g,
        moved["theta"],
        point["a"],
        moved["b"],
        log_det,
    )


def guessing_ridge(
    theta: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    d: ArrayLike = 0.0,
    *,
    shift: float = 0.0,
    a: float = 1.0,
    link: str | Link = "logit",
) -> Transformed:
    """exp(theta*) = exp(theta) + shift and exp(b*) = exp(b) - shift, with c adjusted.

    True unidentifiability under fixed abilities.

    Parameters
    ----------
    theta : array_like
        The abilities.
    b, c, d : array_like
        Difficulties, guessing rates and slip rates, by item.
    shift : float
        Within the range that the result gives as ``admissible``.
    a : float
        The common slope.
    link : {"logit"} or GH

    Returns
    -------
    Transformed

    Examples
    --------
    >>> guessing_ridge([-1, 0, 1.5], [-0.5, 0.5], [0.2, 0.25], shift=0.02).c.round(4)
    array([0.1727, 0.2408])
    """
    return _asymptote_ridge(0, theta, b, c, d, shift, a, link)


def slipping_ridge(
    theta: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    d: ArrayLike,
    *,
    shift: float = 0.0,
    a: float = 1.0,
    link: str | Link = "logit",
) -> Transformed:
    """The mirror image of `guessing_ridge`: exp(-theta*) = exp(-theta) + shift, with b and d adjusted.

    Parameters
    ----------
    theta, b, c, d, shift, a, link
        As for `guessing_ridge`.

    Returns
    -------
    Transformed
    """
    return _asymptote_ridge(1, theta, b, c, d, shift, a, link)


def person_dependent_ridge(
    theta: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    d: ArrayLike,
    *,
    shift: float = 0.0,
    share: ArrayLike = 1.0,
    ridge: str = "guessing",
    link: str | Link = "logit",
) -> Transformed:
    """Move abilities and difficulties along a ridge, but let both asymptotes take up the change.

    `share` is the part of the shift, for each item, that goes the ridge's own way; with 1 this is
    `guessing_ridge` or `slipping_ridge`. Otherwise c and d come to depend on the person, which is only
    indistinguishability unless all abilities are equal.

    Parameters
    ----------
    theta, b, c, d, shift, link
        As for `guessing_ridge`.
    share : array_like
    ridge : {"guessing", "slipping"}

    Returns
    -------
    Transformed
    """
    require_choice("ridge", ridge, _RIDGES)
    persons, b, c, d = _items(theta, b, c, d)
    sign, own, other = (1, c, d) if ridge == "guessing" else (-1, d, c)
    curve, share = _logistic(link), np.asarray(share, dtype=float)
    x, y = np.exp(sign * curve.person(persons)), np.exp(sign * curve.item(b))

    def margins(amount: float) -> Array:
        return np.array(np.broadcast_arrays(*_absorbed(own, other, share * amount / y, (share - 1) * amount / x)))

    start, (low, high) = margins(0.0), _room(curve, x, y, sign)
    speed = margins(1.0) - start  # every margin is linear in the shift
    low = (-start[speed > 1e-14] / speed[speed > 1e-14]).max(initial=low)
    high = (-start[speed < -1e-14] / speed[speed < -1e-14]).min(initial=high)
    ranges = _within(shift=(shift, float(low), float(high)))
    new_own, new_other, scale = margins(shift)
    new_c, new_d = (new_own / scale, new_other / scale)[::sign]
    kind = UNIDENTIFIED if (share == 1).all() else _kind_by_abilities(x)
    return _shifted(kind, ranges, new_c, new_d, curve, sign * np.log(x + shift), sign * np.log(y - shift))


def _shifted(kind: str, ranges: Any, c: Array, d: Array, curve: Link, persons: Array, items: Array) -> Transformed:
    """From abilities and difficulties on the link's own scale."""
    theta, b = curve.person.inverse(persons[:, 0]), curve.item.inverse(items)
    return Transformed(kind, ranges, c, d, curve.curve(persons - items), theta, None, b)


def trade_asymptotes(
    theta: ArrayLike, b: ArrayLike, c: ArrayLike, d: ArrayLike, *, amount: float = 0.0, link: str | Link = "logit"
) -> Transformed:
    """Keep abilities and difficulties: d* = d - amount and c* = c - amount g / (1 - g), by person.

    Parameters
    ----------
    theta, b, c, d
        As for `guessing_ridge`.
    amount : float
    link : {"logit", "probit"} or GH

    Returns
    -------
    Transformed
    """
    (persons, b, c, d), curve = _items(theta, b, c, d), as_link(link)
    z = curve.person(persons) - curve.item(b)
    g, odds = curve.curve(z), np.exp(curve.log_curve(z) - curve.log_curve(-z))
    ranges = _within(amount=(amount, float((-(1 - c - d) * (1 - g)).max()), float(np.minimum(d, c / odds).min())))
    return Transformed(_kind_by_abilities(persons), ranges, c - amount * odds, d - amount, g, persons[:, 0], None, b)


def person_dependent_slip(
    theta: ArrayLike, b: ArrayLike, c: ArrayLike, d: ArrayLike, *, shift: float = 0.0, link: str | Link = "logit"
) -> Transformed:
    """The guessing ridge with c* as if d were 0, and d* = d exp(theta) / (exp(theta) + shift) by person.

    Parameters
    ----------
    theta, b, c, d, shift, link
        As for `guessing_ridge`.

    Returns
    -------
    Transformed
    """
    (persons, b, c, d), curve = _items(theta, b, c, d), _logistic(link)
    x, y = np.exp(curve.person(persons)), np.exp(curve.item(b))
    p, (low, high) = c + (1 - c - d) * x / (x + y), _room(curve, x, y)
    ranges = _within(shift=(shift, float((-(p - c) * y / (1 - p)).max(initial=low)), float((c * y).min(initial=high))))
    kind = _kind_by_abilities(persons) if d.any() else UNIDENTIFIED
    new_c, new_d = (c * y - shift) / (y - shift), d * x / (x + shift)
    return _shifted(kind, ranges, new_c, new_d, curve, np.log(x + shift), np.log(y - shift))


def equal_abilities(
    theta: float,
    b: ArrayLike,
    c: ArrayLike,
    d: ArrayLike,
    *,
    new_c: ArrayLike,
    new_d: ArrayLike,
    link: str | Link = "logit",
) -> Transformed:
    """With one ability for everyone, only each item's success probability p is identified.

    Any c below p and any d below 1 - p fit, with b adjusted: true unidentifiability.

    Parameters
    ----------
    theta : float
        The one ability.
    b, c, d : array_like
        Difficulties, guessing rates and slip rates, by item.
    new_c, new_d : array_like
        The rates to move to. If H is bounded, the range of each is given with the other held at its value.
    link : {"logit", "probit"} or GH

    Returns
    -------
    Transformed
    """
    persons, b, c, d = _items(theta, b, c, d)
    if np.ptp(persons) > 0:
        raise InputError("equal_abilities takes the one ability that all persons share.")
    ability = (curve := as_link(link)).person(persons[0])
    p = c + (1 - c - d) * curve.curve(ability - curve.item(b))
    c, d = np.broadcast_to(new_c, p.shape), np.broadcast_to(new_d, p.shape)
    most, least = curve.curve(ability - np.array(curve.item.limits))  # of the g that some difficulty gives
    with np.errstate(divide="ignore", invalid="ignore"):
        low_c, high_c = ((p - own * (1 - d)) / (1 - own) for own in (most, least))
        low_d, high_d = (1 - c - (p - c) / own for own in (least, most))
    ranges = _within(new_c=(c, np.fmax(low_c, 0), high_c), new_d=(d, np.fmax(low_d, 0), high_d))
    g = (p - c) / (1 - c - d)
    b = curve.item.inverse(ability - (special.logit(g) if curve.is_logistic else special.ndtri(g)))
    return Transformed(UNIDENTIFIED, ranges, c, d, g[None], persons[:, 0], None, b)


def _standard_normal(x: Array) -> Array:
    return np.exp(-0.5 * x**2) / np.sqrt(2 * np.pi)


def ability_density(
    theta: ArrayLike,
    shift: float,
    *,
    ridge: str = "guessing",
    density: Callable[[Array], Array] = _standard_normal,
    link: str | Link = "logit",
) -> TransformedDensity:
    """The density of random abilities, at `theta`, after a shift along the guessing or slipping ridge.

    Random abilities reach down to minus infinity, so the shift cannot be negative. The items limit it
    from above, as in `guessing_ridge`. So does a bounded G, in whose range the abilities from -20 to 20 must stay.

    Parameters
    ----------
    theta : array_like
        The abilities.
    shift : float
    ridge : {"guessing", "slipping"}
    density : callable
        Before the shift; by default the standard normal one.
    link : {"logit"} or GH

    Returns
    -------
    TransformedDensity
    """
    require_choice("ridge", ridge, _RIDGES)
    scale, sign, theta = _logistic(link).person, 1 if ridge == "guessing" else -1, np.asarray(theta, dtype=float)
    least, most = _ends(scale, sign)
    ranges = _within(shift=(shift, 0.0, float(most - np.exp(sign * scale(np.array(sign * _FARTHEST_ABILITY))))))
    moved = np.exp(sign * scale(theta))
    is_reached = moved > least + shift
    unshifted = np.where(is_reached, moved - shift, moved)
    before = scale.inverse(sign * np.log(unshifted))
    stretch = moved * scale.slope(theta) / (unshifted * scale.slope(before)).clip(TINY)
    edge = float(scale.inverse(np.array(sign * np.log(least + shift)))) if shift > 0 else -sign * np.inf
    support = (edge, np.inf) if sign > 0 else (-np.inf, edge)
    return TransformedDensity(np.where(is_reached, density(before) * stretch, 0.0), support, ranges)
