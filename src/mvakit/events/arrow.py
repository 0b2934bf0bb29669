"""Between Arrow's arrays and a table's columns.

Plain numbers pass through their buffers, because pyarrow's converters import pandas, which takes
longer than scoring a small file.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from mvakit import threads
from mvakit.expressions.table import is_awkward

types = pa.types


def use_threads() -> bool:
    """Whether Arrow may use its pool, which is kept within the cores that the job was given."""
    if pa.cpu_count() > threads.count() > 1:
        pa.set_cpu_count(threads.count())
    return threads.count() > 1


def number_dtype(kind: Any) -> np.dtype | None:
    if types.is_boolean(kind):
        return np.dtype(bool)
    if types.is_floating(kind) or types.is_integer(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return np.dtype(f"{letter}{kind.bit_width // 8}")
    return None


def is_text(kind: Any) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def is_list(kind: Any) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def from_arrow(array: Any, way: tuple[str, ...] = ()) -> Any:
    """A column. `way` names the fields to follow through any records."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks() if array.num_chunks != 1 else array.chunk(0)
    if isinstance(array, pa.ExtensionArray):
        shape = getattr(array.type, "shape", None)
        values = from_arrow(array.storage, way)
        return values.reshape(-1, *shape) if shape else values
    kind = array.type
    if types.is_struct(kind):
        return from_arrow(array.flatten()[kind.get_field_index(way[0])], way[1:])
    if types.is_dictionary(kind):
        return from_arrow(array.dictionary_decode())
    if types.is_decimal(kind) or types.is_null(kind):
        return from_arrow(array.cast(pa.float64()))
    if (dtype := number_dtype(kind)) is not None:
        return _numbers(array, dtype)
    if is_list(kind):
        return _lists(array, from_arrow(array.flatten(), way))
    if types.is_timestamp(kind):
        return array.to_numpy(zero_copy_only=False)
    return np.fromiter(array.to_pylist(), object, len(array))


def _numbers(array: Any, dtype: np.dtype) -> Any:
    validity, data = array.buffers()
    end = array.offset + len(array)
    if not len(array):
        return np.empty(0, dtype)
    values = _bits(data, end) if dtype.kind == "b" else np.frombuffer(data, dtype, end)
    if not array.null_count:
        return values[array.offset :]
    masked = np.ma.array(values, mask=~_bits(validity, end))[array.offset :]
    return masked.filled(np.nan) if dtype.kind == "f" else masked


def _bits(buffer: Any, count: int) -> Any:
    return np.unpackbits(np.frombuffer(buffer, np.uint8), count=count, bitorder="little").view(bool)


def _lists(array: Any, inner: Any) -> Any:
    """Events by a fixed size if the type has one. A list that is null is missing, or empty."""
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
    validity = _packed(~np.ma.getmaskarray(values)) if np.ma.is_masked(values) else None
    buffer = _packed(data) if data.dtype == bool else pa.py_buffer(data)
    return pa.Array.from_buffers(pa.from_numpy_dtype(data.dtype), len(data), [validity, buffer])


def _packed(flags: Any) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def batch_of(columns: dict[str, Any]) -> Any:
    return pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))
