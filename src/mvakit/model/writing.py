"""Writes the `.mva` file, which docs/reference/model-file.md describes."""

import json
import os
import zipfile
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np

from mvakit import limits
from mvakit.arrays import Array
from mvakit.model.contents import ModelContents, TreeGrowth
from mvakit.predictors.base import Predictor, field_types
from mvakit.runtime.outputs import atomic_write

FORMAT = 3
HEADER = "model.json"  # it holds the fields of `ModelContents`
STORED_AS = {"labels": "classes"}


def write_model(model: ModelContents, path: str | os.PathLike[str], force: bool = False) -> None:
    arrays: list[Array] = []
    contents = {name: getattr(model, name) for name in field_types(ModelContents)}
    header = {"format": FORMAT}
    header |= {STORED_AS.get(name, name): _encode(item, arrays) for name, item in contents.items()}
    text = json.dumps(header, indent=1).encode()
    check_sizes(len(text), sum(array.nbytes + 256 for array in arrays))
    check_nesting(header)
    with (
        atomic_write(path, force) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(HEADER, "w") as member:
            member.write(text)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def _encode(value: Any, arrays: list[Array]) -> Any:
    """The value as JSON data. Its arrays are appended to `arrays` and referred to by name."""
    if isinstance(value, Predictor):
        fields = {name: _encode(item, arrays) for name, item in value.stored().items()}
        return {"kind": value.kind, "fields": fields}
    if isinstance(value, TreeGrowth):
        return {name: _encode(item, arrays) for name, item in vars(value).items()}
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": f"{len(arrays) - 1}.npy"}
    return [_encode(item, arrays) for item in value] if isinstance(value, tuple) else value


def check_sizes(header_bytes: int, array_bytes: int) -> None:
    limits.MODEL_HEADER_BYTES.check(header_bytes, "The model")
    limits.MODEL_BYTES.check(array_bytes, "The model")


def check_nesting(header: Any) -> None:
    """Refuse a header with too many predictors, or with predictors nested too deeply.

    A predictor takes up to three levels of JSON: itself, its fields and a list.
    """
    level, depth, parts = [header], 0, 0
    while level:
        parts += sum(isinstance(item, dict) and "fields" not in item for item in level)
        limits.MODEL_PARTS.check(parts, "The model")
        limits.MODEL_DEPTH.check((depth := depth + 1) // 3, "The model")
        items = (
            v
            for container in level
            for v in (container.values() if isinstance(container, dict) else container)
        )
        level = [item for item in items if isinstance(item, dict | list | tuple)]
