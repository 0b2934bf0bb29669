"""An analysis seen as signal against background, and the recorded events that it may show."""

import numpy as np

from mvakit.analysis.outcome import Outcome
from mvakit.arrays import Bool
from mvakit.stats.inputs import Scored
from mvakit.stats.weighted import quantiles


def has_signal(outcome: Outcome) -> bool:
    task = outcome.settings.task
    return task in ("classification", "anomaly") and len(outcome.events.classes) == 2


def against_background(outcome: Outcome, method: str) -> Scored:
    return Scored(outcome.events.y == 1, outcome.methods[method].scores, outcome.events.weight)


def blind_from(outcome: Outcome) -> float:
    """The leading method's lowest score in the top half of the signal."""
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
    elif blind is True and has_signal(outcome) and method.recorded_scores is not None:
        limit = blind_from(outcome)
        shown, alike = method.recorded_scores < limit, method.scores < limit
    return shown & (recorded.weight != 0), alike
