"""From a user's lists of objects to the padded columns used inside."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvakit import limits
from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error, check_choice, located
from mvakit.expressions import Table, quote
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.images import Shapes, TakesImages
from mvakit.model.inputs import Inputs
from mvakit.model.masks import with_masks_settled
from mvakit.model.model import Model
from mvakit.model.objects import Collection, pair_expressions
from mvakit.model.shifts import shift_for
from mvakit.model.slots import inserted_columns, with_more_slots
from mvakit.predictors.base import Predictor
from mvakit.predictors.objects import holds_object

_SAMPLED_EVENTS = 1000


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
        self._table_inputs = None if self.collections is None else self._fitted_inputs
        self._inputs = self._table_inputs or replace(self._inputs, collections=data.collections)

    def _training_set(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> TrainingSet:
        self._check_options()
        if (inputs := self._described_inputs()) is None:
            return super()._training_set(X, y, sample_weight, reset)
        table = _table(X)
        inputs = with_masks_settled(inputs, inputs.texts_of(inputs.features), table)
        inputs = self._fitted_inputs = _fitted_to(inputs, table)
        data = super()._training_set(inputs.evaluate(table), y, sample_weight, reset)
        return replace(
            data, features=inputs.features, shapes=inputs.shapes, collections=inputs.collections
        )

    def _events(self, X: Any) -> Float32:
        check_is_fitted(self)
        if self._table_inputs is None:
            return super()._events(X)
        inputs, table = self._table_inputs, _table(X)
        for name, collection in inputs.collections.items():
            if collection.can_grow:
                _check_slots(name, inputs.list_lengths(name, table), collection.shape[0])
        return inputs.evaluate(table)

    def _scores(self, X: Any, predictor: Predictor | None = None) -> Float64:
        """Lists may be longer than any in training."""
        check_is_fitted(self)
        if self._table_inputs is not None:
            model = Model(self._inputs, (predictor or self._predictor,), self._score_kind)
            with self._threads():
                table = _table(X)
                scores = model.score_matrix(model.inputs.evaluate(table), None)
                model.rescore_long_lists(table, scores, None)
            return scores
        if not (longer := self._longer_shapes(X)):
            return super()._scores(X, predictor)
        wider = copy(self)
        wider._given_shapes = self._given_shapes | longer
        shapes = self._inputs.shapes | {quote(name): shape for name, shape in longer.items()}
        wider._inputs = replace(self._inputs, shapes=shapes)
        wider.n_features_in_ = wider._inputs.width
        extra = inserted_columns(self._inputs, wider._inputs)
        return wider._scores(X, with_more_slots(predictor or self._predictor, extra))

    def _longer_shapes(self, X: Any) -> Shapes:
        """The shape of each padded array that holds more objects than the network has slots."""
        longer: Shapes = {}
        for name, array in self._given_arrays(X).items():
            shape = self._given_shapes[name]
            if (
                self._is_padded(shape)
                and array.shape[2:] == shape[1:]
                and array.shape[1] > shape[0]
            ):
                longest = int(_present(array).sum(axis=1).max(initial=0))
                longer |= {name: (longest, *shape[1:])} if longest > shape[0] else {}
        return longer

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
        present = _present(array)
        _check_slots(name, present.sum(axis=1), shape[0])
        padded = np.full((len(array), *shape), np.nan, np.float32)
        padded[present.nonzero()[0], present.cumsum(axis=1)[present] - 1] = array[present]
        return padded

    def _is_padded(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape in each event is a list of objects by their features."""
        return len(shape) > 1


def _present(padded: Array) -> Array:
    return holds_object(padded.reshape(*padded.shape[:2], int(np.prod(padded.shape[2:]))))


def _check_slots(name: str, counts: Array, n_slots: int) -> None:
    if counts.max(initial=0) > n_slots:
        raise Error(
            f"An event has {counts.max()} objects in {name!r}, but the network was trained with "
            f"{n_slots} slots. It can score such events, but not inspect them: leave them out."
        )


def _table(X: Any) -> Table:
    if isinstance(X, list):  # scikit-learn's splitters turn an awkward array into a list of records
        import awkward as ak

        X = ak.Array(X)
    return Table.of(X, "X")


def _fitted_to(inputs: Inputs, table: Table) -> Inputs:
    """With slots for these events' objects, and a shift for what float32 cannot hold."""
    some = table.take(slice(None, None, len(table) // _SAMPLED_EVENTS + 1))
    values: dict[str, Array] = {}
    for name in inputs.features:
        if collection := inputs.collections.get(name):
            longest = int(inputs.list_lengths(name, table).max(initial=0))
            inputs = inputs.with_collections({name: collection.fitted(longest, longest)})
            objects = inputs.collection_objects(name, some)[0]
            values |= {t: inputs.object_column(t).numbers(objects) for t in collection.features}
        else:
            values[name] = inputs.parse(name).numbers(some)
    limits.FEATURES.check(inputs.width, "The padded event")
    shifts = {text: shift for text, x in values.items() if (shift := shift_for(x))}
    shapes = {
        name: c.shape[2:]
        for name in inputs.columns
        if isinstance(c := some.column(name), np.ndarray)
    }
    return replace(inputs, shifts=shifts, inner_shapes={n: s for n, s in shapes.items() if s})


def _collection(keys: Any) -> Collection:
    """A collection from the keys that it has in an analysis file."""
    keys = keys if isinstance(keys, Mapping) else {"features": keys}
    for key in keys:
        check_choice("A key", key, ("features", "sort", "max", "pairs"))
    features = _expressions("features", keys.get("features", []))
    n_slots, sort, pairs = keys.get("max"), keys.get("sort") or "", keys.get("pairs")
    if not features:
        raise Error("Give the features of an object, such as features: ['Jet_pt', 'Jet_eta'].")
    if not (n_slots is None or (isinstance(n_slots, Integral) and int(n_slots) > 0)):
        raise Error(f"max cannot be {n_slots!r}. Give a whole number from 1 up.")
    if not isinstance(sort, str):
        raise Error(f"sort cannot be {sort!r}. Give one expression, such as 'Jet_pt'.")
    most = None if n_slots is None else int(n_slots)
    if pairs is None:
        return Collection.planned(features, sort, most, ())
    named = {key: str(text) for key, text in pairs.items()} if isinstance(pairs, Mapping) else {}
    return Collection.planned(features, sort, most, pair_expressions(named))


def _expressions(key: str, texts: Any) -> tuple[str, ...]:
    listed = [texts] if isinstance(texts, str) else texts
    if not (isinstance(listed, list | tuple) and all(isinstance(text, str) for text in listed)):
        raise Error(f"{key} cannot be {texts!r}. Give a list of expressions.")
    return tuple(listed)
