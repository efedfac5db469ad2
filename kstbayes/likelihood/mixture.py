"""Finite mixtures of independent items: marginalising, classifying and simulating, written once."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kstbayes.arrays import Array, blocks
from kstbayes.likelihood import kernel
from kstbayes.likelihood.chunks import Chunks, kept_chunks

_LOG_ZERO = -1e6  # stands for log 0 in matrix products, where 0 * inf would give NaN
_WORTH_PLANNING = 20_000  # classes x answers


def one_hot(values: Array, size: int) -> Array:
    """Indicators along a new last axis; a missing value (-1) gives zeros."""
    return (values[..., None] == np.arange(size)).astype(float)


def level_indicators(levels: Array, n_levels: int) -> sparse.csr_array:
    """From (class, item) levels, whether each class has each level of each item, as (class, item x level)."""
    (n_classes, n_items), columns = levels.shape, (levels + n_levels * np.arange(levels.shape[1])).ravel()
    starts = n_items * np.arange(n_classes + 1)
    return sparse.csr_array((np.ones(levels.size), columns, starts), (n_classes, n_items * n_levels))


def kernel_levels(levels: Array) -> Array:
    """The (class, item) table of levels in the layout that the kernel takes."""
    return np.array(levels.T, dtype=np.uint16, order="C")


@dataclass(frozen=True, eq=False)
class Mixture:
    """Class weights, and each class's distribution over every item's responses.

    `weights` and `emission` may share leading batch axes.
    """

    weights: Array  # (..., class)
    emission: Array  # (..., item, level, response)
    levels: Array  # (class, item)

    def log_probabilities(self, chunks: Chunks) -> Array:
        """Log probability of each pattern, (..., pattern), from the kernel."""
        weights = self.weights.reshape(-1, len(self.levels)).copy()
        emission = self.emission.reshape(-1, *self.emission.shape[-3:]).copy()
        logged = kernel.evaluate_each(weights, emission, kernel_levels(self.levels), *chunks)
        return logged.reshape(*self.weights.shape[:-1], len(chunks.rows))

    def gradient(self, chunks: Chunks, counts: Array) -> tuple[float, Array, Array]:
        """The log-likelihood of one mixture and its gradients in the weights and the emission."""
        inputs = self.weights.copy(), self.emission.copy(), kernel_levels(self.levels)
        logged, d_weights, d_emission = kernel.value_and_gradient(*inputs, *chunks, counts.astype(float))
        return float(counts @ logged), d_weights, d_emission

    @property
    def _for_patterns(self) -> Array:
        return self.weights[..., None, :]

    def _weighted_sums(self, by_class: Array) -> Array:
        return by_class @ self.weights[..., None]

    def with_even_weights(self) -> Mixture:
        return Mixture(np.full(self.weights.shape, 1 / len(self.levels)), self.emission, self.levels)

    def by_class(self) -> Array:
        """P(response | class), as (..., class, item, response)."""
        return self.emission[..., np.arange(self.levels.shape[1]), self.levels, :]

    def class_log_likelihoods(self, patterns: Array) -> Array:
        """log P(pattern | class), as (..., pattern, class). Patterns may have batch axes too."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logged = np.maximum(np.log(self.by_class()), _LOG_ZERO)
        answers = one_hot(patterns, logged.shape[-1]).reshape(*patterns.shape[:-1], -1)
        return answers @ logged.reshape(*logged.shape[:-2], -1).swapaxes(-1, -2)

    def likelihood_ratios(self, patterns: Array) -> tuple[Array, Array]:
        """log P(pattern), and P(pattern | class) / P(pattern); an impossible pattern gives -inf and zeros."""
        logged = self.class_log_likelihoods(patterns)
        largest = np.where(self._for_patterns != 0, logged, _LOG_ZERO).max(axis=-1, keepdims=True)
        scaled = np.exp(np.minimum(logged - largest, 700)) * (largest > _LOG_ZERO / 2)
        mass = self._weighted_sums(scaled)
        with np.errstate(divide="ignore", invalid="ignore"):
            return (largest + np.log(mass))[..., 0], scaled / np.where(mass > 0, mass, np.inf)

    def class_posterior(self, patterns: Array) -> Array:
        """P(class | pattern), as (..., pattern, class)."""
        return self.likelihood_ratios(patterns)[1] * self._for_patterns

    def class_posteriors(self, patterns: Array) -> Array:
        """The same for many draws. The kernel takes them if all patterns share their mixture."""
        if patterns.ndim == 3 and len(patterns) == len(self.weights) == 1:
            patterns = patterns[0]
        if self.weights.ndim != 2 or patterns.ndim != 2 or len(self.levels) * patterns.size < _WORTH_PLANNING:
            return self.class_posterior(patterns)
        inputs = self.weights.copy(), self.emission.copy(), kernel_levels(self.levels)
        return kernel.class_posteriors(*inputs, *kept_chunks(patterns, len(self.levels)))[..., : len(self.levels)]

    def scores(self, patterns: Array) -> tuple[Array, Array, Array]:
        """log P(pattern) and, for each pattern, its gradients in the weights and in the emission."""
        logged, ratios = self.likelihood_ratios(patterns)
        n_items, n_levels, n_responses = self.emission.shape[-3:]
        posterior = ratios * self.weights[..., None, :]
        by_level = posterior.reshape(-1, len(self.levels)) @ level_indicators(self.levels, n_levels)
        by_level = by_level.reshape(*logged.shape, n_items, n_levels, 1)
        inverse = 1 / np.where(self.emission > 0, self.emission, np.inf)
        answers = one_hot(patterns, n_responses)[..., None, :]
        return logged, ratios, by_level * answers * inverse[..., None, :, :, :]

    def simulate(self, n_persons: int, rng: np.random.Generator) -> Array:
        """Responses of persons drawn from one mixture, (person, item)."""
        classes = rng.choice(len(self.weights), n_persons, p=self.weights / self.weights.sum())
        return self._answers_of(classes, rng)

    def _answers_of(self, classes: Array, rng: np.random.Generator) -> Array:
        if len(classes) >= len(self.levels):
            return draw_responses(self.by_class(), classes, rng)
        own = self.emission[np.arange(self.levels.shape[1]), self.levels[classes]]
        return draw_responses(own, np.arange(len(classes)), rng)

    def simulate_like(self, patterns: Array, of_person: Array, rng: np.random.Generator) -> Array:
        """New responses of persons whose classes are drawn given their patterns."""
        classes = np.empty(len(of_person), dtype=int)
        for part in blocks(len(of_person), len(self.weights)):
            distinct, own = np.unique(of_person[part], return_inverse=True)
            classes[part] = draw_classes(self.class_posterior(patterns[distinct])[own], rng)
        return self._answers_of(classes, rng)

    def answer_again(self, patterns: Array, posterior: Array, rng: np.random.Generator) -> Array:
        """The same for a batch of mixtures, as (..., pattern, item), to the items that each pattern answers."""
        shape, (n_classes, n_items) = posterior.shape[:-1], self.levels.shape
        emission = np.broadcast_to(self.emission, shape[:-1] + self.emission.shape[-3:])
        emission = emission.reshape(-1, *emission.shape[-3:])
        classes = draw_classes(posterior.reshape(-1, n_classes), rng)
        own = emission[np.arange(len(emission)).repeat(shape[-1])[:, None], np.arange(n_items), self.levels[classes]]
        return np.where(patterns >= 0, draw_responses(own, np.arange(len(own)), rng).reshape(*shape, -1), patterns)


class RowMixture(Mixture):
    """Each pattern has weights of its own, (..., pattern, class), as under a regression. The kernel cannot take it."""

    @property
    def _for_patterns(self) -> Array:
        return self.weights

    def _weighted_sums(self, by_class: Array) -> Array:
        return np.vecdot(by_class, self.weights)[..., None]

    def gradient_at(self, patterns: Array, counts: Array) -> tuple[float, Array, Array]:
        """As `gradient`."""
        (logged, ratios), (n_items, n_levels, n_responses) = self.likelihood_ratios(patterns), self.emission.shape
        d_weights = counts[:, None] * ratios
        by_class = one_hot(patterns, n_responses).reshape(len(patterns), -1).T @ (d_weights * self.weights)
        by_level = by_class.reshape(n_items, n_responses, -1) @ one_hot(self.levels.T, n_levels)
        d_emission = by_level.swapaxes(1, 2) / np.where(self.emission > 0, self.emission, np.inf)
        return float(counts @ logged), d_weights, d_emission

    def simulate_like(self, patterns: Array, of_person: Array, rng: np.random.Generator) -> Array:
        return draw_responses(self.by_class(), draw_classes(self.class_posterior(patterns)[of_person], rng), rng)


def draw_classes(shares: Array, rng: np.random.Generator) -> Array:
    """A class for each row of (person, class) probabilities."""
    cumulative = shares.cumsum(axis=1)
    return (cumulative[:, :-1] < rng.random((len(shares), 1)) * cumulative[:, -1:]).sum(axis=1)


def draw_responses(by_class: Array, classes: Array, rng: np.random.Generator) -> Array:
    """Responses of persons in the given classes, from P(response | class) as (class, item, response)."""
    cumulative = by_class.cumsum(axis=-1)
    thresholds = cumulative[..., :-1] / cumulative[..., -1:]
    responses = np.zeros((len(classes), by_class.shape[1]), dtype=np.int8)
    for part in blocks(len(classes), by_class.shape[1]):
        uniform = rng.random(responses[part].shape)
        for level in range(thresholds.shape[-1]):
            responses[part] += uniform >= thresholds[classes[part], :, level]
    return responses
