"""The tables that `mvakit inspect` prints about an event file or a model."""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mvakit import file_kinds
from mvakit.apply.describe_model import TitledTable, model_tables
from mvakit.apply.loading import load
from mvakit.errors import Error, listing
from mvakit.events import ReadOptions, Source, describe, expand, open_events, storage, trees
from mvakit.events.summary import ColumnSummary
from mvakit.interop.formats import N_START_BYTES, format_of

if TYPE_CHECKING:
    from mvakit.events.sketch import ValueSketch

_MODEL_ENDINGS = re.compile(r"\.(mva|onnx|xml|json|ubj)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_MAX_TREES_SHOWN = 8
_QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)


def describe_file(
    file: str,
    read_options: ReadOptions,
    efficiency: float | None,
    best_iteration: bool | None,
    whole: bool = False,
) -> Iterator[TitledTable]:
    for path in expand(file):
        if not _is_model(path) and efficiency is None and best_iteration is None:
            yield from _event_tables(path, read_options, whole)
            continue
        if unused := [*read_options, *(["--all"] if whole else [])]:
            raise Error(f"{path} is a model, which has no use for {listing(unused)}.")
        model = load(path, efficiency=efficiency, best_iteration=best_iteration)
        yield from model_tables(path, model)


def _is_model(path: str) -> bool:
    if os.path.isdir(path) or not os.access(path, os.R_OK):
        return bool(_MODEL_ENDINGS.search(path))
    with storage.reading(path), storage.open_unpacked(path) as file:
        if format_of(start := file.read(N_START_BYTES)) == "xgboost binary":
            return True
        file.seek(0)
        if kind := file_kinds.kind_of(file):
            return kind.is_model
    return bool(_MODEL_ENDINGS.search(path) or format_of(start))


def _event_tables(path: str, read_options: ReadOptions, whole: bool) -> Iterator[TitledTable]:
    found = [] if "tree" in read_options else trees(path)
    if len(found) <= 1 or read_options:
        yield from _column_tables(path, open_events(path, **read_options), whole)
    elif len(found) <= _MAX_TREES_SHOWN:
        for name in found:
            yield from _column_tables(f"{path}, tree {name}", open_events(path, name), whole)
    else:
        title = f"{path}: {len(found):,} trees. Choose one with --tree to see its columns."
        yield TitledTable(title, ["tree"], [[name] for name in found])


def _column_tables(name: str, source: Source, whole: bool) -> Iterator[TitledTable]:
    summary = describe(source, None, sketch=True) if whole else describe(source)
    entries, scanned = summary.n_entries, summary.n_scanned
    count = f"at least {scanned:,}" if entries is None else f"{entries:,}"
    title = f"{name}: {count} events, {len(summary.columns):,} columns. {source.layout}".strip()
    if entries != scanned and scanned:
        title += f" Ranges and missing values are those of the first {scanned:,} (see --all)."
    header = ["column", "type", "min", "max", "missing", "text"]
    yield TitledTable(title, header, [_column_row(*item) for item in summary.columns.items()])
    if rows := [_sketch_row(n, c.sketch) for n, c in summary.columns.items() if c.sketch]:
        title = "Quantiles, distinct values and frequent values. A row with ~ is approximate."
        header = ["column", *(f"{share:.0%}" for share in _QUANTILES), "distinct", "frequent"]
        yield TitledTable(title, header, rows)


def _column_row(name: str, summary: ColumnSummary) -> list[str]:
    low, high = _number(summary.minimum), _number(summary.maximum)
    missing = f"{summary.n_missing:,}" if summary.n_missing else ""
    examples = ", ".join(text[:40] for text in summary.examples)
    unit = f" in {summary.column.unit}" if summary.column.unit else ""
    return [
        name,
        summary.column.type + unit,
        low,
        high,
        missing,
        summary.column.refusal or examples,
    ]


def _sketch_row(name: str, sketch: "ValueSketch") -> list[str]:
    about = "" if sketch.is_exact else "~"
    frequent = ", ".join(
        f"{value[:40] if isinstance(value, str) else _number(value)} ({about}{count:,})"
        for value, count in sketch.frequent()
    )
    quantiles = (_number(sketch.quantile(share)) for share in _QUANTILES)
    return [name, *quantiles, f"{about}{sketch.n_distinct:,}", frequent]


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(int(value))
