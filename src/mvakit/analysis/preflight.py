"""What can be known to fail, or is worth saying, once the events are read and before training."""

import numpy as np

from mvakit.analysis.dataset import Dataset
from mvakit.analysis.fitting import check_map_events, training_set
from mvakit.analysis.memory import check_memory
from mvakit.analysis.outcome import Findings
from mvakit.analysis.recipes import Recipe
from mvakit.analysis.scheme import Scheme
from mvakit.errors import Error, listing, located
from mvakit.methods.data import check_totals

_MOSTLY_DIFFERENT = 0.9


def check_recipes(events: Dataset, recipes: list[Recipe], scheme: Scheme, local: bool) -> None:
    classes = events.classes if scheme.task == "classification" else ()
    for fold in range(scheme.n_folds):
        rows = scheme.training_rows(events, fold)
        with located(f"Among the training events of fold {fold}"):
            check_totals(events.y[rows], events.weight[rows], classes)
    if scheme.split:
        tested = scheme.held_out_rows(events, 0)
        with located("Among the test events"):
            check_totals(events.y[tested], events.weight[tested], events.classes)
    for recipe in recipes:
        with located(f"methods.{recipe.name}"):
            if recipe.calibrate and not classes:
                raise Error("calibrate needs a classification.")
            if recipe.decorrelate and len(classes) != 2 and scheme.task != "anomaly":
                raise Error("decorrelate needs two classes, or an anomaly score.")
            for fold in range(scheme.n_folds) if recipe.decorrelate or recipe.calibrate else ():
                check_map_events(events, recipe, scheme, fold)
            width = events.inputs.with_features(recipe.features).width
            if local:  # workers have memory of their own
                copies = 1 + bool(recipe.transform) + bool(recipe.tune or recipe.selector)
                own = len(rows) * (4 * width * copies + 64)
                check_memory(own + recipe.estimator._memory(len(rows), width), "Training")
            recipe.estimator._check_events(training_set(events, recipe, rows, scheme.task))


def remarks(events: Dataset, recipes: list[Recipe], scheme: Scheme, findings: Findings) -> None:
    findings.note(_folds(scheme))
    if negative := np.count_nonzero(events.weight < 0):
        total = np.count_nonzero(events.weight)
        told = {
            "subtract": "subtract them",
            "ignore": f"ignore them and train on the other {total - negative:,}",
            "absolute": "train on their absolute values",
        }
        for policy, what in told.items():
            if names := [recipe.name for recipe in recipes if recipe.negative_weights == policy]:
                findings.note(
                    f"{negative:,} events have negative weights. The methods {listing(names)} "
                    f"{what}. All {total:,} count, with their signs, in yields and efficiencies."
                )
    counting = events.weight != 0
    if scheme.rule.source == "hash":
        different, rows = len(np.unique(events.event_id[counting])), np.count_nonzero(counting)
        if different < _MOSTLY_DIFFERENT * rows:
            findings.note(
                f"Only {different:,} of the {rows:,} events differ in their features. Identical "
                "ones share a fold; if they are copies, the quoted errors are too small."
            )
    if constant := [name for name, x in events.scalars().items() if _is_constant(x[counting])]:
        findings.warn(
            "constant_features", f"{listing(constant)}: the same in every event, and of no use."
        )
    if damaged := findings.results.get("damaged_files"):
        findings.warn(
            "damaged_files",
            f"{len(damaged)} damaged file(s) were skipped, so yields may be low. "
            + " ".join(damaged[:20]),
        )


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[0]).all() or np.isnan(values).all())


def _folds(scheme: Scheme) -> str:
    ids = {
        "expression": f"the id {scheme.rule.expression!r}",
        "hash": "a hash of their features",
        "entry": "their entry number, as too many have identical features for a hash of those",
    }[scheme.rule.source]
    if not scheme.split:
        return f"Events are shared among {scheme.n_folds} folds by {ids}."
    return (
        f"Events are split by {ids}: {scheme.split.train:.0%} train, {scheme.split.validation:.0%} "
        f"validate and {scheme.split.test:.0%} test. Figures are from the test events, scaled up "
        "to the full yields. The model has seen the others, so its scores of them are biased."
    )
