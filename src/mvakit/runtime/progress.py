"""Progress messages and bars for long jobs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, Protocol, TextIO, cast

_LOG_SECONDS = 5


class Progress(Protocol):
    def say(self, text: str) -> None:
        """Print a message."""

    def step(self, stage: str, done: int, total: int) -> None:
        """Report how far a stage has come. A `total` of 0 means that it is unknown."""


class Silent:
    def say(self, text: str) -> None:
        pass

    def step(self, stage: str, done: int, total: int) -> None:
        pass


class LogStream:
    """Wraps a text stream so that a full disk or a closed pipe loses the text, and not the job."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except UnicodeEncodeError:
            self.write(text.encode("ascii", "backslashreplace").decode())
        except OSError as error:
            self.failure = error
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self.failure = error

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class ProgressBars:
    """Shows progress on standard error: as bars in a terminal, as occasional lines in a log."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        log = cast(TextIO, sys.stderr and LogStream(sys.stderr))
        self._console = Console(file=log, stderr=True, markup=False, highlight=False, emoji=False)
        self._is_terminal = self._console.is_terminal and not self._console.is_jupyter
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[count]}", markup=False),
            progress.TimeElapsedColumn(),
            console=self._console,
            redirect_stdout=False,
        )
        self._tasks: dict[str, progress.TaskID] = {}
        self._last_log_time = monotonic()

    def say(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def step(self, stage: str, done: int, total: int) -> None:
        count = f"{done:,}/{total:,}" if total else f"{done:,}"
        if self._is_terminal:
            if stage not in self._tasks:
                self._tasks[stage] = self._bars.add_task(printable(stage), total=None, count=count)
                self._bars.start()
            self._bars.update(self._tasks[stage], completed=done, total=total or None, count=count)
        elif monotonic() > self._last_log_time + _LOG_SECONDS:
            self._last_log_time = monotonic()
            self.say(f"{stage}: {count}")

    def close(self) -> None:
        if self._tasks:
            self._bars.stop()


@contextmanager
def showing(progress: bool | Progress) -> Iterator[Progress]:
    """Yield progress bars for True, no display for False, or else the caller's own object."""
    if progress is True:
        bars = ProgressBars()
        try:
            yield bars
        finally:
            bars.close()
    else:
        yield progress or Silent()


def printable(text: str) -> str:
    r"""Escape control characters, so that text from a file cannot send commands to a terminal.

    >>> print(printable("pt\x1b[2J"))
    pt\x1b[2J
    """
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
