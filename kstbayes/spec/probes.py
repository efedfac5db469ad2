"""Patterns whose probabilities pin down one point. The observed ones would not do: there are often too few."""

import math
from collections.abc import Iterator

import numpy as np

from kstbayes.arrays import Array, Point, blocks, evenly_spaced, unique_rows
from kstbayes.data.responses import MISSING
from kstbayes.spec.abilities import mixture_at
from kstbayes.spec.answers import person_mixture, person_scores
from kstbayes.spec.model import Spec

_PROBE_CELLS, _FEWEST_NEIGHBOURS = 3_000_000, 24  # larger Jacobians use a selection of the neighbouring patterns
_ALL_PATTERNS_UP_TO, _SCORE_CELLS = 1024, 16_000_000
_SIMULATED, _SIMULATED_PER_COORDINATE = 500, 3
_WHOLE_RANGE = np.linspace(-3, 3, 25)  # of abilities
_PER_ITEM_AND_PERSON = 12


def _neighbours(spec: Spec, point: Point) -> Array:
    """Each state's own pattern, and those that differ from it in one item."""
    structure, weights = spec.structure, spec.mixture(point).weights
    weights = weights if len(weights) == len(structure) else np.ones(len(structure))
    n_steps = sum(size * (size - 1) for size in structure.n_levels)
    most = max(_FEWEST_NEIGHBOURS, _PROBE_CELLS // ((len(structure) + n_steps) * n_steps))
    rows = [structure.states]
    for step in structure.steps():
        leaving = step.sources[step.targets < 0]
        changed = structure.states[leaving[np.argsort(-weights[leaving])[:most]]]
        changed[:, step.item] = step.new_level
        rows.append(changed)
    return np.concatenate(rows)


def _simulated(spec: Spec, point: Point) -> Array:
    """Patterns from every class alike, a few for each coordinate."""
    if spec.population.curves is not spec.population:
        mixture = spec.mixture(point).with_even_weights()
    else:
        mixture = mixture_at(spec, point, _WHOLE_RANGE, np.full(len(_WHOLE_RANGE), 1 / len(_WHOLE_RANGE)))
    size = _SIMULATED_PER_COORDINATE * len(spec.coordinate_labels) + _SIMULATED
    return mixture.simulate(size, np.random.default_rng(0))


def _cells(spec: Spec) -> list[tuple[int, Spec]]:
    """The kinds of person that answer differently, each with its group."""
    return [(g, own.with_population(kind)) for g, own in enumerate(spec.members) for kind in own.population.examples()]


def _has_cells(spec: Spec) -> bool:
    return bool(spec.groups) or spec.population.coding is not None


def probes(spec: Spec, point: Point, booklets: Array | None = None) -> Array:
    """The patterns, as each of these booklets shows them. With groups or covariates, a last column holds the cell."""
    if not _has_cells(spec):
        return _probes(spec, point, booklets)
    parts = []
    for cell, (group, own) in enumerate(_cells(spec)):
        given = None if booklets is None else spec.booklets_of_group(booklets, group)[1]
        if given is not None and len(given) == 0:
            # The pattern without responses constrains the group's class probabilities to sum to 1.
            given = np.zeros((1, len(spec.items)), dtype=bool)
        rows = _probes(own, spec.in_group(point, group), given)
        parts.append(np.column_stack([rows, np.full(len(rows), cell, dtype=np.int16)]))
    return np.concatenate(parts)


def _by_cell(spec: Spec, point: Point, rows: Array) -> Iterator[tuple[int, Spec, Point, Array]]:
    for cell, (group, own) in enumerate(_cells(spec)):
        if (is_own := rows[:, -1] == cell).any():
            yield group, own, spec.in_group(point, group), rows[is_own, :-1]


def _probes(spec: Spec, point: Point, booklets: Array | None) -> Array:
    sizes = tuple(map(len, spec.measurement.responses))
    if spec.structure is not None and sizes == tuple(spec.structure.n_levels):
        rows = _neighbours(spec, point)
    elif spec.has_person_parameters and spec.structure is None:  # one answer, with the other items not given
        steps = np.eye(len(sizes), dtype=np.int8)
        rows = np.concatenate([(r + 1) * steps[np.array(sizes) > r] - 1 for r in range(1, max(sizes))])
    elif math.prod(sizes) <= _ALL_PATTERNS_UP_TO:
        rows = np.indices(sizes, dtype=np.int8).reshape(len(sizes), -1).T
    else:
        rows = _simulated(spec, point)
    rows = rows[unique_rows(rows)[0]]
    if spec.has_person_parameters:
        rows = rows[evenly_spaced(len(rows), _PER_ITEM_AND_PERSON * len(sizes))]
    if booklets is None:
        return rows
    shown = np.where(booklets[:, None], rows, np.int8(MISSING)).reshape(-1, len(sizes))
    return shown[unique_rows(shown)[0]]


def probe_values(spec: Spec, point: Point, rows: Array) -> Array:
    """Their log probabilities; for each person in turn, if persons have parameters."""
    if _has_cells(spec):
        parts = [own.mixture(at).likelihood_ratios(shown)[0] for _, own, at, shown in _by_cell(spec, point, rows)]
        return np.concatenate(parts, axis=-1)
    if not spec.has_person_parameters:
        return spec.mixture(point).likelihood_ratios(rows)[0]
    logged = person_mixture(spec, point).likelihood_ratios(rows)[0]
    return logged.reshape(*logged.shape[:-2], -1)


def _scores_in_blocks(spec: Spec, point: Point, rows: Array) -> Iterator[Array]:
    """Each row has a gradient in the whole emission before it is pulled back, which for a long test is large."""
    mixture = spec.mixture(point)
    for part in blocks(len(rows), mixture.emission.size + mixture.weights.size, _SCORE_CELLS):
        yield spec.pull_back(point, *mixture.scores(rows[part])[1:])


def probe_jacobian(spec: Spec, point: Point, rows: Array) -> Array:
    """The analytic derivative of `probe_values` in the coordinates, (..., probe, coordinate)."""
    if not spec.has_person_parameters:
        cells = _by_cell(spec, point, rows) if _has_cells(spec) else [(0, spec, point, rows)]
        parts = [spec.from_group(rows, g) for g, own, at, x in cells for rows in _scores_in_blocks(own, at, x)]
        return np.concatenate(parts, axis=-2)
    _, shared, own = person_scores(spec, point, rows)
    jacobian = np.concatenate([shared, own[..., None] * np.eye(own.shape[-2])[:, None]], axis=-1)
    return jacobian.reshape(*jacobian.shape[:-3], -1, jacobian.shape[-1])
