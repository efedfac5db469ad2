"""The chains of the quantities that mix worst."""

import itertools

import numpy as np

from kstbayes.arrays import evenly_spaced
from kstbayes.charts.marks import PALETTE, Axis, Chart, Mark, Panel
from kstbayes.posterior.core import Posterior

_MOST_PANELS, _MOST_DRAWS = 6, 400


def trace_chart(posterior: Posterior) -> Chart:
    """In turn the greatest R-hat and the least ESS."""
    labels, verdict = posterior.spec.labels, posterior.draws.convergence(posterior.spec)
    r_hat, ess = verdict.r_hat[: len(labels)], verdict.ess_bulk[: len(labels)]
    in_turn = np.column_stack([np.argsort(-r_hat), np.argsort(ess)]).ravel().tolist()
    panels = []
    for label in list(dict.fromkeys(in_turn))[:_MOST_PANELS]:
        chains = posterior.draws.by_chain(posterior.values[:, label])
        shown = evenly_spaced(chains.shape[1], _MOST_DRAWS)
        marks = [
            Mark("line", shown + 1, own[shown], colour, f"chain {number}", size=0.7, opacity=0.8)
            for number, (own, colour) in enumerate(zip(chains, itertools.cycle(PALETTE)), 1)
        ]
        figures = f"\nR-hat {r_hat[label]:.2f}, ESS {ess[label]:,.0f}" * bool(np.isfinite(r_hat[label] + ess[label]))
        panels.append(Panel(labels[label] + figures, marks, Axis("draw")))
    return Chart(panels, size=(4.2, 2.0), columns=2)
