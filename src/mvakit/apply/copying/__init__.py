"""`--copy`: write a whole input again, with new columns in its own tables."""

import os

from mvakit.apply.copying.base import InputCopy
from mvakit.apply.request import InputFile
from mvakit.errors import Error

__all__ = ["InputCopy", "plan_copy"]


def plan_copy(item: InputFile, output_format: str) -> InputCopy:
    """`output_format` is empty if the copy keeps the name of its input."""
    if os.path.isdir(item.path):
        raise Error(f"--copy takes files, and {item.path} is a folder. Name its parts by a glob.")
    source = item.open_alone()
    copy: InputCopy
    if source.format == "parquet":
        from mvakit.apply.copying.parquet import ParquetCopy

        copy = ParquetCopy(item.path, source)
    elif source.format == "h5":
        from mvakit.apply.copying.hdf5 import Hdf5Copy

        copy = Hdf5Copy(item.path, source)
    elif source.format == "fits":
        from mvakit.apply.copying.fits import FitsCopy

        copy = FitsCopy(item.path, source)
    else:
        raise Error(
            f"--copy takes HDF5, Parquet and FITS files, and {item.path} is none of those. "
            "Write the scores as a friend of it, or take its columns along with --keep '*'."
        )
    if output_format not in ("", copy.format):
        raise Error(f"A copy of {item.path} has its format, {copy.format}, not {output_format}.")
    return copy
