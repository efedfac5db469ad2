"""The known trade-offs of each pair of parts. A pair without any has its ridges traced numerically."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from kstbayes.arrays import Array, digit_strings
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.measurements.error_matrices import ErrorMatrices
from kstbayes.measurements.level_errors import LevelErrors
from kstbayes.measurements.omission_errors import OmissionErrors
from kstbayes.measurements.profile_success import ProfileSuccess
from kstbayes.parameters.rates import Rates
from kstbayes.populations.curves import IndependentItems, LearningByAbility
from kstbayes.populations.fixed_abilities import unit_is_open
from kstbayes.populations.flexible_abilities import FlexibleItems, FlexibleLearning
from kstbayes.populations.free_paths import FreePaths
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import Learning
from kstbayes.populations.profiles import Profiles
from kstbayes.spec.model import Spec
from kstbayes.spec.parts import Population
from kstbayes.spec.table import Table
from kstbayes.structures.states import Step
from kstbayes.tradeoffs.ability_moves import AsymptoteRidge, Dilation, Translation
from kstbayes.tradeoffs.base import TradeOff
from kstbayes.tradeoffs.learning_moves import LearningMove, LearningStep, learning_steps, twin_groups
from kstbayes.tradeoffs.level_moves import LevelMove
from kstbayes.tradeoffs.omission_moves import OmissionMove
from kstbayes.tradeoffs.path_moves import PathMove

type Curves = IndependentItems | LearningByAbility


def _graded_words(item: str, level: int, group: str) -> tuple[str, str]:
    """The name and the meaning of a forward (`level` 0) or backward move of a binary item, in one group or in all."""
    kind, error, state = ("backward", "slip", "not knowing") if level else ("forward", "guess", "knowing")
    if not group:
        return f"{kind}[{item}]", f"A {error} on item {item} looks the same as {state} it."
    return f"{kind}[{group}, {item}]", (
        f"In the group {group}, a {error} on item {item} looks the same as {state} it, so a difference between groups "
        "in that rate and one in mastery are the same thing."
    )


def _level_words(errors: ErrorMatrices, step: Step, group: str) -> tuple[str, str]:
    if isinstance(errors, ProfileSuccess) and len(levels := errors.rules[step.item].levels) > 2:
        item, (source, target) = errors.items[step.item], digit_strings(levels[[step.level, step.new_level]])
        meaning = f"On item {item}, the success of the profile {source} trades against how many have {target} instead."
        return f"move[{group}{', ' if group else ''}{item}, {source} -> {target}]", meaning
    if not isinstance(errors, LevelErrors):
        return _graded_words(errors.items[step.item], step.level, group)
    item, (source, target) = (
        errors.items[step.item],
        (errors.responses[step.item][u] for u in (step.level, step.new_level)),
    )
    meaning = f"On item {item}, answering {target} from level {source} looks the same as being at level {target}."
    return f"move[{group}{', ' if group else ''}{item}, {source} -> {target}]", meaning


def _rates(spec: Spec) -> Rates:
    rates = spec.parameters[0]
    assert isinstance(rates, Rates)
    return rates


def _sharing(spec: Spec, item: int) -> Iterator[tuple[int, Array, str]]:
    """Each error matrix of an item, the groups that answer by it, and the name of the group if it is one's own."""
    matrices = _rates(spec).matrices(len(spec.members))[:, item]
    for matrix in np.unique(matrices).tolist():
        groups = np.flatnonzero(matrices == matrix)
        yield matrix, groups, spec.groups[groups[0]] if len(groups) < len(matrices) else ""


def _in_copies(step: Step, matrix: int, firsts: Array) -> Step:
    """The step in several copies of the states, which start at `firsts`."""
    # A state's copies stand together. They have one prior, so the sampler needs one logarithm for all.
    sources, targets = ((own[:, None] + firsts).ravel() for own in (step.sources, step.targets))
    return replace(step, item=matrix, sources=sources, targets=targets)


def _graded_steps(states: FreeStates | FreePaths) -> Iterator[tuple[Step, list[Step]]]:
    """Each among the states of one occasion, with the same among the paths at each occasion."""
    space = states.single.structure
    for step in space.graded_steps:
        by_occasion = [
            states.structure.step(step.item + t * len(space.items), step.level, step.new_level)
            for t in range(len(states.occasions))
        ]
        if all(own.is_graded for own in by_occasion):
            yield step, by_occasion


def _level_move(
    states: Population, step: Step, by_occasion: list[Step], matrix: int, groups: Array, **common: Any
) -> LevelMove:
    n_occasions = len(by_occasion)
    copies = (groups[:, None] * n_occasions + np.arange(n_occasions)).ravel() if n_occasions else groups
    common["step"] = _in_copies(step, matrix, copies * len(states.single.structure))
    steps = [_in_copies(own, matrix, groups * len(states.structure)) for own in by_occasion]
    return PathMove(steps, **common) if steps else LevelMove(**common)


def _level_moves(spec: Spec, states: FreeStates | FreePaths, errors: ErrorMatrices) -> list[LevelMove]:
    rates, moves = _rates(spec), []
    for step, by_occasion in _graded_steps(states):
        for matrix, groups, group in _sharing(spec, step.item):
            if not (n_free := rates.free_in_row(matrix, step.level, step.new_level)):
                continue
            (name, meaning), pivot = (
                _level_words(errors, step, group),
                rates.label_of(matrix, step.level, step.new_level),
            )
            common = {"name": name, "pivot": pivot, "n_free": n_free, "restrictions": rates.orders[matrix]}
            moves.append(_level_move(states, step, by_occasion, matrix, groups, meaning=meaning, **common))
            if states.single.structure.n_levels[step.item] == 2 and errors.restriction == "dominance":
                moves[-1].bounding = "corner"
                moves[-1].pinned_at = float(rates.labels.get((matrix, step.level, step.level)) == pivot)
    return moves


def _omission_moves(spec: Spec, states: FreeStates | FreePaths, errors: OmissionErrors) -> list[OmissionMove]:
    moves, groups, vectors = [], np.arange(len(spec.members)), {own.name: own for own in spec.parameters}
    for step, by_occasion in _graded_steps(states):
        q, level = step.item, step.level
        is_loose = errors.rates.is_alone((q, level, 1 - level)) and errors.omitting[level].is_alone(q)
        if is_loose and not spec.settings.differs([block.labels[q] for block in errors.blocks]).any():
            (name, meaning), pivot = (
                _graded_words(errors.items[q], level, ""),
                errors.rates.label_of(q, level, 1 - level),
            )
            common = {"name": name, "pivot": pivot, "n_free": 2, "restrictions": np.empty((0, 4), dtype=int)}
            places = [(x.name, vectors[x.name].blocks[0].labels.index(x.block.labels[q])) for x in errors.omitting]
            moves.append(
                OmissionMove(_level_move(states, step, by_occasion, 0, groups, meaning=meaning, **common), q, places)
            )
    return moves


def _learning_moves(spec: Spec, learning: Learning, errors: BinaryErrors) -> list[LearningMove]:
    rates = _rates(spec)

    def is_loose(item: int, level: int) -> bool:
        return learning.g.is_alone(item) and errors.rates.is_alone((item, level, 1 - level))

    def move(step: LearningStep, matrix: int, groups: Array, group: str) -> LearningMove:
        item = errors.items[step.item]
        name, meaning = _graded_words(item, step.level, group)
        if step.partner is not None and step.is_twin:
            twin = errors.items[step.partner]
            name = f"compound[{item}, {twin}]"
            meaning = f"A guess on item {item} looks the same as knowing it, if item {twin} makes up for that."
        pivot = rates.label_of(matrix, step.level, 1 - step.level)
        return LearningMove(name, pivot, step, meaning, matrix, groups * len(errors.items))

    steps = [
        step
        for step in learning_steps(learning.structure)
        if is_loose(step.item, step.level) and (step.partner is None or learning.g.is_alone(step.partner))
    ]
    # A twin's rate would have to change by another amount in each group.
    for group in () if spec.groups else twin_groups(learning.structure):
        moving_alone = {step.item for step in steps if step.level == 0}
        loose = [item for item in group if is_loose(item, 0) and item not in moving_alone]
        steps += [LearningStep(item, 0, twin, True) for item, twin in itertools.pairwise(loose)]
    return [
        move(step, *own)
        for step in steps
        for own in _sharing(spec, step.item)
        if rates.is_alone((own[0], step.level, 1 - step.level))
    ]


def _asymptote_ridges(curves: Curves, errors: BinaryErrors, anchor: int | None = None) -> list[AsymptoteRidge]:
    """One for guessing and one for slipping, if every item has its own such rate."""
    if not (curves.items_are_independent and curves.link.is_logistic):
        return []
    free = {"a": curves.a.first, "b": curves.b.first}
    return [
        AsymptoteRidge(level, name, errors.rates.label_of(0, level, 1 - level), curves.link, free, anchor)
        for level, name in enumerate(("guessing", "slipping"))
        if all(errors.rates.is_alone((q, level, 1 - level)) for q in range(len(errors.items)))
    ]


def _ability_moves(spec: Spec, curves: Curves, errors: BinaryErrors) -> list[TradeOff]:
    a, b, anchors = curves.a, curves.b, np.flatnonzero(curves.b.group < 0)
    if curves.persons is None or len(set(b.offset[anchors])) > 1:
        return []
    anchor, free = int(anchors[0]) if len(anchors) else None, {"a": a.first, "b": b.first}
    moves: list[TradeOff] = (
        [] if len(anchors) else [Translation("translation", b.free_labels[0], curves.link, free, None)]
    )
    if unit_is_open(a, b):
        moves.append(Dilation("dilation", a.free_labels[0], curves.link, free, anchor))
    has_common_slope = len(set(zip(a.group, a.offset, strict=True))) == 1
    return [*moves, *_asymptote_ridges(curves, errors, anchor)] if has_common_slope else moves


def _bent_ridges(spec: Spec, curves: Curves, errors: BinaryErrors) -> list[AsymptoteRidge]:
    return _asymptote_ridges(curves, errors) if curves.persons is None and curves.link.name == "logit" else []


type Moves = Callable[[Spec, Any, Any], list[Any]]

_CURVES = (IndependentItems, LearningByAbility)
_EXACT: Table[Moves] = Table(
    [
        ((FreeStates, Profiles, FreePaths), (BinaryErrors, LevelErrors, ProfileSuccess), _level_moves),
        ((FreeStates, Profiles, FreePaths), (OmissionErrors,), _omission_moves),
        ((Learning,), (BinaryErrors,), _learning_moves),
        (_CURVES, (BinaryErrors,), _ability_moves),
    ],
    fallback=lambda *_: [],
)
_NEAR: Table[Moves] = Table(
    [((*_CURVES, FlexibleItems, FlexibleLearning), (BinaryErrors,), _bent_ridges)], lambda *_: [], with_groups=[]
)


def trade_offs(spec: Spec) -> tuple[Any, ...]:
    """The known transformations that the constraints leave, each a `TradeOff`."""
    return tuple(_EXACT[spec](spec, spec.population.core, spec.measurement.core))


def near_trade_offs(spec: Spec) -> list[AsymptoteRidge]:
    """The ridges that would be exact if the abilities' distribution were free and the slopes equal."""
    return _NEAR[spec](spec, spec.population, spec.measurement.core)
