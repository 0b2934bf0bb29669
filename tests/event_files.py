"""What the tests of event files share."""

import numpy as np

from mvakit.events import open_events, open_writer
from mvakit.expressions import parse, quote


def read(source, names=None, start=0, stop=None, **options):
    """Whole columns as lists, with None for NaN."""
    source = source if hasattr(source, "chunks") else open_events(source, **options)
    columns = {name: [] for name in names or source.schema}
    for table in source.chunks(columns, start, stop):
        for name, values in columns.items():
            column = table.column(name)
            if name in source.schema and source.schema[name].kind == "number":
                parse(quote(name)).numbers(table)  # which refuses stray text
            values += [None if x != x else x for x in column.tolist()]
    return columns


def write(path, *chunks):
    with open_writer(path) as writer:
        for chunk in chunks:
            writer.write(chunk)
    return path


def noise(n):
    return {"i": np.arange(n), "x": np.random.default_rng(0).normal(size=n)}
