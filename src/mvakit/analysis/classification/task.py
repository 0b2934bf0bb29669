"""Telling signal from background, or several classes from each other."""

from functools import partial

from pydantic import Field

from mvakit.analysis.checks.comparison import compare_methods
from mvakit.analysis.checks.few_events import check_class_sizes
from mvakit.analysis.checks.importance import measure_importance
from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.mismodelling import check_modelling
from mvakit.analysis.checks.overtraining import check_overtraining
from mvakit.analysis.checks.performance import describe_performance, describe_unlabelled
from mvakit.analysis.checks.reliability import check_reliability
from mvakit.analysis.checks.sculpting import check_sculpting
from mvakit.analysis.classification.certainty import choose_cuts_with_certainty
from mvakit.analysis.classification.separation import separation_headline
from mvakit.analysis.classification.signal import SignalSearch, check_working_points
from mvakit.analysis.config.combinations import JUDGED_STEPS, SEARCH_FORMS, UNLABELLED_STEPS
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.points import Points
from mvakit.analysis.fit.check import write_histograms
from mvakit.analysis.fit.nuisances import find_nuisances
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.studies.curves import run_studies
from mvakit.analysis.studies.settings import StudySettings
from mvakit.analysis.studies.what_to_simulate import advise_on_simulation
from mvakit.analysis.task import Check, PlannedAnalysis, WithVariations
from mvakit.analysis.training.optimal import Nuisances
from mvakit.records.method import MethodRecord


class Classification(SignalSearch):
    name = "classification"
    estimator_type = "classifier"
    default_methods = ("bdt", "fisher", "mlp", "blend")
    supervised = True
    needs_classes = True
    measures_signal = True
    works_with = SignalSearch.works_with.union(
        JUDGED_STEPS, UNLABELLED_STEPS, SEARCH_FORMS, ["calibrate"]
    )

    studies: StudySettings = Field(default_factory=StudySettings)
    """Further trainings that show what limits a method."""

    def checks(self) -> list[Check]:
        return [
            describe_inputs,
            describe_performance,
            compare_methods,
            describe_unlabelled,
            check_class_sizes,
            partial(check_working_points, self.working_points),
            WithVariations(partial(choose_cuts_with_certainty, self.cut)),
            check_sculpting,
            check_modelling,
            check_reliability,
            WithVariations(partial(write_histograms, self.fit, self.cut)),
            check_overtraining,
            measure_importance,
            partial(run_studies, self.studies),
            partial(advise_on_simulation, self.studies),
        ]

    def checks_without_methods(self) -> list[Check]:
        fit = WithVariations(partial(write_histograms, self.fit, self.cut))
        return [describe_inputs, describe_performance, check_modelling, fit]

    def needs_signal(self, n_labels: int) -> bool:
        return n_labels == 2

    def nuisances(
        self, planned: PlannedAnalysis, events: AnalysisEvents, points: Points | None
    ) -> Nuisances:
        return find_nuisances(self.fit or FitSettings(), self.cut, planned, events, points)

    def merit(self, performance: MethodRecord) -> float:
        return performance["auc"]

    def title(self, events: Dataset) -> str:
        classes = events.classes
        return (
            f"{classes[1]} against {classes[0]}" if len(classes) == 2 else f"{len(classes)} classes"
        )

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        return separation_headline(leading, methods)
