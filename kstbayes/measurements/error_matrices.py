"""What the measurements share whose parameter is the emission itself."""

from kstbayes.arrays import Array, Point
from kstbayes.backends import Backend, Tensor, Tensors
from kstbayes.parameters.rates import Rates
from kstbayes.spec.parts import Measurement


class ErrorMatrices(Measurement):
    rates: Rates
    restriction = "dominance"

    def emission(self, point: Tensors, xp: Backend) -> Tensor:
        return point["error"]

    def pull_back(self, point: Point, d_emission: Array) -> Array:
        return self.rates.pull_back(d_emission)

    @property
    def signature(self) -> object:
        return self.restriction, {block.name for block in self.blocks if block.constant is not None}
