"""Estimating a quantity, such as an energy."""

from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from mvakit.analysis.checks.comparison import compare_methods
from mvakit.analysis.checks.few_events import check_class_sizes
from mvakit.analysis.checks.importance import measure_importance
from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.mismodelling import check_modelling
from mvakit.analysis.checks.overtraining import check_overtraining
from mvakit.analysis.checks.performance import (
    UNSEEN,
    describe_performance,
    describe_unlabelled,
    subject_for,
)
from mvakit.analysis.config.combinations import JUDGED_STEPS, UNLABELLED_STEPS
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.analysis.config.targets import DirectionSettings, Target
from mvakit.analysis.config.values import Edges, as_list
from mvakit.analysis.cut.choosing import choose_cuts
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.columns import GIVEN_TARGET
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.regression.coverage import check_coverage
from mvakit.analysis.regression.resolution import regression_performance
from mvakit.analysis.regression.seams import check_seams
from mvakit.analysis.regression.targets import combine_targets, for_target
from mvakit.analysis.studies.curves import run_studies
from mvakit.analysis.studies.settings import StudySettings
from mvakit.analysis.studies.what_to_simulate import advise_on_simulation
from mvakit.analysis.task import Check, Task, TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.errors import Error
from mvakit.predictors.base import Predictor
from mvakit.predictors.links import Link
from mvakit.records.method import MethodRecord
from mvakit.report.summary import bias, resolution
from mvakit.report.wording import measured

_WITH_SEVERAL_TARGETS = frozenset(
    {"target", "target_transform", "edges", "cut", "split", "rows", "group", "collections"}
) | {"construct", "interval"}


class Estimation(Task):
    """What a regression and an unfolding share. Training and all checks may see a logarithm."""

    estimator_type = "regressor"
    supervised = True
    works_with = JUDGED_STEPS | {"rows", "group", "collections"}
    keys_after_training = frozenset({"edges"})

    target: Target = None
    """The `EXPR` that a [regression](../tasks/regression.md) estimates, or a list, or the keys of
    a direction. It implies the task."""
    target_transform: Literal["log", "none"] | None = None
    """`log` learns the target's logarithm. `none` takes it as it is, even if it looks periodic."""
    edges: Edges | None = None
    """The bins of the target, for its resolution or its spectrum."""
    studies: StudySettings = Field(default_factory=StudySettings)

    @property
    def targets(self) -> list[str]:
        if isinstance(self.target, DirectionSettings):
            return self.target.expressions
        return as_list(self.target)

    @property
    def logarithmic(self) -> bool:
        return self.target_transform == "log"

    def score_map(self, events: Dataset, method: MethodResult) -> Predictor | None:
        return Link("exp", method.model.n_outputs) if self.logarithmic else None

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        return regression_performance(events, method, self.logarithmic, self.edges)


class Regression(Estimation):
    name = "regression"
    default_methods: ClassVar[tuple[str, ...]] = ("bdt", "linear", "mlp", "blend")
    works_with = Estimation.works_with | UNLABELLED_STEPS | {"split", "interval"}

    cut: CutSettings = Field(default_factory=CutSettings)

    def is_implied_by(self, events: EventSettings) -> bool:
        return self.target is not None

    def declarations(self) -> dict[str, frozenset[str]]:
        several = {"a list of targets": _WITH_SEVERAL_TARGETS} if len(self.targets) > 1 else {}
        return super().declarations() | several

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if self.target is None:
            raise Error("A regression needs target: EXPR.")
        if len(set(self.targets)) < len(self.targets):
            raise Error("A target is listed twice.")
        super().check_settings(events, training)

    def checks(self) -> list[Check]:
        return [
            describe_inputs,
            describe_performance,
            compare_methods,
            describe_unlabelled,
            check_coverage,
            check_class_sizes,
            partial(choose_cuts, self.cut),
            check_modelling,
            check_overtraining,
            measure_importance,
            partial(run_studies, self.studies),
            partial(advise_on_simulation, self.studies),
        ]

    def prepare(self, events: Dataset) -> Dataset:
        if self.target_transform is None:
            check_seams(events, self.targets)
        if not self.logarithmic:
            return events
        if (unusable := (events.y <= 0).reshape(len(events), -1).any(axis=1)).any():
            row = unusable.argmax()
            raise Error(
                f"target_transform: log needs a positive target, but in {unusable.sum():,} events "
                f"it is not, first at entry {events.entry[row]} of "
                f"{events.files[events.file[row]]}. Leave them out with a selection."
            )
        return replace(events, y=np.log(events.y)).with_column(GIVEN_TARGET, events.y)

    def score_suffixes(self, events: Dataset) -> list[str]:
        return [f"_{target}" for target in self.targets] if len(self.targets) > 1 else [""]

    def evaluate(self, run: TrainedAnalysis) -> Findings:
        """The checks see one target at a time, and only the estimate without its interval."""
        runs = {}
        for k, target in enumerate(self.targets):
            keys = {"target": target, "edges": self.edges or run.chosen_bins.get(target)}
            runs[target] = for_target(run, k, run.task.model_copy(update=keys))
        return combine_targets(runs, super().evaluate)

    def merit(self, performance: MethodRecord) -> float:
        return -performance["rmse"]

    def title(self, events: Dataset) -> str:
        return f"Estimating {' and '.join(self.targets)}"

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        record = methods[leading]
        return (
            f"{subject_for(leading, methods)} reaches an RMSE of "
            f"{measured(record['rmse'], record['rmse_error'])} {UNSEEN}, with a bias of "
            f"{bias(record)} and a resolution of {resolution(record)}."
        )
