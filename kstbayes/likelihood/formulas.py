"""Users' functions of one variable, kept as text so that a fit can be saved without pickle."""

import ast
import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from kstbayes.errors import InputError, listing

# All of these take complex numbers and PyTensor variables too.
_FUNCTIONS = ("exp", "expm1", "log", "log1p", "sqrt", "sinh", "cosh", "tanh", "arctan", "arcsinh")
_OPERATORS: dict[type[ast.operator], tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.Pow: ("power", operator.pow),
}
_ALLOWED = f"Use numbers, x, + - * / ** and NumPy's {listing(_FUNCTIONS, 20)}."


class Formula:
    """A function of ``x`` made of arithmetic and elementary functions."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._tree = ast.parse(text, mode="eval").body
        except SyntaxError as error:
            raise InputError(f"Cannot read the formula {text!r}. {_ALLOWED}") from error

    @classmethod
    def of(cls, function: str | Callable[[Any], Any]) -> Formula:
        """Take a formula as it is, and write down a Python function by calling it on a symbol."""
        if isinstance(function, str):
            return cls(function)
        try:
            return cls(ast.unparse(function(_Symbol(ast.Name("x"))).node))
        except (TypeError, AttributeError) as error:
            raise InputError(f"Cannot write {function!r} as a formula. {_ALLOWED}") from error

    def __call__(self, x: Any) -> Any:
        return self._value(self._tree, x)

    def _value(self, node: ast.expr, x: Any) -> Any:
        match node:
            case ast.Name(id="x"):
                return x
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._value(operand, x)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)][1](self._value(left, x), self._value(right, x))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
                return getattr(np, name)(self._value(argument, x))
        raise InputError(f"Cannot use {ast.unparse(node)!r} in a formula. {_ALLOWED}")


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Records the NumPy operations that are applied to it."""

    def __init__(self, node: ast.expr) -> None:
        self.node = node

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        nodes = [ast.Constant(float(value)) if isinstance(value, Real) else value.node for value in inputs]
        for kind, (name, _) in _OPERATORS.items():
            if ufunc.__name__ == name:
                return _Symbol(ast.BinOp(nodes[0], kind(), nodes[1]))
        if ufunc is np.negative:
            return _Symbol(ast.UnaryOp(ast.USub(), nodes[0]))
        if ufunc.__name__ not in _FUNCTIONS:
            return NotImplemented
        return _Symbol(ast.Call(ast.Name(ufunc.__name__), nodes, []))
