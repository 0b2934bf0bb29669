"""Text and tables for the terminal. Nothing from a file or an argument is read as markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from mvakit.runtime.progress import printable

_LOG_WIDTH = 10_000  # so that rows are not wrapped in a file or a pipe


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def warn(message: object, *where: Any, **details: Any) -> None:
    """Print a warning. Replaces `warnings.showwarning`, whose source line is no use to a user."""
    sys.stdout.flush()
    print(printable(f"Warning: {message}"), file=sys.stderr)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. The header is left out if all its cells are empty."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _LOG_WIDTH)
    with console.capture() as drawn:
        console.print(table)
    print(*(line.rstrip() for line in drawn.get().splitlines()), "", sep="\n")


def show_results(results: Any) -> None:
    say("")
    if results.methods:
        show_table(*results.table())
    say(*results.verdict)
    say(*(f"Warning ({warning['code']}): {warning['message']}" for warning in results.warnings))
    say("", f"The report is {results.report}")
