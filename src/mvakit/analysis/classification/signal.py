"""What the tasks that search for a signal share: the cut, the working points and the fit."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field

from mvakit.analysis.classification.separation import separation
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.analysis.config.values import as_list, short_for
from mvakit.analysis.cut.regions import region_give_aways
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.fit.check import asks_for_fit, fit_signal
from mvakit.analysis.fit.preflight import check_fit, named_signal
from mvakit.analysis.fit.regions import follows_cut
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.task import PlannedAnalysis, Task, TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.records.method import MethodRecord
from mvakit.report.wording import percent
from mvakit.stats.events import select
from mvakit.stats.weighted import effective_size, quantiles


class SignalSearch(Task):
    works_with = frozenset(
        {
            "signal",
            "split",
            "rows",
            "group",
            "collections",
            "parameters",
            "systematics",
            "decorrelate",
        }
    )
    keys_after_training = frozenset({"working_points"})

    cut: CutSettings = Field(default_factory=CutSettings)
    """How [the cut](../concepts/statistics.md#the-cut) is chosen. `false` leaves it out."""
    working_points: Annotated[
        list[Annotated[float, Field(gt=0, lt=1)]], BeforeValidator(as_list), Field(max_length=12)
    ] = Field(default_factory=list)
    """The background efficiencies at which the signal's is quoted."""
    fit: Annotated[FitSettings | None, short_for("method")] = None
    """The histograms and [the fit](../tasks/fit.md). `true` takes the defaults."""

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        super().check_settings(events, training)
        if self.fit and follows_cut(self.fit):
            self.cut.precede_fit()

    def give_aways(self, events: AnalysisEvents) -> dict[str, str]:
        return region_give_aways(self.cut, events)

    def check_planned(self, planned: PlannedAnalysis) -> None:
        super().check_planned(planned)
        check_fit(self.fit, self.cut, planned)

    def evaluate(self, run: TrainedAnalysis) -> Findings:
        """A fit comes before the checks, for it ranks the methods."""
        if not asks_for_fit(self.fit, run):
            return super().evaluate(run)
        fitted = run.result_of(partial(fit_signal, self.fit, self.cut))
        findings = super().evaluate(replace(run, ranking=fitted.ranking))
        findings.add(fitted)
        return findings

    @property
    def signal_among_several(self) -> str | None:
        return self.fit.signal if self.fit else None

    def signal_class(self, events: Dataset) -> int | None:
        return super().signal_class(events) or named_signal(self.fit, self.learned_classes(events))

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        return separation(events, method, tuple(sorted(set(self.working_points))))


def check_working_points(levels: list[float], run: TrainedAnalysis) -> Findings:
    """Whether enough background is simulated for the efficiencies that the user asked for."""
    findings = Findings()
    if levels and not run.has_signal:
        findings.warn("unused_key", "working_points needs two classes, or one that signal names.")
    elif levels:
        signal, score, weight = run.against_background(run.leading)
        thresholds = -quantiles(-score[~signal], weight[~signal], levels)
        past = (~signal & (score >= threshold) for threshold in thresholds)
        sizes = (
            effective_size(weight[rows], event_id=select(run.events.cluster, rows)) for rows in past
        )
        if thin := [
            percent(level) for level, size in zip(levels, sizes, strict=True) if size < 9.5
        ]:
            findings.warn(
                "few_events",
                f"Fewer than 10 effective background events pass the working point(s) at "
                f"{', '.join(thin)}, so the signal efficiency there is poorly known. Simulate more "
                "background.",
            )
    return findings
