"""Each method's out-of-fold figures, the best among them, and the first words of the verdict."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from mvakit.analysis.dataset import Dataset
from mvakit.analysis.figures.classes import many_classes, two_classes
from mvakit.analysis.figures.first_fold import overtraining, permutation_importance
from mvakit.analysis.figures.regression import regression
from mvakit.analysis.figures.unlabelled import anomalies, clusters
from mvakit.analysis.metric import metric
from mvakit.analysis.outcome import Findings, MethodOutcome
from mvakit.analysis.scheme import TRAINED_ON, Scheme
from mvakit.analysis.training import Trained
from mvakit.arrays import Float64
from mvakit.errors import Error
from mvakit.model.model import Model
from mvakit.report.summary import headline, overtraining_sentence, overtraining_warning

_TIMED_EVENTS, _TIMINGS, _TIMING_SECONDS = 2000, 7, 0.2


def scores_of(model: Model, events: Dataset) -> Float64:
    """By the route that `apply` takes, so with the same bits."""
    ids = events.event_id if len(model.predictors) > 1 else None
    scores = model.score_matrix(events.matrix(model.inputs.features), ids)
    return scores[:, 0] if model.n_outputs == 1 else scores


def out_of_fold(name: str, model: Model, events: Dataset) -> Float64:
    scores = scores_of(model, events)
    if failed := np.count_nonzero(~np.isfinite(scores)):
        raise Error(f"Method {name!r} gave {failed} scores that are not finite. Check its options.")
    scores[events.fold == TRAINED_ON] = np.nan
    return scores


def tested_events(events: Dataset) -> tuple[Dataset, Any]:
    """The events that figures are quoted on, at the full yields, and their rows."""
    rows = (events.fold != TRAINED_ON) & (events.weight != 0)
    if rows.all():
        return events, slice(None)
    tested = events.take(rows)
    if not (events.fold == TRAINED_ON).any():
        return tested, rows
    group, own = (e.y if e.classes else np.zeros(len(e), int) for e in (events, tested))
    scale = np.bincount(group, events.weight) / np.bincount(own, tested.weight)
    return replace(tested, weight=tested.weight * scale[own]), rows


def scoring_times(trained: dict[str, Trained], events: Dataset) -> dict[str, float]:
    """Microseconds an event. A blend costs what the members that each fold keeps do."""
    times = {
        name: _timed(method.model, events) for name, method in trained.items() if method.recipe
    }
    for name in trained.keys() - times:
        shares = trained[name].facts["blend"].items()
        times[name] = sum(times[member] * float(np.mean(share > 0)) for member, share in shares)
    return times


def _timed(model: Model, events: Dataset) -> float:
    """The best of a few tries, since other work on the machine only ever adds time."""
    x = events.matrix(model.inputs.features, np.arange(_TIMED_EVENTS) % len(events))
    tries: list[float] = []
    while len(tries) < _TIMINGS and sum(tries) < _TIMING_SECONDS:
        start = time.perf_counter()
        model.predictors[0].score(x)
        tries.append(time.perf_counter() - start)
    return min(tries) * 1e6 / len(x)


def method_outcome(
    trained: Trained, scores: Float64, microseconds: float, recorded: Dataset | None
) -> MethodOutcome:
    model = trained.model
    return MethodOutcome(
        scores,
        model.score_kind,
        trained.features,
        trained.deployable,
        trained.facts["training_seconds"],
        microseconds,
        trained.recipe.decorrelate if trained.recipe else None,
        None if recorded is None else scores_of(model, recorded),
    )


def performance(
    events: Dataset,
    tested: Dataset,
    scheme: Scheme,
    trained: dict[str, Trained],
    outcomes: dict[str, MethodOutcome],
) -> Findings:
    findings = Findings()
    supervised = scheme.task in ("classification", "regression")
    for name, outcome in outcomes.items():
        figures = findings.methods[name] = {
            **_figures(tested, scheme.task, outcome, trained[name].model),
            "score_kind": outcome.score_kind,
            "features": outcome.features,
            "deployable": outcome.deployable,
            "scoring_microseconds": outcome.scoring_microseconds,
            **trained[name].facts,
        }
        if supervised and (check := overtraining(events, scheme, trained[name])):
            figures["overtraining"] = check
    best = _best({n: f for n, f in findings.methods.items() if f["deployable"]})
    leading = best or _best(findings.methods) or ""
    figures = findings.methods[leading]
    findings.results |= {"best": best, "leading": leading}
    findings.sentences.append(headline(leading, findings.methods, scheme.task))
    if "overtraining" in figures:
        figures["permutation"] = permutation_importance(events, scheme, trained[leading])
    return findings


def judge_overtraining(findings: Findings) -> None:
    checked = {n: f for n, f in findings.methods.items() if "overtraining" in f}
    if strong := {n: f for n, f in checked.items() if f["overtraining"]["level"] == "strong"}:
        findings.warn("overtraining", overtraining_warning(strong))
    if (name := findings.results["leading"]) in checked.keys() - strong:
        findings.sentences.append(overtraining_sentence(name, checked[name]))


def _figures(events: Dataset, task: str, outcome: MethodOutcome, model: Model) -> dict[str, Any]:
    n_classes = len(events.classes)
    if task == "clustering":
        return clusters(events, outcome, model)
    if task == "anomaly" and not n_classes:
        return anomalies(events, outcome)
    value, error = metric(events.y, outcome.scores, events.weight, n_classes)
    if task == "regression":
        return {"rmse": value, "rmse_error": error, **regression(events, outcome)}
    figures = (two_classes if n_classes == 2 else many_classes)(events, outcome)
    unusual = anomalies(events, outcome) if task == "anomaly" else {}
    return {"auc": value, "auc_error": error, **figures, **unusual}


def _best(methods: dict[str, dict[str, Any]]) -> str | None:
    """Without labels an anomaly score cannot be ranked, and the first is taken."""

    def merit(name: str) -> float:
        figures = methods[name]
        return figures.get("auc", figures.get("silhouette", -figures.get("rmse", 0.0)))

    return max(methods, key=merit, default=None)
