"""Exit statuses: 2 and one message for a user's mistake, 128 plus its number for a signal."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, NoReturn, TextIO, cast

from mvakit.errors import Error
from mvakit.runtime.progress import LogStream, printable

_RETRY_SECONDS = 0.05


@contextmanager
def clean_exit() -> Iterator[None]:
    with (
        _as_log(sys.stdout) as stdout,
        _as_log(sys.stderr) as stderr,
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        _interruptible() as received,
    ):
        try:
            yield
        except BaseException as error:
            # A library that is interrupted may raise an error of its own instead.
            if received:
                _exit("Interrupted. No output was left half-written.", 128 + received[0])
            if isinstance(error, Error):
                _exit(f"Error: {error}", 2)
            if isinstance(error, MemoryError):
                _exit("Error: Out of memory. Give the job more, or use fewer events.", 2)
            raise


def check_printed() -> None:
    """Raise an error if text was lost, for a command whose only result is what it prints."""
    sys.stdout.flush()
    failure = getattr(sys.stdout, "failure", None)
    if failure and not isinstance(failure, BrokenPipeError):  # as after `| head`
        raise Error(f"Cannot write to standard output: {failure.strerror}.")


@contextmanager
def _as_log(stream: TextIO | None) -> Iterator[TextIO]:
    with open(os.devnull, "w") as nowhere:
        log = LogStream(stream or nowhere)
        try:
            yield cast(TextIO, log)
        finally:
            log.flush()
            if log.failure:  # Python flushes once more as it exits, and would give the status 120
                with suppress(OSError):
                    os.dup2(nowhere.fileno(), log.fileno())


def _exit(message: str, status: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    raise SystemExit(status) from None


@contextmanager
def _interruptible() -> Iterator[list[int]]:
    """Raise KeyboardInterrupt on Ctrl-C and SIGTERM, so that unfinished outputs are removed.

    Yields the list of the signals received.
    """
    received: list[int] = []

    def interrupt(number: int, frame: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def unraisable(report: Any) -> None:
        # Python drops an interrupt that lands in a callback, and Numba's compiler has many.
        # A timer raises it again a moment later.
        if isinstance(report.exc_value, KeyboardInterrupt):
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
            stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
        else:
            sys.__unraisablehook__(report)

    with ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = unraisable
        yield received
