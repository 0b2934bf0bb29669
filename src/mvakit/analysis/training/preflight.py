"""What can be known about the methods once the events are read, before any training."""

import numpy as np

from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.store import check_training_memory
from mvakit.analysis.findings import Findings
from mvakit.analysis.training.cameras import as_images, check_waveforms
from mvakit.analysis.training.fitting import check_postprocessing, training_set
from mvakit.analysis.training.intervals import check_calibration_events
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.training.scheduling import training_bytes
from mvakit.analysis.training.unlabelled import usable_rows
from mvakit.errors import Error, listing, located
from mvakit.methods.trees.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from mvakit.runtime import memory

_BDT = GradientBoostingClassifier, GradientBoostingRegressor


def check_methods(
    events: AnalysisEvents, recipes: list[Recipe], plan: FoldPlan, local: bool, findings: Findings
) -> None:
    _check_recipes(events.simulated, recipes, plan, local)
    check_waveforms(events.simulated, recipes, findings)
    _check_unlabelled(events, recipes, plan)
    _warn_of_unused_collections(events.simulated, recipes, findings)
    _note_negative_weights(events.simulated, recipes, findings)


def _check_recipes(events: Dataset, recipes: list[Recipe], plan: FoldPlan, local: bool) -> None:
    """Refuse what would fail in training. Memory is checked only for `local` training."""
    rows = plan.training_rows(events, plan.n_folds - 1)
    for recipe in recipes:
        with located(f"methods.{recipe.name}"):
            if recipe.decorrelate and not plan.task.can_decorrelate(events):
                raise Error("decorrelate needs two classes, or an anomaly score.")
            if recipe.decorrelate or recipe.calibrate:
                for fold in range(plan.n_folds):
                    check_postprocessing(events, recipe, plan, fold)
            for fold in range(plan.n_folds) if recipe.interval else ():
                training = plan.training_rows(events, fold)
                validation = training[plan.validation(events, training, fold)]
                check_calibration_events(events.weight[validation], recipe.interval or 0)
            if local:
                needed = training_bytes(events, recipe, len(rows))
                check_training_memory(
                    needed, memory.is_on_disk(events.x), isinstance(recipe.estimator, _BDT)
                )
            data = training_set(events, recipe, rows, plan.task)
            if recipe.cameras:
                _, data = as_images(recipe.cameras, data)
            recipe.estimator._check_events(data)


def _check_unlabelled(events: AnalysisEvents, recipes: list[Recipe], plan: FoldPlan) -> None:
    for recipe in (recipe for recipe in recipes if recipe.given.unlabelled_steps):
        if events.unlabelled is None:
            key = recipe.given.unlabelled_steps[0]
            raise Error(f"methods.{recipe.name}: {key} needs a sample with unlabelled: true.")
        with located(f"methods.{recipe.name}"), located("The unlabelled events"):
            for fold in range(plan.n_folds):
                rows = usable_rows(events.unlabelled, events.simulated, recipe, fold)
                training_set(events.unlabelled, recipe, rows, plan.task).normalised()


def _warn_of_unused_collections(events: Dataset, recipes: list[Recipe], findings: Findings) -> None:
    used = {name for recipe in recipes for name in recipe.features}
    if unused := [name for name in events.inputs.collections if name not in used]:
        findings.warn(
            "unused_key",
            f"No method learns from the collection {listing(unused)}. Only deepsets, transformer "
            "and rnn take collections.",
        )


def _note_negative_weights(events: Dataset, recipes: list[Recipe], findings: Findings) -> None:
    if not (negative := np.count_nonzero(events.weight < 0)):
        return
    total = np.count_nonzero(events.weight)
    treatments = {
        "subtract": "subtract them",
        "ignore": f"ignore them and train on the other {total - negative:,}",
        "absolute": "train on their absolute values",
    }
    for policy, treatment in treatments.items():
        if names := [recipe.name for recipe in recipes if recipe.negative_weights == policy]:
            findings.note(
                f"{negative:,} events have negative weights. The methods {listing(names)} "
                f"{treatment}. All {total:,} count, with their signs, in yields and efficiencies."
            )
