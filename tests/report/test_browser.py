"""The report in a real browser: on paper, on a phone, in the dark and by keyboard."""

import io
import os
import re
import shutil
import unicodedata
from functools import cache

import pandas as pd
import pypdf
import pytest
from playwright.sync_api import sync_playwright

import kstbayes as kb
from tests.support import K9, X, responses, short_run, skill_map, structure

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]
QUIET = {"seed": 1, "progressbar": False}
LONG = [f"Subtracting_a_fraction_from_a_whole_number_with_borrowing_in_form_{n}_of_the_test" for n in "AB"]
NAMES = [*LONG, "分数の引き算", "Вычитание дробей", "<b>&amp;"]


def awkward(**options):
    frame = kb.BLIM(K9).simulate(X, 300, seed=0).to_frame().set_axis(NAMES, axis=1)
    frame[NAMES[-1]] = frame[NAMES[0]]
    frame["class"] = ["Äpfel", "梨"] * 150
    data = kb.Responses(frame.set_axis([f"Zoë {n} 王" for n in range(300)]), group="class")
    with short_run():
        return kb.BLIM(kb.KnowledgeStructure(K9.labels, NAMES)).fit(data, **QUIET, **options)


FITS = {
    "ecpe": lambda: kb.DINA(skill_map("ecpe")).fit(responses("ecpe"), **QUIET),
    "fractions": lambda: kb.DINA(skill_map("fraction_subtraction")).fit(responses("fraction_subtraction"), **QUIET),
    "chess": lambda: kb.BLIM(structure("chess", "structure_dst3")).fit(responses("chess"), **QUIET),
    "lsat7": lambda: kb.IRT(responses("lsat7").items, "3PL").fit(responses("lsat7"), **QUIET),
    "awkward": awkward,
    "unconverged": lambda: awkward(draws=30, thin=1),
}
for_each_fit = pytest.mark.parametrize("name", FITS)


@cache
def fitted(name):
    return FITS[name]()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("put Chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    @cache
    def report(name):
        fitted(name).report(path := tmp_path_factory.mktemp(name) / "report.html")
        return path.as_uri()

    return report


@pytest.fixture
def page(browser, reports, name):
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == reports(name) or trouble.append(request.url))
    page.goto(reports(name))
    yield page
    page.close()
    assert trouble == []


def compact(text):
    return "".join(unicodedata.normalize("NFKC", text).split())


@for_each_fit
def test_the_print_holds_every_row_whole(page, name):
    page.get_by_label("Find a person").fill("7")
    sheets = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    printed = compact("".join(sheet.extract_text() for sheet in sheets))
    rows = page.eval_on_selector_all("tbody tr", "rows => rows.map(row => row.textContent)")
    summary = fitted(name).summary().query("~parameter.str.match('slip|guess')")
    assert len(rows) > len(summary) + len(fitted(name).data)
    at = 0
    for row in map(compact, rows):
        assert (at := printed.find(row, at)) >= 0, row
    for label, row in summary.query("~parameter.str.startswith('pi') and status != 'fixed'").iterrows():
        mean, lower = (f"{row[own]:z,.3f}".replace("-", "\N{MINUS SIGN}") for own in ("mean", "lower"))
        is_publishable = row["status"] == "identified" and row["misfit"] != "item" and name != "unconverged"
        shown = mean if is_publishable else f"({mean})"
        assert re.search(rf"{re.escape(compact(label) + shown)}\(?({re.escape(lower)}|.∞)", printed), label
    assert page.locator("details[open]").count() == 0


@for_each_fit
@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("screen", 760), ("print", 680)])
def test_nothing_overflows(page, media, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.eval_on_selector_all("details", "all => all.forEach(own => own.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    beyond = (
        """(all, width) => all.filter(own => own.getBoundingClientRect().right > width).map(own => own.outerHTML)"""
    )
    assert page.eval_on_selector_all(f"td, th, svg text{', .box' * (media == 'print')}", beyond, width) == []
    heights = page.eval_on_selector_all(".panels text", "all => all.map(own => own.getBoundingClientRect().height)")
    assert min(heights) >= 11


@for_each_fit
def test_the_last_person_is_found_by_keyboard(page, name):
    persons = fitted(name).data.persons
    last = str(len(persons) if isinstance(persons, pd.RangeIndex) else persons[-1])
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.type") == "search":
            break
    page.keyboard.type(last.replace("ë", "E"))
    found = page.locator(".people tbody tr:visible")
    assert found.count() == 1 and found.inner_text().startswith(last)
    assert page.locator("output").inner_text() == f"1 of {len(persons):,} rows"


@pytest.mark.parametrize("name", ["ecpe", "fractions", "awkward"])
def test_every_misfit_is_named(page, name):
    check = fitted(name).check()
    misfits, head = check.table.query("misfit").index, page.locator("header").inner_text()
    assert len(misfits) and "it does not fit" in head and "prior" not in page.locator("header ul").inner_text()
    assert all(item in head for item in check.items.query("misfit").index)
    drawn, listed = (compact("".join(page.locator(f"#fit {own}").all_text_contents())) for own in ("text", "tbody"))
    assert page.locator("#fit .rule").count() == len(misfits)
    for kind, statistic in (own for own in misfits if own[0] != "pattern"):
        assert compact(statistic) in drawn and compact(f"{kind}: {statistic}") in listed


@pytest.mark.parametrize("name", ["awkward", "unconverged"])
def test_dark_mode_captions_and_traces(page, name):
    def brightness(selector, feature):
        colour = page.locator(selector).first.evaluate("(own, name) => getComputedStyle(own)[name]", feature)
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    assert brightness("body", "backgroundColor") > 200 > 80 > brightness("svg text", "fill")
    page.emulate_media(color_scheme="dark")
    assert brightness("body", "backgroundColor") < 80 < 200 < brightness("svg text", "fill")
    assert page.locator("figure").count() == page.locator("figure > figcaption").count() > 2
    assert page.locator("img, canvas").count() == 0
    assert page.locator("#traces .panels > div").count() == (6 if name == "unconverged" else 0)
    assert (page.locator("#estimates .sure").count() == 0) == (name == "unconverged")
