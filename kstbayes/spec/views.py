"""Other quantities than a model's own, which it can report in their place and so bound and guard like those."""

from abc import ABC, abstractmethod

from kstbayes.arrays import Array, Point
from kstbayes.parameters.blocks import Block


class View(ABC):
    """Its blocks have other names than the model's."""

    blocks: tuple[Block, ...]
    monotone: tuple[str, ...] = ()  # the blocks whose entries each follow the trade-offs of one item, one way

    is_smooth = True  # if not, a slope of 0 along a ridge does not show that it is constant there
    work = 0  # roughly the nanoseconds for its `spans` at one point, if those matter

    @abstractmethod
    def values(self, point: Point) -> Point: ...

    @abstractmethod
    def spans(self, point: Point) -> tuple[Point, Point]:
        """As `Spec.spans`."""

    @abstractmethod
    def gradient(self, point: Point, name: str, entry: int, side: int) -> Array:
        """As `Spec.gradient_of`."""

    def states_counted(self, name: str, entry: int, side: int) -> Array | None:
        """As `Spec.states_counted`."""
        return None
