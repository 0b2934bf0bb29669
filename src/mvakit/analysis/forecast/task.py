"""Forecasting a series from the last values of its features.

The rows become examples of a regression, whose target is the difference from a simple first guess.
So a method that learns nothing gives that guess.
"""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from mvakit import limits
from mvakit.analysis.checks.comparison import compare_methods
from mvakit.analysis.checks.performance import describe_performance, subject_for
from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import MethodSettings, TrainingSettings
from mvakit.analysis.config.targets import Target
from mvakit.analysis.config.values import Options, Positive, Text
from mvakit.analysis.data.columns import TIME, Columns
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.data.time_blocks import TimeBlocks
from mvakit.analysis.findings import Findings
from mvakit.analysis.forecast.arranging import SERIES, as_examples, later_blocks, series_of
from mvakit.analysis.forecast.check import (
    compare_with_guesses,
    count_examples,
    forecast_performance,
)
from mvakit.analysis.regression.coverage import check_coverage
from mvakit.analysis.regression.targets import for_target
from mvakit.analysis.task import Check, Task, TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.errors import Error, counted
from mvakit.folds import FoldRule
from mvakit.model.definitions import trace
from mvakit.model.history import History, in_order, usual_step
from mvakit.model.model import Model
from mvakit.records.method import MethodRecord
from mvakit.report.wording import measured


class Forecast(Task):
    name = "forecast"
    estimator_type = "regressor"
    supervised = True
    targets_may_be_missing = True
    default_methods = ("linear", "bdt", "blend")
    works_with = frozenset({"tune", "select", "interval"})

    target: Target = None
    horizon: Annotated[int, Field(ge=1, lt=2**31)] = 1
    """How many steps ahead a [forecast](../tasks/forecasts.md) looks. Without gaps, a step is a
    row."""
    history: Annotated[int, Field(ge=1, le=limits.FEATURES.most)] = 24
    """How many of each feature's last values it learns from. It should span several seasons."""
    series: Text | None = None
    """An `EXPR`, a number or text, that tells several series apart."""
    step: Positive | None = None
    """For uneven times: the width of the bins of time in which the rows are averaged."""

    @property
    def targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else []

    @property
    def conditions(self) -> list[str]:
        return self.targets

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if not (self.targets and events.time):
            raise Error(
                "A forecast needs one target: EXPR, and time: EXPR. For rows that are evenly "
                "spaced and in order, give time: Entry$."
            )
        if not all(sample.is_simulated for sample in events.samples):
            raise Error(
                "A forecast learns from all its samples, recorded or not. Leave out data: true and "
                "unlabelled: true."
            )
        for key in ("event_id", "categorical", "time_gap"):
            if getattr(events, key):
                raise Error(f"The task forecast cannot be combined with {key!r}. Remove it.")
        events.trust_event_id = True  # windows overlap by design, and the folds allow for that
        super().check_settings(events, training)

    def columns(self, sample: SampleSettings) -> Columns:
        return {SERIES: self.series} if self.series else {}

    def split_method(self, given: MethodSettings) -> tuple[MethodSettings, Options]:
        if given.features is None:
            return given, {}
        features = list(dict.fromkeys([*given.features, *self.targets]))
        return given.model_copy(update={"features": features}), {}

    def examples(self, rows: Dataset, settings: EventSettings, findings: Findings) -> Dataset:
        if arrays := list(rows.inputs.shapes):
            raise Error(
                f"A forecast takes one number a row, but {arrays[0]!r} is an array. Give an "
                f"element or a summary, as in Sum({arrays[0]})."
            )
        time, series = rows.columns[TIME], series_of(rows)
        if not len(known := in_order(time, series, rows.y)):
            raise Error(f"The target {self.target!r} is missing in every row.")
        step = self.step or usual_step(time[known], series[known])
        texts = str(settings.time), self.targets[0], self.series or ""
        history = History(*texts, self.horizon, self.history, step, bool(self.step))
        return as_examples(rows, history, findings)

    def time_blocks(self, events: Dataset, settings: EventSettings) -> TimeBlocks:
        assert events.inputs.history and settings.folds
        return later_blocks(events, events.inputs.history, settings.folds)

    def checks(self) -> list[Check]:
        judged = [describe_performance, compare_with_guesses, compare_methods, check_coverage]
        return [count_examples, *judged]

    def evaluate(self, run: TrainedAnalysis) -> Findings:
        return super().evaluate(for_target(run, 0, run.task))

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        return forecast_performance(events, method.scores)

    def merit(self, performance: MethodRecord) -> float:
        return -performance["rmse"]

    def saved_model(self, model: Model, events: Dataset, samples: list[OpenSample]) -> Model:
        """The predictor of the last fold, which has learned from all the examples."""
        assert model.inputs.history
        texts = [*model.inputs.features, *model.inputs.history.expressions]
        inputs = replace(model.inputs, definitions=trace(events.inputs.definitions, texts)[0])
        return replace(model, inputs=inputs, predictors=model.predictors[-1:], fold_rule=FoldRule())

    def title(self, events: Dataset) -> str:
        return f"Forecasting {self.target}, {counted(self.horizon, 'step')} ahead"

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        rmse = measured(methods[leading]["rmse"], methods[leading]["rmse_error"])
        return (
            f"{subject_for(leading, methods)} forecasts with an RMSE of {rmse}, at later times "
            "than it trained on."
        )
