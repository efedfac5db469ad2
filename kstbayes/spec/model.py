"""A population and a measurement, joined."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, final

import numpy as np

from kstbayes.arrays import Array, Point, blocks, concatenated, evenly_spaced, take
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.data.background import Background
from kstbayes.data.booklets import booklets_of
from kstbayes.data.covariates import Coding
from kstbayes.data.names import clean_name
from kstbayes.data.patterns import Patterns
from kstbayes.data.responses import Responses
from kstbayes.errors import InputError, listing
from kstbayes.likelihood.mixture import Mixture, RowMixture
from kstbayes.limits import MAX_FIT_STATES
from kstbayes.parameters.base import Parameter, coordinates_of, slices_of
from kstbayes.parameters.blocks import Block, Support, kind_of
from kstbayes.parameters.settings import ByGroup, Fixed, Priors, Settings, Tied
from kstbayes.spec import groups as grouping
from kstbayes.spec.parts import Described, Measurement, Population
from kstbayes.spec.views import View

_PROBED_PERSONS = 16


def by_stratum(name: str) -> str:
    """The entry of a point that holds a parameter's values for each stratum."""
    return f"{name} by stratum"


@final
@dataclass(frozen=True, eq=False)
class Spec:
    """A model without data. Its *coordinates* are those of its `parameters`, the measurement's first."""

    name: str
    population: Population
    measurement: Measurement
    settings: Settings
    booklets: Array | None = None  # of the data that it is bound to, unless somebody answered every item
    strata: Array | None = None  # each person's, if points hold parameters `by_stratum`
    view: View | None = None  # what it reports in place of its own quantities

    @classmethod
    def of(
        cls,
        name: str,
        population: Population,
        measurement: Measurement,
        priors: Priors,
        fixed: Fixed,
        tied: Tied,
        by_group: ByGroup = None,
    ) -> Self:
        if population.items != measurement.core.items:
            raise InputError("The population and the measurement must have the same items, in the same order.")
        parts = (measurement, population)
        # A rate that the family holds constant can be fixed elsewhere; the entries left out keep the constant.
        kinds = {kind_of(clean_name(key)) for key in fixed} if isinstance(fixed, Mapping) else set()
        moved = [block for block in measurement.blocks if block.constant is not None and block.name in kinds]
        fixed = {block.name: block.constant or 0.0 for block in moved} | dict(fixed or {}) if moved else fixed
        named = _in_order([block for part in parts for block in part.blocks if block.constant is None] + moved)
        settings = Settings(named, priors, fixed, tied, [key for part in parts for key in part.prior_keys], by_group)
        return cls(name, population.configured(settings), measurement.configured(settings), settings)

    def with_settings(self, **changes: Any) -> Self:
        """The same parts, for the same persons and booklets, with other `priors`, `fixed`, `tied` or `by_group`."""
        chosen = self.settings.chosen | changes
        return self.of(self.name, self.population, self.measurement, **chosen).with_booklets(self.booklets)

    def with_population(self, population: Population) -> Self:
        return self if population is self.population else replace(self, population=population)

    def with_booklets(self, booklets: Array | None) -> Self:
        """The model as it applies if only these sets of items are answered together."""
        return self if booklets is self.booklets else replace(self, booklets=booklets)

    def with_persons(self, persons: Sequence[Any] | None) -> Self:
        """The model as it applies to these persons, if it has parameters for persons."""
        return self if persons is None else self.with_population(self.population.with_persons(persons))

    def with_groups(self, names: Sequence[str], is_pinned: bool = True) -> Self:
        """A population for each; see `GroupedPopulation`."""
        if not names:
            return self
        if self.has_person_parameters:
            raise InputError("Fixed abilities have no population that could differ by group. Use ability='random'.")
        population = grouping.GroupedPopulation(self.population, names, is_pinned).configured(self.settings)
        measurement = grouping.GroupedMeasurement(self.measurement, names).configured(self.settings)
        return replace(self, population=population, measurement=measurement, booklets=None)

    def for_persons(self, background: Background, groups: Sequence[str] | None = None) -> Self:
        """With these persons' groups and covariates. Where `groups` are given, values are too, and set the scale."""
        names = groups or (background.group_names if len(background.group_names) > 1 else ())
        if groups is None and not names and self.settings.by_group:
            raise InputError(
                f"{listing(self.settings.by_group)} may differ by group, but these answers have no two groups. Name "
                "their column with group=."
            )
        spec: Self = self
        if background.covariates is not None:
            size, weights = len(background.covariates), background.relative_weights
            coding, numbers = Coding(background.covariates, weights), background.group_numbers(names) if names else None
            persons = Described(
                coding,
                coding(background.covariates),
                np.ones(size) if weights is None else weights,
                np.zeros(size, dtype=int) if numbers is None else numbers,
            )
            spec = spec.with_population(self.population.with_covariates(persons).configured(self.settings))
        return spec.with_groups(names, is_pinned=groups is None)

    def read(self, data: Responses) -> Patterns:
        """The data in its item order and level numbering, and in its groups."""
        patterns = data.with_unanswered(self.measurement.optional).patterns(self.items, self.measurement.responses)
        return self.placed(patterns)

    def placed(self, patterns: Patterns) -> Patterns:
        """Patterns with the groups and the covariates in their background."""
        background, coding = patterns.background, self.population.coding
        groups = background.group_numbers(self.groups) if self.groups else None
        return patterns.split_by(groups, None if coding is None else coding(background.covariates))

    def bind(self, data: Responses, groups: Sequence[str] | None = None) -> tuple[Self, Patterns]:
        """The model as it applies to these data, and the data as it reads them. See `for_persons`."""
        patterns = self.read(data)
        population = self.population.for_data(data.persons, int((patterns.values >= 0).sum(axis=1).max()))
        spec = self.with_population(population).for_persons(data.background, groups)
        patterns = spec.placed(patterns)
        spec = spec.with_booklets(spec._booklets_in(patterns))
        return spec, patterns.one_for_each_person() if spec.differs_by_person else patterns

    def _booklets_in(self, patterns: Patterns) -> Array | None:
        found = {group: booklets_of(own.values) for group, _, own in patterns.by_group}
        if len(found) == len(self.members) and all(own is None for own in found.values()):
            return None
        whole, numbers = np.ones((1, len(self.items)), dtype=bool), np.arange(len(self.members))
        return np.vstack([np.kron(numbers == g, whole if own is None else own) for g, own in found.items()])

    # Groups. A booklet has the items of all groups side by side, and holds some of one group.

    @property
    def groups(self) -> tuple[str, ...]:
        return self.population.groups

    @cached_property
    def members(self) -> list[Spec]:
        """The model of each group, which takes points from `in_group`; without groups, this one."""
        if not self.groups:
            return [self]
        return [Spec(self.name, own, self.measurement.member, self.settings) for own in self.population.members]

    def in_group(self, point: Tensors, group: int) -> Tensors:
        return grouping.in_group(self.parameters, point, group) if self.groups else point

    @cached_property
    def _places(self) -> list[Array]:
        return [grouping.coordinate_places(self.parameters, own.parameters, g) for g, own in enumerate(self.members)]

    def from_group(self, gradient: Array, group: int) -> Array:
        """A gradient in the coordinates from one in those of a member."""
        return grouping.placed(gradient, self._places[group], len(self.coordinate_labels)) if self.groups else gradient

    def for_all_groups(self, items: Array | None = None) -> Array:
        """The booklets that give these items, by default all, to each group."""
        items = np.ones(len(self.items), dtype=bool) if items is None else items
        return np.kron(np.eye(len(self.members), dtype=bool), items)

    def are_complete(self, booklets: Array) -> bool:
        return np.array_equal(booklets, self.for_all_groups())

    def booklets_of_group(self, booklets: Array, group: int) -> tuple[Array, Array]:
        """Which of these booklets are a group's, and those as (booklet, item)."""
        own = booklets.reshape(len(booklets), len(self.members), -1)[:, group]
        is_own = own.any(axis=1) if self.groups else np.ones(len(own), dtype=bool)
        return is_own, own[is_own]

    def with_core(self, population: Population) -> Self:
        """With another population in each group."""
        return self.with_population(self.population.around(population))

    @cached_property
    def plain(self) -> Spec:
        """The model of one group at one occasion, without covariates."""
        if self.population.single is self.population and self.measurement.core is self.measurement:
            return self
        return Spec(self.name, self.population.single, self.measurement.core, self.settings)

    @property
    def items(self) -> tuple[str, ...]:
        return self.measurement.items

    @property
    def structure(self) -> Any:
        """The listed states, if there are any."""
        return self.population.structure

    @property
    def n_classes(self) -> int:
        return len(self.population.class_levels)

    @property
    def has_many_states(self) -> bool:
        """Too many for a search of the likelihood, or for its value at every draw."""
        return self.structure is not None and self.n_classes > MAX_FIT_STATES

    # Parameters and coordinates.

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.measurement.parameters + self.population.parameters

    @cached_property
    def slices(self) -> list[tuple[Parameter, slice]]:
        return slices_of(self.parameters)

    @cached_property
    def hyperparameters(self) -> list[str]:
        return [name for parameter in self.parameters for name in parameter.hyperpriors]

    @cached_property
    def hyper_coords(self) -> dict[str, tuple[str, Sequence[str]]]:
        return _merged(parameter.hyper_coords for parameter in self.parameters)

    @property
    def hyper_labels(self) -> list[str]:
        """One for each entry of the `hyperparameters`."""
        entries = {name: [f"{name}[{x}]" for x in labels] for name, (_, labels) in self.hyper_coords.items()}
        return [label for name in self.hyperparameters for label in entries.get(name, [name])]

    @cached_property
    def simplices(self) -> list[slice]:
        """The runs of coordinates that sum to one."""
        ends = [np.linspace(at.start, at.stop, own.n_simplices + 1).round().astype(int) for own, at in self.slices]
        return [slice(*pair) for own in ends for pair in itertools.pairwise(own.tolist())]

    @cached_property
    def coordinate_labels(self) -> list[str]:
        return [label for parameter in self.parameters for label in parameter.free_labels]

    @property
    def supports(self) -> list[Support]:
        """Of each coordinate."""
        return [parameter.support for parameter in self.parameters for _ in parameter.free_labels]

    @property
    def n_parameters(self) -> int:
        """How many numbers are free."""
        return sum(len(own.free_labels) - own.n_simplices + own.n_unseen for own in self.parameters)

    def coordinates(self, point: Point) -> Array:
        """The free numbers of a point, or of a tangent that has all its entries."""
        return coordinates_of(self.parameters, point)

    def at(self, coordinates: Array) -> Point:
        """The inverse of `coordinates`."""
        return {parameter.name: parameter.expand(coordinates[..., own]) for parameter, own in self.slices}

    def batch_shape(self, point: Point) -> tuple[int, ...]:
        return point[self.parameters[0].name].shape[: -self.parameters[0].ndim]

    def slack(self, point: Point) -> Array:
        """Affine functions of the coordinates that are all positive exactly for admissible points."""
        return np.concatenate([parameter.slack(point[parameter.name]) for parameter in self.parameters], axis=-1)

    def interior(self, coordinates: Array) -> Array:
        """These coordinates, with those that are restricted jointly put well inside their restrictions."""
        return np.concatenate([parameter.interior(coordinates[own]) for parameter, own in self.slices])

    def neutral(self) -> Point:
        """Values for the entries of a point that the likelihood never sees, or that change nothing."""
        return _merged(parameter.neutral() for parameter in self.parameters) | self.population.neutral()

    # The prior.

    def log_priors(self, point: Point, top_level: bool = False) -> dict[str, Array]:
        """Densities by name, up to constants. The `top_level` leaves out those whose parameters are learned."""
        found = {own.name: own.log_prior(point) for own in self.parameters if not (top_level and own.hyperpriors)}
        hyperpriors = _merged(parameter.hyperpriors for parameter in self.parameters)
        return found | {name: prior.log_density(point[name]).sum(axis=-1) for name, prior in hyperpriors.items()}

    def log_prior(self, point: Point, top_level: bool = False) -> Array:
        """The sum of the `log_priors`."""
        return np.asarray(sum(self.log_priors(point, top_level).values()))

    def draw_prior(self, rng: np.random.Generator, size: int) -> Point:
        return _merged(parameter.draw_prior(rng, size) for parameter in self.parameters)

    def complete(self, point: Point, rng: np.random.Generator) -> Point:
        """Add to a batch of draws what they lack, from its conditional distribution."""
        for parameter in self.parameters:
            point = parameter.complete(point, rng)
        return point

    # The distribution of answers.

    def mixture_terms(self, point: Tensors, xp: Backend, covariates: Tensor = None) -> tuple[Tensor, Tensor]:
        """The weights of the classes, and the (..., item, row, response) probabilities that they answer by."""
        population, emission = self.population, self.measurement.emission(point, xp)
        weights = (
            population.weights(point, xp) if covariates is None else population.weights_given(point, covariates, xp)
        )
        shares = population.level_shares(point, xp)
        return weights, emission if shares is None else xp.mixed_rows(shares, emission)

    def mixture(self, point: Point, covariates: Array | None = None) -> Mixture:
        """The distribution of a new person's responses, or of those of a person with each row of covariates."""
        weights, emission = self.mixture_terms(point, NUMPY, covariates)
        if covariates is not None:
            return RowMixture(weights, emission, self.population.class_levels)
        if weights.shape[:-1] != emission.shape[:-3]:
            batch = np.broadcast_shapes(weights.shape[:-1], emission.shape[:-3])
            weights = np.broadcast_to(weights, batch + weights.shape[-1:])
            emission = np.broadcast_to(emission, batch + emission.shape[-3:])
        return Mixture(weights, emission, self.population.class_levels)

    def pull_back(self, point: Point, d_weights: Array, d_emission: Array, covariates: Array | None = None) -> Array:
        """Gradients in the coordinates from gradients in the `mixture`, each with one more axis of rows."""
        d_mastered, population = None, self.population
        if (shares := population.level_shares(point, NUMPY)) is not None:
            rows = self.measurement.emission(point, NUMPY)
            d_mastered = (d_emission @ (rows[..., 1, :] - rows[..., 0, :])[..., None, :, :, None])[..., 0]
            d_emission = np.stack(shares, axis=-2)[..., None, :, :, :] @ d_emission
        if covariates is None:
            d_population = population.pull_back(point, d_weights, d_mastered)
        else:
            d_population = population.pull_back_given(point, covariates, d_weights, d_mastered)
        return np.concatenate([self.measurement.pull_back(point, d_emission), d_population], axis=-1)

    # Persons who differ.

    @property
    def has_person_parameters(self) -> bool:
        return self.population.persons is not None

    @property
    def differs_by_person(self) -> bool:
        """Whether each of the persons that it is bound to has a distribution of answers of their own."""
        return self.has_person_parameters or self.strata is not None

    def each_person(self, point: Tensors, part: slice = slice(None)) -> tuple[Spec, Tensors]:
        """A model of one person, and a point for it whose last batch axis runs over some of the persons."""
        population, own = self.population.each_person(point, part)
        ranks = {parameter.name: parameter.ndim for parameter in self.parameters}
        for name in point.keys() - own.keys() - set(map(by_stratum, point)):
            core = (slice(None),) * ranks.get(name, 1)
            if self.strata is not None and by_stratum(name) in point:
                own[name] = point[by_stratum(name)][(..., self.strata[part], *core)]
            else:
                own[name] = point[name][(..., None, *core)]
        return replace(self, population=population, strata=None), own

    def reduced(self, point: Point) -> tuple[Self, Point]:
        """A model and point with fewer persons and the same flat directions."""
        if not self.has_person_parameters:
            return self, point
        values = point[self.parameters[-1].name]
        in_order = np.argsort(values.reshape(-1, values.shape[-1]).mean(axis=0))
        kept = in_order[evenly_spaced(len(in_order), _PROBED_PERSONS)]
        return self.with_persons(kept.tolist()), point | {self.parameters[-1].name: values[..., kept]}

    # What is reported.

    @cached_property
    def given(self) -> tuple[Block, ...]:
        """The blocks that `params` holds."""
        return _in_order([block for own in self.parameters for block in own.blocks if block.constant is None])

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """All that is reported: the `given` blocks, and then the derived ones."""
        if self.view is not None:
            return self.view.blocks
        names = {block.name for block in self.given}
        return (*self.given, *(block for block in self.population.derived if block.name not in names))

    @cached_property
    def labels(self) -> list[str]:
        """The label of each reported quantity, in the order of `flatten`."""
        return [label for block in self.blocks for label in block.labels]

    @cached_property
    def origins(self) -> list[str]:
        """The `labels` without any group or occasion."""
        return [label for block in self.blocks for label in block.origins]

    @cached_property
    def entries(self) -> list[tuple[Block, int]]:
        """The block of each of `labels`, and its place there."""
        return [(block, entry) for block in self.blocks for entry in range(len(block.labels))]

    @cached_property
    def units(self) -> Array:
        """The standardised unit of each of `labels`; see `Block`."""
        return np.concatenate([block.units for block in self.blocks])

    @property
    def aliases(self) -> dict[str, str]:
        return {block.alias: block.name for block in self.given if block.alias}

    def legend(self) -> str:
        """What the parameters mean."""
        names = {block: f"{block.name} ({block.alias})" if block.alias else block.name for block in self.given}
        meanings = [f"{name} is {block.meaning}" for block, name in names.items() if block.meaning]
        return "; ".join(meanings) + "." if meanings else ""

    def formulas(self, point: Tensors, xp: Backend) -> Tensors:
        """The values of every block, also of the constant ones."""
        values = _merged(parameter.report(point, xp) for parameter in self.parameters)
        return values | self.population.derived_values(point, xp)

    def quantities(self, point: Point) -> Point:
        """The `formulas` with NumPy. Where persons differ, they are means over the persons."""
        if self.view is not None:
            return self.view.values(point)
        n_persons = sum(own.population.n_described for own in self.members) if self.strata is None else len(self.strata)
        if not n_persons or len(batch := self.batch_shape(point)) != 1:
            return self.formulas(point, NUMPY)
        parts = blocks(batch[0], n_persons * max(len(self.items), len(self.structure or ()), self.n_classes))
        return concatenated([self._over_persons(take(point, part)) for part in parts])

    def _over_persons(self, point: Point) -> Point:
        if self.strata is None:
            return self.formulas(point, NUMPY)
        each, own = self.each_person(point)
        return {name: values.mean(axis=1) for name, values in each.formulas(own, NUMPY).items()}

    def flatten(self, quantities: Mapping[str, Array]) -> Array:
        """All reported quantities along one last axis."""
        return np.concatenate([quantities[block.name] for block in self.blocks], axis=-1)

    def values(self, point: Point) -> Array:
        """The value of each of `labels` at a point."""
        return self.flatten(self.quantities(point))

    def spans(self, point: Point) -> tuple[Point, Point]:
        """The least and greatest `quantities` over the numbers that the likelihood never sees."""
        if self.view is not None:
            return self.view.spans(point)
        if (ends := self.population.spans(point)) is None:
            values = self.quantities(point)
            return values, values
        measured = _merged(parameter.report(point, NUMPY) for parameter in self.measurement.parameters)
        return measured | ends[0], measured | ends[1]

    @cached_property
    def affine(self) -> dict[str, tuple[slice, Array]]:
        """For each block of no simplex, its coordinates, and its entries where all are 0 and where each is 1."""
        found: dict[str, tuple[slice, Array]] = {}
        for parameter, own in self.slices:
            if not parameter.n_simplices:
                corners = parameter.expand(np.eye(own.stop - own.start + 1)[:, 1:])
                found |= {name: (own, x) for name, x in parameter.report({parameter.name: corners}, NUMPY).items()}
        return found

    def gradient_of(self, point: Point, name: str, entry: int, side: int) -> Array:
        """The gradient in the coordinates of one entry of a block, on one side of `spans`, at one point."""
        if self.view is not None:
            return self.view.gradient(point, name, entry, side)
        gradient = np.zeros(len(self.coordinate_labels))
        if name in self.affine:
            own, values = self.affine[name]
            gradient[own] = values[1:, entry] - values[0, entry]
        else:
            slope = self.population.derived_gradient(point, name, entry, side)
            gradient[len(gradient) - len(slope) :] = slope
        return gradient

    def states_counted(self, name: str, entry: int, side: int) -> Array | None:
        """With free states, the factor of each class in such an entry, if it is a sum of them or a difference."""
        return (self.view or self.population).states_counted(name, entry, side)

    def constants(self) -> dict[str, Array]:
        """For the blocks with fixed entries, their values, with NaN for the free entries."""
        return _merged(parameter.constants() for parameter in self.parameters)

    def mask(self, by_block: Mapping[str, Array]) -> Array:
        """One mask over `labels` from masks for some blocks."""
        return self.flatten({b.name: by_block.get(b.name, np.zeros(len(b.coords), dtype=bool)) for b in self.blocks})

    def mask_of_kinds(self, *names: str) -> Array:
        """Which of `labels` belong to these blocks."""
        return self.flatten({b.name: np.full(len(b.coords), b.name in names) for b in self.blocks})

    def named(self, mask: Array) -> list[str]:
        """The `labels` in a mask."""
        return list(itertools.compress(self.labels, mask))

    @property
    def is_parameter(self) -> Array:
        """Which of `labels` are parameters, as opposed to derived quantities."""
        return self.mask_of_kinds(*(block.name for block in self.given))

    @property
    def is_measured(self) -> Array:
        """Which of `labels` are the measurement's, as error rates are."""
        return self.mask_of_kinds(*(block.name for block in self.measurement.blocks))

    @property
    def is_personal(self) -> Array:
        """Which of `labels` are those of single persons."""
        return self.mask_of_kinds(*(block.name for block in self.blocks if block.dim == "person"))

    @property
    def is_fixed(self) -> Array:
        return self.mask(
            {name: ~np.isnan(x) for name, x in (self.constants() | self.population.derived_constants()).items()}
        )

    def has_support(self, support: Support) -> Array:
        """Which of `labels` are probabilities, positive or any real number."""
        return self.mask_of_kinds(*(block.name for block in self.blocks if block.support == support))


def _in_order(given: list[Block]) -> tuple[Block, ...]:
    """Item parameters first, by name: beta, eta and g, or a to d."""
    return tuple(sorted(given, key=lambda block: (block.dim != "item", block.name if block.dim == "item" else "")))


def _merged(mappings: Any) -> dict[str, Any]:
    return {name: value for mapping in mappings for name, value in mapping.items()}
