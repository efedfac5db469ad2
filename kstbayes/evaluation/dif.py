"""Differential item functioning (DIF): which items work differently for persons who know the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kstbayes.arrays import Array
from kstbayes.data.patterns import Patterns
from kstbayes.errors import listing
from kstbayes.estimation.climbing import Summit
from kstbayes.estimation.optimisation import maximise
from kstbayes.estimation.survey import DesignVariance, compute_pooled_degrees_of_freedom, likelihood_ratio_p
from kstbayes.estimation.table import METHODS
from kstbayes.evaluation.dif_scores import ScoreTests
from kstbayes.parameters.copied_block import CopiedBlock
from kstbayes.progress import Progress, in_threads
from kstbayes.spec.model import Spec
from kstbayes.spec.params import read_params, write_params
from kstbayes.tradeoffs.table import trade_offs

# For all items together. The predictive check takes the rest of the 5% at which a correct model shows any misfit.
FAMILY_LEVEL = 0.03
_SCORE_TEST_LEVEL = 0.1  # an item is refitted by default only if its score test has a smaller p
_MAX_CANDIDATES = 3  # that are refitted in each round
_RIVAL_AIC_DIFFERENCE = 6.0  # a twentieth of the Akaike weight


class _NullModel(NamedTuple):
    spec: Spec
    maximum: Summit


class _ItemTest(NamedTuple):
    """The likelihood-ratio test of the model in which one more item may differ."""

    null: Spec
    alternative: _NullModel
    statistic: float
    df: int
    p: float
    absorbed: list[str]  # the rates whose difference looks the same as one in mastery

    @property
    def aic_gain(self) -> float:
        return self.statistic - 2 * self.df


class _Round(NamedTuple):
    tests: dict[str, _ItemTest]
    flagged_items: list[str]


def _get_shared_keys(spec: Spec) -> dict[str, list[str]]:
    """For each item, what `by_group` can still name: parameters, or rows of errors, that are neither fixed nor tied."""
    plain = spec.plain
    settings = spec.settings
    tied = {label for members in settings.tied for label in members}
    keys: dict[str, list[str]] = {item: [] for item in plain.items}
    names = {block.name for block in plain.measurement.blocks} | set(plain.population.shared)
    for block in plain.given:
        if block.name not in names or block.item_of is None:
            continue
        rows: dict[tuple[int, str], list[str]] = {}
        for item_index, label in zip(block.item_of.tolist(), block.labels, strict=True):
            key = label if len(block.dims) == 1 else f"{label.rpartition(', ')[0]}]"
            rows.setdefault((item_index, key), []).append(label)
        for (item_index, key), labels in rows.items():
            is_fixed = set(labels) <= settings.fixed.keys()
            if tied.isdisjoint(labels) and not is_fixed and not settings.differs(labels).any():
                keys[plain.items[item_index]].append(key)
    return keys


def _match_keys(labels: list[str], keys: list[str]) -> Array:
    """Return a mask of the labels that are one of the `keys`, or lie in its row."""
    prefixes = tuple(f"{key[:-1]}, " for key in keys)
    return np.array([label in keys or label.startswith(prefixes) for label in labels], dtype=bool)


@dataclass(eq=False)
class DifTests:
    """Sequential likelihood-ratio tests. The most significant item is freed, since it distorts the other tests."""

    spec: Spec
    patterns: Patterns
    maximum: Summit  # of `spec`
    design_variance: DesignVariance | None  # of the labels of `spec`, under weights or clusters
    cores: int
    progress: Progress

    @cached_property
    def _is_answered(self) -> Array:
        """(group, item): whether somebody in the group answered the item, at any occasion."""
        is_answered = np.zeros((len(self.spec.groups), len(self.spec.items)), dtype=bool)
        for group, _, group_patterns in self.patterns.by_group:
            is_answered[group] = (group_patterns.values >= 0).any(axis=0)
        return is_answered.reshape(len(is_answered), -1, len(self.spec.plain.items)).any(axis=1)

    @cached_property
    def _group_degrees_of_freedom(self) -> Array:
        """Those of each group's design-based variance."""
        degrees_of_freedom = np.zeros(len(self.spec.groups))
        for group, _, group_patterns in self.patterns.by_group:
            degrees_of_freedom[group] = compute_pooled_degrees_of_freedom(group_patterns)
        return degrees_of_freedom

    def _get_answering_groups(self, item: str) -> Array:
        return self._is_answered[:, self.spec.plain.items.index(item)]

    def find_differing_keys(self) -> dict[str, list[str]]:
        """Return, by item, the parameters that the fitted model shares between groups although they differ.

        Only the items that a score test selects are refitted.
        """
        keys = _get_shared_keys(self.spec)
        rounds = self._run_rounds(_NullModel(self.spec, self.maximum), keys, is_exhaustive=False)
        return {item: keys[item] for result in rounds for item in result.flagged_items}

    def tabulate(self) -> pd.DataFrame:
        """Test every item, starting from shared items whatever `by_group` is."""
        null = self._fit_shared_model()
        keys = _get_shared_keys(null.spec)
        rounds = list(self._run_rounds(null, keys, is_exhaustive=True))
        last_tests = {item: test for result in rounds for item, test in result.tests.items()}
        tests_by_flagged_item = {item: result.tests for result in rounds for item in result.flagged_items}
        rows = {item: self._format_row(item, test, item in tests_by_flagged_item) for item, test in last_tests.items()}
        for flagged_item, tests in tests_by_flagged_item.items():
            min_gain = tests[flagged_item].aic_gain - _RIVAL_AIC_DIFFERENCE
            if rivals := [
                item for item, test in tests.items() if test.aic_gain > min_gain and not rows[item]["differs"]
            ]:
                note = f"The answers hardly tell this from a difference in {listing(rivals)}."
                rows[flagged_item]["note"] = f"{note} {rows[flagged_item]['note']}".strip()
        table = pd.DataFrame(
            [rows.get(item) or {"differs": False, "note": self._explain_untested(item, keys)} for item in keys],
            pd.Index(keys, name="item"),
        )
        return table.reindex(columns=["differs", "statistic", "df", "p", "parameter", "difference", "note"])

    def _fit_shared_model(self) -> _NullModel:
        if not self.spec.settings.by_group:
            return _NullModel(self.spec, self.maximum)
        shared = self.spec.with_settings(by_group=None)
        start = maximise(shared, self.patterns, np.random.default_rng(0), None, None).finalists[0].point
        return _NullModel(shared, METHODS[shared].climber(shared, self.patterns).maximise(start))

    def _run_rounds(self, null: _NullModel, keys: dict[str, list[str]], is_exhaustive: bool) -> Iterator[_Round]:
        shared_items = [item for item in keys if keys[item] and self._get_answering_groups(item).sum() > 1]
        item_count = len(shared_items)
        with self.progress, threadpool_limits(1):
            while shared_items:
                max_dfs = self._select_items(null, {item: keys[item] for item in shared_items}, is_exhaustive)
                tasks = [partial(self._test_item, null, item, keys[item], df) for item, df in max_dfs.items()]
                report = self.progress.counter("Testing for DIF", len(tasks))
                tests = dict(zip(max_dfs, in_threads(lambda task: task(), tasks, self.cores, report), strict=True))
                significant_items = [item for item, test in tests.items() if test.p < FAMILY_LEVEL / item_count]
                # The items that stay shared link the groups, so they must remain the majority.
                if not significant_items or 2 * (len(shared_items) - 1) < item_count:
                    yield _Round(tests, significant_items)
                    return
                best_item = min(significant_items, key=lambda item: (tests[item].p, -tests[item].statistic))
                yield _Round(tests, [best_item])
                shared_items.remove(best_item)
                null = tests[best_item].alternative

    def _select_items(self, null: _NullModel, keys: dict[str, list[str]], is_exhaustive: bool) -> dict[str, float]:
        """Return the items to refit, each with an upper bound on its degrees of freedom."""
        is_complete = null.spec.booklets is None
        if is_exhaustive and is_complete:
            return dict.fromkeys(keys, np.inf)
        coordinates = {item: np.flatnonzero(_match_keys(null.spec.coordinate_labels, keys[item])) for item in keys}
        score_tests = ScoreTests(null.spec, self.patterns, null.maximum.point, np.hstack(list(coordinates.values())))
        tests = {item: score_tests.test(coordinates[item]) for item in keys}
        # Under booklets the population can absorb an item's difference, as when it is the only link between groups.
        max_dfs = {item: np.inf if is_complete else test.df for item, test in tests.items() if is_complete or test.df}
        if is_exhaustive:
            return max_dfs
        candidates = [item for item in max_dfs if tests[item].p < _SCORE_TEST_LEVEL]
        candidates.sort(key=lambda item: (tests[item].p, -tests[item].statistic))
        return {item: max_dfs[item] for item in candidates[:_MAX_CANDIDATES]}

    def _test_item(self, null: _NullModel, item: str, keys: list[str], max_df: float) -> _ItemTest:
        spec = null.spec.with_settings(by_group=[*null.spec.settings.by_group, *keys])
        start = read_params(spec, write_params(null.spec, null.maximum.point))
        maximum = METHODS[spec].climber(spec, self.patterns).maximise(start)
        null_pivots = [move.pivot for move in trade_offs(null.spec)]
        pivots = [move.pivot for move in trade_offs(spec)]
        origin = dict(zip(spec.labels, spec.origins, strict=True))
        absorbed = dict.fromkeys(origin[pivot] for pivot in pivots if pivot not in null_pivots)
        added_count = spec.n_parameters - null.spec.n_parameters - len(pivots) + len(null_pivots)
        df = int(np.clip(added_count, 1, max_df))
        statistic = 2 * max(maximum.height - null.maximum.height, 0)
        denominator_df = np.inf
        if self.design_variance is not None:
            is_tested = _match_keys(self.spec.origins, keys)
            statistic /= self.design_variance.design_effects[is_tested].max()
            # A difference needs two groups, and a further small one must not cost the test its power.
            denominator_df = np.sort(self._group_degrees_of_freedom[self._get_answering_groups(item)])[-2]
        p = likelihood_ratio_p(statistic, df, self.patterns, denominator_df)
        return _ItemTest(null.spec, _NullModel(spec, maximum), statistic, df, p, list(absorbed))

    def _find_largest_difference(self, item: str, test: _ItemTest) -> tuple[str, float]:
        """The newly freed parameter whose estimates lie furthest apart, apart from those that mastery absorbs."""
        spec, maximum = test.alternative
        values = spec.quantities(maximum.point)
        null_labels = set(test.null.labels)
        differences = {}
        for block in (block for block in spec.given if isinstance(block, CopiedBlock)):
            for label, indices in zip(block.base.labels, block.place.T, strict=True):
                if block.labels[indices[0]] not in null_labels and label not in test.absorbed:
                    differences[label] = float(np.ptp(values[block.name][indices[self._get_answering_groups(item)]]))
        return max(differences.items(), key=lambda entry: entry[1], default=("", np.nan))

    def _format_row(self, item: str, test: _ItemTest, differs: bool) -> dict[str, object]:
        parameter, difference = self._find_largest_difference(item, test)
        notes = []
        if test.absorbed:
            rates = listing(test.absorbed)
            notes.append(f"A difference in {rates} and one in mastery are the same thing here; no test can tell.")
        if absent_groups := self._get_absent_groups(item):
            notes.append(f"Nobody in {listing(absent_groups)} answered it, so only the other groups are compared.")
        figures = {"statistic": test.statistic, "df": test.df, "p": test.p, "difference": difference}
        return {"differs": differs, "parameter": parameter, "note": " ".join(notes)} | figures

    def _get_absent_groups(self, item: str) -> list[str]:
        return np.array(self.spec.groups)[~self._get_answering_groups(item)].tolist()

    def _explain_untested(self, item: str, keys: dict[str, list[str]]) -> str:
        if not keys[item]:
            return "Its parameters are fixed or tied, so it was not tested."
        if self._get_answering_groups(item).sum() < 2:
            return f"Nobody in {listing(self._get_absent_groups(item))} answered it, so it cannot be tested."
        return "Under this design its difference cannot be told from one between the groups, so it cannot be tested."
