"""Write event files in chunks. A file gets its name only when it is complete."""

import gzip
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np

from mvakit.errors import Error, check_choice, listing, located
from mvakit.events.opening import open_as_stored
from mvakit.expressions import ColumnValues, Table
from mvakit.expressions.table import is_awkward
from mvakit.runtime.outputs import atomic_write

_SINKS = {
    "root": ("root", "RootSink"),
    "parquet": ("parquet", "ParquetSink"),
    "h5": ("hdf5", "Hdf5Sink"),
    "fits": ("fits_sink", "FitsSink"),
    "csv": ("csv", "CsvSink"),
}
FORMATS = tuple(_SINKS)
_OTHER_ENDINGS = {"hdf5": "h5", "fits.gz": "fits"}
_PACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 1, file, mtime=0),  # floats gain little by more
    ".bz2": lambda file: import_module("bz2").open(file, "wb"),
    ".xz": lambda file: import_module("lzma").open(file, "wb"),
}


def format_by_ending(path: str | os.PathLike[str]) -> str:
    """One of `FORMATS`, or an empty string if the path's ending names none."""
    name = Path(path).name.lower()
    endings = {known: known for known in FORMATS} | _OTHER_ENDINGS
    return next((known for ending, known in endings.items() if name.endswith(f".{ending}")), "")


def format_of(path: str | os.PathLike[str], format: str | None = None) -> str:
    """One of `FORMATS`: the one given, or else the one that the path's ending names."""
    name = format.lower().lstrip(".").replace("hdf5", "h5") if format else format_by_ending(path)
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
    units: Mapping[str, str] | None = None,
) -> Iterator["EventWriter"]:
    """Open a file for writing. Only FITS keeps the `units` of the columns.

    `tree` names the TTree, in lower case the HDF5 group, and in upper case the FITS extension.
    """
    format = format_of(path, format)
    with atomic_write(path, force) as partial:
        writer = EventWriter(partial, format, tree, str(path), units or {})
        try:
            yield writer
        except BaseException:
            with suppress(Exception):
                writer.close()
            raise
        writer.close()
        pack_as_named(partial, path)


def pack_as_named(file: Path, name: str | os.PathLike[str]) -> None:
    """Compress a finished file in its place, if the name that it is to get says so."""
    if (ending := Path(name).suffix.lower()) in _PACKERS:
        with file.open("rb") as plain:
            file.unlink()
            with file.open("wb") as packed, _PACKERS[ending](packed) as stream:
                shutil.copyfileobj(plain, stream)


class EventWriter:
    """Checks and converts chunks of columns, and passes them to the format's sink."""

    def __init__(
        self, path: Path, format: str, tree: str, name: str, units: Mapping[str, str]
    ) -> None:
        module, sink = _SINKS[format]
        self._path, self._tree, self._name, self._has_types = path, tree, name, format != "csv"
        self._sink_class = getattr(import_module(f"mvakit.events.{module}"), sink)
        self._sink, self._units = self._sink_class(path, tree), units
        self._column_types: dict[str, tuple[np.dtype, Any]] = {}
        self._counters: dict[str, str] = {}
        self._n_written = 0

    def write(
        self, columns: Mapping[str, ColumnValues], counters: Mapping[str, str] | None = None
    ) -> None:
        """Append events. Every call gives the same columns.

        `counters` names the branch of a TTree that should hold the length of each list. A list gets
        one of its own instead if any call leaves it out, or if its length differs from theirs.
        """
        table = Table.of(columns)
        with located(f"Cannot write {self._name}"):
            ready = {name: self._normalise(name, table.column(name)) for name in table.names}
            if self._column_types and not len(table):
                return
            if self._column_types and list(ready) != list(self._column_types):
                raise Error(f"The columns {listing(self._column_types)} became {listing(ready)}.")
            column_types = {
                name: self._widened_type(name, values) for name, values in ready.items()
            }
            wanted = dict(counters or {}) if hasattr(self._sink, "counters") else {}
            if self._n_written:
                wanted = {name: c for name, c in self._counters.items() if name in wanted}
            shared = _sharing(ready, wanted)
            before = self._column_types, self._counters
            changed = self._column_types and before != (column_types, shared)
            self._column_types, self._counters = column_types, shared
            if changed and (self._has_types or not self._n_written):
                self._rewrite_widened()
            self._append(ready)
        self._n_written += len(table)

    def close(self) -> None:
        try:
            self._sink.close()
        except RuntimeError as error:  # how h5py reports a full disk
            raise OSError(str(error)) from None

    def _append(self, columns: dict[str, ColumnValues]) -> None:
        if self._has_types:
            columns = {
                n: _cast(n, values, self._column_types[n][0]) for n, values in columns.items()
            }
        if self._counters:
            self._sink.counters = self._counters
        self._sink.units = self._units
        self._sink.write(columns)

    def _normalise(self, name: str, values: Any) -> Any:
        """Convert to numbers or strings. Missing integers become NaN if the format has no null."""
        if is_awkward(values):
            return values
        if values.dtype.kind not in "biuf":
            if values.ndim > 1:
                raise Error(f"{name!r} holds arrays of something other than numbers.")
            values = np.array([None if item is None else str(item) for item in values], object)
        elif not np.ma.is_masked(values):
            values = np.ma.getdata(values)
        elif not self._sink.has_nulls:
            values = _cast(name, values, np.dtype(np.float64)).filled(np.nan)
        return self._sink.adapted(values) if hasattr(self._sink, "adapted") else values

    def _widened_type(self, name: str, values: Any) -> tuple[np.dtype, Any]:
        """The type and shape that can hold these values and all the earlier ones."""
        dtype, shape = _dtype(values), "list" if is_awkward(values) else values.shape[1:]
        if not self._n_written or not self._has_types:
            return dtype, shape
        before, shape_before = self._column_types[name]
        if shape != shape_before or (before.kind in "OS") != (dtype.kind in "OS"):
            raise Error(f"{name!r} changes its kind or shape after {self._n_written:,} events.")
        signed_with_uint64 = {before.kind, dtype.kind} == {"i", "u"} and np.uint64 in (
            before,
            dtype,
        )
        return np.dtype(np.uint64) if signed_with_uint64 else np.result_type(before, dtype), shape

    def _rewrite_widened(self) -> None:
        """Write the earlier events again, in the wider types that the new events need.

        For example, a column of a text file may hold integers for a long time, and then 0.4.
        """
        self.close()
        earlier = self._path.rename(self._path.with_suffix(".narrow.partial"))
        try:
            self._sink = self._sink_class(self._path, self._tree)
            tables = open_as_stored(earlier).chunks(self._column_types) if self._n_written else ()
            for table in tables:
                self._append(
                    {name: self._normalise(name, table.column(name)) for name in self._column_types}
                )
        finally:
            earlier.unlink()


def _sharing(columns: dict[str, ColumnValues], counters: dict[str, str]) -> dict[str, str]:
    """Those of `counters` whose list has the lengths of that column, or of its first list."""
    lengths: dict[str, ColumnValues] = {}
    shared = {}
    for name, counter in counters.items():
        if is_awkward(values := columns[name]) and values.ndim == 2:
            import awkward as ak

            own = ak.to_numpy(ak.fill_none(ak.num(values), 0))
            expected = lengths.setdefault(counter, columns.get(counter, own))
            if not is_awkward(expected) and np.array_equal(own, expected):
                shared[name] = counter
    return shared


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
