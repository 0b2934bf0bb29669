"""The statistics that each event adds to a histogram, stored as fixed-point integers.

Integer sums do not depend on the order of addition, so a tree is the same on any number of
threads. `event_stats` has the shape (n_events, n_stats), and its columns are:

- column 0: the weight (in boosting, the hessian) in the high bits, and a count of 1 in the low;
- the next `n_targets` columns: weight times target. The target is a negative gradient, a value,
  1 for signal and 0 for background, or with more than two classes such an indicator for each;
- the squared weight, if leaves must have a minimum effective number of events;
- a column of zeros, if needed to make `n_stats` even, because histograms add them in pairs.

Sums over a bin or a node have the same layout.
"""

import math
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.runtime.jit import kernel

_MAX_SUM = 2.0**61  # no sum of absolute values may exceed this


class StatUnits(NamedTuple):
    """What an integer 1 stands for in each column of the statistics."""

    count_bits: int  # the number of low bits of column 0 that hold the count
    weight: float
    target: float
    n_targets: int = 1
    squared_weight: float = 0.0  # 0 if there is no such column

    def counts(self, sums: Int64) -> Int64:
        return sums[..., 0] & ((1 << self.count_bits) - 1)

    def weights(self, sums: Int64) -> Float64:
        return (sums[..., 0] >> self.count_bits) * self.weight

    def targets(self, sums: Int64) -> Float64:
        return sums[..., 1 : 1 + self.n_targets] * np.float64(self.target)


def units_for(n_events: int, max_sum_weights: float, max_sum_targets: float) -> StatUnits:
    """The smallest units, all powers of two, in which sums up to these sizes cannot overflow."""
    bits = n_events.bit_length()
    return StatUnits(bits, _unit(max_sum_weights) * 2.0**bits, _unit(max_sum_targets))


def event_statistics(
    y: Array, w: Float64, multiplicity: Float64, n_classes: int, with_squared_weights: bool
) -> tuple[Int64, StatUnits]:
    """The statistics of events that each count `multiplicity` times, and their units.

    `y` holds class indices, or values if `n_classes` is 0.
    """
    sum_abs_weights, sum_squared_weights = _weight_sums(w, multiplicity)
    max_target = 1 if n_classes else np.abs(y).max()
    units = units_for(len(w), sum_abs_weights, sum_abs_weights * max_target)
    units = units._replace(n_targets=n_classes if n_classes > 2 else 1)
    n_stats = 1 + units.n_targets
    if with_squared_weights:
        units = units._replace(squared_weight=_unit(sum_squared_weights))
        n_stats += 1
    allocate = np.zeros if n_stats > 2 else np.empty  # two columns are overwritten in full
    event_stats = allocate((len(w), n_stats + n_stats % 2), np.int64)
    _fill_statistics(event_stats, np.asarray(y, float), w, multiplicity, units)
    return event_stats, units


@kernel
def _weight_sums(w: Float64, multiplicity: Float64) -> tuple[float, float]:
    """Σ|w| and Σw²."""
    sum_abs = sum_squared = 0.0
    for i in range(len(w)):
        sum_abs += abs(w[i]) * multiplicity[i]
        sum_squared += w[i] * w[i] * multiplicity[i]
    return sum_abs, sum_squared


@kernel
def _fill_statistics(
    event_stats: Int64, y: Array, w: Float64, multiplicity: Float64, units: StatUnits
) -> None:
    """Write `event_stats` (n_events, n_stats) from three arrays of shape (n_events,)."""
    per_weight, weight_to_target = 1 / units.weight, units.weight / units.target
    for i in range(len(w)):
        # Rounding away from zero keeps a tiny weight from vanishing.
        rounded = np.copysign(np.ceil(abs(w[i]) * per_weight), w[i])
        weight = rounded * multiplicity[i]
        event_stats[i, 0] = (np.int64(weight) << units.count_bits) + 1
        if units.n_targets == 1:
            event_stats[i, 1] = np.int64(weight * weight_to_target * y[i])
        else:
            event_stats[i, 1 + int(y[i])] = np.int64(weight * weight_to_target)
        if units.squared_weight:
            squared = weight * rounded * units.weight**2
            event_stats[i, 1 + units.n_targets] = np.int64(squared / units.squared_weight)


def _unit(max_sum: float) -> float:
    return math.ldexp(1.0, math.frexp(max_sum)[1]) / _MAX_SUM
