"""The user's priors, fixed values and ties, checked against a model's parameters."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np

from kstbayes.arrays import Array
from kstbayes.errors import InputError, listing, quoted
from kstbayes.parameters.blocks import SUPPORT_ENDS, Block, kind_of, without_alias
from kstbayes.priors import Dirichlet, Prior, Restricted, ScalarPrior

type Priors = Mapping[str, Prior] | None
type Fixed = Mapping[str, float] | None
type Tied = Iterable[Iterable[str]] | None
type ByGroup = Iterable[str] | None


class Settings:
    """The `priors`, `fixed`, `tied` and `by_group` arguments of a model, checked against its parameters.

    A name without brackets, such as ``"eta"``, stands for all its entries.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        priors: Priors = None,
        fixed: Fixed = None,
        tied: Tied = None,
        other_priors: Iterable[str] = (),
        by_group: ByGroup = None,
    ) -> None:
        self._blocks = {block.name: block for block in blocks}
        self._aliases = {block.alias: block.name for block in blocks if block.alias}
        self._known = {_compact(label): label for block in blocks for label in block.labels}
        for name, value in (("priors", priors), ("fixed", fixed)):
            if value is not None and not isinstance(value, Mapping):
                raise InputError(f"{name} must be a dict by parameter, such as {{'eta[a]': ...}}, not {value!r}.")
        others = {_compact(label): label for label in (*self._blocks, *other_priors)}
        self.priors = {self._label(key, "priors", others): prior for key, prior in (priors or {}).items()}
        self.fixed: dict[str, float] = {}
        # Single entries come last, so that they override a value given for all.
        for key, number in sorted((fixed or {}).items(), key=lambda entry: "[" in str(entry[0])):
            self.fixed |= {label: self._block_of(label).checked(label, number) for label in self._all(key, "fixed")}
        self.tied: list[list[str]] = []
        for group in tied or ():
            self._tie(
                [label for key in ([group] if isinstance(group, str) else group) for label in self._all(key, "tied")]
            )
        for members in self.tied:
            values = {self.fixed[label] for label in members if label in self.fixed}
            if len(values) > 1:
                raise InputError(f"{listing(members)} are tied, but fixed at different values.")
            self.fixed |= {label: value for value in values for label in members}
        self.tied = [members for members in self.tied if members[0] not in self.fixed]
        keys = [by_group] if isinstance(by_group, str) else () if by_group is None else by_group
        self.by_group = list(dict.fromkeys(self._label(key, "by_group", others) for key in keys))
        self._differing = self._differing_labels()

    def _differing_labels(self) -> set[str]:
        """A key stands for one entry, for a block, or for a matrix or row such as ``error[q5]``."""
        found: set[str] = set()
        for key in self.by_group:
            block = self._blocks.get(kind_of(key))
            if block is None or block.item_of is None:
                raise InputError(f"by_group takes item parameters. {key} describes persons, and differs anyway.")
            is_entry = key in block.labels
            if is_entry and len(block.dims) > 1:
                raise InputError(f"The entries of a row sum to 1, so by_group takes rows or matrices, not {key}.")
            own = {key} if is_entry else {x for x in block.labels if key == block.name or x.startswith(f"{key[:-1]}, ")}
            if own <= self.fixed.keys():
                raise InputError(f"{key} is fixed, so it cannot differ by group.")
            found |= own - self.fixed.keys()
        if odd := next((own for own in self.tied if 0 < len(found.intersection(own)) < len(own)), None):
            raise InputError(f"{listing(odd)} are tied, so by_group must name all of them or none.")
        return found

    @property
    def chosen(self) -> dict[str, Any]:
        """As the keywords of a model."""
        return {name: getattr(self, name) for name in ("priors", "fixed", "tied", "by_group")}

    def differs(self, labels: Sequence[str]) -> Array:
        """Which of these differ by group."""
        return np.array([label in self._differing for label in labels], dtype=bool)

    def without_priors(self) -> Self:
        settings = copy.copy(self)
        settings.priors = {}
        return settings

    def with_ties(self, tied: Iterable[Iterable[str]]) -> Self:
        settings = copy.copy(self)
        settings.tied = list(map(list, tied))
        return settings

    def _label(self, key: object, option: str, others: Mapping[str, str]) -> str:
        wanted = _compact(without_alias(key, self._aliases))
        if (label := self._known.get(wanted, others.get(wanted))) is None:
            names = [name for name in dict.fromkeys([*self._blocks, *others.values()]) if "[" not in name]
            example = next(iter(self._known.values()), "")
            raise InputError(
                f"{option} names {key!r}, which it cannot set in this model. It takes {quoted(names)}, "
                f"or one entry such as {example!r}."
            )
        return label

    def _all(self, key: object, option: str) -> Sequence[str]:
        label = self._label(key, option, {name: name for name in self._blocks})
        return self._blocks[label].labels if label in self._blocks else [label]

    def _block_of(self, label: str) -> Block:
        return self._blocks[kind_of(label)]

    def _tie(self, labels: list[str]) -> None:
        if len(set(labels)) < 2:
            raise InputError(f"A tie needs two or more parameters, as in tied=[['beta[a]', 'beta[b]']]; got {labels}.")
        touched = [members for members in self.tied if set(members) & set(labels)]
        merged = list(dict.fromkeys(label for members in (*touched, labels) for label in members))
        self.tied = [members for members in self.tied if members not in touched] + [merged]

    def can_fix(self, label: str) -> bool:
        return _compact(label) in self._known

    def with_constants(self, blocks: Iterable[Block]) -> Self:
        """These settings, with the blocks that are `constant` fixed."""
        settings = copy.copy(self)
        constants = {label: own.constant for own in blocks if own.constant is not None for label in own.labels}
        settings.fixed = constants | self.fixed
        return settings

    def groups(self, labels: Sequence[str]) -> list[list[int]]:
        """The free parameters among `labels`, each as the positions of its tied entries."""
        position: dict[str, list[int]] = {}
        for index, label in enumerate(labels):
            position.setdefault(label, []).append(index)
        tie_of = {label: members for members in self.tied for label in members}
        groups = {}
        for label in labels:
            members = tie_of.get(label, [label])
            if foreign := [member for member in members if member not in position]:
                raise InputError(f"{label} cannot be tied to {listing(foreign)}, a different kind of parameter.")
            if label not in self.fixed:
                groups[members[0]] = sorted(index for member in members for index in position[member])
        return list(groups.values())

    def dirichlet(self, keys: Sequence[str], default: Dirichlet) -> Dirichlet:
        """The prior set under the first of `keys` that has one."""
        key = next((key for key in keys if key in self.priors), None)
        prior = default if key is None else self.priors[key]
        if not isinstance(prior, Dirichlet):
            raise InputError(f"The prior of {key} must be a kstbayes.priors.Dirichlet, not {prior!r}.")
        return prior

    def scalar_prior(self, labels: Sequence[str], block: Block, default: ScalarPrior) -> ScalarPrior:
        """The one prior of tied entries, within the block's support."""
        keys = [label for label in labels if label in self.priors]
        keys = keys or [kind for kind in map(kind_of, labels) if kind in self.priors]
        prior = self.priors[keys[0]] if keys else default
        if not isinstance(prior, ScalarPrior):
            raise InputError(f"The prior of {keys[0]} must be a distribution of one number, not {prior!r}.")
        if any(self.priors[key] != prior for key in keys):
            raise InputError(f"{listing(labels)} are tied, but have different priors.")
        lowest, highest = SUPPORT_ENDS[block.support]
        limits = max(lowest, prior.limits[0]), min(highest, prior.limits[1])
        if limits[0] >= limits[1]:
            raise InputError(f"The prior {prior!r} of {keys[0]} has no mass between {lowest:g} and {highest:g}.")
        return prior if limits == prior.limits else _restricted(prior, *limits)


@lru_cache
def _restricted(prior: ScalarPrior, lowest: float, highest: float) -> Restricted:
    restricted = Restricted(prior, lowest, highest)
    restricted.draw(np.random.default_rng(0), 1)  # refuses one that has almost no mass there
    return restricted


def _compact(label: str) -> str:
    return label.replace(", ", ",")
