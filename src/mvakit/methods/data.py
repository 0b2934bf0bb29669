"""The events that a method trains on, after the rules on weights have been applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.methods import moments
from mvakit.model.inputs import Inputs
from mvakit.model.objects import Collection
from mvakit.predictors.transforms import is_finite


@dataclass(frozen=True)
class TrainingSet:
    """No weight is zero, and their absolute values average 1: no method can depend on the scale."""

    x: Float32  # C order, and possibly the caller's own array: never write to it
    y: Array  # int32 class index (1 is signal), float64 target, or zeros without labels
    w: Float64
    classes: tuple[str, ...] = ()
    validation: Bool | None = None  # the split that all methods of an analysis share
    features: tuple[str, ...] = ()
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # as in model.Inputs
    categorical: tuple[int, ...] = ()  # columns that an analysis declares so
    collections: dict[str, Collection] = field(default_factory=dict)  # among `features`
    # Ways to rearrange the columns that may leave the answer as it is. Each has the column from
    # which each one gets its value, or -1 for none.
    symmetries: Int64 | None = None
    # The columns of each array of one dimension, even if they are listed singly in `features`.
    series: dict[str, range] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def column_names(self) -> list[str]:
        """One name for each column, also where an image or waveform fills several."""
        names = Inputs(self.features, shapes=self.shapes).column_names
        return list(names) or [f"x{j}" for j in range(self.x.shape[1])]

    def take(self, rows: Any) -> "TrainingSet":
        """Some events, with their weights as they are and no validation split."""
        return replace(self, x=self.x[rows], y=self.y[rows], w=self.w[rows], validation=None)

    def select_columns(self, columns: Sequence[int]) -> "TrainingSet":
        """The same events with only these columns. Each becomes a feature of its own."""
        names = self.column_names
        return replace(
            self,
            x=self.x.take(columns, axis=1),
            features=tuple(names[j] for j in columns),
            shapes={},
            collections={},
            series={},
            categorical=tuple(k for k, j in enumerate(columns) if j in self.categorical),
        )

    def normalised(self) -> "TrainingSet":
        """Without events of weight zero and at unit scale. Totals must be positive."""
        data = self
        if not (counts := self.w != 0).all():
            validation = None if self.validation is None else self.validation[counts]
            data = replace(self.take(counts), validation=validation)
        if not len(data):
            raise Error("All weights are zero, so there is nothing to learn from.")
        check_totals(data.y, data.w, data.classes)
        return replace(data, w=data.w / np.abs(data.w).mean())

    def validation_rows(
        self, fraction: float, rng: np.random.Generator, fewest: int = 1, among: Bool | bool = True
    ) -> Bool:
        """The analysis's validation events, or else that share of each class.

        None is chosen if they would be fewer than `fewest`, or if they or any class of the other
        events would have no positive total weight. Only the events `among` count.
        """
        chosen = self.validation
        if chosen is None:
            chosen = np.zeros(len(self), bool)
            for group in range(self.n_classes or 1):
                rows = np.flatnonzero(self.y == group) if self.classes else np.arange(len(self))
                size = min(round(fraction * len(rows)), len(rows) - 1)
                chosen[rng.choice(rows, size, replace=False)] = True
        chosen = chosen & among
        rest = np.bincount(self.y, self.w * ~chosen) if self.classes else self.w @ ~chosen
        usable = chosen.sum() >= fewest and self.w @ chosen > 0 and np.all(rest > 0)
        return chosen & usable


def check_totals(y: Array, w: Float64, classes: tuple[str, ...]) -> None:
    names = [f"class {name!r}" for name in classes] or ["the events"]
    totals = np.bincount(y, w, len(classes)) if classes else [w.sum()]
    for name, total in zip(names, totals, strict=True):
        if not total > 0:
            raise Error(
                f"The weights of {name} sum to {total:.6g}, but the total must be positive. "
                "Check the sign of the weights, or supply more events."
            )


def checked_weights(sample_weight: Any, n_events: int) -> Float64:
    w = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if w.shape not in ((), (n_events,)):
        raise Error(f"sample_weight has the shape {w.shape}, but there are {n_events} events.")
    if not np.isfinite(w).all():
        raise Error(f"{np.sum(~np.isfinite(w))} of the weights are NaN or infinite.")
    return np.full(n_events, w) if w.ndim == 0 else w


def finite_means(x: Float32, w: Float64) -> Float64:
    """The mean finite value of each column by |weight|, or 0 where there is none."""
    size = np.abs(w)
    if len(x) and x.dtype == np.float32 and is_finite(x):
        return moments.mean(x, size)
    means = np.zeros(x.shape[1])
    for j, column in enumerate(x.T):
        if (finite := np.isfinite(column)).any():
            means[j] = np.average(column[finite], weights=size[finite])
    return means
