"""One self-contained HTML page for a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from typing import Any

import jinja2
from threadpoolctl import threadpool_limits

from kstbayes.charts.traces import trace_chart
from kstbayes.estimation.status import DEFAULT_PROB
from kstbayes.files import FilePath, replacing
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.summary import summarise
from kstbayes.progress import Meanwhile
from kstbayes.report import checks, estimates, persons, ridges, study, svg
from kstbayes.report.content import Figure, Section
from kstbayes.report.verdict import Verdict, is_sound, verdict

_TRACES = (
    "The sampler's separate runs, its chains, for the quantities that mix worst. Once it has converged they overlap, "
    "and look like noise. R-hat should be at most 1.01, and ESS, the number of independent draws, at least 400."
)


def _render(**values: Any) -> str:
    loader = jinja2.PackageLoader("kstbayes.report", "template")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.get_template("page.html.j2").render(svg=svg, version=version("kstbayes"), **values)


@contextmanager
def side_by_side(posterior: Posterior) -> Iterator[Meanwhile]:
    """For analyses that run at the same time. What all of them need comes first, so that none works it out again."""
    if not posterior.spec.has_many_states:
        import_module("arviz_stats")  # it may import JAX, and SciPy fails on another thread while that is half done
    summarise(posterior, DEFAULT_PROB)
    with threadpool_limits(1), Meanwhile(posterior.usable_cores) as meanwhile:
        yield meanwhile


def _analysed(
    fit: Any, posterior: Posterior, truth: Any, find_loo: Callable[[], Any], file_of_persons: Callable[[], str]
) -> tuple[Verdict, list[Section]]:
    is_known, is_small = posterior.knows_its_answers, not posterior.spec.has_many_states
    with side_by_side(posterior) as meanwhile:

        def begin(is_wanted: bool, work: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
            return meanwhile.submit(work, *arguments).result if is_wanted else lambda: None

        # With a user's terms, the maximum would be that of the model without them.
        best = begin(is_small and not posterior.scope, checks.maximum, fit, posterior)
        diagnosis = begin(ridges.needs_diagnosis(posterior), fit.ridges)
        loo = begin(is_known and is_small, checks.loo_sentences, posterior, find_loo)
        check = fit.check() if is_known else None
        prior = fit.model.check_prior(fit.data) if is_known and is_small and posterior.has_own_prior else None
        sound = is_sound(fit, diagnosis())
        sections = [
            *(
                []
                if fit.convergence.converged
                else [Section("traces", "Traces", [Figure(_TRACES, trace_chart(posterior))])]
            ),
            estimates.estimates(fit, posterior, sound, truth),
            *estimates.differences(fit, posterior, sound),
            *estimates.effects(fit, posterior, sound),
            *([checks.model_fit(posterior.spec, check, prior)] if is_known else []),
            ridges.identifiability(posterior, fit.identifiability(), diagnosis()),
            study.model(fit, posterior),
        ]
        last = [study.methods(fit, posterior, check)]
        last += [persons.persons(fit, posterior, sound, file_of_persons)] if is_known else []
        sections += [checks.comparison(posterior, loo(), best(), sound)] if loo() else []
        return verdict(fit, posterior, diagnosis(), check, estimates.differing_items(fit, posterior)), sections + last


def write_report(
    fit: Any,
    posterior: Posterior,
    path: FilePath,
    *,
    truth: Any,
    data_name: str | None,
    find_loo: Callable[[], Any],
    file_of_persons: Callable[[], str],
) -> Verdict:
    """Write the page atomically."""
    name = str(posterior.draws.attrs.get("data", "")) if data_name is None else data_name
    with replacing(path) as partial:
        head, sections = _analysed(fit, posterior, truth, find_loo, file_of_persons)
        title = f"{fit.model.name} fit" + f" of {name}" * bool(name)
        page = _render(title=title, verdict=head, sections=[study.study(fit, posterior, name), *sections])
        partial.write_text(page, encoding="utf-8")
    return head
