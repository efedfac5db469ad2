"""A digest of everything that Numba freezes into a function's machine code, from whichever module.

It follows the loaded objects and not the source files, so comments, docstrings, line numbers and code that the
function does not reach have no effect on it.
"""

import dis
import enum
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import scipy
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

_DIGEST_LENGTH = 16
# The contents of these packages are identified by name and version.
_LIBRARY_VERSIONS = {library.__name__: library.__version__ for library in (llvmlite, numba, np, scipy)}


def compute_digest(value: Any) -> str:
    """Return a hexadecimal digest of a compiled function, a constant or a Numba type, and of all that it refers to."""
    tokens = [sys.implementation.cache_tag, *_LIBRARY_VERSIONS.values(), *_Serializer().serialize(value)]
    return hashlib.sha256(repr(tokens).encode()).hexdigest()[:_DIGEST_LENGTH]


def _is_library(module_name: str) -> bool:
    package_name = module_name.partition(".")[0]
    return package_name in _LIBRARY_VERSIONS or package_name in sys.stdlib_module_names


@cache
def _disassemble(code: CodeType) -> tuple[str, frozenset[str], frozenset[str]]:
    """Return the instructions as text, the globals that they load, and all names, nested functions included."""
    lines = [repr((code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable))]
    global_names: set[str] = set()
    all_names = set(code.co_names)
    for instruction in dis.get_instructions(code):
        operand = instruction.argval
        if isinstance(operand, CodeType):
            operand, nested_globals, nested_names = _disassemble(operand)
            global_names |= nested_globals
            all_names |= nested_names
        elif isinstance(operand, frozenset):
            operand = sorted(operand, key=repr)
        elif instruction.opname == "LOAD_GLOBAL":
            global_names.add(operand)
        # Adding a docstring shifts the index of every constant. Other arguments can hold flags that `argval` omits.
        argument = None if instruction.opcode in dis.hasconst else instruction.arg
        lines.append(f"{instruction.opname} {argument} {operand!r}")
    return "\n".join(lines), frozenset(global_names), frozenset(all_names)


class _Serializer:
    """A depth-first traversal that yields the same tokens in every process, and expands each function once."""

    def __init__(self) -> None:
        self._visit_order: dict[Any, int] = {}

    def serialize(self, value: Any, attribute_names: frozenset[str] = frozenset()) -> Iterator[Any]:
        """Yield the tokens of `value`. Of a module, only the attributes in `attribute_names` are followed."""
        yield type(value).__name__
        match value:
            case Dispatcher():
                yield from self.serialize((value.targetoptions, value.locals, value.py_func))
            case _Intrinsic():
                # Its module registers the data models and operators of its types, to which no name refers.
                yield inspect.getsource(sys.modules[value.__module__])
                yield from self.serialize(inspect.unwrap(value))
            case FunctionType() if not _is_library(value.__module__):
                yield from self._expand_once(value, self._serialize_function(value))
            case ModuleType() if not _is_library(value.__name__):
                attributes = self._serialize_namespace(vars(value), attribute_names, attribute_names)
                yield from self._expand_once((value, attribute_names), attributes)
            case ModuleType():
                yield value.__name__
            case enum.EnumType():
                yield from self.serialize(dict(value.__members__))
            case enum.Enum():
                yield from self.serialize(value.value)
            case type() | FunctionType():
                yield value.__module__, value.__qualname__, getattr(value, "_fields", ())
            case np.ndarray() | np.generic():
                yield value.dtype.descr, value.shape, value.strides, value.tobytes()
            case dict():
                yield from self.serialize(tuple(value.items()))
            case set() | frozenset():
                yield from self.serialize(sorted(value, key=repr))
            case tuple() | list():
                yield len(value)
                yield from self.serialize(type(value))
                for element in value:
                    yield from self.serialize(element, attribute_names)
            case numba.types.BaseTuple():
                # Numba compares named tuples by class and field types, so it would miss a change of the fields' order.
                yield from self.serialize((getattr(value, "instance_class", None), value.types))
            case numba.types.Dispatcher():
                yield from self.serialize(value.dispatcher)
            case numba.types.List() | numba.types.ListType():
                yield str(value)
                yield from self.serialize(value.dtype)
            case _:
                yield repr(value)

    def _expand_once(self, key: Any, tokens: Iterator[Any]) -> Iterator[Any]:
        """Yield `tokens` at the first visit of `key`, and a back reference at later ones, which ends recursion."""
        if key in self._visit_order:
            yield self._visit_order[key]
        else:
            self._visit_order[key] = len(self._visit_order)
            yield from tokens

    def _serialize_function(self, function: FunctionType) -> Iterator[Any]:
        instructions, global_names, all_names = _disassemble(function.__code__)
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        yield function.__module__, function.__qualname__, instructions
        yield from self.serialize((function.__defaults__, function.__kwdefaults__, closure), all_names)
        yield from self._serialize_namespace(function.__globals__, global_names, all_names)

    def _serialize_namespace(
        self, namespace: dict[str, Any], names: frozenset[str], attribute_names: frozenset[str]
    ) -> Iterator[Any]:
        for name in sorted(names & namespace.keys()):
            yield name
            yield from self.serialize(namespace[name], attribute_names)
