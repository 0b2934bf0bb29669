"""The key `construct`: what it refuses, its search, and what the run records of it."""

from collections.abc import Sequence

import numpy as np

from mvakit.analysis.config.methods import ConstructSettings
from mvakit.analysis.training.estimators import Trainable
from mvakit.arrays import Float32, Float64
from mvakit.errors import Error
from mvakit.methods.construction.columns import computing, likeness
from mvakit.methods.construction.search import construct_features
from mvakit.methods.data import TrainingSet
from mvakit.methods.linear.base import LinearModel
from mvakit.model.inputs import Inputs
from mvakit.records.training import ConstructedFeature, ConstructionGain, ConstructionRecord
from mvakit.stats.metrics import Metric
from mvakit.stats.weighted import error_of

_SAME_FEATURE = 0.9  # the rank correlation above which two folds agree
_SHORTEST_WAVEFORM = 8


def series_of(inputs: Inputs) -> dict[str, range]:
    """The columns of each waveform. A shorter array is rather a vector of separate numbers."""
    return {
        inputs.written(name): range(inputs.spans[name].start, inputs.spans[name].stop)
        for name, shape in inputs.shapes.items()
        if len(shape) == 1 and shape[0] >= _SHORTEST_WAVEFORM
    }


def check_construction(estimator: Trainable, inputs: Inputs, keeps_shapes: bool) -> None:
    has_numbers = not keeps_shapes or any(name not in inputs.shapes for name in inputs.features)
    if not (has_numbers or series_of(inputs)):
        raise Error(
            "construct combines single numbers and waveforms, and this method has only images "
            "or collections. Add such features, or remove construct."
        )
    options = estimator.get_params()
    if options.get("monotonic_cst") is not None:
        raise Error("A constructed feature could break monotonic_cst. Remove one of the two.")
    if options.get("categorical_features") is not None:
        raise Error("With construct, list categorical_features under the key categorical instead.")


def construct_for(
    estimator: Trainable, asked: ConstructSettings, data: TrainingSet, seed: int
) -> tuple[ConstructedFeature, ...]:
    """The search never sees `data.validation`, so blends and intervals can still rely on it."""
    if data.validation is not None:
        data = data.take(~data.validation)
    linear = isinstance(estimator, LinearModel)
    return construct_features(data, asked.n_features, asked.generations, linear, seed % 2**32)


def held_out_gain(
    before: Float64, after: Float64, held_out: TrainingSet, metric: Metric
) -> ConstructionGain:
    """From the scores without and with the new features. Of several targets, the first."""
    y = held_out.y.reshape(len(held_out), -1)[:, 0]
    (old, old_terms), (new, new_terms) = (
        metric.event_terms(y, scores, held_out.w) for scores in (before, after)
    )
    error = error_of(new_terms - old_terms)
    return {"metric": metric.name, "before": old, "after": new, "error": error}


def construction_record(
    folds: Sequence[list[ConstructedFeature]], x: Float32, gain: ConstructionGain | None
) -> ConstructionRecord:
    """Folds may write one quantity in different ways, so their features are compared on `x`."""
    fold_of = np.repeat(np.arange(len(folds)), [len(features) for features in folds])
    counts = np.empty(0, int)
    if formulas := [feature["formula"] for features in folds for feature in features]:
        alike = likeness(computing(formulas, x.shape[1]).score(x)) > _SAME_FEATURE
        alike |= np.equal.outer(formulas, formulas)
        counts = np.array([len(set(fold_of[row])) for row in alike])
    record: ConstructionRecord = {
        "folds": list(folds),
        "agreement": [counts[fold_of == fold].tolist() for fold in range(len(folds))],
    }
    if gain:
        record["held_out"] = gain
    return record
