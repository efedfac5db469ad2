"""Models without the assumed form of a population, and the map from a model's points to theirs."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kstbayes.arrays import Array, Point, batch_size
from kstbayes.data.patterns import Patterns
from kstbayes.errors import SizeError
from kstbayes.identifiability.assumed import without_assumption
from kstbayes.identifiability.deficit import find_deficit
from kstbayes.limits import MAX_COVARIATES
from kstbayes.spec.model import Spec
from kstbayes.spec.starts import typical_point

_MAX_SECOND_ORDER_TERMS = 10
_MIN_RESIDUAL_SD = 1e-6  # of a product of standardised covariates; below it the product is collinear with them


@dataclass(frozen=True, eq=False)
class RelaxedModel:
    """A model with fewer assumptions, and the data as it reads them."""

    spec: Spec
    patterns: Patterns
    is_nested: bool = True  # whether it contains the restricted model, so that their likelihoods compare

    def count_added_dimensions(self, restricted: Spec) -> int:
        """Return the degrees of freedom of the likelihood-ratio test against `restricted`."""
        added_count = self.spec.n_parameters - restricted.n_parameters
        if self.spec.population.curves is not None or self.spec.population.coding is not None:
            return added_count  # shape parameters and further covariates open no ridge
        return added_count - find_deficit(self.spec).total + find_deficit(restricted).total


def build_relaxed_models(spec: Spec, patterns: Patterns) -> list[RelaxedModel]:
    """Return the relaxed models of `spec`; a quantity is profiled in the first that reports it.

    A model without an assumed form is its own relaxed model. One that exceeds a size limit is left out.
    """
    core = spec.population.core
    try:
        if core.coding is not None:
            models = _relax_regression(spec, patterns)
        elif core.assumption:
            models = [RelaxedModel(without_assumption(spec), patterns)]
        else:
            models = [RelaxedModel(_add_shape_parameters(spec), patterns)]
    except SizeError:
        return []
    return [model for model in models if not model.spec.has_many_states]


def _add_shape_parameters(spec: Spec) -> Spec:
    population = spec.population.reshaped()
    return spec if population is None else spec.with_population(population)


def _relax_regression(spec: Spec, patterns: Patterns) -> list[RelaxedModel]:
    core = spec.population.core
    models = []
    unconditional = core.unassumed()
    if unconditional.is_free:
        # Averaged over the covariates, the persons follow free states whatever the link is.
        marginal_spec = spec.with_core(unconditional.configured(spec.settings.without_priors()))
        marginal_patterns = replace(patterns, covariates=None).collapsed()
        models.append(RelaxedModel(marginal_spec, marginal_patterns, is_nested=False))
    if not core.single.assumption:
        extended_spec, extended_patterns = _add_second_order_terms(spec, patterns)
        models.append(RelaxedModel(_add_shape_parameters(extended_spec), extended_patterns))
    return models


def _add_second_order_terms(spec: Spec, patterns: Patterns) -> tuple[Spec, Patterns]:
    """Return the regression with squares and products of its covariates, and the data with those columns."""
    assert patterns.covariates is not None
    terms = _compute_second_order_terms(patterns.covariates[patterns.of_person], patterns.background.relative_weights)
    if terms.empty:
        return spec, patterns
    background = replace(patterns.background, covariates=pd.concat([patterns.background.covariates, terms], axis=1))
    extended_spec = spec.plain.for_persons(background).with_booklets(spec.booklets)
    return extended_spec, extended_spec.placed(replace(patterns, background=background))


def _compute_second_order_terms(covariates: Array, weights: Array | None) -> pd.DataFrame:
    """Return squares and then products of the (person, term) `covariates`, each orthogonal to all columns before it.

    Orthogonality keeps the meaning of each linear effect, as the average slope.
    """
    term_count = covariates.shape[1]
    standardised = covariates / covariates.std(axis=0)
    root_weights = np.ones(len(covariates)) if weights is None else np.sqrt(weights)
    design = np.column_stack([np.ones(len(covariates)), standardised])
    max_count = min(_MAX_SECOND_ORDER_TERMS, MAX_COVARIATES - term_count)
    pairs = [*zip(range(term_count), range(term_count), strict=True), *itertools.combinations(range(term_count), 2)]
    columns: dict[str, Array] = {}
    for first, second in pairs:
        if len(columns) == max_count:
            break
        product = standardised[:, first] * standardised[:, second]
        coefficients = np.linalg.lstsq(design * root_weights[:, None], product * root_weights)[0]
        residual = product - design @ coefficients
        if residual.std() > _MIN_RESIDUAL_SD:
            # Rounded, so that persons with equal covariates still share a pattern.
            column = (residual / residual.std()).round(9)
            columns[f"product of terms {first} and {second}"] = column
            design = np.column_stack([design, column])
    return pd.DataFrame(columns)


def embed_points(source: Spec, points: Point, target: Spec) -> Point:
    """Return the batch of `target`'s points that corresponds to a batch of `source`'s.

    Entries are matched by label. An entry that `source` shares between groups fills each group's copy, and one that it
    lacks is 0. A parameter of which `source` reports nothing takes a typical value, as the start of a search.
    """
    size = batch_size(points)
    defaults = typical_point(target) | target.neutral()
    embedded = {name: np.tile(values, (size, *[1] * values.ndim)) for name, values in defaults.items()}
    reported = source.values(source.neutral() | points)
    padded = np.column_stack([reported, np.zeros(size)])
    index_by_label = {label: index for index, label in enumerate(source.labels)}
    coordinates_by_name = {parameter.name: parameter.free_labels for parameter in source.parameters}
    for parameter in target.parameters:
        if coordinates_by_name.get(parameter.name) == parameter.free_labels:
            embedded[parameter.name] = points[parameter.name]
            continue
        values = {}
        is_reported = False
        for block in parameter.blocks:
            names = zip(block.labels, block.origins, strict=True)
            indices = [index_by_label.get(label, index_by_label.get(origin, -1)) for label, origin in names]
            is_reported |= max(indices) >= 0
            values[block.name] = padded[:, indices] + (block.constant or 0.0)
        if is_reported:
            embedded |= parameter.read(values)
    return embedded
