import codecs
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars
import pyreadstat
import pytest
import rdata

import kstbayes as kb
from tests.support import K9, K11, X, responses, shared, space, structure

CLEAN = "id,a,b,c\n007,1,0,\n010,0,0,1\n9,1,1,1\n"
EXPECTED = pd.DataFrame(
    {"a": [1, 0, 1], "b": [0, 0, 1], "c": [np.nan, 1, 1]}, pd.Index(["007", "010", "9"], name="person")
)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", " , "), {}),
        ("\n" + CLEAN.replace("\n", "\n,,,\n\n"), {}),
        ("Spring test, wave 2\n\n" + CLEAN, {}),
        ("Spring test;;;\n" + CLEAN.replace(",", ";"), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        ("id,a,b,c\n007,1,0,,\n010,0,0,1,\n9,1,1,1,\n", {}),
        ("id a b c\n007 1 0 NA\n010 0 0 1\n9 1 1 1\n", {}),
        (" id  a  b  c\n007  1  0 NA\n010  0  0  1\n  9  1  1  1\n", {}),
        ('"a" "b" "c"\n"007" 1 0 NA\n"010" 0 0 1\n"9" 1 1 1\n', {"person": None}),
        ("007,1,0,\n010,0,0,1\n9,1,1,1\n", {"person": None, "items": "abc"}),
        ("id,a,b,c\n007,1.00,.00,\n010,.00,.00,1.00\n9,1.00,1.00,1.00\n", {}),
        (",Spring,,\n" + CLEAN, {}),
        ("id,a,b,c,Remarks\n007,1,0,,ill\n010,0,0,1,\n9,1,1,1,late\n", {}),
        (",Part 1,,Part 2\n" + CLEAN, {}),
        (CLEAN + "Total,2,1,2\n", {}),
        (CLEAN + "\nSum,2,1,2\nMean,0.67,0.33,1.00\n", {}),
        ("id,a,b,c\n007,1,0,8\n010,0,0,1\n9,1,1,1\n", {"missing": {"c": [8], "a": 9}}),
        ("id,a,b,c\n007,B,x,\n010,A,y,c\n9,b,z,C\n", {"key": {"a": "B", "b": ["z", "w"], "c": "C"}}),
        ('id,a,b,c,note\n007,1,0,,"x;y;z;w;v"\n010,0,0,1,"x;y;z;w;v"\n9,1,1,1,"x;y;z;w;v"\n', {"items": "abc"}),
        (
            "person,item,response\n007,a,1\n007\u00a0,b,0\n010,a,0\n010,b,0\n010,c,1\n9,a,1\n9,b,1\n9,c\u200b,1\n",
            {"person": None},
        ),
        (CLEAN.replace("id", "ID").replace(",1", ",1.000e+00"), {}),
        ('"id","a","b","c"\n"007",TRUE,FALSE,NA\n"010",false,FALSE,TRUE\n"9",TRUE,TRUE,True\n', {}),
        ("id;a;b;c\n007;1,0;0,0;\n010;0,0;0,0;1,0\n9;1,0;1,0;1,0\n", {}),
        ("id,a,b,c\n007,1.0,0.0,-9\n010,0,0,1\n9,1,1,1\n", {"missing": [-9]}),
        ("id,age,c,a,b\n007,31,,1,0\n010,x,1,0,0\n9,,1,1,1\n", {"items": ["a", "b", "c"]}),
        ('"","a","b","c"\n"007",1,0,NA\n"010",0,0,1\n"9",1,1,1\n', {"person": None}),
        (CLEAN.removeprefix("id,"), {"person": None}),
        ("id,pattern\n007,10?\n010,001\n9,111\n", {"items": "abc", "missing": "?"}),
        (
            "id,q,x\n007,a,1\n007,b,0\n010,c,1\n010,a,0\n010,b,0\n9,a,1\n9,b,1\n9,c,1\n",
            {"item": "q", "response": "x"},
        ),
    ],
)
def test_files_as_people_save_them(saved, text, options):
    pd.testing.assert_frame_equal(kb.read_responses(saved(text), **{"person": "id"} | options).to_frame(), EXPECTED)


def test_workbooks_and_spss(tmp_path):
    table = EXPECTED.rename_axis("id").reset_index()
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="notes")
        table.to_excel(book, sheet_name="answers", startrow=2, startcol=1, index=False)
    with pytest.raises(kb.InputError, match="'notes' and 'answers'. Choose one with table="):
        kb.read_responses(tmp_path / "two.xlsx")
    pyreadstat.write_sav(table, tmp_path / "data.sav", variable_value_labels={"a": {0: "wrong", 1: "right"}})
    for data in (
        kb.read_responses(tmp_path / "two.xlsx", person="id", table="answers"),
        kb.read_responses(tmp_path / "data.sav", person="id"),
    ):
        pd.testing.assert_frame_equal(data.to_frame(), EXPECTED)


def test_r_files():
    file = shared("data", "rda", "endm.rda")
    assert kb.read_structure(file, table="endm$K2") == structure("endm", "structure_K2")
    assert kb.read_responses(file, table="endm$N.R", items="abcd").to_frame().equals(responses("endm").to_frame())


def test_counts_arrays_and_digit_strings_agree(saved):
    rows = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    for data in (
        kb.read_responses(saved("a,b,c,count\n0,0,1,2\n1,1,1,0\n1,1,0,1\n")),
        kb.read_responses(saved("pattern,n\n001,2\n110,1\n"), count="n", items="abc"),
        kb.Responses(np.array(rows, dtype=bool), items="abc"),
        kb.Responses(["001", "001", "110"], items="abc"),
    ):
        assert (data.items, data.to_frame().to_numpy().tolist()) == (("a", "b", "c"), rows)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,0\n0,9\n", {}, r"Item 'b', row 2 \(line 3 of file.csv\): the value 9 .*missing=\[9\]"),
        ("a,b\n1,0.5\n", {}, "Item 'b', row 1 .*'0.5'"),
        ("a,b\n1,-1\n", {}, r"missing=\[-1\]"),
        ("a,b\n1,2\n2,1\n", {}, "numbered from 1"),
        ("a,b\n1,yes\n", {}, "'yes'.*levels="),
        ("a,b,a\n1,0,1\n", {}, "repeated: 'a'"),
        ("a,b,z\n1,0,1\n", {}, "unknown: 'z'"),
        ("id,a,b\n1,0,1\n", {}, "unknown: 'id'.*person="),
        ("a,b\n1,0\n1\n", {}, "line 3: 1 cells"),
        ("a,b\n1,0\n1,0,1\n0,0\n", {}, "line 3: 3 cells"),
        ("id,a,b\n1,0,1\n1,1,1\n", {"person": "id"}, "'1' is repeated in row 2"),
        ("a,b\n1,0\n", {"person": "id"}, "person='id' is not a column"),
        ("a,b,count\n1,0,1.5\n", {}, "count '1.5' in row 1"),
        ("a;b;count\n1;0;1.000\n", {}, "count '1.000'"),
        ("a,b,count\n1,0,99999999999\n", {}, "Number of persons: 99,999,999,999"),
        ("person,item,response\n1,a,1\n1,b,0\n1,a,0\n", {}, "'1' answers item 'a' a second time in row 3"),
        ("person,item,response\n1,a,1\n2,a,1\n2,b,7\n", {}, r"Item 'b', row 3 \(line 4"),
        ("pattern,count\n1,5\n11,2\n", {"items": "ab"}, "leading zeros"),
        ("pattern,count\n01,5\n", {}, "Name them in order with items="),
        ("a,b\n", {}, "no rows"),
        ("a,b\n1,0\n0,\0\n", {}, "line 3: a NUL"),
        ("person,item,response\n1,a,1\n2,A,1\n2,b,0\n", {}, "item 'A' in row 2 .*another spelling"),
        ("person,item,response\nann,a,1\nAnn,b,1\n", {}, "person 'Ann' in row 2 .*another spelling"),
        ("1,0\n0,0\n1,1\n", {}, "first row must be a header.*items="),
        ("1,0,1\n0,0,1\n1,1,1\n", {"items": "ab"}, "items= has 2 names for 3 columns"),
        ("id,a,b\nx,1,0\ny,1,1\nExported 2026-05-01,,\n", {"person": "id"}, r"row 3 \(line 4 .*looks like a note"),
        ("id,a,b\nx,1,0\ny,1,1\nTotal,1,0\n", {"person": "id"}, "'Total' in row 3 .*does not add up"),
        ("a,b\nann,1,\nbo,0,\n", {}, "row names, or the rows end in a delimiter"),
        ("a,b,count\n1,0,1\n1,0,0\n", {"items": "ab"}, "may hold frequencies or answers"),
        ("a,b\n1,0\n", {"missing": {"z": 9}}, "missing= names 'z'"),
        ("a,b\nA,.\n", {"key": {"a": "A", "b": "B"}}, r"missing=\['.'\]"),
        ("a,b\n1,0\n", {"table": "Q"}, "has no sheets or objects"),
        ("", {}, "is empty"),
    ],
)
def test_ambiguous_files_are_refused_by_cause(saved, text, options, message):
    model = kb.BLIM(kb.KnowledgeStructure(["00", "10", "11"], "ab"))
    with pytest.raises(kb.InputError, match=message):
        model.fit(kb.read_responses(saved(text), **options))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_the_encodings_of_excel(saved, encoding):
    data = kb.read_responses(saved("id;größe;b\r\nMuñoz;1;0\r\nZoë;0;1\r\n", encoding=encoding), person="id")
    assert (data.items, list(data.persons)) == (("größe", "b"), ["Muñoz", "Zoë"])


def test_other_encodings_go_by_their_name(saved):
    path = saved("сумма,b\n1,0\n", encoding="cp1251")
    assert kb.read_responses(path, encoding="cp1251").items == ("сумма", "b")
    with pytest.raises(kb.InputError, match="is not utf-8 text"):
        kb.read_responses(path, encoding="utf-8")


@pytest.mark.parametrize(
    "name", ["x.xlsx", "x.xls", "x.ods", "x.sav", "x.dta", "x.rda", "x.rds", "x.parquet", "x.csv.gz"]
)
def test_damaged_files(saved, name):
    with pytest.raises(kb.InputError, match="cannot be read|Cannot read"):
        kb.read_responses(saved("not that", name))


@pytest.mark.parametrize(
    ("stem", "read", "write"),
    [
        ("xpl_space", kb.read_structure, "write"),
        ("xpl_basis", kb.read_basis, "write_basis"),
        ("xpl_relation", kb.read_relation, "write_relation"),
        ("xpl_data", kb.read_responses, "write"),
        ("endm_structure", kb.read_structure, "write"),
    ],
)
def test_text_formats_are_written_as_kstio_writes_them(tmp_path, stem, read, write):
    files = sorted(shared("data", "formats").glob(f"{stem}_*"))
    assert files
    for file in files:
        getattr(read(file), write)(tmp_path / "copy", file.stem.rpartition("_")[2])
        assert sorted((tmp_path / "copy").read_text().split()) == sorted(file.read_text().split())
        assert (tmp_path / "copy").read_text().splitlines()[0] == file.read_text().splitlines()[0]


def test_a_basis_spans_its_space_and_a_relation_reads_row_before_column():
    folder = shared("data", "formats")
    assert kb.read_basis(folder / "xpl_basis_srbt.txt") == kb.read_structure(folder / "xpl_space_kst.txt")
    assert kb.read_relation(folder / "xpl_relation_srbt.txt").prerequisites == [("a", "d"), ("b", "d")]
    with pytest.raises(kb.InputError, match="holds a 'basis', not a 'structure'"):
        kb.read_structure(folder / "xpl_basis_srbt.txt")


@pytest.mark.parametrize("format", ["csv", "matrix", "kst", "srbt"])
def test_round_trips(tmp_path, format):
    for write, read in (
        (K9.write, kb.read_structure),
        (K9.write_basis, kb.read_basis),
        (K9.write_relation, kb.read_relation),
    ):
        write(tmp_path / "k9", format)
        assert read(tmp_path / "k9") == K9
    K11.write(tmp_path / "k11", format)
    assert kb.read_structure(tmp_path / "k11", items=K11.items) == K11


def test_a_stray_digit_does_not_make_a_structure_polytomous(saved):
    with pytest.raises(kb.InputError, match="'b' has level 9 in row 2.*levels="):
        kb.read_structure(saved("a,b\n0,0\n1,9\n1,1\n"))


def test_a_cut_text_file_is_refused(saved):
    with pytest.raises(kb.InputError, match="announces 4 rows but holds 2"):
        kb.read_structure(saved("3\n4\n000\n111\n"))


def test_text_stays_text_in_spreadsheets_and_comes_back(tmp_path):
    frame = pd.DataFrame({"=a()": [1, 0], "b": [np.nan, 1]}, pd.Index(["@me", "007"], name="person"))
    kb.Responses(frame).write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [",'=a(),b", "'@me,1,", "007,0,1"]
    pd.testing.assert_frame_equal(kb.read_responses(tmp_path / "out.csv").to_frame(), frame)


@pytest.mark.parametrize("value", ["2", "0.5", "0,5", "yes", "B", "3", "#DIV/0!"])
def test_advice_never_declares_a_real_answer_missing(saved, value):
    with pytest.raises(kb.InputError, match="is not a response") as refusal:
        kb.BLIM(space("00", "10", "11")).fit(kb.read_responses(saved(f"a;b\n1;{value}\n0;1\n")))
    assert "missing=" not in str(refusal.value)


@pytest.mark.parametrize("suffix", ["ods", "dta", "parquet", "rds", "csv.gz", "csv.bz2", "csv.xz", "csv.zip"])
def test_other_formats(tmp_path, suffix):
    path, table = tmp_path / f"data.{suffix}", EXPECTED.rename_axis("id").reset_index()
    write = {
        "ods": partial(table.to_excel, index=False, engine="odf"),
        "dta": partial(table.to_stata, write_index=False),
        "parquet": table.set_index("id").to_parquet,
        "rds": lambda path: rdata.write_rds(path, table.astype({"id": object}).set_axis(range(1, 4))),
    }
    write.get(suffix, partial(table.to_csv, index=False))(path)
    pd.testing.assert_frame_equal(kb.read_responses(path, person="id").to_frame(), EXPECTED)


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Exported today"]}).to_excel(book, sheet_name="notes", index=False)
        EXPECTED.to_excel(book, sheet_name="answers")
    pd.testing.assert_frame_equal(kb.read_responses(tmp_path / "book.xlsx", person="person").to_frame(), EXPECTED)


def test_a_workbook_of_excel_97():
    assert kb.read_responses(Path(__file__).with_name("excel_97.xls"), person="id").to_frame().loc["y"].tolist() == [
        0,
        1,
        1,
    ]


def test_r_row_names_are_ids_and_other_objects_are_no_obstacle():
    # In R: rownames(s) <- c(1007L, 1003L, 1009L); save(s). And save(d, w), where w has a matrix as a column.
    folder = Path(__file__).parent
    assert list(kb.read_responses(folder / "row_names.rda").persons) == ["1007", "1003", "1009"]
    assert kb.read_responses(folder / "matrix_column.rda", table="d").n_persons == 3
    with pytest.raises(kb.InputError, match="cannot be read"):
        kb.read_responses(folder / "matrix_column.rda", table="w")


def test_formulas_need_stored_values(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, "=A2"], [0, 1]):
        book.active.append(row)
    book.save(tmp_path / "script.xlsx")
    with pytest.raises(kb.InputError, match="cell B2: the formula has no stored value"):
        kb.read_responses(tmp_path / "script.xlsx")
    # A spreadsheet program stores the empty text that a formula gives.
    with zipfile.ZipFile(tmp_path / "script.xlsx") as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B2">', b'<c r="B2" t="str">'))
    assert kb.read_responses(tmp_path / "saved.xlsx").to_frame()["b"].isna().tolist() == [True, False]


def test_what_was_left_out_reaches_the_fit_and_its_file(saved, tmp_path):
    data = kb.read_responses(saved("a,b,count\n0,0,15\n,,\n1,0,20\n1,1,25\n,,60\n"))
    kb.BLIM(space("00", "10", "11")).fit(data, seed=0, progressbar=False).save(tmp_path / "fit.nc")
    fit = kb.load(tmp_path / "fit.nc")
    assert fit.data.n_persons == 60 and fit.notes == [
        "Left out: 1 empty row of file.csv.",
        "Left out as totals or means: 1 row at the foot of the table.",
    ]


def test_persons_who_only_resemble_totals_or_notes_stay(saved):
    assert kb.read_responses(saved("a,b\n1,0\n0,1\n1,1\n")).n_persons == 3
    assert kb.read_responses(saved("a,b,count\n1,0,3\n0,1,4\n,,2\n")).n_persons == 9
    assert kb.read_responses(saved("id,a\nAnn Lee,1\nBo Ng,0\nEva van Dam,\n"), person="id").n_persons == 3
    assert kb.read_responses(saved("a\tb\tc\n1\t1\t0\t\n2\t0\t1\t\n")).to_frame()["a"].tolist() == [1, 0]


def test_items_may_be_named_like_the_special_columns(saved):
    assert kb.read_responses(saved("Count,Pattern,b\n1,1,0\n0,0,0\n1,0,1\n")).items == ("Count", "Pattern", "b")
    frame = pd.DataFrame({"count": [1, 1], "item": [0, 1], "response": [0, 0]})
    assert len(kb.IRT(frame.columns).classify(frame, {"a": 1, "b": 0}).items) == 2


def test_a_frames_index_stays_its_ids(tmp_path):
    frame = kb.BLIM(K9).simulate(X, 60, seed=0).to_frame()
    repeated = frame.set_axis([*range(30)] * 2)
    nested = frame.set_axis(pd.MultiIndex.from_product([["3a", "3b"], range(30)]))
    for table, last in ((repeated, 29), (nested, "3b / 29")):
        fit = kb.BLIM(K9).fit(table, seed=0, progressbar=False)
        fit.save(tmp_path / "fit.nc"), fit.report(tmp_path / "report.html")
        assert kb.load(tmp_path / "fit.nc").classify().to_frame().index[-1] == last
    with pytest.raises(kb.InputError, match="id 0 is repeated"):
        kb.IRT("abcde", ability="fixed").fit(repeated)


def test_polars_frames():
    table = polars.DataFrame({"id": ["007", "010", "9"], "a": [1, 0, 1], "b": [0, 0, 1], "c": [None, 1, 1]})
    pd.testing.assert_frame_equal(kb.Responses(table, person="id").to_frame(), EXPECTED)
    assert kb.SkillMap(polars.DataFrame({"item": ["a", "b"], "s": [1, 1]})).strategies == {"a": [["s"]], "b": [["s"]]}


def test_declared_levels_stand_for_the_models_in_their_order():
    model, params = kb.BLIM(space("00", "10", "11")), {"beta": 0.1, "eta": 0.2, "pi": 1 / 3}
    expected = model.log_likelihood(pd.DataFrame({"a": [1, 1], "b": [0, 1]}), params)
    for levels, (no, yes) in ((["no", "yes"], ("No", "YES")), ([1, 2], (1, 2))):
        data = kb.Responses(pd.DataFrame({"a": [yes, yes], "b": [no, yes]}), levels=levels)
        assert model.log_likelihood(data, params) == expected


def test_a_key_from_a_file(saved):
    for text in ("item,key\na,B\nb,3\n", "key,item\nB,a\n3,b\n", "a,b\nB,3\n"):
        data = kb.Responses(pd.DataFrame({"a": ["B", "A"], "b": [1, 3]}), key=kb.read_key(saved(text)))
        assert data.to_frame().to_numpy().tolist() == [[1, 0], [0, 1]] and "wrong: '1' and 'A'" in data.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "item,1,2\na,1,0\nb,0,1\nc,1,1\n",
        "item,1,2\na,1,\nb,,1\nc,1,1\n",
        ",1,2\na,1,0\nb,0,1\nc,1,1\n",
        "item,1,2\na,x,\nb,,X\nc,x,x\n",
    ],
)
def test_q_matrices_with_blanks_and_numbered_skills(saved, text):
    skills = kb.read_skill_map(saved(text))
    assert skills.strategies == kb.SkillMap({"a": 1, "b": [2], "c": [1, 2]}).strategies
    assert kb.DINA(skills, competence=[(1, 2)]).profiles == ("00", "10", "11")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,1,0\nb,0,1\nc,1,1\n", "first row must be a header"),
        ("item,s,t\na,1,x\nb,x,1\n", "has the value 'x'"),
        ("a,1\nb,1\n", "first row must be a header"),
        ("skill,a,b\ns,1,0\nt,0,1\n", "seems transposed"),
        (",a,b,c\ns,1,0,1\nt,0,1,1\n", "seems transposed"),
        ("item,s,t\na,1,0\nb,,1\n", "row 2 has the value ''"),
    ],
)
def test_ambiguous_q_matrices(saved, text, message):
    with pytest.raises(kb.InputError, match=message):
        kb.read_skill_map(saved(text))


@pytest.mark.parametrize("name", ["Lee", "Müller", "李"])
def test_written_names_survive_excel_and_pandas(name, tmp_path):
    plain, path = pd.DataFrame({"a": ["x"], "b": [0.5]}, pd.Index(["y"], name="id")), tmp_path / "table.csv"
    nested = plain.set_axis(pd.MultiIndex.from_tuples([("y", name)]))
    in_cells = (plain.assign(a=pd.Series([name], ["y"], kind)) for kind in ("str", "category", object))
    for table in (
        plain.rename(index={"y": name}),
        plain.rename(columns={"b": name}),
        plain.rename_axis(name),
        nested,
        *in_cells,
    ):
        kb.write_csv(table, path)
        is_marked = (raw := path.read_bytes()).startswith(codecs.BOM_UTF8)
        assert name in raw.decode("utf-8" if is_marked else "cp1252")  # as Excel does in the West
        assert is_marked != name.isascii()
        read = pd.read_csv(path)
        assert name in {*read.columns, *read.iloc[0]}


def test_structures_with_state_names_without_a_header_and_with_a_lone_2(saved, tmp_path):
    chain = space("00", "10", "11")
    assert kb.read_structure(saved("state,a,b\nK0,0,0\nK1,1,0\nK2,1,1\n")) == chain
    assert kb.read_structure(saved("0,0\n1,0\n1,1\n"), items="ab") == chain
    kb.write_csv(K9.to_frame(), tmp_path / "k9.csv")
    assert kb.read_structure(tmp_path / "k9.csv") == K9
    path = saved("a,b,c\n0,0,0\n1,0,0\n2,1,0\n1,1,1\n")
    with pytest.raises(kb.InputError, match="'a' has level 2 in row 3.*polytomous=True"):
        kb.read_structure(path)
    assert kb.read_structure(path, polytomous=True).n_levels == (3, 2, 2)


def test_a_person_with_only_some_of_the_items_is_classified():
    fit = kb.BLIM(K9).fit(kb.BLIM(K9).simulate(X, 200, seed=0), seed=0, progressbar=False)
    whole = pd.DataFrame({"a": [1], "b": np.nan, "c": [0], "d": np.nan, "e": np.nan})
    for part in (whole[["c", "a"]], {"a": 1, "c": 0}, {"A": 1, "C": 0}):
        pd.testing.assert_frame_equal(fit.classify(part).items, fit.classify(whole).items)
        pd.testing.assert_frame_equal(fit.model.classify(part, X).items, fit.model.classify(whole, X).items)
    with pytest.raises(kb.InputError, match="unknown: 'z'"):
        fit.classify({"a": 1, "z": 0})


def test_letter_case_counts_only_where_it_tells_names_apart():
    model, params = kb.BLIM(kb.KnowledgeStructure(["00", "10", "11"], "aA")), {"beta": 0.1, "eta": 0.1, "pi": 1 / 3}
    assert model.classify({"A": 0, "a": 1}, params).most_probable["state"][0] == "10"
    with pytest.raises(kb.InputError, match="missing: 'a'"):
        model.log_likelihood({"A": 1}, params)


def test_a_column_of_totals_is_left_out_only_if_it_adds_up(saved):
    text = "a,b,c,Total\n1,0,1,2\n1,-,0,1\n0,,0,0\n1,1,1,3\n"
    data = kb.read_responses(saved(text), missing=["-"])
    assert data.items == tuple("abc") and data.notes == ("Left out as each person's total: 'Total'.",)
    assert kb.read_responses(saved(text.replace("3", "2")), missing=["-"]).items == (*"abc", "Total")
    assert len(kb.read_responses(saved(text), missing=["-"], items=[*"abc", "Total"]).items) == 4


def test_an_unreadable_member_blocks_no_other_object_of_an_r_file():
    # The list `angles` also holds an array whose dimension names rdata cannot convert.
    path = shared("data", "rda", "hsgeometry.rda")
    assert kb.read_structure(path, table="angles$K").states.shape == (11, 5)


@pytest.mark.parametrize(
    ("responses", "options"),
    [
        ([0, 1, 2, 3], {}),
        ([0, 2, 1], {}),
        ([1, 2, 3, 4], {}),
        ([9, 7, 0], {}),
        (["none", "part", "full"], {"levels": ["none", "part", "full"]}),
    ],
)
@pytest.mark.parametrize("model", [kb.IRT("a"), kb.BLIM(space("0", "1")), kb.MissBLIM(space("0", "1"))])
def test_a_binary_model_names_the_polytomous_ones(model, responses, options):
    with pytest.raises(kb.InputError, match="This model is binary.*PoLIM, or CBLIM"):
        model.fit(kb.Responses(pd.DataFrame({"a": responses}), **options))


def test_options_name_items_in_any_letter_case(saved):
    data = kb.read_responses(
        saved("Q1,Q2,x\nB,2,5\nA,1,5\n"), items=["q1", "q2"], key={"q1": "B"}, levels={"q2": [1, 2]}
    )
    assert data.patterns(["q1", "q2"], [("0", "1")] * 2).by_person().tolist() == [[1, 1], [0, 0]]


def test_a_key_does_not_score_not_available_as_wrong(saved):
    with pytest.raises(kb.InputError, match=r"missing=\['n/a'\]"):
        kb.read_responses(saved("a,b\nA,B\nn/a,A\n"), key={None: "A"})
