"""Optional studies that train again on the first fold, to learn what limits a method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvakit.analysis.dataset import Dataset
from mvakit.analysis.fitting import training_set
from mvakit.analysis.metric import metric, metric_name
from mvakit.analysis.outcome import Findings
from mvakit.analysis.pipeline import fit_pipeline
from mvakit.analysis.recipes import Recipe
from mvakit.analysis.scheme import Scheme
from mvakit.analysis.settings import Complexity, Studies
from mvakit.analysis.training import Trained
from mvakit.arrays import Float64
from mvakit.errors import Error, check_choice, located
from mvakit.executor import Executor
from mvakit.progress import Progress
from mvakit.report.wording import measured
from mvakit.stats.weighted import quantiles

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
_FEWEST_EVENTS = 60
_SHUFFLES = 5
_COMPLEXITIES: dict[str, list[Any]] = {
    "max_depth": [1, 2, 3, 4, 6, 8, 12],
    "hidden_layer_sizes": [[4], [16], [64], [64, 64], [128, 128, 128]],
    "n_neighbors": [100, 50, 20, 10, 5, 2],
    "alpha": [1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5],
}
_GRID, _SHOWN_EVENTS, _AVERAGED_EVENTS = 40, 600, 40


@dataclass(frozen=True)
class _Variant:
    study: str
    recipe: Recipe
    share: float = 1.0
    shuffle: int = 0  # the number of the permutation of labels, or 0 for none


def check_studies(studies: Studies, recipes: list[Recipe], events: Dataset, task: str) -> None:
    with located("studies"):
        if studies != Studies() and task not in ("classification", "regression"):
            raise Error("Studies need labels or a target to judge by.")
        if studies.method:
            check_choice("method", studies.method, [recipe.name for recipe in recipes])
        if studies.complexity:
            _complexities(studies.complexity, _studied(studies, recipes))
        for name in studies.boundary or ():
            check_choice("boundary", name, _studied(studies, recipes).features)
            if name in events.inputs.shapes or len(events.classes) > 2:
                raise Error("boundary takes two scalar features, and at most two classes.")


def run_studies(
    studies: Studies,
    events: Dataset,
    scheme: Scheme,
    recipes: list[Recipe],
    trained: dict[str, Trained],
    executor: Executor,
    progress: Progress,
) -> Findings:
    recipe = _studied(studies, recipes).seeded(scheme.rule.seed)
    n_training = len(scheme.training_rows(events, 0))
    variants = []
    if studies.learning_curve:
        shares = [s for s in _SHARES if s == 1 or s * n_training >= _FEWEST_EVENTS]
        variants += [_Variant("learning_curve", recipe, share) for share in shares]
    if studies.complexity:
        option, values = _complexities(studies.complexity, recipe)
        variants += [_Variant("complexity", recipe.with_options(**{option: v})) for v in values]
    if studies.shuffled_labels:
        variants += [_Variant("shuffled", recipe, shuffle=k + 1) for k in range(_SHUFFLES)]
    shared = executor.share(events) if variants else None
    done: dict[int, Any] = {}
    for index, point in executor.run(_judged, [(shared, scheme, v) for v in variants]):
        done[index] = point
        progress.step("Studies", len(done), len(variants))
    points: dict[str, list[Any]] = {}
    for index, variant in enumerate(variants):
        points.setdefault(variant.study, []).append(done[index])

    findings, found = Findings(), dict[str, Any]()
    if studies.learning_curve:
        found["learning_curve"] = _learning_curve(points["learning_curve"], events, findings)
    if studies.complexity:
        found["complexity"] = {"option": option, "values": values, "points": points["complexity"]}
    if studies.shuffled_labels:
        found["shuffled_labels"] = _control(points["shuffled"], events, findings)
    if studies.boundary:
        found["boundary"] = _boundary(studies.boundary, events, scheme, trained[recipe.name])
    if found:
        name = metric_name(events.classes)
        findings.results["studies"] = {"method": recipe.name, "metric": name, **found}
    return findings


def _studied(studies: Studies, recipes: list[Recipe]) -> Recipe:
    return next(recipe for recipe in recipes if studies.method in (None, recipe.name))


def _complexities(asked: Complexity, recipe: Recipe) -> tuple[str, list[Any]]:
    known = recipe.estimator.get_params()
    option = asked.option or next((key for key in _COMPLEXITIES if key in known), "")
    if option:
        check_choice("complexity", option, known)
    if not option or not (values := asked.values or _COMPLEXITIES.get(option)):
        raise Error(f"For {recipe.name!r}, give complexity: {{option: NAME, values: [...]}}.")
    for value in values:
        recipe.with_options(**{option: value}).estimator._check_options()
    return option, values


def _judged(events: Dataset, scheme: Scheme, variant: _Variant) -> dict[str, float]:
    if variant.shuffle:
        order = np.random.default_rng([scheme.rule.seed, variant.shuffle]).permutation(len(events))
        events = replace(events, y=events.y[order], weight=events.weight[order])
    rows = scheme.training_rows(events, 0)
    rows = rows[scheme.lots(events, rows, scheme.n_folds) < variant.share]
    data = training_set(events, variant.recipe, rows, scheme.task)
    with located(f"The {variant.study} study"):
        data = replace(data, validation=scheme.validation(events, rows, 0))
        predictor = fit_pipeline(variant.recipe, data).predictor
    point: dict[str, float] = {"events": len(rows)}
    for side, some in (("training", rows), ("held_out", scheme.held_out_rows(events, 0))):
        scores = predictor.score(events.matrix(variant.recipe.features, some))
        figure = metric(events.y[some], scores, events.weight[some], data.n_classes)
        point[side], point[f"{side}_error"] = figure
    return point


def _learning_curve(points: list[Any], events: Dataset, findings: Findings) -> dict[str, Any]:
    sizes, values = (np.array([p[key] for p in points], float) for key in ("events", "held_out"))
    if len(points) < 4 or not np.isfinite(values).all():
        return {"points": points}
    further = np.geomspace(sizes[0], 10 * sizes[-1], 40)
    curve, spread = power_law(
        sizes, values, points[-1]["held_out_error"], np.append(further, [sizes[-1], 4 * sizes[-1]])
    )
    gain, gain_error = curve[-1] - curve[-2], spread[-1]
    name = metric_name(events.classes)
    helps = gain * (1 if events.classes else -1) > max(
        2 * gain_error, points[-1]["held_out_error"] / 4
    )
    findings.sentences.append(
        ("More simulation would probably help" if helps else "No gain from more events is evident")
        + f": four times as many should change the {name} by {measured(gain, gain_error)}, if "
        "the learning curve goes on as a power law."
    )
    extrapolation = {"events": further, "value": curve[:-2], "error": spread[:-2]}
    return {
        "points": points,
        "extrapolation": extrapolation,
        "gain": gain,
        "gain_error": gain_error,
    }


def power_law(
    sizes: Float64, values: Float64, error: float, at: Float64
) -> tuple[Float64, Float64]:
    """a + b·n^(−c) at other sizes, averaged over c by its likelihood, and the spread of that.

    The points share their held-out events, so most of their common `error` cancels in the trend.
    What remains is taken from their scatter about the curve, as falling with 1/√n, but as no
    less than a quarter of that error.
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


def _control(points: list[Any], events: Dataset, findings: Findings) -> dict[str, Any]:
    value = np.mean([point["held_out"] for point in points])
    error = np.mean([point["held_out_error"] for point in points]) / np.sqrt(len(points))
    centre = np.average(events.y, weights=events.weight)
    chance = (
        0.5
        if events.classes
        else np.average((events.y - centre) ** 2, weights=events.weight) ** 0.5
    )
    said = f"With shuffled labels the {metric_name(events.classes)} is {measured(value, error)}"
    if (value - chance) * (1 if events.classes else -1) > 4 * error:
        findings.warn("leakage", f"{said}, better than chance. Look for repeated events.")
    else:
        findings.sentences.append(f"{said}: no better than chance, as it should be.")
    return {"value": value, "error": error, "chance": chance, "points": points}


def _boundary(
    names: list[str], events: Dataset, scheme: Scheme, trained: Trained
) -> dict[str, Any]:
    """The score over a plane, averaged over the other features of some held-out events."""
    inputs, rows = trained.model.inputs, scheme.held_out_rows(events, 0)
    rows = np.random.default_rng(scheme.rule.seed).permutation(rows)[:_SHOWN_EVENTS]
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
        scores += trained.model.predictors[0].score(varied)[:, 0] / len(x[:_AVERAGED_EVENTS])
    shown = {"values": x[:, columns], "y": events.y[rows]}
    return {"features": names, "axes": axes, "scores": scores.reshape(_GRID, -1), "events": shown}
