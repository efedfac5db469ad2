"""Summary rows and further header rows never become persons, and persons are never taken for them."""

import io

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb

GRADES = """\
Surname,State,Email,q1,q2
One,Finished,a@x,1,0
Two,Finished,b@x,1,-
Three,Finished,c@x,0,1
Four,Finished,d@x,1,1
"""
GRADE_OPTIONS = {"items": ["q1", "q2"], "missing": ["-"]}
SURVEY_ROWS = "2026-05-01 10:00,100,R_1,2,1\n2026-05-01 11:00,100,R_2,2,3\n2026-05-02 09:00,50,R_3,1,1\n"
SURVEY_NAMES = "StartDate,Progress,ResponseId,Q1,Q2\n"
SURVEY_TEXTS = "Start Date,Progress,Response ID,Add 2 and 3,Double 4\n"
SURVEY_JSON = ",".join(['"{""ImportId"":""QID1""}"'] * 5) + "\n"


@pytest.mark.parametrize("person", ["Surname", "Email", None])
@pytest.mark.parametrize(
    "footer",
    [
        "Overall average,,,1,1\n",
        "Overall average,,,0.75,0.50\n",
        "Overall average,,,0.75 (4),0.67 (3)\n",
        "Group average,,,0.75,0.50\nOverall average,,,0.41,0.38\n",
        "Gruppendurchschnitt,,,1,1\nGesamtdurchschnitt,,,0,0\n",
        'Moyenne globale,,,"0,8","0,5"\n',
        "\u5168\u5e73\u5747,,,0.41,0.38\n",
        "Keskiarvo,,,75%,50%\n",
    ],
)
def test_rows_of_means_are_left_out(read_text, footer, person):
    data = read_text(GRADES + footer, person=person, **GRADE_OPTIONS)
    assert data.to_frame()["q1"].tolist() == [1, 1, 0, 1]
    assert "totals or means" in data.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRADES + "Keskiarvo,,,1,1\n", r"'Keskiarvo' in row 5 \(line 6 .*alone has no 'State' and 'Email'"),
        (GRADES.replace("One,", "Points Possible,,,1,1\nOne,"), "'Points Possible' in row 1"),
        (GRADES.replace("Two,", "Group average,,,1,0\nTwo,") + "Five,Finished,e@x,1,1\n", "'Group average' in row 2"),
        ("id,State,q1,q2\nAa,F,1,0\nBb,F,1,1\nCc,F,0,1\nRyhm\u00e4,,1,1\nKaikki,,0,0\n", "in row 4 .*alone has no"),
        ("id,q1,q2\n1,1,0\n2,1,0\n3,0,1\nKeskiarvo,1,0\n", "'Keskiarvo' in row 4 .*rounded means"),
    ],
)
def test_doubtful_summary_rows_are_rejected_by_name(read_text, text, message):
    with pytest.raises(kb.InputError, match=message):
        read_text(text, **GRADE_OPTIONS)


@pytest.mark.parametrize(
    "row", ["Five,Finished,,1,1", "Means Lee,Finished,e@x,1,1", "Five,,,,", "Five,above average,e@x,0,0"]
)
def test_a_last_person_with_gaps_or_an_unusual_text_is_kept(read_text, row):
    text = GRADES.replace("One,Finished", "One,above average")
    assert len(read_text(f"{text}{row}\n", person="Surname", **GRADE_OPTIONS)) == 5


@pytest.mark.parametrize("options", [{"key": {"Q1": 2, "Q2": 1}}, {}])
@pytest.mark.parametrize("headers", [SURVEY_TEXTS, SURVEY_TEXTS + SURVEY_JSON, ",,,Response,Response\n"])
@pytest.mark.parametrize("source", ["csv", "xlsx", "frame"])
def test_further_headers_are_left_out(read_text, tmp_path, source, headers, options):
    options = {"person": "ResponseId", "items": ["Q1", "Q2"], **options}
    text = SURVEY_NAMES + headers + SURVEY_ROWS
    frame = pd.read_csv(io.StringIO(text))
    if source == "xlsx":
        frame.to_excel(tmp_path / "survey.xlsx", index=False)
        data = kb.read_responses(tmp_path / "survey.xlsx", **options)
    else:
        data = read_text(text, **options) if source == "csv" else kb.Responses(frame, **options)
    pd.testing.assert_frame_equal(data.to_frame(), read_text(SURVEY_NAMES + SURVEY_ROWS, **options).to_frame())
    assert "further headers" in data.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "V1,V2,Q1\nResponseID,StartDate,Sum\nR_1,2026-05-01,five\nR_2,2026-05-01,six\n",
        "ResponseId,Q1\nResponse ID,1\nR_1,five\nR_2,six\n",
    ],
)
def test_other_columns_reveal_a_header_whose_item_cell_is_a_possible_response(read_text, text):
    assert read_text(text, items=["Q1"], key={"Q1": "five"}).to_frame()["Q1"].tolist() == [1, 0]


def test_errors_below_further_headers_name_the_original_row(read_text):
    text = SURVEY_NAMES + SURVEY_TEXTS + SURVEY_ROWS.replace("2,3", "2,x")
    with pytest.raises(kb.InputError, match=r"row 3 \(line 4 "):
        read_text(text, items=["Q1", "Q2"])


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("Q1,Q2\nAdd 2 and 3,Double 4\n2,1\n1,1\n", 1),
        ("Q1,Q2\nWhich is prime?,Which is even?\nfive,four\nsix,five\n", "five"),
        ("Q1,Q2\nPrime,Even\n" + "five,four\nsix,five\n" * 10, "five"),
    ],
)
def test_a_doubtful_header_is_rejected_by_name(read_text, text, key):
    with pytest.raises(kb.InputError, match="in row 1 .*further header"):
        read_text(text, key={None: key})


def test_a_repeated_header_is_rejected(read_text):
    with pytest.raises(kb.InputError, match="header is repeated in row 2"):
        read_text("id,Q1,Q2\np1,A,B\nid,Q1,Q2\np2,B,B\n", person="id", key={None: "B"})


def test_a_group_may_have_the_name_of_its_column(read_text):
    assert len(read_text("control,a\ncontrol,1\narm 2,0\ncontrol,0\narm 2,1\n", group="control")) == 4


def test_random_tables_of_persons_are_read_whole():
    rng = np.random.default_rng(0)
    for _ in range(40):
        size = int(rng.integers(3, 30))
        frame = pd.DataFrame(rng.choice(list("ABCD"), (size, 3)), columns=["q1", "q2", "q3"])
        frame.insert(0, "id", [f"p{number}" for number in range(size)])
        frame["sex"] = rng.choice(["f", "m", None], size, p=[0.45, 0.45, 0.1])
        assert len(kb.Responses(frame, person="id", items=["q1", "q2", "q3"], key={None: "A"})) == size
