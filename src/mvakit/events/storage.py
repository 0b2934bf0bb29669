"""Find and open files, on a disk or at a URL."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import lru_cache
from importlib import import_module
from tempfile import NamedTemporaryFile
from typing import IO, Any

from mvakit.errors import Error, suggest
from mvakit.runtime.outputs import writing_temporary

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")
_URL = re.compile(r"[a-z][a-z0-9+]+://")
_PACKINGS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2", rb"\xfd7zXZ\0": "lzma"}
_REMOTE_BLOCK = 1 << 20
_SYSTEM_ERRNOS = {errno.EACCES, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.ENOMEM}
_kept_open: ContextVar[tuple[str, IO[bytes]] | None] = ContextVar("kept_open", default=None)


class Damaged(Error):
    """A file is truncated or corrupt. Unlike other errors, `skip_damaged` can skip this one."""


def expand(patterns: Any, base: str | os.PathLike[str] = "") -> list[str]:
    """List the files that paths, globs and URLs name. Each glob must match, and is sorted."""
    one = isinstance(patterns, str | os.PathLike)
    items: Iterable[Any] = [patterns] if one else patterns
    return [path for item in items for path in _expand_pattern(os.fspath(item), os.fspath(base))]


def is_local(location: object) -> bool:
    """Whether this is a path or a glob, and neither a URL nor a table."""
    return isinstance(location, str | os.PathLike) and not _URL.match(os.fspath(location))


def _expand_pattern(pattern: str, base: str) -> list[str]:
    if _URL.match(pattern):
        if "*" not in pattern.partition("?")[0]:
            return [pattern]
        with _network_errors(pattern):
            system, path = _file_system(pattern)
            found = [system.unstrip_protocol(match) for match in system.glob(path)]
    else:
        pattern = os.path.expanduser(pattern)
        path = os.path.join(base, pattern)
        if os.path.exists(path) or not glob.has_magic(pattern):
            return [os.path.normpath(path) if parquet_parts(path) else _check_is_file(path)]
        found = glob.glob(os.path.join(glob.escape(base), pattern), recursive=True)
        # With **, the parts of a folder match by themselves.
        folders = [m for m in found if m.endswith(PARQUET_ENDINGS) and "**" not in pattern]
        found = [match for match in found if not os.path.isdir(match)]
        found, pattern = found + list(filter(parquet_parts, folders)), path
    if not found:
        raise Error(f"No file matches {pattern}.")
    return sorted(found)


def parquet_parts(folder: str) -> list[str]:
    """The files below a folder, in pyarrow's order, if all are Parquet. Otherwise none.

    Names that start with _ or a dot are bookkeeping, such as `_SUCCESS`.
    """
    paths = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or not name.startswith(("_", "."))]
        names = [name for name in files if not name.startswith(("_", "."))]
        if not all(name.endswith(PARQUET_ENDINGS) for name in names):
            return []
        paths += [os.path.join(parent, name) for name in names]
    return sorted(paths)


def _check_is_file(path: str) -> str:
    if os.path.isdir(path):
        raise Error(f"{path} is a folder. Name its files, as in {os.path.join(path, '*.root')}.")
    if not os.path.exists(path):
        file, _, tree = path.rpartition(":")
        if os.path.isfile(file):
            raise Error(f"There is no file {path}. Give {file}, and {tree} as its `tree` (--tree).")
        advice = ""
        with suppress(OSError, ValueError):
            advice = suggest(os.path.basename(path), os.listdir(os.path.dirname(path) or "."))
        raise Error(
            f"There is no file {path}. {advice if advice.startswith('Did') else ''}".strip()
        )
    if not os.path.isfile(path):
        raise Error(f"{path} is a pipe or a device. Save the events in a file first.")
    return path


def anchored(path: str) -> str:
    """Make a path absolute, so that a worker with another working folder finds the file."""
    return path if _URL.match(path) else os.path.abspath(_check_is_file(path))


def fingerprint(path: str) -> str:
    """The file's size and modification time, or what its server offers in their place."""
    if not _URL.match(path):
        status = os.stat(_check_is_file(path))
        return f"{status.st_size}:{status.st_mtime_ns}"
    with _network_errors(path):
        system, inner = _file_system(path)
        found = system.info(inner)
    keys = ("size", "ETag", "Last-Modified", "Digest", "mtime", "LastModified")
    return ":".join(str(found[key]) for key in keys if key in found)


@contextmanager
def open_binary(path: str) -> Iterator[IO[bytes]]:
    """Open a path or a URL as a seekable binary file."""
    if (kept := _kept_open.get()) and kept[0] == anchored(path):
        kept[1].seek(0)
        yield kept[1]
    else:
        with _open(path) as file:
            yield file


def _packing(file: IO[bytes]) -> str | None:
    """The module that unpacks a file, if it is packed."""
    file.seek(0)
    start = file.read(10)
    file.seek(0)
    return next((name for magic, name in _PACKINGS.items() if re.match(magic, start)), None)


def is_packed(file: IO[bytes]) -> bool:
    return _packing(file) is not None


def unpacked(file: IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    """What is inside a file of gzip, bzip2 or xz. Any other file is given as it is."""
    module = _packing(file)
    return import_module(module).open(file) if module else nullcontext(file)


@contextmanager
def open_unpacked(path: str) -> Iterator[IO[bytes]]:
    with open_binary(path) as file, unpacked(file) as stream:
        yield stream


def on_disk(path: str) -> str:
    """The path of the file, or of a download, for a library that takes nothing else."""
    if not _URL.match(path):
        return path
    with _network_errors(path):
        return _download(path, fingerprint(path)).name


@contextmanager
def opened_once(path: str) -> Iterator[None]:
    """Within the block, the readers of a ROOT file share one opening, and so parse it once."""
    with ExitStack() as stack:
        if not os.path.isdir(path):
            with reading(path):
                file = stack.enter_context(_open(path))
                if file.read(4) == b"root":  # its reader seeks before each read, unlike others
                    stack.callback(_kept_open.reset, _kept_open.set((anchored(path), file)))
        yield


def _open(path: str) -> IO[bytes]:
    if not _URL.match(path):
        return open(_check_is_file(path), "rb")
    version = fingerprint(path)
    with _network_errors(path):
        system, inner = _file_system(path)
        if path.startswith("http") and not _serves_ranges(path, version):
            return open(_download(path, version).name, "rb")
        return system.open(inner, "rb", block_size=_REMOTE_BLOCK)


@lru_cache
def _serves_ranges(url: str, version: str) -> bool:
    """Whether a web server supports byte ranges. `version` is only a key for the cache."""
    with _file_system(url)[0].open(url, "rb", cache_type="none") as file:
        try:
            file.seek(1)
            file.read(1)
        except ValueError:
            return False
    return True


@lru_cache(maxsize=4)
def _download(url: str, version: str) -> IO[bytes]:
    """Download to a temporary file, which is deleted when it drops out of the cache."""
    with writing_temporary():
        copy = NamedTemporaryFile(prefix="mvakit-")  # noqa: SIM115
    with _file_system(url)[0].open(url, "rb", block_size=0) as file:
        while data := file.read(_REMOTE_BLOCK):
            with writing_temporary():
                copy.write(data)
                copy.flush()
    return copy


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        return fsspec.core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        root = url.startswith("root://")
        advice = "Run: pip install fsspec-xrootd xrootd" if root else error
        raise Error(
            f"Cannot open {url}: no installed package supports its protocol. {advice}"
        ) from None


@contextmanager
def _network_errors(url: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"Cannot reach {url}: {_reason(error.__cause__ or error)}.") from None


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn any exception from a format's library into an `Error` that names the file.

    Libraries raise many types of exception for corrupt bytes, so the file counts as damaged unless
    the network or the operating system is clearly at fault.
    """
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        network = isinstance(error, ConnectionError | TimeoutError) or "aiohttp" in str(type(error))
        if network or getattr(error, "errno", None) in _SYSTEM_ERRNOS:
            raise Error(f"Cannot read {name}: {_reason(error)}.") from None
        raise damaged(name, _reason(error)) from None


def damaged(name: str, reason: str) -> Damaged:
    return Damaged(f"{name} is damaged or cut short ({reason}). Copy or produce it again.")


def _reason(error: BaseException) -> str:
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())[:200].rstrip(".")
