"""An analysis seen as signal against background, and the recorded events that it may show."""

import numpy as np

from mvakit.analysis.outcome import Outcome
from mvakit.arrays import Bool, Float64
from mvakit.stats.inputs import Scored
from mvakit.stats.weighted import quantiles


def signal_class(outcome: Outcome) -> int | None:
    """The second of two classes, or the one of several that `signal:` names."""
    classes, settings = outcome.events.classes, outcome.settings
    if settings.task not in ("classification", "anomaly"):
        return None
    if len(classes) == 2:
        return 1
    named = settings.task == "classification" and settings.signal in classes
    return classes.index(settings.signal) if named else None


def signal_score(outcome: Outcome, scores: Float64) -> Float64:
    scores = scores[:, None] if scores.ndim == 1 else scores
    return scores[:, signal_class(outcome) if scores.shape[1] > 1 else 0]


def against_background(outcome: Outcome, method: str) -> Scored:
    events = outcome.events
    score = signal_score(outcome, outcome.methods[method].scores)
    return Scored(events.y == signal_class(outcome), score, events.weight)


def blind_from(outcome: Outcome) -> float:
    """The leading method's lowest score in the top half of the signal, or of no signal, -∞."""
    if signal_class(outcome) is None:
        return -np.inf
    signal, score, weight = against_background(outcome, outcome.leading)
    return -float(quantiles(-score[signal], weight[signal], 0.5))


def visible(outcome: Outcome) -> tuple[Bool, Bool]:
    """The recorded events that outputs may depend on, and the simulated ones in the same region."""
    recorded, blind = outcome.recorded, outcome.settings.blind
    assert recorded is not None
    method = outcome.methods[outcome.leading]
    shown, alike = np.zeros(len(recorded), bool), np.zeros(len(outcome.events), bool)
    if blind is False:
        shown, alike = ~shown, ~alike
    elif outcome.blinded is not None and outcome.blinded_simulation is not None:
        shown, alike = ~outcome.blinded, ~outcome.blinded_simulation
    elif blind is True and signal_class(outcome) is not None and method.recorded_scores is not None:
        limit = blind_from(outcome)
        shown = signal_score(outcome, method.recorded_scores) < limit
        alike = signal_score(outcome, method.scores) < limit
    return shown & (recorded.weight != 0), alike
