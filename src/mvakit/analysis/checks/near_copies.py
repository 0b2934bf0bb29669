"""Rows that are nearly copies of each other, and columns that would tell which belong together."""

import re
from collections.abc import Iterator

import numpy as np

from mvakit.analysis.data.copies import shuffled_features
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.sources import OpenSample
from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.events import Source
from mvakit.stats.events import numbered
from mvakit.stats.weighted import mid_ranks

_MOST_ROWS, _QUERIES, _MOST_FEATURES = 8000, 400, 64
_NEIGHBOURS, _LEAST_ROWS = 256, 200
_CLOSER = 0.3  # a near-copy is at most this far, in units of the last neighbour's distance
# The rows that chance would put as close as a near-copy, and the share of rows that must have one
# beyond chance. The first pair finds rare, close copies; the second finds many among few features.
_LEVELS = ((0.02, 0.06), (0.3, 0.25))

_EVENT_NAME = re.compile(r"(^|[^a-z])(ev|evt|evn|event)_?(id|no|nr|nb|num|number|idx|index)?$")
_MOST_COLUMNS, _MOST_ENTRIES, _MOST_SAMPLES = 50, 20_000, 10
_LEAST_IDS = 30
_REPEATED = 0.1  # the share of rows whose id also stands in another fold
_ALIKE, _VERY_ALIKE = 0.8, 0.05  # the variance among the rows of one id, over that of all rows


def near_copy_share(events: Dataset) -> float:
    """The share of rows with a near-copy in another fold, unless coarse features explain them."""
    rows = _dense_region(events.x)
    if len(rows) < _LEAST_ROWS:
        return 0.0
    x, fold, y = _as_ranks(events.x[rows]), events.fold[rows], events.y[rows]
    asked = np.random.default_rng(0).permutation(len(x))[:_QUERIES]
    expected, nearest, farthest = _closest_in_other_folds(x, fold, asked)
    found = [level for level, least in _LEVELS if _beyond_chance(expected, level) >= least]
    if not found:
        return 0.0
    close = expected < found[-1]

    def mismatch(others: Int64) -> float:
        difference = y[asked[close]] - y[others[close]]
        return float(np.mean(difference != 0 if events.classes else np.abs(difference)))

    # Copies share their label. Different events that merely lie in a clump do not.
    if mismatch(nearest) > mismatch(farthest) / 2:
        return 0.0
    shuffled = _closest_in_other_folds(shuffled_features(x), fold, asked)[0]
    share = _beyond_chance(expected, found[-1])
    return share if share > 3 * _beyond_chance(shuffled, found[-1]) else 0.0


def _beyond_chance(expected: Float64, level: float) -> float:
    """Among independent rows, `expected` follows an exponential distribution."""
    return float(1 - np.mean(expected >= level) / np.exp(-level))


def id_column(samples: list[OpenSample], events: Dataset, any_name: bool) -> str | None:
    """A column of whole numbers whose values join a few rows each, across the folds.

    Without `any_name`, only columns named like an event number are read, as a file may have
    thousands.
    """
    for sample in [sample for sample in samples if sample.name in events.samples][:_MOST_SAMPLES]:
        rows = np.flatnonzero(events.sample == events.samples.index(sample.name))
        if not len(rows):
            continue
        file = events.file[rows[0]]
        rows = rows[(events.file[rows] == file) & (events.entry[rows] < _MOST_ENTRIES)]
        sources = [f.source for f in sample.files if f.name == events.files[file]]
        for name, values in _candidates(sources[0], any_name) if sources else ():
            some = rows[events.entry[rows] < len(values)]
            if _joins_rows(values[events.entry[some]], events.take(some), _is_named_id(name)):
                return name
    return None


def _dense_region(x: Float32) -> Int64:
    """Few enough rows to search. A random choice would part the copies, so it halves the space."""
    rows, rng = np.arange(len(x)), np.random.default_rng(0)
    for step in range(4 * x.shape[1] + 40):
        if len(rows) <= _MOST_ROWS:
            return rows
        values = np.nan_to_num(x[rows, step % x.shape[1]])
        upper = values > np.partition(values, len(values) // 2)[len(values) // 2]
        if upper.mean() > 0.25:
            rows = rows[upper == bool(rng.integers(2))]
    return rows[:_MOST_ROWS]


def _as_ranks(x: Float32) -> Float32:
    """Each feature's rank from 0 to 1, so that neither units nor outliers decide a distance."""
    columns = [mid_ranks(numbered(values)) for values in x.T[:: -(-x.shape[1] // _MOST_FEATURES)]]
    return (np.column_stack(columns) / len(x)).astype(np.float32)


def _closest_in_other_folds(x: Float32, fold: Int64, asked: Int64) -> tuple[Float64, Int64, Int64]:
    """For each row `asked`: how many rows chance would put as close as its closest one in another
    fold, that closest row, and the last of its neighbours.
    """
    from scipy.spatial.distance import cdist

    distances = cdist(x[asked], x)
    distances[np.arange(len(asked)), asked] = np.inf
    k = min(_NEIGHBOURS, len(x) // 4)
    order = np.argpartition(distances, k, axis=1)[:, :k]
    radii = np.take_along_axis(distances, order, axis=1)
    rising = np.argsort(radii, axis=1)
    order, radii = (np.take_along_axis(a, rising, axis=1) for a in (order, radii))
    elsewhere = fold[order] != fold[asked, None]
    first = np.arange(len(asked)), elsewhere.argmax(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The count of events within r grows as r to the power of the data's own dimension.
        growth = np.log(radii[:, -1] / radii[:, k // 4 - 1])
        dimension = np.clip(np.log(4) / np.mean(np.nan_to_num(growth, posinf=0)), 1, x.shape[1])
        ratio = radii[first] / radii[:, -1]
    possible = elsewhere.any(axis=1) & (ratio < _CLOSER)
    return np.where(possible, k * ratio**dimension, np.inf), order[first], order[:, -1]


def _is_named_id(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_EVENT_NAME.search(words))


def _candidates(source: Source, any_name: bool) -> Iterator[tuple[str, Array]]:
    """The first entries of the columns that hold whole numbers, those named like an id first."""
    names = [name for name, column in source.schema.items() if column.kind == "number"]
    names = [name for name in names if any_name or _is_named_id(name)]
    names = sorted(names, key=lambda name: not _is_named_id(name))[:_MOST_COLUMNS]
    tables, held = [], 0
    try:
        stop = None if source.n_entries is None else min(source.n_entries, _MOST_ENTRIES)
        for table in source.chunks(names, 0, stop) if names else ():
            tables.append({name: np.asarray(table.column(name)) for name in names})
            if (held := held + len(table)) >= _MOST_ENTRIES:
                break
    except Error:  # a column that the analysis does not use must not stop it
        return
    for name in names if tables else ():
        values = np.concatenate([table[name] for table in tables])
        if np.isfinite(values).all() and (values == np.round(values)).all():
            yield name, values


def _joins_rows(ids: Array, events: Dataset, named_like_an_id: bool) -> bool:
    """Whether the rows of one value belong together, and not by chance as in two runs."""
    group = numbered(ids)
    sizes = np.bincount(group)
    if len(sizes) < _LEAST_IDS:
        return False
    some_fold = np.empty(len(sizes), np.int64)
    some_fold[group] = events.fold
    if np.mean((np.bincount(group, events.fold != some_fold[group]) > 0)[group]) < _REPEATED:
        return False
    spread = _spread_within(group, _as_ranks(events.x))
    if not named_like_an_id:
        return spread < _VERY_ALIKE
    adjacent = np.count_nonzero(np.diff(group) == 0) / (len(group) - len(sizes))
    return bool(adjacent > 0.5 or spread < _ALIKE)


def _spread_within(group: Int64, x: Float32) -> float:
    """The features' variance within the groups, over that of all rows: 1 for unrelated rows."""
    sizes = np.bincount(group)
    within, total = 0.0, 0.0
    for column in x.T.astype(float):
        residual: Float64 = column - (np.bincount(group, column) / sizes)[group]
        if residual.std() > 1e-9:  # the id may be a feature itself
            within += np.square(residual).sum() / (len(group) - len(sizes))
            total += column.var()
    return within / total if total else 0.0
