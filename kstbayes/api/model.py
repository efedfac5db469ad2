"""What every model can do."""

import contextlib
import copy
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from kstbayes.api import prior_records, samples
from kstbayes.api.running import (
    Data,
    as_responses,
    bind_to_fit,
    sample_briefly,
    sample_posterior,
    warn_unless_converged,
)
from kstbayes.api.trade_offs import TradeOff
from kstbayes.arrays import take
from kstbayes.data.responses import Responses
from kstbayes.display import Finding
from kstbayes.errors import InputError, counted, listing, require_choice, require_count
from kstbayes.files import to_json
from kstbayes.identifiability.deficit import find_deficit
from kstbayes.identifiability.verdict import Identifiability
from kstbayes.parameters.blocks import kind_of
from kstbayes.parameters.settings import ByGroup, Fixed, Priors, Tied
from kstbayes.persons.adaptive import TOLERANCE
from kstbayes.revision.new_items import NewItem
from kstbayes.sampling.options import Options, random_generator
from kstbayes.spec import answers
from kstbayes.spec.model import Spec
from kstbayes.spec.params import for_params, groups_in, read_params, write_params
from kstbayes.spec.parts import Measurement, Population
from kstbayes.tradeoffs.equivalence import are_equivalent
from kstbayes.tradeoffs.table import trade_offs

if TYPE_CHECKING:
    from kstbayes.api.assessment import Assessment
    from kstbayes.api.fit import Fit
    from kstbayes.api.results import Check
    from kstbayes.api.suggestions import ItemSuggestion
    from kstbayes.estimation.maximum_likelihood import MaximumLikelihood
    from kstbayes.persons.classification import Classification

type Params = Mapping[str, Any]

_PRIOR_CHECK_DRAWS = 400


class Model(Finding):
    """A model without data: a population and a measurement. It never changes, and making one compiles nothing.

    `BLIM` and the other named models choose their parts. Call this class to join any others.

    Parameters
    ----------
    population : kstbayes.parts.Population
        Who is in which state.
    measurement : kstbayes.parts.Measurement
        How a person in a state answers.
    name : str
        For printed results.
    priors, fixed, tied, by_group
        As for `BLIM`.

    Attributes
    ----------
    spec
        The joined parts, for the package's own layers.

    Examples
    --------
    >>> import kstbayes as kb
    >>> space = kb.KnowledgeStructure(["00", "10", "11"], items="ab")
    >>> kb.Model(kb.parts.FreeStates(space), kb.parts.BinaryErrors(space.items)).is_equivalent(kb.BLIM(space))
    True
    """

    def __init__(
        self,
        population: Population,
        measurement: Measurement,
        *,
        name: str = "model",
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        by_group: ByGroup = None,
    ) -> None:
        if not isinstance(population, Population) or not isinstance(measurement, Measurement):
            raise InputError("Model takes a kstbayes.parts.Population and then a kstbayes.parts.Measurement.")
        self._use(Spec.of(name, population, measurement, prior_records.converted(priors), fixed, tied, by_group))
        if type(self) is Model:
            answers.require_distributions(self.spec)

    def _use(self, spec: Spec) -> None:
        self.spec, self._identity = spec, uuid.uuid4().hex
        self._verdicts: dict[int | None, Identifiability] = {}

    def _arguments(self) -> dict[str, Any]:
        """The constructor's own arguments, in JSON types."""
        raise InputError(
            "A model of your own parts is code, so it cannot be written as data, as saving and simulation studies "
            "need. Pickle the fit instead."
        )

    def _record(self) -> dict[str, Any]:
        settings = self.spec.settings
        priors = {label: prior_records.to_record(label, prior) for label, prior in settings.priors.items()}
        arguments = {"kind": type(self).__name__, "arguments": self._arguments()}
        return arguments | {
            "priors": priors,
            "fixed": settings.fixed,
            "tied": settings.tied,
            "by_group": settings.by_group,
        }

    @property
    def _key(self) -> str:
        try:
            return to_json(self._record())
        except InputError:
            return self._identity

    def replace(self, **changes: Any) -> Self:
        """The same model with other settings.

        Parameters
        ----------
        **changes
            `priors`, `fixed`, `tied` or `by_group`, as in ``model.replace(**verdict.remedy)``.
            Each replaces the earlier one.

        Returns
        -------
        Model
        """
        model = copy.copy(self)
        if "priors" in changes:
            changes["priors"] = prior_records.converted(changes["priors"])
        model._use(self.spec.with_settings(**changes))
        return model

    @property
    def name(self) -> str:
        """The family's name, such as ``"DINA"``."""
        return self.spec.name

    @property
    def items(self) -> tuple[str, ...]:
        """The items' names."""
        return self.spec.plain.items

    @property
    def structure(self) -> Any:
        """The states; for a skill model the induced structure, and None for `IRT`."""
        return self.spec.plain.structure

    @property
    def priors(self) -> dict[str, str]:
        """The prior of each free parameter, in words."""
        return {label: words for own in self.spec.parameters for label, words in own.prior_names().items()}

    @property
    def trade_offs(self) -> list[TradeOff]:
        """The known transformations that leave the likelihood unchanged, given the constraints."""
        return [TradeOff(self.spec, move) for move in trade_offs(self.spec)]

    def identifiability(self, n_persons: int | None = None, *, design: Data | None = None) -> Identifiability:
        """Which parameters no amount of data can decide, and what to do about it.

        Parameters
        ----------
        n_persons : int, optional
            Matters only for fixed abilities. By default, enough persons with distinct abilities.
        design : Responses or DataFrame, optional
            The verdict is then for the sets of items that these persons answered together, as that of a
            fit is, and for their groups and covariates. Of the answers, only which are empty matters.
            By default, for complete answers.

        Returns
        -------
        Identifiability

        Examples
        --------
        >>> import kstbayes as kb
        >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd"))
        >>> model.identifiability().remedy
        {'fixed': {'eta[a]': 0.0}}
        """
        if design is not None:
            if n_persons is not None:
                raise InputError("A design has its own persons; give n_persons or design, not both.")
            spec = self.spec.bind(as_responses(self.spec, design))[0]
            return Identifiability(spec, find_deficit(spec))
        if n_persons not in self._verdicts:
            spec = self._with_persons(n_persons)
            self._verdicts[n_persons] = Identifiability(spec, find_deficit(spec))
        return self._verdicts[n_persons]

    def _with_persons(self, n_persons: int | None) -> Spec:
        if n_persons is None:
            return self.spec
        require_count("n_persons", n_persons)
        return self.spec.with_persons(range(n_persons))

    def is_equivalent(self, other: "Model") -> bool:
        """Whether both are known to predict exactly the same data, as skill models with one induced structure do.

        Parameters
        ----------
        other : Model

        Returns
        -------
        bool
        """
        return are_equivalent(self.spec, other.spec)

    def log_likelihood(self, data: Data, params: Params) -> float:
        """The log-likelihood, without the multinomial coefficient. Missing answers are summed out.

        Sampling weights count as they are after rescaling to a mean of 1.

        Parameters
        ----------
        data : Responses or DataFrame
        params : dict
            A mapping by label for each parameter, or one number for all its entries. What differs between groups
            is nested by group: ``{"pi": {"girls": {...}, "boys": {...}}}``.

        Returns
        -------
        float
        """
        spec, patterns = self.spec.bind(as_responses(self.spec, data), groups_in(self.spec, params))
        return answers.log_likelihood(spec, read_params(spec, params), patterns)

    def simulate(self, params: Params, n: samples.Sample, seed: int | None = None) -> Responses:
        """Draw the answers of persons.

        Parameters
        ----------
        params : dict
            As for `log_likelihood`.
        n : int, dict or Responses
            The number of persons, which the groups in `params` share evenly; or a number for each group; or
            persons whose groups, covariates, weights and unanswered items are copied.
        seed : int, optional

        Returns
        -------
        Responses

        Examples
        --------
        >>> import kstbayes as kb
        >>> kb.IRT("abc").simulate({"a": 1.0, "b": {"a": -1, "b": 0, "c": 1}}, 200, seed=1).to_frame().shape
        (200, 3)
        """
        return samples.simulate(self.spec, params, n, random_generator(seed))

    def draw_params(self, seed: int | None = None, n_persons: samples.Sample | None = None) -> dict[str, Any]:
        """Draw parameter values from the prior.

        Parameters
        ----------
        seed : int, optional
        n_persons : int, dict or Responses, optional
            As `n` of `simulate`. It matters for fixed abilities, groups and covariates.

        Returns
        -------
        dict
            `params`.
        """
        spec = self.spec if n_persons is None else samples.spec_for(self.spec, n_persons)
        return write_params(spec, take(spec.draw_prior(random_generator(seed), 1), 0))

    def build(self, data: Data, *, kernel: bool = True, **expressions: Any) -> Any:
        """State the model in PyMC, with the states summed out. Inside a ``with pm.Model()`` block it joins that model.

        Parameters
        ----------
        data : Responses or DataFrame
            They become the observed variable ``responses``, with -1 for a missing answer.
        kernel : bool
            Whether to use the fused kernel. False gives a plain PyTensor graph, which Hessians and
            the JAX backend need.
        **expressions
            Your own tensor for any parameter, such as ``eta=``: one number, one for each entry in the model's
            order, or a row of those for each person. The density is zero where it breaks the model's restrictions.

        Returns
        -------
        pymc.Model
            The surrounding model, or a new one.

        Examples
        --------
        >>> import kstbayes as kb
        >>> import pymc as pm
        >>> model = kb.BLIM(kb.KnowledgeStructure(["000", "110", "111"], items="abc"))
        >>> data = model.simulate({"beta": 0.1, "eta": 0.2, "pi": 1 / 3}, 100, seed=1)
        >>> with pm.Model() as larger:
        ...     _ = model.build(data, eta=pm.Beta("common_guess", 2, 8))
        >>> [variable.name for variable in larger.free_RVs]
        ['common_guess', 'free_rates', 'alpha', 'pi']
        """
        from kstbayes.graphs.build import user_model

        data = as_responses(self.spec, data)
        return user_model(*bind_to_fit(self.spec, data), data.persons, kernel, expressions)

    def fit(
        self,
        data: Data,
        *,
        seed: int | None = None,
        draws: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        sampler: str = "auto",
        progressbar: bool = True,
        thin: int | None = None,
        tune: int | None = None,
        target_accept: float | None = None,
    ) -> "Fit":
        """Sample the posterior.

        Parameters
        ----------
        data : Responses or DataFrame
            Items are matched by name.
        seed : int, optional
            The same seed gives the same draws, whatever `cores` is.
        draws, chains, cores : int
            Stored draws in each chain, by default 1000, and down to 400 with over 25,000 states and profiles; the
            number of chains; and how many run at once, by default all cores.
        sampler : {"auto", "gibbs", "nuts"}
            ``"auto"`` takes the ridge-aware Gibbs sampler where the model and its priors have one.
        progressbar : bool
            Whether to show progress on standard error.
        thin : int, optional
            Sweeps or NUTS iterations for each stored draw. By default, as many as convergence needs.
        tune, target_accept
            For NUTS: warm-up iterations, by default 200 for plain IRT models and 600 for others; and the acceptance
            rate, which by default rises after divergences.

        Returns
        -------
        Fit

        Warns
        -----
        ConvergenceWarning
            If R-hat exceeds 1.01, bulk or tail ESS is below 400, or transitions diverged.

        Examples
        --------
        >>> import kstbayes as kb
        >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd"))
        >>> data = model.simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / 3}, 1000, seed=1)
        >>> model.fit(data, seed=1, progressbar=False).convergence.converged
        True
        """
        from kstbayes.api.fit import Fit

        options = Options(draws, chains, cores, sampler, thin, tune, target_accept)
        warn_unless_converged(posterior := sample_posterior(self, data, seed, options, progressbar))
        return Fit(self, posterior)

    def fit_from(self, data: Data, tree: Any, *, model: Any = None) -> "Fit":
        """Make a `Fit` from draws that were sampled elsewhere.

        Parameters
        ----------
        data : Responses or DataFrame
            The data behind the draws.
        tree : xarray.DataTree
            Without `model`, its posterior holds this model's parameters, labelled by item, state or profile, and
            was sampled under this model's priors. Other variables are kept, and whatever they could change,
            such as LOO, is refused.
        model : pymc.Model, optional
            The model in which `build` was called and which was sampled. LOO, checks, classification and the
            ridges are then those of its own density.

        Returns
        -------
        Fit

        Warns
        -----
        ConvergenceWarning
            As for `fit`, and if the draws' log-likelihood lies too far below that of a posterior of these data.
            Nothing is then called identified or passed.
        """
        from kstbayes.api.fit import Fit
        from kstbayes.posterior import foreign_trees, trees
        from kstbayes.posterior.core import Posterior

        data = as_responses(self.spec, data)
        spec, patterns = bind_to_fit(self.spec, data)
        if model is not None:
            from kstbayes.graphs.extension import ExtendedModel

            model = ExtendedModel(model, spec, patterns, trees.posterior_of(tree))
        if patterns.background.is_survey:
            raise InputError("Draws from elsewhere cannot be adjusted for weights or clusters. Use fit().")
        with_draws = partial(Posterior, spec, patterns, data.persons, reading_notes=data.notes)
        posterior = foreign_trees.read_foreign(
            with_draws, spec, tree, model, partial(sample_briefly, self, spec, patterns)
        )
        posterior.draws.attrs["data"] = data.name
        warn_unless_converged(posterior)
        return Fit(self, posterior, foreign_trees.tree_of(posterior, tree))

    def maximum_likelihood(
        self, data: Data, seed: int | None = None, start: Params | None = None, *, starts: int | None = None
    ) -> "MaximumLikelihood":
        """Maximise the likelihood: by EM where the model has an M-step, otherwise by gradients. Priors play no part.

        Parameters
        ----------
        data : Responses or DataFrame
        seed : int, optional
            For the random starts.
        start : dict, optional
            `params` from which to make a single run instead.
        starts : int, optional
            The number of random starts. By default 10 to 400 for EM, as the size allows, and 4 otherwise.

        Returns
        -------
        MaximumLikelihood

        Examples
        --------
        >>> import kstbayes as kb
        >>> model = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd"))
        >>> data = model.simulate({"beta": 0.1, "eta": 0.1, "pi": 1 / 3}, 1000, seed=1)
        >>> model.maximum_likelihood(data, seed=1).df
        6
        """
        from kstbayes.api.maximum_likelihood import CheckedMaximumLikelihood
        from kstbayes.estimation.optimisation import maximise, refine_quadrature

        if starts is not None:
            require_count("starts", starts)
        data = as_responses(self.spec, data)
        spec, patterns = bind_to_fit(self.spec, data)
        point = None if start is None else read_params(spec, start)
        if point is not None:
            answers.require_possible(spec, point, patterns, data.persons)
        optimum = maximise(spec, patterns, random_generator(seed), point, starts)
        spec, optimum = refine_quadrature(spec, patterns, optimum)
        return CheckedMaximumLikelihood(spec, patterns, optimum)

    def classify(self, data: Data, params: Params) -> "Classification":
        """Classify persons at known parameter values. `Fit.classify` averages over the posterior instead.

        Parameters
        ----------
        data : Responses or DataFrame
            They may lack some of the items.
        params : dict
            As for `log_likelihood`.

        Returns
        -------
        Classification
        """
        from kstbayes.identifiability.bounds import bounds_in_model
        from kstbayes.persons.classification import Classification
        from kstbayes.persons.probabilities import PersonProbabilities

        data = as_responses(self.spec, data).with_unanswered(self.spec.items)
        spec, patterns = self.spec.bind(data, groups_in(self.spec, params))
        spec = spec.with_booklets(None)  # the values are known, whichever items these persons answered
        answers.require_possible(spec, point := read_params(spec, params), patterns, data.persons)
        points = take(point, None)
        bounds = partial(bounds_in_model, spec, points)
        return Classification(
            PersonProbabilities(spec, points, bounds, list, patterns, 0.5, are_fitted=True), data.persons
        )

    def assessment(self, params: Params, group: object = None, tolerance: float = TOLERANCE) -> "Assessment":
        """Begin an adaptive test at known parameter values. `Fit.assessment` averages over the posterior instead.

        Parameters
        ----------
        params : dict
            As for `log_likelihood`.
        group, tolerance
            As for `Fit.assessment`.

        Returns
        -------
        Assessment
        """
        from kstbayes.api.assessment import begin

        if (spec := for_params(self.spec, params)).has_person_parameters:
            raise InputError("Known fixed abilities say nothing of a new person. Use ability='random'.")
        points, classify = take(read_params(spec, params), None), partial(self.classify, params=params)
        return begin(spec, points, classify, group, None, tolerance)

    def check_prior(self, data: Data, seed: int | None = 0) -> "Check":
        """Hold the data against data sets that are simulated from the prior.

        Parameters
        ----------
        data : Responses or DataFrame
        seed : int, optional

        Returns
        -------
        Check
        """
        from kstbayes.api.results import Check
        from kstbayes.evaluation.checks import check

        (spec, patterns), rng = bind_to_fit(self.spec, as_responses(self.spec, data)), random_generator(seed)
        return Check(**vars(check(spec, spec.draw_prior(rng, _PRIOR_CHECK_DRAWS), patterns, "prior", rng)[0]))

    def plot_structure(self, ax: Any = None) -> Any:
        """Draw the Hasse diagram, with graded items marked.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kstbayes.plots.hasse import plot_hasse

        return plot_hasse(self.spec, None, ax)

    def _ordered(self) -> dict[str, Any]:
        """The structures whose order can be drawn."""
        return {"items": self.structure}

    def _rules(self) -> tuple[dict[str, str], list[tuple[str, str]]]:
        """Each item's rule, and the pairs of an item and a simpler rule."""
        raise InputError(f"The items of a {self.name} have no rules to simplify. Fit a GDINA.")

    def _with_rule(self, item: str, rule: str) -> "Model":
        raise NotImplementedError

    # Variants of the model, with which a test is revised.

    def _with_settings_of(self, other: "Model") -> Self:
        """With those of the other's priors, fixed values, ties and `by_group` that apply to this model."""
        chosen = other.spec.settings.chosen
        with contextlib.suppress(InputError):
            return self.replace(**chosen) if any(chosen.values()) else self
        model = self
        for name, entries in chosen.items():
            for entry in entries:
                kept = model.spec.settings.chosen[name]
                more = kept | {entry: entries[entry]} if isinstance(entries, dict) else [*kept, entry]
                with contextlib.suppress(InputError):
                    model = model.replace(**{name: more})
        return model

    def _rules_of_rows(self) -> dict[str, str]:
        """For the items that have one row in a Q-matrix, the rule that reads it."""
        raise InputError(f"check_skills takes a DINA, DINO, CBLIM or GDINA of one occasion, and this is a {self.name}.")

    def _checked_orders(self) -> dict[str, Any]:
        """The structures whose prerequisites can be checked, the usual one first. `_freed` must take each."""
        raise InputError(
            f"check_prerequisites takes binary states or profiles at one occasion, which this {self.name} does not "
            "list. Fit a BLIM, such as one that kstbayes.iita proposes."
        )

    def _new_items(self, with_open_rates: Callable[[], list[str]], most_needs: int) -> list[NewItem]:
        """The items that could be added, the simplest first. `_with_items` and `_describe` must take them."""
        raise InputError(
            f"No items can be suggested for a {self.name}. That takes a structure or a skill map at one occasion, "
            "without abilities."
        )

    def _describe(self, name: str, item: NewItem) -> dict[str, Any]:
        """A row of the suggestions, for an item that this model has."""
        return {"kind": "parallel form", "needs": (item.like,), "before": ()}

    def suggest_items(
        self, params: Params | None = None, n_persons: int = 1000, *, most_needs: int = 2, seed: int | None = 0
    ) -> "ItemSuggestion":
        """Find a small set of further items with which the model has full rank.

        Parameters
        ----------
        params : dict, optional
            The values at which to show how far the bounds would narrow. By default all states or profiles are equally
            likely, and binary items have error rates of 0.15.
        n_persons : int
            Of that simulated study.
        most_needs : int
            How many skills, or items, a new item may combine. With 1, a structure gets parallel forms only.
        seed : int, optional

        Returns
        -------
        ItemSuggestion

        Examples
        --------
        >>> import kstbayes as kb
        >>> suggested = kb.BLIM(kb.KnowledgeStructure(["0000", "1000", "1111"], items="abcd")).suggest_items()
        >>> suggested.table["needs"].tolist(), suggested.model.identifiability().deficit
        ([('a',)], 0)
        """
        from kstbayes.api.suggestions import ItemSuggestion

        require_count("n_persons", n_persons)
        require_count("most_needs", most_needs)
        return ItemSuggestion(self, params, n_persons, most_needs, seed)

    def plot_order(self, of: str = "items") -> Any:
        """Draw which items, or which skills, are prerequisites of which. It suits structures of any size.

        Parameters
        ----------
        of : {"items", "skills"}

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.orders import plot_order

        require_choice("of", of, self._ordered())
        return plot_order(self._ordered()[of], of)

    def sentences(self) -> list[str]:
        spec, settings = self.spec, self.spec.settings
        states = "" if self.structure is None else f" and {counted(len(self.structure), 'state')}"
        sentences = [
            f"{self.name} on {counted(len(self.items), 'item')}{states}{spec.population.variant()}.",
            spec.legend(),
        ]
        sentences += [sentence for parameter in spec.parameters for sentence in parameter.remarks()]
        if settings.fixed:
            sentences.append(f"Fixed: {listing(f'{label} = {value:g}' for label, value in settings.fixed.items())}.")
        if settings.by_group:
            sentences.append(f"May differ by group: {listing(settings.by_group)}.")
        return sentences + [f"Tied: {' = '.join(group)}." for group in settings.tied]

    def shown_table(self) -> pd.DataFrame:
        by_kind: dict[str, dict[str, list[str]]] = {}
        for label, prior in self.priors.items():
            by_kind.setdefault(kind_of(label), {}).setdefault(prior, []).append(label)
        rows = {
            kind if len(found) == 1 else listing(labels, 4): prior
            for kind, found in by_kind.items()
            for prior, labels in found.items()
        }
        return pd.DataFrame({"prior": rows})
