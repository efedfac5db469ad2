"""What a sampler returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kstbayes.arrays import Array, Point, batch_size, blocks, take
from kstbayes.sampling.convergence import Convergence, mixing, tail_ess
from kstbayes.spec.model import Spec

SHORTFALL = "log_likelihood_shortfall"  # an attribute of draws from elsewhere; see `Convergence.shortfall`
_FULLEST = 32


@dataclass(eq=False)
class Draws:
    """Posterior draws, chain after chain along the first axis."""

    points: Point
    n_chains: int
    attrs: dict[str, Any]
    stats: dict[str, Array] = field(default_factory=dict)  # (chain, draw) each
    others: Point = field(default_factory=dict)  # a larger model's variables, (draw, entry) each
    _convergence: Convergence | None = None

    def by_chain(self, values: Array) -> Array:
        """Split the first axis into (chain, draw)."""
        return values.reshape(self.n_chains, len(values) // self.n_chains, *values.shape[1:])

    def _watched(self, spec: Spec) -> Array:
        """Of very many states only the fullest. Among so many, some R-hat is high by chance."""
        if not spec.has_many_states:
            return np.ones(len(spec.labels), dtype=bool)
        is_watched, fullest = (
            ~spec.mask_of_kinds("pi", "pi_profile"),
            self.points["pi"].mean(axis=0).argsort()[-_FULLEST:],
        )
        is_watched[np.flatnonzero(spec.mask_of_kinds("pi"))[fullest]] = True
        return is_watched

    def convergence(self, spec: Spec) -> Convergence:
        """R-hat and ESS of every reported quantity and every other variable."""
        if self._convergence is None:
            # What groups borrow from is no result, and shows in their own probabilities as far as it matters.
            names = [name for name in spec.hyperparameters if name not in spec.hyper_coords]
            hyper = [self.points[name] for name in names]
            is_watched = self._watched(spec)
            parts = blocks(batch_size(self.points), len(spec.labels))
            own = np.vstack([spec.values(take(self.points, part))[:, is_watched] for part in parts])
            values = self.by_chain(np.hstack([own, *hyper, *self.others.values()]))
            is_watched = np.append(is_watched, np.ones(values.shape[2] - own.shape[1], dtype=bool))
            ess, r_hat, tails = figures = np.full((3, len(is_watched)), np.nan)
            figures[:, is_watched] = *mixing(values), tail_ess(values)
            divergences = int(self.stats["diverging"].sum()) if "diverging" in self.stats else 0
            labels = [*spec.labels, *names]
            labels += [name for name, x in self.others.items() for _ in range(x.shape[1])]
            restarted = tuple(np.ravel(self.attrs.get("restarted_chains", [])).tolist())
            shortfall = float(self.attrs.get(SHORTFALL, 0))
            self._convergence = Convergence(labels, ess, tails, r_hat, divergences, restarted, shortfall)
        return self._convergence
