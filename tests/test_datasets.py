import csv
import functools
import http.server
import shutil
import threading

import pandas as pd
import pytest

import kstbayes as kb
from tests.support import responses, shared, skill_map, structure

Q_FILES = {
    "strategies": "skill_function",
    "content": "qmatrix",
    "cognitive": "qmatrix_cognitive",
    "crossed": "qmatrix_crossed",
}


def rows(data):
    frame = data.to_frame().fillna(-1).astype(int)
    return frame.sort_values(list(frame.columns), ignore_index=True)


@pytest.mark.parametrize("name", kb.datasets.names())
def test_originals_give_the_reference_files(name, monkeypatch):
    monkeypatch.setenv("KSTBAYES_DATA", str(shared("data", "rda")))
    found = kb.datasets.load(name)
    pd.testing.assert_frame_equal(rows(found.responses), rows(responses(name)))
    for key, data in found.variants.items():
        pd.testing.assert_frame_equal(rows(data), rows(responses(name, f"responses_{key}")))
    for key, states in found.structures.items():
        assert states == structure(name, "structure" if name == "doignon_falmagne7" else f"structure_{key}")
    for key, skills in found.skill_maps.items():
        expected = skill_map(name, Q_FILES.get(key, key)).strategies
        assert {q: sorted(ways) for q, ways in skills.strategies.items()} == {
            q: sorted(ways) for q, ways in expected.items()
        }
    assert "GPL" in found.credit


@pytest.mark.parametrize(("name", "file"), [("probability", "prepost"), ("timss2011_part", "responses_persons")])
def test_tables_hold_what_else_is_known(name, file, monkeypatch):
    monkeypatch.setenv("KSTBAYES_DATA", str(shared("data", "rda")))
    found, expected = kb.datasets.load(name).table, pd.read_csv(shared("data", name, f"{file}.csv"))
    assert found.shape[1] > 28 and found.to_csv(index=False, float_format="%g") == expected[found.columns].to_csv(
        index=False, float_format="%g"
    )


def test_every_public_set_is_offered():
    listed = {
        row["set"]
        for row in csv.DictReader(shared("data", "sources.csv").read_text().splitlines())
        if row["package"] != "kstMatrix"
    }
    assert set(kb.datasets.names()) == listed


def test_download_is_checked_and_cached(tmp_path, monkeypatch):
    source = next(
        row for row in csv.DictReader(shared("data", "sources.csv").read_text().splitlines()) if row["set"] == "endm"
    )
    served = tmp_path / "mirror" / source["package"] / source["commit"] / source["path"]
    served.parent.mkdir(parents=True)
    served.write_bytes(b"something else")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.delenv("KSTBAYES_DATA", raising=False)
        monkeypatch.setenv("KSTBAYES_DATA_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
        waits = []
        monkeypatch.setattr("pooch.core.time.sleep", waits.append)
        with pytest.raises(kb.InputError, match="wrong sha256"):
            kb.datasets.load("endm")
        assert not list((tmp_path / "cache").iterdir()) and len(waits) == 2  # one before each retry
        with pytest.raises(kb.InputError, match="Cannot download.*404.*KSTBAYES_DATA"):
            kb.datasets.load("chess")
        shutil.copyfile(shared("data", "rda", "endm.rda"), served)
        assert kb.datasets.load("endm").responses.n_persons == 200
        server.shutdown()
    assert kb.datasets.load("endm").responses.n_persons == 200
    monkeypatch.setenv("KSTBAYES_DATA_URL", "no scheme")
    with pytest.raises(kb.InputError, match="Cannot download.*URL"):
        kb.datasets.load("chess")


def test_a_changed_offline_file_is_refused(tmp_path, monkeypatch):
    (tmp_path / "endm.rda").write_bytes(b"edited")
    monkeypatch.setenv("KSTBAYES_DATA", str(tmp_path))
    with pytest.raises(kb.InputError, match="sha256 differs"):
        kb.datasets.load("endm")
