"""What `--copy` asks of a format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mvakit.errors import Error, listing
from mvakit.events import Source, open_as_stored
from mvakit.events.source import in_any_case, in_step
from mvakit.events.writer import pack_as_named
from mvakit.expressions.table import is_awkward
from mvakit.runtime.outputs import atomic_write


@dataclass(frozen=True)
class InputCopy:
    format: ClassVar[str]
    path: str
    source: Source  # without its friends

    def check(self, names: list[str]) -> None:
        """Raise an error if columns of these names cannot be added."""
        taken = self.taken_names()
        if self.source.ignores_case:
            names = [in_any_case(name, taken) for name in names]
        if present := [name for name in names if name in taken]:
            raise Error(
                f"{self.path} has {listing(present)} already, and --copy replaces nothing. "
                "Give the new column another name."
            )

    def taken_names(self) -> set[str]:
        raise NotImplementedError

    def write(self, new_columns: Path, output: Path) -> None:
        """Write the input with the columns of another file, which has the same format and rows."""
        with atomic_write(output) as partial:
            self._write(new_columns, partial)
            pack_as_named(partial, output)
        try:
            self._read_back(new_columns, output)
        except Error as error:
            if str(output) not in str(error):  # the input is at fault
                raise
            raise Error(
                f"The copy of {self.path} does not read back, so it was not kept: "
                f"{str(error).replace(str(output), 'it')} "
                "Write the scores as a friend instead, and please report this."
            ) from None

    def _write(self, new_columns: Path, output: Path) -> None:
        raise NotImplementedError

    def _read_back(self, new_columns: Path, output: Path) -> None:
        """Compare the tables of the copy with the input and with the new columns."""
        copy = open_as_stored(output, self.source.tables)
        for origin in self.source, open_as_stored(new_columns):
            groups: dict[int | None, list[str]] = {}  # only equal lengths can be read together
            for name, column in origin.schema.items():
                if column.kind != "other" and not column.refusal:
                    groups.setdefault((origin.lengths or {}).get(name), []).append(name)
            for names in groups.values():
                for tables in in_step([origin.chunks(names), copy.chunks(names)]):
                    for name in names:
                        if None in tables or not _same(*(t.column(name) for t in tables)):
                            raise Error(f"{output} has other values in {name!r}.")


def _same(first: Any, second: Any) -> bool:
    if is_awkward(first) or is_awkward(second):
        import awkward as ak

        return bool(ak.array_equal(first, second, equal_nan=True, same_content_types=False))
    if np.ma.is_masked(first) or np.ma.is_masked(second):
        same_gaps = np.array_equal(np.ma.getmaskarray(first), np.ma.getmaskarray(second))
        return same_gaps and _same(np.ma.compressed(first), np.ma.compressed(second))
    return np.array_equal(first, second) or (
        first.dtype.kind == "f" and np.array_equal(first, second, equal_nan=True)
    )
