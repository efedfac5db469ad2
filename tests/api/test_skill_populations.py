"""Independent and higher-order skills, against the models that they borrow from and against sums by hand."""

import itertools

import numpy as np
import pytest

import kstbayes as kb
from tests.hard_studies import LOOSE_SKILLS, SKILLS
from tests.support import DENSE_Q, K9, RATES, X, by, responses, skill_map

DATA = kb.BLIM(K9).simulate(X, 200, seed=0)
CURVES = {"a": by("abcde", (0.5, 1, 1.5, 2, 2.5)), "b": by("abcde", (-1, -0.5, 0, 0.5, 0.2))}


def test_with_one_skill_for_each_item_they_are_the_slm_and_kst_irt():
    skills, g = kb.SkillMap.identity(K9), {"g": by("abcde", (0.8, 0.7, 0.6, 0.5, 0.4))}
    for form, own, other, theirs in (
        ("independent", g, kb.SLM(K9), RATES | g),
        ("higher-order", CURVES, kb.KSTIRT(K9), CURVES | {"c": RATES["eta"], "d": RATES["beta"]}),
    ):
        model = kb.DINA(skills, K9.prerequisites, population=form)
        assert model.log_likelihood(DATA, RATES | own) == pytest.approx(other.log_likelihood(DATA, theirs), abs=1e-6)
        assert model.identifiability().rank == other.identifiability().rank


def test_persons_are_classified_as_by_free_profiles_with_those_probabilities():
    g, free = by("stuvw", (0.8, 0.7, 0.6, 0.5, 0.4)), kb.DINA(DENSE_Q)
    chances = [(1 - p, p) for p in g.values()]
    profiles = by(map("".join, itertools.product("01", repeat=5)), map(np.prod, itertools.product(*chances)))
    ours = kb.DINA(DENSE_Q, population="independent").classify(DATA, RATES | {"g": g})
    theirs = free.classify(DATA, RATES | {"pi_profile": profiles})
    for kind in ("states", "items", "skills"):
        np.testing.assert_allclose(getattr(ours, kind), getattr(theirs, kind), atol=1e-12)
    assert "assumption of independent skills" in repr(ours).replace("\n", " ")


def test_what_only_the_form_decides_is_named():
    """Nothing shows skill t in those who lack s, so only independence says how many of them have it."""
    skills = kb.SkillMap(by("abcdef", map(list, ("s", "s", "s", "st", "st", "st"))))
    verdict = kb.DINA(skills, population="independent").identifiability()
    assert verdict.is_identified and not kb.DINA(skills).identifiability().is_identified
    assert set(verdict.rests_on_assumption) == {"g[s]", "g[t]", "skill[t]", "pi_profile[00]", "pi_profile[01]"}
    assert kb.DINA(SKILLS, population="independent").identifiability().rests_on_assumption == []
    assert kb.DINA(SKILLS, population="higher-order").identifiability().unidentified == ["a[s]", "a[t]", "b[s]", "b[t]"]


def test_refusals():
    rungs = kb.PolytomousSkillMap({"p": [{}, {"s": 1}, {"s": 2}]}, {"s": 3})
    for make, message in (
        (lambda: kb.CBLIM(rungs, population="independent"), "two levels"),
        (lambda: kb.DINA(SKILLS, ["00", "11"], population="higher-order"), "must be a learning space"),
        (lambda: kb.DINA(SKILLS, population="normal"), "'higher-order'"),
        (lambda: kb.DINA(SKILLS, population="independent").induced_blim(), "not free"),
        (lambda: kb.Transition(kb.DINA(LOOSE_SKILLS, population="higher-order"), ["pre", "post"]), "gain-loss"),
    ):
        with pytest.raises(kb.InputError, match=message):
            make()


@pytest.mark.thorough
def test_on_ecpe_higher_order_skills_predict_as_well_as_free_ones_and_independent_ones_do_not():
    fits = {
        form: kb.DINA(skill_map("ecpe"), population=form).fit(responses("ecpe"), seed=1, progressbar=False)
        for form in ("free", "independent", "higher-order")
    }
    elpd = kb.compare(fits)["elpd"]
    assert all(fit.convergence.converged for fit in fits.values())
    assert elpd["independent"] + 100 < elpd["higher-order"] == pytest.approx(elpd["free"], abs=15)


def test_rates_can_differ_by_group_while_slopes_are_tied():
    answers = DATA.to_frame()
    data = kb.Responses(answers.assign(group=np.arange(len(answers)) % 2), group="group")
    for model in (kb.KSTIRT(K9), kb.IRT(K9.items, "3PL"), kb.DINA(DENSE_Q, population="higher-order")):
        rate = "eta[b]" if isinstance(model, kb.DINA) else "c[b]"
        shared, own = (model.replace(tied=["a"], by_group=keys).spec.bind(data)[0] for keys in (None, [rate]))
        assert own.n_parameters == shared.n_parameters + 1
