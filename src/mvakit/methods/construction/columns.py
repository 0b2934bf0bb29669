"""Constructed features as further columns, for training and in a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvakit.arrays import Float32, Float64
from mvakit.methods.data import TrainingSet
from mvakit.model.formula import Formula
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, chain
from mvakit.predictors.transforms import Columns, Fill, Scale
from mvakit.records.training import ConstructedFeature
from mvakit.stats.weighted import mid_ranks


def computing(formulas: Sequence[str], width: int) -> Predictor:
    """The formulas' values as float32. One that is not finite is missing."""
    count = len(formulas)
    return chain(
        Beside(tuple(Formula(width, formula) for formula in formulas)),
        Scale(np.zeros(count), np.ones(count)),
        Fill(np.full(count, np.nan, np.float32), np.empty(0, np.int32)),
    )


def appending(features: Sequence[ConstructedFeature], width: int) -> Predictor:
    """Its inputs as they are, and then these features."""
    formulas = [feature["formula"] for feature in features]
    return Beside((Columns(width, np.arange(width, dtype=np.int32)), computing(formulas, width)))


def extended(data: TrainingSet, features: Sequence[ConstructedFeature] | None) -> TrainingSet:
    if not features:
        return data
    names = (*data.features, *(feature["expression"] for feature in features))
    return replace(data, x=appending(features, data.x.shape[1]).score(data.x), features=names)


def likeness(columns: Float32) -> Float64:
    """The size of the rank correlation of each pair. Missing values take the middle rank."""
    ranks = np.column_stack([mid_ranks(column) for column in columns.T])
    centred = np.nan_to_num(ranks - np.isfinite(ranks).sum(axis=0) / 2)
    centred /= np.sqrt(np.sum(centred**2, axis=0)) + 1e-300
    return np.abs(np.einsum("ni,nj->ij", centred, centred))
