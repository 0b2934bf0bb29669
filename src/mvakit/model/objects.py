"""Lists of objects, such as jets: padded to one size for a network, or as one row an object."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from mvakit.arrays import Float32, Int64
from mvakit.errors import Error
from mvakit.expressions import Expression, Table
from mvakit.expressions.table import as_column, is_awkward

_FEWEST_SLOTS, _USUAL_ROOM = 8, 64
_GROWTH = 1.25
KINEMATICS, SPACE_AND_TIME = ("pt", "eta", "phi"), ("x", "y", "z", "t")


@dataclass(frozen=True)
class Collection:
    """The objects of one kind in each event. They fill its slots; an empty slot is all NaN.

    A model has slots for the lists that it was trained on, and gets more for a longer one.
    """

    features: tuple[str, ...]
    sort: str  # objects are taken in falling order of this; if it is empty, as they come
    max: int | None  # later objects are cut off
    pairs: tuple[str, ...] = ()  # any expressions for KINEMATICS, or for SPACE_AND_TIME
    slots: int | None = None  # None stands for `max`
    longest: int | None = None  # the most objects that a training event kept, if that is known

    @property
    def shape(self) -> tuple[int, int]:
        """Slots by values. The values are the features, followed by those of `pairs`."""
        return self.slots or self.max or 0, len(self.features) + len(self.pairs)

    @property
    def can_grow(self) -> bool:
        return self.shape[0] != self.max

    def holding(self, n_objects: int) -> "Collection":
        """With just enough slots for lists of this length."""
        slots = max(n_objects, _FEWEST_SLOTS)
        return replace(self, slots=min(slots, self.max or slots))

    @classmethod
    def planned(
        cls, features: tuple[str, ...], sort: str, most: int | None, pairs: tuple[str, ...]
    ) -> "Collection":
        """Before any event is read. A small `max` is taken at its word."""
        collection = cls(features, sort, most, pairs)
        return collection if most and most <= 2 * _USUAL_ROOM else collection.holding(0)

    def fitted(self, longest: int, needed: int) -> "Collection":
        """For training events of up to `longest` objects, and others of up to `needed`."""
        if self.slots is None and self.shape[0] <= 2 * max(longest, _FEWEST_SLOTS):
            return self
        return replace(self.holding(needed), longest=max(min(longest, self.max or longest), 1))

    def steps_to_hold(self, lengths: Int64) -> Int64:
        """How often it must grow for a list of each of these lengths."""
        kept = np.minimum(lengths, self.max) if self.max else lengths
        return np.ceil(np.log(np.maximum(kept / self.shape[0], 1)) / np.log(_GROWTH)).astype(
            np.int64
        )

    def grown(self, steps: int) -> "Collection":
        return self.holding(ceil(self.shape[0] * _GROWTH**steps)) if steps else self

    def with_room(self) -> "Collection":
        """With the slots that an export has, which cannot grow."""
        n_slots = self.shape[0]
        return self.holding(self.max or (_USUAL_ROOM if n_slots <= _USUAL_ROOM else 2 * n_slots))

    @property
    def expressions(self) -> tuple[str, ...]:
        return (*self.features, *self.pairs, *filter(None, [self.sort]))


def pair_expressions(keys: Mapping[str, str]) -> tuple[str, ...]:
    """From the keys of `pairs`. Times start at each event's first, so that float32 holds them."""
    if set(keys) == set(KINEMATICS):
        return tuple(keys[name] for name in KINEMATICS)
    if set(keys) != set(SPACE_AND_TIME):
        raise Error(
            "pairs needs an expression for each of pt, eta and phi, or for each of x, y, z and t. "
            "Give 0 for one that your detector lacks."
        )
    x, y, z, t = (keys[name] for name in SPACE_AND_TIME)
    return x, y, z, f"({t}) - MinIf$({t}, isfinite({t}))"


def common_lengths(columns: Mapping[str, Any], table: Table, subject: str) -> Int64:
    """The number of objects in each event, on which all the lists among these columns agree."""
    lengths = {text: _lengths(values) for text, values in columns.items() if values.ndim > 1}
    if nested := [text for text in lengths if columns[text].ndim > 2]:
        raise Error(f"{subject}: {nested[0]!r} is a list of lists. Index it or reduce it.")
    if not lengths:
        raise Error(f"{subject} needs a feature that is a list in each event, such as Jet_pt.")
    (first, counts), *others = lengths.items()
    for text, other in others:
        if (differs := counts != other).any():
            row = int(differs.argmax())
            raise Error(
                f"{subject}: the lists must have equal lengths, but at {table.place(row)} of "
                f"{table.origin}, {first!r} has {counts[row]} and {text!r} has {other[row]} "
                "elements. Take them from one collection, and apply the same mask to each."
            )
    return counts


def flattened(values: Any, counts: Int64) -> Any:
    """A list's elements end to end, or a scalar repeated for each object of its event."""
    if values.ndim == 1:
        return values.repeat(counts)
    if not is_awkward(values):
        return values.reshape(-1)
    import awkward as ak

    return ak.flatten(values)


def object_table(
    table: Table, expressions: Mapping[str, Expression], subject: str
) -> tuple[Table, Int64]:
    """One row an object, with a column for each expression, and each event's number of objects."""
    both = {text: expression.both_values(table) for text, expression in expressions.items()}
    counts = common_lengths({text: values for text, (values, _) in both.items()}, table, subject)
    flat, unmarked = {}, {}
    for text, (values, seen) in both.items():
        flat[text] = flattened(values, counts)
        if seen.values is not None:
            seen = seen._replace(values=as_column(flattened(seen.values, counts)))
        unmarked[text] = seen
    objects = Table({}, table.entries.repeat(counts), table.origin).with_columns(flat, unmarked)
    objects.invalid = table.invalid
    return objects, counts


def index_in_event(counts: Int64) -> Int64:
    return np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)


def padded(values: list[Any], key: Any, counts: Int64, n_slots: int) -> Float32:
    """Events by slots by values, from one array of all objects for each value.

    Objects are sorted by falling `key`, if there is one. Missing keys come last.
    """
    event, slot = np.arange(len(counts)).repeat(counts), index_in_event(counts)
    with np.errstate(over="ignore"):
        objects = np.column_stack(values).astype(np.float32)
    order = np.arange(len(event)) if key is None else _sorted_order(objects, key, event)
    kept = slot < n_slots
    result = np.full((len(counts), n_slots, len(values)), np.nan, np.float32)
    result[event[kept], slot[kept]] = objects[order[kept]]
    return result


def _sorted_order(objects: Float32, key: Any, event: Int64) -> Int64:
    """Equal keys go by the objects' rising values, so that the order in the file never matters."""
    order = np.lexsort((-key, event))
    is_tie = (np.diff(event) == 0) & ~(key[order[1:]] < key[order[:-1]])
    places = np.flatnonzero(np.r_[is_tie, False] | np.r_[False, is_tie])
    tied = order[places]
    order[places] = tied[np.lexsort((*objects[tied].T[::-1], -key[tied], event[tied]))]
    return order


def _lengths(values: Any) -> Int64:
    if not is_awkward(values):
        return np.full(len(values), values.shape[1])
    import awkward as ak

    return ak.to_numpy(ak.fill_none(ak.num(values), 0)).astype(np.int64)
