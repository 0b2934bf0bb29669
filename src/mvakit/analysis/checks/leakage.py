"""Leakage: ways in which a method can learn the answer that will not work on real data."""

from collections.abc import Iterator

import numpy as np

from mvakit.analysis.checks.near_copies import id_column, near_copy_share
from mvakit.analysis.data.copies import (
    RARE_BY_CHANCE,
    has_fine_feature,
    identical_rows,
    most_copies,
    shuffled_features,
)
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import listing
from mvakit.expressions import quote
from mvakit.report.wording import percent
from mvakit.stats.events import numbered, select
from mvakit.stats.information import discretise
from mvakit.stats.metrics import balanced
from mvakit.stats.weighted import correlation, distinct, effective_size, mid_ranks

_GIVEN_AWAY = 0.99  # the AUC of one feature alone
_SAME_ORDER = 0.999  # the rank correlation of one feature with the target
_REPEATED = 0.02  # the share of events with a twin, below which no result moves much
_SAMPLE = 20_000
_LEAST = 10  # events in a bin, and effective events in a class


def check_leakage(run: TrainedAnalysis) -> Findings:
    findings = Findings()
    events = _subsample(run.events)
    trained = {name for method in run.methods.values() for name in method.features}
    features = {name: values for name, values in events.scalars().items() if name in trained}
    for message in _weight_or_id_features(run, events, features):
        findings.warn("leakage", message)
    power = _single_feature_power(events, features, run.task.supervised)
    limit = _GIVEN_AWAY if events.classes else _SAME_ORDER
    if revealing := sorted((n for n in power if power[n] >= limit), key=lambda n: -power[n]):
        answer, measure = ("label", "AUC") if events.classes else ("target", "rank correlation")
        subject, verb = ("feature", "gives") if len(revealing) == 1 else ("features", "give")
        findings.warn(
            "leakage",
            f"The {subject} {listing(revealing)} alone all but {verb} the "
            f"{answer} away ({measure} {power[revealing[0]]:.4f}). Take any weight, id or "
            "simulation truth out of the features, for recorded events will not have it.",
        )
    everything = run.all_events if run.plan.split else run.events
    repeated = _repeated_share(everything)
    near = 0.0 if repeated >= _REPEATED else near_copy_share(everything)
    column = None
    if everything.cluster is None:
        column = id_column(run.samples, everything, any_name=repeated >= _REPEATED or near > 0)
    if warning := _shared_events_warning(repeated, near, column):
        findings.warn("leakage", warning)
    findings.results["leakage"] = {
        "single_feature": power,
        "repeated_share": repeated,
        "near_copy_share": near,
        "id_column": column,
    }
    return findings


def _shared_events_warning(repeated: float, near: float, column: str | None) -> str | None:
    advice = "Remove the copies, or give the rows of one event one event_id."
    if column:
        advice = f"If rows with the same {column!r} are one event, give event_id: {quote(column)}."
    if repeated >= _REPEATED or near:
        twin = "a near-copy" if near else "an identical twin"
        return (
            f"{percent(near or repeated)} of the events have {twin} in another fold, so methods "
            f"are tested on events that they learned. {advice}"
        )
    if column:
        return (
            f"The column {column!r} looks like an event number, and its values repeat in "
            f"different folds, so results may be too good and errors too small. {advice}"
        )
    return None


def _subsample(events: Dataset) -> Dataset:
    """A random few of each class, in random order."""
    order = np.random.default_rng(0).permutation(events.order)
    groups = [order[events.y[order] == k] for k in range(len(events.classes))] or [order]
    return events.take(np.concatenate([rows[: _SAMPLE // len(groups)] for rows in groups]))


def _weight_or_id_features(
    run: TrainedAnalysis, events: Dataset, features: dict[str, Float32]
) -> Iterator[str]:
    expressions = {sample.weight for sample in run.simulated}
    group = events.sample.astype(np.int64) * max(len(events.classes), 1)
    group += events.y if events.classes else 0
    _, first, index = np.unique(group, return_index=True, return_inverse=True)
    relative = events.weight / events.weight[first][index]
    varies = np.abs(relative - 1).max() > 1e-3
    for name, values in features.items():
        scaled = values[first][index] * relative  # each sample and class may have its own factor
        if name in expressions or (
            varies and values.any() and np.allclose(values, scaled, 1e-4, 0)
        ):
            yield (
                f"The feature {name!r} is the weight, which tells how an event was simulated and "
                "not what happened in it. Take it out of the features."
            )
        elif run.plan.rule.id_expressions and np.array_equal(
            values, events.event_id.astype(np.float32)
        ):
            yield (
                f"The feature {name!r} is the event id, which tells where an event was stored and "
                "not what happened in it. Take it out of the features."
            )


def _single_feature_power(
    events: Dataset, features: dict[str, Float32], supervised: bool
) -> dict[str, float]:
    """How well each feature alone predicts the answer; nothing where events are too few to tell."""
    size = np.abs(events.weight)  # a leak separates the events whatever their signs

    def n_events(rows: Array | slice) -> float:
        return effective_size(size[rows], event_id=select(events.cluster, rows))

    if supervised and not events.classes and n_events(slice(None)) >= 2 * _LEAST:
        target = mid_ranks(events.y)
        pairs = ((n, np.column_stack([mid_ranks(v), target])) for n, v in features.items())
        return {name: float(np.nan_to_num(abs(correlation(p, size)[0, 1]))) for name, p in pairs}
    classes = range(len(events.classes))
    if len(classes) < 2 or min(n_events(events.y == k) for k in classes) < _LEAST:
        return {}
    size = balanced(events.y, size)
    half = np.arange(len(events)) if events.cluster is None else numbered(events.cluster)
    return {
        name: _single_auc(values, events.y, size, half % 2) for name, values in features.items()
    }


def _single_auc(values: Float32, y: Array, size: Float64, half: Array) -> float:
    """The least AUC of any class, by a histogram of one half of the events tested on the other.

    A histogram also finds codes, windows and missing values, which no single cut would.
    """
    n_classes = int(y.max()) + 1
    each = int(np.clip(np.bincount(y).min() // _LEAST, 1, 32))
    code = discretise(values, size, each * n_classes)
    bins = int(code.max()) + 1
    sums = np.bincount((half * n_classes + y) * bins + code, size, 2 * n_classes * bins)
    sums = sums.reshape(2, n_classes, bins)
    total = sums.sum(axis=1, keepdims=True)
    purity = np.divide(sums, total, out=np.full(sums.shape, 1 / n_classes), where=total > 0)
    aucs = []
    for k in range(n_classes):
        index = distinct(purity[::-1, k].ravel())[1]
        s, b = (np.bincount(index, w.ravel()) for w in (sums[:, k], total[:, 0] - sums[:, k]))
        aucs.append(s @ (b.cumsum() - b / 2) / (s.sum() * b.sum()))
    return float(min(aucs))


def _repeated_share(events: Dataset) -> float:
    """The share of events with a twin in another fold, unless coarse features explain the twins."""
    share = _twins(events.x, events.fold)
    if share < _REPEATED:
        return share
    by_chance = _twins(shuffled_features(events.x), events.fold)
    return share if has_fine_feature(events.x) and by_chance < RARE_BY_CHANCE * share else 0.0


def _twins(x: Float32, fold: Array) -> float:
    row, copies = identical_rows(x)
    some_fold = np.empty(len(copies), fold.dtype)
    some_fold[row] = fold
    spread = np.bincount(row, fold != some_fold[row]) > 0
    return float(copies[spread & (copies <= most_copies(len(x)))].sum() / len(x))
