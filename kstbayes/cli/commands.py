"""The commands demo, check, fit, compare and assess."""

import io
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import kstbayes as kb
from kstbayes.cli import outputs
from kstbayes.cli.arguments import FILE, SOURCE, Source, by_item, split_names, with_flags
from kstbayes.cli.model_flags import model_flags, model_from_flags, read
from kstbayes.cli.output_directory import NAMES, prepare_directory
from kstbayes.errors import ConvergenceWarning, InputError, KstBayesError, counted, listing

_FOLDER = click.Path(file_okay=False, path_type=Path)
_READING_OPTIONS = (
    "person",
    "count",
    "item",
    "response",
    "pattern",
    "group",
    "weight",
    "cluster",
    "occasion",
    "decimal",
)
_WAYS_ON = ("skip", "undo", "stop")
_SAMPLING_OPTIONS = ("seed", "draws", "chains", "cores", "thin", "target_accept", "sampler", "progressbar")


def _as_flags(message: str) -> str:
    """How to type the options that a message names for Python."""
    flags = {own.name: own.opts[0] for own in fit.params} | {"table": "FILE:SHEET"}
    named = dict.fromkeys(name for name in re.findall(r"\b(\w+)=", message) if name in flags)
    return "\nHere, " * bool(named) + ", ".join(f"{name}= is {flags[name]}" for name in named) + "." * bool(named)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # for names that the console has no letters for
        with warnings.catch_warnings():
            warnings.simplefilter("always", ConvergenceWarning)
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise  # click ends quietly when a reader such as head has seen enough
            except (KstBayesError, OSError) as error:
                click.echo(f"Error: {error}{_as_flags(str(error))}", err=True)
                sys.exit(2 if isinstance(error, ValueError | OSError) else 1)


@click.group(cls=_Commands)
@click.version_option(package_name="kstbayes")
def main() -> None:
    """Bayesian knowledge-structure models that say which of their numbers can be trusted.

    A sheet of a workbook, or an object of an R file, follows its file after a colon: --skills book.xlsx:Q.
    """


@main.command()
@click.option(
    "--out", type=_FOLDER, default="kstbayes-demo", show_default=True, help="Where the report and the fit go."
)
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
def demo(out: Path, seed: int) -> None:
    """Simulate a study with known true values, fit it, and show which numbers can be trusted."""
    from kstbayes.demo import K9, N_PERSONS, TRUTH, against_truth, demo_fit

    directory = prepare_directory(out, set())
    click.echo(f"Simulating {N_PERSONS:,} persons on five items and nine states. Before sampling:\n")
    click.echo(f"{kb.BLIM(K9).identifiability()}\n")
    click.echo("The first run compiles the sampler, which takes about a minute.", err=True)
    fitted = demo_fit(seed)
    outputs.write(fitted, directory, TRUTH)
    click.echo(f"After sampling:\n\n{fitted.convergence}\n{fitted.ridges()}\n\n{against_truth(fitted).to_string()}\n")
    click.echo(
        "For a bounded rate the ordinary interval reflects the prior. The trustworthy one spans the whole ridge."
    )
    directory.require_complete()


def _reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--person", help="The column of person ids."),
        click.option("--count", help="The column of pattern frequencies."),
        click.option("--item", help="In a long table, the column of items."),
        click.option("--response", help="In a long table, the column of answers."),
        click.option("--pattern", help="The column of digit strings."),
        click.option("--group", help="The column of groups."),
        click.option("--covariates", metavar="A,B,...", help="The columns of covariates."),
        click.option("--categorical", metavar="A,B,...", help="The covariates whose numbers are codes of categories."),
        click.option(
            "--numeric", metavar="A,B,...", help="The covariates that are numbers, whatever the file declares."
        ),
        click.option("--weight", help="The column of sampling weights."),
        click.option("--cluster", help="The column of the units that were sampled whole, such as schools."),
        click.option("--occasion", help="If a person has rows for each occasion, the column that says which."),
        click.option(
            "--missing", multiple=True, metavar="[COLUMN=]CODE", help="A code for a missing answer. May be repeated."
        ),
        click.option(
            "--omitted", multiple=True, metavar="[ITEM=]CODE", help="A code for an omitted answer; '' is an empty cell."
        ),
        click.option(
            "--levels",
            multiple=True,
            metavar="[ITEM=]A,B,...",
            help="The answers, from lowest to highest, if they are words. May be repeated.",
        ),
        click.option("--key", type=SOURCE, help="The right answers, by which raw choices are scored."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if 1.240 is ambiguous."),
        click.option("--table", help="The sheet or object of RESPONSES."),
    ]
    return with_flags(command, options)


def _read(responses: Source, options: dict[str, Any]) -> Any:
    reading = {name: options[name] for name in _READING_OPTIONS} | {"items": split_names(options["items"])}
    reading |= {name: by_item(options[name]) for name in ("missing", "omitted", "levels")}
    reading |= {name: split_names(options[name]) or () for name in ("covariates", "categorical", "numeric")}
    if options["occasion"] and not options["at"]:
        raise InputError("With --occasion, put the occasions in their order: --at pre --at post.")
    if not options["occasion"] and any("=" in entry for entry in options["at"]):
        occasions = model_from_flags(options).occasions
        reading["items"] = [column for columns in occasions.values() for column in columns.values()]
    key = options["key"] and read(kb.read_key, options["key"], options)
    source = Source(responses.path, responses.table or options["table"])
    return read(kb.read_responses, source, options, key=key, **reading)


@main.command()
@click.argument("responses", type=SOURCE, required=False)
@model_flags
@_reading_flags
def check(responses: Source | None, **options: Any) -> None:
    """Say which parameters of a model no data can decide: from complete answers, or from those of RESPONSES."""
    data = None if responses is None else _read(responses, options)
    model = model_from_flags(options, None if data is None else data.items)
    click.echo(f"{model.sentences()[0]}\n{model.identifiability(design=data)}")
    if data is not None:
        from kstbayes.posterior.data_notes import data_notes

        for note in (*data.notes, *data_notes(*model.spec.bind(data))):
            click.echo(f"\n{note}")


@main.command()
@click.argument("responses", type=SOURCE)
@model_flags
@click.option("--out", type=_FOLDER, required=True, help=f"The folder for {', '.join(NAMES)}.")
@_reading_flags
@click.option("--seed", type=click.IntRange(0))
@click.option("--draws", type=int, help="For each chain; 1000, or fewer with very many states.")
@click.option("--chains", type=int, default=4, show_default=True)
@click.option("--cores", type=int)
@click.option("--thin", type=int, help="Iterations for each stored draw; by default as many as convergence needs.")
@click.option("--target-accept", type=float, help="For NUTS.")
@click.option("--sampler", type=click.Choice(["auto", "gibbs", "nuts"]), default="auto", show_default=True)
@click.option("--progress/--no-progress", "progressbar", default=True)
def fit(responses: Source, out: Path, **options: Any) -> None:
    """Fit a model to RESPONSES, and write the fit, its tables and a report."""
    data = _read(responses, options)
    model = model_from_flags(options, data.items)
    from kstbayes.api.running import bind_to_fit
    from kstbayes.sampling.options import Options

    sampling = {key: options[key] for key in _SAMPLING_OPTIONS}
    bind_to_fit(
        model.spec, data, Options.of(sampling, ("seed", "progressbar"))
    )  # refuse bad data before making the folder
    directory = prepare_directory(
        out, {own.path.resolve() for own in (responses, *options.values()) if isinstance(own, Source)}
    )
    if model.structure is None:
        click.echo(f"Taking {counted(len(model.items), 'column')} as items: {listing(model.items, 1000)}.", err=True)
    fitted = model.fit(data, **sampling)
    closing = outputs.write(fitted, directory)
    click.echo("\n\n".join([repr(fitted), *closing]))
    directory.require_complete()


@main.command()
@click.argument("fits", nargs=-1, required=True, type=FILE)
@click.option("--method", type=click.Choice(["auto", "loo", "kfold"]), default="auto", show_default=True)
@click.option("--folds", type=int, default=10, show_default=True, help="For K-fold.")
def compare(fits: tuple[Path, ...], method: str, folds: int) -> None:
    """Rank saved FITS of the same data by how well they predict a new person."""
    table = kb.compare({str(path): kb.load(path) for path in fits}, method, k=folds)
    click.echo(table.drop(columns="note").to_string(float_format="{:.2f}".format))


@main.command()
@click.argument("path", metavar="FIT", type=FILE)
@click.option("--group", help="The person's group, if the fit has groups.")
@click.option("--covariate", multiple=True, metavar="NAME=VALUE", help="The person's. Repeat it for each in the fit.")
@click.option("--tolerance", type=float, help="Stop once the rest would add less than this to the accuracy; 0.02.")
def assess(path: Path, group: str | None, covariate: tuple[str, ...], tolerance: float | None) -> None:
    """Test one person adaptively by a saved FIT. It names each item, and reads the answer from standard input."""
    if malformed := [entry for entry in covariate if "=" not in entry]:
        raise InputError(f"--covariate takes NAME=VALUE, not {malformed[0]!r}.")
    covariates = dict(entry.split("=", 1) for entry in covariate)
    stopping = {} if tolerance is None else {"tolerance": tolerance}
    tests = [kb.load(path).assessment(group, covariates, **stopping)]
    click.echo(f"Type each answer, or one of: {', '.join(_WAYS_ON)}.", err=True)
    while (item := tests[-1].next_item) is not None:
        allowed = tests[-1].responses[item]
        try:
            text = click.prompt(f"{len(tests)}. {item} [{'/'.join(allowed)}]", err=True).strip()
        except click.Abort:  # the answers so far still get their result
            click.echo(err=True)
            break
        word = None if text in allowed else text.lower()
        if word == "stop":
            break
        if word == "undo":
            tests = tests[: max(1, len(tests) - 1)]
            continue
        try:
            tests.append(tests[-1].answer(item, None if word == "skip" else text))
        except InputError as error:
            click.echo(str(error).replace("None", "skip"), err=True)
    click.echo(tests[-1])
