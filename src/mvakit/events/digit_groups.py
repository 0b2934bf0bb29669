"""Take the signs between thousands out of cells, where they stand in the right places."""

import numpy as np

from mvakit.arrays import Int64, UInt8
from mvakit.runtime.jit import inline, kernel

_ZERO, _NINE, _PLUS, _MINUS, _ASCII_END = ord("0"), ord("9"), ord("+"), ord("-"), 128


@kernel
def without_groups(data: UInt8, edges: Int64, sign: int) -> tuple[UInt8, Int64]:
    """The bytes and edges of the cells. One that is not grouped as 12,345,678.9 stays as it is."""
    bare, bare_edges, size = np.empty(len(data), np.uint8), np.zeros(len(edges), np.int64), 0
    for number in range(len(edges) - 1):
        cell = data[edges[number] : edges[number + 1]]
        groups_end, rest = _end_of_groups(cell, sign), bare[size:]
        n_kept = np.uint64(0)
        for k, byte in enumerate(cell):
            rest[n_kept] = byte
            n_kept += np.uint64((k >= groups_end) | (byte != sign))
        size += int(n_kept)
        bare_edges[number + 1] = size
    return bare[:size], bare_edges


@inline
def _end_of_groups(cell: UInt8, sign: int) -> int:
    """Where the digits before the decimal mark end, or 0 if they are not in groups of three."""
    n_digits = n_groups = end = 0
    for byte in cell:
        if _ZERO <= byte <= _NINE:
            if byte == _ZERO and not n_digits and not n_groups:
                return 0
            n_digits += 1
        elif byte == sign:
            if n_digits != 3 and (n_groups or not 1 <= n_digits < 3):
                return 0
            n_digits, n_groups = 0, n_groups + 1
        elif n_digits or n_groups or not (byte in (_PLUS, _MINUS) or byte >= _ASCII_END):
            break  # a minus may be a character of several bytes
        end += 1
    return end if n_digits == 3 else 0
