"""A maximum-likelihood fit that also states whether the model fits."""

from functools import cached_property

import pandas as pd

from kstbayes.arrays import stacked
from kstbayes.estimation.maximum_likelihood import MaximumLikelihood
from kstbayes.estimation.sample_design import find_respondents
from kstbayes.evaluation.checks import check
from kstbayes.evaluation.dif import DifTests
from kstbayes.evaluation.misfit import DEFAULT_CHECK_SEED, Misfit
from kstbayes.progress import Progress
from kstbayes.sampling.options import random_generator, usable_cores

_BOOTSTRAP_COUNT = 400


class CheckedMaximumLikelihood(MaximumLikelihood):
    __doc__ = MaximumLikelihood.__doc__

    def _build_dif_tests(self) -> DifTests:
        maximum = self._guard.landscape.summits[0]
        return DifTests(self._spec, self._patterns, maximum, self._design_variance, usable_cores(), Progress(None))

    @cached_property
    def _misfit(self) -> Misfit:
        """The predictive check is a parametric bootstrap: all data sets are simulated at the estimates."""
        spec = self._spec
        if not len(find_respondents(self._patterns)):
            return Misfit(spec)
        points = stacked([self._point] * _BOOTSTRAP_COUNT)
        result = check(spec, points, self._patterns, "posterior", random_generator(DEFAULT_CHECK_SEED))
        dif_keys = self._build_dif_tests().find_differing_keys() if spec.groups else {}
        return Misfit(spec, *result, dif_keys)

    @cached_property
    def table(self) -> pd.DataFrame:
        return super().table.assign(misfit=self._misfit.classify_labels(self._spec.origins))

    def sentences(self) -> list[str]:
        first, *others = super().sentences()
        return [f"{first.removesuffix('.')}; {self._misfit.format_clause()}.", *self._misfit.format_messages(), *others]

    def shown_table(self) -> pd.DataFrame:
        table = super().shown_table()
        return table if self._misfit.is_detected else table.drop(columns="misfit")
