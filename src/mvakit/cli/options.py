"""The flags that several commands share."""

import re
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mvakit.errors import Error
from mvakit.runtime.progress import printable

if TYPE_CHECKING:
    from mvakit.events import ReadOptions
    from mvakit.model.definitions import Definitions

_NAMED_FORMS = {
    "--define": "NAME=EXPR, such as pt=pt*1.02",
    "--compute": "NAME=EXPR, such as energy=exp(score)",
    "--model": "NAME=PATH, such as energy=energy.mva",
}


def value_option(metavar: str, help: str, *names: str) -> Any:
    """An option that takes a value, and whose default is not shown in the help."""
    return Option(*names, metavar=metavar, help=help, show_default=False)


TreeOption = Annotated[
    str | None, value_option("NAME", "The tree or table, where a file has several.")
]
ColumnsOption = Annotated[
    str | None, value_option("A,B,...", "Column names, for text without a header.")
]
FriendsOption = Annotated[
    list[str] | None,
    value_option("FILE", "More columns for the same events: [NAME=]FILE[:TREE].", "--friend"),
]
FriendByOption = Annotated[
    str | None, value_option("A,B,...", "Join the friends by these columns, not by their order.")
]
LayoutOption = Annotated[
    list[str] | None, value_option("KEY=VALUE", "Say how to read a text table, as in decimal=,")
]
ReadAsOption = Annotated[
    str | None,
    value_option(
        "ANALYSIS[:SAMPLE]", "Read the files as this sample of an analysis or a run does."
    ),
]
ThreadsOption = Annotated[
    int | None, value_option("N", "Threads to use. By default, the cores given to the job.")
]
SchedulerOption = Annotated[
    str | None, value_option("ADDRESS", "Run on the workers of this Dask scheduler.")
]
ResumeOption = Annotated[
    bool, Option("--resume", help="Redo only what is unfinished or has changed.")
]
ForceOption = Annotated[bool, Option("--force", help="Replace an earlier output.")]
SkipDamagedOption = Annotated[bool, Option("--skip-damaged", help="Go on without damaged files.")]
EfficiencyOption = Annotated[
    float | None, value_option("FRACTION", "The signal efficiency, for TMVA's Cuts method.")
]
BestIterationOption = Annotated[
    bool | None,
    Option(
        "--best-iteration/--all-trees",
        help="Where to stop an XGBoost model that was stopped early.",
        show_default=False,
    ),
]


def parse_named(flag: str, given: list[str] | None) -> dict[str, str]:
    """Split the `NAME=VALUE` arguments of a flag.

    >>> parse_named("--define", ["good = n==2"])
    {'good': 'n==2'}
    """
    found: dict[str, str] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value or value.startswith("=") or name.endswith(tuple("<>!")):
            raise Error(f"{flag} takes {_NAMED_FORMS[flag]}, not {text!r}.")
        name = name.removesuffix(":").rstrip()  # as in an analysis file's `name := EXPR`
        if name in found:
            raise Error(f"{flag} gives {name!r} twice. Give it once.")
        found[name] = value
    return found


def parse_event_id(given: list[str] | None) -> str | list[str] | None:
    """The expressions of `--event-id`, which may be repeated or have commas between them.

    >>> parse_event_id(["run, Alt$(event[0], 0)"]), parse_event_id(["event"])
    (['run', 'Alt$(event[0], 0)'], 'event')
    """
    parts = []
    for text in given or ():
        depth = start = 0
        for token in re.finditer(r"`[^`]*`|[][(),]", text):
            depth += (token[0] in ("(", "[")) - (token[0] in (")", "]"))
            if token[0] == "," and not depth:
                parts.append(text[start : token.start()].strip())
                start = token.end()
        parts.append(text[start:].strip())
    return parts[0] if len(parts) == 1 else parts or None


def read_options(
    tree: str | None,
    columns: str | None,
    friends: list[str] | None,
    friend_by: str | None,
    layout: list[str] | None,
) -> "ReadOptions":
    """Collect the flags that say how to read event files. Those not given are left out."""
    from mvakit.events import parse_friend, parse_layout

    options: ReadOptions = {}
    if tree:
        options["tree"] = tree
    if columns:
        options["columns"] = [name.strip() for name in columns.split(",")]
    if friends:
        options["friends"] = [parse_friend(friend) for friend in friends]
    if friend_by is not None:
        if not friends:
            raise Error("--friend-by names the key on which friends are joined. Add a --friend.")
        for friend in options["friends"]:
            friend["by"] = [name.strip() for name in friend_by.split(",") if name.strip()]
    if layout_keys := parse_layout(layout or ()):
        options["layout"] = layout_keys
    return options


def read_as(
    choice: str | None, files: list[str], given: "ReadOptions"
) -> tuple["ReadOptions", "Definitions"]:
    """The flags completed by the keys of the chosen sample, and that sample's named columns."""
    if choice is None:
        return given, ()
    from mvakit.analysis.data.read_as import read_as

    options, definitions, notes = read_as(choice, files, given)
    for note in notes:
        print(printable(note), file=sys.stderr)
    return options, definitions
