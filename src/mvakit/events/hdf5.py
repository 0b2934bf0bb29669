"""HDF5 files: a group of columns, a compound table, or a DataFrame that pandas stored.

Everything is read with h5py, which unpickles nothing. PyTables would unpickle attributes.
"""

import pickletools
import re
from collections.abc import Iterator
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.events import storage
from mvakit.events.hdf5_scaling import Scaling, scaling
from mvakit.events.hdf5_stored import meant_dtype, stored_attribute, stored_rows
from mvakit.events.source import (
    CHUNK_VALUES,
    Column,
    FileSource,
    RawChunk,
    get_field,
    leaf_fields,
    split_range,
)
from mvakit.expressions import ColumnValues
from mvakit.expressions.table import is_awkward

_CHUNK_BYTES = 1 << 17
# Those of PyTables, Astropy and IceCube.
_BOOKKEEPING = re.compile(r"_i_.*|.*__table_column_meta__.*|__I3Index__")
_PICKLED = (
    "pandas stored it as a pickle, which is not safe to load. "
    "Save the table with to_parquet, or with to_hdf(format='table')."
)
_PANDAS_ENCODED = "pandas stored it in a form of its own. Save the table with to_parquet."

# A column's name, its description, its dataset, and the indices that select it from the dataset.
_ColumnLocation = tuple[str, Column, h5py.Dataset, tuple[Any, ...]]


class _NotATable(Error):
    """pandas stored an object that cannot be read. The file's other tables can."""


class Hdf5Source(FileSource):
    format = "h5"

    @staticmethod
    def trees(path: str) -> list[str]:
        with storage.open_binary(path) as file, h5py.File(file) as root:
            return list(_tables(root, set()))

    def _read_schema(self, file: Any) -> None:
        self.schema, self.lengths, self._locations = {}, {}, {}
        self._missing_texts: dict[str, str] = {}  # what pandas wrote in place of a missing text
        self._scalings: dict[str, Scaling] = {}
        with h5py.File(file) as root:
            if self.tree not in root:
                raise Error(f"{self.name} has no table {self.tree!r}.")
            table = root[self.tree]
            is_pandas = _attribute(table, "pandas_type").endswith("_table")
            self._encoding = _attribute(table, "encoding") if is_pandas else ""
            try:
                columns = list(_columns(table, self.name))
            except _NotATable as reason:
                columns, self.layout = [], str(reason)
            for name, column, dataset, field_path in columns:
                column = _refusal_if_external(dataset) or column
                if column.kind in ("number", "array") and (found := scaling(dataset, field_path)):
                    self._scalings[name] = found
                    column = Column.from_dtype(found.dtype, column.shape)
                self.schema[name], self._locations[name] = column, (dataset.name, field_path)
                if not column.refusal:
                    self.lengths[name] = len(dataset)
                if is_pandas and column.kind == "text":
                    own = _attribute(dataset, f"{field_path[0]}_nan_rep")  # since pandas 3.1
                    if mark := own or _attribute(table, "nan_rep"):
                        self._missing_texts[name] = mark
            if _is_empty_frame(table):
                self.lengths, self.n_entries = None, 0

    def _advice(self, name: str) -> str:
        return self.layout or super()._advice(name)

    def _decoded(self, name: str, values: Array) -> Array:
        """Text in pandas' format "table" has its own encoding, and a mark for missing values."""
        if name in self._scalings:
            return self._scalings[name].undone(values)
        if values.dtype.kind == "S" and self._encoding:
            values = np.strings.decode(values, self._encoding, "backslashreplace")
        if name in self._missing_texts:
            return np.where(values.astype(str) == self._missing_texts[name], np.array(None), values)
        return values

    def _read_chunks(
        self, file: Any, names: list[str], start: int, stop: int
    ) -> Iterator[RawChunk]:
        locations = {name: self._locations[name] for name in names}
        with h5py.File(file) as root:
            datasets = {path: root[path] for path, _ in locations.values()}
            for dataset in datasets.values():
                _load_filters(dataset, self.name)
            row_bytes = sum(dataset.nbytes // len(dataset) for dataset in datasets.values())
            step = max(1, min(self._chunk_size(names), 8 * CHUNK_VALUES // max(row_bytes, 1)))
            for begin, end in split_range(start, stop, step):
                read = {path: _rows(dataset, begin, end) for path, dataset in datasets.items()}
                yield (
                    {
                        name: self._decoded(name, get_field(read[path], field_path))
                        for name, (path, field_path) in locations.items()
                    },
                    end - begin,
                )


def _rows(dataset: Any, begin: int, end: int) -> Any:
    """The booleans of PyTables are bit fields, which h5py cannot always convert."""
    if not dataset.id.get_type().detect_class(h5py.h5t.BITFIELD) or dataset.dtype.hasobject:
        return dataset[begin:end]
    rows = stored_rows(dataset, begin, end)
    return np.ndarray(rows.shape, meant_dtype(dataset), rows)


def _flag(item: h5py.HLObject, name: str) -> bool:
    """An attribute that PyTables wrote as a boolean. It is false if absent."""
    return name in item.attrs and any(stored_attribute(item.attrs.get_id(name)).tobytes())


def _load_filters(dataset: Any, name: str) -> None:
    """Make sure that HDF5 has the compression filters that a dataset needs."""
    settings = dataset.id.get_create_plist()
    for code, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            import_module("hdf5plugin")  # registers Blosc and other compression filters
        if not h5py.h5z.filter_avail(code):
            raise Error(f"{name} is packed with the HDF5 filter {code}. Repack it with h5repack.")


def _refusal_if_external(dataset: Any) -> Column | None:
    """Describe a virtual or external dataset as unreadable, or return None for any other.

    HDF5 cannot follow their links through a Python file object, and silently gives zeros if a
    linked file is absent.
    """
    if not dataset.is_virtual and not dataset.external:
        return None
    refusal = "It is a virtual or external dataset. Give the files that hold its values."
    return Column("other", "virtual", refusal=refusal)


def _tables(group: Any, seen: set[Any]) -> Iterator[str]:
    """The paths of all tables under a group. `seen` guards against links that form a loop."""
    seen.add(group.id)
    if "pandas_type" in group.attrs or any(_plain_datasets(group)):
        yield group.name.lstrip("/") or "/"
    for item in () if "pandas_type" in group.attrs else _members(group).values():
        if isinstance(item, h5py.Group):
            yield from _tables(item, seen) if item.id not in seen else ()
        elif item.dtype.names and item.ndim:
            yield item.name.lstrip("/")


def _members(group: Any) -> dict[str, h5py.Group | h5py.Dataset]:
    """A group's members, without links to other files, and without indices and metadata."""
    names = [n for n in group if not _BOOKKEEPING.fullmatch(n)]
    own = (n for n in names if not isinstance(group.get(n, getlink=True), h5py.ExternalLink))
    return {n: item for n in own if isinstance(item := group.get(n), h5py.Group | h5py.Dataset)}


def _plain_datasets(group: Any) -> dict[str, h5py.Dataset]:
    datasets = {n: item for n, item in _members(group).items() if isinstance(item, h5py.Dataset)}
    return {name: item for name, item in datasets.items() if item.ndim and not item.dtype.names}


def _columns(item: Any, file_name: str) -> Iterator[_ColumnLocation]:
    if isinstance(item, h5py.Dataset):
        for field_path, dtype in leaf_fields(meant_dtype(item)):
            yield ".".join(field_path), _column(dtype, item.shape[1:]), item, field_path
    elif "pandas_type" not in item.attrs:
        for name, dataset in _plain_datasets(item).items():
            yield name, _column(meant_dtype(dataset), dataset.shape[1:]), dataset, ()
    elif (kind := _attribute(item, "pandas_type")) in ("frame_table", "series_table"):
        yield from _pandas_table(item["table"])
    elif kind == "series":
        yield (
            _attribute(item, "name") or "values",
            _block_column(item["values"]),
            item["values"],
            (),
        )
    elif kind == "frame" and "axis0" in item:
        yield from () if _is_empty_frame(item) else _pandas_blocks(item, file_name)
    else:
        raise _NotATable(f"{item.name} is not a plain DataFrame. Save the table with to_parquet.")


def _is_empty_frame(item: h5py.HLObject) -> bool:
    """In place of an empty array, pandas' format "fixed" stores one value and the true shape."""
    is_frame = _attribute(item, "pandas_type") == "frame"
    return is_frame and "axis1" in item and "shape" in item["axis1"].attrs


def _attribute(item: h5py.HLObject, name: str) -> str:
    """An attribute that PyTables wrote as text. It is empty if absent, None or another pickle."""
    value = item.attrs.get(name, "")
    is_pickle = isinstance(value, bytes) and value.endswith(b".")
    return "" if is_pickle or isinstance(value, h5py.Empty) else _text(value)


def _column(dtype: np.dtype, shape: tuple[int, ...]) -> Column:
    if dtype.kind == "O" and not h5py.check_string_dtype(dtype):
        if (item := h5py.check_vlen_dtype(dtype)) is None:
            return Column("other", "reference", refusal="It holds references, not values.")
        return Column("list", f"list of {item}")
    return Column.from_dtype(dtype, shape)


def _pandas_blocks(group: Any, file_name: str) -> Iterator[_ColumnLocation]:
    """The columns of a DataFrame in pandas' default format, "fixed"."""
    _load_filters(group["axis0"], file_name)  # pandas compresses the column names too
    found = {}
    for block in range(int(group.attrs["nblocks"])):
        dataset, names = group[f"block{block}_values"], group[f"block{block}_items"]
        if names.dtype.kind == "O":
            raise _NotATable(f"The names of the columns in {group.name} cannot be read: {_PICKLED}")
        column = _block_column(dataset)
        for index, name in enumerate(map(_text, names[:])):
            field_path = (np.s_[:, index],) if dataset.ndim > 1 else ()
            found[name] = (name, column, dataset, field_path)
    return (found[name] for name in map(_text, group["axis0"][:]))


def _block_column(dataset: h5py.Dataset) -> Column:
    if dataset.dtype.kind == "O":
        return Column("other", "pickle", refusal=_PICKLED)
    if "value_type" in dataset.attrs or not _flag(dataset, "transposed"):
        return Column("other", "pandas", refusal=_PANDAS_ENCODED)
    return Column.from_dtype(meant_dtype(dataset))


def _pandas_table(table: Any) -> Iterator[_ColumnLocation]:
    """The columns of a DataFrame in pandas' format "table"."""
    found = {}
    for field in table.dtype.names[1:]:  # the first is the index
        dtype = meant_dtype(table)[field]
        stored_type = _text(table.attrs.get(f"{field}_dtype", ""))
        coded = _text(table.attrs.get(f"{field}_meta", "")) == "category" or "time" in stored_type
        column = (
            Column("other", "pandas", refusal=_PANDAS_ENCODED)
            if coded
            else Column.from_dtype(dtype.base)
        )
        for index, name in enumerate(_pickle_literals(table.attrs[f"{field}_kind"])):
            field_path = (field, np.s_[:, index]) if dtype.shape else (field,)
            found[name] = (name, column, table, field_path)
    order = [
        name for name in _pickle_literals(table.parent.attrs["non_index_axes"])[1:] if name in found
    ]
    return (found[name] for name in dict.fromkeys([*order, *found]))


def _pickle_literals(pickle: bytes) -> list[str]:
    """The strings and numbers in a pickled list, read from its opcodes without running them."""
    found = []
    for code, argument, _ in pickletools.genops(bytes(pickle)):
        if any(word in code.name for word in ("UNICODE", "STRING", "INT", "LONG", "FLOAT")):
            found += [] if code.name.endswith(("PUT", "GET")) else [str(argument)]
        elif code.name not in ("MARK", "LIST", "TUPLE", "PUT", "APPEND", "STOP"):
            raise _NotATable(f"The names of the columns cannot be read: {_PANDAS_ENCODED}")
    return found


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class Hdf5Sink:
    has_nulls = False

    def __init__(self, path: Path, tree: str) -> None:
        self._file = h5py.File(path, "w", locking=False, rdcc_nbytes=0)
        self._group = self._file.create_group(tree.lower(), track_order=True)

    def write(self, columns: dict[str, ColumnValues]) -> None:
        for name, values in columns.items():
            if "/" in name or name in ("", "."):
                raise Error(f"An HDF5 column cannot be called {name!r}. Give it another name.")
            values = _storable(name, values)
            if name not in self._group:
                self._create(name, values)
            dataset = self._group[name]
            dataset.resize((end := len(dataset)) + len(values), axis=0)
            if len(values):
                dataset.write_direct(np.ascontiguousarray(values), dest_sel=np.s_[end:])

    def _create(self, name: str, values: Any) -> None:
        shape = values.shape[1:]
        row_bytes = max(prod(shape) * values.itemsize, 1)
        rows = min(max(len(values), 1024), max(_CHUNK_BYTES // row_bytes, 1))
        self._group.create_dataset(
            name,
            (0, *shape),
            values.dtype,
            maxshape=(None, *shape),
            chunks=(rows, *shape),
            fletcher32=values.dtype != object,
        )

    def close(self) -> None:
        self._file.close()


def _storable(name: str, values: Any) -> Any:
    """Convert lists and strings to h5py's variable-length types."""
    if is_awkward(values):
        import awkward as ak

        if values.ndim != 2 or "string" in str(values.type):
            raise Error(f"{name!r} is not a list of numbers, as HDF5 needs. Write Parquet.")
        flat = ak.to_numpy(ak.flatten(values))
        flat = np.ma.filled(flat.astype(float), np.nan) if np.ma.isMaskedArray(flat) else flat
        lists = np.empty(len(values), h5py.vlen_dtype(flat.dtype))
        ends = np.cumsum(ak.to_numpy(ak.fill_none(ak.num(values), 0)))
        for row, items in enumerate(np.split(flat, ends)[:-1]):
            lists[row] = items
        return lists
    if values.dtype == object:
        return np.array([item or "" for item in values], h5py.string_dtype())
    return values
