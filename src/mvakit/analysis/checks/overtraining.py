"""The first fold's model on its training events, against the same model on its held-out events.

Only one fold is used, because pooling the folds would count each event on both sides.
"""

import numpy as np

from mvakit.analysis.checks.bins import display_edges, normalised_histogram
from mvakit.analysis.data.dataset import thinned
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Array, Float64, Int64
from mvakit.records.training import OvertrainingGroup, OvertrainingRecord
from mvakit.report.wording import measured
from mvakit.stats import ks_test
from mvakit.stats.events import select
from mvakit.stats.metrics import Metric, balanced

_SIGNIFICANT_P, _SIGNIFICANT_GAP = 0.01, 3.0
# A gap is large if new events lose this share of the training events' gain over chance, or if
# 1 − AUC or the mean square error is this many times as large on them.
_LOST_SHARE, _AUC_FACTOR, _SQUARE_ERROR_FACTOR = 0.15, 5.0, 3.0
_MOST_EVENTS = 100_000


def check_overtraining(run: TrainedAnalysis) -> Findings:
    findings = Findings()
    found = {name: _overtraining(run, m) for name, m in run.methods.items() if not m.frozen}
    records = {name: record for name, record in found.items() if record}
    for name, record in records.items():
        findings.methods[name] = {"overtraining": record}
    if strong := {name: record for name, record in records.items() if record["level"] == "strong"}:
        findings.warn("overtraining", _warning(strong, run.metric.name))
    if (name := run.leading) in records.keys() - strong:
        is_large = _is_large(run, records[name]["training"], records[name]["held_out"])
        findings.sentences.append(_sentence(name, records[name], run.metric.name, is_large))
    return findings


def _overtraining(run: TrainedAnalysis, method: MethodResult) -> OvertrainingRecord | None:
    events, plan, metric = run.all_events, run.plan, run.metric
    sides = []
    for rows in (plan.training_rows(events, 0), plan.held_out_rows(events, 0)):
        rows = thinned(rows, _MOST_EVENTS)
        y, w = events.y[rows], events.weight[rows]
        if not metric.is_defined(y, w):
            return None
        x = events.matrix(method.model.inputs.features, rows)
        sides.append((y, method.model.predictors[0].score(x), w, select(events.cluster, rows)))
    training, held_out = (metric.estimate(*side) for side in sides)
    gap = metric.gain(training.value, held_out.value)
    gap_error = float(np.hypot(training.error, held_out.error))
    seen, unseen = (_compared(events.classes, metric, *side) for side in sides)
    edges = (
        np.linspace(0, 1, 26)
        if events.classes
        else display_edges(*unseen["residual"][:2], 25, 0.02)
    )
    groups: dict[str, OvertrainingGroup] = {}
    for name in seen:
        (a, weight_a, ids_a), (b, weight_b, ids_b) = seen[name], unseen[name]
        test = ks_test(a, b, weight_a, weight_b, event_id_a=ids_a, event_id_b=ids_b)
        groups[name] = {
            "statistic": test.statistic,
            "pvalue": test.pvalue,
            "training": normalised_histogram(a, weight_a, edges, ids_a),
            "held_out": normalised_histogram(b, weight_b, edges, ids_b),
        }
    pvalue = min(min(group["pvalue"] for group in groups.values()) * len(groups), 1.0)
    level = "none"
    if gap > _SIGNIFICANT_GAP * gap_error or (pvalue < _SIGNIFICANT_P and gap > 0):
        level = "strong" if _is_large(run, training.value, held_out.value) else "mild"
    return {
        "level": level,
        "metric": metric.name,
        "pvalue": pvalue,
        "training": training.value,
        "held_out": held_out.value,
        "gap": gap,
        "gap_error": gap_error,
        "edges": edges,
        "groups": groups,
    }


def _is_large(run: TrainedAnalysis, training: float, held_out: float) -> bool:
    """Whether the gap between these two values of the metric would matter."""
    metric, events = run.metric, run.events
    gain = metric.gain(training, metric.chance(events.y, events.weight))
    factor = _AUC_FACTOR if events.classes else _SQUARE_ERROR_FACTOR
    loses_much = metric.gain(training, held_out) > _LOST_SHARE * abs(gain)
    return loses_much or metric.shortfall(held_out) > factor * metric.shortfall(training)


def _compared(
    classes: tuple[str, ...],
    metric: Metric,
    y: Array,
    scores: Float64,
    w: Float64,
    cluster: Int64 | None,
) -> dict[str, tuple[Float64, Float64, Int64 | None]]:
    """The values whose distribution training should not have changed; their weights and events."""
    if len(classes) == 2:
        return {
            name: (scores[y == k, 0], w[y == k], select(cluster, y == k))
            for k, name in enumerate(classes)
        }
    if classes:
        return {"all classes": (scores[np.arange(len(y)), y], balanced(y, w), cluster)}
    return {"residual": (metric.residuals(y, scores), w, cluster)}


def _sentence(name: str, record: OvertrainingRecord, metric: str, is_large: bool) -> str:
    gap = _gap(record, metric)
    if record["level"] == "mild":
        return (
            f"{name} is mildly overtrained {gap}. That is usual, and biases nothing here, as no "
            "event is scored by a model that trained on it."
        )
    if is_large:
        return f"The events are too few to tell whether {name} is overtrained {gap}."
    return f"{name} is not overtrained: it does about as well on new events as on its own {gap}."


def _warning(methods: dict[str, OvertrainingRecord], metric: str) -> str:
    named = ", ".join(f"{name} {_gap(record, metric)}" for name, record in methods.items())
    return (
        f"Strongly overtrained: {named}. The quoted results are out of fold and stay valid; a "
        "simpler model or more events may do better."
    )


def _gap(record: OvertrainingRecord, metric: str) -> str:
    chance = f"p = {record['pvalue']:.2g}" if record["pvalue"] >= 0.001 else "p < 0.001"
    return f"(gap in {metric} {measured(record['gap'], record['gap_error'])}, KS {chance})"
