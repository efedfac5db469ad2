"""Set up an environment in .venv, then run the tests or a kstbayes command.

python run.py demo            or any other kstbayes command
python run.py test [-m slow]  further arguments go to pytest
python run.py lint
python run.py docs            builds the manual's site in build/site

Any Python from 3.6 on can start this script, so it uses no newer syntax or library feature. The environment is built
with the version in .python-version.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterator, List, Optional

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
ENVIRONMENT_PYTHON = str(ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
REQUIRED_VERSION = (ROOT / ".python-version").read_text().strip()
QUERY_TIMEOUT_SECONDS = 30
# A free-threaded build reports "3.14t", and is rejected because it needs other wheels.
VERSION_QUERY = (
    "import json, sys, sysconfig; "
    "suffix = 't' if sysconfig.get_config_var('Py_GIL_DISABLED') else ''; "
    "print(json.dumps(['%d.%d' % sys.version_info[:2] + suffix, sys.executable]))"
)


def read_output(program: str, *arguments: str, **variables: str) -> str:
    """Return the output of `program` with extra environment `variables`, or "" if it is missing, fails or hangs."""
    try:
        output = subprocess.check_output(
            [shutil.which(program) or program, *arguments],
            cwd=str(ROOT),
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=QUERY_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(output).strip()


def resolve_interpreter(*command: str) -> Optional[str]:
    """Return the executable that `command` starts if it has the required version.

    Only running it can tell: a pyenv shim exists for every installed version, and fails unless that is selected.
    """
    try:
        version, executable = json.loads(read_output(*command, "-I", "-c", VERSION_QUERY))
    except ValueError:
        return None
    return executable if version == REQUIRED_VERSION else None


def list_candidates() -> Iterator[List[str]]:
    """Yield the commands that may start the required Python, in order of preference."""
    yield [sys.executable]
    for name in (f"python{REQUIRED_VERSION}", "python3", "python"):
        for directory in os.get_exec_path():
            executable = shutil.which(name, path=directory)
            if executable:
                yield [os.path.abspath(executable)]
    yield ["py", f"-{REQUIRED_VERSION}"]
    for version in reversed(read_output("pyenv", "versions", "--bare").split()):
        if version.startswith(REQUIRED_VERSION):
            yield [read_output("pyenv", "which", "python", PYENV_VERSION=version)]
    yield [read_output("uv", "python", "find", "--system", REQUIRED_VERSION)]


def find_interpreter() -> str:
    """Return the executable of the required Python, or exit with the ways to install it."""
    for command in list_candidates():
        executable = resolve_interpreter(*command)
        if executable:
            return executable
    sys.exit(
        f"kstbayes needs Python {REQUIRED_VERSION}, which was not found: install it from python.org, with "
        f"`uv python install {REQUIRED_VERSION}` or with `pyenv install {REQUIRED_VERSION}`, and run this again."
    )


def run_setup_step(command: List[str], failure_message: str) -> None:
    """Run `command`, and exit with `failure_message` if it fails."""
    if subprocess.call(command, cwd=str(ROOT), stdout=sys.stderr):
        sys.exit(f"{failure_message}; correct the error above, and run this again.")


def set_up_environment(extras: str) -> None:
    """Install the package with `extras`, unless that was done for the required Python and this pyproject.toml."""
    if not resolve_interpreter(ENVIRONMENT_PYTHON):
        interpreter = find_interpreter()
        action = "Replacing" if ENVIRONMENT.exists() else "Creating"
        print(f"{action} {ENVIRONMENT.name} with Python {REQUIRED_VERSION} from {interpreter}.", file=sys.stderr)
        run_setup_step(
            [interpreter, "-m", "venv", "--clear", "--without-pip", str(ENVIRONMENT)],
            f"Could not create {ENVIRONMENT}",
        )
    stamp_path = ENVIRONMENT / f"installed-{extras}"
    project_file = (ROOT / "pyproject.toml").read_bytes()
    if stamp_path.exists() and stamp_path.read_bytes() == project_file:
        return
    print(f"Installing kstbayes[{extras}] into {ENVIRONMENT.name}; this takes a few minutes.", file=sys.stderr)
    # This is a step of its own so that it also completes an interrupted setup, or an environment that uv made.
    if not read_output(ENVIRONMENT_PYTHON, "-m", "pip", "--version"):
        run_setup_step(
            [ENVIRONMENT_PYTHON, "-m", "ensurepip", "--default-pip"],
            f"Could not install pip, which on Debian and Ubuntu needs the package python{REQUIRED_VERSION}-venv",
        )
    run_setup_step(
        [ENVIRONMENT_PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]"],
        f"pip could not install kstbayes[{extras}]",
    )
    stamp_path.write_bytes(project_file)


def main(command: str = "--help", *arguments: str) -> int:
    development_steps = {
        "test": [["pytest", "-n", "logical", "--maxprocesses", "4", *arguments]],
        "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]],
        "docs": [["sphinx", "-q", "-W", "-c", "docs", ".", "build/site", *arguments]],
    }
    is_development = command in development_steps
    set_up_environment("dev" if is_development else "files,datasets")
    steps = development_steps.get(command, [["kstbayes", command, *arguments]])
    directory = str(ROOT) if is_development else None
    # A step that a signal ends has a negative status, which must not pass for success.
    return max(abs(subprocess.call([ENVIRONMENT_PYTHON, "-m", *step], cwd=directory)) for step in steps)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
