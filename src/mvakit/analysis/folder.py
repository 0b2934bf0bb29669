"""The contents of a run folder."""

import json
import os
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mvakit import threads
from mvakit.analysis.analysis_file import as_yaml
from mvakit.analysis.dataset import Dataset
from mvakit.analysis.recipes import SCORE_COLUMNS, Blend, Recipe
from mvakit.analysis.results import plain
from mvakit.analysis.settings import Analysis
from mvakit.analysis.sources import OpenSample
from mvakit.arrays import Float64
from mvakit.errors import Error
from mvakit.model.model import Model
from mvakit.version import VERSION

FORMAT = 1


def score_columns(method: str, events: Dataset, task: str) -> list[str]:
    several = task == "classification" and len(events.classes) > 2
    return [f"{method}_{name}" for name in events.classes] if several else [method]


def check_column_names(methods: list[str], events: Dataset, task: str) -> None:
    names = [name for method in methods for name in score_columns(method, events, task)]
    for name in names:
        if names.count(name) > 1 or name in events.spectators or name in SCORE_COLUMNS:
            raise Error(
                f"scores.parquet would have two columns called {name!r}. Rename the method."
            )


def scores_table(events: Dataset, scores: dict[str, Float64], task: str) -> pa.Table:
    def named(codes: Any, names: tuple[str, ...]) -> pa.Array:
        return pa.array(names, pa.large_string()).take(codes)

    columns = {
        "sample": named(events.sample, events.samples),
        "file": named(events.file, events.files),
        "entry": events.entry,
        "event_id": events.event_id,
        "label": events.y,
        "weight": events.weight,
        "fold": events.fold,
    }
    if events.classes:
        columns["class"] = named(events.y, events.classes)
    for name, values in events.spectators.items():
        columns[f"({name})" if name in SCORE_COLUMNS else name] = values
    for method, values in scores.items():
        rows = np.atleast_2d(values.T)
        columns |= dict(zip(score_columns(method, events, task), rows, strict=True))
    return pa.table(columns)


def written_analysis(
    settings: Analysis,
    samples: list[OpenSample],
    features: tuple[str, ...],
    methods: list[Recipe | Blend],
    base: Path,
    output: Path,
) -> str:
    """The analysis with its defaults filled in, and its paths relative to the run folder."""
    keys = settings.model_dump(exclude={"samples", "methods"}, exclude_none=True)
    keys = {"task": keys.pop("task"), "samples": [s.written(base, output) for s in samples]} | keys
    if features:
        keys["features"] = features
    order = [*Analysis.model_fields]
    keys["methods"] = {method.name: method.written() for method in methods}
    return as_yaml(plain({key: keys[key] for key in order if key in keys}))


def run_provenance(files: list[dict[str, Any]], analysis: str) -> dict[str, Any]:
    libraries = {name: version(name) for name in ("numpy", "numba", "scikit-learn")}
    return {
        "time": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "versions": {"mvakit": VERSION, **libraries},
        "threads": threads.count(),
        "files": files,
        "analysis": analysis,
    }


def write_run(
    folder: Path,
    figures: dict[str, Any],
    models: dict[str, Model],
    scores: pa.Table,
    files: dict[str, bytes],
) -> None:
    from mvakit.report.page import write_report  # matplotlib is slow to import

    (folder / "models").mkdir(exist_ok=True)
    for name, model in models.items():
        model.save(folder / "models" / f"{name}.mva")
    with (folder / "scores.parquet").open("wb") as file:
        pq.write_table(scores, file)
    (folder / "analysis.yaml").write_text(figures["provenance"]["analysis"], encoding="utf-8")
    (folder / "results.json").write_text(json.dumps(figures, indent=1), encoding="utf-8")
    for name, content in files.items():
        os.makedirs((folder / name).parent, exist_ok=True)
        (folder / name).write_bytes(content)
    write_report(figures, folder)
