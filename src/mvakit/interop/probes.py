"""Probe events: the inputs on which an export is most likely to differ from its model."""

from collections.abc import Iterator

import numpy as np

from mvakit.arrays import Array, Float32, Int64
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.binarised import Binarised
from mvakit.predictors.boxes import Boxes
from mvakit.predictors.compose import Chain
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.forest import Forest
from mvakit.predictors.transforms import Columns, Fill, Indicators, Interpolate

# Limits for each group of probe events.
_MAX_EVENTS = 1024
_MAX_VALUES = 1 << 18
_TYPICAL_EVENTS = 64
_HUGE = 1e20
# Column indices, and for each a value at which the score may jump or bend.
CutPoints = tuple[Array, Array]


def probe_events(model: Model) -> Float32:
    """Events of shape (n_events, n_values) on which to compare an export with the model.

    They are typical events, events with special values (NaN, infinity, zero or a missing-value
    mark), and events with values on a cut or one float32 step away from it.
    """
    rng, width = np.random.default_rng(0), model.inputs.width
    count = min(_MAX_EVENTS, max(_MAX_VALUES // width, 16))
    columns, values = _model_cuts(model)
    typical = _typical_events(model, rng, columns, values, min(count, _TYPICAL_EVENTS))
    one_special, one_cut, filler = typical[rng.integers(len(typical), size=(3, count))]
    rows = np.arange(count)

    specials = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, *model.inputs.missing], np.float32)
    cases = rng.permutation(width * len(specials))[rows % (width * len(specials))]
    one_special[rows, cases % width] = specials[cases // width]
    all_special = np.repeat(specials[:, None], width, axis=1)
    if not len(columns):
        return np.vstack([typical, one_special, all_special])

    chosen = np.resize(rng.permutation(len(columns))[: count // 3].repeat(3), count)
    one_cut[rows, columns[chosen]] = _next_float(values[chosen], rows % 3 - 1)
    near_cuts = _next_float(
        _move_onto_cuts(rng, columns, values, filler), rng.integers(-1, 2, filler.shape)
    )
    filler[: count // 4] = rng.choice(specials, (count // 4, width))
    many_cuts = np.where(rng.random(near_cuts.shape) < 0.85, near_cuts, filler)
    return np.vstack([typical, one_special, all_special, one_cut, many_cuts])


def probe_ids(count: int) -> Int64:
    """Event ids of both signs and of many sizes, some too large to be exact in float64."""
    return np.random.default_rng(0).integers(-(2**63), 2**63, count) >> (np.arange(count) % 7 * 10)


def _typical_events(
    model: Model, rng: np.random.Generator, columns: Array, values: Float32, count: int
) -> Float32:
    """Made-up events within the training ranges. In half of them the values lie on cuts."""
    shape = count, model.inputs.width
    events = rng.normal(size=shape).astype(np.float32)
    if model.ranges is not None:
        low, high = np.clip(model.ranges.astype(np.float64), -_HUGE, _HUGE)
        # A range with a long tail is mostly empty, and its events lie towards zero.
        start = np.clip(0, low, high)
        events = start + (low + (high - low) * rng.random(shape) - start) * rng.random(shape) ** 2
        events = events.astype(np.float32)
    if len(columns):
        events[::2] = _move_onto_cuts(rng, columns, values, events[::2])
    for name, collection in model.inputs.collections.items():
        n_slots, n_values = collection.shape
        padding = np.arange(n_slots * n_values) // n_values >= rng.integers(
            n_slots + 1, size=(count, 1)
        )
        events[:, model.inputs.spans[name]][padding] = np.nan
    return events


def _move_onto_cuts(
    rng: np.random.Generator, columns: Array, values: Float32, events: Float32
) -> Float32:
    """Replace each value by a random cut of its column, where the column has any."""
    starts = np.searchsorted(columns, np.arange(events.shape[1] + 1))
    sizes = np.diff(starts)
    picks = starts[:-1] + (rng.random(events.shape) * sizes).astype(np.int64)
    return np.where(sizes > 0, values.take(picks, mode="clip"), events)


def _next_float(values: Float32, step: Array) -> Float32:
    """The float32 below, at or above each value, for a `step` of -1, 0 or 1."""
    towards = np.where(step > 0, np.inf, -np.inf).astype(np.float32)
    return np.where(step == 0, values, np.nextafter(values, towards))


def _model_cuts(model: Model) -> CutPoints:
    """All the cuts, sorted by column. Huge ones are left out: they only make sums overflow."""
    inputs = np.arange(model.inputs.width)
    marks = inputs.repeat(len(model.inputs.missing)), np.tile(model.inputs.missing, len(inputs))
    found = [marks, *(cuts for part in model.predictors for cuts in _nested_cuts(part, inputs))]
    columns, values = map(np.concatenate, zip(*found, strict=True))
    kept = np.flatnonzero((columns >= 0) & (abs(values) < _HUGE))
    kept = kept[np.argsort(columns[kept], kind="stable")]
    return columns[kept], values[kept].astype(np.float32)


def _nested_cuts(part: Predictor, inputs: Array) -> Iterator[CutPoints]:
    """The cuts of this predictor and of those inside it, on the model's columns.

    `inputs[j]` is the model's column for the predictor's input j, or -1 if a transformation has
    changed it.
    """
    for columns, values in _own_cuts(part):
        yield inputs[columns], values
    if isinstance(part, Chain):
        for step in part.steps:
            yield from _nested_cuts(step, inputs)
            inputs = _columns_after(step, inputs)
        return
    for value in part.stored().values():
        for inner in value if isinstance(value, tuple) else (value,):
            if isinstance(inner, Predictor):
                yield from _nested_cuts(inner, inputs[: inner.n_inputs])


def _columns_after(step: Predictor, inputs: Array) -> Array:
    """For each output of `step`, the model's column that it copies, or else -1."""
    match step:
        case Columns():
            kept = inputs[step.columns]
        case Indicators():
            kept = inputs[step.kept]
        case _:
            kept = inputs if isinstance(step, Fill) else inputs[:0]
    return np.pad(kept, (0, step.n_outputs - len(kept)), constant_values=-1)


def _own_cuts(part: Predictor) -> Iterator[CutPoints]:
    match part:
        case Forest():
            yield part.feature[part.feature >= 0], part.threshold[part.feature >= 0]
            for node in np.flatnonzero(part.special >= 0):
                terms = part.terms_of(part.special[node])
                yield np.full(len(terms), part.feature[node]), terms
        case Boxes():
            for bounds in (part.lower, part.upper):
                yield np.tile(np.arange(part.n_inputs), len(bounds)), bounds.ravel()
        case Binarised():
            yield part.columns, part.cuts
        case Indicators():
            yield part.columns, part.values
        case Interpolate():
            yield np.arange(part.n_inputs).repeat(np.diff(part.starts)), part.knots
        case Decorrelate():
            yield np.full(len(part.knots), part.n_inputs - 1), part.knots
