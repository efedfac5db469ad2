"""Parts that are defined outside the package get the whole workflow, from the fallbacks of the tables."""

import itertools
import pickle
from functools import cache
from pathlib import Path

import arviz as az
import numpy as np
import pytest

import kstbayes as kb
from kstbayes.parts import BinaryErrors, FreeStates, IndependentItems, Learning, Profiles
from kstbayes.spec.answers import score_function
from kstbayes.spec.starts import random_starts
from tests.spec.own_measurement import Skipping
from tests.spec.own_population import LogLinear
from tests.support import DENSE_Q, K6, K9, RATES, X, by, in_booklets, random_structure, space, vector, with_gaps

EASE = {"ease": by("abcde", (0.5, 0.3, 0.0, -0.3, 0.2))}
SKIPS = {"slip": RATES["beta"], "guess": RATES["eta"], "skip": 0.3, "skip_mastered": 0.05}
MODELS = {
    "measurement": (kb.Model(FreeStates(K9), Skipping(K9.items)), SKIPS | {"pi": X["pi"]}),
    "population": (kb.Model(LogLinear(K9), BinaryErrors(K9.items)), RATES | EASE),
    "both": (kb.Model(LogLinear(K9), Skipping(K9.items)), SKIPS | EASE),
}
for_each = pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.xdist_group(name), *[pytest.mark.slow] * (name != "both")])
        for name in MODELS
    ],
)


@cache
def fitted(name):
    model, params = MODELS[name]
    return model.fit(with_gaps(model.simulate(params, 2000, seed=0), 0.05), seed=1, progressbar=False)


def pattern_probabilities(params):
    """By enumeration, with an axis for each item."""
    weights = vector(params["pi"]) if "pi" in params else np.exp(K9.states @ vector(params["ease"]))
    total = 0
    for state, weight in zip(K9.states, weights / weights.sum(), strict=True):
        term = np.array(weight)
        for item, level in zip(K9.items, state, strict=True):
            slip, guess = (params[name][item] for name in (("slip", "guess") if "slip" in params else ("beta", "eta")))
            right = 1 - slip if level else guess
            row = [1 - right, right]
            if "skip" in params:
                skip = params["skip_mastered"] if level else params["skip"][item]
                row = [*(np.array(row) * (1 - skip)), skip]
            term = np.multiply.outer(term, row)
        total = total + term
    return total


def test_each_part_is_short_and_imports_only_public_names():
    for path in Path(__file__).parent.glob("own_*.py"):
        lines = path.read_text().splitlines()
        imported = {line.split()[1] for line in lines if line.startswith(("import", "from"))}
        assert len(lines) < 80 and imported == {"kstbayes", "kstbayes.parts"}


@pytest.mark.parametrize("name", MODELS)
def test_likelihood_and_rank_equal_enumeration(name):
    model = MODELS[name][0]
    params, spec = model.draw_params(0), model.spec
    exact = pattern_probabilities(params)
    data = kb.Responses(np.array(list(np.ndindex(exact.shape))), items=K9.items)
    assert model.log_likelihood(data, params) == pytest.approx(np.log(exact).sum(), abs=1e-8)
    origin = spec.coordinates(random_starts(spec, np.random.default_rng(1), 2, 0.7)[1])

    def probabilities(at):
        values = spec.quantities(spec.at(at))
        return pattern_probabilities({block.name: block.written(values[block.name]) for block in spec.given}).ravel()

    jacobian = [probabilities(origin + step) - probabilities(origin - step) for step in 1e-5 * np.eye(len(origin))]
    verdict = model.identifiability()
    assert verdict.rank == np.linalg.matrix_rank(np.array(jacobian) / 2e-5, 1e-8) and not verdict.is_exact
    assert "numerical" in repr(verdict) and model.replace(**verdict.remedy).identifiability().is_identified


@for_each
def test_the_whole_workflow(name, tmp_path):
    (model, params), fit = MODELS[name], fitted(name)
    summary, verdict = fit.summary(), fit.identifiability()
    truth = {f"{kind}[{key}]": x for kind, own in params.items() if isinstance(own, dict) for key, x in own.items()}
    rows = summary.loc[list(truth)]
    assert (
        fit.convergence.converged and ((rows["lower"] <= vector(truth)) & (vector(truth) <= rows["upper"])).mean() > 0.8
    )
    assert set(verdict.unidentified) == set(summary.index[summary["status"] == "unidentified"]) - {
        label for label in summary.index if label.startswith("mastery") or ("ease" in params and label.startswith("pi"))
    }
    assert "identified" in set(summary["status"])
    assert fit.ridges().passed and len(fit.ridges().unexplained) == verdict.deficit
    persons = fit.classify()
    np.testing.assert_allclose(persons.items.mean(), summary.filter(like="mastery[", axis=0)["mean"], atol=0.01)
    assert (persons.lower.items <= persons.items).all(axis=None) and fit.check().passed
    assert fit.loo().elpd == pytest.approx(az.loo(fit.idata).elpd) and 0.6 < fit.loo().p / verdict.rank < 1.3
    best = model.maximum_likelihood(fit.data, seed=0)
    assert 0 < 2 * (best.log_likelihood - model.log_likelihood(fit.data, params)) < 3 * verdict.rank
    fit.report(tmp_path / "report.html")
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    with pytest.raises(kb.InputError, match="your own parts.*Pickle"):
        fit.save(tmp_path / "fit.nc")
    assert not (tmp_path / "fit.nc").exists()


class Copied(FreeStates):
    """The same formula, but in no table."""


@pytest.mark.parametrize("seed", range(12))
def test_the_numerical_rank_is_the_exact_one(seed):
    rng = np.random.default_rng(seed)
    states = random_structure(rng, int(rng.integers(3, 7)))
    ours, exact = kb.Model(Copied(states), BinaryErrors(states.items)), kb.BLIM(states)
    frame = exact.simulate(exact.draw_params(0), 30, seed=0).to_frame()
    for design in (None, in_booklets(frame, states.items[:2], states.items[1:])):
        found, expected = ours.identifiability(design=design), exact.identifiability(design=design)
        assert (found.rank, found.unidentified) == (expected.rank, expected.unidentified)
        assert found.give_together == expected.give_together


@pytest.mark.slow
def test_the_fallbacks_find_the_intervals_of_the_closed_forms():
    exact = kb.BLIM(K9).fit(data := kb.BLIM(K9).simulate(X, 2000, seed=0), seed=1, progressbar=False)
    general = kb.Model(Copied(K9), BinaryErrors(K9.items)).fit_from(data, exact.idata)
    expected, found = (fit.summary().filter(regex="eta|mastery", axis=0) for fit in (exact, general))
    np.testing.assert_allclose(found[["lower", "upper"]], expected[["lower", "upper"]], atol=0.02)
    assert list(found["status"]) == list(expected["status"].replace("bounded", "unidentified"))


class Squared(Learning):
    """Another formula for the same parameters."""

    def weights(self, point, xp):
        return super().weights({"g": point["g"] ** 2}, xp)


def test_a_subclass_with_another_formula_is_another_model():
    assert not kb.Model(Squared(K9), BinaryErrors(K9.items)).is_equivalent(kb.SLM(K9))


POPULATIONS = [
    Squared(K9),
    FreeStates(K9),
    Learning(K9),
    Profiles(DENSE_Q, DENSE_Q.delineate()),
    IndependentItems("abcde"),
    LogLinear(K9),
]
POPULATIONS += [kb.parts.LearningByAbility(K9, link="probit"), IndependentItems("abcde", ability="fixed")]


@pytest.mark.parametrize(("population", "kind"), list(itertools.product(POPULATIONS, (BinaryErrors, Skipping))))
def test_every_pair_of_parts_has_the_gradient_of_its_likelihood(population, kind):
    model = kb.Model(population, kind(K9.items))
    spec, patterns = model.spec.bind(model.simulate(model.draw_params(0, 20), 20, seed=0))
    others = [] if spec.has_person_parameters else [spec.population.relaxed(), spec.population.reshaped()]
    for own in [spec, *(spec.with_population(other) for other in others if other)]:
        score = score_function(own, patterns)
        origin = own.coordinates(random_starts(own, np.random.default_rng(0), 2, 0.5)[1])
        steps = 1e-6 * np.eye(len(origin))
        expected = [(score(own.at(origin + step))[0] - score(own.at(origin - step))[0]) / 2e-6 for step in steps]
        np.testing.assert_allclose(score(own.at(origin))[1], expected, atol=1e-5, rtol=1e-5)
    verdict = model.identifiability()
    assert 0 < verdict.rank <= verdict.n_parameters


def test_faulty_parts_are_refused():
    class Unnormalised(LogLinear):
        def weights(self, point, xp):
            return xp.exp(point["ease"] @ self.structure.states.T)

    class OnePointOnly(LogLinear):
        def weights(self, point, xp):
            return super().weights(point, xp).T

    for population, message in (
        (Unnormalised(K9), "sum to 1"),
        (OnePointOnly(K9), "last axis"),
        (LogLinear(K6), "same items"),
    ):
        with pytest.raises(kb.InputError, match=message):
            kb.Model(population, BinaryErrors(K9.items))
    with pytest.raises(kb.InputError, match="emission has the shape"):
        kb.Model(FreeStates(kb.PolytomousStructure(["00", "10", "21"], "ab")), BinaryErrors(space("00", "11").items))


@pytest.mark.thorough
def test_own_parts_take_groups():
    model, params = MODELS["both"]
    data = model.simulate(params | {"ease": {"one": 0.0, "two": 1.0}}, {"one": 700, "two": 800}, seed=0)
    fit = model.fit(data, seed=1, progressbar=False)
    row = fit.contrast("two", "one").loc["ease[c]"]
    assert row["lower"] < 1 < row["upper"] and len(fit.dif()) == 5
