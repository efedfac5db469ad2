import itertools

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.arrays import take
from kstbayes.ranks.flat import FlatDirections
from kstbayes.spec.params import write_params
from tests.support import (
    DENSE_Q,
    FLAT,
    K6,
    K9,
    K11,
    enumerated,
    letters,
    random_learning_space,
    random_structure,
    reference,
    space,
    structure,
    theory,
)

SETS = "doignon_falmagne7 endm probability chess fraction_strategies fraction_subtraction ecpe small_structures"


def rates_in(verdict):
    return {label for label in verdict.unidentified if not label.startswith("pi")}


@pytest.mark.parametrize("name", SETS.split())
def test_reference_ranks(name):
    for file, entry in reference(name)["structures"].items():
        states, exact = structure(name, file[:-4]), entry["exact_rank"]
        verdict = kb.BLIM(states).identifiability()
        assert [list(states.forward_graded), list(states.backward_graded)] == [
            entry["forward_graded"],
            entry["backward_graded"],
        ]
        assert (verdict.n_parameters, verdict.rank, verdict.deficit) == (
            entry["n_parameters"],
            exact["rank"],
            exact["deficit"],
        )
        assert verdict.unexplained == exact["deficit_after_fixing_graded_rates"]
        assert rates_in(verdict) == {f"{rate}[{q}]" for rate in ("beta", "eta") for q in exact[f"{rate}_in_null_space"]}
        assert ("is not identified" in repr(verdict)) == (exact["deficit"] > 0)
        assert len(verdict.remedy.get("fixed", {})) == verdict.deficit
        assert kb.BLIM(states, **verdict.remedy).identifiability().deficit == 0


def test_ranks_that_gradedness_does_not_explain():
    for case in theory("R4_ranks"):
        if "states" in case:
            states = space(*case["states"])
        else:
            chains = [[f"{c}_{k}" for k in range(length)] for c, length in enumerate(case["chain_lengths"])]
            pairs = [pair for chain in chains for pair in itertools.pairwise(chain)]
            states = kb.KnowledgeStructure.from_prerequisites(pairs, itertools.chain(*chains))
        model = kb.BLIM(states)
        verdict = model.identifiability()
        assert (verdict.n_parameters, verdict.rank, len(model.trade_offs)) == (
            case["free_parameters"],
            case["rank"],
            case["graded_moves"],
        )
        if "Q" in case:
            dina = kb.DINA(pd.DataFrame(map(list, case["Q"]), index=list(states.items))).identifiability()
            assert (dina.n_parameters, dina.rank) == (case["dina_free_parameters"], case["rank"])


def test_densified_model_by_cause():
    verdict = kb.DINA(DENSE_Q).identifiability()
    assert (verdict.n_parameters, verdict.rank, verdict.remedy) == (41, 14, None)
    assert verdict.causes == {"trade-offs": 4, "profiles of one state": 23, "unexplained": 0}


@pytest.mark.parametrize(
    ("model", "expected"),
    [(kb.PoLIM(K11), (24, 17)), (kb.PoLIM(K11, "monotonicity"), (24, 17)), (kb.SLM(K9), (15, 12))],
)
def test_polim_and_slm(model, expected):
    verdict = model.identifiability()
    assert (verdict.n_parameters, verdict.rank, verdict.unexplained) == (*expected, 0)
    assert model.replace(**verdict.remedy).identifiability().deficit == 0


def test_fixed_effects_deficits():
    example = theory("I7_fixed_effects_deficits")
    for link, key in (("logit", "logistic"), ("probit", "probit")):
        for name, deficit in example[key].items():
            model = kb.IRT("abcd", name.split()[0], link, "fixed", fixed={"a": 1.3} if "equal" in name else None)
            verdict = model.identifiability(8)
            # Fixing the slopes, rather than finding them equal, removes the dilation.
            assert (verdict.deficit, verdict.unexplained) == (deficit - ("equal" in name), 0), name
            assert model.replace(**verdict.remedy).identifiability().deficit == 0
    assert [
        kb.IRT("abcd", family, ability="fixed", tied=["a"]).identifiability().deficit for family in ("3PL", "4PL")
    ] == [3, 4]
    for family in ("1PL-G", "1PL-S", "1PL-GS"):
        for states in (K6, space("000", "100", "110", "111")):
            assert kb.KSTIRT(states, family, ability="fixed").identifiability().deficit == 1
    assert kb.IRT("abcd", "3PL", ability="fixed").identifiability(n_persons=1).rank == 4


@pytest.mark.parametrize(
    ("family", "enough"), [("2PL", 3), ("1PL-G", 3), ("1PL-S", 3), ("1PL-GS", 4), ("3PL", 4), ("4PL", 5)]
)
def test_items_needed_under_random_abilities(family, enough):
    assert kb.IRT(letters(enough), family).identifiability().deficit == 0
    assert kb.IRT(letters(enough - 1), family).identifiability().deficit > 0


@pytest.mark.parametrize("seed", range(45))
def test_exact_rank_against_the_jacobian_of_all_patterns(seed):
    rng = np.random.default_rng(seed)
    labels = [f"{rate}[{q}]" for rate in ("beta", "eta") for q in "abcd"]
    rng.shuffle(labels)
    constraints = {"fixed": dict.fromkeys(labels[: seed % 2], 0.1), "tied": [labels[2:4], labels[4:7]][: seed // 3 % 3]}
    if seed % 3 == 0:
        model = kb.BLIM(random_structure(rng, 4), priors=FLAT, **constraints)
    elif seed % 3 == 1:
        model = kb.SLM(random_learning_space(rng, 4), **constraints)
    else:
        rows = [row for row in itertools.product(range(3), range(2), range(3)) if rng.random() < 0.4]
        model = kb.PoLIM(kb.PolytomousStructure(rows, "abc", {"a": 3, "b": 2, "c": 3}), priors=FLAT)
    spec = model.spec
    point = take(spec.draw_prior(rng, 1), 0)
    start = spec.coordinates(point)

    def probabilities(at):
        return enumerated(write_params(spec, spec.at(at)), model.structure).ravel()

    # A five-point stencil is exact for these polynomials, of degree at most 4 in each coordinate.
    stencil = {-2: 1, -1: -8, 1: 8, 2: -1}
    jacobian = np.array(
        [sum(w * probabilities(start + k * h) for k, w in stencil.items()) for h in 0.01 * np.eye(len(start))]
    )
    singular = np.linalg.svd(jacobian, compute_uv=False)
    deficit = len(start) - (singular > 1e-11 * singular[0]).sum()
    assert model.identifiability().deficit == deficit == len(FlatDirections.at(spec, point).basis)


def test_the_remedy_keeps_existing_constraints():
    model = kb.BLIM(K9, fixed={"beta[a]": 0.1}, tied=[["beta[d]", "beta[e]"]])
    verdict = model.identifiability()
    assert (verdict.deficit, verdict.unexplained, verdict.remedy["fixed"]["beta[a]"]) == (3, 1, 0.1)
    assert kb.BLIM(K9, **verdict.remedy).identifiability().is_identified


def test_verdict_prints_as_text_and_escaped_html():
    verdict = kb.BLIM(kb.KnowledgeStructure(K6.labels, ["<b>", "x", "y"])).identifiability()
    assert "11 free parameters and rank 7" in repr(verdict)
    assert "eta[&lt;b&gt;]" in verdict._repr_html_() and "<b>" not in verdict._repr_html_()
