"""An output file of `apply`, and the hidden record that lets `--resume` recognise it."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypedDict

from mvakit.apply.counts import ScoringCounts
from mvakit.errors import Error
from mvakit.runtime.outputs import atomic_write, check_can_write, locked, writing


class _RecordEntry(TypedDict):
    key: str
    tally: object  # `ScoringCounts`, as the version that made this key stores them


@dataclass(frozen=True)
class ScoreFile:
    path: Path
    key: str  # a digest of the model, the options and the inputs
    stamp_at_start: str | None = None  # from `check`; None for a file that nobody else writes

    @property
    def work_folder(self) -> Path:
        return self.path.with_name(f".{self.path.name}.partial")

    @property
    def parts_folder(self) -> Path:
        """Holds the scores of each finished input, which are kept after a failure."""
        return self.work_folder / "parts"

    @property
    def new_columns_path(self) -> Path:
        """Holds the new columns until they are joined to a copy of the input."""
        return self.work_folder / "new" / "columns" / f"{self.path.name}.new"

    def finished(self) -> ScoringCounts | None:
        """The counts of the existing file if it is up to date, and otherwise None."""
        entry = self._record().get(_file_stamp(self.path))
        if not entry or entry["key"] != self.key:
            return None
        try:
            return ScoringCounts.from_json(entry["tally"])
        except (LookupError, TypeError, AttributeError):
            return None

    def changed(self) -> bool:
        """Whether the file has been written since this command started."""
        stamp = _file_stamp(self.path)
        return self.stamp_at_start is not None and stamp not in (self.stamp_at_start, "")

    def check(self, force: bool, resume: bool) -> str:
        """Raise an error if the file exists and may not be replaced. Return its present stamp.

        `resume` may replace a file that mvakit wrote, unless it has been changed since.
        """
        with writing(self.path):
            stamp = _file_stamp(self.path)
            check_can_write(self.path, force or (resume and stamp in self._record()))
        return stamp

    @contextmanager
    def building(self) -> Iterator[Path]:
        """Yield a temporary path. The caller writes it and calls `publish` within the block."""
        new = self.work_folder / "new"
        with writing(self.path), locked(self.work_folder, self.path):
            try:
                self._check_unchanged()
                shutil.rmtree(new, ignore_errors=True)
                yield new / self.path.name
            except Error as error:
                message = str(error)
                for path in self.new_columns_path, new / self.path.name:
                    message = message.replace(str(path), str(self.path))
                raise type(error)(message) from None
            finally:
                unfinished = any(self.parts_folder.glob("[!.]*"))
                shutil.rmtree(new if unfinished else self.work_folder, ignore_errors=True)

    def publish(self, built: Path, counts: ScoringCounts) -> None:
        """Record the finished file, and move it to its final path."""
        self._check_unchanged()
        # Record both the old and the new file, because a kill could leave either in place.
        record = {k: v for k, v in self._record().items() if k == _file_stamp(self.path)}
        record[_file_stamp(built)] = {"key": self.key, "tally": asdict(counts)}
        with atomic_write(self._record_path, force=True) as partial:
            partial.write_text(json.dumps(record))
        built.replace(self.path)
        shutil.rmtree(self.parts_folder, ignore_errors=True)

    def _check_unchanged(self) -> None:
        if self.changed():
            raise Error(
                f"Another command has written {self.path} since this one started, so it is left "
                "as it is. Choose another name."
            )

    @property
    def _record_path(self) -> Path:
        return self.path.with_name(f".{self.path.name}.mvakit")

    def _record(self) -> dict[str, _RecordEntry]:
        """The recorded entries by file stamp. An absent or corrupt record counts as empty."""
        try:
            record = json.loads(self._record_path.read_bytes())
            return {k: v for k, v in record.items() if v["key"]}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return {}


def _file_stamp(path: Path) -> str:
    """The size and modification time of a file, or an empty string if it is absent."""
    if not os.path.exists(path):
        return ""
    status = path.stat()
    return f"{status.st_size} bytes at {status.st_mtime_ns}"
