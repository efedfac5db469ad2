"""The section on what the data can decide."""

from typing import Any

import numpy as np

from kstbayes.charts.ridges import ridges_chart, spreads_chart
from kstbayes.estimation.remarks import main_labels
from kstbayes.identifiability.verdict import Identifiability
from kstbayes.posterior.core import Posterior
from kstbayes.report.content import Cell, Facts, Figure, Heading, Section, Table, for_readers, frame, numbers

_TERMS = {
    "Identified": "With enough persons, only one set of values fits the answers. Locally means: among nearby values.",
    "Rank": "How many numbers the answers can decide. Each free parameter beyond it is a flat direction.",
    "Ridge": "A flat direction, along which values fit equally well. A trade-off is a ridge with a known formula.",
}
_TRADE_OFFS = {
    "Trade-off": "In a forward one, guessing can stand in for mastery; in a backward one, slipping for its lack.",
    "Evidence": "Whether the crest, the middle line of the sampler's draws, follows the predicted curve.",
    "Gap": "How far the crest lies from that curve, in SDs of the draws around it.",
}
_TOO_LARGE = "With so many states, the ridge diagnosis, prior sensitivity, LOO and the maximum are left out."
_NO_RIDGE = "The model has no ridge, and the likelihood settles every parameter."


def needs_diagnosis(posterior: Posterior) -> bool:
    """Magnifying looks for ridges, and there is none where the rank is full and the guard finds nothing weak."""
    if posterior.spec.has_many_states:
        return False
    is_settled = np.isin(posterior.status, ("identified", "fixed"))
    return bool(posterior.scope or posterior.deficit.on_ridge.any() or main_labels(posterior.spec, ~is_settled))


def _diagnosis(ridges: Any) -> list[Any]:
    table, parts = ridges.table, [Heading("Are the ridges the predicted ones?"), *for_readers(ridges.sentences())]
    columns = {
        "Parameter": table["parameter"],
        "Evidence": table["evidence"],
        "Gap": numbers(table["gap"], 2),
        "Verdict": [Cell(f"fails on {own}", "alarm") if own else Cell("passes") for own in table["failed_on"]],
    }
    parts.append(Table.of("Each trade-off", frame(table.index, "Trade-off", columns), _TRADE_OFFS))
    if (chart := ridges_chart(ridges)).panels:
        parts.append(Figure("The sampler's draws along each ridge, with the curve that theory predicts.", chart))
    if not ridges.spreads.empty:
        caption = "The spread of the draws in each of its main directions, as simulated persons are added."
        parts.append(Figure(caption, spreads_chart(ridges)))
    return parts


def identifiability(posterior: Posterior, verdict: Identifiability, ridges: Any) -> Section:
    """`ridges` is the diagnosis, if there is one."""
    columns = {"Cause": verdict.table["cause"], "To identify the model, fix it at": verdict.table["fix_at"]}
    parts = [
        Facts(_TERMS),
        *for_readers(verdict.sentences()),
        Table.of("What no data can decide", frame(verdict.table.index, "Parameter", columns), {}),
    ]
    if ridges is not None:
        parts += _diagnosis(ridges)
    elif posterior.spec.has_many_states or verdict.is_identified:
        parts.append(_TOO_LARGE if posterior.spec.has_many_states else _NO_RIDGE)
    return Section("identifiability", "What can the data decide?", parts)
