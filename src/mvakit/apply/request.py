"""The arguments of `mvakit apply`, and the input and output files that they name."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mvakit.apply.steps import FoldChoice
from mvakit.errors import Error
from mvakit.events import (
    FriendKeys,
    ReadOptions,
    Source,
    expand,
    format_by_ending,
    format_of,
    open_as_stored,
    open_events,
)
from mvakit.model.definitions import Definitions
from mvakit.runtime.outputs import check_distinct

_ENDINGS = re.compile(r"(?<=.)\.[^.]*?(\.(gz|bz2|xz))?$", re.IGNORECASE)
_UNWRITTEN_ENDINGS = (
    ".hdf",
    ".hd5",
    ".pq",
    ".parq",
    ".fit",
    ".fts",
    ".gz",
)  # of files, not folders


class InputFile(NamedTuple):
    path: str
    read_options: ReadOptions
    number: int = 0  # its place among the inputs

    def open(self) -> Source:
        return open_events(self.path, **self.read_options)

    def open_alone(self) -> Source:
        """Without friends, and with its columns as they are stored."""
        keys = self.read_options
        return open_as_stored(self.path, keys.get("tree"), keys.get("columns"), keys.get("layout"))


@dataclass(frozen=True)
class ColumnOptions:
    """The options that decide, with the models, what an output holds."""

    keep: tuple[str, ...] = ()
    definitions: dict[str, str] = field(default_factory=dict)
    computed: dict[str, str] = field(default_factory=dict)
    selection: str = ""
    folds: FoldChoice = "rule"
    copy: bool = False
    seed: int = 0  # of generators


@dataclass(frozen=True)
class ApplyRequest:
    models: dict[str, str]  # the file of each, by the name of its column
    files: list[str]
    output: Path
    format: str | None = None
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    read_options: ReadOptions = field(default_factory=lambda: ReadOptions())
    sample_definitions: Definitions = ()  # from `--read-as`
    features: list[str] | None = None
    efficiency: float | None = None
    best_iteration: bool | None = None
    skip_damaged: bool = False
    resume: bool = False
    force: bool = False

    def inputs_by_output(self) -> dict[Path, list[InputFile]]:
        """Map each output file to its input files, in order."""
        inputs = self._inputs()
        outputs = (
            self._one_output_per_input(inputs) if self._writes_folder() else {self.output: inputs}
        )
        if self.columns.copy and len(outputs) < len(inputs):
            raise Error(f"--copy writes one file for each input. Give a folder, not {self.output}.")
        friends = [
            friend.get("file", "") for item in inputs for friend in item.read_options["friends"]
        ]
        check_distinct(outputs, [*self.models.values(), *(item.path for item in inputs), *friends])
        return outputs

    def _inputs(self) -> list[InputFile]:
        paths = expand(self.files)
        friends = [
            _friend_per_input(friend, len(paths)) for friend in self.read_options.get("friends", ())
        ]
        rows = zip(paths, *friends, strict=True)
        return [
            InputFile(path, self.read_options | {"friends": own_friends}, number)
            for number, (path, *own_friends) in enumerate(rows)
        ]

    def _writes_folder(self) -> bool:
        ending = format_by_ending(self.output)
        names_a_file = bool(ending) and not os.path.isdir(self.output)
        # Copies keep their formats, so their folder needs no --format.
        holds_copies = self.columns.copy and self.output.suffix.lower() not in _UNWRITTEN_ENDINGS
        if not self.format and not names_a_file and not holds_copies:
            raise Error(
                f"{self.output} must be a file that ends in .root, .parquet, .h5, .fits or .csv. "
                "For a folder with one output for each input, give --format."
            )
        if names_a_file and format_of(self.output, self.format) != ending:
            raise Error(f"{self.output} does not end as --format {self.format} says. Drop one.")
        return not names_a_file

    def _one_output_per_input(self, inputs: list[InputFile]) -> dict[Path, list[InputFile]]:
        outputs: dict[Path, list[InputFile]] = {}
        for item in inputs:
            name = Path(item.path.partition("?")[0] if "://" in item.path else item.path).name
            if self.format:  # otherwise it is a copy, which keeps its name
                name = f"{_ENDINGS.sub('', name)}.{format_of(self.output, self.format)}"
            path = self.output / name
            if path in outputs:
                raise Error(
                    f"{outputs[path][0].path} and {item.path} would both be written to {path}. "
                    "Apply them separately, into two folders."
                )
            outputs[path] = [item]
        return outputs


def _friend_per_input(friend: FriendKeys, count: int) -> list[FriendKeys]:
    """The friend of each input. Without a file, it is another tree of the input itself."""
    if "file" not in friend:
        return [friend] * count
    found = expand(friend["file"])
    if len(found) == 1 and friend.get("by"):
        found *= count
    if len(found) != count:
        raise Error(
            f"There are {count} input(s), but --friend {friend['file']} names {len(found)}. "
            "Give a quoted glob that matches one friend for each input, in the same order."
        )
    return [friend | {"file": file} for file in found]
