"""A fitted model."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kstbayes.api.assessment import Assessment, begin
from kstbayes.api.fit_checks import FitChecks
from kstbayes.api.fit_plots import FitPlots
from kstbayes.api.results import Ridges
from kstbayes.api.running import Data, Described, as_responses, record_of, sample_posterior, warn_unless_converged
from kstbayes.data.patterns import Patterns
from kstbayes.data.responses import Responses
from kstbayes.display import Finding
from kstbayes.errors import ComparisonWarning, ConvergenceWarning, InputError, require_count
from kstbayes.estimation.status import DEFAULT_PROB
from kstbayes.evaluation import arviz_groups, comparison, cross_validation
from kstbayes.evaluation.ignorability import Omissions, omissions
from kstbayes.evaluation.sensitivity import power_scale
from kstbayes.evaluation.simpler_rules import SimplerRules, simpler_rules
from kstbayes.files import FilePath
from kstbayes.identifiability.verdict import Identifiability
from kstbayes.parameters.blocks import main_rows
from kstbayes.persons.abilities import estimate_abilities
from kstbayes.persons.adaptive import TOLERANCE
from kstbayes.persons.classification import Classification
from kstbayes.persons.probabilities import PersonProbabilities
from kstbayes.posterior import storage, trees
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.effects import effects
from kstbayes.posterior.functions import derive
from kstbayes.posterior.headline import headline
from kstbayes.posterior.sliding import slide
from kstbayes.posterior.slope_intercept import slope_intercept
from kstbayes.posterior.summary import summarise, with_aliases
from kstbayes.ridges.diagnosis import diagnose
from kstbayes.ridges.magnifying import magnified_patterns
from kstbayes.sampling.convergence import Convergence
from kstbayes.sampling.draws import Draws
from kstbayes.sampling.options import Options, seed_sequence
from kstbayes.spec.answers import require_possible, require_simulable


class Fit(FitChecks, FitPlots, Finding):
    """A model with its data and posterior draws. It comes from `Model.fit`, `Model.fit_from` or `load`.

    Attributes
    ----------
    model : Model
    idata : xarray.DataTree
        A copy of the draws, with ``observed_data`` and a ``log_likelihood`` by person that is worked out when it
        is read. Changing it does not change the fit, but what is added to it is saved.
        ``idata.posterior.attrs["sampling_time"]`` is in seconds.

    Examples
    --------
    >>> import kstbayes as kb
    >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd"))
    >>> data = model.simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / 3}, 1000, seed=1)
    >>> fit = model.fit(data, seed=1, progressbar=False)
    >>> fit.summary().loc[["eta[a]", "eta[b]"], "status"].tolist()
    ['bounded', 'identified']
    >>> list(fit.ridges().table.index)
    ['forward[a]']
    >>> fit.classify({"a": 1, "b": 1, "c": 1}).most_probable["state"].tolist()
    ['1111']
    >>> fit.check().passed
    True
    >>> fit.loo().n_data_points
    1000
    """

    def __init__(self, model: Described, posterior: Posterior, tree: xr.DataTree | None = None) -> None:
        self.model, self._posterior, self._given_tree = model, posterior, tree

    @cached_property
    def _tree(self) -> xr.DataTree:
        return trees.to_tree(self._spec, self._posterior.draws) if self._given_tree is None else self._given_tree

    @cached_property
    def idata(self) -> xr.DataTree:
        return trees.with_additions(self._tree.copy(deep=True), arviz_groups.data_groups(self._posterior))

    def to_arviz(self, seed: int | None = 0) -> xr.DataTree:
        """A new `idata` with the groups that ArviZ's predictive, prior and sensitivity functions need.

        Parameters
        ----------
        seed : int, optional

        Returns
        -------
        xarray.DataTree
            It adds ``prior``, ``prior_predictive``, ``posterior_predictive`` and ``log_prior``; only the third if
            the draws are from a model with priors of its own. The simulated ``responses`` lack the answers that the
            data lack (-1), and come with each person's ``sum_score``. They are simulated when they are read.
            ``alpha`` is called ``concentration`` there, because ArviZ's power scaling takes that name.

        Examples
        --------
        >>> import kstbayes as kb
        >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd"))
        >>> data = model.simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / 3}, 100, seed=1)
        >>> model.fit(data, seed=1, progressbar=False).to_arviz()["posterior_predictive"]["sum_score"].shape
        (4, 1000, 100)
        """
        self._posterior.require_base("Simulated answers", needs_whole_model=False)
        added = arviz_groups.predictive_groups(self._posterior, seed_sequence(seed))
        return arviz_groups.without_alpha(trees.with_additions(self.idata.copy(deep=True), added))

    @property
    def convergence(self) -> Convergence:
        """R-hat, bulk and tail ESS, divergences and restarted chains, with a verdict."""
        return self._posterior.draws.convergence(self._spec)

    @property
    def notes(self) -> list[str]:
        """Sentences on the data: rows left out, unanswered, constant and reversed items, and unused levels."""
        return self._posterior.notes

    @cached_property
    def _verdict(self) -> Identifiability:
        return Identifiability(self._spec, self._posterior.deficit, self._posterior.scope[:1])

    def identifiability(self) -> Identifiability:
        """The model's verdict for the items that these persons answered together.

        Returns
        -------
        Identifiability
        """
        return self._verdict

    def summary(self, prob: float = 0.94) -> pd.DataFrame:
        """Estimates, with intervals that take in the ridges and all values that the likelihood admits.

        The first call searches the likelihood, which takes about as long as a short fit.

        Parameters
        ----------
        prob : float
            The level of the intervals. The status is always that at 0.94.

        Returns
        -------
        DataFrame
            By label: ``mean``, ``sd``, the interval ``lower`` to ``upper``, ``status``, ``ess_bulk``, ``r_hat``
            and ``ess_tail``. Unless the status is ``identified``, report the interval, not the mean.
            ``ordinary_lower`` and ``ordinary_upper`` are the plain credible interval. Where the two differ,
            ``bounds`` says why: sharp, outer or numerical inner bounds of a ridge, the likelihood, or that of a
            relaxed model. ``misfit`` is "item" for the parameters of an item that fails the predictive check or the
            test of differential item functioning, "model" for all other rows if the model fails either, and
            otherwise "". A status holds only if the model does.
            With weights or clusters, the interval and ``sd`` allow for each ``design_effect`` and its
            ``degrees_of_freedom``.
        """
        return with_aliases(self._spec, self._summarise(prob))

    def contrast(
        self, first: object, second: object, prob: float = 0.94, *, between: str | None = None
    ) -> pd.DataFrame:
        """The first group or occasion less the second, bounded along the joint ridge at each draw.

        Parameters
        ----------
        first, second : str
            Two groups or two occasions. The rows are then by occasion or by group, if there are both.
        prob : float
            The level of the intervals.
        between : {"groups", "occasions"}, optional
            What the two names stand for. It is required if they name both.

        Returns
        -------
        DataFrame
            By label, such as ``"mastery[a]"`` or ``"skill[s]"``, with the columns of `summary`. ``sign`` is
            "positive", "negative" or "undecided", and ``reading`` says it in words. A sign that the model forces is
            "undecided". With three or more groups or occasions, the signs allow for all rows of all pairs. The
            intervals allow for the items that function differently in the groups.

        Examples
        --------
        >>> import kstbayes as kb
        >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd"))
        >>> pi = {"girls": {"0000": 0.2, "1000": 0.4, "1111": 0.4}, "boys": {"0000": 0.5, "1000": 0.1, "1111": 0.4}}
        >>> data = model.simulate({"beta": 0.1, "eta": 0.1, "pi": pi}, 2000, seed=1)
        >>> model.fit(data, seed=1, progressbar=False).contrast("girls", "boys").loc["mastery[a]", "reading"]
        'it is positive, but no number of persons decides the size'
        """
        return with_aliases(self._spec, self._contrast(first, second, prob, between))

    def derive(self, function: Callable[[Mapping[str, Any]], float], prob: float = 0.94) -> pd.Series:
        """Summarise any function of the parameters, with an interval that spans the ridges, and a status.

        Parameters
        ----------
        function : callable
            From `params` to one number. They also hold all else that `summary` reports, such as ``"mastery"``.
        prob : float
            The level of the interval.

        Returns
        -------
        Series
            A row as in `summary`. Its bounds are found numerically, and so are inner ones.

        Examples
        --------
        >>> import kstbayes as kb
        >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd"))
        >>> data = model.simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / 3}, 1000, seed=1)
        >>> model.fit(data, seed=1, progressbar=False).derive(lambda p: p["pi"]["0000"] + p["pi"]["1000"])["status"]
        'identified'
        """
        row = derive(self._posterior, function, prob)
        row["misfit"] = self._misfit.overall
        return row

    @cached_property
    def _dif(self) -> pd.DataFrame:
        self._posterior.require_base("Screening items")
        if not self._spec.groups:
            raise InputError("Items can differ only between groups. Read the answers with group=.")
        return self._build_dif_tests().tabulate()

    def dif(self) -> pd.DataFrame:
        """Screen all items for parameters that differ between the groups, by likelihood-ratio tests.

        If no item differs, any is flagged in about 3% of data sets. The screen starts from shared items, whatever
        `by_group` is.

        Returns
        -------
        DataFrame
            By item: whether it ``differs``; the ``statistic``, ``df`` and unadjusted ``p``; the ``parameter`` whose
            estimates lie furthest apart, and that ``difference``; and a ``note`` on what no test can tell. An item
            that fewer than two groups answered has no test.
        """
        return self._dif.copy()

    @cached_property
    def _effects(self) -> dict[float, pd.DataFrame]:
        return {}

    def effects(self, prob: float = 0.94) -> pd.DataFrame:
        """What skills or mastery do to an item, with the bounds and the guard of `summary`.

        Parameters
        ----------
        prob : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            For `GDINA`, the ``success`` of every reduced profile, and each ``delta`` on its rule's ``scale``:
            ``delta[a, 00]`` is the intercept, ``delta[a, 10]`` a main effect and ``delta[a, 11]`` an interaction.
            For `MissBLIM`, ``omit_excess``: how much likelier an item is omitted if it is not mastered.
        """
        if prob not in self._effects:
            table, origins = effects(self._posterior, prob)
            self._effects[prob] = table.assign(misfit=self._misfit.classify_labels(origins))
        return self._effects[prob].copy()

    @cached_property
    def _simpler_rules(self) -> SimplerRules:
        (rule, tests), model, data = self.model._rules(), self.model, self.data
        return simpler_rules(self._posterior, rule, tests, lambda *pair: model._with_rule(*pair).spec.bind(data)[0])

    def rules(self) -> SimplerRules:
        """Test, for each saturated item of a `GDINA`, whether DINA, DINO, ACDM, LLM or RRUM will do.

        Returns
        -------
        SimplerRules
        """
        return self._simpler_rules

    def omissions(self, prob: float = 0.94) -> Omissions:
        """Say whether the omissions in a `MissBLIM` depend on mastery, or could be ignored.

        Parameters
        ----------
        prob : float
            The level of the intervals.

        Returns
        -------
        Omissions
        """
        return omissions(self._posterior, lambda: self.effects(prob))

    @cached_property
    def _ridges(self) -> Ridges:
        return Ridges(**vars(diagnose(self._posterior)))

    def ridges(self) -> Ridges:
        """Hold the posterior's own ridges against the analytic trade-offs.

        It magnifies the draws by itself where that costs no more than a few fits. Elsewhere, call it on `magnify`.

        Returns
        -------
        Ridges
        """
        return self._ridges

    def magnify(self, factor: int = 100, seed: int | None = None, *, progressbar: bool = True, **options: Any) -> Fit:
        """The fit as it would be with many more persons. What the data decide shrinks, and ridges do not.

        Parameters
        ----------
        factor : int
            How many times the persons. The extra ones are simulated at the centre of the posterior, and answer
            the same sets of items.
        seed : int, optional
            For the simulated persons and the sampler.
        progressbar, **options
            As for `Model.fit`.

        Returns
        -------
        Fit
            Its `ridges` compares its draws with this fit's. Its numbers are no results of the study.
        """
        require_count("factor", factor, 2)
        posterior, spec, sampling = self._posterior, self._spec, Options.of(options)
        posterior.require_base("Magnifying")
        if posterior.patterns.background.is_survey:
            raise InputError(
                "Simulated persons have no weights or clusters. Magnify a fit without them: its ridges are the same."
            )
        if not posterior.fits_the_data:
            raise InputError("These draws are not a posterior of these data, so there is nothing to magnify.")
        require_simulable(spec, factor * len(posterior.persons))
        for_data, for_sampler = seed_sequence(seed).spawn(2)
        patterns = magnified_patterns(posterior, factor, np.random.default_rng(for_data))
        data = Responses.from_patterns(patterns, spec.items, spec.measurement.responses)
        magnified = sample_posterior(self.model, data, for_sampler, sampling, progressbar)
        magnified.origin = posterior
        magnified.draws.attrs["magnified"] = factor * posterior.draws.attrs.get("magnified", 1)
        warn_unless_converged(magnified)
        return Fit(self.model, magnified)

    def _new_persons(self, data: Data) -> tuple[Patterns, pd.Index]:
        spec = self._shared("Results for new persons")
        data = as_responses(spec, data).with_unanswered(spec.items)
        patterns = spec.read(data)
        if not spec.has_person_parameters:
            require_possible(spec, self._posterior.mean_point, patterns, data.persons)
        return patterns, data.persons

    def classify(self, data: Data | None = None, prob: float = 0.94) -> Classification:
        """State, item and skill probabilities of persons, with bounds.

        Parameters
        ----------
        data : Responses, DataFrame or dict, optional
            New persons, who may have answered only some of the items; one person can be a dict by item.
            By default the fitted persons.
        prob : float
            The level of the intervals.

        Returns
        -------
        Classification
        """
        if data is not None:
            patterns, persons = self._new_persons(data)
            probabilities = self._probabilities(patterns, prob, are_fitted=False)
            return Classification(probabilities, persons, self._format_misfit_caveats)
        if prob not in self._fitted_probabilities:
            self._posterior.require_base("Classification", needs_whole_model=False)
            self._fitted_probabilities[prob] = self._probabilities(
                self._posterior.observed.patterns, prob, are_fitted=True
            )
        return Classification(self._fitted_probabilities[prob], self._posterior.persons, self._format_misfit_caveats)

    @cached_property
    def _fitted_probabilities(self) -> dict[float, PersonProbabilities]:
        return {}

    def _probabilities(self, patterns: Patterns, prob: float, *, are_fitted: bool) -> PersonProbabilities:
        posterior, observed = self._posterior, self._posterior.observed
        finders = posterior.person_bounds, partial(posterior.admitted, prob)
        return PersonProbabilities(
            observed.spec, observed.points, *finders, patterns, prob, are_fitted=are_fitted, cores=posterior.cores
        )

    def assessment(
        self, group: object = None, covariates: Mapping[str, object] | None = None, tolerance: float = TOLERANCE
    ) -> Assessment:
        """Begin an adaptive test of one new person.

        Parameters
        ----------
        group, covariates : optional
            The person's, if the fit has them.
        tolerance : float
            The test is done once all remaining items would add less than this to the probability of naming the
            right state or, in IRT, to the reliability.

        Returns
        -------
        Assessment

        Examples
        --------
        >>> import kstbayes as kb
        >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1100", "1110", "1111"], items="abcd"))
        >>> data = model.simulate({"beta": 0.05, "eta": 0.05, "pi": 0.2}, 1000, seed=1)
        >>> test = model.fit(data, seed=1, progressbar=False).assessment()
        >>> while not test.done:
        ...     test = test.answer(test.next_item, int(test.next_item in "ab"))
        >>> test.learn_next
        ('c',)
        """
        spec = self._shared("An assessment")
        return begin(spec, self._posterior.observed.points, self.classify, group, covariates, tolerance)

    def abilities(self, data: Data | None = None, prob: float = 0.94) -> pd.DataFrame:
        """Estimate abilities. Fixed ones are on the scale that the prior picks; `summary` gives their bounds.

        Parameters
        ----------
        data, prob
            As for `classify`.

        Returns
        -------
        DataFrame
            By person: ``mean``, ``sd``, and the credible interval from ``lower`` to ``upper``. At several occasions
            each has its own, as in ``mean[post]``.
        """
        posterior, spec = self._posterior, self._with_curves("Abilities")
        if data is None and spec.has_person_parameters:
            rows = summarise(posterior, prob).loc[spec.is_personal, ["mean", "sd", "ordinary_lower", "ordinary_upper"]]
            return rows.set_axis(["mean", "sd", "lower", "upper"], axis="columns").set_axis(posterior.persons)
        patterns, persons = (posterior.patterns, posterior.persons) if data is None else self._new_persons(data)
        return estimate_abilities(spec, posterior.points, patterns, persons, prob)

    def slope_intercept(self, prob: float = 0.94) -> pd.DataFrame:
        """Item parameters in mirt's form, P = g + (u - g) F(a1 theta + d), where d is the intercept, not the slip.

        Parameters
        ----------
        prob : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            By item and parameter, with the first columns of `summary`.
        """
        table = slope_intercept(self._posterior, prob)
        return table.assign(misfit=self._misfit.classify(table.index.isin(self._misfit.items, level="item")))

    def slide(self, rule: str = "skewness") -> xr.DataTree:
        """Move each draw along the guessing ridge to one conventional point; the likelihood stays the same.

        Parameters
        ----------
        rule : {"skewness", "information"}
            The least skewed abilities, or the most information.

        Returns
        -------
        xarray.DataTree
        """
        draws = self._posterior.draws
        slid = Draws(slide(self._posterior, rule), draws.n_chains, draws.attrs | {"slid_to": rule})
        return trees.to_tree(self._spec, slid)

    @cached_property
    def _loo(self) -> Any:
        self._posterior.require_few_states("LOO")
        return cross_validation.leave_one_out(self._posterior, self._tree)

    def loo(self) -> Any:
        """Leave-one-person-out cross-validation by PSIS. It equals ``az.loo(fit.idata)``, in less time and memory.

        Returns
        -------
        arviz_stats.utils.ELPDData

        Warns
        -----
        ComparisonWarning
            If some Pareto k are too high.
        """
        if advice := comparison.pareto_advice(self._loo):
            warnings.warn(advice, ComparisonWarning, stacklevel=2)
        return dataclasses.replace(self._loo)

    def kfold(self, k: int = 10, *, seed: int | None = 0, progressbar: bool = True, **options: Any) -> Any:
        """K-fold cross-validation by person.

        Parameters
        ----------
        k : int
            The number of folds, each of which is a fit.
        seed, progressbar, **options
            As for `Model.fit`.

        Returns
        -------
        arviz_stats.utils.ELPDData
        """
        seeds, sampling, converged = seed_sequence(seed), Options.of(options), []

        def refit(training: Responses) -> Posterior:
            posterior = sample_posterior(self.model, training, seeds.spawn(1)[0], sampling, progressbar)
            converged.append(posterior.draws.convergence(posterior.spec).converged)
            return posterior

        result = cross_validation.k_fold(self._posterior, refit, k)
        if not all(converged):
            message = f"{converged.count(False)} of the {k} refits did not converge. Take more draws."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return result

    def sensitivity(self) -> pd.DataFrame:
        """How much each quantity moves when the prior, or the likelihood, is raised to a power.

        Returns
        -------
        DataFrame
            By label: ``prior`` and ``likelihood``, of which above 0.05 is notable, ``status`` and ``diagnosis``.
        """
        return self._sensitivity.copy()

    @cached_property
    def _sensitivity(self) -> pd.DataFrame:
        return power_scale(self._posterior)

    def save(self, path: FilePath) -> None:
        """Write the model, the data and the draws to one netCDF file. A failed save leaves an earlier file whole.

        Parameters
        ----------
        path : str or Path
        """
        save_fit(self, path, {})

    def report(self, path: FilePath, truth: Mapping[str, Any] | None = None, *, data_name: str | None = None) -> None:
        """Write one self-contained HTML page, to read, search and print. It leads with the verdict.

        It lists every person, so share it as you would the answers. Past 5,000 persons or 150,000 probabilities they
        go into a file beside it: ``report-persons.csv`` for ``report.html``.

        Parameters
        ----------
        path : str or Path
        truth : dict, optional
            True `params` to show, as in a simulation.
        data_name : str, optional
            What to call the data. By default, the name of their file.
        """
        from kstbayes.report.person_file import write_beside

        report_fit(self, path, truth, data_name, partial(write_beside, self, path))

    def sentences(self) -> list[str]:
        misfit = self._misfit
        messages = headline(self._posterior, self._verdict, misfit.format_clause(), misfit.format_messages())
        return [*messages, self._spec.legend()]

    def shown_table(self) -> pd.DataFrame:
        columns = ["mean", "sd", "lower", "upper", "status", *["misfit"] * self._misfit.is_detected, "bounds"]
        return main_rows(self._summarise(DEFAULT_PROB))[columns]


def save_fit(fit: Fit, path: FilePath, extras: dict[str, Any]) -> None:
    """`Fit.save`, with more entries in the file's description."""
    added = arviz_groups.without_derived(fit.idata) if "idata" in vars(fit) else fit._tree
    description = {"model": record_of(fit.model)} | extras
    storage.write_fit(path, trees.with_additions(fit._tree, added), fit._posterior, description)


def report_fit(fit: Fit, path: FilePath, truth: Any, data_name: str | None, file_of_persons: Callable[[], str]) -> Any:
    """`Fit.report`, with the table of persons in a given file. Returns the page's verdict."""
    from kstbayes.report.page import write_report

    sources = {"find_loo": lambda: fit._loo, "file_of_persons": file_of_persons}
    return write_report(fit, fit._posterior, path, truth=truth, data_name=data_name, **sources)


def posterior_of(fit: Fit) -> Posterior:
    return fit._posterior
