"""Reading a range of one file, for all variations at once. This job may run on a Dask worker."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mvakit.analysis.data.chunks import Chunk, SelectedRows, finite_values
from mvakit.analysis.data.columns import TRAIN_WEIGHT, SampleExpressions
from mvakit.analysis.data.counts import single_events
from mvakit.analysis.data.cut_sums import CutSums, add_cut_sums
from mvakit.analysis.data.losses import Losses
from mvakit.analysis.data.points import Points
from mvakit.analysis.data.store import EventStore
from mvakit.arrays import Float64
from mvakit.errors import located
from mvakit.events import Damaged, Source
from mvakit.expressions import Table, parse, vary
from mvakit.expressions.marks import unambiguous
from mvakit.folds import feature_hash
from mvakit.model.inputs import Inputs
from mvakit.runtime import threads

Replacements = dict[str, str]  # from a column of the files to the expression that replaces it

BYTES_BESIDE_FEATURES = 56  # an event's label, weight, id, fold and origin


@dataclass(frozen=True)
class ReadJob:
    """What to read from each file of a sample. It holds neither events nor estimators."""

    expressions: SampleExpressions
    points: Points | None
    variations: dict[str, Replacements]
    seed: int
    categorical: tuple[str, ...]


@dataclass
class Reweighted:
    """The events of a nominal chunk, with other weights."""

    chunk: int
    weight: Float64


@dataclass
class FilePart:
    chunks: list[Chunk] = field(default_factory=list)
    varied: dict[str, list[Chunk | Reweighted]] = field(default_factory=dict)
    entries: int = 0
    generated: float = 0.0  # the sum of generator weights before the selection
    generated_range: tuple[float, float] = (np.inf, -np.inf)  # the least and the greatest of them
    losses: Losses = field(default_factory=Losses)
    cut_sums: CutSums = field(default_factory=dict)

    @property
    def selected(self) -> int:
        return sum(len(chunk.entry) for chunk in self.chunks)

    @property
    def label_counts(self) -> Counter[str]:
        counts = Counter[str]()
        for chunk in self.chunks:
            if chunk.label is not None:
                counts.update(
                    dict(zip(chunk.labels, np.bincount(chunk.label).tolist(), strict=True))
                )
        return counts

    def chunks_of(self, variation: str | None) -> list[Chunk]:
        """The nominal ones, unless this variation touches the file."""
        return [
            replace(self.chunks[c.chunk], weight=c.weight) if isinstance(c, Reweighted) else c
            for c in self.varied.get(variation or "", self.chunks)
        ]

    def store_in(self, store: EventStore) -> None:
        _store(self.chunks, store)
        for chunks in self.varied.values():
            _store(chunks, store)


def hashed_columns(inputs: Inputs, points: Points | None) -> tuple[int, ...]:
    """The columns whose hash is the id. Those that depend on a parameter are left out."""
    dependent = inputs.columns_of(points.features) if points else np.empty(0, int)
    return tuple(np.setdiff1d(inputs.hashed_columns(inputs.features), dependent).tolist())


def read_part(
    source: Source, start: int, stop: int | None, job: ReadJob, store: EventStore | None
) -> FilePart | Damaged:
    """`store` is None on a worker."""
    part, read = FilePart(varied={name: [] for name in job.variations}), job.expressions
    replacing = [text for columns in job.variations.values() for text in columns.values()]
    columns = [*read.file_columns, *(name for text in replacing for name in parse(text).columns)]
    parameters = job.points.parameters if job.points else ()
    try:
        for table in source.chunks(
            [name for name in columns if name not in parameters], start, stop
        ):
            for events in single_events(table, read, part.entries):
                chunks = _read_chunk(events, job, part)
                if store is not None:
                    _store(chunks, store)
    except Damaged as error:
        return error
    return part


def _store(chunks: Iterable[Chunk | Reweighted], store: EventStore) -> None:
    """Count these events, and move their arrays to the disk once there are too many."""
    for chunk in chunks:
        places: list[dict[Any, Any]] = [vars(chunk)]
        store.add(BYTES_BESIDE_FEATURES * len(chunk.weight))
        if isinstance(chunk, Chunk):
            store.add(chunk.x.nbytes)
            places.append(chunk.columns)
        for place in places if store.on_disk else ():
            place |= {k: store.moved(a) for k, a in place.items() if isinstance(a, np.ndarray)}


def _read_chunk(table: Table, job: ReadJob, part: FilePart) -> list[Chunk | Reweighted]:
    """Add the nominal and the varied events to `part`, and return them."""
    read, inputs = job.expressions, job.expressions.inputs
    part.entries += len(table)
    if text := read.generated:
        defined = inputs.define(table, [text])
        values = finite_values(inputs.parse(text), defined, f"generator weight {text!r}")
        low, high = part.generated_range
        part.generated += values.sum()
        part.generated_range = min(low, values.min()), max(high, values.max())
    if read.n_named_cuts:
        add_cut_sums(part.cut_sums, table, read)
    rows, nominal = SelectedRows(table, read, job.points), None
    if len(rows.table):
        part.chunks.append(nominal := rows.chunk())
        part.losses.count(rows, job.categorical)
        if not read.ids:
            nominal.event_id = feature_hash(nominal.x, hashed_columns(inputs, job.points), job.seed)
    part.losses.undefined += table.invalid
    added: list[Chunk | Reweighted] = [nominal] if nominal else []

    def varied(name: str) -> Chunk | Reweighted | None:
        with located(f"In the variation {name}"):
            return _varied(table, job.variations[name], job, rows, part)

    for name, chunk in zip(job.variations, threads.parallel(varied, job.variations), strict=True):
        if chunk:
            part.varied[name].append(chunk)
            added.append(chunk)
    return added


def _varied(
    table: Table,
    replacements: Replacements,
    job: ReadJob,
    nominal_rows: SelectedRows,
    part: FilePart,
) -> Chunk | Reweighted | None:
    nominal = part.chunks[-1] if len(nominal_rows.table) else None
    read, inputs = job.expressions, job.expressions.inputs
    varied = _with_replacements(table, replacements, read)
    columns = {column: text for column, text in read.columns.items() if column != TRAIN_WEIGHT}
    without_weight = replace(read, weight=None, generated=None, columns=columns)
    if not replacements.keys() & set(without_weight.file_columns) and not inputs.rows:
        if nominal is None or not read.weight:
            return nominal and Reweighted(len(part.chunks) - 1, nominal.weight)
        selected = inputs.define(varied.take(nominal_rows.passes), [read.weight])
        weight = finite_values(
            inputs.parse(read.weight), selected, f"weight {read.weight!r}", nominal_rows.marks
        )
        return Reweighted(len(part.chunks) - 1, weight)
    rows = SelectedRows(varied, read, job.points)
    if not len(rows.table):
        return None
    chunk = rows.chunk(table)
    if read.ids or inputs.rows:
        return chunk
    # An event keeps the fold of its nominal features, even if it fails the nominal selection.
    if nominal is not None and np.array_equal(rows.passes, nominal_rows.passes):
        chunk.event_id = nominal.event_id
    else:
        unvaried = SelectedRows(table.take(rows.passes), replace(read, selections=()), job.points)
        x = inputs.matrix(unvaried.table)
        chunk.event_id = feature_hash(x, hashed_columns(inputs, job.points), job.seed)
    return chunk


def _with_replacements(table: Table, replacements: Replacements, read: SampleExpressions) -> Table:
    """Marks are left alone, but a weight of -1 is varied even if that is a mark."""
    marks, weights = read.inputs.marks, read.inputs.columns_for(filter(None, [read.weight]))
    return vary(
        table,
        {
            name: parse(text).with_marks(unambiguous(marks) if name in weights else marks)
            for name, text in replacements.items()
        },
    )
