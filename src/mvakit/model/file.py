"""The `.mva` file: a zip of `model.json` and NumPy arrays, laid out in docs/model-file.md."""

import json
import os
import pkgutil
import zipfile
from dataclasses import asdict
from importlib import import_module
from math import prod
from typing import Any, get_args

import numpy as np

from mvakit import limits, predictors
from mvakit.arrays import Array, Float32
from mvakit.errors import Error, located
from mvakit.folds import FoldRule
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model, ScoreKind
from mvakit.outputs import whole_file
from mvakit.predictors.base import KINDS, Predictor, field_types

FORMAT = 1
HEADER = "model.json"

# A list stands for any number of its one item, a set for a choice, and {str: ...} for any keys.
_LAYOUT = {
    "inputs": {
        "features": [str],
        "missing": [int | float],
        "shapes": {str: [int]},
        "categories": {str: [str]},
        "root_guards": bool,
    },
    "score_kind": set(get_args(ScoreKind)),
    "classes": [str],
    "fold_rule": {
        "source": {"expression", "hash", "entry"},
        "expression": str,
        "columns": [int],
        "seed": int,
    },
    "ranges": dict | None,
    "probes": dict | None,
    "predictors": [dict],
    "provenance": dict,
}
_ARRAY_DIMENSIONS = 16


def write_model(model: Model, path: str | os.PathLike[str], force: bool = False) -> None:
    arrays: list[Array] = []
    header = {
        "format": FORMAT,
        "inputs": asdict(model.inputs),
        "score_kind": model.score_kind,
        "classes": model.labels,
        "fold_rule": asdict(model.fold_rule),
        "ranges": _encode(_narrow(model.ranges), arrays),
        "probes": _encode(_narrow(model.probes), arrays),
        "predictors": _encode(model.predictors, arrays),
        "provenance": model.provenance,
    }
    text = json.dumps(header, indent=1).encode()
    _check_sizes(len(text), sum(array.nbytes + 256 for array in arrays))
    _check_nesting(header)
    with (
        whole_file(path, force) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(HEADER, "w") as member:
            member.write(text)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read_model(path: str | os.PathLike[str]) -> Model:
    with located(path):
        try:
            with open(path, "rb") as file:
                return _read_whole(file)
        except OSError as error:
            raise Error(f"Cannot read it: {error.strerror or error}.") from None


def _read_whole(file: Any) -> Model:
    try:
        with zipfile.ZipFile(file) as archive:
            return _Reader(archive).model()
    except Error:
        raise
    except MemoryError:
        raise Error("The model does not fit in the memory that this job may use.") from None
    except Exception as error:  # damage makes zipfile, json and NumPy raise nearly anything
        raise _damaged(str(error)[:200] or type(error).__name__) from None


def _damaged(how: str) -> Error:
    return Error(f"This is not a whole mvakit model ({how}). Copy or save it again.")


def _narrow(array: Array | None) -> Float32 | None:
    return None if array is None else np.asarray(array, np.float32)


def _encode(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, Predictor):
        fields = {name: _encode(item, arrays) for name, item in value.stored().items()}
        return {"kind": value.kind, "fields": fields}
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": f"{len(arrays) - 1}.npy"}
    return [_encode(item, arrays) for item in value] if isinstance(value, tuple) else value


def _check_sizes(header: int, arrays: int) -> None:
    limits.MODEL_HEADER_BYTES.check(header, "The model")
    limits.MODEL_BYTES.check(arrays, "The model")


def _check_nesting(header: Any) -> None:
    """A part takes up to three levels of JSON: itself, its fields and a list."""
    level, depth, parts = [header], 0, 0
    while level:
        parts += sum(isinstance(item, dict) and "fields" not in item for item in level)
        limits.MODEL_PARTS.check(parts, "The model")
        limits.MODEL_DEPTH.check((depth := depth + 1) // 3, "The model")
        items = (v for box in level for v in (box.values() if isinstance(box, dict) else box))
        level = [item for item in items if isinstance(item, dict | list | tuple)]


def _conform(value: Any, layout: Any, name: str) -> Any:
    """The value with tuples for lists, if it has this layout."""
    if isinstance(layout, list) and isinstance(value, list):
        return tuple(_conform(item, layout[0], name) for item in value)
    if isinstance(layout, dict) and isinstance(value, dict):
        keys = dict.fromkeys(value, layout[str]) if str in layout else layout
        if value.keys() == keys.keys():
            return {key: _conform(value[key], keys[key], key) for key in keys}
    elif isinstance(layout, set):
        if isinstance(value, str) and value in layout:
            return value
    elif not isinstance(layout, list | dict) and isinstance(value, layout):
        return value
    raise _damaged(f"{name[:50]!r} is not as this version of mvakit writes it")


class _Reader:
    """Allocates no more than the sizes that the zip declares, which are checked first."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.unread = {member.filename: member for member in archive.infolist()}
        if HEADER not in self.unread:
            raise _damaged(f"it has no {HEADER}")
        size = self.unread[HEADER].file_size
        _check_sizes(size, sum(member.file_size for member in self.unread.values()) - size)

    def model(self) -> Model:
        header = self._header()
        inputs = Inputs(**header["inputs"])
        for shape in inputs.shapes.values():
            if len(shape) > _ARRAY_DIMENSIONS or not all(0 < size < 2**31 for size in shape):
                raise _damaged("an input has an impossible shape")
        if not all(abs(mark) < 2.0**1023 for mark in inputs.missing if isinstance(mark, int)):
            raise _damaged("a mark for missing values is no number")
        ranges, probes = (self._typical(header[key]) for key in ("ranges", "probes"))
        return Model(
            inputs,
            tuple(self._part(part) for part in header["predictors"]),
            header["score_kind"],
            header["classes"],
            FoldRule(**header["fold_rule"]),
            ranges,
            probes,
            header["provenance"],
        )

    def _header(self) -> dict[str, Any]:
        size = self.unread[HEADER].file_size
        with self._open(HEADER) as member:
            text = member.read(size + 1)
        # Each brace costs a hundred bytes once parsed, so they are counted before.
        limits.MODEL_PARTS.check((text.count(b"{") + text.count(b"[")) // 4, "The model")
        try:
            header = json.loads(text)
        except RecursionError:
            limits.MODEL_DEPTH.check(size, "The model")
            raise
        version = header.pop("format")
        if version != FORMAT:
            raise Error(f"Its format is {version!r:.20}, not {FORMAT}. Upgrade mvakit.")
        _check_nesting(header)
        return _conform(header, _LAYOUT, HEADER)

    def _open(self, name: str) -> Any:
        if name not in self.unread:
            raise _damaged(f"{name!r:.50} is absent or used twice")
        member = self.unread.pop(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _damaged("it is packed by another method than deflate")  # those have no bound
        return self.archive.open(member)

    def _value(self, value: Any, hint: Any) -> Any:
        """`hint` is the type of the predictor's field."""
        if isinstance(value, list):
            return tuple(self._value(item, get_args(hint)[0]) for item in value)
        if not isinstance(value, dict):
            return value
        if "array" not in value:
            return self._part(value)
        array = self._array(value["array"])
        # Widened, a narrow array could take eight times the memory that the limit allows.
        if array.dtype != get_args(get_args(hint)[-1])[0]:
            raise _damaged(f"{value['array']!r:.50} holds the wrong type of number")
        return array

    def _part(self, value: dict[str, Any]) -> Predictor:
        kind = _class_of(value["kind"])
        hints = field_types(kind)
        part = kind(**{k: self._value(item, hints[k]) for k, item in value["fields"].items()})
        part.need(part.n_inputs > 0 and part.n_outputs > 0, "an input and an output")
        limits.FEATURES.check(max(part.n_inputs, part.n_outputs), f"Its {part.kind} part")
        return part

    def _array(self, name: str) -> Array:
        declared = self.unread[name].file_size if name in self.unread else 0
        with self._open(name) as member:
            np.lib.format.read_magic(member)
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
            size = prod(shape) * dtype.itemsize
            plain = dtype.kind in "biuf" and dtype.isnative and not by_column
            sized = all(0 <= n < 2**31 for n in shape) and size == declared - member.tell()
            if not (plain and sized):
                raise _damaged(f"{name!r:.50} is not a plain array of the size that it states")
            return np.frombuffer(member.read(size + 1), dtype).reshape(shape)

    def _typical(self, value: dict[str, Any] | None) -> Array | None:
        return None if value is None else self._value({"array": value["array"]}, Float32)


def _class_of(kind: str) -> type[Predictor]:
    if kind not in KINDS:
        for module in pkgutil.iter_modules(predictors.__path__):
            import_module(f"{predictors.__name__}.{module.name}")
        import_module("mvakit.model.formula")
    if kind not in KINDS:
        raise Error(f"It has a part of the kind {kind!r:.50}, which needs a newer mvakit.")
    return KINDS[kind]
