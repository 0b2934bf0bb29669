"""A classifier for the bin of the target, trained in the folds of a regression."""

from dataclasses import replace

import numpy as np

from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.groups import grouped_scores
from mvakit.analysis.training.fitting import training_set
from mvakit.analysis.training.pipeline import fit_pipeline
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.training.scheduling import run_fits
from mvakit.arrays import Float64, Int64
from mvakit.errors import located
from mvakit.methods.table import METHODS
from mvakit.predictors.base import Predictor
from mvakit.runtime.executor import Executor
from mvakit.stats.metrics import balanced

_MOST_EVENTS = 3000  # of each bin: with equal totals, more of the common ones would add little


def classifier_like(recipe: Recipe, method: str) -> Recipe:
    """The classifier with its default options, on the features of this regressor."""
    estimator = METHODS[method].estimator("classifier")()
    transform = tuple(estimator._transform)
    given = recipe.given.model_copy(update={"method": method})
    return replace(recipe, estimator=estimator, transform=transform, selector=None, given=given)


def fit_bin_classifier(
    events: Dataset, bins: Int64, recipe: Recipe, plan: FoldPlan, executor: Executor
) -> list[Predictor]:
    """A predictor for each fold. `bins` are numbered from 0, and count equally in training."""
    shared = executor.share(replace(events, y=bins.astype(np.int32)))
    jobs = [(shared, recipe, plan, fold) for fold in range(plan.n_folds)]
    fitted = dict(run_fits(_fit_fold, jobs, [recipe] * len(jobs), events, executor))
    return [fitted[fold] for fold in range(plan.n_folds)]


def bin_probabilities(predictors: list[Predictor], recipe: Recipe, events: Dataset) -> Float64:
    """Events by bins, each from the predictor of its fold."""
    if (rows := events.grouped_rows) is not None:
        of_rows = bin_probabilities(predictors, recipe, rows)
        return grouped_scores(rows, of_rows)[events.event_number]
    scores = np.zeros((len(events), predictors[0].n_outputs))
    for fold, predictor in enumerate(predictors):
        members = np.flatnonzero(events.fold == fold)
        scores[members] = predictor.score(events.matrix(recipe.features, members))
    return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores


def _fit_fold(events: Dataset, recipe: Recipe, plan: FoldPlan, fold: int) -> Predictor:
    rows, n_bins = plan.training_rows(events, fold), events.y.max() + 1
    by_bin = [thinned(rows[events.y[rows] == k], _MOST_EVENTS) for k in range(n_bins)]
    rows = rows[np.isin(rows, np.concatenate(by_bin))]
    data = training_set(events, recipe, rows, plan.task)
    classes = tuple(f"bin {k}" for k in range(n_bins))
    with located(f"The classifier of {recipe.name!r}, fold {fold}"):
        data = replace(data, classes=classes, validation=plan.validation(events, rows, fold))
        data = replace(data, w=balanced(data.y, data.w))
        return fit_pipeline(recipe.seeded(plan.rule.seed + fold), data).predictor
