"""The verdict on what unlabelled events gave."""

from collections.abc import Sequence
from statistics import fmean

from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.records.unlabelled import UnlabelledTrial
from mvakit.report.summary import STEP_NAMES
from mvakit.report.wording import number


def describe_unlabelled(run: TrainedAnalysis) -> Findings:
    return Findings(
        sentences=[
            unlabelled_sentence(name, trials)
            for name, method in run.methods.items()
            for trials in zip(*method.training.get("unlabelled", []), strict=True)
        ]
    )


def unlabelled_sentence(method: str, folds: Sequence[UnlabelledTrial]) -> str:
    first, n_kept = folds[0], sum(trial["kept"] for trial in folds)
    subject = f"{STEP_NAMES[first['step']]} on about {first['events']:,} unlabelled events"
    decision = f"was kept in {n_kept} of {len(folds)} fold(s)" if n_kept else "was not kept"
    if not (judged := [trial for trial in folds if trial["before"] is not None]):
        return f"{subject} {decision} for {method}: too few labelled events could judge it."
    before = number(fmean(trial["before"] for trial in judged), 3)
    after = number(fmean(trial["after"] for trial in judged), 3)
    return (
        f"{subject} {decision} for {method}. On validation events, the {first['metric']} is "
        f"{after} with it and {before} without."
    )
