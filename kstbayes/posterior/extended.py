"""Draws from a larger PyMC model of which this one is a part."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kstbayes.arrays import Array, Point, thinned
from kstbayes.display import Hint
from kstbayes.errors import InputError, listing, quoted
from kstbayes.estimation.evidence import Evidence
from kstbayes.estimation.guard import Admitted, Guarded
from kstbayes.identifiability.bounds import SEARCH_DRAWS, Bounds, find_bounds
from kstbayes.identifiability.deficit import Deficit, find_deficit
from kstbayes.identifiability.surviving import Surviving
from kstbayes.parameters.blocks import SUPPORT_ENDS, in_words
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.observed import Observed
from kstbayes.spec.model import by_stratum
from kstbayes.tradeoffs.base import spread_over

_MOST_COORDINATES_WITH_EVIDENCE = 400  # the guard then climbs by gradients, at a cost that grows with their cube
_WAY_OUT = "Pass the pm.Model as fit_from(data, tree, model=...), or drop them from the tree if they change nothing."


@dataclass(eq=False)
class UnknownExtension(Posterior):
    """The tree held variables that this model lacks, and the model that they belong to was not given."""

    latent: list[str] = field(default_factory=list)
    other_data: list[str] = field(default_factory=list)

    @property
    def scope(self) -> list[str]:
        return [
            f"The draws came with {quoted(self.latent + self.other_data)}, which this {self.spec.name} does not have. "
            f"Ridges, bounds and statuses are those of the {self.spec.name} alone.",
            Hint("To judge by the larger model, pass it as fit_from(data, tree, model=...)."),
        ]

    @property
    def knows_its_answers(self) -> bool:
        return not self.latent

    def require_base(self, what: str, needs_whole_model: bool = True) -> None:
        if others := self.latent + (self.other_data if needs_whole_model else []):
            raise InputError(
                f"{what} would describe the {self.spec.name} alone, but the draws came with {quoted(others)}. "
                + _WAY_OUT
            )


@dataclass(frozen=True)
class Extension:
    """What the larger model adds, in JSON types."""

    surviving: Surviving
    evidence: Evidence
    has_own_prior: bool
    variables: list[str]  # its free ones, whose chains must agree too


@dataclass(eq=False, kw_only=True)
class ExtendedPosterior(Posterior):
    """Where persons differ, `points` are the means over them.

    Bounds and the guard use all that can be stated in the model's own quantities. What they leave out would
    only narrow the intervals.
    """

    extension: Extension
    strata: Array | None = None
    by_stratum: Point = field(default_factory=dict)  # the entries that differ, as (draw, stratum, ...)

    @property
    def has_own_prior(self) -> bool:
        return self.extension.has_own_prior

    def require_base(self, what: str, needs_whole_model: bool = True) -> None:
        if needs_whole_model:
            raise InputError(
                f"{what} would describe the {self.spec.name} without your terms, since only you can sample that "
                "model. For comparing models, loo() uses its own density."
            )

    @cached_property
    def observed(self) -> Observed:
        if self.strata is None:
            return super().observed
        points = self.points | {by_stratum(name): values for name, values in self.by_stratum.items()}
        return Observed(replace(self.spec, strata=self.strata), self.patterns.one_for_each_person(), points)

    @cached_property
    def values(self) -> Array:
        return self.observed.spec.values(self.observed.points)

    @cached_property
    def _base_deficit(self) -> Deficit:
        return find_deficit(self.spec)

    @cached_property
    def deficit(self) -> Deficit:
        return self.extension.surviving.applied_to(self.spec, self._base_deficit)

    @property
    def _can_pool(self) -> bool:
        """Whether all persons together follow the model at the mean parameters, as when only free states differ."""
        is_linear = self.spec.population.is_free and self.by_stratum.keys() <= {"pi", "share"}
        return self.strata is None or (is_linear and self.spec.booklets is None)

    @cached_property
    def bounds(self) -> Bounds:
        spec, deficit, base = self.spec, self.deficit, self._base_deficit
        if self.strata is None and not deficit.unexplained:
            return find_bounds(spec, deficit, self.points, is_guarded=True)
        # The model's own flat directions hold the surviving ones, unless persons differ in more than their states.
        bounds = find_bounds(spec, base, self.points, is_guarded=True)
        is_unbounded = deficit.on_ridge & ~(base.on_ridge & self._can_pool)
        ends = np.array([SUPPORT_ENDS[block.support] for block, _ in spec.entries]).T[:, None]
        bounds.layers.append(tuple(np.where(is_unbounded, ends, self.values[:1])))
        method = np.where(is_unbounded | (bounds.method == "sharp"), "outer", bounds.method)
        return replace(bounds, method=np.where(deficit.is_open, method, "").astype(object))

    def person_bounds(self) -> Bounds:
        """Where persons differ, the two ends that all strata allow of each trade-off that is not clearly removed."""
        if self.strata is None:
            return self.bounds
        spec, few = self.observed.spec, thinned(self.observed.points, SEARCH_DRAWS)
        each, witnesses = replace(spec, strata=np.arange(self.strata.max() + 1)).each_person(few)[1], [few]
        moves = [
            own for own in self._base_deficit.moves if own.pivot not in self.spec.named(self.status == "identified")
        ]
        for move in moves:
            low, high = move.reach(each)
            for t in (low.max(axis=1, keepdims=True), high.min(axis=1, keepdims=True)):
                t = np.broadcast_to(t, (len(t), self.strata.max() + 1))
                witnesses.append(few | {by_stratum(name): x for name, x in move.apply(spread_over(each, t), t).items()})
        return Bounds(np.where(self.deficit.on_ridge | bool(moves), "inner", ""), witnesses=witnesses)

    @property
    def evidence(self) -> Evidence:
        is_affordable = (
            len(self.spec.coordinate_labels) - self.spec.is_personal.sum() <= _MOST_COORDINATES_WITH_EVIDENCE
        )
        return self.extension.evidence if is_affordable and self._can_pool else {}

    def guarded(self, prob: float) -> Guarded:
        if not self._can_pool:
            return Guarded.unchecked(self.spanning(prob))
        return super().guarded(prob)

    def admitted(self, prob: float) -> list[Admitted]:
        return super().admitted(prob) if self.strata is None else []

    @property
    def can_be_profiled(self) -> bool:
        return self._can_pool and super().can_be_profiled

    def maxima_sentences(self) -> list[str]:
        return []

    @property
    def scope(self) -> list[str]:
        removed = [move.name for move in self._base_deficit.moves if move not in self.deficit.moves]
        effect = f"which removes {listing(removed, 12)}" if removed else "in which every known trade-off survives"
        sentences = [
            f"It is judged as a part of your PyMC model, {effect if self._base_deficit.moves else 'by its density'}."
        ]
        if self.evidence:
            sentences.append(f"The intervals take in your further evidence on {in_words(list(self.evidence))}.")
        if self.strata is not None:
            sentences.append(f"Persons differ in {listing(self.by_stratum)}; the summary gives means over them.")
        if not self._can_pool:
            sentences.append("The likelihood guard cannot follow that, so no number is checked or called identified.")
        return sentences
