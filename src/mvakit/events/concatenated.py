"""Several tables of one file, or the files of a folder, read as one."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from mvakit.errors import Error, listing
from mvakit.events.source import FileSource, Source
from mvakit.expressions import Table


class ConcatenatedSource(Source):
    def __init__(self, parts: Sequence[FileSource]) -> None:
        self.name = parts[0].name
        self.fingerprint = "+".join({part.name: part.fingerprint for part in parts}.values())
        self.layout = f"{len(parts)} tables, read as one: {listing(map(_label, parts), 3)}."
        for part in parts:
            if part.n_entries is None:
                reason = part.layout or "Its columns differ in length."
                raise Error(f"{part.title} cannot be read with other tables. {reason}")
        self._trees = [table for part in parts for table in part.tables]
        self._parts = parts = [part for part in parts if part.n_entries] or parts[:1]
        self.edges = [0, *accumulate(part.n_entries or 0 for part in parts)]
        self.aliases, self.ignores_case = parts[0].aliases, parts[0].ignores_case
        self.format = parts[0].format
        self.reshuffled = any(part.reshuffled for part in parts)
        self.n_entries = self.edges[-1]
        common = set.intersection(*(set(part.schema) for part in parts))
        self.schema = {name: column for name, column in parts[0].schema.items() if name in common}
        for part in parts:
            self.schema |= {n: c for n, c in part.schema.items() if c.refusal and n in common}
        if partial := {name for part in parts for name in part.schema} - common:
            self.layout += f" Not in all of them: {listing(sorted(partial))}."

    @property
    def tables(self) -> list[str]:
        return self._trees

    def index_key(self) -> list[str]:
        return self._parts[0].index_key()

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            lacking = [
                _label(part) for part in self._parts if part.stored_name(name) not in part.schema
            ]
            if 0 < len(lacking) < len(self._parts):
                raise Error(f"{self.name} has no column {name!r} in {listing(lacking)}.")
            super().check([name])

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        for part, first in zip(self._parts, self.edges, strict=False):
            end = None if stop is None else stop - first
            for table in part.chunks(names, max(start - first, 0), end):
                table.entries, table.origin = table.entries + first, self.name
                yield table


def _label(part: Source) -> str:
    return part.tree or part.name
