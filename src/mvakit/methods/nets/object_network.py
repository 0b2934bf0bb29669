"""The base class of the networks over collections, which finds and scales their inputs."""

from abc import abstractmethod
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from mvakit.arrays import Array, Bool, Int64
from mvakit.methods.constraints import POSITIVE_INTEGER, Constraints, StrOptions
from mvakit.methods.data import TrainingSet, finite_means
from mvakit.methods.nets.base import AUTO, Network
from mvakit.methods.nets.object_inputs import TakesCollections
from mvakit.methods.nets.shuffling import ShuffledInput, shuffling_losses
from mvakit.methods.transformations import fit_transformations
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, chain
from mvakit.predictors.objects import Objects, holds_object
from mvakit.predictors.transforms import Columns, Fill
from mvakit.records.details import Details

if TYPE_CHECKING:
    from torch import nn

    from mvakit.methods.nets.object_layers import Slots
    from mvakit.methods.nets.training import TrainingParams

_AUTO_EPOCHS = 8, 30
_MAX_SCALING_SLOTS = 1 << 19  # enough objects to fit the scaling


class ObjectList(NamedTuple):
    """A collection, a padded array or a waveform, among the columns of the events."""

    name: str
    columns: Int64  # (n_slots, n_values)
    feature_names: tuple[str, ...]  # empty for a waveform, which also has no padding
    n_coordinates: int = 0  # those of `pairs`, which are the last values

    @property
    def n_features(self) -> int:
        return self.columns.shape[1] - self.n_coordinates


class ObjectNetwork(TakesCollections, Network):
    """A network that summarises each list of objects, and joins that with the event features.

    The module's inputs are the scaled slots of each list, followed by the scaled event features.
    """

    _max_auto_batch_size = 128
    _auto_events: ClassVar[int]  # max_iter="auto" takes enough epochs to see about this many
    _uses_pairs: ClassVar[bool] = False
    _parameter_constraints: ClassVar[Constraints] = {
        **Network._parameter_constraints,
        "collections": [dict, None],
        "event_features": [list, tuple, None],
        "width": [POSITIVE_INTEGER],
        "depth": [POSITIVE_INTEGER],
        "max_iter": [AUTO, POSITIVE_INTEGER],
        "scaling": [StrOptions({"gaussianise", "standardise"})],
    }
    width: int
    depth: int
    scaling: str
    dropout: float
    max_iter: int | str

    @abstractmethod
    def _encoders(self, data: TrainingSet) -> tuple[list["nn.Module"], int]:
        """The modules that summarise `_slots`, and the number of values that they give in all."""

    def _object_lists(self, data: TrainingSet) -> list[ObjectList]:
        spans, lists = Inputs(data.features, shapes=data.shapes).spans, []
        for name in filter(data.shapes.__contains__, data.features):
            columns = np.arange(spans[name].start, spans[name].stop).reshape(data.shapes[name])
            if collection := data.collections.get(name):
                lists.append(ObjectList(name, columns, collection.features, len(collection.pairs)))
            elif self._is_padded(columns.shape):
                names = tuple(f"feature {k}" for k in range(prod(columns.shape[1:])))
                lists.append(ObjectList(name, columns.reshape(len(columns), -1), names))
            elif waveform := self._waveform(name, columns):
                lists.append(waveform)
        return lists

    def _waveform(self, name: str, columns: Int64) -> ObjectList | None:
        """How an array without padding is read. None makes each of its values an event feature."""
        return None

    def _fit_scaling(self, data: TrainingSet) -> Predictor:
        from mvakit.methods.nets.object_layers import Slots

        width, self._lists = data.x.shape[1], self._object_lists(data)
        self._slots: list[Slots] = []
        parts: list[Predictor] = []
        is_scalar = np.ones(width, bool)
        for objects in self._lists:
            scaling, slots = self._fit_object_scaling(objects, data)
            self._slots.append(slots._replace(start=sum(part.n_outputs for part in parts)))
            parts.append(chain(Columns(width, objects.columns.ravel().astype(np.int32)), scaling))
            is_scalar[objects.columns] = False
        if is_scalar.any():
            scalars = TrainingSet(data.x.compress(is_scalar, axis=1), np.zeros(len(data)), data.w)
            steps, _ = fit_transformations((self.scaling, "fill"), scalars)
            parts.append(chain(Columns(width, np.flatnonzero(is_scalar).astype(np.int32)), *steps))
        return Beside(tuple(parts))

    def _fit_object_scaling(
        self, objects: ObjectList, data: TrainingSet
    ) -> tuple[Predictor, "Slots"]:
        """One scaling for all slots, so that an object's place does not matter."""
        from mvakit.methods.nets.object_layers import Slots

        n_slots, n_values = objects.columns.shape
        sample, mean_count = _pooled_objects(objects, data)
        features = replace(sample, x=sample.x[:, : objects.n_features])
        means = finite_means(sample.x, sample.w).astype(np.float32)
        if not objects.feature_names:
            (scale,), _ = fit_transformations(("standardise",), features)
            filled = Fill(np.tile(means, n_slots), np.empty(0, np.int32))
            scaling = chain(filled, Objects(scale, n_slots, "none"))
            return scaling, Slots(0, n_slots, n_values, 0, n_slots)
        steps, scaled = fit_transformations((self.scaling, "fill"), features)
        each = chain(Columns(n_values, np.arange(objects.n_features, dtype=np.int32)), *steps)
        if n_coordinates := objects.n_coordinates if self._uses_pairs else 0:
            coordinates = Columns(n_values, np.arange(objects.n_features, n_values, dtype=np.int32))
            filled = Fill(means[objects.n_features :], np.empty(0, np.int32))
            each = Beside((each, chain(coordinates, filled)))
        slots = Slots(0, n_slots, scaled.x.shape[1], n_coordinates, mean_count)
        return Objects(each, n_slots, "none"), slots

    def _build(self, data: TrainingSet, n_inputs: int, n_outputs: int) -> "nn.Module":
        from mvakit.methods.nets.layers import dense_stack
        from mvakit.methods.nets.object_layers import CollectionNetwork

        encoders, n_summaries = self._encoders(data) if self._slots else ([], 0)
        first_scalar = self._slots[-1].stop if self._slots else 0
        sizes = self._layer_sizes(n_summaries + n_inputs - first_scalar, n_outputs)
        head = dense_stack(sizes, "relu", self.dropout, batch_norm=True)
        return CollectionNetwork(encoders, first_scalar, head)

    def _to_predictor(self, data: TrainingSet, is_validation: Bool) -> Predictor:
        from mvakit.methods.nets.onnx_export import as_graph, probe_events

        probes = self._module_inputs(probe_events(data.x))
        return chain(self._scaling, as_graph(self._module, probes))

    def _training_params(self, data: TrainingSet, n_events: int) -> "TrainingParams":
        params = super()._training_params(data, n_events)
        if self.max_iter != "auto":
            return params
        n_epochs = int(np.clip(round(self._auto_events / n_events), *_AUTO_EPOCHS))
        return replace(params, max_iter=n_epochs)

    def _max_useful_threads(self, batch_size: int) -> int:
        n_objects = batch_size * sum(slots.mean_count for slots in self._slots)
        return max(super()._max_useful_threads(batch_size), int(n_objects * self.width) // 32_768)

    def _details(self, held_out: TrainingSet) -> Details:
        in_lists = {objects.name for objects in self._lists}
        inputs = [item for objects in self._lists for item in self._inputs_of(objects)]
        if sum(objects.columns.size for objects in self._lists) < self._inputs.width:
            inputs += [
                ShuffledInput(name, np.arange(span.start, span.stop))
                for name, span in self._inputs.spans.items()
                if name not in in_lists
            ]
        shuffling = shuffling_losses(self._predictor, held_out, inputs, self._seed)
        return {**super()._details(held_out), "shuffling": shuffling}

    def _inputs_of(self, objects: ObjectList) -> list[ShuffledInput]:
        """The whole list, each of its features, and its pair features."""
        values: list[tuple[str, Array]] = [
            (name, np.array([k])) for k, name in enumerate(objects.feature_names)
        ]
        if objects.n_coordinates and self._uses_pairs:
            values.append(("pair features", objects.n_features + np.arange(objects.n_coordinates)))
        return [
            ShuffledInput(objects.name, objects.columns),
            *(ShuffledInput(f"{objects.name}: {name}", objects.columns, k) for name, k in values),
        ]


def _pooled_objects(objects: ObjectList, data: TrainingSet) -> tuple[TrainingSet, float]:
    """The objects of many events as rows, with their events' |weight|, and their mean number."""
    collection = data.collections.get(objects.name)
    columns = objects.columns[: collection.longest if collection else None]
    rows = slice(None, None, -(-len(data) * len(columns) // _MAX_SCALING_SLOTS))
    slots = data.x[rows][:, columns]
    present = holds_object(slots)
    x, w = slots[present], np.abs(data.w[rows])[present.nonzero()[0]]
    if not len(x):
        x, w = np.zeros((1, slots.shape[2]), np.float32), np.ones(1)
    return TrainingSet(x, np.zeros(len(x)), w), max(len(x) / len(slots), 1.0)
