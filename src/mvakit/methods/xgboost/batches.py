"""The batches in which events are handed to XGBoost, and a summary of their contents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error, listing, located
from mvakit.methods.base import _as_our_errors
from mvakit.methods.chunks import checked_chunk, declared_classes
from mvakit.methods.data import TrainingSet, check_totals
from mvakit.model.summary import column_ranges


class MemoryBatch:
    """A slice of the events that are already in memory."""

    name, columns = "The events", None

    def __init__(self, data: TrainingSet, rows: slice) -> None:
        self.data = replace(data.take(rows), validation=np.asarray(data.validation)[rows])

    def events(self) -> TrainingSet:
        return self.data


@dataclass
class FileBatch:
    """The events of one file, which is read again whenever they are needed."""

    file: Any
    read: Callable[[Any], tuple[Any, ...]]
    estimator: type
    seed: tuple[int, int]
    validation_fraction: float
    columns: Array | None = None

    @property
    def name(self) -> str:
        return f"File {self.seed[1] + 1} ({str(self.file)[:200]})"

    def events(self) -> TrainingSet:
        with located(self.name):
            given, checker = self.read(self.file), self.estimator()
            if not isinstance(given, tuple | list) or len(given) not in (2, 3):
                raise Error("read must return (X, y) or (X, y, sample_weight).")
            X, y, weight = (*given, None)[:3]
            data = checked_chunk(checker, X, y, weight, first=True)
        self.columns = getattr(checker, "feature_names_in_", None)
        draws = np.random.default_rng(self.seed).random(len(data))
        return replace(data, validation=draws < self.validation_fraction)


Batch = MemoryBatch | FileBatch


class EventSummary(NamedTuple):
    """What training must know beforehand about one batch, or about all of them together.

    In regression there are no `classes`, and the arrays by class have one entry.
    """

    name: str
    features: tuple[str, ...]
    columns: Array | None  # the column names, if the events came as a DataFrame
    n_events: int
    n_validation: int
    abs_weight: float  # the sum of |weight|
    classes: Array
    class_weights: Float64  # the sum of the signed weights in each class
    class_abs_weights: Float64  # the sum of |weight| in each class
    class_counts: Float64  # the number of events in each class
    target_range: tuple[float, float]
    target_mean: float  # weighted by |weight|; 0 in classification
    target_variance: float
    ranges: Float32


def summarise(batches: Sequence[Batch], classifying: bool) -> list[EventSummary]:
    """A summary of each batch that is not empty."""
    return [found for batch in batches if (found := _summarise_batch(batch, classifying))]


def _summarise_batch(batch: Batch, classifying: bool) -> EventSummary | None:
    if not len(data := batch.events()):
        return None
    classes, index, target_mean, target_variance = (
        np.empty(0),
        np.zeros(len(data), np.intp),
        0.0,
        1.0,
    )
    abs_weight, target_range = np.abs(data.w), (0.0, 0.0)
    with located(batch.name), _as_our_errors():
        if classifying:
            classes, index = np.unique(data.y, return_inverse=True)
        else:
            target_mean = float(np.average(y := data.y.astype(float), weights=abs_weight))
            target_variance = float(np.average((y - target_mean) ** 2, weights=abs_weight))
            target_range = float(y.min()), float(y.max())
    return EventSummary(
        name=batch.name,
        features=data.features,
        columns=batch.columns,
        n_events=len(data),
        n_validation=int(np.sum(np.asarray(data.validation))),
        abs_weight=float(abs_weight.sum()),
        classes=classes,
        class_weights=np.bincount(index, data.w).astype(float),
        class_abs_weights=np.bincount(index, abs_weight).astype(float),
        class_counts=np.bincount(index).astype(float),
        target_range=target_range,
        target_mean=target_mean,
        target_variance=target_variance,
        ranges=column_ranges(data.x),
    )


def combine_summaries(parts: Sequence[EventSummary]) -> EventSummary:
    """The summary of all batches together, which must have the same features."""
    if not parts:
        raise Error("No event has a weight, so there is nothing to learn from.")
    for part in parts:
        if part.features != parts[0].features:
            raise Error(
                f"{part.name} has the features {listing(part.features)}, but {parts[0].name} has "
                f"{listing(parts[0].features)}. Read the same columns in the same order."
            )
    classes = np.concatenate([part.classes for part in parts])
    class_weights = np.concatenate([part.class_weights for part in parts])
    class_abs_weights = np.concatenate([part.class_abs_weights for part in parts])
    class_counts = np.concatenate([part.class_counts for part in parts])
    index = np.zeros(len(class_weights), np.int32)
    if len(classes):
        with _as_our_errors():
            classes, index = declared_classes(classes)
    check_totals(index, class_weights, tuple(map(str, classes)))
    abs_weight, means, variances = np.array(
        [(p.abs_weight, p.target_mean, p.target_variance) for p in parts]
    ).T
    target_mean = float(np.average(means, weights=abs_weight))
    return parts[0]._replace(
        n_events=sum(part.n_events for part in parts),
        n_validation=sum(part.n_validation for part in parts),
        abs_weight=float(abs_weight.sum()),
        classes=classes,
        class_weights=np.bincount(index, class_weights).astype(float),
        class_abs_weights=np.bincount(index, class_abs_weights).astype(float),
        class_counts=np.bincount(index, class_counts).astype(float),
        target_range=(
            min(part.target_range[0] for part in parts),
            max(part.target_range[1] for part in parts),
        ),
        target_mean=target_mean,
        target_variance=float(
            np.average(variances + (means - target_mean) ** 2, weights=abs_weight)
        ),
        ranges=column_ranges(np.vstack([part.ranges for part in parts])),
    )
