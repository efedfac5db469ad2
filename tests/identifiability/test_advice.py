"""On random designs, the verdict advises nothing that is already done, and its advice has the stated effect."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from tests.support import q_matrix, random_learning_space, random_structure, space

SEEDS = range(36)
SHARING_ADVICE = "let the groups share"
ADDING_ADVICE = "is to add items"


@dataclass(frozen=True)
class Study:
    """A model, and a design with one person for each (group, items) pair in `booklets`."""

    model: kb.Model
    booklets: tuple

    def get_verdict(self, extra_booklets=(), **settings):
        booklets = [*self.booklets, *extra_booklets]
        frame = pd.DataFrame([dict.fromkeys(items, 1) for _, items in booklets], columns=list(self.model.spec.items))
        if booklets[0][0] is None:
            design = kb.Responses(frame)
        else:
            design = kb.Responses(frame.assign(group=[group for group, _ in booklets]), group="group")
        return self.model.replace(**settings).identifiability(design=design)

    def get_complete_rank(self):
        return self.get_verdict([(group, self.model.spec.items) for group, _ in self.booklets]).rank


def draw_model(rng, has_groups, has_occasions):
    item_count = 3 if has_occasions else 4
    match rng.integers(5):
        case 0 | 1:
            model = kb.BLIM(random_structure(rng, item_count))
        case 2:
            model = kb.SLM(random_learning_space(rng, item_count))
        case 3:
            model = kb.DINA(kb.SkillMap(q_matrix(" ".join(["10", "01", *rng.choice(["10", "11"], item_count - 2)]))))
        case _:
            model = kb.IRT("abcd"[:item_count], str(rng.choice(["1PL", "2PL"])))
    if has_groups and rng.random() < 0.4:
        name = "b" if isinstance(model, kb.IRT) else "eta"
        model = model.replace(by_group=[name if rng.random() < 0.3 else f"{name}[{rng.choice(model.items)}]"])
    return kb.Transition(model, ["pre", "post"]) if has_occasions else model


@cache
def draw_study(seed):
    """Return a study with 1 to 3 groups, 1 or 2 occasions and 1 or 2 booklets in each group, and its verdict."""
    rng = np.random.default_rng(seed)
    groups = [[None], ["x", "y"], ["x", "y", "z"]][seed % 3]
    model = draw_model(rng, has_groups=len(groups) > 1, has_occasions=seed % 4 == 0)
    columns = model.spec.items
    booklets = [
        (group, tuple(rng.permutation(columns)[: rng.integers(1, len(columns) + 1)].tolist()))
        for group in groups
        for _ in range(rng.integers(1, 3))
    ]
    study = Study(model, tuple(booklets))
    return study, study.get_verdict()


def list_advised_booklets(verdict):
    return [(group, verdict.give_together) for group in verdict.give_to_groups or [None] if verdict.give_together]


def format_verdict(verdict):
    return " ".join(verdict.sentences())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_advised_booklet_is_new_sufficient_and_minimal(seed):
    study, verdict = draw_study(seed)
    advised = list_advised_booklets(verdict)
    complete_rank = study.get_complete_rank()
    assert bool(advised) == (verdict.rank < complete_rank)
    assert study.get_verdict(advised).rank == complete_rank
    assert not advised or f"would give rank {complete_rank}," in format_verdict(verdict)
    for advised_group, advised_items in advised:
        assert not any(group == advised_group and set(advised_items) <= set(items) for group, items in study.booklets)
        assert study.get_verdict([entry for entry in advised if entry[0] != advised_group]).rank < complete_rank
    for omitted_item in verdict.give_together:
        shorter = [(group, set(items) - {omitted_item}) for group, items in advised]
        assert study.get_verdict(shorter).rank < complete_rank


@pytest.mark.parametrize("seed", SEEDS)
def test_advice_on_the_model_is_new_and_has_its_effect(seed):
    study, verdict = draw_study(seed)
    text = format_verdict(verdict)
    if verdict.remedy is not None:
        assert study.get_verdict(**verdict.remedy).is_identified
        assert bool(verdict.remedy) != verdict.is_identified
    if SHARING_ADVICE in text:
        assert study.get_verdict(by_group=[]).deficit < verdict.deficit
        assert "cannot remove" not in format_verdict(study.get_verdict(by_group=[]))
    if ADDING_ADVICE in text:
        assert not study.model.identifiability().is_identified


@pytest.mark.parametrize(
    "phrase", ["persons answer", "in group", "in each of the groups", "the same persons", SHARING_ADVICE, ADDING_ADVICE]
)
def test_the_random_designs_reach_each_kind_of_advice(phrase):
    assert any(phrase in format_verdict(draw_study(seed)[1]) for seed in SEEDS)


def test_unlinked_groups_are_told_which_group_must_answer_which_item():
    study = Study(kb.IRT("uvwxyz", "1PL"), (("A", "uvw"), ("B", "xyz")))
    verdict = study.get_verdict()
    (item,) = verdict.give_together
    expected_group = "B" if item in "uvw" else "A"
    assert f"To close that, have some persons in group {expected_group} answer {item}." in verdict.sentences()


def test_sharing_is_not_advised_where_only_the_design_is_at_fault():
    """No person answers items of both skills, so their joint distribution is open whatever the groups share."""
    model = kb.DINA(kb.SkillMap(q_matrix("10 10 10 01 01 01")), by_group=["eta[a]"])
    study = Study(model, tuple((group, items) for group in "xy" for items in ("abc", "def")))
    assert SHARING_ADVICE not in format_verdict(study.get_verdict())


def test_advice_across_occasions_names_the_items_of_each_occasion():
    """Different persons at the two occasions give the margins of the paths. One pair of responses gives the rest."""
    model = kb.Transition(kb.BLIM(space("000", "111")), ["pre", "post"])
    columns = model.spec.items
    verdict = Study(model, ((None, columns[:3]), (None, columns[3:]))).get_verdict()
    first_item, second_item = (column[-1] for column in verdict.give_together)
    expected = f"answer {first_item} at occasion pre, and the same persons {second_item} at occasion post."
    assert expected in format_verdict(verdict)


def test_one_group_among_many_suffices_to_link_the_last():
    """Item a links 21 groups. One more shares no item with them, and a single common item would link it."""
    booklets = [(f"g{index}", "a" + "".join(pair)) for index, pair in enumerate(itertools.combinations("bcdefgh", 2))]
    study = Study(kb.IRT("abcdefghxyz", "1PL"), (*booklets, ("unlinked", "xyz")))
    assert len(study.get_verdict().give_to_groups) == 1
