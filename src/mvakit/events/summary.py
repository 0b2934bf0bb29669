"""What a source holds, as plain data."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvakit.errors import Error
from mvakit.events.source import Source
from mvakit.expressions.values import load

_EXAMPLES = 6


@dataclass
class _Tally:
    low: Any = None
    high: Any = None
    missing: int = 0
    count: int = 0
    texts: dict[str, None] = field(default_factory=dict)

    def add(self, column: Any, numeric: bool) -> None:
        value = load(column)
        present = value.data[np.broadcast_to(~value.missing(), value.data.shape)]
        self.count += len(value.data)
        self.missing += len(value.data) - len(present)
        if value.text:
            texts = [item for item in dict.fromkeys(present.tolist()) if isinstance(item, str)]
            self.texts |= dict.fromkeys(texts[: _EXAMPLES + 1])
            present = np.array([x for x in present if not isinstance(x, str)] if numeric else [])
        if len(present):
            ends = np.array([present.min(), present.max()]).tolist()
            ends += [] if self.low is None else [self.low, self.high]
            self.low, self.high = min(ends), max(ends)


def describe(source: Source, most: int = 200_000) -> dict[str, Any]:
    """The columns, with their ranges and missing values among the first `most` entries.

    `entries` is None if the end was not reached and is not known. A column's `values` counts the
    elements of lists, and its `texts` are examples: in a column of numbers, those are faults.
    """
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    names = [name for name, c in source.schema.items() if c.kind != "other" and not c.refusal]
    lengths = getattr(source, "lengths", None) or {}
    scanned = 0
    for length in {lengths.get(name) for name in names}:
        group, seen = [name for name in names if lengths.get(name) == length], 0
        for table in source.chunks(group, 0, most):
            seen += len(table)
            for name in group:
                try:
                    tallies[name].add(table.column(name), source.schema[name].kind == "number")
                except Error:
                    continue  # a list of objects, which has no range
        scanned = max(scanned, seen)
    known = source.n_entries is not None or scanned >= most or not names
    return {
        "name": source.name,
        "layout": source.layout,
        "entries": source.n_entries if known else scanned,
        "scanned": scanned,
        "columns": [_row(name, column, tallies[name]) for name, column in source.schema.items()],
    }


def _row(name: str, column: Any, tally: _Tally) -> dict[str, Any]:
    texts = list(tally.texts)
    return {
        "name": name,
        "kind": column.kind,
        "type": column.type,
        "min": tally.low,
        "max": tally.high,
        "missing": tally.missing,
        "values": tally.count,
        "texts": texts[:_EXAMPLES] + ["..."] * (len(texts) > _EXAMPLES),
    }
