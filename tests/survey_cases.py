"""Clustered and weighted samples in which few clusters bear on some quantity."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

import kstbayes as kb

MODEL = kb.DINA(kb.SkillMap({item: ["s"] for item in "abcd"}))
SLIP, GUESS = 0.1, 0.15
CLUSTER_SD = 0.8  # of the log odds of mastery, whose mean is 0; the intraclass correlation is 0.13


def simulate_clusters(rng, sizes):
    """Return the responses and the `school` of persons in clusters of these sizes."""
    school = np.repeat(np.arange(len(sizes)), sizes)
    has_skill = rng.random(len(school)) < special.expit(rng.normal(0, CLUSTER_SD, len(sizes)))[school]
    is_correct = rng.random((len(school), 4)) < np.where(has_skill[:, None], 1 - SLIP, GUESS)
    return pd.DataFrame(is_correct * 1, columns=list("abcd")).assign(school=school)


@dataclass
class SurveyCase:
    """`truth` holds the targeted labels, and `contrast` the two groups whose skills differ by 0."""

    simulate: Callable
    truth: dict = field(default_factory=lambda: {"skill[s]": 0.5, "beta[a]": SLIP})
    contrast: tuple | None = None
    is_slow: bool = False


def build_cluster_case(sizes):
    return SurveyCase(lambda rng: kb.Responses(simulate_clusters(rng, sizes), cluster="school"))


def build_covariate_case(treated_count):
    def simulate(rng):
        frame = simulate_clusters(rng, [50] * 20)
        frame["treated"] = (frame["school"] < treated_count) * 1
        return kb.Responses(frame, cluster="school", covariates=["treated"])

    return SurveyCase(simulate, {"effect[treated, s]": 0.0, "skill[s]": 0.5}, is_slow=True)


def build_group_case(cluster_count):
    """Group x has 20 clusters, and group z has `cluster_count`."""

    def simulate(rng):
        frame = simulate_clusters(rng, [50] * (20 + cluster_count))
        return kb.Responses(
            frame.assign(group=np.where(frame["school"] < 20, "x", "z")), cluster="school", group="group"
        )

    return SurveyCase(simulate, {"skill[x, s]": 0.5, "skill[z, s]": 0.5}, ("x", "z"))


def simulate_two_person_group(rng):
    frame = simulate_clusters(rng, [1] * 1002).drop(columns="school")
    frame = frame.assign(weight=rng.uniform(0.5, 1.5, 1002), group=np.repeat(list("xyz"), [500, 500, 2]))
    return kb.Responses(frame, weight="weight", group="group")


CASES = {
    "30 equal clusters": build_cluster_case([30] * 30),
    "30 unequal clusters": build_cluster_case(np.geomspace(5, 100, 30).round().astype(int)),
    "7 clusters": build_cluster_case([50] * 7),
    "5 clusters": build_cluster_case([50] * 5),
    "a cluster of 30%": build_cluster_case([300] + [35] * 20),
    "a cluster of 64%": build_cluster_case([640] + [40] * 9),
    "a group of 1 cluster": build_group_case(1),
    "a group of 3 clusters": build_group_case(3),
    "a group of 2 persons": SurveyCase(
        simulate_two_person_group, {"skill[x, s]": 0.5, "skill[z, s]": 0.5}, ("x", "y"), is_slow=True
    ),
    "1 of 20 treated": build_covariate_case(1),
    "3 of 20 treated": build_covariate_case(3),
    "10 of 20 treated": build_covariate_case(10),
}
