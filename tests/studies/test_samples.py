"""Every study takes its persons as a number, a dict by group or a `Responses`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kstbayes as kb
from kstbayes.studies.runner import replicates_of
from tests.support import space

# Without errors the state is observed, so its probability has the interval width 2 z sqrt(p (1 - p) / n).
OBSERVED_STATE = kb.BLIM(space("00", "11"), fixed={"beta": 0.0, "eta": 0.0})
TWO_GROUPS = {"pi": {"x": {"00": 0.5, "11": 0.5}, "y": {"00": 0.5, "11": 0.5}}}
CHAIN = kb.BLIM(space("0000", "1000", "1111"))
CHAIN_PARAMS = {"beta": 0.1, "eta": 0.1, "pi": 1 / 3}


def compute_binomial_width(person_count):
    return 1.881 / np.sqrt(person_count)


@pytest.fixture
def options():
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor, "directory": None, "progressbar": False}


@pytest.fixture(params=["dict", "Responses"])
def make_sample(request):
    return lambda sizes: sizes if request.param == "dict" else OBSERVED_STATE.simulate(TWO_GROUPS, sizes, seed=0)


def test_sample_size_keeps_the_allocation_and_counts_all_groups(make_sample, options):
    sizes = [make_sample({"y": 3600, "x": 900}), make_sample({"x": 300, "y": 1200})]
    labels = ["pi[x, 11]", "pi[y, 11]"]
    width = compute_binomial_width(600)
    design = kb.studies.sample_size(OBSERVED_STATE, TWO_GROUPS, width, sizes, 4, labels=labels, **options)
    assert list(design.studies) == [1500, 4500]
    assert design.table[1500].tolist() == pytest.approx(compute_binomial_width(np.array([300, 1200])), rel=0.1)
    assert design.table.loc["pi[x, 11]", "needed"] == pytest.approx(5 * 600, rel=0.15)
    assert design.plot().axes[0].get_xticks().tolist() == [1500, 4500]


def test_constraint_gain_keeps_the_allocation(make_sample, options):
    model = OBSERVED_STATE.replace(fixed={"beta": 0.0, "eta[a]": 0.0})
    sample = make_sample({"x": 300, "y": 1200})
    labels = ["pi[x, 11]", "pi[y, 11]"]
    gain = kb.studies.constraint_gain(model, TWO_GROUPS | {"eta": 0.0}, sample, "eta[b]", 4, labels=labels, **options)
    assert gain.sentences()[0].startswith("With 1,500 persons")
    assert gain.table["fixed"].tolist() == pytest.approx(compute_binomial_width(np.array([300, 1200])), rel=0.1)


def test_recover_and_calibrate_report_each_group(make_sample, options):
    sample = make_sample({"x": 30, "y": 60})
    recovery = kb.studies.recover(OBSERVED_STATE, TWO_GROUPS, sample, 2, **options)
    calibration = kb.studies.calibrate(OBSERVED_STATE, sample, 2, **options)
    assert {"pi[x, 11]", "pi[y, 11]"} <= set(recovery.by_parameter.index) & set(calibration.table.index)


def test_groups_may_come_from_the_sample_alone(options):
    design = kb.studies.sample_size(
        OBSERVED_STATE, {"pi": 0.5}, 0.5, {"x": 400, "y": 100}, 4, labels="pi[x, 11]", **options
    )
    assert design.table.loc["pi[x, 11]", 500] == pytest.approx(compute_binomial_width(400), rel=0.1)


def test_the_floor_is_that_of_the_booklets_in_the_sample(options):
    """Complete responses identify beta[d], and no number of persons does if nobody is given item d."""
    complete = CHAIN.simulate(CHAIN_PARAMS, 200, seed=0)
    without_d = kb.Responses(complete.to_frame().assign(d=np.nan))
    complete_row, incomplete_row = (
        kb.studies.sample_size(CHAIN, CHAIN_PARAMS, 0.2, sample, 1, labels="beta[d]", **options).table.iloc[0]
        for sample in (complete, without_d)
    )
    assert complete_row["floor"] == 0
    assert incomplete_row["needed"] == np.inf


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([{"x": 10, "y": 30}, {"x": 30, "y": 10}], "two different samples of 40 persons"),
        ([{"x": 10, "y": 10}, {"x": 30, "z": 30}], "same groups and covariates"),
        ([{"x": 10, "y": 0}], "number of persons in sizes"),
        ([100, "many"], "number of persons in sizes"),
        ([], "at least one size"),
    ],
)
def test_sizes_that_give_no_curve_are_refused(sizes, message, options):
    with pytest.raises(kb.InputError, match=message):
        kb.studies.sample_size(OBSERVED_STATE, {"pi": 0.5}, 0.1, sizes, **options)


def test_a_replicate_keeps_the_ids_that_name_fixed_abilities():
    model = kb.IRT("abc", "1PL", ability="fixed")
    params = {"b": 0.0, "theta": {"ann": -1.0, "bob": 0.0, "cy": 1.0}}
    (replicate,) = replicates_of(model, model.simulate(params, 3, seed=0), 1, 0, {})
    assert list(model.simulate(params, replicate.persons(), seed=1).persons) == ["ann", "bob", "cy"]
