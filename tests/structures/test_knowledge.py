import itertools

import numpy as np
import pytest

import kstbayes as kb
from tests.support import K6, K9, random_structure, reference, shared, space, theory


def test_worked_examples():
    for example in theory("S1_S4_structures").values():
        found = kb.KnowledgeStructure(example["states"], example["items"])
        assert found.is_space == example["union_closed"]
        assert found.is_closed_under_intersection == example["intersection_closed"]
        assert found.is_well_graded == example["well_graded"]
        assert found.is_learning_space == example["learning_space"]
        assert list(found.forward_graded) == example["forward_graded"]
        assert list(found.backward_graded) == example["backward_graded"]
        assert [list(found.outer_fringe(state)) for state in found] == example["outer_fringe"]
        assert [list(found.inner_fringe(state)) for state in found] == example["inner_fringe"]


def test_prerequisites_give_the_running_examples_in_order():
    pairs = [("a", "c"), ("b", "c"), ("a", "d"), ("b", "d"), ("c", "e")]
    assert kb.KnowledgeStructure.from_prerequisites(pairs, "abcde").labels == K9.labels
    assert kb.KnowledgeStructure.from_prerequisites([("a", "c")], "abc").labels == K6.labels
    assert set(K9.prerequisites) == {*pairs, ("a", "e"), ("b", "e")}


def test_mutual_prerequisites_are_quasi_ordinal_only():
    twins = kb.KnowledgeStructure.from_prerequisites([("a", "b"), ("b", "a")], "abc")
    assert set(twins) == {"000", "001", "110", "111"}
    assert twins.is_quasi_ordinal and not twins.is_ordinal


@pytest.mark.parametrize(
    ("n", "expected"), [(2, [4, 3, 3]), (3, [45, 22, 19]), pytest.param(4, [2271, 485, 219], marks=pytest.mark.slow)]
)
def test_numbers_of_spaces(n, expected):
    empty, *inner, full = map("".join, itertools.product("01", repeat=n))
    structures = (
        space(empty, *kept, full) for size in range(len(inner) + 1) for kept in itertools.combinations(inner, size)
    )
    assert (
        np.sum([[1, s.is_learning_space, s.is_ordinal] for s in structures if s.is_space], axis=0).tolist() == expected
    )


@pytest.mark.parametrize("seed", range(25))
def test_properties_follow_their_definitions(seed):
    found = random_structure(np.random.default_rng(seed), 3 + seed % 3)
    sets = {frozenset(found.named(row)) for row in found.states}

    def has_tight_path(start, end):
        return start == end or any(start ^ {q} in sets and has_tight_path(start ^ {q}, end) for q in start ^ end)

    assert found.is_space == all(k | m in sets for k in sets for m in sets)
    assert found.is_closed_under_intersection == all(k & m in sets for k in sets for m in sets)
    assert found.is_well_graded == all(has_tight_path(k, m) for k in sets for m in sets)
    assert found.forward_graded == tuple(q for q in found.items if all(k | {q} in sets for k in sets))
    assert found.backward_graded == tuple(q for q in found.items if all(k - {q} in sets for k in sets))
    assert 2 ** len(found.label_swaps) == sum(all(k ^ swap in sets for k in sets) for swap in sets)
    if found.is_space:
        assert kb.KnowledgeStructure.from_basis(found.basis, found.items) == found


@pytest.mark.parametrize("n_items", [5, 64, 65, 150])
@pytest.mark.parametrize("is_ordinal", [False, True])
def test_a_basis_spans_exactly_its_unions(n_items, is_ordinal):
    rng = np.random.default_rng(n_items)
    for _ in range(10):
        small = random_structure(rng, 7).surmise_relation.T if is_ordinal else rng.random((7, 7)) < 0.3
        basis = np.vstack([small, np.ones(7, bool)])[:, rng.integers(7, size=n_items)]
        expected = {tuple(basis[list(chosen)].any(axis=0)) for chosen in itertools.product((False, True), repeat=8)}
        found = kb.KnowledgeStructure.from_basis(basis, range(n_items)).states
        assert len(found) == len(expected) and set(map(tuple, found.astype(bool))) == expected


def test_label_swaps():
    assert K9.label_swaps == ()
    assert K6.label_swaps == (("b",),)
    assert space("000", "111").label_swaps == (("a", "b", "c"),)
    assert len(kb.KnowledgeStructure.power_set("abcd").label_swaps) == 4


def test_cost_follows_states_not_items():
    items = [f"i{q}" for q in range(174)]
    chain = kb.KnowledgeStructure.from_prerequisites(itertools.pairwise(items), items)
    assert (len(chain), chain.forward_graded, chain.backward_graded) == (175, ("i0",), ("i173",))
    assert chain.is_ordinal
    assert kb.BLIM(chain).identifiability().deficit == 2


@pytest.mark.parametrize(
    ("states", "items", "message"),
    [
        (["10", "11"], "ab", "empty state 00 is missing"),
        (["00", "10"], "ab", "full state 11 is missing"),
        (["00", "10", "10", "11"], "ab", "10 stands in row 2 and again in row 3"),
        (["00", "12", "11"], "ab", "row 2 has the value '2' for 'b'"),
        (["00", "1", "11"], "ab", "'1' .number 2."),
        (["00", "11"], "aa", "repeated: 'a'"),
    ],
)
def test_bad_structures_are_refused(states, items, message):
    with pytest.raises(kb.InputError, match=message):
        kb.KnowledgeStructure(states, items)


def test_small_expert_bases_expand_to_their_counts():
    for file, entry in reference("expert_bases")["bases"].items():
        if entry["n_states"] < 10_000:
            assert len(kb.read_basis(shared("data", "expert_bases", file))) == entry["n_states"]
