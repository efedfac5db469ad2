import itertools

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests.support import DENSE_Q, K9, K11, K11_SKILLS, letters, reference, skill_map, theory


def test_several_strategies():
    example = theory("S5_multi_strategy")
    found = kb.SkillMap(example["clauses"], example["skills"])
    assert {p: found.problem_function(p) for p in example["problem_function"]} == example["problem_function"]


def test_two_skill_models_for_k9():
    example = theory("S6_densified_Q")
    assert ["".join(map(str, row)) for row in DENSE_Q.to_frame().to_numpy()] == example["Q"]
    dense = kb.DINA(DENSE_Q)
    assert {state: sorted(members) for state, members in dense.classes.items()} == example["classes"]
    assert set(kb.DINO(DENSE_Q).structure) == set(example["disjunctive_states"])
    hierarchy = kb.DINA(kb.SkillMap.identity(K9), K9.prerequisites)
    assert hierarchy.is_equivalent(dense) and dense.is_equivalent(kb.BLIM(K9))
    assert not dense.is_equivalent(kb.DINO(DENSE_Q))


@pytest.mark.parametrize("seed", range(8))
def test_both_skill_models_induce_any_ordinal_space(seed):
    rng = np.random.default_rng(seed)
    pairs = [pair for pair in itertools.combinations(letters(6), 2) if rng.random() < 0.3]
    ordinal = kb.KnowledgeStructure.from_prerequisites(pairs, letters(6))
    assert kb.SkillMap.densified(ordinal).delineate().structure == ordinal
    assert kb.SkillMap.identity(ordinal).delineate(ordinal).structure == ordinal


@pytest.mark.parametrize("name", ["probability", "ecpe", "fraction_strategies", "fraction_subtraction"])
def test_delineation_matches_pks(name):
    for file, entry in reference(name)["delineate"].items():
        if file == "skill_function_unedited.csv":
            with pytest.raises(kb.InputError, match="need no skill.*'T01'"):
                skill_map(name, file[:-4])
            continue
        found = skill_map(name, file[:-4]).delineate()
        assert found.class_sizes == entry["class_sizes"]
        assert {k: sorted(v) for k, v in found.classes.items()} == {k: sorted(v) for k, v in entry["classes"].items()}


def test_competence_may_be_a_list_a_hierarchy_or_a_structure():
    two = kb.SkillMap({"a": ["s"], "b": ["t"]})
    reordered = kb.CompetenceStructure(["00", "01", "11"], ["t", "s"])
    for competence in (["00", "10", "11"], [(0, 0), (1, 0), (1, 1)], [("s", "t")], reordered):
        assert set(kb.DINA(two, competence).profiles) == {"00", "10", "11"}


def test_a_chain_of_forty_skills_fits_and_forty_free_skills_are_refused():
    skills = [f"s{k}" for k in range(40)]
    long = kb.SkillMap({f"{skill}_{j}": [skill] for skill in skills for j in range(2)})
    with pytest.raises(kb.SizeError, match="40 free skills: 1,099,511,627,776"):
        kb.DINA(long)
    model = kb.DINA(long, itertools.pairwise(skills))
    data = model.simulate({"beta": 0.1, "eta": 0.1, "pi_profile": 1 / 41}, 400, seed=0)
    summary = model.fit(data, seed=0, progressbar=False).summary()
    assert len(model.profiles) == 41
    assert summary.loc["skill[s20]", "mean"] == pytest.approx(20 / 41, abs=0.08)


def test_messages_name_the_item_or_skill():
    q = pd.DataFrame({"s": [1, 0], "t": [0, 0]}, index=["a", "b"])
    with pytest.raises(kb.InputError, match="need no skill.*'b'"):
        kb.SkillMap(q)
    with pytest.raises(kb.InputError, match="No item needs.*'t'"):
        kb.SkillMap(q.assign(s=1))
    with pytest.raises(kb.InputError, match="missing: 'b'; unknown: 'c'"):
        kb.DINA(q.assign(t=1)).fit(pd.DataFrame({"a": [1], "c": [0]}))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("100 010 001 110 101 011", [True, True, True]),
        ("10 10 01 01", [True, False, True]),
        ("10 10 10 11 11 11", [False, True, True]),
        ("10 01 11 11", [True, True, False]),
    ],
)
def test_gu_xu_conditions(rows, expected):
    q = pd.DataFrame([list(row) for row in rows.split()], index=list(letters(len(rows.split()))))
    assert list(kb.DINA(q).identifiability().gu_xu.values()) == expected
    assert kb.DINA(q, ["0" * q.shape[1], "1" * q.shape[1]]).identifiability().gu_xu is None


def test_polytomous_skill_map_gives_k11():
    example = theory("S8_polytomous_skill_map")
    needs = {
        item: [[s for s, digit in zip("stuvwx", row, strict=True) if digit == "1"] for row in rows]
        for item, rows in example["requirements_by_level"].items()
    }
    found = kb.PolytomousSkillMap(needs, "stuvwx")
    assert found.delineate().structure == K11
    assert found.delineate().class_sizes == dict(zip(example["states"], example["class_sizes"], strict=True))
    assert found.problem_function(example["profile"]) == example["state"]


def test_polytomous_skills():
    found = kb.PolytomousSkillMap({"p": [{}, {"s": 1}, {"s": 2, "t": 1}], "q": [{}, {"s": 2}]}, {"s": 3, "t": 2})
    assert found.delineate().classes == {"00": ["00", "01"], "10": ["10", "11"], "11": ["20"], "21": ["21"]}


def test_levels_without_a_greatest_one():
    fork = kb.PolytomousSkillMap({"q": {"x": [], "y": ["s1"], "z": ["s2"]}}, ["s1", "s2"], [("x", "y"), ("x", "z")])
    with pytest.raises(kb.InputError, match="'q' has no greatest level for profile 11"):
        fork.delineate()
    assert set(fork.delineate(["00", "10", "01"]).structure) == {"0", "1", "2"}
    for case in theory("S10_label_dependence")["cases"]:
        assert {profile: fork.dina_rule("q", profile, case["labels"]) for profile in case["ideal"]} == case["ideal"]


CHOICE = kb.PolytomousSkillMap(
    {"mc": {"A": ["s"], "B": ["t"], "C": ["s", "t"]}, "sum": [[], ["s"]]}, "st", {"mc": "nominal"}
)
NUMBERS = {"A": 1, "B": 2, "C": 3, 0: 0, 1: 1}


def test_the_dina_rule_gives_0_where_no_level_is_reached():
    assert [CHOICE.dina_rule("mc", profile, NUMBERS) for profile in ("00", "10", "01", "11")] == ["0", "A", "B", "C"]
    assert CHOICE.dina_rule("mc", "00", {"A": 1, "B": 0, "C": 2}) == "B"
    assert CHOICE.dina_rule("sum", "10", NUMBERS) == CHOICE.dina_rule("sum", "10", {"mc": NUMBERS}) == "1"
    with pytest.raises(kb.InputError, match="reaches no level"):
        CHOICE.delineate()
    for numbers, message in (
        ({"A": 1, "B": 2}, "no number for the level 'C'"),
        (NUMBERS | {"B": 1}, "the same number"),
    ):
        with pytest.raises(kb.InputError, match=message):
            CHOICE.dina_rule("mc", "11", numbers)


def test_the_dina_rule_delineates_a_structure():
    found = CHOICE.delineate(numbers=NUMBERS)
    assert found.structure.levels["mc"] == ("0", "A", "B", "C")
    assert found.structure.order["mc"] == [("0", "A"), ("0", "B"), ("0", "C")]
    assert found.classes == {"00": ["00"], "20": ["01"], "11": ["10"], "31": ["11"]}
    assert CHOICE.delineate(numbers=NUMBERS | {"C": 1, "A": 3}).classes["11"] == ["10", "11"]
    assert K11_SKILLS.delineate(numbers={0: 0, 1: 1, 2: 2}).classes == K11_SKILLS.delineate().classes
    fork = kb.PolytomousSkillMap({"q": {"x": [], "y": ["s1"], "z": ["s2"]}}, ["s1", "s2"], "nominal")
    for case in theory("S10_label_dependence")["cases"]:
        classes = fork.delineate(numbers=case["labels"]).classes
        assert {profile: "xyz"[int(state)] for state, own in classes.items() for profile in own} == case["ideal"]


def test_a_hierarchy_of_polytomous_skills():
    skills = kb.PolytomousSkillMap({"p": [{}, {"s": 1}, {"s": 2, "t": 1}]}, {"s": 3, "t": 2})
    for competence, expected in (
        ([("s", "t")], {"00", "10", "20", "11", "21"}),
        ([(("s", 2), "t")], {"00", "10", "20", "21"}),
        ([(0, 0), (2, 1)], {"00", "21"}),
        (kb.PolytomousStructure(["00", "12"], "ts"), {"00", "21"}),
    ):
        assert set(skills.delineate(competence).competence) == expected
    with pytest.raises(kb.InputError, match="'u'"):
        skills.delineate([("s", "u")])


@pytest.mark.parametrize(
    "text",
    [
        "item,level,s,t\np,1,1,0\np,2,2,1\nq,1,0,1\n",
        "Level;Item;s;t\n2;p;2;1\n1;q;;1\n1;p;1;\n",
        "item,level,s,t\np,0,0,0\np,1.0,1,0\np,2,2.0,1\nq,0,0,0\nq,1,0,1\n",
    ],
)
def test_a_q_matrix_with_levels(text, tmp_path):
    (tmp_path / "q.csv").write_text(text)
    skills = kb.read_skill_map(tmp_path / "q.csv", polytomous=True)
    expected = {"p": {"0": {}, "1": {"s": "1"}, "2": {"s": "2", "t": "1"}}, "q": {"0": {}, "1": {"t": "1"}}}
    assert skills.requirements == expected and skills.skill_levels == {"s": ("0", "1", "2"), "t": ("0", "1")}
    kb.write_csv(skills.to_frame(), tmp_path / "again.csv")
    assert kb.read_skill_map(tmp_path / "again.csv", polytomous=True).requirements == expected
    with pytest.raises(kb.InputError, match="polytomous=True"):
        kb.read_skill_map(tmp_path / "q.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,level,s,t\np,1,1,0\np,2,0,1\n", "lacks something that level '1' needs"),
        ("item,level,s,t\np,1,1,0\np,3,1,1\n", "levels 1 and 3, but none between"),
        ("item,level,s,t\np,1,1,0\np,,1,1\n", "a level of its own"),
        ("item,s,t\np,1,0\np,1,1\n", "a level of its own"),
        ("item,s,t\np,1,0\nq,3,1\n", "no row needs its level '2'"),
        ("item,level,s\np,partial,1\np,full,2\n", "Add a row below it"),
    ],
)
def test_an_ambiguous_q_matrix_with_levels(text, message, tmp_path):
    (tmp_path / "q.csv").write_text(text)
    with pytest.raises(kb.InputError, match=message):
        kb.read_skill_map(tmp_path / "q.csv", polytomous=True)


def test_prerequisites_between_levels_give_k11():
    pairs = [
        (("q1", 1), ("q3", 1)),
        (("q2", 1), ("q3", 1)),
        (("q1", 1), ("q4", 1)),
        (("q2", 1), ("q4", 1)),
        (("q3", 1), ("q5", 1)),
    ]
    assert kb.PolytomousStructure.from_prerequisites(pairs, {"q1": 2, "q2": 2, "q3": 2, "q4": 2, "q5": 3}) == K11
    assert K11.outer_fringe("11101") == ("q4", "q5")


def test_levels_of_a_structure_compare_as_numbers():
    structure = kb.PolytomousStructure([["0.00", "0"], ["2.50", "0"], ["2.50", "2.5"]], "ab", levels=[0, 2.5])
    assert structure.states.tolist() == [[0, 0], [1, 0], [1, 1]]
