"""Correcting the weights of one sample, usually a simulation, so that it looks like another.

A classifier that is trained on equal totals gives the probability p that an event is from the
target. The factor for an original event's weight is then the ratio of the densities, p/(1 − p).
"""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.optimize import brentq
from scipy.special import logit

from mvakit.analysis.checks.comparison import compare_methods
from mvakit.analysis.checks.few_events import check_class_sizes
from mvakit.analysis.checks.importance import measure_importance
from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.performance import describe_performance, subject_for
from mvakit.analysis.config.combinations import JUDGED_STEPS
from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import MethodSettings, TrainingSettings
from mvakit.analysis.config.values import Options
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.labels import label_key
from mvakit.analysis.reweighting.check import check_reweighting
from mvakit.analysis.task import Check, Task
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.training.result import MethodResult
from mvakit.errors import Error, listing
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.links import Link
from mvakit.predictors.transforms import Interpolate
from mvakit.records.method import MethodRecord
from mvakit.report.wording import measured, number
from mvakit.stats.events import select
from mvakit.stats.log_loss import LogLoss
from mvakit.stats.metrics import Metric
from mvakit.stats.weighted import effective_size

# A ratio of densities is smooth, and deep trees or networks only add noise to it.
_DEFAULT_OPTIONS: dict[str, Options] = {
    "bdt": {
        "max_depth": 3,
        "learning_rate": 0.07,
        "min_samples_leaf": 50,
        "random_strength": 3,
    },
    "mlp": {
        "hidden_layer_sizes": [64],
        "scaling": "gaussianise",
        "solver": "adam",
        "max_iter": 100,
        "dropout": 0.0,
        "weight_decay": 0.05,
        "n_iter_no_change": 10,
        "tol": 1e-5,
        "learning_rate_init": 0.01,
    },
}


class Reweighting(Task):
    """Training and the checks see the probability. `score_map` turns it into the factor."""

    name = "reweighting"
    estimator_type = "classifier"
    default_methods = ("bdt", "mlp", "blend")
    supervised = True
    needs_classes = True
    samples_add_up = False
    works_with = JUDGED_STEPS | {"split", "rows", "collections", "calibrate"}
    keys_after_training = frozenset({"max_factor"})

    max_factor: Annotated[float, Field(gt=1, allow_inf_nan=False)] | None = None
    """The largest factor that a [reweighting](../tasks/reweighting.md) gives."""

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if any(sample.data for sample in events.samples):
            raise Error("For reweighting, give the data label: target, and not data: true.")
        super().check_settings(events, training)

    def may_be_recorded(self, sample: SampleSettings) -> bool:
        """The original loses the blinded region too, or its factors would make up for it."""
        return True

    def checks(self) -> list[Check]:
        return [
            describe_inputs,
            describe_performance,
            check_reweighting,
            compare_methods,
            check_class_sizes,
            measure_importance,
        ]

    def prepare(self, events: Dataset) -> Dataset:
        if [label_key(name) for name in events.classes] != ["original", "target"]:
            raise Error(
                "Reweighting needs the two labels 'original' and 'target', but the events have "
                f"{listing(events.classes)}."
            )
        return events

    def split_method(self, given: MethodSettings) -> tuple[MethodSettings, Options]:
        if isinstance(given.method, str) and given.method in _DEFAULT_OPTIONS and not given.tune:
            given = given.model_copy(update=_DEFAULT_OPTIONS[given.method] | given.options)
        return given, {}

    def check_recipe(self, recipe: Recipe) -> None:
        if recipe.score_kind != "probability":
            raise Error("Reweighting needs a probability. Add calibrate: true to get one.")

    def metric(self, events: Dataset) -> Metric:
        return LogLoss()

    def score_map(self, events: Dataset, method: MethodResult) -> Predictor:
        """One constant for all folds makes the out-of-fold factors keep the original's total."""
        original = events.y == 0
        weight = events.weight[original]
        # No event stands for more than the whole sample, even where a method gives p = 1.
        reach = np.log(max(len(weight), 10))
        highest = np.log(self.max_factor) if self.max_factor else np.inf
        with np.errstate(divide="ignore"):
            log_odds = logit(method.scores[original].clip(0, 1)).clip(-reach, reach)

        def excess(shift: float) -> float:
            return weight @ np.exp(np.minimum(log_odds + shift, highest)) - weight.sum()

        if not excess(-2 * reach) < 0 < excess(2 * reach):
            raise Error(
                "The reweighted original has no positive total: its largest factors fall on "
                "negative weights. Set max_factor, or supply more events."
            )
        shift = brentq(excess, -2 * reach, 2 * reach, xtol=1e-14)
        knots = np.array([-reach, np.clip(highest - shift, -reach + 1e-9, reach)])
        limited = Interpolate.through([(knots, knots + shift)], rounded=False)
        return chain(Link("clip"), Link("logit"), limited, Link("exp"))

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        loss = LogLoss().estimate(events.y, method.scores, events.weight, events.cluster)
        original = events.y == 0
        factors = self.score_map(events, method).score(method.scores[original, None])[:, 0]
        weight, cluster = events.weight[original], select(events.cluster, original)
        return {
            "log_loss": loss.value,
            "log_loss_error": loss.error,
            "effective_size": effective_size(weight * factors, event_id=cluster),
            "effective_size_before": effective_size(weight, event_id=cluster),
            "largest_factor": factors.max(),
        }

    def merit(self, performance: MethodRecord) -> float:
        return -performance["log_loss"]

    def title(self, events: Dataset) -> str:
        return "Reweighting the original to the target"

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        record = methods[leading]
        return (
            f"{subject_for(leading, methods)} reaches a log loss of "
            f"{measured(record['log_loss'], record['log_loss_error'])} out of fold, where doing "
            f"nothing gives 0.693. Its factors keep the original's total, and take its effective "
            f"size from {number(record['effective_size_before'])} to "
            f"{number(record['effective_size'])} events."
        )
