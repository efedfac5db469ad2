"""The G-DINA family against CDM, DINA, enumeration and its plain statement."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import kstbayes as kb
from kstbayes.arrays import digit_strings, take
from kstbayes.estimation.ascent import Ascent
from kstbayes.estimation.optimisation import starts_for
from kstbayes.graphs.build import sampling_model
from kstbayes.parameters.rate_draws import update_rates
from kstbayes.ranks.numerical import NumericalRank
from kstbayes.spec.answers import score_function
from kstbayes.spec.params import read_params, write_params
from kstbayes.spec.variables import free_variables
from models.gdina import gdina
from tests import hard_cases
from tests.support import (
    assert_same_posterior,
    by,
    letters,
    log_density,
    q_matrix,
    reference,
    responses,
    skill_map,
    with_gaps,
)

QUIET = {"seed": 1, "progressbar": False}
THREE_SKILLS = q_matrix("100 010 001 110 011 111")
SEPARATE = q_matrix("10 10 10 01 01 01 11 11 11")
RULES = ["gdina", "acdm", "llm", "rrum"]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", ["ecpe", "fraction_strategies"])
def test_the_log_likelihood_and_the_effects_are_those_of_cdm(name, rule):
    found = reference(f"gdina_{name}")["fits"][rule]["fixed_point"]
    items, model = found["parameters"]["items"], kb.GDINA(skill_map(name), rule=rule)
    params = {
        "success": {q: own["success"] for q, own in items.items()},
        "pi_profile": found["parameters"]["class_probs"],
    }
    assert model.log_likelihood(responses(name), params) == pytest.approx(found["loglik"], abs=1e-8, rel=0)
    delta = model.spec.measurement.effects()[1]
    ours = dict(zip(delta.block.coords, delta.values(read_params(model.spec, params)), strict=True))
    assert ours == pytest.approx({f"{q}, {term}": x for q, own in items.items() for term, x in own["delta"].items()})


@pytest.mark.parametrize(
    ("rows", "sizes", "causes"),
    [("10 01 11", (11, 7), (0, 4)), ("10 10 01 01 11", (15, 15), (0, 0)), ("10 10 10 01 11", (15, 13), (0, 2))],
)
def test_the_ranks_of_g1(rows, sizes, causes):
    verdict = kb.GDINA(q_matrix(rows)).identifiability()
    assert (verdict.n_parameters, verdict.rank) == sizes and verdict.is_exact
    assert (verdict.causes["trade-offs"], verdict.unexplained) == causes


def test_a_skill_that_one_item_needs_has_a_trade_off_for_each_profile():
    verdict = kb.GDINA(q_matrix("10 10 10 11")).identifiability()
    assert verdict.deficit == verdict.causes["trade-offs"] == 4 and "success[a, 0]" not in verdict.unidentified


@pytest.mark.parametrize("rule", ["DINA", "DINO"])
def test_under_the_dina_or_dino_rule_it_is_that_model(rule):
    skills = q_matrix("100 110 110 011 111 101")
    ours, theirs = kb.GDINA(skills, [("s", "u")], rule), getattr(kb, rule)(skills, [("s", "u")])
    params = theirs.draw_params(1) | {"beta": 0.1, "eta": 0.2}
    success = {q: {"0" * n: 0.2, "1" * n: 0.9} for q, n in skills.sum(axis=1).items()}
    data = theirs.simulate(params, 300, seed=1)
    assert ours.is_equivalent(theirs) and ours.classes == theirs.classes
    assert ours.identifiability().causes == theirs.identifiability().causes
    found = ours.log_likelihood(data, {"success": success, "pi_profile": params["pi_profile"]})
    assert found == pytest.approx(theirs.log_likelihood(data, params))
    first, second = (model.fit(data, **QUIET).summary() for model in (ours, theirs))
    first = first.rename(index={f"success[{q}, {min(own)}]": f"eta[{q}]" for q, own in success.items()})
    shared = first.index.intersection(second.index)
    assert_same_posterior(first, second, shared)
    assert first.loc[shared, "status"].eq("bounded").equals(second.loc[shared, "status"].eq("bounded"))


def test_a_rule_for_each_item_against_enumeration():
    rules = {"d": "LLM", "e": "DINO", "f": "RRUM"}
    model = kb.GDINA(THREE_SKILLS, [("s", "t")], rules)
    success = {item: {"0": 0.2, "1": 0.7} for item in "abc"}
    success["d"] = {f"{s}{t}": special.expit(-1 + s + 2 * t) for s, t in ((0, 0), (1, 0), (0, 1), (1, 1))}
    success["e"] = {"00": 0.1, "10": 0.8, "01": 0.8, "11": 0.8}
    success["f"] = {f"{s}{t}{u}": 0.1 * 2**s * 1.5**t * 3**u for s, t, u in itertools.product((0, 1), repeat=3)}
    success["f"].pop("010")  # it does not occur, and is no parameter
    pi = dict(zip(model.profiles, np.random.default_rng(0).dirichlet(np.ones(6)), strict=True))
    frame = pd.DataFrame(list(itertools.product((0, 1), repeat=6)), columns=list(letters(6)))
    total = 0
    for profile, weight in pi.items():
        solves = [success[q]["".join(itertools.compress(profile, row))] for q, row in THREE_SKILLS.iterrows()]
        total += weight * np.where(frame, solves, 1 - np.array(solves)).prod(axis=1)
    assert model.log_likelihood(frame, {"success": success, "pi_profile": pi}) == pytest.approx(np.log(total).sum())
    success["d"]["11"] = 0.5
    with pytest.raises(kb.InputError, match=r"rule, which gives success\[d, 11\] = 0.88"):
        model.log_likelihood(frame, {"success": success, "pi_profile": pi})


def plain_values(rule, success):
    """The free variables of models/gdina.py, and the log determinant of the change to them."""
    singles = np.array([[1 - own["1"], own["0"]] for own in success.values() if len(own) == 2])
    values, log_det = {"rates": np.column_stack([singles, 1 - singles.sum(axis=1)])}, 0.0
    for q, own in enumerate(success.values()):
        name, size, p = f"item {q}", len(min(own)), np.array(list(own.values()))
        if size > 1 and rule == "gdina":
            least = np.array(
                [
                    max([own[k] for k in own if k != key and all(map(str.__le__, k, key, strict=True))], default=0)
                    for key in own
                ]
            )
            values[name], log_det = (p - least) / (1 - least), log_det - np.log1p(-least).sum()
        elif size > 1 and rule == "acdm":
            values[name] = np.r_[p[0], p[1 : size + 1] - p[0], 1 - p[-1]]
        elif size > 1 and rule == "llm":
            values |= {name: p[0], f"{name} gains": (p[1 : size + 1] - p[0]) / (1 - p[0])}
            log_det -= size * np.log1p(-p[0])
        elif size > 1:
            values |= {name: p[-1], f"{name} penalties": p[-2 : -size - 2 : -1] / p[-1]}
            log_det -= size * np.log(p[-1])
    return values, log_det


@pytest.mark.parametrize("rule", RULES)
def test_the_density_is_the_plain_models_and_the_gradient_is_right(rule):
    model = kb.GDINA(THREE_SKILLS, rule=rule)
    frame = with_gaps(model.simulate(model.draw_params(0), 60, seed=0))
    spec, patterns = model.spec.bind(kb.Responses(frame))
    points = [take(spec.draw_prior(np.random.default_rng(seed), 1), 0) for seed in range(3)]
    ours = [{key: value for key, (_, value) in free_variables(spec, point).items()} for point in points]
    theirs, log_dets = zip(*(plain_values(rule, write_params(spec, own)["success"]) for own in points), strict=True)
    plain = gdina(frame, THREE_SKILLS, rule.upper(), None)
    expected = log_density(plain, [own | other for own, other in zip(ours, theirs, strict=True)]) + log_dets
    np.testing.assert_allclose(np.diff(log_density(sampling_model(spec, patterns), ours)), np.diff(expected), atol=1e-7)
    score, origin = (
        score_function(spec, patterns),
        spec.coordinates(points[0]) * 0.9 + 0.1 * spec.interior(np.full(len(spec.coordinate_labels), 1 / 8)),
    )
    numerical = optimize.approx_fprime(origin, lambda x: score(spec.at(x))[0], 1e-8)
    np.testing.assert_allclose(score(spec.at(origin))[1], numerical, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_the_m_step_is_the_isotonic_regression(seed):
    """By the max-min formula over all upper and lower sets. Some rows have next to nobody, and some very many."""
    rng, rates = np.random.default_rng(seed), kb.GDINA(q_matrix("111")).spec.parameters[0]
    counts, cells = (
        10 ** rng.uniform(-3, 6 if seed % 2 else 1, (8, 1)) * rng.random((8, 2)),
        rates.working_cells(rates.expand(rates.start)),
    )
    update_rates(rng, cells, counts.ravel(), rates.plan, np.bool_(True))
    profiles = rates.block.rules[0].rows
    below = (profiles[:, None] <= profiles).all(axis=-1)
    uppers = [own for own in map(np.array, itertools.product((False, True), repeat=8)) if not below[own][:, ~own].any()]
    expected = [
        max(
            min(counts[up & ~out, 1].sum() / counts[up & ~out].sum() for out in uppers if not out[u])
            for up in uppers
            if up[u]
        )
        for u in range(8)
    ]
    np.testing.assert_allclose(cells[1:16:2], expected, atol=1e-5)


def test_gibbs_draws_follow_the_conditional_where_the_answers_run_against_the_order():
    rng, rates = np.random.default_rng(0), kb.GDINA(q_matrix("11")).spec.parameters[0]
    counts, cells = np.array([[8.0, 12], [14, 6], [3, 3], [10, 10]]), rates.working_cells(rates.expand(rates.start))
    draws = np.empty((20_000, 4))
    for row in draws:
        update_rates(rng, cells, counts.ravel(), rates.plan, np.bool_(False))
        row[:] = cells[1:8:2]
    free = rng.beta(counts[:, 1] + 0.5, counts[:, 0] + 0.5, (2_000_000, 4))
    kept = free[(free[:, :1] < free[:, 1:3]).all(axis=1) & (free[:, 1:3] < free[:, 3:]).all(axis=1)]
    np.testing.assert_allclose(draws.mean(axis=0), kept.mean(axis=0), atol=0.004)
    np.testing.assert_allclose(np.cov(draws.T), np.cov(kept.T), atol=3e-4)


def separate_case(n_persons, seed=0, **options):
    success = {item: {"0": 0.15, "1": 0.9} for item in "abcdef"}
    success |= {"g": [0.15, 0.15, 0.15, 0.9], "h": [0.1, 0.5, 0.5, 0.9], "i": [0.1, 0.85, 0.15, 0.2]}
    success |= {item: dict(zip(("00", "10", "01", "11"), success[item], strict=True)) for item in "ghi"}
    model = kb.GDINA(SEPARATE, **options)
    return model, model.simulate({"success": success, "pi_profile": 0.25}, n_persons, seed=seed)


def test_rules_and_effects_find_what_the_items_follow():
    model, data = separate_case(3000, monotone=False)
    fit = model.fit(data, **QUIET)
    rules, effects = fit.rules(), fit.effects()
    assert "DINA" in rules.table.loc["g", "will_do"] and not {"ACDM", "DINO"} & {*rules.table.loc["g", "will_do"]}
    assert "ACDM" in rules.table.loc["h", "will_do"] and not {"DINA", "DINO"} & {*rules.table.loc["h", "will_do"]}
    assert rules.rule["i"] == "GDINA" and "every simpler rule for i" in repr(rules)
    assert kb.GDINA(SEPARATE, rule=rules.rule).identifiability().rank < model.identifiability().rank
    drawn = fit.idata["posterior"]["success"].to_series().unstack()
    interaction = drawn["g, 11"] - drawn["g, 10"] - drawn["g, 01"] + drawn["g, 00"]
    assert effects.loc["delta[g, 11]", "mean"] == pytest.approx(interaction.mean())
    assert effects.loc["delta[g, 11]", "lower"] > 0.6 and effects.loc["delta[i, 11]", "upper"] < -0.5
    pd.testing.assert_frame_equal(effects.filter(like="success", axis=0).drop(columns="scale"), fit.summary()[:24])


def test_effects_on_a_ridge_are_bounded_and_those_that_the_data_cannot_limit_are_endless():
    model = kb.GDINA(q_matrix("10 10 10 11"), rule="LCDM")
    success = {q: {"0": 0.1 * (q != "a"), "1": 0.9} for q in "abc"} | {
        "d": {"00": 0.1, "10": 0.3, "01": 0.4, "11": 0.8}
    }
    effects = model.fit(model.simulate({"success": success, "pi_profile": 0.25}, 500, seed=0), **QUIET).effects()
    assert effects.loc["delta[d, 01]", "status"] == "bounded" and effects.loc["delta[b, 1]", "status"] == "identified"
    assert effects.loc["delta[a, 0]", ["lower", "scale"]].tolist() == [-np.inf, "logit"]


def test_the_screen_finds_an_item_that_differs_and_effects_then_follow_the_groups():
    frames = [separate_case(1500, seed)[1].to_frame().assign(group=seed) for seed in (1, 2)]
    frames[1]["h"] = frames[1]["g"].sample(frac=1, random_state=0).to_numpy() | frames[1]["h"]
    data = kb.Responses(pd.concat(frames, ignore_index=True).drop(columns="i"), group="group")
    model = kb.GDINA(SEPARATE[:-1])
    screen = model.fit(data, **QUIET).dif()
    assert list(screen.index[screen["differs"]]) == ["h"]
    fit = model.replace(by_group=["success[h]"]).fit(data, **QUIET)
    effects = fit.effects()
    assert effects.loc["delta[2, h, 00]", "lower"] > effects.loc["delta[1, h, 00]", "upper"]
    assert effects.loc["delta[2, g, 11]", "mean"] == effects.loc["delta[1, g, 11]", "mean"]
    assert list(fit.rules().table.index) == ["g"]


def test_the_least_of_many_equal_probabilities_gets_a_degree_of_freedom_for_each_pool_below_its_end():
    case, label, degrees = hard_cases.gdina_of_dina_items(), "success[j, 000]", []
    for data in map(case.data, range(4)):
        upper = case.model.fit(data, **QUIET).summary().loc[label, "upper"]
        models = case.model, case.model.replace(fixed={label: upper})
        free, held = (own.maximum_likelihood(data, seed=0, starts=2) for own in models)
        degrees.append(len({round(x, 5) for x in free.params["success"]["j"].values() if x < upper}))
        loss = 2 * (free.log_likelihood - held.log_likelihood)
        assert loss == pytest.approx(special.chdtri(degrees[-1], 0.06), abs=0.3)
    assert max(degrees) > 1


def test_the_advice_follows_the_profile():
    model, data = separate_case(500)
    best = model.fit(data, **QUIET).classify(dict.fromkeys("abc", 1) | dict.fromkeys("def", 0)).most_probable.iloc[0]
    assert (best["profile"], best["skills_next"], best["learn_next"]) == ("10", ("t",), tuple("defghi"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kb.GDINA(SEPARATE, rule="NIDA"), "rule"),
        (lambda: kb.GDINA(SEPARATE, rule={"z": "DINA"}), "names 'z'"),
        (lambda: kb.GDINA(kb.SkillMap({"a": [["s"], ["t"]]})), "one row for each item"),
        (lambda: kb.GDINA(q_matrix("1111111")), "limit is 6"),
        (lambda: kb.GDINA(SEPARATE, fixed={"success[g, 00]": 0.6, "success[g, 10]": 0.5}), "rises with every skill"),
        (lambda: kb.GDINA(SEPARATE, priors={"success[g]": kb.priors.Beta(2, 2)}), "one entry"),
        (lambda: kb.GDINA(SEPARATE).simulate({"success": 0.5, "pi_profile": 0.25}, 5), "map each item"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((kb.InputError, kb.SizeError), match=message):
        make()


@pytest.mark.slow
def test_the_default_fit_converges_on_ecpe_and_the_maxima_are_those_of_cdm():
    fits, data = reference("gdina_ecpe")["fits"], responses("ecpe")
    assert kb.GDINA(skill_map("ecpe")).fit(data, **QUIET).convergence.converged
    for rule in RULES:  # CDM's are not monotone, which matters on these data only to the saturated rule
        best = kb.GDINA(skill_map("ecpe"), rule=rule, monotone=False).maximum_likelihood(data, seed=0, starts=4)
        assert best.log_likelihood > fits[rule]["ml"]["best"]["loglik"] - 0.01


@pytest.mark.thorough
def test_the_default_fit_converges_on_fraction_strategies():
    assert (
        kb.GDINA(skill_map("fraction_strategies")).fit(responses("fraction_strategies"), **QUIET).convergence.converged
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_climb_by_gradients_keeps_the_order(seed):
    """Its limits are dependent, so the steps are not exact."""
    model = kb.GDINA(hard_cases.THREE_SKILLS)
    spec, patterns = model.spec.bind(model.simulate(model.draw_params(seed), 300, seed))
    for start in starts_for(spec, np.random.default_rng(seed), 4):
        assert spec.slack(Ascent(spec, patterns).maximise(start).point).min() > -1e-12


def random_model(rng, rules):
    needs = rng.random((rng.integers(3, 7), 3)) < 0.4
    needs[np.arange(len(needs)), np.arange(len(needs)) % 3] = True
    rows, order = q_matrix(" ".join(digit_strings(needs * 1))), [("s", "t"), ("t", "u")][: rng.integers(3)]
    return kb.GDINA(rows, order or None, by(rows.index, rng.choice(rules, len(rows))), monotone=rng.random() < 0.7)


@pytest.mark.parametrize("seed", range(15))
def test_the_exact_rank_is_the_numerical_one_and_every_trade_off_keeps_the_likelihood(seed):
    model = random_model(np.random.default_rng(seed), ["GDINA", "GDINA", "DINA", "DINO"])
    verdict, params = model.identifiability(), model.draw_params(seed)
    assert verdict.deficit - verdict.causes["profiles of one state"] == len(NumericalRank(model.spec).complete().basis)
    assert verdict.causes["trade-offs"] == len(model.trade_offs)
    data = model.simulate(params, 50, seed)
    for move in model.trade_offs:
        moved = move.apply(params, move.interval(params)[1] / 2)
        assert model.log_likelihood(data, moved) == pytest.approx(model.log_likelihood(data, params), abs=1e-8)
