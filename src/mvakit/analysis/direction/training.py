"""Training any regressor on a direction, and the error of each event.

Angular errors have long tails, which would steer a squared loss. So each event is weighted by the
inverse of its distance from a first estimate: one step of Weiszfeld's iteration towards the least
mean distance. Trees then learn how far off the method is, from events that it has not seen.
"""

from dataclasses import replace

import numpy as np

from mvakit.analysis.data.columns import TRAIN_WEIGHT
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.direction.geometry import Disp, Geometry, Sphere, columns
from mvakit.analysis.training.fitting import FoldFit, fit_fold, training_set
from mvakit.analysis.training.pipeline import fit_pipeline
from mvakit.analysis.training.recipes import Recipe
from mvakit.arrays import Bool, Float32, Float64
from mvakit.errors import located
from mvakit.methods.data import TrainingSet
from mvakit.methods.trees.boosting import GradientBoostingRegressor
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, Sum, chain
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns, Interpolate
from mvakit.stats.weighted import bin_index, effective_size, equal_edges, quantiles

CONTAINED = 0.68
_STRENGTHS = np.arange(9) / 4
_CORE = 0.5  # of the median distance: all events within it count about equally
_MOST_BINS, _EVENTS_A_BIN = 10, 400  # of the calibration
_MOST_FOR_ERRORS = 200_000


def fit_direction(
    geometry: Geometry, events: Dataset, recipe: Recipe, plan: FoldPlan, fold: int
) -> FoldFit:
    """`plan` is that of a plain regression."""
    rows = plan.training_rows(events, fold)
    true, weight = events.y[rows], events.weight[rows]
    all_carried = _carried(events, recipe)
    carried = all_carried[rows]
    corrects = isinstance(geometry, Sphere) and bool(recipe.carried)
    # A method that saw where an image lies would learn where the simulated source does.
    learner = replace(recipe, features=recipe.input_features) if corrects else recipe
    learner = replace(learner, carried=())
    learned = replace(events, y=geometry.learned(events.y, all_carried))

    def distances(raw: Float64, strength: float = 1.0, some: Bool | slice = slice(None)) -> Float64:
        scores = geometry.estimator(strength).score(np.hstack([raw, carried[some]]))
        return geometry.distance(true[some], scores)

    def robust(distance: Float64) -> Dataset:
        factors = np.ones(len(events))
        factors[rows] = 1 / np.hypot(distance, _CORE * np.median(distance) or 1.0)
        return learned.with_column(TRAIN_WEIGHT, events.training_weight * factors)

    if corrects:
        learned = robust(uncorrected := distances(np.zeros((len(rows), 3))))
    draws, validation = (
        plan.validation_draws(events, rows, fold),
        plan.validation(events, rows, fold),
    )
    upper = draws > np.median(draws[~validation])
    with located(f"Method {recipe.name!r}, fold {fold}"):
        data = training_set(learned, learner, rows, plan.task)
        unseen = _cross_fitted(
            learner.in_fold(fold).seeded(plan.rule.seed + fold), data, upper, validation
        )
    strength = 1.0
    if corrects:
        core = _CORE * np.median(uncorrected) or 1.0
        losses = [weight @ np.log(np.hypot(distances(unseen, s), core)) for s in _STRENGTHS]
        strength = float(_STRENGTHS[np.argmin(losses)])
    elif not isinstance(geometry, Disp):
        learned = robust(distances(unseen))
    fit = fit_fold(learned, learner, plan, fold, blended=True)

    estimator, n_coordinates = geometry.estimator(strength), len(geometry.coordinates)
    of_halves = estimator.score(np.hstack([unseen, carried]))
    of_whole = estimator.score(np.hstack([fit.validation_scores, carried[validation]]))
    inputs = events.inputs.with_features(recipe.input_features)
    numbers = inputs.columns_of(tuple(n for n in learner.features if n not in inputs.shapes))
    sureness = range(n_coordinates, n_coordinates + 2)
    x = np.hstack([of_halves[:, sureness], events.matrix(inputs.features, rows)[:, numbers]])
    errors = []
    for misses, of_validation in zip(
        geometry.misses(true, carried, of_halves),
        geometry.misses(true[validation], carried[validation], of_whole),
        strict=True,
    ):
        logarithms, floor = _logarithms(misses)
        sizes = TrainingSet(x.astype(np.float32), logarithms, weight, validation=validation)
        whole = replace(sizes.take(validation), y=np.log(np.maximum(of_validation, floor)))
        whole.x[:, :2] = of_whole[:, sureness]
        errors.append(_error_predictor(sizes, whole, upper, plan.rule.seed + fold))

    parts = [chain(Columns(inputs.width, inputs.columns_of(learner.features)), fit.predictor)]
    parts += [Columns(inputs.width, inputs.columns_of(recipe.carried))] if recipe.carried else []
    estimate = chain(Beside(tuple(parts)), estimator)
    further = [Columns(inputs.width, numbers)] if len(numbers) else []
    n_estimated, width = estimate.n_outputs, estimate.n_outputs + len(numbers)
    for_errors = Columns(width, np.r_[sureness, n_estimated:width])
    outputs = [columns(width, range(n_coordinates)), *(chain(for_errors, e) for e in errors)]
    outputs += [columns(width, others)] if (others := range(sureness.stop, n_estimated)) else []
    predictor = chain(Beside((estimate, *further)), Beside(tuple(outputs)))
    return FoldFit(predictor, np.empty((0, predictor.n_outputs)), fit.record)


def _carried(events: Dataset, recipe: Recipe) -> Float32:
    return events.matrix(recipe.carried) if recipe.carried else np.empty((len(events), 0), "f4")


def _cross_fitted(recipe: Recipe, data: TrainingSet, upper: Bool, validation: Bool) -> Float64:
    """Each half of the events scores the other. Neither learns from the validation events."""
    scores = np.zeros(data.y.shape)
    for half in (upper, ~upper):
        predictor = fit_pipeline(recipe, data.take(half & ~validation)).predictor
        scores[~half] = predictor.score(data.x[~half])
    return scores


def _logarithms(misses: Float64) -> tuple[Float64, float]:
    """With a floor, so that the few events that happen to be hit exactly do not count."""
    floor = max(0.1 * float(np.median(misses)), 1e-12)
    return np.log(np.maximum(misses, floor)), floor


def _error_predictor(data: TrainingSet, whole: TrainingSet, upper: Bool, seed: int) -> Predictor:
    """Of the distance within which `CONTAINED` of the events lie. `data.y` is its logarithm.

    Each half of the events learns the mean, and is calibrated on the other half. The distances are
    those of methods that learned from half the events. `whole` has the validation events again,
    with the whole method's distances, and so tells what that gains.
    """
    halves, unseen = [], np.zeros(len(data))
    for half in (upper, ~upper):
        trees = GradientBoostingRegressor(
            loss="huber", max_depth=3, min_samples_leaf=20, random_state=seed % 2**32
        )
        some = data.take(np.flatnonzero(half)[:: 1 + half.sum() // _MOST_FOR_ERRORS])
        halves.append(trees._fit(replace(some, w=np.abs(some.w)))._predictor)
        unseen[~half] = halves[-1].score(data.x[~half])[:, 0]
    n_bins = int(np.clip(effective_size(data.w) // _EVENTS_A_BIN, 1, _MOST_BINS))
    index = bin_index(unseen, equal_edges(unseen, np.abs(data.w), n_bins))
    bins = [rows for k in np.unique(index) if data.w[rows := index == k].sum() > 0]
    centres = np.array([np.median(unseen[rows]) for rows in bins])
    reach = [quantiles((data.y - unseen)[rows], data.w[rows], CONTAINED) for rows in bins]
    knots = np.r_[unseen.min() - 1, centres, unseen.max() + 1]
    values = np.maximum.accumulate(knots + np.interp(knots, centres, reach))
    values += quantiles(data.y - np.interp(unseen, knots, values), data.w, CONTAINED)
    if len(whole):
        changes = whole.y - halves[0].score(whole.x)[:, 0] - (data.y - unseen)[data.validation]
        root = np.sqrt(np.abs(whole.w))
        line = np.vander(unseen[data.validation] - unseen.mean(), 2) * root[:, None]
        slope, gain = np.linalg.lstsq(line, changes * root, rcond=1e-6)[0]
        values += gain + slope * (knots.clip(centres[0], centres[-1]) - unseen.mean())
    calibration = Interpolate.through([(knots, values)], rounded=False)
    return chain(Sum(tuple(halves), np.full(2, 0.5)), calibration, Link("exp"))
