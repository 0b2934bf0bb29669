"""Columns that an HDF5 file stores as other numbers than they stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvakit.arrays import Array

_CTAPIPE_MARKS = {"NAN_VALUE": np.nan, "POSINF_VALUE": np.inf, "NEGINF_VALUE": -np.inf}


@dataclass(frozen=True)
class Scaling:
    """The value is (stored − zero) / divisor × factor + offset, unless the stored one is a mark."""

    dtype: np.dtype
    zero: float = 0
    divisor: float = 1
    factor: float = 1
    offset: float = 0
    marks: tuple[tuple[float, float], ...] = ()  # each with the value that it stands for

    def undone(self, stored: Array) -> Array:
        values = stored.astype(self.dtype)
        if (self.zero, self.divisor) != (0, 1):
            values = (values - self.zero) / self.divisor
        if (self.factor, self.offset) != (1, 0):
            values = values * self.factor + self.offset
        for mark, meaning in self.marks:
            if values.dtype.kind == "f":
                values[stored == mark] = meaning
            else:
                values = np.ma.masked_where(stored == mark, values)
        return values


def scaling(dataset: Any, field_path: tuple[Any, ...]) -> Scaling | None:
    """That of a dataset, or of the field of it that these indices select."""
    fields = [key for key in field_path if isinstance(key, str)]
    if len(fields) == 1:  # early versions of ctapipe call a column by its name
        number = dataset.dtype.names.index(fields[0])
        return _of_ctapipe(dataset.attrs, [f"CTAFIELD_{number}_", f"{fields[0]}_"])
    return None if fields else _of_netcdf(dataset.attrs, dataset.dtype)


def _of_ctapipe(attributes: Any, prefixes: list[str]) -> Scaling | None:
    for prefix in (p for p in prefixes if f"{p}TRANSFORM_SCALE" in attributes):
        dtype = attributes.get(f"{prefix}TRANSFORM_DTYPE", "float32")
        return Scaling(
            np.dtype(dtype.decode() if isinstance(dtype, bytes) else dtype),
            zero=_number(attributes, f"{prefix}TRANSFORM_OFFSET", 0),
            divisor=_number(attributes, f"{prefix}TRANSFORM_SCALE", 1),
            marks=_marks(attributes, {prefix + name: x for name, x in _CTAPIPE_MARKS.items()}),
        )
    return None


def _of_netcdf(attributes: Any, dtype: np.dtype) -> Scaling | None:
    """The CF conventions, by which xarray and netCDF-4 pack numbers."""
    marks = _marks(attributes, {"_FillValue": np.nan})
    # Alone, `scale_factor` may as well be a note on the sample's normalisation.
    is_packed = marks or "add_offset" in attributes or "DIMENSION_LIST" in attributes
    if is_packed and ("scale_factor" in attributes or "add_offset" in attributes):
        factor = _number(attributes, "scale_factor", 1)
        offset = _number(attributes, "add_offset", 0)
        return Scaling(np.dtype(float), factor=factor, offset=offset, marks=marks)
    return Scaling(dtype.newbyteorder("="), marks=marks) if marks else None


def _number(attributes: Any, name: str, default: float) -> float:
    return np.asarray(attributes.get(name, default)).item()


def _marks(attributes: Any, meanings: dict[str, float]) -> tuple[tuple[float, float], ...]:
    return tuple((_number(attributes, n, 0), x) for n, x in meanings.items() if n in attributes)
