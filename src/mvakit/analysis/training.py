"""Every method on every fold, put together as models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from mvakit.analysis.blend import blend_weights
from mvakit.analysis.checkpoints import Checkpoints
from mvakit.analysis.dataset import Dataset, balanced
from mvakit.analysis.fitting import FoldFit, fit_fold
from mvakit.analysis.metric import has_all_classes
from mvakit.analysis.recipes import Blend, Recipe
from mvakit.analysis.results import plain
from mvakit.analysis.scheme import Scheme
from mvakit.arrays import Float32
from mvakit.executor import Executor
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model, ScoreKind
from mvakit.model.summary import provenance, typical_inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Sum, chain
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Columns, Interpolate
from mvakit.progress import Progress

_MATCHING_EVENTS = 50_000


@dataclass(frozen=True)
class Trained:
    model: Model
    features: tuple[str, ...]  # those that it learned from
    recipe: Recipe | None  # None for a blend
    facts: dict[str, Any]  # its entry in results.json, so far

    @property
    def deployable(self) -> bool:
        return self.recipe is None or self.recipe.deployable


def fit_all(
    events: Dataset,
    recipes: list[Recipe],
    blends: list[Blend],
    scheme: Scheme,
    executor: Executor,
    checkpoints: Checkpoints,
    progress: Progress,
) -> dict[str, list[FoldFit]]:
    blended = {name for blend in blends for name in blend.members}
    jobs = [(r, fold, r.name in blended) for r in recipes for fold in range(scheme.n_folds)]
    keys = [checkpoints.key(*job) for job in jobs]
    fits = {index: fit for index, key in enumerate(keys) if (fit := checkpoints.load(key))}
    if fits:
        progress.say(f"Resuming: {len(fits)} of the {len(jobs)} fits are done already.")
    waiting = [index for index in range(len(jobs)) if index not in fits]
    shared = executor.share(events) if waiting else None
    arguments = [(shared, jobs[index][0], scheme, *jobs[index][1:]) for index in waiting]
    progress.step("Training", len(fits), len(jobs))
    for place, fit in executor.run(fit_fold, arguments):
        fits[waiting[place]] = fit
        checkpoints.save(keys[waiting[place]], fit)
        progress.step("Training", len(fits), len(jobs))
    checkpoints.remove_unused()
    return {r.name: [fits[i] for i, job in enumerate(jobs) if job[0] is r] for r in recipes}


def assemble(
    events: Dataset,
    recipes: list[Recipe],
    blends: list[Blend],
    scheme: Scheme,
    fits: dict[str, list[FoldFit]],
) -> dict[str, Trained]:
    trained = {
        recipe.name: _single(events, recipe, scheme, fits[recipe.name]) for recipe in recipes
    }
    for blend in blends:
        members = [recipe for name in blend.members for recipe in recipes if recipe.name == name]
        trained[blend.name] = _blended(events, blend, members, scheme, fits)
    return trained


def _single(events: Dataset, recipe: Recipe, scheme: Scheme, fits: list[FoldFit]) -> Trained:
    first = fits[0].facts
    facts = {
        "method": recipe.method,
        "columns": first["columns"],
        "details": first["details"],
        "training_seconds": _seconds(fits),
        "negative_weights": recipe.negative_weights,
        "transform": recipe.transform,
    }
    if recipe.tune:
        facts["tuning"] = [fit.facts["tuning"] for fit in fits]
    if "curve" in first:
        facts["selection"] = {
            "method": (recipe.given.select or {}).get("method", "mrmr"),
            "features": first["candidates"],
            "folds": [fit.facts["selected"] for fit in fits],
            "curve": first["curve"],
        }
    predictors = [fit.predictor for fit in fits]
    if recipe.score_kind == "label":
        rows = np.flatnonzero(events.weight)
        some = rows[:: len(rows) // _MATCHING_EVENTS + 1]
        predictors = _same_numbering(predictors, events.matrix(recipe.needs, some))
    model = _model(events, scheme, recipe.needs, predictors, recipe.score_kind, recipe.written())
    return Trained(model, recipe.features, recipe, facts)


def _seconds(fits: list[FoldFit]) -> float:
    """By the median fold, since the first may have waited for the compiler."""
    return float(np.median([fit.facts["seconds"] for fit in fits])) * len(fits)


def _same_numbering(predictors: list[Predictor], x: Float32) -> list[Predictor]:
    """Renumber each fold's clusters as the first fold's that they overlap most."""
    labels = [predictor.score(x)[:, 0].astype(int) for predictor in predictors]
    size = max(label.max() for label in labels) + 1
    renumbered = predictors[:1]
    for predictor, own in zip(predictors[1:], labels[1:], strict=True):
        overlap = np.bincount(own * size + labels[0], minlength=size**2).reshape(size, size)
        old, new = linear_sum_assignment(overlap, maximize=True)
        unmet = np.array([size, size + 2**20])  # clusters that none of these events fell in
        curve = np.append(old, unmet), np.append(new, unmet)
        renumbered.append(chain(predictor, Interpolate.through([curve], rounded=False)))
    return renumbered


def _blended(
    events: Dataset,
    blend: Blend,
    members: list[Recipe],
    scheme: Scheme,
    fits: dict[str, list[FoldFit]],
) -> Trained:
    features = tuple(dict.fromkeys(name for member in members for name in member.needs))
    inputs, n_classes = events.inputs.with_features(features), len(events.classes)
    predictors, shares = [], []
    for fold in range(scheme.n_folds):
        rows = scheme.training_rows(events, fold)
        rows = rows[scheme.validation(events, rows, fold)]
        y, w = events.y[rows], events.weight[rows]
        if n_classes and has_all_classes(y, w, n_classes):
            w = balanced(y, w)
        own = [fits[member.name][fold] for member in members]
        shares.append(weights := blend_weights([f.validation_scores for f in own], y, w, n_classes))
        kept = np.flatnonzero(weights)
        terms = tuple(_taking(inputs, members[k].needs, own[k].predictor) for k in kept)
        mean = Sum(terms, weights[kept])
        predictors.append(chain(mean, Link("clip", mean.n_outputs)) if n_classes else mean)
    facts = {
        "method": "blend",
        "columns": features,
        "details": {},
        "training_seconds": sum(_seconds(fits[member.name]) for member in members),
        "blend": dict(zip(blend.members, np.transpose(shares), strict=True)),
    }
    kind: ScoreKind = "probability" if n_classes else "value"
    written = {"method": "blend", "of": {member.name: member.written() for member in members}}
    return Trained(
        _model(events, scheme, features, predictors, kind, written), features, None, facts
    )


def _taking(inputs: Inputs, features: tuple[str, ...], predictor: Predictor) -> Predictor:
    """A predictor of some features, as one of all the inputs."""
    if features == inputs.features:
        return predictor
    return chain(Columns(inputs.width, inputs.columns_of(features)), predictor)


def _model(
    events: Dataset,
    scheme: Scheme,
    needs: tuple[str, ...],
    predictors: list[Predictor],
    kind: ScoreKind,
    options: dict[str, Any],
) -> Model:
    # A hash over all the analysis's features picks the fold, so every model takes them all.
    hashed = events.inputs.features if scheme.rule.source == "hash" and not scheme.split else needs
    inputs = events.inputs.with_features(tuple(dict.fromkeys(needs + hashed)))
    ranges, probes = typical_inputs(events.matrix(inputs.features, np.flatnonzero(events.weight)))
    origin = provenance(
        method=options["method"],
        options=plain({key: value for key, value in options.items() if key != "method"}),
        task=scheme.task,
        samples=events.samples,
        events=np.count_nonzero(events.weight),
        seed=scheme.rule.seed,
    )
    return Model(
        inputs,
        tuple(_taking(inputs, needs, predictor) for predictor in predictors),
        kind,
        events.classes if scheme.task == "classification" else (),
        replace(scheme.rule, columns=tuple(inputs.columns_of(hashed).tolist())),
        ranges,
        probes,
        origin,
    )
