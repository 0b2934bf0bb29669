"""The commands. Each imports what it needs only when it runs, so that `--help` is quick."""

import os
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from mvakit.cli import options
from mvakit.cli.display import say, show_results, show_table, warn
from mvakit.cli.exits import check_printed
from mvakit.cli.options import value_option
from mvakit.cli.starting import starting_an_analysis
from mvakit.errors import Error, listing
from mvakit.runtime.progress import showing
from mvakit.version import VERSION

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

OptionalStr = str | None
RepeatedStr = list[str] | None
ModelArgument = Annotated[
    str,
    Argument(metavar="MODEL", help="A .mva file, or a model of ONNX, TMVA, XGBoost or LightGBM."),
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
    threads: options.ThreadsOption = None,
    force: options.ForceOption = False,
) -> None:
    """Simulate an analysis, train on it and write its report."""
    with starting_an_analysis(threads):
        from mvakit.analysis.demo import demo

    show_results(demo(output, threads=threads, force=force, progress=True))


@app.command()
def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="An event file or a model.")],
    tree: options.TreeOption = None,
    columns: options.ColumnsOption = None,
    friends: options.FriendsOption = None,
    friend_by: options.FriendByOption = None,
    layout: options.LayoutOption = None,
    efficiency: options.EfficiencyOption = None,
    best_iteration: options.BestIterationOption = None,
    whole: Annotated[
        bool, Option("--all", help="Read every event, and add quantiles and frequent values.")
    ] = False,
) -> None:
    """Show what an event file or a model holds."""
    from mvakit.apply.describe import describe_file

    for title, header, rows in describe_file(
        file,
        options.read_options(tree, columns, friends, friend_by, layout),
        efficiency,
        best_iteration,
        whole,
    ):
        say(title)
        show_table(header, rows)
    check_printed()


@app.command()
def train(
    files: Annotated[
        list[str], Argument(metavar="FILE", help="An analysis file (.yaml), or event files.")
    ],
    output: Annotated[Path, value_option("RUN", "The folder to write.", "-o", "--output")],
    label: Annotated[OptionalStr, value_option("EXPR", "Each event's class.")] = None,
    signal: Annotated[
        OptionalStr, value_option("VALUE", "Which of two labels is the signal.")
    ] = None,
    target: Annotated[OptionalStr, value_option("EXPR", "What a regression estimates.")] = None,
    task: Annotated[
        OptionalStr,
        value_option(
            "TASK", "The kind of analysis, such as anomaly, if --label or --target does not tell."
        ),
    ] = None,
    weight: Annotated[
        OptionalStr, value_option("EXPR", "Each event's weight, which may be negative.")
    ] = None,
    selection: Annotated[
        OptionalStr, value_option("EXPR", "Use only the events that pass.")
    ] = None,
    features: Annotated[
        RepeatedStr, value_option("EXPR", "An input. Default: all numbers.", "--feature")
    ] = None,
    exclude: Annotated[
        RepeatedStr, value_option("GLOB", "Columns to leave out of the default features.")
    ] = None,
    spectators: Annotated[
        RepeatedStr, value_option("EXPR", "A variable to check for sculpting.", "--spectator")
    ] = None,
    missing: Annotated[
        list[float] | None, value_option("VALUE", "A number that means missing.")
    ] = None,
    event_id: Annotated[
        RepeatedStr,
        value_option("EXPR,...", "The integers that identify an event and pick its fold."),
    ] = None,
    methods: Annotated[
        RepeatedStr, value_option("NAME", "A method to train, such as bdt.", "--method")
    ] = None,
    folds: Annotated[int | None, value_option("N", "The number of folds. Default: 5.")] = None,
    seed: Annotated[
        int | None, value_option("N", "The seed of all random choices. Default: 0.")
    ] = None,
    skip_damaged: options.SkipDamagedOption = False,
    tree: options.TreeOption = None,
    columns: options.ColumnsOption = None,
    friends: options.FriendsOption = None,
    friend_by: options.FriendByOption = None,
    layout: options.LayoutOption = None,
    threads: options.ThreadsOption = None,
    scheduler: options.SchedulerOption = None,
    resume: options.ResumeOption = False,
    force: options.ForceOption = False,
) -> None:
    """Train and check methods; write models, scores and a report.

    The flags from --label to --skip-damaged describe the analysis of event files. Repeat --feature,
    --exclude, --spectator, --missing and --method for several.
    """
    from mvakit.analysis.config.analysis_file import from_flags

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
        "event_id": options.parse_event_id(event_id),
        "methods": methods,
        "folds": folds,
        "seed": seed,
        "skip_damaged": skip_damaged or None,
    }
    given = {key: value for key, value in keys.items() if value not in (None, [])}
    overrides = options.read_options(tree, columns, friends, friend_by, layout)
    if analysis_file := _analysis_file(files, given):
        for friend in overrides.get("friends", ()):
            # A path in a flag is relative to the working folder, not to the analysis file.
            if "file" in friend and "://" not in friend["file"]:
                friend["file"] = os.path.abspath(os.path.expanduser(friend["file"]))

    analysis = analysis_file or from_flags(files, **given)
    if resume:
        from mvakit.analysis.output.finished import run_if_up_to_date

        if finished := run_if_up_to_date(analysis, overrides, output, progress=True):
            return show_results(finished)

    with starting_an_analysis(threads):
        from mvakit.analysis.run import train

    results = train(
        analysis,
        output,
        threads=threads,
        scheduler=scheduler,
        resume=resume,
        force=force,
        progress=True,
        overrides=overrides,
    )
    return show_results(results)


@app.command()
def report(
    run: Annotated[Path, Argument(metavar="RUN", help="The folder that train has written.")],
) -> None:
    """Draw a run's report and plots again, with the `plots` keys of its analysis.yaml."""
    from mvakit.analysis.output.finished import redraw

    say(f"The report is {redraw(run)}")


def _analysis_file(files: list[str], given: dict[str, object]) -> str | None:
    """The analysis file among the arguments, or None if they are event files."""
    found = next((file for file in files if file.lower().endswith(_ANALYSIS_ENDINGS)), None)
    if found and len(files) > 1:
        raise Error(f"{found} is an analysis file. Give it alone: it names its event files itself.")
    if found and given:
        raise Error(f"{found} describes the analysis. Set {listing(given)} there, not by a flag.")
    return found


@app.command()
def apply(
    model: ModelArgument,
    files: Annotated[list[str], Argument(metavar="FILE", help="Event files, globs or URLs.")],
    output: Annotated[
        Path,
        value_option(
            "OUT", "A .root, .parquet, .h5, .fits or .csv file, or a folder.", "-o", "--output"
        ),
    ],
    format: Annotated[
        OptionalStr,
        value_option(
            "FORMAT", "Write a folder with a root, parquet, h5, fits or csv file per input."
        ),
    ] = None,
    name: Annotated[str, Option("--name", metavar="NAME", help="The score's column.")] = "score",
    further_models: Annotated[
        RepeatedStr,
        value_option("NAME=PATH", "A further model, which sees the scores before it.", "--model"),
    ] = None,
    compute: Annotated[
        RepeatedStr, value_option("NAME=EXPR", "Write a column made from inputs and scores.")
    ] = None,
    keep: Annotated[
        RepeatedStr, value_option("GLOB", "Copy a column, or all that match, to the output.")
    ] = None,
    define: Annotated[
        RepeatedStr, value_option("NAME=EXPR", "Rename or vary a column, or set a parameter.")
    ] = None,
    selection: Annotated[
        OptionalStr, value_option("EXPR", "Score only the rows that pass. The others get NaN.")
    ] = None,
    copy: Annotated[
        bool,
        Option("--copy", help="Add the new columns to a copy of an HDF5, Parquet or FITS input."),
    ] = False,
    average_folds: Annotated[
        bool,
        Option(
            "--average-folds", help="Average the folds' models. Only for events not trained on."
        ),
    ] = False,
    no_event_id: Annotated[
        bool, Option("--no-event-id", help="Pick folds by a hash. Only for events not trained on.")
    ] = False,
    seed: Annotated[int, value_option("N", "The seed of a model that generates events.")] = 0,
    tree: options.TreeOption = None,
    columns: options.ColumnsOption = None,
    friends: options.FriendsOption = None,
    friend_by: options.FriendByOption = None,
    layout: options.LayoutOption = None,
    read_as: options.ReadAsOption = None,
    features: Annotated[
        RepeatedStr, value_option("EXPR", "The model's next input, if not its own.", "--feature")
    ] = None,
    efficiency: options.EfficiencyOption = None,
    best_iteration: options.BestIterationOption = None,
    skip_damaged: options.SkipDamagedOption = False,
    threads: options.ThreadsOption = None,
    scheduler: options.SchedulerOption = None,
    resume: options.ResumeOption = False,
    force: options.ForceOption = False,
) -> None:
    """Score every event of some files, in order and in constant memory.

    Repeat --model, --compute, --keep, --define and --feature for several.
    """
    from mvakit.apply.request import ApplyRequest, ColumnOptions
    from mvakit.apply.run import apply

    if name in (further := options.parse_named("--model", further_models)):
        raise Error(f"Two models are called {name!r}. Give the first another --name.")
    column_options = ColumnOptions(
        keep=tuple(keep or ()),
        definitions=options.parse_named("--define", define),
        computed=options.parse_named("--compute", compute),
        selection=(selection or "").strip(),
        folds="average" if average_folds else "hash" if no_event_id else "rule",
        copy=copy,
        seed=seed,
    )
    read_options, of_sample = options.read_as(
        read_as, files, options.read_options(tree, columns, friends, friend_by, layout)
    )
    request = ApplyRequest(
        {name: model} | {key: os.path.expanduser(path) for key, path in further.items()},
        files,
        output,
        format=format,
        columns=column_options,
        read_options=read_options,
        sample_definitions=of_sample,
        features=features or None,
        efficiency=efficiency,
        best_iteration=best_iteration,
        skip_damaged=skip_damaged,
        resume=resume,
        force=force,
    )
    with showing(True) as progress:
        messages = apply(request, threads, scheduler, progress)
    say(*messages)


@app.command()
def watch(
    settings: Annotated[str, Argument(metavar="FILE", help="A watch file (.yaml).")],
    output: Annotated[Path, value_option("OUT", "The folder to write.", "-o", "--output")],
    until_idle: Annotated[
        float | None, value_option("SECONDS", "Stop once nothing has arrived for this long.")
    ] = None,
    threads: options.ThreadsOption = None,
) -> None:
    """Score events as they arrive; report drifts and raise alerts.

    Started again with the same folder, it goes on where it stopped.
    """
    from mvakit.watching.run import watch

    totals = watch(settings, output, until_idle=until_idle, threads=threads, progress=True)
    say(
        f"{output} has {totals['events']:,} scored events. Its log has {totals['alert']:,} "
        f"alert(s), {totals['drift']:,} drift(s) and {totals['damaged']:,} damaged input(s)."
    )


@app.command()
def export(
    model: ModelArgument,
    output: Annotated[
        Path, value_option("OUT", "A .hpp, .onnx or .xml file, or a folder.", "-o", "--output")
    ],
    namespace: Annotated[
        str, Option("--namespace", metavar="NAME", help="The C++ namespace, or the top module.")
    ] = "mvakit_model",
    layout: Annotated[
        OptionalStr, value_option("FORM", "Trees in C++ as an array or as branches.")
    ] = None,
    format: Annotated[
        OptionalStr, value_option("KIND", "For fixed_point: verilog, vhdl, hls or integer (C++).")
    ] = None,
    fold: Annotated[int | None, value_option("K", "Only this fold's model, from 0.")] = None,
    plain: Annotated[
        bool, Option("--plain", help="ONNX in float32 with standard layers, as for hls4ml.")
    ] = False,
    efficiency: options.EfficiencyOption = None,
    best_iteration: options.BestIterationOption = None,
    force: options.ForceOption = False,
) -> None:
    """Write a model as a C++ header, ONNX, TMVA XML or firmware."""
    from mvakit.apply.loading import load
    from mvakit.interop.exporting import export
    from mvakit.runtime.outputs import check_distinct

    check_distinct([output], [model])
    loaded = load(model, efficiency=efficiency, best_iteration=best_iteration)
    said = export(
        loaded,
        output,
        namespace=namespace,
        layout=layout,
        format=format,
        fold=fold,
        plain=plain,
        force=force,
    )
    say(*said)
