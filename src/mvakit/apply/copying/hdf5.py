"""Copy an HDF5 file byte for byte, and add columns to its tables.

A table is a group with a dataset for each column, as FACT writes it, or one compound dataset, as
PyTables, ctapipe and Astropy do. HDF5 cannot widen a compound dataset, so that is written anew.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # (also registers Blosc and the other filters that a table may use)
import numpy as np
from h5py import h5a, h5d, h5f, h5p, h5s, h5t

from mvakit.apply.copying.base import InputCopy
from mvakit.errors import Error
from mvakit.events import open_as_stored, storage
from mvakit.events.hdf5_stored import select_rows, stored_attribute, stored_rows
from mvakit.events.source import split_range

_BLOCK_BYTES = 1 << 23
_ASTROPY_META = ".__table_column_meta__"


class Hdf5Copy(InputCopy):
    format = "h5"

    def taken_names(self) -> set[str]:
        with self._open() as file:
            tables = [file[name] for name in self.source.tables]
            if any("pandas_type" in table.attrs for table in tables):
                raise Error(
                    f"--copy cannot add columns to {self.path}, a DataFrame in pandas' own form. "
                    "Save it with to_parquet, or take its columns along with --keep '*'."
                )
            if wide := [t.name for t in tables if isinstance(t, h5py.Dataset) and t.ndim > 1]:
                raise Error(
                    f"--copy cannot add columns to {wide[0]}, which has several dimensions."
                )
            return {
                name
                for table in tables
                for name in (table.dtype.names if isinstance(table, h5py.Dataset) else table)
            }

    def _write(self, new_columns: Path, output: Path) -> None:
        with storage.open_binary(self.path) as original, output.open("wb") as handle:
            shutil.copyfileobj(original, handle, _BLOCK_BYTES)
        with (
            storage.open_binary(self.path) as original,
            h5py.File(original) as file,
            h5py.File(new_columns, locking=False) as new,
            _changing(output) as copy,
        ):
            columns = dict(new["events"].items())
            sizes = [len(next(iter(columns.values())))]
            if len(tables := self.source.tables) > 1:
                sizes = [open_as_stored(self.path, name).n_entries or 0 for name in tables]
            for name, (start, stop) in zip(tables, pairwise([0, *accumulate(sizes)]), strict=True):
                if isinstance(file[name], h5py.Group):
                    _add_datasets(copy[name], columns, start, stop)
                else:
                    self._widen(file[name], copy, columns, start)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with (
            storage.reading(self.path),
            storage.open_binary(self.path) as file,
            h5py.File(file) as root,
        ):
            yield root

    def _widen(self, old: Any, copy: Any, columns: dict[str, Any], start: int) -> None:
        """Replace a compound table of the copy by one with more fields."""
        if lists := [name for name, column in columns.items() if column.dtype.hasobject]:
            raise Error(
                f"{lists[0]!r} is a list or text, which --copy cannot add to the table {old.name}."
            )
        old_type, added = old.id.get_type(), [(n, c.dtype, c.shape[1:]) for n, c in columns.items()]
        of_pytables = "FIELD_0_NAME" in old.attrs
        new_type = _wider_type(old_type, np.dtype(added), of_pytables)
        del copy[old.name]  # first, so that HDF5 uses its space again
        new = _create_like(old, copy, new_type)
        # Rows are copied as bytes, so that no value is converted. Only fields of variable length
        # point to other places in their file, and need h5py to follow them.
        raw = not old.dtype.hasobject
        fields = (
            [("", f"V{old_type.get_size()}")]
            if raw
            else [(n, old.dtype[n]) for n in old.dtype.names]
        )
        row = np.dtype([("old", fields[0][1]), ("new", added)] if raw else fields + added)
        chunk = old.chunks[0] if old.chunks else 1  # whole ones, so that each is packed once
        step = chunk * max(_BLOCK_BYTES // (chunk * row.itemsize), 1)
        for begin, end in split_range(0, len(old), step):
            if begin == end:
                continue
            rows, memory = np.empty(end - begin, row), h5s.create_simple((end - begin,))
            with storage.reading(self.path):
                if raw:
                    rows["old"] = stored_rows(old, begin, end)
                else:
                    rows[list(old.dtype.names)] = old[begin:end]
            for name, column in columns.items():
                (rows["new"] if raw else rows)[name] = column[start + begin : start + end]
            new.id.write(memory, select_rows(new, begin, end), rows, new_type if raw else None)
        _copy_attributes(old, new)
        for number, (name, column) in enumerate(columns.items(), len(old.dtype.names)):
            if of_pytables:
                _describe_for_pytables(new, number, name, column.dtype)
        if old.name + _ASTROPY_META in copy:
            _describe_for_astropy(copy, old.name + _ASTROPY_META, columns)


@contextmanager
def _changing(path: Path) -> Iterator[Any]:
    # Without buffers, a full disk fails a write. With them, it crashes HDF5 as a dataset closes.
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_cache(0, 1, 0, 0.0)
    access.set_sieve_buf_size(0)
    access.set_file_locking(False, False)
    file = h5py.File(h5f.open(bytes(path), h5f.ACC_RDWR, access))
    try:
        yield file
        file.close()
    except RuntimeError as error:  # how h5py reports a full disk
        raise OSError(str(error)) from None
    finally:
        with suppress(Exception):
            file.close()


def _add_datasets(group: Any, columns: dict[str, Any], start: int, stop: int) -> None:
    for name, column in columns.items():
        shape = column.shape[1:]
        new = group.create_dataset(
            name,
            (stop - start, *shape),
            column.dtype,
            maxshape=(None, *shape),  # so that pyfact can append events
            chunks=(min(column.chunks[0], max(stop - start, 1)), *shape),
            fletcher32=column.fletcher32,
        )
        for begin, end in split_range(start, stop, 8 * column.chunks[0]):
            if begin < end:
                new.write_direct(column[begin:end], dest_sel=np.s_[begin - start : end - start])


def _wider_type(old: Any, added: np.dtype, of_pytables: bool) -> Any:
    wider = h5t.create(h5t.COMPOUND, old.get_size() + added.itemsize)
    for k in range(old.get_nmembers()):
        wider.insert(old.get_member_name(k), old.get_member_offset(k), old.get_member_type(k))
    for name, (dtype, offset, *_) in (added.fields or {}).items():
        wider.insert(name.encode(), old.get_size() + offset, _stored_type(dtype, of_pytables))
    return wider


def _stored_type(dtype: np.dtype, of_pytables: bool) -> Any:
    """PyTables stores a boolean as a bit field, and h5py as an enumeration."""
    return h5t.STD_B8LE if of_pytables and dtype.kind == "b" else h5t.py_create(dtype)


def _create_like(old: Any, file: Any, new_type: Any) -> Any:
    """A dataset of the same name, size, chunks and filters."""
    before, settings = old.id.get_create_plist(), h5p.create(h5p.DATASET_CREATE)
    settings.set_obj_track_times(False)
    settings.set_attr_creation_order(before.get_attr_creation_order())
    if old.chunks:
        settings.set_chunk(old.chunks)
    for code, flags, values, _ in map(before.get_filter, range(before.get_nfilters())):
        settings.set_filter(code, flags, _for_other_rows(code, values))
    return h5py.Dataset(
        h5d.create(file.id, old.name.encode(), new_type, old.id.get_space(), settings)
    )


def _for_other_rows(code: int, values: tuple[int, ...]) -> tuple[int, ...]:
    """A filter's settings, without those that it has derived from the size of a row."""
    if code == h5py.h5z.FILTER_SHUFFLE:
        return ()
    if code == hdf5plugin.BLOSC2_ID:  # the second is the size of a block; 0 lets it choose
        return (0, 0, 0, 0, *values[4:7])
    if code == hdf5plugin.BSHUF_ID:  # it puts its version and the size in front again
        return values[3:]
    return values


def _copy_attributes(old: Any, new: Any) -> None:
    """Keep the stored type of each. PyTables tells bytes, text and pickles apart by it."""
    for name in old.attrs:
        attribute = old.attrs.get_id(name)
        stored = attribute.get_type()
        copied = h5a.create(new.id, attribute.name, stored.copy(), attribute.get_space())
        if attribute.shape is None:  # it is empty
            continue
        if attribute.dtype.hasobject:
            attribute.read(values := np.empty(attribute.shape, attribute.dtype))
            copied.write(values)
        else:
            copied.write(stored_attribute(attribute), stored)


def _describe_for_pytables(table: Any, number: int, name: str, dtype: np.dtype) -> None:
    text = name.encode()
    table.attrs.create(f"FIELD_{number}_NAME", text, dtype=h5py.string_dtype("utf-8", len(text)))
    stored = _stored_type(dtype, of_pytables=True)
    fill = h5a.create(table.id, f"FIELD_{number}_FILL".encode(), stored, h5s.create(h5s.SCALAR))
    fill.write(np.zeros((), dtype), stored)


def _describe_for_astropy(file: Any, path: str, columns: dict[str, Any]) -> None:
    """Astropy reads a table only if the YAML beside it lists every column."""
    lines = list(file[path][:])
    if b"datatype:" in lines:
        end = lines.index(b"datatype:") + 1
        while end < len(lines) and lines[end].startswith((b"-", b" ")):
            end += 1
        entries = ({"name": name, "datatype": c.dtype.name} for name, c in columns.items())
        lines[end:end] = [f"- {json.dumps(entry)}".encode() for entry in entries]
        del file[path]
        file[path] = np.array(lines)
