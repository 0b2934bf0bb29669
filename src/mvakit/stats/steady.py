"""A best cut that does not follow the noise of the simulated background.

The highest point of a scan tends to lie where the background happens to fall low. A fit of the
events past that cut takes the deficit for a signal. So the scan is smoothed, and how tight the cut
may be is told from the number of events, which does not know whether heavy ones are missing.

The rule is ours, and benchmarks/fit_calibration.py checks it in pseudo-experiments.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mvakit.arrays import Bool, Float64, Int64

_STEPS = 20  # in each factor of e in the number of events. The scan is smoothed over one of those
_LOOSER = 10  # times as many events as pass a cut show how widely the weights vary there


def expected_effective(counts: Int64, effective: Float64) -> Float64:
    """The effective events past each falling threshold, given the weights of looser cuts."""
    looser = np.searchsorted(counts, _LOOSER * counts).clip(max=len(counts) - 1)
    return counts * effective[looser] / counts[looser].clip(1)


def smoothed_peak(objective: Float64, counts: Int64, candidates: Bool) -> int:
    """The candidate at which a positive objective is highest once it is smoothed.

    `counts` are the background events past each falling threshold. Of candidates that keep the same
    ones the tightest is taken, as the gap below the last event is no sign of a low background.
    """
    known = (counts > 0) & (objective > 0) & np.isfinite(objective)
    places = np.log(counts.clip(1))
    grid = np.arange(places[known][0], places[known][-1] + 1 / _STEPS, 1 / _STEPS)
    curve = np.interp(grid, places[known], np.log(objective[known]))
    summed, weights = gaussian_filter1d([curve, np.ones(len(grid))], _STEPS, mode="constant")
    smoothed = np.interp(places[candidates], grid, summed / weights)
    return int(np.flatnonzero(candidates)[smoothed.argmax()])
