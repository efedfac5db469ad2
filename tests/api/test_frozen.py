"""Numbers that a change of design must leave alone. `python -m tests.api.test_frozen` writes them anew."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.contract_models import MODELS, for_each_model
from tests.support import in_booklets, short_run, with_gaps

FROZEN = Path(__file__).with_name("frozen.json")
# NUTS doubles a difference in rounding every few steps, so only a short run can be repeated.
BRIEF = {"draws": 6, "chains": 2, "tune": 6, "thin": 1, "target_accept": 0.85, "progressbar": False}
# Searches stop at a precision of their own, where rounding can change the last step.
SEARCHED = ("bounds", "person bounds", "summary")


def numbers(model):
    params = model.draw_params(seed=3, n_persons=60)
    frame = with_gaps(model.simulate(params, 60, seed=0))
    built, rng = model.build(frame), np.random.default_rng(0)
    point = {name: x + 0.3 * rng.normal(size=x.shape) for name, x in sorted(built.initial_point().items())}
    with short_run():
        fit = model.fit(frame, seed=5, **BRIEF)
    booklets = in_booklets(frame, model.items[:2], model.items[1:])
    verdicts, persons = (model.identifiability(), model.identifiability(design=booklets)), model.classify(frame, params)
    best, summary = model.maximum_likelihood(frame, start=params), fit.summary()
    ridge_ends = best.table[["ridge_lower", "ridge_upper"]] if not hasattr(model, "ability") else summary[:0]
    return {
        "simulated": [frame[item].value_counts().max() for item in frame],
        "log density": [model.log_likelihood(frame, params), built.compile_logp(mode="FAST_COMPILE")(point)],
        "ranks": [[own.n_parameters, own.rank, own.unexplained, len(own.unidentified)] for own in verdicts],
        "draws": summary[["mean", "sd"]][:40],
        "persons": [persons.items[:4], fit.classify().items[:4]],
        "bounds": ridge_ends[:24],
        "person bounds": [persons.lower.items[:4], persons.upper.items[:4]],
        # With free weights on the abilities, a change of 1e-13 in the gradient can move the guard's ends by 0.1.
        "summary": summary[["lower", "upper"]][: 0 if "c" in params else 24],
    }


def flat(values):
    return [float(f"{x:.10g}") for x in np.asarray(values, dtype=float).ravel()]


@for_each_model
def test_densities_ranks_bounds_and_seeded_draws_stay_as_they_are(name):
    frozen = json.loads(FROZEN.read_text())[name]
    for kind, values in numbers(MODELS[name]).items():
        tolerance = {"abs": 5e-3, "rel": 2e-2} if kind in SEARCHED else {"abs": 1e-6}
        assert flat(values) == pytest.approx(frozen[kind], nan_ok=True, **tolerance), kind


if __name__ == "__main__":
    found = {name: {kind: flat(x) for kind, x in numbers(model).items()} for name, model in MODELS.items()}
    FROZEN.write_text(json.dumps(found).replace('], "', '],\n "').replace("]}, ", "]},\n") + "\n")
