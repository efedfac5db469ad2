"""The range of every reported quantity over the points that fit as well as a draw."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kstbayes.arrays import Array, Point, batch_size, blocks, column_quantiles, take, thinned
from kstbayes.identifiability import search
from kstbayes.identifiability.deficit import Deficit, find_deficit
from kstbayes.identifiability.envelope import state_envelope
from kstbayes.ranks.numerical import generic_points
from kstbayes.spec.model import Spec
from kstbayes.spec.probes import probes
from kstbayes.tradeoffs import corner
from kstbayes.tradeoffs.level_moves import LevelMove

SEARCH_DRAWS = 200
_FEWEST_DRAWS, _DRAWS_FOR_STATES = 8, 16
_SEARCH_WORK = 3e9  # roughly nanoseconds; a count of operations, so that results do not depend on the machine
# What one step of one walk costs.
_NS_PER_STEP, _NS_PER_TANGENT_ENTRY, _NS_PER_CURVE, _NS_PER_NODE_AND_CLASS = 20_000, 60, 100, 15
_NS_PER_PROBE_AND_CLASS, _NS_PER_JACOBIAN_ENTRY, _NS_PER_EIGENVECTOR_ENTRY, _PRODUCTS_PER_NS = 100, 40, 100, 8
_FURTHER_EVALUATIONS = 12  # of the mixture, beside one for each direction
_NS_PER_STORED_NUMBER, _WALK_CELLS = 20, 2_000_000
_RANDOM_VERTICES = 24
_BY_STATE = ("pi", "pi_profile", "path", "path_profile")


@dataclass
class Bounds:
    """Ranges at each draw, and the equivalent points at which they were found.

    Costlier methods use fewer draws, so the ranges come in layers, each a pair of (draw, label) arrays.
    """

    method: Array  # for each label: "", "sharp", "outer", "inner", or "likelihood" if it is left to the guard
    layers: list[tuple[Array, Array]] = field(default_factory=list)
    witnesses: list[Point] = field(default_factory=list)  # batches that stand for the same few draws
    corner_moves: Sequence[LevelMove] = ()  # if the witnesses are just the zero corner and these moves' far ends

    def interval(self, prob: float) -> tuple[Array, Array]:
        """The low quantile of the lower ends and the high quantile of the upper ends."""
        tail = (1 - prob) / 2
        lows = [column_quantiles(low, tail, "inverted_cdf") for low, _ in self.layers]
        highs = [-column_quantiles(-high, tail, "inverted_cdf") for _, high in self.layers]
        return np.min(lows, axis=0), np.max(highs, axis=0)


def _spans(spec: Spec, points: Iterable[Point], skipped: Sequence[str] = ()) -> tuple[Point, Point]:
    """The least and the greatest quantities at any of the points; `skipped` ones are those of the first."""
    first, *others = points
    low, high = map(dict, spec.spans(first))
    for lower, upper in map(spec.spans, others):
        for name in low.keys() - skipped:
            low[name], high[name] = np.fmin(low[name], lower[name]), np.fmax(high[name], upper[name])
    return low, high


def range_over(spec: Spec, points: list[Point]) -> tuple[Array, Array]:
    low, high = _spans(spec, points)
    return spec.flatten(low), spec.flatten(high)


def find_bounds(spec: Spec, deficit: Deficit, draws: Point, is_guarded: bool = False) -> Bounds:
    """Bounds at a batch of points, by the best method that the model allows.

    Where the likelihood guard follows, a search that is too costly even at one draw is left to it.
    """
    bounds = Bounds(np.where(deficit.on_ridge, "inner", np.where(deficit.in_class, "sharp", "")).astype(object))
    by_state, few = spec.mask_of_kinds(*_BY_STATE), thinned(draws, SEARCH_DRAWS)
    wanted = deficit.on_ridge & ~spec.mask_of_kinds("pi_profile", "path_profile")
    bounds.witnesses = [few]
    if deficit.bounding == "corner":
        bounds.layers.append(_corner_layer(spec, deficit.moves, draws))
        bounds.witnesses = _corner_points(deficit.moves, few)
        if not deficit.unexplained:
            bounds.corner_moves = deficit.moves
            wanted &= ~(by_state | _is_sharp_at_corner(spec, deficit.moves))
            bounds.method = np.where(deficit.on_ridge & ~wanted, np.where(by_state, "outer", "sharp"), bounds.method)
    else:
        bounds.layers.append(range_over(spec, [draws]))
        if deficit.moves:
            bounds.witnesses += _vertices(deficit, few)
            bounds.layers.append(range_over(spec, bounds.witnesses))
    if wanted.any() and (deficit.unexplained or deficit.bounding != "ends"):
        _add_searches(bounds, spec, deficit, few, wanted, is_guarded)
    _open_unbounded(bounds, spec, deficit)
    return bounds


def bounds_in_model(spec: Spec, points: Point) -> Bounds:
    """Bounds at known points."""
    return find_bounds(spec, find_deficit(spec), points)


def _is_sharp_at_corner(spec: Spec, moves: Sequence[LevelMove]) -> Array:
    """The labels that take their extremes at the zero corner or at one move's far end."""
    if spec.view is None:
        return spec.is_measured | spec.mask_of_kinds("mastery")
    return spec.mask_of_kinds(*spec.view.monotone) & (len({move.item for move in moves}) == len(moves))


def _outer_states(spec: Spec, moves: Sequence[LevelMove], origin: Point) -> list[Point]:
    """Both sides of the blocks by state or path."""
    population, bounds = spec.population, corner.state_bounds(moves, origin)
    sides = [population.by_state(bounds[side], side, population.class_block) for side in (0, 1)]
    if population.occasions and spec.view is None:
        by_occasion = corner.occasion_bounds(moves, origin, spec.spans(origin)[0]["pi"])
        sides = [own | {"pi": pi} for own, pi in zip(sides, by_occasion, strict=True)]
    return sides


def _corner_points(moves: Sequence[LevelMove], draws: Point) -> list[Point]:
    origin = corner.zero_corner(moves, draws)
    return [origin, *(corner.far_end(move, origin) for move in moves)]


def _corner_layer(spec: Spec, moves: Sequence[LevelMove], draws: Point) -> tuple[Array, Array]:
    low, high = (np.empty((batch_size(draws), len(spec.labels))) for _ in range(2))
    for part in blocks(len(low), len(spec.labels), 50_000):
        points = _corner_points(moves, take(draws, part))
        sharp, outer = _spans(spec, points, _BY_STATE), _outer_states(spec, moves, points[0])
        for side, ends in enumerate((low, high)):
            ends[part] = spec.flatten(sharp[side] | outer[side])
    return low, high


def _vertices(deficit: Deficit, draws: Point) -> list[Point]:
    """Each trade-off's two ends, and the ends of chains of trade-offs."""
    moves, rng = deficit.moves, np.random.default_rng(0)
    if deficit.bounding == "ends":
        bounded = [move for move in moves if not move.unbounded]
        chains = [list(zip(bounded, sides, strict=True)) for sides in itertools.product((0, 1), repeat=len(bounded))]
    else:
        chains = [
            [(moves[i], int(rng.integers(2))) for i in rng.permutation(len(moves))] for _ in range(_RANDOM_VERTICES)
        ]
    points = []
    for chain in [[(move, side)] for move in moves for side in (0, 1)] + chains * (len(moves) > 1):
        point = draws
        for move, side in chain:
            point = move.apply(point, move.reach(point, 1e-7)[side])
        points.append(point)
    return points


def _search_plan(spec: Spec, deficit: Deficit, point: Point) -> tuple[Callable[[Array], search.Manifold], int]:
    """The manifold through any points, and roughly the nanoseconds of one step of one walk."""
    dimension, size = deficit.explained + deficit.unexplained, len(spec.coordinates(point))
    work = _NS_PER_STEP + _NS_PER_TANGENT_ENTRY * dimension * (len(spec.labels) + size)
    by_node = _NS_PER_CURVE * len(spec.items) + _NS_PER_NODE_AND_CLASS * spec.n_classes
    work += (dimension + _FURTHER_EVALUATIONS) * (
        spec.population.n_nodes * by_node + (spec.view.work if spec.view else 0)
    )
    if not deficit.unexplained:
        return lambda _: search.TradeOffManifold(spec, deficit.moves), work
    rows = probes(spec, point, deficit.space.booklets)
    by_probe = _NS_PER_PROBE_AND_CLASS * spec.n_classes + _NS_PER_JACOBIAN_ENTRY * size + size**2 // _PRODUCTS_PER_NS
    work += len(rows) * by_probe + _NS_PER_EIGENVECTOR_ENTRY * size**2
    return partial(search.LikelihoodManifold, spec, rows, dimension), work


def _walk(
    spec: Spec, manifold: Callable[[Array], search.Manifold], origin: Array, targets: list[int], work: int
) -> tuple[list[Point], Array]:
    """The origin and a batch of points for each target's two extremes; and for each target, whether all converged."""
    middle = search.centre(spec, lambda walks: manifold(origin[walks]), origin)
    goals = np.array([(target, side) for target in targets for side in (0, 1)], dtype=int).reshape(-1, 2)
    extremes, converged = (
        np.empty((len(goals) * len(origin), origin.shape[1])),
        np.empty(len(goals) * len(origin), bool),
    )
    for part in blocks(len(extremes), work // _NS_PER_STORED_NUMBER, _WALK_CELLS):
        goal, draw = np.divmod(np.arange(len(extremes))[part], len(origin))
        objective = partial(_signed_quantity, spec, *goals[goal].T)
        extremes[part], converged[part] = search.climb(
            spec, partial(_manifold_of, manifold, origin[draw]), middle[draw], objective
        )
    found = [spec.at(at) for at in (origin, *extremes.reshape(len(goals), *origin.shape))]
    found = [point | {"pi": point["pi"].clip(0)} if "pi" in point else point for point in found]
    return found, converged.reshape(len(targets), 2 * len(origin)).all(axis=1)


def _manifold_of(manifold: Callable[[Array], search.Manifold], origin: Array, walks: Array) -> search.Manifold:
    return manifold(origin[walks])


def _drop_duplicate_targets(spec: Spec, draws: Point, targets: list[int]) -> tuple[list[int], list[int]]:
    """Return the targets that differ from earlier ones, and each target's index among those.

    Items that need the same skills have the same mastery, so one walk serves them all.
    """
    points = [*generic_points(spec), take(draws, 0)]
    values = np.array([spec.flatten(side) for point in points for side in spec.spans(point)]) / spec.units
    keys = [values[:, target].round(12).tobytes() for target in targets]
    distinct_keys = list(dict.fromkeys(keys))
    return [targets[keys.index(key)] for key in distinct_keys], [distinct_keys.index(key) for key in keys]


def _add_searches(bounds: Bounds, whole: Spec, deficit: Deficit, draws: Point, wanted: Array, is_guarded: bool) -> None:
    if is_guarded and whole.has_many_states:
        bounds.method[bounds.method == "inner"] = "likelihood"
        return
    spec, draws = whole.reduced(draws)
    position = {label: index for index, label in enumerate(spec.labels)}
    is_state, shared = whole.mask_of_kinds("pi"), ~whole.is_personal
    is_path = whole.mask_of_kinds("path", "path_profile", "pi_baseline")
    manifold, work = _search_plan(spec, deficit, take(draws, 0))
    affordable, searched = _SEARCH_WORK / (work * search.TYPICAL_STEPS * 2), wanted & shared
    if affordable < searched.sum() * min(_DRAWS_FOR_STATES, batch_size(draws)):
        searched &= ~is_state & ~is_path
    if is_guarded and affordable < searched.sum():
        bounds.method[bounds.method == "inner"] = "likelihood"
        return
    targets = [position[label] for label in whole.named(searched)]
    kept = max(_FEWEST_DRAWS, int(affordable / max(1, len(targets))))
    distinct_targets, target_indices = _drop_duplicate_targets(spec, draws, targets)
    found, converged = _walk(spec, manifold, spec.coordinates(thinned(draws, kept)), distinct_targets, work)

    low, high = (ends.copy() for ends in range_over(whole, [thinned(bounds.witnesses[0], kept)]))
    columns = [position[label] for label in whole.named(shared)]
    low[:, shared], high[:, shared] = (ends[:, columns] for ends in range_over(spec, found))
    bounds.layers.append((low, high))
    searched[searched] = converged[target_indices]
    if (unfinished := wanted & is_state & ~searched).any():
        is_complete = deficit.space.booklets is None and not whole.has_person_parameters
        states, outer = unfinished[is_state], state_envelope(spec, found, is_complete)
        for side, ends in enumerate((low, high)):
            pi = np.where(states, outer[side], ends[:, is_state])
            for name, values in whole.population.by_state(pi, side).items():
                ends[:, whole.mask_of_kinds(name)] = values
        bounds.method[whole.mask(whole.population.by_state(states, 1))] = "outer"
    if spec is whole and not bounds.corner_moves:
        bounds.witnesses = [thinned(point, kept) for point in bounds.witnesses] + found


def _signed_quantity(spec: Spec, target: Array, side: Array, walks: Array, at: Array) -> Array:
    low, high = (spec.flatten(ends)[np.arange(len(at)), :, target[walks]] for ends in spec.spans(spec.at(at)))
    return np.where(side[walks, None] == 1, high, -low) / spec.units[target[walks], None]


def _open_unbounded(bounds: Bounds, spec: Spec, deficit: Deficit) -> None:
    endless = spec.mask_of_kinds(*(name for move in deficit.moves for name in move.unbounded))
    endless = (endless | (spec.is_personal & bool(deficit.unexplained))) & deficit.on_ridge
    low, high = bounds.layers[0]
    low[:, endless], high[:, endless] = np.where(spec.has_support("positive")[endless], 0, -np.inf), np.inf
    if not deficit.unexplained:
        bounds.method[endless] = "sharp"
