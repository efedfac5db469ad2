"""The directory that a run writes. It replaces only an earlier run's files, and never mixes two runs silently."""

import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

import click

from kstbayes.errors import InputError, KstBayesError, listing
from kstbayes.files import create_temporary_path

NAMES = ("fit.nc", "summary.csv", "classification.csv", "contrasts.csv", "dif.csv", "report.html")
FIT, SUMMARY, PERSONS, CONTRASTS, DIF, REPORT = NAMES
STALE_NOTICE = "KSTBAYES-STALE-FILES.txt"
RUN_MARK = "from_command_line"
# What each file of a run holds, and a user's own file of that name hardly does.
_SIGNATURES = {
    SUMMARY: b",prior_sensitivity,likelihood_sensitivity",
    PERSONS: b",changes_along_ridge,",
    CONTRASTS: b",status,sign,ess_bulk,",
    DIF: b"item,differs,statistic,df,p,",
    REPORT: b"Made with kstbayes",
}
_ALTERNATIVE_INFIX = re.compile(r"\.new-\d+(?=\.\w+$)")


def _find_run_files(directory: Path) -> list[Path]:
    """Return the files of an earlier run, with the fits last. Version 0.1.0 wrote a summary, but marked no fit."""
    from kstbayes.posterior.storage import stored_description

    fits = []
    derived = []
    for path in sorted(directory.glob("*")):
        name = _ALTERNATIVE_INFIX.sub("", path.name)
        if name == FIT:
            fits.append(path)
        elif name in _SIGNATURES and path.is_file() and _SIGNATURES[name] in path.read_bytes():
            derived.append(path)
    run_fits = []
    for path in fits:
        description = stored_description(path)
        if description.get(RUN_MARK) or (description.get("format_version") == 1 and directory / SUMMARY in derived):
            run_fits.append(path)
    return [*derived, *run_fits] if run_fits else []


def prepare_directory(path: Path, inputs: set[Path]) -> OutputDirectory:
    """Make sure, before any sampling, that the results can be written to `path` without replacing any of `inputs`."""
    run_files = _find_run_files(path)
    targets = [path / name for name in NAMES]
    if clashes := [file for file in (*targets, *run_files) if file.resolve() in inputs]:
        raise InputError(f"{clashes[0]} is an input and would be overwritten. Choose another --out.")
    if foreign := [file for file in targets if file.exists(follow_symlinks=False) and file not in run_files]:
        raise InputError(
            f"{foreign[0]} is not from an earlier run, and would be lost. Move it, or choose another --out."
        )
    try:
        path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=path) as probe:
            probe.write(b"kstbayes")
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another --out.") from error
    return OutputDirectory(path, run_files)


class OutputDirectory:
    """Writes the files of one run in place of `stale_files`, those of an earlier one.

    Where a file cannot be replaced, as on Windows while Excel has it open, the new one gets a name such as
    ``summary.new-1.csv``, and a notice in the directory lists the stale files.
    """

    def __init__(self, path: Path, stale_files: list[Path]) -> None:
        self.path = path
        self.names: dict[str, str] = {}  # the actual name of each file written
        self._stale_files = list(stale_files)
        self._relocation_message = ""

    def start_run(self, save_fit: Callable[[Path], object]) -> None:
        """Save the fit, in the system's temporary directory if need be, and only then delete the earlier run."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self.write(FIT, save_fit)
        except OSError as error:
            fallback = Path(tempfile.mkdtemp(prefix="kstbayes-"))
            self._relocation_message = (
                f"Cannot write to {self.path}: {error.strerror}. This run's files are in {fallback}; move them from "
                "there."
            )
            click.echo(f"Warning: {self._relocation_message}", err=True)
            self.path = fallback
            self._stale_files = []
            self.write(FIT, save_fit)
        for file in list(self._stale_files):
            with suppress(OSError):  # it stays in the notice
                file.unlink(missing_ok=True)
                self._stale_files.remove(file)
        self._update_notice()

    def write[Result](self, name: str, write_file: Callable[[Path], Result]) -> Result:
        """Call `write_file` with a temporary path, and move the file to `name` or to the first free alternative."""
        target = self.path / name
        with create_temporary_path(target) as temporary:
            result = write_file(temporary)
            self._update_notice()  # before the directory holds two runs
            try:
                if target.exists():
                    shutil.copymode(target, temporary)
                temporary.replace(target)
            except OSError:
                alternatives = (target.with_suffix(f".new-{number}{target.suffix}") for number in count(1))
                target = next(path for path in alternatives if not path.exists(follow_symlinks=False))
                temporary.replace(target)
        self.names[name] = target.name
        self._stale_files = [file for file in self._stale_files if file != target]
        self._update_notice()
        return result

    def _describe_conflicts(self) -> str:
        sentences = []
        if self._stale_files:
            stale_names = listing([file.name for file in self._stale_files], 100)
            sentences.append(
                f"These files in {self.path} are from an earlier run, and could not be removed: {stale_names}. Close "
                "the program that has them open, and delete them."
            )
        sentences += [f"This run's {name} is {actual}." for name, actual in self.names.items() if actual != name]
        return " ".join(sentences)

    def _update_notice(self) -> None:
        notice = self.path / STALE_NOTICE
        with suppress(OSError):  # `require_complete` reports the same
            if message := self._describe_conflicts():
                notice.write_text(f"{message}\n", encoding="utf-8")
            else:
                notice.unlink(missing_ok=True)

    def require_complete(self) -> None:
        """Raise unless the requested directory holds exactly this run, so that no script reads stale results."""
        if message := self._relocation_message or self._describe_conflicts():
            raise KstBayesError(f"The fit is saved. {message}")
