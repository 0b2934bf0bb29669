"""Count the scored events, and those among them that the user should be warned about."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvakit.arrays import Array, Float32, Int64
from mvakit.model.model import Model
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import over_rows

_MAX_NAMES_SHOWN = 8


@dataclass
class ModelCounts:
    """Numbers of the rows that one model has scored."""

    rows: int = 0
    unscored: int = 0  # with a score of NaN
    any_outside: int = 0  # with any feature outside its training range
    outside: dict[str, int] = field(default_factory=dict)  # the same, for each feature
    any_missing: int = 0  # without a value for a feature that always had one in training
    missing: dict[str, int] = field(default_factory=dict)

    def __add__(self, other: "ModelCounts") -> "ModelCounts":
        return ModelCounts(
            self.rows + other.rows,
            self.unscored + other.unscored,
            self.any_outside + other.any_outside,
            _added(self.outside, other.outside),
            self.any_missing + other.any_missing,
            _added(self.missing, other.missing),
        )


@dataclass
class ScoringCounts:
    """Numbers of events. The field names are stored in the record that `--resume` reads."""

    events: int = 0
    selected: int | None = None  # None without a selection
    selected_objects: bool = False  # whether `selected` counts objects, not events
    invalid: dict[str, int] = field(default_factory=dict)  # with invalid arithmetic, by expression
    resized: dict[str, int] = field(default_factory=dict)  # with a list unlike its origin in length
    models: dict[str, ModelCounts] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Any) -> "ScoringCounts":
        counts = cls(**stored)
        counts.models = {name: ModelCounts(**fields) for name, fields in stored["models"].items()}
        return counts

    def __add__(self, other: "ScoringCounts") -> "ScoringCounts":
        selected = [count for count in (self.selected, other.selected) if count is not None]
        none = ModelCounts()
        return ScoringCounts(
            self.events + other.events,
            sum(selected) if selected else None,
            self.selected_objects or other.selected_objects,
            _added(self.invalid, other.invalid),
            _added(self.resized, other.resized),
            {
                name: self.models.get(name, none) + other.models.get(name, none)
                for name in self.models | other.models
            },
        )

    def messages(self, models: dict[str, Model]) -> list[str]:
        on_inputs, on_scores = [], []
        for name, counts in self.models.items():
            subject = f"For {name!r}: " if len(models) > 1 else ""
            rows = "objects" if models[name].inputs.rows else "events"
            if counts.any_outside:
                on_inputs.append(
                    f"{subject}{_percent(counts.any_outside, counts.rows)} of the {rows} have an "
                    f"input outside the training range: {_by_name(counts.outside, counts.rows)}."
                )
            if counts.any_missing:
                on_inputs.append(_missing_message(subject, rows, counts, models[name]))
            if counts.unscored:
                on_scores.append(f"{subject}The score of {counts.unscored:,} of the {rows} is NaN.")
        if self.invalid:
            invalid = _by_name(self.invalid, self.events)
            on_inputs.append(f"Arithmetic was invalid in {invalid} of the events.")
        if self.selected is None:
            return [*on_inputs, *on_scores]
        rows = "objects" if self.selected_objects else "events"
        selection = f"The selection took {self.selected:,} {rows}; the others have NaN."
        return [selection, *on_inputs, *on_scores]


def _missing_message(subject: str, rows: str, counts: ModelCounts, model: Model) -> str:
    share = f"{counts.any_missing:,} of the {counts.rows:,} {rows}"
    if model.saw_missing is None:
        return (
            f"Warning: {subject}{share} have a missing input: {_by_name(counts.missing)}. "
            "The model does not record whether its training had any. If not, distrust their scores."
        )
    return (
        f"Warning: {subject}{share} lack an input that was never missing in training: "
        f"{_by_name(counts.missing)}. Do not trust their scores; --selection can leave them out."
    )


def _added(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return dict(Counter(first) + Counter(second))


def _percent(count: int, total: int) -> str:
    return f"{np.format_float_positional(100 * count / total, 3, False, False, '-')}%"


def _by_name(counts: dict[str, int], total: int | None = None) -> str:
    """The largest counts, as percentages if there is a total."""
    worst = Counter(counts).most_common(_MAX_NAMES_SHOWN)
    rest = f" and {len(counts) - len(worst)} more" if len(counts) > len(worst) else ""
    shown = (f"{name} ({_percent(n, total) if total else format(n, ',')})" for name, n in worst)
    return ", ".join(shown) + rest


def count_rows(model: Model, x: Float32, scores: Array) -> ModelCounts:
    unscored = np.isnan(scores).any(axis=1, keepdims=True)
    counts = ModelCounts(len(x), int(unscored.sum()))
    if model.ranges is not None:
        low, high = np.array(model.ranges, np.float32)
        ends = np.cumsum([np.prod(model.inputs.shapes.get(name, 1)) for name in model.features])
        ends = ends.astype(np.int64)
        x = np.ascontiguousarray(x)
        parts = over_rows(lambda rows: _count_outside(x[rows], low, high, ends), len(x), 16384)
        *per_feature, counts.any_outside = np.sum(parts, axis=0).tolist()
        counts.outside = {name: n for name, n in zip(model.features, per_feature, strict=True) if n}
    if np.isnan(x.min()):
        missing = np.isnan(x)
        # Where the training is unknown, a score of NaN is warning enough.
        missing &= ~unscored if model.saw_missing is None else ~model.saw_missing
        counts.any_missing = int(missing.any(axis=1).sum())
        for name, span in model.inputs.spans.items() if counts.any_missing else ():
            if n_missing := int(missing[:, span].any(axis=1).sum()):
                counts.missing[name] = n_missing
    return counts


@kernel
def _count_outside(x: Float32, low: Float32, high: Float32, ends: Int64) -> Int64:
    """Count the events that lie outside the training range.

    Parameters
    ----------
    x : ndarray of shape (n_events, n_columns)
    low, high : ndarray of shape (n_columns,)
        The training range of each column.
    ends : ndarray of shape (n_features,)
        One past the last column of each feature. An image is one feature with many columns.

    Returns
    -------
    ndarray of shape (n_features + 1,)
        The count for each feature, and last the count of events with any feature outside.
    """
    counts = np.zeros(len(ends) + 1, np.int64)
    for row in range(len(x)):
        event, n_outside = x[row], 0
        for j in range(len(event)):
            n_outside += (event[j] < low[j]) | (event[j] > high[j])
        if n_outside:
            counts[-1] += 1
            start = 0
            for feature, end in enumerate(ends):
                outside = False
                for j in range(start, end):
                    outside |= (event[j] < low[j]) | (event[j] > high[j])
                counts[feature] += outside
                start = end
    return counts
