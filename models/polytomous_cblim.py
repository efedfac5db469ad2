"""The CBLIM for items or skills with several levels, in plain PyMC."""

import itertools

import numpy as np
import pymc as pm

from models.polim import polim


def polytomous_cblim(responses, needs, profiles=None, items=None, concentration=1.0):
    """Build the model, with the skill profiles summed out.

    needs: for each item, (level, skill) of the least skill levels, from the item's lowest level up.
    profiles: (profile, skill) of levels; by default all up to the highest that is needed.
    The Dirichlet prior is on the induced states, and is even within each state's class of profiles.
    """
    if profiles is None:
        profiles = list(itertools.product(*(range(most + 1) for most in np.vstack(needs).max(axis=0))))
    profiles = np.asarray(profiles, dtype=int)
    # A profile takes the highest level whose needs it meets.
    ideal = [[max(u for u, row in enumerate(own) if (profile >= row).all()) for own in needs] for profile in profiles]
    states, state_of_profile = np.unique(ideal, axis=0, return_inverse=True)

    # The likelihood sees a profile only through its state, so this is the PoLIM on those states.
    with polim(responses, states, items, concentration=concentration) as model:
        model.add_coord("profile", ["".join(map(str, profile)) for profile in profiles])
        pm.Deterministic("pi_profile", (model["pi"] / np.bincount(state_of_profile))[state_of_profile], dims="profile")
    return model
