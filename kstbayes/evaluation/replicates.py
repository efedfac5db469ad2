"""The persons that a predictive check compares, and replicated responses for them."""

from functools import cached_property, partial

import numpy as np

from kstbayes.arrays import Array, Point, batch_size, blocks, take
from kstbayes.data.patterns import Patterns
from kstbayes.errors import InputError
from kstbayes.estimation.sample_design import SampleDesign, find_respondents, subsample_persons
from kstbayes.evaluation.stop_rules import MissingnessTest
from kstbayes.likelihood.mixture import draw_classes, draw_responses
from kstbayes.spec.answers import by_pattern, simulate_for
from kstbayes.spec.model import Spec


def _simulate_given_responses(
    rng: np.random.Generator, spec: Spec, points: Point, responses: Array, covariates: Array | None
) -> Point:
    """Draw each row's class from its posterior at each of `points`, and then new responses to all items."""
    mixture = spec.mixture(points, covariates)
    posteriors = mixture.class_posteriors(responses)
    if posteriors.ndim > 3:  # each person has their own emission probabilities
        return {"responses": mixture.answer_again(np.zeros_like(responses), posteriors, rng)}
    probabilities = mixture.by_class()
    probabilities = np.broadcast_to(probabilities, (len(posteriors), *probabilities.shape[-3:]))
    replicates = [
        draw_responses(by_class, draw_classes(posterior, rng), rng)
        for by_class, posterior in zip(probabilities, posteriors, strict=True)
    ]
    return {"responses": np.stack(replicates)}


class CheckedSample:
    """All respondents or, to bound the cost, a simple random sample of them."""

    def __init__(self, spec: Spec, patterns: Patterns, rng: np.random.Generator) -> None:
        persons = find_respondents(patterns)
        if not len(persons):
            raise InputError("A predictive check needs at least one response, but all responses are missing.")
        self.respondent_count = len(persons)
        persons = subsample_persons(persons, len(spec.items), rng)
        self.spec = spec
        self.design = SampleDesign.from_patterns(patterns, persons)
        rows = patterns.of_person[persons]
        self.responses = patterns.values[rows]
        self.groups = np.zeros(len(rows), dtype=int) if patterns.groups is None else patterns.groups[rows]
        self._rng = rng
        # Person parameters are indexed by the position among all persons, so such a model keeps all of them.
        self._patterns = patterns if spec.differs_by_person else patterns.rows(rows)
        self._rows = persons if spec.differs_by_person else np.arange(len(persons))

    @cached_property
    def _dependent_groups(self) -> list[tuple[Array, MissingnessTest]]:
        """The persons and the test of each group whose missingness depends on the responses."""
        members = [np.flatnonzero(self.groups == group) for group in np.unique(self.groups)]
        tests = [(persons, MissingnessTest(self.responses[persons], np.ones(len(persons)))) for persons in members]
        return [(persons, test) for persons, test in tests if test.is_significant()]

    @property
    def is_conditional(self) -> bool:
        """Whether `simulate` draws each person's class given their responses, since those bear on the missingness."""
        return bool(self._dependent_groups)

    @property
    def cells_per_replicate(self) -> int:
        """The number of responses or, if that is larger, of class probabilities that one replicate needs."""
        return max(self.responses.size, self.is_conditional * len(self.responses) * self.spec.n_classes)

    def _simulate_conditionally(self, points: Point) -> Array:
        simulate_rows = partial(_simulate_given_responses, self._rng)
        cells_per_person = self.spec.n_classes * (len(self.spec.items) if self.spec.differs_by_person else 1)
        parts = [
            by_pattern(simulate_rows, self.spec, points, self._patterns, self._rows[part], True)["responses"]
            for part in blocks(len(self._rows), batch_size(points) * cells_per_person)
        ]
        return np.concatenate(parts, axis=1)

    def simulate(self, points: Point) -> Array:
        """Return complete (point, person, item) responses."""
        point_count = batch_size(points)
        if self.is_conditional:
            parts = blocks(point_count, self.spec.n_classes * max(self.responses.shape))
            return np.concatenate([self._simulate_conditionally(take(points, part)) for part in parts])
        replicates = np.stack(
            [simulate_for(self.spec, take(points, index), self._patterns, self._rng) for index in range(point_count)]
        )
        return replicates[:, self._rows] if self.spec.differs_by_person else replicates

    def find_routed_cells(self, replicates: Array) -> Array:
        """Return the (person, item) mask of the cells to impute, given some `replicates` from `simulate`."""
        is_routed = np.zeros(self.responses.shape, dtype=bool)
        for persons, test in self._dependent_groups:
            is_routed[persons] = test.find_routed_cells(replicates[:, persons])
        return is_routed
