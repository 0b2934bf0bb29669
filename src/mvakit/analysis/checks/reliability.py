"""Whether a score that claims to be a probability is one."""

import numpy as np

from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Bool, Float64, Int64
from mvakit.records.classification import ReliabilityCurve
from mvakit.stats.events import select
from mvakit.stats.metrics import balanced
from mvakit.stats.weighted import bin_index, effective_size, mean_with_error

_BINS = 10
_LEAST = 10  # effective events in a bin
_NOTICEABLE = 0.05


def check_reliability(run: TrainedAnalysis) -> Findings:
    findings, events = Findings(), run.events
    weight, curves = balanced(events.y, events.weight), {}
    for name, method in run.methods.items():
        if method.score_kind == "probability":
            scores = method.scores.reshape(len(events), -1)
            predicted = scores.argmax(axis=1) if scores.shape[1] > 1 else 1
            curves[name] = reliability(
                scores.max(axis=1), events.y == predicted, weight, events.cluster
            )
    if curves:
        findings.results["reliability"] = curves
    leading = curves.get(run.leading)
    if leading and leading["miscalibrated"]:
        findings.sentences.append(
            f"Read as a probability, the score is off by {leading['deviation']:.2f} on average. "
            f"That does not matter for a cut; for other uses add calibrate: true to {run.leading}."
        )
    return findings


def reliability(
    claimed: Float64, right: Bool, weight: Float64, cluster: Int64 | None = None
) -> ReliabilityCurve:
    """The share of events that are of the class, against the probability claimed for it."""
    index = bin_index(claimed, np.linspace(0, 1, _BINS + 1))
    points = []
    for rows in (index == k for k in range(_BINS)):
        w, ids = weight[rows], select(cluster, rows)
        if w.sum() > 0 and (size := effective_size(w, event_id=ids)) >= _LEAST:
            claim = float(np.clip(mean_with_error(claimed[rows], w).value, 0, 1))
            share, error = mean_with_error(right[rows], w, ids)
            error = max(error, (claim * (1 - claim) / size) ** 0.5)
            points.append((claim, share, error, w.sum()))
    claims, shares, errors, totals = np.reshape(points, (-1, 4)).T
    squares, noise = (
        np.sum(totals * v**2) / (totals.sum() or 1) for v in (shares - claims, errors)
    )
    deviation = max(squares - noise, 0.0) ** 0.5
    return {
        "claimed": claims,
        "observed": shares,
        "errors": errors,
        "deviation": deviation,
        "miscalibrated": deviation >= _NOTICEABLE and squares > 3 * noise,
    }
