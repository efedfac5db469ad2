"""The exact rank of each pair of parts that has one."""

from collections.abc import Callable
from typing import Any

from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.measurements.level_errors import LevelErrors
from kstbayes.measurements.profile_success import ProfileSuccess
from kstbayes.populations.curves import IndependentItems, LearningByAbility
from kstbayes.populations.free_paths import FreePaths
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import Learning
from kstbayes.populations.profiles import Profiles
from kstbayes.ranks.base import Rank
from kstbayes.ranks.curves import CurveRank
from kstbayes.ranks.numerical import NumericalRank
from kstbayes.ranks.states import FreeStateRank, LearningRank, ProfileRank, StackedRank
from kstbayes.spec.model import Spec
from kstbayes.spec.table import Table

_RANKS: Table[Callable[[Spec, Any, Any], Rank]] = Table(
    [
        ((FreeStates,), (BinaryErrors, LevelErrors), FreeStateRank),
        ((Profiles,), (BinaryErrors,), ProfileRank),
        ((Profiles,), (LevelErrors,), FreeStateRank),
        ((FreePaths,), (BinaryErrors, LevelErrors), StackedRank),
        ((Profiles, FreePaths), (ProfileSuccess,), StackedRank),
        ((Learning,), (BinaryErrors,), LearningRank),
        ((IndependentItems, LearningByAbility), (BinaryErrors,), CurveRank),
    ],
    fallback=NumericalRank,
    with_groups=[((FreeStates, Profiles, FreePaths), (BinaryErrors, LevelErrors, ProfileSuccess), StackedRank)],
)


def rank_of(spec: Spec) -> Rank:
    return _RANKS[spec](spec, spec.population.core, spec.measurement.core)
