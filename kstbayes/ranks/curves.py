"""The exact generic rank of IRT models.

Curves are not rational in their parameters, but their values at generic abilities are algebraically
independent, except that logistic items of one slope share the factor exp(a theta). Random residues
with exactly these relations therefore stand for a generic point.
"""

import numpy as np

from kstbayes.arrays import Array
from kstbayes.errors import listing
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.parameters.blocks import kind_of
from kstbayes.parameters.vector import Vector
from kstbayes.populations.curves import IndependentItems, LearningByAbility
from kstbayes.populations.fixed_abilities import ENOUGH_PERSONS
from kstbayes.ranks.base import ExactRank, FlatSpace
from kstbayes.ranks.functionals import learning_gradients, response_weights
from kstbayes.ranks.generic_rates import exact_pull_back, generic_error, moving_cells
from kstbayes.ranks.modular import PRIME, inverse, random_residues, selected_sums, times
from kstbayes.spec.model import Spec

_COUNTED_ITEMS = 10  # with more, the counting condition always holds
_NODES = 16


def _classes(parameter: Vector) -> Array:
    """Equal numbers for the entries that the model makes equal."""
    return np.unique(np.column_stack([parameter.group, parameter.offset]), axis=0, return_inverse=True)[1]


class CurveRank(ExactRank):
    """It holds item parameters and abilities as residues, with the curves' values at those abilities."""

    def __init__(self, spec: Spec, curves: IndependentItems | LearningByAbility, errors: BinaryErrors) -> None:
        super().__init__(spec)
        self._curves, self._rates, self._rng = curves, errors.rates, np.random.default_rng(2)
        self._moments = curves.abilities.parameters if curves.persons is None else ()
        self._vectors = (curves.a, curves.b, *self._moments)
        self.labels = errors.rates.free_labels + [label for vector in self._vectors for label in vector.free_labels]
        self.n_columns, rng, n_items = len(self.labels), self._rng, len(spec.items)
        n_nodes = _NODES if curves.persons is None else min(len(curves.persons), ENOUGH_PERSONS)
        slope_class, difficulty_class = _classes(curves.a), _classes(curves.b)
        curve_class = np.unique(slope_class * n_items + difficulty_class, return_inverse=True)[1]
        self._a = random_residues(rng, n_items, 1)[slope_class]
        self._b = random_residues(rng, n_items, 1)[difficulty_class]
        self._theta, self._node_weights = random_residues(rng, 2, n_nodes)
        if curves.link.is_logistic:
            by_slope, by_curve = random_residues(rng, n_items, n_nodes), random_residues(rng, n_items, 1)
            odds = times(by_slope[slope_class], by_curve[curve_class])
            self._g = times(odds, inverse(odds + 1))
            self._steepness = times(self._g, PRIME + 1 - self._g)
        else:
            self._g, self._steepness = random_residues(rng, 2, n_items, n_nodes)[:, curve_class]
        self._error = generic_error(errors.rates, rng)

    def _gradients(self, booklets: Array, nodes: slice) -> tuple[Array, Array]:
        """Of new functionals of a mixture of these nodes: in the item parameters, and in each node's ability."""
        curves, weights = self._curves, response_weights(booklets, 2, self._rng)
        g, node_weights = self._g[:, nodes], self._node_weights[nodes]
        d_error, d_g = learning_gradients(curves.structure, self._error, g, node_weights, weights)
        d_z = times(d_g, self._steepness[:, nodes])
        d_items = [
            exact_pull_back(self._rates, d_error),
            selected_sums(times(d_z, (self._theta[nodes] - self._b) % PRIME).sum(axis=2) % PRIME, curves.a.matrix),
            selected_sums(-times(d_z, self._a).sum(axis=2) % PRIME, curves.b.matrix),
        ]
        return np.hstack(d_items), times(d_z, self._a).sum(axis=1) % PRIME

    def _population_rows(self, booklets: Array) -> Array:
        """Rows under random abilities."""
        d_items, d_theta = self._gradients(booklets, slice(None))
        d_moments = {"theta_mean": d_theta, "theta_sd": times(d_theta, self._theta)}
        free = [label for moment in self._moments for label in moment.free_labels]
        return np.column_stack([d_items, *(d_moments[label].sum(axis=1) % PRIME for label in free)])

    def _person_rows(self, booklets: Array) -> Array:
        """Rows under fixed abilities: for each person, two functionals are combined so that the ability drops out."""
        total = np.zeros((len(booklets), self.n_columns), dtype=np.int64)
        for person in range(len(self._theta)):
            (first, first_theta), (second, second_theta) = (
                self._gradients(booklets, slice(person, person + 1)) for _ in range(2)
            )
            total = (total + times(first, second_theta) - times(second, first_theta)) % PRIME
        return total

    def rows(self, booklets: Array) -> Array:
        return self._population_rows(booklets) if self._curves.persons is None else self._person_rows(booklets)

    def moving(self, space: FlatSpace, vector: Array) -> dict[str, Array]:
        spec, booklets = self.spec, self.spec.booklets
        answered = np.ones(len(spec.items), dtype=bool) if booklets is None else booklets.any(axis=0)
        d_rates, *parts = np.split(vector, np.cumsum([len(part.free_labels) for part in (self._rates, *self._vectors)]))
        found = {own.name: own.matrix @ part != 0 for own, part in zip(self._vectors, parts, strict=False)}
        d_error, curves = moving_cells(self._rates, d_rates), found["a"] | found["b"]
        # With the error rates held, the answers determine the mastery of their items, and complete ones the states.
        found["mastery"] = d_error.any(axis=(1, 2)) | (~answered & curves.any())
        whole = {"pi": d_error.any() or (booklets is not None and curves.any()), "theta": curves[answered].any()}
        found |= {b.name: np.full(len(b.coords), whole[b.name]) for b in spec.blocks if b.name in whole}
        return self._rates.by_block(d_error) | found

    def notes(self) -> list[str]:
        n_free, n_items, persons = self.spec.n_parameters, len(self.spec.items), self._curves.persons
        counting = "The counting condition, which is necessary but not sufficient,"
        if persons is not None:
            # A person's answers carry one free probability for each item, or more on a listed structure.
            return [
                f"This is for {len(persons):,} persons with distinct abilities. {counting} compares their "
                f"{len(persons) * n_items:,} answers with {n_free:,} parameters less the constraints of the remedy."
            ]
        notes = []
        if n_items <= _COUNTED_ITEMS:
            verdict = "holds" if n_free < 2**n_items else "fails"
            notes.append(f"{counting} {verdict}: {2**n_items - 1} free pattern probabilities for {n_free} parameters.")
        if not self._curves.items_are_independent:
            notes.append(
                "With random abilities this is a BLIM whose state probabilities are constrained, so its rank "
                "cannot exceed that of the BLIM on the same structure."
            )
        elif rates := sorted(set(map(kind_of, self._rates.free_labels))):
            notes.append(
                f"Full rank would not make {listing(rates)} well determined. Under normal abilities they lie on "
                "near-ridges, which only that normality bends; a fit gives their range without it and marks them "
                "assumed."
            )
        return notes
