"""Rows that stand for several events, as in a binned release.

Such a row is repeated as it is read. So every later error is that of the single events.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mvakit import limits
from mvakit.analysis.data.columns import COPY, SampleExpressions
from mvakit.errors import Error
from mvakit.events.source import split_range
from mvakit.expressions import Table

_LEAST_STEP = 1 << 14


def single_events(table: Table, read: SampleExpressions, earlier: int) -> Iterator[Table]:
    """A file's table with each row repeated by its count, after `earlier` events of the file."""
    if not read.count:
        yield table
        return
    inputs = read.inputs
    counts = inputs.parse(read.count).numbers(inputs.define(table, [read.count]))
    is_count = np.isfinite(counts) & (counts >= 0) & (counts == np.round(counts))
    if not is_count.all() and (wrong := ~is_count & read.selects(table)).any():
        raise Error(
            f"{table.origin}: the count {read.count!r} is {counts[wrong][0]:g} at "
            f"{table.place(int(wrong.argmax()))}, but must be a whole number of events. Give any "
            "factor as the weight, or leave such rows out with a selection."
        )
    counts = np.where(is_count, counts, 0).astype(np.float64)
    limits.COUNTED_EVENTS.check(earlier + counts.sum(), f"{table.origin}: the count {read.count!r}")
    ends = np.cumsum(counts.astype(np.int64))
    starts = np.append(0, ends[:-1])
    for first, stop in split_range(0, int(ends[-1]), max(len(table), _LEAST_STEP)):
        events = np.arange(first, stop)
        row = np.searchsorted(ends, events, "right")
        repeated = table.take(row).with_columns({COPY.name: events - starts[row]})
        repeated.invalid = Counter()
        yield repeated
