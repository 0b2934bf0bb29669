"""Follow an iterator of tables, or CSV or an Arrow stream on standard input."""

import json
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from mvakit import limits
from mvakit.errors import Error
from mvakit.events import Source, arrow, open_as_stored, open_events
from mvakit.events.text import TextSource
from mvakit.expressions import is_table
from mvakit.runtime.outputs import writing
from mvakit.watching.journal import Input
from mvakit.watching.marks import Events
from mvakit.watching.watcher import Watcher, in_keys

_GATHER_SECONDS, _GATHER_BYTES = 0.2, 1 << 24
_LONGEST_HEADING = 1 << 20
_MOST_RETRIES = 200  # in the search for the bad lines of one batch


class Stream:
    """Scores the parts of a stream. After a restart it skips the events that come again."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._journal = watcher, watcher.journal
        self._matched = self._journal.latest_of("")  # None once the events are new
        self._after, self._n_left = 0, 0  # the number of the matched part, and its events to come
        self.last_error: Error | None = None

    def follow_tables(self, tables: Iterator[Any], until_idle: float | None) -> None:
        last_events = time.monotonic()
        for table in tables:
            if error := self._score(table, f"Table {self._journal.next_number}"):
                self._reject(error)
            if table is not None and (error or _has_events(table)):
                last_events = time.monotonic()
            elif until_idle is not None and time.monotonic() > last_events + until_idle:
                return

    def follow_pipe(self, until_idle: float | None) -> None:
        if self._watcher.scoring.grouped:
            raise Error(
                "A pipe may part the rows of an event, so a model with `group` needs files."
            )
        pipe = _Pipe(sys.stdin.fileno(), until_idle)
        while len(pipe.buffer) < 4 and pipe.wait():
            pass
        if pipe.buffer.startswith(b"\xff\xff\xff\xff"):
            self.follow_tables(self._arrow_tables(pipe), None)
        else:
            self._follow_text(pipe)

    def _arrow_tables(self, pipe: "_Pipe") -> Iterator[pa.Table]:
        batches: list[pa.RecordBatch] = []
        size, deadline, damage = 0, 0.0, None
        try:
            for batch in pa.ipc.open_stream(pipe):
                deadline = deadline if batches else time.monotonic() + _GATHER_SECONDS
                batches.append(batch)
                size += batch.nbytes
                has_time = size < _GATHER_BYTES and time.monotonic() < deadline
                if not (has_time and (pipe.buffer or pipe.fill(deadline - time.monotonic()))):
                    yield pa.Table.from_batches(batches)
                    batches, size = [], 0
        except (pa.ArrowException, OSError) as error:
            damage = Error(f"The Arrow stream on standard input is damaged or cut short ({error}).")
        if batches:
            yield pa.Table.from_batches(batches)
        if damage:
            self._reject(damage)

    def _follow_text(self, pipe: "_Pipe") -> None:
        """Each batch of lines is read as a file of its own, below the heading of the first."""
        heading: bytes | None = None
        while pipe.buffer or not pipe.has_ended:
            lines = pipe.lines()
            if heading is None:
                if (heading := self._heading(lines, pipe.has_ended)) is None:
                    pipe.buffer[:0] = lines
                    pipe.wait()
                    continue
                lines = lines[len(heading) :]
            self._score_lines(heading, lines)

    def _heading(self, lines: bytes, is_all: bool) -> bytes | None:
        """What stands above the first event, or None if there is no event yet."""
        may_wait = not is_all and len(lines) < _LONGEST_HEADING
        start = lines.splitlines(keepends=True)
        try:
            source = self._as_file(lines, open_as_stored)
        except Error:
            if may_wait and len(start) < 20:
                return None
            if not lines.strip():
                return lines
            raise
        if not isinstance(source, TextSource):
            raise Error("Standard input takes CSV or an Arrow stream. Give other files by a glob.")
        has_numbers = any(column.kind == "number" for column in source.schema.values())
        if may_wait and (source.n_entries == 0 or not has_numbers):
            return None
        return b"".join(start[: source.n_heading_lines])

    def _score_lines(self, heading: bytes, lines: bytes) -> None:
        """A batch that fails is halved, until only its bad lines are left out."""
        parts, rejected, errors = [lines] if lines.strip() else [], [], list[Error]()
        n_retries = 0
        while parts:
            part = parts.pop()
            if error := self._score(heading + part, "Standard input"):
                middle = part.rfind(b"\n", 0, len(part) // 2) + 1 or part.find(b"\n") + 1
                if 0 < middle < len(part) and (n_retries := n_retries + 1) <= _MOST_RETRIES:
                    parts += [part[middle:], part[:middle]]
                else:
                    rejected.append(part)
                    errors.append(error)
        if errors:
            path = self._journal.folder / "rejected.txt"
            if self._watcher.totals["events"]:
                with writing(path), path.open("ab") as file:
                    file.writelines(rejected)
            n_lines = sum(len(part.splitlines()) for part in rejected)
            self._reject(errors[0], f" {n_lines:,} line(s) were set aside in {path}.")

    def _as_file(self, text: bytes, opener: Callable[..., Source] = open_events) -> Source:
        path = self._journal.scratch / "standard input"
        with writing(path):
            path.write_bytes(text)
        try:
            source = opener(path, **self._watcher.settings.read_options)
        except Error as error:
            raise Error(str(error).replace(str(path), "Standard input")) from None
        source.name = "Standard input"
        return source

    def _score(self, events: Any, name: str) -> Error | None:
        try:
            if isinstance(events, bytes):
                source = self._as_file(events)
            elif events is None or not _has_events(events):
                return None
            else:
                source = open_events(_as_table(events))
                source.name = name
            scored = self._watcher.score(source, self._n_repeated(source))
        except Error as error:
            return error
        if scored.stop > scored.start:
            self._watcher.commit(scored, f"{self._journal.next_number:09}")
        return None

    def _reject(self, error: Error, more: str = "") -> None:
        """An error in the very first events is more likely a mistake in the keys."""
        if not self._watcher.totals["events"]:
            raise error
        self.last_error = error
        self._watcher.log("damaged", in_keys(error) + more)

    def _n_repeated(self, source: Source) -> int:
        """How many events at the start of this source have been scored before."""
        part: Input | None = self._matched
        if part is None:
            return 0
        events, position = Events(source, json.loads(part.columns)), 0
        while position < len(events):
            start = position
            if not self._n_left:
                if not (part := self._journal.stream_part(events.mark(start), self._after)):
                    self._matched = None
                    return start
                if not self._after:
                    self._watcher.progress.say("The stream begins with events scored before.")
                self._matched, self._after, self._n_left = part, part.number, part.n_events
            position = min(start + self._n_left, len(events))
            self._n_left -= position - start
            if not self._n_left and events.mark(position - 1) != part.last:
                self._matched = None
                if n_lost := part.n_events - (position - start):
                    message = f"{n_lost:,} events were taken for a repeat, but the stream differs."
                    self._watcher.log("damaged", message)
                return start
        return position


def _has_events(events: Any) -> bool:
    return not hasattr(events, "__len__") or len(events) > 0


def _as_table(events: Any) -> Any:
    """Arrow's interface also brings in the tables of Polars and DuckDB."""
    if is_table(events) or not hasattr(events, "__arrow_c_stream__"):
        if isinstance(events, str | os.PathLike):
            raise Error(f"An iterator gives tables, not {events!r:.80}. For files, give a glob.")
        return events
    table = pa.table(events).flatten()
    return {name: arrow.from_arrow(table[name]) for name in table.column_names}


class _Pipe:
    """Bytes as they come. A pipe that has been idle for too long counts as ended."""

    closed = False  # Arrow asks for this

    def __init__(self, descriptor: int, until_idle: float | None) -> None:
        self._descriptor, self._until_idle = descriptor, until_idle
        self.buffer, self.has_ended, self._is_idle = bytearray(), False, False

    def fill(self, seconds: float | None) -> bool:
        """Add to the buffer what comes within this time, and return whether anything did."""
        timeout = None if seconds is None else max(seconds, 0)
        if self.has_ended or not select.select([self._descriptor], [], [], timeout)[0]:
            return False
        data = os.read(self._descriptor, 1 << 20)
        self.buffer += data
        self.has_ended = not data
        return bool(data)

    def wait(self) -> bool:
        if not self.fill(self._until_idle) and not self.has_ended:
            self.has_ended = self._is_idle = True
        return not self.has_ended

    def read(self, size: int) -> bytes:
        limits.STREAM_BATCH_BYTES.check(size, "A batch on standard input")
        while len(self.buffer) < size and self.wait():
            pass
        return self._take(size)

    def lines(self) -> bytes:
        """The whole lines that come within a moment of the first, or all that is left."""
        searched = 0
        while self.buffer.find(b"\n", searched) < 0 and not self.has_ended:
            limits.TEXT_LINE_BYTES.check(searched := len(self.buffer), "Standard input")
            self.wait()
        deadline = time.monotonic() + _GATHER_SECONDS
        while len(self.buffer) < _GATHER_BYTES and (left := deadline - time.monotonic()) > 0:
            if not self.fill(left):
                break
        if self._is_idle:  # the last line may be unfinished
            del self.buffer[self.buffer.rfind(b"\n") + 1 :]
        return self._take(len(self.buffer) if self.has_ended else self.buffer.rfind(b"\n") + 1)

    def _take(self, size: int) -> bytes:
        data = bytes(memoryview(self.buffer)[:size])
        del self.buffer[:size]
        return data
