"""Features that tell a method the answer in a way that will not work on recorded events."""

import re
from typing import NamedTuple

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.arrays import Array, Float64
from mvakit.expressions import parse
from mvakit.expressions.nodes import Name
from mvakit.stats.events import numbered, select
from mvakit.stats.information import discretise
from mvakit.stats.metrics import balanced
from mvakit.stats.weighted import correlation, distinct, effective_size, mid_ranks

_GIVEN_AWAY = 0.99  # the AUC of one feature alone
_SAME_ORDER = 0.999  # the rank correlation of one feature with the target
_SIGNIFICANT = 4  # standard errors: from there on, a column of bookkeeping gives something away
_EVENT_NUMBER = r"(^|[^a-z])(ev|evt|evn|event)_?(id|no|nr|nb|num|number|idx|index)?$"
_OTHER_NUMBER = (
    r"^(id|index|row|entry|unnamed: 0|dsid)$|(^|[^a-z])"
    r"(run|obs|lumi|luminosity|file|dataset|sample|mc_?channel)_?(id|no|nr|num|number|block)$|^run$"
)
_WEIGHT = r"weight(?!ed)|(^|[^a-z])wgt"
_SAMPLE = 20_000
_LEAST = 10  # events in a bin, and effective events in a class


class GiveAways(NamedTuple):
    reasons: dict[str, list[str]]  # for each such feature, such as "is the weight"
    power: dict[str, float]  # how well each feature alone predicts the answer


def find_give_aways(
    events: Dataset, weights: list[str], has_ids: bool, has_answer: bool
) -> GiveAways:
    """`weights` are the samples' expressions. Without `has_answer`, labels are no one's secret."""
    counters = _counters(events)
    events = _subsample(events)
    features = events.scalars()
    power = _single_feature_power(events, features) if has_answer else {}
    answer, measure = ("label", "AUC") if events.classes else ("target", "rank correlation")
    by_chance = _by_chance(events) if power else 1.0
    reasons: dict[str, list[str]] = {name: [] for name in features}
    for name in _proportional_to_weight(events, features):
        reasons[name].append("is the weight")
    for name, values in features.items():
        if name in weights and not reasons[name]:
            reasons[name].append("is the weight")
        if has_ids and np.array_equal(values, events.event_id.astype(values.dtype)):
            reasons[name].append("is the event id")
        kind = "a counter" if name in counters else _bookkeeping(name, values)
        if power.get(name, 0) >= (_GIVEN_AWAY if events.classes else _SAME_ORDER):
            reasons[name].append(
                f"alone all but gives the {answer} away ({measure} {power[name]:.4f})"
            )
        elif not reasons[name] and power.get(name, 0) > by_chance and kind:
            reasons[name].append(
                f"is {kind} that tells about the {answer} ({measure} {power[name]:.3f})"
            )
    return GiveAways({name: found for name, found in reasons.items() if found}, power)


def is_named_event_number(name: str) -> bool:
    return bool(re.search(_EVENT_NUMBER, as_words(name)))


def as_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip("`")).lower()


def _bookkeeping(name: str, values: Array) -> str | None:
    """What a column of this name is, if it tells how an event was made or stored."""
    if not isinstance(parse(name).tree, Name):  # a formula, such as pt * weight
        return None
    if is_named_event_number(name) or re.search(_OTHER_NUMBER, as_words(name)):
        return None if (values > np.floor(values)).any() else "an id"  # as in energy_event
    return "a weight" if re.search(_WEIGHT, as_words(name)) else None


def _counters(events: Dataset) -> set[str]:
    """The features that rise by one with each entry."""
    steps = np.diff(events.entry[:_SAMPLE])
    with np.errstate(invalid="ignore"):
        return {
            name
            for name, values in events.scalars().items()
            if (steps > 0).any() and np.mean((np.diff(values[:_SAMPLE]) == steps)[steps > 0]) > 0.9
        }


def _by_chance(events: Dataset) -> float:
    """The most power that a feature could seem to have, if it told nothing."""
    size = np.abs(events.weight)
    groups = [events.y == k for k in range(len(events.classes))] or [np.ones(len(events), bool)]
    n = min(effective_size(size[rows], event_id=select(events.cluster, rows)) for rows in groups)
    return 0.5 + _SIGNIFICANT / np.sqrt(3 * n) if events.classes else _SIGNIFICANT / np.sqrt(n)


def _subsample(events: Dataset) -> Dataset:
    """A random few of each class, in random order."""
    order = np.random.default_rng(0).permutation(events.rows_where(events.weight != 0))
    groups = [order[events.y[order] == k] for k in range(len(events.classes))] or [order]
    return events.take(np.concatenate([rows[: _SAMPLE // len(groups)] for rows in groups]))


def _proportional_to_weight(events: Dataset, features: dict[str, Array]) -> list[str]:
    """Each sample and class may have its own factor."""
    group = events.sample.astype(np.int64) * max(len(events.classes), 1)
    group += events.y if events.classes else 0
    _, first, index = np.unique(group, return_index=True, return_inverse=True)
    relative = events.weight / events.weight[first][index]
    if np.abs(relative - 1).max() <= 1e-3:
        return []
    return [
        name
        for name, values in features.items()
        if values.any() and np.allclose(values, values[first][index] * relative, 1e-4, 0)
    ]


def _single_feature_power(events: Dataset, features: dict[str, Array]) -> dict[str, float]:
    """How well each feature alone predicts the answer; nothing where events are too few to tell."""
    size = np.abs(events.weight)  # a leak separates the events whatever their signs

    def n_events(rows: Array | slice) -> float:
        return effective_size(size[rows], event_id=select(events.cluster, rows))

    if not events.classes and n_events(slice(None)) >= 2 * _LEAST:
        targets = [mid_ranks(target) for target in events.y.reshape(len(events), -1).T]

        def with_targets(values: Array) -> float:
            matrix = correlation(np.column_stack([mid_ranks(values), *targets]), size)
            return float(np.abs(np.nan_to_num(matrix[0, 1:])).max())

        return {name: with_targets(values) for name, values in features.items()}
    classes = range(len(events.classes))
    if len(classes) < 2 or min(n_events(events.y == k) for k in classes) < _LEAST:
        return {}
    size = balanced(events.y, size)
    half = np.arange(len(events)) if events.cluster is None else numbered(events.cluster)
    return {
        name: _single_auc(values, events.y, size, half % 2) for name, values in features.items()
    }


def _single_auc(values: Array, y: Array, size: Float64, half: Array) -> float:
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
