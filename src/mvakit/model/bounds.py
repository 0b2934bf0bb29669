"""Proven bounds on a model's scores, when each feature may be shifted by a limited amount."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error, check_choice
from mvakit.folds import fold_of
from mvakit.model.contents import ModelContents
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.bounds.box import Box, hull
from mvakit.predictors.bounds.rules import bounds

_BLOCK_EVENTS = 4096


def shifts_of(given: Any, inputs: Inputs, n_events: int) -> Float64:
    """The shift of each event and input. Features of text cannot be shifted."""
    if isinstance(given, Mapping):
        for name in given:
            check_choice("A feature in shift", name, inputs.features)
        given = [given.get(name, 0.0) for name in inputs.features]
    try:
        shift = np.asarray(given, np.float64)
        if shift.shape == (len(inputs.features),):
            shift = shift.repeat([span.stop - span.start for span in inputs.spans.values()])
        shift = np.array(np.broadcast_to(shift, (n_events, inputs.width)))
    except (TypeError, ValueError):
        raise Error(
            f"shift must be a number, one for each of the {len(inputs.features)} features, a dict "
            "by feature, or an array of events by features."
        ) from None
    if not (np.isfinite(shift) & (shift >= 0)).all():
        raise Error("Each shift must be a finite number, and not negative.")
    for name in inputs.categories:
        shift[:, inputs.spans[name]] = 0
    return shift * inputs.column_shifts[1]


def model_bounds(
    model: ModelContents, x: Float32, shift: Float64, ids: Array | None
) -> tuple[Float64, Float64]:
    """Events by outputs. Without ids, the bounds hold for every fold's predictor."""
    low, high = np.empty((2, len(x), model.n_outputs))
    folds = None if ids is None else fold_of(ids, len(model.predictors))
    groups: list[tuple[Array, tuple[Predictor, ...]]] = [(np.arange(len(x)), model.predictors)]
    if folds is not None:
        groups = [(np.flatnonzero(folds == k), (p,)) for k, p in enumerate(model.predictors)]
    with np.errstate(all="ignore"):
        for chosen, predictors in groups:
            for rows in np.array_split(chosen, len(chosen) // _BLOCK_EVENTS + 1):
                box = _box_around(x[rows], shift[rows], model.inputs.missing)
                low[rows], high[rows], _ = hull([bounds(p, box) for p in predictors])
    return low, high


def _box_around(x: Float32, shift: Float64, marks: tuple[float, ...]) -> Box:
    # The value that was rounded to x may lie up to a float32 step away from it.
    reach = np.where(shift > 0, shift + np.nan_to_num(np.spacing(np.abs(x))), 0)
    box = Box(x - reach, x + reach, np.isnan(x)).as_float32()
    on_a_mark = [(box.low <= np.float32(mark)) & (np.float32(mark) <= box.high) for mark in marks]
    return box._replace(maybe_missing=np.logical_or.reduce([box.maybe_missing, *on_a_mark]))
