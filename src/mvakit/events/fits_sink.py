"""Writing a FITS binary table in chunks. Its header is written last, when the sizes are known."""

from collections.abc import Iterable, Mapping
from functools import partial
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.events.fits import CHUNK_BYTES, SHIFTED_TYPES, STORED_TYPES
from mvakit.events.fits_headers import BLOCK, Checksum, fits, quietly, sign
from mvakit.expressions import ColumnValues
from mvakit.expressions.table import is_awkward

_MOST_COLUMNS, _LONGEST_VALUE = 999, 68  # by the standard
# For each type of number, its letter and its TZERO.
_LETTERS = {
    **{np.dtype(STORED_TYPES[letter]).name: (letter, 0) for letter in "BIJKED"},
    **{np.dtype(dtype).name: (letter, zero) for letter, (dtype, zero) in SHIFTED_TYPES.items()},
    "float16": ("E", 0),
    "bool": ("L", 0),
}


class DataWriter:
    """Writes a table's data, and then its header in the room that was left above them."""

    def __init__(self, file: IO[bytes], largest_header: Any) -> None:
        self._file, self._start, self._checksum = file, file.tell(), Checksum()
        signed = largest_header.copy()
        sign(signed, self._checksum)
        self._room = file.write(signed.tostring().encode())

    def write(self, data: Any) -> None:
        self._checksum.add(data)
        self._file.write(data)

    def finish(self, header: Any) -> None:
        self.write(bytes(-self._checksum.n_bytes % BLOCK))
        sign(header, self._checksum)
        while len(header.tostring()) < self._room:
            header.append(end=True)
        sign(header, self._checksum)
        self._file.seek(self._start)
        self._file.write(header.tostring().encode())
        self._file.seek(0, 2)


def check_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        fits_a_card = 0 < len(name.replace("'", "''")) <= _LONGEST_VALUE and name == name.strip()
        if not (fits_a_card and name.isascii() and name.isprintable()):
            raise Error(f"A FITS column cannot be called {name!r}. Give it a short name in ASCII.")
        if (other := seen.setdefault(name.lower(), name)) != name:
            raise Error(f"In FITS, {other!r} and {name!r} are one name. Rename one.")
    if len(seen) > _MOST_COLUMNS:
        raise Error(f"A FITS table holds at most {_MOST_COLUMNS} columns. Keep fewer.")


class FitsSink:
    has_nulls = True

    def __init__(self, path: Path, tree: str) -> None:
        self._file, self._tree = path.open("w+b"), tree.upper()
        self._heap = TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._file.write(fits.PrimaryHDU().header.tostring().encode())
        self._data: DataWriter | None = None
        self._cards: dict[str, dict[str, Any]] = {}  # for each column
        self._longest: dict[str, int] = {}  # for each list
        self._with_nulls: set[str] = set()
        self._with_null_as_value: set[str] = set()
        self._n_rows = self._row_bytes = 0
        self.units: Mapping[str, str] = {}  # set before writing

    @staticmethod
    def adapted(values: Array) -> Array:
        """Text gets a width, and integers with gaps a type that has a value to spare."""
        if values.dtype == object:
            texts = np.array([(text or "").encode() for text in values], bytes)
            return texts.astype(f"S{2 ** max(texts.itemsize - 1, 7).bit_length()}")
        is_narrow = values.dtype.kind in "iu" and values.itemsize < 8
        return values.astype(np.int64) if is_narrow and np.ma.is_masked(values) else values

    def write(self, columns: dict[str, ColumnValues]) -> None:
        stored = [self._stored(name, values) for name, values in columns.items()]
        rows = np.empty(len(stored[0]), [("", part.dtype, part.shape[1:]) for part in stored])
        for field, part in zip(rows.dtype.names or (), stored, strict=True):
            rows[field] = part
        self._n_rows, self._row_bytes = self._n_rows + len(rows), rows.itemsize
        if self._data is None:
            check_names(columns)
            self._data = DataWriter(self._file, self._header(with_nulls=columns))
        self._data.write(rows.view(np.uint8))

    def close(self) -> None:
        with self._file, self._heap:
            if self._data:
                header = self._header(self._with_nulls)
                self._heap.seek(0)
                for data in iter(partial(self._heap.read, CHUNK_BYTES), b""):
                    self._data.write(data)
                self._data.finish(header)

    def _stored(self, name: str, values: Any) -> Array:
        """A column as its rows hold it. This also sets its cards."""
        if not is_awkward(values):
            return self._array(name, values)
        import awkward as ak

        if values.ndim != 2 or "string" in str(values.type):
            raise Error(f"{name!r} is not a list of numbers, as FITS needs. Write Parquet.")
        lengths = ak.to_numpy(ak.fill_none(ak.num(values), 0))
        flat = ak.to_numpy(ak.flatten(values))
        flat = np.ma.filled(flat.astype(float), np.nan) if np.ma.isMaskedArray(flat) else flat
        if _LETTERS[flat.dtype.name][1] and flat.itemsize < 8:  # astropy shifts no list
            flat = flat.astype(f"i{2 * flat.itemsize}")
        items = self._array(name, flat)
        self._longest[name] = max(self._longest.get(name, 0), int(lengths.max(initial=0)))
        self._cards[name]["TFORM"] = f"Q{self._cards[name]['TFORM']}({self._longest[name]})"
        offsets = self._heap.tell() + (np.cumsum(lengths) - lengths) * items.itemsize
        self._heap.write(items.tobytes())
        return np.column_stack([lengths, offsets]).astype(">i8")

    def _array(self, name: str, values: Array) -> Array:
        cards = self._cards[name] = dict[str, Any](TTYPE=name)
        if values.dtype.kind == "S":
            cards["TFORM"] = f"{values.itemsize}A"
            return values
        (letter, zero), shape = _LETTERS[values.dtype.name], values.shape[1:]
        cards["TFORM"] = f"{prod(shape)}{letter}" if shape else letter
        if len(shape) > 1 or shape == (1,):
            cards["TDIM"] = f"({','.join(map(str, shape[::-1]))})"
        if letter == "L":
            return np.ma.filled(np.ma.where(values, ord("T"), ord("F")), 0).astype(np.uint8)
        if zero:
            cards["TZERO"] = zero
        data = np.ma.filled(values, np.nan if values.dtype.kind == "f" else 0)
        stored = (data ^ np.array(zero, data.dtype) if zero else data).astype(STORED_TYPES[letter])
        if letter == "K":
            limits, absent = np.iinfo(np.int64), np.ma.getmaskarray(values)
            cards["TNULL"] = limits.max if zero else limits.min
            self._with_nulls |= {name} if absent.any() else set()
            self._with_null_as_value |= {name} if cards["TNULL"] in stored[~absent] else set()
            if name in self._with_nulls & self._with_null_as_value:
                raise Error(f"{name!r} leaves no integer free to mark its gaps. Write Parquet.")
            stored[absent] = cards["TNULL"]
        return stored

    def _header(self, with_nulls: Iterable[str]) -> Any:
        header = fits.BinTableHDU().header
        header["NAXIS1"], header["NAXIS2"] = self._row_bytes, self._n_rows
        header["PCOUNT"], header["TFIELDS"] = self._heap.tell(), len(self._cards)
        with quietly():
            for number, (name, cards) in enumerate(self._cards.items(), 1):
                unit = {"TUNIT": self.units[name]} if self.units.get(name) else {}
                for key, value in (cards | unit).items():
                    if key != "TNULL" or name in with_nulls:
                        header.append((f"{key}{number}", value), end=True)
        header["EXTNAME"] = self._tree
        return header
