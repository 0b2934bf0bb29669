"""Reads the `.mva` file, and refuses a damaged or oversized one."""

import json
import os
import pkgutil
import zipfile
from dataclasses import is_dataclass
from enum import Enum
from importlib import import_module
from math import prod
from types import UnionType
from typing import Any, BinaryIO, Literal, Union, get_args, get_origin

import numpy as np

from mvakit import limits, predictors
from mvakit.arrays import Array
from mvakit.errors import Error, located
from mvakit.expressions import Dialect
from mvakit.model.contents import ModelContents
from mvakit.model.model import Model
from mvakit.model.writing import FORMAT, HEADER, STORED_AS, check_nesting, check_sizes
from mvakit.predictors.base import KINDS, Predictor, field_types

_MAX_DIMENSIONS = 16


def read_model(path: str | os.PathLike[str]) -> Model:
    with located(path):
        try:
            with open(path, "rb") as file:
                return _read_archive(file)
        except OSError as error:
            raise Error(f"Cannot read it: {error.strerror or error}.") from None


def _read_archive(file: BinaryIO) -> Model:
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


def _unexpected(name: str) -> Error:
    return _damaged(f"{name[:50]!r} is not as this version of mvakit writes it")


def _upgrade_format_1(header: Any) -> None:
    header["inputs"]["boolean_masks"] = False


def _upgrade_format_2(header: Any) -> None:
    """Two flags have become the dialect, and the training events in `probes` are dropped."""
    inputs = header["inputs"]
    guards, masks = inputs.pop("root_guards"), inputs.pop("boolean_masks")
    inputs["dialect"] = Dialect.TMVA if guards else Dialect.V2 if masks else Dialect.V1
    del header["probes"]


# Each leads to the next format. A new field needs none if its default suits the older files.
_UPGRADES = {1: _upgrade_format_1, 2: _upgrade_format_2}


class _Reader:
    """Reads one archive. It checks the sizes that the zip declares, and allocates no more."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.unread = {member.filename: member for member in archive.infolist()}
        if HEADER not in self.unread:
            raise _damaged(f"it has no {HEADER}")
        size = self.unread[HEADER].file_size
        check_sizes(size, sum(member.file_size for member in self.unread.values()) - size)

    def model(self) -> Model:
        contents = self._fields(self._header(), ModelContents)
        inputs = contents["inputs"]
        for shape in [*inputs.shapes.values(), *inputs.inner_shapes.values()]:
            if len(shape) > _MAX_DIMENSIONS or not all(0 < size < 2**31 for size in shape):
                raise _damaged("an input has an impossible shape")
        if not all(abs(mark) < 2.0**1023 for mark in inputs.missing if isinstance(mark, int)):
            raise _damaged("a mark for missing values is no number")
        return Model(**contents)

    def _header(self) -> Any:
        size = self.unread[HEADER].file_size
        with self._open(HEADER) as member:
            text = member.read(size + 1)
        # Each brace takes about a hundred bytes once parsed, so count them before parsing.
        limits.MODEL_PARTS.check((text.count(b"{") + text.count(b"[")) // 4, "The model")
        try:
            header = json.loads(text)
        except RecursionError:
            limits.MODEL_DEPTH.check(size, "The model")
            raise
        version = header.pop("format")
        if version not in (*_UPGRADES, FORMAT):
            raise Error(f"Its format is {version!r:.20}, not {FORMAT}. Upgrade mvakit.")
        for older in range(version, FORMAT):
            _UPGRADES[older](header)
        check_nesting(header)
        return header

    def _open(self, name: str) -> Any:
        if name not in self.unread:
            raise _damaged(f"{name!r:.50} is absent or used twice")
        member = self.unread.pop(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _damaged("it is packed by another method than deflate")  # its output has no bound
        return self.archive.open(member)

    def _fields(self, stored: Any, kind: type) -> dict[str, Any]:
        """The fields of a dataclass. Their annotations say what the file must hold.

        A field that has a default may be absent, as it is from older files.
        """
        hints = field_types(kind)
        names = {STORED_AS.get(n, n) if kind is ModelContents else n: n for n in hints}
        if not isinstance(stored, dict) or not stored.keys() <= names.keys():
            raise _unexpected(kind.__name__)
        return {
            names[key]: self._decode(value, hints[names[key]], key) for key, value in stored.items()
        }

    def _decode(self, value: Any, hint: Any, name: str) -> Any:
        origin, parts = get_origin(hint), get_args(hint)
        if hint is Any or (value is None and type(None) in parts):
            return value
        if origin in (Union, UnionType):
            return self._decode(value, parts[0], name)
        if origin is tuple and isinstance(value, list):
            if parts[-1] is Ellipsis or len(parts) == len(value):
                return tuple(self._decode(item, parts[0], name) for item in value)
        elif origin is dict and isinstance(value, dict):
            return {key: self._decode(item, parts[1], key) for key, item in value.items()}
        elif origin is Literal and isinstance(value, str):
            if value in parts:
                return value
        elif origin is None and issubclass(hint, Predictor):
            return self._predictor(value)
        elif origin is None and issubclass(hint, Enum):
            if value in list(hint):
                return hint(value)
        elif is_dataclass(hint) and isinstance(hint, type):
            return hint(**self._fields(value, hint))
        elif origin is None:
            if isinstance(value, int | float if hint is float else hint):
                return value
        elif isinstance(value, dict) and "array" in value:
            # Converting it to the field's type could take eight times the memory that is allowed.
            if (array := self._array(value["array"])).dtype != get_args(parts[-1])[0]:
                raise _damaged(f"{value['array']!r:.50} holds the wrong type of number")
            return array
        raise _unexpected(name)

    def _predictor(self, value: Any) -> Predictor:
        kind = _predictor_class(value["kind"])
        part = kind(**self._fields(value["fields"], kind))
        part.need(part.n_inputs > 0 and part.n_outputs > 0, "an input and an output")
        limits.FEATURES.check(max(part.n_inputs, part.n_outputs), f"Its {part.kind} part")
        return part

    def _array(self, name: str) -> Array:
        declared = self.unread[name].file_size if name in self.unread else 0
        with self._open(name) as member:
            np.lib.format.read_magic(member)
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
            size = prod(shape) * dtype.itemsize
            plain = dtype.kind in "biuf" and dtype.isnative and not fortran_order
            sized = all(0 <= n < 2**31 for n in shape) and size == declared - member.tell()
            if not (plain and sized):
                raise _damaged(f"{name!r:.50} is not a plain array of the size that it states")
            return np.frombuffer(member.read(size + 1), dtype).reshape(shape)


def _predictor_class(kind: str) -> type[Predictor]:
    """The class of this kind. A class registers itself when its module is imported."""
    if kind not in KINDS:
        for module in pkgutil.iter_modules(predictors.__path__):
            import_module(f"{predictors.__name__}.{module.name}")
        import_module("mvakit.model.formula")
    if kind not in KINDS:
        raise Error(f"It has a part of the kind {kind!r:.50}, which needs a newer mvakit.")
    return KINDS[kind]
