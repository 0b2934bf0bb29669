"""Refusing a periodic angle as a plain target, whose mean across the seam is the opposite angle."""

import numpy as np

from mvakit.analysis.data.dataset import Dataset, thinned
from mvakit.arrays import Bool
from mvakit.errors import Error
from mvakit.stats import roc_auc

_RANGES = ((-np.pi, np.pi), (0, 2 * np.pi), (-180, 180), (0, 360))
_END = 0.03  # of the period: how near to the seam an event is at an end
_FEWEST, _MOST_EVENTS = 3, 20_000
_TOLD_APART = 0.999  # the AUC of one end against the other


def check_seams(events: Dataset, targets: list[str]) -> None:
    for text, values in zip(targets, events.y.reshape(len(events), -1).T, strict=True):
        for low, high in _RANGES:
            place = (values - low) / (high - low)
            ends = place < _END, place > 1 - _END
            fills_it = np.abs(place - 0.5).max() < 0.501 and min(map(np.sum, ends)) >= _FEWEST
            if fills_it and not _told_apart(events, *ends):
                radians = text if high < 7 else f"({text}) * TMath::DegToRad()"
                raise Error(
                    f"The target {text!r} runs from {low:.3g} to {high:.3g}, like a periodic "
                    f"angle. If it is one, write target: {{angle: {radians}}}, or with a zenith "
                    "target: {direction: [ZENITH, AZIMUTH]}. If its two ends are far apart, add "
                    "target_transform: none."
                )


def _told_apart(events: Dataset, low: Bool, high: Bool) -> bool:
    """Whether one feature separates the two ends, so that no estimate falls between them."""
    rows = thinned(events.rows_where(low | high), _MOST_EVENTS)
    if not (low[rows].any() and high[rows].any()):
        return False
    features = (np.nan_to_num(values[rows]) for values in events.scalars().values())
    return any(abs(roc_auc(high[rows], x).value - 0.5) > _TOLD_APART - 0.5 for x in features)
