"""How a command ends: status 2 and one message for a mistake, 128 plus the number for a signal."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from mvakit.errors import Error
from mvakit.progress import printable

_AGAIN_SECONDS = 0.05


@contextmanager
def clean_exit() -> Iterator[None]:
    with _interruptible() as received:
        try:
            yield
        except BaseException as error:
            # A library that is interrupted may raise an error of its own instead.
            if received:
                _leave("Interrupted. No output was left half-written.", 128 + received[0])
            if isinstance(error, Error):
                _leave(f"Error: {error}", 2)
            if isinstance(error, MemoryError):
                _leave("Error: Out of memory. Give the job more, or use fewer events.", 2)
            raise


def _leave(message: str, status: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    raise SystemExit(status) from None


@contextmanager
def _interruptible() -> Iterator[list[int]]:
    """Ctrl-C and a batch system's SIGTERM both unwind the stack, so that outputs are cleared up."""
    received: list[int] = []

    def interrupt(number: int, frame: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def unraisable(report: Any) -> None:
        # Python drops an interrupt that lands in a callback, and Numba's compiler has many.
        if isinstance(report.exc_value, KeyboardInterrupt):
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
            stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_REAL, _AGAIN_SECONDS)
        else:
            sys.__unraisablehook__(report)

    with ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = unraisable
        yield received
