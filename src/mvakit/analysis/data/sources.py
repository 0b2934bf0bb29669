"""Opening each sample's files."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from mvakit.analysis.config.events import EstimatePart, SampleSettings
from mvakit.analysis.config.values import Options, as_list
from mvakit.analysis.data.columns import SampleExpressions
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.errors import Error
from mvakit.events import Damaged, Source, expand, open_events
from mvakit.events.friends import friend_keys
from mvakit.events.storage import is_local, parquet_parts
from mvakit.expressions import is_table


@dataclass(frozen=True, eq=False)
class OpenFile:
    name: str  # relative to the analysis file, where it lies below that
    location: Any = field(compare=False)  # its path, URL or table
    source: Source = field(compare=False)
    version: str | None  # changes with the file and its friends; None if its events may not be kept
    by_glob: bool = False  # whether a pattern has found it

    @cached_property
    def keys(self) -> frozenset[tuple[object, str]]:
        """Its tables. Two files that hold the same events share one, by whatever path."""
        places: list[object] = [
            self.location if isinstance(self.location, str) else id(self.location)
        ]
        if is_local(self.location):
            statuses = map(os.stat, parquet_parts(self.location) or [self.location])
            places = [(status.st_dev, status.st_ino) for status in statuses]
        trees = [tree.partition(";")[0].strip("/") for tree in self.source.tables] or [""]
        return frozenset(product(places, trees))


@dataclass(frozen=True, eq=False)
class OpenSample:
    name: str
    keys: SampleSettings
    files: list[OpenFile]
    expressions: SampleExpressions
    origin: str | None = None  # of a part of a background from data: whose events it has

    @property
    def sources(self) -> list[Source]:
        return [file.source for file in self.files]

    @cached_property
    def file_keys(self) -> frozenset[tuple[object, str]]:
        return frozenset().union(*(file.keys for file in self.files))

    def as_keys(self, base: Path, folder: Path) -> Options:
        """Its entry in an analysis file that lies in another folder."""
        if isinstance(self.keys, EstimatePart):
            given = self.keys.estimate_keys.model_dump(exclude={"files"}, exclude_defaults=True)
            return {"name": self.keys.estimate} | given
        entry: Options = {"name": self.name, "files": self.keys.files}
        if self.keys.friends:
            entry["friends"] = self.keys.friends
        others = self.keys.model_dump(exclude=set(entry), exclude_defaults=True)
        return with_paths_from(folder, entry | others, base)


def path_from(folder: Path, item: Any, base: Path) -> str:
    """A path that starts from `folder` instead of `base`."""
    if is_table(item):
        return "(a table)"
    if "://" in str(item) or os.path.isabs(item) or str(item).startswith("~"):
        return str(item)
    return os.path.relpath(base.resolve() / item, folder.resolve())


def with_paths_from(folder: Path, sample: Options, base: Path) -> Options:
    """A sample's keys, with paths that start from `folder` instead of `base`."""

    def relocated(items: Any) -> list[str]:
        return [path_from(folder, item, base) for item in as_list(items)]

    keys = dict(sample)
    if "files" in keys:
        keys["files"] = relocated(keys["files"])
    if friends := [friend_keys(friend) for friend in as_list(keys.get("friends"))]:
        keys["friends"] = [
            f | {"file": relocated(f["file"])} if "file" in f else f for f in friends
        ]
    return keys


# From a sample's name and keys to the sample with its files open.
Opener = Callable[[str, SampleSettings], OpenSample]


def open_samples(samples: list[SampleSettings], opener: Opener) -> list[OpenSample]:
    """Those that have files of their own."""
    named = zip(sample_names(samples), samples, strict=True)
    return [opener(name, keys) for name, keys in named if keys.files]


def sample_names(samples: list[SampleSettings]) -> list[str]:
    names: list[str] = []
    for number, keys in enumerate(samples):
        name = keys.name or _default_name(keys, samples)
        if name in names:
            if keys.name:
                raise Error(f"Two samples are called {name!r}. Rename one.")
            name = f"{name} {number}"
        names.append(name)
    return names


def keys_by_name(samples: list[OpenSample], events: Dataset) -> dict[str, SampleSettings]:
    """Of the samples that these events are from, in their order."""
    keys = {sample.name: sample.keys for sample in samples}
    return {name: keys[name] for name in events.samples}


def divide_their_file(sample: OpenSample, other: OpenSample) -> bool:
    """Whether each takes its own rows, as from one table of simulated and recorded events."""
    own, others = sample.keys.selection, other.keys.selection
    return bool(own and others and own != others)


def skip_or_raise(error: Damaged, skip_damaged: bool, findings: Findings) -> None:
    if not skip_damaged:
        raise Error(f"{error} To go on without damaged files, set skip_damaged: true.") from None
    findings.damaged_files.append(str(error))


def _default_name(keys: SampleSettings, samples: list[SampleSettings]) -> str:
    if keys.unlabelled:
        return "unlabelled"
    if keys.data or (keys.label and sum(other.label == keys.label for other in samples) == 1):
        return keys.label or "data"
    if keys.from_data:
        return keys.process or "from_data"
    first = keys.files[0]
    stem = "" if is_table(first) else Path(str(first)).name.split(".")[0].strip("*?_-")
    return stem or keys.label or "events"


def _expanded(item: Any, base: Path) -> list[Any]:
    if not is_table(item) and not isinstance(item, str | Path):
        raise Error(f"A file is a path, a glob or a table, not {repr(item)[:60]}.")
    return [item] if is_table(item) else expand([str(item)], base)


def open_files(
    keys: SampleSettings, base: Path, skip_damaged: bool, findings: Findings
) -> list[OpenFile]:
    found = [_expanded(item, base) for item in keys.files]
    locations = [location for of_item in found for location in of_item]
    globbed = {path for paths in found if len(paths) > 1 for path in paths}
    for path, count in Counter(p for p in locations if isinstance(p, str)).items():
        if count > 1:
            raise Error(f"{path} is among its files twice, so its events would count twice.")
    friends = [_paired(friend, base, len(locations)) for friend in keys.friends]
    files = []
    for location, *its_friends in zip(locations, *friends, strict=True):
        try:
            source = open_events(location, keys.tree, keys.columns, its_friends, keys.layout)
            name = (
                location.removeprefix(f"{base}{os.sep}") if isinstance(location, str) else "table"
            )
            paths = [location, *(friend["file"] for friend in its_friends if "file" in friend)]
            version = source.fingerprint if all(map(is_local, paths)) else None
            by_glob = isinstance(location, str) and location in globbed
            files.append(OpenFile(name, location, source, version, by_glob))
        except Damaged as error:
            skip_or_raise(error, skip_damaged, findings)
    if not files:
        raise Error("All its files are damaged.")
    return files


def _paired(friend: Any, base: Path, count: int) -> list[Any]:
    """The friend of each of a sample's files."""
    keys = friend_keys(friend)
    if "file" not in keys:
        return [keys] * count
    found = [file for item in as_list(keys["file"]) for file in _expanded(item, base)]
    if len(found) == 1 and keys.get("by"):  # one table in which every file looks up its keys
        found *= count
    if len(found) != count:
        raise Error(
            f"It has {count} file(s), but the friend {keys['file']!r} has {len(found)}. Give one "
            "for each, by a glob or in order, as in friends: {files: [a.root, b.root]}."
        )
    return [keys | {"file": file} for file in found]


def input_patterns(samples: Iterable[OpenSample]) -> Iterator[Any]:
    """The paths, globs, URLs and tables that these samples read."""
    for sample in samples:
        yield from sample.keys.files
        friends = map(friend_keys, sample.keys.friends)
        yield from (item for friend in friends for item in as_list(friend.get("file")))
