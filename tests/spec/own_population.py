"""A population that the package does not have: a state's log probability is linear in its items."""

import kstbayes as kb
from kstbayes.parts import Block, Population, Vector


class LogLinear(Population):
    def __init__(self, structure):
        super().__init__(structure)
        self.blocks = [Block("ease", "item", structure.items, "real", "what an item adds to a state's log probability")]

    def declare(self, settings):
        return [Vector(self.blocks[0], settings, kb.priors.Normal(0, 2))]

    def weights(self, point, xp):
        return xp.softmax(point["ease"] @ self.structure.states.T)
