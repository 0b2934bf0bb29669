"""A parsed expression, and its values in the forms that callers need."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Bool
from mvakit.errors import Error, located
from mvakit.expressions.dialects import CURRENT, Dialect
from mvakit.expressions.evaluator import Evaluator
from mvakit.expressions.nodes import Name, Node, walk
from mvakit.expressions.table import Table
from mvakit.expressions.values import INVALID, Value, broadcast, event_indices, integer_range

_PLAIN_NAME = re.compile(r"(?!(true|false|kTRUE|kFALSE)\Z)[^\W\d]\w*(\.\w+)*")


def quote(column: object) -> str:
    """Write a column's name as an expression, in backticks if it needs them.

    >>> quote("Jet_pt"), quote("E (GeV)")
    ('Jet_pt', '`E (GeV)`')
    """
    name = str(column)
    return name if _PLAIN_NAME.fullmatch(name) else "`" + name.replace("`", "``") + "`"


@lru_cache(maxsize=4096)
def parse(text: str, dialect: Dialect = CURRENT) -> "Expression":
    """Parse a formula in the language of ROOT's `TTree::Draw`.

    >>> parse("Sum$(pt > 40)").numbers(Table.of({"pt": [[], [50.0], [80.0, 30.0, 45.0]]}))
    array([0., 1., 2.])
    """
    limits.EXPRESSION_LENGTH.check(len(text), f"The expression {_abbreviate(text)}")
    if _PLAIN_NAME.fullmatch(text):
        return Expression(text, Name(text), dialect)
    from mvakit.expressions.parser import parse_tree

    with located(f"Cannot read the expression {_abbreviate(text)}"):
        return Expression(text, parse_tree(text), dialect)


def define(table: Table, definitions: Mapping[str, "Expression"]) -> Table:
    """Add or replace columns. Each expression sees the original columns, not the new ones."""
    return table.with_columns(
        {name: expression.values(table) for name, expression in definitions.items()}
    )


@dataclass(frozen=True)
class Expression:
    """A parsed formula. Each method evaluates it on a table and returns another type of array."""

    text: str
    tree: Node
    dialect: Dialect = CURRENT

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        return tuple({node.name: None for node, _ in walk(self.tree) if isinstance(node, Name)})

    def numbers(self, table: Table) -> Array:
        """One float for each event, NaN if missing. The array may be the table's own."""
        with self._error_context(table):
            if (column := self._direct_column(table, "biuf")) is not None and column.ndim == 1:
                return column if column.dtype.kind == "f" else column.astype(np.float64)
            return _writeable(self._scalar(table).floats())

    def integers(self, table: Table) -> Array:
        """One exact integer for each event: int64, or uint64 if the values need it."""
        with self._error_context(table):
            if (column := self._direct_column(table, "iu")) is not None and column.ndim == 1:
                return column if column.dtype == np.uint64 else column.astype(np.int64, copy=False)
            return _exact_integers(self._scalar(table), table)

    def passes(self, table: Table) -> Bool:
        """Whether each event passes this selection. A missing value fails."""
        with self._error_context(table):
            value = self._scalar(table)
        return (value.data != 0) & ~value.missing()

    def labels(self, table: Table) -> Array:
        """One string for each event, which is empty if the value is missing."""
        with self._error_context(table):
            value = self._scalar(table, text=True)
            column = self._direct_column(table, "f")
        data = value.data if column is None else column  # float32 0.1 is spelled "0.1"
        if value.text:
            mixed = data.dtype == object and set(map(type, data)) - {str, type(None)}
            names = np.array([_label(item) for item in data] if mixed else data.tolist(), str)
        else:
            found, index = np.unique(data, return_inverse=True)
            names = np.array([_label(item) for item in found], str)[index]
        return np.where(value.missing(), "", names)

    def arrays(self, table: Table) -> Array:
        """An array of shape (n_events, ...), for images and waveforms of a fixed size."""
        with self._error_context(table):
            if (column := self._direct_column(table, "biuf")) is not None:
                return column
            value = self._evaluate(table)
            shape = _common_shape(value)
            if shape is None:
                raise Error("Its length varies, but an array of one size in every event is needed.")
            return value.floats().reshape(len(table), *shape)

    def values(self, table: Table) -> Any:
        """The values as a column of a table: numbers, text, arrays or lists."""
        with self._error_context(table):
            if isinstance(self.tree, Name):
                return table.column(self.tree.name)
            return _as_column(self._evaluate(table, text=True))

    @contextmanager
    def _error_context(self, table: Table) -> Iterator[None]:
        """Put the file and the expression in front of any error message."""
        with located(f"{table.origin}, in {_abbreviate(self.text)}"), np.errstate(all="ignore"):
            yield

    def _direct_column(self, table: Table, kinds: str) -> Array | None:
        """The column itself, if the expression is only its name and it needs no conversion.

        `kinds` lists the accepted values of `dtype.kind`.
        """
        if not isinstance(self.tree, Name):
            return None
        column = table.column(self.tree.name)
        usable = isinstance(column, np.ndarray) and not hasattr(column, "mask")
        return column if usable and column.dtype.kind in kinds else None

    def _evaluate(self, table: Table, text: bool = False) -> Value:
        evaluator = Evaluator(table, self.dialect)
        value = evaluator.value(self.tree)
        value = broadcast(value if text else evaluator.number(value), len(table))
        if (invalid := value.state & INVALID != 0).any():
            rows = (
                np.unique(event_indices(value.list_lengths)[invalid])
                if value.list_lengths
                else invalid[invalid]
            )
            table.invalid[self.text] += len(rows)
        return value

    def _scalar(self, table: Table, text: bool = False) -> Value:
        value = self._evaluate(table, text)
        if value.list_lengths:
            raise Error(
                "This is a list in each event, but one value is needed. Take an element, as in "
                "Jet_pt[0], or reduce the list with Sum$, Max$, Min$ or Length$."
            )
        return value


def _exact_integers(value: Value, table: Table) -> Array:
    data, bad = value.data, value.missing()
    if data.dtype.kind == "f":
        bad = bad | (data != np.trunc(data)) | (np.abs(data) > 2**53)
    elif data.dtype == object:
        bad = bad | (data < (0 if integer_range(data)[1] >= 2**63 else -(2**63))) | (data >= 2**64)
    if bad.any():
        row = int(np.argmax(bad))
        found = "missing" if value.missing()[row] else data[row]
        raise Error(
            f"An exact integer of up to 64 bits is needed, but at {table.place(row)} the value "
            f"is {found}."
        )
    return data.astype(np.uint64 if integer_range(data)[1] >= 2**63 else np.int64)


def _common_shape(value: Value) -> list[int] | None:
    """The shape that the lists of all events share, or None if their lengths vary."""
    if any((lengths != lengths[:1]).any() for lengths in value.list_lengths):
        return None
    return [int(lengths.max(initial=0)) for lengths in value.list_lengths]


def _as_column(value: Value) -> Any:
    data, missing = _writeable(value.data), value.missing()
    if value.text:
        data = np.where(missing, np.array(None), data)
    elif data.dtype.kind == "f":
        data = _writeable(value.floats())
    else:
        if data.dtype == object:
            low, high = integer_range(data)
            data = data.astype(np.uint64 if low >= 0 and high < 2**64 else np.float64)
        data = np.ma.array(data, mask=missing) if missing.any() else data
    if not value.list_lengths:
        return data
    import awkward as ak

    nested = ak.from_iter(data) if value.text else ak.from_numpy(data)
    for lengths in reversed(value.list_lengths):
        nested = ak.unflatten(nested, lengths)
    return nested


def _writeable(data: Array) -> Array:
    return data if data.flags.writeable else data.copy()


def _label(item: Any) -> str:
    if isinstance(item, bool | np.bool_):
        return "true" if item else "false"
    if isinstance(item, float | np.floating) and float(item).is_integer():
        return str(int(item))
    return str(item)


def _abbreviate(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")
