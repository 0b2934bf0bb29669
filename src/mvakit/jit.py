"""How every Numba kernel is compiled and cached.

Kernels release the GIL and run on `mvakit.threads`: Numba's own parallel layer aborts under
concurrent callers where libgomp is missing, and dies after a fork. Its cache notices changes to
a kernel's own file only, so each kernel is cached in a folder named after the sources of its
module and of all the mvakit modules that this imports. Where no folder is writable, kernels
are compiled anew in each process.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

_SOURCES = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from (mvakit[\w.]*) import (\w*)", re.MULTILINE)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call. Arithmetic stays in IEEE order."""
    options = {"nogil": True, "error_model": "numpy"}
    root = _cache_root()
    if root is None:
        return numba.njit(**options)(function)
    config: Any = numba.config
    before, config.CACHE_DIR = config.CACHE_DIR, str(root / _stamp(function.__module__))
    try:
        return numba.njit(cache=True, **options)(function)
    finally:
        config.CACHE_DIR = before


def inline(function: Callable[..., Any]) -> Any:
    """A small helper of kernels, compiled into each caller."""
    return numba.njit(nogil=True, error_model="numpy", forceinline=True)(function)


@cache
def _cache_root() -> Path | None:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or home) / "mvakit"
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        return None
    return root


@cache
def _stamp(module: str) -> str:
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name] = _source(name)
            for parent, child in _IMPORT.findall(sources[name]):
                waiting += [parent.decode(), f"{parent.decode()}.{child.decode()}"]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:16]


@cache
def _source(module: str) -> bytes:
    path = _SOURCES.joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    return next((file.read_bytes() for file in files if file.is_file()), b"")
