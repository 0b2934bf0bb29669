"""The building blocks of a report. All text is plain text, which the page escapes."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    name: str  # of its files, and for `Results.plot`
    source: "Figure | Callable[[], Figure]"  # a function is called only if the figure is needed
    caption: str = ""

    @cached_property
    def figure(self) -> "Figure":
        return self.source() if callable(self.source) else self.source


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""


@dataclass(frozen=True)
class Code:
    text: str


Item = str | Plot | Table | Code  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Item]


KeyPath = tuple[str, ...]
_ALL_KEYS, _ABSENT = "\0", "(absent)"
# How many levels below each key of the results are watched. Anything deeper is read as a whole.
_WATCHED_LEVELS = {"methods": 2, "plot_style": 2}


class Watched(Mapping[str, Any]):
    """The results, noting which of them a section reads."""

    def __init__(
        self, values: Mapping[str, Any], path: KeyPath = (), read: dict[KeyPath, None] | None = None
    ) -> None:
        self._values, self._path, self.read = values, path, {} if read is None else read

    def __getitem__(self, key: str) -> Any:
        path, value = (*self._path, key), self._values.get(key)
        if isinstance(value, dict) and len(path) <= _WATCHED_LEVELS.get(path[0], 0):
            self.read[*path, ""] = None  # only that it is there
            return Watched(value, path, self.read)
        self.read[path] = None
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        self.read[*self._path, _ALL_KEYS] = None
        return iter(self._values)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def values_at(results: Mapping[str, Any], paths: Iterable[KeyPath]) -> str:
    """As JSON, what `Watched` has noted under these paths."""

    def follow(value: Any, path: KeyPath) -> Any:
        if not path:
            return value
        if not isinstance(value, dict):
            return [_ABSENT, len(path)]
        if path == (_ALL_KEYS,):
            return list(value)
        return follow(value[path[0]], path[1:]) if path[0] in value else [_ABSENT, len(path)]

    return json.dumps([follow(results, path) for path in paths])
