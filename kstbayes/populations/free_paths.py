"""A free probability for each path of states or profiles."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kstbayes.arrays import Array, Point
from kstbayes.backends import NUMPY, Backend, Tensor, Tensors
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.simplex import Simplex, SplitSimplex
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.occasions import ListedPaths
from kstbayes.spec.parts import Population


def _path_block(name: str, labels: Sequence[str], paths: Array) -> Block:
    coords = [" -> ".join(labels[own] for own in path) for path in paths.tolist()]
    return Block(name, f"{name}_taken", coords)


class FreePaths(ListedPaths):
    """Its classes are the paths of states. Points hold their probabilities as ``"pi"``, as those of free states do."""

    is_free, class_block = True, "path"

    def __init__(self, base: FreeStates, occasions: Sequence[str], forgetting: bool) -> None:
        super().__init__(base, occasions, *base.latent, forgetting)
        self.prior_keys = ("pi", "path", *(["path_profile"] if self.skills else []))
        self.derived = (*self.derived, _path_block("path", base.structure.labels, self.state_paths))

    def declare(self, settings: Settings) -> list[Simplex]:
        self.base = self.base.configured(Settings([]))
        if self.skills:
            members = _path_block("path_profile", self.latent.labels, self.paths)
            self.pi: Simplex = SplitSimplex(self.derived[-1], members, self.class_of, settings, "pi")
        else:
            self.pi = Simplex(self.derived[-1], settings, "pi")
        return [self.pi]

    def weights(self, point: Tensors, xp: Backend) -> Tensor:
        return point["pi"]

    def pull_back(self, point: Point, d_weights: Array, d_mastered: Array | None) -> Array:
        return d_weights

    @property
    def class_levels(self) -> Array:
        return self.structure.states

    def path_weights(self, point: Tensors, xp: Backend) -> Tensor:
        return self.pi.report(point, xp)[self.pi.blocks[0].name]

    def derived_values(self, point: Tensors, xp: Backend) -> Tensors:
        return super().derived_values(point, xp) | {"path": point["pi"]}

    def _by_class(self, by_path: Array, side: int) -> Array:
        """The least or the greatest row among the paths of each class."""
        order = np.argsort(self.class_of, kind="stable")
        starts = np.searchsorted(self.class_of[order], np.arange(len(self.structure)))
        return (np.minimum, np.maximum)[side].reduceat(by_path[order], starts)

    @cached_property
    def _sums(self) -> list[dict[str, Array]]:
        return [{name: self._by_class(table, side) for name, table in self.tables.items()} for side in (0, 1)]

    def sums(self, side: int) -> dict[str, Array]:
        return self._sums[side]

    def difference_counted(self, name: str, first: int, second: int, side: int) -> Array:
        return self._by_class(self.tables[name][:, first] - self.tables[name][:, second], side)

    def spans(self, point: Point) -> tuple[Point, Point] | None:
        if not self.skills:
            return None
        pi = point["pi"]
        low, high = (
            {name: pi @ table.astype(float) for name, table in self.sums(side).items()}
            | self.by_state(pi, side, "path")
            for side in (0, 1)
        )
        return low, high

    @cached_property
    def _is_alone(self) -> Array:
        return np.bincount(self.class_of)[self.class_of] == 1

    def by_state(self, pi: Array, side: int, name: str = "pi") -> dict[str, Array]:
        if name == "pi" or not self.skills:
            return {name: pi}
        return {"path": pi, "path_profile": pi[..., self.class_of] * (self._is_alone | bool(side))}

    def open_within_classes(self) -> dict[str, Array]:
        differs = {name: (table != self.sums(1)[name]).any(axis=0) for name, table in self.sums(0).items()}
        return differs | {"path_profile": ~self._is_alone}

    def skills_by_state(self, point: Point) -> Array:
        if not isinstance(self.pi, SplitSimplex):
            return super().skills_by_state(point)
        return self.pi.class_sums(point["share"][..., None, :] * self.tables["skill"].T).swapaxes(-1, -2)

    def unassumed(self) -> Population:
        return FreePaths(self.base, self.occasions, True)

    def as_free(self, point: Point) -> tuple[Population, Array]:
        free = FreePaths(FreeStates(self.base.structure), self.occasions, True)
        return free, self.on_all_paths(self.path_weights(self.pi.neutral() | point, NUMPY))

    def notes(self) -> list[str]:
        return self.base.notes()
