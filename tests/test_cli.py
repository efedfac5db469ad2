import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from click.testing import CliRunner

import kstbayes as kb
from kstbayes.cli import main
from tests.support import DENSE_Q, K9, K11, K11_SKILLS, X_POLIM, X, q_matrix


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    K9.write("k9.csv")
    K11.write("k11.csv")
    DENSE_Q.to_frame().to_csv("q.csv")
    frame = kb.BLIM(K9).simulate(X, 200, seed=0).to_frame()
    frame.set_axis(pd.Index([f"={n:03}" for n in range(200)], name="id")).to_csv("answers.csv", sep=";")
    return lambda line: CliRunner().invoke(main, line.split())


def test_demo(run):
    result = run("demo --out here")
    assert result.exit_code == 0 and "trustworthy 94%" in result.stdout and "Sampling" in result.stderr
    assert kb.load("here/fit.nc").summary().loc["eta[a]", "status"] == "bounded"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--structure k9.csv", "18 free parameters and rank 14"),
        ("--structure k9.csv --fix eta[a]=0 --tie beta[d]=beta[c]", "16 free parameters and rank 14"),
        ("--structure k9.csv --model slm", "15 free parameters and rank 12"),
        ("--structure k11.csv", "24 free parameters and rank 17"),
        ("--skills q.csv", "41 free parameters and rank 14"),
        ("--skills q.csv --model dino", "DINO"),
        ("--skills q.csv --population independent", "15 free parameters and rank 12"),
        ("--structure k9.csv --model 2pl", "KST-IRT 2PL"),
        ("--model 1PL-G --ability fixed --items p,q,r", "guessing"),
    ],
)
def test_check(run, options, expected):
    result = run(f"check {options}")
    assert result.exit_code == 0 and expected in result.stdout


def test_check_and_fit_read_the_design_and_name_odd_items(run):
    pd.read_csv("answers.csv", sep=";").assign(c=None).to_csv("without_c.csv", index=False)
    for command in ("check", "fit --out o --seed 1"):
        printed = " ".join(run(f"{command} without_c.csv --person id --structure k9.csv").stdout.split())
        assert "would give rank 14, not 10" in printed and "Nobody answered c" in printed


def test_fit_and_compare(run):
    assert run("fit answers.csv --person id --skills q.csv --out dina --seed 1").exit_code == 0
    result = run("fit answers.csv --person id --structure k9.csv --model SLM --out slm --seed 1 --draws 50")
    assert result.exit_code == 0 and "Warning: The chains have not converged" in result.stderr
    assert pd.read_csv("dina/summary.csv", index_col=0).loc["guess[a]", "status"] == "bounded"
    assert pd.read_csv("dina/classification.csv")["person"][7] == "'=007"
    result = run("compare dina/fit.nc slm/fit.nc")
    assert result.exit_code == 0 and "elpd" in result.stdout


def test_fit_groups_at_two_occasions(run):
    frame = kb.BLIM(K9).simulate(X, 240, seed=0).to_frame().reset_index(drop=True)
    frame = frame.assign(id=frame.index % 120, time=frame.index // 120, arm=["=new", "old"] * 120)
    frame[:-20].to_csv("long.csv", index=False)
    common = "long.csv --person id --occasion time --group arm --structure k9.csv --at 0 --at 1 --no-forgetting"
    assert "forget" in run(f"check {common}").stdout
    result = run(f"fit {common} --by-group eta[c] --out o --seed 1 --draws 30 --chains 2 --thin 1")
    assert result.exit_code == 0, result.output
    assert "eta[old, c]" in pd.read_csv("o/summary.csv", index_col=0).index
    assert set(pd.read_csv("o/contrasts.csv", dtype=str)["second"]) == {"0", "'=new"}
    assert pd.read_csv("o/dif.csv")["item"].tolist() == list("abcde")


def test_fit_a_polim(run):
    kb.PoLIM(K11).simulate(X_POLIM, 100, seed=0).write("levels.csv")
    assert "error[q5, 1, 2]" in run("fit levels.csv --structure k11.csv --out polim --seed 1 --draws 30").stdout


def test_fit_gdina_with_a_rule_for_one_item_and_check_omissions(run):
    model = kb.GDINA(rows := q_matrix("10 10 01 01 11 11"), rule={"f": "DINO"})
    rows.rename_axis("item").to_csv("rows.csv")
    model.simulate(model.draw_params(0), 100, seed=0).write("six.csv")
    run("fit six.csv --skills rows.csv --model GDINA --rule f=dino --out g --seed 1 --draws 30")
    assert kb.load("g/fit.nc").model.is_equivalent(model)
    assert all(words in Path("g/report.html").read_text() for words in ("Simpler rules", "delta[e, 11]"))
    Path("gaps.csv").write_text("a,b,c,d,e\n1,,0,0,0\n,,,,\n1,1,1,0,\n")
    assert "omit_unmastered[a]" in run("check gaps.csv --structure k9.csv --model MissBLIM --omitted=").stdout


def test_fit_skills_with_levels(run):
    K11_SKILLS.to_frame().to_csv("rungs.csv")
    kb.CompetenceStructure.from_prerequisites([("s", "u")], "xwvuts").write("allowed.csv")
    kb.PoLIM(K11).simulate(X_POLIM, 100, seed=0).write("levels.csv")
    assert "77 free parameters and rank 17" in run("check --skills rungs.csv --model PoLIM").stdout
    flags = "--skills rungs.csv --competence allowed.csv --restriction modality"
    assert "skill[x]" in run(f"fit levels.csv {flags} --out rungs --seed 1 --draws 30").stdout
    assert len(kb.load("rungs/fit.nc").model.profiles) == 48


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check", "exactly one of"),
        ("check --structure nowhere.csv", "does not exist"),
        ("check --structure q.csv", "q.csv"),
        ("check --structure k9.csv --model DINA", "goes with --skills"),
        ("check --structure k9.csv --link probit", "--link does not apply"),
        ("check --structure k9.csv --fix eta", "LABEL=VALUE"),
        ("fit answers.csv --structure k9.csv --out o", "Item 'id', row 1"),
        ("fit answers.csv --person id --structure k11.csv --out o", "missing: 'q1'"),
        ("fit answers.csv --person id --structure k9.csv --out o --draws 0", "draws must be"),
        ("compare k9.csv q.csv", "not a saved fit"),
    ],
)
def test_bad_input_exits_with_2_and_no_traceback(run, line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr


@pytest.mark.parametrize("arguments", ["--help", "check --structure k9.csv", "check --skills q.csv"])
def test_light_commands_do_not_load_pymc(run, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "kstbayes", *arguments.split()]
    imported = {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "kstbayes" in imported and not imported & {"pymc", "pytensor", "arviz", "matplotlib"}


FIT = "fit answers.csv --person id --structure k9.csv --out o --draws 100 --seed"


def test_one_workbook_holds_raw_answers_their_key_and_the_q_matrix(run):
    names = {"a": "x=1", "b": "y, z", "c": "c", "d": "d", "e": "e"}
    scored = kb.BLIM(K9).simulate(X, 200, seed=0).to_frame().rename(columns=names)
    raw = scored.replace({0: "A", 1: "B"}).assign(e=scored["e"].replace({0: "no", 1: "yes"}), age=9)
    raw.loc[0, "c"] = "Z"
    with pd.ExcelWriter("book.xlsx") as book:
        raw.to_excel(book, sheet_name="raw")
        DENSE_Q.to_frame().rename(index=names).to_excel(book, sheet_name="Q")
        pd.DataFrame({"item": scored.columns[:4], "key": "B"}).to_excel(book, sheet_name="key", index=False)
    line = "fit book.xlsx:raw --skills book.xlsx:Q --key book.xlsx:key --levels e=no,yes --missing c=Z --out o --seed 1"
    more = ["--items", 'x=1,"y, z",c,d,e', "--tie", "beta[x=1]=beta[y, z]", "--fix", "eta[x=1]=0.1"]
    result = CliRunner().invoke(main, line.split() + more)
    assert result.exit_code == 0, result.stderr
    fit, expected = kb.load("o/fit.nc"), scored.astype(float)
    expected.loc[0, "c"] = None
    assert fit.data.to_frame().astype(float).to_csv(index=False) == expected.to_csv(index=False)
    assert fit.summary().loc["beta[x=1]", "mean"] == fit.summary().loc["beta[y, z]", "mean"]


def test_irt_lists_the_columns_that_it_takes_before_sampling(run):
    with mock.patch.object(kb.Model, "fit", side_effect=KeyboardInterrupt):
        assert (
            "Taking 5 columns as items: a, b, c, d and e."
            in run("fit answers.csv --person id --model 2pl --out o").stderr
        )


@pytest.mark.parametrize("name", ["fit.nc", "summary.csv", "classification.csv", "report.html"])
def test_only_an_earlier_runs_files_are_replaced(run, name):
    Path("o").mkdir()
    Path("o", name).write_text("my own work")
    result = run(f"{FIT} 1")
    assert result.exit_code == 2 and "not from an earlier run" in result.stderr and "Sampling" not in result.stderr
    assert Path("o", name).read_text() == "my own work"


def test_an_interrupted_rerun_leaves_one_run(run):
    assert run(f"{FIT} 1").exit_code == 0
    for seed, step, left in ((2, "save_fit", 4), (3, "report_fit", 3), (4, "Fit.classify", 1)):
        with mock.patch(f"kstbayes.api.fit.{step}", side_effect=KeyboardInterrupt):
            assert run(f"{FIT} {seed}").exit_code == 1
        fit = kb.load("o/fit.nc")
        assert len(list(Path("o").iterdir())) == left and fit.idata["posterior"].attrs["seed"] == str(
            1 if left == 4 else seed
        )
        if left > 1:
            assert list(pd.read_csv("o/summary.csv")["mean"]) == pytest.approx(list(fit.summary()["mean"]))
    assert run(f"{FIT} 5").exit_code == 0 and len(list(Path("o").iterdir())) == 4


def test_a_folder_that_cannot_be_made_is_refused_before_sampling(run):
    result = run("fit answers.csv --person id --structure k9.csv --out k9.csv/o")
    assert result.exit_code == 2 and "Cannot write to" in result.stderr and "Sampling" not in result.stderr


def test_a_console_without_a_names_letters(run):
    DENSE_Q.to_frame().rename(columns={"s": "\u03b1"}).to_csv("q.csv")
    line = "fit answers.csv --person id --skills q.csv --out o --seed 1"
    result = CliRunner(charset="cp1252").invoke(main, line.split())
    assert result.exit_code == 0 and "skill[\\u03b1]" in result.stdout and Path("o/report.html").exists()


def test_an_error_names_the_flags_for_its_options(run):
    result = run("check answers.csv --structure k9.csv --person name")
    assert result.exit_code == 2 and "person= is --person" in result.stderr


@contextmanager
def lock_files(*names):
    """Mock Windows, where a file that another program has open can be neither deleted nor replaced."""
    original_unlink = Path.unlink
    original_replace = Path.replace

    def require_unlocked(path):
        if Path(path).name in names and Path(path).exists():
            raise PermissionError(13, "The file is used by another process", str(path))

    def unlink(path, missing_ok=False):
        require_unlocked(path)
        original_unlink(path, missing_ok)

    def replace(path, target):
        require_unlocked(target)
        return original_replace(path, target)

    with mock.patch.multiple(Path, unlink=unlink, replace=replace):
        yield


def get_seed(path):
    return int(kb.load(path).idata["posterior"].attrs["seed"])


def list_names(directory):
    return {path.name for path in Path(directory).iterdir()}


def test_locked_files_cost_no_output_and_are_listed_as_stale(run):
    run(f"{FIT} 1")
    complete_run = list_names("o")
    Path("o/dif.csv").write_text("item,differs,statistic,df,p,")  # as from a run with groups
    with lock_files("summary.csv", "dif.csv"):
        result = run(f"{FIT} 2")
    assert result.exit_code == 1
    assert get_seed("o/fit.nc") == 2
    expected_means = kb.load("o/fit.nc").summary()["mean"].tolist()
    assert pd.read_csv("o/summary.new-1.csv")["mean"].tolist() == pytest.approx(expected_means)
    notice = Path("o/KSTBAYES-STALE-FILES.txt").read_text().strip()
    assert "could not be removed: dif.csv and summary.csv" in notice
    assert notice in result.stderr

    with lock_files("fit.nc", "summary.csv", "summary.new-1.csv"):
        result = run(f"{FIT} 3")
    assert (get_seed("o/fit.nc"), get_seed("o/fit.new-1.nc")) == (2, 3)
    assert "This run's summary.csv is summary.new-2.csv" in result.stderr

    assert run(f"{FIT} 4").exit_code == 0
    assert list_names("o") == complete_run


def test_a_directory_that_fails_after_sampling_costs_no_fit(run, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    original_fit = kb.Model.fit

    def block_directory_and_fit(*arguments, **options):
        Path("o").rmdir()
        Path("o").touch()
        return original_fit(*arguments, **options)

    monkeypatch.setattr(kb.Model, "fit", block_directory_and_fit)
    result = run(f"{FIT} 7")
    (fallback,) = tmp_path.glob("kstbayes-*")
    assert result.exit_code == 1
    assert str(fallback) in result.stderr
    assert get_seed(fallback / "fit.nc") == 7


@pytest.mark.parametrize("occasions", ["--at pre={}1 --at post={}2", "--at pre=a1,b1,c1,d1,e1 --at post=a2,b2,,d2,e2"])
def test_columns_that_at_does_not_name_are_no_items(run, occasions):
    frame = kb.BLIM(K9).simulate(X, 20, seed=0).to_frame()
    pd.concat([frame.add_suffix("1"), frame.add_suffix("2")], axis=1).assign(mode="lab").to_csv("wide.csv")
    result = run(f"check wide.csv --structure k9.csv {occasions}")
    assert result.exit_code == 0, result.stderr


def test_flags_for_covariates_reach_the_reader(run):
    frame = kb.BLIM(K9).simulate(X, 20, seed=0).to_frame()
    frame.assign(track=[1, 9] * 10, income=["1.240", "985", "70", "2.105"] * 5).to_csv("coded.csv", sep=";")
    flags = "--covariates track,income --categorical track --decimal , --missing 9 --missing track="
    with mock.patch.object(kb.Model, "fit", side_effect=KeyboardInterrupt) as fit:
        run(f"fit coded.csv --person person --model 1pl --out o {flags}")
    first_rows = fit.call_args.args[0].to_frame()[["track", "income"]][:2]
    assert first_rows.to_dict("list") == {"track": ["1", "9"], "income": [1240, 985]}
