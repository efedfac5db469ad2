"""Studies built to make intervals miss: empty and rare states, booklets, boundaries, wrong priors and abilities."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import kstbayes as kb
from kstbayes.spec.params import read_params
from tests.support import K9, K11, X_POLIM, X, by, in_booklets, letters, q_matrix, short_run, space


@dataclass(frozen=True)
class Case:
    """`watched` holds the labels that the case is aimed at. `observe` removes the answers that were not given."""

    model: kb.Model
    params: dict
    n_persons: int
    watched: list[str]
    observe: Callable = lambda frame: frame

    def data(self, seed):
        return self.observe(
            self.model.simulate(self.params, self.n_persons, seed=seed).to_frame().astype(float, errors="ignore")
        )

    def truth(self):
        spec = self.model.spec
        return pd.Series(spec.values(read_params(spec, self.params)), spec.labels)

    def replicate(self, seed, **options):
        """The summary of a default fit, with the true values and whether each is covered."""
        with short_run():
            fit = self.model.fit(self.data(seed), seed=seed, progressbar=False, **options)
        rows = fit.summary().join(self.truth().rename("truth"), how="inner").query("status != 'fixed'")
        return rows.assign(
            is_covered=rows["truth"].between(rows["lower"], rows["upper"]),
            is_covered_ordinarily=rows["truth"].between(rows["ordinary_lower"], rows["ordinary_upper"]),
            has_converged=fit.convergence.converged,
        )


@dataclass(frozen=True, kw_only=True)
class AbilityCase(Case):
    """Logistic items, answered by persons whose abilities have mean 0 but follow `abilities`, a SciPy distribution."""

    abilities: object
    scale: tuple = (0.0, 1.0)  # the model's origin and unit, in theirs

    def _mastery(self, theta):
        a, b = (pd.Series(self.params.get(name, 1.0), self.model.items).to_numpy() for name in "ab")
        return expit(a * ((theta[:, None] - self.scale[0]) / self.scale[1] - b))

    def data(self, seed):
        rng, guess = np.random.default_rng(seed), self.params.get("c", 0.0)
        success = guess + (1 - guess) * self._mastery(self.abilities.sample(self.n_persons, rng=rng))
        return pd.DataFrame((rng.random(success.shape) < success).astype(int), columns=self.model.items)

    def truth(self):
        mastery = self._mastery(self.abilities.icdf((np.arange(4000) + 0.5) / 4000)).mean(axis=0)
        truth = super().truth()
        truth[[f"mastery[{item}]" for item in self.model.items]] = mastery
        return truth[~truth.index.str.startswith("theta_bend")]


def labels(kinds, entries):
    return [f"{kind}[{entry}]" for kind in kinds.split() for entry in entries]


def empty_states():
    """The rank is full only thanks to two states that nobody is in."""
    blocks = ["".join(digit * 3 for digit in digits) for digits in itertools.product("01", repeat=3)]
    pi = {a + rest: (0.9 if a == "1" else 0.1) / 6 for rest in blocks[:1] + blocks[3:] for a in "01"}
    pi |= {"0" + blocks[1]: 0.0, "1" + blocks[2]: 0.0}
    return Case(kb.BLIM(space(*pi)), {"beta": 0.05, "eta": 0.05, "pi": pi}, 1000, ["eta[a]", "mastery[a]"])


def disjoint_pairs():
    """Rank 9 of 13 under this design."""
    model, params = kb.BLIM(space("000000", "111111")), {"beta": 0.02, "eta": 0.3, "pi": 0.5}
    return Case(model, params, 6000, ["beta[a]", "eta[a]"], lambda frame: in_booklets(frame, "ab", "cd", "ef"))


def one_skill_per_booklet():
    """Nothing is known of the skills' joint distribution."""
    booklets = {skill: [skill + number for number in "123"] for skill in "stu"}
    model = kb.DINA(kb.SkillMap({item: [skill] for skill, items in booklets.items() for item in items}))
    pi = dict.fromkeys(["010", "001", "101", "011"], 0.005) | {"000": 0.28, "100": 0.1, "110": 0.1, "111": 0.5}
    params, watched = {"beta": 0.1, "eta": 0.1, "pi_profile": pi}, ["pi_profile[000]", "pi_profile[111]"]
    return Case(model, params, 900, watched, lambda frame: in_booklets(frame, *booklets.values()))


def unanswered_item():
    pi = dict.fromkeys(K9.labels, 0.1) | {"11000": 0.01, "11010": 0.01, "11100": 0.19, "11110": 0.29}
    params = {"beta": 0.05, "eta": 0.05, "pi": pi}
    return Case(kb.BLIM(K9), params, 2000, ["mastery[c]"], lambda frame: in_booklets(frame, "abde"))


def tight_prior():
    """The prior is sure of rates near 0.2, and they are 0.02."""
    priors = dict.fromkeys(("beta", "eta"), kb.priors.Beta(40, 160))
    model = kb.BLIM(space("000000", "111000", "111111"), priors=priors)
    return Case(model, {"beta": 0.02, "eta": 0.02, "pi": 1 / 3}, 1000, ["beta[a]"])


def inner_bounds():
    """Every state probability ranges widely, and no closed form says how far."""
    params = {"beta": 0.25, "eta": 0.25, "g": by("abcdefg", [0.9, 0.1, 0.9, 0.1, 0.9, 0.1, 0.9])}
    return Case(kb.SLM(kb.KnowledgeStructure.power_set("abcdefg")), params, 500, ["pi[1010101]"])


def stop_rule():
    """Who fails the first two items is spared the last two."""

    def observe(frame):
        frame.loc[(frame["a"] == 0) & (frame["b"] == 0), ["e", "f"]] = np.nan
        return frame

    model = kb.BLIM(space("000000", "110000", "111100", "111111"))
    return Case(model, {"beta": 0.1, "eta": 0.15, "pi": 0.25}, 600, ["eta[e]"], observe)


def rates_of_zero():
    """No equal-tailed interval holds a value on the boundary."""
    params = {"beta": by("abcdef", (0, 0.1, 0.1, 0.1, 0, 0)), "eta": by("abcdef", (0, 0.1, 0, 0.1, 0.1, 0)), "pi": 0.25}
    watched = [*labels("beta", "aef"), *labels("eta", "acf")]
    return Case(kb.BLIM(space("000000", "110000", "111100", "111111")), params, 300, watched)


def rates_far_from_the_prior():
    """Two items are mostly guessed and one mostly slipped, and there are few persons."""
    params = {"beta": by("abcdefgh", (0.05, 0.05, 0.1, 0.1, 0.1, 0.1, 0.1, 0.7)), "pi": 1 / 3}
    params["eta"] = by("abcdefgh", (0.75, 0.6, 0.1, 0.1, 0.1, 0.1, 0.1, 0.05))
    watched = ["eta[a]", "eta[b]", "beta[h]", "mastery[a]"]
    return Case(kb.BLIM(space("00000000", "11110000", "11111111")), params, 80, watched)


def rare_skills():
    """Few persons lack one skill or have another, so some rates rest on a handful."""
    model = kb.DINA(kb.SkillMap({skill + number: [skill] for skill in "stu" for number in "123"}))
    pi = {"000": 0.01, "010": 0.02, "100": 0.47, "110": 0.47, "111": 0.025, "101": 0.005, "001": 0.0, "011": 0.0}
    watched = ["eta[s1]", "beta[u1]", "skill[s]", "skill[u]", *labels("pi_profile", ["101", "011"])]
    return Case(model, {"beta": 0.1, "eta": 0.15, "pi_profile": pi}, 400, watched)


def rare_among_many_states():
    """Of 64 states, six hold nearly everybody; four hold one to six persons, and the rest nobody."""
    states = ["".join(2 * digit for digit in digits) for digits in itertools.product("01", repeat=6)]
    rare = by([states[i] for i in (5, 21, 40, 58)], (0.002, 0.004, 0.008, 0.012))
    pi = dict.fromkeys(states, 0.0) | dict.fromkeys([states[i] for i in (0, 32, 48, 56, 60, 63)], 0.974 / 6) | rare
    watched = [*labels("pi", [*rare, states[1], states[48]]), "mastery[a]"]
    return Case(kb.BLIM(space(*states)), {"beta": 0.1, "eta": 0.15, "pi": pi}, 500, watched)


def level_never_confused():
    """A PoLIM in which the highest and the lowest level of an item are never taken for each other."""
    error = X_POLIM["error"] | {"q5": [[0.85, 0.15, 0], [0.1, 0.7, 0.2], [0, 0.2, 0.8]]}
    return Case(kb.PoLIM(K11), X_POLIM | {"error": error}, 400, ["error[q5, 0, 2]", "error[q5, 2, 0]"])


def skill_levels_at_their_bounds():
    """Of the profiles that give one state, only one occurs, so each skill lies at an end of its bounds."""
    needs = {"q1": (1, 0), "q2": (1, 0), "q3": (0, 1), "q4": (2, 1)}
    rungs = {item: [{}, by("st", own)] for item, own in needs.items()}
    skills = kb.PolytomousSkillMap(rungs | {"q5": [{}, {"s": 1, "t": 1}, {"s": 2, "t": 1}]}, {"s": 3, "t": 2})
    profiles = by(("00", "01", "10", "11", "20", "21"), (0.3, 0.02, 0.0, 0.2, 0.18, 0.3))
    params = {"error": X_POLIM["error"], "pi_profile": profiles}
    return Case(kb.CBLIM(skills), params, 600, labels("skill", ["s, 0", "s, 1", "s, 2", "t"]))


def rare_independent_skill():
    """One skill is rare, another all but universal, and the third is seen only together with the rare one."""
    skills = kb.SkillMap(by(letters(9), map(list, ("s", "s", "s", "t", "t", "t", "su", "su", "su"))))
    params = {"beta": 0.1, "eta": 0.2, "g": by("stu", (0.08, 0.97, 0.5))}
    return Case(kb.DINA(skills, population="independent"), params, 400, labels("skill", "stu"))


def steep_higher_order_skills():
    """The skills go together far more than the prior expects."""
    skills = kb.SkillMap(by(letters(9), map(list, ("s", "s", "t", "t", "u", "u", "st", "tu", "su"))))
    params = {"beta": 0.1, "eta": 0.2, "a": by("stu", (6, 4, 1)), "b": by("stu", (-0.5, 0.3, 0))}
    return Case(kb.DINA(skills, population="higher-order"), params, 600, labels("skill a", "stu"))


def successes(rows, function):
    """For each item of a Q-matrix, a function of the share of its skills that a profile has."""
    return {
        item: {"".join(own): function(own.count("1") / size) for own in itertools.product("01", repeat=size)}
        for item, size in rows.sum(axis=1).items()
    }


THREE_SKILLS = q_matrix("100 100 010 010 001 001 110 101 011 111")


def gdina_of_dina_items():
    """All but one of each item's success probabilities are equal, so the truth lies on many restrictions at once."""
    params = {"success": successes(THREE_SKILLS, lambda share: 0.85 if share == 1 else 0.15), "pi_profile": 1 / 8}
    return Case(
        kb.GDINA(THREE_SKILLS), params, 1000, labels("success", ["j, 000", "j, 110", "j, 111", "g, 00", "g, 10"])
    )


def gdina_of_a_large_dina_item():
    """The same with fifteen equal probabilities."""
    rows = q_matrix("1000 0100 0010 0001 " * 3 + "1111")
    params = {"success": successes(rows, lambda share: 0.85 if share == 1 else 0.15), "pi_profile": 1 / 16}
    return Case(
        kb.GDINA(rows), params, 1000, labels("success", ["m, 0000", "m, 1000", "m, 1100", "m, 1110", "m, 1111"])
    )


def gdina_with_rare_profiles():
    """The skills are all but ordered, so some success probabilities rest on a handful of persons, or on nobody."""
    pi = {"000": 0.3, "100": 0.2, "110": 0.2, "111": 0.27, "010": 0.02, "101": 0.01, "001": 0.0, "011": 0.0}
    params = {"success": successes(THREE_SKILLS, lambda share: 0.1 + 0.8 * share**2), "pi_profile": pi}
    return Case(kb.GDINA(THREE_SKILLS), params, 500, labels("success", ["j, 010", "j, 011", "h, 01", "g, 01"]))


def gdina_on_a_ridge():
    """Only two items need the second skill, and the truth lies near an end of the ridges that this leaves."""
    rows = q_matrix("10 10 10 01 11")
    params = {
        "success": successes(rows, lambda share: 0.02 + 0.93 * share),
        "pi_profile": by(("00", "10", "01", "11"), (0.4, 0.3, 0.1, 0.2)),
    }
    return Case(kb.GDINA(rows), params, 1000, ["skill[t]", "success[d, 0]", "success[e, 01]"])


def additive_rules_without_an_effect():
    """The last skill of each item with several adds nothing."""
    success = successes(THREE_SKILLS, lambda share: 0.15 + 0.7 * share)
    success |= {item: {key: 0.2 + 0.6 * int(key[0]) for key in success[item]} for item in "ghij"}
    model = kb.GDINA(THREE_SKILLS, rule=by("ghij", ("ACDM", "LLM", "RRUM", "ACDM")))
    watched = labels("success", ["g, 10", "h, 01", "i, 10", "j, 100", "j, 111"])
    return Case(model, {"success": success, "pi_profile": 1 / 8}, 600, watched)


def omitting_only_without_mastery():
    """Nobody omits a mastered item, most omit any other, and four items are graded."""
    params = X | {"omit_mastered": 0.0, "omit_unmastered": 0.7}
    return Case(kb.MissBLIM(K9), params, 600, labels("omit_mastered omit_unmastered eta", "ace"))


SKEWED = (stats.make_distribution(stats.gamma)(a=4) - 4) / 2
BIMODAL = stats.Mixture([stats.Normal(mu=mean, sigma=0.19**0.5) for mean in (-0.9, 0.9)])
EIGHT = letters(8)


def skewed_abilities():
    params = {"b": by(EIGHT, np.linspace(-0.5, 1.5, 8)), "c": 0.05, "theta_sd": 1.7}
    return AbilityCase(kb.IRT(EIGHT, "1PL-G"), params, 5000, labels("c", EIGHT), abilities=1.7 * SKEWED)


def flat_item():
    """The first item measures almost nothing."""
    a = np.r_[0.05, np.full(11, 1.2)]
    params = {"a": by(letters(12), a), "b": by(letters(12), -np.linspace(-1.6, 1.5, 12) / a)}
    return AbilityCase(kb.IRT(letters(12), "2PL"), params, 600, ["a[a]"], abilities=stats.Normal())


def asymptotes_of_zero():
    """A 4PL for answers that follow the 2PL."""
    params = {"a": 1.3, "b": by(letters(6), np.linspace(-1.5, 1, 6)), "c": 0.0, "d": 0.0}
    return Case(kb.IRT(letters(6), "4PL"), params, 1000, labels("c d", letters(6)))


def bimodal_abilities():
    params = {"a": 1.5, "b": by(EIGHT, np.linspace(-1.2, 1.2, 8)), "c": 0.2}
    return AbilityCase(kb.IRT(EIGHT, "3PL"), params, 3000, labels("c", EIGHT), abilities=BIMODAL)


def bimodal_without_asymptotes():
    """Normality biases slopes too. No label is watched: those that miss must not be called identified."""
    params = {"a": 1.5, "b": by(EIGHT, np.linspace(-1.5, 1.5, 8))}
    return AbilityCase(kb.IRT(EIGHT, "2PL"), params, 3000, [], abilities=BIMODAL)


def skewed_without_asymptotes():
    """The same with fewer persons, whose answers can hardly show that abilities are skewed."""
    params = {"a": 1.5, "b": by(EIGHT, np.linspace(-1.5, 1.5, 8))}
    return AbilityCase(kb.IRT(EIGHT, "2PL"), params, 500, [], abilities=SKEWED)


def flexible_case(abilities):
    """On the model's scale, these abilities have median 0 and the middle 68% two units wide."""
    low, median, high = abilities.icdf(stats.norm.cdf([-1, 0, 1]))
    params, model = {"a": 1.5, "b": by(EIGHT, np.linspace(-1.5, 1.5, 8))}, kb.IRT(EIGHT, ability="flexible")
    return AbilityCase(model, params, 3000, labels("a b", EIGHT), abilities=abilities, scale=(median, (high - low) / 2))


def flexible_for_bimodal():
    return flexible_case(BIMODAL)


def flexible_for_skewed():
    return flexible_case(SKEWED)


BY_GIBBS = [
    empty_states,
    disjoint_pairs,
    one_skill_per_booklet,
    unanswered_item,
    tight_prior,
    inner_bounds,
    stop_rule,
    rates_of_zero,
    rates_far_from_the_prior,
    rare_skills,
    rare_among_many_states,
    level_never_confused,
    skill_levels_at_their_bounds,
    gdina_of_dina_items,
    gdina_of_a_large_dina_item,
    gdina_with_rare_profiles,
    gdina_on_a_ridge,
]
BY_NUTS = [
    skewed_abilities,
    flat_item,
    asymptotes_of_zero,
    bimodal_abilities,
    bimodal_without_asymptotes,
    skewed_without_asymptotes,
    rare_independent_skill,
    steep_higher_order_skills,
    additive_rules_without_an_effect,
    omitting_only_without_mastery,
    flexible_for_bimodal,
    flexible_for_skewed,
]
