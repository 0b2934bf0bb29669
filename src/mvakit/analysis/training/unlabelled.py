"""`pretrain` and `self_training`. Each can do harm, so validation events decide."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from sklearn.base import clone

from mvakit.analysis.data.copies import has_fine_feature
from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.analysis.training.pipeline import FittedPipeline, fit_pipeline
from mvakit.analysis.training.recipes import Recipe
from mvakit.arrays import Bool, Float64, Int64
from mvakit.errors import Error
from mvakit.folds import feature_hash
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.encoder_options import EncoderOptions
from mvakit.methods.nets.representation import learn_by_masking, rank_scaling
from mvakit.methods.pretrained import fit_pretrained
from mvakit.methods.self_training import Fit, SelfTraining
from mvakit.predictors.compose import chain
from mvakit.records.training import UnlabelledStep, UnlabelledTrial
from mvakit.stats.metrics import metric_for
from mvakit.stats.weighted import error_of

_LEAST_EVENTS, _MOST_EVENTS = 20, 200_000
_PSEUDO_LABELS = 5000, 50_000  # twice the labelled events, within these bounds
_PARTS, _ENOUGH_FOR_ONE_PART = 4, 1000
_SIGMAS_TO_KEEP = 1.0  # with few labels, asking for more would miss most real gains


@dataclass(frozen=True)
class TriedPipeline(FittedPipeline):
    """One for which the unlabelled events were tried, whether or not they were kept."""

    trials: list[UnlabelledTrial] = field(default_factory=list)


def usable_rows(unlabelled: Dataset, labelled: Dataset, recipe: Recipe, fold: int) -> Int64:
    """The unlabelled events that this fold's model may learn from.

    Like labelled ones, they have a fold, whose model does not see them. A copy of a labelled event
    may have another id, and so is also told by its features, unless those are coarse.
    """
    usable = (unlabelled.fold != fold) & (unlabelled.training_weight != 0)
    if has_fine_feature(x := labelled.matrix(recipe.features)):
        columns = tuple(range(x.shape[1]))
        hashes = feature_hash(unlabelled.matrix(recipe.features), columns, 0)
        usable &= ~np.isin(hashes, feature_hash(x, columns, 0))
    if usable.sum() < _LEAST_EVENTS:
        raise Error(
            f"pretrain and self_training need {_LEAST_EVENTS} unlabelled events, but fold {fold} "
            f"has {usable.sum()}, not counting its own and copies of labelled ones. Supply more."
        )
    return thinned(unlabelled.rows_where(usable), _MOST_EVENTS)


def fit_method(recipe: Recipe, data: TrainingSet, draws: Float64) -> FittedPipeline:
    """`fit_pipeline`, with the help of the fold's unlabelled events if the method asks for it.

    `draws` are the events' `FoldPlan.validation_draws`.
    """
    pipeline = fit_pipeline(recipe, data)
    if recipe.unlabelled is None:
        return pipeline
    draws = draws[data.w != 0]
    data = _as_the_estimator_sees(pipeline, data)
    unlabelled = _as_the_estimator_sees(pipeline, recipe.unlabelled)
    seed = recipe.estimator.get_params().get("random_state")
    rng = np.random.default_rng(seed if isinstance(seed, int) else 0)

    def fit_plain(events: TrainingSet) -> object:
        return clone(recipe.estimator)._fit_in_analysis(events)

    contest, space = _Contest(fit_plain, data, draws), None
    if recipe.given.pretrain:
        learned = learn_by_masking(unlabelled, _encoder_options(recipe), rng)
        if contest.enter(
            "pretrain", partial(fit_pretrained, recipe.estimator, learned), unlabelled
        ):
            space = learned.space
    if recipe.given.self_training:
        most = int(np.clip(2 * len(data), *_PSEUDO_LABELS))
        some = unlabelled.take(thinned(np.arange(len(unlabelled)), most))
        fit = SelfTraining(contest.best, some, space or rank_scaling(unlabelled))
        contest.enter("self_training", fit, some)
    if contest.best is not fit_plain:
        pipeline = replace(pipeline, estimator=contest.best(data))
    return TriedPipeline(**vars(pipeline), trials=contest.trials)


def _encoder_options(recipe: Recipe) -> EncoderOptions:
    """Pretraining runs where the method does."""
    options = recipe.estimator.get_params(deep=False)
    return EncoderOptions(device=options.get("device", "cpu"), n_jobs=options.get("n_jobs"))


def _as_the_estimator_sees(pipeline: FittedPipeline, data: TrainingSet) -> TrainingSet:
    data = data.normalised()
    x = chain(*pipeline.preprocessing).score(data.x) if pipeline.preprocessing else data.x
    seen = replace(
        pipeline.estimator_inputs, x=x.astype(np.float32, copy=False), y=data.y, w=data.w
    )
    return replace(seen, classes=data.classes, validation=data.validation)


class _Contest:
    """Keeps the best way of fitting so far, judged on validation events.

    A few labelled events are cut into parts, and each part in turn validates a fit to the others.
    Of many, one part is enough.
    """

    def __init__(self, fit: Fit, data: TrainingSet, draws: Float64) -> None:
        self._data, self._parts = data, _validation_parts(data, draws)
        self._judges = data.take(np.concatenate([np.flatnonzero(part) for part in self._parts]))
        self.best, self._best_scores = fit, self._scores(fit)
        self.trials: list[UnlabelledTrial] = []

    def enter(self, step: UnlabelledStep, fit: Fit, unlabelled: TrainingSet) -> bool:
        """Whether this fit is the new best."""
        judges, scores = self._judges, self._scores(fit)
        metric = metric_for(judges.n_classes)
        before = after = error = np.nan
        if metric.is_defined(judges.y, judges.w):
            before, old_terms = metric.event_terms(judges.y, self._best_scores, judges.w)
            after, new_terms = metric.event_terms(judges.y, scores, judges.w)
            error = error_of(new_terms - old_terms)
        if kept := bool(metric.gain(after, before) > _SIGMAS_TO_KEEP * error):
            self.best, self._best_scores = fit, scores
        self.trials.append(
            {
                "step": step,
                "events": len(unlabelled),
                "metric": metric.name,
                "validation_events": len(judges),
                "before": before,
                "after": after,
                "error": error,
                "kept": kept,
            }
        )
        return kept

    def _scores(self, fit: Fit) -> Float64:
        data, scores = self._data, []
        group = data.y if data.classes else np.zeros(len(data), int)
        for part in self._parts:
            # A class that lies all in this part must stay in the training, of both rivals alike.
            is_missed = np.bincount(group, data.w * ~part)[group] <= 0
            scores.append(fit(data.take(~part | is_missed))._predictor.score(data.x[part]))
        return np.vstack(scores)


def _validation_parts(data: TrainingSet, draws: Float64) -> list[Bool]:
    """Equal shares of each class. The rows of one event have one draw, and so stay together."""
    part = np.zeros(len(data), int)
    for k in range(data.n_classes or 1):
        members = data.y == k if data.classes else slice(None)
        distinct, rank = np.unique(draws[members], return_inverse=True)
        part[members] = rank * _PARTS // len(distinct)
    parts = [part == k for k in np.unique(part)]
    return parts[:1] if parts[0].sum() >= _ENOUGH_FOR_ONE_PART else parts
