"""What the parts of `Fit` share."""

from functools import cached_property
from typing import Any

import pandas as pd

from kstbayes.data.responses import Responses
from kstbayes.errors import InputError
from kstbayes.estimation.sample_design import find_respondents
from kstbayes.evaluation.checks import PredictiveCheck, check
from kstbayes.evaluation.dif import DifTests
from kstbayes.evaluation.item_fit import ItemEvidence
from kstbayes.evaluation.misfit import DEFAULT_CHECK_SEED, Misfit
from kstbayes.posterior.contrasts import Contrast, contrast
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.summary import summarise
from kstbayes.sampling.options import random_generator
from kstbayes.spec.abilities import curves_of
from kstbayes.spec.model import Spec


class Fitted:
    model: Any  # a `Model`, which this module cannot import, since that makes fits
    _posterior: Posterior

    @property
    def _spec(self) -> Spec:
        return self._posterior.spec

    @property
    def data(self) -> Responses:
        """The responses that were fitted."""
        posterior, spec = self._posterior, self._spec
        return Responses.from_patterns(posterior.patterns, spec.items, spec.measurement.responses, posterior.persons)

    def _shared(self, what: str) -> Spec:
        """The model, if it says the same of all persons."""
        self._posterior.require_base(what, needs_whole_model=False)
        if self._posterior.observed.spec.strata is not None:
            raise InputError(f"{what} would need parameters that are the same for all persons, and yours differ.")
        return self._spec

    def _with_curves(self, what: str) -> Spec:
        curves_of(self._spec)
        return self._shared(what)

    def _run_check(self, seed: int | None) -> tuple[PredictiveCheck, ItemEvidence]:
        observed = self._posterior.observed
        return check(observed.spec, observed.points, observed.patterns, "posterior", random_generator(seed))

    @cached_property
    def _default_check(self) -> tuple[PredictiveCheck, ItemEvidence]:
        return self._run_check(DEFAULT_CHECK_SEED)

    def _build_dif_tests(self) -> DifTests:
        posterior = self._posterior
        return DifTests(
            posterior.spec,
            posterior.patterns,
            posterior.guard.landscape.summits[0],
            posterior.survey.estimates[0] if posterior.patterns.background.is_survey else None,
            posterior.usable_cores,
            posterior.late_progress(),
        )

    @cached_property
    def _misfit(self) -> Misfit:
        posterior = self._posterior
        if not posterior.knows_its_answers or not len(find_respondents(posterior.patterns)):
            return Misfit(posterior.spec)
        has_dif_test = bool(posterior.spec.groups) and not posterior.scope and posterior.can_be_profiled
        dif_keys = self._build_dif_tests().find_differing_keys() if has_dif_test else {}
        return Misfit(posterior.spec, *self._default_check, dif_keys)

    def _format_misfit_caveats(self) -> list[str]:
        if not self._misfit.is_detected:
            return []
        return ["The model does not fit the responses that it was fitted to, so these probabilities may be biased."]

    def _summarise(self, prob: float) -> pd.DataFrame:
        """`Fit.summary` without the aliases."""
        return summarise(self._posterior, prob).assign(misfit=self._misfit.classify_labels(self._spec.origins))

    @cached_property
    def _contrasts(self) -> dict[tuple[Any, ...], pd.DataFrame]:
        return {}

    def _contrast(self, first: object, second: object, prob: float, between: str | None) -> pd.DataFrame:
        view = Contrast(self._spec, first, second, between)
        if (key := (view.axis, view.names, prob)) not in self._contrasts:
            self._posterior.require_base("A contrast")
            table = contrast(self._posterior, view, prob, self._misfit.dif_keys)
            self._contrasts[key] = table.assign(misfit=self._misfit.classify_labels(view.origins))
        return self._contrasts[key].copy()
