"""What `mvakit apply` is asked to do, and the files that this names."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mvakit.errors import Error
from mvakit.events import FORMATS, Source, expand, format_of, open_events
from mvakit.outputs import check_distinct

_ENDINGS = re.compile(r"(?<=.)\.[^.]*?(\.(gz|bz2|xz))?$", re.IGNORECASE)


class Input(NamedTuple):
    path: str
    reading: dict[str, Any]  # keywords of `open_events`

    def open(self) -> Source:
        return open_events(self.path, **self.reading)


@dataclass(frozen=True)
class Request:
    model: str
    files: list[str]
    output: Path
    format: str | None = None
    name: str = "score"
    keep: tuple[str, ...] = ()
    defined: dict[str, str] = field(default_factory=dict)
    use_event_id: bool = True
    reading: dict[str, Any] = field(default_factory=dict)
    efficiency: float | None = None
    skip_damaged: bool = False
    resume: bool = False
    force: bool = False

    def plan(self) -> dict[Path, list[Input]]:
        """Each file to write, and its inputs in order."""
        inputs = self._inputs()
        plan = self._by_input(inputs) if self._into_folder() else {self.output: inputs}
        friends = [friend.get("file", "") for item in inputs for friend in item.reading["friends"]]
        check_distinct(plan, [self.model, *(item.path for item in inputs), *friends])
        return plan

    def _inputs(self) -> list[Input]:
        paths = expand(self.files)
        friends = [_paired(friend, len(paths)) for friend in self.reading.get("friends", ())]
        rows = zip(paths, *friends, strict=True)
        return [Input(path, self.reading | {"friends": own}) for path, *own in rows]

    def _into_folder(self) -> bool:
        ending = self.output.suffix.lower().lstrip(".").replace("hdf5", "h5")
        names_a_file = ending in FORMATS and not os.path.isdir(self.output)
        if not self.format and not names_a_file:
            raise Error(
                f"{self.output} must be a file that ends in .root, .parquet, .h5 or .csv. "
                "For a folder with one output for each input, give --format."
            )
        if names_a_file and format_of(self.output, self.format) != ending:
            raise Error(f"{self.output} does not end as --format {self.format} says. Drop one.")
        return not names_a_file

    def _by_input(self, inputs: list[Input]) -> dict[Path, list[Input]]:
        ending, plan = format_of(self.output, self.format), dict[Path, list[Input]]()
        for item in inputs:
            name = Path(item.path.partition("?")[0] if "://" in item.path else item.path).name
            path = self.output / f"{_ENDINGS.sub('', name)}.{ending}"
            if path in plan:
                raise Error(
                    f"{plan[path][0].path} and {item.path} would both be written to {path}. "
                    "Apply them separately, into two folders."
                )
            plan[path] = [item]
        return plan


def _paired(friend: dict[str, str], count: int) -> list[dict[str, str]]:
    """The friend of each input. Without a file, it is another tree of the input itself."""
    if "file" not in friend:
        return [friend] * count
    if len(found := expand(friend["file"])) != count:
        raise Error(
            f"There are {count} input(s), but --friend {friend['file']} names {len(found)}. "
            "Give a quoted glob that matches one friend for each input, in the same order."
        )
    return [friend | {"file": file} for file in found]
