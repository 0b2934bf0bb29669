"""Call the importer for another tool's model."""

import os
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

from mvakit import file_kinds
from mvakit.errors import Error, located
from mvakit.extras import require
from mvakit.interop.files import model_file, read_model_bytes
from mvakit.interop.formats import N_START_BYTES, format_of
from mvakit.interop.options import ImportOptions
from mvakit.model.model import Model

_READ = (file_kinds.TMVA, file_kinds.XGBOOST, file_kinds.LIGHTGBM, file_kinds.ONNX)
_WANTED = (
    "Give a .mva file, an ONNX model, TMVA weight XML that starts with <MethodSetup>, or a file "
    "from the save_model of XGBoost or LightGBM."
)


def import_model(source: Any, options: ImportOptions) -> Model:
    """Import a model from a path or a fitted scikit-learn estimator. See `mvakit.load`."""
    if not isinstance(source, str | os.PathLike):
        from mvakit.interop.sklearn import from_sklearn

        options.allow_only()
        return from_sklearn(source)
    with located(source):
        return _import_file(Path(source), options)


def _import_file(path: Path, options: ImportOptions) -> Model:
    with model_file(path) as file:
        start = file.read(N_START_BYTES)
        file.seek(0)
        kind = None if format_of(start) == "xgboost binary" else file_kinds.kind_of(file)
    if kind and kind not in _READ:
        advice = kind.advice if kind.is_model or kind == file_kinds.PICKLE else ""
        advice = advice.replace("FILE", repr(str(path)))
        raise Error(f"This is {kind.name}, which mvakit cannot load. {advice or _WANTED}")
    content = read_model_bytes(path)
    if kind == file_kinds.ONNX:
        require("onnx", "Reading an ONNX model")
        from mvakit.interop.onnx_import.importing import from_onnx

        options.allow_only("outputs")
        return from_onnx(content, path, options.features, options.outputs)
    match format_of(content):
        case "tmva":
            from mvakit.interop.tmva.reader import from_tmva

            options.allow_only("efficiency")
            return from_tmva(content.removeprefix(BOM_UTF8), path.parent, options.efficiency)
        case "lightgbm":
            from mvakit.interop.lightgbm import from_lightgbm

            options.allow_only("categories")
            return from_lightgbm(content.removeprefix(BOM_UTF8), options.categories)
        case "xgboost binary" | "xgboost ubjson" | "xgboost json":
            from mvakit.interop.xgboost import from_xgboost

            options.allow_only("best_iteration", "categories")
            return from_xgboost(content, options.best_iteration, options.categories)
    raise Error(f"This is not a model that mvakit reads. {_WANTED}")
