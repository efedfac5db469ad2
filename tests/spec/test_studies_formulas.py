"""Groups, occasions and covariates: gradients, moves and ranks against what needs none of their code."""

import itertools

import numpy as np
import pytest

from kstbayes.identifiability.deficit import find_deficit
from kstbayes.ranks.flat import FlatDirections
from kstbayes.ranks.numerical import NumericalRank, generic_points
from kstbayes.spec.answers import pattern_log_likelihood, score_function
from kstbayes.spec.params import read_params, write_params
from kstbayes.tradeoffs.table import trade_offs
from tests.study_cases import CASES, case

pytestmark = pytest.mark.parametrize("name", CASES)


def bound(name):
    model, _, _, data = case(name)
    spec, patterns = model.spec.bind(data)
    return spec, patterns, spec.neutral() | generic_points(spec)[0]


def along_simplices(spec, rng):
    direction = rng.normal(size=len(spec.coordinate_labels))
    for own in spec.simplices:
        direction[own] -= direction[own].mean()
    return direction


def test_gradients_equal_differences(name):
    (spec, patterns, point), rng = bound(name), np.random.default_rng(0)
    direction, evaluate = along_simplices(spec, rng), pattern_log_likelihood(spec, patterns)
    below, above = (point | spec.at(spec.coordinates(point) + step * direction) for step in (-1e-7, 1e-7))
    height, gradient = score_function(spec, patterns)(point)
    assert height == pytest.approx(evaluate(point) @ patterns.mass)
    assert gradient @ direction == pytest.approx((evaluate(above) - evaluate(below)) @ patterns.mass / 2e-7, rel=1e-5)
    for block, side in itertools.product(spec.blocks, (0, 1)):
        if not block.name.endswith("_profile"):
            entry = rng.integers(len(block.labels))
            change = (spec.spans(above)[side][block.name] - spec.spans(below)[side][block.name])[entry] / 2e-7
            assert spec.gradient_of(point, block.name, entry, side) @ direction == pytest.approx(change, abs=1e-5)


def test_params_are_written_and_read_back(name):
    spec, _, point = bound(name)
    np.testing.assert_allclose(spec.values(read_params(spec, write_params(spec, point))), spec.values(point))
    assert len(set(spec.labels)) == len(spec.labels)


def test_moves_keep_the_likelihood_and_have_the_stated_determinant(name):
    spec, patterns, point = bound(name)
    evaluate, origin = pattern_log_likelihood(spec, patterns), spec.coordinates(point)
    for move in trade_offs(spec):
        for t in move.interval(point):
            np.testing.assert_allclose(evaluate(move.apply(point, t * (1 - 1e-9))), evaluate(point), atol=1e-8)
            assert spec.slack(move.apply(point, t * 0.999)).min() > 0 > spec.slack(move.apply(point, t * 1.001)).min()
        t, steps = np.full(2 * len(origin), t / 2), 1e-6 * np.vstack([np.eye(len(origin)), -np.eye(len(origin))])
        above, below = np.split(spec.coordinates(move.apply(spec.at(origin + steps), t)), 2)
        assert np.linalg.slogdet((above - below) / 2e-6)[1] == pytest.approx(move.log_det(point, t[0]), abs=1e-5)


def test_the_rank_and_what_it_leaves_open_agree_with_singular_values(name):
    spec, _, point = bound(name)
    spec = spec.with_booklets(None)
    deficit, numerical = find_deficit(spec), NumericalRank(spec)
    assert deficit.explained + deficit.unexplained == len(FlatDirections.at(spec, point).basis)
    assert deficit.explained == len(deficit.moves)
    space = numerical.complete()
    changing = spec.mask(numerical.changing(space, space.basis) if len(space.basis) else {})
    assert spec.named(changing) == spec.named(deficit.on_ridge)


def test_simulated_answers_follow_the_likelihood(name):
    """The score has mean 0 at the true values."""
    model, params, _, data = case(name)
    spec, scores = model.spec.bind(data)[0], []
    point = read_params(spec, params)
    direction = along_simplices(spec, np.random.default_rng(0)) * spec.coordinates(point).clip(-1, 1)
    for seed in range(30):
        patterns = spec.read(model.simulate(params, data, seed))
        gradient = score_function(spec, patterns)(point)[1]
        for own in spec.simplices:
            gradient[own] -= gradient[own] @ spec.coordinates(point)[own]
        scores.append(gradient @ direction)
    assert abs(np.mean(scores)) < 4 * np.std(scores) / np.sqrt(30)
