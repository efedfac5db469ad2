"""Simulated studies for the predictive check: correct models under many designs, and models with a known misfit.

Each case maps a random generator to a `Study`.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import kstbayes as kb
from tests import revision_cases
from tests.revision_cases import Q3, with_errors
from tests.support import K6, K9, X_SLM, X, in_booklets, letters, short_run

BOOKLETS = ("abcdefgh", "efghijkl", "abcdijkl")


class Study(NamedTuple):
    model: Any
    data: Any
    misfit_items: tuple[str, ...] = ()


def fit_briefly(study, seed=0):
    with short_run():
        return study.model.fit(study.data, seed=seed, chains=2, draws=200, tune=200, thin=1, cores=1, progressbar=False)


def simulate_dina(rng, abilities, q_matrix=Q3):
    """Return DINA responses of persons whose skills depend on their `abilities`."""
    skill_count = q_matrix.shape[1]
    thresholds = rng.uniform(-0.5, 0.5, skill_count)
    profiles = abilities[:, None] + rng.normal(size=(len(abilities), skill_count)) > thresholds
    is_mastered = profiles @ q_matrix.to_numpy().T == q_matrix.sum(axis=1).to_numpy()
    return with_errors(rng, is_mastered, q_matrix.index)


def simulate_2pl(rng, abilities):
    success = special.expit(rng.uniform(0.8, 2, 12) * (abilities[:, None] - rng.uniform(-1.5, 1.5, 12)))
    return pd.DataFrame((rng.random(success.shape) < success) * 1, columns=list(letters(12)))


def copy_responses(rng, frame, source, target, share=0.3):
    """Return `frame` with a locally dependent pair: `share` of the persons give `target` the response to `source`."""
    return frame.assign(**{target: frame[source].where(rng.random(len(frame)) < share, frame[target])})


# Missingness mechanisms, for the twelve items a to l.


def apply_stop_rule(frame, error_count=3):
    """End the test after `error_count` consecutive incorrect responses."""
    has_stopped = (frame.T.rolling(error_count).sum() == 0).cummax().shift(fill_value=False).T
    return frame.mask(has_stopped)


def apply_multistage_routing(frame):
    """Give the items a to c to everybody, and one of three modules by their score."""
    module = np.digitize(frame[list("abc")].sum(axis=1), [1, 3])
    is_given = np.array([[item in "abc" + items for item in frame] for items in ("def", "ghi", "jkl")])
    return frame.where(is_given[module])


def make_dina_study(rng, person_count=1000, observe=lambda frame: frame, pair=()):
    frame = simulate_dina(rng, rng.normal(size=person_count))
    frame = copy_responses(rng, frame, *pair) if pair else frame
    return Study(kb.DINA(Q3), observe(frame), tuple(pair))


def make_booklet_study(rng, person_count=1000, ability_gap=0.0, pair=()):
    """The mean abilities of the three booklets' takers are `-ability_gap`, 0 and `ability_gap`."""
    abilities = rng.normal(size=person_count) + ability_gap * (np.arange(person_count) % 3 - 1)
    frame = simulate_dina(rng, abilities)
    frame = copy_responses(rng, frame, *pair) if pair else frame
    return Study(kb.DINA(Q3), in_booklets(frame, *BOOKLETS), tuple(pair))


def make_sparse_booklet_study(rng):
    """Many item pairs with small cell counts."""
    q_matrix = pd.concat([Q3] * 4).set_axis([f"q{index}" for index in range(48)])
    frame = simulate_dina(rng, rng.normal(size=400), q_matrix)
    item_blocks = np.split(q_matrix.index.to_numpy(), 4)
    booklets = [[*item_blocks[index - 1], *item_blocks[index]] for index in range(4)]
    return Study(kb.DINA(q_matrix), in_booklets(frame, *booklets))


def make_skipping_study(rng, person_count):
    """An incorrect response to a makes skipping d and e a little more likely."""
    frame = kb.BLIM(K9).simulate(X, person_count, rng.integers(2**31)).to_frame()
    is_skipped = rng.random(person_count) < np.where(frame["a"] == 0, 0.4, 0.25)
    return Study(kb.BLIM(K9), frame.mask(np.outer(is_skipped, frame.columns.isin(["d", "e"]))))


def make_occasion_study(rng, dropout_slope=0.0):
    """The log odds of dropping out fall by `dropout_slope` with each correct response at the first occasion."""
    model = kb.Transition(kb.BLIM(K6), ["pre", "post"])
    before = rng.integers(len(K6), size=1000)
    after = np.where(rng.random(1000) < 0.5, before, rng.integers(len(K6), size=1000))
    states = np.hstack([K6.states[before], K6.states[after]])
    frame = pd.DataFrame(states ^ (rng.random(states.shape) < 0.1), columns=model.spec.items).astype(float)
    score = frame.iloc[:, :3].sum(axis=1)
    frame.loc[rng.random(1000) < special.expit(-0.8 - dropout_slope * (score - 1.5)), frame.columns[3:]] = np.nan
    return Study(model, frame)


def make_group_study(rng):
    """Three groups with different abilities, one of which has five persons."""
    group = np.repeat([0, 1, 2], [600, 395, 5])
    frame = simulate_dina(rng, rng.normal(size=1000) + 0.7 * group)
    return Study(kb.DINA(Q3), kb.Responses(frame.assign(group=group), group="group"))


def make_cluster_study(rng, cluster_count, copied_share=0.5, has_weights=False, booklets=("abcdefghijkl",), pair=()):
    """Classmates share half the variance of their abilities, and `copied_share` of them copy one's responses.

    Every person's responses still follow the model.
    """
    school = np.sort(np.arange(1000) % cluster_count)
    abilities = (rng.normal(size=cluster_count)[school] + rng.normal(size=1000)) / np.sqrt(2)
    frame = simulate_dina(rng, abilities)
    frame = copy_responses(rng, frame, *pair) if pair else frame
    sources = np.where(rng.random(1000) < copied_share, np.searchsorted(school, school), np.arange(1000))
    frame = in_booklets(frame.iloc[sources].reset_index(drop=True), *booklets)
    weight = rng.lognormal(0, 0.5 * has_weights, cluster_count)[school]
    data = kb.Responses(frame.assign(school=school, weight=weight), cluster="school", weight="weight")
    return Study(kb.DINA(Q3), data, tuple(pair))


def make_informative_weight_study(rng):
    """Persons who answer a and d differently, which is rare, are undersampled six times and weighted up."""
    frame = simulate_dina(rng, rng.normal(size=2400))
    probability = np.where(frame["a"] == frame["d"], 0.6, 0.1)
    sample = frame.assign(weight=1 / probability)[rng.random(len(frame)) < probability]
    return Study(kb.DINA(Q3), kb.Responses(sample, weight="weight"))


def make_family_study(rng, model, params=None, person_count=500):
    """Without `params`, they are drawn from the prior."""
    seed = rng.integers(2**31)
    return Study(model, model.simulate(params or model.draw_params(seed), person_count, seed))


def make_revision_study(rng, name):
    model, data, misfit_items = revision_cases.ITEMS[name](rng)
    return Study(model, data, tuple(misfit_items))


def make_2pl_study(rng, observe=lambda frame: frame):
    return Study(kb.IRT(letters(12)), observe(simulate_2pl(rng, rng.normal(size=500))))


CORRECT = {
    "BLIM": partial(make_revision_study, name="K9"),
    "BLIM, rare states": partial(make_revision_study, name="rare states"),
    "SLM": partial(make_family_study, model=kb.SLM(K9), params=X_SLM),
    "PoLIM": partial(make_revision_study, name="PoLIM"),
    "G-DINA": partial(make_family_study, model=kb.GDINA(Q3)),
    "DINA, extreme error rates": partial(make_revision_study, name="extreme items"),
    "50 persons": partial(make_dina_study, person_count=50),
    "30,000 persons": partial(make_dina_study, person_count=30_000),
    "booklets, 48 items, 400 persons": make_sparse_booklet_study,
    "unequal booklets": partial(make_booklet_study, person_count=3000, ability_gap=0.25),
    "stop after three errors": partial(make_dina_study, observe=apply_stop_rule),
    "stop after three errors, 100 persons": partial(make_dina_study, person_count=100, observe=apply_stop_rule),
    "multistage routing": partial(make_dina_study, observe=apply_multistage_routing),
    "weakly selective skipping": partial(make_skipping_study, person_count=2000),
    "occasions, selective dropout": partial(make_occasion_study, dropout_slope=1.0),
    "groups": make_group_study,
    "50 clusters, weights, booklets": partial(
        make_cluster_study, cluster_count=50, has_weights=True, booklets=BOOKLETS
    ),
    "10 clusters": partial(make_cluster_study, cluster_count=10),
    "informative weights": make_informative_weight_study,
}
CORRECT_BY_NUTS = {
    "2PL": make_2pl_study,
    "2PL, multistage routing": partial(make_2pl_study, observe=apply_multistage_routing),
    "KST-IRT": partial(make_family_study, model=kb.KSTIRT(K9, "1PL-GS")),
}
MISFITTING = {
    "dependent pair, booklets": partial(make_booklet_study, pair="dh"),
    "dependent pair, unequal booklets": partial(make_booklet_study, ability_gap=0.25, pair="dh"),
    "dependent pair, booklets, clusters, weights": partial(
        make_cluster_study, cluster_count=50, copied_share=0, has_weights=True, booklets=BOOKLETS, pair="gh"
    ),
    "dependent pair, stop rule": partial(make_dina_study, observe=apply_stop_rule, pair="dh"),
    "wrong Q-row": partial(make_revision_study, name="wrong row"),
    "reversed item": partial(make_revision_study, name="reversed"),
}
CASES = CORRECT | CORRECT_BY_NUTS | MISFITTING


def run_check(name, seed):
    """Return the study of the case `name`, and the check of its fit."""
    study = CASES[name](np.random.default_rng(seed))
    return study, fit_briefly(study, seed).check()
