"""Choose the reader for a file or a table, and open it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import PurePath
from typing import Any, TypedDict

from mvakit import file_kinds
from mvakit.errors import Error, listing, suggest
from mvakit.events import storage
from mvakit.events.concatenated import ConcatenatedSource
from mvakit.events.flags import with_flags_applied
from mvakit.events.friends import FriendKeys, SourceWithFriends, friend_keys
from mvakit.events.join import JoinedFriend, KeyedFriend
from mvakit.events.layout import Layout
from mvakit.events.memory import MemorySource
from mvakit.events.order import lined_up
from mvakit.events.source import FileSource, Source, in_any_case
from mvakit.runtime.reuse import reused

# The reader of each binary format, and the endings by which a damaged file is told from text.
_FORMATS = {
    file_kinds.ROOT: ("root.RootSource", (".root",)),
    file_kinds.PARQUET: ("parquet.ParquetSource", storage.PARQUET_ENDINGS),
    file_kinds.HDF5: ("hdf5.Hdf5Source", (".h5", ".hdf5", ".hdf", ".hd5")),
    file_kinds.FITS: ("fits.FitsSource", (".fits", ".fits.gz")),
    file_kinds.SQLITE: ("sqlite.SqliteSource", (".sqlite", ".sqlite3")),
    file_kinds.NPZ: ("npz.NpzSource", (".npz",)),
    file_kinds.NPY: ("npz.NpySource", (".npy",)),
}
_NANOAOD_BOOKKEEPING = {"Runs", "LuminosityBlocks", "MetaData", "ParameterSets"}


class ReadOptions(TypedDict, total=False):
    """The keyword arguments of `open_events`, which are also keys of a sample."""

    tree: str
    columns: list[str]
    friends: list[FriendKeys]
    layout: Mapping[str, object]


def open_events(
    events: Any,
    tree: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    friends: Iterable[Any] = (),
    layout: Mapping[str, object] | None = None,
) -> Source:
    """Open a file, a folder of Parquet parts, a URL or a table in memory.

    `tree` is a name, a glob or a list. `columns` and `layout` describe a text file. A friend is
    `[NAME=]FILE[:TREE]`, a table, or a mapping with the keys of `FriendKeys`.
    """
    source = _open(events, tree, columns, layout)
    opened = []
    for place, keys in enumerate(map(friend_keys, friends)):
        friend = _friend(source, events, tree, keys, place)
        default_names = [friend.tree, PurePath(friend.name).name.partition(".")[0]]
        aliases = [keys.get("name"), "friend", *default_names]
        opened.append((list(dict.fromkeys(filter(None, aliases))), friend))
    return SourceWithFriends(source, opened) if opened else source


def _friend(main: Source, events: Any, main_tree: Any, keys: FriendKeys, place: int) -> Source:
    """The friend, with a row for each entry of the main source."""
    file, by = keys.get("file", events), keys.get("by")
    options = keys.get("tree"), keys.get("columns"), keys.get("layout"), main_tree
    location = os.fspath(file) if isinstance(file, str | os.PathLike) else id(file)
    identity = repr([location, options, keys.get("as")])
    if not by:
        friend = _open(file, *options)
        friend = lined_up(main, friend) if by is None and main.n_entries != 0 else friend
    else:  # many files may share it
        _, friend = reused(("friend", place), identity, lambda: (file, _open(file, *options)))
        if "as" in keys:
            from mvakit.events.long_table import ListFriend

            friend = ListFriend(main, friend, by)
        else:
            friend = JoinedFriend(main, friend, by, keys.get("allow_missing", False))
    if isinstance(friend, KeyedFriend):
        friend.identity = place, identity
    return friend


def trees(path: str | os.PathLike[str]) -> list[str]:
    """The trees or tables in a file. A format that holds just one gives none."""
    reader = None if os.path.isdir(path) else _detect_format(os.fspath(path))
    return (_trees(reader, os.fspath(path)) or []) if reader else []


def _open(events: Any, tree: Any, columns: Any, layout: Any, main_tree: Any = None) -> Source:
    return with_flags_applied(open_as_stored(events, tree, columns, layout, main_tree))


def open_as_stored(
    events: Any, tree: Any = None, columns: Any = None, layout: Any = None, main_tree: Any = None
) -> Source:
    """Without friends, and without regard to the columns that flag values as absent."""
    if not isinstance(events, str | os.PathLike):
        _refuse_options("A table in memory", tree=tree, columns=columns, layout=layout)
        return MemorySource(events)
    path = os.fspath(events)
    if storage.parquet_parts(path):
        from mvakit.events.partitions import open_folder

        _refuse_options(f"{path}, a folder of Parquet,", tree=tree, columns=columns, layout=layout)
        return open_folder(path)
    if (reader := _detect_format(path)) is None:
        from mvakit.events.text import TextSource

        _refuse_options(f"{path}, a text file,", tree=tree)
        return TextSource(path, columns, Layout.of(layout or {}))
    _refuse_options(f"{path}, which is not a text file,", columns=columns, layout=layout)
    if (found := _trees(reader, path)) is None:
        _refuse_options(f"{path}, which holds one table,", tree=tree)
        return reader(path)
    if not tree and isinstance(main_tree, str) and _without_cycle(main_tree) in found:
        tree = _without_cycle(main_tree)
    parts = [reader(path, name) for name in _choose_trees(path, reader, found, tree)]
    return parts[0] if len(parts) == 1 else ConcatenatedSource(parts)


def _refuse_options(what: str, **options: Any) -> None:
    """Raise an error if any of these options was given."""
    for name, value in options.items():
        if value:
            raise Error(f"{what} has no use for `{name}` (--{name}). Leave that out.")


def _detect_format(path: str) -> type[FileSource] | None:
    """The reader for a file's first bytes, or None for a text file."""
    with storage.reading(path), storage.open_binary(path) as file:
        if not file.read(1):
            raise storage.damaged(path, "it is empty")
        is_packed = storage.is_packed(file)
        with storage.unpacked(file) as stream:
            kind = file_kinds.kind_of(stream)
    if kind and kind not in _FORMATS:
        advice = "Give a file of events." if kind.is_model else kind.advice
        raise Error(f"{path} is {kind.name}, from which mvakit reads no events. {advice}")
    if kind and is_packed and kind != file_kinds.FITS:
        raise Error(f"{path} is {kind.name} that has been packed. Unpack it.")
    if kind is None:
        kind = next((k for k, (_, ends) in _FORMATS.items() if path.lower().endswith(ends)), None)
        if kind is None:
            return None
        if kind != file_kinds.HDF5:  # whose user block may be of any length
            raise storage.damaged(path, f"it is not laid out as {kind.name} is")
    module, _, reader = _FORMATS[kind][0].partition(".")
    return getattr(import_module(f"mvakit.events.{module}"), reader)


def _trees(reader: type[FileSource], path: str) -> list[str] | None:
    with storage.reading(path):
        return reader.trees(path)


def _choose_trees(path: str, reader: type[FileSource], found: list[str], tree: Any) -> list[str]:
    """The trees among `found` that match a name, a glob or a list of them."""
    if not found:
        raise storage.Damaged(f"{path} holds no tree or table. Was it closed properly?")
    if not tree:
        if (default := in_any_case(reader.default_tree, found)) in found:
            return [default]
        if len(events := [name for name in found if name not in _NANOAOD_BOOKKEEPING]) == 1:
            return events
        if len(found) > 1:
            raise Error(f"{path} holds {listing(found)}. Choose with `tree` (--tree).")
        return found
    chosen = []
    for pattern in [tree] if isinstance(tree, str) else tree:
        pattern = str(pattern).strip("/") or "/"
        pattern = in_any_case(pattern, found) if reader.ignores_case else pattern
        named = pattern in found or _without_cycle(pattern) in found
        matches = [pattern] if named else [name for name in found if fnmatchcase(name, pattern)]
        if not matches:
            raise Error(f"{path} has no tree {pattern!r}. {suggest(pattern, found)}")
        chosen += matches
    return list(dict.fromkeys(chosen))


def _without_cycle(tree: str) -> str:
    """ROOT lists each saved version of a tree with its cycle number, as in `Events;2`."""
    return re.sub(r";\d+$", "", tree)
