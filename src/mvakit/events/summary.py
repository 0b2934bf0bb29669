"""Summarise a source's columns: their types, ranges and missing values."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.events.source import Column, Source, Undecodable
from mvakit.expressions import ColumnValues
from mvakit.expressions.table import as_column
from mvakit.expressions.values import from_column

if TYPE_CHECKING:
    from mvakit.events.sketch import ValueSketch

_MAX_EXAMPLES = 6
_TRIAL_ENTRIES = 100


@dataclass
class ColumnSummary:
    """Running statistics of one column. Each element of a list counts as one value."""

    column: Column
    is_sketched: bool = False
    sketch: "ValueSketch | None" = None  # made when the first values come
    minimum: float | None = None
    maximum: float | None = None
    n_missing: int = 0
    n_values: int = 0
    _texts: dict[str, None] = field(default_factory=dict)

    @property
    def examples(self) -> list[str]:
        """The first few distinct strings. In a numeric column, they are mistakes in the file."""
        texts = list(self._texts)
        return [*texts[:_MAX_EXAMPLES], "..."] if len(texts) > _MAX_EXAMPLES else texts

    def update(self, values: ColumnValues) -> None:
        value = from_column(values)
        present = value.data[np.broadcast_to(~value.missing(), value.data.shape)]
        self.n_values += len(value.data)
        self.n_missing += len(value.data) - len(present)
        if value.text:
            texts = [item for item in dict.fromkeys(present.tolist()) if isinstance(item, str)]
            self._texts |= dict.fromkeys(texts[: _MAX_EXAMPLES + 1])
            if self.column.kind != "number":
                self._update_sketch(present.astype(np.dtypes.StringDType()), is_text=True)
                return
            present = as_column([item for item in present if not isinstance(item, str)])
        self._update_sketch(present, is_text=False)
        if len(present):
            extremes = np.array([present.min(), present.max()]).tolist()
            if self.minimum is not None:
                extremes += [self.minimum, self.maximum]
            self.minimum, self.maximum = min(extremes), max(extremes)

    def _update_sketch(self, values: Array, is_text: bool) -> None:
        if self.is_sketched and len(values):
            from mvakit.events.sketch import ValueSketch

            self.sketch = self.sketch or ValueSketch(is_text)
            self.sketch.update(values)


@dataclass(frozen=True)
class SourceSummary:
    n_entries: int | None  # None if the file does not state it and the scan stopped before the end
    n_scanned: int
    columns: dict[str, ColumnSummary]


def describe(
    source: Source, max_entries: int | None = 200_000, sketch: bool = False
) -> SourceSummary:
    """Summarise each column over the first `max_entries` entries, or over all for None.

    With `sketch`, a column also gets its quantiles, distinct values and frequent values. A column
    that its library cannot decode gets a `refusal`.
    """
    schema = dict(source.schema)
    while True:
        try:
            return _scan(source, schema, max_entries, sketch)
        except Undecodable as error:
            # Try the others now, so that the scan does not start again for each of them.
            failed = [name for name in _readable(schema) if not _can_decode(source, name)]
            if not failed and error.column not in _readable(schema):
                raise
            for name in failed or [error.column]:
                schema[name] = replace(schema[name], kind="other", refusal=Undecodable.REASON)


def _readable(schema: dict[str, Column]) -> list[str]:
    return [name for name, c in schema.items() if c.kind != "other" and not c.refusal]


def _can_decode(source: Source, name: str) -> bool:
    try:
        next(source.chunks([name], 0, _TRIAL_ENTRIES), None)
    except Undecodable:
        return False
    return True


def _scan(
    source: Source, schema: dict[str, Column], max_entries: int | None, sketch: bool
) -> SourceSummary:
    summaries = {name: ColumnSummary(column, sketch) for name, column in schema.items()}
    names = _readable(schema)
    lengths = source.lengths or {}
    n_scanned = 0
    for length in {lengths.get(name) for name in names}:  # only equal lengths can be read together
        group, n_read = [name for name in names if lengths.get(name) == length], 0
        for table in source.chunks(group, 0, max_entries):
            n_read += len(table)
            for name in group:
                try:
                    summaries[name].update(table.column(name))
                except Error:
                    continue  # a list of objects, which has no range
        n_scanned = max(n_scanned, n_read)
    n_entries = source.n_entries
    if n_entries is None and names and (max_entries is None or n_scanned < max_entries):
        n_entries = n_scanned
    return SourceSummary(n_entries, n_scanned, summaries)
