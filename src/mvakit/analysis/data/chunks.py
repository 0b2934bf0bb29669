"""From a chunk of a file to the arrays of its selected events."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b

import numpy as np

from mvakit import limits
from mvakit.analysis.data.columns import (
    BLINDED,
    COPY,
    OBJECT_INDEX,
    X_AT_POINTS,
    EventColumn,
    SampleExpressions,
    frozen_scores,
)
from mvakit.analysis.data.frozen import Frozen
from mvakit.analysis.data.points import Points
from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.expressions import Expression, Table
from mvakit.expressions.marks import is_mark, unambiguous
from mvakit.model.definitions import split_at_first_use, trace, with_definitions
from mvakit.model.inputs import event_id_of
from mvakit.model.objects import index_in_event
from mvakit.model.selection import Selected

_REMEDY = "Correct it, or leave such events out with a selection."


@dataclass
class Chunk:
    """Arrays with one item for each selected row. None stands for what the analysis lacks."""

    x: Float32
    entry: Int64
    weight: Float64
    label: Array | None = None  # indices into `labels`
    labels: tuple[str, ...] = ()  # as they are spelled
    target: Float64 | None = None
    event_id: Array | None = None  # the user's id, or else the hash of the nominal features
    columns: dict[EventColumn, Array] = field(default_factory=dict)
    longest: dict[str, int] = field(default_factory=dict)  # the most objects of each collection


class SelectedRows:
    """The rows of a file's table that pass the selections, and the values of expressions there."""

    def __init__(self, table: Table, read: SampleExpressions, points: Points | None) -> None:
        self.read, self.points, self.inputs = read, points, read.inputs
        self.object_index = None
        self._file_table = table
        defined = self.inputs.define(table, read.selections)
        if self.inputs.rows:
            texts = read.after_selection
            objects, counts = self.inputs.objects(self.inputs.define(table, texts), texts)
            self.passes = np.ones(len(objects), bool)
            for text in read.selections:
                selected = Selected.by(self.inputs.parse(text), defined, f"The selection {text!r}")
                self.passes &= selected.objects(counts, f"those of rows: {self.inputs.rows}")
            self.table = objects.take(self.passes)
            self._file_rows = np.arange(len(table)).repeat(counts)[self.passes]
            self.object_index = index_in_event(counts)[self.passes]
        else:
            self.passes = np.ones(len(table), bool)
            for text in read.selections:
                self.passes &= self.inputs.parse(text).passes(defined)
            self._file_rows = np.flatnonzero(self.passes)
            self._once, self._per_point = split_at_first_use(
                trace(self.inputs.definitions, read.after_selection)[0],
                points.parameters if points else (),
            )
            passing = table.take(self.passes) if read.selections else table
            self._common = with_definitions(passing, self._once, self.inputs.parse)
            self.table = self._at_point(0)

    def _at_point(self, point: int) -> Table:
        """With the parameters and all definitions. A signal sample keeps its own parameters."""
        if self.points is None:
            return self._common
        values = zip(self.points.parameters, self.points.values[point], strict=True)
        size, own = len(self._common), dict(self._once)
        table = self._common.with_columns({n: np.full(size, v) for n, v in values if n not in own})
        return with_definitions(table, self._per_point, self.inputs.parse)

    def expression(self, text: str) -> Expression:
        return self.inputs.row_expression(text)

    @cached_property
    def marks(self) -> tuple[float, ...]:
        return unambiguous(self.inputs.missing)

    @cached_property
    def list_lengths(self) -> dict[str, Int64]:
        table = self.table.uncounted()
        return {name: self.inputs.list_lengths(name, table) for name in self.inputs.collections}

    def chunk(self, unvaried: Table | None = None) -> Chunk:
        """Of a variation, `unvaried` is the file's table as it was before."""
        read, table = self.read, self.table
        chunk = Chunk(self.inputs.matrix(table), table.entries, self.weight())
        chunk.columns = {column: self._column(column, t) for column, t in read.columns.items()}
        chunk.longest = {name: int(n.max(initial=0)) for name, n in self.list_lengths.items()}
        if self.object_index is not None:
            chunk.columns[OBJECT_INDEX] = self.object_index
        if read.blind_region:
            rows, of_object = np.unique(self._file_rows, return_inverse=True)
            selected = self._file_table.take(rows)
            chunk.columns[BLINDED] = read.blind_region.contains(selected, self.inputs)[of_object]
        if read.count:
            chunk.columns[COPY] = self._file_table.column(COPY.name)[self._file_rows]
        if read.ids:
            chunk.event_id = event_id_of(map(self.expression, read.ids), table)
        if targets := [self._target(text) for text in read.targets]:
            chunk.target = targets[0] if len(targets) == 1 else np.column_stack(targets)
        if read.label_from:
            chunk.label, chunk.labels = self._labels(read.label_from)
        elif read.label is not None:
            chunk.label, chunk.labels = np.zeros(len(table), np.int32), (read.label,)
        if self.points:
            dependent = self.inputs.with_features(self.points.features)
            tables = map(self._at_point, range(len(self.points.values)))
            chunk.columns[X_AT_POINTS] = np.stack([dependent.matrix(t) for t in tables], axis=1)
        for frozen in read.frozen:
            chunk.columns[frozen_scores(frozen.name)] = self._frozen_scores(frozen, unvaried)
        return chunk

    def _frozen_scores(self, frozen: Frozen, unvaried: Table | None) -> Float64:
        table = self._file_table.take(self.passes)
        nominal = None if unvaried is None else unvaried.take(self.passes)
        if self.points is None:
            return frozen.scores(table, nominal)
        scores = []
        for values in self.points.values:
            given = zip(self.points.parameters, values, strict=True)
            point = {name: np.full(len(table), value) for name, value in given}
            at_point = None if nominal is None else nominal.with_columns(point)
            scores.append(frozen.scores(table.with_columns(point), at_point))
        return np.stack(scores, axis=1)

    def weight(self) -> Float64:
        if not self.read.weight:
            return np.ones(len(self.table))
        return self._finite(self.read.weight, "weight", self.marks)

    def _target(self, text: str) -> Float64:
        if self.read.targets_may_be_missing:
            return self._column(EventColumn("target"), text)
        return self._finite(text, "target", self.inputs.missing)

    def _finite(self, text: str, role: str, marks: tuple[float, ...]) -> Float64:
        return finite_values(self.expression(text), self.table, f"{role} {text!r}", marks)

    def _column(self, column: EventColumn, text: str) -> Array:
        if column.operands_of:
            return column.operands_of[1].operands(self.table, self.inputs)
        if column.read_as == "number":
            return self._finite(text, column.name, self.marks)
        if column.read_as == "name":
            names, index = np.unique(self.expression(text).labels(self.table), return_inverse=True)
            digests = (blake2b(name.encode(), digest_size=8).digest() for name in names)
            return np.frombuffer(b"".join(digests), np.int64)[index]
        if column.read_as == "condition":
            return self.expression(text).passes(self.table)
        if column.read_as == "stored":
            return self.expression(text).numbers(self.table.uncounted()).astype(np.float64)
        return self.expression(text).as_feature.numbers(self.table).astype(np.float64)

    def _labels(self, text: str) -> tuple[Array, tuple[str, ...]]:
        table = self.table
        labels = self.expression(text).with_marks(self.marks).as_feature.labels(table)
        found, index = np.unique(labels, return_inverse=True)
        if (absent := np.strings.strip(found) == "").any():
            raise Error(
                f"{table.origin}: the label {text!r} is missing at "
                f"{table.place(int(absent[index].argmax()))}. {_REMEDY}"
            )
        if len(found) > limits.CLASSES.most:
            raise Error(
                f"{table.origin}: the label {text!r} has {len(found):,} values, past the limit of "
                f"{limits.CLASSES.most} classes. To estimate a quantity, use target: (--target)."
            )
        return index.astype(np.int32), tuple(map(str, found))


def finite_values(
    expression: Expression, table: Table, subject: str, marks: tuple[float, ...] = ()
) -> Float64:
    values = np.array(expression.with_marks(marks).as_feature.numbers(table), np.float64)
    if (bad := ~np.isfinite(values)).any():
        row = int(bad.argmax())
        found = float(expression.numbers(table)[row])
        is_from_mark = np.isfinite(found) and not is_mark(np.array(found), marks)
        raise Error(
            f"{table.origin}: the {subject} is {'computed from a mark' if is_from_mark else found} "
            f"at {table.place(row)}, where a number is needed. {_REMEDY}"
        )
    return values
