"""The flags that several commands share."""

from typing import Annotated, Any

from typer import Option

from mvakit.errors import Error


def one(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


Tree = Annotated[str | None, one("NAME", "The tree or HDF5 table, where a file has several.")]
Columns = Annotated[str | None, one("A,B,...", "Column names, for text without a header.")]
Friends = Annotated[
    list[str] | None,
    one("FILE", "More columns for the same events: [NAME=]FILE[:TREE].", "--friend"),
]
Layout = Annotated[
    list[str] | None, one("KEY=VALUE", "Settle how a text table is read, as in decimal=,")
]
Threads = Annotated[int | None, one("N", "Threads to use. By default, the cores given to the job.")]
Scheduler = Annotated[str | None, one("ADDRESS", "Run on the workers of this Dask scheduler.")]
Resume = Annotated[bool, Option("--resume", help="Redo only what is unfinished or has changed.")]
Force = Annotated[bool, Option("--force", help="Replace an earlier output.")]
SkipDamaged = Annotated[bool, Option("--skip-damaged", help="Go on without damaged files.")]
Efficiency = Annotated[float | None, one("SHARE", "The signal efficiency, for TMVA's Cuts method.")]


def definitions(given: list[str] | None) -> dict[str, str]:
    """
    >>> definitions(["good = n==2"])
    {'good': 'n==2'}
    """
    found: dict[str, str] = {}
    for text in given or ():
        name, _, expression = (part.strip() for part in text.partition("="))
        if not name or not expression:
            raise Error(f"--define takes NAME=EXPR, such as pt=pt*1.02, not {text!r}.")
        if name in found:
            raise Error(f"--define gives {name!r} twice. Give it once.")
        found[name] = expression
    return found


def reading(
    tree: str | None, columns: str | None, friends: list[str] | None, layout: list[str] | None
) -> dict[str, Any]:
    """The keys of a sample that these flags stand for."""
    from mvakit.events import parse_friend, parse_layout

    keys = {
        "tree": tree,
        "columns": columns and [name.strip() for name in columns.split(",")],
        "friends": [parse_friend(friend) for friend in friends or ()],
        "layout": parse_layout(layout or ()),
    }
    return {key: value for key, value in keys.items() if value}
