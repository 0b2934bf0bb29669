"""What a watch has done, kept so that it goes on after a kill without a gap or a repeat.

One SQLite transaction records an input as scored, with the new state and the new lines of the log.
Only then are the scores moved into `scores/` and the lines appended. A restart finishes those two.
"""

import base64
import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import is_dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mvakit.errors import Error
from mvakit.runtime.outputs import locked, writing

Entry = dict[str, Any]  # a line of the log
State = dict[str, Any]  # JSON data and arrays of numbers

_FORMAT = 1
_OUTPUTS = "scores", "log.jsonl", "status.html", "learned.mva"
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA user_version = {_FORMAT};
CREATE TABLE IF NOT EXISTS inputs (
    number INTEGER PRIMARY KEY, path, stamp, n_events, columns, first, last, output UNIQUE
);
CREATE INDEX IF NOT EXISTS by_path ON inputs (path, first);
CREATE INDEX IF NOT EXISTS by_stamp ON inputs (stamp);
CREATE TABLE IF NOT EXISTS faults (digest PRIMARY KEY);
CREATE TABLE IF NOT EXISTS latest (one INTEGER PRIMARY KEY, state, log_size, lines);
"""


class Input(NamedTuple):
    """A file as far as it has been scored, or a part of a stream."""

    number: int
    path: str  # empty for a stream
    stamp: str  # the file's size and modification time
    n_events: int
    columns: str  # a JSON list, of which the next two are digests
    first: str  # of the first event
    last: str
    output: str | None = None  # its name in `scores/`


class Journal:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database
        self.scratch, self._log = folder / ".watch" / "new", folder / "log.jsonl"
        found = database.execute("SELECT state, log_size, lines FROM latest").fetchone()
        state, log_size, lines = found or ("{}", 0, b"")
        self._state: str = state
        latest = self._one("1 ORDER BY number DESC")
        self.next_number = latest.number + 1 if latest else 1
        (folder / "scores").mkdir(exist_ok=True)
        self._log.touch()
        self._publish(latest, log_size, lines)
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()

    def state(self) -> State:
        """A copy of the committed state. Any thread may ask for it."""
        return json.loads(self._state, object_hook=_decoded)

    @property
    def pending(self) -> Path:
        """Where the next input's scores are written."""
        return self.scratch / f"{self.next_number}.parquet"

    def commit(self, state: State, entries: list[Entry], scored: Input | None = None) -> None:
        text = json.dumps(state, default=_encoded)
        lines = "".join(json.dumps(entry) + "\n" for entry in entries).encode()
        with _saving(self.folder):
            log_size = self._log.stat().st_size if self._log.exists() else 0
            with self._database as database:
                database.execute("REPLACE INTO latest VALUES (1, ?, ?, ?)", (text, log_size, lines))
                if scored:
                    database.execute("INSERT INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", scored)
            self._state = text
            self.next_number += bool(scored)
            self._publish(scored, log_size, lines)

    def is_new_fault(self, digest: str) -> bool:
        """Once the next commit is made, it is no longer new."""
        with _saving(self.folder):
            added = self._database.execute("INSERT OR IGNORE INTO faults VALUES (?)", (digest,))
        return added.rowcount > 0

    def free_name(self, stem: str) -> str:
        names = (f"{stem}.parquet" if k == 1 else f"{stem}.{k}.parquet" for k in count(1))
        folder = self.folder / "scores"
        return next(
            n for n in names if not self._one("output = ?", n) and not (folder / n).exists()
        )

    def latest_of(self, path: str) -> Input | None:
        return self._one("path = ? ORDER BY number DESC", path)

    def with_stamp(self, stamp: str) -> list[Input]:
        rows = self._database.execute("SELECT * FROM inputs WHERE stamp = ?", (stamp,))
        return [Input(*row) for row in rows]

    def stream_part(self, first: str, after: int) -> Input | None:
        """The next part of a stream that began with this event."""
        return self._one("path = '' AND first = ? AND number > ? ORDER BY number", first, after)

    def _one(self, condition: str, *values: object) -> Input | None:
        query = f"SELECT * FROM inputs WHERE {condition} LIMIT 1"
        row = self._database.execute(query, values).fetchone()
        return Input(*row) if row else None

    def _publish(self, scored: Input | None, log_size: int, lines: bytes) -> None:
        """Do what is left to do of a commit."""
        if scored and scored.output:
            built = self.scratch / f"{scored.number}.parquet"
            if built.exists():
                (self.folder / "scores").mkdir(exist_ok=True)
                built.replace(self.folder / "scores" / scored.output)
        if lines:
            with self._log.open("ab") as log:
                if (written := log.tell() - log_size) >= 0:  # or else it has been moved away
                    log.write(lines[written:])


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    path = folder.absolute() / ".watch" / "journal.sqlite"
    taken = [name for name in _OUTPUTS if (folder / name).exists()]
    if taken and not path.exists():
        raise Error(f"{folder / taken[0]} exists, and is from no watch. Choose another folder.")
    with _saving(folder):
        path.parent.mkdir(parents=True, exist_ok=True)
    # SQLite's own locks fail on many cluster file systems.
    address = f"{path.as_uri()}?vfs=unix-none"
    with locked(path.parent, folder), closing(sqlite3.connect(address, uri=True)) as database:
        with _saving(folder):
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            if database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
                raise Error(f"{folder} was written by a newer mvakit. Upgrade it.")
            database.executescript(_SCHEMA)
            journal = Journal(folder, database)
        yield journal


@contextmanager
def _saving(folder: Path) -> Iterator[None]:
    try:
        with writing(folder):
            yield
    except sqlite3.DatabaseError as error:
        raise Error(f"Cannot keep the journal in {folder / '.watch'}: {error}.") from None


def _encoded(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if is_dataclass(value):
        return vars(value)
    return {"$array": [value.dtype.str, value.shape, base64.b64encode(value.tobytes()).decode()]}


def _decoded(stored: dict[str, Any]) -> Any:
    if "$array" not in stored:
        return stored
    dtype, shape, data = stored["$array"]
    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
