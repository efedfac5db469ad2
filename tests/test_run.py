"""run.py, in a copy that requires a Python version which only mock executables on a temporary PATH have."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from tests.support import ROOT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the mock executables are shell scripts")

REQUIRED_VERSION = "3.99"
# `venv` copies the mock into the environment, and every module that is run is logged.
MOCK_PYTHON = """
case "$1 $2" in
"-I -c") echo '["{version}", "'"$0"'"]'; exit ;;
"-m venv") {rm} -rf "$5"; {mkdir} -p "$5/bin"; {cp} "$0" "$5/bin/python" ;;
"-m pip") [ "$3" = --version ] && {{ [ -e "$0.pip" ] && echo pip; exit; }} ;;
"-m ensurepip") : > "$0.pip" ;;
esac
echo "{label} $2" >> "$MOCK_LOG"
[ "$2" = "$KILLED_MODULE" ] && kill -KILL $$
[ "$2" != "$FAILING_MODULE" ]
"""
SETUP_MODULES = ["venv", "ensurepip", "pip"]


class Machine:
    """A clone, and a PATH of two directories, `first` and `second`."""

    def __init__(self, directory):
        self.directory = directory
        self.clone = directory / "my clone"
        self.clone.mkdir()
        shutil.copy(ROOT / "run.py", self.clone)
        (self.clone / "pyproject.toml").write_text("# the first version")
        (self.clone / ".python-version").write_text(f"{REQUIRED_VERSION}\n")

    def add_script(self, relative_path, body):
        path = self.directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def add_python(self, relative_path, version=REQUIRED_VERSION):
        tools = {name: shutil.which(name) for name in ("rm", "mkdir", "cp")}
        return self.add_script(relative_path, MOCK_PYTHON.format(version=version, label=version, **tools))

    def run(self, command="demo", **variables):
        """Return the finished process, and the modules that a Python of the required version ran."""
        log_path = self.directory / "log"
        log_path.write_text("")
        search_path = os.pathsep.join(str(self.directory / name) for name in ("first", "second"))
        environment = {"PATH": search_path, "MOCK_LOG": str(log_path)} | variables
        process = subprocess.run(
            [sys.executable, self.clone / "run.py", command], env=environment, capture_output=True, text=True
        )
        return process, [line.removeprefix(f"{REQUIRED_VERSION} ") for line in log_path.read_text().splitlines()]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def assert_sets_up_and_runs(machine):
    process, modules = machine.run()
    assert process.returncode == 0, process.stderr
    assert modules == [*SETUP_MODULES, "kstbayes"]


@pytest.mark.parametrize("name", [f"python{REQUIRED_VERSION}", "python3", "python"])
def test_the_required_python_is_found_on_the_path(machine, name):
    machine.add_python(f"second/{name}")
    assert_sets_up_and_runs(machine)


@pytest.mark.parametrize("body", ["echo 'pyenv: command not found' >&2; exit 127", "echo 'not JSON'"])
def test_a_broken_shim_does_not_hide_a_later_executable(machine, body):
    machine.add_script(f"first/python{REQUIRED_VERSION}", body)
    machine.add_python(f"second/python{REQUIRED_VERSION}")
    assert_sets_up_and_runs(machine)


def test_the_windows_launcher_is_asked(machine):
    python = machine.add_python("hidden/python")
    machine.add_script("first/py", f'[ "$1" = -{REQUIRED_VERSION} ] && shift && exec "{python}" "$@"')
    assert_sets_up_and_runs(machine)


def test_a_version_that_pyenv_has_not_selected_is_found(machine):
    machine.add_python("versions/3.99.1/python")
    machine.add_python("versions/3.99.2t/python", version="3.99t")
    machine.add_script(
        "first/pyenv",
        f"""case "$*" in
        "versions --bare") printf '3.12.1\\n3.99.1\\n3.99.2t\\n' ;;
        "which python") echo "{machine.directory}/versions/$PYENV_VERSION/python" ;;
        esac""",
    )
    assert_sets_up_and_runs(machine)


def test_uv_is_asked(machine):
    python = machine.add_python("hidden/python")
    machine.add_script("first/uv", f'[ "$*" = "python find --system {REQUIRED_VERSION}" ] && echo "{python}"')
    assert_sets_up_and_runs(machine)


def test_without_the_required_python_one_sentence_says_how_to_get_it(machine):
    machine.add_python("first/python3", version="3.15")
    for name in ("pyenv", "uv", "py"):
        machine.add_script(f"first/{name}", "echo 'error: not found' >&2; exit 2")
    old_python = machine.add_python("my clone/.venv/bin/python", version="3.12")
    process, modules = machine.run()
    (message,) = process.stderr.splitlines()
    assert f"uv python install {REQUIRED_VERSION}" in message
    assert (process.returncode, modules) == (1, [])
    assert old_python.exists()


@pytest.mark.parametrize("old_version", ["3.12", None], ids=["another version", "uninstalled interpreter"])
def test_an_unusable_environment_is_replaced_despite_its_stamp(machine, old_version):
    machine.add_python("first/python3")
    machine.run()
    (machine.clone / ".venv/bin/python").unlink()
    if old_version:
        machine.add_python("my clone/.venv/bin/python", version=old_version)
    assert_sets_up_and_runs(machine)


def test_a_current_environment_is_reused_without_a_search(machine):
    python = machine.add_python("first/python3")
    machine.run()
    python.unlink()
    assert machine.run()[1] == ["kstbayes"]


def test_a_changed_project_file_is_installed_into_the_same_environment(machine):
    machine.add_python("first/python3")
    machine.run()
    (machine.clone / "pyproject.toml").write_text("# the second version")
    assert machine.run()[1] == ["pip", "kstbayes"]


@pytest.mark.parametrize("module", SETUP_MODULES)
def test_a_failed_setup_step_ends_in_one_sentence_and_the_next_run_recovers(machine, module):
    machine.add_python("first/python3")
    process, modules = machine.run(FAILING_MODULE=module)
    assert (process.returncode, modules[-1]) == (1, module)
    assert "Traceback" not in process.stderr
    assert process.stderr.endswith("correct the error above, and run this again.\n")
    assert machine.run()[1][-2:] == ["pip", "kstbayes"]


@pytest.mark.parametrize(("variable", "expected_status"), [("FAILING_MODULE", 1), ("KILLED_MODULE", 9)])
def test_one_failed_lint_step_fails_the_command(machine, variable, expected_status):
    machine.add_python("first/python3")
    process, modules = machine.run("lint", **{variable: "ruff"})
    assert (process.returncode, modules[-1]) == (expected_status, "mypy")


def test_the_script_has_the_syntax_of_python_3_6():
    assert ast.parse((ROOT / "run.py").read_text(), feature_version=(3, 6)).body


def test_pip_accepts_only_the_version_that_the_script_installs():
    specifier = SpecifierSet(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"])
    accepted = [f"3.{minor}" for minor in range(6, 20) if f"3.{minor}.1" in specifier]
    assert accepted == [(ROOT / ".python-version").read_text().strip()]
