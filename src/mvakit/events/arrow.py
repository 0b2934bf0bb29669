"""Convert between Arrow arrays and a table's columns.

Numbers are taken directly from Arrow's buffers, because pyarrow's converters import pandas, which
takes longer than scoring a small file.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from mvakit.expressions.table import is_awkward
from mvakit.runtime import threads

types = pa.types


def use_threads() -> bool:
    """Limit Arrow's thread pool to the job's cores, and return whether to use the pool."""
    if pa.cpu_count() > threads.count() > 1:
        pa.set_cpu_count(threads.count())
    return threads.count() > 1


def number_dtype(arrow_type: Any) -> np.dtype | None:
    if types.is_boolean(arrow_type):
        return np.dtype(bool)
    if types.is_floating(arrow_type) or types.is_integer(arrow_type):
        letter = (
            "f"
            if types.is_floating(arrow_type)
            else "i"
            if types.is_signed_integer(arrow_type)
            else "u"
        )
        return np.dtype(f"{letter}{arrow_type.bit_width // 8}")
    return None


def is_text(arrow_type: Any) -> bool:
    return str(arrow_type).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def is_list(arrow_type: Any) -> bool:
    return (
        types.is_list(arrow_type)
        or types.is_large_list(arrow_type)
        or types.is_fixed_size_list(arrow_type)
    )


def tensor_axes(arrow_type: pa.FixedShapeTensorType) -> list[int]:
    """For each axis of a tensor as users see it, the axis along which it is stored."""
    return list(arrow_type.permutation or range(len(arrow_type.shape)))


def from_arrow(array: Any, field_path: tuple[str, ...] = ()) -> Any:
    """Convert an Arrow array to a column. `field_path` selects a field of nested records."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks() if array.num_chunks != 1 else array.chunk(0)
    if isinstance(array, pa.ExtensionArray):
        values = from_arrow(array.storage, field_path)
        if not isinstance(array.type, pa.FixedShapeTensorType):
            return values
        axes = [axis + 1 for axis in tensor_axes(array.type)]
        return values.reshape(len(array), *array.type.shape).transpose(0, *axes)
    arrow_type = array.type
    if types.is_struct(arrow_type):
        return from_arrow(
            array.flatten()[arrow_type.get_field_index(field_path[0])], field_path[1:]
        )
    if types.is_dictionary(arrow_type):
        return from_arrow(array.dictionary_decode())
    if types.is_decimal(arrow_type) or types.is_null(arrow_type):
        return from_arrow(array.cast(pa.float64()))
    if (dtype := number_dtype(arrow_type)) is not None:
        return _numbers(array, dtype)
    if is_list(arrow_type):
        return _lists(array, from_arrow(array.flatten(), field_path))
    if types.is_timestamp(arrow_type):
        return array.to_numpy(zero_copy_only=False)
    return np.fromiter(array.to_pylist(), object, len(array))


def _numbers(array: Any, dtype: np.dtype) -> Any:
    validity, data = array.buffers()
    end = array.offset + len(array)
    if not len(array):
        return np.empty(0, dtype)
    values = _unpack_bits(data, end) if dtype.kind == "b" else np.frombuffer(data, dtype, end)
    if not array.null_count:
        return values[array.offset :]
    values, absent = values[array.offset :], ~_unpack_bits(validity, end)[array.offset :]
    if dtype.kind != "f":
        return np.ma.array(values, mask=absent)
    values = values.copy()
    values[np.flatnonzero(absent)] = np.nan
    return values


def _unpack_bits(buffer: Any, count: int) -> Any:
    return np.unpackbits(np.frombuffer(buffer, np.uint8), count=count, bitorder="little").view(bool)


def _lists(array: Any, inner: Any) -> Any:
    """Rebuild lists from their flat elements, `inner`.

    Fixed-size lists become a NumPy array, in which a null list is masked. Other lists become an
    awkward array, in which a null list is empty.
    """
    lengths = np.ma.filled(from_arrow(array.value_lengths()), 0).astype(np.int64)
    if types.is_fixed_size_list(array.type) and isinstance(inner, np.ndarray):
        inner = inner.reshape(len(array) - array.null_count, array.type.list_size, *inner.shape[1:])
        if not array.null_count:
            return inner
        whole = np.ma.masked_all((len(array), *inner.shape[1:]), inner.dtype)
        whole[lengths > 0] = inner
        return whole
    import awkward as ak

    objects = isinstance(inner, np.ndarray) and inner.dtype == object
    return ak.unflatten(ak.from_iter(inner) if objects else ak.Array(inner), lengths)


def to_arrow(values: Any) -> Any:
    if is_awkward(values):
        import awkward as ak

        return ak.to_arrow(values, extensionarray=False)
    if values.ndim > 1:
        inner = to_arrow(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(inner, values.shape[1])
    if values.dtype.kind not in "biuf":
        return pa.array(values, pa.string() if values.dtype == object else None)
    data = np.ascontiguousarray(np.ma.getdata(values))
    validity = _pack_bits(~np.ma.getmaskarray(values)) if np.ma.is_masked(values) else None
    buffer = _pack_bits(data) if data.dtype == bool else pa.py_buffer(data)
    return pa.Array.from_buffers(pa.from_numpy_dtype(data.dtype), len(data), [validity, buffer])


def _pack_bits(flags: Any) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def batch_of(columns: dict[str, pa.Array]) -> Any:
    return pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))
