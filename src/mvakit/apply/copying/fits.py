"""Copy a FITS file byte for byte, except that the chosen tables get more columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from mvakit.apply.copying.base import InputCopy
from mvakit.arrays import Array
from mvakit.errors import Error, located
from mvakit.events import storage
from mvakit.events.fits import CHUNK_BYTES, fields_of
from mvakit.events.fits_headers import Extension, quietly, tables_of
from mvakit.events.fits_sink import DataWriter, check_names
from mvakit.events.source import split_range

_COLUMN_CARD = re.compile(r"(T[A-Z]+)(\d+)")


class FitsCopy(InputCopy):
    format = "fits"

    def check(self, names: list[str]) -> None:
        super().check(names)
        with located(f"Copying {self.path}"):
            check_names(names)
            for name, table in self._tables().items():
                if table.header["XTENSION"] != "BINTABLE":
                    raise Error(
                        f"{name} is an ASCII table. Take its columns along with --keep '*'."
                    )
                check_names([*(f"column {k}" for k in range(table.header["TFIELDS"])), *names])

    def taken_names(self) -> set[str]:
        return {
            str(header.get(f"TTYPE{number}", "")).strip()
            for header, *_ in self._tables().values()
            for number in range(1, header["TFIELDS"] + 1)
        }

    def _tables(self) -> dict[str, Extension]:
        return {name: tables_of(self.path)[name] for name in self.source.tables}

    def _write(self, new_columns: Path, output: Path) -> None:
        (added,) = tables_of(str(new_columns)).values()
        tables = list(self._tables().values())
        first_rows = np.cumsum([0, *(table.header["NAXIS2"] for table in tables)]).tolist()
        in_file_order = sorted(zip(tables, first_rows, strict=False), key=lambda t: t[0].data_start)
        with (
            storage.open_unpacked(self.path) as original,
            new_columns.open("rb") as new,
            output.open("wb") as copy,
            quietly(),
        ):
            for table, first_row in in_file_order:
                copy.writelines(self._pieces(original, table.header_start))
                original.seek(table.data_start)
                self._widen(table, original, added, new, first_row, copy)
                original.seek(table.end)
            copy.writelines(self._pieces(original, None))

    def _pieces(self, file: IO[bytes], end: int | None) -> Iterator[bytes]:
        """The bytes from the present place on."""
        while True:
            with storage.reading(self.path):
                data = file.read(
                    CHUNK_BYTES if end is None else min(end - file.tell(), CHUNK_BYTES)
                )
            if not data:
                return
            yield data

    def _widen(
        self,
        table: Extension,
        original: IO[bytes],
        added: Extension,
        new: IO[bytes],
        first_row: int,
        copy: IO[bytes],
    ) -> None:
        """Write the table, with its share of the new rows. Their lists follow its own heap."""
        n_rows, width = table.header["NAXIS2"], table.header["NAXIS1"]
        added_width, end = added.header["NAXIS1"], table.data_start + table.header.data_size
        heap_start = table.header.get("THEAP") or n_rows * width
        lists = [field for _, field in fields_of(added.header) if field.is_list]
        header = _joined_header(table.header, added.header)
        data = DataWriter(copy, header)
        new.seek(added.data_start + first_row * added_width)
        step = max(CHUNK_BYTES // (width + added_width), 1)
        for begin, stop in split_range(0, n_rows, step):
            with storage.reading(self.path):
                old_rows = _rows(original, stop - begin, width)
            new_rows = _rows(new, stop - begin, added_width).copy()
            for field in lists:
                field.in_rows(new_rows)[:, 1] += table.header.data_size - heap_start
            data.write(np.hstack([old_rows, new_rows]).ravel())
        for piece in self._pieces(original, end):
            data.write(piece)
        new.seek(added.data_start + added.header["NAXIS2"] * added_width)
        for piece in self._pieces(new, added.data_start + added.header.data_size):
            data.write(piece)
        data.finish(header)


def _rows(file: IO[bytes], n_rows: int, width: int) -> Array:
    return np.frombuffer(file.read(n_rows * width), np.uint8).reshape(n_rows, width)


def _joined_header(old: Any, added: Any) -> Any:
    header = old.copy()
    for key in "NAXIS1", "PCOUNT", "TFIELDS":
        header[key] += added[key]
    if old.get("THEAP"):
        header["THEAP"] += old["NAXIS2"] * added["NAXIS1"]
    for key, value in added.items():
        if card := _COLUMN_CARD.fullmatch(key):
            header[f"{card[1]}{int(card[2]) + old['TFIELDS']}"] = value
    return header
