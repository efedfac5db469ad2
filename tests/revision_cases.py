"""Studies of 1000 persons in which an item, a row of the Q-matrix or a prerequisite is wrong in a known way."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import kstbayes as kb
from tests.support import K9, K11, X_POLIM, by, in_booklets, letters, q_matrix, short_run

N = 1000
Q3 = q_matrix("100 010 001 100 010 001 110 011 101 111 110 011")
Q5 = q_matrix(
    "10000 01000 00100 00010 00001 10000 01000 00100 00010 00001 "
    "11000 01100 00110 00011 10001 10100 01010 00101 11100 00111"
)


def quick_fit(model, data, seed):
    with short_run():
        return model.fit(data, seed=seed, draws=250, cores=1, progressbar=False, tune=300, thin=1)


def rates(rng, items):
    return {"beta": by(items, rng.uniform(0.05, 0.2, len(items))), "eta": by(items, rng.uniform(0.05, 0.2, len(items)))}


def correlated_profiles(rng, n_skills):
    """Skills that correlate by 0.5 on the latent scale."""
    return (rng.normal(size=(N, 1)) + rng.normal(size=(N, n_skills)) > rng.uniform(-0.5, 0.5, n_skills)) * 1


def with_errors(rng, mastered, items):
    """`mastered` may be a share of the way from guessing to mastery."""
    own = pd.DataFrame(rates(rng, items))
    success = own["eta"].to_numpy() + mastered * (1 - own.sum(axis=1)).to_numpy()
    return pd.DataFrame((rng.random(success.shape) < success) * 1, columns=list(items))


def skill_answers(rng, q, rule="DINA"):
    share = correlated_profiles(rng, q.shape[1]) @ q.to_numpy().T / q.sum(axis=1).to_numpy()
    return with_errors(rng, {"DINA": share == 1, "DINO": share > 0, "ACDM": share}[rule], q.index)


def random_order(rng, n_items=8):
    pairs = [pair for pair in itertools.combinations(letters(n_items), 2) if rng.random() < 0.3]
    return kb.KnowledgeStructure.from_prerequisites(pairs, letters(n_items))


def state_answers(rng, space, concentration=None):
    pi = None if concentration is None else rng.dirichlet(np.full(len(space), concentration))
    return with_errors(rng, space.states[rng.choice(len(space), N, p=pi)], space.items)


# Items. Each case gives a model, its answers, and the bad items.


def _irt(rng, bad=False):
    theta, items = rng.normal(size=(N, 1)), letters(12)
    success = special.expit(rng.uniform(0.8, 2, 12) * (theta - rng.uniform(-1.5, 1.5, 12)))
    if bad:  # the weakest succeed too, as when a distractor attracts only those who know a little
        success[:, 0] = special.expit(0.7 * theta[:, 0] + 0.8 * (theta[:, 0] ** 2 - 1))
    return kb.IRT(items), pd.DataFrame((rng.random(success.shape) < success) * 1, columns=list(items)), ["a"] * bad


def _wrong_row(rng):
    given, item = Q3.copy(), rng.integers(len(Q3))
    given.iloc[item] = other_row(rng, Q3, item)
    return kb.DINA(given), skill_answers(rng, Q3), [Q3.index[item]]


def _copied(rng):
    frame = skill_answers(rng, Q3)
    return kb.DINA(Q3), frame.assign(g=frame["h"].where(rng.random(N) < 0.3, frame["g"])), ["g", "h"]


def _reversed(rng):
    frame, item = state_answers(rng, space := random_order(rng)), letters(8)[rng.integers(8)]
    while sum(item in pair for pair in space.prerequisites) < 2:  # without prerequisites nothing can contradict it
        frame, item = state_answers(rng, space := random_order(rng)), letters(8)[rng.integers(8)]
    return kb.BLIM(space), frame.assign(**{item: 1 - frame[item]}), [item]


def _misplaced(rng):
    """The structure takes the second easiest of a chain's items for the hardest."""
    truth, given = (
        kb.KnowledgeStructure.from_prerequisites(itertools.pairwise(order), letters(8))
        for order in ("abcdefgh", "acdefghb")
    )
    return kb.BLIM(given), state_answers(rng, truth), ["b"]


def _stop_rule(rng):
    frame = skill_answers(rng, Q3)
    return kb.DINA(Q3), frame.mask(np.outer(frame[["a", "b"]].sum(axis=1) == 0, np.arange(12) >= 9)), []


def _rare_states(rng):
    return kb.BLIM(space := random_order(rng)), state_answers(rng, space, 0.2), []


def _extreme_items(rng):
    params = {"beta": by(Q3.index, [0.003, 0.6] * 6), "eta": by(Q3.index, [0.9, 0.003] * 3 + [0.1] * 6)}
    return kb.DINA(Q3), kb.DINA(Q3).simulate(params | {"pi_profile": 1 / 8}, N, rng.integers(2**31)), []


ITEMS = {
    "K9": lambda rng: (kb.BLIM(K9), state_answers(rng, K9), []),
    "DINA, 12 items": lambda rng: (kb.DINA(Q3), skill_answers(rng, Q3), []),
    "DINA, 20 items": lambda rng: (kb.DINA(Q5), skill_answers(rng, Q5), []),
    "booklets": lambda rng: (kb.DINA(Q3), in_booklets(skill_answers(rng, Q3), "abcdefgh", "efghijkl", "abcdijkl"), []),
    "stop rule": _stop_rule,
    "rare states": _rare_states,
    "extreme items": _extreme_items,
    "PoLIM": lambda rng: (kb.PoLIM(K11), kb.PoLIM(K11).simulate(X_POLIM, N, rng.integers(2**31)), []),
    "2PL": _irt,
    "wrong row": _wrong_row,
    "copied answers": _copied,
    "reversed": _reversed,
    "misplaced": _misplaced,
    "U-shaped": lambda rng: _irt(rng, bad=True),
}


def item_replicate(name, seed):
    model, data, bad = ITEMS[name](np.random.default_rng(seed))
    fit = quick_fit(model, data, seed)
    flagged = set(fit.check().evidence.table.query("misfit").index)
    found = {"named": bool(flagged & set(bad)) if bad else np.nan, "another flagged": bool(flagged - set(bad))}
    return found | {
        "M2 rejects": np.heaviside(0.05 - fit.m2().p, 0),
        "persons": fit.person_fit().table["misfit"].mean(),
    }


# Rows of the Q-matrix.


def other_row(rng, q, item):
    """With one skill added, dropped or exchanged."""
    while True:
        row = q.iloc[item].to_numpy().copy()
        row[rng.choice(len(row), rng.integers(1, 3), replace=False)] ^= 1
        if row.any() and abs(row.sum() - q.iloc[item].sum()) < 2:
            return row


class Rows(NamedTuple):
    q: Any
    truth: str = "DINA"
    model: Any = kb.DINA
    n_wrong: int = 1
    booklets: tuple = ()


ROWS = {
    "DINA, 3 skills": Rows(Q3),
    "DINA, 5 skills": Rows(Q5),
    "three wrong rows": Rows(Q5, n_wrong=3),
    "DINO": Rows(Q3, "DINO", kb.DINO),
    "G-DINA": Rows(Q3, "ACDM", kb.GDINA),
    "booklets": Rows(Q3, booklets=("abcdefgh", "efghijkl", "abcdijkl")),
    "no wrong row": Rows(Q5, n_wrong=0),
    "DINA for additive items": Rows(Q3, "ACDM", n_wrong=0),
}


def row_replicate(name, seed):
    case, rng = ROWS[name], np.random.default_rng(seed)
    given, wrong = case.q.copy(), rng.choice(len(case.q), case.n_wrong, replace=False)
    for item in wrong:
        given.iloc[item] = other_row(rng, case.q, item)
    frame = skill_answers(rng, case.q, case.truth)
    table = quick_fit(case.model(given), in_booklets(frame, *case.booklets or [list(frame)]), seed).check_skills().table
    is_right = table["suggested"] == pd.Series(
        [tuple(case.q.columns[row == 1]) for row in case.q.to_numpy()], table.index
    )
    was_wrong = np.isin(np.arange(len(table)), wrong)
    return {
        "repaired": is_right[was_wrong].mean(),
        "right rows changed": table["changed"][~was_wrong].mean(),
        "decided": table["decided"].mean(),
        "decided and wrong": (table["decided"] & ~is_right).mean(),
    }


# Prerequisites. Each case gives a model, its answers, and the true prerequisites.


def _with_added(rng, space, number):
    for _ in range(number):
        known = set(space.prerequisites)
        free = [pair for pair in itertools.permutations(space.items, 2) if {pair, pair[::-1]}.isdisjoint(known)]
        added = [free[rng.integers(len(free))]] if free else []
        space = kb.KnowledgeStructure.from_prerequisites([*space.prerequisites, *added], space.items)
    return space


def _order(added=0, dropped=0, concentration=None, space=None):
    def case(rng):
        truth = space or random_order(rng)
        kept = [pair for pair in truth.prerequisites if rng.random() >= dropped]
        given = _with_added(rng, kb.KnowledgeStructure.from_prerequisites(kept, truth.items), added)
        return kb.BLIM(given), state_answers(rng, truth, concentration), truth.prerequisites

    return case


def _hierarchy(rng):
    truth = kb.DINA(Q3, [("s", "t")])
    data = truth.simulate(rates(rng, Q3.index) | {"pi_profile": 1 / 6}, N, rng.integers(2**31))
    return kb.DINA(Q3, [[], [("s", "t"), ("t", "u")], [("u", "s")]][rng.integers(3)]), data, [("s", "t")]


PAIRS = {
    "K9": _order(space=K9),
    "K9, one too many": _order(added=1, space=K9),
    "chain": _order(space=kb.KnowledgeStructure.from_prerequisites(itertools.pairwise("abcdef"), "abcdef")),
    "8 items": _order(),
    "one too many": _order(added=1),
    "three too many": _order(added=3),
    "half are missing": _order(dropped=0.5),
    "both": _order(added=1, dropped=0.5),
    "uneven states": _order(added=1, concentration=1.0),
    "skills": _hierarchy,
}


def pair_replicate(name, seed):
    model, data, true = PAIRS[name](np.random.default_rng(seed))
    table = quick_fit(model, data, seed).check_prerequisites().table
    is_true, verdict = table.index.isin(true), table["verdict"]
    return {
        "pairs": len(table),
        "refuted": (verdict == "refuted").sum(),
        "wrongly refuted": (verdict[is_true] == "refuted").sum(),
        "supported": (verdict == "supported").sum(),
        "wrongly supported": (verdict[~is_true] == "supported").sum(),
        "wrong in the model": table["in_structure"][~is_true].sum(),
        "of those refuted": (verdict[~is_true & table["in_structure"]] == "refuted").sum(),
    }
