"""An analysis from start to end: config, data, training, the task's checks, output."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mvakit.analysis.checks.spectra import describe_spectra
from mvakit.analysis.config.plots import PlotSettings, plot_style
from mvakit.analysis.data.cameras import cameras_of, pixel_files
from mvakit.analysis.data.dataset import AnalysisEvents
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.frozen import model_path
from mvakit.analysis.data.leaks import settle_leaks
from mvakit.analysis.data.loading import ReadingPlan, load_events, plan_reading
from mvakit.analysis.data.sources import input_patterns, keys_by_name
from mvakit.analysis.findings import Findings, Workplace, as_json
from mvakit.analysis.output import finished, folder
from mvakit.analysis.output.preparing import prepare_later_stages
from mvakit.analysis.output.results import Results
from mvakit.analysis.output.scores import check_column_names, score_suffixes, scores_table
from mvakit.analysis.task import PlannedAnalysis, TrainedAnalysis
from mvakit.analysis.tasks import Analysis, RunSettings, read_analysis
from mvakit.analysis.training import preflight
from mvakit.analysis.training.cameras import with_cameras
from mvakit.analysis.training.frozen import frozen_keys, frozen_results
from mvakit.analysis.training.mismodelled import with_distrust
from mvakit.analysis.training.models import fit_all, method_results, optimal_fits
from mvakit.analysis.training.optimal import MeasuresSignal, optimal_obstacle
from mvakit.analysis.training.recipes import (
    Blend,
    Optimal,
    Recipe,
    check_name,
    default_methods,
    plan_methods,
)
from mvakit.analysis.training.result import MethodResult
from mvakit.errors import Error, counted, listing, located, suggest
from mvakit.events.storage import is_local
from mvakit.interop.files import files_of_model
from mvakit.runtime.executor import open_executor
from mvakit.runtime.progress import Progress, showing
from mvakit.runtime.staging import StagingFolders, staged_run
from mvakit.runtime.steps import Steps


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
    """Train and check the methods of an analysis.

    Parameters
    ----------
    analysis : path or dict
        An analysis file, or a dict of the same keys. In a dict, a sample's `files` may be a
        DataFrame, and a method may be a scikit-learn estimator.
    output : path, optional
        The run folder. Without it, nothing is written.
    threads : int, optional
        The default is every core given to this job.
    scheduler : str or distributed.Client, optional
        Read and train on this Dask cluster.
    resume : bool, default=False
        Bring an earlier run in `output` up to date, redoing only the steps whose inputs changed.
    force : bool, default=False
        Replace an earlier run in `output`.
    progress : bool, default=False
        Show progress on standard error.
    overrides : dict, optional
        Keys to set in every sample.

    Returns
    -------
    Results
        The contents of `results.json`, the models and the out-of-fold scores.

    Examples
    --------
    >>> import numpy as np
    >>> import mvakit
    >>> label = np.arange(1000) % 2
    >>> events = {"x": np.random.default_rng(0).normal(2 * label), "label": label}
    >>> results = mvakit.train(
    ...     {"samples": [{"files": events, "label_from": "label"}], "methods": ["fisher"]}
    ... )
    >>> round(results.methods["fisher"]["auc"], 1)
    0.9
    """
    if not isinstance(analysis, Mapping | str | os.PathLike):
        raise Error(f"An analysis is a path or a dict, not a {type(analysis).__name__}.")
    target, overrides = None if output is None else Path(output), overrides or {}
    if (
        resume
        and target
        and (run := finished.run_if_up_to_date(analysis, overrides, target, progress))
    ):
        return run
    key = finished.analysis_key(analysis, overrides, target) if target else None
    with nullcontext() if isinstance(analysis, Mapping) else located(analysis):
        settings = read_analysis(analysis, overrides)
    with (
        showing(progress) as shown,
        staged_run(target, force=force, resume=resume) if target else nullcontext() as stage,
        open_executor(scheduler, threads) as executor,
    ):
        work = Workplace(executor, shown, Steps(stage.checkpoints if stage else None))
        return run_analysis(settings, finished.base_folder(analysis), target, stage, work, key)


def run_analysis(
    analysis: Analysis,
    base: Path,
    output: Path | None,
    stage: StagingFolders | None,
    work: Workplace,
    key: str | None = None,
) -> Results:
    """Paths in the analysis start from `base`. `stage` becomes the folder `output` at the end.

    `key` stands for the analysis as the user gave it, and lets `--resume` know a finished run.
    """
    corrections: list[str] = []
    while True:
        findings, settings, task = Findings(), analysis.events, analysis.task

        # The methods are checked before the events are read, so that a mistake costs no time.
        reading = plan_reading(settings, task, analysis.training, base, findings)
        patterns = [*input_patterns(reading.all_samples), *task.input_files()]
        given = analysis.training.given
        for path in filter(None, (model_path(keys, base) for keys in given.values())):
            patterns += files_of_model(path)
        patterns += pixel_files(settings)
        inputs = finished.local_files(patterns, base)
        versions = finished.file_versions(inputs)
        if stage:
            stage.protect(inputs)
        recipes, blends, left_out = _plan_methods(analysis, reading)
        cameras = cameras_of(settings, reading.inputs, base)
        recipes = [with_cameras(recipe, cameras) for recipe in recipes]
        features = reading.inputs.features
        work.progress.say(f"{counted(len(features), 'feature')}: {listing(features, 300)}")

        events, plan, files = load_events(reading, settings, task, work, findings)
        if analysis.training.methods == {}:
            break
        correction = settle_leaks(events, plan, reading, settings, task, work.steps, findings)
        if correction is None:
            break
        del events  # which are read again, with other features or another id
        work.progress.say(correction.sentence)
        corrections.append(correction.sentence)
        analysis = replace(analysis, events=correction.settings)

    plan, simulated = replace(plan, task=task.without_components()), events.simulated
    if settings.systematics and task.measures_signal and not optimal_obstacle(simulated, plan):
        recipes, blends, left_out = _plan_methods(analysis, reading, optimal=True)
    optimals = [blend for blend in blends if isinstance(blend, Optimal)]
    if optimals and (obstacle := optimal_obstacle(simulated, plan)):
        raise Error(f"methods.{optimals[0].name}: {obstacle}")
    recipes = [with_distrust(recipe, events, plan, findings) for recipe in recipes]
    frozen = frozen_results(reading, events, plan, findings)
    suffixes = score_suffixes(
        recipes, [*(blend.name for blend in blends), *frozen], simulated, task
    )
    check_column_names(suffixes, simulated, settings)
    parameters = tuple(settings.parameters)
    planned = PlannedAnalysis(
        task,
        simulated,
        list(suffixes),
        recipes,
        settings.systematics,
        parameters,
        keys_by_name(reading.samples, simulated),
        events.apart.test if events.apart else None,
    )
    task.check_planned(planned)
    preflight.check_methods(events, recipes, plan, work.executor.client is None, findings)
    for note in findings.notes:
        work.progress.say(note)

    if names := [name for name in suffixes if name not in frozen]:
        work.progress.say(f"Training {listing(names, 30)} on {len(simulated):,} events.")
    prepare = partial(prepare_later_stages, recipes, writes=stage is not None)
    fits = fit_all(simulated, events.unlabelled, recipes, blends, plan, work, prepare)
    for optimal in optimals:
        assert isinstance(task, MeasuresSignal)
        nuisances = task.nuisances(planned, events, reading.points)
        fits[optimal.name] = optimal_fits(nuisances, optimal, recipes, fits, plan, work)
    trained = frozen | method_results(events, recipes, blends, plan, fits, work.steps)

    findings.add(_evaluate(analysis, reading, events, plan, trained, work))
    findings.sentences += corrections + left_out

    # The demo's events lie in the run folder, and move with it.
    home = stage.folder if stage and base.is_relative_to(stage.folder) else output or Path()
    groups = [settings, analysis.training, task, RunSettings.model_construct(plots=analysis.plots)]
    methods = {name: frozen_keys(given[name], base, home) for name in frozen}
    learned: list[Recipe | Blend] = [*recipes, *blends]
    methods |= {one.name: one.as_keys() | one.task_keys for one in learned}
    text = folder.written_analysis(task, groups, reading, methods, base, home)
    record = folder.run_record(task, plan, simulated, findings, folder.run_provenance(files, text))
    last_steps = {name: task.score_map(events.test, method) for name, method in trained.items()}
    models = {
        name: folder.final_model(
            method.model, last_steps[name], settings, task, suffixes[name], findings.cuts.get(name)
        )
        for name, method in trained.items()
        if method.deployable and not method.frozen
    }
    models = {name: task.saved_model(m, simulated, reading.samples) for name, m in models.items()}
    models |= {name: method.model for name, method in frozen.items()}
    scores = scores_table(simulated, trained, last_steps, suffixes, settings, task)
    if stage:
        work.progress.step("Writing the report", 0, 1)
        folder.write_run(stage.folder, record, models, scores, findings.files, work.steps)
        work.progress.step("Writing the report", 1, 1)
        if all(map(is_local, patterns)):
            written = (path for path in stage.folder.rglob("*") if path.is_file())
            outputs, n_fits = (
                finished.file_versions(written, stage.folder),
                len(recipes) * plan.n_folds,
            )
            work.steps.save(
                key, finished.Finished(list(map(str, patterns)), versions, outputs, n_fits)
            )
        work.steps.remove_unused()
    return Results(record, models, scores, output)


def _plan_methods(
    analysis: Analysis, reading: ReadingPlan, optimal: bool = False
) -> tuple[list[Recipe], list[Blend], list[str]]:
    """Also a sentence on each default method that must stay out.

    Whether `optimal` is among the defaults is known only once the events are read.
    """
    task, training, features = analysis.task, analysis.training, reading.default_features
    methods, left_out = training.trained, list[str]()
    for frozen in reading.frozen:
        with located(f"methods.{frozen.name}"):
            check_name(frozen.name, training.given)
    if methods is None:
        methods, left_out = default_methods(task, features, reading.inputs, optimal)
    parameters = tuple(analysis.events.parameters)
    recipes, blends = plan_methods(
        task, methods, training.negative_weights, features, parameters, reading.inputs
    )
    for recipe in recipes:
        with located(f"methods.{recipe.name}"):
            task.check_recipe(recipe)
    return recipes, blends, left_out


def _evaluate(
    analysis: Analysis,
    reading: ReadingPlan,
    events: AnalysisEvents,
    plan: FoldPlan,
    methods: dict[str, MethodResult],
    work: Workplace,
) -> Findings:
    """The task's checks, and then what the plots of the variables need."""
    settings, task, plots = analysis.events, analysis.task, analysis.plots
    run = TrainedAnalysis(
        task=task.without_components(),
        plan=plan,
        events=events.test,
        all_events=events.simulated,
        recorded=events.recorded,
        unlabelled=events.unlabelled,
        methods=methods,
        samples=reading.samples,
        blind_region=reading.blind_region,
        signal=task.signal_class(events.simulated),
        chosen_bins=settings.chosen_bins,
        parameters=tuple(settings.parameters),
        parameter_points=reading.points,
        systematics=settings.systematics,
        variations=events.variations,
        work=work,
    )
    if (apart := events.apart) and len(apart.test):
        run = replace(run, apart=run.on_other_events(apart.test, apart.recorded, apart.variations))
    run = run.in_groups() if settings.group else run
    findings = task.evaluate(run)
    if style := plot_style(plots, settings.named_columns):
        findings.results["plot_style"] = style
    if plots:
        _check_plotted_names(plots, run, findings)
    described = [*style.get("columns", {}), *settings.chosen_bins]
    spectra = partial(
        describe_spectra, as_json(findings.results.get("cut")), described, bool(plots)
    )
    findings.add(
        replace(run, ranking=(findings.results["leading"], *methods), apart=None).result_of(spectra)
    )
    return findings


def _check_plotted_names(plots: PlotSettings, run: TrainedAnalysis, findings: Findings) -> None:
    samples, classes = run.sample_keys, run.events.classes
    processes = list(dict.fromkeys(keys.process or name for name, keys in samples.items()))
    mixed = [f"{process}_{name}" for process in processes for name in classes]
    categories = [
        c["category"] or "" for c in findings.results.get("fit", {}).get("channels", {}).values()
    ]
    titled = [*processes, *samples, *classes, *run.methods, *categories, *run.systematics]
    for key, given, known in (
        ("legend", plots.legend, titled),
        ("colours", plots.colours, [*processes, *classes]),
    ):
        for name in (name for name in given if name not in known + mixed):
            advice = suggest(name, known)
            findings.warn("unused_key", f"plots.{key}: {name!r} is no sample or class. {advice}")
