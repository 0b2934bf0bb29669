"""The results of finished steps, kept for `--resume` under a hash of all that went into them.

A result is stored as JSON and arrays, never as a pickle, for a run may come from a colleague.
"""

import hashlib
import json
import os
import re
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, partial
from importlib import import_module
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np

from mvakit.arrays import Array
from mvakit.runtime.outputs import writing
from mvakit.runtime.staging import DISPENSABLE

R = TypeVar("R")

MOST_BYTES = 1e9  # of the results that are only a convenience to keep, such as events and scores
_HASHED_ROWS = 1 << 16
_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict, "Counter": Counter}


class _UnknownInput(Exception):
    """No hash can tell whether it has changed, as for the user's own estimator or table."""


class Steps:
    """Without a folder, nothing is hashed or kept."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._room = folder, MOST_BYTES
        self._used: set[Path] = set()
        self._hashes: dict[int, bytes] = {}  # of the arrays that are alive

    def key(self, *inputs: object) -> str | None:
        """A hash of these inputs and of the installed code, or None if that cannot be trusted.

        Fields of a dataclass with `compare=False` are left out. An array must not change later.
        """
        if self._folder is None:
            return None
        digest = hashlib.sha256(_installation())
        try:
            self._add(inputs, digest)
        except _UnknownInput:
            return None
        return digest.hexdigest()[:32]

    def result(self, function: Callable[..., R], *arguments: Any) -> R:
        """Call a function, unless an earlier run has. It may read nothing but its arguments."""
        key = self.key(function, arguments)
        if (result := self.load(key)) is None:
            self.save(key, result := function(*arguments))
        return result

    def load(self, key: str | None) -> Any:
        """The result that is kept under this key, or None."""
        if self._folder is None or key is None:
            return None
        path = self._folder / key
        path = path if path.exists() else path.with_suffix(DISPENSABLE)
        try:
            with np.load(path) as file:
                result = _decoded(json.loads(file["result"].tobytes()), file)
                self._room -= path.stat().st_size
        except Exception:  # it is absent, or damaged in any way, so the step is done again
            return None
        self._used.add(path)
        return result

    def save(self, key: str | None, result: object, precious: bool = False) -> None:
        """A `precious` result is kept whatever its size, and a failure to write it is an error."""
        if self._folder is None or key is None:
            return
        arrays: dict[str, Any] = {}
        arrays["result"] = np.frombuffer(json.dumps(_encoded(result, arrays)).encode(), np.uint8)
        size = sum(array.nbytes for array in arrays.values())
        if size > self._room and not precious:
            return
        partial_file = self._folder / f".{key}"
        path = (self._folder / key).with_suffix("" if precious else DISPENSABLE)
        with writing(self._folder) if precious else suppress(OSError):
            try:
                with partial_file.open("wb") as file:
                    np.savez(file, **arrays)
                partial_file.replace(path)
            except OSError:  # leave what room there is to the run itself
                self._room = 0
                for other in [partial_file, *self._folder.glob(f"*{DISPENSABLE}")]:
                    other.unlink(missing_ok=True)
                raise
            self._used.add(path)
            self._room -= size

    def remove_unused(self) -> None:
        for file in self._folder.iterdir() if self._folder else ():
            if file not in self._used:
                file.unlink()

    def _add(self, value: Any, digest: Any) -> None:
        digest.update(f"<{type(value).__qualname__}>".encode())
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest.update(self._array_hash(value))
        elif isinstance(value, str | bytes | int | float | np.generic | slice | os.PathLike | None):
            digest.update(ascii(value).encode())
        else:
            for part in _parts(value):
                self._add(part, digest)
            digest.update(b"</>")

    def _array_hash(self, array: Array) -> bytes:
        if id(array) not in self._hashes:
            digest, rows = (
                hashlib.sha256(f"{array.dtype}{array.shape}".encode()),
                np.atleast_1d(array),
            )
            for start in range(0, len(rows) if array.size else 0, _HASHED_ROWS):
                digest.update(np.ascontiguousarray(rows[start : start + _HASHED_ROWS]).data)
            self._hashes[id(array)] = digest.digest()
            weakref.finalize(array, self._hashes.pop, id(array))
        return self._hashes[id(array)]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType) and not value.__closure__ and _is_ours(value):
        return [value.__module__, value.__qualname__, value.__code__.co_firstlineno]
    if _is_ours(type(value)) and not isinstance(value, FunctionType):
        if is_dataclass(value):
            return [getattr(value, field.name) for field in fields(value) if field.compare]
        if hasattr(value, "get_params"):  # an estimator that has not been fitted
            return [value.get_params(deep=False)]
        if hasattr(value, "model_dump"):  # a group of keys
            return [dict(value), value.__pydantic_private__]
    raise _UnknownInput


def _is_ours(code: Any) -> bool:
    return code.__module__.startswith("mvakit.")


@cache
def _installation() -> bytes:
    """A hash of mvakit's source, and of the versions of all that it may use."""
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    for file in sorted(package.rglob("*.*")):
        if file.suffix != ".pyc" and file.is_file():
            digest.update(file.read_bytes())
    with suppress(PackageNotFoundError):
        for name in sorted({re.split(r"[^\w-]", line)[0] for line in requires("mvakit") or ()}):
            with suppress(PackageNotFoundError):
                digest.update(f"{name} {version(name)}".encode())
    return digest.digest()


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON in which each list starts with the name of a type. Arrays go into `arrays`."""
    if isinstance(value, np.ndarray | bytes):
        name = str(len(arrays))
        arrays[name] = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        return ["bytes" if isinstance(value, bytes) else "array", name]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    kind, items = type(value), value.items() if isinstance(value, dict) else value
    if is_dataclass(value):
        items = [getattr(value, field.name) for field in fields(value)]
    name = kind.__name__ if kind in _CONTAINERS.values() else f"{kind.__module__}:{kind.__name__}"
    return [name, *(_encoded(item, arrays) for item in items)]


def _decoded(stored: Any, arrays: Mapping[str, Array]) -> Any:
    if not isinstance(stored, list):
        return stored
    name, *items = stored
    if name in ("array", "bytes"):
        return arrays[items[0]] if name == "array" else arrays[items[0]].tobytes()
    items = [_decoded(item, arrays) for item in items]
    if name in _CONTAINERS:
        return _CONTAINERS[name](dict(items) if name == "Counter" else items)
    module, _, name = name.partition(":")
    kind: Any = module.startswith("mvakit.") and getattr(import_module(module), name)
    if not (_is_ours(kind) and (is_dataclass(kind) or hasattr(kind, "_fields"))):
        raise TypeError(f"{name} is not one of mvakit's records")
    return kind(*items)
