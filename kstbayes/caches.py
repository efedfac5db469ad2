"""Cache directories for the libraries that require one."""

import atexit
import os
import shutil
import tempfile


def use_temporary_caches_without_a_home() -> None:
    """For the libraries that insist on a cache folder. Call it before PyTensor is imported; chosen folders stay."""
    home, flags = os.path.expanduser("~"), os.environ.get("PYTENSOR_FLAGS", "")
    if (os.path.isdir(home) and os.access(home, os.W_OK)) or "compiledir" in flags:
        return
    folder = tempfile.mkdtemp(prefix="kstbayes-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"
    if not os.access(os.environ.get("XDG_CACHE_HOME", home), os.W_OK | os.X_OK):
        os.environ["XDG_CACHE_HOME"] = folder
    os.environ.setdefault("MPLCONFIGDIR", folder)
