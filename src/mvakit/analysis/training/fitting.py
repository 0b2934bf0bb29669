"""Training one method on one fold. This job may run on a Dask worker."""

import time
from dataclasses import dataclass, replace
from typing import Protocol, TypedDict, runtime_checkable

import numpy as np

from mvakit.analysis.config.values import Options
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.findings import as_json
from mvakit.analysis.training.calibration import calibrated
from mvakit.analysis.training.construction import construct_for, held_out_gain, series_of
from mvakit.analysis.training.decorrelation import check_enough, decorrelated
from mvakit.analysis.training.intervals import with_intervals
from mvakit.analysis.training.pipeline import (
    FittedPipeline,
    SuspectRows,
    find_suspects,
    fit_pipeline,
)
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.training.tuning import search
from mvakit.analysis.training.unlabelled import TriedPipeline, fit_method, usable_rows
from mvakit.arrays import Bool, Float64, Int64
from mvakit.errors import located
from mvakit.methods.construction.columns import extended
from mvakit.methods.data import TrainingSet, check_totals
from mvakit.model.contents import TreeGrowth
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.transforms import Columns
from mvakit.records.details import Details
from mvakit.records.training import (
    ConstructedFeature,
    ConstructionGain,
    SelectionCurve,
    TuningRecord,
    UnlabelledTrial,
)
from mvakit.stats.events import select
from mvakit.stats.metrics import Metric

_CALIBRATION_SHARE, _DECORRELATION_SHARE = 0.2, 1 / 3  # of the training events
_INNER_VALIDATION_SHARE = 0.12  # of the events that are left when those are set aside
_CURVE_POINTS = 7


class FoldRecord(TypedDict, total=False):
    """What happened in a fit."""

    seconds: float
    tuning: TuningRecord
    selected: list[str]  # the features that a selector chose, best first
    constructed: list[ConstructedFeature]
    unlabelled: list[UnlabelledTrial]
    members: dict[str, float]  # of `optimal`: the weight of each classifier that it builds on
    # Only for the first fold:
    construction_gain: ConstructionGain
    columns: list[str]  # as the estimator saw them
    details: Details
    suspects: SuspectRows
    candidates: list[str]  # the features that the selector chose from
    curve: SelectionCurve


@dataclass(frozen=True)
class FoldFit:
    predictor: Predictor  # takes `recipe.input_features`
    validation_scores: Float64  # of the shared validation events; empty unless a blend needs them
    record: FoldRecord
    growth: TreeGrowth | None = None  # of the first fold's Hoeffding tree


@runtime_checkable
class LearnsOn(Protocol):
    """An estimator whose saved model can go on learning."""

    def _growth(self) -> TreeGrowth: ...


@runtime_checkable
class FitsItself(Protocol):
    """A task whose predictors hold more than the method. It calls `fit_fold` as another task."""

    def fit_fold(self, events: Dataset, recipe: Recipe, plan: FoldPlan, fold: int) -> FoldFit: ...


def training_set(events: Dataset, recipe: Recipe, rows: Int64, task: Learning) -> TrainingSet:
    """These events as the method takes them: with its features, and weighted for training."""
    inputs = events.inputs.with_features(recipe.features)
    keeps_shapes = recipe.estimator._takes_arrays or recipe.estimator._takes_collections
    names = tuple(n if n in inputs.shapes else inputs.written(n) for n in recipe.features)
    classes, y = task.learned_classes(events), task.training_targets(events.y[rows])
    weight = events.training_weight[rows]
    if recipe.negative_weights != "subtract":
        weight = np.abs(weight) if recipe.negative_weights == "absolute" else np.maximum(weight, 0)
    return TrainingSet(
        events.matrix(recipe.features, rows),
        y,
        task.training_weights(y, weight, len(classes)),
        classes,
        features=names if keeps_shapes else inputs.column_names,
        shapes=inputs.shapes if keeps_shapes else {},
        categorical=tuple(
            inputs.spans[name].start for name in recipe.features if name in events.categorical
        ),
        collections=inputs.collections,
        series=series_of(inputs),
    )


def select_inputs(inputs: Inputs, features: tuple[str, ...], predictor: Predictor) -> Predictor:
    """Wrap a predictor of some features, so that it takes all the inputs."""
    if features == inputs.features:
        return predictor
    return chain(Columns(inputs.width, inputs.columns_of(features)), predictor)


def fit_fold(
    events: Dataset,
    recipe: Recipe,
    plan: FoldPlan,
    fold: int,
    blended: bool,
    unlabelled: Dataset | None = None,
) -> FoldFit:
    if isinstance(plan.task, FitsItself):
        return plan.task.fit_fold(events, recipe, plan, fold)
    with located(f"Method {recipe.name!r}, fold {fold}"):
        start = time.perf_counter()
        rows = plan.training_rows(events, fold)
        validation = plan.validation(events, rows, fold)
        data = replace(training_set(events, recipe, rows, plan.task), validation=validation)
        recipe = recipe.in_fold(fold).seeded(plan.rule.seed + fold)
        record: FoldRecord = {}
        if recipe.given.construct:
            record["constructed"] = list(
                found := _construct(events, recipe, plan, fold, rows, data)
            )
            recipe = replace(recipe, constructed=found)
        if recipe.tune:
            record["tuning"] = _tune(events, recipe, plan, fold, rows, data)
            recipe = recipe.with_options(**record["tuning"]["chosen"])
        if unlabelled is not None:
            usable = usable_rows(unlabelled, events, recipe, fold)
            recipe = replace(recipe, unlabelled=training_set(unlabelled, recipe, usable, plan.task))
        draws = plan.validation_draws(events, rows, fold)
        before_validation: Predictor | None
        if recipe.decorrelate or recipe.calibrate:
            pipeline, predictor = _fit_with_postprocessing(events, recipe, plan, fold, rows, data)
            before_validation = predictor
        else:
            pipeline = fit_method(recipe, data, draws)
            predictor, before_validation = pipeline.predictor, pipeline.before_validation
        record["seconds"] = time.perf_counter() - start
        scores = np.empty((0, predictor.n_outputs))
        if blended or recipe.interval:
            if before_validation is None:
                others = ~validation
                before_validation = fit_method(recipe, data.take(others), draws[others]).predictor
            if blended:
                scores = before_validation.score(data.x[validation])
            if recipe.interval:
                # The coverage holds for the physical weights, whatever the method trained on.
                physical = replace(data, w=events.weight[rows])
                unseen = _cross_fitted(recipe, data, draws)
                unseen[validation] = before_validation.score(data.x[validation])
                seed = plan.rule.seed + fold
                lateness = draws if plan.blocks and plan.blocks.stretches else None
                predictor = with_intervals(
                    predictor, unseen, physical, recipe.interval, seed, lateness
                )
        candidates = extended(data.take([0]), recipe.constructed).features
        record["selected"] = [candidates[j] for j in pipeline.selected]
        if isinstance(pipeline, TriedPipeline):
            record["unlabelled"] = pipeline.trials
        if fold == 0:
            tested = plan.held_out_rows(events, 0)
            held_out = training_set(events, recipe, tested, plan.task)
            cluster = select(events.cluster, tested[held_out.w != 0])
            record |= _for_the_report(
                recipe, pipeline, data, held_out, cluster, plan.task.metric(events)
            )
            if suspects := find_suspects(pipeline, data, rows):
                record["suspects"] = suspects
        growth, is_plain = None, not (recipe.decorrelate or recipe.calibrate)
        if fold == 0 and is_plain and isinstance(pipeline.estimator, LearnsOn):
            growth = replace(pipeline.estimator._growth(), front=pipeline.preprocessing)
        return FoldFit(predictor, scores, as_json(record), growth)


def _construct(
    events: Dataset, recipe: Recipe, plan: FoldPlan, fold: int, rows: Int64, data: TrainingSet
) -> tuple[ConstructedFeature, ...]:
    """One search serves all fits of the fold, so it leaves out every event that they set aside."""
    if recipe.decorrelate or recipe.calibrate:
        share = _postprocessing_share(recipe, plan, len(rows))
        data = replace(data, validation=plan.validation_draws(events, rows, fold) < share)
    assert recipe.given.construct
    return construct_for(recipe.estimator, recipe.given.construct, data, plan.rule.seed + fold)


def _cross_fitted(recipe: Recipe, data: TrainingSet, draws: Float64) -> Float64:
    """Scores from two halves of the events beyond the validation ones, each scoring the other."""
    assert data.validation is not None
    upper = draws > np.median(draws[~data.validation])
    scores = np.zeros((len(data), data.y[0].size))
    for half, other in ((upper, ~upper), (~upper, upper)):
        rows = half & ~data.validation
        predictor = fit_method(recipe, data.take(rows), draws[rows]).predictor
        scores[other] = predictor.score(data.x[other])
    return scores


def _set_aside(data: TrainingSet, draws: Float64, share: float) -> tuple[TrainingSet, Bool]:
    """The remaining events, with a validation split of their own, and a mask of those set aside."""
    aside = draws < share
    validation = draws[~aside] < share + (1 - share) * _INNER_VALIDATION_SHARE
    return replace(data.take(~aside), validation=validation), aside


def _tune(
    events: Dataset, recipe: Recipe, plan: FoldPlan, fold: int, rows: Int64, data: TrainingSet
) -> TuningRecord:
    draws = plan.validation_draws(events, rows, fold)
    training_part, aside = _set_aside(data, draws, plan.validation_share(len(data)))
    validation_set, metric = data.take(aside), plan.task.metric(events)

    def loss(options: Options) -> float:
        predictor = fit_pipeline(recipe.with_options(**options), training_part).predictor
        scores = predictor.score(validation_set.x)
        return metric.as_loss(metric.estimate(validation_set.y, scores, validation_set.w).value)

    assert recipe.tune
    return search(loss, recipe.tune, plan.rule.seed + fold)


def _postprocessing_share(recipe: Recipe, plan: FoldPlan, n_training: int) -> float:
    share = _DECORRELATION_SHARE if recipe.decorrelate else _CALIBRATION_SHARE
    return max(share, plan.validation_share(n_training))


def check_postprocessing(events: Dataset, recipe: Recipe, plan: FoldPlan, fold: int) -> None:
    """Refuse a calibration or decorrelation for which this fold has too few events."""
    rows = plan.training_rows(events, fold)
    share = _postprocessing_share(recipe, plan, len(rows))
    rows = rows[plan.validation_draws(events, rows, fold) < share]
    y, weight = events.y[rows], events.weight[rows]
    with located(f"Among the events that fold {fold} sets aside to fit the map"):
        check_totals(y, weight, plan.task.learned_classes(events))
        for label, names in recipe.decorrelate.by_class.items() if recipe.decorrelate else ():
            for values in events.matrix(tuple(names), rows).T:
                check_enough(weight[np.isfinite(values) & (y == label)], label)


def _fit_with_postprocessing(
    events: Dataset, recipe: Recipe, plan: FoldPlan, fold: int, rows: Int64, data: TrainingSet
) -> tuple[FittedPipeline, Predictor]:
    """Train on some events, and fit the calibration or decorrelation on the others."""
    share = _postprocessing_share(recipe, plan, len(rows))
    draws = plan.validation_draws(events, rows, fold)
    training_part, aside = _set_aside(data, draws, share)
    pipeline = fit_method(recipe, training_part, draws[~aside])
    # These fits use the signed weights, even if the method ignored the signs.
    x, y = data.x[aside], data.y[aside]
    weight = plan.task.training_weights(y, events.weight[rows[aside]], data.n_classes)
    predictor = pipeline.predictor
    if recipe.decorrelate:
        y, names = y.astype(np.int32), recipe.decorrelate.variables
        flat = {k: list(map(names.index, own)) for k, own in recipe.decorrelate.by_class.items()}
        with_variables = np.hstack([x, events.matrix(names, rows[aside])])
        predictor = decorrelated(predictor, with_variables, y, weight, flat)
        x = events.matrix(recipe.input_features, rows[aside])
        if x.shape != with_variables.shape:  # a variable is a feature too
            inputs = events.inputs.with_features(recipe.input_features)
            predictor = chain(
                Columns(inputs.width, inputs.columns_of(recipe.features + names)), predictor
            )
    return pipeline, calibrated(predictor, x, y, weight) if recipe.calibrate else predictor


def _for_the_report(
    recipe: Recipe,
    pipeline: FittedPipeline,
    data: TrainingSet,
    held_out: TrainingSet,
    cluster: Int64 | None,
    metric: Metric,
) -> FoldRecord:
    record: FoldRecord = {"columns": list(pipeline.estimator_inputs.features), "details": {}}
    totals = (
        np.bincount(held_out.y, held_out.w, data.n_classes) if data.classes else held_out.w.sum()
    )
    if np.all(totals > 0):
        held_out = held_out.normalised()
        record["details"] = pipeline.details(held_out)
        if constructed := recipe.constructed:
            alone = fit_pipeline(recipe, data) if recipe.unlabelled else pipeline
            recipe = replace(recipe, constructed=())
            before, after = (
                fit.predictor.score(held_out.x) for fit in (fit_pipeline(recipe, data), alone)
            )
            record["construction_gain"] = held_out_gain(before, after, held_out, metric)
            data, held_out = extended(data, constructed), extended(held_out, constructed)
        if pipeline.selected:
            record["candidates"] = list(data.features)
            record["curve"] = _selection_curve(
                recipe, pipeline.selected, data, held_out, cluster, metric
            )
    return record


def _selection_curve(
    recipe: Recipe,
    selected: tuple[int, ...],
    data: TrainingSet,
    held_out: TrainingSet,
    cluster: Int64 | None,
    metric: Metric,
) -> SelectionCurve:
    """The metric against the number of selected features that the method is given."""
    sizes = np.unique(np.geomspace(1, len(selected), _CURVE_POINTS).round().astype(int))
    without_selector, estimates = replace(recipe, selector=None), []
    for size in sizes:
        predictor = fit_pipeline(without_selector, data.select_columns(selected[:size])).predictor
        scores = predictor.score(held_out.x.take(selected[:size], axis=1))
        estimates.append(metric.estimate(held_out.y, scores, held_out.w, cluster))
    values, errors = np.transpose(estimates)
    return {"n_features": sizes, "value": values, "error": errors, "metric": metric.name}
