"""Private. The command line: arguments, progress and exit codes."""

from mvakit.cli.commands import app
from mvakit.cli.exits import clean_exit


def main(arguments: list[str] | None = None) -> None:
    with clean_exit():
        app(arguments, prog_name="mvakit")
