"""A parsed expression, and its values in the forms that callers need."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Bool
from mvakit.errors import Error, located
from mvakit.expressions.dialects import CURRENT, Dialect
from mvakit.expressions.evaluator import Evaluator
from mvakit.expressions.flat import event_indices
from mvakit.expressions.marks import Marks, is_mark, reading_marks
from mvakit.expressions.masks import Role
from mvakit.expressions.nodes import Name, Node, Number, walk
from mvakit.expressions.table import Table, Unmarked, is_awkward
from mvakit.expressions.values import (
    INVALID,
    MISSING,
    Value,
    broadcast,
    from_column,
    has_flags,
    integer_range,
    same_lengths,
    select,
)
from mvakit.runtime.threads import parallel

_PLAIN_NAME = re.compile(r"(?!(true|false|kTRUE|kFALSE)\Z)[^\W\d]\w*(\.\w+)*")
_BLOCK_VALUES = 1 << 18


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
    columns, unmarked = {}, {}
    for name, expression in definitions.items():
        columns[name], unmarked[name] = expression.both_values(table)
    return table.with_columns(columns, unmarked)


def vary(table: Table, replacements: Mapping[str, "Expression"]) -> Table:
    """As `define`, but a column keeps its value where the new one is computed from a mark.

    >>> shift = parse("m * 1.02").with_marks((-999,))
    >>> vary(Table.of({"m": [100, -999]}), {"m": shift}).column("m")
    array([ 102., -999.])
    """
    varied = define(table, replacements)
    for name, expression in replacements.items():
        marks = expression.marks
        seen = varied.unmarked(name, marks)
        if seen is None or seen is varied.column(name) or name not in table:
            continue
        old, new, seen = map(from_column, (table.column(name), varied.column(name), seen))
        if old.text or new.text or not same_lengths(old.list_lengths, new.list_lengths):
            continue
        marked, became_mark = is_mark(old.data, marks), is_mark(new.data, marks)
        kept = seen.missing() & (marked | ~(new.missing() | became_mark))
        new = replace(
            new, data=select(kept, old.data, new.data), state=np.where(kept, old.state, new.state)
        )
        seen = replace(new, state=new.state | np.where(kept, marked, seen.missing()) * MISSING)
        unmarked = Unmarked(marks, _as_column(seen))
        varied = varied.with_columns({name: _as_column(new)}, {name: unmarked})
    return varied


@dataclass(frozen=True)
class Expression:
    """A parsed formula. Each method evaluates it on a table and returns another type of array.

    Attributes
    ----------
    marks : tuple of float
        The numbers that stand for a missing value. Only `as_feature` reads them so.
    roles : mapping
        The named columns that are known to be masks or indices.
    is_settled : bool
        Whether other integers in brackets are known to be indices, however they look in a table.
    """

    text: str
    tree: Node
    dialect: Dialect = CURRENT
    marks: Marks = ()
    roles: Mapping[str, Role] = field(default_factory=dict, compare=False)
    is_settled: bool = False

    def with_marks(self, marks: Marks) -> "Expression":
        return replace(self, marks=marks)

    @cached_property
    def as_feature(self) -> "Expression":
        """The expression whose value is missing wherever a mark would enter it."""
        return replace(self, tree=reading_marks(self.tree, self.marks)) if self.marks else self

    def both_values(self, table: Table) -> tuple[Any, Unmarked]:
        """Its `values`, and those of `as_feature`, to be a column of a table."""
        with self._error_context(table):
            is_marked = bool(self.marks) and self._meets_a_mark(table)
        if not is_marked:
            return self.values(table), Unmarked(self.marks, None)
        uncounted = table.uncounted()  # log(-999) is no invalid arithmetic
        return self.values(uncounted), Unmarked(self.marks, self.as_feature.values(table))

    def _meets_a_mark(self, table: Table) -> bool:
        for node, _ in walk(self.as_feature.tree):
            if isinstance(node, Number) and math.isnan(node.value):
                return True
            if isinstance(node, Name) and node.marks and _holds_marks(table, node.name, self.marks):
                return True
        return False

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        return tuple({node.name: None for node, _ in walk(self.tree) if isinstance(node, Name)})

    def numbers(self, table: Table) -> Array:
        """One float for each event, NaN if missing. The array may be the table's own."""
        with self._error_context(table):
            if (column := self._direct_column(table, "biuf")) is not None and column.ndim == 1:
                return column if column.dtype.kind == "f" else column.astype(np.float64)
            if len(blocks := self._blocks(table)) < 2:
                return _writeable(self._scalar(table).floats())
            evaluate = np.errstate(all="ignore")(lambda block: self._scalar(block).floats())
            parts = parallel(evaluate, blocks)
        for block in blocks:
            table.invalid.update(block.invalid)
        return np.concatenate(parts)

    def _blocks(self, table: Table) -> list[Table]:
        """The events in parts whose waveforms or images stay in the cache from step to step."""
        columns = [table.column(name) for name in self.columns]
        width = sum(
            column[:1].size
            for column in columns
            if isinstance(column, np.ndarray) and column.ndim > 1
        )
        if width * len(table) <= _BLOCK_VALUES or any(map(is_awkward, columns)):
            return []
        step = _BLOCK_VALUES // width + 1
        return [table.take(slice(k, k + step)).uncounted() for k in range(0, len(table), step)]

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
            if isinstance(self.tree, Name) and not self.tree.marks:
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
        name, marks = self.tree.name, self.tree.marks
        computed = table.unmarked(name, marks)
        column = table.column(name) if computed is None else computed
        usable = isinstance(column, np.ndarray) and not hasattr(column, "mask")
        if not usable or column.dtype.kind not in kinds:
            return None
        if marks and computed is None and (marked := is_mark(column, marks)).any():
            return np.where(marked, np.nan, column) if "f" in kinds else None
        return column

    def _evaluate(self, table: Table, text: bool = False) -> Value:
        evaluator = Evaluator(table, self.dialect, self.roles, self.is_settled)
        value = evaluator.value(self.tree)
        value = broadcast(value if text else evaluator.number(value), len(table))
        if has_flags(value.state) and (invalid := value.state & INVALID != 0).any():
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


def _holds_marks(table: Table, name: str, marks: Marks) -> bool:
    if (computed := table.unmarked(name, marks)) is not None:
        return computed is not table.column(name)
    return bool(is_mark(from_column(table.column(name)).data, marks).any())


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
    if value.text:
        data = np.where(value.missing(), np.array(None), value.data)
    elif value.data.dtype.kind == "f":
        data = _writeable(value.floats())
    else:
        data, missing = _writeable(value.data), value.missing()
        if data.dtype == object:
            low, high = integer_range(data)
            data = data.astype(np.uint64 if low >= 0 and high < 2**64 else np.float64)
        data = np.ma.array(data, mask=missing) if missing.any() else data
    if not value.list_lengths:
        return data
    import awkward as ak

    nested = (
        ak.from_iter(data, highlevel=False) if value.text else ak.from_numpy(data, highlevel=False)
    )
    for lengths in reversed(value.list_lengths):
        nested = ak.contents.ListOffsetArray(
            ak.index.Index64(np.append(0, lengths.cumsum())), nested
        )
    return ak.Array(nested)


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
