"""A measurement that the package does not have: a person may skip an item, more readily if it is not mastered."""

import kstbayes as kb
from kstbayes.parts import Block, Measurement, Vector


class Skipping(Measurement):
    def __init__(self, items):
        super().__init__(items, [("0", "1", "2")] * len(items))  # wrong, right, skipped
        self.blocks = [
            Block("slip", "item", items, meaning="the probability of failing a mastered item that is tried"),
            Block("guess", "item", items, meaning="the probability of solving any other"),
            Block("skip", "item", items, meaning="the probability of skipping an item that is not mastered"),
            Block("skip_mastered", meaning="that of skipping a mastered one"),
        ]

    def declare(self, settings):
        return [Vector(block, settings, kb.priors.Beta(1, 4, upper=0.5)) for block in self.blocks]

    def emission(self, point, xp):
        rows = [(point["guess"], point["skip"]), (1 - point["slip"], point["skip_mastered"])]
        return xp.stack(
            [xp.stack([(1 - skip) * (1 - right), (1 - skip) * right, skip], -1) for right, skip in rows], -2
        )
