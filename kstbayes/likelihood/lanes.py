"""Eight doubles as one Numba value.

Rows of class probabilities are often only 8 to 64 long, too short for the compiler's own loop
vectoriser. LLVM maps these vectors to whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, LANES), order))


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """``array.ravel()[start : start + 8]`` of a contiguous array of doubles."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def repeated(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffled(builder, builder.insert_element(_VECTOR(None), args[0], _INDEX(0)), [0] * LANES)

    return _lanes(types.float64), emit


def _across_lanes(instruction: str) -> Any:
    @intrinsic
    def reduced(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector, combine = args[0], getattr(builder, instruction)
            for distance in (4, 2, 1):
                vector = combine(vector, _shuffled(builder, vector, [i ^ distance for i in range(LANES)]))
            return builder.extract_element(vector, _INDEX(0))

        return types.float64(_lanes), emit

    return reduced


total, product = _across_lanes("fadd"), _across_lanes("fmul")


def _define(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def lanewise(typing: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda context, builder, _, args: getattr(builder, instruction)(*args)

    overload(function)(lambda a, b: (lambda a, b: lanewise(a, b)) if a == b == _lanes else None)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
