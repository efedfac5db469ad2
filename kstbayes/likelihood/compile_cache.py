"""The disk cache of compiled functions.

Numba's cache is validated by the function's own source file, so it misses a change to a constant, a callee or a named
tuple in another. Here each file is named after digests of all of them:
``<module>.<function>.<code digest>.<signature digest>.nbc``.
"""

import contextlib
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher
from numba.core.sigutils import normalize_signature

from kstbayes.likelihood.code_digest import compute_digest

# A signature is specific to a CPU model and to the layout of its named tuples, so it can fall out of use unnoticed.
MAX_SIGNATURES = 32


class _DataFiles(IndexDataCacheFile):
    """One file for each key. Without Numba's shared index, concurrent processes cannot mix up their entries."""

    def load(self, key: str) -> Any:
        with contextlib.suppress(OSError):
            return self._load_data(key)

    def save(self, key: str, data: Any) -> None:
        self._save_data(key, data)


class DigestCache(FunctionCache):
    """The cache of one dispatcher. The constructor raises `RuntimeError` if no cache directory is writable.

    Digests are computed at the first call, not at import, when later definitions of the module do not exist yet.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher
        self._module_stem = Path(dispatcher.py_func.__code__.co_filename).stem
        self._cache_file = _DataFiles(self.cache_path, self._module_stem, source_stamp=None)

    def save_overload(self, sig: Any, data: Any) -> None:
        # A full disk, or another process that removes the same files, must not cost the result of the call.
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)
            self._remove_stale_files()

    def _index_key(self, sig: Any, codegen: Any) -> str:
        signature_digest = compute_digest((normalize_signature(sig), codegen.magic_tuple()))
        return f"{self._format_prefix(self._dispatcher)}{signature_digest}.nbc"

    def _format_prefix(self, dispatcher: Dispatcher) -> str:
        return f"{self._module_stem}.{dispatcher.__name__}.{compute_digest(dispatcher)}."

    def _remove_stale_files(self) -> None:
        """Remove the files of this module's changed or deleted functions, and this function's oldest signatures."""
        module_values = [self._dispatcher, *self._py_func.__globals__.values()]
        prefixes = tuple(self._format_prefix(value) for value in module_values if isinstance(value, Dispatcher))
        paths = list(Path(self.cache_path).glob(f"{self._module_stem}.*.nb[ci]"))
        stale_paths = [path for path in paths if not path.name.startswith(prefixes)]
        function_paths = [path for path in paths if path.name.startswith(prefixes[0])]
        function_paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
        for path in stale_paths + function_paths[MAX_SIGNATURES:]:
            path.unlink(missing_ok=True)
