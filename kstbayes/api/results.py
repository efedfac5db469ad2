"""Results that can also put themselves into words and pictures."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from kstbayes.display import Finding
from kstbayes.evaluation.checks import PredictiveCheck
from kstbayes.evaluation.discrimination import discriminations
from kstbayes.evaluation.information import Information
from kstbayes.evaluation.item_fit import ItemEvidence
from kstbayes.evaluation.m2 import M2
from kstbayes.persons.person_fit import PersonFit
from kstbayes.persons.savings import SimulatedTests
from kstbayes.posterior.core import Posterior
from kstbayes.revision.prerequisites import PrerequisiteCheck
from kstbayes.revision.skills import SkillCheck
from kstbayes.ridges import words
from kstbayes.ridges.diagnosis import RidgeDiagnosis


class Ridges(Finding, RidgeDiagnosis):
    """Whether the posterior's ridges are the ones that theory predicts.

    Attributes
    ----------
    table : DataFrame
        A row for each trade-off. ``gap`` lies between the draws' crest and the analytic curve, and ``rise`` is
        how far the crest climbs, both in SDs of the scatter around it; ``evidence`` is "confirmed", "contradicted"
        or "too diffuse". ``angle`` (degrees) and ``drift`` check the formula against the likelihood. ``explored``
        is the Kolmogorov distance of the draws' positions from the density that they should follow, and
        ``explained`` the share of the posterior variance of mastery that lies along the ridge.
    n_predicted, n_flat : int
        The flat directions by the exact rank, and by the likelihood's Jacobian at the draws.
    n_seen : int or None
        The directions that do not shrink with more persons, counted from draws alone. None if magnifying
        was not affordable, or did not separate them.
    unexplained : list of tuple
        For each flat direction that no right formula explains, the parameters that it changes.
    unpredicted : list of tuple
        The same for each wide direction that hardly shrinks, though theory predicts no ridge there.
    weak : list of str
        The quantities whose status is weak.
    near : DataFrame
        For IRT with normal or flexible abilities, a row for each near-ridge.
    spreads : DataFrame
        The principal SDs of the draws, by number of persons and direction.
    """

    def sentences(self) -> list[str]:
        return words.sentences(self)

    def shown_table(self) -> pd.DataFrame:
        shown = ["parameter", "evidence", "gap", "rise", "explained", "explored", "angle", "drift", "passed"]
        return self.near if self.near_curves else self.table[shown]

    def plot(self) -> Any:
        """Draw the posterior, its crests and the magnified draws, with the analytic curves.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.charts.ridges import ridges_chart
        from kstbayes.plots.draw import draw

        return draw(ridges_chart(self))

    def plot_spreads(self) -> Any:
        """Draw the principal SDs against the number of persons; flat lines are ridges.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.charts.ridges import spreads_chart
        from kstbayes.plots.draw import draw

        return draw(spreads_chart(self))


class Check(PredictiveCheck):
    __doc__ = PredictiveCheck.__doc__

    def plot(self) -> Any:
        """Draw observed against simulated statistics, a panel for each kind, and then each misfit by its name.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.charts.checks import check_chart
        from kstbayes.plots.draw import draw

        return draw(check_chart(self))


@dataclass(repr=False, eq=False, kw_only=True)
class FitCheck(Check):
    """A posterior predictive check: the `table` of `Check`, and the `items` to blame."""

    evidence: ItemEvidence
    _posterior: Posterior

    @cached_property
    def items(self) -> pd.DataFrame:
        """A row for each item.

        A ``misfit`` is ``shown_by`` the item's curve over total scores, by all its pairs, by one pair or by reversed
        scoring; if the other item of a pair may as well be to blame, ``or_else`` names it. ``p_curve`` and ``p_pairs``
        leave out the items that were blamed before. ``item_rest`` is the correlation with the other items.
        ``discrimination``, from ``lower`` to ``upper``, is 1 - beta - eta, or what corresponds to it.
        """
        return self.evidence.table.join(discriminations(self._posterior))

    @property
    def passed(self) -> bool:
        """Whether no statistic and no item is a misfit."""
        return super().passed and not self.evidence.misfit_items

    def sentences(self) -> list[str]:
        first, *rest = super().sentences()
        return [" ".join([first, *self.evidence.sentences(not super().passed)]), *rest]

    def plot_items(self, items: Iterable[str] | None = None) -> Any:
        """Draw each item's observed and simulated curve over the total score.

        Parameters
        ----------
        items : sequence of str, optional
            By default all, or the 36 that fit worst.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.charts.checks import item_fit_chart
        from kstbayes.plots.draw import draw

        return draw(item_fit_chart(self.evidence, items))


class MarginFit(M2):
    __doc__ = M2.__doc__

    def plot(self) -> Any:
        """Draw the residual correlation of every two items.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.item_fit import plot_residuals

        return plot_residuals(self.table)


class Persons(PersonFit):
    __doc__ = PersonFit.__doc__

    def plot(self) -> Any:
        """Draw the distribution of lz.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.item_fit import plot_person_fit

        return plot_person_fit(self.table)


class InformationCurves(Information):
    __doc__ = Information.__doc__

    def plot(self) -> Any:
        """Draw the information of the test, with its interval, and of each item.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.item_fit import plot_information

        return plot_information(self)


class Skills(SkillCheck):
    __doc__ = SkillCheck.__doc__

    def plot(self) -> Any:
        """Draw the probability of each entry of the Q-matrix, with the changes.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.revision import plot_needs

        return plot_needs(self.table, self.needs)


class Prerequisites(PrerequisiteCheck):
    __doc__ = PrerequisiteCheck.__doc__

    def plot(self) -> Any:
        """Draw the verdict on every pair.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.revision import plot_verdicts

        return plot_verdicts(self.table)


class Savings(SimulatedTests):
    __doc__ = SimulatedTests.__doc__

    def plot(self) -> Any:
        """Draw how many items the simulated persons needed.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.assessment import plot_lengths

        return plot_lengths(self.lengths, self.table.loc["full", "items"])
