"""Which recorded events the outputs may depend on."""

import numpy as np

from mvakit.analysis.data.columns import BLINDED
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Bool, Float64
from mvakit.stats.weighted import quantiles


def blind_from(run: TrainedAnalysis) -> float:
    """The leading method's lowest score in the top half of the signal, or of any point's signal."""
    signal, score, weight = run.against_background(run.leading)
    signals = [signal]
    if points := run.parameter_points:
        own = points.own_point(run.events)
        signals = [own == point for point in np.unique(own[signal])]
    return -float(np.nanmax([quantiles(-score[rows], weight[rows], 0.5) for rows in signals]))


def visible(run: TrainedAnalysis) -> tuple[Bool, Bool]:
    """The recorded events that outputs may depend on, and the simulated ones in the same region."""
    recorded, method = run.recorded, run.methods[run.leading]
    assert recorded is not None
    if run.blind is True and method.recorded_scores is None:
        return np.zeros(len(recorded), bool), np.zeros(len(run.events), bool)
    shown = outside_blinding(run, recorded, method.recorded_scores)
    return shown & (recorded.weight != 0), outside_blinding(run, run.events, method.scores)


def outside_blinding(run: TrainedAnalysis, events: Dataset, scores: Float64 | None) -> Bool:
    """Where these events, with the leading method's scores, lie outside the blinded region."""
    blind = run.blind
    if blind is False:
        return np.ones(len(events), bool)
    if BLINDED in events.columns:
        return ~events.columns[BLINDED]
    if blind is not True or not run.has_signal or scores is None:
        return np.zeros(len(events), bool)
    outside: Bool = scores < blind_from(run)
    if points := run.parameter_points:  # an event is hidden if it looks like any of the signals
        for point in range(len(points.names)):
            outside &= run.scores_on(run.leading, points.placed(events, point)) < blind_from(run)
    return outside
