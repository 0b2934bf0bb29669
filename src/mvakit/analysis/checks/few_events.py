"""Whether a few events, or a few large weights, decide a result."""

import numpy as np

from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Float64
from mvakit.errors import listing
from mvakit.report.wording import apart, percent
from mvakit.stats.events import per_event, select
from mvakit.stats.weighted import effective_size

_LARGEST = 5


def check_class_sizes(run: TrainedAnalysis) -> Findings:
    findings, events = Findings(), run.events
    groups = {f"The class {name!r}": events.y == k for k, name in enumerate(events.classes)}
    for subject, rows in (groups or {"The sample": np.ones(len(events), bool)}).items():
        weight = per_event(events.weight[rows], select(events.cluster, rows))
        size = effective_size(weight)
        if size < 20 or size < min(len(weight) / 4, 300):
            findings.warn(
                "few_events",
                f"{subject} {shortage(weight)}, so every result is uncertain, and so is its error. "
                "Supply more events, most of all where the weights are large.",
            )
    aucs = {name: record.get("auc", 0.5) for name, record in run.performance.items()}
    if outside := [name for name, auc in aucs.items() if abs(auc - 0.5) > 0.5 + 1e-9]:
        findings.warn(
            "few_events",
            f"The AUC of {listing(outside)} lies outside 0 to 1, at "
            f"{apart(aucs[outside[0]], 0, 1, digits=6)}. "
            "Negative weights allow that where too few events are left to cancel them. It is a "
            "fluctuation, not a better separation: supply more events.",
        )
    return findings


def too_few_past_cut(weight: Float64) -> bool:
    """Here and in `shortage`, `weight` has one entry for each event, not for each row."""
    size = effective_size(weight)
    return size < 9.5 or size < min(len(weight) / 3, 30)


def shortage(weight: Float64, needed: float = 0.0) -> str:
    """The end of a sentence on how few these events are, such as "has only 3 event(s)"."""
    size, sizes = effective_size(weight), np.sort(np.abs(weight))
    if not len(weight):
        return "has no events"
    if len(weight) <= _LARGEST or (size >= len(weight) / 2 and not size < needed <= len(weight)):
        return f"has only {len(weight):,} event(s)"
    share = percent(sizes[-_LARGEST:].sum() / sizes.sum())
    return (
        f"has {len(weight):,} events that are worth only {apart(size, needed, digits=3)} of equal "
        f"weight (the {_LARGEST} largest weights make up {share})"
    )
