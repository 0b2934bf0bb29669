"""The pieces in which events reach XGBoost, and what a first pass over them finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error, listing, located
from mvakit.methods.base import _as_our_errors
from mvakit.methods.chunks import checked_chunk, declared_classes
from mvakit.methods.data import TrainingSet, check_totals
from mvakit.model.summary import typical_inputs


class Held:
    """Some rows of the events in memory."""

    name, columns = "The events", None

    def __init__(self, data: TrainingSet, rows: slice) -> None:
        self.data = replace(data.take(rows), validation=np.asarray(data.validation)[rows])

    def events(self) -> TrainingSet:
        return self.data


@dataclass
class File:
    """Events that are read whenever they are needed, with their labels and weights as given."""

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
            given, blank = self.read(self.file), self.estimator()
            if not isinstance(given, tuple | list) or len(given) not in (2, 3):
                raise Error("read must return (X, y) or (X, y, sample_weight).")
            X, y, weight = (*given, None)[:3]
            data = checked_chunk(blank, X, y, weight, first=True)
        self.columns = getattr(blank, "feature_names_in_", None)
        drawn = np.random.default_rng(self.seed).random(len(data))
        return replace(data, validation=drawn < self.validation_fraction)


Piece = Held | File


class Summary(NamedTuple):
    name: str
    features: tuple[str, ...]
    columns: Array | None  # of a DataFrame
    n_events: int
    n_validation: int
    size: float  # the sum of |weight|
    classes: Array  # none in regression
    totals: Float64  # of the weights: by class, or one
    sizes: Float64  # likewise: the sums of |weight|, and below them the numbers of events
    span: tuple[float, float]  # the least and the largest target
    centre: float  # the mean of a target by |weight|, or 0
    variance: float
    ranges: Float32
    probes: Float32


def survey(pieces: Sequence[Piece], classifying: bool) -> list[Summary]:
    """One for each piece that holds an event."""
    return [found for piece in pieces if (found := _summary(piece, classifying))]


def _summary(piece: Piece, classifying: bool) -> Summary | None:
    if not len(data := piece.events()):
        return None
    classes, index, centre, variance = np.empty(0), np.zeros(len(data), np.intp), 0.0, 1.0
    size, span = np.abs(data.w), (0.0, 0.0)
    with located(piece.name), _as_our_errors():
        if classifying:
            classes, index = np.unique(data.y, return_inverse=True)
        else:
            centre = float(np.average(y := data.y.astype(float), weights=size))
            variance = float(np.average((y - centre) ** 2, weights=size))
            span = float(y.min()), float(y.max())
    sizes = np.array([np.bincount(index, size), np.bincount(index)])
    counts = len(data), int(np.sum(np.asarray(data.validation))), float(size.sum())
    targets = classes, np.bincount(index, data.w), sizes, span, centre, variance
    fields = piece.name, data.features, piece.columns, *counts, *targets, *typical_inputs(data.x)
    return Summary._make(fields)


def combined(parts: Sequence[Summary]) -> Summary:
    if not parts:
        raise Error("No event has a weight, so there is nothing to learn from.")
    for part in parts:
        if part.features != parts[0].features:
            raise Error(
                f"{part.name} has the features {listing(part.features)}, but {parts[0].name} has "
                f"{listing(parts[0].features)}. Read the same columns in the same order."
            )
    classes = np.concatenate([part.classes for part in parts])
    totals = np.concatenate([part.totals for part in parts])
    sizes = np.hstack([part.sizes for part in parts])
    index = np.zeros(len(totals), np.int32)
    if len(classes):
        with _as_our_errors():
            classes, index = declared_classes(classes)
    check_totals(index, totals, tuple(map(str, classes)))
    size, centres, variances = np.array([(p.size, p.centre, p.variance) for p in parts]).T
    centre = float(np.average(centres, weights=size))
    return parts[0]._replace(
        n_events=sum(part.n_events for part in parts),
        n_validation=sum(part.n_validation for part in parts),
        size=float(size.sum()),
        classes=classes,
        totals=np.bincount(index, totals).astype(float),
        sizes=np.array([np.bincount(index, row) for row in sizes]),
        span=(min(part.span[0] for part in parts), max(part.span[1] for part in parts)),
        centre=centre,
        variance=float(np.average(variances + (centres - centre) ** 2, weights=size)),
        ranges=typical_inputs(np.vstack([part.ranges for part in parts]))[0],
    )
