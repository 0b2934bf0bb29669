"""Refusing a fit whose background was cut out where the signal lies, as sidebands are.

Such a background ends abruptly. One that runs out thins out first, and is treated as uncertain.
"""

from collections.abc import Iterator

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.fit.settings import FitSettings
from mvakit.arrays import Bool, Float64
from mvakit.errors import Error

_NEARBY = 50  # events, which tell how dense a sample is beside a gap
_ABSENT = 200  # events that a gap would hold at that density
_MUCH_SIGNAL = 0.25
_FILLED = 0.3  # of the missing yield, if other samples take a gap over


def check_background_under_signal(fit: FitSettings, events: Dataset, signal: int) -> None:
    searched = [name for name, keys in fit.named.items() if not keys.control] or [""]
    for variable in filter(None, dict.fromkeys(map(fit.variable_of, searched))):
        if fit.scores_in(variable):
            continue
        values, weight = events.spectators[variable], events.weight
        is_known = np.isfinite(values) & (weight != 0)
        is_signal, is_background = is_known & (events.y == signal), is_known & (events.y != signal)
        for sample, name in enumerate(events.samples):
            rows = is_background & (events.sample == sample)
            for low, high, missing in _gaps(values[rows], weight[rows], values[is_signal]):
                inside: Bool = (values > low) & (values < high)
                has_signal = weight @ (inside & is_signal) > _MUCH_SIGNAL * (weight @ is_signal)
                if has_signal and weight @ (inside & is_background) < _FILLED * missing:
                    raise Error(
                        f"The background {name!r} has no events with {variable} from {low:.4g} to "
                        f"{high:.4g}, where the signal lies, though it has many beside. If these "
                        "are sidebands, nothing predicts the background under the peak, and a fit "
                        "would count it as signal. Give the fit a background that covers the peak, "
                        "simulated or from_data, or remove the fit's variable and only train here."
                    )


def _gaps(
    values: Float64, weight: Float64, signal: Float64
) -> Iterator[tuple[float, float, float]]:
    """The ends of each gap, and the yield that it would hold at the density beside it."""
    if len(values) < 4 * _NEARBY or not len(signal):
        return
    order = np.argsort(values)
    values, weight, middle = values[order], weight[order], np.quantile(signal, [0.25, 0.5, 0.75])
    for place in np.unique(np.searchsorted(values, middle)):
        low = values[place - 1] if place else min(np.quantile(signal, 0.05), values[0])
        high = values[place] if place < len(values) else max(np.quantile(signal, 0.95), values[-1])
        sides = [
            rows for rows in (np.arange(place)[::-1], np.arange(place, len(values))) if len(rows)
        ]
        if min(map(len, sides)) < 4 * _NEARBY:
            continue
        near, far = (
            np.array([np.ptp(values[rows[:n]]) for rows in sides]) for n in (_NEARBY, 4 * _NEARBY)
        )
        is_abrupt = (near > 0).all() and (near < 0.4 * far).all()
        if is_abrupt and (absent := _NEARBY * (high - low) / near.max()) > _ABSENT:
            yield low, high, absent * min(weight[rows[:_NEARBY]].mean() for rows in sides)
