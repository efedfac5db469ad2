"""The files that a run writes, and the results that it prints."""

import textwrap
from functools import partial
from typing import Any

import click

import kstbayes as kb
from kstbayes.cli.output_directory import CONTRASTS, DIF, PERSONS, REPORT, RUN_MARK, SUMMARY, OutputDirectory


def write(fit: Any, directory: OutputDirectory, truth: Any = None) -> list[str]:
    """Save the fit, and then write what follows from it. Returns the contrasts and the verdict to print."""
    import pandas as pd

    from kstbayes.api.fit import posterior_of, report_fit, save_fit
    from kstbayes.posterior.contrasts import list_default_contrasts
    from kstbayes.report.page import side_by_side
    from kstbayes.report.person_file import person_table

    directory.start_run(lambda path: save_fit(fit, path, {RUN_MARK: True}))
    click.echo("Saved the fit; writing the report", err=True)
    spec, columns = (posterior := posterior_of(fit)).spec, ["prior", "likelihood"]
    with side_by_side(posterior) as meanwhile:
        scaled = meanwhile.submit(partial(pd.DataFrame, columns=columns) if spec.has_many_states else fit.sensitivity)
        directory.write(PERSONS, partial(kb.write_csv, person_table(fit)))
        summary = fit.summary().join(scaled.result()[columns].add_suffix("_sensitivity"))
        directory.write(SUMMARY, partial(kb.write_csv, summary))
    contrasts = {key: fit.contrast(key.first, key.second, between=key.between) for key in list_default_contrasts(spec)}
    if contrasts:
        tables = [table.assign(between=key.between) for key, table in contrasts.items()]
        joined = pd.concat(tables, keys=[(key.first, key.second) for key in contrasts], names=["first", "second"])
        directory.write(CONTRASTS, partial(kb.write_csv, joined))
    if spec.groups:
        directory.write(DIF, partial(kb.write_csv, fit.dif()))
    verdict = directory.write(REPORT, lambda path: report_fit(fit, path, truth, None, lambda: directory.names[PERSONS]))
    click.echo(f"Wrote {', '.join(directory.names.values())} to {directory.path}", err=True)
    closing = (textwrap.fill(own, 100) for own in (verdict.fit, f"What to do: {' '.join(verdict.steps)}"))
    printed_contrasts = [f"{key.title}:\n{_format_contrast(table)}" for key, table in contrasts.items()]
    return [*printed_contrasts, "\n".join(closing)]


def _format_contrast(contrast: Any) -> str:
    from kstbayes.display import format_number
    from kstbayes.parameters.blocks import main_rows

    rows = contrast if main_rows(contrast).empty else main_rows(contrast)
    columns = ["lower", "upper", "status", *["misfit"] * bool(rows["misfit"].any()), "reading"]
    return str(rows[columns].to_string(float_format=format_number))
