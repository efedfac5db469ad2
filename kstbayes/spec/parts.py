"""The two parts of a model. Each states one formula; every other method has a default that works."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import COMPLEX, COMPLEX_STEP, Backend, Tensor, Tensors
from kstbayes.data.covariates import Coding
from kstbayes.errors import InputError
from kstbayes.likelihood.links import Link
from kstbayes.limits import MAX_NODES
from kstbayes.parameters.base import Parameter, coordinates_of, slices_of
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.structures.skills import Delineation
from kstbayes.structures.states import StateSet


class Part(ABC):
    """Some parameters and a formula in them. A *point* holds their values by name, with any batch axes in front."""

    items: tuple[str, ...]
    blocks: Sequence[Block] = ()  # what `priors`, `fixed` and `tied` can name
    prior_keys: Sequence[str] = ()  # what only `priors` can name
    parameters: tuple[Parameter, ...] = ()

    def __init_subclass__(cls) -> None:
        """A new formula must not inherit the gradient of its parent's, or what else was derived from that."""
        if vars(cls).keys() & {"weights", "emission"} and "pull_back" not in vars(cls):
            general = next(base for base in cls.__mro__ if Part in base.__bases__)
            for name in {"pull_back", "signature", "is_free", "state_range"} - vars(cls).keys():
                if hasattr(general, name):
                    setattr(cls, name, getattr(general, name))

    @abstractmethod
    def declare(self, settings: Settings) -> Sequence[Parameter]:
        """Its parameters under the user's settings. It is called on a copy of the part, which may keep them."""

    def configured(self, settings: Settings) -> Self:
        """A copy with its `parameters`."""
        part = copy.copy(self)
        part.parameters = tuple(part.declare(settings))
        return part

    @property
    def signature(self) -> object:
        """Equal for parts that allow the same distributions; None if that is not known."""
        return None

    def notes(self) -> list[str]:
        """Remarks for the identifiability verdict."""
        return []

    def _chain_rule(self, formula: Callable[[Tensors, Backend], Tensor], point: Point, gradient: Array) -> Array:
        """Gradients in the coordinates from (..., row, any) ones in a formula. A complex step is exact to rounding."""
        if not any(parameter.free_labels for parameter in self.parameters):
            return gradient[..., :0]
        origin = coordinates_of(self.parameters, point)
        steps = origin[..., None, :] + 1j * COMPLEX_STEP * np.eye(origin.shape[-1])
        values = formula({own.name: own.expand(steps[..., at]) for own, at in slices_of(self.parameters)}, COMPLEX)
        return gradient @ (values.imag / COMPLEX_STEP).reshape(*steps.shape[:-1], -1).swapaxes(-1, -2)


class Effect(NamedTuple):
    """Functions of a measurement's parameters, which are worked out only when they are asked for."""

    block: Block
    values: Callable[[Point], Array]
    pull_back: Callable[[Point, Array], Array]  # as that of the measurement
    scales: Sequence[str]  # of each entry: "identity", "logit" or "log"


class Measurement(Part):
    """How a person at each level of an item answers it. A subclass gives `blocks`, `declare` and `emission`.

    Parameters
    ----------
    items : sequence of str
    responses : sequence of sequence of str
        The labels of each item's possible answers. There may be more of them than levels.
    """

    optional: Sequence[str] = ()  # items that the data may lack
    models_omissions = False  # if so, they are its last response

    def __init__(self, items: Sequence[str], responses: Sequence[Sequence[str]]) -> None:
        self.items, self.responses = tuple(items), tuple(map(tuple, responses))
        self.n_responses = max(map(len, self.responses))
        # What each response is worth, (item, response), or NaN if an item's responses have no order.
        self.scores = np.tile(np.arange(self.n_responses, dtype=float), (len(self.items), 1))
        self.scores[[len(own) > 2 for own in self.responses]] = np.nan

    @abstractmethod
    def emission(self, point: Tensors, xp: Backend) -> Tensor:
        """P(response | level), as (..., item, level, response)."""

    def pull_back(self, point: Point, d_emission: Array) -> Array:
        """Gradients in its coordinates from those in the `emission`, which have one more axis of rows."""
        return self._chain_rule(self.emission, point, d_emission.reshape(*d_emission.shape[:-3], -1))

    def effects(self) -> Sequence[Effect]:
        return ()

    @property
    def member(self) -> Measurement:
        """The measurement of one group."""
        return self

    @property
    def core(self) -> Measurement:
        """The measurement of one group at one occasion."""
        return self


class Population(Part):
    """Who is in which class. A subclass gives `blocks`, `declare` and `weights`.

    Parameters
    ----------
    structure : KnowledgeStructure or PolytomousStructure
        Its states are the classes.
    """

    structure: Any  # None if the states are never listed
    persons: Sequence[Any] | None = None  # those who have a parameter of their own, which comes last
    n_nodes = 0  # of the grid on which something is integrated out
    most_nodes = MAX_NODES  # a grid with as many is not refined
    is_free = False  # whether it can give the states any probabilities
    profile_degrees = 1  # of the chi-square distribution that twice the loss of a profile is held against

    delineation: Delineation | None = None  # of the skills behind its states
    groups: tuple[str, ...] = ()
    occasions: tuple[str, ...] = ()
    skill_levels: Sequence[Sequence[str]] = ()  # the labels of each skill's, if there are `skill_paths`
    coding: Coding | None = None  # of its covariates
    shared: Sequence[str] = ()  # the parameters that describe items, and so are the same in all groups
    reference: Mapping[str, Array] = {}  # values that the first group has by convention, with NaN for free entries
    class_block = "pi"  # the one that holds the probabilities of its classes
    assumption = ""  # what it assumes beyond a free population, if that may remove ridges

    def __init__(self, structure: StateSet) -> None:
        self.structure, self.items = structure, structure.items

    @abstractmethod
    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        """The probability of each class, (..., class)."""

    def level_shares(self, point: Tensors, xp: Backend) -> tuple[Tensor, Tensor] | None:
        """If a class leaves its binary levels to chance, P(level 0) and P(level 1), each as (..., item, class)."""
        return None

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        """Gradients in its coordinates from those in the `weights` and in P(level 1), with one more axis of rows."""
        return self._chain_rule(self.weights, point, d_weights)

    @property
    def class_levels(self) -> Array:
        """The row of the emission that each class answers by, (class, item)."""
        return self.structure.states

    # What is reported. Each derived quantity is the probability of a set of states.

    @cached_property
    def mastery_table(self) -> Array:
        """(state, entry of mastery) indicators."""
        return self.structure.indicators

    @cached_property
    def derived(self) -> tuple[Block, ...]:
        """What is reported beside the parameters, unless it is one."""
        shown = list(self.structure.shown_levels)
        mastery = Block("mastery", "item" if len(shown) == len(self.items) else "item_level", shown)
        return Block("pi", "state", self.structure.labels), mastery

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        """The values of the `derived` blocks."""
        pi = self.weights(point, xp)
        return {"pi": pi, "mastery": pi @ self.mastery_table}

    def derived_constants(self) -> dict[str, Array]:
        """The values of those that are the same at every point."""
        return {}

    @property
    def state_table(self) -> Array | None:
        """(class, entry of pi) indicators, unless the classes are the states."""
        return None

    def sums(self, side: int) -> dict[str, Array]:
        """For the blocks that add up classes, (class, entry) indicators on one side of `spans`."""
        states = {} if self.state_table is None else {"pi": self.state_table}
        return states | {"mastery": self.mastery_table, "skill": self.skill_tables[side]}

    def states_counted(self, name: str, entry: int, side: int) -> Array:
        """The classes whose probabilities add up to one entry of a block."""
        table = self.sums(side).get(name)
        return np.arange(len(self.class_levels)) == entry if table is None else table[:, entry] == 1

    def difference_counted(self, name: str, first: int, second: int, side: int) -> Array:
        """The same for one entry less another, as 1, 0 and -1."""
        return self.states_counted(name, first, side).astype(int) - self.states_counted(name, second, 1 - side)

    def derived_gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        """The gradient of such an entry, or of one of a simplex, in its coordinates at one point."""
        slices = slices_of(self.parameters)
        if own := [at for parameter, at in slices if parameter.blocks and parameter.blocks[0].name == name]:
            return 1.0 * (np.arange(slices[-1][1].stop) == own[0].start + entry)
        return self.pull_back(point, self.states_counted(name, entry, side)[None].astype(float), None)[0]

    def state_range(self, points: Sequence[Point]) -> tuple[Array | float, Array | float]:
        """Limits of the state probabilities while each parameter stays within its range over these points."""
        return 0.0, 1.0

    def variant(self) -> str:
        """Words that follow the model's size in its description."""
        return ""

    # Skills behind the states, between whose profiles the answers may not decide.

    def spans(self, point: Point) -> tuple[Point, Point] | None:
        """The least and the greatest values of its blocks, if they depend on what the likelihood never sees."""
        return None

    def by_state(self, pi: Array, side: int, name: str = "pi") -> dict[str, Array]:
        """The blocks by state or profile, on one side of `spans`, from that side of the block `name`."""
        return {name: pi}

    def open_within_classes(self) -> dict[str, Array]:
        """Which entries of each block `spans` widens."""
        return {}

    @cached_property
    def skill_tables(self) -> tuple[Array, Array]:
        """(state, skill) indicators of whether all profiles of a state have the skill, and whether some do."""
        nothing = np.zeros((0 if self.structure is None else len(self.class_levels), 0))
        return nothing, nothing

    def skills_by_state(self, point: Point) -> Array:
        """P(skill | state), as (..., state, skill)."""
        return self.skill_tables[0]

    def skill_paths(self, point: Point) -> tuple[Array, Array]:
        """With occasions, the probability of each path of profiles, and its (path, occasion, skill) levels."""
        raise NotImplementedError

    # Groups, occasions and covariates.

    @property
    def members(self) -> list[Population]:
        """That of each group."""
        return [self]

    @property
    def core(self) -> Population:
        """That of the first group, which stands for all."""
        return self.members[0]

    def around(self, member: Population) -> Population:
        """The same groups with another population in each."""
        return member

    @property
    def single(self) -> Population:
        """That of one group at one occasion, without covariates."""
        return self

    def for_groups(self) -> Population:
        """With the parameters free that only a second group can decide."""
        return self

    def of_group(self, group: int) -> Population:
        """As it describes the persons of one group, whose covariates are their own."""
        return self

    def with_covariates(self, persons: Described) -> Population:
        """The regression of this population on covariates."""
        raise InputError("This model takes no covariates. Use them as groups, or see build() for a model of your own.")

    @property
    def n_described(self) -> int:
        """The kinds of person over whom its derived quantities are means; 0 if they are none."""
        return len(self.persons or ())

    def weights_given(self, point: Tensors, covariates: Tensor, xp: Backend) -> Tensor:
        """The `weights` of persons with these (row, term) covariates, as (..., row, class)."""
        raise NotImplementedError

    def pull_back_given(self, point: Point, covariates: Array, d_weights: Array, d_mastered: Array | None) -> Array:
        """As `pull_back`, from gradients in those."""
        raise NotImplementedError

    def examples(self) -> list[Population]:
        """Populations of a few persons whose covariates together show all that the parameters do."""
        return [self]

    def unassumed(self) -> Population:
        """The same without its `assumption`."""
        return self

    def as_free(self, point: Point) -> tuple[Population, Array]:
        """A population with free states or paths that holds this one, and its probabilities there."""
        raise NotImplementedError

    # Abilities, and parameters for persons.

    @property
    def curves(self) -> ItemCurves | None:
        """Its item curves, if it has abilities."""
        return None

    def ability_prior(self, point: Point, theta: Array, covariates: Array | None) -> list[Array]:
        """Log densities on a grid: of the first ability, by row of covariates, and of each later given the last."""
        assert self.curves is not None
        return [self.curves.log_density(point, theta)[None]]

    def ability_grid(self, point: Point) -> Array:
        """All abilities that a person may have, as (..., node)."""
        assert self.curves is not None
        return self.curves.nodes(point)[0]

    def for_data(self, persons: Sequence[Any], most_answers: int) -> Self:
        """The population as it applies to these persons, who each answered at most so many items."""
        return self

    def with_persons(self, persons: Sequence[Any]) -> Self:
        """The population with a parameter for each of these persons, if it has such."""
        return self

    def with_nodes(self, n_nodes: int) -> Self:
        """The population on another grid, if it has one."""
        return self

    def persons_in(self, params: Mapping[str, Any]) -> Sequence[Any] | None:
        """The `persons` that `params` name."""
        return None

    def each_person(self, point: Tensors, part: slice) -> tuple[Population, Tensors]:
        """A population of one person, and the entries that make some of the `persons` a batch axis of it."""
        return self, {}

    def marginal(self) -> Population:
        """The population with its parameters for persons summed out, whose likelihood has valid profiles."""
        return self

    def marginal_values(self, points: Point) -> Point:
        """The entries that `marginal` has beside those of these points."""
        return {}

    def relaxed(self) -> Population | None:
        """The population without its assumed form, if that form could decide error rates."""
        return None

    def reshaped(self) -> Population | None:
        """The population with a few more parameters for its form, whose profiles do not rest on that form."""
        return None

    def freed(self) -> Population | None:
        """A free probability for each state, if that says which error rates the structure alone decides."""
        return None

    def neutral(self) -> Point:
        """The values of the parameters that `relaxed` or `reshaped` added at which they change nothing."""
        return {}


@dataclass(frozen=True, eq=False)
class Described:
    """The persons whom a regression describes. Reported shares are means over them."""

    coding: Coding
    covariates: Array  # (person, term)
    weights: Array
    groups: Array


class ItemCurves(Protocol):
    """What a population with abilities adds. Its points hold slopes ``"a"`` and difficulties ``"b"``."""

    link: Link
    items_are_independent: bool

    @property
    def ability_names(self) -> list[str]:
        """The entries of a point that hold the abilities' origin, their unit, and any positive ones for their shape."""

    @property
    def ability_form(self) -> str:
        """What is assumed of abilities, as an adjective."""

    def nodes(self, point: Point) -> tuple[Array, Array]:
        """A new person's possible abilities and their weights, each as (..., node)."""

    def log_density(self, point: Point, theta: Array) -> Array:
        """Of that ability at one point, up to a constant."""

    def at(self, theta: Array, weights: Array) -> Population:
        """The population whose abilities take these values with these weights."""

    def mastery_given_ability(self, point: Point, theta: Array) -> Array:
        """P(item mastered | ability), as (..., item, node)."""

    def states_given_ability(self, point: Point, theta: Array) -> Array:
        """P(state | ability), as (..., node, state), for the states that are `listed`."""

    @property
    def listed(self) -> StateSet:
        """The structure, or the power set."""
