"""Regression coefficients, which are reported per unit of a covariate and optimised on a standardised scale."""

import numpy as np

from kstbayes.arrays import Array
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.vector import Vector
from kstbayes.priors import Normal


class ScaledVector(Vector):
    """Its coordinates are its entries divided by the block's `units`. No entry is fixed or tied.

    Points, priors and the PyMC variable hold the entries themselves. `default_sd` is that of each one's default prior.
    """

    def __init__(self, block: Block, settings: Settings, default_sd: Array) -> None:
        super().__init__(block, settings, [Normal(0, sd) for sd in default_sd.tolist()])
        self.default_sd = default_sd

    def free(self, values: Array) -> Array:
        return values / self.block.units

    def expand(self, free: Array) -> Array:
        return free * self.block.units

    def pull_back(self, gradient: Array) -> Array:
        return gradient * self.block.units

    def to_variable(self, values: Array) -> Array:
        return values

    def from_variable(self, values: Array) -> Array:
        return np.array(values)
