"""Rows whose neighbours give their answer away, in an analysis without `time`.

Folds that mix such rows show a skill that no future event would confirm. Cheap signs come first;
where they hold, quick trees are tested with and without the neighbours. The method is ours, and is
validated in docs/benchmarks/forecasts.md.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mvakit.analysis.data.copies import own_rows
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.give_aways import as_words
from mvakit.analysis.data.near_copies import as_ranks
from mvakit.analysis.data.neighbours import answers_memory, features_follow, first_answer, middle_of
from mvakit.analysis.data.sources import OpenSample
from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.events import Source
from mvakit.expressions import parse, quote
from mvakit.methods.data import TrainingSet
from mvakit.methods.trees.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from mvakit.runtime.steps import Steps

FILE_ORDER = "Entry$"
_TIME = r"^(t|day|epoch)$|(^|[^a-z])(time|timestamp|date|datetime|unixtime|mjd|b?jd|utc)($|[^a-z])"
_MOST_TIMES, _MOST_FEATURES = 3, 64
_FEWEST_ROWS, _FEWEST_CHANGES = 200, 8
_BLOCKS = 40
_JUMPS = 0.01  # of the steps from row to row
_LEAST_GAIN, _SIGNIFICANT = 0.03, 3  # of the loss, and in standard errors


class TellingOrder(NamedTuple):
    time: str  # an expression
    gain: float  # the share of the loss that knowing the neighbours removes
    has_jumps: bool  # whether unrelated rows often follow each other, as they do among copies


def find_telling_order(
    samples: list[OpenSample], events: Dataset, steps: Steps
) -> TellingOrder | None:
    """The order of the files is tried, and that of the columns that are named like a time."""
    usable = own_rows(events) & np.isfinite(events.y.reshape(len(events), -1)[:, 0])
    if not usable.any():
        return None
    largest = np.bincount(events.sample[usable]).argmax()
    rows = events.rows_where(usable & (events.sample == largest))
    for time, ordered, is_file_order in _orders(samples, events, rows):
        ordered = middle_of(ordered)
        if (x := _suspect_features(events, ordered, is_file_order)) is None:
            continue
        y = first_answer(events, ordered)
        if gain := steps.result(neighbours_gain, x, y, events.fold[ordered], events.classes):
            return TellingOrder(time, gain, _has_jumps(x, answers_memory(events, ordered)[0]))
    return None


def _is_time(name: str) -> bool:
    return bool(re.search(_TIME, as_words(name)))


def _orders(
    samples: list[OpenSample], events: Dataset, rows: Int64
) -> Iterator[tuple[str, Int64, bool]]:
    """Each possible time, the rows in its order, and whether that is the order of the file."""
    sources = [source for sample in samples for source in sample.sources if source.n_entries != 0]
    names = [n for n in sources[0].schema if _is_time(n) and all(n in s.schema for s in sources)]
    file = np.bincount(events.file[rows]).argmax()
    of_file = rows[events.file[rows] == file]
    source = next(f.source for s in samples for f in s.files if f.name == events.files[file])
    for name in names[:_MOST_TIMES]:
        time = _times_at(source, name, events.entry[of_file])
        # As the time, a column is no longer a default feature, and one must be left.
        if time is not None and events.inputs.features != (quote(name),):
            yield quote(name), of_file[np.argsort(time, kind="stable")], _only_rises(time)
    yield FILE_ORDER, rows, True


def _times_at(source: Source, name: str, entries: Int64) -> Float64 | None:
    try:
        parts = [(t.entries, parse(quote(name)).numbers(t)) for t in source.chunks([name])]
    except Error:  # a column that the analysis does not use must not stop it
        return None
    read, time = map(np.concatenate, zip(*parts, strict=True))
    time = time[np.searchsorted(read, entries).clip(max=len(read) - 1)]
    return time if np.isfinite(time).all() and len(np.unique(time)) >= _BLOCKS else None


def _only_rises(values: Array) -> bool:
    return bool(np.mean(np.diff(values) < 0) < 0.01)


def _suspect_features(events: Dataset, rows: Int64, is_file_order: bool) -> Float32 | None:
    """The features of these rows, if both they and the answers resemble those of the neighbours."""
    if len(rows) < _FEWEST_ROWS or not (lag := answers_memory(events, rows)[0]):
        return None
    y = first_answer(events, rows)
    if np.count_nonzero((np.diff(y) != 0) & (np.diff(events.file[rows]) == 0)) < _FEWEST_CHANGES:
        return None
    step = -(-events.x.shape[1] // _MOST_FEATURES)
    x, names = events.x[rows, ::step], events.inputs.column_names[::step]
    # Events that are merely sorted by a feature tell nothing by their order.
    kept = [
        (is_file_order and _is_time(name)) or not (_only_rises(values) or _only_rises(-values))
        for name, values in zip(names, x.T, strict=True)
    ]
    x = np.ascontiguousarray(x[:, kept])
    return x if any(kept) and features_follow(x, y, lag) else None


def _has_jumps(x: Float32, lag: int) -> bool:
    ranks = as_ranks(x)
    steps = np.square(ranks[lag:] - ranks[:-lag]).sum(axis=1)
    return bool(np.mean(steps > ranks.var(axis=0).sum()) > _JUMPS)


def neighbours_gain(x: Float32, y: Array, fold: Int64, classes: tuple[str, ...]) -> float:
    """How much better trees do that learn from other folds than from other blocks of rows.

    It is 0 unless that is significant. Both are tested on the middles of the blocks.
    """
    place = np.arange(len(y)) * _BLOCKS / len(y)
    block, in_middle = place.astype(np.int64), np.abs(place % 1 - 0.5) < 0.3
    mixed, apart = np.zeros(_BLOCKS), np.zeros(_BLOCKS)
    draws = np.random.default_rng(0).random(len(y))
    for side in (0, 1):
        tested = in_middle & (block % 2 == side) & (fold % 2 == side)
        neighbours = fold % 2 != side
        # Blocks must not win or lose by having more rows to learn from.
        others = (block % 2 != side) & (draws < 2 * neighbours.mean())
        for losses, trained in ((mixed, neighbours), (apart, others)):
            if not tested.any() or len(np.unique(y[trained])) < max(len(classes), 2):
                return 0.0
            losses += np.bincount(block[tested], _losses(x, y, classes, trained, tested), _BLOCKS)
    gains = (apart - mixed) / np.maximum(apart + mixed, 1e-300)
    is_significant = gains.mean() > _SIGNIFICANT * gains.std() / _BLOCKS**0.5
    gain = float(1 - mixed.sum() / apart.sum()) if is_significant else 0.0
    return gain if gain > _LEAST_GAIN else 0.0


def _losses(x: Float32, y: Array, classes: tuple[str, ...], trained: Bool, tested: Bool) -> Float64:
    kind = GradientBoostingClassifier if classes else GradientBoostingRegressor
    trees = kind(n_estimators=60, learning_rate=0.2, max_depth=6, early_stopping=False)
    names = tuple(f"x{j}" for j in range(x.shape[1]))
    data = TrainingSet(x[trained], y[trained], np.ones(trained.sum()), classes, features=names)
    scores = trees._fit(data)._predictor.score(x[tested])
    truth = np.eye(len(classes))[y[tested]] if len(classes) > 2 else y[tested, None]
    return np.sum((truth - scores) ** 2 if classes else np.abs(truth - scores), axis=1)
