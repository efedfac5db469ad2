"""Groups, weights, clusters, covariates and occasions, as people save them."""

import numpy as np
import pandas as pd
import pytest

import kstbayes as kb

ROLES = {"group": "class", "weight": "w", "cluster": "school", "covariates": ["age", "home"]}
CLEAN = "id,class,w,school,age,home,a,b\n1,10,1.5,007,9.5,town,1,0\n2,9,2,7b,10,farm,0,\n3,10,4,007,8,town,1,1\n"
BY_OCCASION = "id,time,arm,a,b\nx,2,new,1,1\ny,1,old,0,1\nx,1,new,0,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "answers.csv").write_text(text)
        return kb.read_responses(tmp_path / "answers.csv", person="id", **options)

    return read


def test_each_role_is_read_and_is_no_item(read):
    data = read(CLEAN, **ROLES)
    assert data.items == ("a", "b") and data.groups == ("9", "10")
    assert data.to_frame().drop(columns=["a", "b"]).to_dict("list") == {
        "class": ["10", "9", "10"],
        "w": [1.5, 2, 4],
        "school": ["007", "7b", "007"],
        "age": [9.5, 10, 8],
        "home": ["town", "farm", "town"],
    }


def test_other_forms_of_the_same_table(read, tmp_path):
    expected = read(CLEAN, **ROLES).to_frame()
    read(CLEAN, **ROLES).write(tmp_path / "written.csv")
    long = expected.reset_index(names="id").melt(["id", *expected.columns.drop(["a", "b"])], var_name="item")
    for found in (
        read(CLEAN.replace(",", ";").replace(".", ","), **ROLES),
        read(CLEAN.replace("town,1,1", " town ,1,1"), **ROLES),
        read(long.to_csv(index=False), item="item", response="value", **ROLES),
        kb.read_responses(tmp_path / "written.csv", **ROLES),
    ):
        pd.testing.assert_frame_equal(found.to_frame(), expected)


def test_a_group_may_be_called_all_and_totals_are_still_found(read):
    rows = "".join(f"{i},all,1,0\n" for i in range(12))
    data = read(f"id,g,a,b\n{rows},Total,12,0\n", group="g")
    assert data.groups == ("all",) and len(data) == 12 and "totals" in data.notes[0]


def test_counts_repeat_the_group_and_categories_keep_their_order():
    frame = pd.DataFrame({"a": [1, 0], "count": [2, 1], "arm": pd.Categorical(["b", "z"], ["z", "unused", "b"])})
    data = kb.Responses(frame, group="arm")
    assert data.groups == ("z", "b") and data.to_frame()["arm"].tolist() == ["b", "b", "z"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2,9,", "2,,", "'class' has no value in row 2.*1 row in all"),
        ("2,9,", "2,NA,", "'class' has no value"),
        ("9,2,", "9,-1,", "weight in row 2.* is -1, and must be 0 or positive"),
        ("9,2,", "9,inf,", "'inf' in row 2.*no number"),
        ("9,2,", '9,"1,250",', "decimals or thousands"),
        ("7b,10,", "7b,ten,", "'age' holds 'ten' in row 2"),
        ("8,town", "8,Town", "'Town' in row 3.*another spelling"),
        ("8,town", "8,town.", "another spelling"),
        ("2,9,", "2,n/a,", "'class' has no value"),
        (",class,", ",form,", "'class'"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(read, old, new, message):
    with pytest.raises(kb.InputError, match=message):
        read(CLEAN.replace(old, new), **ROLES)


def test_rows_of_occasions_become_columns_and_a_dropout_is_missing(read):
    found = read(BY_OCCASION, occasion="time", group="arm").to_frame()
    assert found.index.tolist() == ["x", "y"] and found.pop("arm").tolist() == ["new", "old"]
    assert found.columns.tolist() == ["1, a", "1, b", "2, a", "2, b"]
    np.testing.assert_array_equal(found.astype(float), [[0, 0, 1, 1], [0, 1, np.nan, np.nan]])


def test_wide_long_and_longest_tables_have_one_likelihood(read):
    model = kb.BLIM(kb.KnowledgeStructure(["00", "10", "11"], "ab"))
    named, mapped = (
        kb.Transition(model, own) for own in ([1, 2], {t: {"a": f"a{t}", "b": f"b{t}"} for t in ("1", "2")})
    )
    by_occasion = read(BY_OCCASION, occasion="time", items=["a", "b"]).to_frame()
    params = named.draw_params(0)
    longest = "id,time,item,response\nx,2,a,1\nx,2,b,1\ny,1,a,0\ny,1,b,1\nx,1,a,0\nx,1,b,0\n"
    expected = mapped.log_likelihood(read("id,b2,a1,b1,a2\nx,1,0,0,1\ny,,0,1,\n"), params)
    assert named.log_likelihood(by_occasion, params) == pytest.approx(expected)
    assert named.log_likelihood(read(longest, occasion="time"), params) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("row", "message"),
    [("x,1,new,1,0", "'x' has the occasion '1' a second time in row 4"), ("y,2,new,1,0", "'y' has another 'arm'")],
)
def test_a_persons_rows_must_agree(read, row, message):
    with pytest.raises(kb.InputError, match=message):
        read(f"{BY_OCCASION}{row}\n", occasion="time", group="arm")
