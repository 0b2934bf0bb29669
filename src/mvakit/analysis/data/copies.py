"""Copies of an event, and rows that share an id: which are one event, and which only look so."""

import numpy as np

from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.analysis.findings import Findings
from mvakit.arrays import Bool, Float32, Int64
from mvakit.folds import combined_id, feature_hash
from mvakit.stats.events import numbered
from mvakit.stats.weighted import distinct

_LEAST_PAIRS, _MOST_PAIRS, _MOST_FEATURES = 200, 5000, 64
_SIGNIFICANT = 4  # standard errors of a correlation
_SAMPLE = 20_000
# Identical rows are taken for copies if chance explains less than this share of them.
RARE_BY_CHANCE = 0.1


def identical_rows(x: Float32) -> tuple[Int64, Int64]:
    """The group of identical rows that each row is in, and the size of each group."""
    group = distinct(feature_hash(x, tuple(range(x.shape[1])), 0))[1]
    return group, np.bincount(group)


def most_copies(n_events: int) -> int:
    """A larger group of identical rows is taken for a default value, not for copies."""
    return max(20, n_events // 200)


def has_fine_feature(x: Float32) -> bool:
    """Whether some feature takes many different values."""
    some = x[:: -(-len(x) // _SAMPLE)]
    return any(len(np.unique(column)) >= min(100, len(some) / 8) for column in some.T)


def shuffled_features(x: Float32) -> Float32:
    """Each feature shuffled on its own, so that rows are identical only by chance."""
    return np.random.default_rng(0).permuted(x, axis=0)


def numbered_by_file(events: Dataset, ids: Int64) -> Bool:
    """For each sample, whether its event numbers start anew in each file, as a generator's do."""
    found = np.zeros(len(events.samples), bool)
    if len(events.files) > 1:
        first, second = _pairs(combined_id([events.sample, ids]))
        apart = events.file[first] != events.file[second]
        found[_unrelated_samples(events, first[apart], second[apart])] = True
    return found


def remark_on_ids(events: Dataset, grouped: bool, findings: Findings) -> None:
    """Say where a given id may not mean what the user thinks."""
    first, second = _pairs(combined_id([events.sample, events.event_id]))
    apart = events.file[first] != events.file[second]
    remedy = "Add a column that tells them apart, as in event_id: [run, event]."
    if grouped and apart.any():
        row, other = first[apart][0], second[apart][0]
        findings.warn(
            "event_id",
            f"{len(np.unique(events.event_id[first[apart]])):,} ids stand in several files of a "
            f"sample, such as {events.files[events.file[row]]} and "
            f"{events.files[events.file[other]]}. `group` combines their rows, but `apply` only "
            f"those of one file. Are they different events? {remedy}",
        )
    elif not grouped:
        for sample in _unrelated_samples(events, first[apart], second[apart]):
            findings.note(
                f"The event numbers of {events.samples[sample]!r} start anew in each file, so only "
                "rows of the same file and id count as one event."
            )
    scattered = ~apart & (second - first > 1)
    for sample in _unrelated_samples(events, first[scattered], second[scattered]):
        findings.warn(
            "event_id",
            f"In {events.samples[sample]!r}, rows that share an id lie far apart and look "
            "unrelated. They count as one event, so the errors are too large if they are "
            f"different events. {remedy}",
        )


def _pairs(ids: Int64) -> tuple[Int64, Int64]:
    """The rows whose id occurs again, and for each the next row with that id."""
    order = np.argsort(ids, kind="stable")
    again = np.flatnonzero(ids[order[1:]] == ids[order[:-1]])
    return order[again], order[again + 1]


def _unrelated_samples(events: Dataset, first: Int64, second: Int64) -> list[int]:
    """The samples with many of these pairs, in which one row tells nothing about the other."""
    found = []
    for sample in np.flatnonzero(np.bincount(events.sample[first]) >= _LEAST_PAIRS):
        pairs = thinned(np.flatnonzero(events.sample[first] == sample), _MOST_PAIRS)
        if not _are_related(events, first[pairs], second[pairs]):
            found.append(int(sample))
    return found


def _are_related(events: Dataset, first: Int64, second: Int64) -> bool:
    """Whether the ranks of any feature, label, target or weight are correlated within the pairs."""
    rows = np.append(first, second)
    step = -(-events.x.shape[1] // _MOST_FEATURES)
    file = numbered(events.file[rows])
    for values in np.column_stack([events.x[rows, ::step], events.y[rows], events.weight[rows]]).T:
        ranks = numbered(values).astype(float)
        # Files may be slices of a spectrum, which would make neighbouring files look related.
        ranks -= (np.bincount(file, ranks) / np.bincount(file))[file]
        products = ranks[: len(first)] * ranks[len(first) :]
        if products.sum() > _SIGNIFICANT * np.linalg.norm(products):
            return True
    return False
