"""A file of scores, built in a hidden folder, with a hidden record of what it was made from."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mvakit.apply.tally import Tally
from mvakit.errors import Error
from mvakit.outputs import check_free, locked, whole_file, writing


@dataclass(frozen=True)
class Output:
    path: Path
    key: str  # a digest of the model, the options and the inputs

    @property
    def work(self) -> Path:
        return self.path.with_name(f".{self.path.name}.partial")

    @property
    def parts(self) -> Path:
        """Scores of single inputs, which outlast a failure."""
        return self.work / "parts"

    def finished(self) -> Tally | None:
        """The tally of the file that is there, if it was made from the same things."""
        entry = self._record().get(_identity(self.path))
        return Tally(**entry["tally"]) if entry and entry["key"] == self.key else None

    def check(self, force: bool, resume: bool) -> None:
        """`resume` may replace a file that we wrote, unless somebody has changed it since."""
        with writing(self.path):
            check_free(self.path, force or (resume and _identity(self.path) in self._record()))

    @contextmanager
    def building(self) -> Iterator[Path]:
        """Yield the path to write, and then `publish`."""
        new = self.work / "new"
        with writing(self.path), locked(self.work, self.path):
            try:
                shutil.rmtree(new, ignore_errors=True)
                yield new / self.path.name
            except Error as error:
                raise Error(str(error).replace(str(new / self.path.name), str(self.path))) from None
            finally:
                unfinished = any(self.parts.glob("[!.]*"))
                shutil.rmtree(new if unfinished else self.work, ignore_errors=True)

    def publish(self, built: Path, tally: Tally) -> None:
        # Both files are on record until the next time, for a kill may leave either in place.
        record = {k: v for k, v in self._record().items() if k == _identity(self.path)}
        record[_identity(built)] = {"key": self.key, "tally": asdict(tally)}
        with whole_file(self._record_path, force=True) as partial:
            partial.write_text(json.dumps(record))
        built.replace(self.path)
        shutil.rmtree(self.parts, ignore_errors=True)

    @property
    def _record_path(self) -> Path:
        return self.path.with_name(f".{self.path.name}.mvakit")

    def _record(self) -> dict[str, Any]:
        try:
            record = json.loads(self._record_path.read_bytes())
            return {k: v for k, v in record.items() if v["key"] and Tally(**v["tally"])}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return {}


def _identity(path: Path) -> str:
    if not os.path.exists(path):
        return ""
    status = path.stat()
    return f"{status.st_size} bytes at {status.st_mtime_ns}"
