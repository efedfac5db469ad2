"""The figures of a fit."""

from collections.abc import Iterable, Mapping
from typing import Any

from kstbayes.api.fitted import Fitted
from kstbayes.estimation.status import DEFAULT_PROB
from kstbayes.posterior.summary import summarise
from kstbayes.spec.params import read_params


class FitPlots(Fitted):
    def plot_bounds(
        self, labels: Iterable[str] | None = None, prob: float = 0.94, truth: Mapping[str, Any] | None = None
    ) -> Any:
        """Draw each parameter's posterior against its interval.

        Parameters
        ----------
        labels : sequence of str, optional
            Labels such as ``"eta[a]"`` or names such as ``"pi"``. By default the item parameters and skills.
        prob : float
        truth : dict, optional
            `params` to mark, as in a simulation.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.bounds import plot_bounds

        true_values = None if truth is None else self._spec.values(read_params(self._spec, truth))
        return plot_bounds(self._posterior, labels, prob, true_values)

    def plot_traces(self) -> Any:
        """Draw the chains of the six quantities that mix worst.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.charts.traces import trace_chart
        from kstbayes.plots.draw import draw

        return draw(trace_chart(self._posterior))

    def plot_structure(self, ax: Any = None, of: str | None = None) -> Any:
        """Draw the Hasse diagram with the state probabilities.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        of : str, optional
            The group or occasion, or both as in ``"girls, post"``. By default the first.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kstbayes.plots.hasse import plot_fitted

        return plot_fitted(self._spec, summarise(self._posterior, DEFAULT_PROB), of, ax)

    def plot_contrast(
        self,
        first: object,
        second: object,
        labels: Iterable[str] | None = None,
        prob: float = 0.94,
        *,
        between: str | None = None,
    ) -> Any:
        """Draw each `contrast` with its bounds.

        Parameters
        ----------
        first, second, prob, between
            As for `contrast`.
        labels : sequence of str, optional
            Labels or names, as for `plot_bounds`. By default all but the states.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.contrasts import plot_contrast

        table = self._contrast(first, second, prob, between)
        return plot_contrast(table, first, second, labels, self._spec.aliases, prob)

    def plot_flow(self, names: Iterable[str] | None = None, prob: float = 0.94) -> Any:
        """Draw how persons move between occasions, in each group.

        Parameters
        ----------
        names : sequence of str, optional
            Items or skills. By default the skills or, without any, the items, up to 60 panels.
        prob : float

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.charts.flow import flow_chart
        from kstbayes.plots.draw import draw

        return draw(flow_chart(self._posterior, names, prob))

    def plot_curves(self, items: Iterable[str] | None = None, prob: float = 0.94) -> Any:
        """Draw item curves with credible bands.

        Parameters
        ----------
        items : sequence of str, optional
            By default the first 36.
        prob : float

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.charts.curves import curves_chart
        from kstbayes.plots.draw import draw

        return draw(curves_chart(self._with_curves("Item curves"), self._posterior, items, prob))

    def plot_density(self, prob: float = 0.94) -> Any:
        """Draw the density of abilities in each group, with a credible band and the normal curve on the same scale.

        Parameters
        ----------
        prob : float

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.charts.curves import density_chart
        from kstbayes.plots.draw import draw

        return draw(density_chart(self._with_curves("The density of abilities"), self._posterior, prob))

    def plot_fan(self, item: str) -> Any:
        """Draw learning curves of one item that the data cannot tell apart; with `by_group`, the first group's.

        Parameters
        ----------
        item : str

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.curves import plot_fan

        return plot_fan(self._with_curves("Item curves"), self._posterior, item)

    def plot_states_by_ability(self, ax: Any = None) -> Any:
        """Draw the probability of each state against ability. With `by_group`, it is the first group's.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kstbayes.plots.curves import plot_states_by_ability

        return plot_states_by_ability(self._with_curves("States by ability"), self._posterior, ax)
