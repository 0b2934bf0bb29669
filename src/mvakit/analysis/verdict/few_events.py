"""Whether a few events, or a few large weights, decide a result."""

import numpy as np

from mvakit.analysis.outcome import Findings, Outcome
from mvakit.arrays import Float64
from mvakit.report.wording import number, percent
from mvakit.stats.weighted import effective_size

_LARGEST = 5


def check_class_sizes(outcome: Outcome) -> Findings:
    findings, events = Findings(), outcome.events
    groups = {f"The class {name!r}": events.y == k for k, name in enumerate(events.classes)}
    for subject, rows in (groups or {"The sample": np.ones(len(events), bool)}).items():
        weight = events.weight[rows]
        size = effective_size(weight)
        if size < 20 or size < min(len(weight) / 4, 300):
            findings.warn(
                "few_events",
                f"{subject} {shortage(weight)}, so every figure is uncertain, and so is its error. "
                "Supply more events, most of all where the weights are large.",
            )
    return findings


def too_few_past_cut(weight: Float64) -> bool:
    size = effective_size(weight)
    return size < 9.5 or size < min(len(weight) / 3, 30)


def shortage(weight: Float64) -> str:
    """The predicate of a sentence on how little these events are worth."""
    size, sizes = effective_size(weight), np.sort(np.abs(weight))
    if not len(weight):
        return "has no events"
    if size >= len(weight) / 2 or len(weight) <= _LARGEST:
        return f"has only {len(weight):,} event(s)"
    share = percent(sizes[-_LARGEST:].sum() / sizes.sum())
    return (
        f"has {len(weight):,} events that are worth only {number(size, 3)} of equal weight "
        f"(the {_LARGEST} largest weights make up {share})"
    )
