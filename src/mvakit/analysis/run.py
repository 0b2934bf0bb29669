"""An analysis from start to end."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mvakit.analysis import folder
from mvakit.analysis.analysis_file import read_keys, validated
from mvakit.analysis.checkpoints import Checkpoints
from mvakit.analysis.figures.inputs import describe_inputs
from mvakit.analysis.figures.performance import (
    judge_overtraining,
    method_outcome,
    out_of_fold,
    performance,
    scoring_times,
    tested_events,
)
from mvakit.analysis.outcome import Findings, Outcome
from mvakit.analysis.prepare import Prepared, prepare
from mvakit.analysis.results import Results, plain
from mvakit.analysis.settings import Analysis
from mvakit.analysis.studies import run_studies
from mvakit.analysis.training import Trained, assemble, fit_all
from mvakit.analysis.verdict.judge import judge
from mvakit.arrays import Float64
from mvakit.errors import Error, located
from mvakit.executor import Executor, open_executor
from mvakit.progress import Progress, showing
from mvakit.staging import Stage, staged_run


def train(
    analysis: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str] | None = None,
    *,
    threads: int | None = None,
    scheduler: Any = None,
    resume: bool = False,
    force: bool = False,
    progress: bool | Progress = False,
    overrides: Mapping[str, Any] | None = None,
) -> Results:
    """Train and check the methods of an analysis, and write the run folder `output`, if given.

    `analysis` is the path of an analysis file, or a dict of the same keys, in which a sample's
    `files` may be a DataFrame and a method a scikit-learn estimator. `scheduler` is the address
    of a Dask scheduler, or a client. `resume` keeps the fits of an earlier attempt whose inputs
    are unchanged, and `force` replaces an earlier run. `overrides` sets keys of every sample.
    """
    settings, base = _settings(analysis, overrides or {})
    target = None if output is None else Path(output)
    with (
        showing(progress) as shown,
        staged_run(target, force=force, resume=resume) if target else nullcontext() as stage,
        open_executor(scheduler, threads) as executor,
    ):
        return run(settings, base, target, stage, executor, shown)


def _settings(analysis: Any, overrides: Mapping[str, Any]) -> tuple[Analysis, Path]:
    if not isinstance(analysis, Mapping | str | os.PathLike):
        raise Error(f"An analysis is a path or a dict, not a {type(analysis).__name__}.")
    with nullcontext() if isinstance(analysis, Mapping) else located(analysis):
        keys = dict(analysis) if isinstance(analysis, Mapping) else read_keys(Path(analysis))
        if overrides and (samples := keys.get("samples")):
            listed = samples if isinstance(samples, list) else [samples]
            keys["samples"] = [s | dict(overrides) if isinstance(s, dict) else s for s in listed]
        return validated(keys), Path() if isinstance(analysis, Mapping) else Path(analysis).parent


def run(
    settings: Analysis,
    base: Path,
    output: Path | None,
    stage: Stage | None,
    executor: Executor,
    progress: Progress,
) -> Results:
    findings = Findings()
    ready = prepare(settings, base, executor, progress, findings)
    events, scheme, recipes = ready.events, ready.scheme, ready.recipes
    checkpoints = Checkpoints(stage.checkpoints if stage else None, events, scheme)
    fits = fit_all(events, recipes, ready.blends, scheme, executor, checkpoints, progress)
    trained = assemble(events, recipes, ready.blends, scheme, fits)
    progress.step("Checking", 0, 1)
    scores = {name: out_of_fold(name, method.model, events) for name, method in trained.items()}
    _evaluate(settings, ready, trained, scores, findings)
    progress.step("Checking", 1, 1)
    findings.add(
        run_studies(settings.studies, events, scheme, recipes, trained, executor, progress)
    )

    # The demo's events lie in the run folder, and move with it.
    home = stage.folder if stage and base.is_relative_to(stage.folder) else output or Path()

    text = folder.written_analysis(
        settings, ready.samples, ready.features, [*recipes, *ready.blends], base, home
    )
    figures = _figures(settings, ready, findings, folder.run_provenance(ready.files, text))
    models = {name: method.model for name, method in trained.items() if method.deployable}
    table = folder.scores_table(events, scores, settings.task)
    if stage:
        progress.step("Writing the report", 0, 1)
        folder.write_run(stage.folder, figures, models, table, findings.files)
        progress.step("Writing the report", 1, 1)
    return Results(figures, models, table, output)


def _evaluate(
    settings: Analysis,
    ready: Prepared,
    trained: dict[str, Trained],
    scores: dict[str, Float64],
    findings: Findings,
) -> None:
    events, recorded = ready.events, ready.recorded
    tested, rows = tested_events(events)
    times = scoring_times(trained, tested)
    outcomes = {
        n: method_outcome(t, scores[n][rows], times[n], recorded) for n, t in trained.items()
    }
    findings.add(describe_inputs(events))
    findings.add(performance(events, tested, ready.scheme, trained, outcomes))
    outcome = Outcome(
        settings,
        tested,
        outcomes,
        findings.results["best"],
        recorded,
        ready.blinded_recorded,
        None if ready.blinded is None else ready.blinded[rows],
        replace(events, fold=events.fold + 1) if settings.split else None,
    )
    findings.add(judge(outcome))
    judge_overtraining(findings)
    findings.sentences += ready.left_out


def _figures(
    settings: Analysis, ready: Prepared, findings: Findings, provenance: dict[str, Any]
) -> dict[str, Any]:
    events, classes = ready.events, ready.events.classes
    titles = {
        "classification": f"{classes[1]} against {classes[0]}"
        if len(classes) == 2
        else f"{len(classes)} classes",
        "regression": f"Estimating {settings.target}",
        "anomaly": "Anomaly search",
        "clustering": "Clustering",
    }
    width = len(events.inputs.features)
    sizes = f"{np.count_nonzero(events.weight):,} events · {width} feature{'s' * (width > 1)}"
    return plain(
        {
            "format": folder.FORMAT,
            "best": findings.results["best"],
            "task": settings.task,
            "title": titles[settings.task],
            "subtitle": f"{sizes} · {f'{settings.folds} folds' if settings.folds else 'one split'}",
            "verdict": findings.sentences,
            "warnings": findings.warnings,
            "notes": findings.notes,
            "classes": classes,
            "target": settings.target,
            "methods": findings.methods,
            **findings.results,
            "provenance": provenance,
        }
    )
