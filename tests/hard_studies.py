"""Studies that are built to break contrasts, weighted intervals and the screen of items."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import kstbayes as kb
from kstbayes.posterior.contrasts import Contrast, list_default_contrasts
from kstbayes.spec.params import read_params
from tests.support import K9, K11, RATES, X_POLIM, X, by, in_booklets, letters, short_run, space

SKILLS = kb.SkillMap(by(letters(8), map(list, ("s", "s", "s", "t", "t", "t", "st", "st"))))
LOOSE_SKILLS = kb.SkillMap(by(letters(6), map(list, ("s", "s", "s", "st", "st", "su"))))
ABLER = by(K9.labels, (0.03, 0.07, 0.05, 0.1, 0.1, 0.15, 0.15, 0.1, 0.25))
CURVES = {"a": by(letters(8), np.linspace(0.8, 1.8, 8)), "b": by(letters(8), (0.5, -1, 1, 0, -0.5, 1.5, -1.5, 0.2))}


@dataclass
class Study:
    model: kb.Model
    params: dict
    sample: object  # as for simulate, or a function from a generator to responses
    change: Callable | None = None  # from the simulated table to the one that is read

    def data(self, seed):
        if callable(self.sample):
            return self.sample(np.random.default_rng(seed))
        data = self.model.simulate(self.params, self.sample, seed)
        return data if self.change is None else kb.Responses(self.change(data.to_frame()), group="group")

    def fit(self, seed, **options):
        with short_run():
            options = {"draws": 500, "chains": 2, "tune": 300, "cores": 1, "progressbar": False} | options
            return self.model.fit(self.data(seed), seed=seed, **options)

    def replicate(self, seed, **options):
        """For the summary and each usual contrast, whether the intervals hold the true values."""
        fit = self.fit(seed, **options)
        spec = fit._spec
        truth = read_params(spec, self.params)
        tables = {"estimate": fit.summary().loc[spec.labels].assign(truth=spec.values(truth))}
        for key in list_default_contrasts(spec):
            values = np.concatenate(list(Contrast(spec, *key).values(truth).values()))
            tables[key.title] = fit.contrast(key.first, key.second, between=key.between).assign(truth=values)
        rows = pd.concat(tables, names=["table"]).query("status != 'fixed'")
        return rows.assign(
            is_covered=rows.eval("lower - 1e-9 <= truth <= upper + 1e-9"),
            is_covered_ordinarily=rows.eval("ordinary_lower <= truth <= ordinary_upper"),
            width=rows["upper"] - rows["lower"],
        )


def two(first, second, name="pi"):
    return {name: {"one": first, "two": second}}


def equal_groups():
    return Study(kb.BLIM(K9), RATES | two(X["pi"], X["pi"]), 1000)


def unequal_groups():
    return Study(kb.BLIM(K9), RATES | two(X["pi"], ABLER), 2000)


def small_odd_group():
    """Borrowing strength pulls the 25 towards the others, from whom they differ much."""
    odd = by(K9.labels, (0.7, 0.1, 0.1, 0.1, 0, 0, 0, 0, 0))
    return Study(
        kb.BLIM(K9), RATES | {"pi": {"one": ABLER, "two": ABLER, "odd": odd}}, {"one": 300, "two": 300, "odd": 25}
    )


def ends_of_ridges():
    """Rates of 0 and empty states put the truth at the ends of the joint ridges."""
    rates = {"beta": RATES["beta"] | {"e": 0.0}, "eta": RATES["eta"] | {"a": 0.0}}
    return Study(kb.BLIM(K9), rates | two(by(K9.labels, (0.3, 0.2, 0, 0.1, 0.1, 0, 0.1, 0.1, 0.1)), ABLER), 2000)


def booklets_by_group():
    def change(table):
        first = table["group"] == "one"
        return pd.concat(
            [in_booklets(table[first], {"group", *"abcd"}), in_booklets(table[~first], {"group", *"bcde"})]
        )

    return Study(kb.BLIM(K9), RATES | two(X["pi"], ABLER), 2000, change)


def ridge_that_groups_remove():
    """One group leaves a ridge without a formula. Two remove it, but only if they differ, and these hardly do."""
    states = space("0000", "1000", "0100", "1111")
    return Study(
        kb.BLIM(states),
        {"beta": 0.1, "eta": 0.15}
        | two(by(states.labels, (0.3, 0.2, 0.2, 0.3)), by(states.labels, (0.28, 0.22, 0.2, 0.3))),
        2000,
    )


def rate_by_group():
    eta = {"one": RATES["eta"], "two": RATES["eta"] | {"a": 0.3, "c": 0.25}}
    return Study(kb.BLIM(K9, by_group=["eta[a]", "eta[c]"]), RATES | {"eta": eta} | two(X["pi"], ABLER), 2000)


def hidden_skills():
    model, rng = kb.DINA(LOOSE_SKILLS), np.random.default_rng(0)
    profiles = [by(model.profiles, rng.dirichlet(np.full(8, 2.0))) for _ in range(2)]
    return Study(model, {"beta": 0.1, "eta": 0.2} | two(*profiles, "pi_profile"), 1000)


def polytomous_groups():
    return Study(kb.PoLIM(K11), X_POLIM | two(X_POLIM["pi"], by(K11.labels, np.arange(1, 12) / 66)), 2000)


def learning_groups():
    return Study(kb.SLM(K9), RATES | two(by("abcde", (0.8, 0.7, 0.6, 0.5, 0.4)), 0.7, "g"), 1000)


def ability_groups():
    return Study(kb.IRT(letters(8)), CURVES | two(0.0, 0.4, "theta_mean") | two(1.0, 0.7, "theta_sd"), 800)


def paths(labels, forgetting):
    """Most persons stay or learn. A share `forgetting` of them may go anywhere."""
    rows = np.array([list(label) for label in labels], dtype=int)
    keeps = (rows[:, None] <= rows).all(axis=2) * (1 + 2 * np.eye(len(rows)))
    table = ((1 - forgetting) * keeps / keeps.sum(axis=1, keepdims=True) + forgetting / len(rows)) / len(rows)
    return {f"{labels[i]} -> {labels[k]}": share for (i, k), share in np.ndenumerate(table)}


def occasions():
    return Study(kb.Transition(kb.BLIM(K9), ["pre", "post"]), RATES | {"path": paths(K9.labels, 0.2)}, 1000)


def nobody_forgets():
    """The model allows forgetting, so the truth lies at the ends of all ridges."""
    return Study(kb.Transition(kb.BLIM(K9), ["pre", "post"]), RATES | {"path": paths(K9.labels, 0.0)}, 1000)


def few_forget():
    return Study(kb.Transition(kb.BLIM(K9), ["pre", "post"]), RATES | {"path": paths(K9.labels, 0.03)}, 1000)


def dropouts():
    """Those who scored low at first drop out more often."""
    model = kb.Transition(kb.DINA(SKILLS), ["pre", "post"])

    def change(table):
        score, post = table.filter(like="pre").sum(axis=1), table.filter(like="post").columns
        table[post] = table[post].mask((score < 4) & (np.arange(len(table)) % 3 > 0), axis=0)
        return table

    by_group = two(*(paths(model.model.profiles, share) for share in (0.0, 0.3)), "path_profile")
    return Study(model, {"beta": 0.1, "eta": 0.2} | by_group, 1000, change)


CONTRASTS = (
    equal_groups, unequal_groups, small_odd_group, ends_of_ridges, booklets_by_group, ridge_that_groups_remove,
    rate_by_group, hidden_skills, polytomous_groups, learning_groups, ability_groups, occasions, nobody_forgets,
    few_forget, dropouts,
)  # fmt: skip


def surveyed(rng, answer, n_schools, group_of, roles):
    """Able schools, and able pupils in each, are likelier to be sampled. Abilities are standard normal overall."""
    effects = rng.normal(0, 0.5, 100 * n_schools)
    school_chance = special.expit(2 * effects)
    sampled = rng.random(len(effects)) < school_chance / 50
    school = np.flatnonzero(sampled).repeat(40)
    theta = effects[school] + rng.normal(0, np.sqrt(0.75), len(school))
    pupil_chance = 0.2 + 0.6 * special.expit(2 * theta)
    table = pd.DataFrame({"school": school, "weight": 1 / (school_chance[school] * pupil_chance)})
    table["group"] = group_of(school)
    table = table.join(answer(theta, table["group"].to_numpy(), rng))
    kept = table[rng.random(len(school)) < pupil_chance]
    return kb.Responses(kept.drop(columns=list({"school", "weight", "group"} - set(roles.values()))), **roles)


SURVEY = {"weight": "weight", "cluster": "school"}


def from_states(structure, params, by_group):
    """Abler persons are in larger states, so that the population has exactly these probabilities."""

    def answer(theta, group, rng):
        state = np.empty(len(theta), dtype=int)
        for name, pi in by_group.items():
            state[group == name] = np.cumsum(pi)[:-1].searchsorted(special.ndtr(theta[group == name]))
        beta, eta = (np.array([params[x][q] for q in structure.items]) for x in ("beta", "eta"))
        success = np.where(structure.states[state], 1 - beta, eta)
        return pd.DataFrame((rng.random(success.shape) < success) * 1, columns=structure.items)

    return answer


def one_group(school):
    return np.full(len(school), "one")


def weighted_ridges():
    answer = from_states(K9, RATES, {"one": list(X["pi"].values())})
    return Study(kb.BLIM(K9), X, lambda rng: surveyed(rng, answer, 60, one_group, SURVEY))


def weighted_skills(n_schools=60):
    """The groups are kinds of school, so their contrast has a large design effect."""
    model, shares = kb.DINA(SKILLS), {"one": (0.3, 0.2, 0.2, 0.3), "two": (0.2, 0.2, 0.1, 0.5)}
    params = {"beta": dict.fromkeys(SKILLS.items, 0.1), "eta": dict.fromkeys(SKILLS.items, 0.2)}
    answer = from_states(model.structure, params, shares)
    profiles = {
        name: {model.classes[x][0]: p for x, p in zip(model.structure.labels, pi, strict=True)}
        for name, pi in shares.items()
    }

    def sample(rng):
        return surveyed(
            rng, answer, n_schools, lambda school: np.where(school % 2, "one", "two"), SURVEY | {"group": "group"}
        )

    return Study(model, params | {"pi_profile": profiles}, sample)


def few_schools():
    return weighted_skills(30)


def weighted_abilities():
    def answer(theta, group, rng):
        a, b = (np.array(list(CURVES[x].values())) for x in "ab")
        success = special.expit(a * ((theta + 0.3 * (group == "two"))[:, None] - b))
        return pd.DataFrame((rng.random(success.shape) < success) * 1, columns=list(letters(8)))

    def sample(rng):
        return surveyed(
            rng, answer, 60, lambda school: rng.choice(["one", "two"], len(school)), SURVEY | {"group": "group"}
        )

    return Study(kb.IRT(letters(8)), CURVES | two(0.0, 0.3, "theta_mean") | {"theta_sd": 1.0}, sample)


SURVEYS = (weighted_ridges, weighted_skills, few_schools, weighted_abilities)


def with_difference(study, name, item, size):
    """The second group's parameter of one item is higher by `size`."""
    values = (
        study.params[name]
        if isinstance(study.params[name], dict)
        else dict.fromkeys(study.model.items, study.params[name])
    )
    params = study.params | two(values, values | {item: values[item] + size}, name)
    return Study(study.model.replace(by_group=[f"{name}[{item}]"]), params, 2000)


def skills_in_groups():
    model = kb.DINA(SKILLS)
    shares = (by(model.profiles, own) for own in ((0.3, 0.2, 0.2, 0.3), (0.2, 0.2, 0.1, 0.5)))
    return Study(model, {"beta": 0.1, "eta": 0.2} | two(*shares, "pi_profile"), 2000)
