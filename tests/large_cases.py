"""Models with very many states, and answers to them."""

import itertools

import numpy as np
import pandas as pd

import kstbayes as kb

RATES = {"beta": 0.1, "eta": 0.1}


def fifteen_skills(n_persons=1000, n_skills=15):
    """Each skill has an item of its own, and two with others. The skills correlate by 0.5 on the latent scale."""
    rng, eye = np.random.default_rng(0), np.eye(n_skills, dtype=int)
    q = np.vstack([eye, eye + np.roll(eye, 1, axis=1), eye + np.roll(eye, 3, axis=1) + np.roll(eye, 7, axis=1)])
    table = pd.DataFrame(q, [f"q{n}" for n in range(len(q))], [f"s{n}" for n in range(n_skills)])
    profiles = rng.normal(size=(n_persons, 1)) + rng.normal(size=(n_persons, n_skills)) > -0.5
    mastered = profiles @ q.T == q.sum(axis=1)
    return table, pd.DataFrame((mastered ^ (rng.random(mastered.shape) < 0.1)) * 1, columns=table.index)


def chains(n_chains=5, length=9, n_persons=2000):
    """Independent chains of items; by default they have 100,000 states, all equally likely."""
    items = [[f"{'abcdefgh'[chain]}{place}" for place in range(length)] for chain in range(n_chains)]
    pairs = [pair for own in items for pair in itertools.pairwise(own)]
    model = kb.BLIM(kb.KnowledgeStructure.from_prerequisites(pairs, itertools.chain(*items)))
    return model, model.simulate(RATES | {"pi": 1 / len(model.structure)}, n_persons, seed=0)
