"""Construction, selection, one-hot encoding, transformations and the estimator, fitted in turn."""

from dataclasses import dataclass, replace
from typing import Protocol, TypedDict, runtime_checkable

import numpy as np
from sklearn.base import clone

from mvakit import limits
from mvakit.analysis.data.columns import OBJECT_INDEX
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.training.cameras import as_images
from mvakit.analysis.training.construction import construct_for
from mvakit.analysis.training.estimators import Trainable
from mvakit.analysis.training.recipes import Recipe
from mvakit.arrays import Int64
from mvakit.methods.construction.columns import appending, extended
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.ports import with_scaling_in_ports
from mvakit.methods.nmf import components_of
from mvakit.methods.selection.distrust import selected_columns
from mvakit.methods.targets import OneForEachTarget
from mvakit.methods.transformations import fit_transformations
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.dense import Dense
from mvakit.predictors.transforms import Columns, Indicators
from mvakit.records.details import Details
from mvakit.records.networks import SuspiciousEvent, SuspiciousEvents


@dataclass(frozen=True)
class FittedPipeline:
    preprocessing: tuple[Predictor, ...]
    estimator: Trainable  # fitted
    estimator_inputs: TrainingSet  # the names and kinds of its columns, without events
    selected: tuple[int, ...]  # columns, best first; empty without a selector

    @property
    def predictor(self) -> Predictor:
        return with_scaling_in_ports(chain(*self.preprocessing, self.estimator._predictor))

    @property
    def before_validation(self) -> Predictor | None:
        """A predictor that learned nothing from the validation events, if training left one."""
        early = self.estimator._before_validation
        if early is None or self.selected:
            return None
        return with_scaling_in_ports(chain(*self.preprocessing, early))

    def details(self, held_out: TrainingSet) -> Details:
        x = chain(*self.preprocessing).score(held_out.x) if self.preprocessing else held_out.x
        with self.estimator._threads():
            details = self.estimator._details(
                replace(self.estimator_inputs, x=x, y=held_out.y, w=held_out.w)
            )
        for part in (part for step in self.preprocessing for part in step.parts()):
            if isinstance(part, Dense):  # of all the steps, only nmf holds a network
                return {**details, "nmf_components": components_of(part)}
        return details


def fit_pipeline(recipe: Recipe, data: TrainingSet) -> FittedPipeline:
    data = data.normalised()
    preprocessing: list[Predictor] = []
    selected: tuple[int, ...] = ()
    constructed = recipe.constructed
    if constructed is None and recipe.given.construct:
        constructed = construct_for(recipe.estimator, recipe.given.construct, data, seed=0)
    if constructed:
        preprocessing.append(appending(constructed, data.x.shape[1]))
        data = extended(data, constructed)
    if recipe.selector is not None:
        selected = selected_columns(recipe.selector, data, *recipe.distrust[:1])
        preprocessing.append(Columns(data.x.shape[1], np.array(selected)))
        data = data.select_columns(selected)
    if data.categorical and (recipe.transform or not recipe.estimator._takes_categories):
        indicators, data = _one_hot(data)
        preprocessing.append(indicators)
    if recipe.transform:
        steps, data = fit_transformations(recipe.transform, data)
        preprocessing += steps
    if recipe.cameras:
        layout, data = as_images(recipe.cameras, data)
        preprocessing += layout
    estimator = clone(recipe.estimator)
    if data.y.ndim > 1 and not estimator._multi_target:
        estimator = OneForEachTarget(estimator)
    estimator._fit_in_analysis(data)
    return FittedPipeline(tuple(preprocessing), estimator, data.take([]), selected)


def _one_hot(data: TrainingSet) -> tuple[Indicators, TrainingSet]:
    """Categorical columns come last as indicators; images keep their place and shape."""
    sizes = [int(np.prod(data.shapes.get(name, ()))) for name in data.features]
    name_at = dict(zip(np.cumsum([0, *sizes[:-1]]).tolist(), data.features, strict=True))
    pairs = []
    for column in data.categorical:
        found = np.unique(data.x[:, column])
        limits.CATEGORIES.check(len(found), f"The feature {name_at[column]!r}")
        pairs += [(column, value) for value in found[~np.isnan(found)]]
    width = data.x.shape[1]
    indicators = Indicators(
        width,
        np.setdiff1d(np.arange(width), data.categorical),
        np.array([column for column, _ in pairs], np.int32),
        np.array([value for _, value in pairs], np.float32),
    )
    names = [name for column, name in name_at.items() if column not in data.categorical]
    names += [f"({name_at[column]} == {value:.9g})" for column, value in pairs]
    coded = replace(data, x=indicators.score(data.x), features=tuple(names), categorical=())
    return indicators, coded


@runtime_checkable
class FindsSuspects(Protocol):
    """What an estimator may offer beyond `Trainable`."""

    def _suspects(self, data: TrainingSet) -> dict[int, float]:
        """Rows of its training events, most suspicious first, with their relative influence."""


class SuspectRows(TypedDict):
    """A kept fit holds rows of the dataset, which stay right when a file is renamed."""

    rows: list[int]
    influence: list[float]
    among: int


def find_suspects(pipeline: FittedPipeline, data: TrainingSet, rows: Int64) -> SuspectRows | None:
    """`data` holds these `rows` of the dataset, as the pipeline was given them."""
    estimator = pipeline.estimator
    if not isinstance(estimator, FindsSuspects):
        return None
    x = chain(*pipeline.preprocessing).score(data.x) if pipeline.preprocessing else data.x
    with estimator._threads():
        found = estimator._suspects(replace(pipeline.estimator_inputs, x=x, y=data.y, w=data.w))
    return {
        "rows": rows[list(found)].tolist(),
        "influence": list(found.values()),
        "among": int((data.w != 0).sum()),
    }


def located_suspects(found: SuspectRows, events: Dataset) -> SuspiciousEvents:
    listed = []
    for row, influence in zip(found["rows"], found["influence"], strict=True):
        event: SuspiciousEvent = {
            "file": events.files[events.file[row]],
            "entry": int(events.entry[row]),
            "sample": events.samples[events.sample[row]],
            "weight": float(events.weight[row]),
            "influence": influence,
        }
        if events.classes:
            event["label"] = events.classes[events.y[row]]
        if OBJECT_INDEX in events.columns:
            event["object"] = int(events.columns[OBJECT_INDEX][row])
        listed.append(event)
    return {"events": listed, "among": found["among"]}
