"""How much memory is free, and arrays in temporary files for events that exceed it.

The system pages such an array in and out. Its file has no name, so the space is freed when the
array or the process is gone. `take` and `empty_like` keep on the disk what comes from there.
"""

import os
import resource
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from mvakit.arrays import Array
from mvakit.runtime import quotas, threads
from mvakit.runtime.outputs import writing_temporary

_LEAST_FOR_THREADS = 1 << 22  # bytes
_TRANSPOSED_ROWS = 1024
SMALLEST_ON_DISK = 1 << 24  # bytes: a smaller array is not worth a file


def available_bytes() -> float:
    """The least that the machine, the job's quota, `ulimit -v` and `ulimit -d` leave."""
    import psutil

    used = psutil.Process().memory_info()
    left_of_data = _left_by(resource.RLIMIT_DATA, getattr(used, "data", 0))
    left_of_addresses = _left_by(resource.RLIMIT_AS, used.vms)
    left_of_quota = quotas.memory_bytes() - (used.rss - getattr(used, "shared", 0))
    left_of_machine = psutil.virtual_memory().available
    return max(min(left_of_machine, left_of_quota, left_of_data, left_of_addresses), 0)


def disk_bytes() -> float:
    """The room for temporary arrays. There is none in a folder that itself lies in memory."""
    import psutil

    try:
        folder = Path(tempfile.gettempdir()).resolve()
    except OSError:  # not one byte fits in any
        return 0
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    if mounts and max(mounts[::-1], key=lambda m: len(m.mountpoint)).fstype in ("tmpfs", "ramfs"):
        return 0
    addresses = _left_by(resource.RLIMIT_AS, psutil.Process().memory_info().vms)
    return min(shutil.disk_usage(folder).free, addresses)


def _left_by(limit: int, used: int) -> float:
    most = resource.getrlimit(limit)[0]
    return np.inf if most == resource.RLIM_INFINITY else most - used


def empty(shape: tuple[int, ...], dtype: Any, on_disk: bool) -> Array:
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if not on_disk or n_bytes < SMALLEST_ON_DISK:
        return np.empty(shape, dtype)
    with writing_temporary(), tempfile.TemporaryFile(prefix="mvakit-") as file:
        if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process later
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def is_on_disk(array: Any) -> bool:
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return isinstance(array, np.memmap)


def empty_like(source: Array, shape: tuple[int, ...], dtype: Any = None) -> Array:
    """A new array, which is on the disk if `source` is."""
    return empty(shape, dtype or source.dtype, is_on_disk(source))


def as_indices(rows: Any) -> Any:
    """NumPy applies a mask several times more slowly than it finds and takes the same rows."""
    return np.flatnonzero(rows) if getattr(rows, "dtype", None) == np.bool_ else rows


def take(array: Array, index: Any, axis: int = 0) -> Array:
    """`array[index]` along an axis, for a mask, a slice, or indices from 0 that are in range."""
    if isinstance(index, slice):
        return array[index]
    index = as_indices(np.asarray(index)).astype(np.intp, copy=False)
    shape = (*array.shape[:axis], len(index), *array.shape[axis + 1 :])
    return array.take(index, axis, empty_like(array, shape), "clip")  # "raise" would buffer it


def transposed(matrix: Array, on_disk: bool = False) -> Array:
    """A copy of `matrix.T`, made in blocks that stay in the cache."""
    columns = empty(matrix.shape[::-1], matrix.dtype, on_disk)
    for start in range(0, len(matrix), _TRANSPOSED_ROWS):
        rows = slice(start, start + _TRANSPOSED_ROWS)
        columns[:, rows] = matrix[rows].T
    return columns


def joined(arrays: list[Array], on_disk: bool) -> Array:
    shape = sum(map(len, arrays)), *arrays[0].shape[1:]
    dtype = np.result_type(*{array.dtype for array in arrays})
    whole, ends = empty(shape, dtype, on_disk), np.cumsum(list(map(len, arrays)))
    places = zip(np.split(whole, ends[:-1]), arrays, strict=True)
    # Most of the time goes into getting new pages from the system, which threads do side by side.
    with threads.limit(None if whole.nbytes > _LEAST_FOR_THREADS else 1):
        threads.parallel(lambda pair: np.copyto(*pair), places)
    return whole
