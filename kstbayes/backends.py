"""The functions that a formula may use, so that one statement of it serves NumPy, complex steps and PyTensor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

TINY = 1e-300
COMPLEX_STEP = 1e-30

# An array of any backend.
type Tensor = Any
type Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Backend:
    """What a formula receives as ``xp``. Arithmetic, ``@``, indexing and ``.sum(axis)`` work as they stand."""

    array: Callable[[Any], Tensor]
    exp: Callable[[Tensor], Tensor]
    log: Callable[[Tensor], Tensor]  # finite at 0, so that 0 log 0 is 0
    sigmoid: Callable[[Tensor], Tensor]
    log_sigmoid: Callable[[Tensor], Tensor]
    normal_cdf: Callable[[Tensor], Tensor]
    log_normal_cdf: Callable[[Tensor], Tensor]
    softmax: Callable[[Tensor], Tensor]  # along the last axis
    stack: Callable[[Sequence[Tensor], int], Tensor]  # broadcasts first
    concatenate: Callable[[Sequence[Tensor]], Tensor]  # along the last axis
    # The rows of (..., item, level, response) matrices, mixed by an (..., item, class) share for each level.
    mixed_rows: Callable[[Sequence[Tensor], Tensor], Tensor]


NUMPY = Backend(
    array=np.asarray,
    exp=np.exp,
    log=lambda x: np.log(np.maximum(x, TINY)),
    sigmoid=special.expit,
    log_sigmoid=special.log_expit,
    normal_cdf=special.ndtr,
    log_normal_cdf=special.log_ndtr,
    softmax=lambda x: special.softmax(x, axis=-1),
    stack=lambda parts, axis: np.stack(np.broadcast_arrays(*parts), axis),
    concatenate=lambda parts: np.concatenate(parts, axis=-1),
    mixed_rows=lambda shares, matrices: np.stack(shares, axis=-1) @ matrices,
)


def _complex_log_sigmoid(z: Tensor) -> Tensor:
    """SciPy's logistic functions take no complex numbers. This one does not overflow."""
    is_low = z.real < 0
    return z * is_low - np.log1p(np.exp(np.where(is_low, z, -z)))


COMPLEX = replace(NUMPY, sigmoid=lambda z: np.exp(_complex_log_sigmoid(z)), log_sigmoid=_complex_log_sigmoid)
