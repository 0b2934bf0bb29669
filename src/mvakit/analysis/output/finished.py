"""A run that is finished: whether it is up to date, and drawing it again.

Neither needs the later stages, whose libraries take seconds to import.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvakit.analysis.output.results import Results, open_run, read_record
from mvakit.errors import Error, located
from mvakit.events import storage
from mvakit.runtime.progress import Progress, showing
from mvakit.runtime.staging import CHECKPOINTS, staged_run
from mvakit.runtime.steps import Steps

Source = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Finished:
    """What a run has read and written, each file with its size and time."""

    patterns: list[str]  # of the inputs, from the analysis's folder
    inputs: dict[str, str]
    outputs: dict[str, str]
    n_fits: int


def base_folder(analysis: Source) -> Path:
    """Where the paths in an analysis start."""
    return Path() if isinstance(analysis, Mapping) else Path(analysis).parent


def analysis_key(analysis: Source, overrides: Mapping[str, Any], run: Path) -> str | None:
    with suppress(OSError):
        keys = analysis if isinstance(analysis, Mapping) else Path(analysis).read_bytes()
        places = base_folder(analysis), Path.cwd(), run.resolve()
        return Steps(run).key("finished", keys, overrides, places)
    return None


def local_files(patterns: Iterable[Any], base: Path) -> list[str]:
    local = (pattern for pattern in patterns if storage.is_local(pattern))
    return storage.expand(local, base)


def file_versions(paths: Iterable[str | Path], start: Path | None = None) -> dict[str, str]:
    files = (part for path in map(str, paths) for part in storage.parquet_parts(path) or [path])
    return {os.path.relpath(file, start): storage.fingerprint(file) for file in files}


def run_if_up_to_date(
    analysis: Source, overrides: Mapping[str, Any], run: Path, progress: bool | Progress
) -> Results | None:
    """The run in this folder, unless its analysis, inputs, outputs or software have changed."""
    finished = Steps(run / CHECKPOINTS).load(analysis_key(analysis, overrides, run))
    with suppress(Error):
        if (
            finished
            and finished.inputs
            == file_versions(local_files(finished.patterns, base_folder(analysis)))
            and finished.outputs == file_versions((run / name for name in finished.outputs), run)
        ):
            with showing(progress) as shown:
                fits = f"{finished.n_fits} of the {finished.n_fits} fits"
                shown.say(f"Resuming: {fits} are done already, and so is all the rest.")
            return open_run(run)
    return None


def redraw(run: Path) -> Path:
    """Draw the report and the plots again, as the run's `analysis.yaml` now describes them."""
    from mvakit.analysis.config.analysis_file import read_keys, validated
    from mvakit.analysis.config.plots import LookOfRun
    from mvakit.report.page import write_report

    record = read_record(run)
    with located(run / "analysis.yaml"):
        style = validated(read_keys(run / "analysis.yaml"), LookOfRun).style()
    with staged_run(run, resume=True) as stage:
        if style != record.get("plot_style", {}):  # so that `open_run` draws the same
            record["plot_style"] = style
            (stage.folder / "results.json").write_text(json.dumps(record, indent=1), "utf-8")
        write_report(record, stage.folder, Steps(stage.checkpoints))
        stage.keep_all_but("plots")
    return run / "report.html"
