"""What the report says."""

import html
import re
from datetime import date
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb
from kstbayes.charts.marks import Axis, Mark, Panel
from kstbayes.report import persons, svg
from kstbayes.report.content import number
from tests.support import K9, X, with_gaps

QUIET = {"seed": 1, "progressbar": False}


@cache
def k9_fit():
    return kb.BLIM(K9).fit(with_gaps(kb.BLIM(K9).simulate(X, 400, seed=0)), **QUIET)


def words(path):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", path.read_text().partition("<body>")[2])).split())


def test_it_names_the_study_also_after_saving(tmp_path):
    k9_fit().data.write(tmp_path / "spring.csv")
    kb.BLIM(K9).fit(kb.read_responses(tmp_path / "spring.csv"), **QUIET).save(tmp_path / "fit.nc")
    kb.load(tmp_path / "fit.nc").report(page := tmp_path / "report.html")
    missing = 100 * k9_fit().data.to_frame().isna().mean(axis=None)
    assert float(re.search(r"Missing answers (\S+)%", words(page))[1]) == pytest.approx(missing, abs=0.051)
    for phrase in (
        "Data spring.csv",
        f"on {date.today().year}",
        "5 (a, b, c, d and e)",
    ):
        assert phrase in words(page)
    assert str(tmp_path) not in page.read_text() and "analysed with kstbayes" in words(page)
    assert words(page).startswith("BLIM fitted to 400 persons: no misfit was found; the model is not identified")


def test_the_overview_counts_the_verdicts(tmp_path):
    k9_fit().report(page := tmp_path / "report.html", data_name="<class 7>")
    assert "Data <class 7>" in words(page) and "numbered from 1" in words(page)
    found = k9_fit().classify()
    for item, verdicts in found.verdicts.items.items():
        counts = [(verdicts == own).sum() for own in ("has", "cannot be told", "lacks")]
        ready = found.most_probable["learn_next"].map(lambda names, own=item: own in names).sum()
        assert " ".join(map(str, [item, *counts, ready])) in words(page)


def test_too_many_persons_go_into_a_file_that_replaces_nobody_s(tmp_path):
    page, table = tmp_path / "7 #b.html", tmp_path / "7 #b-persons.csv"
    with mock.patch.object(persons, "MOST_PERSONS", 399):
        for _ in range(2):
            k9_fit().report(page)
        assert 'href="./7%20%23b-persons.csv"' in page.read_text() and len(pd.read_csv(table)) == 400
        table.write_text("mine")
        with pytest.raises(kb.InputError, match="would be lost"):
            k9_fit().report(page)
    assert table.read_text() == "mine"


def test_numbers_have_no_exponent():
    shown = [number(x) for x in (3.2e-32, -1e-9, 2.684e8, np.inf, np.nan, -0.25)]
    assert shown == ["0.000", "0.000", "268,400,000", "∞", "", "\N{MINUS SIGN}0.250"]


@pytest.mark.parametrize("seed", range(10))
def test_a_dot_stands_where_the_ticks_say(seed):
    rng = np.random.default_rng(seed)
    x = 10 ** rng.uniform(-2, 4) * rng.normal(size=5)
    drawn = svg.panel(Panel("", [Mark("dots", x, x, "#000000")], y=Axis(ticks={})), (4, 3))
    pixels = [float(own) for own in re.findall(r"M([\d.]+) \d+v3", drawn)]
    values = [float(own.replace(",", "").replace("\N{MINUS SIGN}", "-")) for own in re.findall(">([^<]+)</text", drawn)]
    dots = [float(own) for own in re.findall(r"M([\d.]+) [\d.]+h0", drawn)]
    np.testing.assert_allclose(dots, np.polyval(np.polyfit(values, pixels, 1), x), atol=0.5)
