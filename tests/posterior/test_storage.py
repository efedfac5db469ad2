import json
import os
from pathlib import Path

import h5py
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import kstbayes as kb
from tests.support import K9, X, python_output, short_run

FOLDER = Path(__file__).parent
SAVED = sorted(FOLDER.glob("format_*/*.nc"))


@pytest.fixture
def saved(tmp_path):
    with short_run():
        fit = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 50, seed=0), seed=2**70, draws=20, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    return fit, tmp_path / "fit.nc"


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, marks=[pytest.mark.slow] * (path.stem == "survey_irt")) for path in SAVED],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_files_of_every_format_open_whole(path):
    """Short fits to simulated data, saved by the code of their format with what they held. Never save them anew."""
    fit, expected = kb.load(path), json.loads(path.with_name("expected.json").read_text())[path.stem]
    assert fit.model.priors == expected["priors"] and fit.model.identifiability().deficit == expected["deficit"]
    assert fit.data.to_frame().to_csv(lineterminator="\n") == expected["answers"]
    assert fit.summary()["mean"].to_dict() == pytest.approx(expected["mean"], abs=1e-9)


@pytest.mark.filterwarnings("ignore::kstbayes.ComparisonWarning")
def test_a_saved_extension_still_judges_by_its_own_density():
    fit, alone = (kb.load(FOLDER / "format_3" / f"{name}.nc") for name in ("extended", "other_variables"))
    expected = json.loads((FOLDER / "format_3" / "expected.json").read_text())["extended"]
    assert fit.loo().elpd == pytest.approx(expected["elpd"]) and fit.identifiability().deficit == 0
    assert fit.summary().loc["eta[a]", ["lower", "upper"]].tolist() == pytest.approx(expected["eta[a]"], abs=5e-3)
    with pytest.raises(kb.InputError, match="group_pi"):
        alone.loo()


def test_pymc_finds_the_log_likelihood_of_a_skill_model_of_format_1():
    fit = kb.load(FOLDER / "format_1" / "dina.nc")
    options = {"extend_inferencedata": False, "progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    found = pm.compute_log_likelihood(fit.idata, model=fit.model.build(fit.data), **options)["responses"]
    np.testing.assert_allclose(found, fit.idata["log_likelihood"]["responses"], atol=1e-8)


def test_an_anchored_fit_keeps_the_ability_scale_of_its_format(tmp_path):
    old, new = (kb.load(FOLDER / f"format_{version}" / "anchored_irt.nc") for version in (1, 2))
    old.save(tmp_path / "again.nc")
    assert "theta_mean" not in kb.load(tmp_path / "again.nc").summary().index
    assert {"theta_mean", "theta_sd"} <= set(new.summary().index)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file(saved, share):
    _, path = saved
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(kb.InputError, match="cut short or damaged"):
        kb.load(path)


def test_foreign_newer_and_incomplete_files(saved):
    fit, path = saved
    tree = xr.load_datatree(path)
    header = json.loads(tree.attrs["kstbayes"])
    assert header["format_version"] == 4
    for change, message in (({"format_version": 99}, "version 99.*Upgrade"), ({"model": {}}, "damaged")):
        tree.attrs["kstbayes"] = json.dumps(header | change)
        tree.to_netcdf(path, engine="h5netcdf")
        with pytest.raises(kb.InputError, match=message):
            kb.load(path)
    fit.idata.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(kb.InputError, match="not saved by kstbayes.*fit_from"):
        kb.load(path)


def test_a_failed_save_leaves_the_earlier_file_whole(saved):
    fit, path = saved
    before = path.read_bytes()
    fit.idata["posterior"].attrs["unwritable"] = object()
    with pytest.raises(TypeError):
        fit.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
def test_a_full_disk_raises_and_keeps_the_earlier_file(saved):
    _, path = saved
    script = """
import resource, signal, sys, kstbayes as kb
fit = kb.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
for write in (fit.save, lambda path: kb.write_csv(fit.idata["posterior"]["pi"].to_series(), path)):
    try:
        write(sys.argv[1])
    except OSError as error:
        print(error.strerror)
"""
    before = path.read_bytes()
    assert python_output("-c", script, path) == ["File too large"] * 2
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_zeroed_sector_never_gives_other_numbers(saved):
    fit, path = saved
    whole = path.read_bytes()
    for start in range(0, len(whole) - 512 - 48, 512):  # the digest and its name take the last 48 bytes
        damaged = whole[:start] + bytes(512) + whole[start + 512 :]
        if damaged != whole:
            path.write_bytes(damaged)
            with pytest.raises(kb.InputError, match="damaged"):
                kb.load(path)
    path.write_bytes(whole[:-48] + bytes(48))
    xr.testing.assert_identical(kb.load(path).idata, fit.idata)


def test_other_programs_notice_damaged_draws_too(saved):
    _, path = saved
    with h5py.File(path) as file:
        chunk = file["posterior/pi"].id.get_chunk_info(0)
    assert xr.load_datatree(path)["posterior"]["pi"].size == 4 * 20 * 9
    with path.open("r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(bytes(chunk.size))
    with pytest.raises(OSError, match="filter|inflate"):
        xr.load_datatree(path)


def test_a_file_that_another_program_added_to_still_opens(saved):
    _, path = saved
    xr.Dataset({"x": ("y", [1])}).to_netcdf(path, mode="a", group="notes", engine="h5netcdf")
    assert "notes" in kb.load(path).idata.children


def test_changing_idata_changes_no_fit_but_additions_are_saved(saved):
    fit, path = saved
    means, tree = fit.summary()["mean"], fit.idata.copy(deep=True)
    with short_run():
        foreign = fit.model.fit_from(fit.data, tree)
    for own in (fit.idata, tree):
        own["posterior"]["pi"].values[:] = own["posterior"]["alpha"].values[:] = 0
    fit.idata["notes"] = xr.DataTree(xr.Dataset({"x": ("y", [1, 2])}))
    fit.save(path)
    for other in (fit, foreign, kb.load(path)):
        assert other.summary(0.9)["mean"].to_dict() == pytest.approx(means.to_dict())
        assert other._tree["posterior"]["alpha"].min() > 0
    assert list(kb.load(path).idata["notes"]["x"]) == [1, 2]


def test_sampler_statistics_have_the_names_of_arviz():
    for version in (1, 2):
        assert (
            "reached_max_treedepth" in kb.load(FOLDER / f"format_{version}" / "anchored_irt.nc").idata["sample_stats"]
        )
