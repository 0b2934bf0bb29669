"""The table of named columns on which expressions are evaluated."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sized
from copy import copy
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mvakit.arrays import Array, Int64
from mvakit.errors import Error, suggest
from mvakit.expressions.flat import ranges

if TYPE_CHECKING:
    import awkward as ak

# Numbers, text and fixed-size arrays are NumPy arrays. Lists of varying length are awkward arrays.
ColumnValues: TypeAlias = "Array | ak.Array"


class UnparsedText(str):
    """Text that a reader found in a numeric column, and could not parse as a number."""


class Unmarked(NamedTuple):
    """A computed column, with missing values wherever one of these marks has entered it."""

    marks: tuple[float, ...]
    values: Any  # None where that changes nothing

    def take(self, rows: Array | slice) -> "Unmarked":
        return self if self.values is None else Unmarked(self.marks, _rows_of(self.values, rows))


class Table:
    """Named columns for some events. A column is converted only when it is first used.

    `origin` names the file in messages, and `entries` holds the events' row numbers in it, from 0.
    `locate` can describe an entry in other words, such as by its line in a text file. `invalid`
    counts, for each expression, the events in which arithmetic was invalid.
    """

    def __init__(
        self,
        columns: Mapping[str, ArrayLike],
        entries: Int64,
        origin: str,
        locate: Callable[[int], str] | None = None,
    ) -> None:
        self.entries = entries
        self.origin = origin
        self.invalid: Counter[str] = Counter()
        self._locate = locate
        self._names = dict.fromkeys(columns)
        self._fetch = lambda name: as_column(columns[name])
        self._cache: dict[str, ColumnValues] = {}
        self._added: dict[str, ColumnValues] = {}
        self._unmarked: dict[str, Unmarked] = {}

    @classmethod
    def of(cls, events: Any, origin: str = "The table") -> "Table":
        """Wrap a DataFrame, a dict of arrays, or an awkward or NumPy array of records."""
        if isinstance(events, Table):
            return events
        if not is_table(events):
            raise Error(
                f"A {type(events).__name__} is not a table of events. Give a DataFrame, a dict of "
                "arrays or an awkward array of records."
            )
        columns: dict[str, ArrayLike] = {}
        for name, values in named_columns(events):
            if name in columns:
                raise Error(f"{origin} has two columns called {name!r}. Rename one.")
            columns[name] = values
        return cls(columns, np.arange(_common_length(columns, origin)), origin)

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    @property
    def names(self) -> list[str]:
        return list(self._names)

    def column(self, name: str) -> Any:
        """A NumPy array, masked where integers are missing, or an awkward array of lists."""
        if name not in self._names:
            raise Error(f"There is no column {name!r}. {suggest(name, self._names)}")
        if name in self._added:
            return self._added[name]
        if name not in self._cache:
            self._cache[name] = self._fetch(name)
        return self._cache[name]

    def unmarked(self, name: str, marks: tuple[float, ...]) -> Any:
        """A computed column as features see it, or None unless it was computed with these marks."""
        if (found := self._unmarked.get(name)) is None or found.marks != marks:
            return None
        return self.column(name) if found.values is None else found.values

    def take(self, rows: Array | slice) -> "Table":
        """The events that a mask, an array of row numbers or a slice picks."""
        taken = copy(self)
        taken.entries, taken._cache, taken._added = self.entries[rows], {}, {}
        taken._fetch = lambda name: _rows_of(self.column(name), rows)
        taken._unmarked = {name: found.take(rows) for name, found in self._unmarked.items()}
        return taken

    def with_columns(
        self, columns: Mapping[str, ArrayLike], unmarked: Mapping[str, Unmarked] | None = None
    ) -> "Table":
        """The same events with columns added or replaced."""
        wider = copy(self)
        wider._names = self._names | dict.fromkeys(columns)
        wider._added = self._added | {name: as_column(values) for name, values in columns.items()}
        wider._unmarked = dict(self._unmarked)
        for name in columns:
            wider._unmarked.pop(name, None)
        wider._unmarked |= unmarked or {}
        return wider

    def uncounted(self) -> "Table":
        """The same table, for arithmetic that is not to be added to `invalid`."""
        other = copy(self)
        other.invalid = Counter()
        return other

    def place(self, row: int) -> str:
        """Describe for a message where a row is in its file, such as "entry 12"."""
        entry = int(self.entries[row])
        return self._locate(entry) if self._locate else f"entry {entry}"


def _rows_of(column: Any, rows: Array | slice) -> Any:
    """Lists are gathered once, and not in every expression that reads them."""
    if not is_awkward(column):
        return column[rows]
    ak, layout = sys.modules["awkward"], column.layout
    is_plain = isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy
    if isinstance(rows, slice) or rows.dtype != bool or not is_plain or layout.parameters:
        return ak.to_packed(column[rows])
    offsets = layout.offsets.data
    rows = np.flatnonzero(rows)
    lengths = np.diff(offsets)[rows]
    kept = ak.contents.NumpyArray(layout.content.data.take(ranges(offsets[rows], lengths), axis=0))
    starts = ak.index.Index64(np.append(0, lengths.cumsum()))
    return ak.Array(ak.contents.ListOffsetArray(starts, kept))


def is_table(events: Any) -> bool:
    return is_frame(events) or isinstance(events, Table | Mapping) or bool(_fields(events))


def is_frame(events: Any) -> bool:
    return _isinstance_if_imported(events, "pandas", "DataFrame")


def is_awkward(values: Any) -> bool:
    return _isinstance_if_imported(values, "awkward", "Array")


def named_columns(events: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The columns of a table, with the fields of nested records under dotted names."""
    fields = _fields(events)
    for key, values in ((f, events[f]) for f in fields) if fields else events.items():
        if _fields(values):
            yield from named_columns(values, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", values


def as_column(values: Any) -> Any:
    """Convert any array-like to a NumPy array, or to an awkward array if it holds lists."""
    if is_awkward(values):
        return _from_awkward(values)
    if _isinstance_if_imported(values, "pandas", "Series"):
        values = _from_pandas(values)
    elif isinstance(values, list | tuple):
        values = np.fromiter(values, object, len(values))
    elif not isinstance(values, np.ndarray):
        values = np.asarray(values)
    if values.dtype == object:
        return _from_objects(values)
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8", "backslashreplace")
    if values.dtype.kind == "f" and np.ma.isMaskedArray(values):
        values = values.filled(np.nan)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _from_pandas(series: Any) -> Array:
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series.to_numpy()
    if series.dtype.kind in "iubf":
        return np.ma.array(
            series.to_numpy(series.dtype.numpy_dtype, na_value=0), mask=series.isna()
        )
    return series.astype(object).to_numpy(na_value=None)


def _from_awkward(values: Any) -> Any:
    import awkward as ak

    if values.layout.purelist_parameter("__array__") in ("string", "bytestring"):
        if values.ndim > 1:
            return values
        return _from_objects(np.fromiter(values.to_list(), object, len(values)))
    if values.layout.purelist_isregular:
        try:
            return as_column(ak.to_numpy(values))
        except (TypeError, ValueError):
            return values
    return values


def _from_objects(values: Array) -> Any:
    """Convert Python objects to the narrowest type of column that holds them exactly."""
    kinds = set(map(type, values.ravel())) - {type(None)}
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        import awkward as ak

        return _from_awkward(ak.from_iter(values))
    if any(issubclass(kind, bytes) for kind in kinds):
        decode = np.frompyfunc(_decode_bytes, 1, 1)
        return decode(values)
    if not all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return values
    absent = np.equal(values, np.array(None))
    present = np.where(absent, False, values).tolist()
    numbers = np.array(present)
    if numbers.dtype.kind == "f" and all(issubclass(kind, int | np.integer) for kind in kinds):
        numbers = np.array(present, np.uint64 if (numbers >= 0).all() else np.float64)
    if numbers.dtype == object:
        return values
    return as_column(np.ma.array(numbers, mask=absent)) if absent.any() else numbers


def _decode_bytes(value: Any) -> Any:
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else value


def _common_length(columns: Mapping[str, object], origin: str) -> int:
    lengths: dict[int, str] = {}
    for name, values in columns.items():
        if (
            isinstance(values, str | Mapping)
            or not isinstance(values, Sized)
            or not getattr(values, "ndim", 1)
        ):
            raise Error(f"{origin}: {name!r} must be an array, with a value for each event.")
        lengths.setdefault(len(values), name)
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for length, name in lengths.items())
        raise Error(f"{origin} has columns of different lengths: {found}.")
    return next(iter(lengths), 0)


def _fields(values: Any) -> list[str]:
    if isinstance(values, np.ndarray):
        return list(values.dtype.names or ())
    return values.fields if is_awkward(values) else []


def _isinstance_if_imported(value: Any, package: str, name: str) -> bool:
    """`isinstance` without a slow import. If the package is not imported, the answer is no."""
    kind = getattr(sys.modules.get(package), name, None)
    return kind is not None and isinstance(value, kind)
