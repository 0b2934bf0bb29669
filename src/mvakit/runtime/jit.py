"""How every Numba kernel is compiled and cached.

Kernels release the GIL and run on the pool of `threads`. Numba's own parallel layer is not used:
it crashes after a fork, and when two threads call it on a machine without libgomp.

Numba's cache only notices changes to a kernel's own file. So each kernel is cached in a folder
whose name is a hash of the CPU's features, the source of the kernel's module, and the sources of
all mvakit modules that this one imports. If no folder is writable, or the disk is full, each
process compiles the kernels again.

This is the only module that imports private parts of Numba (`numba.core`). pyproject.toml bounds
Numba's version for its sake: run the tests before raising that bound. docs/benchmarks/defaults.md
gives the time that each use saves, and one that stops saving any should go.
"""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core import cgutils as cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from mvakit.runtime.garbage import collector_paused

_SOURCES = Path(__file__).parents[2]
_LONGEST_WAIT, _TRIES_A_SECOND = 20, 50
_IMPORT = re.compile(rb"^from (mvakit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# Untyped, since Numba's annotations count the typing context among a call's arguments.
intrinsic: Any = numba.extending.intrinsic

# A fork waits until no other thread is compiling, or the copy could never compile.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function on its first call. Floating-point operations are never reordered."""
    compiled = _Kernel.of(function, **options)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or home)
    folder = str(root / "mvakit" / _source_hash(function.__module__))
    config: Any = numba.config
    previous_folder, config.CACHE_DIR = config.CACHE_DIR, folder
    try:
        with suppress(OSError, RuntimeError):  # there is nowhere to write
            os.makedirs(folder, exist_ok=True)
            if (kernel_cache := _TolerantCache(function)).cache_path.startswith(folder):
                kernel_cache.use_folder(folder)
                compiled._cache = kernel_cache
                compiled.file_stem = os.path.join(folder, kernel_cache._impl.filename_base)
                compiled._compilation_chain_init_hook = lambda: None  # see `_TolerantCache`
    finally:
        config.CACHE_DIR = previous_folder
    return compiled


def without_allocation(function: Callable[..., Any]) -> Any:
    """A kernel that makes no array, and so need not count references to those that it slices."""
    return kernel(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small helper function into each kernel that calls it."""
    return _Kernel.of(function, forceinline=True)


def awaits_caching(compiled: Any) -> bool:
    """Whether this kernel has a cache, in which there is no code yet."""
    return bool(compiled.file_stem) and not os.path.exists(f"{compiled.file_stem}.nbi")


class _Kernel(CPUDispatcher):
    """A compiled function. Other kernels call its `part`, and only Python calls the whole.

    Numba would optimise each function and make machine code of it, and then do both again within
    each of its callers.
    """

    part: Any
    file_stem = ""  # of its files in the cache

    @classmethod
    def of(cls, function: Callable[..., Any], **options: Any) -> Any:
        options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        whole: Any = numba.njit(**options)(function)
        options |= {"no_cpython_wrapper": True, "pipeline_class": _PartCompiler}
        whole.part = numba.njit(**options)(function)
        whole.__class__ = cls
        return whole

    @property
    def _numba_type_(self) -> Any:
        return self.part._numba_type_

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock, _taking_turns(self.file_stem), collector_paused():
            return super().compile(sig)


class _PartCompiler(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _PartLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class _PartLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Keep the code as it is for the callers, and tell LLVM to make no machine code of it."""
        self._shared_module = for_callers = self._final_module.clone()
        linkages = (for_callers, "linkonce_odr"), (self._final_module, "available_externally")
        for module, linkage in linkages:
            for function in module.functions:
                exported = function.linkage.name in ("external", "linkonce_odr")
                if exported and not function.is_declaration:
                    function.linkage = linkage


@contextmanager
def _taking_turns(file_stem: str) -> Iterator[None]:
    """Wait while another process compiles this kernel, whose code can then be loaded."""
    with ExitStack() as stack:
        with suppress(OSError):  # without a lock, both compile
            lock = stack.enter_context(open(f"{file_stem}.lock" if file_stem else "", "ab"))
            for _ in range(_LONGEST_WAIT * _TRIES_A_SECOND):
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(1 / _TRIES_A_SECOND)
        yield


class _TolerantCache(FunctionCache):
    """Numba's cache, except that a failure to read or write it only causes a new compilation."""

    def use_folder(self, folder: str) -> None:
        """Share this folder among installations of the same sources, whatever their file dates."""
        self._cache_path = folder
        self._cache_file = IndexDataCacheFile(folder, self._impl.filename_base, source_stamp=0)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Cached code needs only Numba's runtime. Numba would first load its whole compiler,
            # with SciPy and every package's extensions, which takes half a second.
            rtsys.initialize(target_context)
            found = self._load_overload(sig, target_context)
        except Exception:  # a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # Processes that save at the same moment can leave one's code under the other's signature.
        return found if found and found.signature.args == getattr(sig, "args", sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


@cache
def _source_hash(module: str) -> str:
    """A hash of the CPU's features, this module and all mvakit modules that it depends on."""
    sources = {"": get_host_cpu_features().encode()}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name], imported = _source(name)
            pending += imported
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:16]


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """A module's text, and the names that it imports from mvakit, which may be modules."""
    path = _SOURCES.joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    text = next((file.read_bytes() for file in files if file.is_file()), b"")
    imported = []
    for parent, children in _IMPORT.findall(text):
        imported += [parent, *(parent + b"." + child for child in re.findall(rb"\w+", children))]
    return text, [name.decode() for name in imported]


def has_avx512(extension: str = "f") -> bool:
    """Whether kernels have 32 registers of 512 bits, or else this extension to them."""
    config: Any = numba.config
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return f"+avx512{extension}" in features.split(",")
