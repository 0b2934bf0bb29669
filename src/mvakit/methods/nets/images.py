"""Conversion between a user's images or waveforms and the flat columns used inside."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from mvakit.arrays import Array, Float32
from mvakit.errors import Error, listing
from mvakit.expressions import quote
from mvakit.methods.base import Estimator
from mvakit.methods.data import TrainingSet

Shapes = dict[str, tuple[int, ...]]
_IMAGE = "image"  # the feature's name when X is a single array of images


class TakesImages(Estimator):
    """Lets `X` be an array of images, or a dict of such arrays and of scalar features."""

    _takes_arrays = True
    _unequal_shapes_advice = "Pad or crop the images to one shape."

    def _training_set(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> TrainingSet:
        arrays = _named_arrays(X, self._unequal_shapes_advice)
        self._given_shapes = {name: array.shape[1:] for name, array in arrays.items()}
        if not arrays:
            return super()._training_set(X, y, sample_weight, reset)
        data = super()._training_set(_columns(arrays), y, sample_weight, reset)
        shapes = {quote(name): shape for name, shape in self._given_shapes.items() if shape}
        return replace(data, features=tuple(map(quote, arrays)), shapes=shapes)

    def _events(self, X: Any) -> Float32:
        check_is_fitted(self)
        if not (arrays := self._given_arrays(X)):
            return super()._events(X)
        shapes = self._given_shapes
        shaped = {
            name: self._with_trained_shape(name, a, shapes[name]) for name, a in arrays.items()
        }
        return super()._events(_columns(shaped))

    def _given_arrays(self, X: Any) -> dict[str, Array]:
        """The arrays in `X`, by their names in training. An ordinary table gives none."""
        if not (arrays := _named_arrays(X, self._unequal_shapes_advice)):
            return {}
        expected: Shapes = getattr(self, "_given_shapes", {})
        if not isinstance(X, Mapping) and len(expected) == 1:
            arrays = {next(iter(expected)): arrays[_IMAGE]}
        if not expected or not all(name in arrays for name in expected):
            wanted = listing(expected) or f"events by {self.n_features_in_} values"
            raise Error(f"X holds {listing(arrays)}, but the network was trained on {wanted}.")
        return {name: arrays[name] for name in expected}

    def _with_trained_shape(self, name: str, array: Array, shape: tuple[int, ...]) -> Array:
        if array.shape[1:] != shape:
            raise Error(
                f"{name!r} has the shape {array.shape[1:]} in each event, but the network was "
                f"trained on {shape}. Crop, pad or transpose it to match."
            )
        return array

    def _shaped_like(self, X: Any, values: Array) -> Any:
        """Give `values`, of the shape (n_events, n_columns), the structure of `X`."""
        if not isinstance(X, Mapping):
            return values.reshape(np.shape(X))
        edges = np.cumsum([prod(shape) for shape in self._given_shapes.values()])
        parts = zip(self._given_shapes.items(), np.split(values, edges[:-1], axis=1), strict=True)
        return {name: part.reshape(len(part), *shape) for (name, shape), part in parts}


def _named_arrays(X: Any, advice: str) -> dict[str, Array]:
    """The arrays in `X` by name. An ordinary table gives none, and is left to scikit-learn."""
    if isinstance(X, Mapping) and not issparse(X):  # SciPy's DOK matrix is a dict too
        return {str(name): _array(name, values, advice) for name, values in X.items()}
    is_list_of_images = isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1
    if is_list_of_images or getattr(X, "ndim", 0) > 2:
        return {_IMAGE: _array("X", X, advice)}
    return {}


def _array(name: str, values: Any, advice: str) -> Array:
    try:
        with np.errstate(over="ignore"):
            return np.atleast_1d(np.asarray(values, np.float32))
    except (TypeError, ValueError):
        raise Error(
            f"{name!r} must hold numbers, of the same shape in every event. {advice}"
        ) from None


def _columns(arrays: dict[str, Array]) -> Float32:
    if len({len(array) for array in arrays.values()}) > 1:
        sizes = ", ".join(f"{name!r} {len(array)}" for name, array in arrays.items())
        raise Error(f"The arrays hold different numbers of events: {sizes}.")
    flat = [array.reshape(len(array), prod(array.shape[1:])) for array in arrays.values()]
    return flat[0] if len(flat) == 1 else np.hstack(flat)
