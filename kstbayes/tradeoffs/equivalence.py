"""Whether two models are known to produce exactly the same response distributions."""

from kstbayes.spec.model import Spec
from kstbayes.tradeoffs.table import trade_offs


def _constraints(spec: Spec) -> tuple[dict[str, float], set[frozenset[str]]]:
    fixed = spec.settings.fixed
    if spec.population.is_free and 0 in fixed.values():
        # A graded rate can always be moved to 0, so fixing it there excludes nothing.
        graded = {
            move.pivot
            for move in trade_offs(spec.with_settings(priors=None, fixed=None, tied=None))
            if move.pinning_is_free
        }
        fixed = {label: value for label, value in fixed.items() if value != 0 or label not in graded}
    return fixed, set(map(frozenset, spec.settings.tied))


def are_equivalent(first: Spec, second: Spec) -> bool:
    ours, theirs = ((spec.population.signature, spec.measurement.signature) for spec in (first, second))
    return None not in ours and ours == theirs and _constraints(first) == _constraints(second)
