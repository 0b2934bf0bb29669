"""The contents of a run folder."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mvakit.analysis.config.analysis_file import as_yaml
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.sample_names import listed_name
from mvakit.analysis.config.values import Options, Settings
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.loading import ReadingPlan
from mvakit.analysis.data.sources import with_paths_from
from mvakit.analysis.findings import Findings, as_json
from mvakit.analysis.task import Task
from mvakit.errors import Error, counted
from mvakit.model.contents import Grouping, StoredCuts
from mvakit.model.definitions import trace
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.records.inputs import FileRecord, ProvenanceRecord
from mvakit.records.run import FORMAT, RunRecord
from mvakit.runtime import threads
from mvakit.runtime.steps import Steps
from mvakit.version import VERSION


def written_analysis(
    task: Task,
    groups: list[Settings],
    reading: ReadingPlan,
    methods: dict[str, Options],
    base: Path,
    output: Path,
) -> str:
    """The analysis with its defaults filled in, and its paths relative to the run folder."""
    samples = {listed_name(s.name, s.keys): s.as_keys(base, output) for s in reading.samples}
    keys: Any = {"task": task.name, "samples": list(samples.values())}
    for group in groups:
        keys |= group.model_dump(exclude={"samples", "methods"}, exclude_none=True)
    for systematic in keys["systematics"].values():
        for side in (systematic.get(name, {}) for name in ("up", "down")):
            if samples := side.get("samples"):
                side["samples"] = {n: with_paths_from(output, k, base) for n, k in samples.items()}
    for column in keys["define"].values():
        if "pixels" in column:
            moved: Any = with_paths_from(output, {"files": column["pixels"]}, base)
            column["pixels"] = moved["files"][0]
    if reading.default_features:
        keys["features"] = reading.default_features
    keys["methods"] = methods or []
    return as_yaml(as_json({key: value for key, value in keys.items() if value != {}}))


def run_provenance(files: list[FileRecord], analysis: str) -> ProvenanceRecord:
    libraries = {name: version(name) for name in ("numpy", "numba", "scikit-learn")}
    return {
        "time": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "versions": {"mvakit": VERSION, **libraries},
        "threads": threads.count(),
        "files": files,
        "analysis": analysis,
    }


def run_record(
    task: Task,
    plan: FoldPlan,
    events: Dataset,
    findings: Findings,
    provenance: ProvenanceRecord,
) -> RunRecord:
    """The contents of `results.json`."""
    width = len(events.inputs.features)
    sizes = [
        f"{np.count_nonzero(events.weight):,} events",
        counted(width, "feature"),
        "one split"
        if plan.split
        else f"{plan.blocks.n_tested if plan.blocks else plan.n_folds} folds",
    ]
    if all(method["method"] == "frozen" for method in findings.methods.values()):
        sizes[1:] = ["no training"]
    record: RunRecord = {
        "format": FORMAT
        if {"fit", "points"} & findings.results.keys() or not findings.methods
        else 1,
        "best": findings.results["best"],
        "task": task.name,
        "title": task.title(events),
        "subtitle": " · ".join(sizes),
        "verdict": findings.opening + findings.sentences,
        "warnings": findings.warnings,
        "notes": findings.notes,
        "classes": list(events.classes),
        "target": task.model_dump(include={"target"}).get("target"),
        "methods": findings.methods,
        **findings.results,
        "provenance": provenance,
    }
    return as_json(record)


def write_run(
    folder: Path,
    record: RunRecord,
    models: dict[str, Model],
    scores: pa.Table,
    files: dict[str, bytes],
    steps: Steps,
) -> None:
    from mvakit.report.page import write_report  # matplotlib is slow to import

    (folder / "models").mkdir(exist_ok=True)
    for name, model in models.items():
        model.save(folder / "models" / f"{name}.mva")
    with (folder / "scores.parquet").open("wb") as file:
        pq.write_table(scores, file)
    (folder / "analysis.yaml").write_text(record["provenance"]["analysis"], encoding="utf-8")
    (folder / "results.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
    for name, content in files.items():
        if not (path := (folder / name).resolve()).is_relative_to(folder):
            raise Error(f"The earlier run is damaged, for it names {name!r}. Use --force.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    write_report(record, folder, steps)


def final_model(
    model: Model,
    last_step: Predictor | None,
    settings: EventSettings,
    task: Task,
    suffixes: list[str],
    cuts: StoredCuts | None,
) -> Model:
    """With the task's last step, the grouping, the cuts, and only the definitions it needs."""
    if last_step:
        predictors = tuple(chain(predictor, last_step) for predictor in model.predictors)
        model = replace(model, predictors=predictors, score_kind="value", labels=())
    if tuple(suffixes) != model.output_suffixes:
        model = replace(model, suffixes=tuple(suffixes))
    if settings.group:
        grouping = Grouping(settings.group.weight or "", task.logarithmic, task.combination)
        model = replace(model, grouping=grouping)
    model = replace(model, cuts=cuts)
    inputs = model.inputs
    texts = [*inputs.texts_of(inputs.features), *model.expressions_beside_features]
    definitions, columns = trace(inputs.definitions, texts)
    used = {*columns, *dict(definitions)}
    titled = {n: c for n, c in settings.named_columns.items() if n in used and (c.title or c.unit)}
    titles = {name: column.axis_title(name) for name, column in titled.items()}
    return replace(model, inputs=replace(inputs, definitions=definitions, titles=titles))
