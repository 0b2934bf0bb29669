"""Rows that share an id: which are one event, and which only have the same number."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mvakit.analysis.data.columns import COPY, TELESCOPE
from mvakit.analysis.data.copies import own_rows
from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.analysis.data.give_aways import is_named_event_number
from mvakit.analysis.data.near_copies import as_ranks
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.findings import Findings
from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.events import Source
from mvakit.folds import combined_id
from mvakit.stats.events import numbered

_LEAST_PAIRS, _MOST_PAIRS, _MOST_FEATURES = 200, 5000, 64
_SIGNIFICANT = 4  # standard errors of a correlation

_MOST_COLUMNS, _MOST_ROWS, _MOST_SAMPLES = 50, 20_000, 10
_LEAST_IDS = 30
_REPEATED = 0.1  # the share of rows whose id stands in another row too
_ALIKE, _VERY_ALIKE = 0.95, 0.05  # the variance among the rows of one id, over that of all rows


class Restarts(NamedTuple):
    """For each sample, whether its ids repeat in rows that have nothing else in common."""

    by_file: Bool  # as a generator's event numbers start anew in each file
    within_file: Bool  # as they do once such files are merged
    in_several_files: Int64  # the rows whose id occurs again in a later file


def find_restarts(events: Dataset) -> Restarts:
    rows = np.flatnonzero(events.columns.get(COPY, np.zeros(len(events))) == 0)
    first, second = _pairs(combined_id([events.sample[rows], events.event_id[rows]]))
    adjacent, first, second = second - first == 1, rows[first], rows[second]
    apart = events.file[first] != events.file[second]
    found = np.zeros((2, len(events.samples)), bool)
    for kind, pairs in enumerate([apart, ~apart & ~adjacent]):
        found[kind, _unrelated_samples(events, first[pairs], second[pairs])] = True
    return Restarts(found[0], found[1], first[apart])


def numbering_of(events: Dataset) -> Int64:
    """Rows are one event only if they agree in this, as well as in their sample and id."""
    restarts = find_restarts(events)
    stretch = np.cumsum(np.r_[True, events.event_id[1:] != events.event_id[:-1]])
    by_file = np.where(restarts.by_file[events.sample], -1 - events.file, 0)
    return np.where(restarts.within_file[events.sample], stretch, by_file)


def note_restarts(events: Dataset, findings: Findings) -> None:
    restarts = find_restarts(events)
    for name, by_file, within_file in zip(events.samples, *restarts[:2], strict=True):
        if by_file or within_file:
            where, rows = "in each file", "rows of the same file and id"
            if within_file:
                where, rows = "within a file", "adjacent rows of the same id"
            findings.note(
                f"The event numbers of {name!r} start anew {where}, so only {rows} count as one "
                "event."
            )


def check_grouped_ids(rows: Dataset, findings: Findings) -> None:
    """Refuse to average rows that cannot be one event."""
    remedy = (
        "Add a column that tells the events apart, as in event_id: [obs_id, event_id]. If such "
        "rows are one event after all, set trust_event_id: true."
    )
    if TELESCOPE in rows.columns and rows.cluster is not None:
        _, again = _pairs(combined_id([rows.cluster, numbered(rows.columns[TELESCOPE])]))
        if len(again):
            raise Error(
                f"group: {len(again):,} rows repeat an id within one telescope, such as "
                f"{rows.place(again.min())}. {remedy}"
            )
    restarts = find_restarts(rows)
    if (unrelated := restarts.by_file | restarts.within_file).any():
        raise Error(
            f"group: in {rows.samples[unrelated.argmax()]!r}, rows that share an id lie far apart "
            f"and look unrelated, as if the event numbers started anew. {remedy}"
        )
    if len(spread := restarts.in_several_files):
        findings.warn(
            "event_id",
            f"Events of {rows.samples[rows.sample[spread[0]]]!r} have rows in several files. This "
            "run combines them, but `apply` combines only those of one file, so merge the files "
            "before you apply the model.",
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


def id_column(
    samples: list[OpenSample], events: Dataset, any_name: bool
) -> tuple[str, Array] | None:
    """A column of whole numbers whose values join a few related rows each, and some of those.

    Without `any_name`, only columns named like an event number are read, as a file may have
    thousands.
    """
    own = own_rows(events)
    for sample in [sample for sample in samples if sample.name in events.samples][:_MOST_SAMPLES]:
        rows = np.flatnonzero(own & (events.sample == events.samples.index(sample.name)))
        if not len(rows):
            continue
        file = events.file[rows[0]]
        rows = rows[events.file[rows] == file][:_MOST_ROWS]
        rows = rows[np.unique(events.entry[rows], return_index=True)[1]]
        source = next(f.source for f in sample.files if f.name == events.files[file])
        for name, values in _candidates(source, events.entry[rows], any_name):
            if _joins_rows(values, events.take(rows[: len(values)]), is_named_event_number(name)):
                return name, values
    return None


def _candidates(source: Source, entries: Int64, any_name: bool) -> Iterator[tuple[str, Array]]:
    """The columns that hold whole numbers at these entries, those named like an id first."""
    names = [name for name, column in source.schema.items() if column.kind == "number"]
    names = [name for name in names if any_name or is_named_event_number(name)]
    names = sorted(names, key=lambda name: not is_named_event_number(name))[:_MOST_COLUMNS]
    tables = []
    try:
        for table in source.chunks(names, 0, int(entries[-1]) + 1) if names else ():
            chosen = table.take(np.isin(table.entries, entries))
            tables.append({name: np.ma.filled(chosen.column(name), -1) for name in names})
    except Error:  # a column that the analysis does not use must not stop it
        return
    for name in names if tables else ():
        values = np.concatenate([table[name] for table in tables])[: len(entries)]
        if values.dtype.kind in "iuf" and (np.isfinite(values) & (values % 1 == 0)).all():
            yield name, values


def _joins_rows(ids: Array, events: Dataset, named_like_an_id: bool) -> bool:
    """Whether the rows of one value belong together, and not by chance as in two runs."""
    group = numbered(ids)
    sizes = np.bincount(group)
    if len(sizes) < _LEAST_IDS or np.mean(sizes[group] > 1) < _REPEATED:
        return False
    ranks = as_ranks(events.x)
    for label in range(len(events.classes)):  # or runs of one class would look related
        if (members := events.y == label).any():
            ranks[members] -= ranks[members].mean(axis=0)
    spread, n_repeats = _spread_within(group, ranks), len(group) - len(sizes)
    if not named_like_an_id:
        return bool(spread.mean() < _VERY_ALIKE)
    adjacent = np.count_nonzero(np.diff(group) == 0) / n_repeats
    # Among many features, a few may simply follow the number.
    alike = min(_ALIKE, 1 - _SIGNIFICANT * np.sqrt(2 / n_repeats))
    return bool(adjacent > 0.5 or np.sort(spread)[len(spread) // 6] < alike)


def _spread_within(group: Int64, x: Float32) -> Float64:
    """Each feature's variance within the groups, over that of all rows: 1 for unrelated rows."""
    sizes, spreads = np.bincount(group), []
    for column in x.T.astype(float):
        residual = column - (np.bincount(group, column) / sizes)[group]
        if residual.std() > 1e-9:  # the id may be a feature itself
            spreads.append(np.square(residual).sum() / (len(group) - len(sizes)) / column.var())
    return np.array(spreads or [0.0])
