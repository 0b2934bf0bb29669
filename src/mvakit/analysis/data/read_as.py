"""`apply --read-as`: how an analysis would read some files."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

from pydantic import BeforeValidator, ConfigDict, Field

from mvakit.analysis.config.analysis_file import read_keys, validated
from mvakit.analysis.config.columns import definitions_of
from mvakit.analysis.config.events import SampleSettings
from mvakit.analysis.config.values import Settings, as_list
from mvakit.analysis.data.sources import sample_names
from mvakit.errors import Error, check_choice, listing, located
from mvakit.events import Damaged, FriendKeys, ReadOptions, expand, open_as_stored
from mvakit.events.friends import friend_keys
from mvakit.events.storage import is_local
from mvakit.model.definitions import Definitions


class _Samples(Settings):
    model_config = ConfigDict(extra="ignore")
    samples: Annotated[list[SampleSettings], BeforeValidator(as_list), Field(min_length=1)]


class SampleReading(NamedTuple):
    options: ReadOptions  # a friend's `file` lists one for each input
    definitions: Definitions
    notes: list[str]


class _Sample:
    """A sample, with the files that its patterns name today."""

    def __init__(self, keys: SampleSettings, base: Path) -> None:
        self.keys, self.files = keys, _found(keys.files, base)
        self.places = {_identity(file): place for place, file in enumerate(self.files)}
        self.friends = [friend_keys(friend) for friend in keys.friends]
        self.friend_files = [_found(friend.get("file"), base) for friend in self.friends]

    @property
    def reading(self) -> tuple[Any, ...]:
        """All that matters here, without the names of files."""
        friends = [friend | {"file": "file" in friend} for friend in self.friends]
        keys = self.keys
        return keys.tree, keys.columns, keys.layout, friends, definitions_of(keys.define)


def read_as(choice: str, files: list[str], given: ReadOptions) -> SampleReading:
    """`choice` is `ANALYSIS[:SAMPLE]`. What is `given` by flags comes before the sample's keys."""
    path, name = _split(choice)
    paths = expand(files)
    with located(path):
        listed = validated(read_keys(path), _Samples).samples
        pairs = zip(sample_names(listed), listed, strict=True)
        samples = {called: _Sample(keys, path.parent) for called, keys in pairs if keys.files}
        if name:
            check_choice("The sample", name, samples)
        chosen = {name: samples[name]} if name else _samples_of(paths, samples)
        first = next(iter(chosen.values()))
        if any(sample.reading != first.reading for sample in chosen.values()):
            raise Error(
                f"The samples {listing(chosen)} are read in different ways. Choose one, as in "
                f"--read-as '{choice}:{next(iter(chosen))}'."
            )
    alike = [sample for sample in samples.values() if sample.reading == first.reading]
    friends, notes = _friends(paths, [*chosen.values()], alike, given.get("friends", []))
    own = first.keys.model_dump(include={"tree", "columns", "layout"}, exclude_none=True)
    options = cast(ReadOptions, own) | given | {"friends": friends}
    return SampleReading(options, definitions_of(first.keys.define), notes)


def _split(choice: str) -> tuple[Path, str]:
    """A run's folder stands for the analysis in it."""
    file, _, name = (choice, "", "") if os.path.exists(choice) else choice.partition(":")
    path = Path(os.path.expanduser(file))
    return path / "analysis.yaml" if path.is_dir() else path, name


def _samples_of(paths: list[str], samples: dict[str, _Sample]) -> dict[str, _Sample]:
    """Those that read these files. A file that none reads may be like any of them."""
    owners = [[n for n, s in samples.items() if _identity(path) in s.places] for path in paths]
    return {name: samples[name] for names in owners for name in names or samples}


def _friends(
    paths: list[str], chosen: list[_Sample], alike: list[_Sample], given: list[FriendKeys]
) -> tuple[list[FriendKeys], list[str]]:
    """The friends that these files have, and a note on each that they lack, as data lack truth."""
    friends, notes, spare = list[FriendKeys](), [], list(given)
    for number, friend in enumerate(chosen[0].friends):
        if "file" not in friend:
            if _has_tree(paths[0], friend.get("tree")):
                friends.append(friend)
            else:
                notes.append(f"The friend {friend.get('tree')!r} is left out: {paths[0]} lacks it.")
        elif spare:
            friends.append(friend | spare.pop(0))
        elif all(partners := [_partner(path, number, chosen, alike) for path in paths]):
            friends.append(friend | {"file": partners})
        else:
            notes.append(
                f"The friend {friend['file']} is left out, since nothing says that it belongs to "
                f"{paths[partners.index(None)]}. If needed, name the right file with --friend."
            )
    return [*friends, *spare], notes


def _has_tree(path: str, tree: Any) -> bool:
    try:
        open_as_stored(path, tree)
    except Damaged:
        return True  # it is reported in its turn
    except Error:
        return False
    return True


def _partner(path: str, number: int, chosen: list[_Sample], alike: list[_Sample]) -> str | None:
    """The friend with which the analysis pairs this file, or else one that all its files share."""
    for sample in [*chosen, *alike]:
        found = sample.friend_files[number]
        if _identity(path) in sample.places and len(found) in (1, len(sample.files)):
            return found[sample.places[_identity(path)] % len(found)]
    found, keys = chosen[0].friend_files[number], chosen[0].friends[number]
    if len(found) != 1 or "*" in str(keys["file"]) or not keys.get("by"):
        return None
    sharing = [sample for sample in alike if sample.friend_files[number] == found]
    n_served = len({file for sample in sharing for file in sample.places})
    return found[0] if n_served > 1 and all(sample in sharing for sample in chosen) else None


def _found(patterns: Any, base: Path) -> list[str]:
    """Empty if they are gone, which need not keep other files from being read."""
    with suppress(Error):
        return expand(map(str, as_list(patterns)), base)
    return []


def _identity(path: str) -> str:
    return os.path.realpath(path) if is_local(path) else path
