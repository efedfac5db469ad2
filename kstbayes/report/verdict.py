"""The head of the page: whether the numbers can be trusted, whether the model fits, and what to do."""

from dataclasses import dataclass
from typing import Any

from kstbayes.errors import counted, listing
from kstbayes.estimation.remarks import assumption_of, main_labels
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.data_notes import data_notes
from kstbayes.report.content import for_readers

_MOST_NAMED = 60  # items
_UNCHECKED = "Whether it fits is not checked, and persons are left out: the model behind the draws was not given."
_TERMS = (
    "Chains are separate runs of the sampler. They have converged if they agree (R-hat near 1) and hold enough "
    "independent draws (ESS)."
)
_RIDGE = "A ridge is a range of values that fit equally well."


@dataclass(frozen=True)
class Verdict:
    title: str
    tone: str  # "good", "careful" or "bad"
    fit: str
    steps: list[str]
    details: list[str]
    terms: str  # what the words in the details mean


def is_sound(fit: Any, ridges: Any) -> bool:
    """Whether the draws are a posterior that has converged, and follow its ridges if those were diagnosed."""
    return bool(fit.convergence.converged and (ridges is None or ridges.passed))


def _fit(check: Any) -> str:
    if check.passed and check.is_inconclusive:
        return "The check finds no misfit, but it is inconclusive: many of its statistics rest on imputed responses."
    if check.passed:
        return (
            f"Data simulated from the model resemble the answers in all {len(check.table):,} statistics and all items."
        )
    kinds = check.table.query("misfit").groupby("kind", sort=False).size()
    items = check.items.index[check.items["misfit"]]
    found = listing(counted(size, str(kind)) for kind, size in kinds.items())
    return " ".join(
        for_readers(
            [
                f"Of {len(check.table):,} statistics, the model cannot reproduce {found}." * bool(found),
                f"Misfitting items: {listing(items, _MOST_NAMED)}." if len(items) else "No single item is to blame.",
            ]
        )
    )


def _against_misfit(posterior: Posterior, check: Any) -> str:
    plain = posterior.spec.plain
    if plain.population.delineation is not None:
        freer = "other skills for the items, or a freer rule of how skills combine"
    else:
        freer = "fewer prerequisites" if plain.structure is not None else "freer item curves, or several skills"
    items = "Check the wording and the key of the misfitting items. " * bool(check.items["misfit"].any())
    return (
        f"{items}Compare a model with {freer}. Until one fits, treat all numbers as approximate, and report the misfit."
    )


def _steps(posterior: Posterior, check: Any, differing: list[str], has_notes: bool) -> list[str]:
    spec, status = posterior.spec, posterior.status
    steps = [
        "Check the data against the notes below." * has_notes,
        "" if check is None or check.passed else _against_misfit(posterior, check),
        f"Look at {listing(differing, _MOST_NAMED)} before you compare the groups: they answer it differently."
        * bool(differing),
        "Where a number stands in brackets, report only its interval. More persons will not decide what is bounded "
        "or unidentified; further items can." * bool(posterior.deficit.total),
        "Report only the interval of what is marked weak. More persons may narrow it."
        * bool(main_labels(spec, status == "weak")),
        f"Say that the numbers marked assumed rest on {assumption_of(spec)}." * ("assumed" in status),
    ]
    return for_readers(steps)


def verdict(fit: Any, posterior: Posterior, ridges: Any, check: Any, differing: list[str]) -> Verdict:
    """`ridges` and `check` are None if they were left out, and `differing` are items that differ between groups."""
    title, *details = for_readers(fit.sentences()[:-1])  # the legend comes last, and goes into the terms
    title = title[0].upper() + title[1:]
    details += [] if ridges is None else ridges.sentences()[:1]
    terms = f"{_TERMS} {_RIDGE * (ridges is not None)} {posterior.spec.legend()}"
    fits = _UNCHECKED if check is None else _fit(check)
    if not is_sound(fit, ridges):
        if not posterior.fits_the_data:
            step = "Make sure that the draws were fitted to these answers, with items and states in the same order."
        else:
            step = "Fit the model again with more draws, and publish nothing from this run."
        return Verdict(title, "bad", f"This is provisional. {fits}", [step], details, terms)
    steps = _steps(posterior, check, differing, bool(data_notes(posterior.spec, posterior.patterns)))
    is_plain = not steps and check is not None and not check.is_inconclusive and not (ridges and ridges.n_seen)
    steps = steps or ["Report the estimates with their intervals."]
    return Verdict(title, "good" if is_plain else "careful", fits, steps, details, terms)
