"""Load a model of mvakit or of another tool."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mvakit import file_kinds
from mvakit.errors import Error
from mvakit.interop.options import GivenCategories, ImportOptions
from mvakit.model.model import Model
from mvakit.model.reading import read_model


def load(
    source: Any,
    *,
    features: Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    efficiency: float | None = None,
    best_iteration: bool | None = None,
    categories: GivenCategories | None = None,
) -> Model:
    """Load a trained model, of mvakit or of another tool.

    Parameters
    ----------
    source : str, path-like or fitted estimator
        A `.mva` file, an ONNX model, a TMVA weight file (XML), a file from the `save_model` of
        XGBoost or LightGBM, a fitted estimator of mvakit, or a fitted tree or tree ensemble of
        scikit-learn. A file's format is recognised from its content.
    features : list of str, default=None
        The expressions that fill its inputs, in order, in place of those that it names. Those of
        an ONNX model are `x0`, `x1` and so on, and there one may give an array for a whole input.
    outputs : str or list of str, default=None
        For an ONNX model, the outputs to keep, or single columns of them. By default it keeps all
        that are real numbers.
    efficiency : float, default=None
        The signal efficiency at which to use TMVA's Cuts method. It is required for that method,
        and refused for all others.
    best_iteration : bool, default=None
        For an XGBoost model that was stopped early: True uses the trees up to its best iteration,
        as `XGBClassifier` does, and False uses all, as `Booster.predict` does. By default it
        follows the class that saved the file.
    categories : dict, default=None
        For a model of XGBoost or LightGBM whose file does not say what its category codes stand
        for. It maps the name of each feature that was a pandas Categorical in training to its
        categories, in order, and that of a feature that held plain codes to None.

    Returns
    -------
    Model
        The model, ready to score events, to be saved or to be exported.

    Raises
    ------
    Error
        If the file cannot be read, or holds a kind of model that mvakit does not support.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> import mvakit
    >>> tree = DecisionTreeRegressor().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> model = mvakit.load(tree)
    >>> model.score(np.array([[0.2], [1.9]])).tolist()
    [1.0, 5.0]
    """
    options = ImportOptions(efficiency, best_iteration, categories, features, outputs)
    if _is_native(source):
        options.allow_only()
        if isinstance(source, str | os.PathLike):
            source = read_model(source)
        model = source if isinstance(source, Model) else source.to_model()
    else:
        from mvakit.interop.importing import import_model

        model = import_model(source, options)
    return model if features is None else _with_features(model, tuple(features))


def _is_native(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Model) or hasattr(source, "to_model")
    kind = None
    if os.path.isfile(source):
        with suppress(OSError), open(source, "rb") as file:
            kind = file_kinds.kind_of(file)
    if kind in (None, file_kinds.ZIP, file_kinds.NPZ):  # it may be a damaged one
        return os.fspath(source).endswith(".mva")
    return kind == file_kinds.MVA


def _with_features(model: Model, features: tuple[str, ...]) -> Model:
    inputs = model.inputs
    if features == inputs.features:
        return model
    if inputs.collections or not len(inputs.features) == len(features) == len(set(features)):
        raise Error(
            f"The model takes {len(inputs.features)} different features, in the order "
            f"{list(inputs.features)}. Give one for each, or leave features out."
        )
    new = dict(zip(inputs.features, features, strict=True))
    renamed: Any = {
        key: {new[name]: value for name, value in getattr(inputs, key).items()}
        for key in ("shapes", "categories", "shifts")
    }
    unmarked = tuple(new[name] for name in inputs.without_marks)
    return replace(
        model, inputs=replace(inputs, features=features, without_marks=unmarked, **renamed)
    )
