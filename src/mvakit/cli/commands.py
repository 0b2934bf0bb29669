"""The commands. Each imports what it needs only when it runs, so that `--help` is quick."""

import os
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from mvakit.cli import options as shared
from mvakit.cli.display import say, show_results, show_table, warn
from mvakit.cli.options import one
from mvakit.errors import Error, listing
from mvakit.progress import showing
from mvakit.version import VERSION

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Text = str | None
Texts = list[str] | None
ModelFile = Annotated[
    str, Argument(metavar="MODEL", help="A .mva file, TMVA XML, XGBoost JSON or LightGBM text.")
]
_ANALYSIS_ENDINGS = (".yaml", ".yml")


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"mvakit {VERSION}")
        raise Exit


@app.callback()
def start(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train, check and apply classifiers and regressions on event files. Start with: mvakit demo"""
    warnings.showwarning = warn


@app.command()
def demo(
    output: Annotated[Path, Option("-o", "--output", metavar="RUN", help="The folder.")] = Path(
        "demo-run"
    ),
    threads: shared.Threads = None,
    force: shared.Force = False,
) -> None:
    """Simulate an analysis, train on it and write its report."""
    from mvakit.analysis.demo import demo

    show_results(demo(output, threads=threads, force=force, progress=True))


@app.command()
def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="An event file or a model.")],
    tree: shared.Tree = None,
    columns: shared.Columns = None,
    friends: shared.Friends = None,
    layout: shared.Layout = None,
    efficiency: shared.Efficiency = None,
) -> None:
    """Show what an event file or a model holds."""
    from mvakit.apply.describe import describe_file

    for title, header, rows in describe_file(
        file, shared.reading(tree, columns, friends, layout), efficiency
    ):
        say(title)
        show_table(header, rows)


@app.command()
def train(
    files: Annotated[
        list[str], Argument(metavar="FILE", help="An analysis file (.yaml), or event files.")
    ],
    output: Annotated[Path, one("RUN", "The folder to write.", "-o", "--output")],
    label: Annotated[Text, one("EXPR", "Each event's class.")] = None,
    signal: Annotated[Text, one("VALUE", "Which of two labels is the signal.")] = None,
    target: Annotated[Text, one("EXPR", "What a regression estimates.")] = None,
    task: Annotated[Text, one("TASK", "classification, regression, anomaly or clustering.")] = None,
    weight: Annotated[Text, one("EXPR", "Each event's weight, which may be negative.")] = None,
    selection: Annotated[Text, one("EXPR", "Use only the events that pass.")] = None,
    features: Annotated[Texts, one("EXPR", "An input. Default: all numbers.", "--feature")] = None,
    exclude: Annotated[Texts, one("GLOB", "Columns to leave out of the default features.")] = None,
    spectators: Annotated[Texts, one("EXPR", "Checked for sculpting.", "--spectator")] = None,
    missing: Annotated[list[float] | None, one("VALUE", "A number that means missing.")] = None,
    event_id: Annotated[Text, one("EXPR", "An integer that picks each event's fold.")] = None,
    methods: Annotated[Texts, one("NAME", "A method to train, such as bdt.", "--method")] = None,
    folds: Annotated[int | None, one("N", "The number of folds. Default: 5.")] = None,
    seed: Annotated[int | None, one("N", "The seed of all random choices. Default: 0.")] = None,
    skip_damaged: shared.SkipDamaged = False,
    tree: shared.Tree = None,
    columns: shared.Columns = None,
    friends: shared.Friends = None,
    layout: shared.Layout = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    resume: shared.Resume = False,
    force: shared.Force = False,
) -> None:
    """Train and check methods; write models, scores and a report.

    The flags from --label to --skip-damaged describe the analysis of event files. Repeat --feature,
    --exclude, --spectator, --missing and --method for several.
    """
    from mvakit.analysis.flags import from_flags

    keys: dict[str, Any] = {
        "label": label,
        "signal": signal,
        "target": target,
        "task": task,
        "weight": weight,
        "selection": selection,
        "features": features,
        "exclude": exclude,
        "spectators": spectators,
        "missing": missing,
        "event_id": event_id,
        "methods": methods,
        "folds": folds,
        "seed": seed,
        "skip_damaged": skip_damaged or None,
    }
    given = {key: value for key, value in keys.items() if value not in (None, [])}
    overrides = shared.reading(tree, columns, friends, layout)
    if analysis_file := _analysis_file(files, given):
        for friend in overrides.get("friends", ()):  # a flag's path starts from the working folder
            if "://" not in friend.get("file", "://"):
                friend["file"] = os.path.abspath(os.path.expanduser(friend["file"]))

    from mvakit.analysis.run import train

    results = train(
        analysis_file or from_flags(files, **given),
        output,
        threads=threads,
        scheduler=scheduler,
        resume=resume,
        force=force,
        progress=True,
        overrides=overrides,
    )
    show_results(results)


def _analysis_file(files: list[str], given: dict[str, object]) -> str | None:
    found = next((file for file in files if file.lower().endswith(_ANALYSIS_ENDINGS)), None)
    if found and len(files) > 1:
        raise Error(f"{found} is an analysis file. Give it alone: it names its event files itself.")
    if found and given:
        raise Error(f"{found} describes the analysis. Set {listing(given)} there, not by a flag.")
    return found


@app.command()
def apply(
    model: ModelFile,
    files: Annotated[list[str], Argument(metavar="FILE", help="Event files, globs or URLs.")],
    output: Annotated[
        Path, one("OUT", "A .root, .parquet, .h5 or .csv file, or a folder.", "-o", "--output")
    ],
    format: Annotated[
        Text, one("FORMAT", "Write one root, parquet, h5 or csv file an input, into a folder.")
    ] = None,
    name: Annotated[str, Option("--name", metavar="NAME", help="The score's column.")] = "score",
    keep: Annotated[Texts, one("COLUMN", "Copy a column to the output. Repeat for more.")] = None,
    define: Annotated[Texts, one("NAME=EXPR", "Rename or vary a column. Repeat for more.")] = None,
    no_event_id: Annotated[
        bool, Option("--no-event-id", help="Pick folds by a hash: for events never trained on.")
    ] = False,
    tree: shared.Tree = None,
    columns: shared.Columns = None,
    friends: shared.Friends = None,
    layout: shared.Layout = None,
    efficiency: shared.Efficiency = None,
    skip_damaged: shared.SkipDamaged = False,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    resume: shared.Resume = False,
    force: shared.Force = False,
) -> None:
    """Score every event of some files, in order and in constant memory."""
    from mvakit.apply.run import Request, apply

    request = Request(
        model,
        files,
        output,
        format=format,
        name=name,
        keep=tuple(keep or ()),
        defined=shared.definitions(define),
        use_event_id=not no_event_id,
        reading=shared.reading(tree, columns, friends, layout),
        efficiency=efficiency,
        skip_damaged=skip_damaged,
        resume=resume,
        force=force,
    )
    with showing(True) as progress:
        sentences = apply(request, threads, scheduler, progress)
    say(*sentences)


@app.command()
def export(
    model: ModelFile,
    output: Annotated[Path, one("OUT", "A .hpp, .onnx or .xml file.", "-o", "--output")],
    namespace: Annotated[
        str, Option("--namespace", metavar="NAME", help="The namespace of a C++ header.")
    ] = "mvakit_model",
    layout: Annotated[Text, one("FORM", "Trees in C++ as an array or as branches.")] = None,
    efficiency: shared.Efficiency = None,
    force: shared.Force = False,
) -> None:
    """Write a model as a C++ header, ONNX or TMVA XML."""
    from mvakit.apply.loading import load
    from mvakit.interop.exporting import export
    from mvakit.outputs import check_distinct

    check_distinct([output], [model])
    loaded = load(model, efficiency=efficiency)
    say(*export(loaded, output, namespace=namespace, layout=layout, force=force))
