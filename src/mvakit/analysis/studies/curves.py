"""Optional studies that train again on the first fold, to learn what limits a method."""

from dataclasses import dataclass, replace

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.findings import Findings
from mvakit.analysis.studies.settings import StudySettings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.fitting import training_set
from mvakit.analysis.training.pipeline import fit_pipeline
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.training.result import MethodResult
from mvakit.analysis.training.scheduling import run_fits
from mvakit.arrays import Float64
from mvakit.errors import located
from mvakit.records.studies import (
    BoundaryStudy,
    LearningCurve,
    ShuffledLabels,
    StudiesRecord,
    StudyPoint,
)
from mvakit.report.wording import measured
from mvakit.stats.metrics import Metric
from mvakit.stats.weighted import quantiles

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
_FEWEST_EVENTS = 60
_SHUFFLES = 5
_GRID, _SHOWN_EVENTS, _AVERAGED_EVENTS = 40, 600, 40


@dataclass(frozen=True)
class _Variant:
    study: str
    recipe: Recipe
    share: float = 1.0
    shuffle: int = 0  # the number of the permutation of labels, or 0 for none


def run_studies(studies: StudySettings, run: TrainedAnalysis) -> Findings:
    events, plan, executor = run.all_events, run.plan, run.work.executor
    recipes = [method.recipe for method in run.methods.values() if method.recipe]
    if not recipes:
        return Findings()
    recipe = studies.studied(recipes).seeded(plan.rule.seed)
    n_training = len(plan.training_rows(events, 0))
    variants = []
    if studies.learning_curve:
        shares = [s for s in _SHARES if s == 1 or s * n_training >= _FEWEST_EVENTS]
        variants += [_Variant("learning_curve", recipe, share) for share in shares]
    if studies.complexity:
        option, values = studies.complexity.for_method(recipe)
        variants += [_Variant("complexity", recipe.with_options(**{option: v})) for v in values]
    if studies.shuffled_labels:
        variants += [_Variant("shuffled", recipe, shuffle=k + 1) for k in range(_SHUFFLES)]
    shared = executor.share(events) if variants else None
    done: dict[int, StudyPoint] = {}
    jobs = [(shared, plan, variant) for variant in variants]
    for index, point in run_fits(_train_variant, jobs, [recipe] * len(jobs), events, executor):
        done[index] = point
        run.work.progress.step("Studies", len(done), len(variants))
    points: dict[str, list[StudyPoint]] = {}
    for index, variant in enumerate(variants):
        points.setdefault(variant.study, []).append(done[index])

    findings, found = Findings(), StudiesRecord()
    if studies.learning_curve:
        found["learning_curve"] = _learning_curve(points["learning_curve"], run.metric, findings)
    if studies.complexity:
        found["complexity"] = {"option": option, "values": values, "points": points["complexity"]}
    if studies.shuffled_labels:
        found["shuffled_labels"] = _shuffled_labels(
            points["shuffled"], events, run.metric, findings
        )
    if studies.boundary:
        found["boundary"] = _boundary(studies.boundary, events, plan, run.methods[recipe.name])
    if found:
        findings.results["studies"] = {"method": recipe.name, "metric": run.metric.name, **found}
    return findings


def _train_variant(events: Dataset, plan: FoldPlan, variant: _Variant) -> StudyPoint:
    if variant.shuffle:
        rng, order = np.random.default_rng([plan.rule.seed, variant.shuffle]), events.order.copy()
        order[events.order] = rng.permutation(events.order)
        events = replace(events, y=events.y[order], weight=events.weight[order])
    rows = plan.training_rows(events, 0)
    rows = rows[plan.validation_draws(events, rows, plan.n_folds) < variant.share]
    data = training_set(events, variant.recipe, rows, plan.task)
    with located(f"The {variant.study} study"):
        data = replace(data, validation=plan.validation(events, rows, 0))
        predictor = fit_pipeline(variant.recipe, data).predictor
    training, held_out = (
        plan.task.metric(events).estimate(
            events.y[some],
            predictor.score(events.matrix(variant.recipe.features, some)),
            events.weight[some],
            None if events.cluster is None else events.cluster[some],
        )
        for some in (rows, plan.held_out_rows(events, 0))
    )
    return {
        "events": len(rows),
        "training": training.value,
        "training_error": training.error,
        "held_out": held_out.value,
        "held_out_error": held_out.error,
    }


def _learning_curve(points: list[StudyPoint], metric: Metric, findings: Findings) -> LearningCurve:
    sizes, values = np.array([(point["events"], point["held_out"]) for point in points], float).T
    if len(points) < 4 or not np.isfinite(values).all():
        return {"points": points}
    further = np.geomspace(sizes[0], 10 * sizes[-1], 40)
    curve, spread = power_law(
        sizes, values, points[-1]["held_out_error"], np.append(further, [sizes[-1], 4 * sizes[-1]])
    )
    gain, gain_error = curve[-1] - curve[-2], spread[-1]
    helps = gain * metric.direction > max(2 * gain_error, points[-1]["held_out_error"] / 4)
    little = "Little" if gain * metric.direction > 2 * gain_error else "No"
    findings.sentences.append(
        (
            "More simulation would probably help"
            if helps
            else f"{little} gain from more events is evident"
        )
        + f": four times as many should change the {metric.name} by "
        f"{measured(gain, gain_error)}, if the learning curve goes on as a power law."
    )
    return {
        "points": points,
        "extrapolation": {"events": further, "value": curve[:-2], "error": spread[:-2]},
        "gain": gain,
        "gain_error": gain_error,
    }


def power_law(
    sizes: Float64, values: Float64, error: float, at: Float64
) -> tuple[Float64, Float64]:
    """Fit a + b·n^(−c), and give its values at other sizes with their errors.

    The result is averaged over c by its likelihood. The points share their held-out events, so
    most of their common `error` cancels in the trend. Their remaining error is estimated from
    their scatter about the curve. It falls as 1/√n, and is at least a quarter of `error`.
    """
    weight, curves, variances, misfits = np.sqrt(sizes / sizes[-1]), [], [], []
    for power in np.linspace(0.15, 1.0, 18):
        known, wanted = (np.vander((n / sizes[-1]) ** -power, 2) for n in (sizes, at))
        inverse = np.linalg.pinv(known * weight[:, None])
        fitted = inverse @ (values * weight)
        scatter = np.square((known @ fitted - values) * weight).sum() / (len(sizes) - 3)
        misfits.append(misfit := scatter + (error / 4) ** 2 + 1e-24)
        curves.append(wanted @ fitted)
        variances.append(misfit * np.square((wanted - 1) @ inverse).sum(axis=1))
    likelihood = (np.array(misfits) / min(misfits)) ** (-(len(sizes) - 2) / 2)
    mean = np.average(curves, axis=0, weights=likelihood)
    spread = np.average(np.square(curves - mean) + variances, axis=0, weights=likelihood)
    return mean, np.sqrt(spread)


def _shuffled_labels(
    points: list[StudyPoint], events: Dataset, metric: Metric, findings: Findings
) -> ShuffledLabels:
    value = float(np.mean([point["held_out"] for point in points]))
    error = np.mean([point["held_out_error"] for point in points]) / np.sqrt(len(points))
    chance = metric.chance(events.y, events.weight)
    said = f"With shuffled labels the {metric.name} is {measured(value, error)}"
    if metric.gain(value, chance) > 4 * error:
        findings.warn("leakage", f"{said}, better than chance. Look for repeated events.")
    else:
        beyond = "not significantly" if metric.gain(value, chance) > 2 * error else "no"
        findings.sentences.append(f"{said}: {beyond} better than chance, as it should be.")
    return {"value": value, "error": error, "chance": chance, "points": points}


def _boundary(
    names: list[str], events: Dataset, plan: FoldPlan, method: MethodResult
) -> BoundaryStudy:
    """The score over a plane, averaged over the other features of some held-out events."""
    inputs, rows = method.model.inputs, plan.held_out_rows(events, 0)
    rows = np.random.default_rng(plan.rule.seed).permutation(rows)[:_SHOWN_EVENTS]
    x, size = events.matrix(inputs.features, rows), np.abs(events.weight[rows])
    columns = inputs.columns_of(tuple(names))
    finite = np.where(np.isfinite(x), x, np.nan)
    low, high = np.transpose([quantiles(finite[:, j], size, [0.01, 0.99]) for j in columns])
    axes = np.linspace(low, high, _GRID).T
    plane = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    scores = np.zeros(len(plane))
    for event in x[:_AVERAGED_EVENTS]:
        varied = np.tile(event, (len(plane), 1))
        varied[:, columns] = plane
        scores += method.model.predictors[0].score(varied)[:, 0] / len(x[:_AVERAGED_EVENTS])
    return {
        "features": names,
        "axes": axes,
        "scores": scores.reshape(_GRID, -1),
        "events": {"values": x[:, columns], "y": events.y[rows]},
    }
