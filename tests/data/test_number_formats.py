"""Weights, covariates, keys and levels in the number formats of spreadsheets."""

import pandas as pd
import pytest

import kstbayes as kb


def format_table(delimiter, **columns):
    frame = pd.DataFrame(columns).assign(item_a=1)
    return frame.to_csv(sep=delimiter, index=False)


def read_covariate(read_text, values, delimiter=";", other=None, **options):
    columns = {"x": values} if other is None else {"x": values, "other": other}
    data = read_text(format_table(delimiter, **columns), items=["item_a"], covariates=["x"], **options)
    return data.to_frame()["x"].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,240.75", 1240.75),
        ("1.240,75", 1240.75),
        ("1 240,75", 1240.75),
        ("1\u00a0240,75", 1240.75),
        ("1\u202f240.75", 1240.75),
        ("1\u2009240", 1240),
        ("1'240.75", 1240.75),
        ("1\u2019240", 1240),
        ("1.240.000", 1240000),
        ("1,240,000", 1240000),
        ("12,40,000", 1240000),
        ("\u22120,35", -0.35),
        ("\u20130.35", -0.35),
        ("\u200e-3", -3),
        ("0,125", 0.125),
        ("1240,125", 1240.125),
        (",5", 0.5),
        ("+2", 2),
        ("1,240E+03", 1240),
        ("1.5e\u22122", 0.015),
        ("-$1,240.50", -1240.5),
        ("R$ -1.240,50", -1240.5),
        ("1.240,50 \u20ac", 1240.5),
        ("\uff11\uff12\uff0e\uff15", 12.5),
        ("'12", 12),
        ("TRUE", 1),
    ],
)
def test_unambiguous_formats_are_parsed(read_text, text, expected):
    assert read_covariate(read_text, [text, "985"]) == [expected, 985]


def test_percentages_are_proportions(read_text):
    assert read_covariate(read_text, ["12,5 %", "50%", "0"]) == [0.125, 0.5, 0]


@pytest.mark.parametrize(
    ("values", "delimiter", "other", "expected"),
    [
        (["1.240", "985"], ";", ["0,35", "1"], [1240, 985]),
        (["1.000", "2.000"], "\t", ["0,35", "1"], [1000, 2000]),
        (["1,240", "2,105"], ";", ["0,35", "1"], [1.24, 2.105]),
        (["1,240", "985"], ",", ["0.35", "1"], [1240, 985]),
        (["1.240", "0.873"], ";", ["0,35", "1"], [1.24, 0.873]),
        (["1.240", "1.100,5"], ";", None, [1240, 1100.5]),
        (["1.240", "2.105"], ",", None, [1.24, 2.105]),
    ],
)
def test_the_table_decides_an_ambiguous_separator(read_text, values, delimiter, other, expected):
    assert read_covariate(read_text, values, delimiter, other) == expected


@pytest.mark.parametrize(("decimal", "expected"), [(".", [1.24, 985]), (",", [1240, 985])])
def test_decimal_option_decides_an_ambiguous_separator(read_text, decimal, expected):
    assert read_covariate(read_text, ["1.240", "985"], decimal=decimal) == expected


@pytest.mark.parametrize(
    ("values", "delimiter", "other"),
    [
        (["1.240", "2.105"], ";", None),
        (["1.240", "985"], "\t", None),
        (["1.240", "985"], ",", None),
        (["1,240", "2,105"], ",", None),
        (["1.240", "985,5"], ";", None),
        (["1.240", "2.105"], ",", ["0,35", "1"]),
        (["1.240", "2.105"], ";", ["3.1", "3.2"]),  # class names prove nothing
    ],
)
def test_an_undecided_separator_is_rejected(read_text, values, delimiter, other):
    with pytest.raises(kb.InputError, match="row 1 .*decimals or thousands.*decimal="):
        read_covariate(read_text, values, delimiter, other)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["1.2.3", "1,24,0"], {}, "misplaced"),
        (["(0.35)", "1"], {}, "leading minus sign"),
        (["0.35-", "1"], {}, "leading minus sign"),
        (["11 years", "12 years"], {}, "'years'.*categorical="),
        (["CHF 1'240", "CHF 985"], {}, "'CHF'"),
        (["1.2K", "3.4M"], {}, "'K'"),
        (["$5", "\u20ac6"], {}, "Use one unit"),
        (["35%", "40"], {}, "Use one unit"),
        (["1_000", "2"], {}, "no number"),
        (["#WERT!", "#DIV/0!"], {}, "no value"),
        (["0,5", "2"], {"decimal": "."}, "contradicts decimal="),
    ],
)
def test_other_formats_are_rejected_by_cause(read_text, values, options, message):
    with pytest.raises(kb.InputError, match=message):
        read_covariate(read_text, values, **options)


@pytest.mark.parametrize("values", [["Grade 3", "Grade 4"], ["3a", "4a"], ["0-10", "11-25"], ["<5", ">5"]])
def test_names_with_digits_stay_categories(read_text, values):
    assert read_covariate(read_text, values) == values


def test_numeric_cells_of_a_workbook_are_never_ambiguous(tmp_path):
    frame = pd.DataFrame({"w": [1.125, 985], "ses": ["0,35", "1"], "a": [1, 0]})
    frame.to_excel(tmp_path / "book.xlsx", index=False)
    data = kb.read_responses(tmp_path / "book.xlsx", weight="w", covariates=["ses"])
    assert data.to_frame()["w"].tolist() == [1.125, 985]


def test_cluster_ids_that_are_equal_as_numbers_stay_distinct(read_text):
    ids = ["1", "1.000", "1.1", "1.10"]
    assert read_text(format_table(";", school=ids), cluster="school").to_frame()["school"].tolist() == ids


@pytest.mark.parametrize(
    ("key", "cells", "expected"),
    [
        (2.5, ["2.50", "2,5", "25", "2.5e0"], [1, 1, 0, 1]),
        ("2,50", ["2.5", "3"], [1, 0]),
        (-3, ["\u22123", "3"], [1, 0]),
        (1240, ["1.240", "1 240", "0,5"], [1, 1, 0]),
        (1.24, ["1.240", "1,240", "0,5"], [0, 1, 0]),
        (3.142, ["3,142", "3.142", "0,5"], [1, 0, 0]),
        ("1.000", ["1.000", "2.000"], [1, 0]),
    ],
)
def test_keys_compare_as_numbers(read_text, key, cells, expected):
    data = read_text(format_table(";", q=cells), items=["q"], key={"q": key})
    assert data.to_frame()["q"].tolist() == expected


def test_a_key_that_depends_on_an_undecided_separator_is_rejected(read_text):
    with pytest.raises(kb.InputError, match="Item 'q', row 1 .*decimals or thousands"):
        read_text(format_table(";", q=["1.240", "7"]), items=["q"], key={"q": 1240})


def test_levels_and_missing_codes_compare_as_numbers(read_text):
    text = format_table(";", q=["2,500", "0.00", "\u22129,50"])
    data = read_text(text, items=["q"], levels=[0, 2.5], missing=[-9.5])
    assert data.patterns(["q"], [("0", "2.50")]).by_person().ravel().tolist() == [1, 0, -1]
