"""Learning from recorded events alone, without any simulation.

Off events are all background, and on events are a mixture. So the best classifier of on against off
is also the best of signal against background: Metodiev, Nachman and Thaler, JHEP 10 (2017) 174.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from mvakit.analysis.checks.importance import measure_importance
from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.performance import describe_performance, subject_for
from mvakit.analysis.config.combinations import JUDGED_STEPS
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.methods import MethodSettings, TrainingSettings
from mvakit.analysis.config.values import Options
from mvakit.analysis.cut.choosing import describe_cuts, method_cuts
from mvakit.analysis.cut.regions import region_give_aways, training_regions
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.columns import ROW_WEIGHT, TRAIN_WEIGHT
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.groups import event_numbers, grouped
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import Check, Task, TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.errors import Error, listing
from mvakit.model.model import ScoreKind
from mvakit.records.method import MethodRecord
from mvakit.report.wording import number
from mvakit.stats.metrics import Auc
from mvakit.stats.on_off import best_of_several

# Most on events are background, so a leaf needs many events to show an excess.
_TREE_OPTIONS: dict[str, Options] = {
    "forest": {"min_samples_leaf": 30, "max_depth": 6, "max_features": 0.5},
    "tree": {"min_samples_leaf": 100},
    "bdt": {"max_depth": 3, "min_samples_leaf": 100},
}


class OnOff(Task):
    """The events that are trained on have a weight. The cut counts all recorded events."""

    name = "on_off"
    estimator_type = "classifier"
    default_methods = ("forest",)
    supervised = True
    learns_from_data = True
    samples_add_up = False
    works_with = JUDGED_STEPS | {"group", "collections", "decorrelate"}

    cut: CutSettings = Field(default_factory=CutSettings)

    def is_implied_by(self, events: EventSettings) -> bool:
        return self.cut.observed and all(sample.data for sample in events.samples)

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if not all(sample.data for sample in events.samples):
            raise Error(
                "The task on_off learns from recorded events alone, so each sample needs data: "
                "true. To train on simulation and count recorded events, leave out the task."
            )
        if not self.cut.observed:
            raise Error(
                "The task on_off needs its regions: cut: {theta2: EXPR, theta2_off: [EXPR, ...]}, "
                "or cut: {on_region: EXPR, off_region: EXPR, alpha: NUMBER}."
            )
        if events.blind is not False:
            raise Error("The task on_off looks at all recorded events. Say so with blind: false.")
        super().check_settings(events, training)

    def prepare(self, events: Dataset) -> Dataset:
        on, off = training_regions(grouped(events), self.cut)
        if ROW_WEIGHT in events.columns:
            on, off = on[event_numbers(events)], off[event_numbers(events)]
        for name, rows in (("on", on), ("off", off)):
            if not rows.any():
                raise Error(
                    f"No event lies in the {name} region alone. Check the cut's "
                    f"{listing(self.cut.regions)}."
                )
        if TRAIN_WEIGHT in events.columns:
            events = events.with_column(TRAIN_WEIGHT, events.training_weight * (on | off))
        weight = events.weight * (on | off)
        return replace(events, y=on.astype(np.int32), classes=("off", "on"), weight=weight)

    def give_aways(self, events: AnalysisEvents) -> dict[str, str]:
        return region_give_aways(self.cut, events)

    def has_signal(self, events: Dataset) -> bool:
        return True

    def split_method(self, given: MethodSettings) -> tuple[MethodSettings, Options]:
        if isinstance(given.method, str) and not given.tune:
            given = given.model_copy(update=_TREE_OPTIONS.get(given.method, {}) | given.options)
        return given, {}

    def score_kind(self, of_method: ScoreKind) -> ScoreKind:
        """The probability of being in the on region is not that of being signal."""
        return "rank"

    def checks(self) -> list[Check]:
        return [describe_inputs, describe_performance, measure_importance]

    def evaluate(self, run: TrainedAnalysis) -> Findings:
        cuts = run.result_of(partial(_most_significant_cuts, self.cut))
        findings = super().evaluate(replace(run, ranking=tuple(cuts.methods)))
        findings.add(cuts)
        return findings

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        auc = Auc().estimate(events.y, method.scores, events.weight, events.cluster)
        return {"auc": auc.value, "auc_error": auc.error}

    def merit(self, performance: MethodRecord) -> float:
        """`evaluate` ranks the methods by their significance instead."""
        return performance["auc"]

    def title(self, events: Dataset) -> str:
        return "The on region against the off region"

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        return (
            f"{subject_for(leading, methods)} has learned from recorded events alone, and scores "
            "each with a model that never saw it. Its score ranks events, and is no probability."
        )


def _most_significant_cuts(settings: CutSettings, run: TrainedAnalysis) -> Findings:
    """Its `methods` are in the order of their significance."""
    cuts = method_cuts(settings, run)
    found = {name: cut.choice.cut.significance for name, cut in cuts.items() if cut.choice}
    run = replace(run, ranking=tuple(sorted(cuts, key=lambda name: -found.get(name, -np.inf))))
    findings = describe_cuts(settings, run, cuts)
    findings.methods = {name: findings.methods[name] for name in run.ranking}
    if (
        len(found) > 1
        and run.leading in found
        and np.isfinite(findings.results["cut"]["significance"])
    ):
        overall = best_of_several(found[run.leading], len(found))
        findings.results["cut"]["significance_over_methods"] = overall
        findings.sentences.append(
            f"As the best of {len(found)} methods, that is worth about {number(overall, 3)}σ."
        )
    return findings
