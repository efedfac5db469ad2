"""Cached machine code is replaced when anything compiled into it changes, and only then."""

import errno
import importlib
import os
import re
import sys
from unittest import mock

import pytest

from kstbayes.likelihood import compile_cache
from tests.support import ROOT, python_output

SOURCES = {
    "dependencies": """
import enum
from typing import NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from kstbayes.likelihood.kernel import compiled

CONSTANT = 1
ATTRIBUTE = 2
DEFAULT = 3
TABLE = np.zeros(2000, dtype=np.int64)
TABLE[1000] = 4
INDIRECT = 5
UNUSED = 6

class Argument(NamedTuple):
    first: int
    second: int

class Local(NamedTuple):
    left: int
    right: int

class Level(enum.IntEnum):
    HIGH = 8

@compiled
def call_compiled():
    return INDIRECT

@njit(inline="always")
def call_inlined(x):
    return x + 9

@register_jitable
def call_jitable():
    return 10

@njit(error_model="python")
def call_with_options():
    return 0

def make_closure(value):
    return njit(lambda: value)

call_closure = make_closure(11)
""",
    "intrinsics": """
from numba import types
from numba.extending import intrinsic

from cache_sample.dependencies import ATTRIBUTE

@intrinsic
def call_intrinsic(typing):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 100 * ATTRIBUTE + 12)
""",
    "entry": """
from cache_sample import dependencies
from cache_sample.dependencies import *
from cache_sample.intrinsics import call_intrinsic
from kstbayes.likelihood.kernel import compiled

@compiled
def read_constant(argument):
    return CONSTANT

@compiled
def read_attribute(argument):
    return dependencies.ATTRIBUTE

@compiled
def read_default(argument, value=DEFAULT):
    return value

@compiled
def read_table(argument):
    return TABLE[1000]

@compiled
def read_field(argument):
    return argument.first

@compiled
def read_nested_field(argument):
    return argument[0].first

@compiled
def read_local_tuple(argument):
    return Local(50, 7).right

@compiled
def read_enum(argument):
    return Level.HIGH.value

@compiled
def read_in_inner_function(argument):
    def get_constant():
        return CONSTANT
    return get_constant()

@compiled
def use_compiled(argument):
    return call_compiled()

@compiled
def use_inlined(argument):
    return call_inlined(0)

@compiled
def use_jitable(argument):
    return call_jitable()

@compiled
def use_closure(argument):
    return call_closure()

@compiled
def use_intrinsic(argument):
    return call_intrinsic()

@compiled
def use_later_definition(argument):
    return recurse(2)

@compiled
def recurse(depth):
    if depth == 0:
        return CONSTANT
    return recurse(depth - 1)
""",
}
FIELD_ORDER = "first: int\n    second: int"
SWAPPED_FIELD_ORDER = "second: int\n    first: int"


class SamplePackage:
    """A package on disk that is imported afresh for each call, so only the disk cache carries machine code over."""

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir()
        for name, source in SOURCES.items():
            (directory / f"{name}.py").write_text(source)

    def edit(self, module_name, old, new):
        path = self.directory / f"{module_name}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def unload(self):
        for name in [name for name in sys.modules if name.startswith("cache_sample")]:
            del sys.modules[name]

    def load(self):
        self.unload()
        return importlib.import_module("cache_sample.entry")

    def call(self, function_name):
        """Return the function's result, and whether its machine code came from the cache."""
        module = self.load()
        function = getattr(module, function_name)
        argument = module.Argument(first=20, second=21)
        result = function((argument, 0.5) if function_name == "read_nested_field" else argument)
        return result, bool(function.stats.cache_hits)

    def list_cache_files(self):
        return sorted(path.name for path in self.directory.rglob("*.nb[ci]"))


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a .pyc would hide an edit within the same second
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    sample = SamplePackage(tmp_path / "cache_sample")
    yield sample
    sample.unload()


@pytest.mark.parametrize(
    ("function_name", "old", "new", "expected"),
    [
        ("read_constant", "CONSTANT = 1", "CONSTANT = 50", 50),
        ("read_attribute", "ATTRIBUTE = 2", "ATTRIBUTE = 50", 50),
        ("read_default", "DEFAULT = 3", "DEFAULT = 50", 50),
        ("read_table", "TABLE[1000] = 4", "TABLE[1000] = 50", 50),
        ("read_field", FIELD_ORDER, SWAPPED_FIELD_ORDER, 20),
        ("read_nested_field", FIELD_ORDER, SWAPPED_FIELD_ORDER, 20),
        ("read_local_tuple", "left: int\n    right: int", "right: int\n    left: int", 50),
        ("read_enum", "HIGH = 8", "HIGH = 50", 50),
        ("read_in_inner_function", "CONSTANT = 1", "CONSTANT = 50", 50),
        ("use_compiled", "INDIRECT = 5", "INDIRECT = 50", 50),
        ("use_inlined", "x + 9", "x - 9", -9),
        ("use_jitable", "return 10", "return 50", 50),
        ("use_closure", "make_closure(11)", "make_closure(50)", 50),
        ("use_intrinsic", "ATTRIBUTE = 2", "ATTRIBUTE = 50", 5012),
        ("use_later_definition", "CONSTANT = 1", "CONSTANT = 50", 50),
    ],
)
def test_an_edit_in_another_file_reaches_the_machine_code(package, function_name, old, new, expected):
    original_result, _ = package.call(function_name)
    assert package.call(function_name) == (original_result, True)
    package.edit("dependencies", old, new)
    assert package.call(function_name) == (expected, False)


def test_an_edit_to_the_module_of_an_intrinsic_recompiles_its_callers(package):
    package.call("use_intrinsic")
    package.edit("intrinsics", "@intrinsic", "REGISTERED_OPERATORS = []\n@intrinsic")
    assert package.call("use_intrinsic") == (212, False)


def test_compiler_options_of_a_callee_count(package):
    package.edit("entry", "call_compiled()", "call_with_options()")
    package.call("use_compiled")
    package.edit("dependencies", '"python"', '"numpy"')
    assert package.call("use_compiled") == (0, False)


@pytest.mark.parametrize(
    ("module_name", "old", "new"),
    [
        ("dependencies", "UNUSED = 6", "UNUSED = 50"),
        ("dependencies", "def call_compiled():", 'def call_compiled():\n    """A docstring."""'),
        ("entry", "@compiled", "# A comment.\n@compiled"),
        ("entry", "return CONSTANT", "return -CONSTANT"),
    ],
)
def test_an_edit_that_is_not_compiled_in_keeps_the_cache(package, module_name, old, new):
    package.call("use_compiled")
    package.edit(module_name, old, new)
    assert package.call("use_compiled") == (5, True)


def test_a_renamed_tuple_class_is_recompiled(package):
    package.call("read_field")
    package.edit("dependencies", "class Argument(", "class Renamed(")
    package.edit("dependencies", "class Local(", "Argument = Renamed\nclass Local(")
    assert package.call("read_field") == (20, False)


def test_saving_removes_the_stale_files_of_the_module_and_keeps_the_current_ones(package):
    for function_name in ("read_constant", "read_attribute", "read_enum"):
        package.call(function_name)
    (package.directory / "__pycache__" / "entry.read_constant_0123456789ab-7.py312.nbi").touch()
    package.edit("dependencies", "CONSTANT = 1", "CONSTANT = 50")
    package.edit("entry", "def read_enum", "def read_level")
    package.call("read_constant")
    assert [name.split(".")[1] for name in package.list_cache_files()] == ["read_attribute", "read_constant"]


def test_only_the_newest_signatures_of_a_function_are_kept(package, monkeypatch):
    monkeypatch.setattr(compile_cache, "MAX_SIGNATURES", 2)
    function = package.load().read_constant
    function(1)
    (oldest_path,) = package.directory.rglob("*.nbc")
    os.utime(oldest_path, (0, 0))
    function(1.0)
    function(1j)
    assert len(package.list_cache_files()) == 2
    assert not oldest_path.exists()


def test_a_full_disk_does_not_fail_the_call(package):
    with mock.patch("numba.core.caching.os.replace", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert package.call("read_constant") == (1, False)


def find_modules(pattern):
    paths = [path for path in sorted((ROOT / "kstbayes").rglob("*.py")) if re.search(pattern, path.read_text("utf-8"))]
    return [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths]


def test_the_digests_of_the_package_are_equal_in_every_process(monkeypatch):
    """A memory address or a set's order in a digest would recompile the function at every start."""
    script = """
import importlib, sys
from numba.core.dispatcher import Dispatcher
from kstbayes.likelihood.code_digest import compute_digest
for module in map(importlib.import_module, sys.argv[1:]):
    for name, value in vars(module).items():
        if isinstance(value, Dispatcher):
            print(module.__name__, name, compute_digest(value))
"""
    module_names = find_modules(r"(?m)^@compiled")
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    expected = python_output("-c", script, *module_names)
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    actual = python_output("-c", script, *reversed(module_names))
    assert len(expected) > len(module_names)
    assert sorted(actual) == sorted(expected)


def test_numba_is_extended_only_beside_intrinsics():
    """The digest finds an overload or a data model through the intrinsics of its module, and in no other way."""
    assert set(find_modules(r"@overload\(|\boverload\w*\(.*\)\(|@register_model")) <= set(find_modules("@intrinsic"))


def test_no_function_uses_the_cache_of_numba():
    assert find_modules(r"cache=True|enable_caching") == []
