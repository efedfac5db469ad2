"""The rank, the verdict and the fit when not all items are answered together."""

import itertools

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.arrays import take
from kstbayes.spec.params import write_params
from tests import hard_cases
from tests.support import (
    FLAT,
    K6,
    K9,
    X,
    enumerated,
    letters,
    random_learning_space,
    random_structure,
    space,
    with_gaps,
)

TWO_STATES = space("000000", "111111")


def design(items, *booklets):
    return pd.DataFrame([dict.fromkeys(booklet, 1) for booklet in booklets], columns=list(items))


@pytest.mark.parametrize(
    ("states", "booklets", "expected"),
    [
        (TWO_STATES, "ab cd ef", (13, 9)),
        (K9, "abde", (18, 10)),
        (K9, "abc cde", (18, 13)),
        (K9, "abcd bcde", (18, 14)),
        (K9, "ab abcde c", (18, 14)),
    ],
)
def test_known_ranks(states, booklets, expected):
    model, given = kb.BLIM(states), design(states.items, *booklets.split())
    verdict, complete = model.identifiability(design=given), model.identifiability()
    assert (verdict.n_parameters, verdict.rank) == expected
    assert verdict.causes.get("design", 0) == complete.rank - verdict.rank
    assert sum(verdict.causes.values()) == verdict.deficit
    assert ("have some persons answer" in " ".join(verdict.sentences())) == (verdict.rank < complete.rank)
    mended = design(states.items, *booklets.split(), verdict.give_together)
    assert model.identifiability(design=mended).rank == complete.rank
    assert verdict.remedy is None or model.replace(**verdict.remedy).identifiability(design=given).deficit == 0


def test_only_the_items_that_are_needed_are_asked_for():
    assert len(kb.BLIM(K9).identifiability(design=design("abcde", "abc", "cde")).give_together) < 5


def random_model(seed, rng):
    match seed % 6:
        case 0:
            return kb.BLIM(random_structure(rng, 5), priors=FLAT)
        case 1:
            return kb.BLIM(random_structure(rng, 5), fixed={"eta[a]": 0.1}, tied=[["beta[b]", "beta[c]"]], priors=FLAT)
        case 2:
            return kb.SLM(random_learning_space(rng, 5))
        case 3:
            rows = [row for row in itertools.product(range(3), *[range(2)] * 3) if rng.random() < 0.25]
            return kb.PoLIM(kb.PolytomousStructure(rows, "abcd", {"a": 3, "b": 2, "c": 2, "d": 2}), priors=FLAT)
        case 4:
            return kb.IRT(letters(4), str(rng.choice(["1PL", "2PL", "1PL-G"])))
    return kb.KSTIRT(K6, str(rng.choice(["1PL", "1PL-S"])))


def all_patterns(model, point):
    """The probability of every complete pattern, from sums that share no code with the rank."""
    params = write_params(model.spec, point)
    if "b" not in params:
        return enumerated(params, model.structure)
    states, total = model.structure or kb.KnowledgeStructure.power_set(model.items), 0
    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    rates = {name: params.get(own, dict.fromkeys(model.items, 0)) for name, own in (("eta", "c"), ("beta", "d"))}
    for node, weight in zip(nodes * params.get("theta_sd", 1), weights / weights.sum(), strict=True):
        g = {q: 1 / (1 + np.exp(params.get("a", {}).get(q, 1) * (b - node))) for q, b in params["b"].items()}
        total = total + weight * enumerated(rates | {"g": g}, states)
    return total


@pytest.mark.parametrize("seed", range(36))
def test_the_rank_of_a_random_design_against_the_svd_of_the_full_jacobian(seed):
    rng = np.random.default_rng(seed)
    model = random_model(seed, rng)
    spec, n_items = model.spec, len(model.items)
    booklets = [rng.permutation(n_items)[: rng.integers(1, n_items)] for _ in range(rng.integers(1, 5))]
    drawn = spec.coordinates(spec.draw_prior(rng, 6))
    start = drawn.mean(axis=0)  # generic, and far from the boundaries where singular values vanish

    def margins(at):
        joint = all_patterns(model, spec.at(at))
        joint = joint / joint.sum()  # the coordinates hold all of pi
        return np.concatenate([joint.sum(axis=tuple(set(range(n_items)) - set(own))).ravel() for own in booklets])

    stencil = {-2: 1, -1: -8, 1: 8, 2: -1}
    jacobian = [sum(w * margins(start + k * h) for k, w in stencil.items()) for h in 1e-3 * np.eye(len(start))]
    singular = np.linalg.svd(np.array(jacobian), compute_uv=False)
    given = design(model.items, *([model.items[q] for q in own] for own in booklets))
    assert model.identifiability(design=given).rank == (singular > 1e-9 * singular[0]).sum()


def test_skills_in_separate_booklets_have_only_their_margins():
    case = hard_cases.one_skill_per_booklet()
    verdict = case.model.identifiability(design=case.data(0))
    assert (verdict.n_parameters, verdict.rank, verdict.causes["design"]) == (25, 21, 4)
    assert all(label.startswith("pi") for label in verdict.unidentified)


def test_fixed_abilities_need_linked_booklets():
    model = kb.IRT("abcd", "1PL", ability="fixed")
    apart, linked = (design("abcd", *booklets * 3) for booklets in (["ab", "cd"], ["abc", "cd"]))
    assert [model.identifiability(design=own).deficit for own in (apart, linked)] == [2, 1]


def test_scattered_omissions_keep_the_rank_of_complete_answers():
    frame = with_gaps(kb.BLIM(K9).simulate(X, 300, seed=0), 0.3)
    assert kb.BLIM(K9).identifiability(design=frame[frame.isna().any(axis=1)]).rank == 14


def test_a_fit_and_maximum_likelihood_follow_the_design():
    case = hard_cases.disjoint_pairs()
    fit, best = case.model.fit(case.data(1), seed=1, progressbar=False), case.model.maximum_likelihood(case.data(1), 0)
    summary = fit.summary()
    assert fit.identifiability().rank == 9 and fit.ridges().n_flat == 4
    assert set(summary["status"]) == {"unidentified"} and "not identified under this design" in fit.sentences()[0]
    assert case.truth().between(summary["lower"], summary["upper"]).all()
    assert (best.rank, best.df, best.g2) == (9, 0, pytest.approx(0, abs=1e-3))
    assert best.aic == pytest.approx(18 - 2 * best.log_likelihood)
    assert best.bic == pytest.approx(9 * np.log(6000) - 2 * best.log_likelihood)
    for witness in fit._posterior.bounds.witnesses[-4:]:
        ends = (take(own, 0) for own in (witness, fit._posterior.bounds.witnesses[0]))
        heights = [case.model.log_likelihood(case.data(1), write_params(case.model.spec, end)) for end in ends]
        assert heights[0] == pytest.approx(heights[1], abs=0.01)


def test_a_design_has_its_own_persons():
    with pytest.raises(kb.InputError, match="n_persons or design"):
        kb.BLIM(K9).identifiability(5, design=design("abcde", "abc"))
