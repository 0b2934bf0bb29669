"""Friends: more columns for the same events, from other files or trees."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mvakit.errors import Error, check_choice, suggest
from mvakit.events.source import Source
from mvakit.expressions import Table, is_table

_KEYS = ("file", "tree", "name", "columns", "layout")


def parse_friend(text: str) -> dict[str, str]:
    """The keys of a friend that is written `[NAME=]FILE[:TREE]`.

    >>> parse_friend("extra=root://host:1094//data/b.root:Events")
    {'name': 'extra', 'file': 'root://host:1094//data/b.root', 'tree': 'Events'}
    """
    if os.path.isfile(text):
        return {"file": text}
    pattern = r"((?P<name>\w+)=)?(?P<file>(\w+://[^/]*)?.*?)(:(?P<tree>[^:]+))?"
    found = re.fullmatch(pattern, text, re.DOTALL)
    return {key: value for key, value in found.groupdict().items() if value} if found else {}


def friend_keys(friend: Any) -> dict[str, Any]:
    if isinstance(friend, str | os.PathLike):
        return parse_friend(os.fspath(friend))
    if isinstance(friend, Mapping) and any(
        isinstance(v, str) or k == "file" for k, v in friend.items()
    ):
        for key in friend:
            check_choice("A key of a friend", key, _KEYS)
        return dict(friend)
    if is_table(friend):
        return {"file": friend}
    raise Error(f"A friend is a path, or has the keys file, tree and name, not {friend!r:.80}.")


class FriendlySource(Source):
    """A friend's column `x` is `NAME.x` and `friend.x`, and plain `x` if that is free."""

    def __init__(self, main: Source, friends: list[tuple[list[str], Source]]) -> None:
        self._sources = [main, *(source for _, source in friends)]
        self.name, self.n_entries, self.edges = main.name, main.n_entries, main.edges
        self.layout = " ".join(
            [main.layout, *(f"Friend {s.name}: {s.layout}" for _, s in friends if s.layout)]
        ).strip()
        self.schema = dict(main.schema)
        self._owners = {name: (0, name) for name in [*main.schema, *main.aliases]}
        for number, (aliases, friend) in enumerate(friends, 1):
            if (
                None not in (main.n_entries, friend.n_entries)
                and friend.n_entries != main.n_entries
            ):
                raise self._mismatch(
                    friend, f"{friend.n_entries:,} entries, not {main.n_entries:,}"
                )
            for name, column in friend.schema.items():
                spellings = [name, *(f"{alias}.{name}" for alias in aliases)]
                free = [spelling for spelling in spellings if spelling not in self._owners]
                self._owners |= dict.fromkeys(free, (number, name))
                self.schema |= dict.fromkeys(free[:1], column)

    @property
    def fingerprint(self) -> str:  # type: ignore[override]
        return "+".join(source.fingerprint for source in self._sources)

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._owners:
                advice = suggest(name, self._owners)
                raise Error(f"Neither {self.name} nor a friend has a column {name!r}. {advice}")
            number, own = self._owners[name]
            self._sources[number].check([own])

    def ranges(self) -> list[tuple[int, int | None]]:
        counted = all(source.n_entries is not None for source in self._sources)
        return self._sources[0].ranges() if counted else [(0, None)]

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        owners = {name: self._owners[name] for name in names}
        streams = [
            source.chunks([own for n, own in owners.values() if n == number], start, stop)
            for number, source in enumerate(self._sources)
        ]
        for tables in self._in_step(streams):
            added = {name: tables[n].column(own) for name, (n, own) in owners.items() if n}
            yield tables[0].with_columns(added)

    def _in_step(self, streams: list[Iterator[Table]]) -> Iterator[list[Table]]:
        """The same entries from every stream, however each is cut into chunks."""
        held: list[Any] = [None] * len(streams)
        used = [0] * len(streams)
        while True:
            for k, stream in enumerate(streams):
                if held[k] is None or used[k] == len(held[k]):
                    held[k], used[k] = next(stream, None), 0
            ended = [table is None for table in held]
            if all(ended):
                return
            if any(ended):
                odd = self._sources[ended.index(not ended[0])]
                raise self._mismatch(odd, f"{'more' if ended[0] else 'fewer'} entries")
            size = min(len(table) - at for table, at in zip(held, used, strict=True))
            yield [table.take(slice(at, at + size)) for table, at in zip(held, used, strict=True)]
            used = [at + size for at in used]

    def _mismatch(self, friend: Source, count: str) -> Error:
        return Error(
            f"{friend.name}, a friend of {self.name}, has {count}. "
            "A friend needs one row for each event, in the same order."
        )
