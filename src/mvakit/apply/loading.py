"""One way in for every model, ours or another tool's."""

import os
import zipfile
from typing import Any

from mvakit.model.file import read_model
from mvakit.model.model import Model


def load(source: Any, *, efficiency: float | None = None) -> Model:
    """A model from a `.mva` file, TMVA weight XML, XGBoost JSON, LightGBM text or an estimator.

    `efficiency` is the signal efficiency at which to use TMVA's Cuts method.
    """
    if not _is_ours(source):
        from mvakit.interop.importing import import_model

        return import_model(source, efficiency)
    if efficiency is not None:
        from mvakit.interop.importing import refuse_efficiency

        refuse_efficiency(efficiency)
    return source.to_model() if hasattr(source, "to_model") else read_model(source)


def _is_ours(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).endswith(".mva") or zipfile.is_zipfile(source)
    return hasattr(source, "to_model")
