"""Friends: more columns for the same events, from other files or trees."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypedDict, cast

from mvakit.errors import Error, check_choice, suggest
from mvakit.events.join import KeyedFriend
from mvakit.events.source import Source, in_any_case, in_step
from mvakit.expressions import Table, is_table

# Where a friend is and how to read it. Without `file`, it is a tree of the main file.
FriendKeys = TypedDict(
    "FriendKeys",
    {
        "file": Any,  # a path, a URL or a table in memory
        "tree": str,
        "name": str,
        "by": list[str],  # the key on which rows are joined; without it they are paired in order
        "as": Literal["list"],  # for a table with any number of rows an event
        "allow_missing": bool,
        "columns": list[str],
        "layout": Mapping[str, object],
    },
    total=False,
)


def parse_friend(text: str) -> FriendKeys:
    """Split `[NAME=]FILE[:TREE]` into its parts.

    >>> parse_friend("extra=root://host:1094//data/b.root:Events")
    {'name': 'extra', 'file': 'root://host:1094//data/b.root', 'tree': 'Events'}
    """
    if os.path.isfile(text):
        return {"file": text}
    pattern = r"((?P<name>\w+)=)?(?P<file>(\w+://[^/]*)?.*?)(:(?P<tree>[^:]+))?"
    found = re.fullmatch(pattern, text, re.DOTALL)
    parts = found.groupdict() if found else {}
    return cast(FriendKeys, {key: value for key, value in parts.items() if value})


def friend_keys(friend: Any) -> FriendKeys:
    """Bring a friend that is given as text, a mapping or a table into one form."""
    if isinstance(friend, str | os.PathLike):
        return parse_friend(os.fspath(friend))
    if isinstance(friend, Mapping) and any(
        isinstance(v, str) or k in ("file", "files") for k, v in friend.items()
    ):
        if "file" not in friend:
            friend = {"file" if key == "files" else key: value for key, value in friend.items()}
        for key in friend:
            check_choice("A key of a friend", key, tuple(FriendKeys.__annotations__))
        return _checked(cast(FriendKeys, dict(friend)))
    if is_table(friend):
        return {"file": friend}
    raise Error(f"A friend is a path, or has the keys file, tree and by, not {friend!r:.80}.")


def _checked(keys: FriendKeys) -> FriendKeys:
    by: object = keys.get("by", [])
    if isinstance(by, str):
        by = keys["by"] = [name.strip() for name in by.split(",")]
    if not isinstance(by, list | tuple) or not all(isinstance(n, str) and n for n in by):
        raise Error(f"A friend's `by` is a list of columns, such as [run, event], not {by!r:.80}.")
    if not isinstance(keys.get("allow_missing", False), bool):
        raise Error("A friend's `allow_missing` is true or false.")
    if "as" in keys:
        check_choice("A friend's `as`", keys["as"], ["list"])
        if not by:
            raise Error("A friend with `as: list` needs `by`, the columns that identify an event.")
    return keys


class SourceWithFriends(Source):
    """A main source and its friends, read side by side.

    A friend's column `x` is called `NAME.x` and `friend.x`, and also plain `x` unless an earlier
    source has that name.
    """

    def __init__(self, main: Source, friends: list[tuple[list[str], Source]]) -> None:
        self._sources = [main, *(source for _, source in friends)]
        self.name, self.n_entries, self.edges = main.name, main.n_entries, main.edges
        self.layout = " ".join(
            [main.layout, *(f"Friend {s.name}: {s.layout.strip()}" for _, s in friends if s.layout)]
        ).strip()
        self.schema = dict(main.schema)
        self.ignores_case = any(source.ignores_case for source in self._sources)
        # For each name, the index of its source and the name that it has there.
        self._origins = {name: (0, name) for name in [*main.schema, *main.aliases]}
        self._listed: dict[tuple[int, str], str] = {}  # the name in `schema` of a friend's column
        for number, (aliases, friend) in enumerate(friends, 1):
            if (
                None not in (main.n_entries, friend.n_entries)
                and friend.n_entries != main.n_entries
            ):
                raise self._length_error(
                    friend, f"{friend.n_entries:,} entries, not {main.n_entries:,}"
                )
            for name in [*friend.schema, *friend.aliases]:
                spellings = [name, *(f"{alias}.{name}" for alias in aliases)]
                free = [spelling for spelling in spellings if spelling not in self._origins]
                self._origins |= dict.fromkeys(free, (number, name))
                if free and name in friend.schema:
                    self.schema[free[0]] = friend.schema[name]
                    self._listed[number, name] = free[0]

    @property
    def fingerprint(self) -> str:  # type: ignore[override]
        return "+".join(source.fingerprint for source in self._sources)

    def stored_name(self, name: str) -> str:
        if name not in self._origins:
            lenient = [n for n, (k, _) in self._origins.items() if self._sources[k].ignores_case]
            name = in_any_case(name, lenient)
        if name not in self._origins:
            return name
        number, own_name = self._origins[name]
        own_name = self._sources[number].stored_name(own_name)
        return self._listed.get((number, own_name), name) if number else own_name

    def check(self, names: Iterable[str]) -> None:
        for name in map(self.stored_name, names) if self.n_entries != 0 else ():
            if name not in self._origins:
                advice = suggest(name, self._origins)
                raise Error(f"Neither {self.name} nor a friend has a column {name!r}. {advice}")
            number, stored_name = self._origins[name]
            self._sources[number].check([stored_name])

    def ranges(self) -> list[tuple[int, int | None]]:
        counted = all(source.n_entries is not None for source in self._sources)
        joined = [source for source in self._sources if isinstance(source, KeyedFriend)]
        splits = [source.ranges() for source in [self._sources[0], *joined]]
        return min(splits, key=len) if counted else [(0, None)]

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        origins = {name: self._origins[name] for name in names}
        streams = [
            source.chunks(
                [stored_name for n, stored_name in origins.values() if n == number], start, stop
            )
            for number, source in enumerate(self._sources)
        ]
        for tables in in_step(streams):
            if any(ended := [table is None for table in tables]):
                mismatched = self._sources[ended.index(not ended[0])]
                raise self._length_error(mismatched, f"{'more' if ended[0] else 'fewer'} entries")
            added = {
                name: tables[n].column(stored_name)
                for name, (n, stored_name) in origins.items()
                if n
            }
            yield tables[0].with_columns(added)

    def _length_error(self, friend: Source, count: str) -> Error:
        return Error(
            f"{friend.name}, a friend of {self.name}, has {count}. "
            "A friend needs one row for each event, in the same order, unless a key joins it: "
            "name the key's columns in `by` (--friend-by)."
        )
