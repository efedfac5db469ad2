"""Follow the profile likelihood of one quantity outwards, to where the data stop admitting it."""

from typing import NamedTuple

import numpy as np

from kstbayes.estimation.climbing import Climber, Hold, Summit, from_working, to_working, working_limits
from kstbayes.parameters.blocks import SUPPORT_ENDS
from kstbayes.spec.model import Spec

# The first test lies this share of the width beyond the interval. One that is off by less keeps 93.5% of 94%.
MARGIN = 0.05
_MOST_CLIMBS = 16
_ROOT_PRECISION, _WIDTH_PRECISION = 0.03, 0.003
_AT_LIMIT = 0.01  # of the width
_ROUNDING = 1e-9
_STEP_UP = 0.3  # a profile that falls by more within a closed bracket has lost the best branch


class End(NamedTuple):
    """The last value that the data admit, and a point near it that they do."""

    value: float
    summit: Summit


class _Trial(NamedTuple):
    reach: float  # the quantity on its working scale, with the sign that makes outwards positive
    root: float  # of twice the loss of log-likelihood, which is about linear in `reach`
    summit: Summit
    lag: float = 0.0  # by how much the hold gave way


class Profile:
    """One side of one quantity. `hold` names it, and its value is the end of the interval so far."""

    def __init__(self, spec: Spec, climber: Climber, hold: Hold, top: float) -> None:
        self._spec, self._climber, self._hold, self._top = spec, climber, hold, top
        self._sign = 2 * hold.side - 1
        self._limit = self._sign * working_limits(spec, hold.block.support)[hold.side]
        self._admitted = np.sqrt(2 * (top - hold.threshold))

    def _trial(self, summit: Summit) -> _Trial:
        block, entry, side = self._hold[:3]
        reach = self._sign * to_working(
            self._spec.spans(summit.point)[side][block.name][entry], block.support, self._hold.unit
        )
        loss = self._top - summit.height
        return _Trial(float(reach), np.sqrt(2 * max(loss, 0)) if np.isfinite(loss) else np.inf, summit)

    def _try(self, reach: float, start: Summit) -> _Trial:
        reach = min(reach, self._limit)
        trial = self._trial(self._climber.hold(start, self._hold._replace(value=self._sign * reach)))
        return trial._replace(lag=max(reach - trial.reach, 0.0))

    def end(self, nearest: Summit, other_start: Summit | None) -> End | None:
        """`nearest` is the most extreme admitted point so far, and `other_start` the most extreme draw.

        With draws, the interval so far is a credible one. It stands (None) if nothing is admitted beyond the margin.
        """
        width, inner = self._hold.width, self._trial(nearest)
        if self._sign * self._hold.value >= self._limit - _ROUNDING:
            return End(SUPPORT_ENDS[self._hold.block.support][self._hold.side], nearest)
        first = min(self._sign * self._hold.value + MARGIN * width, self._limit)
        target = max(first, inner.reach + MARGIN * width)
        trial = self._try(target, nearest)
        if trial.root > self._admitted and other_start is not None:
            trial = min(trial, self._try(target, other_start), key=lambda own: own.root)
            if trial.root > self._admitted and inner.reach < first:
                return None
        return self._follow(inner, trial, target)

    def _follow(self, inner: _Trial, trial: _Trial, target: float) -> End:
        """Step outwards by the secant until a value is refused, and then close in on the end between the two."""
        width, admitted = self._hold.width, self._admitted
        outer, stride, was_admitted = None, width / 4, None
        for _ in range(_MOST_CLIMBS):
            is_admitted, earlier = trial.root <= admitted, inner
            if not is_admitted:
                outer = trial._replace(reach=max(trial.reach, inner.reach))
            elif trial.reach > inner.reach + 1e-4 * width:
                inner = trial
            else:  # a restriction or a limit is in the way
                outer = None
                break
            if self._limit - inner.reach < _AT_LIMIT * width:
                break
            if outer is not None and outer.reach - inner.reach < _WIDTH_PRECISION * width:
                if min(admitted - inner.root, outer.root - admitted) < _STEP_UP or not is_admitted:
                    break
                outer, stride = None, width / 50
            if abs(trial.root - admitted) < _ROOT_PRECISION and (outer is not None or is_admitted):
                break
            if outer is None:
                rise = (inner.root - earlier.root) / max(inner.reach - earlier.reach, 1e-300)
                stride = min(2.5 * stride, 1.05 * (admitted - inner.root) / rise if rise > 0 else np.inf)
                target = inner.reach + max(stride, 0.02 * width)
            else:
                # Interpolation creeps where a flat stretch ends in a wall; halving does not.
                share = 0.5 if is_admitted == was_admitted else np.clip(self._crossing(inner, outer), 0.05, 0.95)
                target, was_admitted = inner.reach + share * (outer.reach - inner.reach), is_admitted
            trial = self._try(target + inner.lag, inner.summit)
        support, side = self._hold.block.support, self._hold.side
        if self._limit - inner.reach < _AT_LIMIT * width:
            return End(SUPPORT_ENDS[support][side], inner.summit)
        reach = (
            inner.reach if outer is None else inner.reach + self._crossing(inner, outer) * (outer.reach - inner.reach)
        )
        return End(float(from_working(self._sign * reach, support, self._hold.unit)), inner.summit)

    def _crossing(self, inner: _Trial, outer: _Trial) -> float:
        return (self._admitted - inner.root) / (outer.root - inner.root)
