"""Whether the intervals of a regression hold the true value as often as they claim."""

import numpy as np

from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.records.regression import CoveragePoint
from mvakit.report.wording import percent
from mvakit.stats.events import select
from mvakit.stats.weighted import bin_index, effective_size, equal_edges, mean_with_error

_MOST_BINS, _EVENTS_A_BIN = 8, 150
_SIGNIFICANT, _NOTICEABLE = 3.0, 0.03  # in standard errors, and as a share of the events


def check_coverage(run: TrainedAnalysis) -> Findings:
    findings, rows = Findings(), run.rows or run
    events = rows.events
    for name, method in rows.methods.items():
        if method.interval is None or not (method.recipe and (claimed := method.recipe.interval)):
            continue
        low, high = method.interval.T
        covered = (low <= events.y) & (events.y <= high)
        coverage = mean_with_error(covered, events.weight, events.cluster)
        n_bins = int(np.clip(effective_size(events.weight) // _EVENTS_A_BIN, 1, _MOST_BINS))
        index = bin_index(method.scores, equal_edges(method.scores, np.abs(events.weight), n_bins))
        profile: list[CoveragePoint] = []
        for in_bin in (index == k for k in np.unique(index)):
            centre = float(np.median(method.scores[in_bin]))
            cluster = select(events.cluster, in_bin)
            share, error = mean_with_error(covered[in_bin], events.weight[in_bin], cluster)
            estimate = float(np.exp(centre)) if run.task.logarithmic else centre
            profile.append({"estimate": estimate, "coverage": share, "error": error})
        findings.methods[name] = {
            "interval": claimed,
            "coverage": coverage.value,
            "coverage_error": coverage.error,
            "coverage_profile": profile,
        }
        said = (
            f"The {percent(claimed)} intervals of {name} hold the true value for "
            f"{percent(*coverage)} of the {'rows' if run.rows else 'events'}."
        )
        if abs(coverage.value - claimed) > max(_SIGNIFICANT * coverage.error, _NOTICEABLE):
            findings.warn("coverage", f"{said} More events would calibrate them better.")
        else:
            findings.sentences.append(said)
    return findings
