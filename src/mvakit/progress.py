"""How long work tells a user where it stands."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, Protocol

_LOG_SECONDS = 5


class Progress(Protocol):
    def say(self, text: str) -> None:
        """Show a sentence, which stays."""

    def step(self, stage: str, done: int, total: int) -> None:
        """Show how far a stage has come. A total of 0 is unknown."""


class Silent:
    def say(self, text: str) -> None:
        pass

    def step(self, stage: str, done: int, total: int) -> None:
        pass


class Bars:
    """A bar for each stage on a terminal's standard error; in a log, a line now and then."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._live = self._console.is_terminal and not self._console.is_jupyter
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[count]}", markup=False),
            progress.TimeElapsedColumn(),
            console=self._console,
            redirect_stdout=False,
        )
        self._tasks: dict[str, Any] = {}
        self._logged = monotonic()

    def say(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def step(self, stage: str, done: int, total: int) -> None:
        count = f"{done:,}/{total:,}" if total else f"{done:,}"
        if self._live:
            if stage not in self._tasks:
                self._tasks[stage] = self._bars.add_task(printable(stage), total=None, count=count)
                self._bars.start()
            self._bars.update(self._tasks[stage], completed=done, total=total or None, count=count)
        elif monotonic() > self._logged + _LOG_SECONDS:
            self._logged = monotonic()
            self.say(f"{stage}: {count}")

    def close(self) -> None:
        if self._tasks:
            self._bars.stop()


@contextmanager
def showing(progress: bool | Progress) -> Iterator[Progress]:
    """Bars for True, which end with the block; nothing for False; else the caller's own."""
    if progress is True:
        bars = Bars()
        try:
            yield bars
        finally:
            bars.close()
    else:
        yield progress or Silent()


def printable(text: str) -> str:
    r"""Text from a file, with the characters that would steer a terminal spelled out.

    >>> print(printable("pt\x1b[2J"))
    pt\x1b[2J
    """
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
