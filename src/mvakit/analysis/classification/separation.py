"""How well a score tells classes apart."""

import numpy as np

from mvakit.analysis.checks.performance import UNSEEN, subject_for
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Array, Float64, Int64
from mvakit.records.classification import ClassMetrics, RocRecord, WorkingPoint
from mvakit.records.method import MethodRecord
from mvakit.report.wording import measured, percent
from mvakit.stats import roc_auc, roc_curve
from mvakit.stats.depletion import tail_weight
from mvakit.stats.events import binned_variance, numbered, select
from mvakit.stats.metrics import Auc, balanced
from mvakit.stats.roc import signal_efficiencies
from mvakit.stats.weighted import error_of, mean_with_error

BACKGROUND_EFFICIENCIES = (0.01, 0.02, 0.05, 0.1, 0.2)
_ROC_GRID = np.unique(np.concatenate([np.geomspace(1e-8, 1, 161), np.linspace(0, 1, 101)]))


def separation(
    events: Dataset, method: MethodResult, working_points: tuple[float, ...] = ()
) -> MethodRecord:
    """`working_points` are the background efficiencies to quote, in place of the usual ones."""
    n_classes = len(events.classes)
    auc = Auc(n_classes).estimate(events.y, method.scores, events.weight, events.cluster)
    details = (
        _two_classes(events, method, working_points or BACKGROUND_EFFICIENCIES)
        if n_classes == 2
        else _many_classes(events, method)
    )
    return {"auc": auc.value, "auc_error": auc.error, **details}


def _two_classes(events: Dataset, method: MethodResult, levels: tuple[float, ...]) -> MethodRecord:
    y, w, scores = events.y, events.weight, method.scores
    signal, background = w[y == 1].sum(), w[y == 0].sum()
    ratio_error = error_of(np.where(y == 1, w / signal, -w / background), events.cluster)
    # The background's efficiency is known no better than to one event of its heaviest sample.
    samples = ((y == 0) & (events.sample == k) for k in np.unique(events.sample[y == 0]))
    heaviest = max(tail_weight(scores[k], w[k], select(events.cluster, k)) for k in samples)
    found = signal_efficiencies(y, scores, w, levels, events.cluster, heaviest / background)
    points: list[WorkingPoint] = []
    for passing, (efficiency, error) in zip(levels, found, strict=True):
        s, b = efficiency * signal, passing * background
        points.append(
            {
                "background_efficiency": passing,
                "signal_efficiency": efficiency,
                "signal_efficiency_error": error,
                "purity": s / (s + b),
                "purity_error": b * np.hypot(signal * error, s * ratio_error) / (s + b) ** 2,
            }
        )
    record: MethodRecord = {"roc": _roc(y, scores, w), "working_points": points}
    if method.score_kind == "probability":
        record |= _confusion(y, (scores >= 0.5).astype(int), w, 2, events.cluster)
    return record


def _many_classes(events: Dataset, method: MethodResult) -> MethodRecord:
    y, scores, n_classes = events.y, method.scores, len(events.classes)
    w, cluster = balanced(y, events.weight), events.cluster
    chosen = scores.argmax(axis=1)
    by_class: dict[str, ClassMetrics] = {}
    for k, name in enumerate(events.classes):
        true, picked = y == k, chosen == k
        # F1 is the share of hits among the true and the picked events taken together.
        both = w * (true.astype(int) + picked)
        auc = roc_auc(true, scores[:, k], w, event_id=cluster)
        f1 = mean_with_error(true & picked, both, cluster)
        precision = mean_with_error(true[picked], w[picked], select(cluster, picked))
        recall = mean_with_error(picked[true], w[true], select(cluster, true))
        by_class[name] = {
            "auc": auc.value,
            "auc_error": auc.error,
            "precision": precision.value,
            "precision_error": precision.error,
            "recall": recall.value,
            "recall_error": recall.error,
            "f1": f1.value,
            "f1_error": f1.error,
            "roc": _roc(true, scores[:, k], w),
        }
    return {"by_class": by_class, **_confusion(y, chosen, w, n_classes, cluster)}


def _confusion(
    y: Array, chosen: Array, w: Float64, n_classes: int, cluster: Int64 | None
) -> MethodRecord:
    """Rows are true classes, and each sums to 1."""
    w = balanced(y, w)
    cells = y * n_classes + chosen
    share, square, with_class = (
        sums.reshape(n_classes, -1)
        for sums in (
            np.bincount(cells, w, n_classes**2),
            binned_variance(cells, w, n_classes**2, cluster),
            np.bincount(cells, w * _event_total(y, w, n_classes, cluster), n_classes**2),
        )
    )
    # That of a ratio: `with_class` is the covariance of a cell with its class's total.
    variance = square - 2 * share * with_class + share**2 * with_class.sum(axis=1, keepdims=True)
    accuracy = mean_with_error(chosen == y, w, cluster)
    return {
        "confusion": share,
        "confusion_error": np.sqrt(variance.clip(0)),
        "accuracy": accuracy.value,
        "accuracy_error": accuracy.error,
    }


def _event_total(y: Array, w: Float64, n_classes: int, cluster: Int64 | None) -> Float64:
    """For each row, the weight of all the rows that share its event and its class."""
    if cluster is None:
        return w
    group = numbered(cluster * n_classes + y)
    return np.bincount(group, w).astype(float)[group]


def _roc(y: Array, scores: Float64, w: Float64) -> RocRecord:
    """Some hundreds of the curve's own points, dense where little background passes."""
    curve = roc_curve(y, scores, w)
    last = len(curve.signal) - 1
    picks = [np.searchsorted(np.maximum.accumulate(v), _ROC_GRID) for v in curve[:2]]
    rows = np.unique(np.concatenate([*picks, picks[0] - 1, [last]]).clip(0, last))
    return {"background": curve.background[rows].round(10), "signal": curve.signal[rows].round(6)}


def separation_headline(name: str, methods: dict[str, MethodRecord]) -> str:
    record = methods[name]
    subject, auc = subject_for(name, methods), measured(record["auc"], record["auc_error"])
    if "working_points" in record:
        point = record["working_points"][0]
        kept = percent(point["signal_efficiency"], point["signal_efficiency_error"])
        return (
            f"{subject} reaches an AUC of {auc} {UNSEEN}. It keeps {kept} of the signal where "
            f"{percent(point['background_efficiency'])} of the background passes."
        )
    return (
        f"{subject} reaches a mean AUC of {auc} {UNSEEN}, and picks the right class for "
        f"{percent(record['accuracy'], record['accuracy_error'])} of them, at equal class totals."
    )
