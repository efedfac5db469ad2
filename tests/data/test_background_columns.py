"""Weights of 0, missing codes and categories in the columns that describe persons."""

import pandas as pd
import pyreadstat
import pytest

import kstbayes as kb

PUPILS = "id,sex,age,w,school,a\np,1,8,1.5,8,1\nq,2,11,2,9,9\nr,1,10,3,10,0\n"
ROLES = {"person": "id", "group": "sex", "covariates": ["age"], "weight": "w", "cluster": "school"}
TRACK_LABELS = {1: "general", 2: "vocational", 3: "academic"}


@pytest.mark.parametrize(
    ("text", "options", "expected_ids", "zero_count"),
    [
        ("id,w,g,a\nx,1.5,f,1\ny,0,,7x\nz,2.5,m,0\n", {"person": "id", "group": "g"}, ["x", "z"], "1 person"),
        ("w,a\n1.5,1\n0,1\n2.5,0\n", {"missing": [0.5]}, [0, 2], "1 person"),
        ("w,a,n\n1.5,1,1\n0,1,3\n2.5,0,1\n", {"count": "n"}, [0, 4], "3 persons"),
        ("person,item,response,w\nx,a,1,1.5\ny,a,1,0\ny,b,1,0\nz,a,0,2.5\n", {}, ["x", "z"], "1 person"),
        ("person,t,w,a\nx,1,1.5,1\ny,1,0,1\ny,2,0,1\nz,1,2.5,0\n", {"occasion": "t"}, ["x", "z"], "1 person"),
    ],
)
def test_persons_with_weight_0_are_left_out_and_counted(read_text, text, options, expected_ids, zero_count):
    data = read_text(text, weight="w", **options)
    frame = data.to_frame()
    assert frame.index.tolist() == expected_ids
    assert frame["w"].tolist() == [1.5, 2.5]
    assert frame[data.items[0]].tolist() == [1, 0]
    assert data.notes == (f"Left out: {zero_count} with a weight of 0.",)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("w,a\n0,1\n0,0\n", {}, "All weights .* are 0"),
        ("w,a\n0,1\n1,x\n", {}, r"Item 'a', row 2 \(line 3 "),
        ("person,t,w,a\nx,1,2,1\nx,2,0,1\n", {"occasion": "t"}, "'x' has another 'w' in row 2"),
    ],
)
def test_errors_with_weights_of_0_name_their_cause(read_text, text, options, message):
    with pytest.raises(kb.InputError, match=message):
        read_text(text, weight="w", **options)


@pytest.mark.parametrize("option", ["missing", "omitted"])
@pytest.mark.parametrize(
    ("row", "column"),
    [("-99,11,2,9", "sex"), ("2,-99.0,2,9", "age"), ("2,11,\u221299,9", "w"), ("2,11,2,-99", "school")],
)
def test_a_missing_code_is_rejected_with_its_row(read_text, option, row, column):
    with pytest.raises(kb.InputError, match=f"'{column}' holds the missing code -99 in row 2"):
        read_text(PUPILS.replace("2,11,2,9", row), **ROLES, **{option: [-99]})


def test_a_columns_own_codes_replace_the_common_ones(read_text):
    text = PUPILS.replace("2,11,", "2,9,")
    assert read_text(text, missing={None: [9], "age": []}, **ROLES).to_frame()["age"].tolist() == [8, 9, 10]
    with pytest.raises(kb.InputError, match="'age' holds the missing code 10 in row 3"):
        read_text(text, missing={None: [9], "age": [10]}, **ROLES)


def test_missing_words_match_in_any_letter_case(read_text):
    assert read_text("a,b\nA,Skipped\n", key={None: "A"}, missing=["skipped"]).to_frame()["b"].isna().all()
    with pytest.raises(kb.InputError, match="'g' holds the missing code refused"):
        read_text("g,a\nf,1\nRefused,0\n", group="g", missing=["refused"])


def test_an_items_codes_do_not_apply_to_other_columns(read_text):
    assert read_text(PUPILS, missing={"a": [8, 9]}, **ROLES).to_frame()["age"].tolist() == [8, 11, 10]


def test_a_code_among_consecutive_clusters_is_a_cluster(read_text):
    data = read_text(PUPILS, missing=[9], **ROLES)
    assert data.to_frame()["school"].tolist() == ["8", "9", "10"]
    assert "9 was taken as a cluster" in data.notes[0]
    with pytest.raises(kb.InputError, match="'school' holds the missing code 9"):
        read_text(PUPILS.replace("3,10,0", "3,7,0"), missing=[9], **ROLES)


def test_categorical_orders_codes_as_numbers():
    frame = pd.DataFrame({"track": [10, 2, 3], "a": [1, 0, 1]})
    track = kb.Responses(frame, covariates=["track"], categorical=["track"]).to_frame()["track"]
    assert track.cat.categories.tolist() == ["2", "3", "10"]


@pytest.mark.slow
def test_categorical_gives_categories_that_survive_saving(tmp_path):
    model = kb.DINA(kb.SkillMap({item: ["s"] for item in "abc"}))
    frame = model.simulate(model.draw_params(0), 60, seed=0).to_frame().assign(track=[10, 2, 3] * 20)
    data = kb.Responses(frame, covariates=["track"], categorical=["track"])
    with pytest.warns(kb.ConvergenceWarning):
        model.fit(data, seed=0, draws=10, chains=2, cores=1, thin=1, progressbar=False).save(tmp_path / "fit.nc")
    track = kb.load(tmp_path / "fit.nc").data.to_frame()["track"]
    assert track.cat.categories.tolist() == ["2", "3", "10"]
    assert track.tolist() == ["10", "2", "3"] * 20


@pytest.mark.parametrize(
    ("options", "message"),
    [({"categorical": ["sex"]}, "must be in covariates="), ({"categorical": "age", "numeric": "age"}, "in both")],
)
def test_categorical_must_name_a_covariate_that_is_not_numeric(read_text, options, message):
    with pytest.raises(kb.InputError, match=message):
        read_text(PUPILS, **ROLES, **options)


@pytest.mark.parametrize(
    ("name", "measure", "labels", "options", "expected"),
    [
        ("data.sav", "nominal", TRACK_LABELS, {}, ["1", "2", "3"]),
        ("data.sav", "nominal", {}, {}, ["1", "2", "3"]),
        ("data.sav", "nominal", TRACK_LABELS, {"numeric": ["track"]}, [1, 2, 3]),
        ("data.sav", "ordinal", TRACK_LABELS, {}, [1, 2, 3]),
        ("data.sav", "scale", {}, {"categorical": ["track"]}, ["1", "2", "3"]),
        ("data.dta", None, TRACK_LABELS, {}, ["1", "2", "3"]),
        ("data.dta", None, {1: "lowest", 3: "highest"}, {}, [1, 2, 3]),
    ],
)
def test_spss_and_stata_declare_categories(tmp_path, name, measure, labels, options, expected):
    frame = pd.DataFrame({"track": [1, 2, 3], "a": [1, 0, 1]})
    value_labels = {"track": labels} if labels else {}
    if measure is None:
        frame.to_stata(tmp_path / name, write_index=False, value_labels=value_labels)
    else:
        pyreadstat.write_sav(
            frame, tmp_path / name, variable_value_labels=value_labels, variable_measure={"track": measure}
        )
    data = kb.read_responses(tmp_path / name, covariates=["track"], **options)
    assert data.to_frame()["track"].tolist() == expected
    assert any("'track'" in note for note in data.notes) == (not options)
