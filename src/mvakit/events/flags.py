"""Columns that say which values of other columns are real.

- IceCube's tables have a row of zeros with `exists = 0` where an event lacks the object.
- Astropy stores a masked column `x` beside `x.mask`.
- Tables of tracks or particles are padded to one length, with `valid` false in the padding.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Array
from mvakit.events.source import Column, Source, SourceView, as_lists
from mvakit.expressions import ColumnValues, Table

_ICECUBE_INDEX = {"Run", "Event", "SubEvent", "exists"}
_VALID = re.compile(r"(?P<prefix>|.*[._])valid")
_FLAG_TYPE = re.compile(r"(bool|u?int8)\[\d+\]")


class _Rule(NamedTuple):
    flag: str  # a column
    apply: Callable[[Array, Array], ColumnValues]  # to the values, with the flag


def with_flags_applied(source: Source) -> Source:
    schema, notes = source.schema, []
    rules: dict[str, _Rule] = {}
    is_icecube = schema.keys() >= _ICECUBE_INDEX
    if is_icecube:
        rules |= {
            name: _Rule("exists", _missing_unless)
            for name, column in schema.items()
            if name not in (*_ICECUBE_INDEX, "SubEventStream")
            and column.kind in ("number", "array", "text")
        }
        notes.append("Where `exists` is 0, the values are missing.")
    for name, column in schema.items():
        mask = schema.get(f"{name}.mask")
        if mask and mask.type.startswith("bool") and mask.shape == column.shape:
            rules[name] = _Rule(f"{name}.mask", _missing_if)
    # In ROOT, an array stays what RDataFrame and the C++ header see.
    for flag, padded in _padded_columns(schema) if source.format != "root" else ():
        rules |= dict.fromkeys(padded, _Rule(flag, _valid_objects))
        notes.append(f"Arrays are read as lists of the objects for which `{flag}` is true.")
    if not rules:
        return source
    return _FlaggedSource(source, rules, notes, "exists" if is_icecube else "")


def _padded_columns(schema: Mapping[str, Column]) -> Iterator[tuple[str, list[str]]]:
    """Each flag, and the arrays of its length whose names start as its own does."""
    for flag in sorted(schema, key=len):  # so that `tracks.valid` has the last word over `valid`
        if (match := _VALID.fullmatch(flag)) and _FLAG_TYPE.fullmatch(schema[flag].type):
            padded = [
                name
                for name, column in schema.items()
                if name.startswith(match["prefix"])
                and (column.kind, column.shape[:1]) == ("array", schema[flag].shape)
            ]
            yield flag, padded


def _missing_if(values: Array, absent: Array) -> Array:
    if not absent.any():
        return values
    absent = np.broadcast_to(absent.astype(bool).T, values.T.shape).T
    if values.dtype.kind not in "biuf":
        return np.where(absent, np.array(None), values)
    return np.ma.array(values, mask=absent)


def _missing_unless(values: Array, exists: Array) -> Array:
    return _missing_if(values, np.ma.filled(exists, 0) == 0)


def _valid_objects(values: Array, valid: Array) -> Any:
    valid = np.ma.filled(valid, 0) != 0
    return as_lists(values[valid], valid.sum(axis=1))


class _FlaggedSource(SourceView):
    def __init__(
        self, stored: Source, rules: dict[str, _Rule], notes: list[str], presence: str
    ) -> None:
        super().__init__(stored)
        self._rules, self.presence = rules, presence
        self.schema, self.layout = dict(stored.schema), " ".join([stored.layout, *notes]).strip()
        for name, rule in rules.items():
            if rule.apply is _valid_objects:
                item = re.sub(r"\[\d+\]", "", self.schema[name].type, count=1)
                listed = f"list of {item.replace('float16', 'float32')}"
                self.schema[name] = replace(self.schema[name], kind="list", type=listed, shape=())
            elif rule.apply is _missing_if:  # a mask is no feature
                self.schema[rule.flag] = replace(self.schema[rule.flag], kind="other")

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        rules = {name: self._rules[name] for name in names if name in self._rules}
        flags = [rule.flag for rule in rules.values()]
        for table in self._source.chunks([*names, *flags], start, stop):
            yield table.with_columns(
                {
                    n: apply(table.column(n), table.column(flag))
                    for n, (flag, apply) in rules.items()
                }
            )
