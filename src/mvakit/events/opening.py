"""From a path or a table to the right reader."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import PurePath
from typing import Any

from mvakit.errors import Error, listing, suggest
from mvakit.events import storage
from mvakit.events.friends import FriendlySource, friend_keys
from mvakit.events.joined import JoinedSource
from mvakit.events.layout import Layout
from mvakit.events.memory import MemorySource
from mvakit.events.source import FileSource, Source

# The first bytes of each binary format, its endings, and its reader.
_FORMATS = {
    "root": (b"root\0", (".root",), "RootSource"),
    "parquet": (b"PAR1", (".parquet", ".pq", ".parq"), "ParquetSource"),
    "hdf5": (b"\x89HDF", (".h5", ".hdf5", ".hdf", ".hd5"), "Hdf5Source"),
    "npz": (b"PK\3\4", (".npz",), "NpzSource"),
}
_NANOAOD_BOOKKEEPING = {"Runs", "LuminosityBlocks", "MetaData", "ParameterSets"}


def open_events(
    events: Any,
    tree: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    friends: Iterable[Any] = (),
    layout: Mapping[str, Any] | None = None,
) -> Source:
    """Open a file, a URL or a table in memory.

    `tree` is a name, a glob or a list. `columns` and `layout` describe a text file. A friend is
    `[NAME=]FILE[:TREE]`, a table, or a mapping with the keys `file`, `tree` and `name`.
    """
    source = _open(events, tree, columns, layout)
    opened = []
    for keys in map(friend_keys, friends):
        file = keys.get("file", events)
        friend = _open(file, keys.get("tree"), keys.get("columns"), keys.get("layout"), like=tree)
        own = [getattr(friend, "tree", None), PurePath(friend.name).name.partition(".")[0]]
        aliases = [keys.get("name"), "friend", *own]
        opened.append((list(dict.fromkeys(filter(None, aliases))), friend))
    return FriendlySource(source, opened) if opened else source


def trees(path: str | os.PathLike[str]) -> list[str]:
    """The trees or tables in a ROOT or HDF5 file. Other formats have none."""
    reader = _reader(os.fspath(path))
    return (_trees(reader, os.fspath(path)) or []) if reader else []


def _open(events: Any, tree: Any, columns: Any, layout: Any, like: Any = None) -> Source:
    if not isinstance(events, str | os.PathLike):
        _refuse("A table in memory", tree=tree, columns=columns, layout=layout)
        return MemorySource(events)
    path = os.fspath(events)
    if (reader := _reader(path)) is None:
        from mvakit.events.text import TextSource

        _refuse(f"{path}, a text file,", tree=tree)
        return TextSource(path, columns, Layout.of(layout or {}))
    _refuse(f"{path}, which is not a text file,", columns=columns, layout=layout)
    if (found := _trees(reader, path)) is None:
        _refuse(f"{path}, which holds one table,", tree=tree)
        return reader(path)
    if not tree and len(found) > 1 and isinstance(like, str) and like in found:
        tree = like
    parts = [reader(path, name) for name in _chosen(path, found, tree)]
    if len(parts) == 1 and len(found) > 1 and not tree:
        parts[0].layout = f"The tree {parts[0].tree!r}, of {len(found)}."
    return parts[0] if len(parts) == 1 else JoinedSource(parts)


def _refuse(what: str, **options: Any) -> None:
    for name, value in options.items():
        if value:
            raise Error(f"{what} has no use for `{name}` (--{name}). Leave that out.")


def _reader(path: str) -> type[FileSource] | None:
    with storage.reading(path), storage.open_binary(path) as file:
        start = file.read(8)
    if not start:
        raise storage.damaged(path, "it is empty")
    by_start = [name for name, (magic, *_) in _FORMATS.items() if start.startswith(magic)]
    by_ending = [name for name, (_, ends, _) in _FORMATS.items() if path.lower().endswith(ends)]
    if by_ending and not by_start and by_ending != ["hdf5"]:  # HDF5 may begin with a user's block
        raise storage.damaged(path, f"it does not begin as a {by_ending[0]} file does")
    for name in by_start + by_ending:
        return getattr(import_module(f"mvakit.events.{name}"), _FORMATS[name][2])
    return None


def _trees(reader: type[FileSource], path: str) -> list[str] | None:
    with storage.reading(path), storage.open_binary(path) as file:
        return reader.trees(file)


def _chosen(path: str, found: list[str], tree: Any) -> list[str]:
    if not found:
        raise storage.Damaged(f"{path} holds no tree or table. Was it closed properly?")
    if not tree:
        if len(events := [name for name in found if name not in _NANOAOD_BOOKKEEPING]) == 1:
            return events
        if len(found) > 1:
            raise Error(f"{path} holds {listing(found)}. Choose with `tree` (--tree).")
        return found
    chosen = []
    for pattern in [tree] if isinstance(tree, str) else tree:
        pattern = str(pattern).strip("/") or "/"
        matches = [pattern] if pattern in found else [n for n in found if fnmatchcase(n, pattern)]
        if not matches:
            raise Error(f"{path} has no tree {pattern!r}. {suggest(pattern, found)}")
        chosen += matches
    return list(dict.fromkeys(chosen))
