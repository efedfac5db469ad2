"""Parts from which to make a `Model` of your own; see docs/architecture.md."""

from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.measurements.level_errors import LevelErrors
from kstbayes.parameters.blocks import Block
from kstbayes.parameters.simplex import Simplex
from kstbayes.parameters.vector import Vector
from kstbayes.populations.curves import IndependentItems, LearningByAbility
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import Learning
from kstbayes.populations.profiles import Profiles
from kstbayes.spec.parts import Measurement, Population

__all__ = [
    "BinaryErrors",
    "Block",
    "FreeStates",
    "IndependentItems",
    "Learning",
    "LearningByAbility",
    "LevelErrors",
    "Measurement",
    "Population",
    "Profiles",
    "Simplex",
    "Vector",
]
