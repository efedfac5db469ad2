"""For each saturated item of a G-DINA model, whether a simpler rule fits as well."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kstbayes.arrays import Point
from kstbayes.data.patterns import Patterns
from kstbayes.display import Finding
from kstbayes.errors import counted, listing
from kstbayes.estimation.climbing import Summit
from kstbayes.estimation.survey import likelihood_ratio_p
from kstbayes.estimation.table import METHODS
from kstbayes.posterior.core import Posterior
from kstbayes.progress import in_threads
from kstbayes.spec.model import Spec
from kstbayes.spec.params import broken_rule

_FALSE_ALARM = 0.05  # for each test; correcting for their number would only make simple rules pass more easily
_MOST_ROUNDS, _HIGHER = 3, 0.5  # all tests are repeated from a maximum that is higher by so much


@dataclass(repr=False, eq=False)
class SimplerRules(Finding):
    """Likelihood-ratio tests of each simpler rule for each item, while the other items keep theirs.

    Attributes
    ----------
    table : DataFrame
        By item: the p-value of each rule, the rules that ``will_do`` because it is at least 0.05, and the
        ``suggested`` one, which among those has the least AIC. A rule that is no simpler has no p-value.
    rule : dict
        The suggested rule of every item, for ``GDINA(skill_map, rule=...)``.
    """

    table: pd.DataFrame
    rule: dict[str, str]

    def sentences(self) -> list[str]:
        if self.table.empty:
            return ["There is nothing to test: no item has a saturated rule with several skills and free rates."]
        n_passed = self.table["will_do"].map(len)
        needed, undecided = (list(self.table.index[own]) for own in (n_passed == 0, n_passed > 1))
        sentences = [f"A simpler rule will do for {(n_passed > 0).sum()} of {counted(len(n_passed), 'tested item')}."]
        if needed:
            sentences.append(f"The answers speak against every simpler rule for {listing(needed, 12)}.")
        if undecided:
            sentences.append(f"For {listing(undecided, 12)} they do not decide between several.")
        return [
            *sentences,
            "A rule that will do is not refuted, which with few persons says little. The table has each test's "
            "p-value. Rules that were chosen on these data look too good on them.",
        ]

    def shown_table(self) -> pd.DataFrame:
        return self.table.assign(will_do=self.table["will_do"].map(", ".join))


def _start(spec: Spec, values: Mapping[str, float], is_reset: Callable[[str], bool]) -> Point:
    """The point with these values by label, and interior ones for the rates that are reset or have none."""
    blocks = spec.quantities(spec.neutral() | spec.at(spec.interior(np.full(len(spec.coordinate_labels), 0.5))))
    for block in spec.given:
        entries = zip(block.labels, block.origins, blocks[block.name], strict=True)
        blocks[block.name] = np.array([x if is_reset(origin) else values.get(label, x) for label, origin, x in entries])
    return {name: entry for parameter in spec.parameters for name, entry in parameter.read(blocks).items()}


def _maximum(spec: Spec, patterns: Patterns, values: Mapping[str, float], item: str, enough: float) -> Summit:
    """From the saturated estimates; if that stays lower than `enough`, also with the item started afresh."""
    climber, found = METHODS[spec].climber(spec, patterns), []
    for is_reset in (lambda _: False, lambda label: _is_of(label, item)):
        if not broken_rule(spec, start := _start(spec, values, is_reset)):
            found.append(climber.maximise(start))
            if found[-1].height > enough:
                break
    return max(found, key=lambda summit: summit.height)


def _is_of(label: str, item: str) -> bool:
    return label == f"success[{item}]" or label.rpartition(", ")[0] == f"success[{item}"


class _Test(NamedTuple):
    p: float
    support: float  # the gain in AIC of the saturated rule
    top: Summit  # the best that it knows of the saturated model


def _values(spec: Spec, point: Point) -> dict[str, float]:
    """By label, with the success of every reduced profile."""
    success = spec.measurement.core.effects()[0]
    implied = success.values(spec.in_group(point, 0)).clip(0, 1)
    return dict(zip([*success.block.labels, *spec.labels], [*implied, *spec.values(point)], strict=True))


def _test(posterior: Posterior, top: Summit, item: str, simpler: Spec) -> _Test:
    spec, patterns = posterior.spec, posterior.patterns
    if (df := spec.n_parameters - simpler.n_parameters) <= 0:
        return _Test(np.nan, np.nan, top)
    found = _maximum(simpler, patterns, _values(spec, top.point), item, top.height - df)
    # The saturated model holds the simpler one, whose maximum may lead to a higher one of its own.
    start = _start(spec, _values(simpler, found.point), lambda _: False)
    top = max(top, METHODS[spec].climber(spec, patterns).maximise(start), key=lambda summit: summit.height)
    is_own = np.array([_is_of(label, item) for label in spec.origins])
    statistic = 2 * max(top.height - found.height, 0) / posterior.survey.design_effects[is_own].max()
    denominator_df = posterior.survey.degrees_of_freedom[is_own].min()
    return _Test(likelihood_ratio_p(statistic, df, patterns, denominator_df), statistic - 2 * df, top)


def _row(tests: Mapping[str, _Test], own_rule: str) -> dict[str, object]:
    passed = tuple(name for name, test in tests.items() if test.p >= _FALSE_ALARM)
    suggested = min(passed, key=lambda name: tests[name].support, default=own_rule)
    return {name: test.p for name, test in tests.items()} | {"will_do": passed, "suggested": suggested}


def simpler_rules(
    posterior: Posterior,
    rule: Mapping[str, str],
    pairs: Sequence[tuple[str, str]],
    with_rule: Callable[[str, str], Spec],
) -> SimplerRules:
    """`pairs` hold an item and a rule, and `with_rule` gives the model for one, bound to the same persons."""
    posterior.require_base("Testing rules")
    settings, top = posterior.spec.settings, posterior.guard.landscape.summits[0]
    named = [*settings.fixed, *itertools.chain(*settings.tied), *settings.by_group]
    pairs = [pair for pair in pairs if not any(_is_of(label, pair[0]) for label in named)]
    with posterior.late_progress() as progress, threadpool_limits(1):
        for _ in range(_MOST_ROUNDS):

            def test(pair: tuple[str, str], top: Summit = top) -> _Test:
                return _test(posterior, top, pair[0], with_rule(*pair))

            report = progress.counter("Testing rules", len(pairs))
            tests = in_threads(test, pairs, posterior.usable_cores, report)
            earlier, top = top, max((own.top for own in tests), key=lambda summit: summit.height, default=top)
            if top.height < earlier.height + _HIGHER:
                break
    by_item: dict[str, dict[str, _Test]] = {}
    for (item, name), own in zip(pairs, tests, strict=True):
        by_item.setdefault(item, {})[name] = own
    rows = [_row(own, rule[item]) for item, own in by_item.items()]
    table = pd.DataFrame(rows, pd.Index(by_item, name="item"), None if rows else ["will_do", "suggested"])
    return SimplerRules(table, dict(rule) | table["suggested"].to_dict())
