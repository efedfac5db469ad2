"""How the likelihood of each pair of parts is maximised: by EM where there is an M-step, otherwise by gradients."""

from collections.abc import Callable
from typing import NamedTuple

from kstbayes.data.patterns import Patterns
from kstbayes.estimation.ascent import Ascent, AscentRuns
from kstbayes.estimation.climbing import Climber, Optimiser
from kstbayes.estimation.em import EM
from kstbayes.estimation.held_em import HeldEM
from kstbayes.estimation.lbfgs import LBFGS
from kstbayes.measurements.binary_errors import BinaryErrors
from kstbayes.measurements.level_errors import LevelErrors
from kstbayes.measurements.profile_success import ProfileSuccess
from kstbayes.populations.free_paths import FreePaths
from kstbayes.populations.free_states import FreeStates
from kstbayes.populations.learning import Learning
from kstbayes.populations.profiles import Profiles
from kstbayes.spec.model import Spec
from kstbayes.spec.table import Table


class Methods(NamedTuple):
    optimiser: Callable[[Spec, Patterns], Optimiser]  # for the maximum from many starts
    climber: Callable[[Spec, Patterns], Climber]  # for profiles
    farthest: float  # of `random_starts`


def _by_gradients(spec: Spec, patterns: Patterns) -> Optimiser:
    """Tests with item curves can be long, and L-BFGS needs no matrix over all their parameters."""
    return AscentRuns(spec, patterns) if spec.population.curves is None else LBFGS(spec, patterns)


METHODS = Table(
    [
        ((FreeStates, Profiles, FreePaths), (BinaryErrors, LevelErrors, ProfileSuccess), Methods(EM, HeldEM, 0.9)),
        ((Learning,), (BinaryErrors,), Methods(EM, Ascent, 0.9)),
    ],
    fallback=Methods(_by_gradients, Ascent, 0.5),
)
