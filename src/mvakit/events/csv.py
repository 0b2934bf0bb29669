"""Writing comma-separated text."""

from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import csv

from mvakit.errors import Error
from mvakit.events import arrow
from mvakit.expressions.table import is_awkward

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


class CsvSink:
    has_nulls = True

    def __init__(self, path: Path, tree: str) -> None:
        self._file = path.open("wb")

    def write(self, columns: dict[str, Any]) -> None:
        if not self._file.tell():
            self._file.write((",".join(map(_heading, columns)) + "\n").encode())
        batch = arrow.batch_of({name: _cells(name, values) for name, values in columns.items()})
        csv.write_csv(batch, self._file, csv.WriteOptions(include_header=False))

    def close(self) -> None:
        self._file.close()


def _cells(name: str, values: Any) -> Any:
    if is_awkward(values) or values.ndim > 1:
        raise Error(f"{name!r} is a list in each event, which CSV cannot hold. Write Parquet.")
    if values.dtype == object:
        values = np.array([_inert(text or "") for text in values], object)
    return arrow.to_arrow(values)


def _heading(name: str) -> str:
    name = _inert(name)
    plain = name and not any(sign in name for sign in ',;"#\t\r\n')
    return name if plain else '"' + name.replace('"', '""') + '"'


def _inert(text: str) -> str:
    """An apostrophe in front keeps a spreadsheet from running text as a formula."""
    risky = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n"))
    return "'" + text if risky else text
