"""Which fold an event belongs to.

Stored models and exported code depend on these functions, so their results must never change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64, UInt64
from mvakit.runtime.jit import inline, kernel
from mvakit.runtime.threads import over_rows

GOLDEN = 0x9E3779B97F4A7C15
NAN_BITS = 0x7FC00000


@dataclass(frozen=True)
class FoldRule:
    """How an event gets its id. Its fold is the id modulo the number of folds, never negative.

    Depending on `source`, the id is the value of `expression`, a hash of `seed` and the model's
    input `columns`, or the entry number within the file. An id of several columns has them in
    `expressions`, and is their `combined_id`.
    """

    source: Literal["expression", "hash", "entry"] = "hash"
    expression: str = ""
    columns: tuple[int, ...] = ()
    seed: int = 0
    expressions: tuple[str, ...] = ()

    @property
    def id_expressions(self) -> tuple[str, ...]:
        """All the expressions of the id, be they one or several."""
        return self.expressions or tuple(filter(None, [self.expression]))


def fold_of(event_id: Array, n_folds: int) -> Int64:
    return (event_id % event_id.dtype.type(n_folds)).astype(np.int64, copy=False)


def feature_hash(x: Float32, columns: tuple[int, ...], seed: int) -> Int64:
    """A 63-bit id from the float32 bits of these columns. All NaNs count as one, and so do ±0.

    Starting from h = seed, each column gives h = mix(h + GOLDEN + bits); the id is h >> 1.
    """
    bits = np.ascontiguousarray(x, np.float32).view(np.uint32)
    column_indices = np.array(columns, np.int64)
    ids = np.empty(len(x), np.int64)
    over_rows(
        lambda rows: _hash(bits[rows], column_indices, np.uint64(seed), ids[rows]), len(x), 16384
    )
    return ids


def combined_id(ids: Sequence[Array]) -> Array:
    """One id from those of several columns. A single column is its own id.

    Starting from h = 0, each id gives h = mix(h + GOLDEN + id) modulo 2⁶⁴; the result is h >> 1.
    """
    if len(ids) == 1:
        return ids[0]
    hashes = np.zeros(len(ids[0]), np.uint64)
    for column in ids:
        np.add(hashes, column, out=hashes, dtype=np.uint64, casting="unsafe")
        _mix_all(hashes)
    return np.right_shift(hashes, np.uint64(1), out=hashes).view(np.int64)


def uniform(event_id: Array, seed: int) -> Float64:
    """A pseudo-random number in [0, 1) for each id: equal for equal ids, unrelated to the fold."""
    return _uniform(event_id.astype(np.uint64), np.uint64(seed))


@inline
def _mix(h: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    h = (h ^ (h >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    h = (h ^ (h >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return h ^ (h >> np.uint64(31))


@kernel
def _hash(bits: Array, columns: Int64, seed: np.uint64, ids: Int64) -> None:
    for row in range(len(bits)):
        h = seed
        for column in columns:
            value = np.uint64(bits[row, column])
            magnitude = value & np.uint64(0x7FFFFFFF)
            if magnitude > np.uint64(0x7F800000):
                value = np.uint64(NAN_BITS)
            elif magnitude == 0:
                value = magnitude
            h = _mix(h + np.uint64(GOLDEN) + value)
        ids[row] = h >> np.uint64(1)


@kernel
def _uniform(ids: UInt64, seed: np.uint64) -> Float64:
    start = _mix(seed + np.uint64(GOLDEN))
    numbers = np.empty(len(ids))
    for row in range(len(ids)):
        numbers[row] = (_mix(start + ids[row] * np.uint64(GOLDEN)) >> np.uint64(11)) * 2.0**-53
    return numbers


@kernel
def _mix_all(hashes: UInt64) -> None:
    for row in range(len(hashes)):
        hashes[row] = _mix(hashes[row] + np.uint64(GOLDEN))
