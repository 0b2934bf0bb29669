"""A regression of several targets, checked one target at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mvakit.analysis.data.columns import GIVEN_TARGET
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import Task, TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.predictors.compose import chain
from mvakit.predictors.transforms import Columns
from mvakit.records.method import MethodRecord

# The keys of a method's record, and of the run's, that are the same for all targets.
_OF_THE_METHOD = (
    *("method", "score_kind", "features", "columns", "deployable", "details", "blend"),
    *("training_seconds", "scoring_microseconds", "negative_weights", "transform"),
    *("constructed", "construction"),
)


def for_target(run: TrainedAnalysis, target: int, task: Task) -> TrainedAnalysis:
    """The run as if its models gave only the estimate of this target."""
    n_targets = len(run.task.targets)

    def narrowed(events: Dataset) -> Dataset:
        if events.y.ndim == 1:
            return events
        if GIVEN_TARGET in events.columns:
            events = events.with_column(GIVEN_TARGET, events.columns[GIVEN_TARGET][:, target])
        return replace(events, y=events.y[:, target])

    return replace(
        run,
        plan=replace(run.plan, task=task),
        task=task,
        events=narrowed(run.events),
        all_events=narrowed(run.all_events),
        methods={name: _estimate_of(m, target, n_targets) for name, m in run.methods.items()},
        rows=run.rows and for_target(run.rows, target, task),
    )


def _estimate_of(method: MethodResult, target: int, n_targets: int) -> MethodResult:
    model = method.model
    if model.n_outputs == 1:
        return method
    pick = Columns(model.n_outputs, np.array([target]))
    predictors = tuple(chain(predictor, pick) for predictor in model.predictors)
    has_interval = model.n_outputs > n_targets
    recorded = method.recorded_scores
    return replace(
        method,
        model=replace(model, predictors=predictors, suffixes=()),
        all_scores=method.all_scores[:, target],
        scores=method.scores[:, target],
        recorded_scores=None if recorded is None else recorded[:, target],
        interval=method.scores[:, target + n_targets :: n_targets] if has_interval else None,
    )


def combine_targets(
    runs: dict[str, TrainedAnalysis], evaluate: Callable[[TrainedAnalysis], Findings]
) -> Findings:
    """Methods are ranked by the geometric mean of their RMSEs, which no target's unit affects."""
    first = next(iter(runs.values()))
    if len(runs) == 1:
        return evaluate(first)
    records: dict[str, MethodRecord] = {}
    for name in first.methods:
        each = [run.performance[name] for run in runs.values()]
        rmse = float(np.prod([record["rmse"] ** (1 / len(each)) for record in each]))
        relative_errors = [record["rmse_error"] / (record["rmse"] or 1.0) for record in each]
        records[name] = {"rmse": rmse, "rmse_error": rmse * float(np.mean(relative_errors))}
    ranking = tuple(sorted(records, key=lambda name: records[name]["rmse"]))
    combined = Findings(methods=records)
    for target, run in runs.items():
        findings = evaluate(replace(run, ranking=ranking))
        combined.results = findings.results | combined.results
        combined.sentences += [f"{target}: {sentence}" for sentence in findings.sentences]
        combined.warnings += [w for w in findings.warnings if w not in combined.warnings]
        for name, record in findings.methods.items():
            shared = {key: record.pop(key) for key in _OF_THE_METHOD if key in record}  # type: ignore[misc]
            records[name] |= shared  # type: ignore[typeddict-item]
            records[name].setdefault("targets", {})[target] = record
    combined.results.pop("comparison", None)  # which is that of one target
    return combined
