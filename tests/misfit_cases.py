"""Simulated studies in which an item misfits, groups are equal, or the assumed form of the population is false."""

import numpy as np
import pandas as pd
from scipy import special

import kstbayes as kb
from tests.hard_studies import SKILLS

SLIP = 0.1
GUESS = 0.15
DINA = kb.DINA(SKILLS)
OCCASIONS = {name: {item: f"{item}_{name}" for item in SKILLS.items} for name in ("pre", "post")}
WITHOUT_FORGETTING = kb.Transition(DINA, OCCASIONS, forgetting=False)


def simulate_responses(rng, profiles, guess=GUESS):
    """Return responses to `SKILLS` from (person, skill) `profiles`; `guess` may differ by person and item."""
    is_mastered = np.column_stack([profiles[:, [0, 0, 0, 1, 1, 1]], *[profiles.all(axis=1)] * 2])
    is_correct = rng.random(is_mastered.shape) < np.where(is_mastered, 1 - SLIP, guess)
    return pd.DataFrame(is_correct.astype(int), columns=list(SKILLS.items))


def simulate_groups(seed, shares, group_size, guess_of_last_group=GUESS):
    """Return groups g0, g1, ... with these shares of each skill. Item a has its own guessing rate in the last."""
    rng = np.random.default_rng(seed)
    group = np.arange(len(shares)).repeat(group_size)
    guess = np.full((len(group), len(SKILLS.items)), GUESS)
    guess[group == group.max(), 0] = guess_of_last_group
    frame = simulate_responses(rng, rng.random((len(group), 2)) < np.array(shares)[group, None], guess)
    return kb.Responses(frame.assign(group=[f"g{index}" for index in group]), group="group")


def simulate_occasions(seed, person_count, gain_rate, loss_rate):
    """Return a table for `OCCASIONS`. Half of the persons have each skill at first."""
    rng = np.random.default_rng(seed)
    before = rng.random((person_count, 2)) < 0.5
    after = rng.random(before.shape) < np.where(before, 1 - loss_rate, gain_rate)
    tables = [simulate_responses(rng, before).add_suffix("_pre"), simulate_responses(rng, after).add_suffix("_post")]
    return pd.concat(tables, axis=1)


def simulate_wrong_q_row(seed, person_count=1000):
    """Return a model in which item a needs skill t, and responses in which it needs s."""
    rng = np.random.default_rng(seed)
    rows = {item: list(strategies[0]) for item, strategies in SKILLS.strategies.items()} | {"a": ["t"]}
    return kb.DINA(kb.SkillMap(rows)), simulate_responses(rng, rng.random((person_count, 2)) < 0.5)


def simulate_covariate(seed, person_count, compute_logit):
    """Return responses with a covariate x on nine levels, on which the log odds of both skills depend."""
    rng = np.random.default_rng(seed)
    x = np.resize(np.linspace(-2, 2, 9), person_count)
    shares = special.expit(compute_logit(x))
    frame = simulate_responses(rng, rng.random((person_count, 2)) < shares[:, None])
    return kb.Responses(frame.assign(x=x), covariates=["x"]), shares.mean()
