"""The `.mva` file: a zip of `model.json` and NumPy arrays, laid out in docs/model-file.md."""

import json
import os
import pkgutil
import zipfile
import zlib
from dataclasses import asdict
from importlib import import_module
from math import prod
from typing import IO, Any

import numpy as np

from mvakit import limits, predictors
from mvakit.arrays import Array
from mvakit.errors import Error, located
from mvakit.folds import FoldRule
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.outputs import whole_file
from mvakit.predictors.base import KINDS, Predictor

FORMAT = 1
HEADER = "model.json"


def write_model(model: Model, path: str | os.PathLike[str], force: bool = False) -> None:
    arrays: list[Array] = []
    header = {
        "format": FORMAT,
        "inputs": asdict(model.inputs),
        "score_kind": model.score_kind,
        "classes": model.labels,
        "fold_rule": asdict(model.fold_rule),
        "ranges": _encode(model.ranges, arrays),
        "probes": _encode(model.probes, arrays),
        "predictors": _encode(model.predictors, arrays),
        "provenance": model.provenance,
    }
    limits.MODEL_BYTES.check(sum(array.nbytes for array in arrays), "The model")
    with (
        whole_file(path, force) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(HEADER, "w") as member:
            member.write(json.dumps(header, indent=1).encode())
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read_model(path: str | os.PathLike[str]) -> Model:
    with located(path):
        try:
            with zipfile.ZipFile(path) as archive:
                return _read(archive)
        except Error:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as e:
            raise Error(f"This is not a whole mvakit model ({e}). Copy it again.") from None
        except OSError as error:
            raise Error(f"Cannot read it: {error.strerror or error}.") from None


def _encode(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, Predictor):
        fields = {name: _encode(item, arrays) for name, item in value.stored().items()}
        return {"kind": value.kind, "fields": fields}
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": f"{len(arrays) - 1}.npy"}
    return [_encode(item, arrays) for item in value] if isinstance(value, tuple) else value


def _read(archive: zipfile.ZipFile) -> Model:
    limits.MODEL_BYTES.check(sum(item.file_size for item in archive.infolist()), "The model")
    limits.MODEL_HEADER_BYTES.check(archive.getinfo(HEADER).file_size, "The model")
    header = json.loads(archive.read(HEADER))
    if header["format"] != FORMAT:
        raise Error(f"Its format, {header['format']!r}, is newer than this mvakit's. Upgrade.")
    inputs, rule = header["inputs"], header["fold_rule"]
    return Model(
        Inputs(
            tuple(inputs["features"]),
            tuple(inputs["missing"]),
            {name: tuple(shape) for name, shape in inputs["shapes"].items()},
            {name: tuple(values) for name, values in inputs["categories"].items()},
            inputs["root_guards"],
        ),
        _decode(header["predictors"], archive),
        header["score_kind"],
        tuple(header["classes"]),
        FoldRule(rule["source"], rule["expression"], tuple(rule["columns"]), rule["seed"]),
        _decode(header["ranges"], archive),
        _decode(header["probes"], archive),
        header["provenance"],
    )


def _decode(value: Any, archive: zipfile.ZipFile, depth: int = 0) -> Any:
    limits.MODEL_DEPTH.check(depth, "The model")
    if isinstance(value, list):
        return tuple(_decode(item, archive, depth + 1) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        with archive.open(value["array"]) as member:
            return _read_array(member)
    fields = {name: _decode(item, archive, depth + 1) for name, item in value["fields"].items()}
    return _class_of(value["kind"])(**fields)


def _read_array(member: IO[bytes]) -> Array:
    """Allocates what the file holds, not what its header claims."""
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return np.frombuffer(member.read(), dtype, prod(shape)).reshape(shape)


def _class_of(kind: str) -> type[Predictor]:
    if kind not in KINDS:
        for module in pkgutil.iter_modules(predictors.__path__):
            import_module(f"{predictors.__name__}.{module.name}")
        import_module("mvakit.model.formula")
    if kind not in KINDS:
        raise Error(f"It has a part of the kind {kind!r}, which needs a newer mvakit.")
    return KINDS[kind]
