"""Events on which an export is most likely to go wrong."""

from collections.abc import Iterator

import numpy as np

from mvakit.arrays import Array, Float32, Int64
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.predictors.binarised import Binarised
from mvakit.predictors.boxes import Boxes
from mvakit.predictors.compose import Chain
from mvakit.predictors.flatten import Flatten
from mvakit.predictors.forest import Forest
from mvakit.predictors.indicators import Indicators
from mvakit.predictors.transforms import Columns, Fill, Interpolate

_EVENTS = 1024  # of each sort
_VALUES = 1 << 18
Cuts = tuple[Array, Array]  # columns, and a value in each at which the score may jump or bend


def edge_events(model: Model) -> Float32:
    """Typical events; those with a value that is not a plain number; and those at cuts."""
    rng, width = np.random.default_rng(0), model.inputs.width
    count = min(_EVENTS, max(_VALUES // width, 16))
    columns, values = _cuts_of(model)
    typical = _typical(model, rng, columns, values)
    odd, one_cut, all_cuts = typical[rng.integers(len(typical), size=(3, count))]
    rows = np.arange(count)

    specials = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, *model.inputs.missing], np.float32)
    cases = rng.permutation(width * len(specials))[rows % (width * len(specials))]
    odd[rows, cases % width] = specials[cases // width]
    everywhere = np.repeat(specials[:, None], width, axis=1)
    if not len(columns):
        return np.vstack([typical, odd, everywhere])

    chosen = np.resize(rng.permutation(len(columns))[: count // 3].repeat(3), count)
    one_cut[rows, columns[chosen]] = _stepped(values[chosen], rows % 3 - 1)
    near = _stepped(_draw(rng, columns, values, all_cuts), rng.integers(-1, 2, all_cuts.shape))
    all_cuts[: count // 4] = rng.choice(specials, (count // 4, width))
    mixed = np.where(rng.random(near.shape) < 0.85, near, all_cuts)
    return np.vstack([typical, odd, everywhere, one_cut, mixed])


def edge_ids(count: int) -> Int64:
    """Of both signs, and too long for a float64."""
    return np.random.default_rng(0).integers(-(2**63), 2**63, count) >> (np.arange(count) % 7 * 10)


def _typical(model: Model, rng: np.random.Generator, columns: Array, values: Float32) -> Float32:
    if model.probes is not None and len(model.probes):
        return np.asarray(model.probes, np.float32)
    spread = rng.normal(size=(16, model.inputs.width)).astype(np.float32)
    return _draw(rng, columns, values, spread) if len(columns) else spread


def _draw(rng: np.random.Generator, columns: Array, values: Float32, events: Float32) -> Float32:
    """The events with one of its cuts in each column that has any."""
    starts = np.searchsorted(columns, np.arange(events.shape[1] + 1))
    sizes = np.diff(starts)
    picks = starts[:-1] + (rng.random(events.shape) * sizes).astype(np.int64)
    return np.where(sizes > 0, values.take(picks, mode="clip"), events)


def _stepped(values: Float32, step: Array) -> Float32:
    towards = np.where(step > 0, np.inf, -np.inf).astype(np.float32)
    return np.where(step == 0, values, np.nextafter(values, towards))


def _cuts_of(model: Model) -> Cuts:
    """Sorted by column. Those far out would only test how sums overflow."""
    inputs = np.arange(model.inputs.width)
    marks = inputs.repeat(len(model.inputs.missing)), np.tile(model.inputs.missing, len(inputs))
    found = [marks, *(cuts for part in model.predictors for cuts in _cuts(part, inputs))]
    columns, values = map(np.concatenate, zip(*found, strict=True))
    kept = np.flatnonzero((columns >= 0) & (abs(values) < 1e20))
    kept = kept[np.argsort(columns[kept], kind="stable")]
    return columns[kept], values[kept].astype(np.float32)


def _cuts(part: Predictor, inputs: Array) -> Iterator[Cuts]:
    """`inputs` has the model's column for each of the part's, or -1 after a transformation."""
    for columns, values in _own_cuts(part):
        yield inputs[columns], values
    if isinstance(part, Chain):
        for step in part.steps:
            yield from _cuts(step, inputs)
            inputs = _passed_on(step, inputs)
        return
    for value in part.stored().values():
        for inner in value if isinstance(value, tuple) else (value,):
            if isinstance(inner, Predictor):
                yield from _cuts(inner, inputs[: inner.n_inputs])


def _passed_on(step: Predictor, inputs: Array) -> Array:
    match step:
        case Columns():
            kept = inputs[step.columns]
        case Indicators():
            kept = inputs[step.kept]
        case _:
            kept = inputs if isinstance(step, Fill) else inputs[:0]
    return np.pad(kept, (0, step.n_outputs - len(kept)), constant_values=-1)


def _own_cuts(part: Predictor) -> Iterator[Cuts]:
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
        case Flatten():
            yield np.full(len(part.knots), part.n_inputs - 1), part.knots
