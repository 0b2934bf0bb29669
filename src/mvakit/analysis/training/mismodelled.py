"""How far each fold's feature selection distrusts features on which data and simulation differ."""

from dataclasses import replace

import numpy as np

from mvakit.analysis.config.methods import MismodelledSettings, mismodelled_settings
from mvakit.analysis.data.columns import ROW_WEIGHT
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset, thinned
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.groups import event_numbers, grouped
from mvakit.analysis.findings import Findings
from mvakit.analysis.training.recipes import Recipe
from mvakit.arrays import Array, Float64, Int64
from mvakit.errors import Error, listing, located
from mvakit.stats import effective_size, ks_test
from mvakit.stats.events import select

_FALSE_ALARMS = 0.005  # the chance that a fold distrusts any of its well modelled features
_LEAST, _MOST_EVENTS = 20, 100_000  # on each side


def with_distrust(
    recipe: Recipe, events: AnalysisEvents, plan: FoldPlan, findings: Findings
) -> Recipe:
    """A fold sees neither the simulated nor the recorded events that its model will score."""
    if not (keys := mismodelled_settings(recipe.given.select)):
        return recipe
    with located(f"methods.{recipe.name}.select"):
        if events.recorded is None or events.simulated.is_recorded:
            raise Error("mismodelled compares the simulation with a sample that has data: true.")
        if recipe.given.construct:
            raise Error(
                "mismodelled cannot judge constructed features. Remove one of the two keys."
            )
        by_fold = [
            _distrust(_distances(events.simulated, events.recorded, recipe, plan, fold), keys)
            for fold in range(plan.n_folds)
        ]
        if any((distrust == 1).all() for distrust in by_fold):
            raise Error(
                f"Data and simulation differ in every feature, by a distance of {keys.limit:g} or "
                "more. Raise max_distance, or correct the simulation."
            )
    names = np.array(events.simulated.inputs.with_features(recipe.features).column_names)
    most = np.max(by_fold, axis=0)
    for treatment, chosen in (("leaves out", most == 1), ("penalises", (most > 0) & (most < 1))):
        if chosen.any():
            findings.note(
                f"The selection of {recipe.name} {treatment} {listing(names[chosen].tolist(), 30)} "
                "in one or more folds, as recorded events differ from the simulation there."
            )
    return replace(recipe, distrust=tuple(by_fold))


def _distrust(distances: Float64, keys: MismodelledSettings) -> Float64:
    share = (distances / keys.limit).clip(max=1)
    return np.floor(share) if keys.mismodelled == "exclude" else share


def _distances(
    simulated: Dataset, recorded: Dataset, recipe: Recipe, plan: FoldPlan, fold: int
) -> Float64:
    """The Kolmogorov-Smirnov distance of each column, or 0 where it is not significant.

    The data may or may not hold the signal, so the prediction that fits better counts.
    """
    data, rows = _visible_rows(recorded, fold), _visible_rows(simulated, fold)
    predictions = [rows]
    if plan.task.has_signal(simulated):
        predictions.append(rows[simulated.y[rows] == 0])
    predictions = [rows for rows in predictions if _enough(simulated, rows)]
    if not (predictions and _enough(recorded, data)):
        raise Error(
            f"Fewer than {_LEAST} recorded or simulated events are outside the blinded region, "
            "too few to tell which features are mismodelled. Show some with blind: EXPR or "
            "blind: false."
        )
    observed, found = _columns(recorded, recipe, data), []
    for rows in predictions:
        weights = simulated.weight[rows], recorded.weight[data]
        ids_a, ids_b = select(simulated.cluster, rows), select(recorded.cluster, data)
        tests = [
            ks_test(a, b, *weights, event_id_a=ids_a, event_id_b=ids_b)
            for a, b in zip(_columns(simulated, recipe, rows), observed, strict=True)
        ]
        found.append(
            [test.statistic * (test.pvalue < _FALSE_ALARMS / len(tests)) for test in tests]
        )
    return np.array(min(found, key=sum))


def _visible_rows(events: Dataset, fold: int) -> Int64:
    blinded = events.blinded
    if ROW_WEIGHT in events.columns:  # one blinded row hides its whole event
        blinded = grouped(events).blinded[event_numbers(events)]
    rows = (events.fold != fold) & (events.weight != 0) & ~blinded
    return thinned(np.flatnonzero(rows), _MOST_EVENTS)


def _enough(events: Dataset, rows: Int64) -> bool:
    weight, cluster = events.weight[rows], select(events.cluster, rows)
    return weight.sum() > 0 and effective_size(weight, event_id=cluster) >= _LEAST


def _columns(events: Dataset, recipe: Recipe, rows: Int64) -> Array:
    """Missing counts as lowest."""
    x = events.matrix(recipe.features, rows).T
    return np.where(np.isnan(x), -np.inf, x)
