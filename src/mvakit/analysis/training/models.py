"""Training every method on every fold, and putting the fits together as models."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from mvakit.analysis.config.values import Options
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.folds import TRAINED_ON, FoldPlan
from mvakit.analysis.findings import Workplace, as_json
from mvakit.analysis.training.blend import blend_weights
from mvakit.analysis.training.construction import construction_record
from mvakit.analysis.training.fitting import FoldFit, fit_fold, select_inputs
from mvakit.analysis.training.optimal import Nuisances, fit_optimal
from mvakit.analysis.training.pipeline import located_suspects
from mvakit.analysis.training.recipes import Blend, Optimal, Recipe
from mvakit.analysis.training.result import MethodResult, scores_of
from mvakit.analysis.training.scheduling import run_fits
from mvakit.arrays import Float32, Float64
from mvakit.errors import Error
from mvakit.model.model import Model, ScoreKind
from mvakit.model.summary import column_ranges, provenance
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Sum, chain
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns, Interpolate
from mvakit.records.method import MethodRecord
from mvakit.runtime.steps import Steps

_MATCHING_EVENTS = 50_000
_TIMED_EVENTS, _TIMINGS, _TIMING_SECONDS = 2000, 7, 0.2


def fit_all(
    events: Dataset,
    unlabelled: Dataset | None,
    recipes: list[Recipe],
    blends: list[Blend],
    plan: FoldPlan,
    work: Workplace,
    meanwhile: Callable[[], object],
) -> dict[str, list[FoldFit]]:
    """`meanwhile` is work for this process, should it have to wait for others."""
    if not recipes:
        return {}
    executor, progress, steps = work.executor, work.progress, work.steps
    blended = {name for blend in blends for name in blend.members}
    jobs = [(r, fold, r.name in blended) for r in recipes for fold in range(plan.n_folds)]
    inputs = {r.name: _training_key(events, unlabelled, r, plan, steps) for r in recipes}
    keys = [inputs[job[0].name] and steps.key(inputs[job[0].name], job[1:]) for job in jobs]
    fits = {index: fit for index, key in enumerate(keys) if (fit := steps.load(key))}
    if fits:
        progress.say(f"Resuming: {len(fits)} of the {len(jobs)} fits are done already.")
    waiting = [index for index in range(len(jobs)) if index not in fits]
    shared = executor.share(events) if waiting else None
    using = {index for index in waiting if jobs[index][0].given.unlabelled_steps}
    shared_unlabelled = executor.share(unlabelled) if using else None
    arguments = [
        (
            shared,
            jobs[index][0],
            plan,
            *jobs[index][1:],
            shared_unlabelled if index in using else None,
        )
        for index in waiting
    ]
    progress.step("Training", len(fits), len(jobs))
    trained = [jobs[index][0] for index in waiting]
    for place, fit in run_fits(fit_fold, arguments, trained, events, executor, meanwhile):
        fits[waiting[place]] = fit
        steps.save(keys[waiting[place]], fit, precious=True)
        progress.step("Training", len(fits), len(jobs))
    return {r.name: [fits[i] for i, job in enumerate(jobs) if job[0] is r] for r in recipes}


def optimal_fits(
    nuisances: Nuisances,
    optimal: Optimal,
    recipes: list[Recipe],
    fits: dict[str, list[FoldFit]],
    plan: FoldPlan,
    work: Workplace,
) -> list[FoldFit]:
    """One for each fold, from the `fits` of its members."""
    events, steps, title = nuisances.events, work.steps, f"Training {optimal.name}"
    members = [recipe for recipe in recipes if recipe.name in optimal.members]
    folds = [[(one, fits[one.name][fold]) for one in members] for fold in range(plan.n_folds)]
    inputs = [
        _training_key(events, None, recipe, plan, steps) for recipe in (*members, optimal.network)
    ]
    key = steps.key("optimal", inputs, optimal.members, nuisances) if all(inputs) else None
    keys = [
        key and steps.key(key, fold, [fit.predictor for _, fit in pairs])
        for fold, pairs in enumerate(folds)
    ]
    found = {fold: fit for fold, key in enumerate(keys) if (fit := steps.load(key))}
    waiting = [fold for fold in range(plan.n_folds) if fold not in found]
    shared = work.executor.share(nuisances) if waiting else None
    jobs = [(shared, optimal, folds[fold], plan, fold) for fold in waiting]
    work.progress.step(title, len(found), len(folds))
    networks = [optimal.network] * len(jobs)
    for place, fit in run_fits(fit_optimal, jobs, networks, events, work.executor):
        found[waiting[place]] = fit
        steps.save(keys[waiting[place]], fit, precious=True)
        work.progress.step(title, len(found), len(folds))
    return [found[fold] for fold in range(plan.n_folds)]


def _training_key(
    events: Dataset, unlabelled: Dataset | None, recipe: Recipe, plan: FoldPlan, steps: Steps
) -> str | None:
    """A hash of all that a method's fits depend on. Names of methods, samples and files are not."""
    task = plan.task
    how = recipe.estimator, recipe.as_keys(), recipe.negative_weights, recipe.distrust
    folds = plan.split, plan.blocks, plan.rule.seed, task.name
    own_keys = {key: value for key, value in task if key not in task.keys_after_training}
    if not steps.key(how):
        return None
    seen = [_learned_from(events, recipe.input_features)]
    if recipe.given.unlabelled_steps and unlabelled is not None:
        seen.append(_learned_from(unlabelled, recipe.features))
    return steps.key("fit", how, folds, own_keys, seen)


def _learned_from(events: Dataset, features: tuple[str, ...]) -> list[object]:
    further = {column: values for column, values in events.columns.items() if column.in_training}
    return [
        *(events.classes, events.categorical, events.inputs.with_features(features).shapes),
        *(events.inputs.collections, features, events.matrix(features), further),
        *(events.y, events.weight, events.event_id, events.fold, events.cluster),
    ]


def method_results(
    events: AnalysisEvents,
    recipes: list[Recipe],
    blends: list[Blend],
    plan: FoldPlan,
    fits: dict[str, list[FoldFit]],
    steps: Steps,
) -> dict[str, MethodResult]:
    results: dict[str, MethodResult] = {}
    for recipe in recipes:
        model = _single_model(events.simulated, recipe, plan, fits[recipe.name])
        record = _training_record(events.simulated, recipe, fits[recipe.name])
        if recipe.given.construct:
            record |= _constructed(events.simulated, recipe, fits[recipe.name])
        scores = _scores(recipe.name, model, events, steps)
        microseconds = _timed(model, events.test, steps)
        results[recipe.name] = MethodResult(
            model, recipe.features, recipe, record, *scores, microseconds
        )
    for blend in blends:
        members = [recipe for name in blend.members for recipe in recipes if recipe.name == name]
        if isinstance(blend, Optimal):
            results[blend.name] = _optimal_result(events, blend, members, plan, fits, steps)
            continue
        model, features, weights = _blended_model(events.simulated, members, plan, fits)
        record = {
            "method": "blend",
            "columns": list(features),
            "details": {},
            "training_seconds": sum(_seconds(fits[name]) for name in blend.members),
            "blend": dict(zip(blend.members, weights, strict=True)),
        }
        # A blend costs as much as the members that each fold keeps.
        costs = [results[name].scoring_microseconds for name in blend.members]
        microseconds = float(np.mean(weights > 0, axis=1) @ costs)
        scores = _scores(blend.name, model, events, steps)
        results[blend.name] = MethodResult(model, features, None, record, *scores, microseconds)
    return results


def _optimal_result(
    events: AnalysisEvents,
    optimal: Optimal,
    members: list[Recipe],
    plan: FoldPlan,
    fits: dict[str, list[FoldFit]],
    steps: Steps,
) -> MethodResult:
    own, features = fits[optimal.name], optimal.features
    keys = optimal.as_keys() | {"of": {member.name: member.as_keys() for member in members}}
    model = _model(events.simulated, plan, features, [fit.predictor for fit in own], "rank", keys)
    record: MethodRecord = {
        "method": "optimal",
        "columns": list(features),
        "details": {},
        "training_seconds": _seconds(own) + sum(_seconds(fits[name]) for name in optimal.members),
        "builds_on": {n: [f.record["members"][n] for f in own] for n in own[0].record["members"]},
    }
    scores = _scores(optimal.name, model, events, steps)
    return MethodResult(model, features, None, record, *scores, _timed(model, events.test, steps))


def _timed(model: Model, events: Dataset, steps: Steps) -> float:
    timed = events.matrix(model.inputs.features, np.arange(_TIMED_EVENTS) % len(events))
    return steps.result(_scoring_microseconds, model.predictors[0], timed)


def _scores(
    name: str, model: Model, events: AnalysisEvents, steps: Steps
) -> tuple[Float64, Float64, Float64 | None]:
    """Those of all simulated events, of the test events, and of the recorded ones."""
    scores = scores_of(model, events.simulated, steps)
    # A generated event may lack values, as the real ones do.
    if model.score_kind != "draw" and (failed := np.count_nonzero(~np.isfinite(scores))):
        raise Error(f"Method {name!r} gave {failed} scores that are not finite. Check its options.")
    scores[events.simulated.fold == TRAINED_ON] = np.nan
    recorded = None if events.recorded is None else scores_of(model, events.recorded)
    return scores, scores[events.test_rows], recorded


def _scoring_microseconds(predictor: Predictor, x: Float32) -> float:
    """The best of a few tries, since other work on the machine only ever adds time."""
    tries: list[float] = []
    while len(tries) < _TIMINGS and sum(tries) < _TIMING_SECONDS:
        start = time.perf_counter()
        predictor.score(x)
        tries.append(time.perf_counter() - start)
    return min(tries) * 1e6 / len(x)


def _training_record(events: Dataset, recipe: Recipe, fits: list[FoldFit]) -> MethodRecord:
    first = fits[0].record
    record: MethodRecord = {
        "method": recipe.method,
        "columns": first["columns"],
        "details": first["details"],
        "training_seconds": _seconds(fits),
        "negative_weights": recipe.negative_weights,
        "transform": list(recipe.transform),
    }
    if "suspects" in first:
        record["details"]["suspicious"] = located_suspects(first["suspects"], events)
    if recipe.tune:
        record["tuning"] = [fit.record["tuning"] for fit in fits]
    if "unlabelled" in first:
        record["unlabelled"] = [fit.record["unlabelled"] for fit in fits]
    if "curve" in first:
        record["selection"] = {
            "method": str((recipe.given.select or {}).get("method", "mrmr")),
            "features": first["candidates"],
            "folds": [fit.record["selected"] for fit in fits],
            "curve": first["curve"],
        }
    return record


def _constructed(events: Dataset, recipe: Recipe, fits: list[FoldFit]) -> MethodRecord:
    folds = [fit.record["constructed"] for fit in fits]
    rows = np.arange(0, len(events), len(events) // _MATCHING_EVENTS + 1)
    x, gain = events.matrix(recipe.features, rows), fits[0].record.get("construction_gain")
    return {
        "constructed": [feature["expression"] for feature in folds[0]],
        "construction": construction_record(folds, x, gain),
    }


def _single_model(events: Dataset, recipe: Recipe, plan: FoldPlan, fits: list[FoldFit]) -> Model:
    predictors, features = [fit.predictor for fit in fits], recipe.input_features
    if recipe.score_kind == "label":
        rows = np.flatnonzero(events.weight)
        some = rows[:: len(rows) // _MATCHING_EVENTS + 1]
        predictors = _same_numbering(predictors, events.matrix(features, some))
    model = _model(events, plan, features, predictors, recipe.score_kind, recipe.as_keys())
    if growth := fits[0].growth:
        own = Columns(model.inputs.width, model.inputs.columns_of(features))
        model = replace(model, growth=replace(growth, front=(own, *growth.front)))
    return model


def _seconds(fits: list[FoldFit]) -> float:
    """The time for all folds, from the median one: the first may have waited for the compiler."""
    return float(np.median([fit.record["seconds"] for fit in fits])) * len(fits)


def _same_numbering(predictors: list[Predictor], x: Float32) -> list[Predictor]:
    """Give each cluster the number of the first fold's cluster that it overlaps most."""
    labels = [predictor.score(x)[:, 0].astype(int) for predictor in predictors]
    size = max(label.max() for label in labels) + 1
    renumbered = predictors[:1]
    for predictor, fold_labels in zip(predictors[1:], labels[1:], strict=True):
        overlap = np.bincount(fold_labels * size + labels[0], minlength=size**2).reshape(size, size)
        old, new = linear_sum_assignment(overlap, maximize=True)
        unseen = np.array([size, size + 2**20])  # clusters that none of these events fell in
        curve = np.append(old, unseen), np.append(new, unseen)
        renumbered.append(chain(predictor, Interpolate.through([curve], rounded=False)))
    return renumbered


def _blended_model(
    events: Dataset, members: list[Recipe], plan: FoldPlan, fits: dict[str, list[FoldFit]]
) -> tuple[Model, tuple[str, ...], Float64]:
    """The model, the features of all its members, and their weights as members by folds."""
    features = tuple(dict.fromkeys(name for member in members for name in member.input_features))
    inputs, n_classes = events.inputs.with_features(features), len(events.classes)
    predictors, fold_weights = [], []
    for fold in range(plan.n_folds):
        rows = plan.training_rows(events, fold)
        rows = rows[plan.validation(events, rows, fold)]
        y = events.y[rows]
        event_weights = plan.task.training_weights(y, events.training_weight[rows], n_classes)
        member_fits = [fits[member.name][fold] for member in members]
        scores = [fit.validation_scores for fit in member_fits]
        fold_weights.append(weights := blend_weights(scores, y, event_weights, n_classes))
        kept = np.flatnonzero(weights)
        terms = tuple(
            select_inputs(inputs, members[k].input_features, _without_interval(member_fits[k]))
            for k in kept
        )
        mean = Sum(terms, weights[kept])
        predictors.append(chain(mean, Link("clip", mean.n_outputs)) if n_classes else mean)
    kind: ScoreKind = "probability" if n_classes else "value"
    keys: Options = {"method": "blend", "of": {member.name: member.as_keys() for member in members}}
    model = _model(events, plan, features, predictors, kind, keys)
    return model, features, np.transpose(fold_weights)


def _without_interval(fit: FoldFit) -> Predictor:
    n_estimates, n_outputs = fit.validation_scores.shape[1], fit.predictor.n_outputs
    if n_estimates == n_outputs:
        return fit.predictor
    return chain(fit.predictor, Columns(n_outputs, np.arange(n_estimates, dtype=np.int32)))


def _model(
    events: Dataset,
    plan: FoldPlan,
    features: tuple[str, ...],
    predictors: list[Predictor],
    kind: ScoreKind,
    options: Options,
) -> Model:
    # A hash over all the analysis's features picks the fold, so every model takes them all.
    rule = plan.model_rule
    hashed = events.inputs.features if rule.source == "hash" and not plan.split else features
    inputs = events.inputs.with_features(tuple(dict.fromkeys(features + hashed)))
    x = events.matrix(
        inputs.features, None if events.weight.all() else np.flatnonzero(events.weight)
    )
    # The hash leaves out the features that depend on a parameter.
    spans, in_rule = events.inputs.spans, set(rule.columns)
    hashed = tuple(name for name in hashed if name not in spans or spans[name].start in in_rule)
    origin = provenance(
        method=options["method"],
        options=as_json({key: value for key, value in options.items() if key != "method"}),
        task=plan.task.name,
        samples=events.samples,
        events=np.count_nonzero(events.weight),
        seed=plan.rule.seed,
        **plan.for_apply,
    )
    return Model(
        inputs.trained_on(x),
        tuple(select_inputs(inputs, features, predictor) for predictor in predictors),
        plan.task.score_kind(kind),
        plan.task.learned_classes(events),
        replace(rule, columns=tuple(inputs.hashed_columns(hashed).tolist()) if hashed else ()),
        column_ranges(x),
        origin,
        saw_missing=np.isnan(x.min(axis=0)),
    )
