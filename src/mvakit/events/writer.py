"""Writing columns, a chunk at a time, to a file that appears whole or not at all."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from mvakit.errors import Error, check_choice, listing, located
from mvakit.events.opening import open_events
from mvakit.expressions import Table
from mvakit.expressions.table import is_awkward
from mvakit.outputs import whole_file

_SINKS = {
    "root": ("root", "RootSink"),
    "parquet": ("parquet", "ParquetSink"),
    "h5": ("hdf5", "Hdf5Sink"),
    "csv": ("csv", "CsvSink"),
}
FORMATS = tuple(_SINKS)


def format_of(path: str | os.PathLike[str], format: str | None = None) -> str:
    """One of `FORMATS`: the one given, or else the one that the path's ending names."""
    name = (format or Path(path).suffix).lower().lstrip(".").replace("hdf5", "h5")
    if format:
        check_choice("The format", name, FORMATS)
    elif name not in FORMATS:
        raise Error(f"{path} must end in one of {listing('.' + known for known in FORMATS)}.")
    return name


@contextmanager
def open_writer(
    path: str | os.PathLike[str],
    format: str | None = None,
    force: bool = False,
    tree: str = "Events",
) -> Iterator["Writer"]:
    """`tree` names a ROOT file's TTree and, in lower case, an HDF5 file's group."""
    format = format_of(path, format)
    with whole_file(path, force) as partial:
        writer = Writer(partial, format, tree, str(path))
        try:
            yield writer
        except BaseException:
            with suppress(Exception):
                writer.close()
            raise
        writer.close()


class Writer:
    def __init__(self, path: Path, format: str, tree: str, name: str) -> None:
        module, sink = _SINKS[format]
        self._path, self._tree, self._name, self._typed = path, tree, name, format != "csv"
        self._make = getattr(import_module(f"mvakit.events.{module}"), sink)
        self._sink = self._make(path, tree)
        self._forms: dict[str, tuple[np.dtype, Any]] = {}
        self._rows = 0

    def write(self, columns: Mapping[str, Any]) -> None:
        """Append events. Every call gives the same columns."""
        table = Table.of(columns)
        with located(f"Cannot write {self._name}"):
            ready = {name: self._plain(name, table.column(name)) for name in table.names}
            if self._forms and not len(table):
                return
            if self._forms and list(ready) != list(self._forms):
                raise Error(f"The columns {listing(self._forms)} became {listing(ready)}.")
            forms = {name: self._form(name, values) for name, values in ready.items()}
            changed, self._forms = self._forms and forms != self._forms, forms
            if changed and (self._typed or not self._rows):
                self._rewrite()
            self._append(ready)
        self._rows += len(table)

    def close(self) -> None:
        try:
            self._sink.close()
        except RuntimeError as error:  # how h5py reports a full disk
            raise OSError(str(error)) from None

    def _append(self, columns: dict[str, Any]) -> None:
        if self._typed:
            columns = {n: _cast(n, values, self._forms[n][0]) for n, values in columns.items()}
        self._sink.write(columns)

    def _plain(self, name: str, values: Any) -> Any:
        """Numbers or strings, with missing integers in a form that the format has."""
        if is_awkward(values):
            return values
        if values.dtype.kind not in "biuf":
            if values.ndim > 1:
                raise Error(f"{name!r} holds arrays of something other than numbers.")
            return np.array([None if item is None else str(item) for item in values], object)
        if np.ma.is_masked(values) and not self._sink.has_nulls:
            return _cast(name, values, np.dtype(np.float64)).filled(np.nan)
        return values if np.ma.is_masked(values) else np.ma.getdata(values)

    def _form(self, name: str, values: Any) -> tuple[np.dtype, Any]:
        """The type and shape that hold these values and all before them."""
        dtype, shape = _dtype(values), "list" if is_awkward(values) else values.shape[1:]
        if not self._rows or not self._typed:
            return dtype, shape
        before, shape_before = self._forms[name]
        if shape != shape_before or (before.kind == "O") != (dtype.kind == "O"):
            raise Error(f"{name!r} changes its kind or shape after {self._rows:,} events.")
        ids = {before.kind, dtype.kind} == {"i", "u"} and np.uint64 in (before, dtype)
        return np.dtype(np.uint64) if ids else np.result_type(before, dtype), shape

    def _rewrite(self) -> None:
        """Start again in wider types: a text column may hold integers for long, and then 0.4."""
        self.close()
        earlier = self._path.rename(self._path.with_suffix(".narrow.partial"))
        try:
            self._sink = self._make(self._path, self._tree)
            for table in open_events(earlier).chunks(self._forms) if self._rows else ():
                self._append({name: self._plain(name, table.column(name)) for name in self._forms})
        finally:
            earlier.unlink()


def _dtype(values: Any) -> np.dtype:
    if not is_awkward(values):
        return values.dtype
    import awkward as ak

    return (
        np.dtype(object)
        if "string" in str(values.type)
        else ak.to_numpy(ak.ravel(values[:0])).dtype
    )


def _cast(name: str, values: Any, dtype: np.dtype) -> Any:
    if _dtype(values) == dtype:
        return values
    if is_awkward(values):
        import awkward as ak

        return ak.values_astype(values, dtype)
    if values.dtype.kind in "iu" and np.ma.count(values):
        low, high = int(values.min()), int(values.max())
        if (dtype.kind == "f" and max(-low, high) > 2**53) or (dtype.kind == "u" and low < 0):
            raise Error(f"{name!r} mixes 64-bit integers with values that their type cannot hold.")
    return values.astype(dtype)
