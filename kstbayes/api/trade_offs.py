"""Trade-offs that take and return users' `params`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kstbayes.arrays import Point
from kstbayes.errors import InputError
from kstbayes.spec.model import Spec
from kstbayes.spec.params import broken_rule, for_params, read_params, write_params
from kstbayes.tradeoffs import base


class TradeOff:
    """A transformation of the parameters, by an amount t, that changes no response probability.

    Attributes
    ----------
    name : str
        Such as ``"forward[a]"``.
    parameter : str
        The parameter that marks the position on the ridge. For an error rate, positive t lowers it.
    meaning : str
        What the data cannot tell apart, as a sentence.
    """

    def __init__(self, spec: Spec, move: base.TradeOff) -> None:
        self._spec, self._move = spec, move
        self.name, self.parameter, self.meaning = move.name, move.pivot, move.meaning

    def __repr__(self) -> str:
        return f"TradeOff({self.name}, changing {self.parameter})"

    def _read(self, params: Mapping[str, Any]) -> tuple[Spec, Point]:
        if (spec := for_params(self._spec, params)).groups:
            raise InputError("A model's trade-offs take the params of one group. With groups, see fit.ridges().")
        point = read_params(spec, params)
        if rule := broken_rule(spec, point):
            raise InputError(f"Trade-offs are defined only where {rule} holds.")
        return spec, point

    def interval(self, params: Mapping[str, Any]) -> tuple[float, float]:
        """The range of t within which all parameters stay admissible.

        Parameters
        ----------
        params : dict

        Returns
        -------
        low, high : float
        """
        low, high = self._move.interval(self._read(params)[1])
        return float(low), float(high)

    def apply(self, params: Mapping[str, Any], t: float) -> dict[str, Any]:
        """Move along the ridge.

        Parameters
        ----------
        params : dict
        t : float
            Within the `interval`.

        Returns
        -------
        dict
            New `params`.
        """
        spec, point = self._read(params)
        low, high = self._move.interval(point)
        if not low - 1e-12 <= t <= high + 1e-12:
            raise InputError(f"t={t} lies outside the interval of {self.name}, ({low:.6g}, {high:.6g}).")
        moved = self._move.apply(point, np.asarray(float(t)))
        # At an end, rounding can leave a probability a hair outside its range.
        clipped = {own.name: moved[own.name].clip(0, 1) for own in spec.parameters if own.support == "probability"}
        return write_params(spec, moved | clipped)

    def log_det(self, params: Mapping[str, Any], t: float) -> float:
        """Log determinant of the move's Jacobian. Along the ridge, the posterior is the prior times its exponential.

        Parameters
        ----------
        params, t
            As for `apply`.

        Returns
        -------
        float
        """
        return float(self._move.log_det(self._read(params)[1], np.asarray(float(t))))
