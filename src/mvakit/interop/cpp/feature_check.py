"""Compare the features that a header computes from raw columns with those of its model."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mvakit.arrays import Float64
from mvakit.errors import Error
from mvakit.expressions import Table
from mvakit.folds import fold_of
from mvakit.interop.column_probes import probe_columns
from mvakit.interop.cpp.expressions import ENTRY
from mvakit.interop.cpp.features import FeatureCode
from mvakit.interop.cpp.running import ID_MODULUS
from mvakit.interop.draft import needs_event_id
from mvakit.model.model import Model

_TOLERANCE = 1e-6
_FAULT = "so nothing was written. This is a fault in mvakit: please report it."

Runner = Callable[[Float64], Float64]


def check_features(model: Model, code: FeatureCode, run: Runner) -> str:
    """Return a sentence on how well the features agree. A difference raises an `Error`."""
    table = probe_columns(model)
    try:
        _expected(model, table)
    except Error as error:
        table = table.take(np.array([_is_valid(model, table, row) for row in range(len(table))]))
        if not len(table):
            return f"Could not check the features, as no made-up event suits them. {error}"
    compare_features(model, code, run, table)
    return f"Its features agree on {len(table):,} made-up events."


def compare_features(model: Model, code: FeatureCode, run: Runner, table: Table) -> None:
    expected, ids = _expected(model, table)
    found = run(_packed_events(code, table)).reshape(-1, model.inputs.width + 1)
    if len(found) != len(expected):
        raise Error(f"It finds {len(found)} objects instead of {len(expected)}, {_FAULT}")
    if (found[:, 0] % ID_MODULUS != ids).any():
        raise Error(f"It computes another event id than the model, {_FAULT}")
    x = found[:, 1:].astype(np.float32)
    x = model.inputs.marks_to_nan(x) if model.inputs.dialect.follows_draw else x
    differs = ~np.isclose(x, expected, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)
    if differs.any():
        row, column = np.argwhere(differs)[0]
        raise Error(
            f"For the feature {model.inputs.column_names[column]!r} of row {row} it computes "
            f"{x[row, column]} instead of {expected[row, column]}, {_FAULT}"
        )


def _expected(model: Model, table: Table) -> tuple[np.ndarray, np.ndarray | int]:
    x = model.inputs.evaluate(table)
    ids = model.event_ids(x, table) if needs_event_id(model) else None
    return x, 0 if ids is None else fold_of(ids, ID_MODULUS)


def _is_valid(model: Model, table: Table, row: int) -> bool:
    try:
        _expected(model, table.take(slice(row, row + 1)))
    except Error:
        return False
    return True


def _packed_events(code: FeatureCode, table: Table) -> Float64:
    names = [column.name for column in code.columns]
    columns = [(table.entries if name == ENTRY else table.column(name)).tolist() for name in names]
    examples = list(map(_example, columns))
    numbers: list[float] = []
    for row in range(len(table)):
        pairs = zip(columns, examples, strict=True)
        event = [number for column, example in pairs for number in _packed(column[row], example)]
        numbers += [len(event), *event]
    return np.array(numbers, np.float64)


def _example(values: list[Any]) -> Any:
    """A value that shows the type of these. If they are lists, it is a list of one element."""
    if values and isinstance(values[0], list):
        return [_example([element for value in values for element in value])]
    return values[0] if values else 0.0


def _packed(value: Any, example: Any) -> Iterator[float]:
    """What `packing_code` in expressions.hpp makes of a value."""
    match value:
        case float():
            yield from (0, value)
        case int():
            yield from (1 + isinstance(value, bool), value >> 32, value & 0xFFFFFFFF)
        case str():
            yield from (3, *value.encode(errors="replace"), -1)
        case _:
            yield 4
            for element in (example[0], *value):
                yield from _packed(element, example[0])
            yield -1
