"""Read HDF5 values as they are stored, without converting them.

A copy must keep every stored type. Also, PyTables 3.12 stores a boolean as one bit of a byte, which
h5py cannot convert. Values of variable length point to other places in their file, so only h5py's
conversion can read them.
"""

from typing import Any

import numpy as np
from h5py import h5s, h5t

from mvakit.arrays import Array


def select_rows(dataset: Any, begin: int, end: int) -> Any:
    space = dataset.id.get_space()
    space.select_hyperslab((begin,) + (0,) * (dataset.ndim - 1), (end - begin, *dataset.shape[1:]))
    return space


def stored_rows(dataset: Any, begin: int, end: int) -> Array:
    """The bytes of each value in these rows. None may have a variable length."""
    stored = dataset.id.get_type()
    rows = np.empty((end - begin, *dataset.shape[1:]), f"V{stored.get_size()}")
    dataset.id.read(h5s.create_simple(rows.shape), select_rows(dataset, begin, end), rows, stored)
    return rows


def stored_attribute(attribute: Any) -> Array:
    """The bytes of each value of an attribute. None may have a variable length."""
    stored = attribute.get_type()
    values = np.empty(attribute.shape, f"V{stored.get_size()}")
    attribute.read(values, stored)
    return values


def meant_dtype(dataset: Any) -> np.dtype:
    """The dataset's type, with bool for the booleans of PyTables, which h5py calls bytes."""

    def meant(stored: Any, dtype: np.dtype) -> np.dtype:
        if not stored.detect_class(h5t.BITFIELD):
            return dtype
        if dtype.subdtype:
            return np.dtype((meant(stored.get_super(), dtype.base), dtype.shape))
        if not (fields := dtype.fields):
            return np.dtype(bool) if dtype == np.uint8 else dtype
        types = [meant(stored.get_member_type(k), dtype[k]) for k in range(len(fields))]
        offsets = [place[1] for place in fields.values()]
        return np.dtype(
            {
                "names": list(fields),
                "formats": types,
                "offsets": offsets,
                "itemsize": dtype.itemsize,
            }
        )

    return dataset.dtype if dataset.dtype.hasobject else meant(dataset.id.get_type(), dataset.dtype)
