"""How well each method does, which is the best, and the first sentence of the verdict."""

from collections.abc import Sequence
from statistics import fmean

from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.records.method import MethodRecord
from mvakit.records.training import UnlabelledTrial
from mvakit.report.summary import STEP_NAMES, angle
from mvakit.report.wording import measured, number

UNSEEN = "on events that it never trained on"


def describe_performance(run: TrainedAnalysis) -> Findings:
    findings = Findings({"best": run.best, "leading": run.leading})
    if not run.methods:
        findings.sentences.append("No method was trained.")
        return findings
    for name, method in run.methods.items():
        findings.methods[name] = {
            **run.performance[name],
            "score_kind": method.score_kind,
            "features": list(method.features),
            "deployable": method.deployable,
            "scoring_microseconds": method.scoring_microseconds,
            **method.training,
        }
        if run.rows:
            findings.methods[name]["rows"] = run.rows.performance[name]
    findings.sentences.append(run.task.headline(run.leading, findings.methods))
    if run.methods[run.leading].frozen:
        findings.sentences[-1] = (
            findings.sentences[-1].replace(f" {UNSEEN}", "")
            + " It is frozen, and was not trained here."
        )
    if run.rows:
        rows = findings.methods[run.leading]["rows"]
        findings.sentences.append(_rows_sentence(rows, len(run.rows.events), len(run.events)))
    return findings


def _rows_sentence(rows: MethodRecord, n_rows: int, n_events: int) -> str:
    combined = "its rows combined" if "angle_68" in rows else "the mean score of its rows"
    counted = f"Results count the {n_events:,} events, each with {combined}"
    if "auc" in rows:
        alone = f"an AUC of {measured(rows['auc'], rows['auc_error'])}"
    elif "rmse" in rows:
        alone = f"an RMSE of {measured(rows['rmse'], rows['rmse_error'])}"
    elif "angle_68" in rows:
        alone = f"a 68% radius of {angle(rows, '68')}"
    else:
        return f"{counted}."
    return f"{counted}. One by one, the {n_rows:,} rows reach {alone}."


def subject_for(name: str, methods: dict[str, MethodRecord]) -> str:
    if len(methods) == 1 or not methods[name]["deployable"]:
        return name
    if all(record["deployable"] for record in methods.values()):
        return f"The best method, {name},"
    return f"The best deployable method, {name},"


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
