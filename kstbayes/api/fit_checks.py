"""The checks of a fit, and what they suggest for the test."""

import copy
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from kstbayes.api.fitted import Fitted
from kstbayes.api.results import FitCheck, InformationCurves, MarginFit, Persons, Prerequisites, Skills
from kstbayes.api.running import sample_briefly
from kstbayes.api.suggestions import ItemSuggestion
from kstbayes.arrays import Array
from kstbayes.errors import InputError, require_choice
from kstbayes.evaluation.information import information
from kstbayes.evaluation.m2 import m2
from kstbayes.evaluation.misfit import DEFAULT_CHECK_SEED
from kstbayes.persons.person_fit import person_fit
from kstbayes.revision.prerequisites import check_prerequisites
from kstbayes.revision.skills import Refit, revise_rows
from kstbayes.spec.params import write_params


class FitChecks(Fitted):
    def check(self, seed: int | None = DEFAULT_CHECK_SEED) -> FitCheck:
        """Posterior predictive checks of patterns, sum scores, item means and odds ratios, with the items to blame.

        Parameters
        ----------
        seed : int, optional
            The column ``misfit`` of `summary` comes from the check with the default seed.

        Returns
        -------
        FitCheck
        """
        self._posterior.require_base("A predictive check", needs_whole_model=False)
        result, item_fit = self._default_check if seed == DEFAULT_CHECK_SEED else self._run_check(seed)
        return FitCheck(**vars(copy.deepcopy(result)), evidence=item_fit, _posterior=self._posterior)

    def person_fit(self) -> Persons:
        """Find the persons whose answers are unlikely, whatever they know.

        Returns
        -------
        PersonFit
        """
        self._posterior.require_base("Person fit", needs_whole_model=False)
        return Persons(person_fit(self._posterior))

    def m2(self) -> MarginFit:
        """Test the model on single items and pairs by M2, with RMSEA and SRMSR. Fixed abilities count as normal.

        Returns
        -------
        M2
        """
        self._posterior.require_base("M2")
        landscape = self._posterior.guard.landscape
        return MarginFit(**vars(m2(landscape.spec, landscape.summits[0].point, self._posterior.patterns)))

    def information(self, prob: float = 0.94) -> InformationCurves:
        """The information curves of an IRT or KST-IRT test; with `by_group`, the first group's.

        Parameters
        ----------
        prob : float
            The level of the intervals.

        Returns
        -------
        Information
        """
        self._with_curves("Information curves")
        return InformationCurves(**vars(information(self._posterior, prob)))

    def check_skills(self) -> Skills:
        """Suggest a row of the Q-matrix for each item. One changes only if another is 50 times as probable.

        Returns
        -------
        SkillCheck

        Examples
        --------
        >>> import kstbayes as kb
        >>> rows = {"a": ["s"], "b": ["s"], "c": ["t"], "d": ["t"], "e": ["s", "t"], "f": ["s", "t"]}
        >>> data = kb.DINA(kb.SkillMap(rows)).simulate({"beta": 0.1, "eta": 0.1, "pi_profile": 0.25}, 1000, seed=1)
        >>> fit = kb.DINA(kb.SkillMap(rows | {"f": ["s"]})).fit(data, seed=1, progressbar=False)
        >>> fit.check_skills().table.query("changed")["suggested"].to_dict()
        {'f': ('s', 't')}
        """
        posterior, model = self._posterior, self.model
        posterior.require_base("Checking skills")
        posterior.require_few_states("the check of skills")
        if not (rules := model._rules_of_rows()):
            raise InputError("Every item has several strategies, and only single rows are tested.")
        given = model.skill_map.to_frame().groupby("item", sort=False).max()

        def with_rows(needs: Array) -> Any:
            rows = zip(given.index, needs, strict=True)
            return model._with_rows({item: list(given.columns[row]) for item, row in rows if item in rules})

        def refit(needs: Array) -> Refit:
            spec = (revised := with_rows(needs)).spec.bind(self.data)[0]
            return Refit(spec, sample_briefly(revised, spec, posterior.patterns), revised.delineation)

        table, needs = revise_rows(
            posterior, Refit(self._spec, posterior.points, model.delineation), given, rules, refit
        )
        revised = with_rows([given.columns.isin(row) for row in table["suggested"]])  # type: ignore[arg-type]
        return Skills(table, needs, revised.skill_map, revised)

    def check_prerequisites(self, of: str | None = None, pairs: Iterable[Sequence[str]] | None = None) -> Prerequisites:
        """Test for every ordered pair, in the structure or not, whether anybody masters the second without the first.

        Parameters
        ----------
        of : {"items", "skills"}, optional
            By default the skills, if the model has any.
        pairs : sequence of (str, str), optional
            Only these, each as ``(before, after)``.

        Returns
        -------
        PrerequisiteCheck
        """
        orders = self.model._checked_orders()
        require_choice("of", of := of or next(iter(orders)), orders)
        return Prerequisites(
            check_prerequisites(self._posterior, orders[of], partial(self.model._freed, of), pairs), of
        )

    def suggest_items(self, *, most_needs: int = 2, seed: int | None = 0) -> ItemSuggestion:
        """`Model.suggest_items`, for as many persons and at the posterior mean of the first group.

        Parameters
        ----------
        most_needs, seed
            As there.

        Returns
        -------
        ItemSuggestion
        """
        posterior = self._posterior
        is_plain = self._spec.population.coding is None and not self._spec.has_person_parameters
        params = write_params(self._spec, posterior.mean_point) if is_plain else None
        return self.model.suggest_items(params, len(posterior.persons), most_needs=most_needs, seed=seed)
