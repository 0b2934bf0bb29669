"""From a user's lists of objects to the padded columns used inside."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvakit import limits
from mvakit.arrays import Array, Float32
from mvakit.errors import Error, check_choice, located
from mvakit.expressions import Table
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.images import TakesImages
from mvakit.model.inputs import Inputs
from mvakit.model.objects import Collection
from mvakit.predictors.objects import holds_object

_DEFAULT_MAX = 64  # as in an analysis file
_COORDINATES = ("pt", "eta", "phi")


class TakesCollections(TakesImages):
    """Lets `X` be a table with lists, which `collections` describes, or arrays padded with NaN."""

    _takes_collections = True
    _unequal_shapes_advice = "Pad the lists with NaN, or describe them in `collections`."
    collections: Any
    event_features: Any

    def _check_options(self) -> None:
        super()._check_options()
        self._described_inputs()

    def _fit_in_analysis(self, data: TrainingSet) -> Any:
        if self.collections is not None:
            raise Error(
                "In an analysis, collections is a key at the top level and not an option of a "
                "method. Move it there."
            )
        return super()._fit_in_analysis(data)

    def _learn(self, data: TrainingSet) -> None:
        super()._learn(data)
        self._table_inputs = self._described_inputs()
        self._inputs = self._table_inputs or replace(self._inputs, collections=data.collections)

    def _training_set(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> TrainingSet:
        self._check_options()
        if (inputs := self._described_inputs()) is None:
            return super()._training_set(X, y, sample_weight, reset)
        table = _table(X)
        for name, keys in self.collections.items():
            if not (isinstance(keys, Mapping) and "max" in keys):
                _warn_of_long_lists(str(name), inputs.collection_objects(str(name), table)[1])
        data = super()._training_set(inputs.evaluate(table), y, sample_weight, reset)
        return replace(
            data, features=inputs.features, shapes=inputs.shapes, collections=inputs.collections
        )

    def _events(self, X: Any) -> Float32:
        check_is_fitted(self)
        if self._table_inputs is None:
            return super()._events(X)
        return self._table_inputs.evaluate(_table(X))

    def _described_inputs(self) -> Inputs | None:
        if self.collections is None:
            if self.event_features is not None:
                raise Error("event_features needs collections. Without it, all of X is used.")
            return None
        collections = {}
        for name, keys in self.collections.items():
            with located(f"collections.{name}"):
                collections[str(name)] = _collection(keys)
        features = _expressions("event_features", self.event_features or [])
        if shared := [name for name in features if name in collections]:
            raise Error(f"{shared[0]!r} is both a collection and an event feature. Rename one.")
        if not (features or collections):
            raise Error("collections is empty. Describe a collection, or set it to None.")
        inputs = Inputs(
            (*dict.fromkeys(features), *collections),
            shapes={name: collection.shape for name, collection in collections.items()},
            collections=collections,
        )
        limits.FEATURES.check(inputs.width, "The padded event")
        return inputs

    def _with_trained_shape(self, name: str, array: Array, shape: tuple[int, ...]) -> Array:
        """Accept any amount of padding."""
        if not (self._is_padded(shape) and array.shape[2:] == shape[1:]):
            return super()._with_trained_shape(name, array, shape)
        if array.shape[1] == shape[0]:
            return array
        present = holds_object(array.reshape(*array.shape[:2], int(np.prod(shape[1:]))))
        slot = present.cumsum(axis=1) - 1
        kept = present & (slot < shape[0])
        if n_cut := np.sum(present & ~kept):
            warnings.warn(
                f"{n_cut} objects of {name!r} were cut off, as the network was trained with "
                f"{shape[0]} slots. Pad the training events further.",
                stacklevel=2,
            )
        padded = np.full((len(array), *shape), np.nan, np.float32)
        padded[kept.nonzero()[0], slot[kept]] = array[kept]
        return padded

    def _is_padded(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape in each event is a list of objects by their features."""
        return len(shape) > 1


def _table(X: Any) -> Table:
    if isinstance(X, list):  # scikit-learn's splitters turn an awkward array into a list of records
        import awkward as ak

        X = ak.Array(X)
    return Table.of(X, "X")


def _warn_of_long_lists(name: str, counts: Array) -> None:
    if n_cut := np.maximum(counts - _DEFAULT_MAX, 0).sum():
        warnings.warn(
            f"The default max of {_DEFAULT_MAX} cuts off {n_cut:,} of the {counts.sum():,} objects "
            f"in {name!r}. Give the collection a max of its own.",
            stacklevel=2,
        )


def _collection(keys: Any) -> Collection:
    """A collection from the keys that it has in an analysis file."""
    keys = keys if isinstance(keys, Mapping) else {"features": keys}
    for key in keys:
        check_choice("A key", key, ("features", "sort", "max", "pairs"))
    features = _expressions("features", keys.get("features", []))
    n_slots, sort, pairs = keys.get("max", _DEFAULT_MAX), keys.get("sort") or "", keys.get("pairs")
    if not features:
        raise Error("Give the features of an object, such as features: ['Jet_pt', 'Jet_eta'].")
    if not (isinstance(n_slots, Integral) and int(n_slots) > 0):
        raise Error(f"max cannot be {n_slots!r}. Give a whole number from 1 up.")
    if not isinstance(sort, str):
        raise Error(f"sort cannot be {sort!r}. Give one expression, such as 'Jet_pt'.")
    if pairs is None:
        return Collection(features, sort, int(n_slots))
    if not (isinstance(pairs, Mapping) and set(pairs) == set(_COORDINATES)):
        raise Error(f"pairs cannot be {pairs!r}. Give an expression for each of pt, eta and phi.")
    coordinates = _expressions("pairs", [pairs[name] for name in _COORDINATES])
    return Collection(features, sort, int(n_slots), coordinates)


def _expressions(key: str, texts: Any) -> tuple[str, ...]:
    listed = [texts] if isinstance(texts, str) else texts
    if not (isinstance(listed, list | tuple) and all(isinstance(text, str) for text in listed)):
        raise Error(f"{key} cannot be {texts!r}. Give a list of expressions.")
    return tuple(listed)
