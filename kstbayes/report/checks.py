"""The sections on whether the model fits, and on how well beside others."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from kstbayes.arrays import batch_size
from kstbayes.charts.checks import MOST_NAMED, check_chart, item_fit_chart
from kstbayes.charts.names import pattern_in_words
from kstbayes.estimation.landscape import SAME_HEIGHT
from kstbayes.estimation.maximum_likelihood import MaximumLikelihood
from kstbayes.estimation.optimisation import Optimum
from kstbayes.evaluation.comparison import pareto_doubt
from kstbayes.evaluation.statistics import KINDS
from kstbayes.parameters.blocks import main_rows
from kstbayes.posterior.core import Posterior
from kstbayes.report.content import (
    Cell,
    Facts,
    Figure,
    Heading,
    Section,
    Table,
    bracketed,
    flags,
    for_readers,
    frame,
    number,
    numbers,
    p_values,
    span,
    spans,
)
from kstbayes.spec.model import Spec

_FEWEST_AGREEING, _FEWEST_FOR_LOO = 3, 100
_STATISTICS = {
    "pattern": "How many persons gave exactly these answers. As digits they are in the order of the items.",
    "sum score": "How many persons have this total.",
    "item mean": "The share of right answers to an item, or its mean score.",
    "log odds ratio": "How strongly the answers to two items go together; 0 is not at all.",
}
_ITEMS = {
    "Shown by": "The item's curve over the total score, its pairs with all other items, one pair, or reversed scoring.",
    "p": "The chance of so poor a curve, or of such pairs, if the model holds. The verdict allows for their number.",
    "Item and rest": "The correlation of the item with the total of the others.",
    "Discrimination": "How much likelier the item is solved by those who can do it than by those who cannot.",
}
_CRITERIA = {
    "elpd": "How well the model predicts a person who was left out (LOO). Higher is better. Pareto k says whether "
    "that could be worked out reliably.",
    "Maximum likelihood": "The best fit without any prior. Lower AIC and BIC are better, and G2 measures the "
    "distance from a perfect fit.",
}


def _in_words(spec: Spec, check: Any) -> Any:
    """The same check, with patterns by their items."""
    names = [(kind, pattern_in_words(spec, name) if kind == KINDS[0] else name) for kind, name in check.table.index]
    return replace(check, table=check.table.set_axis(pd.MultiIndex.from_tuples(names, names=check.table.index.names)))


def _statistics(caption: str, rows: pd.DataFrame, is_folded: bool) -> Table:
    kinds = rows.index.get_level_values("kind")
    counts = [0 if kind in KINDS[:2] else 3 for kind in kinds]
    columns = {
        "Observed": [Cell(number(x, own), "number") for x, own in zip(rows["observed"], counts, strict=True)],
        "Simulated, 94%": [
            Cell(span(*own), "number") for own in zip(rows["lower"], rows["upper"], counts, strict=True)
        ],
        "Distance in SDs": numbers(rows["z"], 1),
        "Verdict": flags(rows["misfit"], "misfit"),
    }
    names = pd.Index([f"{kind}: {name}" for kind, name in rows.index])
    return Table.of(caption, frame(names, "Statistic", columns), {}, is_folded)


def _items(items: pd.DataFrame) -> Table:
    rivals = [f"{how}; or else {other}" if other else how for how, other in items[["shown_by", "or_else"]].to_numpy()]
    columns = {
        "Verdict": flags(items["misfit"], "misfit"),
        "Shown by": rivals,
        "p, curve": p_values(items["p_curve"]),
        "p, pairs": p_values(items["p_pairs"]),
        "Item and rest": numbers(items["item_rest"], 2),
        "Discrimination": spans(items, decimals=2),
    }
    return Table.of("The fit of each item", frame(items.index, "Item", columns), _ITEMS)


def model_fit(spec: Spec, check: Any, prior: Any) -> Section:
    """From the posterior's check, and the prior's if there is one."""
    check, items = _in_words(spec, check), check.items
    misfits = check.worst(len(check.table)).query("misfit")
    caption = "Every misfit" if len(misfits) <= MOST_NAMED else f"The worst {MOST_NAMED} of {len(misfits):,} misfits"
    parts = [
        "Data sets are simulated from the fitted model, and held against the real answers in many statistics.",
        *for_readers(check.sentences()),
        Facts({kind: words for kind, words in _STATISTICS.items() if kind in check.table.index}),
        Figure("Observed against simulated statistics.", check_chart(check)),
        _statistics(caption, misfits[:MOST_NAMED], False)
        if len(misfits)
        else _statistics("The statistics that lie furthest from the simulations", check.worst(), True),
        Heading("Items"),
        _items(items),
    ]
    if items["misfit"].any():
        caption = "Each misfitting item against the total score."
        parts.append(Figure(caption, item_fit_chart(check.evidence, items.index[items["misfit"]])))
    if prior is not None:
        found = _in_words(spec, prior)
        parts += [
            Heading("Before the data: is the prior plausible?"),
            "This is another question, and says nothing of how the fitted model fits. Here the data sets are "
            "simulated from the prior alone. "
            + (
                "Answers such as these are among those that it expects."
                if found.passed
                else f"It hardly expects {found.table['misfit'].sum():,} of the {len(found.table):,} statistics, so "
                "look at the prior sensitivity in the details of the sampling."
            ),
            _statistics("The statistics that the prior expects least", found.worst(), True),
        ]
    return Section("fit", "Does the model fit?", parts)


def maximum(fit: Any, posterior: Posterior) -> MaximumLikelihood:
    """The guard's, if all of its climbs agree. With local maxima it takes a search of its own."""
    summits = posterior.guard.landscape.summits
    agreeing = sum(own.height > summits[0].height - SAME_HEIGHT for own in summits)
    is_own = posterior.guard.landscape.spec is posterior.spec and not posterior.patterns.background.is_survey
    if not is_own or agreeing < max(_FEWEST_AGREEING, len(summits)):
        return fit.model.maximum_likelihood(fit.data, seed=0)
    return MaximumLikelihood(posterior.spec, posterior.patterns, Optimum(summits, True, len(summits)))


def loo_sentences(posterior: Posterior, find_loo: Callable[[], Any]) -> list[str]:
    if posterior.spec.has_person_parameters:
        return ["With fixed abilities there is no LOO; compare models by K-fold cross-validation."]
    if batch_size(posterior.points) < _FEWEST_FOR_LOO:
        return ["There are too few draws for LOO."]
    loo = find_loo()
    return [
        f"Leaving out one person at a time gives an elpd of {loo.elpd:,.1f} (standard error {loo.se:.1f}), with "
        f"{loo.p:.1f} effective parameters. " + (pareto_doubt(loo) or "Every Pareto k is small enough to trust it.")
    ]


def comparison(posterior: Posterior, loo: list[str], best: MaximumLikelihood | None, is_sound: bool) -> Section:
    parts: list[Any] = ["These figures mean something only beside those of another model of the same answers."]
    parts += [Facts(_CRITERIA), *loo]
    if best is not None:
        rows = main_rows(best.estimates)
        status = pd.Series(posterior.status, posterior.spec.labels).reindex(rows.index)
        is_sure = status.isin(["identified", "fixed"]) & is_sound
        columns = {
            "Estimate": [
                Cell(number(x), "number") if sure else bracketed(number(x))
                for x, sure in zip(rows["estimate"], is_sure, strict=True)
            ],
            "Standard error": rows["se"],
            "Note": ["on the boundary" * own for own in rows["on_boundary"].tolist()],
        }
        table = Table.of("Maximum-likelihood estimates", frame(rows.index, "Quantity", columns), {}, is_folded=True)
        parts += [*for_readers(best.fit_sentences()), table]
    return Section("comparison", "Comparing models", parts)
